"""Dates, timestamps and day numbers as seconds and days, by arithmetic that every engine shares."""

import math
import re
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import narwhals as nw

from bayeslift.errors import InputError
from bayeslift.io.dates import EPOCH, make_date_error, parse_dates
from bayeslift.io.engines import Frame, collect
from bayeslift.io.table import (
    HEAD_ROW_COUNT,
    NULL_WORDS,
    Column,
    InputTable,
    build_folded_text,
    build_text,
)
from bayeslift.limits import MAX_DAYS
from bayeslift.messages import Option
from bayeslift.spec.table import SECONDS_PER_DAY, TableSpec

_MAX_DISTINCT_DATES = 10 * MAX_DAYS  # a day recurs with each UTC offset, and with AM and PM
_DAY_NUMBER = r"^(day *)?-?[0-9]+([.,][0-9]+)?$"
_DATE_LIKE = (
    r"[0-9]{4}[./-][0-9]{1,2}[./-][0-9]|[0-9][./-][0-9]{1,2}[./-][0-9]{4}|^[0-9]{8}t[0-9]{4}"
    r"|[0-9][/-][0-9]{1,2}[/-][0-9]{2}|^[0-9]{2}[.][0-9]{2}[.][0-9]{2}($| )"
    r"|(^|[^a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ ./,-]*[0-9]"
    r"|[0-9][a-z]{0,2}[ ./-]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
)
# These also fit versions and fractions, so they are dates only in a column that is named.
_WEAKLY_DATE_LIKE = r"[0-9][.][0-9]{1,2}[.]|^[0-9]{1,2}[/-][0-9]{1,2}$"
_CLOCK = r"[T ]([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
_MIDNIGHT = " 00:00"
_SERIAL_RANGE = (30_000, 80_000)  # a spreadsheet's days from 1900, for the years 1982 to 2119
_SERIAL_OF_EPOCH = 25_569
_COMPACT_RANGE = (1990_00_00, 2100_00_00)  # as Unix time, yyyymmddHH would be 2033 or later
_UNIX_RANGE = (1e8, 1e10)  # the years 1973 to 2286
_ZONE_RANGE = (0.0, 4.2e9)  # offsets are looked up from 1970 to 2103


class TimeColumn(NamedTuple):
    """The time of each row, as expressions on the table's frame. A null time stays null.

    Attributes:
        column: The source column.
        seconds: Unix time, or the day number times 86,400.
        day: The day in the spec's time zone, counted from 1970 if `is_calendar`. It is an
            integer, unless the column holds fractional day numbers.
        is_calendar: Whether the column holds dates, as opposed to day numbers.
        has_clock: Whether any time is not midnight UTC.
        notes: How the column was interpreted, where that is not evident.
    """

    column: Column
    seconds: nw.Expr
    day: nw.Expr
    is_calendar: bool = True
    has_clock: bool = False
    notes: tuple[str, ...] = ()

    def to_time(self, day: float) -> date | float:
        """Return the date or day number of a value of `day`."""
        if not self.is_calendar:
            return round(float(day), 9)
        if not (date.min - EPOCH).days <= day <= (date.max - EPOCH).days:
            raise InputError(
                f"Column {self.column.name!r} holds a date outside the years 1 to 9999."
            )
        return EPOCH + timedelta(days=day)

    def to_day(self, time: date | float) -> float:
        """Return the value of `day` for a date or day number, whichever the column holds."""
        if isinstance(time, date) != self.is_calendar:
            content = "dates such as 2026-03-01" if self.is_calendar else "day numbers"
            raise InputError(f"Column {self.column.name!r} holds {content}, unlike {time}.")
        return (time - EPOCH).days if isinstance(time, date) else time


def detect_time(
    table: InputTable, column: Column, table_spec: TableSpec, allow_numbers: bool
) -> TimeColumn | InputError:
    """Return the times in `column`, or the error that says why it has none.

    Every value is considered. For ambiguous dates the error is a `ClarificationRequest`.

    Args:
        table: The table.
        column: The column, whose name plays no part.
        table_spec: Its `timezone`, `day_first` and `date_format` apply.
        allow_numbers: Whether bare numbers are day numbers, compact dates or Unix time.
    """
    key = column, table_spec.timezone, table_spec.day_first, table_spec.date_format, allow_numbers
    if key not in table.cache:
        table.cache[key] = _parse_column(table, column, table_spec, allow_numbers)
    time: TimeColumn | InputError = table.cache[key]
    return time


