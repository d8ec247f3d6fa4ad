"""The query for a table in which each row is one unit."""

from collections.abc import Iterator, Mapping

import polars as pl

from bayeslift.aggregates import MomentsRequest
from bayeslift.formatting import format_count
from bayeslift.query.grid import MetricGroups
from bayeslift.query.groups import cast_to_indicator, collect_sections, drop_null_keys, sum_column
from bayeslift.query.layouts import choose_layout
from bayeslift.query.moments import MomentsGroups
from bayeslift.query.plan import GroupedAggregates, QueryPlan
from bayeslift.query.requests import MetricFrames, group_metric
from bayeslift.query.scan import build_covariate_columns, index_covariates
from bayeslift.query.values import build_row_values


def group_rows(plan: QueryPlan) -> GroupedAggregates:
    """Return the groups of the main table, with a second pass only where the scan lacks them."""
    table, scan, spec = plan.tables[0], plan.scans[0], plan.spec
    keys = table.group_keys
    metrics: dict[int, MetricGroups] = {}
    layouts, sections = {}, {}
    for index, metric in enumerate(spec.metrics):
        row, request = build_row_values(table, metric, spec.table), plan.requests[index]
        if not isinstance(request, MomentsRequest):
            rows = plan.select_labelled_rows().with_columns(**row)
            metrics[index] = group_metric(request, MetricFrames(plan, index, keys, rows, rows))
            continue
        layouts[index] = choose_layout(plan, index, plan.select_labelled_rows, row["value"])
        if not scan.has_result(index, spec, layouts[index]):
            if request.is_indicator:
                row["value"] = cast_to_indicator(row["value"] != 0)
            row |= build_covariate_columns(table, metric)
            sections[index] = layouts[index].build_aggregations(row)

    rescanned = collect_sections(table.frame, keys, sections) if sections else {}
    for index, layout in layouts.items():
        groups = (
            plan.encode_groups(rescanned[index]) if index in sections else scan.metric_groups[index]
        )
        metrics[index] = MomentsGroups.from_groups(groups, layout)
    assignments = scan.groups.hstack([scan.groups["row_count"].alias("unit_count")])
    notes = list(_iterate_notes(plan, assignments, {i: metrics[i].groups for i in layouts}))
    return GroupedAggregates(
        assignments, tuple(metrics[i] for i in sorted(metrics)), assignments, notes
    )


def _iterate_notes(
    plan: QueryPlan, assignments: pl.DataFrame, groups: Mapping[int, pl.DataFrame]
) -> Iterator[str]:
    labelled = drop_null_keys(assignments, "variant")
    row_count = sum_column(labelled, "row_count")
    for index, metric_groups in groups.items():
        metric = plan.spec.metrics[index]
        count = row_count - sum_column(drop_null_keys(metric_groups, "variant"), "unit_count")
        if count and not metric.where:
            names = " or ".join(map(repr, filter(None, (metric.column, metric.per))))
            yield f"{format_count(count, 'row')} with no {names} left out of that metric."
        for key, name in index_covariates(metric).items():
            if count := row_count - sum_column(labelled, f"metric{index}_{key}_count"):
                yield f"The covariate {name!r} is blank in {format_count(count, 'row')}, all kept."
