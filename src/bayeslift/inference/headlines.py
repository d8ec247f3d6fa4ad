"""The verdict of a single test in one sentence, in words that a product manager can act on."""

from collections.abc import Callable

from bayeslift.formatting import format_percent, join_words
from bayeslift.inference.findings import Findings
from bayeslift.inference.outcome import Reason, Status
from bayeslift.inference.phrases import (
    format_expected_loss,
    format_names,
    format_treatment_change,
    format_wait,
)


def format_headline(findings: Findings) -> str:
    """Return the decision and the reason for it."""
    if findings.has_no_data:
        return (
            "No verdict yet: the data is too thin to compare, so the figures mostly show the prior."
        )
    return f"{_FORMATTERS[findings.reason](findings)}."


def _format_change_clause(findings: Findings) -> str:
    return f"a {findings.metric.change_noun} of {format_treatment_change(findings)}"


def _format_lead(findings: Findings) -> str:
    means, title = findings.metric.joint.approximate_means, findings.metric.title
    if means[findings.leader] == means[findings.runner_up]:
        return f"no variant leads on {title}"
    scope = " among the variants that are not blocked" if findings.blocked_names else ""
    return f"{findings.names[findings.leader]} leads on {title}{scope}"


def _format_insufficient_evidence(findings: Findings) -> str:
    wait = format_wait(findings)
    outlook = f", and a verdict likely needs {wait}" if wait else ""
    if margin := findings.default_rule and findings.default_rule.non_inferiority:
        return (
            f"Keep running: for {findings.names[findings.treatment]}, a harm of {margin} to "
            f"{findings.metric.title} is not yet ruled out{outlook}"
        )
    return f"No winner yet: {_format_lead(findings)}{outlook}"


def _format_too_early(findings: Findings) -> str:
    return (
        f"Keep running: {_format_lead(findings)}, but no choice is made before day "
        f"{findings.design.min_days:g}, and this is day "
        f"{float(findings.evaluation.elapsed_days or 0):g}"
    )


def _format_guardrail_pending(findings: Findings) -> str:
    name = findings.names[findings.leader]
    pending = [
        state.name
        for state in findings.guardrail_states
        if state.variant == name and state.state != "cleared"
    ]
    finding = "beats" if findings.status == Status.WINNER else "is an acceptable alternative to"
    return (
        f"Keep running: {name} {finding} {findings.names[0]} on {findings.metric.title}, with "
        f"{_format_change_clause(findings)}, but the guardrail on {join_words(pending)} is not yet "
        "cleared"
    )


def _format_faded(findings: Findings) -> str:
    return (
        f"Keep running: {findings.names[findings.leader]} had an early gain in "
        f"{findings.metric.title}, but that gain has faded"
    )


def _format_earlier_conversion(findings: Findings) -> str:
    rival = findings.names[0 if findings.leader else findings.runner_up]
    return (
        f"Keep running: the lead of {findings.names[findings.leader]} on {findings.metric.title} "
        f"may be only a matter of timing, since {rival} is catching up"
    )


def _format_denominator_differs(findings: Findings) -> str:
    terms, metric = findings.evidence.ratio_terms, findings.metric
    assert terms is not None
    lift = terms.denominator_lifts.take(metric.rows)[findings.leader]
    denominator = findings.evaluation.spec.metrics[findings.evidence.spec_index].per
    return (
        f"Do not ship on this ratio alone: {findings.names[findings.leader]} leads on "
        f"{metric.title}, but the denominator, {denominator}, is {format_percent(abs(lift))} "
        f"{'higher' if lift > 0 else 'lower'} than the split of traffic explains"
    )


def _format_winner(findings: Findings) -> str:
    names, title = findings.names, findings.metric.title
    if not findings.design.has_control:
        rivals = names[findings.runner_up] if len(names) == 2 else "every other variant"
        return f"Ship {names[findings.leader]}: it beats {rivals} on {title}"
    treatment, change = names[findings.treatment], _format_change_clause(findings)
    if findings.leader and findings.earlier_final_look is not None:
        return (
            f"Ship {treatment}: it beat {names[0]} on {title} at the final look, and with later "
            f"days has {change}"
        )
    if findings.leader:
        return f"Ship {treatment}: it beats {names[0]} on {title}, with {change}"
    if len(names) == 2:
        return f"Keep {names[0]}: it beats {treatment} on {title}, and {treatment} has {change}"
    scope = " that is not blocked" if findings.blocked_names else ""
    return (
        f"Keep {names[0]}: it beats every other variant{scope} on {title}, and {treatment}, the "
        f"closest, has {change}"
    )


