"""Critical values of z that keep their error rate under daily looks.

Each takes a `comparison_count`: the number of two-sided tests that share the 5%, or `ONE_SIDED`.
"""

import numpy as np

from bayeslift.arrays import Floats
from bayeslift.numerics.special import normal_cdf, normal_quantile

# A one-sided test could spend twice the error of one tail. 0.6 in place of 0.5 leaves a margin for
# the skewness of counts, which cancels between two tails and not within one.
ONE_SIDED = 0.6

# The Bayes factor compares "the lift is Normal with one of these sds" with "there is no lift".
_LIFT_SCALES = np.array([0.01, 0.06, 0.5])
_LIFT_SCALE_WEIGHTS = np.array([0.2, 0.6, 0.2])
_REQUIRED_BAYES_FACTOR = 10

# A planned size moves most of the 5% to the final look, and leaves the rest for earlier ones.
_FINAL_CRITICAL_VALUE = 2.23
_SLOPE_BEFORE_PLAN = 1.8  # per unit of log(planned size / size)
_REQUIRED_BAYES_FACTOR_BEFORE_PLAN = 100

# The day-level boundary is flat over the days on which most tests end. Fitted by simulation.
_DAILY_CRITICAL_VALUE = 2.71
_FLAT_DAYS = (30, 60)
_SLOPE_BEFORE_FLAT_DAYS, _SLOPE_AFTER_FLAT_DAYS = 0.15, 1.1  # per unit of log(days)
_MAX_RISE_AFTER_FLAT_DAYS = 1.3


def compute_bayes_factor_threshold(relative_se: Floats, comparison_count: float) -> Floats:
    """Return the critical value for a test whose looks are unknown.

    Args:
        relative_se: The standard error of the relative lift.
        comparison_count: See the module's docstring.
    """
    return _solve_bayes_factor(relative_se, _REQUIRED_BAYES_FACTOR * comparison_count)


def compute_daily_threshold(day_count: Floats, comparison_count: float) -> Floats:
    """Return the critical value at the look after `day_count` days."""
    first, last = _FLAT_DAYS
    threshold = (
        _DAILY_CRITICAL_VALUE
        + _SLOPE_BEFORE_FLAT_DAYS * np.log(np.maximum(first / day_count, 1))
        + np.clip(_SLOPE_AFTER_FLAT_DAYS * np.log(day_count / last), 0, _MAX_RISE_AFTER_FLAT_DAYS)
    )
    return adjust_for_multiplicity(threshold, comparison_count)


def compute_planned_threshold(
    relative_se: Floats, comparison_count: float, information_fraction: Floats
) -> Floats:
    """Return the critical value at `information_fraction` times the planned size."""
    final = -normal_quantile(float(normal_cdf(-_FINAL_CRITICAL_VALUE)) / comparison_count)
    return np.minimum(
        final - _SLOPE_BEFORE_PLAN * np.log(np.clip(information_fraction, 1e-9, 1)),
        _solve_bayes_factor(relative_se, _REQUIRED_BAYES_FACTOR_BEFORE_PLAN * comparison_count),
    )


def adjust_for_multiplicity(threshold: Floats, comparison_count: float) -> Floats:
    """Return `threshold` with its tail probability divided by about `comparison_count`."""
    adjusted: Floats = np.sqrt(threshold**2 + 2 * np.log(comparison_count))
    return adjusted


def convert_to_t_quantile(z: Floats | float, degrees_of_freedom: Floats) -> Floats:
    """Return the quantile of Student's t that has the same tail probability as `z`.

    This inverts Wallace's (1959) approximation, which needs no SciPy import and is fast on a large
    batch. From 6 degrees of freedom on and up to z = 4, it is within 3% and errs high.
    """
    corrected = z * (8 * degrees_of_freedom + 3) / (8 * degrees_of_freedom + 1)
    quantile: Floats = np.sqrt(degrees_of_freedom * np.expm1(corrected**2 / degrees_of_freedom))
    return quantile


def _solve_bayes_factor(relative_se: Floats, bayes_factor: float) -> Floats:
    # The Bayes factor is a sum of exponentials in z squared, so Newton's method on its logarithm
    # converges from the point at which one term alone is sufficient.
    leading_axis = (-1, *[1] * np.ndim(relative_se))
    variance_ratios = (_LIFT_SCALES.reshape(leading_axis) / relative_se) ** 2
    slopes = 0.5 * variance_ratios / (1 + variance_ratios)
    log_weights = np.log(_LIFT_SCALE_WEIGHTS / bayes_factor).reshape(leading_axis)
    intercepts = log_weights - 0.5 * np.log1p(variance_ratios)
    z_squared = (-intercepts / slopes).min(0)
    for _ in range(2):
        terms = np.exp(intercepts + slopes * z_squared)
        total = terms.sum(0)
        z_squared = z_squared - np.log(total) * total / (terms * slopes).sum(0)
    z: Floats = np.sqrt(z_squared)
    return z
