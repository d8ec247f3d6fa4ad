"""An evaluated experiment, or a batch of them. Everything in it is computed on first use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeslift.aggregates import ExperimentAggregates
from bayeslift.arrays import Bools, Floats, Ints, ScalarOrArray, unwrap_scalar
from bayeslift.errors import InputError
from bayeslift.inference import decision, periods, shrinkage
from bayeslift.inference.allocation import compute_thompson_shares
from bayeslift.inference.contrast import compute_margin_contrast, select_variant
from bayeslift.inference.days import DayAxis, Time
from bayeslift.inference.diagnostics import Check
from bayeslift.inference.evidence import SEVERE_Z, MetricEvidence
from bayeslift.inference.guardrails import Guardrail
from bayeslift.inference.outcome import Decision, Outcome, Reason, Status
from bayeslift.inference.periods import PeriodLift
from bayeslift.inference.rules import DefaultRule, Rule, apply_rule, find_leader
from bayeslift.inference.segments import Segments, SegmentTable
from bayeslift.metrics import FittedMetric
from bayeslift.numerics.special import normal_quantile
from bayeslift.posterior import IntervalEstimate
from bayeslift.priors import Prior
from bayeslift.spec import ExperimentSpec
from bayeslift.spec.rules import ExpectedLossRule, HDIRule, ZTestRule

_DEFAULT_LOSS_THRESHOLD = "0.25%"
_UNRELIABLE_GAIN_REASONS = (Reason.FADED, Reason.EARLIER_CONVERSION, Reason.DENOMINATOR_DIFFERS)
_REASONS_WITHOUT_LIFT = (Reason.FAILED_CHECK, Reason.BLOCKED, *_UNRELIABLE_GAIN_REASONS)


class Stop(NamedTuple):
    """When a rule would first have ended the test, and how. Without a time, it never would."""

    rule: Rule
    time: Time | None
    status: str
    variant: str | None
    decision: str = "keep_running"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evaluation:
    """The fitted metrics of an experiment, its checks and its outcome. Variant 0 is the control.

    Attributes:
        spec: The resolved spec.
        variants: The names.
        evidence: For each metric; the first decides.
        rule: The rule that decides.
        guardrails: They apply whichever metric decides.
        checks: The health checks.
        aggregates: What was evaluated; None for draws from a custom model.
        notes: What was excluded or assumed.
        days: The day axis, if the spec has a time column.
        elapsed_days: With `days`: how long each element of the batch has run.
        segment_tables: For each metric of the spec, its segments.
        has_day_axis: Whether the last axis of the batch is that of `days`.
        parent: The batch that this one was selected from. An outcome can depend on earlier days.
        parent_indices: The flat indices of the selection.
        evaluator: `evaluate_experiment`, which `with_prior` calls.
    """

    spec: ExperimentSpec
    variants: tuple[str, ...]
    evidence: tuple[MetricEvidence, ...]
    rule: Rule
    guardrails: tuple[Guardrail, ...] = ()
    checks: tuple[Check, ...] = ()
    aggregates: ExperimentAggregates | None = None
    notes: tuple[str, ...] = ()
    days: DayAxis | None = None
    elapsed_days: Floats | None = None
    segment_tables: tuple[SegmentTable, ...] = ()
    has_day_axis: bool = False
    parent: "Evaluation | None" = None
    parent_indices: Ints | None = None
    evaluator: Callable[[ExperimentSpec, ExperimentAggregates], "Evaluation"] | None = None

    @property
    def metrics(self) -> tuple[FittedMetric, ...]:
        """The fitted metrics; the first decides."""
        return tuple(evidence.metric for evidence in self.evidence)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the batch, which is () for one experiment."""
        return self.evidence[0].metric.shape

    @property
    def interval_prob(self) -> float:
        """The probability inside the intervals."""
        return self.spec.design.interval_prob

    @property
    def times(self) -> tuple[Time, ...] | None:
        """With a time column: the days of the history."""
        return None if self.days is None else self.days.times

    @property
    def history(self) -> "Evaluation | None":
        """With a time column: the batch that has one more axis, with an element for each day."""
        return self.parent if self.parent is not None and self.parent.has_day_axis else None

    @cached_property
    def is_allowed(self) -> Bools:
        """The variants that no guardrail blocks, with shape (*batch, variants)."""
        return self._combine_guardrails([~guardrail.is_harmed for guardrail in self.guardrails])

    @cached_property
    def is_final(self) -> Bools:
        """Where the test has reached its planned size and its minimum of days."""
        return decision.find_final_looks(self.rule, self.metrics[0], self._is_too_early)

    @cached_property
    def rule_outcome(self) -> Outcome:
        """What the rule says, before the calendar, pending guardrails and the checks apply."""
        evidence, design = self.evidence[0], self.spec.design
        is_eligible = np.where(self.is_final[..., None], self._is_cleared, self.is_allowed)
        outcome = apply_rule(self.rule, evidence, is_eligible, design)
        if len(self.variants) == 2 or not design.has_control:
            return outcome
        # A leader whose gain is withheld must not keep another treatment from shipping.
        is_unreliable = decision.find_unreliable_gains(evidence)
        if not is_unreliable.any():
            return outcome
        other = apply_rule(self.rule, evidence, is_eligible & ~is_unreliable, design)
        is_replaced = other.decision == Decision.SHIP
        return Outcome(
            *(np.where(is_replaced, *codes) for codes in zip(other, outcome, strict=True))
        )

    @cached_property
    def outcome(self) -> Outcome:
        """The status, the decision and the reason for it."""
        if self.parent is not None and self.parent_indices is not None:
            return self.parent.outcome.select_batch(self.parent_indices)
        outcome = decision.withhold_unreliable_gains(self.rule_outcome, self.evidence[0])
        outcome = decision.await_guardrails(outcome, self._is_cleared)
        outcome = outcome.override(self._is_too_early, Decision.KEEP_RUNNING, Reason.TOO_EARLY)
        outcome = decision.apply_final_look(outcome, self.is_final, has_day_axis=self.has_day_axis)
        if self.spec.design.has_control:
            margin = self.spec.design.non_inferiority
            outcome = decision.withdraw_reversed_gain(
                outcome, self.is_final, self.evidence[0], margin
            )
            outcome = decision.stop_for_harm(outcome, self.is_allowed, self._detect_severe_harm())
        else:
            is_chosen = outcome.status != Status.UNDECIDED
            outcome = outcome._replace(
                decision=np.where(is_chosen, Decision.SHIP, outcome.decision)
            )
        return decision.invalidate_failures(outcome, self.checks)

    @cached_property
    def runner_up(self) -> Ints:
        """The best variant other than the outcome's, and if possible one that is not blocked."""
        is_other = np.arange(len(self.variants)) != self.outcome.variant[..., None]
        is_rival = is_other & self.is_allowed
        is_candidate = np.where(is_rival.any(-1, keepdims=True), is_rival, is_other)
        return find_leader(self.metrics[0], is_candidate)

    @cached_property
    def reported_treatment(self) -> Ints:
        """The outcome's variant, or the runner-up where that is the control."""
        return np.where(self.outcome.variant > 0, self.outcome.variant, self.runner_up)

    @cached_property
    def expected_lift(self) -> Floats:
        """The shrunk lift of `reported_treatment`; NaN if undefined, or not to be planned on."""
        lifts = shrinkage.compute_expected_lifts(self.evidence[0])
        lift = select_variant(lifts, self.reported_treatment)
        return np.where(np.isin(self.outcome.reason, _REASONS_WITHOUT_LIFT), np.nan, lift)

    @cached_property
    def stops(self) -> dict[str, Stop]:
        """With a time column: where the rule in use and each of the others would have stopped."""
        history = self.history
        if history is None or self.shape:
            return {}
        max_loss = self.spec.design.max_loss
        loss_rule = ExpectedLossRule(_DEFAULT_LOSS_THRESHOLD if max_loss is None else max_loss.text)
        stops = {}
        for rule in (DefaultRule(), HDIRule(), loss_rule, ZTestRule()):
            if type(rule) is type(self.rule):
                evaluation = history
            elif isinstance(rule, DefaultRule):
                evaluation = replace(history, rule=rule)
            else:
                evaluation = history.apply_rule(rule)
            stops[rule.name] = evaluation._find_first_stop()
        return stops

    def select_batch(self, indices: Ints) -> "Evaluation":
        """Return the elements at the flat `indices`, whose shape is that of the new batch."""
        elapsed_days, parent_indices = self.elapsed_days, self.parent_indices
        return replace(
            self,
            evidence=tuple(evidence.select_batch(indices) for evidence in self.evidence),
            guardrails=tuple(guardrail.select_batch(indices) for guardrail in self.guardrails),
            checks=tuple(check.select_batch(indices) for check in self.checks),
            elapsed_days=None if elapsed_days is None else np.asarray(elapsed_days.take(indices)),
            has_day_axis=False,
            parent=self.parent or self,
            parent_indices=indices if parent_indices is None else parent_indices.take(indices),
        )

    def select_metric(self, metric_index: int, related_key: str | None = None) -> "Evaluation":
        """Return the evaluation of one metric alone, or of its form in `FittedMetric.related`."""
        evidence = self.evidence[metric_index]
        if related_key is None and len(self.evidence) == 1:
            return self
        if related_key in evidence.metric.factors:  # the days were measured on the product
            evidence = MetricEvidence(evidence.metric, evidence.spec_index)
        if related_key is not None:
            evidence = replace(evidence, metric=evidence.metric.related[related_key])
        return replace(
            self,
            evidence=(evidence,),
            segment_tables=self.segment_tables if related_key is None else (),
            parent=self.parent and self.parent.select_metric(metric_index, related_key),
        )

    def apply_rule(self, rule: Rule) -> "Evaluation":
        """Return the evaluation under `rule` alone, which no check or day holds back."""
        if not isinstance(rule, Rule):
            raise InputError(
                f"rule must be an HDIRule, ExpectedLossRule or ZTestRule; got {rule!r}."
            )
        return replace(
            self,
            evidence=tuple(MetricEvidence(each.metric, each.spec_index) for each in self.evidence),
            rule=rule,
            checks=(),
            elapsed_days=None,
            parent=None,
            parent_indices=None,
        )

    def with_prior(self, metric_index: int, prior: Prior | None) -> "Evaluation":
        """Return the evaluation of all the spec's metrics, with `prior` on one (None: default)."""
        if self.evaluator is None or self.aggregates is None:
            raise InputError("Only the result of `compare` or of a metric can take another prior.")
        spec, changed_index = self.spec, self.evidence[metric_index].spec_index
        metrics = tuple(
            replace(
                metric, prior=prior if index == changed_index else metric.prior or spec.design.prior
            )
            for index, metric in enumerate(spec.metrics)
        )
        spec = replace(spec, metrics=metrics, design=replace(spec.design, prior=None))
        return self.evaluator(spec, self.aggregates)

    def recommend_split(self) -> dict[str, ScalarOrArray]:
        """Return each variant's share of the next day's traffic, by Thompson sampling.

        Raises:
            InputError: If a check failed, since the posterior is then not to be trusted.
        """
        if (self.outcome.status == Status.INVALID).any():
            raise InputError("No split can be recommended, because the test failed a health check.")
        is_reliable = ~np.isin(self.outcome.reason, _UNRELIABLE_GAIN_REASONS)
        shares = compute_thompson_shares(self.metrics[0].joint, self.is_allowed, is_reliable)
        return {name: unwrap_scalar(shares[..., i]) for i, name in enumerate(self.variants)}

    def get_segments(self, metric_index: int, treatment: int) -> Mapping[str, Segments]:
        """Return a treatment's lift in the segments of each `by` column, on the last day."""
        if not (self.segment_tables and treatment and self._is_last_day):
            return {}
        return self.segment_tables[self.evidence[metric_index].spec_index].segments[treatment]

    def estimate_annual_impact(self, metric_index: int, treatment: int) -> IntervalEstimate | None:
        """Return a treatment's shrunk difference times `annual_visitors`, where both apply."""
        evidence, visitor_count = self.evidence[metric_index], self.spec.design.annual_visitors
        if visitor_count is None or not treatment or not evidence.metric.kind.is_unit_mean:
            return None
        difference = shrinkage.estimate_shrunk_difference(evidence, treatment, self.interval_prob)
        return IntervalEstimate(*(value * visitor_count for value in difference))

    def estimate_weekly_lifts(self, metric_index: int, treatment: int) -> tuple[PeriodLift, ...]:
        """Return a treatment's lift in each week, or () without a time column."""
        series = self.evidence[metric_index].series
        if series is None or not (series.has_comparable_periods and self._is_last_day):
            return ()
        z = self._interval_z * (self.spec.design.design_effect or 1) ** 0.5
        return periods.estimate_weekly_lifts(series.daily, series.days, treatment, z)

    def estimate_lifts_by_age(self, metric_index: int, treatment: int) -> tuple[PeriodLift, ...]:
        """Return a treatment's lift by days since exposure, or () unless users return."""
        series = self.evidence[metric_index].series
        if series is None or series.ages is None or not (treatment and self._is_last_day):
            return ()
        return periods.estimate_lifts_by_age(series.ages, treatment, self._interval_z)

    @property
    def _interval_z(self) -> float:
        return normal_quantile(0.5 + self.interval_prob / 2)

    @property
    def _is_last_day(self) -> bool:
        """Whether this is a single experiment with all of its data."""
        metric = self.metrics[0]
        return not self.shape and bool(metric.rows.max() == metric.estimate.value.size - 1)

    @cached_property
    def _is_too_early(self) -> Bools:
        return decision.find_early_looks(self.elapsed_days, self.spec.design.min_days, self.shape)

    @cached_property
    def _is_cleared(self) -> Bools:
        return self._combine_guardrails([guardrail.is_cleared for guardrail in self.guardrails])

    def _combine_guardrails(self, conditions: list[Bools]) -> Bools:
        everywhere = np.ones((*self.shape, len(self.variants)), dtype=bool)
        return np.asarray(np.all([everywhere, *conditions], axis=0))

    def _detect_severe_harm(self) -> Bools | None:
        if self.elapsed_days is None or not isinstance(self.rule, DefaultRule):
            return None
        is_severe = self.evidence[0].detect_severe_harm(self.elapsed_days)
        if self.rule.non_inferiority is not None:
            margin = compute_margin_contrast(self.metrics[0], self.rule.non_inferiority, -1)
            is_severe &= margin.z < -SEVERE_Z
        return is_severe

    def _find_first_stop(self) -> Stop:
        outcome = self.outcome
        is_stop = np.isin(outcome.status, (Status.WINNER, Status.SAFE))
        if isinstance(self.rule, DefaultRule):
            is_stop = np.isin(outcome.decision, (Decision.SHIP, Decision.KEEP_CONTROL))
        if self.times is None or not is_stop.any():
            return Stop(self.rule, None, "undecided", None)
        day = int(is_stop.argmax())
        status = Status(outcome.status[day])
        return Stop(
            self.rule,
            self.times[day],
            status.name.lower(),
            None if status == Status.UNDECIDED else self.variants[outcome.variant[day]],
            Decision(outcome.decision[day]).name.lower(),
        )
