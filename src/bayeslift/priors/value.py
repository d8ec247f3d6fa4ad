"""Priors on a variant's own value, from their parameters or from a mean and a likely range."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeslift.errors import InputError
from bayeslift.formatting import format_amount, format_percent
from bayeslift.numerics.convolution import tabulate_sum
from bayeslift.numerics.density import Negated
from bayeslift.numerics.families import Beta, InverseGamma, PositiveFamily, Product
from bayeslift.parsing import parse_number, parse_probability

DEFAULT_ORDER_SHAPE = 2.0  # the smallest integer shape at which the mean order value has a mean

_MIN_SHAPE, _MAX_SHAPE = 0.1, 1e12
_RANGE_PROBABILITY = 0.9  # of a "likely" range
_RANGE_QUANTILES = np.array([0.05, 0.95])


class ValuePrior(ABC):
    """A prior on each variant's own value."""

    def describe(self) -> str:
        """Return what the prior implies for the value and for the lift, in plain units."""
        row = np.array([0])
        log_value = self.build_family().build_log_density(row)
        log_lift = tabulate_sum(log_value, Negated(log_value))
        low, high = map(
            format_percent, np.expm1(log_lift.compute_quantiles(row, _RANGE_QUANTILES)[0])
        )
        return f"{self.expects()}; lifts likely from {low} to +{high}"

    @abstractmethod
    def expects(self) -> str:
        """Return what the prior implies for the value, in plain units."""

    @abstractmethod
    def build_family(self) -> PositiveFamily:
        """Return the prior as a batch of one."""


@dataclass(frozen=True)
class BetaPrior(ValuePrior):
    """A Beta prior on a rate.

    Args:
        alpha: The prior's equivalent number of successes.
        beta: Its equivalent number of failures.

    Example:
        >>> import bayeslift as bl
        >>> bl.BetaPrior(2, 38).expects()
        'a rate of about 5.0%, likely 0.92% to 11.6% (Beta(2, 38), worth 40 visitors)'
    """

    alpha: float = 1
    beta: float = 1

    def __post_init__(self) -> None:
        _validate_shape(self.alpha, "BetaPrior: alpha")
        _validate_shape(self.beta, "BetaPrior: beta")

    @classmethod
    def about(
        cls, rate: str | float, likely: tuple[str | float, str | float] | None = None
    ) -> Self:
        """Return the prior with mean `rate` and a probability of 90% in the range `likely`.

        Args:
            rate: The mean, as in "5%" or 0.05.
            likely: The ends of the range. By default, half and double the odds of `rate`.
        """
        from scipy import special

        mean = parse_probability(rate, "BetaPrior.about: rate")
        default_range = (mean / (2 - mean), 2 * mean / (1 + mean))
        low, high = (
            parse_probability(end, "BetaPrior.about: likely") for end in likely or default_range
        )
        _validate_range(low, mean, high)

        def compute_range_probability(weight: float) -> float:
            cdfs = special.betainc(mean * weight, (1 - mean) * weight, [low, high])
            return float(cdfs[1] - cdfs[0])

        weight = _solve_weight(compute_range_probability, min_weight=0.5 / min(mean, 1 - mean))
        return cls(mean * weight, (1 - mean) * weight)

    def expects(self) -> str:
        from scipy import special

        weight = self.alpha + self.beta
        quantiles = special.betaincinv(self.alpha, self.beta, _RANGE_QUANTILES)
        low, high = map(format_percent, quantiles)
        return (
            f"a rate of about {format_percent(self.alpha / weight)}, likely {low} to {high} "
            f"(Beta({_format_parameters(self.alpha, self.beta)}), worth {weight:,.0f} visitors)"
        )

    def build_family(self) -> PositiveFamily:
        return Beta(*np.array([[self.alpha], [self.beta]], dtype=float))


