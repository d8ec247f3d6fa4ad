"""Derived figures that the documents, the JSON and the frames must agree on."""

from typing import NamedTuple

import numpy as np

from bayeslift.arrays import Bools, Floats
from bayeslift.inference import Evaluation, allocation, changes
from bayeslift.metrics import FittedMetric
from bayeslift.posterior import Distribution, IntervalEstimate


class AllowedRanking(NamedTuple):
    """The first metric's ranking without the blocked variants, whose elements are NaN."""

    prob_best: Floats
    expected_loss: Floats
    relative_loss: Floats


def estimate_interval(distribution: Distribution | None, prob: float) -> IntervalEstimate | None:
    """Return the median and the interval of `distribution`, if there is one."""
    return None if distribution is None else changes.estimate_interval(distribution, prob)


def estimate_change(metric: FittedMetric, treatment: int, prob: float) -> IntervalEstimate:
    """Return a treatment's lift, or its difference where the metric has no lift."""
    return changes.estimate_interval(metric.get_change(treatment), prob)


def estimate_daily_changes(evaluation: Evaluation, index: int, treatment: int) -> IntervalEstimate:
    """Return a treatment's change on each day of the history, on the scale of the last day.

    A day is NaN if it has no such change, or if one of the two variants has no unit yet.
    """
    assert evaluation.history is not None
    metric = evaluation.history.metrics[index]
    distributions = metric.lifts if evaluation.metrics[index].has_lift else metric.differences
    estimate = estimate_interval(distributions[treatment], evaluation.interval_prob)
    assert estimate is not None  # the last day has it
    return IntervalEstimate(
        *np.where(find_compared_variants(metric)[:, treatment], estimate, np.nan)
    )


def find_compared_variants(metric: FittedMetric) -> Bools:
    """Return where a variant and the control both have units, so that figures reflect data."""
    return (metric.unit_count > 0) & (metric.unit_count[..., :1] > 0)


def get_observed_values(metric: FittedMetric) -> Floats:
    """Return each variant's raw value, or NaN where it has no unit."""
    return np.where(metric.unit_count > 0, metric.observed, np.nan)


def compute_relative_losses(metric: FittedMetric, losses: Floats) -> Floats:
    """Return `losses` over the control's mean, or NaN where that may not be positive."""
    control = metric.joint.means[..., :1]
    is_defined = metric.joint.has_lift((0,))[..., None] & np.isfinite(control)
    return np.where(is_defined, losses / np.where(is_defined, control, 1), np.nan)


def rank_allowed_variants(evaluation: Evaluation) -> AllowedRanking | None:
    """Return the ranking of the variants that can be chosen, or None if only one can."""
    if evaluation.is_allowed.sum() < 2:
        return None
    metric = evaluation.metrics[0]
    ranking = allocation.rank_allowed_variants(metric.joint, evaluation.is_allowed)
    relative_losses = compute_relative_losses(metric, ranking.expected_loss)
    return AllowedRanking(ranking.prob_best, ranking.expected_loss, relative_losses)


def get_design_effect(evaluation: Evaluation, metric_index: int) -> float | None:
    """Return the design effect that was measured on rows with user ids and dates, if any."""
    if evaluation.aggregates is None:
        return None
    return evaluation.aggregates.metrics[evaluation.evidence[metric_index].spec_index].design_effect


def get_cap_percentile(evaluation: Evaluation, metric_index: int) -> float | None:
    """Return the fraction of non-zero values at or under the cap, if it was stated that way."""
    cap = evaluation.spec.metrics[evaluation.evidence[metric_index].spec_index].parsed_cap
    return None if cap is None or isinstance(cap, float) else float(cap)
