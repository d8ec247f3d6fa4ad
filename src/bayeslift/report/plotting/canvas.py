"""Axes, labels and legends in the plots' common style."""

import textwrap
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from matplotlib import font_manager, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis as MatplotlibAxis
from rich.cells import cell_len

from bayeslift.errors import InputError
from bayeslift.report.charts.colours import PALETTE, get_palette_index
from bayeslift.report.charts.model import Axis
from bayeslift.report.charts.ticks import find_ticks, format_tick
from bayeslift.report.document import make_printable

TEXT_COLOUR, GRID_COLOUR, GUIDE_COLOUR = "#1f2937", "#d1d5db", "#b01e22"
FONT_SIZE = 9
_SPINE_COLOUR = "#9ca3af"
_CHARACTERS_PER_INCH = 13
_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Hiragino Sans",
    "PingFang SC",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Arial Unicode MS",
    "Nirmala UI",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
)


class _RoundLocator(ticker.Locator):
    """Round ticks for the current limits, which the caller may change."""

    def __init__(self, axis: Axis, max_count: int) -> None:
        self._chart_axis, self._max_count = axis, max_count

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        return find_ticks(self._chart_axis._replace(low=low, high=high), self._max_count)


def get_colour(colour_index: int | None) -> str:
    """Return the colour of a variant, or that of text for None."""
    return TEXT_COLOUR if colour_index is None else PALETTE[get_palette_index(colour_index)]


def prepare_axes(ax: Axes | None, height: float, width: float = 6.4) -> Axes:
    """Return `ax` in the common style, or new axes on a figure of this size in inches."""
    if ax is None:
        # Only for a caller who gives no axes: pyplot is what displays a figure in a notebook.
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(_SPINE_COLOUR)
    ax.tick_params(labelsize=FONT_SIZE, color=_SPINE_COLOUR, labelcolor=TEXT_COLOUR)
    return ax


def split_axes(ax: Axes, heights: Sequence[float], widths: Sequence[float] = (1,)) -> list[Axes]:
    """Return a grid of axes that replaces `ax`, with these relative sizes."""
    subplot_spec, figure = ax.get_subplotspec(), ax.figure
    if subplot_spec is None:
        raise InputError("This plot has several panels, so `ax` must come from plt.subplots.")
    ax.remove()
    grid = subplot_spec.subgridspec(
        len(heights), len(widths), height_ratios=heights, width_ratios=widths
    )
    return [prepare_axes(figure.add_subplot(grid[i]), 0) for i in range(len(heights) * len(widths))]


def get_text_properties(text: str) -> dict[str, Any]:
    """Return the properties under which a user's `text` is neither TeX nor missing glyphs."""
    fonts = {} if text.isascii() else {"fontfamily": ["sans-serif", *_find_fallback_fonts()]}
    return {"parse_math": False, "usetex": False, "color": TEXT_COLOUR, **fonts}


def wrap_label(text: str, width: int) -> str:
    """Return `text` in lines of about `width` characters. No word is split or dropped."""
    text = make_printable(text)
    width = max(width * len(text) // max(cell_len(text), 1), 1)
    return textwrap.fill(text, width, break_long_words=False)


def count_characters(ax: Axes) -> int:
    """Return about how many characters fit across `ax`."""
    return int(ax.bbox.width / ax.figure.dpi * _CHARACTERS_PER_INCH)


def set_title(ax: Axes, text: str) -> None:
    """Set the title of `ax`, wrapped to its width."""
    label = wrap_label(text, count_characters(ax))
    ax.set_title(label, loc="left", fontsize=FONT_SIZE + 1, **get_text_properties(text))


def configure_axis(target: MatplotlibAxis, axis: Axis, max_tick_count: int = 7) -> None:
    """Give `target` the ticks and the label of `axis`. The caller sets the limits."""
    target.set_major_locator(_RoundLocator(axis, max_tick_count))
    target.set_minor_locator(ticker.NullLocator())
    target.set_major_formatter(ticker.FuncFormatter(partial(_format_tick, axis)))
    label = wrap_label(axis.label, 60)
    target.set_label_text(label, fontsize=FONT_SIZE, **get_text_properties(label))


def add_legend(ax: Axes, handles: Sequence[Artist], names: Sequence[str]) -> None:
    """Add a legend under `ax`, where it covers no data."""
    labels = [wrap_label(name, 32) for name in names]
    longest = max(len(line) for label in labels for line in label.splitlines() or [""])
    legend = ax.legend(
        handles,
        ["x"] * len(handles),  # Matplotlib would drop a label that starts with an underscore
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.5 if ax.get_xlabel() else 2.5,
        ncols=max(count_characters(ax) // (longest + 7), 1),
        fontsize=FONT_SIZE - 1,
        frameon=False,
        handlelength=1.8,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **get_text_properties(label))


def _format_tick(axis: Axis, value: float, _position: int | None) -> str:
    return format_tick(axis, value)


@cache
def _find_fallback_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _FALLBACK_FONTS if name in installed]
