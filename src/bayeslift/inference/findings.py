"""The facts about a single test that its verdict states."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from bayeslift.inference.allocation import rank_allowed_variants
from bayeslift.inference.changes import ReportedChanges, estimate_interval
from bayeslift.inference.contrast import Contrast, compute_margin_contrast
from bayeslift.inference.days import Time
from bayeslift.inference.evidence import DayVariation, compute_critical_value
from bayeslift.inference.guardrails import Guardrail
from bayeslift.inference.outcome import Decision, Reason, Status
from bayeslift.inference.outlook import Comparison, Range, convert_to_days, predict_further_units
from bayeslift.inference.rules import DefaultRule
from bayeslift.inference.thresholds import ONE_SIDED
from bayeslift.numerics.special import normal_cdf
from bayeslift.parsing import Threshold
from bayeslift.posterior import Interval, IntervalEstimate

_MAX_MEANINGFUL_LIFT = 10
_LIKELY_HARM_Z = 1.645


@dataclass(frozen=True, eq=False, repr=False)
class GuardrailState:
    """How one treatment stands on one guardrail. Its figures are computed on first use.

    Attributes:
        name: The guardrail's metric.
        variant: The treatment.
        state: "cleared" once a harm beyond the tolerance is ruled out, "harmed" once the treatment
            is blocked, and "pending" in between.
    """

    name: str
    variant: str
    state: Literal["cleared", "pending", "harmed"]
    _guardrail: Guardrail
    _treatment: int
    _interval_prob: float

    @property
    def tolerance(self) -> Threshold:
        """The harm that is acceptable."""
        return self._guardrail.tolerance

    @property
    def is_relative(self) -> bool:
        """Whether `change` is a lift, as opposed to a difference."""
        return self._guardrail.evidence.metric.has_lift

    @cached_property
    def change(self) -> IntervalEstimate:
        """The treatment's change in the metric, without any prior on the lift."""
        change = self._guardrail.evidence.metric.get_change(self._treatment)
        return estimate_interval(change, self._interval_prob).round_negligible_median()

    @cached_property
    def ruled_out(self) -> Threshold | None:
        """The smallest tolerance that is already cleared, or None if there is no useful one."""
        guardrail = self._guardrail
        change, direction = (
            guardrail.get_change(self._treatment),
            guardrail.evidence.metric.direction,
        )
        if change is None:
            return None
        probability = float(normal_cdf(-direction * guardrail.clearing_z[self._treatment]))
        harm = max(-direction * change.quantile(probability), 0)
        if self.tolerance.is_relative and harm > (0.99 if direction > 0 else _MAX_MEANINGFUL_LIFT):
            return None
        # Two significant digits, rounded up so that the statement stays true.
        step = 10 ** (math.floor(math.log10(harm)) - 1) if harm else 1
        return Threshold(math.ceil(harm / step) * step, self.tolerance.unit)

    def __repr__(self) -> str:
        return f"GuardrailState({self.name!r}, {self.variant!r}, {self.state!r})"


@dataclass(frozen=True)
class HarmedSegment:
    """A segment in which a treatment is shown to be worse than the control.

    Attributes:
        by: The segmentation's column.
        name: The segment.
        variant: The treatment.
        change: From the segment's own data alone.
        is_relative: Whether `change` is a lift, as opposed to a difference.
    """

    by: str
    name: str
    variant: str
    change: IntervalEstimate
    is_relative: bool


