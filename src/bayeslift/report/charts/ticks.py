"""Round values on an axis, and their labels."""

import math
from datetime import date

from bayeslift.formatting import add_sign
from bayeslift.report.charts.model import Axis

_DECIMAL_STEPS = (1, 2, 5, 10)
_DAY_STEPS = (1, 2, 3, 7, 14, 28, 56, 91, 182, 364)
_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"))


def find_ticks(axis: Axis, max_count: int) -> list[float]:
    """Return at most `max_count` round values within the limits of `axis`."""
    if axis.is_logarithmic:
        exponents = range(
            math.floor(math.log10(axis.high)), math.ceil(math.log10(axis.low)) - 1, -1
        )
        return [
            10.0**exponent for exponent in exponents[:: math.ceil(len(exponents) / max_count) or 1]
        ]
    min_step = (axis.high - axis.low) / (max_count - 0.001)
    magnitude = 10.0 ** math.floor(math.log10(min_step))
    steps = [magnitude * factor for factor in _DECIMAL_STEPS]
    is_calendar = axis.unit == "date" or (axis.unit == "day" and axis.high - axis.low >= 1)
    if is_calendar and min_step <= _DAY_STEPS[-1]:
        steps = list(_DAY_STEPS)
    step = next(step for step in steps if step >= min_step)
    origin = math.ceil(axis.low) if axis.unit == "date" else 0
    first, last = math.ceil((axis.low - origin) / step), math.floor((axis.high - origin) / step)
    return [origin + step * multiple for multiple in range(first, last + 1)]


def format_tick(axis: Axis, value: float) -> str:
    """Return the label of a round `value` on `axis`."""
    if axis.unit == "date":
        day = date.fromordinal(round(value))
        return f"{day:%b} {day.day}"
    if axis.unit == "day":
        return f"day {value:g}"
    number = value * 100 if axis.unit == "percent" else value
    divisor, suffix = next((pair for pair in _SUFFIXES if abs(number) >= pair[0]), (1, ""))
    text = (
        f"{number / divisor:,.12f}".rstrip("0").rstrip(".")
        if abs(number) < 1
        else f"{number / divisor:,.10g}"
    )
    text += suffix + ("%" if axis.unit == "percent" else "")
    return add_sign(text) if axis.is_signed else text
