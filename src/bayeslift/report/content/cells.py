"""Table cells and badges that several sections share."""

import math

from bayeslift.formatting import capitalize_first, format_absolute_loss, format_change, format_loss
from bayeslift.metrics import FittedMetric
from bayeslift.posterior import IntervalEstimate
from bayeslift.report.document import Badge, Bar

DECISION_BADGES = {
    "ship": Badge("ship", "positive"),
    "keep_control": Badge("keep control", "informative"),
    "keep_running": Badge("keep running", "caution"),
    "invalid": Badge("invalid", "negative"),
}
GUARDRAIL_BADGES = {
    "cleared": Badge("cleared", "positive", highlights_row=False),
    "pending": Badge("pending", "caution"),
    "harmed": Badge("harmed", "negative"),
}
CHECK_BADGES = {
    "ok": Badge("ok", "positive", highlights_row=False),
    "warn": Badge("warning", "caution"),
    "fail": Badge("failed", "negative"),
}
BLOCKED_BADGE = Badge("blocked", "negative")
# By the reasons for which the overall lift is misleading as a forecast.
UNRELIABLE_GAIN_BADGES = {
    "faded": Badge("faded", "caution"),
    "earlier_conversion": Badge("only earlier", "caution"),
    "denominator_differs": Badge("misleading", "caution"),
}

_MAX_UNIT_HEADER_LENGTH = 9


def format_change_headers(prob: float, *, is_relative: bool) -> list[str]:
    """Return the headers of the two cells of `format_change_cells`."""
    return ["Lift" if is_relative else "Difference", f"{prob * 100:g}% interval"]


def format_change_cells(estimate: IntervalEstimate | None, *, is_relative: bool) -> list[str]:
    """Return the median and the interval of a change, or two empty cells if it is undefined."""
    if estimate is None or math.isnan(estimate.median):
        return ["", ""]
    median, low, high = (
        format_change(value, is_relative=is_relative)
        for value in estimate.round_negligible_median()
    )
    return [median, f"{low} to {high}"]


def build_bar(estimate: IntervalEstimate | None) -> Bar | None:
    """Return the bar of a change, or None if it cannot be drawn."""
    return Bar(*estimate) if estimate and all(map(math.isfinite, estimate)) else None


def split_estimates(batch: IntervalEstimate) -> list[IntervalEstimate]:
    """Return the elements of a one-dimensional batch of estimates."""
    return list(map(IntervalEstimate, *(values.tolist() for values in batch)))


def format_value_cell(metric: FittedMetric, value: float) -> str:
    """Return a value of `metric`, or an empty cell for NaN."""
    return "" if math.isnan(value) else metric.format_value(value)


def format_loss_cell(loss: float, relative_loss: float) -> str:
    """Return an expected loss as a percentage, or as an amount if `relative_loss` is NaN."""
    if not math.isfinite(loss):
        return "" if math.isnan(loss) else "unbounded"
    return format_absolute_loss(loss) if math.isnan(relative_loss) else format_loss(relative_loss)


def format_units_header(metric: FittedMetric) -> str:
    """Return the header of the column that counts the metric's units."""
    noun = metric.unit_noun
    return capitalize_first(noun) if len(noun) <= _MAX_UNIT_HEADER_LENGTH else "Units"


def describe_direction(metric: FittedMetric) -> str:
    """Return which direction of `metric` is better."""
    return "higher is better" if metric.direction > 0 else "lower is better"
