"""Queries on the columns that the spec does not use, which return only counts and labels."""

from collections.abc import Iterator, Sequence

import narwhals as nw
import polars as pl

from bayeslift.io import (
    Column,
    InputTable,
    build_id,
    build_text,
    collect,
    holds_numbers,
    normalize_labels,
)
from bayeslift.query.groups import Frame
from bayeslift.spec import ExperimentSpec

_FRACTION = r"\d\.\d*[1-9]|\d,(\d?[1-9]|[1-9]0)\D*$"


def list_unused_columns(
    table: InputTable, spec: ExperimentSpec, *, includes_ignored: bool = False
) -> list[Column]:
    """Return the columns that have no role in `spec`."""
    roles = spec.table
    names = [roles.variant, roles.unit, roles.cluster, roles.visitors, roles.experiment]
    names += [roles.time or None, roles.event_time, *roles.by]
    names += () if includes_ignored else roles.ignore
    for metric in spec.metrics:
        names += [metric.column, metric.per, metric.buyers, metric.squares, metric.variance]
        names += [metric.once_per, *metric.covariates]
    used = {table.variant_column, *(table.find_column(name) for name in names if name)}
    return [
        column for column in table.columns if column not in used and column.type != "unsupported"
    ]


def list_role_columns(table: InputTable, spec: ExperimentSpec) -> list[Column]:
    """Return the variant column, and then those of the experiment, segments, cluster and time."""
    roles = spec.table
    names = [roles.variant, roles.experiment, *roles.by, roles.cluster, roles.time]
    columns = [table.variant_column, *(table.find_column(name) for name in names if name)]
    return list(dict.fromkeys(filter(None, columns)))


def list_label_columns(table: InputTable, spec: ExperimentSpec) -> list[Column]:
    """Return the unused columns of labels or dates that rows share, unlike ids or numbers."""
    head = table.head
    return [
        column
        for column in list_unused_columns(table, spec, includes_ignored=True)
        if (column.type == "boolean" or not holds_numbers(table, column))
        and head[column.key].n_unique() <= 0.75 * len(head)
    ]


def list_count_columns(
    table: InputTable,
    spec: ExperimentSpec,
    *,
    minimum: str | None = None,
    maximum: str | None = None,
) -> list[Column]:
    """Return unused columns of integers between the columns `minimum` and `maximum`, largest first.

    The first rows decide, since these are only offered as choices.
    """
    head = table.head

    def read_numbers(column: Column | None) -> pl.Series | None:
        if column is None or column.type in ("date", "datetime", "opaque"):
            return None
        text = head[column.key].cast(pl.String).str.replace_all(r"[^\d.-]", "")
        return text.cast(pl.Float64, strict=False)

    lower, upper = (read_numbers(table.find_column(n)) if n else None for n in (minimum, maximum))
    totals = {}
    for column in list_unused_columns(table, spec):
        values = read_numbers(column)
        if values is not None and holds_numbers(table, column) and may_identify(table, column):
            is_outside = values < (0 if lower is None else lower)
            is_outside |= upper is not None and values > upper
            if values.count() and not is_outside.any():
                totals[column] = values.sum()
    return sorted(totals, key=totals.__getitem__, reverse=True)


def may_identify(table: InputTable, column: Column) -> bool:
    """Return whether `column` may hold ids. One fraction anywhere shows that it does not."""
    if column.type not in ("integer", "float", "text", "opaque"):
        return False
    if column.type in ("integer", "opaque") or not holds_numbers(table, column):
        return True
    values = table.head[column.key]
    if column.type == "text":
        return not values.cast(pl.String).str.contains(_FRACTION).any()
    return not (values.cast(pl.Float64).fill_nan(None) % 1 != 0).any()


def count_rows(frame: Frame) -> int:
    """Return the number of rows of `frame`."""
    return int(collect(frame.select(nw.len())).item())


def count_distinct(frame: Frame, *key_sets: Sequence[str]) -> Iterator[int]:
    """Yield the number of distinct rows of `frame` in each of `key_sets`."""
    for keys in key_sets:
        yield count_rows(frame.select(*keys).unique()) if keys else 1


def determines_columns(frame: Frame, keys: Sequence[str], other_keys: Sequence[str]) -> bool:
    """Return whether rows of `frame` that are equal in `keys` are also equal in `other_keys`."""
    key_count, cell_count = count_distinct(frame, keys, list(dict.fromkeys([*keys, *other_keys])))
    return key_count == cell_count


def is_constant(table: InputTable, column: Column) -> bool:
    """Return whether `column` has at most one value. The first rows usually rule that out."""
    if table.head[column.key].drop_nulls().n_unique() > 1:
        return False
    if ("is_constant", column) not in table.cache:
        value = build_text(column) if column.type == "text" else nw.col(column.key)
        lowest, highest = collect(table.frame.select(min=value.min(), max=value.max())).row(0)
        table.cache["is_constant", column] = lowest == highest
    return bool(table.cache["is_constant", column])


def count_labels(table: InputTable, frame: Frame, column: Column, limit: int) -> dict[str, int]:
    """Return the row count of each of the `limit` commonest values of `column`, null excluded."""
    counts = frame.group_by(column.key).agg(row_count=nw.len())
    counts = counts.filter(~build_id(table, column).is_null())
    counts = counts.sort("row_count", column.key, descending=[True, False]).head(limit)
    rows = collect(counts)
    rows = rows.select(label=normalize_labels(rows[column.key]), row_count=pl.col("row_count"))
    totals = rows.drop_nulls().group_by("label", maintain_order=True).sum()
    return dict(totals.iter_rows())
