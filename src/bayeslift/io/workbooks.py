"""The reader of Excel workbooks."""

from dataclasses import replace
from typing import Any

import polars as pl

from bayeslift.errors import Choice, ClarificationRequest, InputError, make_unknown_name_error
from bayeslift.io.cells import (
    HEADER_SEARCH_ROW_COUNT,
    ReadOptions,
    find_header_index,
    infer_types,
    remove_non_data_rows,
)
from bayeslift.io.engines import make_read_error
from bayeslift.io.fields import wrap_polars
from bayeslift.io.numbers import format_typed_numbers
from bayeslift.io.table import InputTable, find_name_index
from bayeslift.messages import Option

_MAX_CHOICE_COUNT = 4


def read_workbook(content: bytes, label: str, options: ReadOptions) -> dict[str, InputTable]:
    """Return the stated sheet, or else the visible sheets that have the most named columns."""
    import fastexcel

    try:
        workbook = fastexcel.read_excel(content)
        names = workbook.sheet_names
        if options.sheet is not None:
            if (index := find_name_index(options.sheet, names, "sheet")) is None:
                raise make_unknown_name_error("sheet", options.sheet, names)
            names = [names[index]]
        sheets = {name: _read_sheet(workbook, name, options) for name in names}
    except fastexcel.FastExcelError as error:
        raise make_read_error(label, error) from None
    tables = {name: table for name, table in sheets.items() if table is not None}
    if not tables:
        raise InputError(f"Could not read {label}: it is empty.")
    counts = {name: options.count_named_columns(table.names) for name, table in tables.items()}
    best_names = [name for name, count in counts.items() if count == max(counts.values())]
    if not counts[best_names[0]]:
        best_names = best_names[:1]
    if len(best_names) > 1 and options.has_variant_column:
        raise ClarificationRequest(
            f"The sheets {best_names[0]!r} and {best_names[1]!r} of {label} both have the named "
            "columns. Choose one, or omit ",
            Option("variant"),
            " if each sheet is a variant.",
            choices=[
                Choice.from_options(f"Read the sheet {name!r}", Option("sheet", name))
                for name in best_names[:_MAX_CHOICE_COUNT]
            ],
        )
    return {name: tables[name] for name in best_names}


def _read_sheet(workbook: Any, name: str, options: ReadOptions) -> InputTable | None:
    """Return a sheet's table, or None if the sheet is empty, or hidden and not stated."""
    sheet = workbook.load_sheet(name, header_row=None, dtypes="string")
    cells: pl.DataFrame = sheet.to_polars()
    if cells.is_empty() or (sheet.visible != "visible" and options.sheet is None):
        return None
    head = cells.head(HEADER_SEARCH_ROW_COUNT).fill_null("").rows()
    header_index = find_header_index(head, options)
    names = [cell.strip() for cell in head[header_index]]

    # As text, a numeric cell is rounded to 9 decimals and looks like a text cell.
    keys = [s.name for s in cells if s.str.contains(r"^-?[0-9]+\.[0-9]{3,}$").any()]
    if keys:
        numbers, flags = (
            workbook.load_sheet(name, header_row=None, dtypes=dtype).to_polars()
            for dtype in ("float", "boolean")  # only a text cell has no boolean value
        )
        cells = cells.with_columns(
            pl.when(flags[key].is_not_null() & (numbers[key] % 1 != 0))
            .then(format_typed_numbers(pl.lit(numbers[key]).cast(pl.String), options.decimal))
            .otherwise(key)
            .alias(key)
            for key in keys
        )
    label = f"the sheet {name!r}"
    frame, notes = remove_non_data_rows(cells.slice(header_index + 1).lazy(), label)
    frame = infer_types(frame, names, options)
    return replace(wrap_polars(frame, label, names), notes=notes)
