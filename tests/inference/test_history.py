"""The day-by-day history, and the decisions that depend on days."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from inference.daily_tables import (
    COUNT_COLUMNS,
    START,
    accumulate_totals,
    analyze_totals,
    find_check,
    make_daily_totals,
)
from scipy import stats

import bayeslift as bl
from bayeslift.inference.thresholds import convert_to_t_quantile


def test_rows_daily_totals_and_running_totals_give_one_history():
    rows = bl.simulate(baseline="5%", lift="20%", daily=2_000, days=12)
    totals = rows.group_by("date", "variant").agg(
        visitors=pl.len(), conversions=pl.sum("converted")
    )
    totals = totals.sort("date")
    expected = analyze_totals(totals).history.to_frame()
    metric = bl.Metric("converted", name="conversions")
    from_rows = bl.analyze(rows, variant="variant", time="date", metrics=metric)
    assert from_rows.history.to_frame().equals(expected)
    running = analyze_totals(accumulate_totals(totals), cumulative=True)
    assert running.history.to_frame().equals(expected)
    numbered = analyze_totals(totals.with_columns(pl.col("date").rank("dense")))
    assert numbered.history.to_frame().drop("time").equals(expected.drop("time"))


def test_each_day_equals_the_analysis_of_the_data_so_far():
    """Expected p-value: SciPy's chi-squared test without correction, which is the z-test."""
    table = make_daily_totals(4_000, conversions=[0.2] * 9 + [0] * 12)
    history = analyze_totals(table).history
    for day_count in (3, 10, 15):
        truncated = analyze_totals(table.head(2 * day_count))
        assert history.verdict.headline[day_count - 1] == truncated.verdict.headline
        assert history.verdict.since[day_count - 1] == truncated.verdict.since
    visitors, conversions = accumulate_totals(table)[18:20].select(COUNT_COLUMNS).to_numpy().T
    expected = stats.chi2_contingency([conversions, visitors - conversions], correction=False)
    assert history["conversions"]["B"].p_value[9] == pytest.approx(expected.pvalue)


def test_each_rule_stops_on_its_own_first_day():
    analysis = analyze_totals(make_daily_totals(4_000, conversions=[0.12] * 30, seed=1))
    control, treatment = analysis.history["conversions"].values()
    is_stopped = {
        "HDI": treatment.lift.hdi(0.94).low > 0,
        "z-test": treatment.p_value < 0.05,
        "expected loss": np.minimum(treatment.relative_loss, control.relative_loss) < 0.0025,
        "default": analysis.history.verdict.decision == "ship",
    }
    for name, days in is_stopped.items():
        assert analysis.stops[name].time == analysis.times[np.flatnonzero(days)[0]]


def test_gain_waits_for_min_days():
    table = make_daily_totals(conversions=[1.0] * 5)
    verdict = analyze_totals(table).verdict
    assert (verdict.decision, verdict.reason) == ("keep_running", "too_early")
    assert "before day 7, and this is day 5" in verdict.headline
    assert analyze_totals(table, min_days=1).history.verdict.decision.tolist() == ["ship"] * 5


def test_prelaunch_visit_does_not_start_the_clock():
    table = make_daily_totals(conversions=[1.0] * 2)
    early = table.head(1).with_columns(pl.col("date").dt.offset_by("-30d"), COUNT_COLUMNS * 0 + 1)
    assert "this is day 2" in analyze_totals(pl.concat([early, table])).verdict.headline


@pytest.mark.parametrize(
    ("lifts", "lower_is_better", "reason"),
    [
        ([-0.5] * 2, False, "severe_harm"),
        ([-0.9], False, "severe_harm"),
        ([1.0] * 2, True, "severe_harm"),
        ([-0.5], False, "too_early"),
        ([-0.2] * 4, False, "too_early"),
        ([-0.5] * 2, True, "too_early"),
    ],
)
def test_severe_harm_stops_before_min_days(lifts, lower_is_better, reason):
    metric = bl.Metric("conversions", lower_is_better=lower_is_better)
    verdict = analyze_totals(make_daily_totals(conversions=lifts), metrics=metric).verdict
    assert verdict.reason == reason
    assert verdict.decision == ("keep_control" if reason == "severe_harm" else "keep_running")


