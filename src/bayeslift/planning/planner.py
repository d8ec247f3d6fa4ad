"""Power analysis by simulation: the duration that a test needs, or the lift that it detects."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from bayeslift.arrays import Floats
from bayeslift.errors import InputError
from bayeslift.inference import DefaultRule
from bayeslift.messages import Option
from bayeslift.planning import sizing
from bayeslift.planning.construction import build_lifts, validate_simulation_size
from bayeslift.planning.policy import Policy
from bayeslift.planning.results import Goal, Plan
from bayeslift.planning.runs import Simulator
from bayeslift.planning.scenario import Scenario
from bayeslift.priors import LiftPrior
from bayeslift.spec.design import DesignSpec
from bayeslift.spec.planning import PlanSpec, ScenarioSpec
from bayeslift.spec.rules import ExpectedLossRule, HDIRule

MAX_SEARCH_DAYS = 365

_DEFAULT_RUNS, _DEFAULT_RUNS_WITH_QUADRATURE = 10_000, 2_000
_PILOT_RUNS = 300
_PILOT_MARGIN = 0.05  # of a share; about 2.5 standard errors of the pilot's
_REPORTED_DECIDED_SHARE = 0.9  # the largest quantile of the duration that a plan reports


@dataclass(frozen=True, eq=False, repr=False)
class _PowerSimulator:
    """Simulates the policy whose power a plan reports."""

    simulator: Simulator
    run_count: int
    goal: Goal

    def simulate_policy(self, lifts: Floats, days: int, max_runs: int | None = None) -> Policy:
        """Return the policy under `lifts`, which have shape (variants,) or (runs, variants)."""
        run_lifts = np.broadcast_to(lifts, (self.run_count, lifts.shape[-1]))[:max_runs]
        runs = self.simulator.simulate_runs(run_lifts, days)
        return Policy(runs, days, stop_at_safe=self.goal == "safe")

    def compute_power_curve(self, policy: Policy) -> Floats:
        """Return the share of runs that have reached the goal by each day."""
        return policy.compute_curve(policy.find_runs(self.goal))

    def find_days(self, lifts: Floats, power: float) -> Policy:
        """Return the policy of the shortest test with `power`, or else of `MAX_SEARCH_DAYS`."""
        # A small pilot finds the horizon, so that a few slow runs are not followed for a year.
        pilot = self.simulate_policy(lifts, MAX_SEARCH_DAYS, _PILOT_RUNS)
        required_days = max(
            self._find_first_day(pilot, min(power + _PILOT_MARGIN, (1 + power) / 2)),
            pilot.days_to_decide(_REPORTED_DECIDED_SHARE + _PILOT_MARGIN),
        )
        horizon = int(min(required_days, MAX_SEARCH_DAYS))
        while True:
            policy = self.simulate_policy(lifts, horizon)
            days = self._find_first_day(policy, power)
            if days <= horizon or horizon == MAX_SEARCH_DAYS:
                return replace(policy, days=int(min(days, horizon)))
            horizon = min(math.ceil(1.3 * horizon), MAX_SEARCH_DAYS)

    def find_lifts(self, days: int, power: float) -> tuple[Floats, Policy]:
        """Return lifts of which the first is detected with `power` in `days`, and their policy."""
        scenario, direction = self.simulator.scenario, self.simulator.direction
        unit_lifts = direction * np.eye(len(scenario.shares))[1]

        @lru_cache(maxsize=1)  # the search usually ends with the magnitude that it simulated last
        def simulate_magnitude(magnitude: float) -> Policy:
            return self.simulate_policy(np.maximum(magnitude * unit_lifts, -1), days)

        def simulate_power(magnitude: float) -> float:
            return float(self.compute_power_curve(simulate_magnitude(magnitude))[-1])

        magnitude = sizing.find_detectable_lift(scenario, days, power, simulate_power)
        return build_lifts((magnitude * direction,), scenario), simulate_magnitude(magnitude)

    def _find_first_day(self, policy: Policy, power: float) -> float:
        curve = self.compute_power_curve(policy)
        return float(curve.searchsorted(power)) + 1 if curve[-1] >= power else math.inf


def compute_plan(
    scenario: Scenario, truth: ScenarioSpec, spec: PlanSpec, design: DesignSpec
) -> Plan:
    """Return the plan of `scenario`, under the lifts and the seed of `truth`.

    Raises:
        InputError: If neither the lifts nor the days are known, or the plan exceeds a limit.
    """
    simulator = Simulator(scenario, design, spec.lower_is_better, truth.seed)
    goal: Goal = "ship" if design.non_inferiority else "winner"
    if isinstance(design.rule, ExpectedLossRule):
        goal = "safe"
    power_simulator = _PowerSimulator(simulator, _count_runs(scenario, spec, design), goal)
    lifts = _choose_lifts(simulator, truth, spec, power_simulator.run_count)

    solved_for: Literal["days", "lift"] | None = None
    if spec.days is not None and lifts is not None:
        policy = power_simulator.simulate_policy(lifts, spec.days)
    elif spec.days is not None:
        lifts, policy = power_simulator.find_lifts(spec.days, spec.power)
        solved_for = "lift"
    elif lifts is not None:
        policy = power_simulator.find_days(lifts, spec.power)
        solved_for = "days" if lifts.ndim == 1 else None
    else:
        raise InputError(
            *("A plan requires ", Option("lift"), " to find the days needed, ", Option("days")),
            " to find the detectable lift, or both.",
        )

    lift, z_test_visitors = None, None
    if lifts.ndim == 1:
        # The best treatment decides: if all are harmful, the control must beat the least harmful.
        true_values = scenario.compute_true_values(lifts)
        treatment = 1 + int((simulator.direction * true_values[1:]).argmax())
        lift = float((true_values[treatment] - true_values[0]) / abs(true_values[0]))
        lift = lift if truth.order_lift else float(lifts[treatment])  # without rounding error
        if lift and scenario.new_visitors is None and goal != "ship":
            z_test_visitors = sizing.compute_z_test_visitors(scenario, lift, treatment, spec.power)
    names_winners = goal != "safe"
    return Plan(
        scenario=scenario,
        design=design,
        rule=design.rule or DefaultRule.from_design(design),
        runs=power_simulator.run_count,
        goal=goal,
        power=spec.power,
        achieved_power=policy.estimate_share(policy.find_runs(goal)),
        solved_for=solved_for,
        lift=lift,
        days=policy.days,
        visitors=scenario.count_visitors(policy.days),
        until_winner=policy if names_winners else None,
        until_safe=(
            replace(policy, stop_at_safe=True) if design.max_loss or not names_winners else None
        ),
        without_lift=_simulate_null(power_simulator, policy.days) if names_winners else None,
        z_test_visitors=z_test_visitors,
    )


def describe_population(plan: Plan, observed_days: int) -> tuple[str, ...]:
    """Return notes on what returning visitors imply, given `observed_days` of past data."""
    if plan.scenario.new_visitors is None:
        return ()
    notes = [
        f"Visitors return, so {plan.days} days bring about {plan.visitors:,} different visitors, "
        f"and the last of those days {plan.scenario.new_visitors[plan.days - 1]:,} new ones."
    ]
    if plan.days > observed_days:
        notes.append(f"The past data covers {observed_days} days. Later days are extrapolated.")
    if plan.solved_for == "days" and plan.achieved_power.value < plan.power:
        notes.append(
            f"The population is too small for this lift: even {plan.days} days reach "
            f"{plan.achieved_power.value:.0%} power, and not {plan.power:.0%}."
        )
    return tuple(notes)


def _count_runs(scenario: Scenario, spec: PlanSpec, design: DesignSpec) -> int:
    """Return the number of runs, after validating the horizon and the size of the simulation."""
    horizon = spec.days or MAX_SEARCH_DAYS
    if horizon < design.min_days:
        raise InputError(
            f"No choice is made before day {design.min_days:g}. Increase ",
            *(Option("days"), ", or lower ", Option("min_days"), "."),
        )
    needs_quadrature = isinstance(design.prior, LiftPrior) or isinstance(
        design.rule, ExpectedLossRule | HDIRule
    )
    run_count = spec.runs or (_DEFAULT_RUNS_WITH_QUADRATURE if needs_quadrature else _DEFAULT_RUNS)
    validate_simulation_size(run_count * horizon * len(scenario.shares), "runs, days and variants")
    return run_count


def _choose_lifts(
    simulator: Simulator, truth: ScenarioSpec, spec: PlanSpec, run_count: int
) -> Floats | None:
    """Return the true lifts, for each run if they are drawn from a prior; None to search."""
    scenario, design = simulator.scenario, simulator.design
    if truth.lift is not None or truth.order_lift is not None:
        return build_lifts(truth.lift or (), scenario)
    if isinstance(design.prior, LiftPrior):
        rng = np.random.default_rng([simulator.seed, 1])
        lifts = design.prior.draw_lifts(rng, (run_count, len(scenario.shares) - 1))
        return np.insert(lifts, 0, 0, axis=1)
    if design.non_inferiority is not None:
        return build_lifts((), scenario)
    if design.min_lift is not None and spec.days is None:
        magnitude = design.min_lift.amount / (
            1 if design.min_lift.is_relative else abs(scenario.mean)
        )
        return build_lifts((simulator.direction * magnitude,), scenario)
    return None


def _simulate_null(power_simulator: _PowerSimulator, days: int) -> Policy:
    """Return the policy if all variants are the same, in their order values too."""
    simulator = power_simulator.simulator
    design = simulator.design
    if design.planned_visitors is None:  # a safe choice then ends nothing, so it is not computed
        design = replace(design, max_loss=None)
    scenario = simulator.scenario.remove_differences()
    null_simulator = replace(simulator, scenario=scenario, design=design)
    lifts = np.zeros(len(simulator.scenario.shares))
    return replace(power_simulator, simulator=null_simulator).simulate_policy(lifts, days)
