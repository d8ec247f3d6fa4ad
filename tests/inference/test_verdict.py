"""What each verdict on totals decides and says."""

import pickle

import numpy as np
import pytest
from inference.daily_tables import analyze_totals, compare_counts, make_daily_totals
from scipy import integrate, stats

import bayeslift as bl

UNDECIDED = ("keep_running", "insufficient_evidence", "undecided", None)


@pytest.mark.parametrize(
    ("successes", "options", "decision", "reason", "status", "variant"),
    [
        ((5_000, 5_600), {}, "ship", "winner", "winner", "B"),
        ((5_600, 5_000), {}, "keep_control", "winner", "winner", "A"),
        ((5_600, 5_000), {"lower_is_better": True}, "ship", "winner", "winner", "B"),
        ((5_000, 5_230), {}, *UNDECIDED),
        ((5_000, 5_110), {"max_loss": "0.25%"}, "ship", "safe", "safe", "B"),
        ((5_110, 5_000), {"max_loss": "0.25%"}, "keep_control", "safe", "safe", "A"),
        ((5_000, 5_600), {"split": "60,40"}, "invalid", "failed_check", "invalid", None),
        ((5_000, 4_990), {"non_inferiority": "8%"}, "ship", "non_inferior", "safe", "B"),
        ((5_000, 4_990), {"non_inferiority": "0.4pp"}, "ship", "non_inferior", "safe", "B"),
        ((5_000, 4_990), {"non_inferiority": "2%"}, *UNDECIDED),
        ((5_000, 4_600), {"non_inferiority": "20%"}, "ship", "non_inferior", "safe", "B"),
        ((5_000, 4_600), {"non_inferiority": "10%"}, *UNDECIDED),
        ((5_000, 4_400), {"non_inferiority": "2%"}, "keep_control", "winner", "winner", "A"),
        ((5_000, 5_600), {"non_inferiority": "2%"}, "ship", "winner", "winner", "B"),
        (
            (5_000, 5_600),
            {"non_inferiority": "2%", "lower_is_better": True},
            "keep_control",
            "winner",
            "winner",
            "A",
        ),
        ((5_000, 4_990), {"min_lift": "8%"}, "keep_control", "futile", "undecided", None),
        ((5_000, 5_400), {"min_lift": "20%"}, "keep_control", "futile", "undecided", None),
        ((5_000, 4_990, 5_250), {"min_lift": "8%"}, *UNDECIDED),
        ((5_000, 5_230), {"planned_visitors": 200_000}, "ship", "winner", "winner", "B"),
        ((5_000, 5_230), {"planned_visitors": 150_000}, "ship", "winner", "winner", "B"),
        ((5_000, 5_230), {"planned_visitors": 800_000}, *UNDECIDED),
        (
            (5_000, 5_010),
            {"planned_visitors": 200_000},
            "keep_control",
            "final_look",
            "undecided",
            None,
        ),
        ((5_000, 7_000, 6_900), {"control": False}, *UNDECIDED),
        ((7_000, 5_000, 4_900), {"control": False}, "ship", "winner", "winner", "A"),
    ],
)
def test_decision(successes, options, decision, reason, status, variant):
    verdict = compare_counts(*successes, **options)
    assert (verdict.decision, verdict.reason) == (decision, reason)
    assert (verdict.status, verdict.variant) == (status, variant)
    assert verdict.headline.startswith("Ship") == (decision == "ship" and reason != "safe")


def test_batch_verdict_equals_single_verdicts():
    successes = np.array([4_400, 4_990, 5_230, 5_600])
    options = {"non_inferiority": "5%", "min_lift": "1%"}
    batch = compare_counts(5_000, successes, **options)
    for index, count in enumerate(successes):
        single = compare_counts(5_000, count, **options)
        assert (batch.decision[index], batch.message[index]) == (single.decision, single.message)
        assert batch.expected_lift[index] == pytest.approx(single.expected_lift)


def test_winner_headlines():
    assert compare_counts(5_000, 5_600).headline.startswith("Ship B: it beats A")
    assert compare_counts(5_600, 5_000).headline.startswith("Keep A: it beats B")


