"""Which column is each table's time, and whether its days can be those of an experiment."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from bayeslift.errors import ClarificationRequest, InputError
from bayeslift.formatting import format_count, format_time
from bayeslift.inspection import names
from bayeslift.inspection.choices import make_choice, make_request, update_table
from bayeslift.inspection.structure import list_unused_columns
from bayeslift.io import InputTable, TimeColumn, detect_time
from bayeslift.limits import MAX_DAYS
from bayeslift.messages import Option
from bayeslift.query.binding import BoundTable
from bayeslift.query.groups import count_nonzero_values, sum_column
from bayeslift.query.horizon import count_continuous_days, summarize_days
from bayeslift.query.plan import QueryPlan
from bayeslift.spec import ExperimentSpec
from bayeslift.spec.table import DAYS_PER_PERIOD

_MIN_STRAY_GAP_DAYS = 14


def find_date_columns(table: InputTable, spec: ExperimentSpec) -> dict[str, TimeColumn]:
    """Return the unused columns that hold dates, by name. Bare numbers are never dates."""
    times = {}
    for column in list_unused_columns(table, spec):
        time = detect_time(table, column, spec.table, allow_numbers=False)
        if isinstance(time, ClarificationRequest):
            if spec.table.time or spec.table.unit:  # then rows are ordered by their time
                raise time
            # Every reading of 01/02/2026 groups the rows alike, which is all that a check needs.
            options: Any = {option.name: option.value for option in time.choices[0].options}
            time = detect_time(table, column, replace(spec.table, **options), allow_numbers=False)
        if isinstance(time, TimeColumn):
            times[column.name] = time
    return times


def bind_stated_times(
    tables: Sequence[InputTable], spec: ExperimentSpec
) -> list[TimeColumn | None]:
    """Return the time of the main table and of each events table, where the spec has a `time`."""
    assert isinstance(spec.table.time, str)
    times = [_bind_time(tables[0], spec, spec.table.time)]
    for table in tables[1:]:
        name = spec.table.event_time or spec.table.time
        if not table.find_column(name):
            name = _find_event_time(table, spec)
        times.append(_bind_time(table, spec, name))
    if len({time.is_calendar for time in times}) > 1:
        raise InputError("One table has dates and another day numbers. Use the same in all.")
    return list(times)


def _bind_time(table: InputTable, spec: ExperimentSpec, name: str) -> TimeColumn:
    column = table.get_column(name, Option("time"))
    time = detect_time(table, column, spec.table, allow_numbers=True)
    if isinstance(time, InputError):
        raise time
    return time


def _find_event_time(table: InputTable, spec: ExperimentSpec) -> str:
    candidates = list(find_date_columns(table, spec))
    if len(candidates) == 1:
        return candidates[0]
    if candidates and not spec.table.event_time:
        raise make_request(
            f"{table.label} has several date columns. Which is the time of each event?",
            *(make_choice(f"Use {name!r}", "event_time", name) for name in candidates),
        )
    raise InputError(
        f"{table.label} has no column {spec.table.event_time or spec.table.time!r}. Name the time "
        "of its events with ",
        Option("event_time"),
        ".",
    )


def has_usable_days(plan: QueryPlan) -> bool:
    """Return whether a date column that the spec does not name can serve the checks.

    Raises:
        ClarificationRequest: If each variant has days of its own, as in a before-after comparison.
    """
    groups = plan.scans[0].labelled_groups
    day_count = groups["day"].n_unique()
    if groups["day"].has_nulls() or day_count > MAX_DAYS:
        return False
    shares_days = groups.n_unique(["day", "variant"]) > day_count
    if not shares_days and day_count > groups["variant"].n_unique() > 1:
        name = plan.tables[0].time_name or ""
        raise make_date_request(f"The variants have no value of {name!r} in common.", name)
    return shares_days


def make_date_request(evidence: str, name: str) -> InputError:
    """Return the request for whether the date column `name` is that of exposure."""
    return make_request(
        f"{evidence} If that is the date of exposure, the variants ran at different times; if "
        "not, the variant may have changed it.",
        make_choice("It is the date of exposure", "time", name),
        make_choice("It is another date, such as the last visit", "ignore", name),
    )


def resolve_days(plan: QueryPlan, spec: ExperimentSpec) -> ExperimentSpec:
    """Return `spec` with the unit of numbered periods, having checked the stated time's days."""
    main, name = plan.tables[0], spec.table.time
    if not (name and main.time):
        return spec
    is_undated = pl.col("day").is_null()
    _check_null_days(
        main, sum_column(plan.scans[0].labelled_groups.filter(is_undated), "row_count")
    )
    for table, scan in zip(plan.tables, plan.scans, strict=True):
        for groups in scan.metric_groups.values() if "unit" in table.roles else ():
            _check_null_days(table, count_nonzero_values(groups.filter(is_undated)))
        _check_days(table, summarize_days(scan.groups), spec)
    last_day: Any = plan.scans[0].labelled_groups["day"].max()
    if spec.table.start is not None and main.time.to_day(spec.table.start) > last_day:
        raise InputError(
            Option("start", str(spec.table.start)),
            f" is after the last exposure, on {format_time(main.time.to_time(last_day))}.",
        )
    if main.time.is_calendar or spec.table.time_unit:
        return spec
    if (period := names.join_words(name)) in DAYS_PER_PERIOD:
        return update_table(spec, time_unit=period)
    if names.matches_name(names.PERIOD, name):
        raise make_request(
            f"Column {name!r} has numbers. What do they count?",
            *(make_choice(f"{unit.title()}s", "time_unit", unit) for unit in DAYS_PER_PERIOD),
        )
    return spec


def _check_null_days(table: BoundTable, null_count: float) -> None:
    if null_count:
        raise InputError(
            f"Column {table.time_name!r} is blank in {format_count(null_count, 'row')} of "
            f"{table.source.label}, which then belong to no day. Fill those in, or omit ",
            Option("time"),
            ".",
            choices=[make_choice("Leave out those rows", "where", f"{table.time_name}!=")],
        )


def _check_days(table: BoundTable, days: pl.DataFrame, spec: ExperimentSpec) -> None:
    assert table.time is not None
    if len(days) > MAX_DAYS and not spec.table.experiment:
        raise InputError(
            f"Column {table.time_name!r} has {len(days):,} distinct days, and the limit is "
            f"{MAX_DAYS:,}. Name the date of exposure with ",
            Option("time"),
            ", or narrow the period with ",
            Option("end"),
            ".",
        )
    day_count = count_continuous_days(days)
    if day_count == len(days) or spec.table.experiment:
        return
    values: Any = days["day"].to_list()
    gap, span = values[day_count] - values[day_count - 1], values[day_count - 1] - values[0]
    if gap > max(span, _MIN_STRAY_GAP_DAYS) and spec.table.end is None:
        last, stray = (table.time.to_time(values[index]) for index in (day_count - 1, -1))
        row_count = sum_column(days[day_count:], "row_count")
        raise make_request(
            f"In {table.source.label}, {table.time_name!r} ends on {format_time(last)}, apart from "
            f"{format_count(row_count, 'row')} dated up to {format_time(stray)}.",
            make_choice("Those dates are wrong; leave the rows out", "end", str(last)),
            make_choice("Count those rows too", "end", str(stray)),
        )
