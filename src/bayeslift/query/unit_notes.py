"""What the reduction to units excluded or assumed, as notes, or as errors where nothing is left."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from bayeslift.errors import InputError
from bayeslift.formatting import format_count, format_percent
from bayeslift.messages import Message, Option
from bayeslift.query.events import ignores_zeros, needs_own_frame
from bayeslift.query.exposures import get_attributes
from bayeslift.query.groups import count_nonzero_values, sum_column
from bayeslift.query.plan import OPEN_WINDOW, QueryPlan
from bayeslift.query.units import get_interval, needs_join


def check_units(plan: QueryPlan, counters: pl.DataFrame) -> None:
    """Raise an `InputError` if a window or a join leaves a metric without data."""
    analysed = counters.filter(pl.col("variant") >= 0)
    unit_count = sum_column(analysed, "row_count")
    if not unit_count and (counters["variant"] == OPEN_WINDOW).any():
        raise _make_window_error(plan, 0, Option("window", str(plan.spec.table.window)))
    for index, metric in enumerate(plan.spec.metrics):
        prefix = f"metric{index}_"
        if metric.window and unit_count == sum_column(analysed, f"{prefix}open_count") > 0:
            raise _make_window_error(plan, index, Option("window", str(metric.window), index))
        is_unmatched = _count_source_rows(plan, index) and not sum_column(
            counters, f"{prefix}count"
        )
        if is_unmatched and get_interval(plan, index)[1] is None and not metric.previous_steps:
            raise InputError(
                f"No row of {metric.label!r} belongs to an exposed user. Check that column "
                f"{plan.spec.table.unit!r} has the same ids in exposures and events, and that "
                "events come after exposures."
            )
        if metric.lookback and not sum_column(counters, f"{prefix}prior_count"):
            raise InputError(
                Option("lookback", str(metric.lookback), index),
                f" requires rows of {metric.label!r} from before the users' first exposure, and "
                "there are none. Export an earlier period too, or omit it.",
            )


def iterate_unit_notes(plan: QueryPlan, counters: pl.DataFrame) -> Iterator[str]:
    """Yield a sentence for each kind of row or unit that was excluded or had to be resolved."""
    spec, main = plan.spec, plan.tables[0]
    analysed = counters.filter(pl.col("variant") >= 0)
    if count := sum_column(plan.scans[0].groups, "null_unit_count"):
        yield f"{format_count(count, 'row')} with a blank {spec.table.unit!r} left out."
    if count := sum_column(counters.filter(variant=OPEN_WINDOW), "row_count"):
        users = format_count(count, "user")
        yield f"{users} left out: the {spec.table.window} window is still open."
    for key, (name, _) in get_attributes(plan).items():
        if count := sum_column(analysed, f"{key}_varies"):
            chosen = "the highest"
            if key in main.segment_keys:
                chosen = "the earliest" if main.time else "the first in order of name"
            yield f"{format_count(count, 'user')} had several {name!r}, and got {chosen}."
    for index, metric in enumerate(spec.metrics):
        prefix = f"metric{index}_"
        yield from _iterate_row_notes(plan, index, sum_column(counters, f"{prefix}count"))
        if not plan.has_moments(index):
            continue
        if count := sum_column(analysed, f"{prefix}unknown_count"):
            users = format_count(count, "user")
            yield f"{users} with no {metric.column!r} left out of that metric."
        if metric.window and (count := sum_column(analysed, f"{prefix}open_count")):
            yield (
                f"{format_count(count, 'user')} left out of {metric.label!r}: its window is "
                "still open."
            )


def _iterate_row_notes(plan: QueryPlan, index: int, used_count: float) -> Iterator[str]:
    metric = plan.spec.metrics[index]
    if not needs_join(plan, index):
        return
    row_count = _count_source_rows(plan, index)
    if used_count < row_count and not (metric.window or needs_own_frame(plan, index)):
        reason = "users who were not exposed"
        if plan.has_history:
            has_window = get_interval(plan, index)[1] is not None
            reason += ", or outside the window" if has_window else ", or from before the exposure"
        yield (
            f"{format_count(row_count - used_count, 'row')} of {metric.label!r} "
            f"({format_percent(1 - used_count / row_count)}) left out: of {reason}."
        )
    if plan.reads_events(index) and not plan.has_history:
        yield Message(
            "Without ", Option("time"), ", events from before a user's first exposure count too."
        )


def _count_source_rows(plan: QueryPlan, index: int) -> float:
    """Return the rows of metric `index` that would count if every unit were exposed in time."""
    groups = plan.get_scan(index).metric_groups[index]
    if ignores_zeros(plan, index):
        return count_nonzero_values(groups)
    return sum_column(groups, "unit_count")


def _make_window_error(plan: QueryPlan, index: int, option: Option) -> InputError:
    table = plan.get_table(index) if plan.spec.metrics else plan.tables[0]
    first_day: Any = plan.scans[0].exposure_groups["day"].min()
    day_count = max(plan.find_horizon(table).day - (first_day or 0), 0)
    return InputError(
        option,
        f" is longer than the data, which end {format_count(day_count, 'day')} after the first "
        f"exposure, so no user's window has closed. End it by {max(day_count, 1):.0f}d, or wait.",
    )
