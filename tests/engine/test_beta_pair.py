"""The series for pairs of Beta variables, over their whole domain and at its boundary."""

import numpy as np
import oracle
import pytest
from scipy import stats

import bayeslift as bl
from bayeslift.numerics.beta_pair import compare_beta_pair
from bayeslift.numerics.fourier import GammaProduct, summarize_logarithm


@pytest.mark.parametrize("max_log_count", [0.5, 2, 4])
def test_prob_greater_matches_scipy_hypergeometric(max_log_count):
    a, b, c, d = parameters = np.floor(
        10 ** np.random.default_rng(0).uniform(0, max_log_count, (4, 500))
    )
    expected = stats.hypergeom.sf(a - 1, a + b + c + d - 2, a + c - 1, a + b - 1)
    actual = compare_beta_pair(parameters, np.inf)[0]
    assert actual == pytest.approx(expected, abs=1e-9)
    assert ((actual >= 0) & (actual <= 1)).all()


@pytest.mark.parametrize(
    "parameters",
    [
        (1, 1, 1, 1),
        (1, 900, 40, 800),
        (30, 2, 9, 1),
        (5, 1e9, 9, 1e9),
        (200.5, 1e5, 4e4, 1.3e7),
        (4e8 + 0.5, 6e8, 4e8 + 3e4, 6e8),
    ],
)
def test_losses_match_oracle(parameters):
    variables = [oracle.BetaVariable(*parameters[:2]), oracle.BetaVariable(*parameters[2:])]
    losses = compare_beta_pair(np.array(parameters, dtype=float), np.inf)[1:]
    assert losses == pytest.approx(oracle.compute_ranking(variables)[1], abs=1e-7 * variables[0].sd)


@pytest.mark.parametrize("parameters", [(1.5, 2, 3, 4), (1e6, 150.5, 1e6, 1e6), (5, 1e11, 5, 1e11)])
def test_series_declines_outside_its_domain(parameters):
    assert compare_beta_pair(np.array(parameters, dtype=float), 1_000) is None


@pytest.mark.parametrize("prob", [0.5, 0.95, 0.99])
@pytest.mark.parametrize(
    "parameters",
    [
        (8, 900, 8, 900),
        (8, 5e3, 4e4, 1e6),
        (12, 14, 30, 10),
        (200, 200, 200, 1e4),
        (9e5, 90, 8e5, 70),
    ],
)
def test_fourier_hdi_matches_oracle(parameters, prob):
    control, treatment = oracle.BetaVariable(*parameters[:2]), oracle.BetaVariable(*parameters[2:])
    a, b, c, d = map(float, parameters)
    ratio = GammaProduct.from_beta(c, d).multiply(GammaProduct.from_beta(a, b).invert())
    median, low, high = np.expm1(summarize_logarithm(ratio, prob))

    def compute_cdf(lift):
        return oracle.compute_change_cdf(treatment, [control], lift=lift)

    assert compute_cdf(median) == pytest.approx(0.5, abs=1e-7)
    shift = 1e-4 * (high - low)
    left, mass, right = (compute_cdf(high + x) - compute_cdf(low + x) for x in (-shift, 0, shift))
    assert mass == pytest.approx(prob, abs=1e-7)
    assert mass > max(left, right)


@pytest.mark.parametrize("prob", [0.3, 0.95, 0.999])
def test_batch_combines_series_and_quadrature(prob):
    """Expected values: the CDF, which is always computed by quadrature."""
    successes = np.random.default_rng(0).integers(0, 31, (2, 220))
    lift = bl.compare({i: bl.BinomialData(30, row) for i, row in enumerate(successes)})["1"].lift
    median, low, high = lift.spread(prob)
    assert lift.cdf(median) == pytest.approx(0.5, abs=1e-7)
    assert lift.cdf(high) - lift.cdf(low) == pytest.approx(prob, abs=1e-5)


def test_fourier_tail_matches_scipy_hypergeometric():
    rng = np.random.default_rng(0)
    a, b, d = np.floor(400 * 10 ** rng.uniform(0, 1.5, (3, 400)))
    c = np.floor(a * d / b * np.exp(rng.uniform(-0.5, 0.5, 400))).clip(200)
    expected = stats.hypergeom.sf(a - 1, a + b + c + d - 2, a + c - 1, a + b - 1)
    actual = compare_beta_pair(np.array([a, b, c, d]), max_term_count=0)[0]
    assert actual == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("prob", [0.5, 0.95, 0.99])
@pytest.mark.parametrize("kind", ["revenue", "count"])
def test_fourier_hdi_of_other_families_matches_quadrature(kind, prob):
    """Expected values: the CDF and the density, which are always computed by quadrature."""
    rng = np.random.default_rng(0)
    events = np.floor(10 ** rng.uniform(0.5, 7, (2, 150)))
    visitors = np.ceil(events * 10 ** rng.uniform(0.01, 3, events.shape))
    totals = events * 10 ** rng.uniform(-2, 4, events.shape)
    if kind == "revenue":
        result = bl.compare(
            dict(enumerate(map(bl.RevenueData, visitors, events, totals))), order_cv=1
        )
    else:
        result = bl.compare(
            dict(enumerate(map(bl.CountData, visitors, events, 1.5 * events / visitors)))
        )
    lift = result["1"].lift
    median, low, high = lift.spread(prob)
    assert lift.cdf(median) == pytest.approx(0.5, abs=1e-7)
    assert lift.cdf(high) - lift.cdf(low) == pytest.approx(prob, abs=1e-5)
    is_interior = low > -0.9999  # otherwise the HDI starts where the support does
    assert is_interior.sum() > 100
    assert lift.pdf(low)[is_interior] == pytest.approx(lift.pdf(high)[is_interior], rel=1e-3)
