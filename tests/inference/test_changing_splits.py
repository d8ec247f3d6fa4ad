"""Ramps, added variants and bandits."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from inference.daily_tables import START, analyze_totals, find_check, make_daily_totals

import bayeslift as bl
from bayeslift.spec import DesignSpec

RAMP = ["2026-03-02:90,10", "2026-03-09:50,50"]
RAMP_SHARES = np.repeat([[0.9, 0.1], [0.5, 0.5]], [7, 14], axis=0)


def make_ramp(lift):
    """The baseline increases on the day on which the treatment's share does."""
    baseline = np.repeat([0.04, 0.06], [7, 14])
    return make_daily_totals(8_000, RAMP_SHARES, baseline, conversions=[lift] * 21)


def assert_covers(variant, true_lift):
    low, high = variant.lift.hdi(0.999)
    assert low < true_lift < high < low + 0.3


@pytest.mark.parametrize("split", ["varying", RAMP])
@pytest.mark.parametrize(("lift", "decision"), [(0, "keep_running"), (0.2, "ship")])
def test_ramp_is_compared_within_days(split, lift, decision):
    analysis = analyze_totals(make_ramp(lift), split=split)
    assert analysis.verdict.decision == decision
    assert_covers(analysis["conversions"]["B"], lift)
    assert analysis["conversions"].unadjusted["B"].lift.hdi().low > lift + 0.05


def test_stratified_lift_equals_mantel_haenszel():
    """Expected: the Mantel-Haenszel rate ratio, and the variance of Greenland and Robins (1985)."""
    table = make_ramp(0.1)
    counts, conversions = (
        table[name].to_numpy().reshape(-1, 2) for name in ("visitors", "conversions")
    )
    total = counts.sum(1)
    control, treatment = (conversions * counts[:, ::-1] / total[:, None]).sum(0)
    terms = counts.prod(1) * conversions.sum(1) - conversions.prod(1) * total
    expected_se = np.sqrt((terms / total**2).sum() / (control * treatment))
    variant = analyze_totals(table, split="varying")["conversions"]["B"]
    assert variant.lift.median == pytest.approx(treatment / control - 1, abs=5e-4)
    assert np.ptp(np.log1p(variant.lift.interval(0.6827))) / 2 == pytest.approx(
        expected_se, rel=0.02
    )
    assert variant.observed == pytest.approx(conversions[:, 1].sum() / counts[:, 1].sum())


def test_varying_split_changes_nothing_if_the_split_is_steady():
    table = make_daily_totals(conversions=[0.1] * 10).with_columns(visitors=20_000)
    pooled, stratified = (analyze_totals(table, split=split) for split in (None, "varying"))
    assert stratified["conversions"]["B"].lift.hdi() == pytest.approx(
        pooled["conversions"]["B"].lift.hdi()
    )


def test_ramp_is_checked_against_its_plan():
    assert analyze_totals(make_ramp(0)).verdict.decision == "invalid"
    analysis = analyze_totals(make_ramp(0), split=["2026-03-02:80,20", RAMP[1]])
    assert "planned 80 : 20" in find_check(analysis, "sample ratio").message
    assert analysis.verdict.decision == "invalid"


@pytest.mark.parametrize("split", ["varying", ["2026-03-02:A=1,B=1", "2026-03-16:1,1,1"]])
def test_variant_added_late(split):
    shares = np.repeat([[1 / 2, 1 / 2, 0], [1 / 3] * 3], 14, axis=0)
    table = make_daily_totals(
        8_000, shares, np.repeat([0.04, 0.06], 14), seed=1, conversions=[0] * 28
    )
    analysis = analyze_totals(table, split=split)
    assert set(analysis.history.verdict.decision) == {"keep_running"}
    assert_covers(analysis["conversions"]["C"], 0)


def test_variants_that_share_no_day_are_undecided():
    shares = np.repeat([[1, 0], [0, 1]], 7, axis=0)
    table = make_daily_totals(8_000, shares, np.repeat([0.04, 0.08], 7), conversions=[0] * 14)
    assert analyze_totals(table, split="varying").verdict.decision == "keep_running"


@pytest.fixture(scope="module")
def ramped_users():
    """No effect. Every column is higher for users who enrol in the second phase."""
    rng, user_count = np.random.default_rng(0), 60_000
    day = rng.integers(0, 21, user_count)
    level = np.where(day < 7, 1.0, 2.0)
    views = 1 + rng.poisson(2 * level)
    before = rng.gamma(2, level)
    return pl.DataFrame(
        {
            "user": np.arange(user_count),
            "date": [START + timedelta(int(offset)) for offset in day],
            "variant": np.where(rng.random(user_count) < RAMP_SHARES[day, 1], "B", "A"),
            "device": rng.choice(["phone", "desktop"], user_count),
            "revenue": rng.exponential(20 * level) * (rng.random(user_count) < 0.1 * level),
            "profit": rng.normal(3 * level, 4),
            "views": views,
            "clicks": rng.binomial(views, 0.1 * level),
            "before": before,
            "minutes": before + rng.gamma(2, level),
        }
    )


