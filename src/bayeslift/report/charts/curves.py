"""The chart of a time until an event."""

from bayeslift.formatting import format_percent
from bayeslift.inference import Evaluation
from bayeslift.report.charts.model import Axis, LineChart, Series


def build_curves_chart(evaluation: Evaluation, metric_index: int) -> LineChart | None:
    """Return each variant's share of units with an event by day, if the metric has such curves."""
    metric = evaluation.metrics[metric_index]
    if metric.curves is None:
        return None
    days, fractions = metric.curves
    series = [Series(name, days, fractions[i], i) for i, name in enumerate(evaluation.variants)]
    title = f"Share of {metric.unit_noun} with the event so far"
    endings = "; ".join(f"{line.name}: {format_percent(line.ys[-1], 3)}" for line in series)
    return LineChart(
        title=title,
        description=f"{title}. By day {days[-1]:g}, {endings}.",
        x_axis=Axis(0, days[-1], "day", label="days since exposure"),
        y_axis=Axis(0, 1.1 * fractions.max() or 1, "percent"),
        series=series,
    )