def _format_safe(findings: Findings) -> str:
    if findings.default_rule is None:
        risk = f"its expected loss is only {format_expected_loss(findings)}"
    else:
        risk = (
            "it is not shown to be better, but the expected cost of choosing it is under "
            f"{findings.default_rule.max_loss}"
        )
    return f"{findings.names[findings.leader]} is a safe choice on {findings.metric.title}: {risk}"


def _format_non_inferior(findings: Findings) -> str:
    return (
        f"Ship {findings.names[findings.leader]}: a harm of {findings.design.non_inferiority} or "
        f"more to {findings.metric.title} is ruled out, with {_format_change_clause(findings)}"
    )


def _format_blocked(findings: Findings) -> str:
    harmed = [state.name for state in findings.guardrail_states if state.state == "harmed"]
    return (
        f"Do not ship {format_names(findings.blocked_names)}: the guardrail on "
        f"{join_words(list(dict.fromkeys(harmed)))} is harmed"
    )


def _format_severe_harm(findings: Findings) -> str:
    treatment = findings.names[findings.treatment]
    subject = treatment if len(findings.names) == 2 else f"even the best treatment, {treatment},"
    return (
        f"Stop now and keep {findings.names[0]}: {subject} severely harms {findings.metric.title}, "
        f"with {_format_change_clause(findings)}"
    )


def _format_futile(findings: Findings) -> str:
    treatment = findings.names[findings.treatment]
    rivals = "every treatment that is not blocked" if findings.blocked_names else "every treatment"
    scope = treatment if len(findings.names) == 2 else f"{rivals}; the best is {treatment}"
    return (
        f"Stop and keep {findings.names[0]}: a gain of {findings.design.min_lift} or more in "
        f"{findings.metric.title} is ruled out for {scope}, with {_format_change_clause(findings)}"
    )


def _format_final_look(findings: Findings) -> str:
    size = (
        f"its planned size of {findings.design.planned_visitors:,.0f} {findings.metric.unit_noun}"
    )
    if not findings.design.has_control:
        return f"Stop: the test reached {size}, and no variant was shown to be the best"
    times, final_look = findings.evaluation.times, findings.earlier_final_look
    if (
        times
        and final_look is not None
        and times.index(findings.decision_start) > times.index(final_look)
    ):
        return (
            f"Keep {findings.names[0]}: {findings.names[findings.treatment]} qualified to ship at "
            "the final look, but later days have reversed its lead"
        )
    return (
        f"Stop and keep {findings.names[0]}: the test reached {size}, and no treatment qualified "
        "to ship"
    )


def _format_failed_check(findings: Findings) -> str:
    failed = [check.name for check in findings.evaluation.checks if check.status == "fail"]
    names = list(dict.fromkeys(failed))
    noun = "check" if len(names) == 1 else "checks"
    return f"Do not act on this test: it failed the {noun} on {join_words(names)}"


_FORMATTERS: dict[Reason, Callable[[Findings], str]] = {
    Reason.INSUFFICIENT_EVIDENCE: _format_insufficient_evidence,
    Reason.TOO_EARLY: _format_too_early,
    Reason.GUARDRAIL_PENDING: _format_guardrail_pending,
    Reason.FADED: _format_faded,
    Reason.EARLIER_CONVERSION: _format_earlier_conversion,
    Reason.DENOMINATOR_DIFFERS: _format_denominator_differs,
    Reason.WINNER: _format_winner,
    Reason.SAFE: _format_safe,
    Reason.NON_INFERIOR: _format_non_inferior,
    Reason.BLOCKED: _format_blocked,
    Reason.SEVERE_HARM: _format_severe_harm,
    Reason.FUTILE: _format_futile,
    Reason.FINAL_LOOK: _format_final_look,
    Reason.FAILED_CHECK: _format_failed_check,
}
