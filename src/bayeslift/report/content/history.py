"""The sections on each day, and on what the classic rules would have done."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial
from itertools import compress

from bayeslift.formatting import format_p_value, format_probability, format_time
from bayeslift.inference import Evaluation, Verdict
from bayeslift.inference.contrast import compute_p_values
from bayeslift.report import statistics
from bayeslift.report.charts.model import Chart
from bayeslift.report.content import cells
from bayeslift.report.content.breakdowns import select_detailed_treatments
from bayeslift.report.content.metrics import is_plotted
from bayeslift.report.document import (
    Block,
    ChartGroup,
    Explanation,
    Paragraph,
    ReportTable,
    Row,
    Section,
)
from bayeslift.report.subjects import ExperimentSubject


def build_daily_section(subject: ExperimentSubject, history: Evaluation) -> Section:
    """Return how each plotted metric stood at the end of each day."""
    blocks: list[Block] = [ChartGroup(partial(_build_charts, subject.evaluation, ["observed"]))]
    blocks += [
        _build_daily_table(subject, history, index, treatment)
        for index, metric in enumerate(subject.evaluation.metrics)
        if is_plotted(metric, index)
        for treatment in select_detailed_treatments(subject)
    ]
    return Section("Day by day", blocks)


def build_traffic_blocks(subject: ExperimentSubject, history: Evaluation) -> list[Block]:
    """Return the chart and the table of the units so far, which help to locate a fault."""
    variants, metric = [0, *select_detailed_treatments(subject)], history.metrics[0]
    rows = [
        Row([day, *(f"{count:,.0f}" for count in counts)])
        for day, counts in zip(_format_days(history), metric.unit_count[:, variants], strict=True)
    ]
    headers = ["Day", *(history.variants[index] for index in variants)]
    return [
        ChartGroup(partial(_build_charts, subject.evaluation, ["traffic"])),
        ReportTable(headers, rows, f"Daily figures: {metric.unit_noun} so far", is_collapsed=True),
    ]


def build_classic_rules_section(subject: ExperimentSubject, history: Evaluation) -> Section:
    """Return when each rule would have stopped, unless that could read as a recommendation."""
    title, evaluation = "Classic rules", subject.evaluation
    if subject.hides_other_decisions:
        cause = "the test is invalid" if subject.is_invalid else "a guardrail is harmed"
        return Section(title, [Paragraph(f"They are left out, because {cause}.")])
    rows = [
        Row(
            [stop.rule.title, "", "has not"]
            if stop.time is None
            else [stop.rule.title, stop.variant or evaluation.variants[0], format_time(stop.time)]
        )
        for stop in evaluation.stops.values()
    ]
    blocks: list[Block] = [
        Explanation(
            "Early days swing widely, so a rule that stops on the first good-looking day often "
            "names a false winner. The default rule allows for that, and the classic ones do not. "
            "An HDI is an interval like those above. The p-value is how often identical variants "
            "would differ this much at a single look."
        ),
        ReportTable(["Rule", "Then ahead", "Would have\nstopped"], rows, text_column_count=2),
        ChartGroup(partial(_build_charts, evaluation, ["chance", "loss", "p_value"])),
        *(
            _build_classic_table(history, treatment)
            for treatment in select_detailed_treatments(subject)
        ),
    ]
    return Section(title, blocks, "for comparison only")


def _build_charts(evaluation: Evaluation, panels: Sequence[str]) -> list[Chart]:
    from bayeslift.report.charts.timelines import build_history_chart  # only the page needs it

    if len(evaluation.times or ()) < 2:
        return []
    return [build_history_chart(evaluation, panel) for panel in panels]


def _build_daily_table(
    subject: ExperimentSubject, history: Evaluation, index: int, treatment: int
) -> ReportTable:
    metric, prob = history.metrics[index], history.interval_prob
    is_relative = subject.evaluation.metrics[index].has_lift
    observed = statistics.get_observed_values(metric)[:, [0, treatment]].tolist()
    changes = cells.split_estimates(
        statistics.estimate_daily_changes(subject.evaluation, index, treatment)
    )
    rows = [
        [
            day,
            *(cells.format_value_cell(metric, value) for value in values),
            *cells.format_change_cells(change, is_relative=is_relative),
        ]
        for day, values, change in zip(_format_days(history), observed, changes, strict=True)
    ]
    headers = ["Day", "Control", "Treatment"]
    headers += cells.format_change_headers(prob, is_relative=is_relative)
    if index == 0 and not subject.hides_other_decisions:
        headers.append("Decision\nthat day")
        for row, decision in zip(rows, _format_daily_decisions(history, treatment), strict=True):
            row.append(decision)
    caption = f"Daily figures of {metric.name}: {history.variants[treatment]}"
    return ReportTable(headers, list(map(Row, rows)), caption, is_collapsed=True)


def _format_daily_decisions(history: Evaluation, treatment: int) -> Iterator[str]:
    for decision, variant in zip(Verdict(history).decision, history.outcome.variant, strict=True):
        is_other = decision == "ship" and variant != treatment
        yield "ship another" if is_other else cells.DECISION_BADGES[decision].label


def _build_classic_table(history: Evaluation, treatment: int) -> ReportTable:
    metric = history.metrics[0]
    losses = metric.joint.ranking.expected_loss
    relative_losses = statistics.compute_relative_losses(metric, losses)
    columns = [
        _format_days(history),
        map(format_probability, metric.joint.ranking.prob_beats_control[:, treatment]),
        *(map(cells.format_loss_cell, losses[:, i], relative_losses[:, i]) for i in (0, treatment)),
        map(format_p_value, compute_p_values(metric)[:, treatment]),
    ]
    is_compared = statistics.find_compared_variants(metric)[:, treatment]
    return ReportTable(
        ["Day", "Chance to\nbeat control", "Loss of\ncontrol", "Loss of\ntreatment", "p-value"],
        list(map(Row, compress(zip(*columns, strict=True), is_compared))),
        f"Daily figures of the classic rules: {history.variants[treatment]}",
        is_collapsed=True,
    )


def _format_days(history: Evaluation) -> list[str]:
    return [str(time) if isinstance(time, date) else f"{time:g}" for time in history.times or ()]