class Findings:
    """The outcome of one experiment, with the figures that support it.

    Args:
        changes: Those of the experiment, or of a batch, which computes its figures much faster.
        index: The experiment's index in that batch.
    """

    def __init__(self, changes: ReportedChanges, index: tuple[int, ...] = ()) -> None:
        self._changes, self._index = changes, index
        batch = self._batch = changes.evaluation
        self.evaluation = batch
        if index:
            self.evaluation = batch.select_batch(
                np.asarray(np.ravel_multi_index(index, batch.shape))
            )
        self.evidence, self.design = self.evaluation.evidence[0], batch.spec.design
        self.metric, self.names = self.evidence.metric, batch.variants
        self.status = Status(int(batch.outcome.status[index]))
        self.reason = Reason(int(batch.outcome.reason[index]))
        self.decision = Decision(int(batch.outcome.decision[index]))
        self.leader = int(batch.outcome.variant[index])
        self.runner_up = int(batch.runner_up[index])
        self.treatment = int(batch.reported_treatment[index])
        self.is_allowed = batch.is_allowed[index]
        self.default_rule = batch.rule if isinstance(batch.rule, DefaultRule) else None
        self.interval_prob = changes.interval_prob

    @property
    def change(self) -> IntervalEstimate:
        """The reported treatment's lift in the deciding metric, or else its difference."""
        return IntervalEstimate(*self._changes.estimates[self._index].tolist())

    @property
    def expected_lift(self) -> float:
        """The reported treatment's shrunk lift, or NaN."""
        return float(self._batch.expected_lift[self._index])

    @property
    def rule_status(self) -> Status:
        """What the rule says, before the calendar, pending guardrails and the checks apply."""
        return Status(int(self._batch.rule_outcome.status[self._index]))

    @property
    def expected_loss(self) -> float:
        """Of choosing the leader, against the variants that are not blocked."""
        if 1 < self.is_allowed.sum() < len(self.names):
            losses = rank_allowed_variants(self.metric.joint, self.is_allowed).expected_loss
        else:
            losses = self._batch.metrics[0].joint.ranking.expected_loss[self._index]
        return float(losses[self.leader])

    @property
    def control_mean(self) -> float:
        """The control's posterior mean in the deciding metric."""
        return float(self._batch.metrics[0].joint.means[self._index][0])

    @property
    def has_no_data(self) -> bool:
        """Whether the default rule waits because no treatment can be compared at all."""
        is_waiting = self.reason in (Reason.INSUFFICIENT_EVIDENCE, Reason.TOO_EARLY)
        is_comparable = np.isfinite(self._contrast.standard_error[1:]).any()
        return is_waiting and self.default_rule is not None and not is_comparable

    @cached_property
    def guardrail_states(self) -> tuple[GuardrailState, ...]:
        """The state of each treatment on each guardrail."""
        return tuple(
            GuardrailState(
                guardrail.evidence.metric.name,
                self.names[treatment],
                _get_state(guardrail, treatment),
                guardrail,
                treatment,
                self.design.interval_prob,
            )
            for guardrail in self.evaluation.guardrails
            for treatment in range(1, len(self.names))
        )

    @property
    def blocked_names(self) -> tuple[str, ...]:
        """The treatments that a guardrail blocks."""
        return tuple(self.names[index] for index in np.flatnonzero(~self.is_allowed))

    @cached_property
    def harmed_segments(self) -> tuple[HarmedSegment, ...]:
        """The segments that the reported treatment harms, unless it loses overall anyway."""
        if self.status == Status.INVALID or (self.status == Status.WINNER and not self.leader):
            return ()
        harmed = []
        for by, segments in self.evaluation.get_segments(0, self.treatment).items():
            if not segments.harmed or segments.raw_lift is None:
                continue
            changes = np.transpose(segments.raw_lift.spread(self.design.interval_prob)).tolist()
            harmed += [
                HarmedSegment(
                    by, name, segments.variant, IntervalEstimate(*change), segments.relative
                )
                for name, change in zip(segments.names, changes, strict=True)
                if name in segments.harmed
            ]
        return tuple(harmed)

    @cached_property
    def decision_start(self) -> Time | None:
        """With a time column: the first day of the run of days with this decision."""
        history, times = self.evaluation.history, self.evaluation.times
        if history is None or times is None:
            return None
        outcome, days = history.outcome, self._history_days
        is_other = outcome.decision.ravel()[days] != self.decision
        if self.decision == Decision.SHIP:
            is_other |= outcome.variant.ravel()[days] != self.leader
        return times[int(np.flatnonzero(is_other).max(initial=-1)) + 1]

    @cached_property
    def earlier_final_look(self) -> Time | None:
        """The day on which the test reached its planned size, if that was before this one."""
        history, times = self.evaluation.history, self.evaluation.times
        if history is None or times is None:
            return None
        is_final = history.is_final.ravel()[self._history_days][:-1]
        return times[int(is_final.argmax())] if is_final.any() else None

    @cached_property
    def max_design_effect(self) -> float | None:
        """For a win in summed totals: the largest design effect that it survives."""
        aggregates = self.evaluation.aggregates
        is_win = self.status == Status.WINNER and self.reason != Reason.SEVERE_HARM
        if not (aggregates and aggregates.has_summed_rows and (is_win or self._is_non_inferior)):
            return None
        if self.default_rule is None or (comparison := self._deciding_comparison) is None:
            return None
        factors = np.geomspace(1, 10_000, 2_000)
        fraction = self.default_rule.compute_information_fraction(self.metric)
        critical_value = compute_critical_value(
            comparison.relative_se * np.sqrt(factors),
            comparison.comparison_count,
            comparison.variation,
            fraction,
        )
        survivors = factors[abs(comparison.z) / np.sqrt(factors) > critical_value]
        return float(survivors.max(initial=1)) * (self.design.design_effect or 1)

    @property
    def plausible_changes(self) -> Interval | None:
        """The interval of the reported treatment's change, widened to allow for daily looks."""
        low, high = self._changes.sequential_intervals[self._index].tolist()
        is_useful = high <= (_MAX_MEANINGFUL_LIFT if self.metric.has_lift else math.inf)
        return Interval(low, high) if is_useful else None

    @cached_property
    def further_units(self) -> Range | None:
        """The further units that a decision likely takes, or for "safe" a proven difference."""
        if self.default_rule is None:
            return None
        if self.reason == Reason.GUARDRAIL_PENDING:
            comparisons = [
                _compare_with_tolerance(guardrail, self.leader)
                for guardrail in self.evaluation.guardrails
                if not guardrail.is_cleared[self.leader]
            ]
        elif self.reason in (Reason.INSUFFICIENT_EVIDENCE, Reason.TOO_EARLY, Reason.SAFE):
            if self.rule_status == Status.WINNER or self._batch.is_final[self._index]:
                return None
            comparisons = [self._deciding_comparison]
        else:
            return None
        ranges = [self._predict_units(comparison) for comparison in comparisons]
        if self.default_rule.min_lift and self.reason != Reason.GUARDRAIL_PENDING:
            contrast = compute_margin_contrast(self.metric, self.default_rule.min_lift, 1)
            if contrast.z[self.treatment] < 0:  # futility may end the test sooner
                futility = _select_comparison(
                    contrast, self.evidence.variation, self.treatment, ONE_SIDED
                )
                return min(filter(None, [*ranges, self._predict_units(futility)]), default=None)
        return None if None in ranges else max(filter(None, ranges), default=None)

    @cached_property
    def further_days(self) -> Range | None:
        """`further_units` in days, at the test's average traffic."""
        if self.further_units is None or self.evaluation.elapsed_days is None:
            return None
        elapsed_days = float(self.evaluation.elapsed_days)
        daily_units = self.metric.unit_count.sum() / elapsed_days
        return convert_to_days(self.further_units, daily_units, self.design.min_days - elapsed_days)

    def _predict_units(self, comparison: Comparison | None) -> Range | None:
        if comparison is None:
            return None
        unit_count = float(self.metric.unit_count.sum())
        return predict_further_units(comparison, unit_count, self.design.planned_visitors)

    @cached_property
    def _contrast(self) -> Contrast:
        arrays = self._batch.evidence[0].contrast
        return Contrast(*(None if array is None else array[self._index] for array in arrays))  # type: ignore[arg-type]

    @property
    def _history_days(self) -> slice:
        """The flat indices in the history of this experiment's days so far."""
        index, times = self.evaluation.parent_indices, self.evaluation.times
        assert index is not None
        assert times is not None
        return slice(int(index) - int(index) % len(times), int(index) + 1)

    @property
    def _comparison_count(self) -> int:
        """The treatments that could have taken the leader's place by chance."""
        return len(self.names) - 1 if self.leader else 1

    @property
    def _is_non_inferior(self) -> bool:
        return self.reason == Reason.NON_INFERIOR

    @cached_property
    def _deciding_comparison(self) -> Comparison | None:
        """The comparison on which the default rule's decision depends."""
        rule, evidence = self.default_rule, self.evidence
        assert rule is not None
        if not self.design.has_control:
            leader = np.array(self.leader)
            contrast, _ = rule.compare_with_leader(evidence, leader)
            return _select_comparison(
                contrast, evidence.get_pair_variation(leader), self.runner_up, 1
            )
        contrast, comparison_count = self._contrast, float(self._comparison_count)
        if rule.non_inferiority is not None and self.status != Status.WINNER:
            contrast = compute_margin_contrast(self.metric, rule.non_inferiority, -1)
            comparison_count = ONE_SIDED * (len(self.names) - 1)
        return _select_comparison(contrast, evidence.variation, self.treatment, comparison_count)


