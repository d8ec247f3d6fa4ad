"""The dispersion of each variant's non-zero values, regularized so that intervals keep coverage.

With heavy tails a sample variance is usually too low, and most so when the sample mean is too low.
So a variant whose variance is below the pooled one is shrunk strongly toward it, one above it only
weakly, and all are inflated while the sample is small. The constants come from simulation.
"""

import numpy as np

from bayeslift.aggregates import Moments
from bayeslift.arrays import Floats, divide_or_zero

CONSERVATIVE_CV = 3.0  # the coefficient of variation that is assumed where none can be measured
_UPWARD_TO_DOWNWARD_SHRINKAGE = 20
_SIGNED_SHRINKAGE_WEIGHT = 30.0


def estimate_squared_cv(
    moments: Moments, sum_squared_deviations: Floats, *, is_conservative: bool
) -> Floats:
    """Return the squared coefficient of variation of non-zero values that are all positive.

    With `is_conservative`, a small sample is also shrunk toward `CONSERVATIVE_CV`, so that a few
    similar values are not taken for a single price.
    """
    relative_squares = divide_or_zero(sum_squared_deviations, moments.nonzero_mean**2)
    degrees_of_freedom = np.maximum(moments.nonzero_count - 1, 0)
    pooled_degrees = degrees_of_freedom.sum(-1, keepdims=True)
    prior_weight = 10 / (10 + pooled_degrees) if is_conservative else (pooled_degrees == 0) * 1.0
    pooled_squares = relative_squares.sum(-1, keepdims=True) + prior_weight * CONSERVATIVE_CV**2
    pooled = pooled_squares / (pooled_degrees + prior_weight)
    shrunk = _shrink_variance(relative_squares, degrees_of_freedom, pooled, 5 * (1 + pooled) ** 2)
    squared_cv: Floats = shrunk * (1 + 0.9 * np.sqrt(pooled / (degrees_of_freedom + 1)))
    return squared_cv


def estimate_signed_variance(moments: Moments, sum_squared_deviations: Floats) -> Floats:
    """Return the variance of non-zero values of either sign, whose mean is not their scale."""
    degrees_of_freedom = np.maximum(moments.nonzero_count - 1, 0)
    pooled = divide_or_zero(
        sum_squared_deviations.sum(-1, keepdims=True), degrees_of_freedom.sum(-1, keepdims=True)
    )
    return _shrink_variance(
        sum_squared_deviations, degrees_of_freedom, pooled, _SIGNED_SHRINKAGE_WEIGHT
    )


def _shrink_variance(
    squares: Floats, degrees_of_freedom: Floats, pooled: Floats, upward_weight: Floats | float
) -> Floats:
    is_above_pooled = squares > degrees_of_freedom * pooled
    weight = np.where(is_above_pooled, upward_weight / _UPWARD_TO_DOWNWARD_SHRINKAGE, upward_weight)
    variance: Floats = (squares + weight * pooled) / (degrees_of_freedom + weight)
    return variance
