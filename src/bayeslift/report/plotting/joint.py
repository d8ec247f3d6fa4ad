"""The plot of two variants' joint posterior."""

import numpy as np
from matplotlib.axes import Axes

from bayeslift.inference import Evaluation
from bayeslift.report.charts.densities import PLOTTED_PROBABILITY, find_limits, sample_density
from bayeslift.report.charts.model import Axis
from bayeslift.report.plotting import canvas
from bayeslift.report.plotting.canvas import FONT_SIZE, TEXT_COLOUR

_GRID_SIZE = 90
_EXCLUDED_PROBABILITIES = (0.05, 0.2, 0.5)
_REGION_OPACITIES = (0.2, 0.45, 0.8)


def draw_joint(
    evaluation: Evaluation, pair: tuple[int, int], title: str, ax: Axes | None
) -> list[Axes]:
    """Draw the first metric's joint density for `pair`, and return it and its two marginals."""
    metric, names = evaluation.metrics[0], [evaluation.variants[index] for index in pair]
    colours = [canvas.get_colour(index) for index in pair]
    marginals = [metric.joint.build_marginal(index) for index in pair]
    limits = find_limits(marginals)
    xs, ys = (
        np.linspace(*marginal.interval(PLOTTED_PROBABILITY), _GRID_SIZE) for marginal in marginals
    )
    density = metric.joint.compute_pair_density(*pair, xs, ys)

    top, corner, main, side = canvas.split_axes(canvas.prepare_axes(ax, 5.0, 5.2), (1, 5), (5, 1))
    corner.remove()
    ascending = np.sort(density.ravel())
    cutoffs = ascending[
        (ascending.cumsum() / ascending.sum()).searchsorted(_EXCLUDED_PROBABILITIES)
    ]
    levels = np.unique(np.append(cutoffs, 2 * ascending[-1]))
    shades = [(colours[1], opacity) for opacity in _REGION_OPACITIES]
    main.contourf(xs, ys, density, levels, colors=shades[: len(levels) - 1])
    main.plot(limits, limits, color=TEXT_COLOUR, linewidth=0.9, linestyle="--")
    main.set(xlim=limits, ylim=limits)
    axis = Axis(*limits, "percent" if metric.is_rate else "number")
    corners = [(0.97, 0.04, "right", "bottom"), (0.03, 0.97, "left", "top")]
    for target, name, (x, y, ha, va) in zip((main.xaxis, main.yaxis), names, corners, strict=True):
        canvas.configure_axis(target, axis._replace(label=name), 6)
        text = canvas.wrap_label(f"{name} is higher", 24)
        properties = canvas.get_text_properties(text)
        main.text(x, y, text, transform=main.transAxes, ha=ha, va=va, size=FONT_SIZE, **properties)
    top.fill_between(*sample_density(marginals[0], *limits), color=colours[0], alpha=0.6, lw=0)
    side.fill_betweenx(*sample_density(marginals[1], *limits), color=colours[1], alpha=0.6, lw=0)
    top.set(xlim=limits, ylim=(0, None))
    side.set(ylim=limits, xlim=(0, None))
    top.set_axis_off()
    side.set_axis_off()
    canvas.set_title(top, f"{title}: 50%, 80% and 95% regions")
    return [main, top, side]