def test_decision_has_held_since_its_latest_change():
    analysis = analyze_totals(make_daily_totals(conversions=[0.2] * 12))
    assert analysis.verdict.since == START + timedelta(6)
    assert "held since 2026-03-08" in analysis.verdict.message
    assert analysis.history.verdict.since[3] == START
    assert (
        analyze_totals(make_daily_totals(conversions=[0.2] * 12), time=False).verdict.since is None
    )


@pytest.mark.parametrize(
    ("lifts", "decision"),
    [([0] * 10 + [0.2] * 20, "keep_control"), ([0.1] * 10 + [-0.03] * 20, "ship")],
)
def test_first_look_at_the_planned_size_is_final(lifts, decision):
    analysis = analyze_totals(make_daily_totals(conversions=lifts), planned_visitors=390_000)
    assert analysis.history.verdict.decision[9:].tolist() == [decision] * 21
    assert "The look on 2026-03-11 reached the planned size" in analysis.verdict.message


def test_final_look_is_withdrawn_if_later_days_reverse_it():
    table = make_daily_totals(conversions=[0.1] * 10 + [-0.15] * 40)
    analysis = analyze_totals(table, planned_visitors=390_000)
    assert "at the final look, and with later days" in analysis.history.verdict.headline[12]
    assert analysis.verdict.decision == "keep_control"
    assert "later days have reversed its lead" in analysis.verdict.headline
    is_shipped = analysis.history.verdict.decision == "ship"
    assert (analysis.history["conversions"]["B"].lift.median[is_shipped] > -1e-3).all()


def test_planned_size_does_not_end_a_test_before_min_days():
    table = make_daily_totals(conversions=[0] * 7)
    reasons = analyze_totals(table, planned_visitors=50_000).history.verdict.reason
    assert reasons.tolist() == ["too_early"] * 6 + ["final_look"]


def test_overdispersion_widens_the_interval_but_weekends_do_not():
    rng = np.random.default_rng(0)

    def measure_widening(table):
        widths = [
            np.diff(analyze_totals(table, time=time)["conversions"]["B"].lift.hdi())[0]
            for time in ("date", None, False)
        ]
        assert widths[0] == pytest.approx(widths[1])
        return widths[0] / widths[2]

    seasonal = make_daily_totals(4_000, baseline=rng.uniform(0.02, 0.1, 30), conversions=[0.2] * 30)
    assert measure_widening(seasonal) == pytest.approx(1)
    erratic = make_daily_totals(4_000, conversions=rng.uniform(-0.6, 1.2, 30))
    assert measure_widening(erratic) > 2.5
    assert find_check(analyze_totals(erratic), "days disagree").status == "warn"


def test_overdispersion_applies_to_ratios_and_segments():
    rng, row_count = np.random.default_rng(0), 60_000
    day, variant, segment = (rng.integers(0, count, row_count) for count in (20, 2, 5))
    views = 1 + rng.poisson(3, row_count)
    rates = 0.1 * rng.lognormal(0, 0.3, (20, 2, 5))[day, variant, segment]
    table = pl.DataFrame({"day": day, "variant": variant, "segment": segment, "views": views})

    def analyze_clicks(clicks):
        metric = bl.Metric("clicks", per="views", name="rate")
        return bl.analyze(
            table.with_columns(clicks=clicks),
            variant="variant",
            time="day",
            by="segment",
            metrics=metric,
        )

    analysis = analyze_clicks(rng.binomial(views, rates))
    assert find_check(analysis, "days disagree").status == "warn"
    assert analysis["rate"]["1"].segments.singled_out == ()
    assert find_check(analyze_clicks(rng.binomial(views, 0.1)), "days disagree").status == "ok"


def test_t_quantile_approximation():
    """Expected: SciPy's quantiles of Student's t."""
    z, degrees_of_freedom = np.meshgrid([2.0, 3.0, 4.0], [6.0, 13.0, 60.0, 1e4])
    ratios = convert_to_t_quantile(z, degrees_of_freedom) / stats.t.isf(
        stats.norm.sf(z), degrees_of_freedom
    )
    assert ((ratios > 0.9995) & (ratios < 1.03)).all()
