"""One metric of an experiment, fitted: its estimates, its joint posterior and their formats."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bayeslift.aggregates import MetricAggregates, Moments
from bayeslift.arrays import Floats, Ints
from bayeslift.errors import InputError
from bayeslift.formatting import add_sign, format_amount, format_percent
from bayeslift.metrics.kind import CumulativeCurves, Estimate, FitSettings, MetricKind, Posterior
from bayeslift.parsing import Threshold
from bayeslift.posterior import (
    Distribution,
    Joint,
    SampledJoint,
    build_distribution,
    build_independent_joint,
    build_masked_lift,
)
from bayeslift.priors import LiftPrior, Prior

ArrayT = TypeVar("ArrayT", bound=NDArray[Any])


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedMetric:
    """A metric's estimates and posterior, for a selection of a batch. Variant 0 is the control.

    The fields cover the whole original batch, except `rows`, `joint` and `related`. The properties
    cover the selection, with shape (*batch, variants) unless they say otherwise.

    Attributes:
        name: The metric's label.
        kind: Its kind.
        estimate: From the data alone, after any adjustment for covariates or clusters.
        posterior: The variants' independent posteriors; None for draws from a custom model.
        rows: The flat index in the fields' arrays of each selected (*batch, variants) element.
        joint: The joint posterior of the selection.
        aggregates: The kind's linearized aggregates; None for a factor, and for draws.
        related: The same metric in other forms, where they apply: "buyers" and "order_value" (its
            factors), "raw" (without the prior on the lift), "uncapped" and "unadjusted".
        prior: The stated prior.
        tolerance: The harm that the metric tolerates as a guardrail.
        unit_noun: What its units are, in the plural.
        cap: The amount at which values were capped.
        covariate_names: The covariates that it is adjusted for.
        batch_capped_count: Capped units, with shape (*batch,).
        batch_variance_reduction: The fraction of variance that the covariates remove, likewise.
        batch_curves: The kind's cumulative curves, if it has any.
        notes: What had to be assumed.
    """

    name: str
    kind: MetricKind
    estimate: Estimate
    posterior: Posterior | None
    rows: Ints
    joint: Joint
    aggregates: MetricAggregates | None = None
    related: Mapping[str, "FittedMetric"] = field(default_factory=dict)
    prior: Prior | None = None
    tolerance: Threshold | None = None
    unit_noun: str = "visitors"
    cap: float | None = None
    covariate_names: tuple[str, ...] = ()
    batch_capped_count: Ints | None = None
    batch_variance_reduction: Floats | None = None
    batch_curves: CumulativeCurves | None = None
    notes: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the selected batch."""
        return self.rows.shape[:-1]

    @property
    def variant_count(self) -> int:
        """The number of selected variants."""
        return int(self.rows.shape[-1])

    @property
    def batch_indices(self) -> Ints:
        """The flat index of each selected element in the original batch, with shape (*batch,)."""
        indices: Ints = self.rows[..., 0] // self.estimate.value.shape[-1]
        return indices

    @cached_property
    def unit_count(self) -> Floats:
        """The units whose value is known."""
        return self.estimate.unit_count.take(self.rows)

    @cached_property
    def value(self) -> Floats:
        """The point estimate, adjusted for any covariates; 0 where there is no unit."""
        return self.estimate.value.take(self.rows)

    @cached_property
    def unit_variance(self) -> Floats:
        """`unit_count` times the sampling variance of `value`."""
        return self.estimate.unit_variance.take(self.rows)

    @property
    def degrees_of_freedom(self) -> Floats | None:
        """Of each variant's `unit_variance` where clusters were randomised, and otherwise None."""
        degrees_of_freedom = self.estimate.degrees_of_freedom
        return None if degrees_of_freedom is None else degrees_of_freedom.take(self.rows)

    @property
    def observed(self) -> Floats:
        """The point estimate without any adjustment for covariates."""
        return self.related.get("unadjusted", self).value

    @property
    def capped_count(self) -> Ints | None:
        """With a cap: the units above it, with shape (*batch,)."""
        return self._select_elements(self.batch_capped_count)

    @property
    def variance_reduction(self) -> Floats | None:
        """With covariates: the fraction of variance that they remove, with shape (*batch,)."""
        return self._select_elements(self.batch_variance_reduction)

    @property
    def curves(self) -> CumulativeCurves | None:
        """For the time until an event: each variant's cumulative curve."""
        if self.batch_curves is None:
            return None
        days, fractions = self.batch_curves
        return CumulativeCurves(days, fractions.reshape(-1, len(days))[self.rows])

    @property
    def factors(self) -> Mapping[str, "FittedMetric"]:
        """The metrics whose product this one is, by their key in `related`."""
        return {key: self.related[key] for key in self.posterior.factors} if self.posterior else {}

    @property
    def is_rate(self) -> bool:
        """Whether values are probabilities, and shown as percentages."""
        return self.kind.is_rate

    @property
    def is_signed(self) -> bool:
        """Whether a value may be negative."""
        return self.estimate.is_signed

    @property
    def lift_prior(self) -> LiftPrior | None:
        """The stated prior, if it is one on the lift."""
        return self.prior if isinstance(self.prior, LiftPrior) else None

    @property
    def direction(self) -> int:
        """1 if higher is better, and -1 if lower is."""
        return -1 if self.joint.lower_is_better else 1

    @cached_property
    def has_lift(self) -> bool:
        """Whether the control is surely above 0 in the whole selection, as a lift requires."""
        return bool(self.joint.has_lift((0,)).all())

    @cached_property
    def lifts(self) -> list[Distribution | None]:
        """Each variant's lazy lift over the control; None for the control, or if undefined."""
        treatments = range(1, self.variant_count)
        return [None, *(build_masked_lift(self.joint, variant, (0,)) for variant in treatments)]

    @cached_property
    def differences(self) -> list[Distribution | None]:
        """Each variant's lazy difference from the control; None for the control."""
        treatments = range(1, self.variant_count)
        return [None, *(self.joint.build_difference(variant, 0) for variant in treatments)]

    @property
    def title(self) -> str:
        """The name as a sentence needs it, with any cap and the direction."""
        name = self.name if self.cap is None else f"capped {self.name}"
        return name if self.direction > 0 else f"{name} (lower is better)"

    @property
    def change_noun(self) -> str:
        """What `get_change` returns: "lift" or "difference"."""
        return "lift" if self.has_lift else "difference"

    def get_change(self, variant: int) -> Distribution:
        """Return a treatment's lift, or its difference where the control may not be above 0."""
        change = self.lifts[variant] if self.has_lift else self.differences[variant]
        assert change is not None  # the variant is a treatment
        return change

    def format_change(self, change: float, *, is_relative: bool = True) -> str:
        """Return a value of `get_change` with its sign; without `is_relative`, a difference."""
        is_lift = is_relative and self.has_lift
        return add_sign(format_percent(change) if is_lift else format_amount(change))

    def format_value(self, value: float) -> str:
        """Return a value of the metric, as a percentage if it is a rate."""
        return format_percent(value, 3) if self.is_rate else format_amount(value)

    def describe_model(self) -> str:
        """Return the model and its priors on each variant's value, in a few sentences."""
        if self.posterior is None:
            return str(self.kind)
        return " ".join(map(str, self.posterior.description))

    def validate_relative_options(self) -> None:
        """Raise `InputError` for a prior on the lift or a relative guardrail without a lift."""
        if self.lift_prior and self.is_signed:
            lowest = self.value[self.unit_count > 0].min(initial=1)
            if lowest <= 0:
                raise InputError(
                    f"A prior on the lift needs means above 0, and {self.name!r} has {lowest:.3g}."
                )
        if self.tolerance and self.tolerance.is_relative and not self.has_lift:
            raise InputError(
                f"The control's mean of {self.name!r} may be zero or negative, so a fraction of it "
                "is undefined. Give the guardrail in the metric's own unit, such as '0.5abs'."
            )

    def build_prior_lift(self, variant: int) -> Distribution | None:
        """Return the prior distribution of a treatment's lift, or None if the prior is improper."""
        if variant == 0:
            return None
        if self.lift_prior:
            rows = np.zeros(self.shape, dtype=np.intp)
            return build_distribution(self.lift_prior.mixture, rows, log_lift=True)
        if self.posterior and self.posterior.prior:
            joint = build_independent_joint(self.posterior.prior, self.rows, lower_is_better=False)
            return joint.build_lift(variant, (0,))
        return None

    def select_variants(self, variants: tuple[int, ...]) -> "FittedMetric":
        """Return the metric for `variants` alone, of which the first becomes the control."""
        return replace(
            self,
            rows=self.rows[..., variants],
            joint=self.joint.select_variants(variants),
            related={key: other.select_variants(variants) for key, other in self.related.items()},
        )

    def select_batch(self, indices: Ints) -> "FittedMetric":
        """Return the elements at the flat `indices`, whose shape is that of the new batch."""
        return replace(
            self,
            rows=self.rows.reshape(-1, self.variant_count)[indices],
            joint=self.joint.select_batch(indices),
            related={key: other.select_batch(indices) for key, other in self.related.items()},
        )

    def _select_elements(self, values: ArrayT | None) -> ArrayT | None:
        return None if values is None else values.take(self.batch_indices)  # type: ignore[return-value]


class _DrawsKind(MetricKind):
    """Posterior draws from a custom model. Its text is the description of that model."""

    name = "draws"
    is_unit_mean = False
    has_observations = False

    def __init__(self, draw_count: int) -> None:
        self._draw_count = draw_count

    def __str__(self) -> str:
        return f"{self._draw_count:,} draws from your own model."

    def fit_posterior(
        self, moments: Moments, estimate: Estimate, settings: FitSettings
    ) -> Posterior:
        raise InputError("Draws from a custom model cannot be fitted again.")


def build_sampled_metric(name: str, draws: Floats, *, lower_is_better: bool) -> FittedMetric:
    """Return the metric whose joint posterior is `draws`, with shape (variants, draws)."""
    variant_count, draw_count = draws.shape
    zeros = np.zeros(variant_count)
    return FittedMetric(
        name=name,
        kind=_DrawsKind(draw_count),
        estimate=Estimate(zeros, zeros, zeros),
        posterior=None,
        rows=np.arange(variant_count),
        joint=SampledJoint(draws, lower_is_better),
    )
