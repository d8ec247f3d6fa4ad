"""Any source of rows, opened as a table of data and tables of events."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import narwhals as nw
import polars as pl

from bayeslift.errors import InputError
from bayeslift.files import is_url
from bayeslift.formatting import format_count
from bayeslift.io.cells import ReadOptions, infer_timestamps
from bayeslift.io.concatenation import (
    add_constant_column,
    check_same_engine,
    concatenate_tables,
    concatenate_variants,
    index_columns,
    remove_common_prefix,
    split_wide_table,
)
from bayeslift.io.engines import translate_data_errors
from bayeslift.io.files import read_file
from bayeslift.io.frames import wrap_frame
from bayeslift.io.objects import wrap_columns
from bayeslift.io.paths import check_file_set, expand_path, list_input_paths, parse_partition_values
from bayeslift.io.table import InputTable, fold_name
from bayeslift.messages import Option
from bayeslift.spec.source import SourceSpec
from bayeslift.spec.table import TableSpec

_MAX_CACHED_BYTE_COUNT = 1_000_000_000  # of text files, which take about as much once parsed


class SourceTables(NamedTuple):
    """The main table, and the tables of events, all on one engine."""

    data: InputTable
    events: tuple[InputTable, ...] = ()


@contextmanager
def open_tables(
    source: SourceSpec,
    table_spec: TableSpec,
    column_names: Sequence[str] = (),
    label_names: Sequence[str] = (),
) -> Iterator[SourceTables]:
    """Open the tables of `source`. They can be queried until the context exits.

    Args:
        source: The files, frames or database tables.
        table_spec: The columns' roles, and how text is parsed.
        column_names: The columns of numbers that the metrics read. With those of `table_spec`,
            they locate the header row, the sheet, and each variant's columns in a wide table.
        label_names: Further columns whose text is compared, so that 1.10 differs from 1.1.

    Raises:
        InputError: If a source cannot be read.
    """
    options = _build_read_options(source, table_spec, column_names, label_names)
    with ExitStack() as stack:
        if len(source.data) == 1 and is_url(source.data[0]):
            from bayeslift.io.databases import open_database

            if not all(isinstance(name, str) and not is_url(name) for name in source.events):
                raise InputError("With a database URL, ", Option("events"), " names its tables.")
            names = [source.table, *map(str, source.events)]
            database = open_database(str(source.data[0]), names, table_spec.decimal)
            data, *events = stack.enter_context(database)
        elif source.table is not None:
            raise InputError(
                Option("table"), " is for a database URL. A sheet is ", Option("sheet"), "."
            )
        else:
            paths = filter(Path.is_file, list_input_paths(source))
            if sum(path.stat().st_size for path in paths) > _MAX_CACHED_BYTE_COUNT:
                directory = stack.enter_context(TemporaryDirectory(prefix="bayeslift-"))
                options = options._replace(spill_directory=Path(directory))
            data = _open_data(source.data, options)
            events = [
                concatenate_tables([table for _, table in _open_parts([e], options)], options)
                for e in source.events
            ]
        if not (options.has_variant_column or data.variant_column):
            number_names = dict.fromkeys(filter(None, [table_spec.visitors, *column_names]))
            if variants := split_wide_table(data, list(number_names)):
                data = concatenate_variants(variants, options)
        check_same_engine([data, *events])
        groups: dict[frozenset[object], list[InputTable]] = {}
        for table in events:
            groups.setdefault(frozenset(index_columns(table)), []).append(table)
        tables = [data, *(concatenate_tables(group, options) for group in groups.values())]
        data, *events = [_convert_timestamps(table, options) for table in tables]
        if data.is_local and data.head.is_empty():
            raise InputError(f"There are no rows in {data.label}.")
        yield SourceTables(data, tuple(events))


def _build_read_options(
    source: SourceSpec, spec: TableSpec, column_names: Sequence[str], label_names: Sequence[str]
) -> ReadOptions:
    labels = [spec.variant, spec.unit, spec.cluster, spec.experiment, *spec.by, *label_names]
    labels += [condition.column for condition in spec.where]
    others = [spec.time or None, spec.event_time, spec.visitors, *column_names]
    return ReadOptions(
        column_names=frozenset(fold_name(name) for name in [*labels, *others] if name),
        label_names=frozenset(fold_name(name) for name in labels if name),
        decimal=spec.decimal,
        has_date_format=spec.date_format is not None,
        sheet=source.sheet,
        has_variant_column=spec.variant is not None,
    )


def _open_data(sources: Sequence[object], options: ReadOptions) -> InputTable:
    parts = _open_parts(sources, options)
    names, tables = [name for name, _ in parts], [table for _, table in parts]
    if options.has_variant_column or not 1 < len(set(names)) == len(names):
        return concatenate_tables(tables, options)
    if not any(isinstance(source, Mapping) for source in sources):
        names = remove_common_prefix(names)
    return concatenate_variants(dict(zip(names, tables, strict=True)), options)


def _open_parts(sources: Sequence[object], options: ReadOptions) -> list[tuple[str, InputTable]]:
    """Return each file, sheet or frame of `sources`, with the name that it has as a variant."""
    if not sources:
        raise InputError("There is no data. Give a file, a data frame or a database URL.")
    if any(map(is_url, sources)):  # it is not quoted, since it may hold a password
        raise InputError(
            "A database URL must be the only source. ", Option("events"), " then names its tables."
        )
    names = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    parts = _open_files(names, options)
    for source in sources:
        if isinstance(source, list | tuple):
            parts += _open_parts(source, options)
        elif isinstance(source, Mapping) and source and all(map(_is_column, source.values())):
            parts.append(("", wrap_columns(source.items(), "the table", options.decimal)))
        elif isinstance(source, Mapping) and source:
            for name, element in source.items():
                tables = [table for _, table in _open_parts([element], options)]
                parts.append((str(name), concatenate_tables(tables, options)))
        elif not isinstance(source, str | os.PathLike):
            parts.append(("", wrap_frame(source, "the table", options.decimal)))
    return parts


def _is_column(values: object) -> bool:
    is_sequence = isinstance(values, list | tuple | range)
    return is_sequence or isinstance(values, pl.Series) or getattr(values, "ndim", 0) == 1


def _open_files(names: Sequence[str], options: ReadOptions) -> list[tuple[str, InputTable]]:
    file_sets = [expand_path(name) for name in names]
    roots = list({files.root for files in file_sets})
    parts = []
    opened_paths: set[Path] = set()  # overlapping globs or a link must not count rows twice
    for name, files in zip(names, file_sets, strict=True):
        with translate_data_errors(repr(name)):
            check_file_set(files, name)
        notes = []
        if files.skipped_paths:
            count = format_count(len(files.skipped_paths), "file")
            notes.append(f"{count} in {name!r} without a data file's extension left out.")
        for path in files.paths:
            if (resolved_path := path.resolve()) in opened_paths:
                continue
            opened_paths.add(resolved_path)
            for part_name, table in read_file(path, options).items():
                for key, value in parse_partition_values(path, roots).items():
                    if table.find_column(key) is None:
                        table = add_constant_column(table, key, value)
                parts.append((part_name, replace(table, notes=(*table.notes, *notes))))
    return parts


def _convert_timestamps(table: InputTable, options: ReadOptions) -> InputTable:
    """Return `table` with timestamps for ISO 8601 text, which Polars parses 10 times as fast."""
    if not (table.is_local and any(column.type == "text" for column in table.columns)):
        return table
    frame = table.frame.to_native()
    with translate_data_errors(table.label):
        values = infer_timestamps(frame, table.head, options)
    if not values:
        return table
    columns = tuple(c._replace(type="datetime") if c.key in values else c for c in table.columns)
    return replace(table, frame=nw.from_native(frame.with_columns(**values)), columns=columns)
