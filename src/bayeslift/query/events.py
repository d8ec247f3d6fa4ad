"""The rows that count towards a unit's value, and how they are reduced to that value."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import narwhals as nw

from bayeslift.io import build_condition, build_id
from bayeslift.query.groups import Aggregation, Aggregations, Frame, cast_to_indicator, count_true
from bayeslift.query.plan import QueryPlan
from bayeslift.query.values import build_row_filter, build_row_values
from bayeslift.spec.conditions import Condition

Interval = tuple[float | None, float | None]  # seconds after exposure; the end is excluded

_ORDERED_REDUCERS = ("first", "last")


class MetricRows(NamedTuple):
    """The rows of one metric in one interval.

    Attributes:
        frame: Rows with the unit's keys, and where they apply `day` and `age`. Metrics that share
            a frame are reduced in one group-by.
        value: Null in each row that does not count.
        denominator: Null in the same rows, for a ratio.
        reducer: How the values of a unit are reduced.
        defaults_to_zero: Whether a unit without such a row has 0, as opposed to null.
        is_indicator: Whether the unit's value is 1 wherever the reduced value is not 0.
    """

    frame: Frame
    value: nw.Expr
    denominator: nw.Expr | None
    reducer: Literal["sum", "mean", "min", "max"]
    defaults_to_zero: bool
    is_indicator: bool

    def build_aggregations(self, prefix: str) -> Aggregations:
        """Return the partial results, each of which can be accumulated with its own reducer."""
        reducer = "sum" if self.reducer == "mean" else self.reducer
        aggregations = {
            f"{prefix}reduced": Aggregation(self.value, reducer),
            f"{prefix}count": count_true(~self.value.is_null()),
        }
        if self.denominator is not None:
            aggregations[f"{prefix}denominator"] = Aggregation(self.denominator)
        return aggregations

    def build_unit_values(self, prefix: str) -> dict[str, nw.Expr]:
        """Return a unit's `value` and any `denominator`, from its `build_aggregations`."""
        count, value = nw.col(f"{prefix}count"), nw.col(f"{prefix}reduced")
        if self.reducer == "mean":
            value = value / nw.when(count > 0).then(count)
        if self.is_indicator:
            value = cast_to_indicator(value != 0)
        values = {"value": value}
        if self.denominator is not None:
            values["denominator"] = nw.col(f"{prefix}denominator")
        if self.defaults_to_zero:
            return {name: column.fill_null(0.0) for name, column in values.items()}
        return {name: nw.when(count > 0).then(column) for name, column in values.items()}


def needs_own_frame(plan: QueryPlan, index: int) -> bool:
    """Return whether a row of metric `index` counts depending on the unit's other rows."""
    metric = plan.spec.metrics[index]
    is_ordered = metric.agg in _ORDERED_REDUCERS
    return bool(metric.once_per or metric.previous_steps or metric.agg == "distinct" or is_ordered)


def build_counted_values(plan: QueryPlan, index: int) -> dict[str, nw.Expr]:
    """Return the row's values for metric `index`, null where the row cannot change a unit's."""
    metric = plan.spec.metrics[index]
    values = build_row_values(plan.get_table(index), metric, plan.spec.table)
    if ignores_zeros(plan, index):
        values["value"] = nw.when(values["value"] != 0).then(values["value"])
    return values


def ignores_zeros(plan: QueryPlan, index: int) -> bool:
    """Return whether a row of 0 is equivalent to no row, for metric `index`."""
    metric = plan.spec.metrics[index]
    is_indicator = plan.requests[index].is_indicator
    is_additive = plan.defaults_to_zero(index) if plan.has_moments(index) else is_indicator
    return bool(is_additive) and not metric.per and plan.sums_rows(index)


def build_relevance(plan: QueryPlan, index: int) -> nw.Expr:
    """Return whether a row can affect metric `index`, so that the others are never joined."""
    steps = [
        _match_step(plan, index, step) for step in plan.spec.metrics[index].previous_steps or ()
    ]
    is_counted = ~build_counted_values(plan, index)["value"].is_null()
    return nw.any_horizontal(is_counted, *steps, ignore_nulls=True)


