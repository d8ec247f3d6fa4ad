"""Conditions as predicates that select the same rows in every format and on every engine."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Any

import narwhals as nw

from bayeslift.errors import InputError, format_list, suggest_names
from bayeslift.io.engines import Frame, collect
from bayeslift.io.labels import NULL_LABELS, format_label, normalize_labels
from bayeslift.io.numbers import FALSE_WORDS, TRUE_WORDS, build_lenient_number, build_numbers
from bayeslift.io.table import Column, InputTable, build_folded_text, build_text
from bayeslift.io.times import TimeColumn, detect_time
from bayeslift.messages import Option
from bayeslift.spec.conditions import Condition
from bayeslift.spec.table import TableSpec

_MAX_SUGGESTED_VALUES = 1_000
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE | re.ASCII)
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def build_condition(
    table: InputTable, condition: Condition, table_spec: TableSpec, option: Option | str = "where"
) -> nw.Expr:
    """Return whether each row meets `condition`. The result is never null.

    Numbers, booleans and dates compare by value, and labels without letter case or surrounding
    whitespace. A null equals only the value "", and so meets `!=` with any other value.

    Raises:
        InputError: If the column, which `option` names, is absent or cannot be ordered.
    """
    column = table.get_column(condition.column, option)
    if condition.operator not in ("=", "!="):
        return _build_order(table, column, condition, table_spec).fill_null(False)
    matches = [_build_equality(table, column, value, table_spec) for value in condition.values]
    is_match = nw.any_horizontal(matches, ignore_nulls=True)
    return ~is_match if condition.operator == "!=" else is_match


def find_unmatched_values(
    table: InputTable, condition: Condition, table_spec: TableSpec | None = None
) -> list[str]:
    """Return the values of a condition with `=` or `!=` that no row has."""
    if condition.operator not in ("=", "!="):
        return []
    equalities = [replace(condition, operator="=", values=(value,)) for value in condition.values]
    spec = table_spec or TableSpec()
    matches = {
        f"match{index}": build_condition(table, equality, spec).cast(nw.Int32).max()
        for index, equality in enumerate(equalities)
    }
    row = collect(table.frame.select(**matches)).row(0)
    return [value for value, is_match in zip(condition.values, row, strict=True) if not is_match]


def make_unmatched_condition_error(
    table: InputTable, condition: Condition, option: Option | str
) -> InputError:
    """Return the error for a condition that no row meets, with the nearest valid values."""
    option = Option(option) if isinstance(option, str) else option
    column = table.get_column(condition.column, option)
    values = table.frame.select(column.key).drop_nulls().unique().sort(column.key)
    series = collect(values.head(_MAX_SUGGESTED_VALUES)).to_series()
    labels = normalize_labels(series).drop_nulls().unique(maintain_order=True).to_list()
    if not labels:
        detail = f" Column {column.name!r} is empty."
    elif unmatched_values := find_unmatched_values(table, condition):
        condition = replace(condition, operator="=", values=tuple(unmatched_values))
        detail = suggest_names(unmatched_values[0], labels)
    else:
        detail = f" The values of {column.name!r} start with {format_list(labels[:5])}."
    return InputError(
        f"No row of {table.label} meets {str(condition)!r}, which ", option, f" states.{detail}"
    )


def _parse_number(value: str) -> int | float | None:
    if value.lower() in (*TRUE_WORDS, *FALSE_WORDS):
        return int(value.lower() in TRUE_WORDS)
    if not _NUMBER.fullmatch(value) or len(value) > 40:
        return None
    return int(value) if value.lstrip("+-").isdigit() else float(value)


def _parse_time(value: str) -> date | None:
    if not re.match(r"\d{4}-\d\d-\d\d", value):
        return None
    try:
        return datetime.fromisoformat(value) if value[10:] else date.fromisoformat(value)
    except ValueError:
        return None


def _compare_times(times: TimeColumn, symbol: str, time: date) -> nw.Expr:
    """Compare a date with each row's day, and a timestamp with its instant."""
    if isinstance(time, datetime):
        instant = time if time.tzinfo else time.replace(tzinfo=UTC)
        pair = times.seconds, instant.timestamp()
    else:
        pair = times.day, times.to_day(time)
    result: nw.Expr = _COMPARISONS[symbol](*pair)
    return result


