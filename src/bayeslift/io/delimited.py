"""The reader of CSV and other delimited text."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from bayeslift.errors import InputError
from bayeslift.formatting import format_count
from bayeslift.io.cells import (
    EXAMPLE_COUNT,
    HEADER_SEARCH_ROW_COUNT,
    TOTAL_LABEL,
    ReadOptions,
    find_header_index,
    infer_types,
    remove_non_data_rows,
)
from bayeslift.io.fields import wrap_polars
from bayeslift.io.table import InputTable
from bayeslift.io.text import Text

_SEPARATORS = ",;\t|"
_HEAD_BYTE_COUNT = 1_000_000
_MAX_FIELD_LENGTH = 2**31 - 1
_QUOTE = ord('"')


def read_delimited(text: Text, label: str, options: ReadOptions) -> InputTable:
    """Return the rows under the header of delimited text.

    Raises:
        InputError: If a row has more values than the header has names.
    """
    csv.field_size_limit(_MAX_FIELD_LENGTH)  # the default refuses a cell that holds a long document
    separator = _detect_separator(_read_head_lines(text)[: 2 * HEADER_SEARCH_ROW_COUNT], options)
    has_quotes = text.content.find(b'"') >= 0
    if has_quotes and not _has_balanced_quotes(text, separator):
        text = Text(_requote_fields(bytes(text.content), separator))
    head = _split_rows(_read_head_lines(text), separator)
    header_index = find_header_index(head[:HEADER_SEARCH_ROW_COUNT], options)
    names = [cell.strip() for cell in head[header_index]]

    # Surplus columns take trailing separators, and the label that some exports add to a total.
    width = max(len(names) + 1, *map(len, head[header_index:]))
    keys = [str(index) for index in range(len(names))]
    surplus_keys = [str(index) for index in range(len(names), width)]

    def scan_cells(dtypes: Mapping[str, pl.DataType]) -> pl.LazyFrame:
        return pl.scan_csv(
            text.source,
            glob=False,
            has_header=False,
            separator=separator,
            quote_char='"' if has_quotes else None,
            skip_rows=header_index + 1,
            schema={key: dtypes.get(key, pl.String) for key in (*keys, *surplus_keys)},
            ignore_errors=bool(dtypes),
            missing_columns="insert",
            truncate_ragged_lines=False,
            raise_if_empty=False,
            encoding="utf8" if text.is_ascii else "utf8-lossy",
        )

    def scan_rows(dtypes: Mapping[str, pl.DataType]) -> pl.LazyFrame:
        has_surplus = pl.any_horizontal(pl.col(surplus_keys).is_not_null())
        return scan_cells(dtypes).select(*keys, has_surplus=has_surplus)

    cells = [
        [cell or None for cell in (row + [""] * width)[: len(keys)]]
        for row in head[header_index + 1 :]
    ]
    examples = pl.DataFrame(cells, dict.fromkeys(keys, pl.String), orient="row")
    try:
        frame = infer_types(scan_rows({}), names, options, examples, scan_rows)
    except pl.exceptions.ComputeError:
        _check_row_lengths(text, label, separator, header_index)  # Polars does not name the line
        raise

    notes: tuple[str, ...] = ()
    if frame.select(pl.col("has_surplus").sum()).collect().item():
        surplus = pl.concat_str(surplus_keys, ignore_nulls=True).str.strip_chars()
        rows = (
            scan_cells({}).select(surplus=surplus).with_row_index().filter(pl.col("surplus") != "")
        )
        overlong_rows = rows.collect()
        if not overlong_rows["surplus"].str.contains(TOTAL_LABEL).all():
            _check_row_lengths(text, label, separator, header_index)
        if len(overlong_rows):
            is_total = pl.col("index").is_in(overlong_rows["index"].implode())
            frame = frame.with_row_index().remove(is_total)
            noun = f"{overlong_rows['surplus'][0]!r} row"
            notes = (f"{format_count(len(overlong_rows), noun)} of {label} left out.",)
    frame, footer_notes = remove_non_data_rows(frame.select(keys), label)
    return replace(
        wrap_polars(frame, label, names),
        notes=notes + footer_notes,
        default_decimal="." if separator == "," else None,
    )


def _check_row_lengths(text: Text, label: str, separator: str, header_index: int) -> None:
    """Raise `InputError` for the first row with more values than the header has names."""
    lines = io.TextIOWrapper(io.BytesIO(text.content), "utf-8", "replace", newline="")
    reader = csv.reader(lines, delimiter=separator)
    width = len(next(islice(reader, header_index, None)))
    for row in reader:
        surplus = "".join(row[width:]).strip()
        if surplus and not re.match(TOTAL_LABEL, surplus):
            raise InputError(
                f"Line {reader.line_num:,} of {label} has more values than the header has names. "
                f"Put quotes around any value that contains {separator!r}."
            ) from None


def _read_head_lines(text: Text) -> list[str]:
    head = text.content[:_HEAD_BYTE_COUNT].decode("utf-8-sig", "replace")
    return list(islice(io.StringIO(head), EXAMPLE_COUNT))


def _split_rows(lines: list[str], separator: str) -> list[list[str]]:
    return list(csv.reader((line.replace("\r", "") for line in lines), delimiter=separator))


def _detect_separator(lines: list[str], options: ReadOptions) -> str:
    """Return the separator under which a row has the named columns, or else the likeliest one."""
    candidates = [separator for separator in _SEPARATORS if any(separator in x for x in lines)]
    named_counts = {
        separator: max(map(options.count_named_columns, _split_rows(lines, separator)))
        for separator in candidates
    }
    best = [c for c in candidates if named_counts[c] == max(named_counts.values())]
    if len(best) < 2:
        return best[0] if best else ","
    from clevercsv import Detector

    dialect = Detector().detect("".join(lines), delimiters=best)
    return (dialect and dialect.delimiter) or best[0]


def _has_balanced_quotes(text: Text, separator: str) -> bool:
    """Return whether every quote opens a field, closes one or is doubled, as in RFC 4180."""
    is_boundary = np.zeros(256, dtype=bool)
    is_boundary[list(f'{separator}\r\n"'.encode())] = True
    content = np.frombuffer(text.content, np.uint8)
    content = content[3:] if text.content[:3] == b"\xef\xbb\xbf" else content
    quote_count = 0
    for start in range(0, len(content), _HEAD_BYTE_COUNT):
        indexes = start + np.flatnonzero(content[start : start + _HEAD_BYTE_COUNT] == _QUOTE)
        # At either end of the content, clipping selects the quote itself, which is a boundary.
        before_opening = content.take(indexes[quote_count % 2 :: 2] - 1, mode="clip")
        after_closing = content.take(indexes[1 - quote_count % 2 :: 2] + 1, mode="clip")
        if not (is_boundary[before_opening].all() and is_boundary[after_closing].all()):
            return False
        quote_count += len(indexes)
    return quote_count % 2 == 0


def _requote_fields(content: bytes, separator: str) -> bytes:
    """Return `content` in RFC 4180, where a quote that encloses no whole field is literal."""
    boundary = re.escape(separator).encode() + rb"\r\n"
    field = re.compile(
        rb'(?<![^%b])(?: *("(?:[^"]|"")*+") *(?![^%b])|([^%b"]*+"[^%b]*))' % ((boundary,) * 4)
    )
    return field.sub(
        lambda match: match[1] or b'"%b"' % match[2].replace(b'"', b'""'),
        content.removeprefix(b"\xef\xbb\xbf"),
    )
