"""The textbook scenarios, at their expected counts: 100,000 visitors a variant, 94% HDIs."""

import pytest

import bayeslift as bl

WEAK_PRIOR, STRONG_PRIOR = bl.BetaPrior(100, 100), bl.BetaPrior(10_000, 10_000)
REVENUE_PRIOR = bl.RevenuePrior(bl.BetaPrior(5_000, 5_000), bl.GammaPrior(9_000, 900))


def compare_conversion(*rates, prior, visitors=100_000):
    data = (bl.BinomialData(visitors, round(visitors * rate)) for rate in rates)
    return bl.compare(dict(zip("ABC", data, strict=False)), prior=prior)


def compare_revenue(rate, order, prior=REVENUE_PRIOR):
    treatment = bl.RevenueData(100_000, round(100_000 * rate), 100_000 * rate * order)
    return bl.compare(
        {"A": bl.RevenueData(100_000, 10_000, 100_000), "B": treatment}, prior=prior, order_cv=1
    )


def contains_zero(distribution):
    low, high = distribution.hdi(0.94)
    return low < 0 < high


@pytest.mark.parametrize(("prior", "bound"), [(WEAK_PRIOR, 0.2), (STRONG_PRIOR, 0.02)])
def test_prior_alone(prior, bound):
    result = compare_conversion(0, 0, prior=prior, visitors=0)
    assert result["B"].lift.hdi(0.94) == pytest.approx((-bound, bound), rel=0.12)
    assert compare_conversion(0.2, 0.3, prior=prior).prior_lift("B").hdi() == pytest.approx(
        result["B"].lift.hdi()
    )
    assert result.verdict.status == "undecided"


@pytest.mark.parametrize("prior", [WEAK_PRIOR, STRONG_PRIOR])
def test_hdi_rule_separates_no_effect_from_a_real_effect(prior):
    assert contains_zero(compare_conversion(0.23, 0.23, prior=prior)["B"].lift)
    result = compare_conversion(0.21, 0.23, prior=prior)
    assert result.apply(bl.HDIRule()).variant == "B"
    assert [check.status for check in result.checks if check.name == "prior"] == ["warn"]


def test_strong_prior_understates_the_lift():
    assert (
        compare_conversion(0.21, 0.23, prior=STRONG_PRIOR)["B"].lift.hdi(0.94).high
        < 0.23 / 0.21 - 1
    )


def test_three_variants():
    result = compare_conversion(0.21, 0.23, 0.228, prior=bl.BetaPrior(5_000, 5_000))
    assert [round(100 * result[name].lift.median) for name in "BC"] == [8, 7]
    assert result["A"].lift_over_rest.hdi(0.94).high < 0
    assert contains_zero(result["B"].lift_over_rest)
    assert contains_zero(result["C"].lift_over_rest)


def test_revenue_with_no_effect():
    assert contains_zero(compare_revenue(0.1, 10)["B"].lift)


def test_fewer_larger_orders():
    result = compare_revenue(0.08, 12.5, prior=None)
    assert result.buyers["B"].lift.hdi(0.94).high < 0 < result.order_value["B"].lift.hdi(0.94).low
    assert result.order_value["A"].lift_over_rest.hdi(0.94).high < 0
    assert contains_zero(result["B"].lift)


def test_inverted_order_prior_biases_the_lift_and_warns():
    result = compare_revenue(0.08, 12.5)
    assert result["B"].lift.hdi() == pytest.approx((-0.060, -0.002), abs=5e-4)
    assert any(
        check.status == "warn" and "average about 0.100" in check.message for check in result.checks
    )
    assert result.verdict.status == "undecided"


def test_more_larger_orders():
    assert compare_revenue(0.11, 10.5)["B"].lift.hdi(0.94).low > 0


def test_loss_rule_chooses_b_weeks_before_the_z_test_rejects():
    options = {
        "baseline": "7.5%",
        "lift": "2%",
        "daily": 10_000,
        "days": 60,
        "min_days": 1,
        "runs": 500,
    }
    loss = bl.plan(**options, rule=bl.ExpectedLossRule("0.0001abs")).until_safe
    z_test = bl.plan(**options, rule=bl.ZTestRule()).until_winner
    assert loss.days_to_decide(0.5) + 14 <= z_test.days_to_decide(0.5) <= 60
    assert loss.loss.value < 0.2 * 0.02  # so B is chosen four times in five
