"""Normal approximations for the size of a test and the lift that it can detect."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.numerics.special import normal_quantile
from bayeslift.planning.scenario import Scenario

_INITIAL_CRITICAL_VALUE = 2.8  # typical of the default rule; only the search's starting point
_MAX_SEARCH_STEPS = 8
_PROBIT_TOLERANCE = 0.04  # about one point of power at 80%


def compute_relative_se(
    scenario: Scenario, visitor_count: float, lift: float = 0.0, treatment: int = 1
) -> float:
    """Return the standard error of the lift of `treatment`, with `visitor_count` in all."""
    lifted = replace(scenario, rate=float(scenario.compute_rates(np.array(lift))))
    variance = scenario.variance / scenario.shares[0] + lifted.variance / scenario.shares[treatment]
    return math.sqrt(variance / max(visitor_count, 1)) / abs(scenario.mean)


def compute_z_test_visitors(scenario: Scenario, lift: float, treatment: int, power: float) -> float:
    """Return the fixed size of a two-sided z-test at 5%, with Bonferroni's correction."""
    z = -normal_quantile(0.025 / (len(scenario.shares) - 1)) + normal_quantile(power)
    return float(np.ceil((z * compute_relative_se(scenario, 1, lift, treatment) / lift) ** 2))


def find_detectable_lift(
    scenario: Scenario, days: int, power: float, simulate_power: Callable[[float], float]
) -> float:
    """Return the magnitude of lift at which `simulate_power` is `power`.

    The probit of the power is nearly linear in the lift. The search uses the slope that the Normal
    approximation gives, and bisects once the root is bracketed and that step leaves the bracket.
    A general root finder would need more simulations, and assumes a function without noise.

    Raises:
        InputError: If no lift reaches `power`.
    """
    visitor_count, target = scenario.count_visitors(days), normal_quantile(power)
    lift = (_INITIAL_CRITICAL_VALUE + max(target, -2)) * compute_relative_se(
        scenario, visitor_count
    )
    low, high = 0.0, math.inf
    for _ in range(_MAX_SEARCH_STEPS):
        error = target - normal_quantile(min(max(simulate_power(lift), 0.001), 0.9995))
        if abs(error) < _PROBIT_TOLERANCE:
            return lift
        low, high = (lift, high) if error > 0 else (low, lift)
        lift = max(lift + error * compute_relative_se(scenario, visitor_count, lift), lift / 2)
        if not low < lift < high:
            lift = (low + high) / 2
    if low > 0 and high < math.inf:  # the Monte Carlo error exceeds the tolerance
        return lift
    raise InputError(
        f"No lift is found in {power:.0%} of tests with {visitor_count:,} visitors in {days} "
        "days. Increase ",
        *(Option("days"), " or ", Option("daily"), "."),
    )
