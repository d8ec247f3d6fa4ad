"""The page's charts, drawn with Matplotlib."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayeslift.report.charts.model import Axis, DensityChart, LineChart
from bayeslift.report.document import Bar, Guide
from bayeslift.report.plotting import canvas
from bayeslift.report.plotting.canvas import FONT_SIZE, GRID_COLOUR, GUIDE_COLOUR, TEXT_COLOUR

_CAPTION_LINE_INCHES = 0.17
_GUIDE_STYLES = ("dashed", "dotted", "dashdot")


class IntervalRow(NamedTuple):
    """A row of `draw_intervals`. Without a bar, its label is a heading."""

    label: str
    bar: Bar | None = None
    colour_index: int | None = None
    guides: Sequence[Guide] = ()
    unpooled: float | None = None


def draw_densities(chart: DensityChart, ax: Axes | None) -> Axes:
    """Draw a row for each distribution, captioned with its median and its shaded interval."""
    row_count = len(chart.ridges)
    ax = canvas.prepare_axes(ax, 2.5 if row_count == 1 else 1.1 + 0.85 * row_count)
    width = canvas.count_characters(ax)
    # The left-to-right mark keeps the figures out of a right-to-left name.
    captions = [
        canvas.wrap_label(ridge.name, max(width - len(ridge.caption), width // 2))
        + ("" if ridge.name.isascii() else "\N{LEFT-TO-RIGHT MARK}")
        + f": {ridge.caption}"
        for ridge in chart.ridges
    ]
    line_count = max(caption.count("\n") for caption in captions) + 1.6
    row_inches = max(ax.bbox.height / ax.figure.dpi / row_count, 0.01)
    peak = float(np.clip(1 - _CAPTION_LINE_INCHES * line_count / row_inches, 0.2, 0.85))
    handles: dict[str, Artist] = {}
    for base, ridge, caption in zip(
        reversed(range(row_count)), chart.ridges, captions, strict=True
    ):
        colour, heights = canvas.get_colour(ridge.colour_index), base + peak * ridge.heights
        is_inside = (ridge.xs >= ridge.interval[0]) & (ridge.xs <= ridge.interval[1])
        ax.fill_between(
            ridge.xs[is_inside], base, heights[is_inside], color=colour, alpha=0.35, lw=0
        )
        ax.axhline(base, color=GRID_COLOUR, linewidth=0.8, zorder=0)
        ax.plot(ridge.xs, heights, color=colour, linewidth=1.4)
        ax.plot(ridge.interval, [base, base], color=colour, linewidth=3.5, solid_capstyle="butt")
        if chart.x_axis.is_signed:
            ax.plot([0, 0], [base, base + peak], color=TEXT_COLOUR, linewidth=0.9)
        if ridge.prior:
            xs, prior_heights = ridge.prior
            (handles["prior"],) = ax.plot(
                xs, base + peak * prior_heights, "--", color=TEXT_COLOUR, lw=1
            )
        for guide, style in zip(chart.x_guides, _GUIDE_STYLES, strict=False):
            (handles[guide.label],) = ax.plot(
                [guide.value] * 2, [base, base + peak], color=GUIDE_COLOUR, linestyle=style, lw=1.2
            )
        ax.text(
            0,
            base + peak + 0.02,
            caption,
            transform=ax.get_yaxis_transform(),
            va="bottom",
            fontsize=FONT_SIZE,
            **canvas.get_text_properties(caption),
        ).set_in_layout(False)
    ax.set(ylim=(-0.06, row_count - 0.06), yticks=[])
    ax.spines["left"].set_visible(False)
    return _finish_axes(ax, chart.title, chart.x_axis, handles)


def draw_lines(chart: LineChart, ax: Axes | None, *, names_series: bool = True) -> Axes:
    """Draw lines with their bands and guides. The legend has the lines only if `names_series`."""
    ax, handles = canvas.prepare_axes(ax, 3.6), dict[str, Artist]()
    for series in chart.series:
        colour, marker = canvas.get_colour(series.colour_index), "o" if len(series.xs) < 3 else ""
        (line,) = ax.plot(series.xs, series.ys, color=colour, linestyle=series.style, marker=marker)
        if names_series:
            handles[series.name] = line
        if series.band:
            ax.fill_between(series.xs, *series.band, color=colour, alpha=0.18, linewidth=0)
    for draw_line, axis in ((ax.axvline, chart.x_axis), (ax.axhline, chart.y_axis)):
        if axis and axis.is_signed:
            draw_line(0, color=TEXT_COLOUR, linewidth=0.9)
    for guide, style in zip(chart.y_guides, _GUIDE_STYLES, strict=False):
        handles[guide.label] = ax.axhline(guide.value, color=GUIDE_COLOUR, linestyle=style, lw=1)
    for guide, style in zip(chart.x_guides, _GUIDE_STYLES[1:], strict=False):
        handles[guide.label] = ax.axvline(guide.value, color=TEXT_COLOUR, linestyle=style, lw=1)
    if chart.y_axis is None:
        ax.set(ylim=(0, None), yticks=[])
        ax.spines["left"].set_visible(False)
    else:
        ax.set_yscale("log" if chart.y_axis.is_logarithmic else "linear")
        ax.set_ylim(chart.y_axis.low, chart.y_axis.high)
        canvas.configure_axis(ax.yaxis, chart.y_axis, 6)
    return _finish_axes(ax, chart.title, chart.x_axis, handles)


def draw_intervals(title: str, rows: Sequence[IntervalRow], axis: Axis, ax: Axes | None) -> Axes:
    """Draw an interval in each row, or a bar from 0 if `axis` is not signed."""
    labels = [canvas.wrap_label(row.label, 28) for row in rows]
    heights = np.array([0.5 + 0.5 * (label.count("\n") + 1) for label in labels])
    positions = heights.cumsum() - heights / 2
    ax, handles = canvas.prepare_axes(ax, 1.3 + 0.3 * heights.sum()), dict[str, Artist]()
    for position, row in zip(positions, rows, strict=True):
        colour = canvas.get_colour(row.colour_index)
        if row.bar and axis.is_signed:
            ax.plot([row.bar.low, row.bar.high], [position] * 2, color=colour, linewidth=2.5)
            ax.plot(row.bar.center, position, "o", color=colour, markersize=6)
        elif row.bar:
            ax.barh(position, row.bar.center, height=0.7, color=colour)
        for guide in row.guides:
            ax.plot(guide.value, position, "x", color=GUIDE_COLOUR, markersize=6)
            handles[guide.label.partition(" ")[0]] = Line2D(
                [], [], color=GUIDE_COLOUR, marker="x", lw=0
            )
        if row.unpooled is not None:
            (handles["the segment alone"],) = ax.plot(
                row.unpooled, position, "o", color=TEXT_COLOUR, markerfacecolor="none", ms=4.5
            )
    ax.axvline(0, color=TEXT_COLOUR, linewidth=0.9, zorder=1)
    ax.set_yticks(positions, labels, **canvas.get_text_properties("".join(labels)))
    for tick_label, row in zip(ax.get_yticklabels(), rows, strict=True):
        tick_label.set_fontweight("normal" if row.bar else "bold")
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(heights.sum(), 0)
    ax.spines["left"].set_visible(False)
    low, high = ax.get_xlim()
    return _finish_axes(ax, title, axis._replace(low=low, high=high), handles)


def _finish_axes(ax: Axes, title: str, x_axis: Axis, handles: dict[str, Artist]) -> Axes:
    ax.set_xlim(x_axis.low, x_axis.high)
    canvas.configure_axis(ax.xaxis, x_axis, int(np.clip(canvas.count_characters(ax) // 10, 4, 8)))
    canvas.set_title(ax, title)
    if handles:
        canvas.add_legend(ax, list(handles.values()), list(handles))
    return ax
