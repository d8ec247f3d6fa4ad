"""Means, counts, ratios and caps, from rows to the report."""

import dataclasses
import pickle

import adjustments
import coverage_table
import numpy as np
import polars as pl
import pytest
import tea_tasting as tt

import bayeslift as bl


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        (bl.Metric("profit"), tt.Mean("profit")),
        (bl.Metric("spend", "mean"), tt.Mean("spend")),
        (bl.Metric("sessions", "count"), tt.Mean("sessions")),
        (bl.Metric("orders", per="sessions"), tt.RatioOfMeans("orders", "sessions")),
        (bl.Metric("spend", per="orders"), tt.RatioOfMeans("spend", "orders")),
        (bl.Metric("profit", covariates="before"), tt.Mean("profit", "before")),
        (bl.Metric("bought", covariates="before"), tt.Mean("bought", "before")),
        (bl.Metric("spend", covariates="before"), tt.Mean("spend", "before")),
        (
            bl.Metric("spend", per="sessions", covariates="before"),
            tt.RatioOfMeans("spend", "sessions", "before"),
        ),
    ],
)
def test_estimates_and_widths_match_tea_tasting(users, analyze_metric, metric, reference):
    expected = tt.Experiment(metric=reference).analyze(users)["metric"]
    treatment = analyze_metric(users, metric)["1"]
    width = expected.rel_effect_size_ci_upper - expected.rel_effect_size_ci_lower
    assert treatment.mean == pytest.approx(expected.treatment, rel=1e-3)
    assert treatment.lift.median == pytest.approx(
        expected.rel_effect_size, abs=0.01 * max(width, abs(expected.rel_effect_size))
    )
    assert np.diff(treatment.lift.interval())[0] == pytest.approx(width, rel=0.01)
    assert np.diff(treatment.difference.interval())[0] == pytest.approx(
        expected.effect_size_ci_upper - expected.effect_size_ci_lower, rel=0.01
    )


def test_negative_control_is_judged_on_the_difference(users, analyze_metric):
    result = analyze_metric(users, "margin")
    treatment = result["1"]
    assert (treatment.lift, treatment.relative_loss, treatment.lift_over_rest) == (None,) * 3
    assert (result.verdict.status, result.verdict.variant) == ("winner", "1")
    assert "difference of +0.1" in result.verdict.headline
    assert result.to_dict()["metrics"][0]["variants"][1]["lift"] is None


def test_batch_masks_only_undefined_lifts():
    data = {"A": bl.MeanData(400, [-1, 5], 4), "B": bl.MeanData(400, [0, 5.5], 4)}
    treatment = bl.compare(data)["B"]
    assert treatment.lift.median == pytest.approx([np.nan, 0.1], abs=1e-6, nan_ok=True)
    assert treatment.difference.median == pytest.approx([1, 0.5])


def test_difference_keeps_precision_beside_a_huge_mean():
    data = {"A": bl.MeanData(10**6, 1e9, 1), "B": bl.MeanData(10**6, 1e9 + 2**-9, 1)}
    width = np.diff(bl.compare(data)["B"].difference.interval())[0]
    assert width == pytest.approx(2 * 1.959964 * np.sqrt(2e-6), rel=1e-4)


def test_count_without_users_names_both_fields():
    with pytest.raises(bl.InputError, match="CountData: total=12 requires users > 0, but users=0"):
        bl.compare({"A": bl.CountData(0, 12, 1), "B": bl.CountData(9, 12, 1)})


def test_mean_rejects_a_prior_on_its_value():
    with pytest.raises(bl.InputError, match="prior='lift:10%'"):
        bl.compare({"A": bl.MeanData(9, 1, 1), "B": bl.MeanData(9, 2, 1)}, prior=bl.BetaPrior(2, 2))


def test_cap_keeps_every_user_and_reports_both_results(users, analyze_metric):
    table = users.with_columns(
        spend=pl.when(pl.int_range(pl.len()) == 7).then(1e6).otherwise("spend")
    )
    result, spend = analyze_metric(table, bl.Metric("spend", cap="99%")), table["spend"].to_numpy()
    assert result.cap == pytest.approx(np.quantile(spend[spend > 0], 0.99), rel=1e-3)
    assert result.capped == (spend > result.cap).sum()
    assert sum(variant.units for variant in result.values()) == len(users)
    assert (result.verdict.status, result.uncapped.verdict.status) == ("winner", "undecided")
    assert "without cap" in repr(result)


