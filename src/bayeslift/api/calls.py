"""The Python call that reproduces a result, as text that is safe to forward."""

import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from bayeslift.files import is_location
from bayeslift.metrics import VariantData
from bayeslift.priors import LiftPrior, ValuePrior
from bayeslift.redaction import redact_source
from bayeslift.spec import ExperimentSpec, Metric, SourceSpec
from bayeslift.spec.declaration import Options
from bayeslift.spec.job import flatten_specs
from bayeslift.spec.notation import serialize_value
from bayeslift.spec.rules import ClassicRule

# Written as calls of their public constructors. Any other parsed value is written as its text.
_CONSTRUCTED_TYPES = VariantData | ValuePrior | LiftPrior | ClassicRule


class Call(NamedTuple):
    """A call of a public function. It is formatted only by `str`, since few results show it."""

    function_name: str
    first_argument: object
    options: Options

    def __str__(self) -> str:
        arguments = [_format_value(self.first_argument), *_format_keywords(self.options)]
        return f"bl.{self.function_name}({', '.join(arguments)})"


def format_call(source: SourceSpec, spec: ExperimentSpec) -> str:
    """Return the call of `analyze` or `analyze_each` that has these specs, without any URL."""
    options = flatten_specs(source, spec)
    for name in ("data", "events") & options.keys():
        options[name] = tuple(table if is_location(table) else ... for table in options[name])
    function_name = "analyze" if spec.table.experiment is None else "analyze_each"
    return str(Call(function_name, _unwrap_single(options.pop("data", ())), options))


def _format_keywords(options: Options) -> list[str]:
    return [f"{name}={_format_value(_unwrap_single(value))}" for name, value in options.items()]


def _unwrap_single(value: object) -> object:
    """Return the element of a repeatable option that has only one."""
    return value[0] if isinstance(value, tuple) and len(value) == 1 else value


def _format_value(value: Any) -> str:
    match value:
        case str() | os.PathLike():
            return repr(redact_source(str(value)))
        case np.generic():
            return _format_value(value.item())
        case None | int() | float():
            return repr(serialize_value(value))
        case Mapping():
            items = (f"{_format_value(key)}: {_format_value(item)}" for key, item in value.items())
            return "{" + ", ".join(items) + "}"
        case list() | tuple():
            return f"[{', '.join(map(_format_value, value))}]"
        case Metric():
            options = value.get_stated_options()
            column = _format_value(options.pop("column"))
            arguments = ", ".join([column, *_format_keywords(options)])
            return f"bl.Metric({arguments})" if options else column
        case LiftPrior(notation=str(notation)):
            return repr(notation)
        case _ if isinstance(value, _CONSTRUCTED_TYPES):
            return _format_constructor(value)
        case _ if is_dataclass(value) or isinstance(value, date):
            return repr(serialize_value(value))
    return "table"  # data in memory, which is never copied into a report


def _format_constructor(instance: Any) -> str:
    arguments = ", ".join(
        f"{field.name}={_format_value(getattr(instance, field.name))}"
        for field in fields(instance)
        if field.repr and getattr(instance, field.name) is not field.default
    )
    return f"bl.{type(instance).__name__}({arguments})"
