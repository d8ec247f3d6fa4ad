"""The results of a plan and of an A/A test, as plain data."""

from dataclasses import dataclass
from typing import Literal

from bayeslift.inference.rules import Rule
from bayeslift.planning.policy import Policy, SimulatedEstimate
from bayeslift.planning.scenario import Scenario
from bayeslift.spec.design import DesignSpec

# What the power is the probability of: a true winner, a safe choice, or shipping a treatment.
Goal = Literal["winner", "safe", "ship"]


@dataclass(frozen=True, repr=False, kw_only=True)
class Plan:
    """What to expect of a test.

    Attributes:
        scenario: The true values and the traffic.
        design: The options of the decision rule.
        rule: The decision rule.
        runs: The number of simulated tests.
        goal: "winner"; "safe" under the expected loss rule; "ship" with `non_inferiority`.
        power: The target probability of the goal.
        achieved_power: The share of tests that reach the goal by day `days`.
        solved_for: What was searched for, if anything.
        lift: The true lift of the best treatment; None where lifts are drawn from a prior.
        days: The duration of the test.
        visitors: The distinct visitors in that time.
        until_winner: The policy that ignores safe choices; None if the rule names no winners.
        until_safe: The policy that stops at a safe choice; None without a threshold of caring.
        without_lift: The first of these policies, if all variants are truly the same.
        z_test_visitors: The fixed size at which one z-test has the target power. None without a
            lift, or where visitors return.
        notes: A sentence for each limit of the scenario, such as too small a population.
    """

    scenario: Scenario
    design: DesignSpec
    rule: Rule
    runs: int
    goal: Goal
    power: float
    achieved_power: SimulatedEstimate
    solved_for: Literal["days", "lift"] | None
    lift: float | None
    days: int
    visitors: int
    until_winner: Policy | None
    until_safe: Policy | None
    without_lift: Policy | None
    z_test_visitors: float | None
    notes: tuple[str, ...] = ()

    @property
    def policies(self) -> dict[str, Policy]:
        """`until_winner` and `until_safe` by name, where they exist."""
        policies = {"until_winner": self.until_winner, "until_safe": self.until_safe}
        return {name: policy for name, policy in policies.items() if policy}

    @property
    def endings(self) -> tuple[str, ...]:
        """The endings that the design allows. Each names a share and a curve of a `Policy`."""
        is_possible = {
            "winner": self.until_winner,
            "false_winner": self.until_winner,
            "non_inferior": self.design.non_inferiority,
            "futile": self.design.min_lift or self.design.planned_visitors,
            "safe": self.until_safe,
        }
        return tuple(name for name in is_possible if is_possible[name])

    @property
    def false_winners(self) -> SimulatedEstimate:
        """The share of tests that name a winner if all variants are truly the same."""
        return self.without_lift.false_winner if self.without_lift else SimulatedEstimate(0, 0)


@dataclass(frozen=True)
class AAMetric:
    """The error rates of one metric, over re-randomisations in which nothing differs.

    Attributes:
        name: The metric's label.
        false_winners: The share of runs in which it names a winner on any day.
        coverage: The share of runs whose last interval of the difference contains 0.
        is_calibrated: Whether both are consistent with their promises, given the Monte Carlo error.
    """

    name: str
    false_winners: SimulatedEstimate
    coverage: SimulatedEstimate
    is_calibrated: bool


@dataclass(frozen=True, repr=False, kw_only=True)
class AATest:
    """The error rates of an analysis, measured by re-randomising the control's units.

    Attributes:
        metrics: In the order of the spec.
        control: The variant whose units were re-randomised.
        unit_count: The number of those units.
        runs: The number of re-randomisations.
        look_count: The looks in each run: its days, or 1 without a time column.
        rule: The decision rule.
        interval_prob: The promised coverage.
        max_false_winners: The promised maximum share of false winners.
        notes: How the table was interpreted, and what was excluded.
    """

    metrics: tuple[AAMetric, ...]
    control: str
    unit_count: int
    runs: int
    look_count: int
    rule: Rule
    interval_prob: float
    max_false_winners: float
    notes: tuple[str, ...] = ()

    @property
    def is_calibrated(self) -> bool:
        """Whether every metric is."""
        return all(metric.is_calibrated for metric in self.metrics)

    def __getitem__(self, name: str) -> AAMetric:
        return {metric.name: metric for metric in self.metrics}[name]
