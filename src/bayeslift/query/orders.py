"""The query for totals of visitors beside tables that have a row for each order."""

import polars as pl

from bayeslift.query.grid import MetricGroups
from bayeslift.query.moments import MomentsGroups
from bayeslift.query.orders_plan import build_orders_plan
from bayeslift.query.plan import MULTIPLE_EXPOSURES, GroupedAggregates, QueryPlan
from bayeslift.query.rows import group_rows
from bayeslift.query.totals import group_totals
from bayeslift.query.unit_groups import group_units


def group_orders(plan: QueryPlan) -> GroupedAggregates:
    """Return the groups in which the visitors are the units, and those without an order have 0."""
    visits = group_totals(plan)
    metrics: dict[int, MetricGroups] = dict(
        zip(plan.tables[0].metric_indices, visits.metrics, strict=True)
    )
    keys = [*plan.tables[0].label_keys, *plan.tables[0].day_keys]
    visitors = visits.assignments.select(*keys, "unit_count")
    assignments, notes, days_are_cohorts = [visits.assignments], list(visits.notes), True
    for table, scan in zip(plan.tables[1:], plan.scans[1:], strict=True):
        orders_plan = build_orders_plan(plan, table, scan)
        buyers = group_units(orders_plan) if "unit" in table.roles else group_rows(orders_plan)
        for index, groups in zip(table.metric_indices, buyers.metrics, strict=True):
            assert isinstance(groups, MomentsGroups)
            values = groups.groups.select(pl.exclude("unit_count", "uncapped_unit_count"))
            counts = visitors.with_columns(uncapped_unit_count=pl.col("unit_count"))
            metrics[index] = groups._replace(
                groups=pl.concat([counts, values], how="diagonal_relaxed")
            )
        assignments.append(buyers.assignments.filter(variant=MULTIPLE_EXPOSURES))
        notes += buyers.notes
        days_are_cohorts &= buyers.days_are_cohorts
    return visits._replace(
        assignments=pl.concat(assignments, how="diagonal_relaxed"),
        metrics=tuple(metrics[index] for index in sorted(metrics)),
        notes=notes,
        days_are_cohorts=days_are_cohorts,
    )