def select_metric_rows(
    plan: QueryPlan,
    index: int,
    frame: Frame,
    unit_keys: Sequence[str],
    interval: Interval,
    *,
    is_daily: bool = False,
) -> MetricRows:
    """Return the rows of `frame` that count for metric `index` in `interval`.

    With `is_daily`, the reducer "last" keeps the last row of each day, not only of the unit.
    """
    metric = plan.spec.metrics[index]
    values = build_counted_values(plan, index)
    start, end = interval
    bounds = [] if start is None else [nw.col("age") >= start]
    bounds += [] if end is None else [nw.col("age") < end]
    if bounds:
        values = {name: nw.when(*bounds).then(column) for name, column in values.items()}
    rows = MetricRows(
        frame,
        values["value"],
        values.get("denominator"),
        _get_reducer(metric.agg),
        plan.defaults_to_zero(index),
        is_indicator=plan.requests[index].is_indicator,
    )
    if not needs_own_frame(plan, index):
        return rows

    if metric.previous_steps:
        frame = _select_after_steps(plan, index, frame.filter(*bounds), unit_keys)
    frame = frame.with_columns(**values).drop_nulls("value")
    if name := metric.once_per or (metric.column if metric.agg == "distinct" else None):
        table = plan.get_table(index)
        frame = frame.with_columns(key=build_id(table.source, table.get_column(name)))
        frame = _deduplicate_rows(frame, unit_keys, list(values))
    if metric.agg in _ORDERED_REDUCERS:
        age = nw.col("age")
        extreme = age.min() if metric.agg == "first" else age.max()
        partition = [*unit_keys, "day"] if is_daily and metric.agg == "last" else unit_keys
        frame = frame.with_columns(extreme=extreme.over(*partition)).filter(
            age == nw.col("extreme")
        )
    denominator = None if rows.denominator is None else nw.col("denominator")
    return rows._replace(frame=frame, value=nw.col("value"), denominator=denominator)


def _get_reducer(agg: str | None) -> Literal["sum", "mean", "min", "max"]:
    match agg:
        case "min" | "max":
            return agg
        case "mean" | "first" | "last":  # simultaneous rows are averaged, so order is irrelevant
            return "mean"
        case _:
            return "sum"


def _deduplicate_rows(frame: Frame, unit_keys: Sequence[str], value_keys: Sequence[str]) -> Frame:
    """Return the earliest row for each `key` of a unit, and every row whose key is null."""
    time_keys = [key for key in ("day", "age") if key in frame.columns]
    reductions = [nw.col(key).max() for key in value_keys] + [
        nw.col(key).min() for key in time_keys
    ]
    keyed = frame.drop_nulls("key").group_by(*unit_keys, "key").agg(*reductions)
    unkeyed = frame.filter(nw.col("key").is_null())
    columns = [*unit_keys, *value_keys, *time_keys]
    return nw.concat([keyed.select(columns), unkeyed.select(columns)])


def _select_after_steps(
    plan: QueryPlan, index: int, frame: Frame, unit_keys: Sequence[str]
) -> Frame:
    """Return the rows at or after the time at which their unit completed the previous steps."""
    remaining = frame
    for step in plan.spec.metrics[index].previous_steps or ():
        matches = remaining.filter(_match_step(plan, index, step))
        completed = matches.group_by(unit_keys).agg(step_age=nw.col("age").min())
        remaining = frame.join(completed, on=list(unit_keys))
        remaining = remaining.filter(nw.col("age") >= nw.col("step_age")).drop("step_age")
    return remaining


def _match_step(plan: QueryPlan, index: int, step: str) -> nw.Expr:
    metric, table = plan.spec.metrics[index], plan.get_table(index)
    is_step = build_condition(table.source, Condition(metric.column, "=", (step,)), plan.spec.table)
    row_filter = build_row_filter(table, metric, plan.spec.table)
    return is_step if row_filter is None else is_step & row_filter
