"""Whether a few large values determine a mean."""

import numpy as np

from bayeslift.aggregates import MetricAggregates
from bayeslift.arrays import Floats, divide_or_zero

_SUFFICIENT_EFFECTIVE_COUNT = 50
_MAX_EFFECTIVE_FRACTION = 0.25  # of the non-zero values; exponential values have a half
_MIN_LARGEST_FRACTION = 0.1  # of the sum of squares
_MIN_LARGEST_RATIO = 16  # to the mean square; 4 standard deviations, for Normal values


def compute_effective_count(aggregates: MetricAggregates) -> Floats | None:
    """Return Kish's effective number of non-zero values where it is small, and otherwise inf.

    That is the number of equal values whose mean would have the same relative precision.

    Returns:
        An array of shape (*batch, variants), or None if `aggregates` cannot show it.
    """
    moments, largest = aggregates.moments, aggregates.max_magnitude
    if moments.sum_squared_deviations is None or (moments.is_signed and largest is None):
        return None
    squares = moments.raw_sum_of_squares
    count = divide_or_zero(moments.total**2, squares)
    threshold = np.minimum(
        _SUFFICIENT_EFFECTIVE_COUNT, _MAX_EFFECTIVE_FRACTION * moments.nonzero_count
    )
    is_small = (count > 0) & (count < threshold)
    if moments.is_signed and largest is not None:
        # Values that cancel also have a small effective count, so one must be an outlier too.
        outlier_fraction = np.clip(
            _MIN_LARGEST_RATIO / moments.nonzero_count.clip(1), _MIN_LARGEST_FRACTION, 0.75
        )
        is_small &= largest**2 > outlier_fraction * squares
    return np.where(is_small, count, np.inf)
