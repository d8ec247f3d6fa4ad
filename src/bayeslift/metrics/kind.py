"""The protocol that every metric kind implements, and the records that its methods exchange."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from bayeslift.aggregates import (
    HistogramRequest,
    MetricAggregates,
    Moments,
    MomentsRequest,
    RiskTableRequest,
)
from bayeslift.arrays import Floats, divide_or_zero
from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.numerics.families import Family, PositiveFamily
from bayeslift.priors import ValuePrior
from bayeslift.spec.metric import Metric

AggregateRequest: TypeAlias = MomentsRequest | HistogramRequest | RiskTableRequest
PriorT = TypeVar("PriorT", bound=ValuePrior)


@dataclass(frozen=True, eq=False, repr=False)
class FitSettings:
    """What a fit depends on, apart from the moments.

    Attributes:
        priors: One for each variant; None selects the kind's default.
        order_cv: The stated coefficient of variation of order values.
        variance_factor: Multiplies the sampling variance. It broadcasts to (*batch, variants).
        needs_positive_support: A prior on the lift follows, so `Posterior.family` must be a
            `PositiveFamily`.
    """

    priors: Sequence[ValuePrior | None]
    order_cv: float | None = None
    variance_factor: Floats | float = 1.0
    needs_positive_support: bool = False

    def get_priors(self, prior_type: type[PriorT], kind_name: str) -> list[PriorT | None]:
        """Return `priors`, or raise `InputError` if one is not a `prior_type`."""
        priors: list[PriorT | None] = []
        for prior in self.priors:
            if prior is not None and not isinstance(prior, prior_type):
                raise InputError(
                    f"A {kind_name} metric takes a {prior_type.__name__}; got {prior!r}."
                )
            priors.append(prior)
        return priors

    def reject_priors(self, kind_name: str) -> None:
        """Raise `InputError` if any variant has a prior on its value."""
        if any(self.priors):
            raise InputError(
                f"A {kind_name} metric takes no prior on its own value. State one on the lift "
                "instead: ",
                Option("prior", "lift:10%"),
                ".",
            )


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """Each variant's parameter, from the data alone. Arrays have shape (*batch, variants).

    Attributes:
        unit_count: The units whose value is known.
        value: The point estimate, or 0 where there is no unit.
        unit_variance: `unit_count` times the sampling variance of `value`.
        degrees_of_freedom: Of the variance estimate. None stands for infinity.
        is_signed: Whether the parameter may be negative.
    """

    unit_count: Floats
    value: Floats
    unit_variance: Floats
    degrees_of_freedom: Floats | None = None
    is_signed: bool = False

    @property
    def variance(self) -> Floats:
        """The sampling variance of `value`, or 0 where there is no unit."""
        return divide_or_zero(self.unit_variance, self.unit_count)


@dataclass(frozen=True, eq=False, repr=False)
class PriorDescription:
    """A sentence on what `priors` expect, which is deferred because it needs SciPy."""

    priors: Sequence[ValuePrior]

    def __str__(self) -> str:
        expectations = dict.fromkeys(prior.expects() for prior in self.priors)
        return f"The prior expects {'; or, by variant, '.join(expectations)}."


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Each variant's posterior. A family has one row for each element of (*batch, variants).

    Attributes:
        family: The posterior distributions, which are independent.
        description: Sentences on the model and its priors.
        prior: The prior distributions, where they are proper.
        prior_z_score: Standard deviations between the data and a prior that the user stated.
        factors: Parameters whose product is this one, by name.
        notes: What had to be assumed.
    """

    family: Family
    description: Sequence[str | PriorDescription]
    prior: PositiveFamily | None = None
    prior_z_score: Floats | None = None
    factors: Mapping[str, "ModelFit"] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


class ModelFit(NamedTuple):
    """A kind's estimate and posterior for one parameter."""

    kind: "MetricKind"
    estimate: Estimate
    posterior: Posterior