def test_control_must_beat_every_treatment():
    assert compare_counts(5_600, 5_000, 4_900).variant == "A"
    verdict = compare_counts(5_600, 5_000, 5_550)
    assert (verdict.status, verdict.variant, verdict.leader) == ("undecided", None, "A")
    assert "Shown to be worse than A: B." in verdict.message


def test_runner_up_is_named():
    message = compare_counts(5_000, 5_600, 5_550, 4_000).message
    assert "B is not yet shown to beat the runner-up, C." in message
    assert "worse than B: A and D." in message
    assert "B also beats the runner-up, C." in compare_counts(5_000, 6_300, 5_550).message


def test_undecided_explains_an_interval_above_zero():
    verdict = compare_counts(5_000, 5_230)
    assert 0 < verdict.more_visitors.low < verdict.more_visitors.high
    for phrase in (
        "B leads",
        "more visitors",
        "expected loss",
        "below -1.2% or above +10.6% is already ruled out",
        "excludes 0, but",
    ):
        assert phrase in verdict.message
    assert "excludes 0" not in compare_counts(5_000, 5_100).message


def test_outlook_ends_at_the_planned_size():
    assert compare_counts(5_000, 5_010, planned_visitors=300_000).more_visitors.high == 100_000


def test_safe_is_not_worded_as_a_win():
    message = compare_counts(5_000, 5_110, max_loss="0.25%").message
    assert all(phrase in message for phrase in ("not shown to be better", "downside", "visitors"))
    assert not any(word in message.lower() for word in ("win", "beat", "ship"))
    assert compare_counts(0, 0, visitors=30, max_loss="5pp").status == "undecided"


def test_gain_is_not_called_a_downside():
    assert "downside" not in compare_counts(5_000, 5_240, rule="loss:0.25%").message


@pytest.mark.parametrize("threshold", ["0.25%", "0.0125pp", "0.000125abs"])
def test_loss_rule_units(threshold):
    rule = bl.ExpectedLossRule(threshold)
    assert compare_counts(5_000, 5_060, rule=rule).status == "undecided"
    assert compare_counts(5_000, 5_090, rule=rule).variant == "B"


def test_hdi_rule_against_the_rest():
    """Expected: the HDI of `lift_over_rest`, which the engine's tests check against an oracle."""
    rule = bl.HDIRule(against="rest")
    successes = np.arange(5_300, 5_900, 50)
    counts = {"A": 5_000, "B": 5_400, "C": successes}
    result = bl.compare({name: bl.BinomialData(100_000, count) for name, count in counts.items()})
    is_best = result["C"].lift_over_rest.hdi(0.94).low > 0
    assert 0 < is_best.sum() < len(successes)
    assert (result.apply(rule).variant == "C").tolist() == is_best.tolist()
    assert set(result.apply(bl.HDIRule()).status) == {"winner"}


@pytest.mark.parametrize(("buyers", "revenue"), [(0, 0), (1, 40), (3, 100)])
def test_revenue_wins_against_a_control_with_few_buyers(buyers, revenue):
    data = {"A": bl.RevenueData(20_000, buyers, revenue), "B": bl.RevenueData(20_000, 900, 36_000)}
    verdict = bl.compare(data).verdict
    assert verdict.decision == "ship"
    assert "interval +" in verdict.headline
    assert 10 < verdict.expected_lift < 2_000


def test_prior_that_holds_the_interval_at_zero_prevents_a_win():
    verdict = compare_counts(200, 290, visitors=4_000, prior=bl.LiftPrior.within("10%"))
    assert verdict.status == "undecided"
    assert "The data alone would be enough" in verdict.message


@pytest.mark.parametrize("successes", [4_700, 5_050, 5_320, 6_500])
def test_expected_lift_is_the_posterior_mean_of_the_stated_prior(successes):
    """Expected: SciPy's quadrature of the prior times a Normal likelihood of the log lift."""
    scales, weights = (0.01, 0.1), (0.7, 0.3)
    estimate, se = np.log(successes / 5_000), np.sqrt(1 / successes + 1 / 5_000 - 2 / 100_000)
    grid = np.linspace(-0.5, 0.5, 20_001)
    density = (
        stats.norm.pdf(grid[:, None], 0, scales) @ weights * stats.norm.pdf(estimate, grid, se)
    )
    expected = np.expm1(integrate.simpson(grid * density) / integrate.simpson(density))
    verdict = compare_counts(5_000, successes, prior=bl.LiftPrior(scales, weights))
    assert verdict.expected_lift == pytest.approx(expected, rel=0.005)


