"""What the readers of text cells share: the header row, footer rows, and lossless typing."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

import polars as pl

from bayeslift.formatting import format_count
from bayeslift.io.numbers import AMBIGUOUS_NUMBER
from bayeslift.io.table import NULL_WORDS, fold_name

HEADER_SEARCH_ROW_COUNT = 50
TOTAL_LABEL = r"(?i)^\s*(grand |overall )?(totals?|sum|summe|gesamt) ?:?\s*$"

EXAMPLE_COUNT = 1_000
_MAX_FOOTNOTE_ROW_COUNT = 3
_MAX_TOTAL_ROW_COUNT = 12
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FLOAT = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_FRACTION = re.compile(r"^[^.]*\.?([0-9]*).*")
_FIXED_FRACTIONS = {0: "", 3: ".%3f", 6: ".%6f", 9: ".%9f"}
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_ISO_TIMESTAMP = re.compile(
    _ISO_DATE.pattern + r"([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z| UTC|[+-]\d\d:?\d\d)?$"
)


class ReadOptions(NamedTuple):
    """What a reader needs to know about the analysis. Names are folded by `fold_name`.

    Attributes:
        column_names: Every column that the spec names. They locate the header row and the sheet.
        label_names: The columns in which 1.10 differs from 1.1, and 007 from 7.
        decimal: The stated decimal mark.
        has_date_format: Whether the spec states how dates are written.
        sheet: The stated sheet.
        has_variant_column: Whether the spec names a variant column.
        spill_directory: Where parsed text files are kept, if they are too large for memory.
    """

    column_names: frozenset[str] = frozenset()
    label_names: frozenset[str] = frozenset()
    decimal: str | None = None
    has_date_format: bool = False
    sheet: str | None = None
    has_variant_column: bool = False
    spill_directory: Path | None = None

    def count_named_columns(self, names: Iterable[str]) -> int:
        """Return how many of `column_names` are among `names`."""
        return len(self.column_names & set(map(fold_name, names)))


def find_header_index(rows: Sequence[Sequence[str]], options: ReadOptions) -> int:
    """Return the first row that has the most named columns, and among those the most cells."""
    scores = [
        (options.count_named_columns(row), sum(bool(cell.strip()) for cell in row)) for row in rows
    ]
    if not max(scores)[0]:  # one data row may be wider than the header
        widest = max(scores)[1]
        return next(
            i for i, (_, width) in enumerate(scores) if width >= max(widest - 1, min(widest, 2))
        )
    return scores.index(max(scores))


def remove_non_data_rows(cells: pl.LazyFrame, label: str) -> tuple[pl.LazyFrame, tuple[str, ...]]:
    """Return `cells` without empty rows and a footer of totals, and a note on the latter."""
    schema = cells.collect_schema()
    text_keys = [key for key, dtype in schema.items() if dtype == pl.String]
    typed_keys = [key for key in schema if key not in text_keys]
    may_be_empty = [pl.col(key).is_null() for key in typed_keys]
    if not typed_keys or cells.select(pl.all_horizontal(may_be_empty).any()).collect().item():
        is_blank = [~pl.col(key).str.contains(r"\S").fill_null(False) for key in text_keys]
        is_empty = pl.all_horizontal(*may_be_empty, *is_blank)
        if cells.select(is_empty.any()).collect().item():
            cells = cells.remove(is_empty)

    tail = cells.tail(_MAX_TOTAL_ROW_COUNT + _MAX_FOOTNOTE_ROW_COUNT).collect()
    first_cell = pl.coalesce(
        pl.col(key).cast(pl.String).str.strip_chars().replace("", None) for key in schema
    )
    is_total = first_cell.str.contains(TOTAL_LABEL)
    indexes = tail.select(is_total.arg_true()).to_series()
    if indexes.is_empty() or indexes[-1] < len(tail) - 1 - _MAX_FOOTNOTE_ROW_COUNT:
        return cells, ()
    # A label that also occurs above the footer is a value of its column.
    is_contiguous = indexes[-1] - indexes[0] == len(indexes) - 1
    if not is_contiguous or cells.select(is_total.sum()).collect().item() > len(indexes):
        return cells, ()
    noun = f"closing {tail.select(first_cell).item(indexes[-1], 0)!r} row"
    return cells.remove(is_total), (f"{format_count(len(indexes), noun)} of {label} left out.",)


def infer_types(
    frame: pl.LazyFrame,
    names: Sequence[str],
    options: ReadOptions,
    head: pl.DataFrame | None = None,
    scan_typed: Callable[[Mapping[str, pl.DataType]], pl.LazyFrame] | None = None,
) -> pl.LazyFrame:
    """Parse and cache a text file, with a type for each column of plain numbers, booleans or times.

    The types only save time. Examples propose a type, which is kept if every value converts, to
    the value that `parse_numbers` or `detect_time` would give.

    Args:
        frame: The rows, as text.
        names: The names of its first columns.
        options: They tell which columns are labels.
        head: The first rows, if the reader has them.
        scan_typed: Returns `frame` with some columns parsed by the reader itself, which is faster.
            A value that does not parse is null, so it suits only columns without nulls.
    """
    head = frame.head(EXAMPLE_COUNT).collect() if head is None else head
    label_keys = {
        key
        for key, name in zip(head.columns, names, strict=False)
        if fold_name(name) in options.label_names
    }
    examples = _list_examples(head)

    def propose_conversions(keys: Iterable[str]) -> dict[str, _Conversion]:
        proposals = {k: _propose_conversion(k, examples[k], options, k in label_keys) for k in keys}
        return {key: conversion for key, conversion in proposals.items() if conversion}

    conversions = propose_conversions(examples)
    source, checked = frame, conversions
    if scan_typed:
        dtypes = {
            key: conversion.dtype for key, conversion in conversions.items() if conversion.dtype
        }
        source = scan_typed(dtypes)
        checked = conversions | {key: _make_parsed_conversion(key, dtypes[key]) for key in dtypes}
    rows = _cache_rows(_apply_conversions(source, checked), options)

    if lossy_keys := _find_lossy_keys(rows, checked):  # the lost values may fit a wider type
        texts = _cache_rows(frame.select(lossy_keys), options)
        for key in lossy_keys:
            lost_values = texts.filter(conversions[key].is_lost).select(key).head(EXAMPLE_COUNT)
            examples[key] += lost_values.collect().to_series().to_list()
        conversions = propose_conversions(lossy_keys)
        still_lossy_keys = _find_lossy_keys(_apply_conversions(texts, conversions), conversions)
        values = [
            conversion.value
            for key, conversion in conversions.items()
            if key not in still_lossy_keys
        ]
        repaired = _cache_rows(texts.with_columns(values), options)
        rows = pl.concat([rows.drop(lossy_keys), repaired], how="horizontal")
    return rows.select(frame.collect_schema().names())


def infer_timestamps(
    frame: pl.LazyFrame, head: pl.DataFrame, options: ReadOptions
) -> dict[str, pl.Expr]:
    """Return the timestamps of each text column that is wholly in one ISO 8601 form, by key."""
    examples = _list_examples(head)
    proposals = {key: _propose_timestamp(key, examples[key], options) for key in examples}
    conversions = {key: conversion for key, conversion in proposals.items() if conversion}
    lossy_keys = _find_lossy_keys(_apply_conversions(frame, conversions), conversions)
    return {
        key: conversion.value for key, conversion in conversions.items() if key not in lossy_keys
    }


class _Conversion(NamedTuple):
    """A text column in another type, the rows that lose their value, and any type for a reader."""

    value: pl.Expr
    is_lost: pl.Expr
    dtype: pl.DataType | None = None


def _list_examples(head: pl.DataFrame) -> dict[str, list[str | None]]:
    """Return the first values of each text column."""
    return {
        series.name: series.head(EXAMPLE_COUNT).to_list()
        for series in head
        if series.dtype == pl.String
    }


def _make_parsed_conversion(key: str, dtype: pl.DataType) -> _Conversion:
    value = pl.col(key)
    if dtype == pl.Date:  # the reader accepts a year of two digits
        return _Conversion(value, (value < date(1000, 1, 1)).fill_null(True))
    return _Conversion(value, value.is_null())


def _apply_conversions(frame: pl.LazyFrame, conversions: Mapping[str, _Conversion]) -> pl.LazyFrame:
    flags = {f"{key} lost": conversion.is_lost for key, conversion in conversions.items()}
    return frame.with_columns((conversion.value for conversion in conversions.values()), **flags)


def _find_lossy_keys(converted: pl.LazyFrame, keys: Collection[str]) -> list[str]:
    if not keys:
        return []
    counts = converted.select(pl.col(f"{key} lost").sum().alias(key) for key in keys).collect()
    return [series.name for series in counts if series.item()]


def _cache_rows(frame: pl.LazyFrame, options: ReadOptions) -> pl.LazyFrame:
    if options.spill_directory is None:
        return frame.collect(engine="streaming").lazy()
    path = options.spill_directory / f"{os.urandom(8).hex()}.parquet"
    frame.sink_parquet(path, compression="lz4", statistics=False)
    return pl.scan_parquet(path, glob=False)


def _propose_timestamp(
    key: str, examples: Sequence[str | None], options: ReadOptions
) -> _Conversion | None:
    match = _ISO_TIMESTAMP.match(next(filter(None, examples), ""))
    if options.has_date_format or not match:
        return None
    zone, text = match[2] or "", pl.col(key)
    digit_count, *others = {len(_FRACTION.sub(r"\1", value)) for value in filter(None, examples)}
    # Polars parses a format of fixed width 6 times as fast.
    fraction = "%.f" if others else _FIXED_FRACTIONS.get(digit_count, "%.f")
    time_format = f"%F{match[1]}%T{fraction}{'%#z' if zone[:1] in ('+', '-') else zone}"
    value = text.str.to_datetime(time_format, time_unit="us", strict=False, cache=False)
    return _Conversion(value.cast(pl.Datetime("us")), value.is_null() & text.is_not_null())


def _propose_conversion(
    key: str, examples: Sequence[str | None], options: ReadOptions, is_label: bool
) -> _Conversion | None:
    text, values = pl.col(key), {value for value in examples if value is not None}
    null_words = {value for value in values if value.lower() in NULL_WORDS}
    values -= null_words
    if not values or (is_label and null_words):
        return None
    has_value = ~text.is_in(null_words) if null_words else text.is_not_null()
    if all(value.lower() in ("true", "false") for value in values):
        is_true = text.is_in(["true", "True", "TRUE"])
        is_boolean = is_true | text.is_in(["false", "False", "FALSE"])
        return _Conversion(pl.when(is_boolean).then(is_true), ~is_boolean & has_value)
    dtype: pl.DataType
    if all(map(_ISO_DATE.fullmatch, values)) and not options.has_date_format:
        dtype = pl.Date()
    elif all(map(_INTEGER.fullmatch, values)):
        dtype = pl.Int8() if not is_label and values == {"0", "1"} else pl.Int64()
    elif _proves_decimal_point(values) and not is_label and options.decimal != ",":
        dtype = pl.Float64()
    else:
        return _propose_timestamp(key, examples, options)
    if dtype == pl.Date:
        value = text.str.to_date("%F", strict=False)
        is_lost = (value < date(1000, 1, 1)).fill_null(has_value)
    else:
        value = text.cast(dtype, strict=False)
        is_lost = value.is_null() & has_value
    if is_label and dtype.is_integer():
        return _Conversion(value, is_lost | ((text < "1") & (text != "0")))  # a sign or a 0 leads
    return _Conversion(value, is_lost, None if null_words or None in examples else dtype)


def _proves_decimal_point(values: Collection[str]) -> bool:
    return all(map(_FLOAT.fullmatch, values)) and any(
        "." in value and not re.match(AMBIGUOUS_NUMBER, value) for value in values
    )
