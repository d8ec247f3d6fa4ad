import pickle
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from scipy import stats

import bayeslift as bl
from bayeslift.aggregates import Moments, MomentsRequest
from bayeslift.metrics import Estimate, Posterior, VariantData, get_kind, is_kind_name, registry
from bayeslift.numerics.families import InverseGamma, Reciprocal


class PoissonKind(bl.MetricKind):
    """Counts without overdispersion, under a Gamma(1, 1) prior on their rate."""

    name = "poisson"

    def request_aggregates(self, spec):
        return MomentsRequest(is_integer=True, is_additive=True)

    def validate_aggregates(self, aggregates, spec):
        """Accept totals without a variance."""

    def estimate_parameter(self, moments, settings):
        return Estimate(moments.unit_count, moments.mean, moments.mean * settings.variance_factor)

    def fit_posterior(self, moments, estimate, settings):
        shape, rate = (
            1 + (values / settings.variance_factor).ravel()
            for values in (moments.total, moments.unit_count)
        )
        return Posterior(Reciprocal(InverseGamma(shape, rate)), ["Counts are Poisson."])


@dataclass(frozen=True)
class PoissonData(VariantData):
    users: int
    total: int
    kind = "poisson"

    def compute_moments(self):
        users, total = np.float64(self.users), np.float64(self.total)
        return Moments(users, users, total, None)


@pytest.fixture
def poisson_kind(monkeypatch):
    monkeypatch.setattr(registry, "_kinds", {})
    bl.register_kind(PoissonKind())


@pytest.mark.usefixtures("poisson_kind")
def test_registered_kind_works_in_compare_and_analyze():
    """Expected values: SciPy's Gamma, and its Beta for the comparison of two Gammas."""
    rng = np.random.default_rng(0)
    variant = np.array(["control", "new"] * 1_000)
    calls = rng.poisson(np.where(variant == "new", 2.1, 2))
    table = pl.DataFrame({"variant": variant, "calls": calls, "day": np.arange(2_000) // 200 + 1})
    control_total, new_total = calls[::2].sum(), calls[1::2].sum()

    compared = bl.compare(
        {"control": PoissonData(1_000, control_total), "new": PoissonData(1_000, new_total)}
    )
    analysis = bl.analyze(table, variant="variant", time="day", metrics="calls:poisson")
    expected_interval = stats.gamma(1 + new_total, scale=1 / 1_001).interval(0.95)
    expected_probability = stats.beta(1 + new_total, 1 + control_total).sf(0.5)
    for result in (compared, analysis["calls"], pickle.loads(pickle.dumps(compared))):
        assert result.kind == "poisson"
        assert result["new"].interval() == pytest.approx(expected_interval, rel=1e-6)
        assert result["new"].prob_best == pytest.approx(expected_probability, abs=1e-6)
    assert len(analysis.to_dict()["metrics"][0]["timeline"]) == 10
    assert "Counts are Poisson." in analysis.to_html()


@pytest.mark.usefixtures("poisson_kind")
def test_query_enforces_the_request_of_a_registered_kind():
    table = pl.DataFrame({"variant": ["control", "new"] * 50, "calls": [1.5, 2] * 50})
    with pytest.raises(bl.InputError, match="calls"):
        bl.analyze(table, variant="variant", metrics="calls:poisson")


@pytest.mark.parametrize("name", ["mean", "p95", "Not A Name", None])
def test_reserved_or_invalid_name_is_rejected(name):
    kind = PoissonKind()
    kind.name = name
    with pytest.raises(bl.InputError, match="register_kind"):
        bl.register_kind(kind)


def test_unknown_kind_suggests_the_nearest():
    assert not is_kind_name("revenu")
    with pytest.raises(bl.InputError, match="Did you mean 'revenue'"):
        get_kind("revenu")


def test_registry_imports_no_numerical_library():
    code = (
        "import sys; from bayeslift.metrics import get_kind_names, is_kind_name; "
        "print(is_kind_name('p99.9'), 'ratio' in get_kind_names(), 'numpy' in sys.modules)"
    )
    output = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert output.stdout.split() == ["True", "True", "False"]
