"""From a `ScenarioSpec` to a scenario and its true lifts."""

from collections.abc import Mapping

import numpy as np

from bayeslift.arrays import Floats
from bayeslift.errors import InputError
from bayeslift.inference.days import compute_shares
from bayeslift.limits import MAX_SIMULATED, MAX_VARIANTS
from bayeslift.messages import Option
from bayeslift.metrics.dispersion import CONSERVATIVE_CV
from bayeslift.parsing import parse_integer, parse_probability
from bayeslift.planning.scenario import ConversionScenario, MeanScenario, RevenueScenario, Scenario
from bayeslift.spec.design import DesignSpec
from bayeslift.spec.planning import ScenarioSpec


def build_scenario(spec: ScenarioSpec, design: DesignSpec) -> Scenario:
    """Return the scenario that `spec` and the `split` and `order_cv` of `design` state.

    Raises:
        InputError: If the baseline or the traffic is missing, or the options conflict.
    """
    if spec.baseline is None or spec.daily is None:
        raise InputError(
            *("A simulation requires ", Option("baseline"), " and ", Option("daily")),
            *(", or past ", Option("data"), " with its ", Option("metric"), " and "),
            *(Option("time"), "."),
        )
    shares, daily = _compute_planned_shares(spec, design), round(spec.daily)
    is_revenue = any(
        value is not None for value in (spec.order_value, spec.order_lift, design.order_cv)
    )
    if spec.sd is not None:
        if spec.baseline == 0 or is_revenue:
            raise InputError(
                *("A mean, which ", Option("sd"), " selects, requires a ", Option("baseline")),
                " other than 0, and takes no option of order values.",
            )
        return MeanScenario(daily=daily, shares=shares, value_mean=spec.baseline, value_sd=spec.sd)
    rate = parse_probability(spec.baseline, Option("baseline"))
    if not is_revenue:
        return ConversionScenario(daily=daily, shares=shares, rate=rate)
    order_lifts = _pad_lifts(spec.order_lift or (), len(shares), Option("order_lift"))
    if order_lifts.min() <= -1:
        raise InputError(
            Option("order_lift"), f" must be above -100%; got {order_lifts.min():.0%}."
        )
    order_value = spec.order_value or 1.0
    return RevenueScenario(
        daily=daily,
        shares=shares,
        rate=rate,
        value_mean=order_value,
        value_sd=order_value * (CONSERVATIVE_CV if design.order_cv is None else design.order_cv),
        order_lifts=tuple(order_lifts.tolist()) if spec.order_lift else None,
    )


def build_lifts(stated_lifts: tuple[float, ...], scenario: Scenario) -> Floats:
    """Return each variant's true lift. The control, and a treatment without one, has 0."""
    lifts = _pad_lifts(stated_lifts, len(scenario.shares), Option("lift"))
    if scenario.lift_moves_rate and (lifts.min() <= -1 or scenario.rate * (1 + lifts.max()) > 1):
        raise InputError(
            Option("lift"),
            f" must keep the rate of {scenario.rate:.3%} between 0% and 100%; got "
            f"{', '.join(f'{lift:.1%}' for lift in stated_lifts)}.",
        )
    return lifts


def get_planned_weights(design: DesignSpec) -> tuple[float, ...] | None:
    """Return the weights of a constant split in their stated order, or None if there is none."""
    weights = design.split[0].weights if design.split and not design.has_varying_split else None
    return tuple(weights.values()) if isinstance(weights, Mapping) else weights


def name_variants(variant_count: int) -> tuple[str, ...]:
    """Return A, B and so on to Z, and then V27 and so on."""
    return tuple(chr(ord("A") + i) if i < 26 else f"V{i + 1}" for i in range(variant_count))


def validate_simulation_size(size: float, factors: str) -> None:
    """Raise `InputError` if `size`, which is the product of `factors`, exceeds the limit."""
    if size > MAX_SIMULATED:
        raise InputError(
            f"The product of {factors} must be at most {MAX_SIMULATED:,}; it is {size:,.0f}."
        )


def _compute_planned_shares(spec: ScenarioSpec, design: DesignSpec) -> tuple[float, ...]:
    if design.has_varying_split:
        raise InputError("A simulation requires a constant ", Option("split"), ", such as 90,10.")
    weights = get_planned_weights(design)
    variant_count = spec.variants or parse_integer(
        len(weights) if weights else 2, "The number of weights in the split", 2, MAX_VARIANTS
    )
    return tuple(compute_shares(weights, name_variants(variant_count), allows_zero=False).tolist())


def _pad_lifts(lifts: tuple[float, ...], variant_count: int, option: Option) -> Floats:
    if len(lifts) >= variant_count:
        raise InputError(
            option,
            f" has {len(lifts)} values, one for each treatment, which requires ",
            Option("variants", len(lifts) + 1),
            ".",
        )
    return np.pad(np.array(lifts, dtype=float), (1, variant_count - 1 - len(lifts)))
