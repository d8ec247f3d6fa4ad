import adjustments
import numpy as np
import polars as pl
import pytest
from scipy import stats

import bayeslift as bl
from bayeslift.aggregates.clusters import compute_cluster_moments


@pytest.fixture(scope="module")
def stores():
    """Twelve simulated stores of 500 users each, which differ in their rate but not in orders."""
    rng = np.random.default_rng(0)
    store = np.arange(12).repeat(500)
    bought = rng.random(len(store)) < rng.uniform(0.2, 0.4, 12)[store]
    sessions = 1 + rng.poisson(2, len(store))
    columns = {"store": store, "variant": store % 2, "bought": bought * 1, "sessions": sessions}
    return pl.DataFrame(columns).with_columns(spend=bought * rng.lognormal(3, 1, len(store)))


def run_t_test(stores, expression):
    means = stores.group_by("store", "variant").agg(value=expression)
    treatment, control = (means.filter(variant=variant)["value"] for variant in (1, 0))
    return stats.ttest_ind(treatment, control, equal_var=False)


def get_width(interval):
    return interval.high - interval.low


@pytest.mark.parametrize(
    ("metric", "expression", "tolerance"),
    [
        ("bought", pl.col("bought").mean(), 0.02),
        ("spend:mean", pl.col("spend").mean(), 0.03),
        # The t-test weights stores equally, and the ratio weights them by their sessions.
        (bl.Metric("bought", per="sessions"), pl.sum("bought") / pl.sum("sessions"), 0.04),
    ],
)
def test_equal_clusters_match_welch_t_test(stores, analyze_metric, metric, expression, tolerance):
    """Expected values: SciPy's Welch t-test on the stores' means."""
    expected = run_t_test(stores, expression)
    treatment = analyze_metric(stores, metric, cluster="store")["1"]
    assert get_width(treatment.difference.interval()) == pytest.approx(
        get_width(expected.confidence_interval()), rel=tolerance
    )


def test_revenue_factors_have_their_own_design_effects(stores, analyze_metric):
    revenue = analyze_metric(stores, "spend:revenue", cluster="store")
    conversion = analyze_metric(stores, "bought", cluster="store")
    assert revenue.buyers["1"].lift.interval() == pytest.approx(conversion["1"].lift.interval())
    expected = run_t_test(stores, pl.sum("spend") / pl.sum("bought")).confidence_interval()
    width = get_width(revenue.order_value["1"].difference.interval())
    assert width == pytest.approx(get_width(expected), rel=0.15)


def test_cluster_moments_match_the_matrix_definition():
    """Expected values: the weighted residuals' covariance, formed as a dense matrix."""
    counts, sums = np.array([1.0, 5, 30, 7, 100]), np.array([1.0, 2, 9, 0, 41])
    leverages = counts / counts.sum()
    working_covariance = np.diag(leverages**1.25)
    projection = np.eye(5) - leverages[:, None]
    residual_covariance = projection @ working_covariance @ projection.T
    weights = np.diag(working_covariance) / np.diag(residual_covariance)
    eigenvalues = np.linalg.eigvalsh(residual_covariance * np.sqrt(np.outer(weights, weights)))

    count, degrees_of_freedom, covariance = compute_cluster_moments(counts, sums[:, None])
    assert count == 5
    assert degrees_of_freedom == pytest.approx(eigenvalues.sum() ** 2 / (eigenvalues**2).sum())
    assert covariance[0, 0] == pytest.approx(weights @ (projection @ sums / counts.sum()) ** 2)


def test_one_cluster_for_each_variant_decides_nothing(analyze_metric):
    store = np.arange(2).repeat(5_000)
    bought = np.arange(10_000) % 10 < 2 + 4 * store
    table = pl.DataFrame({"store": store, "variant": store, "bought": bought * 1})
    result = analyze_metric(table, "bought", cluster="store")
    assert result.verdict.status == "undecided"
    assert result["1"].prob_best < 0.7


@pytest.mark.parametrize("rate_sigma", [0, 0.3])
@pytest.mark.parametrize("cluster_count", [8, 40, 400])
def test_coverage_with_unequal_clusters(cluster_count, rate_sigma):
    coverage = adjustments.measure_cluster_coverage(cluster_count, 1, rate_sigma, runs=1_500)
    assert 0.93 <= coverage <= 0.98
