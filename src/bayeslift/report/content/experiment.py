"""The report of one experiment: the decision first, then the evidence, and the methods last."""

from collections.abc import Iterator

from bayeslift.formatting import format_amount, format_count, format_percent, join_words
from bayeslift.messages import Message, Option, OptionSpeller, spell_keyword
from bayeslift.report import statistics
from bayeslift.report.content import breakdowns, cells
from bayeslift.report.content.history import (
    build_classic_rules_section,
    build_daily_section,
    build_traffic_blocks,
)
from bayeslift.report.content.metrics import build_metric_section
from bayeslift.report.content.priors import build_priors_section
from bayeslift.report.content.summary import build_summary
from bayeslift.report.document import (
    Bar,
    BarScale,
    Block,
    Command,
    Explanation,
    Note,
    Paragraph,
    ReportDocument,
    ReportTable,
    Row,
    Section,
    Summary,
)
from bayeslift.report.funnel import find_funnel_steps
from bayeslift.report.subjects import ExperimentSubject


def build_document(
    subject: ExperimentSubject,
    spell_option: OptionSpeller = spell_keyword,
    is_detailed: bool = True,
) -> ReportDocument:
    """Return the report of one experiment, or one line that names a batch.

    Args:
        subject: The experiment.
        spell_option: How messages refer to options.
        is_detailed: Whether to include the days, the classic rules and the methods.
    """
    evaluation = subject.evaluation
    if evaluation.shape:
        metrics = join_words([metric.name for metric in evaluation.metrics])
        name = (
            f"<Batch of shape {evaluation.shape}: {metrics} in {join_words(evaluation.variants)}>"
        )
        return ReportDocument(Summary(headline=name), is_batch=True)
    sections = list(_build_evidence_sections(subject, is_detailed=is_detailed))
    if is_detailed:
        sections += _build_detail_sections(subject)
    return ReportDocument(build_summary(subject), sections, spell_option)


def _build_evidence_sections(subject: ExperimentSubject, *, is_detailed: bool) -> Iterator[Section]:
    evaluation, funnel = subject.evaluation, find_funnel_steps(subject.evaluation)
    yield build_metric_section(subject, 0)
    if funnel:
        yield breakdowns.build_funnel_section(subject, funnel)
    for index, metric in enumerate(evaluation.metrics[1:], start=1):
        if not (funnel and metric in funnel.metrics) or metric.tolerance:
            yield build_metric_section(subject, index)
    yield from breakdowns.build_segment_sections(subject, is_detailed=is_detailed)
    if evaluation.spec.design.annual_visitors and not subject.is_invalid:
        yield from _build_annual_sections(subject)
    if subject.shows_recommended_split:
        yield _build_split_section(subject)
    if subject.priors:
        yield build_priors_section(subject.priors)
    if evaluation.notes:
        yield Section("Notes on the data", list(map(Note, evaluation.notes)))


def _build_detail_sections(subject: ExperimentSubject) -> Iterator[Section]:
    history, checks = subject.evaluation.history, subject.evaluation.checks
    if history is not None:
        yield from breakdowns.build_period_sections(subject)
        yield build_daily_section(subject, history)
    if checks:
        yield _build_checks_section(subject)
    yield Section("Methods", list(_describe_methods(subject)), is_appendix=True)
    if history is not None:
        yield build_classic_rules_section(subject, history)


