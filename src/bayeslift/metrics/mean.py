"""The mean of any value for each unit.

Non-negative values get a Gamma posterior, which for counts is the Poisson model with measured
overdispersion. Values of either sign get Student's t.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayeslift.aggregates import Moments
from bayeslift.arrays import Floats, divide_or_zero
from bayeslift.metrics.dispersion import estimate_signed_variance, estimate_squared_cv
from bayeslift.metrics.kind import Estimate, FitSettings, MetricKind, Posterior
from bayeslift.metrics.totals import (
    VariantData,
    convert_sample_variance,
    parse_arrays,
    require_counts,
)
from bayeslift.numerics.families import MAX_GAMMA_SHAPE, InverseGamma, Reciprocal, StudentT

_PRIOR_UNIT_COUNT = 0.01  # keeps the scale of a variant without data finite, and affects no other
_MIN_DEGREES_OF_FREEDOM = 3  # Student's t has a finite variance above 2
_DESCRIPTION = "The {} has a {} posterior, with a weak prior and the spread measured from the data."


@dataclass(frozen=True)
class MeanData(VariantData):
    """The totals of a value of either sign in one variant. Arrays make a batch.

    Args:
        count: The number of values.
        mean: Their mean.
        variance: Their sample variance.

    Example:
        >>> import bayeslift as bl
        >>> result = bl.compare({"A": bl.MeanData(500, 4.0, 1.5), "B": bl.MeanData(500, 4.25, 1.4)})
        >>> round(result["B"].difference.median, 2)
        0.25
    """

    count: ArrayLike
    mean: ArrayLike
    variance: ArrayLike
    kind: ClassVar[str] = "mean"

    def compute_moments(self) -> Moments:
        count, mean, variance = parse_arrays(
            count=self.count, mean=self.mean, variance=self.variance
        )
        require_counts(count=count)
        squares = convert_sample_variance(count, variance)
        return Moments(count, count, count * mean, squares, is_signed=True)


class MeanKind(MetricKind):
    """The mean of one value for each unit, with its variance measured from the data."""

    name = "mean"
    parameter_noun = "mean"

    def estimate_parameter(self, moments: Moments, settings: FitSettings) -> Estimate:
        unit_variance = _estimate_unit_variance(moments) * settings.variance_factor
        return Estimate(moments.unit_count, moments.mean, unit_variance, None, moments.is_signed)

    def fit_posterior(
        self, moments: Moments, estimate: Estimate, settings: FitSettings
    ) -> Posterior:
        settings.reject_priors(self.name)
        unit_variance = estimate.unit_variance
        pooled_mean = moments.compute_pooled_mean(moments.unit_count)
        prior_mean = np.where(pooled_mean > 0, pooled_mean, 1)
        typical_mean = np.where(moments.total > 0, estimate.value, prior_mean)
        gamma_shape = moments.unit_count * typical_mean**2 / unit_variance
        needs_student_t = moments.is_signed or gamma_shape.max(initial=0) > MAX_GAMMA_SHAPE
        if needs_student_t and not settings.needs_positive_support:
            description = _DESCRIPTION.format(self.parameter_noun, "Student's t")
            return Posterior(_fit_student_t(estimate, pooled_mean), [description])
        description = _DESCRIPTION.format(self.parameter_noun, "Gamma")
        return Posterior(_fit_gamma(moments, unit_variance, prior_mean), [description])


def _estimate_unit_variance(moments: Moments) -> Floats:
    """Return the variance of one value, from the fraction of non-zero values and their spread."""
    squares = moments.sum_squared_deviations
    assert squares is not None  # by validate_aggregates
    pooled_mean = moments.compute_pooled_mean(moments.nonzero_count)
    nonzero_mean = np.where(moments.nonzero_count > 0, moments.nonzero_mean, pooled_mean)
    if moments.is_signed:
        within = estimate_signed_variance(moments, squares)
    else:
        within = estimate_squared_cv(moments, squares, is_conservative=False) * nonzero_mean**2
    # A variant without a non-zero value gets the variance that one such value would give.
    fraction = np.maximum(moments.nonzero_count, 1) / np.maximum(moments.unit_count, 1)
    variance = fraction * within + fraction * (1 - fraction) * nonzero_mean**2
    # Where all values are equal, the next one may still differ.
    unobserved = np.where(nonzero_mean != 0, nonzero_mean**2, 1) / (moments.unit_count + 1)
    return np.where(variance > 0, variance, unobserved)


def _fit_gamma(moments: Moments, unit_variance: Floats, prior_mean: Floats) -> Reciprocal:
    # Without events, `unit_variance` is that of a single event of this size.
    event_size = np.sqrt(unit_variance * np.maximum(moments.unit_count, 1))
    total = moments.total.clip(0)  # negative on an early day of a signed mean under a lift prior
    dispersion = np.where(total > 0, divide_or_zero(unit_variance, moments.mean), event_size)
    dispersion = np.maximum(dispersion, total / MAX_GAMMA_SHAPE)
    shape, rate = 1 + total / dispersion, 1 / prior_mean + moments.unit_count / dispersion
    return Reciprocal(InverseGamma(shape.ravel(), rate.ravel()))


def _fit_student_t(estimate: Estimate, origin: Floats) -> StudentT:
    unit_count = estimate.unit_count
    location = np.where(unit_count > 0, estimate.value - origin, 0)
    scale = np.sqrt(estimate.unit_variance / np.maximum(unit_count, _PRIOR_UNIT_COUNT))
    degrees_of_freedom = np.maximum(unit_count - 1, _MIN_DEGREES_OF_FREEDOM)
    parameters = np.broadcast_arrays(origin, location, scale, degrees_of_freedom)
    return StudentT(*(np.ravel(parameter) for parameter in parameters))


KIND = MeanKind()
