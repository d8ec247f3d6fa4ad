"""The promised accuracy, on seeded random cases. Expected values come from tests/oracle.py."""

import os

import numpy as np
import oracle
import pytest
from scipy import integrate, special, stats

import bayeslift as bl

CASE_COUNT = int(os.environ.get("ORACLE_CASES", "40"))


def draw_experiment(seed, max_variants=4):
    """From no trials to a billion, from no successes to all, and of very unequal sizes."""
    rng = np.random.default_rng(seed)
    count = rng.integers(2, max_variants + 1)
    sizes = rng.uniform(-0.5, 9, count) if rng.random() < 0.6 else np.full(count, rng.uniform(0, 9))
    trials = np.floor(10**sizes)
    rate = rng.choice([0, 1, rng.random(), 10 ** rng.uniform(-8, 0), 1 - 10 ** rng.uniform(-8, 0)])
    successes = rng.binomial(trials.astype(int), rate)
    shapes = [rng.choice([0.5, 1, 10 ** rng.uniform(-0.3, 4)]) for _ in range(2)]
    minimize = rng.random() < 0.3
    result = bl.compare(
        {
            str(i): bl.BinomialData(n, s)
            for i, (n, s) in enumerate(zip(trials, successes, strict=True))
        },
        prior=bl.BetaPrior(*shapes),
        lower_is_better=minimize,
    )
    rates = [
        oracle.BetaVariable(shapes[0] + s, shapes[1] + (n - s))
        for n, s in zip(trials, successes, strict=True)
    ]
    return list(result.values()), rates, minimize


def assert_matches_cdf(distribution, cdf):
    """Probabilities to 1e-7, and the ends of both intervals to 1e-4 of their width."""
    for value in [0, *distribution.quantile([0.01, 0.5, 0.9])]:
        assert distribution.cdf(value) == pytest.approx(cdf(value), abs=1e-7)

    low, high = distribution.interval(0.95)
    tolerance = 1e-4 * (high - low)
    assert cdf(low - tolerance) < 0.025 < cdf(low + tolerance)
    assert cdf(high - tolerance) < 0.975 < cdf(high + tolerance)

    low, high = distribution.hdi(0.95)
    tolerance = 1e-4 * (high - low)
    assert (
        cdf(high - tolerance) - cdf(low + tolerance)
        < 0.95
        < cdf(high + tolerance) - cdf(low - tolerance)
    )
    inside = [cdf(high + shift) - cdf(low + shift) for shift in (-2 * tolerance, 0, 2 * tolerance)]
    assert inside[1] >= max(inside) - 1e-8, "a window of this width holds more nearby"


@pytest.mark.parametrize("seed", range(3 * CASE_COUNT))
def test_ranking_matches_oracle(seed):
    variants, rates, minimize = draw_experiment(seed, max_variants=6)
    probabilities, losses = oracle.compute_ranking(rates, minimize)
    assert [variant.prob_best for variant in variants] == pytest.approx(probabilities, abs=1e-7)
    for variant, rate, loss in zip(variants, rates, losses, strict=True):
        assert variant.expected_loss == pytest.approx(loss, abs=1e-6 * rate.sd, rel=1e-8)
    beats = oracle.compute_ranking([rates[0], rates[-1]], minimize)[0][1]
    assert variants[-1].prob_beats_control == pytest.approx(beats, abs=1e-7)


@pytest.mark.parametrize("seed", range(CASE_COUNT))
def test_lift_matches_oracle(seed):
    variants, rates, _ = draw_experiment(10_000 + seed)
    assert_matches_cdf(
        variants[1].lift, lambda value: oracle.compute_change_cdf(rates[1], rates[:1], lift=value)
    )


@pytest.mark.parametrize("seed", range(CASE_COUNT))
def test_difference_matches_oracle(seed):
    variants, rates, _ = draw_experiment(20_000 + seed)
    assert_matches_cdf(
        variants[1].difference,
        lambda value: oracle.compute_change_cdf(rates[1], rates[:1], difference=value),
    )


@pytest.mark.parametrize("seed", range(CASE_COUNT))
def test_lift_over_rest_matches_oracle(seed):
    variants, rates, minimize = draw_experiment(30_000 + seed)
    assert_matches_cdf(
        variants[0].lift_over_rest,
        lambda value: oracle.compute_change_cdf(rates[0], rates[1:], lift=value, minimize=minimize),
    )


