"""A table on any engine, with positional column keys and engine-independent column types."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import narwhals as nw
import polars as pl

from bayeslift.errors import InputError, format_list, suggest_names
from bayeslift.io.engines import Frame, collect
from bayeslift.messages import Option

ColumnType = Literal[
    "boolean", "integer", "float", "text", "date", "datetime", "opaque", "unsupported"
]

HEAD_ROW_COUNT = 10_000  # how many first rows are inspected for a decision on cost
_EXAMPLE_ROW_COUNT, _MAX_EXAMPLE_COUNT = 2_000, 100
# How programs export a null as text, in lower case.
NULL_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "nat", r"\n", "(not set)")


class Column(NamedTuple):
    """One column of an `InputTable`.

    Attributes:
        name: The name in the source. A nested field is `parent.child`.
        key: The name in the frame, such as c0, so that no user text is an identifier in SQL.
        type: "text" may be stored as a categorical, and "float" as a decimal. "opaque" is a UUID
            or binary value, stored as hexadecimal text. "unsupported" is absent from the frame.
    """

    name: str
    key: str
    type: ColumnType

    @property
    def seconds_key(self) -> str:
        """The auxiliary column in which a SQL engine has a date or timestamp as Unix time."""
        return f"{self.key}_seconds"


@dataclass(frozen=True, eq=False, repr=False)
class InputTable:
    """Rows that are still on their engine.

    Attributes:
        frame: The rows, under the keys of `columns`.
        columns: Every column, in the source's order.
        label: The name of the file, sheet or table, for messages. It is never a URL.
        notes: What the reader left out.
        variant_column: The added column, where each file, sheet or mapping entry is a variant.
        default_decimal: The decimal mark that the format implies for a value such as 1.234.
        head_source: A table whose first rows serve as this one's, which saves reading them again.
            They lack any column that was added since.
        shared_cache: Results that also serve any subset of the rows. Copies share them.
        cache: Results of queries on `frame`. A copy of the table starts with an empty one.
    """

    frame: Frame
    columns: tuple[Column, ...]
    label: str = "the table"
    notes: tuple[str, ...] = ()
    variant_column: Column | None = None
    default_decimal: Literal["."] | None = "."
    head_source: "InputTable | None" = None
    shared_cache: dict[Hashable, Any] = field(default_factory=dict, repr=False)
    cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def is_local(self) -> bool:
        """Whether the engine is Polars."""
        return self.frame.implementation.is_polars()

    @property
    def names(self) -> list[str]:
        """The names of the source's own columns."""
        return [column.name for column in self.columns if column != self.variant_column]

    @property
    def keys(self) -> list[str]:
        """The keys of all columns that the frame has. Duplicate rows are equal in these."""
        return [column.key for column in self.columns if column.type != "unsupported"]

    def find_column(self, name: str) -> Column | None:
        """Return the column with this name, ignoring case and separators if none is exact."""
        index = find_name_index(name, self.names, "column")
        return None if index is None else self.columns[index]

    def get_column(self, name: str, option: Option | str) -> Column:
        """Return the column that `option` names.

        Raises:
            InputError: If there is no such column, or its type is unsupported.
        """
        option = Option(option) if isinstance(option, str) else option
        column = self.find_column(name)
        if column is None:
            suggestion = suggest_names(name, list(filter(None, self.names)))
            raise InputError(
                f"There is no column {name!r} in {self.label}, for ", option, f".{suggestion}"
            )
        if column.type == "unsupported":
            raise InputError(
                f"Column {column.name!r} holds lists or another unsupported type, but ",
                option,
                " requires single numbers, booleans, dates or text. Convert the column.",
            )
        return column

    def with_frame(self, frame: Frame) -> Self:
        """Return the table with some of its rows, and any further columns."""
        return replace(self, frame=frame)

    @functools.cached_property
    def head(self) -> pl.DataFrame:
        """The first rows. They may decide a query's cost, and never its result."""
        if self.head_source:
            return self.head_source.head
        return collect(self.frame.head(HEAD_ROW_COUNT))

    def count_examples(self, column: Column) -> dict[str, int]:
        """Return the commonest of the first values of a text `column`, folded, with their counts.

        Nulls and `NULL_WORDS` are excluded. Python tests these few faster than a query is built.
        """
        if self.head_source:
            return self.head_source.count_examples(column)
        if ("examples", column) not in self.cache:
            values = self.head[column.key].drop_nulls()
            if values.is_empty() and len(self.head) == HEAD_ROW_COUNT:
                rows = self.frame.select(column.key).drop_nulls().head(_EXAMPLE_ROW_COUNT)
                values = collect(rows).to_series()
            counts: Counter[str] = Counter()
            first_values = Counter(values.head(_EXAMPLE_ROW_COUNT).to_list())
            for value, count in first_values.most_common(_MAX_EXAMPLE_COUNT):
                if (text := str(value).strip().lower()) not in NULL_WORDS:
                    counts[text] += count
            self.cache["examples", column] = counts
        return dict(self.cache["examples", column])

    def get_dtype(self, column: Column) -> nw.dtypes.DType:
        """Return the type in which the engine stores `column`."""
        return self._schema[column.key]

    @functools.cached_property
    def _schema(self) -> nw.Schema:
        return self.frame.collect_schema()


@functools.lru_cache(maxsize=1_024)
def fold_name(name: str) -> str:
    """Return `name` without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def find_name_index(name: str, names: Sequence[str], category: str) -> int | None:
    """Return the index of `name`, spelled exactly or else equal under `fold_name`."""
    folded_name = fold_name(name)
    indexes = [index for index, other in enumerate(names) if other == name] or [
        index for index, other in enumerate(names) if fold_name(other) == folded_name
    ]
    if len(indexes) > 1:
        matches = format_list([names[index] for index in indexes])
        raise InputError(
            f"More than one {category} matches {name!r}: {matches}. Rename one of them."
        )
    return indexes[0] if indexes else None


def build_text(column: Column) -> nw.Expr:
    """Return `column` as strings, however the engine stores it."""
    return nw.col(column.key).cast(nw.String)


def build_folded_text(column: Column) -> nw.Expr:
    """Return `column` as lower-case strings without surrounding whitespace."""
    return build_text(column).str.strip_chars().str.to_lowercase()
