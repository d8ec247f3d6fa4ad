"""From a rule's outcome to the decision, through the calendar, the guardrails and the checks."""

from collections.abc import Sequence

import numpy as np

from bayeslift.arrays import Bools, Floats
from bayeslift.inference.contrast import compute_margin_contrast, select_variant
from bayeslift.inference.diagnostics import Check
from bayeslift.inference.evidence import MetricEvidence
from bayeslift.inference.outcome import Decision, Outcome, Reason, Status
from bayeslift.inference.rules import DefaultRule, Rule
from bayeslift.metrics import FittedMetric
from bayeslift.parsing import Threshold


def withhold_unreliable_gains(outcome: Outcome, evidence: MetricEvidence) -> Outcome:
    """Return `outcome` without any gain that has faded, or that a denominator explains."""
    rows = evidence.metric.rows

    def holds_for_leader(condition: Bools) -> Bools:
        return select_variant(condition.take(rows), outcome.variant)

    if evidence.ratio_terms is not None:
        is_confounded = holds_for_leader(evidence.ratio_terms.is_confounded)
        is_confounded &= (outcome.decision == Decision.SHIP) & (outcome.variant > 0)
        outcome = outcome.override(is_confounded, Decision.KEEP_RUNNING, Reason.DENOMINATOR_DIFFERS)
    if evidence.series is not None:
        is_open = (outcome.decision != Decision.KEEP_CONTROL) | (not evidence.series.has_control)
        for condition, reason in (
            (evidence.series.is_faded, Reason.FADED),
            (evidence.series.is_earlier_conversion, Reason.EARLIER_CONVERSION),
        ):
            is_gone = is_open & holds_for_leader(condition)
            outcome = outcome.override(is_gone, Decision.KEEP_RUNNING, reason)
    return outcome


def find_unreliable_gains(evidence: MetricEvidence) -> Bools:
    """Return the variants whose gain is withheld, with shape (*batch, variants)."""
    conditions = [] if evidence.ratio_terms is None else [evidence.ratio_terms.is_confounded]
    if evidence.series is not None:
        conditions += [evidence.series.is_faded, evidence.series.is_earlier_conversion]
    is_unreliable = np.zeros(evidence.metric.rows.shape, dtype=bool)
    for condition in conditions:
        is_unreliable |= condition.take(evidence.metric.rows)
    return is_unreliable


def await_guardrails(outcome: Outcome, is_cleared: Bools) -> Outcome:
    """Return `outcome` with no variant shipped until every guardrail is cleared for it."""
    is_pending = (outcome.decision == Decision.SHIP) & ~select_variant(is_cleared, outcome.variant)
    return outcome.override(
        is_pending, Decision.KEEP_RUNNING, Reason.GUARDRAIL_PENDING, outcome.status
    )


def apply_final_look(outcome: Outcome, is_final: Bools, *, has_day_axis: bool) -> Outcome:
    """Return `outcome` with the first look at which `is_final` ending the test."""
    is_open = is_final & (outcome.decision == Decision.KEEP_RUNNING)
    outcome = outcome.override(is_open, Decision.KEEP_CONTROL, Reason.FINAL_LOOK)
    if not (has_day_axis and is_final.any()):
        return outcome
    day_count = is_final.shape[-1]
    final_day = np.where(is_final.any(-1), is_final.argmax(-1), day_count)[..., None]
    deciding_day = np.minimum(np.arange(day_count), final_day)
    return Outcome(*(np.take_along_axis(codes, deciding_day, -1) for codes in outcome))


def withdraw_reversed_gain(
    outcome: Outcome, is_final: Bools, evidence: MetricEvidence, margin: Threshold | None
) -> Outcome:
    """Return `outcome` without a final look's variant whose gain later days have reversed."""
    if not is_final.any():
        return outcome
    contrast = evidence.contrast
    if margin is not None:
        contrast = compute_margin_contrast(evidence.metric, margin, -1)
    is_reversed = is_final & (outcome.decision == Decision.SHIP)
    is_reversed &= select_variant(contrast.z, outcome.variant) < 0
    return outcome.override(is_reversed, Decision.KEEP_CONTROL, Reason.FINAL_LOOK)


def stop_for_harm(outcome: Outcome, is_allowed: Bools, is_severe: Bools | None) -> Outcome:
    """Return `outcome` with the control kept where every treatment is blocked or far worse.

    This overrides the minimum of days, and a final look that shipped a variant since harmed.
    """
    is_shipped = outcome.decision == Decision.SHIP
    is_blocked = ~is_allowed[..., 1:].any(-1)
    is_blocked |= is_shipped & ~select_variant(is_allowed, outcome.variant)
    outcome = outcome._replace(variant=np.where(is_blocked, 0, outcome.variant))
    outcome = outcome.override(is_blocked, Decision.KEEP_CONTROL, Reason.BLOCKED)
    if is_severe is None:
        return outcome
    is_stopped = (is_severe | ~is_allowed)[..., 1:].all(-1)
    is_stopped &= outcome.decision != Decision.KEEP_CONTROL
    return outcome.choose(is_stopped, Status.WINNER, Reason.SEVERE_HARM, 0)


def invalidate_failures(outcome: Outcome, checks: Sequence[Check]) -> Outcome:
    """Return `outcome`, made invalid wherever a check fails."""
    for check in checks:
        if check.severity == "fail":
            outcome = outcome.override(
                check.is_found, Decision.INVALID, Reason.FAILED_CHECK, Status.INVALID
            )
    return outcome


def find_early_looks(elapsed_days: Floats | None, min_days: float, shape: tuple[int, ...]) -> Bools:
    """Return where the test has run for less than `min_days`."""
    if elapsed_days is None:
        return np.zeros(shape, dtype=bool)
    return np.asarray(elapsed_days < min_days)


def find_final_looks(rule: Rule, metric: FittedMetric, is_too_early: Bools) -> Bools:
    """Return where the test has reached both its planned size and its minimum of days."""
    fraction = rule.compute_information_fraction(metric) if isinstance(rule, DefaultRule) else None
    if fraction is None:
        return np.zeros(metric.shape, dtype=bool)
    return np.asarray((fraction[..., 0] >= 1) & ~is_too_early)
