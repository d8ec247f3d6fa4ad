"""A/A tests: the error rates of an analysis when real units are re-randomised."""

import math
from dataclasses import replace

import numpy as np

from bayeslift.aggregates import ExperimentAggregates
from bayeslift.arrays import Bools, iterate_chunks
from bayeslift.errors import InputError
from bayeslift.inference import DefaultRule, Status
from bayeslift.inference.days import compute_shares
from bayeslift.inference.sides import compute_hdi_sides
from bayeslift.metrics import get_kind
from bayeslift.planning.construction import (
    get_planned_weights,
    name_variants,
    validate_simulation_size,
)
from bayeslift.planning.policy import SimulatedEstimate
from bayeslift.planning.regrouping import Regrouping
from bayeslift.planning.results import AAMetric, AATest
from bayeslift.planning.runs import POSTERIORS_PER_BLOCK, evaluate_every_look
from bayeslift.priors import LiftPrior, Prior, ValuePrior
from bayeslift.spec import DesignSpec, ExperimentSpec, Metric
from bayeslift.spec.planning import AATestSpec

_MAX_FALSE_WINNERS = 0.05
_MIN_GROUP_COUNT = 8
_MAX_RUNS_PER_CHUNK = 1_000
_TOLERATED_STANDARD_ERRORS = 3


def compute_aa_test(
    spec: ExperimentSpec, control: str, groups: ExperimentAggregates, options: AATestSpec
) -> AATest:
    """Return the error rates of `spec`, when `groups` are split at random into two variants.

    Args:
        spec: The resolved spec.
        control: The name of the variant that the groups partition.
        groups: Aggregates with shape (days, groups). A group is a hash bucket of units, or with
            `cluster` one cluster.
        options: The number of runs, and the seed.

    Raises:
        InputError: If a metric's kind is not supported, or there are too few groups.
    """
    _validate_kinds(spec)
    unit_counts = groups.metrics[0].moments.unit_count
    day_count, group_count = unit_counts.shape
    if (occupied_count := np.count_nonzero(unit_counts[-1])) < _MIN_GROUP_COUNT:
        raise InputError(
            f"An A/A test requires {_MIN_GROUP_COUNT} or more randomised units in {control!r}; "
            f"got {occupied_count}."
        )
    validate_simulation_size(2 * options.runs * day_count, "runs, days and variants")
    treated_count = np.clip(
        round(_get_treated_share(spec.design) * group_count), 2, group_count - 2
    )
    assignment = (np.arange(group_count) < treated_count).astype(float)

    rng = np.random.default_rng(options.seed)
    has_winner, is_covered = np.empty((2, len(spec.metrics), options.runs), dtype=bool)
    chunk_size = min(max(1, POSTERIORS_PER_BLOCK // (2 * day_count)), _MAX_RUNS_PER_CHUNK)
    for chunk in iterate_chunks(options.runs, chunk_size):
        assignments = np.tile(assignment, (chunk.stop - chunk.start, 1))
        regrouping = Regrouping(rng.permuted(assignments, axis=1, out=assignments))
        for index in range(len(spec.metrics)):
            has_winner[index, chunk], is_covered[index, chunk] = _evaluate_metric(
                spec, groups, regrouping, index
            )
    interval_prob = spec.design.interval_prob
    return AATest(
        metrics=tuple(
            _summarize_metric(metric, has_winner[index], is_covered[index], interval_prob)
            for index, metric in enumerate(spec.metrics)
        ),
        control=control,
        unit_count=round(
            (unit_counts if groups.unit_count is None else groups.unit_count)[-1].sum()
        ),
        runs=options.runs,
        look_count=day_count if spec.table.time else 1,
        rule=spec.design.rule or DefaultRule.from_design(spec.design),
        interval_prob=interval_prob,
        max_false_winners=_MAX_FALSE_WINNERS,
        notes=tuple(filter(None, [groups.interpretation, *groups.notes])),
    )


def _evaluate_metric(
    spec: ExperimentSpec, groups: ExperimentAggregates, regrouping: Regrouping, metric_index: int
) -> tuple[Bools, Bools]:
    """Return whether each run names a winner on any day, and whether its last HDI contains 0."""
    merged = regrouping.merge_aggregates(
        groups.metrics[metric_index], is_clustered=spec.table.cluster is not None
    )
    # Each metric decides alone, and no guardrail can hide its false winners.
    metric = spec.metrics[metric_index]
    metric = replace(metric, guardrail=None, prior=_get_shared_prior(metric.prior))
    design = replace(spec.design, split=(), prior=_get_shared_prior(spec.design.prior))
    evaluation = evaluate_every_look(
        replace(spec, metrics=(metric,), funnel=None, design=design),
        merged,
        groups.times,
        days_are_cohorts=groups.days_are_cohorts,
    )
    has_winner = (evaluation.outcome.status == Status.WINNER).reshape(
        len(regrouping.is_treated), -1
    )
    last_looks = np.arange(has_winner.size).reshape(has_winner.shape)[:, -1]
    last_look = evaluation.metrics[0].select_batch(last_looks)
    sides = compute_hdi_sides(
        last_look, design.interval_prob, np.ones((len(has_winner), 1), dtype=bool)
    )
    return has_winner.any(1), sides[:, 0] == 0


def _summarize_metric(
    metric: Metric, has_winner: Bools, is_covered: Bools, interval_prob: float
) -> AAMetric:
    def is_within_promise(errors: Bools, promised_rate: float) -> bool:
        standard_error = math.sqrt(promised_rate * (1 - promised_rate) / len(errors))
        return bool(errors.mean() <= promised_rate + _TOLERATED_STANDARD_ERRORS * standard_error)

    return AAMetric(
        metric.label,
        SimulatedEstimate.from_runs(has_winner),
        SimulatedEstimate.from_runs(is_covered),
        is_within_promise(has_winner, _MAX_FALSE_WINNERS)
        and is_within_promise(~is_covered, 1 - interval_prob),
    )


def _get_treated_share(design: DesignSpec) -> float:
    """Return the treatment's share in the most unequal pair that the planned split has."""
    if (weights := get_planned_weights(design)) is None:
        return 0.5
    shares = compute_shares(weights, name_variants(len(weights)), allows_zero=False)
    return float(shares.min() / (shares.min() + shares.max()))


def _get_shared_prior(prior: Prior | None) -> Prior | None:
    """Return `prior`, unless it differs by variant: both halves are then the same variant."""
    return prior if isinstance(prior, ValuePrior | LiftPrior) else None


def _validate_kinds(spec: ExperimentSpec) -> None:
    for metric in spec.metrics:
        kind = get_kind(str(metric.kind))
        if not kind.has_unit_sums:
            raise InputError(
                f"An A/A test does not support {metric.label!r}, which is a {kind.name} metric. "
                "Omit it."
            )
