"""The text notation of a variant's totals, as in `A=210/1000`."""

import re
from collections.abc import Iterable

from bayeslift.errors import InputError
from bayeslift.metrics import BinomialData, RevenueData
from bayeslift.parsing import parse_number

_TOTALS = re.compile(r"(.+)=([^=/:]+)/([^=/:]+)(?::([^=/:]+))?(?::([^=/:]+))?", re.DOTALL)
_POINT_GROUPED_COUNT = re.compile(r"[1-9]\d{0,2}\.\d{3}")


def parse_totals(texts: Iterable[str]) -> dict[str, BinomialData | RevenueData]:
    """Return each variant's data, from `NAME=successes/trials[:revenue[:sum of squares]]`."""
    variants: dict[str, BinomialData | RevenueData] = {}
    for text in texts:
        if not (match := _TOTALS.fullmatch(text)):
            raise InputError(
                f"Cannot parse {text!r}. Write a variant as A=210/1000 (successes/trials), or for "
                "revenue as A=210/1000:8400 (buyers/visitors:total)."
            )
        name, *parts = match.groups()
        if name in variants:
            raise InputError(f"Variant {name!r} is given twice.")
        if any(map(_POINT_GROUPED_COUNT.fullmatch, parts[:2])):
            raise InputError(f"In {text!r}, write counts without a point, as in 21000 or 21,000.")
        successes, trials, *sums = (
            parse_number(part, f"Each part of {text!r}") for part in parts if part
        )
        variants[name] = (
            RevenueData(trials, successes, *sums) if sums else BinomialData(trials, successes)
        )
    return variants
