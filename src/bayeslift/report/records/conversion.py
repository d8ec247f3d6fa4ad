"""From records that hold arrays, estimates and messages to the types of strict JSON."""

import math
from datetime import date
from typing import Any

import numpy as np

from bayeslift.messages import OptionSpeller, spell_message
from bayeslift.posterior import IntervalEstimate

FORMAT_VERSION = 1
_JSON_SCALAR_TYPES = frozenset({str, int, bool, type(None)})

Record = dict[str, Any]


def finalize_record(record: Record, spell_option: OptionSpeller) -> Record:
    """Return `record` in JSON's types, with its format. A NaN or an infinity becomes None."""

    def convert(value: Any) -> Any:
        if type(value) in _JSON_SCALAR_TYPES:
            return value
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else None
        if isinstance(value, dict):
            return {key: convert(element) for key, element in value.items()}
        if isinstance(value, np.ndarray | np.generic):
            return convert(value.tolist())
        if isinstance(value, list | tuple):
            fields = getattr(value, "_asdict", None)
            return convert(fields()) if fields else [convert(element) for element in value]
        return value.isoformat() if isinstance(value, date) else spell_message(value, spell_option)

    return {"format": FORMAT_VERSION, **convert(record)}


def split_batch(value: Any, count: int) -> list[Any]:
    """Return one record for each of the `count` elements of the arrays that `value` holds."""
    if isinstance(value, np.ndarray):
        return list(value.tolist())
    if isinstance(value, IntervalEstimate):
        return [
            None if math.isnan(median) else {"median": median, "low": low, "high": high}
            for median, low, high in zip(*(end.tolist() for end in value), strict=True)
        ]
    if isinstance(value, dict) and value:
        rows = split_batch(list(value.values()), count)
        return [dict(zip(value, row, strict=True)) for row in rows]
    if isinstance(value, list) and value:
        columns = [split_batch(element, count) for element in value]
        return [list(row) for row in zip(*columns, strict=True)]
    return [value] * count