def _build_checks_section(subject: ExperimentSubject) -> Section:
    """Return the checks that found something, then those that passed in one line."""
    checks, history = subject.evaluation.checks, subject.evaluation.history
    flagged = [check for check in checks if check.status != "ok"]
    passed = [check for check in checks if check.status == "ok"]
    blocks: list[Block] = [
        Explanation("These look for faults in the experiment. One that fails makes it invalid."),
        *(Note(check.message, cells.CHECK_BADGES[check.status]) for check in flagged),
    ]
    if passed:
        names = join_words(list(dict.fromkeys(check.name for check in passed)))
        rows = [Row([check.name, check.message]) for check in passed]
        blocks += [
            Note(
                f"{format_count(len(passed), 'check')} passed, on {names}.",
                cells.CHECK_BADGES["ok"],
            ),
            ReportTable(
                ["Check", "Result"],
                rows,
                "Checks that passed",
                text_column_count=2,
                is_collapsed=True,
            ),
        ]
    if history is not None:
        blocks += build_traffic_blocks(subject, history)
    return Section("Health checks", blocks, is_appendix=True)


def _build_annual_sections(subject: ExperimentSubject) -> Iterator[Section]:
    evaluation, rows = subject.evaluation, []
    for index, metric in enumerate(evaluation.metrics):
        for treatment, name in enumerate(evaluation.variants):
            if impact := evaluation.estimate_annual_impact(index, treatment):
                figures = cells.format_change_cells(impact, is_relative=False)
                badge = None if evaluation.is_allowed[treatment] else cells.BLOCKED_BADGE
                rows.append(Row([name, metric.name, *figures], badge, colour_index=treatment))
    if rows:
        _, interval = cells.format_change_headers(evaluation.interval_prob, is_relative=False)
        headers = ["Variant", "Metric", "Change\nper year", interval]
        blocks: list[Block] = [
            ReportTable(headers, rows, text_column_count=2, has_variant_rows=True),
            Explanation(
                "Each difference is discounted for luck, then scaled to a year's visitors."
            ),
        ]
        visitors = f"at {evaluation.spec.design.annual_visitors:,.0f} visitors a year"
        yield Section("Yearly impact", blocks, visitors)


def _build_split_section(subject: ExperimentSubject) -> Section:
    title, shares = "Split for the next day", subject.recommended_split
    if shares is None:
        return Section(title, [Paragraph("There is none, because the test is invalid.")])
    rows = [
        Row(
            [name, format_percent(share)],
            cells.BLOCKED_BADGE if name in subject.verdict.blocked else None,
            Bar(share, 0, share),
            index,
        )
        for index, (name, share) in enumerate(shares.items())
    ]
    scale = BarScale(1, is_percent=True, is_magnitude=True)
    blocks: list[Block] = [
        ReportTable(["Variant", "Share of\ntraffic"], rows, bar_scale=scale, has_variant_rows=True),
        Note(Message("If you follow it, analyse the test with ", Option("split", "varying"), ".")),
        Explanation(
            "Traffic follows each variant's chance to be best, and a small part is spread evenly "
            "so that every variant that is not blocked is still measured."
        ),
    ]
    is_running = subject.verdict.decision == "keep_running"
    return Section(title, blocks, "" if is_running else "only if you continue the test anyway")


def _describe_methods(subject: ExperimentSubject) -> Iterator[Block]:
    evaluation, design = subject.evaluation, subject.evaluation.spec.design
    rule = evaluation.rule.describe()
    if evaluation.times and design.min_days > 1:
        rule += f" Before day {design.min_days:g}, only severe harm stops a test."
    yield Paragraph(Message("Rule: ", rule))
    for index, metric in enumerate(evaluation.metrics):
        text = Message(f"Model of {metric.name}: ", metric.describe_model())
        if (design_effect := statistics.get_design_effect(evaluation, index)) is not None:
            text += (
                f" Its measured design effect is {format_amount(design_effect, 2)}: daily totals "
                "of these users would understate the variance by that factor."
            )
        yield Paragraph(text)
    yield Explanation(
        "A prior is what is believed before the data is seen; a flat or weak one leaves it all to "
        "the data. Tests that stop at a win tend to overstate the lift, so the lift to expect is "
        "pulled toward 0, the more so the noisier it is."
    )
    if subject.command is not None:
        yield Paragraph("To reproduce this report:")
        yield Command(str(subject.command))
