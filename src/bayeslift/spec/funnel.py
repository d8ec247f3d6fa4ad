"""Ordered steps, each of which becomes a metric."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from bayeslift.errors import InputError, format_list
from bayeslift.limits import MAX_METRICS
from bayeslift.messages import Option
from bayeslift.spec.conditions import format_values, parse_values
from bayeslift.spec.declaration import parse_text

_OPTION = Option("funnel")


@dataclass(frozen=True)
class Funnel:
    """Steps that a user takes in order, each as a share of all users. The last step decides.

    Args:
        column: The column that names each event.
        steps: Its values, from the first step to the last.

    Raises:
        InputError: If there are fewer than two steps, or a step is empty or repeated.

    Example:
        >>> import bayeslift as bl
        >>> print(bl.Funnel("event", ["view", "cart", "purchase"]))
        event=view,cart,purchase
    """

    column: str
    steps: Sequence[str]

    def __post_init__(self) -> None:
        values: object = self.steps
        if isinstance(values, str) or not isinstance(values, Iterable):
            values = parse_values(str(values), _OPTION)
        steps = tuple(parse_text(value, _OPTION) for value in values)
        if not (2 <= len(set(steps)) == len(steps) <= MAX_METRICS and all(steps)):
            raise InputError(
                _OPTION,
                f" requires from 2 to {MAX_METRICS} distinct steps; got {format_list(steps)}.",
            )
        object.__setattr__(self, "column", parse_text(self.column, _OPTION))
        object.__setattr__(self, "steps", steps)

    def __str__(self) -> str:
        return f"{self.column}={format_values(self.steps)}"


def parse_funnel(value: object, option: Option) -> Funnel:
    """Return a `Funnel`, from one, from "COL=a,b,c", or from a mapping of its two fields."""
    if isinstance(value, Funnel):
        return value
    if isinstance(value, Mapping) and value.keys() == {"column", "steps"}:
        return Funnel(value["column"], value["steps"])
    column, separator, steps = value.partition("=") if isinstance(value, str) else ("", "", "")
    if not (column.strip() and separator):
        raise InputError(
            option, f" takes a column and its steps, as in 'event=view,cart,buy'; got {value!r}."
        )
    return Funnel(column.strip(), steps)
