"""Numbers, dates and lists formatted for readers."""

import math
from collections.abc import Sequence
from datetime import date

# Beyond these, a percentage would need an exponent, and its digits would mean nothing to a reader.
_MIN_PERCENTAGE = 1e-6
_MAX_PERCENTAGE = 100_000


def format_amount(value: float, digits: int = 3) -> str:
    """Return `value` with at least `digits` significant digits, in fixed notation if readable."""
    if value == 0 or not 1e-7 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    exponent = math.floor(math.log10(abs(value) / (1 - 0.5 / 10**digits)))  # after rounding
    return f"{value:,.{max(0, digits - 1 - exponent)}f}"


def add_sign(text: str) -> str:
    """Return the formatted number `text` with a plus sign if it is positive."""
    return text if text.startswith(("-", "<", ">")) or not text.strip("0.%p ") else f"+{text}"


def format_percent(value: float, digits: int = 2) -> str:
    """Return a rate, lift or loss as a percentage, with at least one decimal below 100%."""
    percentage = 100 * value
    if abs(percentage) < _MIN_PERCENTAGE:
        return "0%"
    if abs(percentage) >= _MAX_PERCENTAGE:
        return f">{_MAX_PERCENTAGE:,}%" if percentage > 0 else f"<-{_MAX_PERCENTAGE:,}%"
    has_two_integer_digits = round(abs(percentage), 1) >= 10
    return f"{format_amount(percentage, max(digits, 3) if has_two_integer_digits else digits)}%"


def format_change(change: float, *, is_relative: bool) -> str:
    """Return a lift as a percentage, or a difference as an amount, with its sign."""
    return add_sign(format_percent(change) if is_relative else format_amount(change))


def format_loss(relative_loss: float) -> str:
    """Return a relative loss as a percentage, without digits far below any useful threshold."""
    return "<0.001%" if relative_loss < 1e-5 else format_percent(relative_loss)


def format_absolute_loss(loss: float) -> str:
    """Return a loss in the metric's own unit, without an exponent."""
    return "<0.000001" if loss < 1e-6 else format_amount(loss, 2)


def format_probability(probability: float) -> str:
    """Return a probability as a percentage that is never rounded to 0% or 100%."""
    if probability < 0.001:
        return "<0.1%"
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def format_p_value(p_value: float) -> str:
    """Return a p-value with three decimals, never rounded to 0."""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_time(time: date | float) -> str:
    """Return a date in ISO 8601, or a day number as "day 3"."""
    return time.isoformat() if isinstance(time, date) else f"day {time:g}"


def format_count(count: float, noun: str) -> str:
    """Return `count` followed by `noun`, which is pluralised unless the count is 1."""
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def capitalize_first(text: str) -> str:
    """Return `text` with a capital first letter. Unlike `str.capitalize`, it keeps the rest."""
    return text[:1].upper() + text[1:]


def join_words(words: Sequence[str]) -> str:
    """Return `words` as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
