"""Outages, stale exports and null cells, on simulated daily totals and logs."""

from datetime import date, datetime, timedelta

import incidents
import numpy as np
import polars as pl
import pytest
import simulation

import bayeslift as bl
from bayeslift.inference.outcome import Status
from bayeslift.messages import Option

START = date(2026, 3, 2)  # a Monday
DAY_COUNT = 21


def make_totals(control=1.0, new=1.0, rate=0.05, visitors=8_000):
    """Return daily totals whose rates are multiplied by each variant's daily factors."""
    rng = np.random.default_rng(0)
    factors = np.column_stack([np.broadcast_to(factor, DAY_COUNT) for factor in (control, new)])
    counts = rng.poisson(visitors, 2 * DAY_COUNT)
    return pl.DataFrame(
        {
            "date": [START + timedelta(day // 2) for day in range(2 * DAY_COUNT)],
            "variant": ["control", "new"] * DAY_COUNT,
            "visitors": counts,
            "healthy": rng.binomial(counts, rate),
            "bought": rng.binomial(counts, rate * factors.ravel()),
        }
    )


def make_factors(days, factor):
    factors = np.ones(DAY_COUNT)
    factors[days] = factor
    return factors


def analyze_totals(table, metrics="bought", **options):
    return bl.analyze(
        table, variant="variant", visitors="visitors", time="date", metrics=metrics, **options
    )


def get_findings(analysis):
    return {
        check.name: check
        for check in analysis.checks
        if check.status != "ok" and check.name not in ("summed visitors", "days disagree")
    }


def get_remedy(check):
    """Return the keyword argument that the message of `check` offers."""
    option = [part for part in check.message.parts if isinstance(part, Option)][-1]
    return {option.name: option.value}


@pytest.mark.parametrize("variant", ["control", "new"])
@pytest.mark.parametrize(
    ("days", "factor", "period", "remedy"),
    [
        (slice(18, 21), 0, "from 2026-03-20 to 2026-03-22", {"end": "2026-03-19"}),
        (slice(5, 21), 0.1, "from 2026-03-07 to 2026-03-22", {"end": "2026-03-06"}),
        (slice(9, 10), 0, "on 2026-03-11", {"where": "date!=2026-03-11"}),
        (
            slice(9, 11),
            6,
            "from 2026-03-11 to 2026-03-12",
            {"where": "date!=2026-03-11,2026-03-12"},
        ),
        (slice(0, 2), 0, "from 2026-03-02 to 2026-03-03", {"where": "date!=2026-03-02,2026-03-03"}),
    ],
)
def test_outage_is_named_with_an_option_that_excludes_it(variant, days, factor, period, remedy):
    table = make_totals(**{variant: make_factors(days, factor)})
    analysis = analyze_totals(table)
    check = get_findings(analysis)["outage"]
    assert analysis.verdict.decision == "invalid"
    assert f"In {variant} alone" in analysis.verdict.message
    assert period in analysis.verdict.message
    if days.start == 5:  # most days are at the lower level, which is still the anomaly
        assert "fell to" in check.message
    assert get_remedy(check) == remedy
    assert get_findings(analyze_totals(table, **remedy)) == {}


def test_outage_in_a_later_metric_fails_from_its_first_day():
    analysis = analyze_totals(make_totals(new=make_factors(15, 0)), ["healthy", "bought"])
    statuses = [check.status for check in analysis.history.checks if check.name == "outage"]
    assert [(status == "fail").sum() for status in statuses] == [0, DAY_COUNT - 15]


def test_outage_in_running_totals():
    table = make_totals(new=make_factors(slice(9, 11), 0))
    running = table.with_columns(pl.col("visitors", "healthy", "bought").cum_sum().over("variant"))
    check = get_findings(analyze_totals(running, cumulative=True))["outage"]
    assert "from 2026-03-11 to 2026-03-12" in check.message
    assert get_remedy(check) == {"end": "2026-03-10"}


def test_outage_at_low_counts_is_found_over_several_days():
    analysis = analyze_totals(make_totals(new=make_factors(slice(12, 21), 0), visitors=300))
    assert "from 2026-03-14" in get_findings(analysis)["outage"].message


@pytest.mark.parametrize(
    ("control", "new"),
    [
        pytest.param(1, 4, id="large constant lift"),
        pytest.param(1, np.geomspace(4, 1, DAY_COUNT), id="gradual fading"),
        pytest.param(make_factors(9, 8), make_factors(9, 8), id="sale day"),
        pytest.param(*[np.resize([1, 1, 1, 1, 1, 0, 0], DAY_COUNT)] * 2, id="closed at weekends"),
    ],
)
def test_healthy_patterns_are_no_incident(control, new):
    assert get_findings(analyze_totals(make_totals(control, new))) == {}


def test_past_outage_in_all_variants_warns_with_its_dates():
    factors = make_factors(slice(8, 11), 0)
    findings = get_findings(analyze_totals(make_totals(factors, factors)))
    assert [(name, check.status) for name, check in findings.items()] == [
        ("outage in all variants", "warn")
    ]
    assert "from 2026-03-10 to 2026-03-12" in findings["outage in all variants"].message


@pytest.mark.parametrize(
    ("sale_factor", "expected"), [(1, {"missing days"}), (4, {"missing days", "uneven days"})]
)
def test_null_cell_is_named_and_fails_if_it_moves_the_result(sale_factor, expected):
    factors = make_factors(5, sale_factor)
    is_null = (pl.col("date") == START + timedelta(5)) & (pl.col("variant") == "control")
    table = make_totals(factors, factors).with_columns(bought=pl.when(~is_null).then("bought"))
    findings = get_findings(analyze_totals(table, blanks="missing"))
    assert findings.keys() == expected
    for check in findings.values():
        assert "control has no value of bought on 2026-03-07" in check.message
        assert get_findings(analyze_totals(table, **get_remedy(check))) == {}


def make_users_and_orders(user_count):
    rng = np.random.default_rng(0)
    seconds = rng.integers(0, DAY_COUNT * 86_400, user_count)
    users = pl.DataFrame({"user": np.arange(user_count), "seconds": seconds}).select(
        "user",
        variant=pl.when(pl.col("user") % 2 == 0).then(pl.lit("control")).otherwise(pl.lit("new")),
        time=datetime(2026, 3, 2) + pl.duration(seconds="seconds"),
    )
    orders = users.sample(fraction=0.15, with_replacement=True, seed=0)
    delays = pl.Series(rng.exponential(40_000, len(orders)).astype(int))
    orders = orders.with_columns(
        time=pl.col("time") + pl.duration(seconds=delays), amount=rng.lognormal(3, 1, len(orders))
    )
    return users, orders.filter(pl.col("time") < users["time"].max())


def analyze_orders(users, orders, metric="amount", **options):
    events = orders.drop("variant")
    return bl.analyze(
        users, events=events, variant="variant", unit="user", time="time", metrics=metric, **options
    )


@pytest.mark.parametrize("kind", ["conversion", "revenue", "time"])
def test_outage_in_a_metric_with_its_own_window(kind):
    users, orders = make_users_and_orders(120_000)
    metric = bl.Metric("amount", kind, window="3d", lower_is_better=kind == "time")
    assert not get_findings(analyze_orders(users, orders, metric))
    is_lost = pl.col("time").is_between(datetime(2026, 3, 10), datetime(2026, 3, 14))
    analysis = analyze_orders(users, orders.remove(is_lost, variant="control"), metric)
    assert analysis.verdict.decision == "invalid"
    remedy = get_remedy(get_findings(analysis)["outage"])
    assert not get_findings(analyze_orders(users, orders, metric, **remedy))


def test_own_window_measures_daily_noise_as_the_shared_window_does():
    users, orders = make_users_and_orders(120_000)
    orders = orders.remove(pl.col("user") % 8 == pl.col("time").dt.day() // 2 % 2)
    own, shared = (
        analyze_orders(users, orders, bl.Metric("amount", "conversion", name="m", **own), **shared)
        for own, shared in (({"window": "2d"}, {}), ({}, {"window": "2d"}))
    )
    assert any(check.name == "days disagree" and check.status == "warn" for check in own.checks)
    assert own["m"]["new"].lift.hdi() == pytest.approx(shared["m"]["new"].lift.hdi(), rel=1e-3)


@pytest.mark.parametrize("metric", ["amount", "amount:conversion"])
@pytest.mark.parametrize("user_count", [1_500, 30_000])
def test_events_table_that_ends_early_fails(user_count, metric):
    users, orders = make_users_and_orders(user_count)
    assert "stale data" not in get_findings(analyze_orders(users, orders, metric))
    stale_orders = orders.filter(pl.col("time") < datetime(2026, 3, 13))
    check = get_findings(analyze_orders(users, stale_orders, metric))["stale data"]
    assert (check.status, get_remedy(check)) == ("fail", {"end": "2026-03-12"})
    assert "stale data" not in get_findings(
        analyze_orders(users, stale_orders, metric, end="2026-03-12")
    )


def test_outage_in_an_events_table_is_named_and_one_huge_order_is_not():
    users, orders = make_users_and_orders(60_000)
    is_huge = pl.int_range(pl.len()) == 0
    with_outlier = orders.with_columns(amount=pl.when(is_huge).then(1e6).otherwise("amount"))
    assert "outage" not in get_findings(analyze_orders(users, with_outlier))
    is_lost = (pl.col("variant") == "new") & pl.col("time").dt.day().is_in([16, 17])
    check = get_findings(analyze_orders(users, orders.filter(~is_lost)))["outage"]
    assert "from 2026-03-16 to 2026-03-17" in check.message
    assert get_remedy(check) == {"end": "2026-03-15"}


@pytest.mark.parametrize("daily_conversions", [3, 100, 10_000])
def test_all_checks_fail_under_one_percent_of_healthy_tests(daily_conversions):
    failures = incidents.simulate_failures(daily_conversions, noise=0.1, runs=1_000)
    assert failures.any(-1).mean() <= 0.01


def test_running_totals_of_returning_users_are_no_incident():
    """After the first weeks few users are new, and nearly all events are of earlier ones."""
    traffic = simulation.ReturningUsers(is_cumulative=True, noise=0.1)
    runs = simulation.simulate_runs(
        traffic, 0, 150, record=lambda evaluation: evaluation.outcome.status == Status.INVALID
    )
    assert np.any(runs.extras, axis=-1).mean() <= 0.01


@pytest.mark.parametrize("outage", [[0], [0.15, 0.15]])
def test_outage_detection_rate(outage):
    assert incidents.simulate_failures(100, 0.1, outage, runs=300)[:, -1].mean() >= 0.95


@pytest.mark.parametrize(
    ("factors", "variant"),
    [
        ({"new": 1.15 * make_factors(slice(18, None), 0.45)}, "new"),
        ({"control": make_factors(slice(18, None), 0.5)}, "control"),
    ],
)
def test_halved_rate_is_an_outage(factors, variant):
    verdict = analyze_totals(make_totals(**factors)).verdict
    assert verdict.decision == "invalid"
    assert f"In {variant} alone" in verdict.message
    assert "from 2026-03-20" in verdict.message


def test_lift_that_disappears_is_no_outage():
    assert "outage" not in get_findings(analyze_totals(make_totals(new=make_factors(slice(10), 2))))


def test_metric_that_one_variant_never_logs():
    assert (
        "In control" in get_findings(analyze_totals(make_totals(control=0)))["never logged"].message
    )


def test_one_day_with_a_wrong_split_is_named_with_its_remedy():
    is_faulty = (pl.col("variant") == "control") & (pl.col("date") == START + timedelta(5))
    table = make_totals().with_columns(pl.col("visitors", "bought") // (1 + is_faulty))
    assert "where='date!=2026-03-07'" in get_findings(analyze_totals(table))["sample ratio"].message
    assert analyze_totals(table, where="date!=2026-03-07").verdict.decision != "invalid"


def test_remedy_under_a_window_excludes_the_days_of_the_outage():
    rng, user_count = np.random.default_rng(0), 40_000
    users = pl.DataFrame(
        {
            "user": np.arange(user_count),
            "variant": rng.choice(["control", "new"], user_count),
            "day": rng.integers(1, 29, user_count),
        }
    )
    orders = users.sample(fraction=0.4, seed=0)
    orders = orders.with_columns(pl.col("day") + rng.integers(0, 5, len(orders))).filter(
        pl.col("day") < 29
    )
    orders = orders.remove(pl.col("variant") == "control", pl.col("day").is_between(15, 21))
    analysis = bl.analyze(
        users,
        events=orders.drop("variant"),
        variant="variant",
        unit="user",
        time="day",
        window="7d",
        metrics="user",
    )
    (end,) = (
        part for part in get_findings(analysis)["outage"].message.parts if isinstance(part, Option)
    )
    assert (end.name, float(end.value) < 15) == ("end", True)


@pytest.mark.parametrize(("known_day_count", "expected"), [(3, "invalid"), (14, "ship")])
def test_metric_that_turns_null_in_every_variant(known_day_count, expected):
    is_known = pl.col("date") < START + timedelta(known_day_count)
    verdict = analyze_totals(
        make_totals(new=1.3).with_columns(pl.when(is_known).then("bought"))
    ).verdict
    assert verdict.decision == expected
    assert ("end='2026-03-04'" in verdict.message) == (expected == "invalid")


def make_segment_totals(seed, broken_days=(), noise=0.0, segment_count=5):
    """Return totals of identical variants. On `broken_days`, A logs nothing in segment 0."""
    rng, shape = np.random.default_rng(seed), (28, segment_count, 2)
    visitors = rng.poisson(4_000, shape)
    rates = 0.05 * rng.lognormal(0, noise, shape)
    rates[list(broken_days), 0, 0] = 0
    day, segment, variant = np.indices(shape).reshape(3, -1)
    columns = {
        "date": np.datetime64("2026-03-02") + day,
        "platform": np.char.add("p", segment.astype(str)),
        "variant": np.array(["A", "B"])[variant],
        "visitors": visitors.ravel(),
        "bought": rng.binomial(visitors, rates).ravel(),
    }
    return pl.DataFrame(columns)


def test_outage_in_one_segment_is_named():
    totals = make_segment_totals(0, broken_days=range(10, 24))
    analysis = analyze_totals(totals, by="platform")
    assert analysis.verdict.decision == "invalid"
    message = get_findings(analysis)["outage in a segment"].message
    assert "where platform is p0. In A alone" in message
    assert "from 2026-03-12 to 2026-03-25" in message


def test_noisy_segments_have_no_outage():
    """Expected value: no outage, since 20 segments only have 10% of daily noise."""
    for seed in range(30):
        totals = make_segment_totals(seed, noise=0.1, segment_count=20)
        statuses = {c.name: c.status for c in analyze_totals(totals, by="platform").checks}
        assert statuses["outage in a segment"] == "ok"


def test_segment_checks_apply_to_each_of_many_experiments():
    parts = {"broken": make_segment_totals(0, range(10, 24)), "healthy": make_segment_totals(1)}
    totals = pl.concat(part.with_columns(test=pl.lit(name)) for name, part in parts.items())
    columns = {"variant": "variant", "visitors": "visitors", "time": "date", "by": "platform"}
    experiments = bl.analyze_each(totals, experiment="test", metrics="bought", **columns)
    assert experiments.decisions == {"broken": "invalid", "healthy": "keep_running"}
    assert "outage in a segment" in str(experiments).replace("\n", " ")