@pytest.mark.parametrize(
    "metric",
    [
        bl.Metric("revenue"),
        bl.Metric("revenue", cap="99%"),
        bl.Metric("profit", "mean"),
        bl.Metric("clicks", "count"),
        bl.Metric("clicks", per="views"),
        bl.Metric("minutes", "mean", covariates="before"),
    ],
    ids=["revenue", "capped", "signed", "count", "ratio", "covariate"],
)
def test_every_kind_is_compared_within_days(ramped_users, metric):
    analysis = bl.analyze(
        ramped_users, variant="variant", time="date", split=RAMP, by="device", metrics=metric
    )
    result = analysis[metric.label]
    assert analysis.verdict.decision == "keep_running"
    for form in filter(None, (result, result.buyers, result.order_value, result.uncapped)):
        assert_covers(form["B"], 0)
    low, high = result["B"].segments.raw_lift.hdi(0.999)
    assert ((low < 0) & (high > 0)).all()


@pytest.mark.parametrize(
    "metric", [bl.Metric("revenue"), bl.Metric("minutes", "mean", covariates="before")]
)
def test_clusters_are_compared_within_days(ramped_users, metric):
    store = pl.concat_str("variant", "date", pl.col("user") % 10, separator="/")
    analysis = bl.analyze(
        ramped_users.with_columns(store=store),
        variant="variant",
        time="date",
        cluster="store",
        split="varying",
        metrics=metric,
    )
    low, high = analysis[metric.label]["B"].lift.hdi(0.99)
    assert low < 0 < high


def test_returning_users_are_compared_within_days_of_first_exposure(ramped_users):
    """No effect. Early users, who are mostly in the control, have more days on which to return."""
    rng = np.random.default_rng(1)
    days = pl.DataFrame({"visit": [START + timedelta(offset) for offset in range(21)]})
    rows = (
        ramped_users.head(12_000).join(days, how="cross").filter(pl.col("visit") >= pl.col("date"))
    )
    rows = rows.filter((pl.col("visit") == pl.col("date")) | pl.Series(rng.random(len(rows)) < 0.3))
    rows = rows.select("user", "variant", "visit", clicks=pl.Series(rng.poisson(0.5, len(rows))))
    analysis = bl.analyze(
        rows, variant="variant", unit="user", time="visit", split=RAMP, metrics="clicks:count"
    )
    assert_covers(analysis["clicks"]["B"], 0)
    assert analysis["clicks"].unadjusted["B"].lift.hdi().high < -0.1


def test_recommended_split_is_thompson_sampling_with_a_floor():
    counts = {"A": 500, "B": 560, "C": 550, "D": 300}
    result = bl.compare({name: bl.BinomialData(10_000, count) for name, count in counts.items()})
    expected = {name: 0.9 * result[name].prob_best + 0.025 for name in counts}
    assert result.recommend_split() == pytest.approx(expected)


def test_recommended_split_excludes_a_blocked_variant():
    table = pl.DataFrame(
        {
            "variant": list("ABC"),
            "visitors": 50_000,
            "conversions": [500, 900, 500],
            "errors": [500, 1_500, 500],
        }
    )
    metrics = ["conversions", bl.Metric("errors", guardrail="5%", lower_is_better=True)]
    shares = analyze_totals(table, metrics=metrics).recommend_split()
    assert shares == pytest.approx({"A": 0.5, "B": 0, "C": 0.5}, abs=1e-6)


@pytest.mark.parametrize(
    ("split", "weights", "starts"),
    [
        ([90, 10], [(90, 10)], [None]),
        (["90", "10"], [(90, 10)], [None]),
        ("50:25:25", [(50, 25, 25)], [None]),
        ("v:1=3,v:2=1", [{"v:1": 3, "v:2": 1}], [None]),
        ("varying", [None], [None]),
        (["8:1,1", "1:9,1"], [(9, 1), (1, 1)], [1, 8]),
        (RAMP, [(90, 10), (50, 50)], [date(2026, 3, 2), date(2026, 3, 9)]),
    ],
)
def test_split_notation_round_trips(split, weights, starts):
    phases = DesignSpec(split=split).split
    assert [(phase.weights, phase.start) for phase in phases] == list(
        zip(weights, starts, strict=True)
    )
    assert DesignSpec(split=list(map(str, phases))).split == phases


@pytest.mark.parametrize(
    ("split", "phrase"),
    [
        (["90,10", "50,50"], "only for a ramp"),
        ([RAMP[0], "varying"], "only for a ramp"),
        ([RAMP[0], RAMP[0]], "only for a ramp"),
        (["1:90,10", "8:50,50"], "Use dates for both"),
        ([RAMP[0], "2026-03-09:0,0"], "one weight of 0 or more"),
        ([RAMP[0], "2026-03-09:A=1,Z=1"], "one weight of 0 or more"),
    ],
)
def test_invalid_ramp(split, phrase):
    with pytest.raises(bl.InputError, match=phrase):
        analyze_totals(make_ramp(0), split=split)
