"""The group-by that every query ends in. Its result is all that leaves the engine."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import narwhals as nw
import polars as pl

from bayeslift.io import Frame as Frame
from bayeslift.io import collect

Reducer = Literal["sum", "min", "max", "count", "count_true"]
Section = TypeVar("Section")


class Aggregation(NamedTuple):
    """An expression of a row, and how a group's rows are reduced. "count" counts non-nulls."""

    expression: nw.Expr
    reducer: Reducer = "sum"


Aggregations: TypeAlias = dict[str, Aggregation]


def count_true(predicate: nw.Expr) -> Aggregation:
    """Return the aggregation that counts the rows in which `predicate` is true."""
    return Aggregation(predicate, "count_true")


def cast_to_indicator(predicate: nw.Expr) -> nw.Expr:
    """Return `predicate` as 1.0, 0.0 or null. PostgreSQL casts a boolean only to an integer."""
    return predicate.cast(nw.Int32).cast(nw.Float64)


def is_local(frame: Frame) -> bool:
    """Return whether `frame` is evaluated in this process, by Polars."""
    return frame.implementation.is_polars()


def cache_frame(frame: Frame) -> Frame:
    """Return `frame`, evaluated once if it is local. Rows never leave any other engine."""
    return nw.from_native(collect(frame).lazy()) if is_local(frame) else frame


def reduce_rows(
    frame: Frame, keys: Sequence[str], aggregations: Mapping[str, Aggregation]
) -> Frame:
    """Return a row for each distinct value of `keys`, with `aggregations` and `row_count`."""
    # Narwhals takes as long to translate a reduction as Polars to run it on a small table.
    namespace: Any = pl if is_local(frame) else nw
    columns: dict[str, nw.Expr] = {}
    column_names: dict[tuple[int, bool], str] = {}  # so that an expression is evaluated once
    reductions = {"row_count": namespace.len()}
    for name, (expression, reducer) in aggregations.items():
        is_predicate = reducer == "count_true"
        column_name = column_names.setdefault((id(expression), is_predicate), name)
        if is_predicate and not is_local(frame):  # Polars sums booleans, and faster than numbers
            expression = nw.when(expression).then(1).otherwise(0).cast(nw.Int64)
        columns[column_name] = expression
        reductions[name] = getattr(namespace.col(column_name), "sum" if is_predicate else reducer)()
    rows: Any = frame.with_columns(**columns) if columns else frame
    rows = rows.to_native() if is_local(frame) else rows
    groups = rows.group_by(keys).agg(**reductions) if keys else rows.select(**reductions)
    return nw.from_native(groups)  # type: ignore[no-any-return]


def collect_groups(
    frame: Frame, keys: Sequence[str], aggregations: Mapping[str, Aggregation]
) -> pl.DataFrame:
    """Return the result of `reduce_rows`, with every aggregation as a float."""
    groups = collect(reduce_rows(frame, keys, aggregations))
    return groups.cast(dict.fromkeys(["row_count", *aggregations], pl.Float64))


def collect_sections(
    frame: Frame,
    keys: Sequence[str],
    sections: Mapping[Section, Aggregations],
    flag_keys: Mapping[Section, str] | None = None,
) -> dict[Section, pl.DataFrame]:
    """Return the groups of several sets of aggregations, computed in one pass over `frame`.

    `flag_keys` has the only column that a section reads, where that column has few values.
    Grouping by it, and then evaluating the section on the groups, is faster than aggregating the
    rows. Several groups then have the same `keys`.
    """
    flag_keys = flag_keys or {}
    direct: Aggregations = {}
    deferred: Aggregations = {}
    for index, (section, aggregations) in enumerate(sections.items()):
        target = deferred if section in flag_keys else direct
        target |= {f"{name}_{index}": aggregation for name, aggregation in aggregations.items()}
    groups = collect_groups(frame, list(dict.fromkeys([*keys, *flag_keys.values()])), direct)
    if deferred:
        groups = _evaluate_on_groups(groups, deferred)
    shared = [groups[name] for name in (*keys, "row_count")]
    return {
        section: pl.DataFrame([*shared, *(groups[f"{name}_{index}"].alias(name) for name in names)])
        for index, (section, names) in enumerate(sections.items())
    }


def _evaluate_on_groups(groups: pl.DataFrame, aggregations: Aggregations) -> pl.DataFrame:
    """Return `groups` with `aggregations` that read only their keys, which all their rows share."""
    names = {id(aggregation.expression): name for name, aggregation in aggregations.items()}
    expressions = {name: aggregations[name].expression for name in names.values()}
    rows = nw.from_native(groups.lazy()).with_columns(**expressions).to_native()
    columns = {}
    for name, (expression, reducer) in aggregations.items():
        value = pl.col(names[id(expression)])
        value = (value.is_not_null() if reducer == "count" else value).cast(pl.Float64)
        is_extreme = reducer in ("min", "max")
        columns[name] = value if is_extreme else value.fill_null(0) * pl.col("row_count")
    return rows.with_columns(**columns).collect(engine="in-memory")


def drop_null_keys(groups: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Return the `groups` that have all `keys`, without the cost of a query if all do."""
    return groups.drop_nulls(keys) if any(groups[key].has_nulls() for key in keys) else groups


def sum_column(groups: pl.DataFrame, name: str) -> float:
    """Return the sum of column `name` over all `groups`."""
    return float(groups[name].sum() or 0)


def count_nonzero_values(groups: pl.DataFrame) -> float:
    """Return the non-zero values in a metric's `groups`. For indicators that is their total."""
    return sum_column(groups, "nonzero_count" if "nonzero_count" in groups else "total")


def get_extremes(groups: pl.DataFrame, prefix: str = "") -> tuple[float, float]:
    """Return the least `minimum` and greatest `maximum` of `groups`, or zeros if all are null."""
    minimum: Any = groups[f"{prefix}minimum"].min()
    maximum: Any = groups[f"{prefix}maximum"].max()
    return minimum or 0.0, maximum or 0.0
