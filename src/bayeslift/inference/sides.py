"""On which side of 0 each treatment's posterior lies, with quadrature only where that is close.

Results have shape (*batch, treatments): 1 for better than the control, -1 for worse, else 0.
"""

import numpy as np

from bayeslift.arrays import Bools, Floats
from bayeslift.metrics import FittedMetric
from bayeslift.numerics.special import normal_quantile

_SKEWED_DEVIATION = 0.5  # of the log lift


def compute_hdi_sides(metric: FittedMetric, probability: float, is_required: Bools) -> Floats:
    """Return the side on which the whole HDI of each change lies where `is_required`, else 0."""
    sides, is_close = _approximate_sides(metric, probability, is_required)
    has_lift = metric.joint.has_lift((0,)).ravel()
    for treatment in np.flatnonzero(is_close.any(0)).tolist():
        for is_in_group in (has_lift, ~has_lift):
            if len(indices := np.flatnonzero(is_close[:, treatment] & is_in_group)):
                low, high = metric.select_batch(indices).get_change(treatment + 1).hdi(probability)
                sides[indices, treatment] = np.where(low > 0, 1, np.where(high < 0, -1, 0))
    return metric.direction * sides.reshape(is_required.shape)


def compute_interval_sides(metric: FittedMetric, probability: float, is_required: Bools) -> Floats:
    """Return the side of the HDI, or of the equal-tailed interval if the lift is very skewed.

    The HDI of a lift over a control with almost no successes reaches 0, however large the lift is.
    """
    if not is_required.any():
        return np.zeros(is_required.shape)
    is_skewed = is_required & (metric.joint.approximate_log_lifts()[1][..., 1:] > _SKEWED_DEVIATION)
    sides = compute_hdi_sides(metric, probability, is_required & ~is_skewed)
    if len(indices := np.flatnonzero(is_skewed.any(-1))):
        centered = metric.joint.select_batch(indices).ranking.prob_beats_control[:, 1:] - 0.5
        equal_tailed = np.zeros(is_skewed.shape).reshape(-1, is_skewed.shape[-1])
        equal_tailed[indices] = np.sign(centered) * (np.abs(centered) > probability / 2)
        sides = np.where(is_skewed, equal_tailed.reshape(is_skewed.shape), sides)
    return sides


def _approximate_sides(
    metric: FittedMetric, probability: float, is_required: Bools
) -> tuple[Floats, Bools]:
    """Return the sign of each clear change, and where it is unclear, with a flattened batch."""
    center, deviation = (array[..., 1:] for array in metric.joint.approximate_log_lifts())
    boundary, z = normal_quantile(0.5 + probability / 2), np.abs(center) / deviation
    # These margins were found to hold for the most skewed posteriors.
    is_outside = z > max(2, 1.2 * boundary, 0.65 * boundary**2) + 3 * deviation
    is_inside = z < (0.7 if probability >= 0.9 else 0) - 3 * deviation
    sides = np.where(is_outside & is_required, np.sign(center), 0).reshape(-1, center.shape[-1])
    return sides, (is_required & ~is_outside & ~is_inside).reshape(sides.shape)
