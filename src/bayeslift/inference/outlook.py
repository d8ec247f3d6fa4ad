"""How much more data one undecided test is likely to need."""

import math
from typing import NamedTuple

import numpy as np

from bayeslift.arrays import Floats
from bayeslift.inference.evidence import DayVariation, compute_critical_value
from bayeslift.numerics.special import normal_cdf

_GROWTH = np.geomspace(0.002, 1_000, 400)  # further units, over the units so far
# Some look on the way crosses the boundary sooner than the last one would. This is in units of z.
_REPEATED_LOOK_ALLOWANCE = 0.25


class Range(NamedTuple):
    """Half of such tests fall in this range, a quarter below it and a quarter above."""

    low: float
    high: float  # inf where it is more than 1,000 times the test so far


class Comparison(NamedTuple):
    """One test statistic, with what its future critical values depend on."""

    z: float
    relative_se: float
    comparison_count: float
    variation: DayVariation | None
    fixed_critical_value: float | None = None  # in place of the sequential one


def predict_further_units(
    comparison: Comparison, unit_count: float, planned_count: float | None
) -> Range | None:
    """Return the units until |z| reaches its critical value, or None if it already does."""
    size, z = 1 + _GROWTH, abs(comparison.z)
    variation = comparison.variation
    if variation is not None:
        # Chance in the dispersion so far averages out as days accumulate, but real noise persists.
        ratio, degrees_of_freedom, day_count = variation
        noise_deviation = np.sqrt(2 / np.maximum(degrees_of_freedom, 1))
        lasting_ratio = np.where(ratio > 1 + 2 * noise_deviation, ratio, 1)
        variation = DayVariation(
            lasting_ratio + (ratio - lasting_ratio) / size,
            degrees_of_freedom * size,
            day_count * size,
        )
    critical_value = compute_critical_value(
        comparison.relative_se / np.sqrt(size),
        comparison.comparison_count,
        variation,
        None if planned_count is None else unit_count * size / planned_count,
    )
    if comparison.fixed_critical_value is not None:
        critical_value = np.full(size.shape, comparison.fixed_critical_value)
    if z > critical_value[0]:
        return None
    if planned_count is None:
        critical_value = critical_value - _REPEATED_LOOK_ALLOWANCE * np.sqrt(_GROWTH / size)
    # Under a flat prior on the lift, the future z is Normal with this mean and standard deviation.
    mean, deviation = z * np.sqrt(size), np.sqrt(_GROWTH)
    probability: Floats = normal_cdf((mean - critical_value) / deviation) + normal_cdf(
        (-mean - critical_value) / deviation
    )
    indices = np.maximum.accumulate(probability).searchsorted([0.25, 0.75])
    ends = np.ceil(np.append(_GROWTH * unit_count, math.inf)[indices])
    if planned_count is not None:  # the look at the planned size is final
        ends = np.minimum(ends, max(math.ceil(planned_count - unit_count), 1))
    return Range(*(end if math.isinf(end) else int(end) for end in ends.tolist()))


def convert_to_days(units: Range, daily_units: float, min_further_days: float) -> Range:
    """Return `units` as days at `daily_units` a day, and at least `min_further_days`."""
    return Range(*(max(float(np.ceil(end / daily_units)), min_further_days, 1) for end in units))
