"""The work that a difference or a lift takes on extreme inputs, counted instead of timed."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayeslift as bl
from bayeslift.numerics.panels import Panels

MAX_NODE_COUNT = 2_000_000  # about 0.15 seconds


@pytest.mark.parametrize("quantity", ["difference", "lift"])
@pytest.mark.parametrize(
    "variants",
    [
        (bl.RevenueData(6, 0, 0), bl.RevenueData(2, 1, 0.6)),
        (bl.RevenueData(3, 0, 0), bl.RevenueData(6, 0, 0)),
        (bl.RevenueData(219, 1, 0.06), bl.RevenueData(1, 1, 3e7)),
        (bl.MeanData(2, 8.8e11, 0.002), bl.MeanData(2, 7.5e10, 0.06)),
        (bl.MeanData(2, 6.3e11, 0.02), bl.MeanData(6, 0.2, 0.0002)),
        (bl.BinomialData(1, 1), bl.BinomialData(10**9, 0)),
    ],
)
def test_quadrature_work_is_bounded(variants, quantity, monkeypatch):
    node_counts, map_points = [], Panels.map_points

    def count_nodes(panels, points):
        node_counts.append(len(panels.rows) * len(points))
        return map_points(panels, points)

    monkeypatch.setattr(Panels, "map_points", count_nodes)
    median, low, high = getattr(bl.compare(dict(enumerate(variants)))["1"], quantity).spread()
    assert low <= median <= high
    assert 0 < sum(node_counts) < MAX_NODE_COUNT


def test_heavy_tailed_revenue_difference_matches_quadrature():
    """Expected values: each revenue's own CDF and density, under SciPy's adaptive quadrature."""
    control, treatment = bl.compare(
        {"A": bl.RevenueData(6, 0, 0), "B": bl.RevenueData(2, 1, 0.6)}
    ).values()

    def compute_cdf(difference):
        def integrand(logs):
            values = np.exp(logs)
            density = control.posterior.pdf(values) * values
            return density * treatment.posterior.cdf(values + difference)

        logs = np.linspace(-25, 15, 200_001)
        return integrate.simpson(integrand(logs), x=logs)

    for difference in (-5, -0.3, 0, 0.01, 0.4, 30):
        assert treatment.difference.cdf(difference) == pytest.approx(
            compute_cdf(difference), abs=2e-8
        )


def test_difference_of_distant_means_matches_student_t():
    """Expected values: SciPy's t distribution. The other variant's spread is negligible."""
    result = bl.compare({"A": bl.MeanData(10**12, 1, 2), "B": bl.MeanData(8, 1e9, 2)})
    expected = stats.t(7, 1e9 - 1, 0.5).interval(0.95)
    assert result["B"].difference.hdi() == pytest.approx(expected, abs=1e-4)


def test_interval_after_spread_needs_no_quadrature(monkeypatch):
    """Expected values: the quantiles of the same distribution."""
    buyers = np.arange(20)
    data = {"A": bl.RevenueData(50, buyers, 9.0 * buyers), "B": bl.RevenueData(50, 4, 30)}
    difference = bl.compare(data)["B"].difference
    expected = bl.compare(data)["B"].difference.quantile([[0.05], [0.95]])
    difference.spread(0.9)
    monkeypatch.delattr(Panels, "map_points")
    np.testing.assert_allclose(difference.interval(0.9), expected, atol=1e-8)
