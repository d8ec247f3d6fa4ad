"""The labels of groups and the ids of units, so that they are equal however they are stored."""

import math
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import narwhals as nw
import polars as pl

from bayeslift.errors import InputError
from bayeslift.io.engines import Frame, collect
from bayeslift.io.table import NULL_WORDS, Column, InputTable, build_text
from bayeslift.messages import Option

NULL_LABELS = ("", "(not set)", "NULL", "NaN", r"\N", "#N/A", "<NA>")  # "NA" can be a name

_HASH_BUCKET_COUNT = 1_000_003  # prime, so that every bit of a hash affects its bucket
_MAX_EXACT_INTEGER = 2.0**63
# The text that `build_id` changes. Anchored at one end, each pattern reads few characters.
_IRREGULAR_ID_PATTERNS = (
    rf"(?i)^(\s|({'|'.join(map(pl.escape_regex, NULL_WORDS))})$)",
    r"(\s|\.0)$",
    "@",
)


def normalize_labels(series: pl.Series) -> pl.Series:
    """Return collected group keys as text that does not depend on the format or engine.

    Whitespace is trimmed, the number 1.0 is "1", booleans are "True" and "False", and an empty
    text, NaN or an exported null such as `(not set)` is null.
    """
    return pl.Series(series.name, list_labels(series), dtype=pl.String)


def list_labels(series: pl.Series) -> list[str | None]:
    """Return `normalize_labels` as a list."""
    if series.dtype == pl.Float32:
        series = series.cast(pl.String).cast(pl.Float64)
    values = series.to_list()
    labels = {value: format_label(value) for value in set(values)}
    return list(map(labels.get, values))


def format_label(value: object) -> str | None:
    """Return one value as `normalize_labels` does."""
    if value is None or value != value:
        return None
    if isinstance(value, float | Decimal):
        value = int(value) if math.isfinite(value) and value == int(value) else float(value)
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    if text.lower() in ("true", "false"):
        return text.capitalize()
    return None if text in NULL_LABELS else text.removesuffix(" 00:00:00")


def build_id(table: InputTable, column: Column) -> nw.Expr:
    """Return `column` as ids to group by, with null for a blank id.

    Text is trimmed and loses a closing ".0". An email address is in lower case.
    """
    value, dtype = nw.col(column.key), table.get_dtype(column)
    if column.type == "text":
        text = build_text(column).str.strip_chars().str.replace_all(r"\.0$", "")
        lower = text.str.to_lowercase()
        is_address = text.str.contains("@", literal=True)
        return nw.when(is_address).then(lower).when(~lower.is_in(NULL_WORDS)).then(text)
    if dtype.is_float():  # as pandas stores integers among which one is missing
        return nw.when(value <= math.inf).then(value)
    if dtype.is_decimal() or (dtype in (nw.UInt64, nw.Int128) and not table.is_local):
        # Drivers and query builders narrow these types to 64 signed bits or to floats.
        return build_text(column).str.replace_all(r"\.0*$", "")
    return value


def build_key_id(table: InputTable, column: Column) -> nw.Expr:
    """Return `build_id` for a column that several passes read.

    One search shows that no text id needs a change in less time than one pass takes to change it.
    """
    if column.type != "text" or not table.is_local:
        return build_id(table, column)
    text = build_text(column)
    matches = (text.str.contains(pattern) for pattern in _IRREGULAR_ID_PATTERNS)
    is_irregular = nw.any_horizontal(*matches, ignore_nulls=True)
    return (
        build_id(table, column) if collect(table.frame.select(is_irregular.any())).item() else text
    )


def build_join_ids(sides: Sequence[tuple[InputTable, Column]]) -> list[nw.Expr]:
    """Return the ids of each table's column in one type, in which 7 equals "7" and 7.0."""
    ids = [build_key_id(table, column) for table, column in sides]
    dtypes = [table.get_dtype(column) for table, column in sides]
    types = {column.type for _, column in sides}
    if len(types) == 1 and all(dtype == dtypes[0] for dtype in dtypes):
        return ids
    if all(dtype.is_signed_integer() and dtype != nw.Int128 for dtype in dtypes):
        return [side.cast(nw.Int64) for side in ids]
    ids = list(map(_format_ids, ids, dtypes))
    if "opaque" in types:  # a UUID has hyphens as text, and none as binary
        return [side.str.to_lowercase().str.replace_all("-", "", literal=True) for side in ids]
    return ids


def _format_ids(ids: nw.Expr, dtype: nw.dtypes.DType) -> nw.Expr:
    if not dtype.is_float():
        return ids.cast(nw.String)
    is_integer = (ids == ids.floor()) & (ids.abs() < _MAX_EXACT_INTEGER)
    integers = nw.when(is_integer).then(ids).cast(nw.Int64).cast(nw.String)
    return nw.coalesce(integers, ids.cast(nw.String))


def sample_by_hash(table: InputTable, column: Column, fraction: float) -> Frame:
    """Return all rows of about `fraction` of the values of `column`, whatever their order."""
    if fraction >= 1:
        return table.frame
    frame, implementation = table.frame.to_native(), table.frame.implementation
    bucket_count = math.ceil(fraction * _HASH_BUCKET_COUNT)
    if implementation.is_polars():
        value = pl.col(column.key)
        # The hash of a categorical is that of its code, which depends on the order of rows.
        value = value.cast(pl.String) if column.type == "text" else value
        sample = frame.filter(value.hash() < int(fraction * 2**64))
    elif implementation.is_duckdb():
        sample = frame.filter(f"hash({column.key}) % {_HASH_BUCKET_COUNT} < {bucket_count}")
    elif implementation.is_spark_like():
        sample = frame.filter(
            f"pmod(xxhash64({column.key}), {_HASH_BUCKET_COUNT}) < {bucket_count}"
        )
    else:
        hashes = frame[column.key].cast("string").hash()
        if not frame.get_backend().has_operation(type(hashes.op())):
            return table.frame
        sample = frame.filter((hashes % _HASH_BUCKET_COUNT).abs() < bucket_count)
    sampled: Frame = nw.from_native(sample)
    return sampled


def add_hash_bucket(frame: Frame, key: str | None, bucket_count: int) -> Frame:
    """Return `frame` with `bucket`: a hash of column `key`, or else of the row's position.

    The buckets differ between engines, so they can serve a simulation but never a result.

    Raises:
        InputError: If the engine cannot hash the rows.
    """
    native, implementation = frame.to_native(), frame.implementation
    if implementation.is_polars():
        value = pl.col(key) if key else pl.int_range(pl.len())
        native = native.with_columns(bucket=(value.hash() % bucket_count).cast(pl.Int32))
    elif implementation.is_duckdb():
        bucket = f"hash({key or 'row_number() OVER ()'}) % {bucket_count}"
        native = native.project(f"*, CAST({bucket} AS INTEGER) AS bucket")
    elif implementation.is_spark_like():
        bucket = f"pmod(xxhash64({key or 'monotonically_increasing_id()'}), {bucket_count})"
        native = native.selectExpr("*", f"CAST({bucket} AS INT) AS bucket")
    else:
        hashes = native[key].cast("string").hash() if key else None
        if hashes is None or not native.get_backend().has_operation(type(hashes.op())):
            raise InputError(
                "Re-randomising in a database requires a hash function, and an id as ",
                Option("unit"),
                ". Export the rows to a file instead.",
            )
        native = native.mutate(bucket=(hashes % bucket_count).abs().cast("int32"))
    bucketed: Frame = nw.from_native(native)
    return bucketed
