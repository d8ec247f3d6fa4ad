"""The reader of JSON Lines, and of a JSON array of objects."""

import glob
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from bayeslift.errors import InputError
from bayeslift.io.cells import ReadOptions, infer_types
from bayeslift.io.fields import wrap_polars
from bayeslift.io.numbers import format_typed_numbers
from bayeslift.io.table import InputTable
from bayeslift.io.text import Text

_BATCH_LINE_COUNT = 200
_MAX_NESTED_KEY_COUNT = 500  # an object with more distinct keys is a map, not a record
_MAX_INTEGER = 10**18
_STRING = r'"(?:[^"\\]|\\.)*"'
_FLAT_CONTENT = rf'[^"\[\]{{}}N]|{_STRING}'  # no pattern accepts NaN
_CONTAINER = rf"[\[{{](?:{_FLAT_CONTENT}|[\[{{](?:{_FLAT_CONTENT})*[\]}}])*[\]}}]"
_PATTERNS = {
    "null": "null",
    "boolean": "true|false",
    "integer": "-?[0-9]{1,18}",
    "long": "-?[0-9]{19,}",
    "float": "-?[0-9]+[.eE][-+0-9eE]+",
    "string": _STRING,
    "container": _CONTAINER,
}


@dataclass
class _Shape:
    """The JSON types that occur at one path, and the shapes of an object's keys."""

    types: set[str] = field(default_factory=set)
    children: dict[str, "_Shape"] = field(default_factory=dict)

    def add_value(self, value: object, *, is_root: bool = False) -> None:
        if isinstance(value, dict) and (is_root or len(self.children) <= _MAX_NESTED_KEY_COUNT):
            self.types.add("object")
            for key, child in value.items():
                self.children.setdefault(key, _Shape()).add_value(child)
        elif type(value) is int:
            self.types.add("integer" if abs(value) < _MAX_INTEGER else "long")
        else:
            names = {type(None): "null", bool: "boolean", float: "float", str: "string"}
            self.types.add(names.get(type(value), "container"))

    def build_pattern(self) -> str:
        """Return a regular expression of JSON that adds nothing to this shape."""
        patterns = [_PATTERNS[name] for name in sorted(self.types - {"object"})]
        if "object" in self.types and "container" not in self.types:
            members = "|".join(
                pl.escape_regex(json.dumps(key, ensure_ascii=False))
                + " *: *"
                + child.build_pattern()
                for key, child in self.children.items()
            )
            patterns.append(rf"\{{(?: *(?:{members}) *,?)*\}}")
        return f"(?:{'|'.join(patterns)})"

    @property
    def is_record(self) -> bool:
        """Whether every value is an object or null, so that its keys are columns."""
        return self.types - {"null"} == {"object"} and bool(self.children)

    def get_dtype(self) -> pl.DataType:
        if self.is_record:
            return pl.Struct({key: child.get_dtype() for key, child in self.children.items()})
        types = self.types - {"null"}
        if "float" in types and types <= {"float", "integer", "long"}:
            return pl.Float64()
        dtypes = {"integer": pl.Int64(), "boolean": pl.Boolean()}
        return dtypes.get(types.pop(), pl.String()) if len(types) == 1 else pl.String()

    def iterate_leaves(
        self, parent: pl.Expr | None = None, path: tuple[str, ...] = ()
    ) -> Iterator[tuple[tuple[str, ...], pl.Expr, set[str]]]:
        """Yield the path, the expression and the JSON types of each column."""
        for index, (key, child) in enumerate(self.children.items()):
            value = pl.nth(index) if parent is None else parent.struct[index]
            if child.is_record:
                yield from child.iterate_leaves(value, (*path, key))
            else:
                yield (*path, key), value, child.types - {"null"}


def read_json(text: Text, label: str, options: ReadOptions) -> InputTable:
    """Return JSON objects as rows, with a column for each key that any of them has."""
    if text.content[:1_000].lstrip().startswith(b"["):
        records = _parse_json(bytes(text.content), label)
        text = Text("\n".join(map(json.dumps, records)).encode())
    text, shape = _infer_shape(text, label)
    leaves = shape.iterate_leaves()
    if mixed_keys := {path[-1] for path, _, types in leaves if {"float", "string"} <= types}:
        text, shape = _infer_shape(_quote_floats(text, mixed_keys, options.decimal), label)
    frame = pl.scan_ndjson(
        glob.escape(str(text.path)) if text.path else text.source,
        schema={key: child.get_dtype() for key, child in shape.children.items()},
    )
    names, values = [], []
    for index, (path, value, types) in enumerate(shape.iterate_leaves()):
        is_container = types and types <= {"container", "object"}
        names.append(".".join(path))
        values.append((pl.concat_list(pl.lit(0)) if is_container else value).alias(str(index)))
    return wrap_polars(infer_types(frame.select(values), names, options), label, names)


def _quote_floats(text: Text, keys: set[str], decimal: str | None) -> Text:
    """Return `text` with the floats of `keys` as strings that keep their value when parsed."""
    names = "|".join(
        re.escape(json.dumps(key, ensure_ascii=escapes))
        for key in keys
        for escapes in (True, False)
    )
    member = re.compile(rf"((?:{names})\s*:\s*)({_PATTERNS['float']})")
    content = bytes(text.content).decode(errors="replace")
    numbers = pl.Series(list({number for _, number in member.findall(content)}), dtype=pl.String)
    quoted = dict(
        zip(
            numbers,
            pl.select(format_typed_numbers(pl.lit(numbers), decimal)).to_series(),
            strict=True,
        )
    )
    return Text(member.sub(lambda match: f'{match[1]}"{quoted[match[2]]}"', content).encode())


def _infer_shape(text: Text, label: str) -> tuple[Text, _Shape]:
    """Return `text` with null for NaN, and the shape of all its lines.

    Only lines that the known shape rejects are parsed.
    """
    shape, may_have_nan = _Shape(), True
    pattern, batch_size, last_index = r"^\s*$", _BATCH_LINE_COUNT, 0
    while True:
        lines = pl.scan_lines(text.source, glob=False).with_row_index(offset=1)
        is_new = (pl.col("index") > last_index) & ~pl.col("line").str.contains(pattern)
        batch = lines.filter(is_new).head(batch_size).collect()
        if may_have_nan and batch["line"].str.contains("NaN").any():  # Python's missing float
            tokens = re.compile(rb"(%b)|NaN" % _STRING.encode())
            text = Text(tokens.sub(lambda match: match[1] or b"null", text.content))
            may_have_nan = False
            continue
        for last_index, line in batch.iter_rows():
            record = _parse_json(line, f"line {last_index:,} of {label}")
            if not isinstance(record, dict):
                raise InputError(f"Line {last_index:,} of {label} is not a JSON object.")
            shape.add_value(record, is_root=True)
        if len(batch) < batch_size:
            if not shape.children:
                raise InputError(f"Could not read {label}: its JSON objects have no keys.")
            return text, shape
        pattern, batch_size = rf"^\s*{shape.build_pattern()}?\s*$", 4 * batch_size


def _parse_json(content: str | bytes, label: str) -> Any:
    try:
        return json.loads(content, parse_constant=_parse_constant)
    except (ValueError, RecursionError) as error:
        raise InputError(f"Could not read {label} as JSON: {error}.") from None


def _parse_constant(name: str) -> None:
    if name != "NaN":
        raise ValueError(f"{name} is not a number. Correct it, or write null")
