"""The errors that bad or ambiguous input raises."""

import difflib
from collections.abc import Sequence
from typing import NamedTuple

from bayeslift.messages import Message, Option, join_messages

_MAX_LISTED_NAMES = 20


class Choice(NamedTuple):
    """One way to resolve an error.

    Attributes:
        description: What the choice asserts about the data.
        options: The spec fields that select it, in addition to those already set.
    """

    description: str
    options: tuple[Option, ...]

    @classmethod
    def from_options(cls, description: str, *options: Option) -> "Choice":
        """Return the choice that sets `options`."""
        return cls(description, options)


class InputError(ValueError):
    """Input that cannot be analysed.

    Attributes:
        message: What is wrong, where, and how to fix it.
        choices: Options that resolve the error, where it has any.

    Example:
        >>> import bayeslift as bl
        >>> try:
        ...     bl.Metric("errors", guardrail="2")
        ... except bl.InputError as error:
        ...     print(error.message[:28])
        `guardrail=` requires a unit
    """

    def __init__(self, *parts: str | Option, choices: Sequence[Choice] = ()) -> None:
        self.message = Message(*parts)
        self.choices = tuple(choices)
        super().__init__(self.message)

    def __str__(self) -> str:
        lines = [
            Message(f"  {choice.description}: ", join_messages(", ", choice.options))
            for choice in self.choices
        ]
        return "\n".join([self.message, *lines])


class ClarificationRequest(InputError):
    """A table with several interpretations. `message` is the evidence for the `choices`.

    Example:
        >>> import bayeslift as bl
        >>> import polars as pl
        >>> users = pl.DataFrame({"group": ["blue", "red"] * 50, "bought": [0, 1, 1, 0] * 25})
        >>> try:
        ...     bl.analyze(users, variant="group", metrics="bought")
        ... except bl.ClarificationRequest as request:
        ...     print(request.choices[0].options)
        (Option(name='control', value='blue', metric_index=None),)
    """


def make_unknown_name_error(category: str, name: object, valid_names: Sequence[str]) -> InputError:
    """Return the error for a mistyped `name`, with the nearest match and the valid names."""
    return InputError(f"There is no {category} {name!r}.{suggest_names(name, valid_names)}")


def suggest_names(name: object, valid_names: Sequence[str]) -> str:
    """Return sentences with the valid name nearest to `name`, and with all valid names."""
    by_folded_name = {valid_name.casefold(): valid_name for valid_name in valid_names}
    matches = difflib.get_close_matches(str(name).casefold(), by_folded_name, n=1)
    suggestion = f" Did you mean {by_folded_name[matches[0]]!r}?" if matches else ""
    return f"{suggestion} The choices are {format_list(valid_names)}."


def format_list(names: Sequence[str]) -> str:
    """Return `names` quoted and comma-separated, truncated if there are many."""
    listed = ", ".join(repr(name) for name in names[:_MAX_LISTED_NAMES])
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed
