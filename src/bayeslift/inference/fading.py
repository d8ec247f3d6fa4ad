"""Tests of whether an early gain has demonstrably gone. Results are (*batch, days, variants)."""

import numpy as np

from bayeslift.arrays import Bools, Floats, Ints, divide_or_zero
from bayeslift.inference.ages import AgeTable
from bayeslift.inference.days import DAYS_PER_WEEK, DayAxis
from bayeslift.inference.thresholds import convert_to_t_quantile
from bayeslift.inference.variation import (
    MIN_DEGREES_OF_FREEDOM,
    DailyLifts,
    compute_tail_allowance,
    sum_with_control,
)

# A gain has gone if it was demonstrated early, has demonstrably declined, and lately is both
# within noise of 0 and under a third of what it was.
_DEMONSTRATED_Z = 3.0
_CALENDAR_DECLINE_Z = 3.2  # three cutoffs are tested on each day
_REMAINING_Z = 2.0
_REMAINING_FRACTION = 1 / 3
# Bounds on the days for which a variant is taken to keep catching up at its latest rate.
_MIN_DECAY_DAYS, _MAX_DECAY_DAYS = 7, 56
_MIN_PROJECTED_AGE = 21  # the first days say little about the decay


def detect_calendar_fading(daily: DailyLifts, days: DayAxis, direction: int) -> Bools:
    """Return where the gain has gone in the last week, the later half, or after the first week."""
    scores = direction * daily.cumulative_score
    # Only a series that ever showed a gain can lose it, and in a large batch most never do.
    has_gain = (scores > _DEMONSTRATED_Z * np.sqrt(daily.cumulative_precision)).any(-2)
    is_faded = np.zeros(scores.shape, dtype=bool)
    if has_gain.any():
        arrays = (scores, daily.cumulative_precision, daily.cochran_q, daily.degrees_of_freedom)
        series = (
            np.broadcast_to(array, scores.shape).swapaxes(-1, -2)[has_gain]
            for array in (*arrays, np.minimum(daily.sampling_variance, 1))
        )
        is_faded.swapaxes(-1, -2)[has_gain] = _detect_decline(days.day_numbers, *series)
    return is_faded


def _detect_decline(
    times: Floats,
    score: Floats,
    precision: Floats,
    cochran_q: Floats,
    degrees_of_freedom: Floats,
    sampling_fraction: Floats,
) -> Bools:
    """Return where a gain has gone, from cumulative arrays of shape (series, days)."""
    first_week_end = np.full(len(times), times[0] + DAYS_PER_WEEK - 1)
    is_faded = np.zeros(score.shape, dtype=bool)
    for cutoffs in (times - DAYS_PER_WEEK, (times + times[0]) / 2, first_week_end):
        last_early_day = (times.searchsorted(cutoffs, "right") - 1).clip(0, np.arange(len(times)))
        early_precision, early_score = (
            array.take(last_early_day, 1) for array in (precision, score)
        )
        late_precision = precision - early_precision
        early = divide_or_zero(early_score, early_precision)
        late = divide_or_zero(score - early_score, late_precision)
        between = (early - late) ** 2 * divide_or_zero(early_precision * late_precision, precision)
        # The critical value is never below that of z, so only these few days need the full test.
        index = np.nonzero(between > _CALENDAR_DECLINE_Z**2)
        between, early, late = between[index], early[index], late[index]
        within_degrees = degrees_of_freedom[index] - 1
        critical_value = convert_to_t_quantile(_CALENDAR_DECLINE_Z, within_degrees.clip(4))
        # The variation within the two periods is the noise against which a decline is judged.
        dispersion = divide_or_zero(cochran_q[index] - between, within_degrees).clip(1)
        dispersion += compute_tail_allowance(dispersion)
        scale = sampling_fraction[index] / dispersion
        early_z = early * np.sqrt(early_precision[index] * scale)
        late_z = late * np.sqrt(late_precision[index] * scale)
        is_faded[index] |= (between > critical_value**2 * dispersion) & _is_gone(
            early, early_z, late, late_z
        )
    return is_faded & (degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM)


