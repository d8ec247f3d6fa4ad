"""Columns of numbers, however they are typed or written, as floats."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

import narwhals as nw
import polars as pl

from bayeslift.errors import Choice, ClarificationRequest, InputError
from bayeslift.io.engines import collect, collect_all
from bayeslift.io.table import NULL_WORDS, Column, InputTable, build_folded_text
from bayeslift.messages import Option
from bayeslift.spec.table import TableSpec

AMBIGUOUS_NUMBER = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"  # three decimals, or thousands
TRUE_WORDS = ("true", "yes", "y", "t", "wahr", "vrai", "ja")
FALSE_WORDS = ("false", "no", "n", "f", "falsch", "faux", "nein")

_NULLS = (*NULL_WORDS, "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
_ACCOUNTING_ZERO = r"^([$€£] *-|- *€)$"
_MINUS = "\N{MINUS SIGN}"
_SPACES = " \u00a0\u202f'\u2019"  # that group thousands
_CURRENCY = r"(us|r|a|c)?\$|[€£¥₹₽₩₺₪]|usd|eur|gbp|chf|cad|aud|jpy|inr|brl|pln|sek|nok|dkk|kr|zł"
_OTHER_MARK = {".": ",", ",": "."}


class NonNumericColumnError(InputError):
    """A column that holds text that is no number.

    Attributes:
        column: The column.
    """

    def __init__(self, *parts: str | Option, column: Column | None = None) -> None:
        super().__init__(*parts)
        self.column = column


class _Notation(NamedTuple):
    """The greatest example, in a whole column, of each form that shows how it writes numbers."""

    non_number: str | None
    only_point: str | None
    only_comma: str | None
    ambiguous: str | None
    first_currency: str | None
    last_currency: str | None


def parse_numbers(
    table: InputTable,
    columns: Iterable[Column],
    table_spec: TableSpec,
    count_columns: Collection[Column] = (),
) -> InputTable:
    """Return `table` with `columns` as Float64, where NaN is null and booleans are 0 and 1.

    Args:
        table: The table.
        columns: The columns to convert. They keep their keys.
        table_spec: Its `decimal` is the stated mark, and its `visitors` is a column of counts.
        count_columns: Further columns of counts, in which 1.234 can only mean 1,234.

    Raises:
        NonNumericColumnError: If a column holds text that is no number, or dates.
        ClarificationRequest: If the decimal mark is ambiguous.
        InputError: If a column mixes decimal marks or currencies.
    """
    columns = list(dict.fromkeys(columns))
    values = build_numbers(table, columns, table_spec, count_columns)
    return replace(
        table,
        frame=table.frame.with_columns(**values) if values else table.frame,
        columns=tuple(c._replace(type="float") if c.key in values else c for c in table.columns),
    )


def build_numbers(
    table: InputTable,
    columns: Collection[Column],
    table_spec: TableSpec,
    count_columns: Collection[Column] = (),
) -> dict[str, nw.Expr]:
    """Return the expressions that `parse_numbers` applies, by column key."""
    types = {column.key: column.type for column in table.columns}
    columns = [column._replace(type=types.get(column.key, column.type)) for column in columns]
    text_columns = [column for column in columns if column.type == "text"]
    values = {c.key: _convert_typed(table, c) for c in columns if c not in text_columns}
    if not text_columns:
        return values
    visitors = table.find_column(table_spec.visitors) if table_spec.visitors else None
    results = collect_all([_build_notation_query(table, column) for column in text_columns])
    notations = {c: _Notation(*rows.row(0)) for c, rows in zip(text_columns, results, strict=True)}
    proven_marks = {
        column: _find_proven_mark(notation, column in (visitors, *count_columns), table)
        for column, notation in notations.items()
    }
    table_marks = set(proven_marks.values()) - {None}
    table_mark = table_marks.pop() if len(table_marks) == 1 else table.default_decimal
    for column, notation in notations.items():
        mark = table_spec.decimal or proven_marks[column] or table_mark
        _check_notation(table, column, notation, mark)
        text = build_folded_text(column)
        values[column.key] = (
            nw.when(text.is_in(TRUE_WORDS)).then(nw.lit("1"))
            .when(text.is_in(FALSE_WORDS) | text.str.contains(_ACCOUNTING_ZERO)).then(nw.lit("0"))
            .when(~text.is_in(_NULLS)).then(_build_plain_number(text, mark or "."))
            .cast(nw.Float64)
        )  # fmt: skip
    return values


def holds_numbers(table: InputTable, column: Column) -> bool:
    """Return whether `column` is numeric or boolean, or starts mostly with such values as text."""
    if column.type != "text":
        return column.type in ("boolean", "integer", "float")
    counts = table.count_examples(column)
    is_number = re.compile(f"{_build_pattern('.')}|{_build_pattern(',')}|{_ACCOUNTING_ZERO}").match
    balance = sum(
        count if text in (*TRUE_WORDS, *FALSE_WORDS) or is_number(text) else -count
        for text, count in counts.items()
        if text not in _NULLS
    )
    return balance > 0 or set(counts) <= set(_NULLS)


def build_lenient_number(text: nw.Expr, decimal: str | None) -> nw.Expr:
    """Return the value of each folded text that is a number or a boolean, and otherwise null."""
    cases = [
        nw.when(text.str.contains(_build_pattern(mark))).then(_build_plain_number(text, mark))
        for mark in decimal or ".,"
    ]
    cases += [nw.when(text == word).then(nw.lit(v)) for word, v in [("true", "1"), ("false", "0")]]
    return nw.coalesce(cases).cast(nw.Float64)


def format_typed_numbers(text: pl.Expr, decimal: str | None) -> pl.Expr:
    """Return typed numbers in a text column so that their point cannot group thousands."""
    if decimal == ",":
        return text.str.replace(r"^(-?[0-9]+)\.([0-9e+-]+)$", "$1,$2")
    return text.str.replace(AMBIGUOUS_NUMBER, "${0}0")


def _convert_typed(table: InputTable, column: Column) -> nw.Expr:
    value = nw.col(column.key)
    if column.type == "boolean":
        return value.cast(nw.Int32).cast(nw.Float64)  # PostgreSQL casts a boolean to Int32 only
    if column.type not in ("integer", "float"):
        raise NonNumericColumnError(
            f"Column {column.name!r} holds {column.type} values, not numbers.", column=column
        )
    value = value.cast(nw.Float64)
    # Only NaN fails this test, which unlike `is_nan` exists in every database.
    return nw.when(value <= math.inf).then(value) if column.type == "float" else value


def _build_pattern(mark: str) -> str:
    separator = f"[{_SPACES}{_OTHER_MARK[mark]}]"
    integer = rf"[0-9]+|[1-9][0-9]{{0,2}}({separator}[0-9]{{2,3}})*{separator}[0-9]{{3}}"
    number = rf"(({integer})([{mark}][0-9]*)?|[{mark}][0-9]+)(e[+-]?[0-9]{{1,2}})?"
    return rf"^[+{_MINUS}-]?(({_CURRENCY})[{_SPACES}]?-?)?{number}([{_SPACES}]?({_CURRENCY}))?$"


def _build_plain_number(text: nw.Expr, mark: str) -> nw.Expr:
    digits = text.str.replace_all(f"{_CURRENCY}|[{_SPACES}{_OTHER_MARK[mark]}]", "")
    digits = digits.str.replace_all(",", ".", literal=True) if mark == "," else digits
    return digits.str.replace_all(_MINUS, "-", literal=True)


def _build_notation_query(table: InputTable, column: Column) -> nw.LazyFrame[pl.LazyFrame]:
    text = nw.col("text")
    is_word = text.is_in([*TRUE_WORDS, *FALSE_WORDS, *_NULLS]) | text.str.contains(_ACCOUNTING_ZERO)
    fits_point, fits_comma = nw.col("fits_point"), nw.col("fits_comma")
    currency = nw.when(text.str.contains(_CURRENCY)).then(
        text.str.replace_all(f"[0-9.,+{_MINUS}{_SPACES}-]", "")
    )
    return (
        table.frame.select(column.key)
        .unique()
        .select(text=build_folded_text(column))
        .filter(~is_word)
        .with_columns(
            fits_point=text.str.contains(_build_pattern(".")),
            fits_comma=text.str.contains(_build_pattern(",")),
        )
        .select(
            non_number=nw.when(~fits_point & ~fits_comma).then(text).max(),
            only_point=nw.when(fits_point & ~fits_comma).then(text).max(),
            only_comma=nw.when(fits_comma & ~fits_point).then(text).max(),
            ambiguous=nw.when(fits_point & fits_comma & text.str.contains("[.,]")).then(text).max(),
            first_currency=currency.min(),
            last_currency=currency.max(),
        )
    )


def _find_proven_mark(notation: _Notation, is_count: bool, table: InputTable) -> str | None:
    if notation.only_point or notation.only_comma:
        return "." if notation.only_point else ","
    if notation.ambiguous and is_count:  # the only decimals that a count can have are zeros
        has_zero_decimals = table.default_decimal and ".000" in notation.ambiguous
        return "," if "." in notation.ambiguous and not has_zero_decimals else "."
    return None


def _check_notation(
    table: InputTable, column: Column, notation: _Notation, mark: str | None
) -> None:
    subject = f"Column {column.name!r}"
    if notation.non_number is not None:
        raise NonNumericColumnError(
            f"{subject} holds {_locate_value(table, column, notation.non_number)}, which is not a "
            "number, true or false. Correct it, or leave the cell empty if the value is unknown.",
            column=column,
        )
    if conflict := (notation.only_point if mark == "," else notation.only_comma):
        raise InputError(
            f"{subject} holds {_locate_value(table, column, conflict)}, which is not a number "
            f"with {mark!r} as the decimal mark. Write the whole column with the mark that ",
            Option("decimal"),
            " states.",
        )
    if mark is None and notation.ambiguous:
        example = notation.ambiguous
        raise ClarificationRequest(
            f"{subject} holds {example!r}, in which the mark could precede decimals or thousands.",
            choices=[
                Choice.from_options(
                    f"{example} is {re.sub(f'[^0-9{choice}-]', '', example).replace(',', '.')}",
                    Option("decimal", choice),
                )
                for choice in ".,"
            ],
        )
    if notation.first_currency != notation.last_currency:
        raise InputError(
            f"{subject} mixes the currencies {notation.first_currency!r} and "
            f"{notation.last_currency!r}. Convert it to one."
        )


def _locate_value(table: InputTable, column: Column, text: str) -> str:
    if not table.is_local:  # only there do rows have an order
        return repr(text[:80])
    rows = nw.from_native(table.frame.to_native().with_row_index("row", offset=1))
    matches = rows.filter(build_folded_text(column) == nw.lit(text)).select("row", column.key)
    row_number, value = collect(matches.head(1)).row(0)
    return f"{value[:80]!r} in data row {row_number:,}"
