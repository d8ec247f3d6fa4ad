"""The query for a table in which each row is a total of many visitors."""

from collections.abc import Iterator
from dataclasses import replace

import narwhals as nw
import polars as pl

from bayeslift.errors import InputError
from bayeslift.formatting import format_count
from bayeslift.messages import Option
from bayeslift.query.binding import BoundTable, get_moments_request
from bayeslift.query.groups import (
    Aggregation,
    Aggregations,
    collect_sections,
    count_true,
    sum_column,
)
from bayeslift.query.moments import MomentsGroups, MomentsLayout, choose_shift
from bayeslift.query.plan import GroupedAggregates, QueryPlan
from bayeslift.query.totals_validation import validate_totals
from bayeslift.query.values import build_row_filter, build_row_values, counts_null_as_zero
from bayeslift.spec import Metric, TableSpec

_STATISTICS = ("unit_count", "nonzero_count", "total", "offset_sum", "square_sum")


def group_totals(plan: QueryPlan) -> GroupedAggregates:
    """Return the groups of the main table's visitors, and of the metrics that it has."""
    table, spec = plan.tables[0], plan.spec.table
    keys = table.group_keys
    if spec.cumulative and table.time:
        keys.append("seconds")

    sections: dict[int | None, Aggregations] = {None: {}}
    if spec.visitors:
        visitors = table.select_number(spec.visitors)
        sections[None] = {
            "unit_count": Aggregation(visitors),
            "known_count": Aggregation(visitors, "count"),
        }
    requests = list(map(get_moments_request, plan.spec.metrics))
    layouts, columns = {}, {}
    for index in table.metric_indices:
        metric, request = plan.spec.metrics[index], requests[index]
        # A stored sum of squares was rounded before it got here, so a shift cannot help it.
        has_shift = metric.variance and not request.is_indicator
        shift = choose_shift(plan.scans[0].metric_groups[index]) if has_shift else 0.0
        layouts[index] = MomentsLayout(request.is_indicator, shift)
        columns[index] = _select_columns(table, metric, spec)
        sections[index] = _build_aggregations(columns[index], layouts[index])
    validate_totals(plan, columns)

    collected = collect_sections(table.frame, keys, sections)
    groups = {section: plan.encode_groups(rows) for section, rows in collected.items()}
    notes = list(_iterate_notes(plan, groups))
    if spec.cumulative:
        groups = {section: _compute_increments(plan, rows) for section, rows in groups.items()}
    metrics = tuple(  # totals do not show whether any value was negative
        MomentsGroups(groups[index], layout, requests[index].allows_negative)
        for index, layout in layouts.items()
    )
    return GroupedAggregates(
        groups[None], metrics, groups[None], notes, days_are_cohorts=not spec.cumulative
    )


def _select_columns(table: BoundTable, metric: Metric, spec: TableSpec) -> dict[str, nw.Expr]:
    """Return a row's `count` and `value`, and those of `buyers`, `squares`, `variance` it has."""
    count = table.select_number(metric.per or spec.visitors or "")
    value = build_row_values(table, replace(metric, per=None, where=()), spec)["value"]
    columns = {"count": count, "value": value if metric.equals is None else value * count}
    for role in ("buyers", "squares", "variance"):
        if name := getattr(metric, role):
            columns[role] = table.select_number(name)
            if role != "variance" and counts_null_as_zero(metric, spec):
                columns[role] = columns[role].fill_null(0.0)
    if "buyers" in columns and "squares" in columns:
        columns["squares"] = nw.coalesce(
            columns["squares"], nw.when(columns["buyers"] == 0).then(0.0)
        )
    if (row_filter := build_row_filter(table, metric, spec)) is not None:
        columns["count"] = nw.when(row_filter).then(count)
    return columns


def _build_aggregations(columns: dict[str, nw.Expr], layout: MomentsLayout) -> Aggregations:
    """Return the sums of a metric's `columns`. A row with a null among them adds nothing."""
    count, value = columns["count"], columns["value"]
    required = [c for role, c in columns.items() if role != "variance" or not layout.is_indicator]
    is_known = nw.all_horizontal(*(~column.is_null() for column in required), ignore_nulls=True)
    sums = {"unit_count": count, "total": value}
    if not layout.is_indicator:
        sums["nonzero_count"] = columns.get("buyers", count)
    if "squares" in columns:
        sums["square_sum"] = columns["squares"]
    elif "variance" in columns and layout.is_indicator:
        sums["total"] = (count * value + 0.5).floor()
    elif "variance" in columns:
        offset = value - layout.shift
        within = (count - 1).clip(0) * columns["variance"]
        sums["total"], sums["offset_sum"] = count * value, count * offset
        sums["square_sum"] = within + count * offset * offset
    aggregations = {name: Aggregation(nw.when(is_known).then(term)) for name, term in sums.items()}
    return aggregations | {"known_count": count_true(is_known)}


def _iterate_notes(plan: QueryPlan, groups: dict[int | None, pl.DataFrame]) -> Iterator[str]:
    for index in plan.tables[0].metric_indices:
        metric, labelled = plan.spec.metrics[index], groups[index].drop_nulls("variant")
        count = sum_column(labelled, "row_count") - sum_column(labelled, "known_count")
        if count and not metric.where:
            yield f"{format_count(count, 'row')} with no {metric.column!r} left out of that metric."


def _compute_increments(plan: QueryPlan, groups: pl.DataFrame) -> pl.DataFrame:
    """Return running totals as the change since the last known one, so that they add up."""
    table = plan.tables[0]
    series = [*table.label_keys, *table.filter_roles("cluster")]
    time_keys = ["seconds"] if table.time else []
    groups = groups.drop_nulls(table.label_keys)
    repeated = groups.filter(pl.col("row_count").sum().over(*series, *time_keys) > 1)
    for group in repeated.sort(series).head(1).iter_rows(named=True):
        subject = " of ".join(
            f"{key} {plan.encodings[key].names[group[key]]!r}"
            for key in table.filter_roles("variant", "experiment")
        )
        if not table.time:
            raise InputError(
                f"There are several running totals for {subject}. Name the column that orders "
                "them with ",
                Option("time"),
                ".",
            )
        raise InputError(
            f"There are several running totals at the same time for {subject}. Select one with ",
            Option("where"),
            ", or tell them apart with ",
            Option("experiment"),
            ".",
        )
    groups = groups.sort(time_keys or series)
    for name in set(_STATISTICS).intersection(groups.columns):
        running = pl.when(pl.col("known_count") > 0).then(name).forward_fill().fill_null(0)
        groups = groups.with_columns((running - running.shift(fill_value=0)).over(series))
    return groups
