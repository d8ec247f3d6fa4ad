"""The options of simulations: `plan`, `simulate` and `run_aa_test`."""

from collections.abc import Iterable
from functools import partial
from typing import Literal, get_args

from bayeslift.errors import InputError
from bayeslift.limits import MAX_DAYS, MAX_VARIANTS
from bayeslift.messages import Option
from bayeslift.parsing import parse_bounded_number, parse_integer, parse_number, parse_probability
from bayeslift.spec.declaration import Spec, declare_choice, declare_option, declare_switch
from bayeslift.spec.design import DesignSpec

TableShape = Literal["rows", "daily", "totals", "events"]

# The options of `DesignSpec` that each function accepts.
SIMULATION_DESIGN_OPTIONS = {name: DesignSpec.declarations[name] for name in ("split", "order_cv")}
PLAN_DESIGN_OPTIONS = {
    name: declaration
    for name, declaration in DesignSpec.declarations.items()
    if name not in ("control", "interval_prob", "design_effect", "annual_visitors")
}

_parse_seed = partial(parse_integer, minimum=0, maximum=2**53)
_parse_run_count = partial(parse_integer, minimum=100, maximum=10**6)


def _parse_lifts(value: object, option: Option) -> tuple[float, ...]:
    """Return one lift for each treatment, from "3%", "3%,1%", 0.03 or a sequence of those."""
    if isinstance(value, str):
        value = value.split(",")
    lifts = []
    for element in value if isinstance(value, Iterable) else [value]:
        lift = parse_number(element, option)
        if abs(lift) >= 1 and not (isinstance(element, _Lift) or "%" in str(element)):
            raise InputError(option, f" is written as in '3%', or as 0.03; got {element!r}.")
        lifts.append(_Lift(lift))
    return tuple(lifts)


class _Lift(float):
    """A parsed lift. Unlike a bare number, it can be 1 or more without being a mistyped percent."""


def _parse_positive_number(value: object, option: Option) -> float:
    number = parse_number(value, option)
    if number <= 0:
        raise InputError(option, f" must be above 0; got {value!r}.")
    return number


class ScenarioSpec(Spec):
    """The true values and the traffic of a simulated experiment."""

    baseline: float | None = declare_option(
        "5%", "the control's conversion rate, share who buy, or mean", parse_number
    )
    lift: tuple[float, ...] | None = declare_option(
        "3%", "the true lift of the first treatment; or of each, as in 3%,1%", _parse_lifts
    )
    daily: float | None = declare_option(
        "N",
        "visitors a day, in all variants together",
        partial(parse_bounded_number, minimum=1, maximum=1e9),
    )
    variants: int | None = declare_option(
        "2",
        "the number of variants, control included",
        partial(parse_integer, minimum=2, maximum=MAX_VARIANTS),
    )
    order_value: float | None = declare_option(
        "AMOUNT", "for revenue: the mean order value", _parse_positive_number
    )
    order_lift: tuple[float, ...] | None = declare_option(
        "3%", "for revenue: the true lift in order value, of one treatment or of each", _parse_lifts
    )
    sd: float | None = declare_option(
        "SD", "for a mean: the standard deviation of one visitor's value", _parse_positive_number
    )
    seed: int = declare_option("0", "the same seed gives the same result", _parse_seed, default=0)


class PlanSpec(Spec):
    """What a plan solves for, and how precisely."""

    days: int | None = declare_option(
        "N",
        "how long the test may run; without this, the days needed are found",
        partial(parse_integer, minimum=1, maximum=MAX_DAYS),
    )
    power: float = declare_option(
        "80%", "the share of tests that should find the lift", parse_probability, default=0.8
    )
    runs: int | None = declare_option(
        "10000",
        "the number of simulated tests; 2000 where the rule needs exact posteriors",
        _parse_run_count,
    )
    lower_is_better: bool = declare_switch("for a metric such as churn")


class SimulationSpec(Spec):
    """The table that `simulate` generates."""

    days: int = declare_option(
        "14",
        "how long the experiment runs",
        partial(parse_integer, minimum=1, maximum=MAX_DAYS),
        default=14,
    )
    shape: TableShape = declare_choice(
        "a row for each user (the default), day and variant, variant, or event",
        get_args(TableShape),
        default="rows",
    )


class AATestSpec(Spec):
    """How often an A/A test re-randomises the control's units."""

    runs: int = declare_option(
        "1000", "the number of re-randomisations", _parse_run_count, default=1_000
    )
    seed: int = declare_option("0", "the same seed gives the same result", _parse_seed, default=0)
