"""The data of a chart, with no reference to how it is drawn."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from bayeslift.arrays import Floats
from bayeslift.report.document import Guide

LineStyle = Literal["solid", "dashed", "dotted", "dashdot"]


class Axis(NamedTuple):
    """A numeric axis.

    Attributes:
        low: Its lower limit.
        high: Its upper limit.
        unit: "percent" shows fractions as percentages, and "date" takes ordinals of dates.
        is_signed: Whether positive ticks get a plus sign.
        is_logarithmic: Whether the scale is logarithmic.
        label: What it shows, where the title does not say.
    """

    low: float
    high: float
    unit: Literal["number", "percent", "date", "day"] = "number"
    is_signed: bool = False
    is_logarithmic: bool = False
    label: str = ""


class Series(NamedTuple):
    """A line. `colour_index` is a variant's index, or None for the colour of text."""

    name: str
    xs: Floats
    ys: Floats
    colour_index: int | None
    band: tuple[Floats, Floats] | None = None
    style: LineStyle = "solid"


class LineChart(NamedTuple):
    """Lines over a shared axis.

    Attributes:
        title: What it shows.
        description: The finding with its figures, as the text alternative.
        x_axis: The horizontal axis.
        y_axis: The vertical axis, or None for a density.
        series: The lines.
        x_guides: Vertical reference lines.
        y_guides: Horizontal reference lines.
    """

    title: str
    description: str
    x_axis: Axis
    y_axis: Axis | None
    series: Sequence[Series]
    x_guides: Sequence[Guide] = ()
    y_guides: Sequence[Guide] = ()


class Ridge(NamedTuple):
    """One density, whose heights are scaled to at most 1, and the interval to shade under it."""

    name: str
    caption: str
    colour_index: int
    xs: Floats
    heights: Floats
    interval: tuple[float, float]
    prior: tuple[Floats, Floats] | None = None


class DensityChart(NamedTuple):
    """A row for each distribution, over a shared axis. See `LineChart` for the attributes."""

    title: str
    description: str
    x_axis: Axis
    ridges: Sequence[Ridge]
    x_guides: Sequence[Guide] = ()


Chart = LineChart | DensityChart
