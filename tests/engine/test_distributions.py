"""Every joint and distribution is lazy, can be pickled, and can be read from several threads."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

from bayeslift.numerics.families import Beta, InverseGamma, Product, StudentT
from bayeslift.numerics.interpolation import InterpolationTable
from bayeslift.posterior import (
    LiftPriorJoint,
    SampledJoint,
    build_distribution,
    build_independent_joint,
    build_masked_lift,
)
from bayeslift.priors import LiftPrior

ROWS = np.arange(6).reshape(2, 3)
RATES = Beta(np.array([40.0, 70, 55, 3, 8, 5]), np.array([600.0, 900, 700, 50, 60, 70]))
ORDERS = InverseGamma(np.full(6, 30.0), np.linspace(900, 1_500, 6))
# The second control may be negative, so its lifts are masked.
MEANS = StudentT(np.zeros(6), np.array([9.0, 10, 11, 0, 1, 2]), np.ones(6), np.full(6, 50.0))
PRIOR = LiftPrior.within("10%").mixture

JOINT_BUILDERS = {
    "conversion": lambda: build_independent_joint(RATES, ROWS, lower_is_better=False),
    "revenue": lambda: build_independent_joint(Product(RATES, ORDERS), ROWS, lower_is_better=True),
    "signed": lambda: build_independent_joint(MEANS, ROWS, lower_is_better=False),
    "lift prior": lambda: LiftPriorJoint(RATES, ROWS[0], PRIOR, False),
    "draws": lambda: SampledJoint(np.random.default_rng(0).normal(10, 1, (3, 2_000)), False),
}


def build_distributions(joint):
    return [
        joint.build_marginal(1),
        build_masked_lift(joint, 1, (0,)),
        build_masked_lift(joint, 1, (0, 2)),
        joint.build_difference(2, 0),
        build_distribution(PRIOR, np.zeros(2, dtype=int), log_lift=True),
    ]


def summarize_distribution(distribution):
    return [*distribution.spread(0.9), distribution.mean, distribution.cdf(0.05)]


@pytest.mark.parametrize("is_evaluated", [False, True])
@pytest.mark.parametrize("name", JOINT_BUILDERS)
def test_pickle_preserves_results(name, is_evaluated):
    joint = JOINT_BUILDERS[name]()
    distributions = build_distributions(joint)
    if is_evaluated:
        list(map(summarize_distribution, distributions))
    restored_joint, restored = pickle.loads(pickle.dumps((joint, distributions)))
    np.testing.assert_array_equal(restored_joint.ranking, joint.ranking)
    for actual, expected in zip(restored, distributions, strict=True):
        np.testing.assert_array_equal(
            summarize_distribution(actual), summarize_distribution(expected)
        )


@pytest.mark.parametrize("name", JOINT_BUILDERS)
def test_building_and_pickling_compute_no_table(name, monkeypatch):
    monkeypatch.setattr(InterpolationTable, "__init__", lambda *_: pytest.fail("built a table"))
    pickle.dumps(build_distributions(JOINT_BUILDERS[name]()))


@pytest.mark.parametrize("name", ["conversion", "lift prior"])
def test_concurrent_reads_equal_sequential_reads(name):
    probabilities = [0.5, 0.8, 0.95] * 40
    reference, shared = (JOINT_BUILDERS[name]().build_lift(1, (0,)) for _ in range(2))
    expected = [reference.spread(prob) for prob in probabilities]
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(6) as executor:
            actual = list(executor.map(shared.spread, probabilities))
    finally:
        sys.setswitchinterval(switch_interval)
    np.testing.assert_array_equal(actual, expected)


def test_sampled_densities_match_scipy_kde():
    """Expected values: `scipy.stats.gaussian_kde` on the same draws, without binning."""
    draws = np.random.default_rng(0).multivariate_normal([5, 9], [[1, 1.2], [1.2, 4]], 4_000).T
    joint, xs, ys = SampledJoint(draws, False), np.linspace(0, 10, 140), np.linspace(0, 18, 150)
    points = np.array(np.meshgrid(xs[::7], ys[::7]))
    expected = stats.gaussian_kde(draws)(points.reshape(2, -1)).reshape(points.shape[1:])
    actual = joint.compute_pair_density(0, 1, xs, ys)[::7, ::7]
    assert actual == pytest.approx(expected, abs=0.02 * expected.max())
    expected = stats.gaussian_kde(draws[0], 0.9 * 4_000**-0.2)(xs)
    assert joint.build_marginal(0).pdf(xs) == pytest.approx(expected, abs=0.01 * expected.max())


@pytest.mark.parametrize("name", ["conversion", "signed", "draws"])
def test_hdi_accepts_probability_for_each_element(name):
    joint = JOINT_BUILDERS[name]().select_batch(np.array([1, 0, 0]))
    lift, probabilities = build_masked_lift(joint, 1, (0,)), np.array([0.6, 0.9, 0.999])
    expected = [np.array(lift.hdi(prob))[:, index] for index, prob in enumerate(probabilities)]
    np.testing.assert_allclose(np.transpose(lift.hdi(probabilities)), expected, atol=1e-4)
