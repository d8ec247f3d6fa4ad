"""The sentences that follow a headline: the risk, the rivals, and what to expect."""

import math
from collections.abc import Iterator

import numpy as np

from bayeslift.formatting import add_sign, format_percent, format_time
from bayeslift.inference.findings import Findings
from bayeslift.inference.outcome import Decision, Reason, Status
from bayeslift.inference.phrases import (
    MAX_LISTED,
    format_estimate,
    format_expected_loss,
    format_interval_name,
    format_names,
    format_treatment_change,
    format_wait,
)
from bayeslift.inference.rules import DefaultRule
from bayeslift.messages import Message, Option

_MIN_REPORTED_SHRINKAGE = 0.05  # of the measured lift


def format_details(findings: Findings) -> dict[str, tuple[str, ...]]:
    """Return the sentences that support the headline by topic, the most important first."""
    if findings.status == Status.INVALID:
        failed = [check for check in findings.evaluation.checks if check.status == "fail"]
        return {"failed_checks": tuple(check.message for check in failed)}
    if findings.has_no_data:
        return {}
    topics = {
        "blocked_variants": _describe_blocked_variants,
        "harmed_segments": _describe_harmed_segments,
        "reason": _describe_reason,
        "pending_guardrails": _describe_pending_guardrails,
        "expected_lift": _describe_expected_lift,
        "design_effect": _describe_design_effect,
        "rivals": _describe_rivals,
        "final_look": _describe_earlier_final_look,
        "timing": _describe_timing,
        "classic_rule": _describe_classic_rule,
    }
    details = {topic: tuple(describe(findings)) for topic, describe in topics.items()}
    return {topic: sentences for topic, sentences in details.items() if sentences}


def _describe_reason(findings: Findings) -> Iterator[str]:
    reason = findings.reason
    if reason in (Reason.INSUFFICIENT_EVIDENCE, Reason.TOO_EARLY):
        yield from _describe_waiting(findings)
    elif reason == Reason.SAFE:
        yield from _describe_downside(findings)
    elif reason == Reason.FADED:
        yield from _describe_fading(findings)
    elif reason == Reason.EARLIER_CONVERSION:
        yield Message(
            "Users of the two variants may end up alike. To count a gain within a fixed time of "
            "exposure, state that time with ",
            Option("window"),
            ".",
        )
    elif reason == Reason.DENOMINATOR_DIFFERS:
        yield Message(
            "A ratio can improve just because its denominator changes. Decide on the numerator per "
            "visitor, or state an unequal ",
            Option("split"),
            " if you planned one.",
        )
    elif reason == Reason.FUTILE and findings.metric.direction * findings.change.median > 0:
        yield (
            f"{findings.names[findings.treatment]} may be slightly better, but not by the "
            f"{findings.design.min_lift} that would be worth shipping."
        )
    elif reason in (Reason.BLOCKED, Reason.FINAL_LOOK):
        yield (
            f"On {findings.metric.name}, {findings.names[findings.treatment]} is at "
            f"{format_treatment_change(findings)}."
        )


def _describe_waiting(findings: Findings) -> Iterator[str]:
    metric, names, rule = findings.metric, findings.names, findings.default_rule
    # A small loss must not read as an endorsement while a guardrail is still open.
    is_pending = any(
        state.variant == names[findings.leader] and state.state == "pending"
        for state in findings.guardrail_states
    )
    start = f"On {metric.name} alone, choosing" if is_pending else "Choosing"
    loss = format_expected_loss(findings)
    yield f"{start} {names[findings.leader]} now has an expected loss of {loss}."
    if not findings.design.has_control:
        return
    if interval := findings.plausible_changes:
        low, high = map(metric.format_change, interval)
        yield (
            f"For {names[findings.treatment]}, a {metric.change_noun} below {low} or above {high} "
            "is already ruled out, allowing for daily looks."
        )
    is_undecided = findings.rule_status == Status.UNDECIDED
    if rule is None or rule.non_inferiority or not is_undecided:
        return
    probability = findings.interval_prob
    _, low, high = findings.change
    if low > 0 or high < 0:
        variation = findings.evidence.variation
        is_erratic = variation is not None and variation.variance_ratio[findings.treatment] > 1.5
        cause = (
            "the lift varies from day to day, so more days have to confirm it"
            if is_erratic
            else "with repeated looks or several variants, intervals often do so by chance"
        )
        name = format_interval_name(probability)
        yield f"Its {name} excludes 0, but that is not enough: {cause}."
    elif findings.further_units is None and interval:
        yield (
            f"The data alone would be enough, but the {format_interval_name(probability)} still "
            "holds 0."
        )


def _describe_downside(findings: Findings) -> Iterator[str]:
    metric, probability = findings.metric, findings.interval_prob
    _, low, high = findings.change
    worst, best = (low, high) if metric.direction > 0 else (high, low)
    interval = f"the {format_interval_name(probability)} of {findings.names[findings.treatment]}"
    if findings.leader and metric.direction * worst < 0:
        yield f"The downside: {interval} reaches {metric.format_change(worst)}."
    elif findings.leader:
        yield f"At its worse end, {interval} is still {metric.format_change(worst)}."
    elif metric.direction * best > 0:
        forgone = metric.format_change(best)
        yield f"The downside: {interval} reaches {forgone}, which you would forgo."
    else:
        yield f"At its better end, {interval} is still {metric.format_change(best)}."
    if wait := format_wait(findings):
        yield f"Proving a difference likely needs {wait}."


