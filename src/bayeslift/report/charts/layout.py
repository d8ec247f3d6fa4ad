"""The coordinates of charts on the page, as percentages of the plotting area.

With percentages, a chart fills any width while its text keeps the size of the page's.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayeslift.arrays import Floats
from bayeslift.report.charts.model import Axis, LineChart, Ridge
from bayeslift.report.charts.ticks import find_ticks, format_tick
from bayeslift.report.document import BarScale, Row

_OFF_CHART = 1e4  # keeps coordinates finite, and far enough out that slopes look right
_CHARACTERS_PER_TICK = 6  # with longer labels, every other tick is dropped to avoid collisions
_MANY_ROWS = 30
_OUTLIER_QUANTILE = 0.05  # of many rows, this fraction at either end may run off the scale


class Tick(NamedTuple):
    """A labelled position, in percent from the left or from the top."""

    position: float
    label: str


def scale_values(axis: Axis, values: ArrayLike) -> Floats:
    """Return `values` in percent of the way along `axis`."""
    array, low, high = np.asarray(values, dtype=float), axis.low, axis.high
    if axis.is_logarithmic:
        array, low, high = np.log(array.clip(1e-300)), np.log(low), np.log(high)
    positions: Floats = (100 * (array - low) / (high - low)).clip(-_OFF_CHART, _OFF_CHART).round(2)
    return positions


def locate_value(axis: Axis, value: float) -> float:
    """Return the position of `value` in percent along `axis`, limited to the axis."""
    return min(max(round(100 * (value - axis.low) / (axis.high - axis.low), 1), 0), 100)


def locate_ticks(axis: Axis, max_count: int) -> list[Tick]:
    """Return the ticks of `axis`, in percent from its lower end."""
    values = find_ticks(axis, max_count)
    if len(values) < 2:  # one tick gives no scale, so use the next finer step
        values = find_ticks(axis, max_count + 2)
    labels = [format_tick(axis, value) for value in values]
    character_count = max(map(len, labels), default=0) * len(labels)
    stride = 2 if character_count > _CHARACTERS_PER_TICK * max_count else 1
    return list(map(Tick, scale_values(axis, values).tolist(), labels))[::stride]


def get_y_axis(chart: LineChart) -> Axis:
    """Return the vertical axis of `chart`, or for a density one that holds its curves."""
    return chart.y_axis or Axis(0, 1.05 * max(line.ys.max() for line in chart.series) or 1)


def trace_line(x_axis: Axis, y_axis: Axis, xs: Floats, ys: Floats) -> str:
    """Return the SVG points of a line, without those that are undefined."""
    is_defined = np.isfinite(ys)
    lefts, heights = scale_values(x_axis, xs[is_defined]), scale_values(y_axis, ys[is_defined])
    return " ".join(f"{x:g},{100 - y:.5g}" for x, y in zip(lefts, heights, strict=True))


def trace_band(x_axis: Axis, y_axis: Axis, xs: Floats, band: tuple[Floats, Floats]) -> str:
    """Return the SVG points of the polygon between two lines."""
    return trace_line(x_axis, y_axis, np.append(xs, xs[::-1]), np.append(band[0], band[1][::-1]))


def trace_ridge(x_axis: Axis, ridge: Ridge) -> tuple[str, str]:
    """Return the SVG points of a density's curve, and of the area over its interval."""
    y_axis = Axis(0, 1.04)
    is_inside = (ridge.xs >= ridge.interval[0]) & (ridge.xs <= ridge.interval[1])
    heights = ridge.heights[is_inside]
    return (
        trace_line(x_axis, y_axis, ridge.xs, ridge.heights),
        trace_band(x_axis, y_axis, ridge.xs[is_inside], (0 * heights, heights)),
    )


def build_bar_axis(scale: BarScale, rows: Sequence[Row]) -> Axis | None:
    """Return an axis that holds 0, the guides and the bars of `rows`; None without any bar."""
    bars = np.array([row.bar for row in rows if row.bar])
    if not bars.size:
        return None
    tail = _OUTLIER_QUANTILE if len(bars) >= _MANY_ROWS else 0
    ends = [np.quantile(bars[:, 1], tail), np.quantile(bars[:, 2], 1 - tail)]
    values = [0, *map(float, ends), *(guide.value for guide in scale.guides)]
    margin = 0.06 * (max(values) - min(values)) or 1
    low = 0 if scale.is_magnitude else min(values) - margin
    unit: Literal["percent", "number"] = "percent" if scale.is_percent else "number"
    return Axis(low, max(values) + margin, unit, is_signed=not scale.is_magnitude)
