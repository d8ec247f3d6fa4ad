"""Rows of totals that are impossible."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import narwhals as nw
import polars as pl

from bayeslift.errors import InputError
from bayeslift.formatting import format_time
from bayeslift.io import collect
from bayeslift.limits import MAX_UNITS
from bayeslift.messages import Message, Option
from bayeslift.query.binding import get_moments_request
from bayeslift.query.plan import QueryPlan
from bayeslift.spec import Metric

_ROUNDING_ALLOWANCE = 0.999  # stored totals and sums of squares are rounded


class _Constraint(NamedTuple):
    is_violated: nw.Expr
    column_names: tuple[str | None, ...]
    explanation: str


def validate_totals(plan: QueryPlan, columns: Mapping[int, Mapping[str, nw.Expr]]) -> None:
    """Raise an `InputError` that shows an impossible row, if there is one.

    Args:
        plan: Its main table has the totals.
        columns: By metric index, the row's `count` and `value`, and any `buyers`, `squares` and
            `variance`.
    """
    table, visitors = plan.tables[0], plan.spec.table.visitors
    constraints = [_require_count(table.select_number(visitors), visitors)] if visitors else []
    for index, metric_columns in columns.items():
        metric = plan.spec.metrics[index]
        constraints += _iterate_constraints(index, metric, metric_columns, visitors)
    flags = {f"violates{i}": constraint.is_violated for i, constraint in enumerate(constraints)}
    names = dict.fromkeys(
        filter(None, (n for constraint in constraints for n in constraint.column_names))
    )
    keys = {name: table.get_column(name).key for name in names}
    rows = table.frame.with_columns(**flags).filter(nw.any_horizontal(*flags, ignore_nulls=True))
    shown_keys = [*table.label_keys, *table.day_keys]
    rows = rows.select(*shown_keys, *flags, *dict.fromkeys(keys.values()))
    violations = collect(rows.sort(*shown_keys).head(10_000))
    is_labelled = plan.encodings["variant"].encode_series(violations["variant"]).is_not_null()
    for row in violations.filter(pl.lit(is_labelled)).head(1).iter_rows(named=True):
        constraint = next(c for c, flag in zip(constraints, flags, strict=True) if row[flag])
        cells = [f"{table.roles[key].name} = {row[key]}" for key in table.label_keys]
        if table.time and row["day"] is not None:
            cells.append(f"{table.time_name} = {format_time(table.time.to_time(row['day']))}")
        for name in filter(None, constraint.column_names):
            value = row[keys[name]]
            cells.append(f"{name} = {value if value is None else format(value, ',.12g')}")
        raise InputError(f"The row with {', '.join(cells)} is invalid: ", constraint.explanation)


def _require_count(count: nw.Expr, name: str | None) -> _Constraint:
    is_valid = (count == count.floor()) & count.is_between(0, MAX_UNITS)
    return _Constraint(~is_valid, (name,), f"a count is an integer from 0 to {MAX_UNITS:,.0f}.")


def _iterate_constraints(
    index: int, metric: Metric, columns: Mapping[str, nw.Expr], visitors: str | None
) -> Iterator[_Constraint]:
    request = get_moments_request(metric)
    count, value, buyers = columns["count"], columns["value"], columns.get("buyers")
    names = (metric.per or visitors, metric.buyers, metric.column)
    yield _require_count(count, metric.per or visitors)
    for role in {"squares", "variance"}.intersection(columns):
        yield _Constraint(
            columns[role] < 0, (getattr(metric, role),), f"{role} cannot be negative."
        )
    if not request.allows_negative:
        explanation = Message("a negative value requires ", Option("kind", "mean", index), ".")
        yield _Constraint(value < 0, names, explanation)
    if buyers is not None:
        yield _require_count(buyers, metric.buyers)
        yield _Constraint(buyers > count, names, "it has more buyers than visitors.")
        yield _Constraint((buyers == 0) & (value > 0), names, "it has revenue but no buyers.")
    elif request.is_indicator and metric.variance:
        yield _Constraint(value > 1, names, "the mean of a conversion is at most 1.")
    elif request.is_indicator:
        explanation = Message(
            "conversions cannot exceed the trials. For revenue, name the column that counts "
            "buyers with ",
            Option("buyers", metric_index=index),
            ".",
        )
        yield _Constraint(value > count, names, explanation)
    elif request.is_integer and metric.squares:
        yield _Constraint(value != value.floor(), names, "a total of counts is an integer.")
    if "squares" in columns:  # equal values give the least sum of squares
        least = _ROUNDING_ALLOWANCE * value * value
        is_too_small = columns["squares"] * (count if buyers is None else buyers) < least
        explanation = Message("the sum of squares is too small for the total.")
        yield _Constraint(is_too_small, (*names, metric.squares), explanation)
