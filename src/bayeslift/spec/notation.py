"""Parsed options converted back to the text, numbers and lists that their parsers accept."""

from collections.abc import Mapping
from typing import Any

from bayeslift.parsing import Threshold
from bayeslift.spec.metric import Metric
from bayeslift.spec.rules import ExpectedLossRule, HDIRule, ZTestRule


def serialize_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return parsed `options` as TOML-compatible values. A metric becomes a mapping.

    Raises:
        InputError: If a prior has no text notation.
    """
    return {
        name: _format_prior(value) if name == "prior" else serialize_value(value)
        for name, value in options.items()
    }


def serialize_value(value: Any) -> Any:
    """Return the parsed value of an option other than a prior, as its parser accepts it."""
    match value:
        case float() if value.is_integer() and abs(value) < 2**53:
            return int(value)
        case None | str() | int() | float():
            return value
        case Metric():
            return serialize_options(value.get_stated_options())
        case Mapping():
            return {str(key): serialize_value(element) for key, element in value.items()}
        case list() | tuple():
            return [serialize_value(element) for element in value]
        case Threshold():
            return value.text
        case HDIRule() | ExpectedLossRule() | ZTestRule():
            return value.notation
    return str(value)


def _format_prior(prior: Any) -> str:
    from bayeslift.priors import format_prior  # imports NumPy, which the command's help must not

    return format_prior(prior)
