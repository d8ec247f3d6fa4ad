"""Messages that refer to spec fields, so that each front end can spell those its own way."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self


class Option(NamedTuple):
    """A reference to a spec field.

    Attributes:
        name: The field's name, which is also its Python keyword and its TOML key.
        value: The value to set, or None to refer to the field itself. For a repeatable field it
            is one element to add.
        metric_index: For a field of one metric, that metric's index in the spec.
    """

    name: str
    value: str | float | bool | None = None
    metric_index: int | None = None


OptionSpeller = Callable[[Option], str]


def spell_keyword(option: Option) -> str:
    """Return `option` as a Python keyword argument."""
    keyword = f"{option.name}=" + ("" if option.value is None else repr(option.value))
    return f"`{keyword}`" if option.metric_index is None else f"`bl.Metric(..., {keyword})`"


class Message(str):
    """A string in the Python spelling that keeps its `Option` parts.

    `+` and `join_messages` preserve the parts. An f-string does not.
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> Self:
        flattened = tuple(
            leaf for part in parts for leaf in (part.parts if isinstance(part, Message) else [part])
        )
        message = super().__new__(cls, _spell_parts(flattened, spell_keyword))
        message.parts = flattened
        return message

    def __reduce__(self) -> tuple[type[Self], tuple[str | Option, ...]]:
        return type(self), self.parts

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)


def spell_message(text: str, spell_option: OptionSpeller) -> str:
    """Return `text` as a plain string, with any options in it spelled by `spell_option`."""
    return _spell_parts(text.parts, spell_option) if isinstance(text, Message) else text


def join_messages(separator: str, parts: Iterable[str | Option]) -> Message:
    """Return `parts` joined by `separator`, as `str.join` does, with their options preserved."""
    return Message(*[piece for part in parts for piece in (separator, part)][1:])


def _spell_parts(parts: Iterable[str | Option], spell_option: OptionSpeller) -> str:
    return "".join(spell_option(part) if isinstance(part, Option) else part for part in parts)
