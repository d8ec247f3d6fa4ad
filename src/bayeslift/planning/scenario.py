"""Data-generating models whose true values are known."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayeslift.aggregates import MetricAggregates, Moments, map_arrays
from bayeslift.arrays import Floats, Ints, divide_or_zero

Columns = dict[str, NDArray[Any]]

_ORDER_POOL_SIZE = 2_000_000
_MAX_SLICE_LENGTH = 500
# Runs reuse this many draws of the variants' daily visitors. Each run keeps its distribution, and
# runs stay almost independent, since every rule conditions on the visitors.
_ASSIGNMENT_COUNT = 32


class DailyTotals(NamedTuple):
    """The sufficient statistics of each day's visitors, with shape (runs, days, variants)."""

    unit_count: Floats
    nonzero_count: Floats
    total: Floats
    sum_of_squares: Floats


@dataclass(frozen=True, kw_only=True)
class Scenario(ABC):
    """A visitor has a non-zero value with probability `rate`, and otherwise 0.

    Arguments named `lifts` have shape (runs, variants), with 0 for the control.

    Attributes:
        daily: The visitors on the first day, in all variants together.
        shares: Each variant's share of the visitors.
        rate: The control's probability of a non-zero value.
        value_mean: The mean of the control's non-zero values.
        value_sd: Their standard deviation.
        new_visitors: Where visitors return, those seen for the first time on each day. By default
            every day has `daily` new ones.
    """

    daily: int
    shares: tuple[float, ...]
    rate: float = 1.0
    value_mean: float = 1.0
    value_sd: float = 0.0
    new_visitors: tuple[int, ...] | None = None

    kind: ClassVar[str]  # the metric kind that analyses it
    is_rate: ClassVar[bool] = False
    lift_moves_rate: ClassVar[bool] = True  # as opposed to the mean of the values

    @property
    def mean(self) -> float:
        """The control's mean per visitor."""
        return self.rate * self.value_mean

    @property
    def variance(self) -> float:
        """The control's variance per visitor."""
        return self.rate * (self.value_sd**2 + (1 - self.rate) * self.value_mean**2)

    @property
    def days_are_cohorts(self) -> bool:
        """Whether a visitor's value is final on the first day."""
        return True

    def count_visitors(self, day_count: int) -> int:
        """Return the distinct visitors in the first `day_count` days."""
        if self.new_visitors is None:
            return self.daily * day_count
        return sum(self.new_visitors[:day_count])

    def compute_rates(self, lifts: Floats) -> Floats:
        """Return each variant's probability of a non-zero value."""
        return np.minimum(self.rate * (1 + lifts * self.lift_moves_rate), 1)

    def compute_value_means(self, lifts: Floats) -> Floats:
        """Return the mean of each variant's non-zero values."""
        return self.value_mean + abs(self.value_mean) * lifts * (not self.lift_moves_rate)

    def compute_true_values(self, lifts: Floats) -> Floats:
        """Return each variant's mean per visitor."""
        return self.compute_rates(lifts) * self.compute_value_means(lifts)

    def remove_differences(self) -> "Scenario":
        """Return the scenario in which variants differ by nothing but their `lifts`."""
        return self

    def simulate_aggregates(self, rng: Generator, lifts: Floats, days: int) -> MetricAggregates:
        """Return cumulative aggregates with shape (runs, days, variants)."""
        daily_totals = self.simulate_days(rng, lifts, days)
        unit_count, count, total, squares = (values.cumsum(1) for values in daily_totals)
        deviations = np.maximum(squares - divide_or_zero(total**2, count), 0) * (count > 1)
        is_signed = not self.lift_moves_rate
        return MetricAggregates(Moments(unit_count, count, total, deviations, is_signed))

    def continue_aggregates(
        self, rng: Generator, lifts: Floats, days: int, last: Moments
    ) -> MetricAggregates:
        """Return the cumulative aggregates of `days` more days, in which no visitor returns.

        Args:
            last: The cumulative moments so far, with shape (runs, 1, variants).
        """
        added = self.simulate_aggregates(rng, lifts, days).moments
        # Broadcasting along the days would make NumPy loop over the few variants, which is slower.
        last = map_arrays(lambda values: values.repeat(days, 1), last)
        merged = map_arrays(np.add, last, added)
        if (within := merged.sum_squared_deviations) is not None:  # Chan et al. (1979)
            weight = divide_or_zero(last.nonzero_count * added.nonzero_count, merged.nonzero_count)
            between = weight * (last.nonzero_mean - added.nonzero_mean) ** 2
            merged = replace(merged, sum_squared_deviations=within + between)
        return MetricAggregates(merged)

    def simulate_days(self, rng: Generator, lifts: Floats, days: int) -> DailyTotals:
        """Return the totals of each day, at a cost that is independent of the traffic."""
        unit_count, count = self._draw_counts(rng, lifts, days)
        total, squares = self._draw_totals(rng, count, lifts)
        return DailyTotals(unit_count.astype(float), count.astype(float), total, squares)

    def simulate_rows(self, rng: Generator, lifts: Floats, days: int) -> tuple[Ints, Ints, Floats]:
        """Return each visitor's day index, variant and value, for the first run of `lifts`."""
        day_indices = np.repeat(np.arange(days), self.daily)
        variants = rng.choice(len(self.shares), len(day_indices), p=self.shares)
        has_value = rng.random(len(variants)) < self.compute_rates(lifts)[0, variants]
        values = np.zeros(len(variants))
        values[has_value] = self._draw_values(
            rng, self.compute_value_means(lifts)[0, variants[has_value]]
        )
        return day_indices, variants, values

    @abstractmethod
    def build_row_columns(self, values: Floats) -> Columns:
        """Return the outcome columns of a table with one row for each visitor."""

    @abstractmethod
    def build_total_columns(self, totals: DailyTotals) -> Columns:
        """Return the outcome columns of a table of totals."""

    @abstractmethod
    def _draw_values(self, rng: Generator, means: Floats) -> Floats:
        """Return one non-zero value for each of `means`."""

    @abstractmethod
    def _draw_totals(self, rng: Generator, count: Ints, lifts: Floats) -> tuple[Floats, Floats]:
        """Return the sum and the sum of squares of `count` non-zero values."""

    def _draw_new_visitors(self, rng: Generator, run_count: int, days: int) -> Ints:
        traffic = self.daily if self.new_visitors is None else np.array(self.new_visitors[:days])
        counts = rng.multinomial(traffic, self.shares, (min(run_count, _ASSIGNMENT_COUNT), days))
        return counts.take(np.arange(run_count) * len(counts) // run_count, 0)

    def _draw_counts(self, rng: Generator, lifts: Floats, days: int) -> tuple[Ints, Ints]:
        """Return each day's new visitors, and its visitors with a first non-zero value."""
        unit_count = self._draw_new_visitors(rng, len(lifts), days)
        # With the runs innermost, consecutive draws have equal parameters and share their set-up.
        count = rng.binomial(np.moveaxis(unit_count, 0, -1), self.compute_rates(lifts).T)
        return unit_count, np.ascontiguousarray(np.moveaxis(count, -1, 0))


@dataclass(frozen=True, kw_only=True)
class ConversionScenario(Scenario):
    """Every non-zero value is 1."""

    kind = "conversion"
    is_rate = True

    def simulate_aggregates(self, rng: Generator, lifts: Floats, days: int) -> MetricAggregates:
        unit_count, count = (
            counts.cumsum(1, dtype=float) for counts in self._draw_counts(rng, lifts, days)
        )
        return MetricAggregates(Moments(unit_count, count, count, None))

    def build_row_columns(self, values: Floats) -> Columns:
        return {"converted": values.astype(np.int8)}

    def build_total_columns(self, totals: DailyTotals) -> Columns:
        return {"conversions": totals.nonzero_count.astype(int)}

    def _draw_values(self, rng: Generator, means: Floats) -> Floats:
        return means

    def _draw_totals(self, rng: Generator, count: Ints, lifts: Floats) -> tuple[Floats, Floats]:
        return count.astype(float), count.astype(float)


@dataclass(frozen=True, kw_only=True)
class RevenueScenario(Scenario):
    """Order values are lognormal.

    Attributes:
        order_lifts: Each variant's true lift in the mean order value, if they differ.
    """

    order_lifts: tuple[float, ...] | None = None

    kind = "revenue"

    def compute_value_means(self, lifts: Floats) -> Floats:
        return np.broadcast_to(
            self.value_mean * (1 + np.array(self.order_lifts or 0.0)), lifts.shape
        )

    def remove_differences(self) -> Scenario:
        return replace(self, order_lifts=None)

    def build_row_columns(self, values: Floats) -> Columns:
        return {"converted": (values != 0).astype(np.int8), "revenue": values.round(2)}

    def build_total_columns(self, totals: DailyTotals) -> Columns:
        return {
            "conversions": totals.nonzero_count.astype(int),
            "revenue": totals.total,
            "squares": totals.sum_of_squares,
        }

    def _draw_values(self, rng: Generator, means: Floats) -> Floats:
        return means * _draw_lognormal(rng, self.value_sd / self.value_mean, len(means))

    def _draw_totals(self, rng: Generator, count: Ints, lifts: Floats) -> tuple[Floats, Floats]:
        # A day's orders are a random slice of one fixed pool, whose sums are differences of prefix
        # sums. For more orders than a slice holds, its deviation from the mean is scaled up.
        prefix_sums = _build_order_pool(self.value_sd / self.value_mean)
        lengths = np.minimum(count, _MAX_SLICE_LENGTH)
        starts = rng.integers(0, _ORDER_POOL_SIZE - _MAX_SLICE_LENGTH, count.shape)
        pool_moments = prefix_sums[:, -1, None, None, None] / _ORDER_POOL_SIZE
        slice_sums = prefix_sums[:, starts + lengths] - prefix_sums[:, starts]
        deviations = (slice_sums - pool_moments * lengths) * np.sqrt(count / lengths.clip(1))
        total, squares = pool_moments * count + deviations
        means = self.compute_value_means(lifts)[:, None]
        return total * means, squares * means**2


@dataclass(frozen=True, kw_only=True)
class MeanScenario(Scenario):
    """Every visitor has a Normal value, and a lift moves its mean."""

    kind = "mean"
    lift_moves_rate = False

    def build_row_columns(self, values: Floats) -> Columns:
        return {"value": values}

    def build_total_columns(self, totals: DailyTotals) -> Columns:
        return {"value": totals.total, "squares": totals.sum_of_squares}

    def _draw_values(self, rng: Generator, means: Floats) -> Floats:
        return rng.normal(means, self.value_sd)

    def _draw_totals(self, rng: Generator, count: Ints, lifts: Floats) -> tuple[Floats, Floats]:
        noise = self.value_sd * np.sqrt(count) * rng.standard_normal(count.shape)
        total = count * self.compute_value_means(lifts)[:, None] + noise
        deviations = self.value_sd**2 * rng.gamma(np.maximum(count - 1, 0) / 2, 2)
        return total, deviations + divide_or_zero(total**2, count.astype(float))


def _draw_lognormal(rng: Generator, cv: float, count: int) -> Floats:
    """Return lognormal values with mean 1 and the coefficient of variation `cv`."""
    sigma = np.sqrt(np.log1p(cv**2))
    return rng.lognormal(-(sigma**2) / 2, sigma, count)


@lru_cache(maxsize=1)
def _build_order_pool(cv: float) -> Floats:
    """Return the prefix sums of order values whose mean is exactly 1, and of their squares."""
    values = np.append(0, _draw_lognormal(np.random.default_rng(0), cv, _ORDER_POOL_SIZE))
    values *= _ORDER_POOL_SIZE / values.sum()
    return np.array([values, values**2]).cumsum(1)