def test_expected_lift_shrinks_a_marginal_win_most():
    marginal, clear = compare_counts(5_000, 5_320), compare_counts(5_000, 6_500)
    assert 0.03 < marginal.expected_lift < 0.058
    assert 0.29 < clear.expected_lift < 0.3
    assert "overstate" in marginal.message
    assert "overstate" not in clear.message
    assert compare_counts(5_000, 6_500, split="60,40").expected_lift is None


def test_annual_impact_is_the_expected_lift_at_that_traffic():
    data = {"A": bl.BinomialData(100_000, 5_000), "B": bl.BinomialData(100_000, 5_320)}
    result = bl.compare(data, annual_visitors=2e6)
    median, low, high = result["B"].annual_impact
    assert median == pytest.approx(result.verdict.expected_lift * 0.05 * 2e6, rel=1e-3)
    assert 0 < low < median < 0.0032 * 2e6 < high


def test_annual_impact_without_a_relative_lift():
    data = {"A": bl.MeanData(10_000, 0.0, 1.0), "B": bl.MeanData(10_000, 0.1, 1.0)}
    result = bl.compare(data, annual_visitors=1e6)
    median, low, high = result["B"].annual_impact
    assert result.verdict.expected_lift is None
    assert 60_000 < low < median < 100_000 < high < 130_000


def test_design_effect_equals_dividing_the_counts():
    data = {"A": bl.BinomialData(100_000, 5_000), "B": bl.BinomialData(100_000, 5_400)}
    quarter = {"A": bl.BinomialData(25_000, 1_250), "B": bl.BinomialData(25_000, 1_350)}
    result = bl.compare(data, design_effect=4)
    assert result["B"].lift.hdi() == pytest.approx(bl.compare(quarter)["B"].lift.hdi())
    assert (bl.compare(data).verdict.decision, result.verdict.decision) == ("ship", "keep_running")


def test_win_in_daily_totals_states_the_largest_design_effect():
    table = make_daily_totals(conversions=[0.1] * 14)
    verdict = analyze_totals(table).verdict
    assert "no visitor is counted in several rows" in verdict.message
    limit = verdict.max_design_effect
    assert analyze_totals(table, design_effect=limit * 0.98).verdict.decision == "ship"
    assert analyze_totals(table, design_effect=limit * 1.02).verdict.decision == "keep_running"
    assert compare_counts(5_000, 5_600).max_design_effect is None


def test_evaluation_can_be_pickled_before_and_after_use():
    analysis = analyze_totals(make_daily_totals(conversions=[0.1] * 10))
    unused = pickle.dumps(analysis)
    message = analysis.verdict.message
    for stored in (unused, pickle.dumps(analysis)):
        assert pickle.loads(stored).verdict.message == message


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"non_inferiority": 0.02}, "requires a unit"),
        ({"non_inferiority": "0%"}, "must be above 0"),
        ({"min_lift": "150%"}, "below 100%"),
        ({"min_lift": "1%", "control": False}, "margin from the control"),
        ({"non_inferiority": "1%", "rule": "hdi"}, "configures the default rule"),
        ({"design_effect": 0.5}, "from 1 to"),
        ({"split": "varying"}, "analysed within days"),
        ({"split": "50,25,25"}, "one weight above 0"),
    ],
)
def test_invalid_options(options, phrase):
    with pytest.raises(bl.InputError, match=phrase):
        compare_counts(5_000, 5_100, **options)


def test_relative_margin_requires_a_positive_control():
    data = {"A": bl.MeanData(100, 0.0, 1.0), "B": bl.MeanData(100, 0.1, 1.0)}
    with pytest.raises(bl.InputError, match="own unit"):
        bl.compare(data, non_inferiority="2%")
    assert bl.compare(data, non_inferiority="0.5abs").verdict.reason == "non_inferior"
