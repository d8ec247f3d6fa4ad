"""What one row contributes to a metric."""

import narwhals as nw

from bayeslift.io import build_condition, build_id
from bayeslift.messages import Option
from bayeslift.query.binding import BoundTable, reads_numbers
from bayeslift.query.groups import cast_to_indicator
from bayeslift.spec import Metric, TableSpec
from bayeslift.spec.conditions import Condition, parse_values

ADDITIVE_REDUCERS = ("sum", "count", "distinct")  # these give 0 to a unit that has no row


def build_equals_condition(metric: Metric) -> Condition:
    """Return the condition that the metric's `equals` states."""
    return Condition(metric.column, "=", parse_values(metric.equals or "", Option("equals")))


def build_row_filter(table: BoundTable, metric: Metric, spec: TableSpec) -> nw.Expr | None:
    """Return whether a row satisfies the metric's `where`, or None if it has no condition."""
    predicates = [build_condition(table.source, condition, spec) for condition in metric.where]
    return nw.all_horizontal(*predicates, ignore_nulls=True) if predicates else None


def counts_null_as_zero(metric: Metric, spec: TableSpec) -> bool:
    """Return whether a unit without any value has 0, as opposed to an unknown value."""
    return metric.agg in ADDITIVE_REDUCERS or (metric.agg is None and spec.blanks == "zero")


def build_row_values(table: BoundTable, metric: Metric, spec: TableSpec) -> dict[str, nw.Expr]:
    """Return a row's `value`, and its `denominator` if the metric has `per`, as floats.

    Both are null if either is unknown, or if the metric's `where` excludes the row.
    """
    value = _build_cell_value(table, metric, spec)
    denominator = None
    if metric.per:
        has_column = table.source.find_column(metric.per)
        denominator = table.select_number(metric.per) if has_column else nw.lit(1.0)
        value = nw.when(~denominator.is_null()).then(value) if has_column else value
    if (row_filter := build_row_filter(table, metric, spec)) is not None:
        value = nw.when(row_filter).then(value)
        if denominator is None and not spec.unit and counts_null_as_zero(metric, spec):
            value = value.fill_null(0.0)
    if denominator is None:
        return {"value": value}
    return {"value": value, "denominator": nw.when(~value.is_null()).then(denominator)}


def _build_cell_value(table: BoundTable, metric: Metric, spec: TableSpec) -> nw.Expr:
    if reads_numbers(metric):
        value = table.select_number(metric.column)
        if counts_null_as_zero(metric, spec):
            return value.fill_null(0.0)
        if metric.buyers:
            return nw.coalesce(value, nw.when(table.select_number(metric.buyers) == 0).then(0.0))
        return value
    is_present = ~build_id(table.source, table.get_column(metric.column)).is_null()
    if metric.equals is None:
        return cast_to_indicator(is_present)
    value = cast_to_indicator(build_condition(table.source, build_equals_condition(metric), spec))
    return nw.when(is_present).then(value) if spec.blanks == "missing" else value
