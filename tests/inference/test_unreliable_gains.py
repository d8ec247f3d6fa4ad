"""Gains that must not ship: those that fade, come earlier, or follow from a denominator."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from inference.daily_tables import analyze_totals, make_daily_totals

import bayeslift as bl


def convert_to_timestamps(days):
    return np.datetime64(datetime(2026, 3, 2)) + (np.asarray(days) * 86_400e6).astype("m8[us]")


def make_visits(lift_by_age, user_count=30_000, day_count=28):
    """Return a row for each visit of users who return on a third of their days."""
    rng = np.random.default_rng(0)
    user, day = np.divmod(np.arange(user_count * day_count), day_count)
    age = day - rng.integers(0, 21, user_count)[user]
    is_visit = (age == 0) | ((age > 0) & (rng.random(len(age)) < 1 / 3))
    user, day, age = user[is_visit], day[is_visit], age[is_visit]
    is_treated = rng.random(user_count)[user] < 0.5
    views = 1 + rng.poisson(3, len(user))
    return pl.DataFrame(
        {
            "user": user,
            "variant": np.where(is_treated, "B", "A"),
            "time": convert_to_timestamps(day),
            "age": age,
            "views": views,
            "clicks": rng.binomial(views, 0.12 * (1 + lift_by_age(age) * is_treated)),
        }
    )


def analyze_visits(visits, metric="clicks:count"):
    return bl.analyze(
        visits.drop("age"), variant="variant", unit="user", time="time", metrics=metric
    )


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_gain_in_the_first_week_only(lower_is_better):
    lifts = [-0.25 if lower_is_better else 0.3] * 7 + [0] * 14
    metric = bl.Metric("conversions", lower_is_better=lower_is_better)
    verdict = analyze_totals(make_daily_totals(conversions=lifts), metrics=metric).verdict
    assert (verdict.decision, verdict.reason, verdict.variant) == ("keep_running", "faded", None)
    assert "(week 1) to" in verdict.message
    assert verdict.expected_lift is None


def test_faded_gain_gets_no_extra_traffic():
    analysis = analyze_totals(make_daily_totals(conversions=[0.3] * 7 + [0] * 14))
    assert analysis["conversions"]["B"].prob_best > 0.99
    assert analysis.recommend_split() == pytest.approx({"A": 0.5, "B": 0.5})


def test_gain_that_declines_but_lasts_ships():
    table = make_daily_totals(conversions=[0.3] * 7 + [0.08] * 14)
    assert analyze_totals(table).verdict.decision == "ship"


def test_faded_leader_does_not_hold_back_a_steady_winner():
    faded, steady = (
        make_daily_totals(shares=[1 / 3] * 3, conversions=lifts)
        for lifts in ([0.4] * 7 + [0] * 14, [0.08] * 21)
    )
    table = pl.concat([faded.filter(pl.col("variant") != "C"), steady.filter(variant="C")])
    analysis = analyze_totals(table)
    assert analysis["conversions"]["B"].observed > analysis["conversions"]["C"].observed
    assert (analysis.verdict.decision, analysis.verdict.variant) == ("ship", "C")


def test_weekly_lifts():
    """Expected: the ratio of each week's own totals."""
    table = make_daily_totals(conversions=[0.3] * 7 + [0.1] * 7 + [0] * 3)
    weeks = analyze_totals(table)["conversions"]["B"].weekly_lifts
    assert [(week.start.day, week.end.day) for week in weeks] == [(2, 8), (9, 15), (16, 18)]
    for week in weeks:
        rows = table.filter(pl.col("date").is_between(week.start, week.end))
        expected = analyze_totals(rows, time=False)["conversions"]["B"].lift
        assert week.lift == pytest.approx(expected.median, abs=0.002)
        assert week.high - week.low == pytest.approx(np.ptp(expected.hdi()), rel=0.25)


@pytest.mark.parametrize("metric", ["clicks:count", bl.Metric("clicks", per="views")])
def test_novelty_among_returning_users(metric):
    novelty = make_visits(lambda age: 0.5 * np.exp(-age / 2) - 0.02)
    verdict = analyze_visits(novelty, metric).verdict
    assert (verdict.decision, verdict.reason) == ("keep_running", "faded")
    assert "By time since exposure" in verdict.message
    assert analyze_visits(make_visits(lambda age: 0.08), metric).verdict.decision == "ship"


