"""From a `QueryPlan` to aggregates: the query that suits the table's shape, and then assembly."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from bayeslift.aggregates import ExperimentAggregates
from bayeslift.query.assembly import assemble_experiments
from bayeslift.query.plan import GroupedAggregates, QueryPlan
from bayeslift.query.rows import group_rows


class TableAggregates(NamedTuple):
    """The aggregates of each experiment in a table, and the query's `early_row_count`."""

    experiments: dict[str | None, ExperimentAggregates]
    early_row_count: float


def aggregate_table(plan: QueryPlan, controls: Mapping[str | None, str]) -> TableAggregates:
    """Return the aggregates of the experiments that are the keys of `controls`.

    Args:
        plan: The resolved spec and its tables.
        controls: The variant that comes first, by experiment. Without an `experiment` in the
            spec, the only key is None.
    """
    grouped = _select_query(plan)(plan)
    return TableAggregates(assemble_experiments(plan, grouped, controls), grouped.early_row_count)


def _select_query(plan: QueryPlan) -> Callable[[QueryPlan], GroupedAggregates]:
    """Return the query for the table's shape. The others take longer to import than it to run."""
    if not all(map(plan.has_moments, range(len(plan.requests)))):
        from bayeslift.query import histograms, risk_tables  # noqa: F401 (they register queries)
    if plan.has_totals and len(plan.tables) > 1:
        from bayeslift.query.orders import group_orders

        return group_orders
    if plan.has_totals:
        from bayeslift.query.totals import group_totals

        return group_totals
    if plan.spec.table.unit:
        from bayeslift.query.unit_groups import group_units

        return group_units
    return group_rows
