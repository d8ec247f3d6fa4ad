"""Rules that choose a variant or wait. Each works on a whole batch."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from bayeslift.arrays import Bools, Floats, Ints
from bayeslift.inference.contrast import (
    Contrast,
    compute_contrast,
    compute_margin_contrast,
    select_variant,
)
from bayeslift.inference.evidence import MetricEvidence, compute_critical_value
from bayeslift.inference.outcome import Decision, Outcome, Reason, Status
from bayeslift.inference.risk import compute_risk
from bayeslift.inference.sides import compute_hdi_sides, compute_interval_sides
from bayeslift.inference.thresholds import ONE_SIDED
from bayeslift.metrics import FittedMetric
from bayeslift.numerics.special import normal_quantile
from bayeslift.parsing import Threshold
from bayeslift.posterior import build_masked_lift
from bayeslift.spec import DesignSpec
from bayeslift.spec.rules import ClassicRule, ExpectedLossRule, HDIRule


@dataclass(frozen=True)
class DefaultRule:
    """The sequential rule, whose error rates hold under daily looks. See `DesignSpec`."""

    max_loss: Threshold | None = None
    planned_visitors: float | None = None
    non_inferiority: Threshold | None = None
    min_lift: Threshold | None = None
    name: ClassVar[str] = "default"
    title: ClassVar[str] = "Default (safe under daily looks)"

    @classmethod
    def from_design(cls, design: DesignSpec) -> Self:
        """Return the rule that the options of `design` configure."""
        return cls(
            design.max_loss, design.planned_visitors, design.non_inferiority, design.min_lift
        )

    def describe(self) -> str:
        """Return the rule in a sentence."""
        text = "Name a winner once the evidence would hold even under daily looks"
        if self.planned_visitors:
            text += f", for a test planned at {self.planned_visitors:,.0f} visitors"
        if self.max_loss:
            text += f"; call the leader safe once its risk is under {self.max_loss}"
        if self.non_inferiority:
            text += f"; ship once a harm of {self.non_inferiority} is ruled out"
        if self.min_lift:
            text += f"; stop once a gain of {self.min_lift} is ruled out"
        return text + "."

    def compute_information_fraction(self, metric: FittedMetric) -> Floats | None:
        """Return the units over the planned size, as (*batch, 1), or None without a plan."""
        if self.planned_visitors is None:
            return None
        fraction: Floats = metric.unit_count.sum(-1, keepdims=True) / self.planned_visitors
        return fraction

    def compute_critical_value(self, evidence: MetricEvidence, comparison_count: float) -> Floats:
        """Return the critical value of each variant's z against the control."""
        return compute_critical_value(
            evidence.contrast.relative_se,
            comparison_count,
            evidence.variation,
            self.compute_information_fraction(evidence.metric),
        )

    def compare_with_leader(
        self, evidence: MetricEvidence, leader: Ints, comparison_count: float = 1
    ) -> tuple[Contrast, Floats]:
        """Return each variant's contrast with `leader`, and the critical value of its z."""
        contrast = compute_contrast(evidence.metric, leader)
        return contrast, compute_critical_value(
            contrast.relative_se,
            comparison_count,
            evidence.get_pair_variation(leader),
            self.compute_information_fraction(evidence.metric),
        )


Rule = DefaultRule | ClassicRule


def apply_rule(
    rule: Rule, evidence: MetricEvidence, is_allowed: Bools, design: DesignSpec
) -> Outcome:
    """Return what `rule` alone says.

    Args:
        rule: The default rule or a classic one.
        evidence: The deciding metric.
        is_allowed: The variants that may be chosen, as (*batch, variants). The control always may.
        design: It gives the probability of intervals, and whether there is a control.
    """
    metric = evidence.metric
    outcome = Outcome.from_variants(find_leader(metric, is_allowed))
    if isinstance(rule, DefaultRule):
        return _apply_default_rule(rule, evidence, outcome, is_allowed, design)
    if isinstance(rule, ExpectedLossRule):
        loss = select_variant(metric.joint.ranking.expected_loss, outcome.variant)
        is_safe = loss < _convert_to_amount(rule.parse_threshold(), metric.joint.means)
        return outcome.choose(is_safe, Status.SAFE, Reason.SAFE)
    if isinstance(rule, HDIRule):
        if rule.against == "rest" or not design.has_control:
            is_best = _is_hdi_above_rest(metric, outcome.variant, is_allowed, rule.prob)
            return outcome.choose(is_best, Status.WINNER, Reason.WINNER)
        sides = compute_hdi_sides(metric, rule.prob, is_allowed[..., 1:])
        return _choose_by_sides(metric, outcome, sides, is_allowed)
    critical_value = -normal_quantile(rule.alpha / 2)
    if not design.has_control:
        z = compute_contrast(metric, outcome.variant, is_pooled=True).z
        return _choose_if_best(outcome, z < -critical_value)
    z = compute_contrast(metric, is_pooled=True).z[..., 1:]
    return _choose_by_sides(metric, outcome, np.sign(z) * (np.abs(z) > critical_value), is_allowed)


def find_leader(metric: FittedMetric, is_candidate: Bools) -> Ints:
    """Return the candidate with the best posterior mean, which has the least expected loss."""
    means = metric.direction * metric.joint.approximate_means
    return np.asarray(np.where(is_candidate, means, -np.inf).argmax(-1))


