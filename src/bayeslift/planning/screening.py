"""A cheap necessary condition for a decision, so that most simulated days need no evaluation.

Without margins or a threshold of caring, the default rule decides only at the planned size, or
where a z-score exceeds its critical value, which has a lower bound that is independent of the data.
"""

from collections.abc import Callable

import numpy as np

from bayeslift.arrays import Bools, Floats, divide_or_zero
from bayeslift.inference.evidence import SEVERE_Z, DayVariation, compute_critical_value
from bayeslift.metrics import FittedMetric
from bayeslift.planning.scenario import Scenario
from bayeslift.spec import DesignSpec

_RELATIVE_SE_GRID = np.geomspace(1e-4, 10, 200)[:, None]
_BOUND_SLACK = 0.99  # covers the spacing of that grid
# With this many expected values and zeros in each variant, a day lacks variance once in 1e8.
_MIN_DAILY_EVENTS = 10
_LIKELY_DECISION_RATIO = 1.3  # of z to its bound; affects only the speed

# From a metric that is fitted to a slice of the days, to where a decision is possible and where
# the run has likely ended. Both have shape (runs, days of the slice).
Screen = Callable[[FittedMetric, slice], tuple[Bools, Bools]]


def build_screen(scenario: Scenario, design: DesignSpec, days: int) -> Screen:
    """Return the screen of the first `days` days."""
    if design.rule is not None:
        return pass_every_look
    day_counts = np.arange(1.0, days + 1)
    variation = DayVariation(np.zeros(days), np.full(days, 1e9), day_counts)
    fractions = None
    if design.planned_visitors is not None:
        visitor_counts = np.array([scenario.count_visitors(day + 1) for day in range(days)])
        fractions = visitor_counts / design.planned_visitors
    # One treatment wins among all of them; the control must beat each one.
    min_winning_z, min_losing_z = (
        _BOUND_SLACK * compute_critical_value(_RELATIVE_SE_GRID, count, variation, fractions).min(0)
        for count in (len(scenario.shares) - 1, 1)
    )
    if not _has_variance_every_day(scenario):  # the rule may then count fewer days
        min_winning_z, min_losing_z = np.minimum.accumulate([min_winning_z, min_losing_z], axis=1)
    min_losing_z = np.minimum(min_losing_z, SEVERE_Z)
    decides_at_any_z = bool(design.max_loss or design.non_inferiority or design.min_lift)
    is_final = np.zeros(days, dtype=bool) if fractions is None else fractions > 1 - 1e-9

    def screen_looks(metric: FittedMetric, stage: slice) -> tuple[Bools, Bools]:
        best_z = _compute_best_z(metric)
        ratios = np.maximum(best_z / min_winning_z[stage], -best_z / min_losing_z[stage])
        ratios[:, is_final[stage]] = np.inf
        is_likely = (ratios >= _LIKELY_DECISION_RATIO) & (day_counts[stage] >= design.min_days)
        return (ratios >= 1) | decides_at_any_z, is_likely

    return screen_looks


def pass_every_look(metric: FittedMetric, stage: slice) -> tuple[Bools, Bools]:
    """The `Screen` that has every day of `stage` evaluated at its end."""
    is_last_day = np.arange(stage.start, stage.stop) == stage.stop - 1
    return np.ones(metric.shape, dtype=bool), np.broadcast_to(is_last_day, metric.shape)


def _compute_best_z(metric: FittedMetric) -> Floats:
    """Return the best treatment's unpooled z-score, which the rule's never exceeds in magnitude."""
    estimate = metric.estimate
    values, variances = (
        np.ascontiguousarray(np.moveaxis(array, -1, 0))
        for array in (estimate.value, divide_or_zero(estimate.unit_variance, estimate.unit_count))
    )
    standard_errors = np.sqrt(variances[1:] + variances[0]) + 1e-150
    best_z: Floats = (metric.direction * (values[1:] - values[0]) / standard_errors).max(0)
    return best_z


def _has_variance_every_day(scenario: Scenario) -> bool:
    event_rate = min(scenario.rate, 1 - scenario.rate) if scenario.lift_moves_rate else 1
    daily_events = scenario.daily * min(scenario.shares) * event_rate
    return scenario.new_visitors is None and daily_events >= _MIN_DAILY_EVENTS
