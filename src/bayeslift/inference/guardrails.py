"""Guardrails: metrics that a variant must be shown not to harm by more than a tolerance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslift.arrays import Bools, Floats, Ints
from bayeslift.inference.evidence import MetricEvidence, compute_critical_value
from bayeslift.inference.thresholds import ONE_SIDED
from bayeslift.numerics.special import normal_cdf, normal_quantile
from bayeslift.parsing import Threshold
from bayeslift.posterior import Distribution

_CERTAINTY = 0.95
MAX_POSTERIOR_Z = 6.0  # the engine truncates tails beyond 1e-10
_CLEARING_Z_WITHOUT_VARIANCE = 2.5  # where no variant has an event, and only the posterior can tell
_CLEARING_Z_AT_FINAL_LOOK = 2.0


@dataclass(frozen=True, eq=False, repr=False)
class Guardrail:
    """The state of each variant on one guardrail. Arrays have shape (*batch, variants).

    Attributes:
        evidence: The metric without any prior on the lift, which could clear a real harm.
        tolerance: The harm that is acceptable.
        elapsed_days: With a time column: the days so far, with shape (*batch,).
        is_too_early: Where only a severe harm blocks a variant, with the same shape.
        is_final: Where the test has reached its planned size, with the same shape.
    """

    evidence: MetricEvidence
    tolerance: Threshold
    elapsed_days: Floats | None
    is_too_early: Bools
    is_final: Bools

    @cached_property
    def is_harmed(self) -> Bools:
        """Where the variant is shown to be worse, and very probably by more than the tolerance."""
        evidence, contrast = self.evidence, self.evidence.contrast
        treatment_count = evidence.metric.variant_count - 1
        is_worse = contrast.z < -compute_critical_value(
            contrast.relative_se, treatment_count, evidence.variation
        )
        if self.elapsed_days is not None:
            is_severe = evidence.detect_severe_harm(self.elapsed_days)
            is_worse = is_severe | (is_worse & ~self.is_too_early[..., None])
        return is_worse & (self._excess_probability >= _CERTAINTY)

    @cached_property
    def is_cleared(self) -> Bools:
        """Where a harm beyond the tolerance is ruled out. That always holds for the control."""
        return self._excess_probability <= normal_cdf(-self.clearing_z)

    @cached_property
    def clearing_z(self) -> Floats:
        """The posterior z at which a harm is ruled out. With days, it allows for daily looks."""
        contrast = self.evidence.contrast
        if self.elapsed_days is None:
            return np.full(contrast.standard_error.shape, normal_quantile(_CERTAINTY))
        z = compute_critical_value(contrast.relative_se, ONE_SIDED, self.evidence.variation)
        z = np.where(np.isfinite(contrast.standard_error), z, _CLEARING_Z_WITHOUT_VARIANCE)
        limit = np.where(self.is_final, _CLEARING_Z_AT_FINAL_LOOK, MAX_POSTERIOR_Z)
        return np.minimum(z, limit[..., None])

    def get_change(self, variant: int) -> Distribution | None:
        """Return a treatment's lift, or its difference if the tolerance is absolute."""
        metric = self.evidence.metric
        return (metric.lifts if self.tolerance.is_relative else metric.differences)[variant]

    def select_batch(self, indices: Ints) -> "Guardrail":
        """Return the elements at the flat `indices`."""
        return Guardrail(
            self.evidence.select_batch(indices),
            self.tolerance,
            None if self.elapsed_days is None else np.asarray(self.elapsed_days.take(indices)),
            np.asarray(self.is_too_early.take(indices)),
            np.asarray(self.is_final.take(indices)),
        )

    @cached_property
    def _excess_probability(self) -> Floats:
        """Of a harm beyond the tolerance. It is NaN on a day on which the lift is undefined."""
        metric = self.evidence.metric
        probability = np.zeros(metric.rows.shape)
        for variant in range(1, metric.variant_count):
            change = self.get_change(variant)
            below = change.cdf(-metric.direction * self.tolerance.amount) if change else np.nan
            probability[..., variant] = below if metric.direction > 0 else 1 - below
        return probability
