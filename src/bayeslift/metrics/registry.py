"""The metric kinds, by name. A built-in kind's module is imported on first use."""

import importlib
import re
from typing import TYPE_CHECKING

from bayeslift.errors import InputError, make_unknown_name_error

if TYPE_CHECKING:
    from bayeslift.metrics.kind import MetricKind

# Each of these modules defines KIND.
_BUILT_IN_MODULES = {
    "conversion": "conversion",
    "revenue": "revenue",
    "mean": "mean",
    "count": "count",
    "ratio": "ratio",
    "time": "survival",
}
_PERCENTILE_NAME = re.compile(r"p\d{1,3}(\.\d{1,6})?")
_COMMON_PERCENTILE_NAMES = ("p50", "p90", "p95", "p99")
_CUSTOM_NAME = re.compile(r"[a-z][a-z0-9_]*")

_kinds: dict[str, "MetricKind"] = {}


def get_kind_names() -> tuple[str, ...]:
    """Return the names of the built-in kinds, of common percentiles, and of registered kinds."""
    return tuple(dict.fromkeys([*_BUILT_IN_MODULES, *_COMMON_PERCENTILE_NAMES, *_kinds]))


def is_kind_name(name: str) -> bool:
    """Return whether `get_kind` accepts `name`."""
    return _is_built_in(name) or name in _kinds


def get_kind(name: str) -> "MetricKind":
    """Return the kind that is called `name`.

    Raises:
        InputError: If there is none.
    """
    if _PERCENTILE_NAME.fullmatch(name):
        from bayeslift.metrics.quantile import QuantileKind

        return QuantileKind(name)
    if name not in _kinds:
        if name not in _BUILT_IN_MODULES:
            raise make_unknown_name_error("kind of metric", name, get_kind_names())
        module = importlib.import_module(f"bayeslift.metrics.{_BUILT_IN_MODULES[name]}")
        _kinds[name] = module.KIND
    return _kinds[name]


def register_kind(kind: "MetricKind") -> None:
    """Make `kind` available as `Metric(column, kind.name)`, and as "COLUMN:NAME".

    Args:
        kind: An instance of a subclass of `MetricKind`. It replaces a registered kind of the same
            name.

    Raises:
        InputError: If the name is that of a built-in kind, or is not a lower-case identifier.

    Example:
        >>> import bayeslift as bl
        >>> from bayeslift.metrics.mean import MeanKind
        >>> class RatingKind(MeanKind):
        ...     name = "rating"
        >>> bl.register_kind(RatingKind())
        >>> bl.metrics.get_kind("rating").name
        'rating'
    """
    name = getattr(kind, "name", None)
    if isinstance(kind, type) or not (isinstance(name, str) and _CUSTOM_NAME.fullmatch(name)):
        raise InputError(
            "register_kind: kind must be an instance of a MetricKind whose name is a lower-case "
            f"identifier; got {kind!r} with name={name!r}."
        )
    if _is_built_in(name):
        raise InputError(f"register_kind: name={name!r} is a built-in kind. Choose another name.")
    _kinds[name] = kind


def _is_built_in(name: str) -> bool:
    return name in _BUILT_IN_MODULES or _PERCENTILE_NAME.fullmatch(name) is not None
