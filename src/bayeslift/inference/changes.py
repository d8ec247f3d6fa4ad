"""The intervals that outputs report for a treatment's change, for a whole batch at once."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayeslift.arrays import Bools, Floats, unwrap_scalar
from bayeslift.inference.contrast import select_variant
from bayeslift.inference.evaluation import Evaluation
from bayeslift.inference.evidence import compute_critical_value
from bayeslift.inference.guardrails import MAX_POSTERIOR_Z
from bayeslift.inference.outcome import Reason
from bayeslift.numerics.special import normal_cdf
from bayeslift.posterior import Distribution, IntervalEstimate
from bayeslift.spec.rules import HDIRule

# The ratio of an HDI's two distances from the median, for a log lift whose sd is 0.5. Beyond that
# sd the default rule also judges by the equal-tailed interval.
_MAX_ASYMMETRY = 1.7


def estimate_interval(change: Distribution, prob: float) -> IntervalEstimate:
    """Return the median of `change` and the interval that every output reports, usually the HDI.

    The HDI of an extremely skewed change, as over a control without buyers, can reach across 0
    although almost no probability is there. The equal-tailed interval then replaces it.
    """
    median, low, high = estimate = change.spread(prob)
    below, above = median - low, high - median
    is_skewed = (above > _MAX_ASYMMETRY * below) | (below > _MAX_ASYMMETRY * above)
    is_suspect = is_skewed & (low < 0) & (high > 0)
    if not np.any(is_suspect):
        return estimate
    equal_tailed = change.interval(prob)
    is_replaced = is_suspect & (equal_tailed.low * equal_tailed.high > 0)
    ends = np.where(is_replaced, equal_tailed, (low, high))
    return IntervalEstimate(median, *map(unwrap_scalar, ends))


class ReportedChanges:
    """The change of each element's reported treatment in the deciding metric.

    Attributes:
        evaluation: One experiment, or a batch.
        interval_prob: The probability of the intervals. An HDI rule's winner has its own.
    """

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation, rule = evaluation, evaluation.rule
        self.interval_prob = rule.prob if isinstance(rule, HDIRule) else evaluation.interval_prob

    @cached_property
    def estimates(self) -> Floats:
        """The result of `estimate_interval`, with shape (*batch, 3)."""
        shape = self.evaluation.shape
        estimates = np.empty((*shape, 3))
        for mask, change in self._iterate_changes(np.ones(shape, dtype=bool)):
            estimates[mask] = np.stack(estimate_interval(change, self.interval_prob), -1)
        return estimates

    @cached_property
    def sequential_intervals(self) -> Floats:
        """While a test waits, the HDI widened for daily looks, as (*batch, 2); otherwise NaN."""
        evaluation, evidence = self.evaluation, self.evaluation.evidence[0]
        contrast, treatment = evidence.contrast, evaluation.reported_treatment
        # Any treatment could have led by chance, whereas there is only one control.
        if_treatment_leads, if_control_leads = (
            compute_critical_value(contrast.relative_se, count, evidence.variation)
            for count in (len(evaluation.variants) - 1, 1)
        )
        is_treatment_leading = evaluation.outcome.variant[..., None] > 0
        z = select_variant(
            np.where(is_treatment_leading, if_treatment_leads, if_control_leads), treatment
        )
        reason = evaluation.outcome.reason
        is_waiting = (reason == Reason.INSUFFICIENT_EVIDENCE) | (reason == Reason.TOO_EARLY)
        is_defined = np.isfinite(select_variant(contrast.standard_error, treatment))
        intervals = np.full((*evaluation.shape, 2), math.nan)
        for mask, change in self._iterate_changes(is_waiting & is_defined & (z <= MAX_POSTERIOR_Z)):
            intervals[mask] = np.stack(change.hdi(2 * normal_cdf(z[mask]) - 1), -1)
        return intervals

    def _iterate_changes(self, is_selected: Bools) -> Iterator[tuple[Bools, Distribution]]:
        """Yield the selected elements that share a treatment and a scale, with their change."""
        metric, treatments = self.evaluation.metrics[0], self.evaluation.reported_treatment
        has_lift = metric.joint.has_lift((0,))
        for treatment in set(treatments[is_selected].tolist()):
            for is_relative in (True, False):
                mask = is_selected & (treatments == treatment) & (has_lift == is_relative)
                if not metric.shape and mask:  # the metric has cached its own distribution
                    yield mask, metric.get_change(treatment)
                elif mask.any():
                    yield mask, metric.select_batch(np.flatnonzero(mask)).get_change(treatment)
