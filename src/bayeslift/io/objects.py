"""Columns held in Python, NumPy, pandas or PyArrow objects, converted to Polars."""

import datetime
from collections.abc import Iterable, Mapping
from decimal import Decimal
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import polars as pl

from bayeslift.errors import InputError
from bayeslift.io.engines import make_read_error
from bayeslift.io.fields import (
    MAX_DECIMAL_PRECISION,
    wrap_polars,
)
from bayeslift.io.numbers import format_typed_numbers
from bayeslift.io.table import InputTable

_OBJECT_DTYPES: dict[frozenset[type], type[pl.DataType]] = {
    frozenset({str}): pl.String,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int128,
    frozenset({bytes}): pl.Binary,
    frozenset({datetime.date}): pl.Date,
}


def wrap_columns(columns: Iterable[tuple[Any, Any]], label: str, decimal: str | None) -> InputTable:
    """Return named lists, arrays or series as a table."""
    try:
        named_series = [(str(name), _convert_column(values, decimal)) for name, values in columns]
    except UnicodeError as error:
        raise make_read_error(label, error) from None
    if len({len(series) for _, series in named_series}) > 1:
        lengths = ", ".join(f"{name!r} has {len(series):,}" for name, series in named_series)
        raise InputError(f"The columns must have the same number of values, but {lengths}.")
    frame = pl.LazyFrame({str(index): series for index, (_, series) in enumerate(named_series)})
    return wrap_polars(frame, label, [name for name, _ in named_series])


def wrap_cursor(cursor: Any, label: str, decimal: str | None) -> InputTable:
    """Return a SQLite result in memory. SQLite types each value, so no SQL cast is reliable."""
    names = [description[0] for description in cursor.description]
    columns = list(zip(*cursor.fetchall(), strict=True)) or [()] * len(names)
    return wrap_columns(zip(names, columns, strict=True), label, decimal)


def _convert_column(values: Any, decimal: str | None) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if nw.dependencies.is_pyarrow_chunked_array(values):
        is_too_wide = getattr(values.type, "precision", 0) > MAX_DECIMAL_PRECISION
        if is_too_wide or str(values.type).endswith("interval") or "_union<" in str(values.type):
            return _make_unsupported_column(len(values))
        return pl.Series(values)
    if not hasattr(values, "dtype"):
        return _convert_objects(values, decimal)
    if not hasattr(values, "isna"):  # a NumPy array
        if values.dtype.kind in "mM":  # Polars has no unit of seconds
            return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
        return (
            pl.Series(values) if values.dtype.kind in "biuf" else _convert_objects(values, decimal)
        )

    import pandas as pd

    series = pd.Series(values)
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = pl.Series(series.cat.codes.to_numpy()).replace(-1, None)
        return _convert_column(series.cat.categories, decimal).gather(codes)
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_convert(None)
    if (
        not isinstance(series.dtype, pd.api.extensions.ExtensionDtype)
        and series.dtype.kind in "biufmM"
    ):
        return _convert_column(series.to_numpy(), decimal)
    content = pd.api.types.infer_dtype(series)
    is_masked = series.dtype != object and content in ("boolean", "integer", "floating")
    is_sparse = isinstance(series.dtype, pd.SparseDtype)
    if (content in ("string", "date") or is_masked) and not is_sparse and find_spec("pyarrow"):
        import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]

        return pl.Series(pa.array(series, from_pandas=True))
    return _convert_objects(series.astype(object).where(series.notna(), None).tolist(), decimal)


def _convert_objects(values: Iterable[Any], decimal: str | None) -> pl.Series:
    """Return Python values under the type that they share, and otherwise as text."""
    values = list(values)
    types = frozenset(map(type, values)) - {type(None)}
    if any(value_type.__module__ == "numpy" for value_type in types):
        values = [value.item() if hasattr(value, "item") else value for value in values]
        types = frozenset(map(type, values)) - {type(None)}
    if types == {Decimal} and all(
        value is None or value.as_tuple().exponent == 0 for value in values
    ):
        return _convert_objects([value if value is None else int(value) for value in values], None)
    if types & {list, tuple, set, dict}:
        return _convert_nested(values, types, decimal)
    if types in _OBJECT_DTYPES:
        series = pl.Series(values, dtype=_OBJECT_DTYPES[types], strict=False)
        narrow = series.cast(pl.Int64, strict=False) if types == {int} else series
        return narrow if narrow.null_count() == series.null_count() else series
    if types and types <= {bool, int, float, Decimal}:
        return pl.Series([None if value is None else float(value) for value in values])
    text = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    is_number = pl.Series(
        [isinstance(value, float | Decimal) for value in values], dtype=pl.Boolean
    )
    return pl.select(
        pl.when(is_number).then(format_typed_numbers(pl.lit(text), decimal)).otherwise(text)
    ).to_series()


def _make_unsupported_column(row_count: int) -> pl.Series:
    """Return a placeholder of lists, which is an error only if an option names it."""
    return pl.repeat([0], row_count, eager=True)


def _convert_nested(values: list[Any], types: frozenset[type], decimal: str | None) -> pl.Series:
    keys = dict.fromkeys(key for value in values if isinstance(value, Mapping) for key in value)
    if types != {dict} or not keys:
        return _make_unsupported_column(len(values))
    fields = {
        str(key): _convert_objects([(value or {}).get(key) for value in values], decimal)
        for key in keys
    }
    return pl.DataFrame(fields).to_struct()
