"""The lift by age, which is the number of days since a unit's first exposure.

Arrays have shape (bins, *batch, days, variants), with the bins of `AGE_BIN_STARTS`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslift.aggregates import AGE_BIN_STARTS, IncrementAggregates, Moments
from bayeslift.arrays import Floats, divide_or_zero
from bayeslift.inference.days import DayAxis, compute_increments
from bayeslift.inference.variation import sum_with_control


class RangeLifts(NamedTuple):
    """The difference from the control over the pair's pooled rate, within ranges of ages."""

    lifts: Floats
    standard_errors: Floats  # inf where the range has no information
    shares: Floats  # the treatment's fraction of the pair's exposure


@dataclass(frozen=True, eq=False, repr=False)
class AgeTable:
    """A metric's total and its exposure in each age bin.

    Attributes:
        totals: The metric's increments at those ages.
        exposures: Unit-days at those ages, or a ratio's denominator.
        reached_count: The units that are old enough to be in the bin.
        observed_widths: The days of the bin that the oldest unit has reached.
        relative_variance: Of the overall lift, without the axis of bins.
        sampling_fraction: The part of that variance that is independent between days.
        is_indicator: Whether an increment is a unit's first conversion.
    """

    totals: Floats
    exposures: Floats
    reached_count: Floats
    observed_widths: Floats
    relative_variance: Floats
    sampling_fraction: Floats
    is_indicator: bool

    def compare_ranges(self, starts: Sequence[int], stops: Sequence[int]) -> RangeLifts:
        """Return the lifts in the ranges of bins from each of `starts` up to its stop."""
        totals, exposures = (
            np.array([array[start:stop].sum(0) for start, stop in zip(starts, stops, strict=True)])
            for array in (self.totals, self.exposures)
        )
        pair_total = sum_with_control(totals)
        shares = divide_or_zero(exposures, sum_with_control(exposures))
        rates = divide_or_zero(totals, exposures)
        lifts = divide_or_zero(
            rates - rates[..., :1], pair_total / sum_with_control(exposures).clip(1e-300)
        )
        if self.is_indicator:
            variance = divide_or_zero(np.ones(1), pair_total * shares * (1 - shares))
        else:
            # Sampling variance scales with the range's part of the total, and the persistent
            # differences between units with the number of units.
            reached = sum_with_control(self.reached_count)
            variance = self.relative_variance * (
                self.sampling_fraction
                * divide_or_zero(sum_with_control(self.totals.sum(0)), pair_total)
                + (1 - self.sampling_fraction) * divide_or_zero(reached[0], reached[list(starts)])
            )
        is_known = (variance > 0) & (pair_total > 0) & (shares > 0) & (shares < 1)
        return RangeLifts(lifts, np.sqrt(np.where(is_known, variance, np.inf)), shares)


def build_age_table(
    increments: IncrementAggregates,
    linearized: Moments,
    days: DayAxis,
    sampling_variance: Floats | float,
    *,
    is_indicator: bool,
) -> AgeTable:
    """Return the table of the age bins that the oldest unit has reached."""
    counts = linearized.unit_count
    times = days.day_numbers - days.day_numbers[0]
    starts = np.array([start for start in AGE_BIN_STARTS if start <= times[-1]], dtype=float)
    # Units of age `start` or more were exposed by `time - start`, and have spent this many days
    # at such ages: the sum over them of (time - start - exposure time + 1).
    cutoffs = times - starts[:, None]
    indices = times.searchsorted(cutoffs, side="right")
    padding = np.zeros_like(counts[..., :1, :])
    reached, summed_times = (
        np.moveaxis(np.concatenate([padding, array], -2)[..., indices, :], -3, 0)
        for array in (counts, (compute_increments(counts) * times[:, None]).cumsum(-2))
    )
    days_reached = (cutoffs + 1).clip(0).reshape(len(starts), *[1] * (counts.ndim - 2), -1, 1)
    exposures = -np.diff(days_reached * reached - summed_times, axis=0, append=0)
    if increments.denominators_by_age is not None:
        exposures = np.moveaxis(increments.denominators_by_age, -1, 0)[: len(starts)]
    mean_variance = divide_or_zero(linearized.total_sum_of_squares, counts**2)
    pooled_mean = divide_or_zero(sum_with_control(linearized.total), sum_with_control(counts))
    return AgeTable(
        np.moveaxis(increments.totals_by_age, -1, 0)[: len(starts)],
        exposures,
        reached,
        -np.diff(days_reached, axis=0, append=0),
        divide_or_zero(sum_with_control(mean_variance), pooled_mean**2),
        np.minimum(sampling_variance, np.ones(1)),
        is_indicator,
    )
