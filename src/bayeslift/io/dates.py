"""The parser of a column's distinct dates: in any order of parts, in words, or without a year."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import NamedTuple

from bayeslift.errors import Choice, ClarificationRequest, InputError
from bayeslift.messages import Option
from bayeslift.spec.table import SECONDS_PER_DAY

EPOCH = date(1970, 1, 1)

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DAY_AND_MONTH = re.compile(r"(?<![\d./:+-])(\d\d?)([./-])(\d\d?)(?!\d)")
_SHORT_DATE = re.compile(r"(\d\d)([./-])(\d\d)\2(\d\d)(?!\d)")
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # leap years that differ in every part


class ParsedDates(NamedTuple):
    """The seconds of each text: Unix time if `is_calendar`, and else a day number in seconds."""

    seconds: dict[str, float]
    is_calendar: bool = True


def parse_dates(
    name: str, texts: Sequence[str], stated_day_first: bool | None, date_format: str | None
) -> ParsedDates | InputError:
    """Return the times of the sorted, distinct `texts` of column `name`, or the reason why not."""
    day_first = False if date_format else _decide_day_first(name, texts, stated_day_first)
    if isinstance(day_first, InputError):
        return day_first
    times, yearless_texts = {}, []
    for text in texts:
        readings = _parse_with_defaults(text, day_first, date_format)
        # A part that differs between the two readings came from the default, not from the text.
        if readings is None or len({(time.month, time.day) for time in readings}) > 1:
            return make_date_error(name, text)
        times[text] = readings[0] if readings[0].tzinfo else readings[0].replace(tzinfo=UTC)
        if readings[0].year != readings[1].year:
            yearless_texts.append(text)
    if yearless_texts:
        if len(yearless_texts) < len(texts):
            return make_date_error(name, yearless_texts[0])
        return ParsedDates(_number_yearless_days(times), is_calendar=False)
    is_stated = date_format or stated_day_first is not None
    request = None if is_stated else _check_year_position(name, times, day_first)
    return request or ParsedDates({text: time.timestamp() for text, time in times.items()})


def make_date_error(name: str, value: object) -> InputError:
    """Return the error for a `value` of column `name` that is not a time."""
    return InputError(
        f"Column {name!r} holds {value!r}, which cannot be read as a day. Use dates such as "
        "2026-03-01, timestamps or day numbers throughout, or state the format with ",
        Option("date_format"),
        ".",
    )


def _parse_with_defaults(
    text: str, day_first: bool, date_format: str | None
) -> list[datetime] | None:
    try:
        if date_format:
            return [datetime.strptime(text, date_format)] * 2
        if _ISO_DATE.fullmatch(text):
            return [datetime.fromisoformat(text)] * 2
        from dateutil import parser

        with warnings.catch_warnings():  # an abbreviation such as CST names several zones
            warnings.simplefilter("error", parser.UnknownTimezoneWarning)
            day_first = day_first and not text[:4].isdigit()
            # dateutil reads "UTC+1" as POSIX does, one hour west.
            text = re.sub(r"(?i)(utc|gmt)(?=[+-])", "", text)
            return [parser.parse(text, default=d, dayfirst=day_first) for d in _DEFAULTS]
    except (ValueError, OverflowError, RuntimeWarning, re.error):
        return None


def _decide_day_first(name: str, texts: Sequence[str], stated: bool | None) -> bool | InputError:
    matches = list(filter(None, map(_DAY_AND_MONTH.search, texts)))
    day_first_texts = [match.string for match in matches if int(match[1]) > 12]
    month_first_texts = [match.string for match in matches if int(match[3]) > 12]
    if stated is None and not (day_first_texts or month_first_texts):
        for match in matches:
            if match[2] != "." and int(match[1]) != int(match[3]):  # dots always mean day first
                return ClarificationRequest(
                    f"In column {name!r}, {match.string!r} could have the day or the month first.",
                    choices=[
                        Choice.from_options("The day is first", Option("day_first", True)),
                        Choice.from_options("The month is first", Option("day_first", False)),
                    ],
                )
    day_first = not month_first_texts if stated is None else stated
    if conflicts := (month_first_texts if day_first else day_first_texts):
        return InputError(
            f"Column {name!r} is read with the {'day' if day_first else 'month'} first, but holds "
            f"{conflicts[0]!r}. Write all its dates one way, or state their format with ",
            Option("date_format"),
            ".",
        )
    return day_first


def _check_year_position(
    name: str, times: dict[str, datetime], day_first: bool
) -> ClarificationRequest | None:
    """Return a request if dates such as 26-03-25 span fewer days with the year first."""
    matches = [match for text in times if (match := _SHORT_DATE.match(text))]
    if not matches or len(matches) < len(times):
        return None
    date_format = matches[0][2].join(["%y", "%m", "%d"])
    readings = [_parse_with_defaults(match[0], False, date_format) for match in matches]
    alternatives = [reading[0] for reading in readings if reading]
    if len(alternatives) < len(matches) or (
        max(alternatives) - min(alternatives) >= max(times.values()) - min(times.values())
    ):
        return None
    return ClarificationRequest(
        f"In column {name!r}, {matches[0][0]!r} could have the year first or last.",
        choices=[
            Choice.from_options("The year is first", Option("date_format", date_format)),
            Choice.from_options("The year is last", Option("day_first", day_first)),
        ],
    )


def _number_yearless_days(times: dict[str, datetime]) -> dict[str, float]:
    """Return day numbers from 1, starting after the longest gap in the cycle of the year."""
    year = 2000 if any((time.month, time.day) == (2, 29) for time in times.values()) else 2001
    year_length = date(year, 12, 31).timetuple().tm_yday
    ordinals = {text: time.replace(year=year).timetuple().tm_yday for text, time in times.items()}
    days = sorted(set(ordinals.values()))
    first_day = days[max(range(len(days)), key=lambda i: (days[i] - days[i - 1]) % year_length)]
    return {
        text: ((day - first_day) % year_length + 1) * SECONDS_PER_DAY
        for text, day in ordinals.items()
    }