def _apply_default_rule(
    rule: DefaultRule,
    evidence: MetricEvidence,
    outcome: Outcome,
    is_allowed: Bools,
    design: DesignSpec,
) -> Outcome:
    metric = evidence.metric
    if design.has_control:
        sides = _compute_default_sides(rule, evidence, is_allowed, design.interval_prob)
        outcome = _choose_by_sides(metric, outcome, sides, is_allowed)
    else:
        # The error rate is highest where only the best two are equal, which is one two-sided test.
        contrast, critical_value = rule.compare_with_leader(evidence, outcome.variant)
        outcome = _choose_if_best(outcome, contrast.z < -critical_value)
    if rule.max_loss is not None:
        risk = compute_risk(evidence, outcome.variant, is_allowed)
        is_safe = risk < _convert_to_amount(rule.max_loss, metric.value)
        if rule.non_inferiority is not None:
            is_safe &= outcome.variant > 0  # the control is no longer preferred for a small lead
        outcome = outcome.choose(
            is_safe & (outcome.status != Status.WINNER), Status.SAFE, Reason.SAFE
        )

    is_rival = is_allowed & (np.arange(metric.variant_count) > 0)
    if rule.min_lift is not None:
        z = compute_margin_contrast(metric, rule.min_lift, 1).z
        is_futile = _holds_for_all(z < -rule.compute_critical_value(evidence, ONE_SIDED), is_rival)
        is_futile &= outcome.decision != Decision.KEEP_CONTROL
        outcome = outcome.override(is_futile, Decision.KEEP_CONTROL, Reason.FUTILE)
    if rule.non_inferiority is not None:
        z = compute_margin_contrast(metric, rule.non_inferiority, -1).z
        comparison_count = ONE_SIDED * (metric.variant_count - 1)
        is_non_inferior = is_rival & (z > rule.compute_critical_value(evidence, comparison_count))
        outcome = outcome.choose(
            is_non_inferior.any(-1) & (outcome.decision != Decision.SHIP),
            Status.SAFE,
            Reason.NON_INFERIOR,
            find_leader(metric, is_non_inferior),
        )
    return outcome


def _compute_default_sides(
    rule: DefaultRule, evidence: MetricEvidence, is_allowed: Bools, interval_prob: float
) -> Floats:
    """Return 1 for each treatment that is shown to be better, -1 for worse, and otherwise 0."""
    metric, z = evidence.metric, evidence.contrast.z[..., 1:]
    treatment_count = metric.variant_count - 1
    # Any treatment could win by chance, but the control has to beat them all.
    to_win = rule.compute_critical_value(evidence, treatment_count)
    to_lose = to_win if treatment_count == 1 else rule.compute_critical_value(evidence, 1)
    harm_z = z
    if rule.non_inferiority is not None:  # a harm within the margin is acceptable
        harm_z = compute_margin_contrast(metric, rule.non_inferiority, -1).z[..., 1:]
    is_worse = harm_z < -to_lose[..., 1:]
    is_worse &= _holds_for_all(is_worse, is_allowed[..., 1:])[..., None]
    # The posterior has to agree, so that a verdict never contradicts the figures beside it.
    sides = compute_interval_sides(metric, interval_prob, (z > to_win[..., 1:]) | is_worse)
    return np.where(sides * z > 0, sides, 0)


def _choose_by_sides(
    metric: FittedMetric, outcome: Outcome, sides: Floats, is_allowed: Bools
) -> Outcome:
    """A treatment wins by beating the control, and the control by beating all that are allowed."""
    is_rival = is_allowed[..., 1:]
    control_wins = _holds_for_all(sides < 0, is_rival)[..., None]
    is_winner = np.concatenate([control_wins, (sides > 0) & is_rival], -1)
    winner = find_leader(metric, is_winner)
    return outcome.choose(np.asarray(is_winner.any(-1)), Status.WINNER, Reason.WINNER, winner)


def _choose_if_best(outcome: Outcome, is_worse: Bools) -> Outcome:
    """The leader wins if every other variant is worse."""
    is_rival = np.arange(is_worse.shape[-1]) != outcome.variant[..., None]
    return outcome.choose(_holds_for_all(is_worse, is_rival), Status.WINNER, Reason.WINNER)


def _holds_for_all(condition: Bools, is_rival: Bools) -> Bools:
    """Return whether there is a rival, and `condition` holds for each."""
    return np.asarray((condition | ~is_rival).all(-1) & is_rival.any(-1))


def _is_hdi_above_rest(
    metric: FittedMetric, leader: Ints, is_allowed: Bools, probability: float
) -> Bools:
    """Return whether the HDI of the leader's lift over the best allowed rival excludes 0."""
    is_best = np.zeros(leader.size, dtype=bool)
    cases = np.column_stack([leader.ravel(), is_allowed.reshape(leader.size, -1)])
    for case in np.unique(cases, axis=0):
        variant = int(case[0])
        rivals = tuple(index for index in np.flatnonzero(case[1:]).tolist() if index != variant)
        indices = np.flatnonzero((cases == case).all(1))
        joint = metric.joint.select_batch(indices) if metric.shape else metric.joint
        if rivals and (lift := build_masked_lift(joint, variant, rivals)):
            low, high = lift.hdi(probability)
            is_best[indices] = low > 0 if metric.direction > 0 else high < 0
    return is_best.reshape(leader.shape)


def _convert_to_amount(threshold: Threshold, values: Floats) -> Floats | float:
    return threshold.amount * np.abs(values[..., 0]) if threshold.is_relative else threshold.amount
