"""Plots, drawn with Matplotlib from exact densities.

Each takes an optional `ax`, returns the axes that it drew on, and changes no global setting. A plot
with several panels divides the space of `ax` among them. Without `ax` it opens a pyplot figure; in
a thread or a server, pass the axes of a `matplotlib.figure.Figure`, and pyplot is never imported.

Example:
    >>> import bayeslift as bl
    >>> from matplotlib.figure import Figure
    >>> result = bl.compare({"A": bl.BinomialData(9000, 450), "B": bl.BinomialData(9000, 570)})
    >>> bl.plots.lift(result, ax=Figure().add_subplot()).get_title(loc="left")
    'Lift in conversion over A'
"""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from bayeslift.errors import InputError
from bayeslift.formatting import format_time
from bayeslift.inference import Evaluation
from bayeslift.messages import Option
from bayeslift.planning.results import Plan
from bayeslift.priors import LiftPrior
from bayeslift.report.charts import densities, timelines
from bayeslift.report.charts.curves import build_curves_chart
from bayeslift.report.charts.planning import build_plan_chart
from bayeslift.report.charts.priors import build_learned_prior_chart
from bayeslift.report.plotting import canvas
from bayeslift.report.plotting import intervals as interval_plots
from bayeslift.report.plotting.charts import draw_densities, draw_lines
from bayeslift.report.plotting.joint import draw_joint
from bayeslift.results import Analysis, Result
from bayeslift.results.variant import find_name_index
from bayeslift.spec.declaration import ensure_list
from bayeslift.spec.table import parse_day

__all__ = [
    "curves",
    "funnel",
    "history",
    "intervals",
    "joint",
    "learned_prior",
    "lift",
    "plan",
    "posteriors",
    "priors",
    "revenue",
    "segments",
    "since_exposure",
    "weeks",
]