def _get_state(guardrail: Guardrail, treatment: int) -> Literal["cleared", "pending", "harmed"]:
    if guardrail.is_harmed[treatment]:
        return "harmed"
    return "cleared" if guardrail.is_cleared[treatment] else "pending"


def _compare_with_tolerance(guardrail: Guardrail, treatment: int) -> Comparison | None:
    contrast = compute_margin_contrast(guardrail.evidence.metric, guardrail.tolerance, -1)
    comparison = _select_comparison(contrast, guardrail.evidence.variation, treatment, ONE_SIDED)
    if comparison is not None and comparison.z < -_LIKELY_HARM_Z:  # it is heading for a block
        evidence = guardrail.evidence
        treatment_count = evidence.metric.variant_count - 1
        return _select_comparison(evidence.contrast, evidence.variation, treatment, treatment_count)
    if comparison is None or guardrail.elapsed_days is not None:
        return comparison
    return comparison._replace(fixed_critical_value=float(guardrail.clearing_z[treatment]))


def _select_comparison(
    contrast: Contrast, variation: DayVariation | None, variant: int, comparison_count: float
) -> Comparison | None:
    if not np.isfinite(contrast.standard_error[variant]):
        return None
    return Comparison(
        contrast.z[variant],
        contrast.relative_se[variant],
        comparison_count,
        variation and DayVariation(*(array[variant] for array in variation)),
    )
