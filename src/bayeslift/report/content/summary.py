"""The first screen of an experiment: the decision, and what a reader must know to act on it."""

import re
from collections.abc import Iterator

from bayeslift.formatting import capitalize_first, format_change, format_time
from bayeslift.inference import GuardrailState
from bayeslift.inference.phrases import format_days
from bayeslift.report.content import cells
from bayeslift.report.document import Badge, Fact, Note, Summary
from bayeslift.report.statistics import estimate_change
from bayeslift.report.subjects import ExperimentSubject

_MAX_LISTED_FINDINGS = 6
# The verdict's sentences on these topics would repeat the facts, findings and alerts.
_SUMMARIZED_TOPICS = (
    "failed_checks",
    "blocked_variants",
    "harmed_segments",
    "expected_lift",
    "timing",
)


def build_summary(subject: ExperimentSubject) -> Summary:
    """Return the first screen. An invalid test gets no figure that could be acted on."""
    verdict, checks = subject.verdict, subject.evaluation.checks
    title, explanation = _split_headline(subject)
    return Summary(
        badge=cells.DECISION_BADGES[verdict.decision],
        headline=verdict.headline,
        title=title,
        explanation=explanation,
        context=list(_describe_context(subject)),
        facts=[_build_stop_fact(subject), *_build_lift_facts(subject)],
        findings=[] if subject.is_invalid else list(_build_findings(subject)),
        alerts=[
            Note(check.message, cells.CHECK_BADGES[status])
            for status in ("fail", "warn")
            for check in checks
            if check.status == status
        ],
        interpretation=subject.interpretation,
        details=[
            sentence
            for topic, sentences in verdict.details_by_topic.items()
            if topic not in _SUMMARIZED_TOPICS
            for sentence in sentences
        ],
    )


def format_decision(subject: ExperimentSubject) -> str:
    """Return the decision as an instruction of a few words."""
    verdict, evaluation = subject.verdict, subject.evaluation
    has_control = evaluation.spec.design.has_control
    return {
        "ship": f"Ship {verdict.leader}",
        "keep_control": f"Keep {evaluation.variants[0]}" if has_control else "Stop",
        "keep_running": "Keep running",
        "invalid": "Do not act on this test",
    }[verdict.decision]


def _split_headline(subject: ExperimentSubject) -> tuple[str, str]:
    """Return the decision, and the headline without it if the headline starts with it."""
    decision, headline = format_decision(subject), subject.verdict.headline
    match = re.fullmatch(
        rf"((?:[A-Za-z ]* and )?{re.escape(decision)}): (.*)", headline, re.I | re.S
    )
    if match is None:
        return decision, headline
    starts_with_name = match[2].startswith(subject.evaluation.variants)
    return match[1], match[2] if starts_with_name else capitalize_first(match[2])


def _describe_context(subject: ExperimentSubject) -> Iterator[str]:
    metric, times = subject.evaluation.metrics[0], subject.evaluation.times
    yield f"{metric.name}, {cells.describe_direction(metric)}"
    if metric.kind.has_observations:
        yield f"{metric.unit_count.sum():,.0f} {metric.unit_noun}"
    if times:
        yield " to ".join(dict.fromkeys(format_time(time) for time in (times[0], times[-1])))


def _build_stop_fact(subject: ExperimentSubject) -> Fact:
    verdict, label = subject.verdict, "Stop the test?"
    if verdict.decision == "invalid":
        return Fact(label, "Fix it first", "the figures cannot be trusted")
    if verdict.decision != "keep_running":
        since = "" if verdict.since is None else f"since {format_time(verdict.since)}"
        return Fact(label, "Yes", since)
    if verdict.reason == "too_early":
        min_days = subject.evaluation.spec.design.min_days
        return Fact(label, "Not yet", f"run until day {min_days:g} at least")
    if verdict.more_days:
        return Fact(label, "Not yet", f"it likely needs {format_days(verdict.more_days)}")
    return Fact(label, "Not yet")


