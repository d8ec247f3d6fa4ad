"""Invariants of the comparison, over the whole range of inputs. Any NumPy warning is an error."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate

import bayeslift as bl

sizes = st.one_of(st.integers(0, 40), st.integers(0, 10**4), st.integers(0, 10**9))
shapes = st.one_of(st.sampled_from([0.5, 1]), st.floats(0.5, 1e4))


@st.composite
def conversions(draw):
    trials = draw(sizes)
    return bl.BinomialData(trials, draw(st.one_of(st.just(trials), st.integers(0, trials))))


@st.composite
def revenues(draw, measured):
    counts = draw(conversions())
    buyers, price = counts.successes, draw(st.floats(0.01, 1e6))
    squares = buyers * price**2 * min(draw(st.sampled_from([1, 1.1, 2, 30])), max(buyers, 1))
    return bl.RevenueData(counts.trials, buyers, buyers * price, squares if measured else None)


means = st.builds(
    bl.MeanData,
    sizes,
    st.floats(-1e6, 1e6).map(lambda x: round(x, 6)),
    st.sampled_from([0, 1e-4, 1, 1e8]),
)
counts = st.builds(
    lambda n, element, v: bl.CountData(n, round(n * element), v),
    sizes,
    st.floats(0, 50),
    st.sampled_from([0, 0.1, 40]),
)
kinds = [conversions(), revenues(True), revenues(False), means, counts]
experiments = st.one_of(*(st.lists(kind, min_size=2, max_size=4) for kind in kinds))


def name_variants(data):
    return dict(zip("ABCD", data, strict=False))


@given(experiments, st.booleans())
def test_ranking_is_normalized_and_finite(data, lower_is_better):
    result = bl.compare(name_variants(data), lower_is_better=lower_is_better, max_loss="1%")
    assert sum(element.prob_best for element in result.values()) == pytest.approx(1, abs=1e-9)
    for variant in result.values():
        assert 0 <= variant.prob_best <= 1
        assert 0 <= variant.expected_loss < np.inf
        for distribution in (variant.lift, variant.difference, variant.posterior):
            if distribution:
                low, high = distribution.hdi()
                assert np.isfinite([low, high]).all()
                assert low <= distribution.median <= high
    assert "nan" not in repr(result).lower()


@given(experiments, st.randoms())
def test_ranking_is_invariant_to_variant_order(data, random):
    variants = name_variants(data)
    shuffled = dict(random.sample(list(variants.items()), len(variants)))
    first, second = bl.compare(variants), bl.compare(shuffled, control="A")
    for name in variants:
        assert second[name].prob_best == pytest.approx(first[name].prob_best, abs=1e-8)
        assert second[name].prob_beats_control == pytest.approx(
            first[name].prob_beats_control, abs=1e-8
        )
    assert second.verdict.status == first.verdict.status


@given(st.lists(revenues(True), min_size=2, max_size=3), st.sampled_from([1e-3, 7.3, 1e5]))
def test_ranking_is_invariant_to_currency(data, rate):
    converted = [
        bl.RevenueData(d.visitors, d.purchased, d.total_revenue * rate, d.sum_of_squares * rate**2)
        for d in data
    ]
    first, second = bl.compare(name_variants(data)), bl.compare(name_variants(converted))
    sd = max(np.diff(element.interval(0.68))[0] / 2 for element in first.values())
    for name in first:
        assert second[name].prob_best == pytest.approx(first[name].prob_best, abs=1e-6)
        # The promise on losses is 1e-6 of the posterior sd.
        assert second[name].relative_loss == pytest.approx(
            first[name].relative_loss, rel=1e-7, abs=1e-6 * sd / first["A"].mean
        )
    assert second.verdict.status == first.verdict.status


@given(st.lists(st.tuples(conversions(), conversions()), min_size=1, max_size=5), shapes, shapes)
def test_batch_equals_single_experiments(pairs, alpha, beta):
    def stack_data(column):
        return bl.BinomialData(
            [element.trials for element in column], [element.successes for element in column]
        )

    prior = bl.BetaPrior(alpha, beta)
    batch = bl.compare(name_variants(map(stack_data, zip(*pairs, strict=True))), prior=prior)
    low, high = batch["B"].lift.hdi()
    for i, pair in enumerate(pairs):
        single = bl.compare(name_variants(pair), prior=prior)
        assert batch["B"].prob_best[i] == pytest.approx(single["B"].prob_best, abs=1e-9)
        assert batch["B"].expected_loss[i] == pytest.approx(
            single["B"].expected_loss, rel=1e-7, abs=1e-10
        )
        assert (low[i], high[i]) == pytest.approx(
            single["B"].lift.hdi(), abs=1e-5 * (high[i] - low[i])
        )
        assert batch.verdict.status[i] == single.verdict.status


@given(conversions(), conversions())
def test_lower_is_better_equals_counting_failures(first, second):
    failures = [
        bl.BinomialData(element.trials, element.trials - element.successes)
        for element in (first, second)
    ]
    lower, mirror = (
        bl.compare(name_variants([first, second]), lower_is_better=True),
        bl.compare(name_variants(failures)),
    )
    assert lower["B"].prob_beats_control == pytest.approx(mirror["B"].prob_beats_control, abs=1e-8)
    assert lower["B"].expected_loss == pytest.approx(mirror["B"].expected_loss, rel=1e-6, abs=1e-9)


@given(
    st.integers(5, 5_000),
    st.floats(0, 1),
    st.floats(0, 1),
    st.sampled_from([0.8, 0.95, 0.999]),
    st.one_of(st.none(), shapes),
)
def test_winner_interval_excludes_zero(trials, first, second, prob, weight):
    data = [bl.BinomialData(trials, round(trials * share**4)) for share in (first, second)]
    result = bl.compare(
        name_variants(data),
        interval_prob=prob,
        prior=weight and bl.BetaPrior(weight, weight),
        planned_visitors=2 * trials,
    )
    low, high = result["B"].lift.hdi(prob)
    assert result.verdict.status != "winner" or (
        low > 0 if result.verdict.variant == "B" else high < 0
    )


@given(conversions(), conversions(), st.sampled_from([0.5, 0.94, 0.99]))
def test_hdi_rule_agrees_with_hdi(first, second, prob):
    result = bl.compare(name_variants([first, second]))
    low, high = result["B"].lift.hdi(prob)
    assert result.apply(bl.HDIRule(prob)).variant == ("B" if low > 0 else "A" if high < 0 else None)


@settings(max_examples=10)
@given(st.randoms(), st.integers(0, 99))
def test_history_is_invariant_to_row_order_and_split_rows(random, seed):
    daily = bl.simulate(baseline="10%", lift="20%", daily=600, days=9, shape="daily", seed=seed)
    half = daily.with_columns(pl.col("visitors", "conversions") // 2)
    remainder = daily.with_columns(
        pl.col("visitors", "conversions") - pl.col("visitors", "conversions") // 2
    )
    split = pl.concat([half, remainder]).sample(fraction=1, shuffle=True, seed=random.randrange(99))
    first, second = (
        bl.analyze(
            table, variant="variant", visitors="visitors", time="date", metrics="conversions"
        )
        for table in (daily, split)
    )
    assert second.history.to_frame().equals(first.history.to_frame())


def test_results_are_deterministic():
    def compute_statistics():
        b = bl.compare({"A": bl.RevenueData(900, 40, 2_000), "B": bl.RevenueData(950, 55, 2_300)})[
            "B"
        ]
        return b.prob_best, b.expected_loss, b.lift.hdi(), b.lift.draws(3, seed=1).tolist()

    assert compute_statistics() == compute_statistics()


def test_distribution_methods_are_consistent():
    lift = bl.compare({"A": bl.BinomialData(200, 20), "B": bl.BinomialData(210, 31)})["B"].lift
    assert integrate.quad(lift.pdf, -0.2, 0.9)[0] == pytest.approx(
        lift.cdf(0.9) - lift.cdf(-0.2), abs=1e-8
    )
    assert lift.cdf(lift.quantile([0.001, 0.3, 0.999])) == pytest.approx(
        [0.001, 0.3, 0.999], abs=1e-9
    )
    assert lift.pdf(lift.hdi().low) == pytest.approx(lift.pdf(lift.hdi().high), rel=1e-4)
    assert lift.cdf([-np.inf, -1, np.inf]).tolist() == [0, 0, 1]
    draws = lift.draws(100_000, seed=5)
    assert draws.mean() == pytest.approx(lift.mean, abs=4 * draws.std() / np.sqrt(len(draws)))


def test_batch_keeps_shape_across_chunks():
    successes = np.random.default_rng(0).binomial(1_000, 0.1, (3, 700))
    result = bl.compare({"A": bl.BinomialData(1_000, 100), "B": bl.BinomialData(1_000, successes)})
    b, last = (
        result["B"],
        bl.compare(
            {"A": bl.BinomialData(1_000, 100), "B": bl.BinomialData(1_000, successes[2, -1])}
        ),
    )
    statistics = [
        b.mean,
        b.prob_best,
        b.lift.median,
        b.lift.hdi().low,
        b.lift.cdf(0),
        result.verdict.status,
        result.checks[0].status,
    ]
    assert {element.shape for element in statistics} == {(3, 700)}
    assert b.lift.draws(2).shape == (2, 3, 700)
    assert b.lift.interval().high[2, -1] == pytest.approx(last["B"].lift.interval().high)


def test_batch_error_names_invalid_index():
    with pytest.raises(bl.InputError, match=r"'B'.*11 successes in 10 trials at index 1, 0"):
        bl.compare({"A": bl.BinomialData(10, 1), "B": bl.BinomialData(10, [[1, 2], [11, 3]])})


def test_empty_batch_is_rejected():
    with pytest.raises(bl.InputError, match="empty"):
        bl.compare({"A": bl.BinomialData([], []), "B": bl.BinomialData([], [])})
