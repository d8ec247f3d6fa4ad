"""Charts of how the first metric of an experiment stood after each day."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import Literal, NamedTuple

import numpy as np

from bayeslift.arrays import Floats
from bayeslift.errors import InputError, make_unknown_name_error
from bayeslift.formatting import (
    format_amount,
    format_loss,
    format_p_value,
    format_probability,
    format_time,
)
from bayeslift.inference import Evaluation
from bayeslift.inference.contrast import compute_p_values
from bayeslift.inference.days import Time
from bayeslift.messages import Option
from bayeslift.metrics import FittedMetric
from bayeslift.report import statistics
from bayeslift.report.charts.guides import build_guides
from bayeslift.report.charts.model import Axis, LineChart, Series
from bayeslift.report.document import Guide
from bayeslift.spec.rules import ExpectedLossRule, HDIRule, ZTestRule

DEFAULT_PANELS = ("observed", "lift", "chance", "loss", "p_value")
_MAX_BANDS = 3
_MAX_LINES = 13  # one for each colour
_MIN_LOGARITHMIC_TOP = 1e-6


class _Timeline(NamedTuple):
    evaluation: Evaluation
    metric: FittedMetric  # with a day axis
    times: Sequence[Time]

    @property
    def variants(self) -> list[int]:
        """The variants to draw: all, or of many the control and the reported treatment."""
        count = self.metric.variant_count
        is_few = count <= _MAX_LINES
        return list(range(count)) if is_few else [0, int(self.evaluation.reported_treatment)]

    @property
    def days(self) -> Floats:
        return np.array([_convert_time(time) for time in self.times])

    def build_series(self, values: Floats, variants: Sequence[int]) -> list[Series]:
        return [Series(self.evaluation.variants[i], self.days, values[:, i], i) for i in variants]

    def build_comparison_series(self, values: Floats, variants: Sequence[int]) -> list[Series]:
        is_compared = statistics.find_compared_variants(self.metric)
        return self.build_series(np.where(is_compared, values, np.nan), variants)

    def build_chart(
        self,
        title: str,
        series: Sequence[Series],
        y_axis: Axis,
        format_value: Callable[[float], str],
        y_guides: Sequence[Guide] = (),
    ) -> LineChart:
        endings = [f"{s.name}: {format_value(s.ys[-1])}" for s in series if np.isfinite(s.ys[-1])]
        first, last = self.days[[0, -1]]
        margin = 0.5 if first == last else 0
        unit: Literal["date", "day"] = "date" if isinstance(self.times[0], date) else "day"
        return LineChart(
            title=title,
            description=f"{title}. On {format_time(self.times[-1])}, {'; '.join(endings)}.",
            x_axis=Axis(first - margin, last + margin, unit),
            y_axis=y_axis,
            series=series,
            y_guides=y_guides,
        )


def build_history_chart(
    evaluation: Evaluation, panel: str, *, marks_stop: bool = False
) -> LineChart:
    """Return one panel of the history, and with `marks_stop` the day on which its rule stops.

    Raises:
        InputError: If `panel` is unknown, or there is no history.
    """
    if evaluation.history is None or evaluation.times is None:
        raise InputError("There is no history. Analyse the data with ", Option("time"), ".")
    if panel not in _PANELS:
        raise make_unknown_name_error("panel", panel, list(_PANELS))
    build_panel, rule_name = _PANELS[panel]
    chart = build_panel(_Timeline(evaluation, evaluation.history.metrics[0], evaluation.times))
    if marks_stop and rule_name and (time := evaluation.stops[rule_name].time) is not None:
        chart = chart._replace(x_guides=[Guide(_convert_time(time), f"{rule_name} rule stops")])
    return chart


def _build_observed_panel(timeline: _Timeline) -> LineChart:
    metric = timeline.metric
    series = timeline.build_series(statistics.get_observed_values(metric), timeline.variants)
    limits = _find_limits([line.ys for line in series])
    axis = Axis(*limits, "percent" if metric.is_rate else "number")
    return timeline.build_chart(
        f"Observed so far: {metric.name}", series, axis, metric.format_value
    )


def _build_lift_panel(timeline: _Timeline) -> LineChart:
    evaluation, final_metric = timeline.evaluation, timeline.evaluation.metrics[0]
    treatments, series = timeline.variants[1:], []
    has_all_bands = len(treatments) <= _MAX_BANDS
    for index in treatments:
        estimate = statistics.estimate_daily_changes(evaluation, 0, index)
        has_band = has_all_bands or index == evaluation.reported_treatment
        band = (estimate.low, estimate.high) if has_band else None
        series.append(
            Series(evaluation.variants[index], timeline.days, estimate.median, index, band)
        )
    guides = build_guides(evaluation, 0)
    levels = [np.full(len(timeline.days), value) for value in (0, *(g.value for g in guides))]
    values = [*levels, *(array for line in series for array in (line.ys, *(line.band or ())))]
    unit: Literal["percent", "number"] = "percent" if final_metric.has_lift else "number"
    title = (
        f"{final_metric.change_noun.capitalize()} so far, with "
        f"{'its' if has_all_bands else 'one'} {evaluation.interval_prob * 100:g}% interval"
    )
    axis = Axis(*_find_limits(values), unit, is_signed=True)
    return timeline.build_chart(title, series, axis, final_metric.format_change, guides)


def _build_chance_panel(timeline: _Timeline) -> LineChart:
    probabilities = timeline.metric.joint.ranking.prob_beats_control
    series = timeline.build_comparison_series(probabilities, timeline.variants[1:])
    axis = Axis(-0.03, 1.03, "percent")
    return timeline.build_chart("Chance to beat the control", series, axis, format_probability)


def _build_loss_panel(timeline: _Timeline) -> LineChart:
    metric, rule = timeline.metric, timeline.evaluation.stops[ExpectedLossRule.name].rule
    assert isinstance(rule, ExpectedLossRule)
    threshold, losses = rule.parse_threshold(), metric.joint.ranking.expected_loss
    is_relative = threshold.is_relative and metric.has_lift
    if is_relative:
        losses = statistics.compute_relative_losses(metric, losses)
    is_comparable = is_relative == threshold.is_relative and threshold.amount > 0
    guides = [Guide(threshold.amount, f"threshold {threshold}")] if is_comparable else []
    series = timeline.build_comparison_series(losses, timeline.variants)
    axis = _build_logarithmic_axis(series, guides, is_percent=is_relative or metric.is_rate)
    format_value = format_loss if axis.unit == "percent" else format_amount
    return timeline.build_chart("Expected loss", series, axis, format_value, guides)


def _build_p_value_panel(timeline: _Timeline) -> LineChart:
    rule = timeline.evaluation.stops[ZTestRule.name].rule
    assert isinstance(rule, ZTestRule)
    series = timeline.build_comparison_series(
        compute_p_values(timeline.metric), timeline.variants[1:]
    )
    guides = [Guide(rule.alpha, f"threshold {rule.alpha:g}")]
    axis = _build_logarithmic_axis(series, guides, is_percent=False)
    return timeline.build_chart("p-value of the z-test", series, axis, format_p_value, guides)


def _build_traffic_panel(timeline: _Timeline) -> LineChart:
    counts = np.diff(timeline.metric.unit_count, axis=0, prepend=0)
    series = timeline.build_series(counts, timeline.variants)
    axis = Axis(min(counts.min(), 0), 1.15 * max(counts.max(), 1))
    title = f"New {timeline.metric.unit_noun} each day"
    return timeline.build_chart(title, series, axis, "{:,.0f}".format)


def _build_logarithmic_axis(
    series: Sequence[Series], guides: Sequence[Guide], *, is_percent: bool
) -> Axis:
    """Return an axis that lines leave once they fall far below the guide."""
    values = np.nan_to_num([line.ys for line in series], nan=0, posinf=0)
    top = max(values.max(), _MIN_LOGARITHMIC_TOP, *(guide.value for guide in guides))
    reference = guides[0].value if guides else top / 100
    bottom = float(np.clip(values.min() / 2, reference / 200, reference / 6))
    return Axis(bottom, 2 * top, "percent" if is_percent else "number", is_logarithmic=True)


def _find_limits(series: Sequence[Floats]) -> tuple[float, float]:
    """Return limits that hold all but the first sixth of the days, which swing the most."""
    later = np.array(series)[:, len(series[0]) // 6 :]
    finite = later[np.isfinite(later)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    margin = (high - low) / 6 or abs(high) / 10 or 1
    return low - margin, high + margin


def _convert_time(time: Time) -> float:
    return float(time.toordinal() if isinstance(time, date) else time)


# Each panel's builder, and the name of the rule whose stop it can mark.
_PANELS: dict[str, tuple[Callable[[_Timeline], LineChart], str | None]] = {
    "observed": (_build_observed_panel, None),
    "lift": (_build_lift_panel, HDIRule.name),
    "chance": (_build_chance_panel, "default"),
    "loss": (_build_loss_panel, ExpectedLossRule.name),
    "p_value": (_build_p_value_panel, ZTestRule.name),
    "traffic": (_build_traffic_panel, None),
}
