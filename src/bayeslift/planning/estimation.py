"""The scenario that past data suggests. Any variants in that data are pooled."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslift.aggregates import ExperimentAggregates
from bayeslift.arrays import Floats, divide_or_zero
from bayeslift.errors import InputError
from bayeslift.inference.days import DayAxis, build_day_axis
from bayeslift.limits import MAX_DAYS
from bayeslift.messages import Option
from bayeslift.metrics import FittedMetric, fit_metric
from bayeslift.planning.construction import build_scenario
from bayeslift.planning.growth import extend_curve
from bayeslift.planning.returning import ReturningConversionScenario, ReturningValueScenario
from bayeslift.planning.scenario import Scenario
from bayeslift.spec import DesignSpec, ExperimentSpec
from bayeslift.spec.planning import ScenarioSpec

_MIN_DAYS_WITH_RETURNS = 7
_MAX_VARIANCE_ELASTICITY = 4.0  # the first-order approximation overstates it for heavier tails


@dataclass(frozen=True, eq=False)
class PastData:
    """One metric of a past period, whose aggregates have shape (days, variants)."""

    spec: ExperimentSpec
    aggregates: ExperimentAggregates

    def build_scenario(self, stated: ScenarioSpec, design: DesignSpec) -> Scenario:
        """Return the scenario with this baseline, spread and traffic, unless those are `stated`."""
        estimates = self._estimate_options(is_mean=stated.sd is not None)
        if self._days is None and stated.daily is None:
            raise InputError(
                *("The past data gives no traffic without its ", Option("time"), " column. Give "),
                *("that, or the visitors a day as ", Option("daily"), "."),
            )
        order_cv = estimates.pop("order_cv", None)
        return build_scenario(
            ScenarioSpec(**{**estimates, **stated.get_stated_options()}),
            design if design.order_cv is not None else replace(design, order_cv=order_cv),
        )

    def build_population_scenario(self, stated: ScenarioSpec, design: DesignSpec) -> Scenario:
        """Return `build_scenario`, with returning visitors if the data identifies them.

        A stated `daily` scales the whole population. Stated values replace the growth of each
        visitor's value, but not the decline in new visitors.
        """
        scenario = self.build_scenario(stated, design)
        if self.spec.table.unit is None or self._days is None:
            return scenario
        if self.day_count < _MIN_DAYS_WITH_RETURNS:
            raise InputError(
                *("A plan with ", Option("unit"), f" requires {_MIN_DAYS_WITH_RETURNS} or more "),
                f"days of past data, to estimate how visitors return; got {self.day_count}.",
            )
        visitors = self._extend_daily(self._metric.unit_count)
        scale = 1.0 if stated.daily is None else stated.daily / visitors[visitors > 0][0]
        new_visitors = tuple(np.diff(np.rint(scale * visitors), prepend=0).astype(int).tolist())
        scenario = replace(
            scenario, daily=next(filter(None, new_visitors)), new_visitors=new_visitors
        )
        values = (
            stated.baseline,
            stated.sd,
            stated.order_value,
            stated.order_lift,
            design.order_cv,
        )
        if self.aggregates.days_are_cohorts or any(value is not None for value in values):
            return scenario
        return self._build_returning_scenario(scenario, scale)

    @property
    def day_count(self) -> int:
        """The length of the period; 0 if it has no days."""
        return 0 if self._days is None else math.ceil(self._elapsed_days[-1])

    @cached_property
    def _metric(self) -> FittedMetric:
        metric_spec = replace(self.spec.metrics[0], prior=None, guardrail=None)
        metric = fit_metric(self.aggregates.metrics[0], metric_spec, self.aggregates.variants)
        if not metric.kind.has_unit_sums:
            raise InputError(
                f"A {metric.kind.name} metric such as {metric.name!r} cannot be simulated. Use a "
                "conversion, revenue, a mean, a count or a ratio."
            )
        return metric

    @cached_property
    def _days(self) -> DayAxis | None:
        if not self.spec.table.time:
            return None
        return build_day_axis(replace(self.spec, design=DesignSpec()), self.aggregates)

    @property
    def _elapsed_days(self) -> Floats:
        assert self._days is not None
        day_numbers = self._days.day_numbers
        return day_numbers - float(day_numbers[-1] - self._days.elapsed_days[-1])

    def _estimate_options(self, *, is_mean: bool) -> dict[str, float]:
        """Return the options of a scenario from the last day; with `is_mean`, those of a mean."""
        metric = self._metric
        baseline = _pool_variants(metric, metric.observed)
        variance = _pool_variants(metric, metric.unit_variance)
        if baseline == 0 or variance == 0:
            raise InputError(
                f"{metric.name!r} has the mean {baseline:g} and the variance {variance:g} in the "
                "past data. A simulation requires both to differ from 0."
            )
        options = {"baseline": baseline}
        if self._days is not None:
            options["daily"] = max(metric.unit_count[-1].sum() / self._days.elapsed_days[-1], 1)
        orders = metric.factors.get("order_value")
        is_adjusted = metric.covariate_names or self.spec.table.cluster
        if is_mean or is_adjusted or not (orders or metric.is_rate):
            return options | {"sd": math.sqrt(variance)}
        if orders is None:
            return options
        order_value = _pool_variants(orders, orders.observed)
        if baseline >= order_value * (1 - 1e-9):  # every visitor buys
            return options | {"sd": math.sqrt(variance)}
        return options | {
            "baseline": baseline / order_value,
            "order_value": order_value,
            "order_cv": math.sqrt(_pool_variants(orders, orders.unit_variance)) / order_value,
        }

    def _build_returning_scenario(self, scenario: Scenario, scale: float) -> Scenario:
        metric, increments = self._metric, self.aggregates.metrics[0].increments
        assert metric.aggregates is not None
        moments = metric.aggregates.moments
        total = self._extend_daily(moments.total)
        if scenario.is_rate:
            return ReturningConversionScenario(
                daily=scenario.daily,
                shares=scenario.shares,
                new_visitors=scenario.new_visitors,
                rate=scenario.rate,
                converted_count=scale * total,
            )

        visitors = self._extend_daily(moments.unit_count)
        squares = moments.raw_sum_of_squares
        if increments is None or not metric.kind.is_unit_mean:
            deviations = self._extend_daily(moments.total_sum_of_squares).clip(0)
            daily_deviations, increments = np.maximum.accumulate(deviations), None
        else:
            # The square of a sum is the squares of its daily increments plus their cross products.
            daily_squares = self._extend_daily(increments.sum_of_squares)
            products = self._extend_daily(squares - increments.sum_of_squares, counts_pairs=True)
            deviations = (daily_squares + products - divide_or_zero(total**2, visitors)).clip(0)
            daily_between = divide_or_zero(np.diff(total, prepend=0) ** 2, visitors)
            daily_deviations = (np.diff(daily_squares, prepend=0) - daily_between).clip(0).cumsum()
        # Covariates, clusters and the kind's own estimate change the variance by a constant factor.
        variance_factor = _pool_variants(metric, metric.unit_variance) / _pool_variants(
            metric, divide_or_zero(moments.total_sum_of_squares, moments.unit_count)
        )
        # For lognormal values, E[y^3] E[y] / E[y^2]^2 is 1 + cv^2, which the moments do determine.
        elasticity = (
            squares[-1].sum() * moments.nonzero_count[-1].sum() / moments.total[-1].sum() ** 2
        )
        return ReturningValueScenario(
            daily=scenario.daily,
            shares=scenario.shares,
            new_visitors=scenario.new_visitors,
            value_mean=scenario.mean,
            value_sd=math.sqrt(scenario.variance),
            total=scale * total,
            sum_squared_deviations=scale * variance_factor * deviations,
            daily_squared_deviations=scale * variance_factor * daily_deviations,
            variance_elasticity=min(float(elasticity), _MAX_VARIANCE_ELASTICITY),
            has_increments=increments is not None,
            is_signed=moments.is_signed,
        )

    def _extend_daily(self, cumulative: Floats, *, counts_pairs: bool = False) -> Floats:
        """Return the sum of `cumulative` over the variants, for each day up to `MAX_DAYS`."""
        days = np.arange(1, min(self.day_count, MAX_DAYS) + 1)
        observed = np.interp(days, self._elapsed_days, cumulative.sum(-1))
        # With a window, no value is known until it first closes.
        delay = int(
            (np.interp(days, self._elapsed_days, self._metric.unit_count.sum(-1)) == 0).sum()
        )
        curve = extend_curve(observed[delay:], MAX_DAYS - delay, counts_pairs=counts_pairs)
        return np.pad(curve, (delay, 0))


def _pool_variants(metric: FittedMetric, values: Floats) -> float:
    """Return the mean of the last day's `values`, weighted by each variant's units."""
    return float(np.average(values[-1], weights=metric.unit_count[-1] + 1e-9))