def test_lifts_by_age():
    """Expected: clicks per day of exposure at those ages, computed from the rows."""
    visits = make_visits(lambda age: 0.5 * np.exp(-age / 2))
    periods = analyze_visits(visits)["clicks"]["B"].lifts_since_exposure
    assert [(period.start, period.end) for period in periods[:5]] == [
        (0, 0),
        (1, 1),
        (2, 3),
        (4, 6),
        (7, 13),
    ]
    for period in periods[:4]:  # every user has completed these ages
        clicks = pl.col("clicks").filter(pl.col("age").is_between(period.start, period.end)).sum()
        rates = visits.group_by("variant").agg(clicks / pl.col("user").n_unique()).sort("variant")
        assert period.lift == pytest.approx(rates["clicks"][1] / rates["clicks"][0] - 1)
        assert period.low < period.lift < period.high < period.low + 0.2


@pytest.mark.parametrize(
    ("treatment_rate", "treatment_delay", "reason"),
    [(0.1, 1, "earlier_conversion"), (0.14, 8, "winner"), (0.18, 1, "winner")],
)
def test_earlier_conversion_is_no_gain(treatment_rate, treatment_delay, reason):
    """In the control, 10% of users convert, after 8 days on average."""
    rng, user_count = np.random.default_rng(0), 30_000
    is_treated, exposed = rng.random(user_count) < 0.5, rng.uniform(0, 14, user_count)
    ordered = exposed + rng.exponential(np.where(is_treated, treatment_delay, 8))
    has_order = (rng.random(user_count) < np.where(is_treated, treatment_rate, 0.1)) & (
        ordered < 14
    )
    users = pl.DataFrame(
        {
            "user": np.arange(user_count),
            "variant": np.where(is_treated, "B", "A"),
            "time": convert_to_timestamps(exposed),
        }
    )
    orders = users.select("user", time=pl.Series(convert_to_timestamps(ordered)), ordered=1).filter(
        has_order
    )
    analysis = bl.analyze(
        users,
        events=orders,
        variant="variant",
        unit="user",
        time="time",
        metrics="ordered:conversion",
    )
    assert analysis.verdict.reason == reason


@pytest.mark.parametrize(
    ("view_factor", "click_factor", "reason"),
    [(0.7, 1.0, "denominator_differs"), (1.0, 1.2, "winner"), (0.9, 1.2, "winner")],
)
@pytest.mark.parametrize("shape", ["rows", "totals", "totals with visitors"])
def test_ratio_whose_denominator_differs(view_factor, click_factor, reason, shape):
    rng, is_treated = np.random.default_rng(0), np.arange(20_000) % 2 == 1
    clicks = rng.poisson(np.where(is_treated, click_factor, 1))
    views = clicks + rng.poisson(np.where(is_treated, 10 * view_factor - click_factor, 9))
    table = pl.DataFrame(
        {"variant": np.where(is_treated, "B", "A"), "clicks": clicks, "views": views}
    )
    options = {"visitors": "users"} if shape == "totals with visitors" else {}
    if shape != "rows":
        counts = [pl.len().alias("users")] if options else []
        table = table.group_by("variant").agg(pl.sum("clicks", "views"), *counts)
    metric = bl.Metric("clicks", per="views")
    verdict = bl.analyze(table, variant="variant", metrics=metric, **options).verdict
    assert (verdict.reason, verdict.decision == "ship") == (reason, reason == "winner")


def test_stated_split_explains_a_denominator():
    table = make_daily_totals(shares=(0.7, 0.3), conversions=[0.2] * 10)
    options = {"visitors": None, "metrics": bl.Metric("conversions", per="visitors")}
    assert analyze_totals(table, **options).verdict.reason == "denominator_differs"
    assert analyze_totals(table, split="70,30", **options).verdict.decision == "ship"


def test_measured_design_effect_is_reported():
    notes = " ".join(analyze_visits(make_visits(lambda age: 0, user_count=2_000)).notes)
    assert "measured design effect of clicks" in notes


@pytest.mark.parametrize("leader", ["A", "C"])
def test_fading_without_a_control_does_not_depend_on_names(leader):
    totals = make_daily_totals(conversions=[0.6] * 10 + [0] * 25)
    names = pl.col("variant").replace({"A": "B", "B": leader})
    verdict = analyze_totals(totals.with_columns(names), control=False).verdict
    assert (verdict.decision, verdict.reason, verdict.leader) == ("keep_running", "faded", leader)