@pytest.mark.parametrize("rate_sd", [0, 0.002, 0.05])
def test_ranking_of_100_variants_matches_oracle(rate_sd):
    successes = np.rint(10_000 * (0.2 + rate_sd * np.random.default_rng(1).normal(size=100)))
    result = bl.compare({i: bl.BinomialData(10_000, s) for i, s in enumerate(successes)})
    rates = [oracle.BetaVariable(1 + s, 10_001 - s) for s in successes]
    probabilities, losses = oracle.compute_ranking(rates)
    assert [variant.prob_best for variant in result.values()] == pytest.approx(
        probabilities, abs=1e-7
    )
    assert [variant.expected_loss for variant in result.values()] == pytest.approx(
        losses, abs=1e-6 * 0.002
    )
    leader = int(probabilities.argmax())
    assert result[str(leader)].lift_over_rest.cdf(0) == pytest.approx(
        1 - probabilities[leader], abs=1e-7
    )


@pytest.mark.parametrize("seed", range(CASE_COUNT // 4))
def test_heavy_tailed_revenue_matches_oracle(seed):
    rng = np.random.default_rng(seed)
    visitors = rng.integers(40, 5_000, 2)
    buyers = rng.choice([0, 1, 2, 7, 30], 2)
    totals = buyers * rng.uniform(20, 80, 2)
    shape, cv = rng.uniform(1.2, 4), rng.choice([1, 3])
    result = bl.compare(
        {i: bl.RevenueData(visitors[i], buyers[i], totals[i]) for i in range(2)},
        prior=bl.RevenuePrior(bl.BetaPrior(1, 1), bl.GammaPrior(shape, 50)),
        order_cv=float(cv),
    )
    a, b = (
        oracle.RevenueVariable(1 + c, 1 + n - c, shape + c / cv**2, 50 + r / cv**2)
        for n, c, r in zip(visitors, buyers, totals, strict=True)
    )
    assert result["1"].prob_best == pytest.approx(
        1 - oracle.compute_revenue_lift_cdf(b, a, 0), abs=1e-7
    )
    losses = [variant.expected_loss for variant in result.values()]
    assert losses == pytest.approx(
        oracle.compute_revenue_losses(a, b), abs=2e-7 * max(a.mean, b.mean)
    )
    for prob in (0.025, 0.9):
        value = result["1"].lift.quantile(prob)
        assert oracle.compute_revenue_lift_cdf(b, a, value) == pytest.approx(prob, abs=1e-7)


@pytest.mark.parametrize(("count", "control_mean"), [(6, 9.0), (40, 1.6), (5_000, 2.0)])
def test_signed_means_match_student_t(count, control_mean):
    """Expected values: SciPy's t distribution under adaptive quadrature."""
    b = bl.compare({"A": bl.MeanData(count, control_mean, 4), "B": bl.MeanData(count, 1.9, 4)})["B"]
    first, second = (stats.t(count - 1, mean, 2 / np.sqrt(count)) for mean in (control_mean, 1.9))

    def integrate_over_control(function, start=0):
        return integrate.quad(lambda p: function(first.ppf(p)), start, 1, epsabs=1e-11, limit=200)[
            0
        ]

    assert b.prob_best == pytest.approx(integrate_over_control(second.sf), abs=1e-7)
    assert integrate_over_control(
        lambda x: second.cdf(x + b.difference.quantile(0.9))
    ) == pytest.approx(0.9, abs=1e-7)
    positive = first.cdf(0)
    below = integrate_over_control(
        lambda x: second.cdf(x * (1 + b.lift.quantile(0.2))), positive
    ) / (1 - positive)
    assert below == pytest.approx(0.2, abs=1e-7)


def test_lift_mean_matches_closed_form():
    """Expected values: E[1 / X] in closed form for a Beta, and by quadrature for a maximum."""
    result = bl.compare(
        {"A": bl.BinomialData(30, 0), "B": bl.BinomialData(40, 0), "C": bl.BinomialData(50, 5)}
    )
    assert result["C"].lift.mean == np.inf
    assert result["A"].against("C").lift.mean == pytest.approx(1 / 32 * 51 / 5 - 1)
    a, b = stats.beta(1, 31), stats.beta(1, 41)
    inverse = integrate.quad(lambda x: (a.pdf(x) * b.cdf(x) + b.pdf(x) * a.cdf(x)) / x, 0, 1)[0]
    assert result["C"].lift_over_rest.mean == pytest.approx(6 / 52 * inverse - 1, rel=1e-7)
    assert result["C"].difference.mean == pytest.approx(6 / 52 - 1 / 32)


def test_lift_prior_matches_dense_grid():
    """Expected values: the joint density of three log rates, summed on a 161^3 grid."""
    trials, successes = (2_000, 2_100, 1_000), (100, 130, 62)
    prior = bl.LiftPrior(scales=(0.1, 0.3), weights=(0.7, 0.3))
    result = bl.compare(
        dict(zip("ABC", map(bl.BinomialData, trials, successes), strict=True)), prior=prior
    )

    axis = np.linspace(np.log(0.03), np.log(0.11), 161)
    logs = np.array(np.meshgrid(axis, axis, axis, indexing="ij"))
    x = np.exp(logs)
    mass = np.prod(
        [stats.beta.pdf(x[i], s + 1, trials[i] - s + 1) * x[i] for i, s in enumerate(successes)], 0
    )
    for lift in logs[1:] - logs[0]:
        mass *= (
            0.7 * stats.norm.pdf(lift, 0, 0.1)
            + 0.3 * stats.norm.pdf(lift, 0, 0.3)
            + 1e-4 * stats.norm.pdf(lift)
        )
    mass /= mass.sum()
    best = logs == logs.max(0)

    for i, variant in enumerate(result.values()):
        assert variant.mean == pytest.approx((mass * x[i]).sum(), rel=1e-6)
        assert variant.posterior.mean == pytest.approx((mass * x[i]).sum(), rel=1e-6)
        assert variant.expected_loss == pytest.approx((mass * (x.max(0) - x[i])).sum(), abs=3e-6)
        assert variant.prob_best == pytest.approx((mass * best[i] / best.sum(0)).sum(), abs=3e-4)
        assert variant.lift_over_rest.cdf(0) == pytest.approx(1 - variant.prob_best, abs=1e-6)
    assert result["B"].lift.mean == pytest.approx((mass * (x[1] / x[0] - 1)).sum(), abs=1e-6)
    assert result["B"].difference.mean == pytest.approx((mass * (x[1] - x[0])).sum(), abs=1e-7)
    assert result["B"].against("C").lift.mean == pytest.approx(
        (mass * (x[1] / x[2] - 1)).sum(), abs=1e-6
    )


@pytest.mark.parametrize(("variant_count", "scale"), [(30, 0.02), (30, 0.5), (200, 0.03)])
def test_lift_prior_with_many_variants_matches_dense_grid(variant_count, scale):
    """Expected values: each log rate given the control's, summed on a grid of 1,201 log rates.

    Under a narrow prior the treatments determine the control, and under the wide one they do not.
    """
    successes = np.random.default_rng(3).binomial(4_000, 0.1, variant_count)
    data = {f"v{i}": bl.BinomialData(4_000, count) for i, count in enumerate(successes)}
    control, *treatments = bl.compare(data, prior=bl.LiftPrior((scale,), (1,))).values()

    log_rates = np.linspace(np.log(0.06), np.log(0.16), 1_201)
    rates, log_lifts = np.exp(log_rates), log_rates - log_rates[:, None]
    likelihoods = stats.beta.pdf(rates, successes[:, None] + 1, 4_001 - successes[:, None]) * rates
    prior = stats.norm.pdf(log_lifts, 0, scale) + 1e-4 * stats.norm.pdf(log_lifts)
    weights = special.softmax(np.log(likelihoods[0]) + np.log(likelihoods[1:] @ prior.T).sum(0))

    def compute_conditional_statistics(index):
        masses = likelihoods[1:] * prior[index]
        masses /= masses.sum(1, keepdims=True)
        cdfs = (masses.cumsum(1) - masses / 2).clip(1e-300)
        beats_control = (np.sign(log_lifts[index]) + 1) / 2
        maximum_masses = np.diff(masses.cumsum(1).prod(0) * (log_lifts[index] >= 0), prepend=0)
        return np.broadcast_arrays(
            cdfs[:, index].prod(),
            (masses * cdfs.prod(0) / cdfs) @ beats_control,
            masses @ beats_control,
            (maximum_masses - masses) @ rates,
            masses @ np.expm1(log_lifts[index]),
        )

    control_best, prob_best, prob_beats_control, losses, mean_lifts = sum(
        weights[index] * np.array(compute_conditional_statistics(index))
        for index in np.flatnonzero(weights > 1e-12)
    )
    assert control.prob_best == pytest.approx(control_best[0], abs=1e-4)
    assert [variant.prob_best for variant in treatments] == pytest.approx(prob_best, abs=1e-4)
    assert [variant.prob_beats_control for variant in treatments] == pytest.approx(
        prob_beats_control, abs=1e-4
    )
    assert [variant.expected_loss for variant in treatments] == pytest.approx(losses, abs=1e-5)
    assert [variant.lift.mean for variant in treatments] == pytest.approx(mean_lifts, abs=1e-6)
