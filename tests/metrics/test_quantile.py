import pickle

import event_metrics
import numpy as np
import polars as pl
import pytest
from engines import LOCAL_ENGINES, SQL_ENGINES
from scipy import stats

import bayeslift as bl

P95 = bl.Metric("load", "p95", lower_is_better=True)

MEDIAN_RATING = bl.Metric("rating", "p50", higher_is_better=True)


@pytest.fixture(scope="module")
def page_loads():
    """Simulated rows of 3,000 users over 8 days. Pages slow down, so the percentile drifts."""
    rng, user_count = np.random.default_rng(0), 3_000
    user = np.arange(user_count).repeat(1 + rng.poisson(6, user_count))
    day = rng.integers(1, 9, len(user))
    log_load = 6 + rng.normal(0, 0.5, user_count)[user] + 0.05 * day - 0.1 * (user % 2)
    return pl.DataFrame(
        {
            "user": user,
            "variant": user % 2,
            "device": np.where(user % 6 < 2, "phone", "desk"),
            "day": day,
            "load": rng.lognormal(log_load, 0.4) * np.where(user % 6 < 2, 2, 1),
        }
    )


def get_figures(variant):
    return [variant.observed, *variant.interval(), *variant.difference.interval()]


@pytest.mark.parametrize("name", ["p1", "p50", "p95", "p99.9"])
@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda values: values, id="continuous"),
        pytest.param(np.round, id="integers"),
        pytest.param(lambda values: np.floor(values / 600), id="ties and zeros"),
        pytest.param(lambda values: values - 700, id="signed"),
        pytest.param(lambda values: values * 1e-12, id="tiny"),
    ],
)
def test_value_is_within_half_a_percent(page_loads, analyze_metric, name, transform):
    """Expected values: NumPy's linearly interpolated quantile."""
    table = page_loads.with_columns(load=transform(page_loads["load"].to_numpy()))
    result = analyze_metric(table, bl.Metric("load", name, lower_is_better=True), unit="user")
    for variant in (0, 1):
        expected = np.percentile(table.filter(variant=variant)["load"], float(name[1:]))
        assert result[str(variant)].observed == pytest.approx(expected, rel=0.005, abs=0)
        assert result[str(variant)].units == 1_500


def test_interval_matches_a_bootstrap_of_users(page_loads, analyze_metric):
    """Expected value: the sd of the median over resampled users. Independent rows give half."""
    rng, rows = np.random.default_rng(0), page_loads.filter(variant=1).sort("load")
    users, loads = rows["user"].to_numpy() // 2, rows["load"].to_numpy()
    weights = rng.multinomial(1_500, np.full(1_500, 1 / 1_500), 600)[:, users].cumsum(1)
    expected = loads[(weights < weights[:, -1:] / 2).sum(1)].std()
    metric = bl.Metric("load", "p50", lower_is_better=True)
    interval = analyze_metric(page_loads, metric, unit="user")["1"].interval()
    assert (interval.high - interval.low) / 3.92 == pytest.approx(expected, rel=0.12)


@pytest.mark.parametrize("cluster", [None, "store"])
@pytest.mark.parametrize("day", [1, 3, 8])
def test_past_day_equals_the_data_known_then(page_loads, analyze_metric, day, cluster):
    table = page_loads.with_columns(store=pl.col("user") % 40) if cluster else page_loads
    options = {"unit": "user", "cluster": cluster}
    history = bl.analyze(table, variant="variant", metrics=P95, time="day", **options).history
    known = analyze_metric(table.filter(pl.col("day") <= day).drop("day"), P95, **options)
    actual = [figure[day - 1] for figure in get_figures(next(iter(history.values()))["1"])]
    assert actual == pytest.approx(get_figures(known["1"]), rel=1e-6)


def test_segment_equals_its_rows_alone(page_loads, analyze_metric):
    segments = analyze_metric(page_loads, P95, unit="user", time="day", by="device")["1"].segments
    alone = analyze_metric(page_loads.filter(device="phone"), P95, unit="user")["1"]
    index = segments.names.index("phone")
    actual = [bound[index] for bound in segments.raw_lift.interval()]
    assert actual == pytest.approx(alone.lift.interval(), abs=0.003)


