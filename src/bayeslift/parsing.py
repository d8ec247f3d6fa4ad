"""Parsers of single values. Each accepts text or the parsed type, and names `subject` in errors."""

import math
import re
from dataclasses import dataclass
from typing import Self

from bayeslift.errors import InputError
from bayeslift.messages import Option

Subject = str | Option

_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_THRESHOLD = re.compile(r"(.*?)\s*(%|pp|abs)")


def parse_number(value: object, subject: Subject) -> float:
    """Return a finite number. Text may be a percentage, or group thousands as in 20,000."""
    text = value.strip() if isinstance(value, str) else ""
    try:
        if _GROUPED_NUMBER.fullmatch(text):
            number = float(text.replace(",", ""))
        elif text.endswith("%"):
            number = float(text[:-1]) / 100
        else:
            number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(subject, f" must be a number; got {value!r}.")
    if number and not 1e-50 <= abs(number) <= 1e50:
        raise InputError(subject, f" must be 0, or from 1e-50 to 1e50 in magnitude; got {value!r}.")
    return number


def parse_probability(value: object, subject: Subject) -> float:
    """Return a number strictly between 0 and 1, from "5%" or 0.05."""
    probability = parse_number(value, subject)
    if not 0 < probability < 1:
        raise InputError(subject, f" must lie between 0% and 100%, such as '5%'; got {value!r}.")
    return probability


def parse_integer(value: object, subject: Subject, minimum: int, maximum: int) -> int:
    """Return an integer from `minimum` to `maximum`, inclusive."""
    number = parse_number(value, subject)
    if not (number.is_integer() and minimum <= number <= maximum):
        raise InputError(
            subject, f" must be an integer from {minimum:,} to {maximum:,}; got {value!r}."
        )
    return int(number)


def parse_bounded_number(
    value: object, subject: Subject, minimum: float, maximum: float = math.inf
) -> float:
    """Return a number from `minimum` to `maximum`, inclusive."""
    number = parse_number(value, subject)
    if not minimum <= number <= maximum:
        bounds = (
            f"from {minimum:g} to {maximum:g}" if maximum < math.inf else f"{minimum:g} or more"
        )
        raise InputError(subject, f" must be {bounds}; got {value!r}.")
    return number


@dataclass(frozen=True)
class Threshold:
    """An amount of a metric: a fraction of the control's value, or an absolute amount."""

    amount: float
    unit: str  # "%", "pp" or "abs"

    @classmethod
    def parse(cls, value: object, subject: Subject) -> Self:
        """Return the threshold that text such as "0.25%", "0.01pp" or "0.0001abs" states."""
        if isinstance(value, cls):
            return value
        match = _THRESHOLD.fullmatch(value.strip()) if isinstance(value, str) else None
        if not match:
            raise InputError(
                subject,
                f" requires a unit; got {value!r}. Write '0.25%' for a fraction of the control's "
                "value, '0.01pp' for percentage points, or '0.0001abs' for the metric's own unit.",
            )
        amount = parse_number(match[1], subject)
        if amount < 0 or "%" in match[1]:
            raise InputError(subject, f" must be 0 or more, such as '0.25%'; got {value!r}.")
        return cls(amount if match[2] == "abs" else amount / 100, match[2])

    @property
    def is_relative(self) -> bool:
        """Whether `amount` is a fraction of the control's value."""
        return self.unit == "%"

    @property
    def text(self) -> str:
        """The notation that `parse` accepts."""
        return f"{self.amount * (1 if self.unit == 'abs' else 100):g}{self.unit}"

    def __str__(self) -> str:
        return self.text.removesuffix("abs")
