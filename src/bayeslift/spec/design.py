"""How an experiment was designed, and how it is to be decided."""

from functools import partial
from typing import TYPE_CHECKING, Literal

from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.parsing import Threshold, parse_bounded_number, parse_number, parse_probability
from bayeslift.spec.declaration import Spec, declare_option, parse_text
from bayeslift.spec.metric import parse_order_cv, parse_prior_option
from bayeslift.spec.rules import ClassicRule, parse_rule
from bayeslift.spec.split import SplitPhase, parse_split_phase, parse_split_phases

if TYPE_CHECKING:
    from bayeslift.priors import Prior

DEFAULT_MIN_DAYS = 7  # so that every weekday is in the data


class DesignSpec(Spec):
    """The control, the planned traffic, the priors and the decision rule."""

    control: str | Literal[False] | None = declare_option(
        "NAME",
        "the variant that users have today",
        parse_text,
        negation="no variant is the control, so a winner must beat all the others",
    )
    split: tuple[SplitPhase, ...] = declare_option(
        "90,10",
        "the planned split; also A=90,B=10, DATE:90,10 for each phase of a ramp, or varying",
        parse_split_phase,
        is_repeatable=True,
        parse_elements=parse_split_phases,
    )
    prior: "Prior | None" = declare_option(
        "PRIOR",
        "what you expected before the test: lift:10%, rate:5%,4%..6%, orders:60 or FILE.json",
        parse_prior_option,
    )
    order_cv: float | None = declare_option(
        "CV", "the standard deviation of order values, divided by their mean", parse_order_cv
    )
    max_loss: Threshold | None = declare_option(
        "0.25%", "choose the leader once its expected loss is under this", Threshold.parse
    )
    planned_visitors: float | None = declare_option(
        "N",
        "the planned size of the whole test; the first look at or past it is final",
        partial(parse_bounded_number, minimum=1),
    )
    non_inferiority: Threshold | None = declare_option(
        "2%", "ship once a harm this large is ruled out", Threshold.parse
    )
    min_lift: Threshold | None = declare_option(
        "1%", "keep the control once a gain this large is ruled out", Threshold.parse
    )
    rule: ClassicRule | None = declare_option(
        "RULE",
        "decide by a classic rule: hdi, hdi:95%, hdi:95%:rest, loss:0.25% or z-test",
        parse_rule,
    )
    min_days: float = declare_option(
        "7",
        "before this day, only severe harm stops a test",
        parse_number,
        default=DEFAULT_MIN_DAYS,
    )
    interval_prob: float = declare_option(
        "95%", "the probability inside the intervals", parse_probability, default=0.95
    )
    design_effect: float | None = declare_option(
        "X",
        "multiply the variance of totals in which one visitor is counted several times",
        partial(parse_bounded_number, minimum=1, maximum=10_000),
    )
    annual_visitors: float | None = declare_option(
        "N",
        "also report each difference as a total per year",
        partial(parse_bounded_number, minimum=1, maximum=1e15),
    )

    def _validate_options(self) -> None:
        for name in ("max_loss", "planned_visitors", "non_inferiority", "min_lift"):
            if self.rule is not None and getattr(self, name) is not None:
                raise InputError(
                    Option(name),
                    " configures the default rule, which ",
                    Option("rule"),
                    " replaces. Omit one of them.",
                )
        for name in ("non_inferiority", "min_lift"):
            if (margin := getattr(self, name)) is not None:
                self._validate_margin(Option(name), margin)

    @property
    def has_control(self) -> bool:
        """Whether variant 0 is an incumbent, as opposed to only the reference for lifts."""
        return self.control is not False

    @property
    def has_varying_split(self) -> bool:
        """Whether the split changes, so that variants must be compared within days."""
        return len(self.split) > 1 or bool(self.split and self.split[0].weights is None)

    def _validate_margin(self, option: Option, margin: Threshold) -> None:
        if not self.has_control:
            raise InputError(
                option,
                " is a margin from the control, and ",
                Option("control", False),
                " states that there is none. Omit one of them.",
            )
        if margin.amount == 0 or (margin.is_relative and margin.amount >= 1):
            raise InputError(
                option, f" must be above 0, and below 100% if relative; got {margin.text!r}."
            )
