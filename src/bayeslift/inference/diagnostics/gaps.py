"""Checks for days that some variants lack, in all metrics or in one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslift.aggregates import Moments
from bayeslift.arrays import Bools, Floats, Ints, divide_or_zero
from bayeslift.formatting import format_count
from bayeslift.inference.days import DayAxis, compute_increments
from bayeslift.inference.diagnostics.check import Diagnostic
from bayeslift.inference.diagnostics.exclusion import DayExclusion
from bayeslift.messages import Message

# Without a row for each unit, none is known by chance with a probability of exp(-20).
_MIN_EXPECTED_KNOWN_COUNT = 20


@dataclass(eq=False, repr=False)
class DayGaps:
    """The days that `days.is_missing` flags, which lack `subject`: "data", or one metric."""

    days: DayAxis
    exclusion: DayExclusion
    subject: str

    def describe_gaps(self, batch_index: int) -> tuple[str, Message]:
        """Return a sentence on the gaps up to the flat `batch_index`, and one on their removal."""
        days = self.days
        experiment, today = divmod(batch_index, len(days.times))
        gaps = days.is_missing.reshape(-1, *days.is_missing.shape[-2:])[experiment, : today + 1]
        day, variant = np.argwhere(gaps)[0]
        finding = (
            f"{days.variants[variant]} has no {self.subject} on {days.format_day(day)}, where "
            f"others do ({format_count(gaps.sum(), 'such gap')} in all)."
        )
        return finding, self.exclusion.describe_remedy(np.flatnonzero(gaps.any(-1)).tolist(), today)


def mask_null_days(days: DayAxis, moments: Moments, unit_count: Floats | None) -> DayAxis:
    """Return `days` in which a variant is also unreported where a metric is null in it alone.

    Args:
        days: Each of which only adds units.
        moments: The metric's.
        unit_count: The units whether or not the metric is known; None if it counts its own.
    """
    known = compute_increments(moments.unit_count)
    if unit_count is None:
        expected = known.sum(-1, keepdims=True) * divide_or_zero(
            moments.unit_count + 1, (moments.unit_count + 1).sum(-1, keepdims=True)
        )
    else:
        units = compute_increments(unit_count)
        expected = units * divide_or_zero(known, units).max(-1, keepdims=True)
    is_null = (known <= 0) & (expected >= _MIN_EXPECTED_KNOWN_COUNT)
    return replace(days, is_reported=days.is_reported & ~is_null)


@dataclass(eq=False, repr=False)
class MissingDays(Diagnostic):
    """A day that one variant lacks."""

    name = "missing days"
    severity = "warn"

    gaps: DayGaps

    def detect_fault(self) -> Bools:
        return np.logical_or.accumulate(self.gaps.days.is_missing.any(-1), axis=-1)

    def describe_fault(self, batch_index: int) -> str:
        finding, remedy = self.gaps.describe_gaps(batch_index)
        return Message(f"{finding} The variants then cover different days. ", remedy)

    def describe_pass(self) -> str:
        return "No variant lacks a day."


@dataclass(eq=False, repr=False)
class UnevenDays(Diagnostic):
    """Days that only some variants have move a difference by more than its standard error."""

    name = "uneven days"
    severity = "fail"

    gaps: DayGaps
    moments: Moments
    standard_error: Floats

    def detect_fault(self) -> Bools:
        is_moved = np.abs(self._shift - self._shift[..., :1]) > self.standard_error
        has_gap = np.logical_or.accumulate(self.gaps.days.is_missing.any(-1), axis=-1)
        return np.asarray(is_moved.any(-1) & has_gap)

    def describe_fault(self, batch_index: int) -> str:
        finding, remedy = self.gaps.describe_gaps(batch_index)
        return Message(f"The result rests on days that only some variants have: {finding} ", remedy)

    def describe_pass(self) -> str:
        return "The gaps do not move the result."

    @cached_property
    def _shift(self) -> Floats:
        total, count = (
            self.gaps.days.compute_shared_increments(cumulative).cumsum(-2)
            for cumulative in (self.moments.total, self.moments.unit_count)
        )
        return self.moments.mean - divide_or_zero(total, count)


@dataclass(eq=False, repr=False)
class ShortMetric(Diagnostic):
    """A metric that turned null in every variant before `min_days`, while the test ran past it.

    Its last days may always be null, as for retention, so that alone is no fault.
    """

    name = "stale data"
    severity = "fail"

    metric_name: str
    moments: Moments
    days: DayAxis
    exclusion: DayExclusion
    min_days: float

    def detect_fault(self) -> Bools:
        elapsed = np.broadcast_to(self.days.elapsed_days, self._last_known_days.shape)
        covered = np.take_along_axis(elapsed, self._last_known_days, axis=-1)
        has_started = self.moments.unit_count.any(-1)
        return np.asarray(has_started & (covered < self.min_days) & (elapsed >= self.min_days))

    def describe_fault(self, batch_index: int) -> str:
        today, last_day = (
            batch_index % len(self.days.times),
            int(self._last_known_days.flat[batch_index]),
        )
        return Message(
            f"{self.metric_name} is blank in every variant "
            f"{self.exclusion.format_period(last_day + 1, today)}, so it covers fewer than "
            f"{self.min_days:g} days. Its data may be an old export, or not be complete yet. ",
            self.exclusion.describe_remedy(range(last_day + 1, today + 1), today),
        )

    def describe_pass(self) -> str:
        return f"{self.metric_name} has values on enough days."

    @cached_property
    def _last_known_days(self) -> Ints:
        is_known = compute_increments(self.moments.unit_count).sum(-1) > 0
        return np.maximum.accumulate(is_known * np.arange(len(self.days.times)), axis=-1)
