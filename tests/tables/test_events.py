"""Metrics on a log of events. Expected values: a plain-Python loop over each user's events."""

from datetime import datetime, timedelta
from statistics import fmean
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from table_helpers import aggregate_table, load_table

import bayeslift as bl

START = datetime(2026, 3, 2)
DAY = timedelta(days=1)
END = START + 12 * DAY


class Event(NamedTuple):
    time: datetime
    who: int
    event: str
    arm: str | None = None
    test: str | None = None
    country: str | None = None
    amount: float | None = None
    item: int | None = None


def make_log(user_count=120, seed=3):
    """Return exposures over 8 days, and events from 4 days before those until the log ends."""
    rng = np.random.default_rng(seed)
    log = [Event(END - timedelta(seconds=1), 0, "view")]
    for who in range(user_count):
        exposed = START + timedelta(seconds=int(rng.integers(8 * 86_400)))
        log.append(
            Event(exposed, who, "exposed", "AB"[who % 2], "checkout", "NO" if who % 3 else "SE")
        )
        for _ in range(rng.poisson(7)):
            time = exposed + timedelta(seconds=int(rng.integers(-4 * 86_400, 9 * 86_400)))
            event = str(rng.choice(["view", "cart", "buy"]))
            amount = None if event == "view" else float(rng.choice([0, 5, 19.5, 80]))
            log.append(Event(time, who, event, amount=amount, item=int(rng.integers(3))))
    return [event for event in log if event.time < END]


LOG = make_log()
TABLE = pl.DataFrame(LOG, schema=Event._fields, orient="row", infer_schema_length=None)
OPTIONS = {"unit": "who", "time": "time", "exposure": "event=exposed"}
EXPOSURES = [event for event in LOG if event.event == "exposed"]


def select_events(exposure, start, end):
    return sorted(event for event in LOG if event.who == exposure.who and start <= event.time < end)


def list_amounts(events):
    return [event.amount for event in events if event.event == "buy"]


def completes_funnel(events, steps):
    remaining = list(steps)
    for event in events:
        if remaining and event.event == remaining[0]:
            remaining.pop(0)
    return float(not remaining)


def make_purchases(agg, **options):
    return bl.Metric("amount", agg=agg, where="event=buy", **options)


DEFINITIONS = {
    "conversion": ("event=buy", lambda events: float(bool(list_amounts(events)))),
    "any of": (
        "event=buy,cart",
        lambda events: float(any(e.event in ("buy", "cart") for e in events)),
    ),
    "count": ("event=view:count", lambda events: sum(e.event == "view" for e in events)),
    "sum": (make_purchases(None), lambda events: sum(list_amounts(events))),
    "capped": (make_purchases(None, cap=30), lambda events: min(sum(list_amounts(events)), 30)),
    "buyer": (
        bl.Metric("amount", "conversion"),
        lambda events: float(any(e.amount for e in events)),
    ),
    "rows": (make_purchases("count"), lambda events: len(list_amounts(events))),
    "distinct": (
        bl.Metric("item", agg="distinct"),
        lambda events: len({e.item for e in events} - {None}),
    ),
    **{
        agg: (
            make_purchases(agg),
            lambda events, reduce=reduce: reduce(a) if (a := list_amounts(events)) else None,
        )
        for agg, reduce in {
            "mean": fmean,
            "min": min,
            "max": max,
            "first": lambda a: a[0],
            "last": lambda a: a[-1],
        }.items()
    },
}


def compute_by_loop(compute_value, arm, now, window=None):
    """Return the units, total and sum of squares of `arm`, from what was known before `now`."""
    values = []
    for exposure in EXPOSURES:
        start, end = (
            (exposure.time + days * DAY for days in window) if window else (exposure.time, now)
        )
        if exposure.arm == arm and exposure.time < now and end <= now:
            values.append(compute_value(select_events(exposure, start, end)))
    known = [value for value in values if value is not None]
    return len(known), sum(known), sum(value**2 for value in known)


def assert_history_matches(aggregates, index, compute_value, window=None):
    moments = aggregates.metrics[index].moments
    square_sum = moments.total_sum_of_squares + moments.total * moments.mean
    actual = np.stack([moments.unit_count, moments.total, square_sum], axis=-1)
    ends = [datetime.combine(day, datetime.min.time()) + DAY for day in aggregates.times]
    expected = [[compute_by_loop(compute_value, arm, now, window) for arm in "AB"] for now in ends]
    assert actual[-1].all()
    assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("window", [None, (1, 5)])
@pytest.mark.parametrize("name", DEFINITIONS)
def test_each_day_holds_what_was_known(name, window):
    metric, compute_value = DEFINITIONS[name]
    metric = bl.Metric(metric) if isinstance(metric, str) else metric
    options = metric.get_stated_options() | {"window": window and "1d..5d"}
    aggregates = aggregate_table(TABLE, [bl.Metric(**options), "event=cart"], **OPTIONS)
    assert_history_matches(aggregates, 0, compute_value, window)
    assert aggregates.metrics[1].moments.unit_count[-1].sum() == len(EXPOSURES)


def test_log_equals_separate_tables():
    is_exposure = pl.col("event") == "exposed"
    events = TABLE.filter(~is_exposure)
    tables = [
        events.filter(event="buy").select("who", "amount", bought_at="time"),
        events.filter(event="view").select("who", "time", "event"),
    ]
    exposures = TABLE.filter(is_exposure).select("who", "arm", "time")
    aggregates = aggregate_table(
        exposures, ["amount", "event=view:count"], unit="who", time="time", events=tables
    )
    assert_history_matches(aggregates, 0, DEFINITIONS["sum"][1])
    assert_history_matches(aggregates, 1, DEFINITIONS["count"][1])


