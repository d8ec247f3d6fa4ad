"""The flat, typed fields of a frame, from which an `InputTable` is built."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import polars as pl

from bayeslift.errors import InputError
from bayeslift.io.table import Column, ColumnType, InputTable

MAX_DECIMAL_PRECISION = 38


class Field(NamedTuple):
    """A column or nested field, with native expressions of its value and its Unix time."""

    name: str
    type: ColumnType
    value: Any = None
    seconds: Any = None


def wrap_polars(frame: pl.LazyFrame, label: str, names: Sequence[str] | None = None) -> InputTable:
    """Return a Polars frame as a table. `names` replace the frame's own, and may repeat."""
    schema = frame.collect_schema()
    fields = [
        field
        for index, (name, dtype) in enumerate(zip(names or schema, schema.values(), strict=True))
        for field in _list_polars_fields(name, pl.nth(index), dtype)
    ]
    return build_table(fields, label, lambda values: frame.select(**values))


def build_table(
    fields: Iterable[Field], label: str, select: Callable[[dict[str, Any]], Any]
) -> InputTable:
    """Return the table of `fields`. `select` projects the native frame to named expressions."""
    columns = []
    values: dict[str, Any] = {}
    for index, field in enumerate(fields):
        columns.append(column := Column(field.name, f"c{index}", field.type))
        expressions = {column.key: field.value, column.seconds_key: field.seconds}
        values |= {key: value for key, value in expressions.items() if value is not None}
    if not values:
        raise InputError(f"There are no columns of numbers, dates or text in {label}.")
    return InputTable(nw.from_native(select(values)), tuple(columns), label)


def classify_dtype(dtype: nw.dtypes.DType) -> ColumnType:
    """Return the column type of a scalar `dtype`."""
    if isinstance(dtype, nw.Decimal):
        if dtype.precision > MAX_DECIMAL_PRECISION:
            return "unsupported"
        return "float" if dtype.scale else "integer"
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "float"
    column_types: dict[type, ColumnType] = {
        nw.Boolean: "boolean",
        nw.String: "text",
        nw.Categorical: "text",
        nw.Enum: "text",
        nw.Date: "date",
        nw.Datetime: "datetime",
        nw.Binary: "opaque",
    }
    return column_types.get(type(dtype), "unsupported")


def _list_polars_fields(name: str, value: pl.Expr, dtype: Any) -> Iterator[Field]:
    if isinstance(dtype, pl.BaseExtension):
        yield from _list_polars_fields(name, value.ext.storage(), dtype.ext_storage())
    elif isinstance(dtype, pl.Struct):
        for index, child in enumerate(dtype.fields):
            yield from _list_polars_fields(f"{name}.{child.name}", value.struct[index], child.dtype)
    elif dtype == pl.Null:
        yield Field(name, "text", value.cast(pl.String))
    elif dtype == pl.Binary:
        yield Field(name, "opaque", value.bin.encode("hex"))
    elif dtype == pl.Datetime:  # the cast drops a time zone, and keeps the instant in UTC
        yield Field(name, "datetime", value.cast(pl.Datetime("us")))
    elif dtype.is_decimal() and getattr(dtype, "precision", 0) > MAX_DECIMAL_PRECISION:
        yield Field(name, "unsupported")
    else:
        column_type = classify_dtype(nw.Schema.from_polars(pl.Schema({"": dtype}))[""])
        yield Field(name, column_type, None if column_type == "unsupported" else value)
