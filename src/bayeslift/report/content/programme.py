"""The report of many experiments: which need attention, which to ship, and which to stop."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeslift.errors import format_list
from bayeslift.formatting import format_change, format_count, join_words
from bayeslift.inference import Verdict
from bayeslift.inference.changes import estimate_interval
from bayeslift.inference.phrases import format_names
from bayeslift.messages import Message, Option, OptionSpeller
from bayeslift.posterior import IntervalEstimate
from bayeslift.report.content import cells
from bayeslift.report.document import (
    BarScale,
    Block,
    Command,
    Explanation,
    Fact,
    Note,
    Paragraph,
    ReportDocument,
    ReportTable,
    Row,
    Section,
    Summary,
)
from bayeslift.report.subjects import ExperimentBatch, ProgrammeSubject

_REASON_LABELS = {
    "insufficient_evidence": "undecided",
    "too_early": "too early",
    "guardrail_pending": "guardrail pending",
    "faded": "gain faded",
    "earlier_conversion": "only earlier",
    "denominator_differs": "denominator differs",
    "winner": "beats control",
    "safe": "safe choice",
    "non_inferior": "no worse",
    "blocked": "guardrail harmed",
    "severe_harm": "severe harm",
    "futile": "gain ruled out",
    "final_look": "planned size reached",
}
# These tests keep running, but waiting alone will not settle them.
ATTENTION_REASONS = ("faded", "earlier_conversion", "denominator_differs")


class _Group(NamedTuple):
    title: str
    predicate: str  # completes "3 experiments ..."
    explanation: str


_GROUPS = {
    "attention": _Group(
        "Needs attention",
        "to look into",
        "A health check failed, or the lift would mislead.",
    ),
    "ship": _Group("Ship", "to ship", "Sorted by measured lift, which tends to overstate a win."),
    "keep_control": _Group(
        "Stop and keep the control", "to stop", "The figures are those of the best treatment."
    ),
    "keep_running": _Group(
        "Keep running", "to keep running", "The figures are those of the best treatment so far."
    ),
}
_MAX_EXPLAINED_ENTRIES = 100
_MAX_SUMMARY_ROWS = 20  # of each group, unless the report is detailed


class _Entry(NamedTuple):
    group: str
    name: str
    variant: str
    reason: str
    change: IntervalEstimate | None
    is_relative: bool


def build_programme_document(
    subject: ProgrammeSubject, spell_option: OptionSpeller, is_detailed: bool
) -> ReportDocument:
    """Return the report of many experiments. Unless `is_detailed`, long tables are truncated."""
    entries = {entry.name: entry for batch in subject.batches for entry in _list_entries(batch)}
    groups: dict[str, list[_Entry]] = {key: [] for key in _GROUPS}
    for name in subject.aggregates:
        groups[entries[name].group].append(entries[name])
    if subject.spec.table.by:
        groups["ship"] = [_flag_harmed_segments(subject, entry) for entry in groups["ship"]]
    direction = subject.batches[0].evaluation.metrics[0].direction
    groups["ship"].sort(key=lambda entry: -direction * entry.change.median if entry.change else 0)
    row_limit = None if is_detailed else _MAX_SUMMARY_ROWS
    sections = [
        _build_group_section(subject, key, members, row_limit)
        for key, members in groups.items()
        if members
    ]
    if subject.skipped:
        sections.append(_build_skipped_section(subject, row_limit))
    if subject.notes:
        sections.append(Section("Notes on the data", list(map(Note, subject.notes[:row_limit]))))
    sections.append(Section("Methods", list(_describe_methods(subject)), is_appendix=True))
    return ReportDocument(_build_summary(subject, groups), sections, spell_option)


def _list_entries(batch: ExperimentBatch) -> Iterator[_Entry]:
    evaluation, verdict = batch.evaluation, Verdict(batch.evaluation)
    metric, treatments = evaluation.metrics[0], evaluation.reported_treatment
    has_lift = metric.joint.has_lift((0,))
    has_control = evaluation.spec.design.has_control
    ends = np.full((3, len(batch.names)), np.nan)
    for treatment in np.unique(treatments).tolist():
        for is_relative in np.unique(has_lift[treatments == treatment]).tolist():
            indices = np.flatnonzero((treatments == treatment) & (has_lift == is_relative))
            change = metric.select_batch(indices).get_change(treatment)
            ends[:, indices] = estimate_interval(change, evaluation.interval_prob)
    faults = [(check.name, check.severity, check.is_found) for check in evaluation.checks]
    columns = (batch.names, verdict.decision.tolist(), verdict.reason.tolist(), ends.T.tolist())
    for index, (name, decision, reason, values) in enumerate(zip(*columns, strict=True)):
        severity = "fail" if decision == "invalid" else "warn"
        names = dict.fromkeys(
            check for check, level, is_found in faults if level == severity and is_found[index]
        )
        if decision == "invalid":
            yield _Entry("attention", name, "", f"invalid: {', '.join(names)}", None, True)
            continue
        label, variant, estimate = (
            _REASON_LABELS[reason],
            treatments[index],
            IntervalEstimate(*values),
        )
        if reason == "winner" and not has_control:
            label, variant = "beats the rest", evaluation.outcome.variant[index]
        elif decision == "keep_control" and reason in ("winner", "safe"):
            label = "control wins" if reason == "winner" else "control is safe"
        if names:
            label += f"; check {', '.join(names)}"
        yield _Entry(
            "attention" if reason in ATTENTION_REASONS else decision,
            name,
            batch.variants[index, variant],
            label,
            estimate if variant else None,
            bool(has_lift[index]),
        )


def _flag_harmed_segments(subject: ProgrammeSubject, entry: _Entry) -> _Entry:
    segments = Verdict(subject.evaluate_alone(entry.name)).harmed_segments
    harms = f"; harms {format_names([segment.name for segment in segments])}" if segments else ""
    return entry._replace(reason=entry.reason + harms)


def _explain_entries(subject: ProgrammeSubject, entries: list[_Entry]) -> ReportTable:
    """Return each experiment's own message, which names the cause and the fix."""
    rows = [
        Row([entry.name, Verdict(subject.evaluate_alone(entry.name)).message])
        for entry in entries[:_MAX_EXPLAINED_ENTRIES]
    ]
    scope = "each" if len(rows) == len(entries) else f"the first {len(rows)}"
    return ReportTable(
        ["Experiment", "Finding"],
        rows,
        f"The cause in {scope}",
        text_column_count=2,
        is_collapsed=True,
    )


