import adjustments
import numpy as np
import polars as pl
import pytest

import bayeslift as bl
from bayeslift.metrics import fit_metric


def test_variance_saved_is_r_squared(users, analyze_metric):
    """Expected value: NumPy's least squares, with missing values filled and flagged."""
    table = users.with_columns(before=pl.when(pl.int_range(pl.len()) % 5 > 0).then("before"))
    result = analyze_metric(table, bl.Metric("profit", covariates=["before", "visits_before"]))
    before = pl.col("before")
    columns = table.select(
        before.fill_null(0), "visits_before", "variant", one=1, gap=before.is_null()
    )
    design, profit = columns.to_numpy().astype(float), table["profit"].to_numpy()
    full, reduced = (np.linalg.lstsq(matrix, profit)[1][0] for matrix in (design, design[:, 2:4]))
    assert result.variance_saved == pytest.approx(1 - full / reduced, abs=1e-4)
    adjusted_width, raw_width = (
        np.diff(form["1"].difference.interval())[0] for form in (result, result.unadjusted)
    )
    assert (adjusted_width / raw_width) ** 2 == pytest.approx(full / reduced, rel=0.005)
    assert result["1"].observed == pytest.approx(table.filter(variant=1)["profit"].mean())


@pytest.mark.parametrize(("shift", "expected"), [(0, "ok"), (0.1, "warn")])
def test_covariate_imbalance_is_reported(users, analyze_metric, shift, expected):
    table = users.with_columns(pl.col("before") + shift * pl.col("variant"))
    checks = analyze_metric(table, bl.Metric("profit", covariates="before")).checks
    assert [check.status for check in checks if check.name == "covariate balance"] == [expected]


@pytest.mark.parametrize("is_additive", [True, False])
@pytest.mark.parametrize(("r_squared", "lift"), [(0.5, 0.1), (0.99, 0.5)])
def test_coverage_of_lift_difference_and_mean(r_squared, lift, is_additive):
    coverages = adjustments.measure_covariate_coverage(
        r_squared, lift, is_additive=is_additive, runs=1_500
    )
    assert coverages == pytest.approx([0.95] * 3, abs=0.02)


def test_coverage_of_each_lift_among_three_variants():
    rng, lifts = np.random.default_rng(0), np.array([0, 0.5, -0.3])
    before = rng.gamma(2, 5, (1_500, 3, 300))
    values = before + rng.normal(0, 0.7, before.shape) + 10 * lifts[:, None]
    aggregates = adjustments.aggregate_columns(values, before[..., None])
    metric = fit_metric(aggregates, bl.Metric("value", "mean", covariates="x0"), "ABC")
    coverages = [adjustments.measure_coverage(metric.lifts[i], lifts[i]) for i in (1, 2)]
    assert coverages == pytest.approx([0.95] * 2, abs=0.02)
