"""Plots with an interval or a bar in each row."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from bayeslift.errors import InputError, make_unknown_name_error
from bayeslift.inference import Evaluation, PeriodLift
from bayeslift.messages import Option
from bayeslift.report import statistics
from bayeslift.report.charts.guides import build_guides
from bayeslift.report.charts.model import Axis
from bayeslift.report.content.cells import build_bar, split_estimates
from bayeslift.report.document import Bar
from bayeslift.report.funnel import find_funnel_steps
from bayeslift.report.plotting.charts import IntervalRow, draw_intervals


def draw_metric_lifts(evaluation: Evaluation, ax: Axes | None) -> Axes:
    """Draw every treatment's lift in every metric that has one."""
    rows, prob = [], evaluation.interval_prob
    for index, metric in enumerate(evaluation.metrics):
        if metric.has_lift:
            guides = build_guides(evaluation, index)
            rows.append(IntervalRow(metric.name))
            rows += [
                IntervalRow(name, build_bar(statistics.estimate_change(metric, i, prob)), i, guides)
                for i, name in enumerate(evaluation.variants)
                if i
            ]
    if not rows:
        raise InputError("No metric here has a relative lift. Plot its difference with plots.lift.")
    axis = _build_change_axis(prob, is_relative=True)
    return draw_intervals(f"Lift over {evaluation.variants[0]}", rows, axis, ax)


def draw_segments(evaluation: Evaluation, treatment: int, by: str | None, ax: Axes | None) -> Axes:
    """Draw a treatment's partly pooled lift in each segment, from the worst to the best."""
    name, metric = evaluation.variants[treatment], evaluation.metrics[0]
    segmentations, prob = evaluation.get_segments(0, treatment), evaluation.interval_prob
    if not segmentations:
        raise InputError(
            f"Variant {name!r} has no segments. Analyse a treatment with ", Option("by"), "."
        )
    if by is not None and by not in segmentations:
        raise make_unknown_name_error("segmentation", by, list(segmentations))
    segments = segmentations[by or next(iter(segmentations))]
    pooled = split_estimates(segments.lift.spread(prob))
    unpooled = segments.raw_lift.median if segments.raw_lift else np.full(len(pooled), np.nan)
    rows = [
        IntervalRow(segments.names[i], build_bar(pooled[i]), treatment, unpooled=unpooled[i])
        for i in sorted(range(len(pooled)), key=lambda i: metric.direction * pooled[i].median)
    ]
    axis = _build_change_axis(prob, is_relative=segments.relative)
    return draw_intervals(f"{name} on {metric.name}, by {segments.by}", rows, axis, ax)


def draw_periods(
    title: str, periods: Sequence[PeriodLift], treatment: int, prob: float, ax: Axes | None
) -> Axes:
    """Draw a treatment's lift in each of `periods`."""
    rows = [IntervalRow(p.label, Bar(p.lift, p.low, p.high), treatment) for p in periods]
    return draw_intervals(
        title, rows, _build_change_axis(prob, is_relative=periods[0].is_relative), ax
    )


def draw_funnel(evaluation: Evaluation, ax: Axes | None) -> Axes:
    """Draw each variant's share of all users who reach each step."""
    funnel, rows = find_funnel_steps(evaluation), []
    if funnel is None:
        raise InputError("There is no funnel. Analyse the data with ", Option("funnel"), ".")
    for step, shares in zip(funnel.names, funnel.shares, strict=True):
        rows.append(IntervalRow(step))
        rows += [
            IntervalRow(name, Bar(share, 0, share), index)
            for index, (name, share) in enumerate(zip(evaluation.variants, shares, strict=True))
        ]
    return draw_intervals("Share of all users who reach each step", rows, Axis(0, 1, "percent"), ax)


def _build_change_axis(prob: float, *, is_relative: bool) -> Axis:
    label = f"bars: the {prob * 100:g}% interval"
    return Axis(0, 1, "percent" if is_relative else "number", is_signed=True, label=label)
