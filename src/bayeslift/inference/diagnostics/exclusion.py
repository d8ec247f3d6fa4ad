"""The options that exclude faulty days from an analysis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from bayeslift.formatting import format_time
from bayeslift.inference.days import Time
from bayeslift.messages import Message, Option
from bayeslift.spec import TableSpec
from bayeslift.spec.table import SECONDS_PER_DAY
from bayeslift.spec.window import Window

_MAX_LISTED_DAYS = 7


@dataclass(eq=False, repr=False)
class DayExclusion:
    """Describes periods of `times`, and how to leave them out of a table that has `spec`.

    Attributes:
        metric_window: The metric's own window, if it has one. Its units count once that closes.
    """

    spec: TableSpec
    times: Sequence[Time]
    metric_window: Window | None = None

    def format_period(self, first_day: int, last_day: int) -> str:
        """Return "on DAY", or "from DAY to DAY"."""
        first, last = (format_time(self.times[day]) for day in (first_day, last_day))
        period = f"on {first}" if first_day == last_day else f"from {first} to {last}"
        return f"among users whose window closed {period}" if self._window_days else period

    def describe_remedy(self, days: Sequence[int], today: int) -> Message:
        """Return the sentence with the option that excludes the ascending indices `days`."""
        # A user's or a running total's later values include the days before them.
        are_days_separable = not (self.spec.unit or self.spec.cumulative)
        is_ongoing = days[0] > 0 and len(days) == today + 1 - days[0]
        can_list = are_days_separable and self.spec.time and len(days) <= _MAX_LISTED_DAYS
        if can_list and not is_ongoing:
            values = ",".join(self._format_value(day) for day in days)
            option = Option("where", f"{self.spec.time}!={values}")
        elif days[0] > 0:
            # A window that closes on one day holds the events of that many days before it.
            option = Option("end", self._format_value(days[0] - 1, self._window_days))
        elif days[-1] < today and not self.spec.cumulative:
            option = Option("start", self._format_value(days[-1] + 1))
        else:
            return Message("Repair the data.")
        if self.spec.time:
            return Message("Repair the data, or exclude that with ", option, ".")
        return Message(
            "Repair the data, or name the date column with ",
            Option("time"),
            " and exclude that with ",
            option,
            ".",
        )

    @property
    def _window_days(self) -> int:
        """The days from a unit's exposure to the day on which it counts."""
        seconds = [
            self.spec.window.seconds if self.spec.window else 0,
            self.metric_window.end_seconds if self.metric_window else 0,
        ]
        return math.ceil(max(seconds) / SECONDS_PER_DAY)

    def _format_value(self, day: int, days_before: int = 0) -> str:
        time = self.times[day]
        if isinstance(time, date):
            return (time - timedelta(days_before)).isoformat()
        return f"{time - days_before:g}"
