"""Checks on one metric's model: its prior, its covariates and its largest values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslift.aggregates import MetricAggregates
from bayeslift.arrays import Bools, Floats
from bayeslift.formatting import format_probability, join_words
from bayeslift.inference.diagnostics.check import Diagnostic, get_batch_row
from bayeslift.messages import Message, Option
from bayeslift.metrics import FittedMetric
from bayeslift.metrics.covariates import compute_imbalance
from bayeslift.metrics.influence import compute_effective_count

_MAX_PRIOR_Z = 4.0
_MAX_IMBALANCE_Z = 3.5


@dataclass(eq=False, repr=False)
class PriorConflict(Diagnostic):
    """Data far from what a stated prior predicts."""

    name = "prior"
    severity = "warn"

    metric: FittedMetric
    z_scores: Floats
    variants: Sequence[str]

    def detect_fault(self) -> Bools:
        return np.asarray((np.abs(self.z_scores) > _MAX_PRIOR_Z).any(-1))

    def describe_fault(self, batch_index: int) -> str:
        metric = self.metric
        variant = int(np.abs(get_batch_row(self.z_scores, batch_index)).argmax())
        observed = metric.format_value(get_batch_row(metric.value, batch_index)[variant])
        return (
            f"The data contradicts the prior on {metric.name}: {self.variants[variant]} shows "
            f"{observed}. {metric.describe_model()} It pulls the result toward itself: correct it, "
            "or leave it out."
        )

    def describe_pass(self) -> str:
        return f"The data agrees with the prior on {self.metric.name}."


@dataclass(eq=False, repr=False)
class CovariateImbalance(Diagnostic):
    """A covariate that differs between variants, and so may not predate the test."""

    name = "covariate balance"
    severity = "warn"

    aggregates: MetricAggregates
    covariate_names: Sequence[str]
    variants: Sequence[str]

    def detect_fault(self) -> Bools:
        return np.asarray((self._magnitudes > _MAX_IMBALANCE_Z).any((-2, -1)))

    def describe_fault(self, batch_index: int) -> str:
        magnitudes = self._magnitudes.reshape(-1, *self._magnitudes.shape[-2:])[batch_index]
        variant, covariate = np.unravel_index(magnitudes.argmax(), magnitudes.shape)
        return (
            f"The covariate {self.covariate_names[covariate]} differs between "
            f"{self.variants[variant]} and {self.variants[0]}, by {magnitudes.max():.1f} standard "
            "errors. If the test itself changed it, adjusting for it biases the lift: use only "
            "what was known before the test."
        )

    def describe_pass(self) -> str:
        return f"The variants were alike before the test in {join_words(self.covariate_names)}."

    @cached_property
    def _magnitudes(self) -> Floats:
        return np.abs(compute_imbalance(self.aggregates))


@dataclass(eq=False, repr=False)
class InfluentialUnits(Diagnostic):
    """A few large values that determine a variant's mean."""

    name = "outsized users"
    severity = "warn"

    metric: FittedMetric
    aggregates: MetricAggregates
    variants: Sequence[str]

    def detect_fault(self) -> Bools:
        return np.asarray(np.isfinite(self._effective_count).any(-1))

    def describe_fault(self, batch_index: int) -> str:
        variant = int(get_batch_row(self._effective_count, batch_index).argmin())
        finding = f"A few users carry {self.metric.name} in {self.variants[variant]}"
        total = abs(get_batch_row(self.aggregates.moments.total, batch_index)[variant])
        if self.aggregates.max_magnitude is not None:
            largest = get_batch_row(self.aggregates.max_magnitude, batch_index)[variant]
            if largest <= total:
                finding += f": one alone is {largest / total:.0%} of its total"
        return Message(
            f"{finding}. The intervals allow for that, and a cap (",
            Option("cap", "99%"),
            f") would narrow them.{self._describe_conversion(batch_index, max(variant, 1))}",
        )

    def describe_pass(self) -> str:
        return f"The result for {self.metric.name} does not rest on a few users."

    def _describe_conversion(self, batch_index: int, treatment: int) -> str:
        if "buyers" not in self.metric.related:
            return ""
        buyers = self.metric.related["buyers"].select_batch(np.array(batch_index))
        probability = format_probability(buyers.joint.ranking.prob_beats_control[treatment])
        return (
            f" On conversion alone, {self.variants[treatment]} is at "
            f"{buyers.format_change(buyers.get_change(treatment).median)}, with a {probability} "
            f"chance to beat {self.variants[0]}."
        )

    @cached_property
    def _effective_count(self) -> Floats:
        count = compute_effective_count(self.aggregates)
        return np.full(self.aggregates.moments.total.shape, np.inf) if count is None else count
