"""A period relative to each user's first exposure."""

import re
from dataclasses import dataclass
from typing import Self

from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.spec.table import parse_duration

_ZERO_DURATION = re.compile(r"0+(\.0+)? *(h(ours?)?|d(ays?)?|w(eeks?)?)?")


@dataclass(frozen=True)
class Window:
    """The period from `start_seconds` after exposure up to, but excluding, `end_seconds`."""

    start_seconds: float
    end_seconds: float
    text: str

    @classmethod
    def parse(cls, value: object, option: Option) -> Self:
        """Return the window that text such as "7d" or "7d..14d" states."""
        if isinstance(value, cls):
            return value
        start_text, separator, end_text = (part.strip() for part in str(value).rpartition(".."))
        starts_at_exposure = not separator or _ZERO_DURATION.fullmatch(start_text)
        start_seconds = 0.0 if starts_at_exposure else parse_duration(start_text, option).seconds
        end_seconds = parse_duration(end_text, option).seconds
        if start_seconds >= end_seconds:
            raise InputError(option, f" must end after it starts, as in 7d..14d; got {value!r}.")
        return cls(start_seconds, end_seconds, f"{start_text}{separator}{end_text}")

    def __str__(self) -> str:
        return self.text