def detect_novelty(ages: AgeTable, direction: int) -> Bools:
    """Return where the gain has gone among units of some age and older."""
    bin_count = len(ages.totals)
    if bin_count < 2:
        return np.zeros(ages.totals.shape[1:], dtype=bool)
    cutoffs = range(1, bin_count)
    early, early_se, _ = ages.compare_ranges([0] * len(cutoffs), cutoffs)
    late, late_se, _ = ages.compare_ranges(cutoffs, [bin_count] * len(cutoffs))
    early, late = direction * early, direction * late
    has_declined = early - late > _DEMONSTRATED_Z * np.hypot(early_se, late_se)
    return np.asarray(
        (has_declined & _is_gone(early, early / early_se, late, late / late_se)).any(0)
    )


def detect_earlier_conversion(ages: AgeTable, direction: int) -> Bools:
    """Return where the control is catching up fast enough to erase a gain in first conversions.

    The gain of a unit that is followed to the greatest observed age is the sum of the bins' gains.
    The latest rate at which the control demonstrably catches up is projected beyond that age.
    """
    bin_count = len(ages.totals)
    rates = divide_or_zero(ages.totals, ages.exposures)
    gain = direction * ((rates - rates[..., :1]) * ages.observed_widths).sum(0)
    variance = (divide_or_zero(rates, ages.exposures) * ages.observed_widths**2).sum(0)

    late, late_se, _ = ages.compare_ranges(range(bin_count), [bin_count] * bin_count)
    is_catching_up = direction * late < -_DEMONSTRATED_Z * late_se
    is_catching_up[0] = False  # the range of all ages shows a loss, and not a lead that shrinks
    latest_start = bin_count - 1 - is_catching_up[::-1].argmax(0)
    remaining_gain = gain - _project_catch_up(ages, latest_start, direction)
    is_erased = remaining_gain < _REMAINING_Z * np.sqrt(sum_with_control(variance))
    return np.asarray(is_catching_up.any(0) & is_erased & (direction * late[0] > 0))


def _project_catch_up(ages: AgeTable, late_start: Ints, direction: int) -> Floats:
    """Return the gain still to be lost, if the loss in the bins from `late_start` on decays.

    The time constant is that of the slower variant's conversions. Age 0 is left out of it, since
    conversions in the first visit follow another process.
    """
    bins = np.arange(len(ages.totals)).reshape(-1, *[1] * late_start.ndim)
    mid_ages = ages.observed_widths.cumsum(0) - ages.observed_widths / 2
    slower_totals, slower_exposures = (
        array[..., :1] if direction > 0 else array for array in (ages.totals, ages.exposures)
    )
    is_late, is_early = bins >= late_start, (bins > 0) & (bins < late_start)

    def average(totals: Floats, exposures: Floats, is_included: Bools) -> Floats:
        return divide_or_zero((totals * is_included).sum(0), (exposures * is_included).sum(0))

    early_rate, late_rate = (
        average(slower_totals, slower_exposures, mask) for mask in (is_early, is_late)
    )
    early_age, late_age = (
        average(mid_ages * slower_exposures, slower_exposures, mask) for mask in (is_early, is_late)
    )
    log_decline = np.log(divide_or_zero(early_rate, late_rate).clip(1 + 1e-9))
    min_days = np.maximum(_MIN_PROJECTED_AGE - ages.observed_widths.sum(0), _MIN_DECAY_DAYS)
    decay_days = np.clip((late_age - early_age) / log_decline, min_days, _MAX_DECAY_DAYS)
    control_rate = average(ages.totals[..., :1], ages.exposures[..., :1], is_late)
    daily_loss = direction * (control_rate - average(ages.totals, ages.exposures, is_late))
    loss: Floats = daily_loss * decay_days
    return loss


def _is_gone(early: Floats, early_z: Floats, late: Floats, late_z: Floats) -> Bools:
    return (
        (early_z > _DEMONSTRATED_Z) & (late_z < _REMAINING_Z) & (late < _REMAINING_FRACTION * early)
    )
