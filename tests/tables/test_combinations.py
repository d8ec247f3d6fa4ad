"""Options in combination, on a simulated log: each gives a report or a refusal, never a crash."""

import json
import random

import polars as pl
import pytest

import bayeslift as bl

METRICS = [
    {"column": "event=purchase"},
    {"column": "event=visit:count", "lookback": "7d"},
    {"column": "revenue", "where": "event=purchase"},
    {"column": "revenue", "cap": "95%"},
    {"column": "load_ms", "agg": "mean", "lookback": "7d"},
    {"column": "load_ms", "agg": "last", "cap": 900},
    {"column": "load_ms", "per": "row", "where": "event=visit", "cap": "95%"},
    {"column": "load_ms:p90"},
    {"column": "event=purchase:time", "window": "3d"},
]
METRIC_OPTIONS = {"window": "1d..4d", "covariates": "tenure", "guardrail": "5%"}
OPTIONS = {
    "cluster": "store",
    "by": ["country", "plan"],
    "split": "varying",
    "window": "5d",
    "start": "2026-03-04",
    "end": "2026-03-11",
    "where": "country!=2",
    "timezone": "Asia/Tokyo",
    "funnel": "event=view,purchase",
    "prior": "lift:10%",
    "control": False,
    "planned_visitors": 1_000,
}
# The combinations that are documented as unsupported.
REFUSALS = ("cannot be compared within days", "`covariates=` does not apply", "`guardrail=` limits")


@pytest.fixture(scope="module")
def log():
    rows = bl.simulate(
        shape="events", baseline="20%", lift="20%", daily=150, days=12, order_value=60
    )
    user = pl.col("user")
    return rows.with_columns(
        country=user % 3,
        plan=user % 5 == 0,
        tenure=(user % 17) / 4,
        store=pl.when(pl.col("event") == "exposed").then(
            user % 10 * 2 + (pl.col("variant") == "B")
        ),
    )


def choose_options(seed):
    rng = random.Random(seed)

    def choose_subset(options):
        return {name: value for name, value in options.items() if rng.random() < 0.25}

    metrics = [
        bl.Metric(**choose_subset(METRIC_OPTIONS) | metric, higher_is_better=True, name=f"m{index}")
        for index, metric in enumerate([METRICS[seed % len(METRICS)], rng.choice(METRICS)])
    ]
    options = choose_subset(OPTIONS)
    return options | {"metrics": metrics, "ignore": [] if "cluster" in options else "store"}


def test_combinations_give_a_report_or_a_documented_refusal(log):
    roles = {"variant": "variant", "unit": "user", "time": "time", "exposure": "event=exposed"}
    result_count, combination_count = 0, 36
    for seed in range(combination_count):
        options = choose_options(seed)
        try:
            analysis = bl.analyze(log, **roles, **options)
        except bl.InputError as error:
            assert any(refusal in error.message for refusal in REFUSALS), options  # noqa: PT017
            continue
        record = json.loads(json.dumps(analysis.to_dict(), allow_nan=False))
        assert record["verdict"]["headline"].split()[0] in analysis.to_markdown()
        result_count += 1
    assert result_count > combination_count / 2
