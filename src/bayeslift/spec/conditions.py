"""Conditions on a column's values: `COL=VALUE`, `COL=a,b`, and the same with other operators."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, cast

from bayeslift.errors import InputError
from bayeslift.messages import Option

Operator = Literal["=", "!=", "<", "<=", ">", ">="]

_CONDITION = re.compile(r"(.+?)(!=|<=|>=|==?|<|>)(.*)", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    """A predicate on one column. With `=` and `!=`, the value "" stands for null."""

    column: str
    operator: Operator
    values: tuple[str, ...]

    @classmethod
    def parse(cls, value: object, option: Option) -> Self:
        """Return the condition that text such as "country=NO,SE" or "age>=18" states."""
        if isinstance(value, cls):
            return value
        match = _CONDITION.fullmatch(value) if isinstance(value, str) else None
        if not match:
            raise InputError(
                option,
                " takes a condition such as 'country=NO', 'country=NO,SE', 'plan!=free' or "
                f"'age>=18'; got {value!r}.",
            )
        operator = cast(Operator, match[2].replace("==", "="))
        values = parse_values(match[3], option)
        if operator not in ("=", "!=") and (len(values) > 1 or not values[0]):
            raise InputError(option, f" requires one value after {operator!r}; got {value!r}.")
        return cls(match[1].strip(), operator, values)

    def __str__(self) -> str:
        return f"{self.column}{self.operator}{format_values(self.values)}"


def parse_values(text: str, option: Option) -> tuple[str, ...]:
    """Return comma-separated values. Double quotes protect a value that contains a comma."""
    try:
        values = next(csv.reader([text], skipinitialspace=True))
    except csv.Error as error:
        raise InputError(option, f" has malformed values {text[:80]!r}: {error}.") from None
    return tuple(value.strip() for value in values) or ("",)


def format_values(values: Sequence[str]) -> str:
    """Return `values` in the notation that `parse_values` accepts."""
    buffer = io.StringIO()
    csv.writer(buffer).writerow(values)
    return buffer.getvalue().removesuffix("\r\n") if any(values) else ""
