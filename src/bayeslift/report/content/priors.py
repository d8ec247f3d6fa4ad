"""One metric under several priors."""

from collections.abc import Iterator
from functools import partial

from bayeslift.formatting import format_probability
from bayeslift.messages import Message, OptionSpeller
from bayeslift.report import statistics
from bayeslift.report.charts.model import Chart
from bayeslift.report.content import cells
from bayeslift.report.content.summary import format_decision
from bayeslift.report.document import (
    BarScale,
    Block,
    ChartGroup,
    Explanation,
    Note,
    Paragraph,
    ReportDocument,
    ReportTable,
    Row,
    Section,
    Summary,
)
from bayeslift.report.subjects import PriorsSubject


def build_priors_document(priors: PriorsSubject, spell_option: OptionSpeller) -> ReportDocument:
    """Return the report of `compare_priors`."""
    summary = Summary(
        headline=priors.message, interpretation=next(iter(priors.subjects.values())).interpretation
    )
    return ReportDocument(summary, [Section("", list(_build_blocks(priors)))], spell_option)


def build_priors_section(priors: PriorsSubject) -> Section:
    """Return the comparison as a section of an experiment's report."""
    return Section("Other priors", [Paragraph(priors.message), *_build_blocks(priors)])


def _build_blocks(priors: PriorsSubject) -> Iterator[Block]:
    first = next(iter(priors.subjects.values()))
    for treatment in range(1, len(first.evaluation.variants)):
        yield _build_table(priors, treatment)
    for name, subject in priors.subjects.items():
        for check in subject.evaluation.checks:
            if check.name == "prior" and check.status != "ok":
                yield Note(Message(f"{name}: ", check.message), cells.CHECK_BADGES[check.status])
    yield Explanation(
        "A prior is what is believed before the data is seen. A decision that holds under each "
        "reasonable prior does not rest on that belief."
    )
    if not first.is_invalid:
        yield ChartGroup(partial(_build_charts, priors, int(first.evaluation.reported_treatment)))


def _build_charts(priors: PriorsSubject, treatment: int) -> list[Chart]:
    from bayeslift.report.charts.densities import build_priors_chart  # only the page needs it

    evaluations = {name: subject.evaluation for name, subject in priors.subjects.items()}
    return [build_priors_chart(evaluations, treatment)]


def _build_table(priors: PriorsSubject, treatment: int) -> ReportTable:
    rows = []
    for name, subject in priors.subjects.items():
        evaluation = subject.evaluation
        metric, prob = evaluation.metrics[0], evaluation.interval_prob
        change = statistics.estimate_change(metric, treatment, prob)
        figures = [*cells.format_change_cells(change, is_relative=metric.has_lift), "", ""]
        ranking = statistics.rank_allowed_variants(evaluation)
        if ranking and evaluation.is_allowed[treatment] and not subject.is_invalid:
            figures[2:] = [
                format_probability(metric.joint.ranking.prob_beats_control[treatment]),
                cells.format_loss_cell(
                    ranking.expected_loss[treatment], ranking.relative_loss[treatment]
                ),
            ]
        labels = [name, "Invalid" if subject.is_invalid else format_decision(subject)]
        rows.append(Row([*labels, *figures], bar=cells.build_bar(change), colour_index=treatment))
    headers = [
        *("Prior", "Decision"),
        *cells.format_change_headers(prob, is_relative=metric.has_lift),
        *("Beats\ncontrol", "Expected\nloss"),
    ]
    caption = f"{metric.name}: {evaluation.variants[treatment]} against {evaluation.variants[0]}"
    return ReportTable(headers, rows, caption, BarScale(3, metric.has_lift), text_column_count=2)
