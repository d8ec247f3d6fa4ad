"""Revenue per visitor: the fraction who buy, times the mean order value.

Order values have a Gamma likelihood of shape 1 / cv^2; cv = 1 is Stucchio's exponential model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike

from bayeslift.aggregates import MetricAggregates, Moments, MomentsRequest
from bayeslift.arrays import Floats, divide_or_zero
from bayeslift.messages import Message, Option
from bayeslift.metrics import conversion
from bayeslift.metrics.dispersion import CONSERVATIVE_CV, estimate_squared_cv
from bayeslift.metrics.kind import (
    Estimate,
    FitSettings,
    MetricKind,
    Posterior,
    PriorDescription,
    fit_model,
)
from bayeslift.metrics.totals import VariantData, parse_arrays, require_all, require_counts
from bayeslift.numerics.families import MAX_GAMMA_SHAPE, InverseGamma, PositiveFamily, Product
from bayeslift.priors import DEFAULT_ORDER_SHAPE, BetaPrior, GammaPrior, RevenuePrior, ValuePrior
from bayeslift.spec.metric import Metric

_ROUNDING_TOLERANCE = 1e-4  # of a sum of squares that was exported with few digits
_ASSUMED_CV_NOTE = Message(
    "Only buyers and a total are known, so the sd of order values is taken to be a cautious "
    f"{CONSERVATIVE_CV:g} times their mean. For a sharper answer, give a row per user or the sum "
    "of squared order values, or state the sd over the mean with ",
    Option("order_cv"),
    ".",
)
_NO_ORDERS_NOTE = "With no orders yet, amounts are in units of one average order."


@dataclass(frozen=True)
class RevenueData(VariantData):
    """The totals of revenue in one variant. Arrays make a batch.

    Args:
        visitors: The number of visitors.
        purchased: The number of them who bought.
        total_revenue: What they spent in all.
        sum_of_squares: The sum of each buyer's spend squared. With it, the spread of order values
            is measured; without it, a cautious one is assumed.

    Example:
        >>> import bayeslift as bl
        >>> result = bl.compare(
        ...     {"A": bl.RevenueData(5000, 100, 6000), "B": bl.RevenueData(5000, 120, 6600)}
        ... )
        >>> result.order_value["B"].observed
        55.0
    """

    visitors: ArrayLike
    purchased: ArrayLike
    total_revenue: ArrayLike
    sum_of_squares: ArrayLike | None = None
    kind: ClassVar[str] = "revenue"

    def compute_moments(self) -> Moments:
        visitors, buyers, total, squares = parse_arrays(
            visitors=self.visitors,
            purchased=self.purchased,
            total_revenue=self.total_revenue,
            sum_of_squares=0 if self.sum_of_squares is None else self.sum_of_squares,
        )
        require_counts(visitors=visitors, purchased=buyers)
        template = "buyers cannot exceed visitors; got {0} buyers among {1} visitors"
        require_all(buyers <= visitors, template, buyers, visitors)
        template = (
            "total_revenue must be above 0 with buyers, and 0 without; got {0} from {1} buyers"
        )
        require_all(np.where(buyers > 0, total > 0, total == 0), template, total, buyers)
        if self.sum_of_squares is None:
            return Moments(visitors, buyers, total, None)
        min_squares, max_squares = divide_or_zero(total**2, buyers), total**2
        template = (
            "sum_of_squares must add up each buyer's spend squared, and so lie from {1} to {2}; "
            "got {0}"
        )
        is_possible = (squares >= min_squares * (1 - _ROUNDING_TOLERANCE)) & (
            squares <= max_squares * (1 + _ROUNDING_TOLERANCE)
        )
        require_all(is_possible, template, squares, min_squares, max_squares)
        return Moments(visitors, buyers, total, np.maximum(squares - min_squares, 0))


class OrderValueKind(MetricKind):
    """The mean of the non-zero values, under a conjugate Gamma prior on its reciprocal."""

    name = "order value"
    is_unit_mean = False
    has_order_values = True

    def estimate_parameter(self, moments: Moments, settings: FitSettings) -> Estimate:
        mean = moments.nonzero_mean
        return Estimate(moments.nonzero_count, mean, _get_squared_cv(moments, settings) * mean**2)

    def fit_posterior(
        self, moments: Moments, estimate: Estimate, settings: FitSettings
    ) -> Posterior:
        priors = settings.get_priors(GammaPrior, self.name)
        stated_priors = [prior for prior in priors if prior]
        is_stated = np.array([prior is not None for prior in priors])
        pooled_mean = moments.compute_pooled_mean(moments.nonzero_count)
        default_rate = (DEFAULT_ORDER_SHAPE - 1) * np.where(pooled_mean > 0, pooled_mean, 1)
        rate = np.where(is_stated, [prior.beta if prior else 1.0 for prior in priors], default_rate)
        shape = np.empty_like(rate)
        shape[:] = [prior.alpha if prior else DEFAULT_ORDER_SHAPE for prior in priors]

        mean = estimate.value
        squared_cv = divide_or_zero(estimate.unit_variance, mean**2)
        data_shape = np.minimum(estimate.unit_count / squared_cv.clip(1e-14), MAX_GAMMA_SHAPE)
        family = InverseGamma((shape + data_shape).ravel(), (rate + data_shape * mean).ravel())
        prior_family = InverseGamma(shape.ravel(), rate.ravel())
        if not stated_priors:
            description = "Their prior is weak, and centred on the average of all variants."
            return Posterior(family, [description], prior_family)

        # On the scale of 1 / order value, where the prior always has a mean and a variance.
        relative_rate = divide_or_zero(rate / shape, mean)
        sampling_variance = np.maximum(relative_rate, 1) ** 2 / data_shape.clip(1e-9)
        z_score = is_stated * (1 - relative_rate) / np.sqrt(1 / shape + sampling_variance)
        return Posterior(family, [PriorDescription(stated_priors)], prior_family, z_score)


class RevenueKind(MetricKind):
    """The mean of a non-negative amount that is 0 for most units."""

    name = "revenue"
    has_order_values = True

    def request_aggregates(self, spec: Metric) -> MomentsRequest:
        return MomentsRequest(is_additive=True, needs_nonzero_count=True)

    def validate_aggregates(self, aggregates: MetricAggregates, spec: Metric) -> None:
        """Accept any aggregates, since an unknown spread has a conservative default."""

    def estimate_parameter(self, moments: Moments, settings: FitSettings) -> Estimate:
        buyers = conversion.KIND.estimate_parameter(_count_buyers(moments), settings)
        orders = _ORDER_VALUE_KIND.estimate_parameter(moments, settings)
        unit_variance = buyers.unit_variance * orders.value**2 + buyers.value * orders.unit_variance
        return Estimate(moments.unit_count, moments.mean, unit_variance)

    def fit_posterior(
        self, moments: Moments, estimate: Estimate, settings: FitSettings
    ) -> Posterior:
        priors = [_complete_prior(prior) for prior in settings.priors]
        buyer_settings = replace(settings, priors=[prior.buyers for prior in priors])
        order_settings = replace(settings, priors=[prior.order_value for prior in priors])
        buyers = fit_model(conversion.KIND, _count_buyers(moments), buyer_settings)
        orders = fit_model(_ORDER_VALUE_KIND, moments, order_settings)

        is_cv_assumed = settings.order_cv is None and moments.sum_squared_deviations is None
        notes: tuple[str, ...] = (_ASSUMED_CV_NOTE,) if is_cv_assumed else ()
        if not moments.nonzero_count.any():
            notes = () if all(order_settings.priors) else (_NO_ORDERS_NOTE,)
        description = [
            "The share who buy, times their order value.",
            *buyers.posterior.description,
            _describe_spread(moments, settings),
            *orders.posterior.description,
        ]
        return Posterior(
            _multiply_families(buyers.posterior.family, orders.posterior.family),
            description,
            _multiply_families(buyers.posterior.prior, orders.posterior.prior),
            factors={"buyers": buyers, "order_value": orders},
            notes=notes,
        )

    def compute_factor_gradients(self, moments: Moments) -> Mapping[str, Floats]:
        fraction = divide_or_zero(moments.nonzero_count, moments.unit_count)
        ones = np.ones_like(fraction)
        order_gradient = np.stack([ones, -moments.nonzero_mean], -1)
        return {
            "buyers": np.stack([0 * ones, ones], -1),
            "order_value": divide_or_zero(order_gradient, fraction[..., None]),
        }


def _multiply_families(first: object, second: object) -> Product:
    return Product(cast(PositiveFamily, first), cast(PositiveFamily, second))


def _count_buyers(moments: Moments) -> Moments:
    return Moments(moments.unit_count, moments.nonzero_count, moments.nonzero_count, None)


def _complete_prior(prior: ValuePrior | None) -> RevenuePrior:
    """Return a prior on both factors, of which any that `prior` omits has its default."""
    if isinstance(prior, RevenuePrior):
        return prior
    return RevenuePrior(
        prior if isinstance(prior, BetaPrior) else None,
        prior if isinstance(prior, GammaPrior) else None,
    )


def _get_fixed_cv(moments: Moments, settings: FitSettings) -> float | None:
    """Return the stated or assumed coefficient of variation, or None if it is measured."""
    if settings.order_cv is None and moments.sum_squared_deviations is None:
        return CONSERVATIVE_CV
    return settings.order_cv


def _get_squared_cv(moments: Moments, settings: FitSettings) -> Floats | float:
    fixed_cv = _get_fixed_cv(moments, settings)
    if fixed_cv is not None:
        return fixed_cv**2 * settings.variance_factor
    squares = cast(Floats, moments.sum_squared_deviations)
    return estimate_squared_cv(moments, squares, is_conservative=True) * settings.variance_factor


def _describe_spread(moments: Moments, settings: FitSettings) -> str:
    fixed_cv = _get_fixed_cv(moments, settings)
    if fixed_cv is None:
        return "The spread of order values is measured from the data."
    return f"The sd of order values is taken as {fixed_cv:g} times their mean."


_ORDER_VALUE_KIND = OrderValueKind()
KIND = RevenueKind()
