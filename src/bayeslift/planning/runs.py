"""Many simulated experiments, each evaluated daily exactly as a real one would be."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from operator import itemgetter

import numpy as np
from numpy.random import Generator

from bayeslift.aggregates import ExperimentAggregates, MetricAggregates, map_arrays
from bayeslift.arrays import Bools, Floats, Ints, iterate_chunks
from bayeslift.inference import Evaluation, evaluate_experiment
from bayeslift.inference.outcome import Reason
from bayeslift.inference.rules import find_leader
from bayeslift.metrics import fit_metric
from bayeslift.planning.construction import name_variants
from bayeslift.planning.policy import TERMINAL_REASONS, SimulatedRuns
from bayeslift.planning.scenario import Scenario
from bayeslift.planning.screening import Screen, build_screen
from bayeslift.spec import DesignSpec, ExperimentSpec, Metric, TableSpec
from bayeslift.spec.rules import ExpectedLossRule

POSTERIORS_PER_BLOCK = 30_000  # so that the temporaries of an evaluation stay in the CPU cache
_SIMULATED_PER_CHUNK = 600_000  # many blocks, so that runs of similar length can share one
_MIN_STAGE_DAYS, _STAGE_GROWTH = 10, 1.4


@dataclass(frozen=True, eq=False, repr=False)
class Simulator:
    """Simulates `scenario`, and judges it under `design`. Equal arguments give equal runs."""

    scenario: Scenario
    design: DesignSpec
    lower_is_better: bool
    seed: int

    @property
    def direction(self) -> int:
        """1 if higher is better, and -1 if lower is."""
        return -1 if self.lower_is_better else 1

    def simulate_runs(self, lifts: Floats, days: int) -> SimulatedRuns:
        """Return the daily outcomes of one run for each row of `lifts`, (runs, variants)."""
        rng, (run_count, variant_count) = np.random.default_rng(self.seed), lifts.shape
        outcomes = SimulatedRuns(
            self.direction * self.scenario.compute_true_values(lifts),
            reasons=np.zeros((run_count, days), np.int8),
            choices=np.zeros((run_count, days), np.int16),
        )
        screen = build_screen(self.scenario, self.design, days)
        chunk_size = max(1, _SIMULATED_PER_CHUNK // (days * variant_count))
        for chunk in iterate_chunks(run_count, chunk_size):
            chunk_outcomes = map_arrays(itemgetter(chunk), outcomes)  # views
            self._simulate_chunk(rng, lifts[chunk], screen, chunk_outcomes)
        return outcomes

    def _simulate_chunk(
        self, rng: Generator, lifts: Floats, screen: Screen, outcomes: SimulatedRuns
    ) -> None:
        """Fill `outcomes` in stages of days, each of which omits the runs that have ended.

        An evaluation reads all earlier days. So a look is deferred until its run has likely ended,
        or the last stage is over, and most runs are evaluated at most once.
        """
        scenario, days = self.scenario, outcomes.reasons.shape[1]
        # Days that depend on earlier ones are drawn at once.
        drawn_days = min(_MIN_STAGE_DAYS, days) if scenario.new_visitors is None else days
        aggregates = scenario.simulate_aggregates(rng, lifts, drawn_days)
        if drawn_days < days:
            aggregates = map_arrays(partial(_reserve_days, days), aggregates)
        is_pending, runs = np.zeros(outcomes.reasons.shape, dtype=bool), np.arange(len(lifts))
        for stage in _iterate_stages(days):
            if stage.stop <= drawn_days:
                current = map_arrays(itemgetter((runs, stage)), aggregates)
            else:
                last = map_arrays(itemgetter((runs[:, None], stage.start - 1)), aggregates.moments)
                current = scenario.continue_aggregates(
                    rng, lifts[runs], stage.stop - stage.start, last
                )
                map_arrays(partial(_assign_elements, (runs, stage)), aggregates, current)
            metric = fit_metric(current, self._spec.metrics[0], self._variants)
            outcomes.choices[runs, stage] = find_leader(metric, np.ones(1, dtype=bool))
            is_pending[runs, stage], is_likely = screen(metric, stage)

            has_likely_day = is_likely.any(1)
            likely_runs = runs[has_likely_day]
            likely_days = stage.start + is_likely[has_likely_day].argmax(1, keepdims=True)
            is_due = is_pending[likely_runs] & (np.arange(days) <= likely_days)
            is_pending[likely_runs] &= ~is_due
            ended_runs = self._evaluate_looks(aggregates, likely_runs, is_due, outcomes)
            runs = runs[~np.isin(runs, ended_runs, kind="table")]
            if not len(runs):
                return
        self._evaluate_looks(aggregates, runs, is_pending[runs], outcomes)

    def _evaluate_looks(
        self, aggregates: MetricAggregates, runs: Ints, is_due: Bools, outcomes: SimulatedRuns
    ) -> Ints:
        """Write the outcomes of `runs` on the days where `is_due`, and return the ended runs."""
        day_counts = (is_due.shape[1] - is_due[:, ::-1].argmax(1)) * is_due.any(1)
        remaining = np.argsort(-day_counts, kind="stable")[: np.count_nonzero(day_counts)]
        has_ended = np.zeros(len(runs), dtype=bool)
        while len(remaining):
            days = int(day_counts[remaining[0]])
            block_size = max(1, POSTERIORS_PER_BLOCK // (days * len(self._variants)))
            block, remaining = remaining[:block_size], remaining[block_size:]
            history = evaluate_every_look(
                self._spec,
                map_arrays(itemgetter((runs[block], slice(days))), aggregates),
                tuple(map(float, range(1, days + 1))),
                days_are_cohorts=self.scenario.days_are_cohorts,
            )
            block_indices, day_indices = is_due[block, :days].nonzero()
            looks = history.select_batch(block_indices * days + day_indices)
            if not self._carries_final_look:  # without its parent, it evaluates no other day
                looks = replace(looks, parent=None, parent_indices=None)
            outcome, run_indices = looks.outcome, block[block_indices]
            outcomes.reasons[runs[run_indices], day_indices] = outcome.reason
            outcomes.choices[runs[run_indices], day_indices] = outcome.variant
            has_ended[run_indices[np.isin(outcome.reason, self._terminal_reasons)]] = True
        return runs[has_ended]

    @property
    def _carries_final_look(self) -> bool:
        """Whether a run can outlast its final look, whose safe choice then binds later days."""
        return self.design.planned_visitors is not None and self.design.max_loss is not None

    @property
    def _terminal_reasons(self) -> tuple[Reason, ...]:
        is_loss_rule = isinstance(self.design.rule, ExpectedLossRule)
        return (*TERMINAL_REASONS, Reason.SAFE) if is_loss_rule else TERMINAL_REASONS

    @cached_property
    def _variants(self) -> tuple[str, ...]:
        return name_variants(len(self.scenario.shares))

    @cached_property
    def _spec(self) -> ExperimentSpec:
        # The scenario's order_cv generates the values. An analysis would measure it from them.
        metric = Metric(
            "value",
            self.scenario.kind,
            lower_is_better=self.lower_is_better,
            prior=self.design.prior,
        )
        return ExperimentSpec(
            metrics=(metric,),
            table=TableSpec(time="day"),
            design=replace(self.design, order_cv=None, split=()),
        )


def evaluate_every_look(
    spec: ExperimentSpec,
    aggregates: MetricAggregates,
    times: tuple[date, ...] | tuple[float, ...] | None,
    *,
    days_are_cohorts: bool,
) -> Evaluation:
    """Return the evaluation of one metric on each day, or at its only look if `spec` has no time.

    It has no health checks: they detect faults in data, and simulated assignment has none.
    """
    shape = aggregates.moments.total.shape
    experiment = ExperimentAggregates(
        variants=name_variants(shape[-1]),
        metrics=(aggregates,),
        assigned_count=None,
        unit_count=None,
        is_reported=np.ones(shape, dtype=bool),
        times=times,
        days_are_cohorts=days_are_cohorts,
    )
    evaluation = evaluate_experiment(spec, experiment, includes_checks=False)
    return evaluation.history or evaluation


def _iterate_stages(days: int) -> Iterator[slice]:
    """Yield consecutive slices of growing length that cover `range(days)`."""
    start = 0
    while start < days:
        stop = min(max(start + _MIN_STAGE_DAYS, int(start * _STAGE_GROWTH)), days)
        yield slice(start, stop)
        start = stop


def _reserve_days(days: int, values: Floats) -> Floats:
    """Return an array of `days` days that starts with `values`."""
    reserved = np.empty((len(values), days, values.shape[2]))
    reserved[:, : values.shape[1]] = values
    return reserved


def _assign_elements(index: tuple[Ints, slice], target: Floats, values: Floats) -> None:
    target[index] = values
