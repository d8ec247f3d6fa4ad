import importlib.util
import sys

import numpy as np
import pytest
from scipy import stats

import bayeslift as bl


def test_from_draws_keeps_correlation():
    """Expected values: SciPy's Normal, for the difference of two correlated Normals."""
    rng = np.random.default_rng(0)
    common_term = rng.normal(10, 1, 200_000)
    result = bl.from_draws({"A": common_term, "B": common_term + rng.normal(0.2, 0.1, 200_000)})
    treatment, difference = result["B"], stats.norm(0.2, 0.1)
    assert (
        treatment.prob_best
        == treatment.prob_beats_control
        == pytest.approx(difference.sf(0), abs=0.002)
    )
    assert treatment.expected_loss == pytest.approx(difference.expect(lambda x: -x, ub=0), rel=0.05)
    assert treatment.difference.hdi() == pytest.approx(difference.interval(0.95), abs=0.005)
    assert treatment.difference.pdf(0.25) == pytest.approx(difference.pdf(0.25), rel=0.03)
    assert (
        result.apply(bl.HDIRule(0.9)).variant
        == result.apply(bl.ExpectedLossRule("0.25%")).variant
        == "B"
    )
    assert result.apply(bl.HDIRule(0.99)).variant is None
    assert "200,000 draws" in result.to_html()
    assert len(bl.plots.joint(result)) == 3


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        ({"A": [1] * 200, "B": [1] * 199}, "same number"),
        ({"A": [1] * 200, "B": [np.nan] * 200}, "finite"),
    ],
)
def test_invalid_draws_are_rejected(draws, message):
    with pytest.raises(bl.InputError, match=message):
        bl.from_draws(draws)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("data", "prior"),
    [
        (
            [bl.BinomialData(1_000, 100), bl.BinomialData(1_100, 128), bl.BinomialData(900, 99)],
            bl.BetaPrior(20, 80),
        ),
        (
            [bl.RevenueData(2_000, 90, 5_000, 700_000), bl.RevenueData(2_000, 110, 6_100, 950_000)],
            None,
        ),
    ],
)
def test_nuts_on_the_exported_model_matches_the_exact_engine(require_dependency, data, prior):
    require_dependency(importlib.util.find_spec("pymc"), "PyMC")
    import pymc as pm

    exact = bl.compare(dict(zip("ABC", data, strict=False)), prior=prior)
    with bl.to_pymc(exact):
        sampled = bl.from_draws(
            pm.sample(4_000, chains=2, cores=1, random_seed=1, progressbar=False)
        )
    assert sampled.variants == exact.variants
    for name in exact:
        assert sampled[name].mean == pytest.approx(exact[name].mean, rel=0.01)
        assert sampled[name].prob_best == pytest.approx(exact[name].prob_best, abs=0.025)
        assert sampled[name].expected_loss == pytest.approx(exact[name].expected_loss, rel=0.12)
    width = np.diff(exact["B"].lift.interval())[0]
    assert sampled["B"].lift.interval() == pytest.approx(
        exact["B"].lift.interval(), abs=0.04 * width
    )


def test_missing_pymc_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymc", None)
    with pytest.raises(bl.InputError, match=r"pip install .*\[pymc\]"):
        bl.to_pymc(bl.compare({"A": bl.BinomialData(9, 1), "B": bl.BinomialData(9, 2)}))