def _compare_numbers(
    table: InputTable, column: Column, symbol: str, number: float, spec: TableSpec
) -> nw.Expr:
    if column.type == "integer" and symbol == "=" and abs(number) >= 2**53:
        return build_text(column) == nw.lit(str(int(number)))  # a float would round it
    values = build_numbers(table, [column], spec)[column.key]
    threshold = nw.lit(float(number), nw.Float64)
    if table.get_dtype(column) == nw.Float32:
        threshold = threshold.cast(nw.Float32).cast(nw.Float64)
    result: nw.Expr = _COMPARISONS[symbol](values, threshold)
    return result


def _build_order(
    table: InputTable, column: Column, condition: Condition, spec: TableSpec
) -> nw.Expr:
    (value,) = condition.values
    if (time := _parse_time(value)) is not None:
        times = detect_time(table, column, spec, allow_numbers=True)
        if isinstance(times, InputError):
            raise times
        return _compare_times(times, condition.operator, time)
    if value.isalpha() or (number := _parse_number(value)) is None:
        raise InputError(
            f"The condition {str(condition)!r} requires a number, or a date such as 2026-03-01, "
            f"after {condition.operator!r}."
        )
    return _compare_numbers(table, column, condition.operator, number, spec)


def _build_equality(table: InputTable, column: Column, value: str, spec: TableSpec) -> nw.Expr:
    is_null = nw.col(column.key).is_null()
    if (time := _parse_time(value)) is not None:
        times = detect_time(table, column, spec, allow_numbers=True)
        if isinstance(times, TimeColumn) and times.is_calendar:
            return _compare_times(times, "=", time)
    if column.type == "opaque" and value:
        digits = build_text(column).str.replace_all("-", "", literal=True)
        return digits == nw.lit(value.lower().replace("-", ""))
    if column.type == "text":
        spellings = _list_spellings(table, column, value, spec)
        is_spelled = build_text(column).is_in(spellings) if spellings else is_null & ~is_null
        if len(spellings) == 1:  # a faster form
            is_spelled = build_text(column) == nw.lit(spellings[0])
        return is_spelled if value else is_spelled | is_null
    if not value:
        is_float = column.type == "float"
        return is_null | ~(nw.col(column.key).cast(nw.Float64) <= math.inf) if is_float else is_null
    number = _parse_number(value)
    if number is None or column.type in ("date", "datetime"):
        return is_null & ~is_null
    return _compare_numbers(table, column, "=", number, spec)


def _select_distinct(table: InputTable, column: Column) -> Frame:
    """Return the distinct values of `column`. Polars finds them once for all conditions."""
    values = table.frame.select(column.key).unique()
    if not table.is_local:
        return values
    if column not in table.shared_cache:
        table.shared_cache[column] = nw.from_native(collect(values).lazy())
    cached: Frame = table.shared_cache[column]
    return cached


def _list_spellings(table: InputTable, column: Column, value: str, spec: TableSpec) -> list[str]:
    """Return the distinct texts in `column` that equal `value`."""
    if (column, value) in table.shared_cache:
        return list(table.shared_cache[column, value])
    text = build_folded_text(column)
    trimmed = build_text(column).str.strip_chars()
    is_match = (text == nw.lit(value.lower())) | trimmed.is_in([value] if value else NULL_LABELS)
    number = _parse_number(value) if len(value) > 1 or value.isdigit() else None
    if number is not None and abs(number) < 2**53:
        is_match |= build_lenient_number(text, spec.decimal) == float(number)
    spellings = collect(_select_distinct(table, column).filter(is_match)).to_series()

    # Where the value occurs as written, 1.10 is not 1.1 and 007 is not 7.
    def canonicalize(spelling: str) -> str:
        return re.sub(r"\.0+$", "", (format_label(spelling) or "").lower())

    exact = [text for text in spellings if canonicalize(text) == canonicalize(value)]
    return list(table.shared_cache.setdefault((column, value), sorted(exact or spellings)))
