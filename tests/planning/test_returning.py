import numpy as np
import polars as pl
import pytest
import returning_plans

import bayeslift as bl
from bayeslift.planning.growth import extend_curve

DAYS = np.arange(1, 91)


def simulate_past(metric, user_count=20_000, days=28):
    rng = np.random.default_rng(1)
    return returning_plans.simulate_visits(rng, user_count, days, metric).drop("variant")


def plan_from_visits(visits, metric, **options):
    options = {"runs": 300, **returning_plans.TABLE_OPTIONS, **options}
    return bl.plan(data=visits, metric=metric, **options)


@pytest.mark.parametrize(
    "expected",
    [
        120_000 * (1 - 0.9**DAYS),  # everyone visits with one probability
        120_000 * (1 - (1 + DAYS / 7) ** -0.7),  # visit rates have a Gamma distribution
        3_000.0 * DAYS,  # nobody returns
    ],
)
def test_extend_curve_recovers_reach(expected):
    observed = np.random.default_rng(0).poisson(np.diff(expected, prepend=0)[:28]).cumsum()
    assert extend_curve(observed.astype(float), 90)[-1] == pytest.approx(expected[-1], rel=0.02)


def test_extend_curve_ignores_weekly_cycle():
    increments = 1_000 * np.where(DAYS[:28] % 7 < 2, 0.6, 1.16)
    assert extend_curve(increments.cumsum(), 90) == pytest.approx(1_000 * DAYS, rel=1e-9)


def test_scenario_extrapolates_true_moments():
    """Expected values: the moments of the Gamma-Poisson population, at twice the observed days.

    The mean square of a user's order propensity is 1.5, and that of the visit rate 1 + 1 / 0.7.
    """
    past = simulate_past("orders", 200_000)
    scenario = plan_from_visits(past, "orders:count", lift="9%", days=8).scenario
    visitors, mean_orders = 200_000 * (1 - (1 + 56 / 7) ** -0.7), 0.01 * 56
    squares = 200_000 * (mean_orders * (1 + 0.1 * 1.5) + mean_orders**2 * (1 + 1 / 0.7) * 1.5)
    assert scenario.count_visitors(56) == pytest.approx(visitors, rel=0.02)
    assert scenario.total[55] == pytest.approx(200_000 * mean_orders, rel=0.02)
    assert scenario.sum_squared_deviations[55] == pytest.approx(
        squares - (200_000 * mean_orders) ** 2 / visitors, rel=0.04
    )


@pytest.mark.parametrize(("metric", "lift"), [("converted", 0.24), ("orders", 0.22)])
def test_plan_delivers_promised_power(metric, lift):
    """Expected value: 400 experiments on simulated visits, whose standard error is 0.02."""
    plan, power = returning_plans.measure_power(metric, lift, 400)
    assert power == pytest.approx(plan.achieved_power.value, abs=0.05)
    assert plan.visitors < 10_000


def test_small_population_is_reported():
    plan = plan_from_visits(simulate_past("orders"), "orders:count", lift="3%")
    assert (plan.days, plan.z_test_visitors) == (365, None)
    assert plan.achieved_power.value < 0.5
    assert plan.visitors <= 20_000
    assert "population is too small" in repr(plan)


def test_stated_traffic_scales_population():
    visits = simulate_past("converted")
    observed = plan_from_visits(visits, "converted", lift="9%", days=20)
    doubled = plan_from_visits(
        visits, "converted", lift="9%", days=20, daily=2 * observed.scenario.daily
    )
    assert doubled.visitors == pytest.approx(2 * observed.visitors, rel=0.001)


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        (bl.Metric("orders", agg="mean"), {}),
        (bl.Metric("orders", per="views"), {}),
        (bl.Metric("orders:count", covariates="weight"), {}),
        (bl.Metric("orders:count"), {"window": "7d"}),
        (bl.Metric("orders:count"), {"prior": "lift:30%", "runs": 100}),
    ],
)
def test_detectable_lift_matches_analysed_interval(metric, options):
    """Expected value: 80% power under daily looks needs a lift of about 3.6 standard errors."""
    visits = simulate_past("orders").with_columns(
        views=1 + pl.col("user") % 3, weight=pl.col("user") % 7, variant=pl.col("user") % 2
    )
    options = {"variant": "variant", **returning_plans.TABLE_OPTIONS, **options}
    table_options = {name: options[name] for name in options.keys() - {"prior", "runs"}}
    result = next(iter(bl.analyze(visits, metrics=metric, **table_options).values()))
    standard_error = np.diff(result["1"].lift.interval(0.6827))[0] / 2
    plan = plan_from_visits(visits, metric, days=28, lift=3.7 * standard_error, **options)
    assert 0.6 < plan.achieved_power.value < 0.9


@pytest.mark.parametrize(
    ("days", "metric", "options", "message"),
    [
        (3, "orders:count", {}, "7 or more days"),
        (14, "orders:p99", {}, "cannot be simulated"),
        (14, "orders:count", {"prior": "rate:5%"}, "prior"),
    ],
)
def test_plan_rejects_unsuitable_past_data(days, metric, options, message):
    with pytest.raises(bl.InputError, match=message):
        plan_from_visits(simulate_past("orders", 2_000, days), metric, lift="9%", **options)
