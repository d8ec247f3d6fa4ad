"""Integer codes for the names of variants, segments and experiments."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import narwhals as nw
import polars as pl

from bayeslift.errors import InputError
from bayeslift.io import Frame, collect, list_labels
from bayeslift.limits import MAX_EXPERIMENTS, MAX_SEGMENTS, MAX_VARIANTS
from bayeslift.messages import Option

NULL_SEGMENT = "(blank)"

# What exports write for a row outside the variants. "NA" can be a segment, and "none" a variant.
_VARIANT_PLACEHOLDER = re.compile(r"\W*|n/?a|nan|null|(grand |sub)?totals?(:.*)?")
_MAX_CASE_COUNT = 4  # with more values, a lookup is faster than a comparison with each
_LIMITS = {"variant": MAX_VARIANTS, "by": MAX_SEGMENTS, "experiment": MAX_EXPERIMENTS}


class LabelEncoding(NamedTuple):
    """A code for each name in a column. All spellings of a name share its code.

    Attributes:
        names: In natural order; a name's code is its index.
        code_by_value: The code of each stored value that is not null and has a name.
        code_by_text: The same, by the normalised text of the value.
        null_code: The code of every other value.
        notes: A sentence for each name that has several spellings.
        is_local: Whether the engine is Polars. Not every database can look a value up in a map.
    """

    names: tuple[str, ...]
    code_by_value: Mapping[Any, int]
    code_by_text: Mapping[str, int]
    null_code: int | None
    notes: tuple[str, ...]
    is_local: bool = False

    def encode_column(self, key: str) -> nw.Expr:
        """Return the code of each row's value in column `key`, for use in the engine."""
        if self.is_local and len(self.code_by_value) > _MAX_CASE_COUNT:
            default = nw.lit(self.null_code, nw.Int32)
            codes = nw.col(key).replace_strict(
                self.code_by_value, default=None, return_dtype=nw.Int32
            )
            return nw.coalesce(codes, default)
        cases = [
            nw.when(nw.col(key) == nw.lit(value)).then(nw.lit(code, nw.Int32))
            for value, code in self.code_by_value.items()
        ]
        return nw.coalesce(*cases, nw.lit(self.null_code, nw.Int32))

    def encode_series(self, values: pl.Series) -> pl.Series:
        """Return the code of each of the collected `values`."""
        labels = list_labels(values)
        codes = {label: self.code_by_text.get(label or "", self.null_code) for label in set(labels)}
        return pl.Series(values.name, list(map(codes.get, labels)), pl.Int32)

    def find_code(self, name: str) -> int | None:
        """Return the code of `name` in any letter case, or None if it does not occur."""
        codes = {_fold_label(known): code for code, known in enumerate(self.names)}
        return codes.get(_fold_label(name))


def build_label_encoding(groups: pl.DataFrame, key: str, column_name: str) -> LabelEncoding:
    """Return the encoding of column `key` of `groups`, whose `row_count` weights the spellings.

    Raises:
        InputError: If an experiment has more names than the limit.
    """
    role = _get_role(key)
    # Twice the limit allows for spellings, and refuses an id column before any loop over it.
    _check_label_count(groups, key, role, column_name, 2 * _LIMITS[role])
    counts = groups.group_by(key).agg(pl.col("row_count").sum())
    texts = [label or "" for label in list_labels(counts[key])]
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for text, row_count in sorted(zip(texts, counts["row_count"], strict=True)):
        if text:
            spellings[text if role == "experiment" else _fold_label(text)][text] += row_count
    if role == "variant":
        named = {k: v for k, v in spellings.items() if not _VARIANT_PLACEHOLDER.fullmatch(k)}
        spellings = defaultdict(Counter, named) if len(named) > 1 else spellings

    spellings_by_name = {counter.most_common(1)[0][0]: counter for counter in spellings.values()}
    has_null_segment = role == "by" and "" in texts
    names = sort_naturally({*spellings_by_name, *([NULL_SEGMENT] if has_null_segment else [])})
    code_by_text = {
        text: code for code, name in enumerate(names) for text in spellings_by_name.get(name, ())
    }
    encoding = LabelEncoding(
        names=tuple(names),
        code_by_value={
            value: code_by_text[text]
            for value, text in zip(counts[key], texts, strict=True)
            if text in code_by_text
        },
        code_by_text=code_by_text,
        null_code=names.index(NULL_SEGMENT) if has_null_segment else None,
        notes=tuple(
            f"{' and '.join(map(repr, counter))} were taken as one value of {column_name!r}."
            for counter in spellings.values()
            if len(counter) > 1
        ),
    )
    if len(names) > _LIMITS[role]:
        encoded = groups.with_columns(encoding.encode_series(groups[key])).drop_nulls(key)
        _check_label_count(encoded, key, role, column_name, _LIMITS[role])
    return encoding


def check_first_labels(rows: Frame, key: str, column_name: str) -> None:
    """Raise an `InputError` if the first `rows` alone have far more labels than the limit."""
    role = _get_role(key)
    first_labels = collect(rows.select(key).head(5 * _LIMITS[role]).unique())
    _check_label_count(first_labels, key, role, column_name, 2 * _LIMITS[role])


def sort_naturally(names: Iterable[str]) -> list[str]:
    """Return `names` sorted without regard to letter case, and with "v2" before "v10"."""

    def build_sort_key(name: str) -> tuple[list[str | int], str]:
        pieces = re.split("([0-9]{1,18})", name.casefold())
        return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name

    return sorted(names, key=build_sort_key)


def _get_role(key: str) -> str:
    """Return the option that names the column of the label `key`."""
    return key if key in _LIMITS else "by"


def _fold_label(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def _check_label_count(
    groups: pl.DataFrame, key: str, role: str, column_name: str, limit: int
) -> None:
    if len(groups) <= limit:
        return
    distinct_count = pl.col(key).n_unique()
    if role != "experiment" and "experiment" in groups.columns:
        distinct_count = distinct_count.over("experiment").max()
    if groups.select(distinct_count).item() > limit:
        raise InputError(
            f"Column {column_name!r} has more than {_LIMITS[role]:,} distinct values, which is "
            "the limit for ",
            Option(role),
            ". A column of user ids belongs in ",
            Option("unit"),
            ".",
        )
