"""The classic decision rules, as data. `inference.rules` applies them."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.parsing import Threshold, parse_probability


@dataclass(frozen=True)
class HDIRule:
    """Name a winner once the highest-density interval (HDI) of the lift excludes 0.

    Args:
        prob: The probability inside the interval.
        against: "control" for the lift over the control, or "rest" for the lift over the best of
            the other variants.

    Example:
        >>> import bayeslift as bl
        >>> bl.HDIRule(0.95).title
        '95% HDI excludes 0'
    """

    prob: float = 0.94
    against: Literal["control", "rest"] = "control"
    name: ClassVar[str] = "HDI"

    def __post_init__(self) -> None:
        object.__setattr__(self, "prob", parse_probability(self.prob, "HDIRule: prob"))
        if self.against not in ("control", "rest"):
            raise InputError(f"HDIRule: against must be 'control' or 'rest'; got {self.against!r}.")

    def describe(self) -> str:
        """Return the rule in a sentence."""
        lift = "lift" if self.against == "control" else "lift over the best other variant"
        return f"Name a winner once the {self.prob * 100:g}% HDI of the {lift} excludes 0."

    @property
    def title(self) -> str:
        """The rule in a few words."""
        scope = "" if self.against == "control" else " over the rest"
        return f"{self.prob * 100:g}% HDI{scope} excludes 0"

    @property
    def notation(self) -> str:
        """The text that `parse_rule` accepts."""
        return f"hdi:{self.prob * 100:.12g}%" + ("" if self.against == "control" else ":rest")


@dataclass(frozen=True)
class ExpectedLossRule:
    """Choose a variant once its expected loss is under a threshold of caring.

    Args:
        threshold: With its unit: "0.25%" of the control's value, "0.01pp", or "0.0001abs".

    Example:
        >>> import bayeslift as bl
        >>> bl.ExpectedLossRule("0.01pp").title
        'Expected loss under 0.01pp'
    """

    threshold: str
    name: ClassVar[str] = "expected loss"

    def __post_init__(self) -> None:
        self.parse_threshold()

    def parse_threshold(self) -> Threshold:
        """Return the threshold as an amount and a unit."""
        return Threshold.parse(self.threshold, "ExpectedLossRule: threshold")

    def describe(self) -> str:
        """Return the rule in a sentence."""
        return f"Choose a variant once its expected loss is under {self.parse_threshold()}."

    @property
    def title(self) -> str:
        """The rule in a few words."""
        return f"Expected loss under {self.parse_threshold()}"

    @property
    def notation(self) -> str:
        """The text that `parse_rule` accepts."""
        return f"loss:{self.parse_threshold().text}"


@dataclass(frozen=True)
class ZTestRule:
    """Name a winner once the two-sided z-test rejects: the frequentist baseline.

    Args:
        alpha: The significance level.

    Example:
        >>> import bayeslift as bl
        >>> bl.ZTestRule(0.01).title
        'z-test, p < 0.01'
    """

    alpha: float = 0.05
    name: ClassVar[str] = "z-test"

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", parse_probability(self.alpha, "ZTestRule: alpha"))

    def describe(self) -> str:
        """Return the rule in a sentence."""
        return f"Name a winner once the z-test has p < {self.alpha:g}."

    @property
    def title(self) -> str:
        """The rule in a few words."""
        return f"z-test, p < {self.alpha:g}"

    @property
    def notation(self) -> str:
        """The text that `parse_rule` accepts."""
        return f"z-test:{self.alpha * 100:.12g}%"


ClassicRule = HDIRule | ExpectedLossRule | ZTestRule


def parse_rule(value: object, option: Option) -> ClassicRule:
    """Return a classic rule, from one or from text such as "hdi:95%" or "loss:0.25%"."""
    if isinstance(value, ClassicRule):
        return value
    name, _, argument = str(value).lower().partition(":")
    if name == "loss":
        return ExpectedLossRule(Threshold.parse(argument, option).text)
    if name == "hdi":
        probability = argument.removesuffix("rest").removesuffix(":")
        return HDIRule(
            parse_probability(probability, option) if probability else HDIRule.prob,
            "rest" if argument.endswith("rest") else "control",
        )
    if name == "z-test":
        return ZTestRule(parse_probability(argument, option)) if argument else ZTestRule()
    raise InputError(
        option,
        f" takes hdi, hdi:94%, hdi:94%:rest, loss:0.25%, loss:0.01pp or z-test; got {value!r}.",
    )