def _build_lift_facts(subject: ExperimentSubject) -> Iterator[Fact]:
    verdict, evaluation = subject.verdict, subject.evaluation
    metric, treatment = evaluation.metrics[0], int(evaluation.reported_treatment)
    name, prob = evaluation.variants[treatment], evaluation.interval_prob
    if verdict.decision == "invalid" or not evaluation.spec.design.has_control:
        return
    if verdict.decision == "keep_control":
        yield Fact("Lift to expect", "No change", f"{evaluation.variants[0]} stays in place")
        return
    if verdict.reason in cells.UNRELIABLE_GAIN_BADGES:
        yield Fact("Lift to expect", "Unknown", "the overall lift would mislead")
        return
    estimated, _ = cells.format_change_cells(
        estimate_change(metric.related.get("raw", metric), treatment, prob),
        is_relative=metric.has_lift,
    )
    scope = "to expect" if verdict.decision == "ship" else "so far"
    is_ambiguous = len(evaluation.variants) > 2 and verdict.decision != "ship"
    source = f"{name}: " if is_ambiguous else ""
    if verdict.expected_lift is None:
        yield Fact(f"Difference {scope}", estimated, f"for {name}")
    else:
        expected = format_change(verdict.expected_lift, is_relative=True)
        yield Fact(f"Lift {scope}", expected, f"{source}{estimated} before discounting for luck")
    if impact := evaluation.estimate_annual_impact(0, treatment):
        median, interval = cells.format_change_cells(impact, is_relative=False)
        yield Fact(
            f"Yearly change in {metric.name}", median, f"{prob * 100:g}% interval {interval}"
        )


def _build_findings(subject: ExperimentSubject) -> Iterator[Fact]:
    """Yield every guardrail of the reported treatment, then other harms, then harmed segments."""
    verdict, prob = subject.verdict, subject.evaluation.interval_prob
    own_states = [state for state in verdict.guardrails if state.variant == verdict.treatment]
    other_harms = [
        state
        for state in verdict.guardrails
        if state.variant != verdict.treatment and state.state == "harmed"
    ]
    for state in (*own_states, *other_harms[:_MAX_LISTED_FINDINGS]):
        yield _build_guardrail_fact(subject, state)
    segments = sorted(verdict.harmed_segments, key=lambda segment: -abs(segment.change.median))
    for segment in segments[:_MAX_LISTED_FINDINGS]:
        median, interval = cells.format_change_cells(
            segment.change, is_relative=segment.is_relative
        )
        label = f"{segment.variant} where {segment.by} is {segment.name}"
        yield Fact(
            label, median, f"{prob * 100:g}% interval {interval}", Badge("harmed", "negative")
        )
    omitted_count = sum(
        len(findings[_MAX_LISTED_FINDINGS:]) for findings in (other_harms, segments)
    )
    if omitted_count:
        yield Fact(
            "Further harms",
            f"{omitted_count:,}",
            "see the tables",
            cells.GUARDRAIL_BADGES["harmed"],
        )


def _build_guardrail_fact(subject: ExperimentSubject, state: GuardrailState) -> Fact:
    evaluation = subject.evaluation
    direction = next(
        guardrail.evidence.metric.direction
        for guardrail in evaluation.guardrails
        if guardrail.evidence.metric.name == state.name
    )
    median, interval = cells.format_change_cells(state.change, is_relative=state.is_relative)
    scope = f" under {state.variant}" if len(evaluation.variants) > 2 else ""
    tolerance = f"the tolerance is {'-' if direction > 0 else '+'}{state.tolerance}"
    badge = cells.GUARDRAIL_BADGES[state.state]
    is_comparable = state.is_relative == state.tolerance.is_relative
    is_beyond = is_comparable and -direction * state.change.median > state.tolerance.amount
    if state.state == "harmed":
        tolerance += ", so it is blocked"
    elif state.state == "pending" and is_beyond:
        badge, tolerance = badge._replace(tone="negative"), f"{tolerance}, so it is at risk"
    return Fact(f"Guardrail {state.name}{scope}", median, f"{interval}; {tolerance}", badge)
