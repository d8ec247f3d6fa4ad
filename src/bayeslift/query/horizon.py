"""How far the data of a table reaches, and hence which windows have closed."""

import math
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import narwhals as nw
import numpy as np
import polars as pl

from bayeslift.spec.table import SECONDS_PER_DAY

_MAX_STRAY_FRACTION = 0.005
_MIN_ROWS_TO_FIND_STRAYS = 20
_MAX_TIMESTAMP = 2**35  # the year 3058; `datetime` refuses much later ones


class Horizon(NamedTuple):
    """The end of a table's continuous data.

    Attributes:
        day: The last day, not counting stray rows that are dated after a gap.
        seconds: The time of the last row on that day.
        has_clock: Whether rows have a time of day, as opposed to only a date.
        utc_offset: The seconds by which the spec's time zone is ahead of UTC at that time.
    """

    day: float
    seconds: float
    has_clock: bool
    utc_offset: float

    def build_follow_up(self) -> nw.Expr:
        """Return the seconds of data after a unit's first exposure."""
        if self.has_clock:
            return self.seconds - nw.col("start")
        return (self.day + 1 - nw.col("cohort")).cast(nw.Float64) * SECONDS_PER_DAY

    def build_closing_day(self, window_seconds: float) -> nw.Expr:
        """Return the day by whose end a unit's window has closed."""
        if not self.has_clock:
            return nw.col("cohort") + (math.ceil(window_seconds / SECONDS_PER_DAY) - 1)
        local_end = nw.col("start") + (window_seconds + self.utc_offset - 1)
        return (local_end / SECONDS_PER_DAY).floor()


def find_horizon(groups: pl.DataFrame, timezone: str | None) -> Horizon:
    """Return the horizon of a scan's `groups`. Day numbers have no `timezone`."""
    days = summarize_days(groups)
    if days.is_empty():
        return Horizon(-math.inf, -math.inf, has_clock=False, utc_offset=0.0)
    last: Any = days.row(count_continuous_days(days) - 1, named=True)
    utc_offset = 0.0
    if timezone and 0 < last["last_seconds"] < _MAX_TIMESTAMP:
        offset = datetime.fromtimestamp(last["last_seconds"], ZoneInfo(timezone)).utcoffset()
        utc_offset = offset.total_seconds() if offset else 0.0
    # An hour's tolerance lets local midnights pass on both sides of a change to summer time.
    clock = (pl.col("last_seconds") + utc_offset + 3_600) % SECONDS_PER_DAY
    is_timed = (clock > 7_200) & (pl.col("last_seconds") % SECONDS_PER_DAY != 0)
    has_clock = days.select(
        (is_timed | (pl.col("first_seconds") < pl.col("last_seconds"))).any()
    ).item()
    return Horizon(last["day"], last["last_seconds"], has_clock, utc_offset)


def summarize_days(groups: pl.DataFrame) -> pl.DataFrame:
    """Return a scan's `groups` reduced to a row for each day, in ascending order."""
    days = groups.lazy()
    if "last_seconds" not in groups:  # the scan omits them for times without a clock
        seconds = pl.col("day").cast(pl.Float64) * SECONDS_PER_DAY
        days = days.with_columns(first_seconds=seconds, last_seconds=seconds)
    reductions = pl.sum("row_count"), pl.min("first_seconds"), pl.max("last_seconds")
    return days.drop_nulls("day").group_by("day").agg(reductions).sort("day").collect()


def count_continuous_days(days: pl.DataFrame) -> int:
    """Return how many of `days` precede a gap that only a few stray rows follow."""
    row_counts, gaps = days["row_count"].to_numpy(), np.diff(days["day"].to_numpy())
    if not gaps.size or row_counts.sum() < _MIN_ROWS_TO_FIND_STRAYS:
        return len(days)
    later_row_counts = row_counts.sum() - row_counts.cumsum()[:-1]
    is_few = later_row_counts <= max(1, _MAX_STRAY_FRACTION * row_counts.sum())
    median_gap = np.sort(gaps)[(len(gaps) - 1) // 2]
    is_stray = is_few & (gaps > median_gap)
    return int(is_stray.argmax()) + 1 if is_stray.any() else len(days)