def _build_summary(subject: ProgrammeSubject, groups: dict[str, list[_Entry]]) -> Summary:
    metric = subject.batches[0].evaluation.metrics[0]
    counts = [
        f"{len(members):,} {_GROUPS[key].predicate}" for key, members in groups.items() if members
    ]
    title = format_count(len(subject.aggregates), "experiment")
    skipped = f" Skipped: {len(subject.skipped):,} more." if subject.skipped else ""
    explanation = f"{join_words(counts)}.{skipped}"
    return Summary(
        headline=f"{title}: {explanation}",
        title=title,
        explanation=explanation,
        context=[f"{metric.name}, {cells.describe_direction(metric)}"],
        facts=list(_build_total_facts(subject)),
        interpretation=subject.interpretation,
    )


def _build_total_facts(subject: ProgrammeSubject) -> Iterator[Fact]:
    effect = subject.total_effect
    if effect is None:
        return
    total, interval = cells.format_change_cells(effect.total_lift, is_relative=True)
    level = f"{subject.spec.design.interval_prob * 100:g}% interval"
    wins = format_count(effect.shipped_count, "shipped variant")
    if not subject.spec.design.has_control:
        wins += " that beat their test's first one"
    yield Fact("Total lift to expect", total, f"summed over {wins}; {level} {interval}")
    measured = format_change(effect.measured_total_lift, is_relative=True)
    yield Fact("Total as measured", measured, "before the discount for luck")
    average = format_change(effect.mean_lift, is_relative=True)
    yield Fact("Average lift to expect", average, "of one shipped variant")


def _build_group_section(
    subject: ProgrammeSubject, key: str, entries: list[_Entry], row_limit: int | None
) -> Section:
    blocks: list[Block] = []
    # One column holds lifts or differences, never both.
    for is_relative in (True, False):
        members = [entry for entry in entries[:row_limit] if entry.is_relative == is_relative]
        if members:
            blocks.append(_build_group_table(subject, members, is_relative=is_relative))
    if omitted_count := len(entries) - len(entries[:row_limit]):
        blocks.append(Note(f"{omitted_count:,} more are in the report and the CSV."))
    if key == "attention" and row_limit is None:
        blocks.append(_explain_entries(subject, entries))
    blocks.insert(0, Explanation(_GROUPS[key].explanation))
    return Section(_GROUPS[key].title, blocks, format_count(len(entries), "experiment"))


def _build_group_table(
    subject: ProgrammeSubject, entries: list[_Entry], *, is_relative: bool
) -> ReportTable:
    if not any(entry.variant for entry in entries):
        rows = [Row([entry.name, entry.reason]) for entry in entries]
        return ReportTable(["Experiment", "Why"], rows, text_column_count=2)
    rows = [
        Row(
            [
                *(entry.name, entry.variant, entry.reason),
                *cells.format_change_cells(entry.change, is_relative=is_relative),
            ],
            bar=cells.build_bar(entry.change),
            colour_index=1,
        )
        for entry in entries
    ]
    headers = cells.format_change_headers(
        subject.spec.design.interval_prob, is_relative=is_relative
    )
    scale = BarScale(4, is_percent=True) if is_relative else None  # differences share no unit
    return ReportTable(
        ["Experiment", "Variant", "Why", *headers], rows, bar_scale=scale, text_column_count=3
    )


def _build_skipped_section(subject: ProgrammeSubject, row_limit: int | None) -> Section:
    names_by_reason = defaultdict(list)
    for name, reason in subject.skipped.items():
        names_by_reason[reason].append(name)
    notes = [
        Note(Message(format_list(names) if row_limit else ", ".join(names), ": ", reason))
        for reason, names in names_by_reason.items()
    ]
    return Section("Skipped", notes[:row_limit], format_count(len(subject.skipped), "experiment"))


def _describe_methods(subject: ProgrammeSubject) -> Iterator[Block]:
    yield Paragraph(Message("Rule: ", subject.batches[0].evaluation.rule.describe()))
    if effect := subject.total_effect:
        yield Paragraph(
            "Wins are selected partly for their luck, so their measured lifts add up to too much. "
            f"The total to expect shrinks each by a prior that was learned from all "
            f"{effect.comparison_count:,} valid comparisons here, losses included."
        )
    if not subject.spec.design.has_control:
        yield Paragraph(
            Message("With ", Option("control", False), ", each lift is over the first variant.")
        )
    if subject.command is not None:
        yield Paragraph("To reproduce this report:")
        yield Command(str(subject.command))