def lift(
    result: Result,
    variant: str | None = None,
    *,
    over: Literal["control", "rest"] = "control",
    prior: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw the lift of `variant` or of each treatment, with its HDI, 0 and any tolerance.

    Args:
        result: One metric of one test.
        variant: The only variant to draw.
        over: "control", or "rest" for the lift over the best of the other variants.
        prior: Whether to draw the prior distribution of the lift behind it.
        ax: Where to draw.

    Raises:
        InputError: If there is no such lift.
    """
    evaluation = _get_metric_evaluation(result)
    if over not in ("control", "rest") or (prior and over == "rest"):
        raise InputError(
            "over is 'control' or 'rest', and the prior is drawn only over the control."
        )
    variants = None if variant is None else [find_name_index("variant", variant, result.variants)]
    chart = densities.build_lift_chart(
        evaluation, variants, is_over_rest=over == "rest", has_prior=prior
    )
    return draw_densities(chart, ax)


def posteriors(result: Result, *, ax: Axes | None = None) -> Axes:
    """Draw each variant's true value of the metric `result`, with its HDI."""
    return draw_densities(densities.build_posteriors_chart(_get_metric_evaluation(result)), ax)


def revenue(result: Result, *, ax: Axes | None = None) -> list[Axes]:
    """Draw the lift in revenue per visitor and in its two factors, on one scale.

    Raises:
        InputError: If `result` has no factors.
    """
    evaluation = _get_metric_evaluation(result)
    if not result.metric.factors:
        raise InputError(f"{result.name!r} is not a revenue metric, so it has no buyers or orders.")
    parts = [evaluation, *(evaluation.select_metric(0, key) for key in result.metric.factors)]
    charts = [densities.build_lift_chart(part) for part in parts]
    low, high = (
        min(chart.x_axis.low for chart in charts),
        max(chart.x_axis.high for chart in charts),
    )
    whole = canvas.prepare_axes(ax, len(charts) * (0.2 + 0.8 * len(result)))
    return [
        draw_densities(chart._replace(x_axis=chart.x_axis._replace(low=low, high=high)), panel)
        for chart, panel in zip(charts, canvas.split_axes(whole, [1] * len(charts)), strict=True)
    ]


def priors(
    results: Mapping[str, Result], variant: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the lift of `variant`, by default the first treatment, under `compare_priors`."""
    evaluations = {name: _get_metric_evaluation(result) for name, result in results.items()}
    treatment = _find_treatment(next(iter(evaluations.values())), variant)
    return draw_lines(densities.build_priors_chart(evaluations, treatment), ax)


def joint(
    result: Result,
    first: str | None = None,
    second: str | None = None,
    *,
    day: date | str | float | None = None,
    ax: Axes | None = None,
) -> list[Axes]:
    """Draw two variants' joint posterior with the line of equality, then its two marginals.

    Args:
        result: One metric of one test.
        first: The variant on the horizontal axis; by default the control.
        second: The variant on the vertical axis; by default the first treatment.
        day: With a time column: the date or day number as of which to draw it.
        ax: Where to draw.

    Raises:
        InputError: If both are the same variant, or `day` is not in the history.
    """
    evaluation, title = _get_metric_evaluation(result), result.name
    first_index, second_index = (
        default if name is None else find_name_index("variant", name, result.variants)
        for default, name in enumerate((first, second))
    )
    if first_index == second_index:
        raise InputError("Name two different variants.")
    if day is not None:
        time = parse_day(day, Option("day"))
        if evaluation.history is None or evaluation.times is None:
            raise InputError(Option("day"), " requires an analysis with ", Option("time"), ".")
        index = find_name_index("day", format_time(time), list(map(format_time, evaluation.times)))
        evaluation = evaluation.history.select_batch(np.array(index))
        title = f"{title} on {format_time(time)}"
    return draw_joint(evaluation, (first_index, second_index), title, ax)


def history(
    analysis: Analysis | Result, show: Sequence[str] | None = None, *, ax: Axes | None = None
) -> list[Axes]:
    """Draw the first metric day by day, with the day on which each rule would have stopped.

    Args:
        analysis: One test with a time column. If it is invalid or blocked, no stop is marked.
        show: One or more of "observed", "lift", "chance", "loss", "p_value" and "traffic".
        ax: Where to draw.

    Raises:
        InputError: If there is no history, or a panel is unknown.
    """
    evaluation = _get_evaluation(analysis)
    marks_stop = not analysis.as_analysis().subject.hides_other_decisions
    charts = [
        timelines.build_history_chart(evaluation, panel, marks_stop=marks_stop)
        for panel in ensure_list(show or timelines.DEFAULT_PANELS)
    ]
    panels = canvas.split_axes(canvas.prepare_axes(ax, 0.4 + 2.1 * len(charts)), [1] * len(charts))
    return [
        draw_lines(chart, panel, names_series=panel is panels[0])
        for chart, panel in zip(charts, panels, strict=True)
    ]


def intervals(analysis: Analysis | Result, *, ax: Axes | None = None) -> Axes:
    """Draw every treatment's lift in every metric that has one. A cross marks a tolerance."""
    return interval_plots.draw_metric_lifts(_get_evaluation(analysis), ax)


def segments(
    result: Result, variant: str | None = None, *, by: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the lift of `variant` in each segment of `by`. Each defaults to the first one."""
    evaluation = _get_metric_evaluation(result)
    return interval_plots.draw_segments(evaluation, _find_treatment(evaluation, variant), by, ax)


def weeks(result: Result, variant: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the lift of `variant`, by default the first treatment, in each week alone.

    Raises:
        InputError: If the metric has no weekly lifts.
    """
    evaluation = _get_metric_evaluation(result)
    treatment = _find_treatment(evaluation, variant)
    if not (periods := evaluation.estimate_weekly_lifts(0, treatment)):
        raise InputError(
            f"{result.name!r} has no lift by week. That requires ", Option("time"), "."
        )
    title = f"{result.variants[treatment]} on {result.name}, by week"
    return interval_plots.draw_periods(title, periods, treatment, evaluation.interval_prob, ax)


def since_exposure(result: Result, variant: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the lift of `variant`, by default the first treatment, by days since exposure.

    Raises:
        InputError: If users are not followed over days.
    """
    evaluation = _get_metric_evaluation(result)
    treatment = _find_treatment(evaluation, variant)
    if not (periods := evaluation.estimate_lifts_by_age(0, treatment)):
        raise InputError(
            f"{result.name!r} has no lift by time since exposure. That requires users with rows on "
            "several days, and ",
            Option("unit"),
            " and ",
            Option("time"),
            ".",
        )
    title = f"{result.variants[treatment]} on {result.name}, by time since exposure"
    return interval_plots.draw_periods(title, periods, treatment, evaluation.interval_prob, ax)


def funnel(analysis: Analysis, *, ax: Axes | None = None) -> Axes:
    """Draw each variant's share of all users who reach each step of the funnel of `analysis`."""
    return interval_plots.draw_funnel(_get_evaluation(analysis), ax)


def curves(result: Result, *, ax: Axes | None = None) -> Axes:
    """Draw each variant's share of users with an event, by days since exposure.

    Raises:
        InputError: If `result` is not the time until an event.
    """
    chart = build_curves_chart(_get_metric_evaluation(result), 0)
    if chart is None:
        raise InputError(f"{result.name!r} is not the time until an event, so it has no curves.")
    return draw_lines(chart, ax)


def plan(plan: Plan, *, ax: Axes | None = None) -> Axes:
    """Draw the share of tests with each verdict by day, within two Monte Carlo errors."""
    return draw_lines(build_plan_chart(plan), ax)


def learned_prior(prior: LiftPrior, *, ax: Axes | None = None) -> Axes:
    """Draw the prior on true lifts, over the measured lifts that it was learned from."""
    return draw_lines(build_learned_prior_chart(prior), ax)


def _get_evaluation(analysis: Analysis | Result) -> Evaluation:
    if not isinstance(analysis, Analysis | Result) or analysis.shape:
        raise InputError("This plot takes the analysis of one test.")
    return analysis.evaluation


def _get_metric_evaluation(result: Result) -> Evaluation:
    if not isinstance(result, Result) or result.shape:
        raise InputError('This plot takes one metric of one test, such as analysis["spend"].')
    return result.evaluation


def _find_treatment(evaluation: Evaluation, variant: str | None) -> int:
    index = 1 if variant is None else find_name_index("variant", variant, evaluation.variants)
    if index == 0:
        raise InputError("The control has no lift. Name a treatment.")
    return index
