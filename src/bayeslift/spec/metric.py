"""What the user states about one metric."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.parsing import Threshold, parse_bounded_number
from bayeslift.spec.conditions import Condition, format_values
from bayeslift.spec.declaration import (
    Spec,
    declare_choice,
    declare_column,
    declare_option,
    declare_switch,
    parse_text,
)
from bayeslift.spec.signatures import document_options
from bayeslift.spec.table import Duration, parse_duration
from bayeslift.spec.window import Window

if TYPE_CHECKING:
    from bayeslift.priors import Prior

Reducer = Literal["sum", "count", "distinct", "mean", "min", "max", "first", "last"]

_CAP = re.compile(r"(\d*\.?\d+(?:e[+-]?\d\d?)?) *(%?)")

parse_order_cv = partial(parse_bounded_number, minimum=0, maximum=100)


def parse_prior_option(value: object, option: Option) -> "Prior":
    """Return a prior, from an object, a mapping from variant to prior, or text like "lift:10%"."""
    from bayeslift import priors  # imports NumPy, which the command's help must not

    if isinstance(value, str):
        return priors.parse_prior(value)
    if isinstance(value, priors.ValuePrior | priors.LiftPrior):
        return value
    if isinstance(value, Mapping) and all(
        isinstance(prior, priors.ValuePrior | None) for prior in value.values()
    ):
        return {str(variant): prior for variant, prior in value.items()}
    raise InputError(
        option,
        " takes a BetaPrior, GammaPrior, RevenuePrior or LiftPrior, or a mapping from each variant "
        f"to one of the first three; got {value!r}.",
    )


def _parse_cap(value: float | str, option: Option) -> float | Fraction:
    if match := _CAP.fullmatch(str(value).strip()):
        number = Fraction(match[1])
        if number > 0 and not (match[2] and number > 100):
            return number / 100 if match[2] else float(number)
    raise InputError(
        option,
        f" takes an amount above 0, such as 500, or a percentile, such as 99%; got {value!r}.",
    )


def _validate_cap(value: float | str, option: Option) -> float | str:
    _parse_cap(value, option)
    return value


def _validate_threshold(value: str, option: Option) -> str:
    Threshold.parse(value, option)
    return value


def _parse_value_list(value: object, option: Option) -> str:
    if isinstance(value, list | tuple):
        return format_values([parse_text(element, option) for element in value])
    return parse_text(value, option)


class Metric(Spec):
    """A column to analyse, and how.

    Args:
        column: The column's name. It may state more: "spend:mean" also gives the kind, and
            "plan=annual" the values that count.
        kind: conversion, revenue, mean, count, ratio, time, or a percentile such as p95. Unless it
            is stated, it follows from the values.
        {options}

    Raises:
        InputError: If an option is invalid.

    Example:
        >>> import bayeslift as bl
        >>> bl.Metric("spend", cap="99%", guardrail="2%").label
        'spend'
    """

    column: str = declare_option(
        "COL[=VALUE][:KIND]", "a column to analyse; the first decides", parse_text
    )
    kind: str | None = declare_option(
        "KIND",
        "conversion, revenue, mean, count, ratio, time, or a percentile such as p95",
        parse_text,
    )
    name: str | None = declare_option("NAME", "its name in the output", parse_text)
    equals: str | None = declare_option(
        "VALUE", "a row counts if it has this value, or one of a,b", _parse_value_list
    )
    where: tuple[Condition, ...] = declare_option(
        "COND", "read only these rows for this metric", Condition.parse, is_repeatable=True
    )
    window: Window | None = declare_option(
        "7d..14d", "its own window after exposure, as 7d or 7d..14d; end excluded", Window.parse
    )
    lookback: Duration | None = declare_option(
        "28d", "adjust by the same metric over this period before exposure", parse_duration
    )
    agg: Reducer | None = declare_choice("how a user's rows become one value", get_args(Reducer))
    once_per: str | None = declare_column("count a value once for each order id in this column")
    per: str | None = declare_column("divide by this column, as in clicks per page view")
    cap: float | str | None = declare_option(
        "99%", "cap values at an amount, or a percentile of the non-zero ones", _validate_cap
    )
    covariates: Sequence[str] = declare_column(
        "adjust by a column from before the test", is_repeatable=True
    )
    buyers: str | None = declare_column("in totals of revenue: the number of buyers")
    squares: str | None = declare_column("in totals: the sum of each user's value squared")
    variance: str | None = declare_column("in totals where the metric is a mean: the variance")
    guardrail: str | None = declare_option(
        "2%", "block a variant that harms this metric by more than this", _validate_threshold
    )
    lower_is_better: bool | None = declare_switch(
        "for a metric such as churn", negation="for a metric such as retention"
    )
    higher_is_better: bool = declare_switch("for a metric such as retention")
    prior: "Prior | None" = declare_option(
        "PRIOR", "its own prior, in place of the general one", parse_prior_option
    )
    order_cv: float | None = declare_option(
        "CV", "its own spread of order values, in place of the general one", parse_order_cv
    )
    # Not an option: `resolve_spec` sets it on the metrics into which it expands a funnel.
    previous_steps: tuple[str, ...] | None = None

    def __init__(self, /, column: str, kind: str | None = None, **options: Any) -> None:
        super().__init__(column=parse_text(column, Option("column")), kind=kind, **options)

    def _validate_options(self) -> None:
        if self.lower_is_better and self.higher_is_better:
            raise InputError(
                f"Metric {self.label!r} has both ",
                Option("lower_is_better", True),
                " and ",
                Option("higher_is_better", True),
                ". Keep one.",
            )

    @property
    def label(self) -> str:
        """The metric's name in the output."""
        numerator = self.column if self.equals is None else f"{self.column}={self.equals}"
        return self.name or (f"{numerator} per {self.per}" if self.per else numerator)

    @property
    def has_direction(self) -> bool:
        """Whether the user stated which direction is better."""
        return self.lower_is_better is not None or self.higher_is_better

    @property
    def tolerance(self) -> Threshold | None:
        """The harm that a guardrail tolerates."""
        if self.guardrail is None:
            return None
        return Threshold.parse(self.guardrail, Option("guardrail"))

    @property
    def parsed_cap(self) -> float | Fraction | None:
        """The cap: an amount as a float, or a percentile as an exact fraction."""
        return None if self.cap is None else _parse_cap(self.cap, Option("cap"))


document_options(Metric.declarations)(Metric)


def parse_metric(value: object, option: Option) -> Metric:
    """Return a `Metric`, from one, from a column's name, or from a mapping of its options."""
    if isinstance(value, Metric):
        return value
    if isinstance(value, Mapping) and "column" in value:
        return Metric(**{str(name): element for name, element in value.items()})
    if not isinstance(value, str | int):
        raise InputError(
            "Each of ", option, f" is a column's name, or a metric with a column; got {value!r}."
        )
    return Metric(str(value))