def test_cap_written_as_a_fraction_is_rejected(users, analyze_metric):
    with pytest.raises(bl.InputError, match="cap='99%'"):
        analyze_metric(users, bl.Metric("spend", cap=0.99))


def test_cap_does_not_flatten_a_segment(analyze_metric):
    """Every wholesale order is above the cap, and the treatment raises those by 20%."""
    rng, count = np.random.default_rng(0), 40_000
    variant, is_wholesale = rng.integers(0, 2, count), rng.random(count) < 0.02
    spend = rng.gamma(20, 2, count) * np.where(is_wholesale, 100 * (1 + 0.2 * variant), 1)
    table = pl.DataFrame(
        {"variant": variant, "spend": spend, "tier": np.where(is_wholesale, "wholesale", "retail")}
    )
    segments = analyze_metric(table, bl.Metric("spend", cap="95%"), by="tier")["1"].segments
    index = segments.names.index("wholesale")
    low, high = segments.raw_lift.interval()
    assert 0.1 < low[index] < 0.2 < high[index] < 0.3


@pytest.mark.parametrize("has_refund", [False, True])
def test_influential_user_is_reported_despite_a_refund(users, analyze_metric, has_refund):
    spend = users["spend"].to_numpy()[:20_000].copy()
    spend[:2] = 1e6, -40 * has_refund
    checks = analyze_metric(users.head(20_000).with_columns(spend=spend), "spend").checks
    assert [check.status for check in checks if check.name == "outsized users"] == ["warn"]


def test_values_that_cancel_are_not_reported_as_influential(users, analyze_metric):
    checks = analyze_metric(users.head(2_000), "margin").checks
    assert [check.status for check in checks if check.name == "outsized users"] == ["ok"]


@pytest.mark.parametrize(
    "metric",
    [
        bl.Metric("margin", guardrail="0.1abs", higher_is_better=True),
        bl.Metric("sessions", "count"),
        bl.Metric("orders", per="sessions"),
        bl.Metric("spend", cap="99%", covariates="before"),
        bl.Metric("profit", prior=bl.LiftPrior.within("10%")),
    ],
)
def test_each_kind_supports_history_segments_and_reports(users, analyze_metric, metric):
    table = users.head(20_000)
    analysis = bl.analyze(table, variant="variant", time="day", by="device", metrics=metric)
    first_days = analyze_metric(
        table.filter(pl.col("day") <= 4),
        dataclasses.replace(metric, cap=analysis[metric.label].cap),
    )
    assert analysis.history[metric.label]["1"].prob_best[3] == pytest.approx(
        first_days["1"].prob_best, abs=1e-6
    )
    record = analysis.to_dict()["metrics"][0]
    assert (len(record["timeline"]), len(record["segments"][0]["segments"])) == (10, 3)
    assert max(map(len, repr(analysis).splitlines())) <= 80
    assert pickle.loads(pickle.dumps(analysis)).to_dict()["metrics"][0] == record


@pytest.mark.parametrize(
    "case",
    [
        "Conversion, with a covariate",
        "Revenue, one price",
        "Revenue, lognormal, sigma 2",
        "Mean, Pareto 1.8",
        "Count, negative binomial",
        "Ratio, returning visitors",
    ],
)
def test_lift_interval_coverage(case):
    coverage, nonzero_count = coverage_table.measure_coverage(
        case, 2_000, "1:1", False, run_count=4_000
    )
    assert nonzero_count >= 100
    assert 0.93 <= coverage <= 0.97


@pytest.mark.parametrize("lift", [0, 0.5])
def test_capped_ratio_coverage(lift):
    assert 0.93 <= adjustments.measure_capped_ratio_coverage(lift, cap=100, runs=1_500) <= 0.97


def test_cap_with_segments_of_returning_users(users, analyze_metric):
    """Each user has five rows, on any days."""
    user = pl.int_range(pl.len()) // 5
    table = users.head(10_000).select("day", "spend", user=user, variant=user % 2, tier=user % 3)
    metric = bl.Metric("spend", agg="sum", cap="99%")
    result = analyze_metric(table, metric, unit="user", time="day", by="tier")
    assert result["1"].segments.units.sum() == 2_000
