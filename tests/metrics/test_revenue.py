import numpy as np
import pytest

import bayeslift as bl


def get_lift_width(result):
    return np.diff(result["B"].lift.interval())[0]


def compare_revenue(control, treatment, **options):
    return bl.compare({"A": bl.RevenueData(*control), "B": bl.RevenueData(*treatment)}, **options)


def test_unknown_spread_is_assumed_and_noted():
    totals = (20_000, 600, 36_000), (20_000, 660, 41_000)
    assumed, exponential = compare_revenue(*totals), compare_revenue(*totals, order_cv=1)
    assert get_lift_width(assumed) == get_lift_width(compare_revenue(*totals, order_cv=3))
    assert get_lift_width(assumed) > 2 * get_lift_width(exponential)
    assert "3 times" in assumed.notes[0]
    assert "sum of squared" in assumed.notes[0]
    assert exponential.notes == ()


def test_measured_spread_matches_the_delta_method():
    """Expected value: 1.96 standard errors of the log ratio, from NumPy on the raw values."""
    rng = np.random.default_rng(0)
    values = rng.lognormal(3, 1, (2, 400_000)) * (rng.random((2, 400_000)) < 0.1)
    result = compare_revenue(*((len(x), np.count_nonzero(x), x.sum(), x @ x) for x in values))
    standard_error = np.sqrt((values.var(1) / values.mean(1) ** 2).sum() / 400_000)
    log_width = np.diff(np.log1p(result["B"].lift.interval()))[0]
    assert log_width == pytest.approx(2 * 1.96 * standard_error, rel=0.01)


@pytest.mark.parametrize("options", [{}, {"order_cv": 0}])
def test_single_price_equals_conversion(options):
    totals = ((9_000, buyers, buyers * 25, buyers * 625) for buyers in (400, 450))
    result = compare_revenue(*totals, **options)
    assert result["B"].prob_best == pytest.approx(result.buyers["B"].prob_best, abs=1e-4)


def test_two_equal_orders_are_not_taken_for_a_single_price():
    result = compare_revenue((50, 2, 20, 200), (50, 2, 30, 450))
    assert result.order_value["B"].prob_best < 0.7


@pytest.mark.parametrize("control", [(500, 0, 0, 0), (500, 1, 40, 1_600), (0, 0, 0, 0)])
def test_few_buyers_give_finite_figures(control):
    result = compare_revenue(control, (500, 6, 300, 20_000))
    figures = [(variant.mean, variant.expected_loss) for variant in result.values()]
    assert np.isfinite(figures).all()
    assert result["B"].prob_best > 0.8 if control[0] else result["B"].prob_best < 0.2
    assert result.verdict.variant is None


@pytest.mark.parametrize("buyer_count", [0, 1, 3, 10])
@pytest.mark.parametrize("has_squares", [False, True])
def test_treatment_wins_against_a_control_with_few_buyers(buyer_count, has_squares):
    control = 10_000, buyer_count, 40 * buyer_count, 1_600 * buyer_count if has_squares else None
    result = compare_revenue(control, (10_000, 400, 16_000, 1.3e6 if has_squares else None))
    assert (result.verdict.status, result.verdict.variant) == ("winner", "B")
    assert result["B"].lift.interval().low > 0


def test_nonexistent_mean_is_infinite():
    result = compare_revenue((500, 0, 0), (500, 6, 300), prior=bl.GammaPrior(1, 10), order_cv=1)
    assert result["A"].mean == result["B"].expected_loss == np.inf
    assert np.isfinite(result["A"].expected_loss)
    assert result.to_dict()["metrics"][0]["variants"][0]["mean"] is None
    assert "unbounded" in repr(result)


def test_priors_by_variant():
    priors = {"B": bl.BetaPrior(1, 9), "A": bl.BetaPrior(3, 7)}
    result = bl.compare({"A": bl.BinomialData(10, 1), "B": bl.BinomialData(10, 3)}, prior=priors)
    assert result["A"].mean == result["B"].mean == 4 / 20
    assert result["B"].prob_best == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("totals", "message"),
    [
        ((10, 11, 50), "buyers cannot exceed visitors"),
        ((10, 0, 50), "0 without"),
        ((10, 2, -5), "above 0"),
        ((10, 2, np.nan), "finite"),
        ((10, 2, 50, 25), "sum_of_squares must add up"),
        ((10, 2, 50, 1_300), "for every variant or for none"),
    ],
)
def test_impossible_totals_are_rejected(totals, message):
    with pytest.raises(bl.InputError, match=message):
        compare_revenue((10, 2, 50), totals)