def test_experiment_equals_its_rows_alone(page_loads, analyze_metric):
    options = {"unit": "user", "time": "day", "metrics": P95, "variant": "variant"}
    phone = bl.analyze_each(page_loads, experiment="device", **options)["phone"]
    alone = analyze_metric(page_loads.filter(device="phone"), P95, unit="user")
    assert get_figures(next(iter(phone.values()))["1"]) == pytest.approx(get_figures(alone["1"]))


@pytest.mark.parametrize("engine", [*LOCAL_ENGINES, *SQL_ENGINES])
def test_engines_agree(page_loads, load_table, engine):
    table = page_loads.head(3_000)
    expected, actual = (
        bl.analyze(source, variant="variant", metrics=P95, unit="user", time="day").history
        for source in (table, load_table(engine, table))
    )
    assert np.array(get_figures(next(iter(actual.values()))["1"])) == pytest.approx(
        np.array(get_figures(next(iter(expected.values()))["1"]))
    )


def test_guardrail_blocks_a_slower_tail_and_the_report_renders(page_loads):
    table = page_loads.with_columns(
        load=pl.col("load") * (1 + pl.col("variant")), clicks=pl.col("variant") + pl.col("user") % 3
    )
    guardrail = bl.Metric("load", "p95", lower_is_better=True, guardrail="5%")
    metrics = [bl.Metric("clicks", "count", agg="sum"), guardrail]
    analysis = bl.analyze(table, variant="variant", unit="user", time="day", metrics=metrics)
    assert analysis.verdict.decision == "keep_control"
    assert "percentile p95" in pickle.loads(pickle.dumps(analysis)).to_html()


def test_ties_at_the_percentile_give_no_false_winners():
    """Half of the ratings are 3 or less, so a sample's median is 3 or 4 by chance."""
    rng, users = np.random.default_rng(0), event_metrics.make_users(400, 501)
    table = pl.DataFrame({**users, "rating": rng.integers(1, 7, len(users["user"]))})
    metric = event_metrics.fit_experiments(table, metrics=MEDIAN_RATING, unit="user")
    assert (metric.value[:, 0] != metric.value[:, 1]).mean() > 0.4
    assert event_metrics.measure_coverage(metric.differences[1], 0) >= 0.95


def test_a_clear_step_between_tied_values_wins(analyze_metric):
    variant = np.arange(4_000) % 2
    rating = stats.binom.rvs(4, 0.5 + 0.2 * variant, random_state=0) + 1
    result = analyze_metric(pl.DataFrame({"variant": variant, "rating": rating}), MEDIAN_RATING)
    assert (result["0"].observed, result["1"].observed, result.verdict.variant) == (3, 4, "1")


def test_coverage_with_rows_within_users():
    (coverage,) = event_metrics.measure_percentile_coverage(["p95"], 500, 4, runs=700)
    assert 0.93 <= coverage <= 0.97


@pytest.mark.parametrize(
    ("metric_options", "options", "message"),
    [
        ({"cap": "99%"}, {}, "`cap=` does not apply"),
        ({"covariates": "day"}, {}, "`covariates=` does not apply"),
        ({"agg": "sum"}, {}, "`agg=` does not apply"),
        ({"prior": bl.BetaPrior(1, 2)}, {}, "no prior on its own value"),
        ({"kind": "p100"}, {}, "between p0 and p100"),
        ({}, {"time": "day", "split": "varying"}, "split"),
        ({}, {"unit": None, "visitors": "user"}, "totals"),
    ],
)
def test_unsupported_options_are_rejected(
    page_loads, analyze_metric, metric_options, options, message
):
    metric = bl.Metric("load", **{"kind": "p95", "lower_is_better": True, **metric_options})
    with pytest.raises(bl.InputError, match=message):
        analyze_metric(page_loads, metric, **{"unit": "user", **options})
