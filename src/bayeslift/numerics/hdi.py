"""The highest-density interval (HDI): the shortest interval that contains a given probability.

An interval is parameterised by its tail logit, the log of the probability below it over that above
it. Its width is minimal where the log ratio of the densities at its ends is 0.
"""

from collections.abc import Callable

import numpy as np

from bayeslift.arrays import Bools, Floats, Ints
from bayeslift.numerics.interpolation import InterpolationTable

_MAX_UNIFORM_LOGIT = 1.5
# The outermost logits represent an interval that starts or ends where the support does.
_POSITIVE_LOGITS = np.array([*np.linspace(0.1, _MAX_UNIFORM_LOGIT, 15), 2, 3, 4.5, 7, 11, 16])
_SCAN_LOGITS = np.concatenate([-_POSITIVE_LOGITS[::-1], [0], _POSITIVE_LOGITS])
_TIE_BREAK = 1 + 1e-8 * np.abs(_SCAN_LOGITS[:, None])  # toward equal tails
_NEIGHBOURS = np.add.outer([-1, 0, 1], range(len(_SCAN_LOGITS))).clip(0, len(_SCAN_LOGITS) - 1)
# From the values of a parabola at -1, 0 and 1 to its coefficients.
_FIT_PARABOLA = np.array([[0, 1, 0], [-0.5, 0, 0.5], [0.5, -1, 0.5]])
_LOG_RATIO_TOLERANCE = 1e-4  # gives ends within 1e-5 of the interval's width
_MAX_ITERATIONS = 40

# From tail logits and a limit on Newton iterations, to the ends and their log density ratio.
_IntervalFunction = Callable[[Floats, int], tuple[Floats, Floats]]


def compute_hdi(
    table: InterpolationTable, rows: Ints, prob: float | Floats, *, exponentiate: bool
) -> Floats:
    """Return the ends of the HDI on the scale of `table`, with shape (2, rows).

    Args:
        exponentiate: Whether to minimise the width of the interval of exp(X), instead of X.
    """

    def evaluate_intervals(logits: Floats, max_iterations: int) -> tuple[Floats, Floats]:
        lower_tail = (1 - prob) / (1 + np.exp(-logits))
        probabilities = np.array([lower_tail, lower_tail + prob])
        ends, densities = table.compute_quantiles(rows, probabilities, max_iterations)
        log_ratios = np.log(densities[0] / densities[1])
        return ends, log_ratios + (ends[1] - ends[0]) if exponentiate else log_ratios

    # A scan locates the global minimum of the width, since a density can be multimodal.
    ends, log_ratios = evaluate_intervals(_SCAN_LOGITS[:, None], 2)
    widths = np.exp(ends[0]) * np.expm1(ends[1] - ends[0]) if exponentiate else ends[1] - ends[0]
    nearest, columns = _NEIGHBOURS[:, (widths * _TIE_BREAK).argmin(0)], np.arange(len(rows))
    logits, log_ratios = _SCAN_LOGITS[nearest], log_ratios[nearest, columns]

    # Where the log ratio is almost linear in the logit, quadratic interpolation is sufficient.
    intercept, slope, curvature = _FIT_PARABOLA @ log_ratios
    is_linear = (np.abs(curvature) < 20 * _LOG_RATIO_TOLERANCE) & (np.abs(intercept) + 0.01 < slope)
    is_linear &= np.abs(logits[1]) < _MAX_UNIFORM_LOGIT
    slope = np.where(is_linear, slope, np.inf)
    root = -intercept / (slope - curvature * intercept / slope)
    constant, linear, quadratic = (_FIT_PARABOLA @ ends[:, nearest, columns]).swapaxes(0, 1)
    ends = constant + root * (linear + root * quadratic)
    if is_linear.all():
        return np.asarray(ends)
    return _refine_ends(evaluate_intervals, logits, log_ratios, ends, ~is_linear)


def _refine_ends(
    evaluate_intervals: _IntervalFunction,
    logits: Floats,
    log_ratios: Floats,
    ends: Floats,
    needs_refinement: Bools,
) -> Floats:
    """Return `ends`, refined by the Anderson-Björck method where three `logits` bracket a root.

    SciPy's vectorised root finder is not used, since importing it doubles the time of `compare`.
    """
    logit, value = logits[1], log_ratios[1]
    opposite_logit = np.where(value < 0, logits[2], logits[0])
    opposite_value = np.where(value < 0, log_ratios[2], log_ratios[0])
    is_active = needs_refinement & (value * opposite_value < 0)
    is_active &= np.abs(value) > _LOG_RATIO_TOLERANCE
    for _ in range(_MAX_ITERATIONS):
        if not is_active.any():
            break
        value_range = np.where(is_active, value - opposite_value, np.inf)
        next_logit = logit - value * (logit - opposite_logit) / value_range
        next_ends, next_value = evaluate_intervals(next_logit, 20)
        ends = np.where(is_active, next_ends, ends)
        has_crossed = next_value * value < 0
        reduction = 1 - next_value / np.where(is_active, value, 1)
        damped_value = np.where(reduction > 0, reduction, 0.5) * opposite_value
        opposite_logit = np.where(has_crossed, logit, opposite_logit)
        opposite_value = np.where(has_crossed, value, damped_value)
        logit, value = next_logit, next_value
        is_active &= (
            np.minimum(np.abs(value), np.abs(logit - opposite_logit)) > _LOG_RATIO_TOLERANCE
        )
    return ends
