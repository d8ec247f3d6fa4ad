"""Several tables as one: files of the same rows, or a table or set of columns for each variant."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import narwhals as nw
import polars as pl

from bayeslift.errors import InputError
from bayeslift.io.cells import ReadOptions
from bayeslift.io.numbers import format_typed_numbers
from bayeslift.io.table import Column, ColumnType, InputTable, build_text, fold_name
from bayeslift.messages import Option

_WIDER_TYPES: dict[frozenset[str], ColumnType] = {
    frozenset({"boolean", "integer"}): "integer",
    frozenset({"integer", "float"}): "float",
    frozenset({"boolean", "float"}): "float",
    frozenset({"boolean", "integer", "float"}): "float",
    frozenset({"date", "datetime"}): "datetime",
}


def index_columns(table: InputTable) -> dict[tuple[str, int], Column]:
    """Return the columns by folded name and occurrence, which match between files."""
    occurrences: Counter[str] = Counter()
    columns = {}
    for column in table.columns:
        name = fold_name(column.name)
        columns[name, occurrences[name]] = column
        occurrences[name] += 1
    return columns


def concatenate_tables(tables: Sequence[InputTable], options: ReadOptions) -> InputTable:
    """Return the rows of all `tables`, with the columns that all of them have."""
    first = tables[0]
    if len(tables) == 1:
        return first
    check_same_engine(tables)
    indexes = [index_columns(table) for table in tables]
    names = {identity: column.name for index in indexes for identity, column in index.items()}
    columns: list[Column] = []
    selections: list[dict[str, nw.Expr]] = [{} for _ in tables]
    frames = [table.frame for table in tables]
    for identity, name in names.items():
        lacking = [
            table for table, index in zip(tables, indexes, strict=True) if identity not in index
        ]
        if lacking and identity[0] in options.column_names:
            raise InputError(
                f"There is no column {name!r} in {lacking[0].label}, unlike the other tables. "
                "If it holds orders or events, give it as ",
                Option("events"),
                ".",
            )
        if lacking:
            continue
        sources = [index[identity] for index in indexes]
        column = Column(sources[0].name, f"c{len(columns)}", _unify_types(sources))
        columns.append(column)
        if column.type == "unsupported":
            continue
        has_one_dtype = (
            len({str(t.get_dtype(c)) for t, c in zip(tables, sources, strict=True)}) == 1
        )
        for index, source in enumerate(sources):
            if first.is_local and (source.type, column.type) == ("float", "text"):
                text = format_typed_numbers(pl.col(source.key).cast(pl.String), options.decimal)
                frames[index] = nw.from_native(frames[index].to_native().with_columns(text))
            value = nw.col(source.key)
            if not has_one_dtype and column.type == "text":
                value = build_text(source)
            elif not has_one_dtype and column.type == "float":
                value = value.cast(nw.Float64)
            selections[index][column.key] = value
            if column.type in ("date", "datetime") and not first.is_local:
                selections[index][column.seconds_key] = nw.col(source.seconds_key)
    if not selections[0]:
        raise InputError(f"{first.label} and the other tables have no column in common.")
    frames = [frame.select(**values) for frame, values in zip(frames, selections, strict=True)]
    if first.is_local:
        frame = nw.from_native(pl.concat([f.to_native() for f in frames], how="vertical_relaxed"))
    else:
        frame = nw.concat(frames)
    return InputTable(
        frame,
        tuple(columns),
        label=first.label if len({table.label for table in tables}) == 1 else "the tables",
        notes=tuple(dict.fromkeys(note for table in tables for note in table.notes)),
        default_decimal="." if all(table.default_decimal for table in tables) else None,
    )


def check_same_engine(tables: Sequence[InputTable]) -> None:
    """Raise `InputError` unless one query can read all `tables`."""
    if len({table.frame.implementation for table in tables}) > 1:
        raise InputError("The tables are on different engines. Move them to one engine.")


def add_constant_column(table: InputTable, name: str, value: str | None) -> InputTable:
    """Return `table` with a last column of text that has `value` in every row."""
    column = Column(name, f"c{len(table.columns)}", "text")
    frame = table.frame.with_columns(nw.lit(value, nw.String).alias(column.key))
    return replace(table, frame=frame, columns=(*table.columns, column))


def concatenate_variants(tables: Mapping[str, InputTable], options: ReadOptions) -> InputTable:
    """Return the rows of all `tables`, with their keys as the `variant_column`."""
    labelled = [add_constant_column(table, "\0", name) for name, table in tables.items()]
    table = concatenate_tables(labelled, options)
    variant_column = table.columns[-1]._replace(name="variant")
    columns = (*table.columns[:-1], variant_column)
    return replace(table, columns=columns, variant_column=variant_column)


def remove_common_prefix(names: Sequence[str]) -> list[str]:
    """Return 'control' and 'new' for 'spring_control' and 'spring_new'."""
    words = [re.split(r"(?<=[ _.-])", name) for name in names]
    while all(len(name) > 1 and name[-1] and name[0] == words[0][0] for name in words):
        words = [name[1:] for name in words]
    return ["".join(name) for name in words]


def split_wide_table(table: InputTable, names: Sequence[str]) -> dict[str, InputTable]:
    """Return each variant's table, where each of `names` has columns such as visitors_A.

    The result is empty if the table has no such layout.
    """
    columns_by_name: dict[str, dict[str, Column]] = {}
    for name in names:
        pattern = re.compile(rf"(?i){re.escape(name)}[ _.-]+(.+)|(.+?)[ _.-]+{re.escape(name)}")
        matches = [(pattern.fullmatch(column.name), column) for column in table.columns]
        columns_by_name[name] = {m[1] or m[2]: column for m, column in matches if m}
    variants = min(columns_by_name.values(), key=len, default={})
    if len(variants) < 2:
        return {}
    spread = {column for columns in columns_by_name.values() for column in columns.values()}
    shared = [
        c for c in table.columns if c not in spread and c not in map(table.find_column, names)
    ]
    tables = {}
    for variant in variants:
        own = []
        for name, columns in columns_by_name.items():
            column = columns.get(variant) or table.get_column(f"{name}_{variant}", "metrics")
            own.append(column._replace(name=name))
        # `add_constant_column` numbers its key by the column count, so keys are made positional.
        tables[variant] = _select_columns(table, [*shared, *own])
    return tables


def _select_columns(table: InputTable, sources: Sequence[Column]) -> InputTable:
    columns = tuple(source._replace(key=f"c{index}") for index, source in enumerate(sources))
    keys = table.frame.collect_schema()
    values = {
        new_key: nw.col(key)
        for source, column in zip(sources, columns, strict=True)
        for key, new_key in [(source.key, column.key), (source.seconds_key, column.seconds_key)]
        if key in keys
    }
    return replace(table, frame=table.frame.select(**values), columns=columns)


def _unify_types(columns: Sequence[Column]) -> ColumnType:
    types = frozenset(column.type for column in columns)
    if "unsupported" in types:
        return "unsupported"
    return columns[0].type if len(types) == 1 else _WIDER_TYPES.get(types, "text")