def _describe_fading(findings: Findings) -> Iterator[str]:
    evaluation = findings.evaluation
    for scope, periods in (
        ("By calendar", evaluation.estimate_weekly_lifts(0, findings.treatment)),
        ("By time since exposure", evaluation.estimate_lifts_by_age(0, findings.treatment)),
    ):
        if len(periods) > 1 and periods[0].is_relative:
            first, last = (
                f"{add_sign(format_percent(period.lift))} ({period.label.lower()})"
                for period in (periods[0], periods[-1])
            )
            yield f"{scope}, the lift went from {first} to {last}."
    yield "The overall figure mostly reflects the early gain, and would not last after shipping."


def _describe_blocked_variants(findings: Findings) -> Iterator[str]:
    harmed = [state for state in findings.guardrail_states if state.state == "harmed"]
    for state in harmed[:MAX_LISTED]:
        change = format_estimate(
            state.change, findings.design.interval_prob, is_relative=state.is_relative
        )
        yield (
            f"{state.variant} is blocked: it changes the guardrail {state.name} by {change}, past "
            f"the tolerated {state.tolerance}."
        )


def _describe_pending_guardrails(findings: Findings) -> Iterator[str]:
    if findings.decision != Decision.KEEP_RUNNING and findings.reason != Reason.FINAL_LOOK:
        return
    name = findings.names[findings.treatment]
    for state in findings.guardrail_states:
        if state.variant != name or state.state != "pending":
            continue
        if state.ruled_out is None:
            yield Message(
                f"The guardrail {state.name} has too few events to rule out a relative harm. A "
                "tolerance in its own unit can be cleared without any, as in ",
                Option("guardrail", "0.1pp"),
                ".",
            )
            continue
        change = format_estimate(
            state.change, findings.design.interval_prob, is_relative=state.is_relative
        )
        yield (
            f"{name} changes the guardrail {state.name} by {change}: a harm beyond "
            f"{state.ruled_out} is ruled out so far, and the tolerance is {state.tolerance}."
        )
    if findings.reason == Reason.GUARDRAIL_PENDING and (wait := format_wait(findings)):
        yield f"Settling that likely needs {wait}."


def _describe_harmed_segments(findings: Findings) -> Iterator[str]:
    segments, probability = findings.harmed_segments, findings.design.interval_prob
    segments = tuple(sorted(segments, key=lambda segment: -abs(segment.change.median)))
    for segment in segments[:MAX_LISTED]:
        change = format_estimate(segment.change, probability, is_relative=segment.is_relative)
        yield f"{segment.variant} does harm where {segment.by} is {segment.name}: {change}."
    if len(segments) > MAX_LISTED:
        yield f"It also does harm in {format_names([s.name for s in segments[MAX_LISTED:]])}."


def _describe_expected_lift(findings: Findings) -> Iterator[str]:
    is_win = findings.reason == Reason.WINNER and findings.default_rule is not None
    if not (
        is_win and findings.leader and findings.design.has_control and findings.metric.has_lift
    ):
        return
    expected, measured = findings.expected_lift, findings.change.median
    if 0 < findings.metric.direction * expected < (1 - _MIN_REPORTED_SHRINKAGE) * abs(measured):
        yield (
            f"Plan on {findings.metric.format_change(expected)}: tests that stop at a win tend to "
            "overstate the lift."
        )


def _describe_design_effect(findings: Findings) -> Iterator[str]:
    if findings.max_design_effect is not None:
        limit = math.floor(10 * findings.max_design_effect) / 10
        condition = (
            "that no visitor is counted in several rows"
            if findings.design.design_effect is None
            else f"a design effect of {findings.design.design_effect:g}"
        )
        yield (
            f"This assumes {condition}. It still holds if returning visitors multiply the variance "
            f"by up to {limit:,g} (the design effect)."
        )


def _describe_rivals(findings: Findings) -> Iterator[str]:
    names, leader, runner_up = findings.names, findings.leader, findings.runner_up
    is_winner = findings.status == Status.WINNER
    is_open = findings.decision != Decision.KEEP_CONTROL
    if len(names) == 2 or findings.default_rule is None or not is_open:
        return
    if is_winner and not findings.design.has_control:
        return
    pair_count = len(names) * (len(names) - 1) // 2
    contrast, critical_value = DefaultRule().compare_with_leader(
        findings.evidence, np.array(leader), pair_count
    )
    is_worse = contrast.z < -critical_value
    if is_winner:
        is_worse[0] = True
        if runner_up:
            finding = "also beats" if is_worse[runner_up] else "is not yet shown to beat"
            yield f"{names[leader]} {finding} the runner-up, {names[runner_up]}."
    if is_worse.sum() > is_winner:  # the headline of a win already names the control
        worse = [names[index] for index in np.flatnonzero(is_worse)]
        yield f"Shown to be worse than {names[leader]}: {format_names(worse)}."


def _describe_earlier_final_look(findings: Findings) -> Iterator[str]:
    is_harm = findings.reason in (Reason.BLOCKED, Reason.SEVERE_HARM)
    if findings.earlier_final_look is not None and not is_harm:
        yield (
            f"The look on {format_time(findings.earlier_final_look)} reached the planned size and "
            "was final. The figures include later days, and the decision does not."
        )


def _describe_timing(findings: Findings) -> Iterator[str]:
    if findings.decision != Decision.KEEP_RUNNING and findings.decision_start is not None:
        yield f"This decision has held since {format_time(findings.decision_start)}."


def _describe_classic_rule(findings: Findings) -> Iterator[str]:
    if findings.default_rule is None and findings.status != Status.UNDECIDED:
        yield (
            f"This follows the classic {findings.evaluation.rule.name} rule, whose errors add up "
            "over repeated looks."
        )
