"""Scenarios in which visitors return, so that their values keep changing after exposure.

Each holds the control's curves for the whole population, with one element for each day. The
inherited `rate`, `value_mean` and `value_sd` describe the last day of the past data.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from bayeslift.aggregates import AGE_BIN_STARTS, IncrementAggregates, MetricAggregates, Moments
from bayeslift.arrays import Floats, Ints, divide_or_zero
from bayeslift.planning.scenario import ConversionScenario, MeanScenario


@dataclass(frozen=True, kw_only=True)
class ReturningConversionScenario(ConversionScenario):
    """A visitor can convert on any day. A lift multiplies the share who have converted so far.

    Attributes:
        converted_count: The visitors who have converted by each day.
    """

    converted_count: Floats = field(repr=False, compare=False)

    @property
    def days_are_cohorts(self) -> bool:
        return False

    def simulate_aggregates(self, rng: Generator, lifts: Floats, days: int) -> MetricAggregates:
        aggregates = super().simulate_aggregates(rng, lifts, days)
        total = aggregates.moments.total
        totals_by_age = _distribute_over_ages(total, _get_new_visitors(self.new_visitors, days))
        return replace(aggregates, increments=IncrementAggregates(total, totals_by_age))

    def _draw_counts(self, rng: Generator, lifts: Floats, days: int) -> tuple[Ints, Ints]:
        # Each day, every exposed visitor who has not converted does so with that day's hazard.
        exposed = _get_new_visitors(self.new_visitors, days).cumsum()[:, None]
        expected = np.minimum(self.converted_count[:days, None] * (1 + lifts[:, None]), exposed)
        expected_increments = np.diff(expected, axis=1, prepend=0)
        hazards = divide_or_zero(expected_increments, exposed - expected + expected_increments)
        new_visitors = self._draw_new_visitors(rng, len(lifts), days)
        conversions, unconverted = np.empty_like(new_visitors), np.zeros_like(new_visitors[:, 0])
        for day in range(days):
            unconverted += new_visitors[:, day]
            conversions[:, day] = rng.binomial(unconverted, hazards[:, day].clip(0, 1))
            unconverted -= conversions[:, day]
        return new_visitors, conversions


@dataclass(frozen=True, kw_only=True)
class ReturningValueScenario(MeanScenario):
    """A variant's total is a Gaussian process over the days. A lift multiplies its mean.

    Its variance has two parts. Noise that is independent between days averages out as the test
    runs. Persistent differences between visitors do not, and only new visitors reduce them.

    Attributes:
        total: The sum of the visitors' values.
        sum_squared_deviations: Of those values from their mean.
        daily_squared_deviations: The same for each day's increments, summed over the days so far.
        variance_elasticity: The relative change in a sample's variance for each relative change in
            its total. With skewed values, a total that is high by chance has a high variance too.
        has_increments: Whether the analysis has daily increments, for its day-level rule.
        is_signed: Whether a value may be negative.
    """

    total: Floats = field(repr=False, compare=False)
    sum_squared_deviations: Floats = field(repr=False, compare=False)
    daily_squared_deviations: Floats = field(repr=False, compare=False)
    variance_elasticity: float
    has_increments: bool
    is_signed: bool

    @property
    def days_are_cohorts(self) -> bool:
        return False

    def simulate_aggregates(self, rng: Generator, lifts: Floats, days: int) -> MetricAggregates:
        shares, shape = np.array(self.shares), (len(lifts), days, len(self.shares))
        new_visitors = _get_new_visitors(self.new_visitors, days)
        unit_count = np.broadcast_to(new_visitors.cumsum()[:, None] * shares, shape)
        expected, deviations, daily_deviations = (
            curve[:days, None] * shares
            for curve in (self.total, self.sum_squared_deviations, self.daily_squared_deviations)
        )
        # A lift in a non-negative sum is one in frequency, which also scales its variance.
        frequency = np.ones(1) if self.is_signed else np.maximum(1 + lifts[:, None], 0)
        independent = np.minimum(daily_deviations, deviations) * frequency
        persistent = np.maximum(deviations - daily_deviations, 0) * frequency**2

        daily_sds = np.sqrt(np.diff(daily_deviations, axis=0, prepend=0))
        random_walk = (daily_sds * rng.standard_normal(shape)).cumsum(1)
        true_total = expected + np.abs(expected) * lifts[:, None]
        total = true_total + random_walk * np.sqrt(divide_or_zero(independent, daily_deviations))
        total += np.sqrt(persistent) * rng.standard_normal((len(lifts), 1, len(shares)))
        within = np.broadcast_to(independent + persistent, shape)
        if not self.is_signed:
            total = total.clip(0)
            within = within * divide_or_zero(total, true_total) ** self.variance_elasticity
        moments = Moments(unit_count, unit_count, total, within, self.is_signed)
        if not self.has_increments:
            return MetricAggregates(moments)
        between = divide_or_zero(np.diff(total, axis=1, prepend=0) ** 2, unit_count).cumsum(1)
        increments = IncrementAggregates(
            daily_deviations * frequency + between, _distribute_over_ages(total, new_visitors)
        )
        return MetricAggregates(moments, increments=increments)


def _get_new_visitors(new_visitors: tuple[int, ...] | None, days: int) -> Floats:
    assert new_visitors is not None  # both scenarios are built with them
    return np.array(new_visitors[:days], dtype=float)


def _distribute_over_ages(total: Floats, new_visitors: Floats) -> Floats:
    """Return `total` by age bin, with each day's increment spread over the visitors so far.

    This gives every age the same lift, which is what a plan assumes.
    """
    days = np.arange(len(new_visitors))[:, None]
    exposed = np.append(0, new_visitors.cumsum())
    at_least_start = exposed[np.maximum(days + 1 - np.array(AGE_BIN_STARTS), 0)]
    fractions = divide_or_zero(-np.diff(at_least_start, append=0), at_least_start[:, :1])
    totals: Floats = (np.diff(total, axis=1, prepend=0)[..., None] * fractions[:, None]).cumsum(1)
    return totals
