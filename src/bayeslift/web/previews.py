"""The first rows and the distinct values of uploaded files, from which forms offer choices."""

from collections.abc import Sequence
from typing import NamedTuple

import narwhals as nw

from bayeslift.errors import InputError
from bayeslift.inspection import names
from bayeslift.io import Column, Frame, InputTable, build_text, collect_all, open_tables
from bayeslift.spec import SourceSpec, TableSpec

MAX_VALUE_COUNT = 50

_ROW_COUNT = 5
_MAX_CELL_LENGTH = 60
_LABEL_TYPES = ("text", "boolean", "integer")


class ColumnPreview(NamedTuple):
    """A column. `values` has its distinct values over the whole file, or none if they are many."""

    name: str
    is_text: bool
    values: tuple[str, ...]


class FilePreview(NamedTuple):
    """One file. If it cannot be read without options, `error` says why, and it has no column."""

    name: str
    columns: tuple[ColumnPreview, ...] = ()
    rows: Sequence[Sequence[str]] = ()
    row_count: int = 0
    error: str | None = None

    @property
    def column_names(self) -> frozenset[str]:
        """The names of the columns, in no order."""
        return frozenset(column.name for column in self.columns)


def build_previews(file_names: Sequence[str], sheet: str | None) -> list[FilePreview]:
    """Return a preview of each of these files of the working directory."""
    previews = []
    for name in file_names:
        try:
            with open_tables(SourceSpec(data=(name,), sheet=sheet), TableSpec()) as tables:
                previews.append(_build_preview(name, tables.data))
        except InputError as error:
            previews.append(FilePreview(name, error=error.message))
    return previews


def suggest_values(previews: Sequence[FilePreview]) -> dict[str, list[str]]:
    """Return the initial values of a form. The user sees each of them before anything is run."""
    main = max(
        previews,
        key=lambda file: (bool(_list_variant_columns(file)), bool(_list_visitor_columns(file))),
    )
    events = [file.name for file in previews if file.column_names != main.column_names]
    candidates = {"variant": _list_variant_columns(main), "visitors": _list_visitor_columns(main)}
    values = {name: columns for name, columns in candidates.items() if len(columns) == 1}
    return values | ({"events": events} if events else {})


def _list_variant_columns(file: FilePreview) -> list[str]:
    return [
        column.name
        for column in file.columns
        if column.is_text
        and len(column.values) > 1
        and (names.find_control(column.values) or "false").casefold() != "false"
    ]


def _list_visitor_columns(file: FilePreview) -> list[str]:
    return [c.name for c in file.columns if names.matches_name(names.VISITOR_COUNT, c.name)]


def _build_preview(name: str, table: InputTable) -> FilePreview:
    columns = [
        column
        for column in table.columns
        if column.name and column.type != "unsupported" and column != table.variant_column
    ]
    if not columns:
        raise InputError(f"{name!r} has no column of numbers, dates or text.")
    head = table.head
    # A column with many values in the first rows has many in all, and needs no scan.
    label_columns = [
        column
        for column in columns
        if column.type in _LABEL_TYPES and head[column.key].n_unique() <= MAX_VALUE_COUNT
    ]
    counts, *distinct_frames = collect_all(
        [table.frame.select(nw.len()), *(_select_values(table, c) for c in label_columns)]
    )
    values = {
        column: tuple(sorted(filter(str.strip, frame.to_series()), key=_get_sort_key))
        for column, frame in zip(label_columns, distinct_frames, strict=True)
        if len(frame) <= MAX_VALUE_COUNT
    }
    rows = head.select(column.key for column in columns).head(_ROW_COUNT).rows()
    return FilePreview(
        name,
        tuple(ColumnPreview(c.name, c.type == "text", values.get(c, ())) for c in columns),
        [list(map(_format_cell, row)) for row in rows],
        counts.item(),
    )


def _select_values(table: InputTable, column: Column) -> Frame:
    distinct = table.frame.select(column.key).drop_nulls().unique()
    return distinct.head(MAX_VALUE_COUNT + 1).select(build_text(column))


def _get_sort_key(value: str) -> tuple[int, str]:
    return len(value) if value.isdigit() else 0, value.casefold()


def _format_cell(value: object) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= _MAX_CELL_LENGTH else text[:_MAX_CELL_LENGTH] + "…"
