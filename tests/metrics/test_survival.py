import pickle
from datetime import timedelta

import event_metrics
import numpy as np
import polars as pl
import pytest
from engines import LOCAL_ENGINES, SQL_ENGINES
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight

import bayeslift as bl

WINDOW_DAYS = 10
TIME_TO_BUY = bl.Metric("event=purchase:time", window=f"{WINDOW_DAYS}d", lower_is_better=True)
OPTIONS = {"unit": "user", "time": "time", "exposure": "event=exposed"}


def make_log(day_count, user_count=2_000, **options):
    rng = np.random.default_rng(0)
    return event_metrics.make_purchase_log(rng, 1, user_count, day_count, 0.4, **options).drop(
        "test"
    )


@pytest.fixture(scope="module")
def log():
    """Simulated exposures over 14 days, so that most users are censored within the window."""
    return make_log(14)


def get_figures(variant):
    return [variant.observed, *variant.interval(), *variant.difference.interval()]


def compute_durations(log, variant, end):
    times = log.filter(variant=variant).pivot("event", index="user", values="time")
    seconds = (pl.col("purchase").fill_null(end) - pl.col("exposed")).dt.total_seconds()
    return times.select(days=seconds / 86_400, bought=pl.col("purchase").is_not_null())


def compute_reference(durations):
    """Return the restricted mean and its Greenwood standard error, from statsmodels' curve."""
    curve = SurvfuncRight(durations["days"].to_numpy(), durations["bought"].to_numpy())
    is_within = curve.surv_times < WINDOW_DAYS
    times, at_risk, events = (
        values[is_within] for values in (curve.surv_times, curve.n_risk, curve.n_events)
    )
    areas = curve.surv_prob[is_within] * np.diff(times, append=WINDOW_DAYS)
    variance = (areas[::-1].cumsum()[::-1] ** 2 * events / (at_risk * (at_risk - events))).sum()
    return times[0] + areas.sum(), np.sqrt(variance)


@pytest.mark.parametrize("has_clock", [True, False])
def test_restricted_mean_matches_statsmodels(log, analyze_metric, has_clock):
    table = log if has_clock else log.with_columns(pl.col("time").dt.date())
    result = analyze_metric(table, TIME_TO_BUY, **OPTIONS)
    for variant in (0, 1):
        expected, standard_error = compute_reference(
            compute_durations(table, variant, table["time"].max())
        )
        assert result[str(variant)].observed == pytest.approx(expected, rel=1e-4)
        interval = result[str(variant)].interval()
        assert (interval.high - interval.low) / 3.92 == pytest.approx(standard_error, rel=0.01)


def test_without_censoring_it_is_the_mean_of_clipped_times(analyze_metric):
    log = make_log(30)
    result = analyze_metric(
        log, bl.Metric("event=purchase:time", lower_is_better=True), window="10d", **OPTIONS
    )
    end = log["time"].max()
    complete = log.filter(pl.min("time").over("user") <= end - timedelta(WINDOW_DAYS))
    days = compute_durations(complete, 1, end)["days"].clip(upper_bound=WINDOW_DAYS)
    assert (result["1"].observed, result["1"].units) == (pytest.approx(days.mean()), len(days))


def test_curves_match_statsmodels(log, analyze_metric):
    curves = analyze_metric(log, TIME_TO_BUY, **OPTIONS).metric.curves
    durations = compute_durations(log, 1, log["time"].max())
    reference = SurvfuncRight(durations["days"].to_numpy(), durations["bought"].to_numpy())
    expected = 1 - np.append(1, reference.surv_prob)[reference.surv_times.searchsorted(curves.days)]
    assert curves.days[[0, -1]].tolist() == [0, WINDOW_DAYS]
    assert curves.fractions[1] == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize("day_count", [11, 13])
def test_past_day_equals_the_data_known_then(log, analyze_metric, day_count):
    dated = log.with_columns(pl.col("time").dt.date())
    history = bl.analyze(dated, variant="variant", metrics=TIME_TO_BUY, **OPTIONS).history
    known = dated.filter(pl.col("time") < dated["time"].min() + timedelta(day_count))
    actual = [figure[day_count - 1] for figure in get_figures(next(iter(history.values()))["1"])]
    assert actual == pytest.approx(get_figures(analyze_metric(known, TIME_TO_BUY, **OPTIONS)["1"]))


def test_days_before_the_first_whole_window_have_no_estimate(log):
    analysis = bl.analyze(log, variant="variant", metrics=TIME_TO_BUY, **OPTIONS)
    units = next(iter(analysis.history.values()))["1"].units
    assert (units > 0).tolist() == [False] * WINDOW_DAYS + [True] * 4
    assert "restricted mean" in pickle.loads(pickle.dumps(analysis)).to_html()


def test_segments_and_experiments_equal_their_rows_alone(log, analyze_metric):
    table = log.with_columns(pl.col("time").dt.date(), part=(pl.col("user") // 2 % 2).cast(str))
    alone = analyze_metric(table.filter(part="1").drop("part"), TIME_TO_BUY, **OPTIONS)["1"]
    segments = analyze_metric(table, TIME_TO_BUY, by="part", **OPTIONS)["1"].segments
    actual = [bound[1] for bound in segments.raw_lift.interval()]
    assert actual == pytest.approx(alone.lift.interval(), abs=1e-3)
    many = bl.analyze_each(
        table, experiment="part", variant="variant", metrics=TIME_TO_BUY, **OPTIONS
    )
    assert get_figures(next(iter(many["1"].values()))["1"]) == pytest.approx(get_figures(alone))


def test_cluster_variance_matches_the_jackknife(analyze_metric):
    """Expected value: statsmodels' estimate without each of 30 stores in turn."""
    log = make_log(14, 6_000, cluster_count=60)
    end, stores = log["time"].max(), log.filter(variant=1)["store"].unique()
    estimates = [
        compute_reference(compute_durations(log.filter(pl.col("store") != store), 1, end))[0]
        for store in stores
    ]
    expected = np.sqrt(29 * np.var(estimates)) * stats.t.ppf(0.975, 50)
    interval = analyze_metric(log, TIME_TO_BUY, cluster="store", **OPTIONS)["1"].interval()
    assert (interval.high - interval.low) / 2 == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize("engine", [*LOCAL_ENGINES, *SQL_ENGINES])
def test_engines_agree(analyze_metric, load_table, engine):
    log = make_log(14, 300)
    actual = analyze_metric(load_table(engine, log), TIME_TO_BUY, **OPTIONS)
    expected = analyze_metric(log, TIME_TO_BUY, **OPTIONS)
    assert get_figures(actual["1"]) == pytest.approx(get_figures(expected["1"]))


def test_coverage_with_censoring():
    assert 0.93 <= event_metrics.measure_survival_coverage(500, 14, 0.4, runs=600) <= 0.97


@pytest.mark.parametrize(
    ("metric_options", "options", "message"),
    [
        ({"window": None}, {}, "window='14d'"),
        ({"window": "30d"}, {}, "30"),
        ({"window": "2d..9d"}, {}, "runs from exposure"),
        ({"lookback": "2d"}, {}, "`lookback=` does not apply"),
        ({}, {"split": "varying"}, "split"),
    ],
)
def test_unsupported_options_are_rejected(log, analyze_metric, metric_options, options, message):
    metric = bl.Metric(
        "event=purchase:time", **{"window": "9d", "lower_is_better": True, **metric_options}
    )
    with pytest.raises(bl.InputError, match=message):
        analyze_metric(log, metric, **OPTIONS, **options)