@dataclass(frozen=True)
class GammaPrior(ValuePrior):
    """A Gamma prior on 1 / (mean order value). `GammaPrior.about` takes the order value itself.

    Args:
        alpha: The shape, which is the prior's equivalent number of orders.
        beta: The rate, which is the total value of those orders.

    Example:
        >>> import bayeslift as bl
        >>> bl.GammaPrior(10, 600).expects()[:30]
        'orders that average about 62.1'
    """

    alpha: float
    beta: float

    def __post_init__(self) -> None:
        _validate_shape(self.alpha, "GammaPrior: alpha")
        if isinstance(self.beta, str) or parse_number(self.beta, "GammaPrior: beta") <= 0:
            raise InputError(f"GammaPrior: beta must be a number above 0; got {self.beta!r}.")

    @classmethod
    def about(cls, order_value: float, likely: tuple[float, float] | None = None) -> Self:
        """Return the prior with mean `order_value` and a probability of 90% in the range `likely`.

        Args:
            order_value: The expected mean order value.
            likely: The ends of the range. By default, half and double `order_value`.
        """
        from scipy import special

        mean = parse_number(order_value, "GammaPrior.about: order_value")
        low, high = (
            parse_number(end, "GammaPrior.about: likely") for end in likely or (mean / 2, mean * 2)
        )
        _validate_range(low, mean, high)

        def compute_range_probability(weight: float) -> float:
            cdfs = special.gammainc(weight + 1, [weight * mean / high, weight * mean / low])
            return float(cdfs[1] - cdfs[0])

        weight = _solve_weight(compute_range_probability, min_weight=0.5)
        return cls(weight + 1, weight * mean)

    def expects(self) -> str:
        from scipy import special

        quantiles = self.beta / special.gammaincinv(self.alpha, [0.95, 0.5, 0.05])
        low, median, high = map(format_amount, quantiles)
        return (
            f"orders that average about {median}, likely {low} to {high} "
            f"(Gamma({_format_parameters(self.alpha, self.beta)}) on 1 / order value)"
        )

    def build_family(self) -> PositiveFamily:
        return InverseGamma(*np.array([[self.alpha], [self.beta]], dtype=float))


@dataclass(frozen=True)
class RevenuePrior(ValuePrior):
    """Priors on the two factors of revenue per visitor.

    Args:
        buyers: The prior on the share who buy, or None for the default.
        order_value: The prior on the mean order value, or None for the default.

    Example:
        >>> import bayeslift as bl
        >>> prior = bl.RevenuePrior(bl.BetaPrior.about("5%"), bl.GammaPrior.about(60))
        >>> prior.expects()[:20]
        'a rate of about 5.0%'
    """

    buyers: BetaPrior | None = None
    order_value: GammaPrior | None = None

    def __post_init__(self) -> None:
        buyers, order_value = self.buyers, self.order_value
        if not (
            isinstance(buyers, BetaPrior | None) and isinstance(order_value, GammaPrior | None)
        ):
            raise InputError(
                "RevenuePrior: buyers must be a BetaPrior and order_value a GammaPrior; got "
                f"{buyers!r} and {order_value!r}."
            )

    def expects(self) -> str:
        descriptions = [prior.expects() for prior in (self.buyers, self.order_value) if prior]
        return ", and ".join(descriptions) or "nothing beyond the default"

    def build_family(self) -> PositiveFamily:
        order_value = self.order_value or GammaPrior(DEFAULT_ORDER_SHAPE, 1)
        return Product((self.buyers or BetaPrior()).build_family(), order_value.build_family())


def _format_parameters(*values: float) -> str:
    """Return `values` with four significant digits, in fixed notation."""
    return ", ".join(f"{float(f'{value:.4g}'):.12g}" for value in values)


def _validate_shape(value: float, subject: str) -> None:
    if isinstance(value, str) or not _MIN_SHAPE <= parse_number(value, subject) <= _MAX_SHAPE:
        raise InputError(
            f"{subject} must be a number from {_MIN_SHAPE} to {_MAX_SHAPE:.0e}; got {value!r}."
        )


def _validate_range(low: float, mean: float, high: float) -> None:
    if not 0 < low < mean < high:
        raise InputError(
            f"A prior's likely range must be above 0 and contain its mean; got the mean {mean:g} "
            f"with the range {low:g} to {high:g}."
        )


def _solve_weight(compute_range_probability: Callable[[float], float], min_weight: float) -> float:
    """Return the prior weight at which a range has `_RANGE_PROBABILITY`, or the nearest bound.

    Bisects on the log scale. Importing `scipy.optimize` would add 40% to the `compare` command.
    """
    low, high = min_weight, _MAX_SHAPE / 2
    for _ in range(60):
        midpoint = math.sqrt(low * high)
        is_too_weak = compute_range_probability(midpoint) < _RANGE_PROBABILITY
        low, high = (midpoint, high) if is_too_weak else (low, midpoint)
    return high