class CumulativeCurves(NamedTuple):
    """The fraction of each variant's units that have had an event, by the time since exposure.

    Attributes:
        days: Ascending from 0, with shape (points,).
        fractions: Shape (*batch, variants, points).
    """

    days: Floats
    fractions: Floats


class MetricKind(Protocol):
    """How one kind of metric is aggregated, estimated and modelled.

    A subclass sets `name` and implements `fit_posterior`. The other members default to the mean of
    one value for each unit. Covariates, clusters, caps and priors on the lift are applied by
    `fit_metric`, to every kind alike.

    Attributes:
        name: The value of `Metric.kind` that selects it.
        parameter_noun: What a report calls the parameter, unless it is a rate or a unit mean.
        is_rate: The parameter is a probability, and is shown as a percentage.
        is_unit_mean: The parameter is the mean of `MetricAggregates.moments`, so the totals of
            days can be differenced, and a difference scales to a yearly total.
        has_denominator: The first column of `MetricAggregates.covariates` is a denominator.
        has_order_values: `order_cv` applies.
        has_observations: False if only posterior draws are known, and no units or estimate.
    """

    name: str
    parameter_noun: str = ""
    is_rate: bool = False
    is_unit_mean: bool = True
    has_denominator: bool = False
    has_order_values: bool = False
    has_observations: bool = True

    @property
    def has_unit_sums(self) -> bool:
        """Whether the parameter is a function of sums over units, which days can partition."""
        return self.is_unit_mean or self.has_denominator

    def request_aggregates(self, spec: Metric) -> AggregateRequest:
        """Return what the query must compute and enforce for the metric `spec`."""
        return MomentsRequest(allows_negative=True)

    def validate_aggregates(self, aggregates: MetricAggregates, spec: Metric) -> None:
        """Raise `InputError` if `aggregates` do not suffice for this kind."""
        if aggregates.moments.sum_squared_deviations is None:
            raise InputError(
                f"Totals of the {self.name} metric {spec.label!r} require ",
                Option("variance"),
                " or ",
                Option("squares"),
                ".",
            )

    def linearize_aggregates(self, aggregates: MetricAggregates) -> MetricAggregates:
        """Return the aggregates of a value for each unit whose mean estimates the parameter.

        That value is the estimate plus the unit's influence function, as in the delta method.
        """
        return aggregates

    def estimate_parameter(self, moments: Moments, settings: FitSettings) -> Estimate:
        """Return the estimate from linearized `moments`, under `settings.variance_factor`."""
        sample_variance = moments.total_sum_of_squares / np.maximum(moments.unit_count - 1, 1)
        unit_variance = sample_variance * settings.variance_factor
        return Estimate(moments.unit_count, moments.mean, unit_variance, None, moments.is_signed)

    @abstractmethod
    def fit_posterior(
        self, moments: Moments, estimate: Estimate, settings: FitSettings
    ) -> Posterior:
        """Return the posterior from linearized `moments`, and their `estimate`."""

    def compute_factor_gradients(self, moments: Moments) -> Mapping[str, Floats]:
        """Return the gradient of each of `Posterior.factors`, for its cluster-robust variance.

        The last axis holds the derivatives by the mean and by the fraction of non-zero values.
        """
        return {}

    def build_running_moments(self, aggregates: MetricAggregates) -> Moments | None:
        """Without `has_unit_sums`: return moments that let days be compared, if there are any.

        Their mean is each day's estimate so far, and their count grows as its information does.
        """
        return None

    def compute_curves(self, aggregates: MetricAggregates) -> CumulativeCurves | None:
        """Return the curves that a report draws, if the kind has any."""
        return None


def fit_model(kind: MetricKind, moments: Moments, settings: FitSettings) -> ModelFit:
    """Return the estimate and the posterior of `kind` for linearized `moments`."""
    estimate = kind.estimate_parameter(moments, settings)
    return ModelFit(kind, estimate, kind.fit_posterior(moments, estimate, settings))
