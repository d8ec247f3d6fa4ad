"""The validation of a cap, and its removal where it leaves no variation."""

from dataclasses import replace

import numpy as np

from bayeslift.aggregates import MetricAggregates, map_arrays
from bayeslift.arrays import Bools, Floats, divide_or_zero
from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.spec.metric import Metric

_FLATTENING_FRACTION = 0.5  # of the non-zero values


def validate_cap(aggregates: MetricAggregates, spec: Metric) -> None:
    """Raise `InputError` for a cap such as 0.99 that was evidently meant as a percentile."""
    amount, cap = spec.parsed_cap, aggregates.cap
    if cap is None or not (isinstance(amount, float) and 0.5 <= amount < 1):
        return
    if cap.capped_count.max() > _FLATTENING_FRACTION * aggregates.moments.nonzero_count.max():
        raise InputError(
            f"A cap of {spec.cap} is an amount, and would flatten most values of {spec.label!r}. "
            "For a percentile, write ",
            Option("cap", "99%"),
            ".",
        )


def uncap_flattened_segments(aggregates: MetricAggregates) -> tuple[MetricAggregates, Bools]:
    """Return `aggregates` with uncapped values in each segment where most values hit the cap.

    One cap serves the whole experiment. In a segment with larger values it is no limit on outliers:
    it makes the variants equal, with an interval of zero width.

    Args:
        aggregates: Arrays of shape (segments, variants).

    Returns:
        The aggregates, without `cap` and `increments`, and whether each segment was uncapped.
    """
    cap, nonzero_count = aggregates.cap, aggregates.moments.nonzero_count
    if cap is None:
        return aggregates, np.zeros(len(nonzero_count), dtype=bool)
    capped_fraction = divide_or_zero(cap.capped_count.sum(-1), nonzero_count.sum(-1))
    is_flattened = capped_fraction > _FLATTENING_FRACTION

    def select_values(capped: Floats, uncapped: Floats | None) -> Floats:
        if uncapped is None:
            return capped
        return np.where(is_flattened.reshape(-1, *[1] * (capped.ndim - 1)), uncapped, capped)

    capped_aggregates = replace(aggregates, cap=None, increments=None)
    return map_arrays(select_values, capped_aggregates, cap.uncapped), is_flattened
