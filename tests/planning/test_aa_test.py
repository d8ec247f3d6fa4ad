import pickle

import numpy as np
import polars as pl
import pytest

import bayeslift as bl
from bayeslift.aggregates import (
    CovariateMoments,
    MetricAggregates,
    Moments,
    map_arrays,
    stack_aggregates,
)
from bayeslift.planning.regrouping import Regrouping


def aggregate_units(values, covariates):
    """Return the aggregates of one group, by their definitions."""
    nonzero, centered = values[values != 0], covariates - covariates.mean(0)
    statistics = len(values), len(nonzero), values.sum(), nonzero.var() * len(nonzero)
    return MetricAggregates(
        Moments(*(np.array(statistic, dtype=float) for statistic in statistics)),
        covariates=CovariateMoments(
            ("x", "y"),
            covariates.mean(0),
            (values - values.mean()) @ centered,
            centered.T @ centered,
        ),
    )


@pytest.mark.parametrize("offset", [0, 1e8])
def test_regrouping_equals_direct_aggregation(offset):
    rng = np.random.default_rng(0)
    groups, covariates = rng.integers(0, 12, 600), offset + rng.normal(size=(600, 2))
    values = (offset + rng.lognormal(size=600)) * (rng.random(600) < 0.7)
    by_group = [aggregate_units(values[groups == i], covariates[groups == i]) for i in range(12)]
    is_treated = np.arange(12) % 3 == 0
    merged = Regrouping(is_treated[None].astype(float)).merge_aggregates(
        stack_aggregates([stack_aggregates(by_group)]), is_clustered=False
    )
    masks = (~is_treated[groups], is_treated[groups])
    expected = stack_aggregates([aggregate_units(values[mask], covariates[mask]) for mask in masks])
    map_arrays(
        lambda actual, direct: np.testing.assert_allclose(actual[0, 0], direct, rtol=1e-5),
        merged,
        expected,
    )


def simulate_visits(user_count=4_000, days=14):
    """Return visits of users who differ in their rates, in stores that differ in theirs."""
    rng = np.random.default_rng(0)
    propensity = rng.gamma(1, 1, user_count) * rng.gamma(4, 0.25, 40)[np.arange(user_count) % 40]
    users, day_indices = np.nonzero(rng.random((user_count, days)) < 0.3)
    return pl.DataFrame(
        {
            "user": users,
            "store": users % 40,
            "day": day_indices + 1,
            "views": 1 + rng.poisson(2, len(users)),
            "orders": rng.poisson(0.2 * propensity[users]),
            "previous_orders": rng.poisson(2 * propensity)[users],
        }
    ).with_columns(ordered=pl.col("orders") > 0)


def test_healthy_metrics_keep_their_promises():
    """Expected values: at most 5% false winners, and 95% coverage."""
    metrics = [
        bl.Metric("ordered"),
        bl.Metric("orders:count", agg="sum", covariates="previous_orders"),
        bl.Metric("orders", per="views"),
    ]
    test = bl.run_aa_test(
        simulate_visits(), unit="user", time="day", metrics=metrics, ignore="store"
    )
    assert (test.runs, test.look_count, test.is_calibrated) == (1_000, 14, True)
    for metric in test.metrics:
        assert 0 < metric.false_winners.value <= 0.05
        assert metric.coverage.value == pytest.approx(0.95, abs=0.025)


def test_clusters_are_rerandomised_whole():
    test = bl.run_aa_test(
        simulate_visits(), unit="user", cluster="store", metrics="ordered", time=False
    )
    assert test.metrics[0].coverage.value == pytest.approx(0.95, abs=0.025)
    assert test.look_count == 1


def test_daily_z_test_is_reported_as_miscalibrated():
    """Expected value: 20 looks at 5% reject in 24.8% of tests (Armitage, McPherson and Rowe)."""
    users = bl.simulate(baseline="20%", daily=4_000, days=20, lift="50%")
    options = {"variant": "variant", "time": "date", "metrics": "converted", "min_days": 1}
    test = bl.run_aa_test(users, **options, rule="z-test")
    false_winners = test["converted"].false_winners
    assert false_winners.value == pytest.approx(0.248, abs=3 * false_winners.error)
    assert not test.is_calibrated
    assert (test.control, test.unit_count) == ("A", (users["variant"] == "A").sum())


def test_aa_test_is_seeded_and_survives_pickling():
    users = bl.simulate(baseline="5%", daily=500)
    first, second, third = (
        bl.run_aa_test(users, variant="variant", metrics="converted", seed=seed)
        for seed in (1, 1, 2)
    )
    assert pickle.loads(pickle.dumps(first)).to_dict() == second.to_dict() != third.to_dict()


@pytest.mark.parametrize(
    ("simulation", "options", "message"),
    [
        ({"shape": "daily"}, {"metrics": "conversions", "visitors": "visitors"}, "Totals cannot"),
        ({"order_value": 60}, {"metrics": "revenue:p99"}, "does not support"),
        ({"daily": 10, "days": 1, "baseline": "50%"}, {"metrics": "converted"}, "8 or more"),
    ],
)
def test_aa_test_rejects_unsuitable_data(simulation, options, message):
    table = bl.simulate(**{"baseline": "5%", "daily": 500} | simulation)
    with pytest.raises(bl.InputError, match=message):
        bl.run_aa_test(table, variant="variant", **options)