def _parse_column(
    table: InputTable, column: Column, spec: TableSpec, allow_numbers: bool
) -> TimeColumn | InputError:
    value = nw.col(column.key)
    if column.type == "date" and table.is_local:  # stored as days from 1970
        return TimeColumn(column, value.cast(nw.Int32) * SECONDS_PER_DAY, value.cast(nw.Int32))
    if column.type == "date":
        seconds = nw.col(column.seconds_key)
        return TimeColumn(column, seconds, _divide_floor(seconds, SECONDS_PER_DAY).cast(nw.Int32))
    if column.type == "datetime":
        if not table.is_local:
            return _build_calendar(table, column, nw.col(column.seconds_key), spec)
        microseconds = value.cast(nw.Int64)
        time = _build_calendar(table, column, microseconds / 1e6, spec)
        utc_day = (microseconds // round(SECONDS_PER_DAY * 1e6)).cast(nw.Int32)  # a faster form
        return time._replace(day=utc_day) if spec.timezone == "UTC" else time
    if column.type in ("integer", "float") and allow_numbers:
        if spec.date_format and column.type == "integer":
            return _parse_text(table, column, spec, "")
        number = value.cast(nw.Float64)
        return _parse_numbers(table, column, nw.when(number.abs() < math.inf).then(number), spec)
    if column.type != "text":
        return InputError(f"Column {column.name!r} holds {column.type} values, not dates.")

    pattern = f"{_DATE_LIKE}|{_WEAKLY_DATE_LIKE}" if allow_numbers else _DATE_LIKE
    pattern = "" if allow_numbers and spec.date_format else pattern
    examples = table.count_examples(column)
    non_date = next((text for text in examples if not re.search(pattern, text)), None)
    if non_date is None:
        return _parse_text(table, column, spec, pattern)
    if not (allow_numbers and re.match(_DAY_NUMBER, non_date)):
        return make_date_error(column.name, non_date)
    text = build_folded_text(column)
    text = nw.when(~text.is_in(NULL_WORDS)).then(text)
    non_numbers = nw.when(~text.str.contains(_DAY_NUMBER)).then(text)
    if (non_number := collect(table.frame.select(non_numbers.min())).item()) is not None:
        return make_date_error(column.name, non_number)
    digits = text.str.replace_all("^day *", "").str.replace_all(",", ".", literal=True)
    return _parse_numbers(table, column, digits.cast(nw.Float64), spec)


def _get_head(table: InputTable) -> Frame:
    if table.is_local:
        return nw.from_native(table.head.lazy())
    return table.frame.head(HEAD_ROW_COUNT)


def _divide_floor(value: nw.Expr, divisor: float) -> nw.Expr:
    """Return the floor of a quotient, also where an engine multiplies by 1 / `divisor`."""
    return ((value.floor().cast(nw.Float64) + 0.5) / divisor).floor().cast(nw.Float64)


def _parse_numbers(
    table: InputTable, column: Column, number: nw.Expr, spec: TableSpec
) -> TimeColumn | InputError:
    """Return the times of numbers, whose range tells what they count."""
    minimum, maximum, fraction = collect(
        table.frame.select(
            minimum=number.min(), maximum=number.max(), fraction=(number - number.floor()).max()
        )
    ).row(0)
    if minimum is None:
        return InputError(f"Column {column.name!r} is empty in every row.")

    def is_within(bounds: tuple[float, float], scale: float = 1) -> bool:
        return bool(bounds[0] * scale <= minimum and maximum < bounds[1] * scale)

    if is_within(_SERIAL_RANGE):
        seconds = ((number - _SERIAL_OF_EPOCH) * SECONDS_PER_DAY + 0.5).floor().cast(nw.Float64)
        return _build_calendar(table, column, seconds, spec)
    if is_within((-_COMPACT_RANGE[0], _COMPACT_RANGE[0])):
        day = number if fraction else number.cast(nw.Int32)
        return TimeColumn(column, number * SECONDS_PER_DAY, day, is_calendar=False)
    for clock_part_count in range(4):  # yyyymmdd, with HH, MM and SS
        if is_within(_COMPACT_RANGE, 100**clock_part_count):
            return _parse_compact(table, column, number, clock_part_count, spec)
    for ticks_per_second in (1, 1e3, 1e6, 1e9):
        if is_within(_UNIX_RANGE, ticks_per_second):
            return _build_calendar(table, column, number / ticks_per_second, spec)
    return InputError(
        f"Column {column.name!r} holds numbers from {minimum:.15g} to {maximum:.15g}, which "
        "are not all day numbers, all dates such as 20260301, or all Unix time in one unit."
    )


def _parse_compact(
    table: InputTable, column: Column, number: nw.Expr, clock_part_count: int, spec: TableSpec
) -> TimeColumn | InputError:
    quotients = [_divide_floor(number, 100**power) for power in range(clock_part_count, -1, -1)]
    dates = quotients[0].cast(nw.Int64).cast(nw.String)
    seconds = _map_dates(table, column, dates, replace(spec, date_format="%Y%m%d"), "")
    if isinstance(seconds, InputError):
        return seconds
    total = seconds[0]
    for index, (unit, limit) in enumerate([(3_600, 24), (60, 60), (1, 60)][:clock_part_count]):
        part = quotients[index + 1] - 100 * quotients[index]
        invalid = collect(table.frame.select(nw.when(part >= limit).then(number).min())).item()
        if invalid is not None:
            return make_date_error(column.name, int(invalid))
        total += part * unit
    return _build_calendar(table, column, total, spec)


def _parse_text(
    table: InputTable, column: Column, spec: TableSpec, pattern: str
) -> TimeColumn | InputError:
    """Return the times of text that has `pattern`. The engine parses the clocks."""
    text = build_text(column).str.strip_chars()
    has_clock = text.str.contains(_CLOCK)
    date_format = spec.date_format
    # A format that ends before the clock describes the date only.
    is_clock_in_format = date_format is not None and re.search("%[HIXTc]", date_format)
    splits_clock = not is_clock_in_format or re.search("[T ]%[HI]:%M", date_format or "")
    splits_clock = (
        splits_clock and collect(table.frame.select(has_clock.cast(nw.Int32).max())).item()
    )
    if splits_clock and date_format:
        date_format = re.sub(r"[T ]%[HI]:%M(:%S(\.%f)?)?", _MIDNIGHT, date_format)
        date_format = date_format if is_clock_in_format else date_format + _MIDNIGHT
    dates = text.str.replace_all(_CLOCK, _MIDNIGHT) if splits_clock else text
    result = _map_dates(table, column, dates, replace(spec, date_format=date_format), pattern)
    if isinstance(result, InputError):
        return result
    seconds, is_calendar = result
    if not is_calendar:
        note = f"The dates in {column.name!r} have no year, so days are numbered from 1."
        day = _divide_floor(seconds, SECONDS_PER_DAY).cast(nw.Int32)
        return TimeColumn(column, seconds, day, is_calendar=False, notes=(note,))
    if splits_clock:
        seconds += _build_clock_seconds(nw.when(has_clock).then(text)).fill_null(0)
    return _build_calendar(table, column, seconds, spec)


def _map_dates(
    table: InputTable, column: Column, dates: nw.Expr, spec: TableSpec, pattern: str
) -> tuple[nw.Expr, bool] | InputError:
    """Return the seconds of `dates`, and whether they are Unix time. Each is parsed once."""
    distinct = table.frame.select(text=dates).unique().head(_MAX_DISTINCT_DATES + 1)
    texts = collect(distinct)["text"].drop_nulls().sort()
    if len(texts) >= _MAX_DISTINCT_DATES:
        return InputError(
            f"Column {column.name!r} holds more than {MAX_DAYS:,} different days, which is the "
            "limit. ",
            Option("time"),
            " takes dates, timestamps or day numbers.",
        )
    texts = texts.filter(~texts.str.to_lowercase().is_in(NULL_WORDS))
    if texts.is_empty():
        return InputError(f"Column {column.name!r} is empty in every row.")
    if len(non_dates := texts.filter(~texts.str.to_lowercase().str.contains(pattern))):
        return make_date_error(column.name, non_dates[0])
    parsed = parse_dates(column.name, texts.to_list(), spec.day_first, spec.date_format)
    if isinstance(parsed, InputError):
        return parsed
    if not table.is_local:
        return _build_sql_lookup(dates, parsed.seconds), parsed.is_calendar
    seconds = dates.replace_strict(parsed.seconds, default=None, return_dtype=nw.Float64)
    return seconds, parsed.is_calendar


def _build_sql_lookup(texts: nw.Expr, seconds: Mapping[str, float]) -> nw.Expr:
    """Return the `seconds` of each text, with one IN list for each bit of its offset.

    Not every database has maps, and a CASE would evaluate `texts` once for each entry.
    """
    first = min(seconds.values())
    offsets = {text: round(value - first) for text, value in seconds.items()}
    step = math.gcd(*offsets.values()) or 1
    total: nw.Expr = nw.when(texts.is_in(list(seconds))).then(nw.lit(first, nw.Float64))
    for bit in range((max(offsets.values()) // step).bit_length()):
        if members := [text for text, offset in offsets.items() if (offset // step) >> bit & 1]:
            total += texts.is_in(members).cast(nw.Int32).cast(nw.Float64) * float(step << bit)
    return total.cast(nw.Float64)


def _build_clock_seconds(text: nw.Expr) -> nw.Expr:
    """Return the seconds of the clock in `text`, without its AM, PM or UTC offset."""
    hour = text.str.replace_all(":.*$", "").str.replace_all("^.*[T ]", "").cast(nw.Float64)
    is_afternoon_or_morning = text.str.contains("[0-9 ][aApP][.]?[mM]")
    hour = nw.when(is_afternoon_or_morning & (hour >= 12)).then(hour - 12).otherwise(hour)
    after_hour = text.str.replace_all("^[^:]*:", "").str.replace_all("[^0-9:.].*$", "")
    minute = after_hour.str.slice(0, 2).cast(nw.Float64)
    second = nw.when(after_hour.str.len_chars() > 3).then(after_hour.str.slice(3, 9))
    return hour * 3_600 + minute * 60 + second.cast(nw.Float64).fill_null(0)


def _build_calendar(
    table: InputTable, column: Column, seconds: nw.Expr, spec: TableSpec
) -> TimeColumn:
    """Return Unix times with their days. Times that are all midnight UTC are dates in any zone."""
    clock = seconds - _divide_floor(seconds, SECONDS_PER_DAY) * SECONDS_PER_DAY
    has_clock = any(
        (collect(frame.select(clock=clock.max())).item() or 0) > 1e-4
        for frame in (_get_head(table), table.frame)
    )
    local_seconds = seconds
    if has_clock and spec.timezone != "UTC":
        bounds = collect(table.frame.select(first=seconds.min(), last=seconds.max())).row(0)
        local_seconds += _build_utc_offset(seconds, ZoneInfo(spec.timezone), *bounds)
    day = _divide_floor(local_seconds, SECONDS_PER_DAY).cast(nw.Int32)
    return TimeColumn(column, seconds, day, has_clock=has_clock)


def _build_utc_offset(seconds: nw.Expr, zone: ZoneInfo, first: float, last: float) -> nw.Expr:
    """Return the offset of `zone` at each time. Engines' own rules for zones differ."""

    def get_offset(time: float) -> float:
        return (datetime.fromtimestamp(time, zone).utcoffset() or timedelta()).total_seconds()

    def find_transition(times: range) -> int:
        offset = get_offset(times.start)
        return times.start + bisect_left(times, True, key=lambda time: get_offset(time) != offset)

    start, end = (int(min(max(time, _ZONE_RANGE[0]), _ZONE_RANGE[1])) for time in (first, last))
    step = int(SECONDS_PER_DAY)
    cases = []
    for time in range(start, end + 1, step):
        offset = get_offset(time)
        if get_offset(time + step) != offset:
            transition = find_transition(range(time, time + step))
            cases.append(nw.when(seconds < transition).then(nw.lit(offset, nw.Float64)))
    return nw.coalesce(*cases, nw.lit(get_offset(time + step), nw.Float64))
