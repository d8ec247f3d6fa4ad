"""A treatment's lift in each calendar week, and by time since exposure, for one experiment."""

import math
from dataclasses import dataclass

import numpy as np

from bayeslift.aggregates import AGE_BIN_STARTS
from bayeslift.arrays import divide_or_zero
from bayeslift.inference.ages import AgeTable
from bayeslift.inference.days import DAYS_PER_WEEK, DayAxis, Time
from bayeslift.inference.variation import DailyLifts


@dataclass(frozen=True)
class PeriodLift:
    """The lift in one period, from that period's data alone and without any prior.

    Attributes:
        label: The period in words, such as "Week 2" or "Days 7 to 13".
        start: Its first date or day number, or its first day since exposure.
        end: Its last one.
        lift: The estimate.
        low: The lower end of its interval, in the Normal approximation.
        high: The upper end.
        is_relative: False if the three are differences, as for values of either sign.
    """

    label: str
    start: Time
    end: Time
    lift: float
    low: float
    high: float
    is_relative: bool = True


def estimate_weekly_lifts(
    daily: DailyLifts, days: DayAxis, treatment: int, z: float
) -> tuple[PeriodLift, ...]:
    """Return the lift in each block of seven days, with `z` standard errors on either side."""
    lifts, precisions = daily.lifts[:, treatment], daily.precisions[:, treatment]
    launch = days.day_numbers[-1] - days.elapsed_days[-1] + days.days_per_time
    offsets = (days.day_numbers - launch).clip(0) // max(DAYS_PER_WEEK, days.days_per_time)
    week_indices = offsets.astype(np.intp)
    precision, score, weighted_share = (
        np.bincount(week_indices, precisions * values).astype(float)
        for values in (1, lifts, daily.shares[:, treatment])
    )
    weekly = divide_or_zero(score, precision)
    within = precisions @ (lifts - weekly[week_indices]) ** 2
    dispersion = max(within / max(np.count_nonzero(precisions) - np.count_nonzero(precision), 1), 1)
    sampling = np.broadcast_to(daily.sampling_variance, daily.lifts.shape)[-1, treatment]
    periods = []
    for week in np.flatnonzero(precision):
        # Persistent differences between returning units do not average out within a week.
        persistent = (1 / np.clip(sampling, 1e-9, 1) - 1) / precision.sum()
        margin = z * math.sqrt(dispersion / precision[week] + persistent)
        first, last = np.flatnonzero(week_indices == week)[[0, -1]]
        share = weighted_share[week] / precision[week] if daily.is_relative else None
        label = f"{'Month' if days.days_per_time > DAYS_PER_WEEK else 'Week'} {week + 1}"
        periods += _build_period(
            label, days.times[first], days.times[last], weekly[week], margin, share
        )
    return tuple(periods)


def estimate_lifts_by_age(ages: AgeTable, treatment: int, z: float) -> tuple[PeriodLift, ...]:
    """Return the lift in each age bin on the last day, with `z` standard errors on either side."""
    bins = range(len(ages.totals))
    lifts, standard_errors, shares = (
        array[:, -1, treatment] for array in ages.compare_ranges(bins, [i + 1 for i in bins])
    )
    periods = []
    for index in np.flatnonzero(np.isfinite(standard_errors)):
        start = AGE_BIN_STARTS[index]
        end = start + math.ceil(ages.observed_widths[index, -1, 0]) - 1
        label = f"Day {start}" if start == end else f"Days {start} to {end}"
        margin = z * standard_errors[index]
        periods += _build_period(label, start, end, lifts[index], margin, shares[index])
    return tuple(periods)


def _build_period(
    label: str, start: Time, end: Time, estimate: float, margin: float, share: float | None
) -> list[PeriodLift]:
    """Return the period, or nothing if its interval is unbounded.

    With `share`, the treatment's fraction of the pair, `estimate` is relative to the pooled mean
    and is converted to a lift over the control.
    """
    values = estimate + margin * np.array([0, -1, 1])
    if share is not None:
        if share * values[2] >= 1:
            return []
        values = np.maximum(values / (1 - share * values), -1)
    lift, low, high = values.tolist()
    return [PeriodLift(label, start, end, lift, low, high, is_relative=share is not None)]
