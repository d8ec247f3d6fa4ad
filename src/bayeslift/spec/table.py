"""How the rows of a table relate to variants, units and days."""

import re
import zoneinfo
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.spec.conditions import Condition
from bayeslift.spec.declaration import (
    Spec,
    declare_choice,
    declare_column,
    declare_option,
    declare_switch,
    parse_text,
)

SECONDS_PER_DAY = 86_400.0
DAYS_PER_PERIOD = {"day": 1, "week": 7, "month": 30}

_SECONDS_PER_UNIT = {"h": 3_600.0, "d": SECONDS_PER_DAY, "w": 7 * SECONDS_PER_DAY}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) *(h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)")


@dataclass(frozen=True)
class Duration:
    """A positive length of time, with the text that stated it."""

    seconds: float
    text: str

    def __str__(self) -> str:
        return self.text


def parse_duration(value: object, option: Option) -> Duration:
    """Return the duration that text such as "36h", "7d" or "2w" states."""
    if isinstance(value, Duration):
        return value
    match = _DURATION.fullmatch(str(value).strip())
    if not match or not float(match[1]):
        raise InputError(option, f" takes a duration such as 36h, 7d or 2w; got {value!r}.")
    return Duration(float(match[1]) * _SECONDS_PER_UNIT[match[2][0]], match[0])


def parse_day(value: object, option: Option) -> date | float:
    """Return a calendar date in ISO 8601, or a day number."""
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    text = str(value).strip()
    if re.fullmatch(r"-?\d{1,5}(\.\d+)?", text):
        return float(text)
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise InputError(
            option, f" takes a date such as 2026-03-01, or a day number; got {value!r}."
        ) from None


def _parse_timezone(value: object, option: Option) -> str:
    try:
        return zoneinfo.ZoneInfo(str(value)).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            option, f" takes an IANA time zone such as Europe/Berlin; got {value!r}."
        ) from None


class TableSpec(Spec):
    """The role of each column, the rows to keep, and how text is parsed."""

    variant: str | None = declare_column(
        "each row's variant; omit it if each file or sheet is one variant"
    )
    time: str | Literal[False] | None = declare_column(
        "each row's date, timestamp or day number; adds the daily history",
        negation="no column is the date of exposure",
    )
    unit: str | None = declare_column("the user id, if a user can have several rows")
    cluster: str | None = declare_column("the randomised store, account or region")
    visitors: str | None = declare_column("rows are totals, and this column counts their visitors")
    cumulative: bool | None = declare_switch(
        "the totals are running totals", negation="each row of totals is one day"
    )
    experiment: str | None = declare_column("each row's experiment, if the table has several")
    by: tuple[str, ...] = declare_column(
        "also give the lift for each value of this column", is_repeatable=True
    )

    where: tuple[Condition, ...] = declare_option(
        "COND",
        "keep only these rows: COL=a,b, or with !=, <, <=, > or >=",
        Condition.parse,
        is_repeatable=True,
    )
    exposure: tuple[Condition, ...] = declare_option(
        "COND", "in a single log, the rows that enrol a user", Condition.parse, is_repeatable=True
    )
    start: date | float | None = declare_option(
        "DATE", "keep users who were first exposed from this day", parse_day
    )
    end: date | float | None = declare_option("DATE", "keep data up to this day", parse_day)
    event_time: str | None = declare_column("each event's date or timestamp")
    window: Duration | None = declare_option(
        "7d", "count outcomes only for this long after a user's first exposure", parse_duration
    )

    independent_rows: bool = declare_switch("each row was randomised, even if an id repeats")
    duplicates: Literal["drop", "keep"] | None = declare_choice(
        "rows that are identical in every column", ("drop", "keep")
    )
    blanks: Literal["missing", "zero"] | None = declare_choice(
        "what a blank outcome means", ("missing", "zero")
    )
    ignore: tuple[str, ...] = declare_column(
        "a column that is no user, cluster, experiment, currency or date", is_repeatable=True
    )

    timezone: str = declare_option(
        "ZONE", "the zone in which days start; UTC by default", _parse_timezone, default="UTC"
    )
    time_unit: str | None = declare_choice(
        "the unit of a time column of numbers", tuple(DAYS_PER_PERIOD)
    )
    date_format: str | None = declare_option("%y-%m-%d", "the format of dates in text", parse_text)
    day_first: bool | None = declare_switch(
        "01/02/2026 is 1 February", negation="01/02/2026 is 2 January"
    )
    decimal: Literal[".", ","] | None = declare_choice("the decimal mark in text", (".", ","))