def test_funnel_steps_are_ordered():
    steps = ("view", "cart", "buy")
    loaded = load_table(TABLE, "event=view:count", funnel=bl.Funnel("event", steps), **OPTIONS)
    labels = [metric.label for metric in loaded.spec.metrics]
    assert labels == ["view → cart → buy", "view", "view → cart", "event=view"]
    for index, step_count in enumerate([3, 1, 2]):
        assert_history_matches(
            loaded.aggregates[None],
            index,
            lambda events, n=step_count: completes_funnel(events, steps[:n]),
        )


@pytest.mark.parametrize("name", ["conversion", "sum", "distinct"])
def test_lookback_is_the_same_metric_before_exposure(name):
    metric, compute_value = DEFINITIONS[name]
    metric = bl.Metric(metric) if isinstance(metric, str) else metric
    (actual,) = aggregate_table(
        TABLE, bl.Metric(**metric.get_stated_options(), lookback="3d"), **OPTIONS
    ).metrics
    values = np.array(
        [
            [
                compute_value(select_events(e, start, end))
                for start, end in [(e.time, END), (e.time - 3 * DAY, e.time)]
            ]
            for e in EXPOSURES
            if e.arm == "B"
        ]
    )
    assert actual.covariates.means[-1, 1, 0] == pytest.approx(values[:, 1].mean())
    expected = np.cov(values.T, ddof=0)[0, 1] * len(values)
    assert actual.covariates.metric_cross_products[-1, 1, 0] == pytest.approx(expected)


def test_increments_add_up_by_age():
    (actual,) = aggregate_table(TABLE, make_purchases(None), **OPTIONS).metrics
    assert_allclose(actual.increments.totals_by_age.sum(-1), actual.moments.total)
    first_days = [
        sum(
            list_amounts(
                e
                for e in select_events(exposure, exposure.time, END)
                if e.time.date() == exposure.time.date()
            )
        )
        for exposure in EXPOSURES
    ]
    assert actual.increments.totals_by_age[-1, :, 0].sum() == pytest.approx(sum(first_days))


def test_only_exposures_need_the_attributes():
    loaded = load_table(TABLE, "event=buy", experiment="test", where="country=SE", **OPTIONS)
    buyers = [
        e for e in EXPOSURES if e.country == "SE" and list_amounts(select_events(e, e.time, END))
    ]
    assert loaded.aggregates["checkout"].metrics[0].moments.total[-1].sum() == len(buyers) > 0


def test_event_counts_in_each_experiment_of_its_user():
    second = TABLE.filter(event="exposed").with_columns(
        test=pl.lit("banner"), time=pl.lit(START - 9 * DAY)
    )
    loaded = load_table(
        pl.concat([TABLE, second]), "event=view:count", experiment="test", **OPTIONS
    )
    assert_history_matches(loaded.aggregates["checkout"], 0, DEFINITIONS["count"][1])
    assert loaded.aggregates["banner"].metrics[0].moments.total[-1].sum() == len(
        TABLE.filter(event="view")
    )


def test_metrics_of_one_column_get_distinct_labels():
    metrics = [
        "amount",
        "amount:conversion",
        make_purchases(None),
        bl.Metric("amount", window="2d"),
        bl.Metric("amount", cap=9),
    ]
    assert [metric.label for metric in load_table(TABLE, metrics, **OPTIONS).spec.metrics] == [
        "amount (mean)",
        "amount (conversion)",
        "amount where event=buy",
        "amount in 2d",
        "amount (mean) (cap 9)",
    ]


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        ("event=bye", {}, "Did you mean 'buy'"),
        ("event=buy,crat", {}, "Did you mean 'cart'"),
        ("event=buy", {"exposure": "event=expose"}, "Did you mean 'exposed'"),
        ("event=buy", {"where": "country=DK"}, "'NO', 'SE'"),
        ("event=buy", {"where": "country!=Norway"}, "'NO', 'SE'"),
        ("event=buy", {"where": "contry=NO"}, "Did you mean 'country'"),
        ("event=buy", {"funnel": "event=view,kart"}, "Did you mean 'cart'"),
        ("event=buy", {"by": "item"}, "a property of events"),
        ("event=buy", {"by": "event"}, "a property of events"),
        ("event=buy", {"start": "2026-04-20"}, "start=.*2026-03-09"),
        (bl.Metric("amount", covariates="item"), {}, "every row of exposure"),
        ("event=buy", {"window": "30d"}, "longer than the data.* 11d"),
        (bl.Metric("amount", where="event=sell"), {}, "'buy', 'cart'"),
        (bl.Metric("amount", where="amount>1000"), {}, "No row"),
        (bl.Metric("amount", where="country=NO"), {}, "only their exposures"),
        ("event=buy", {"unit": None, "exposure": None}, "links them to the exposures"),
        (bl.Metric("event=buy", window="7d..14d"), {}, "longer than the data"),
        (bl.Metric("event=exposed", lookback="7d"), {}, "from before"),
        (bl.Metric("event=buy", lookback="7d"), {"time": None}, "requires `time="),
    ],
)
def test_invalid_definition_is_explained(metric, options, message):
    with pytest.raises(bl.InputError, match=message):
        load_table(TABLE, metric, **OPTIONS | options)


def test_event_without_a_time_is_refused():
    table = TABLE.with_columns(time=pl.when(pl.col("item").ne_missing(2)).then("time"))
    with pytest.raises(bl.InputError, match="belong to no day") as raised:
        load_table(table, "amount", **OPTIONS)
    (option,) = raised.value.choices[0].options
    actual = aggregate_table(table, "amount", where=option.value, **OPTIONS).metrics[0].moments
    expected = aggregate_table(table.drop_nulls("time"), "amount", **OPTIONS).metrics[0].moments
    assert_allclose(actual.total, expected.total)
