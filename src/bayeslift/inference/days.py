"""The day axis. Cumulative arrays have shape (*batch, days, variants)."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np

from bayeslift.aggregates import ExperimentAggregates
from bayeslift.arrays import Bools, Floats, Ints
from bayeslift.errors import InputError, format_list
from bayeslift.formatting import format_time
from bayeslift.limits import MAX_DAYS
from bayeslift.messages import Option
from bayeslift.spec import ExperimentSpec
from bayeslift.spec.split import Split
from bayeslift.spec.table import DAYS_PER_PERIOD

Time = date | float

DAYS_PER_WEEK = DAYS_PER_PERIOD["week"]
_MIN_EXPECTED_UNITS_ON_MISSING_DAY = 10
# Traffic under this fraction of the busiest day, such as the team's own visits, is not the launch.
_PRELAUNCH_FRACTION = 0.02


def compute_increments(cumulative: Floats) -> Floats:
    """Return each day's change in `cumulative`."""
    increments = cumulative.astype(float)  # np.diff with `prepend` takes several times as long
    increments[..., 1:, :] -= cumulative[..., :-1, :]
    return increments


def get_assigned_counts(aggregates: ExperimentAggregates) -> Floats:
    """Return the randomised units, or the first metric's own denominator if those are unknown."""
    if aggregates.assigned_count is None:
        return aggregates.metrics[0].moments.unit_count
    return aggregates.assigned_count


def compute_shares(weights: Split | None, variants: Sequence[str], *, allows_zero: bool) -> Floats:
    """Return each variant's planned share of traffic. Without `weights` the shares are equal."""
    if weights is None:
        return np.array([1 / len(variants)] * len(variants))
    if not isinstance(weights, tuple):
        # A phase of a ramp may omit a variant that is added later.
        is_complete = weights.keys() <= set(variants)
        weights = tuple(weights.get(name, 0) for name in variants) if is_complete else ()
    values = np.array(weights)
    is_positive = values > 1e-9 * np.abs(values).max(initial=0)
    is_valid = is_positive | ((values == 0) & allows_zero)
    if len(values) != len(variants) or not (is_valid.all() and is_positive.any()):
        bound = "of 0 or more" if allows_zero else "above 0"
        raise InputError(
            Option("split"), f" requires one weight {bound} for each of {format_list(variants)}."
        )
    shares: Floats = values / values.sum()
    return shares


@dataclass(frozen=True, eq=False, repr=False)
class DayAxis:
    """The days of an experiment, with the traffic that was planned and observed on each.

    Attributes:
        times: The days, ascending.
        days_per_time: The days in one unit of `times`.
        variants: The names.
        unit_count: The cumulative randomised units.
        is_reported: Whether the variant has a row on that day.
        phase_indices: Each day's phase of the planned split, with shape (days,).
        phase_shares: The planned shares, as (phases, variants). None if the split has no plan.
        is_cumulative: The source held running totals, which include a missing day on the next one.
    """

    times: tuple[Time, ...]
    days_per_time: int
    variants: tuple[str, ...]
    unit_count: Floats
    is_reported: Bools
    phase_indices: Ints
    phase_shares: Floats | None
    is_cumulative: bool

    @cached_property
    def day_numbers(self) -> Floats:
        """Each of `times` in days, from an arbitrary origin."""
        return _convert_to_numbers(self.times) * self.days_per_time

    @cached_property
    def elapsed_days(self) -> Floats:
        """The days from the launch to the end of each of `times`, with shape (*batch, days)."""
        total = np.maximum.accumulate(self.unit_count.sum(-1), axis=-1)
        busiest = np.maximum.accumulate(np.diff(total, prepend=0), axis=-1)
        thresholds = _PRELAUNCH_FRACTION * busiest
        launches = np.zeros(total.shape, dtype=np.intp)
        for index in map(tuple, np.argwhere(total[..., 0] < thresholds[..., -1])):
            launches[index] = total[index].searchsorted(thresholds[index])
        start = self.day_numbers[launches]
        if self.is_cumulative and not isinstance(self.times[0], date) and self.times[0] <= MAX_DAYS:
            # Running totals may have been kept only from some later day on.
            start = np.minimum(start, self.days_per_time)
        elapsed: Floats = self.day_numbers - start + self.days_per_time
        return elapsed

    @cached_property
    def is_missing(self) -> Bools:
        """Whether a variant has no row on a day on which it should have received units."""
        if self.phase_shares is None or self.is_reported.all():
            return np.zeros(self.unit_count.shape, dtype=bool)
        daily_total = compute_increments(self.unit_count).sum(-1, keepdims=True)
        expected = daily_total * self.phase_shares[self.phase_indices]
        is_missing: Bools = ~self.is_reported & (expected >= _MIN_EXPECTED_UNITS_ON_MISSING_DAY)
        return is_missing

    def compute_shared_increments(self, cumulative: Floats) -> Floats:
        """Return each day's change in `cumulative`, without the days that some variant lacks."""
        if not self.is_missing.any():
            return compute_increments(cumulative)
        is_complete = ~self.is_missing.any(-1, keepdims=True)
        if not self.is_cumulative:
            return compute_increments(cumulative) * is_complete
        day_indices = np.arange(len(self.times))[:, None]
        last_complete = np.maximum.accumulate(day_indices * is_complete, axis=-2)
        has_started = is_complete.cumsum(-2) > 0
        return compute_increments(np.take_along_axis(cumulative, last_complete, -2) * has_started)

    def format_day(self, day_index: int) -> str:
        """Return the date or number of a day."""
        return format_time(self.times[day_index])


def build_day_axis(spec: ExperimentSpec, aggregates: ExperimentAggregates) -> DayAxis | None:
    """Return the day axis of `aggregates`, or None if they have no times.

    Raises:
        InputError: If the planned split does not fit the variants or the times.
    """
    phases, times = spec.design.split, aggregates.times
    if spec.design.has_varying_split and (times is None or not spec.table.time):
        raise InputError(
            "A ",
            Option("split"),
            " that changes is analysed within days, so it requires a table with ",
            Option("time"),
            ".",
        )
    if times is None or aggregates.is_reported is None:
        return None
    starts = [phase.start for phase in phases if phase.start is not None]
    if starts and isinstance(starts[0], date) != isinstance(times[0], date):
        raise InputError(
            Option("split"),
            f" starts on {format_time(starts[0])}, but the data starts on {format_time(times[0])}. "
            "Use dates for both, or day numbers for both.",
        )
    shares = None
    if all(phase.weights is not None for phase in phases):
        weights = [phase.weights for phase in phases] or [None]
        is_ramp = len(phases) > 1
        shares = np.array(
            [compute_shares(weight, aggregates.variants, allows_zero=is_ramp) for weight in weights]
        )
    return DayAxis(
        times,
        DAYS_PER_PERIOD[spec.table.time_unit or "day"],
        aggregates.variants,
        get_assigned_counts(aggregates),
        aggregates.is_reported,
        # Days before the first phase belong to it.
        _convert_to_numbers(starts[1:]).searchsorted(_convert_to_numbers(times), side="right"),
        shares,
        bool(spec.table.cumulative),
    )


def _convert_to_numbers(times: Sequence[Time]) -> Floats:
    return np.array([time.toordinal() if isinstance(time, date) else time for time in times], float)
