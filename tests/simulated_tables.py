"""Simulated tables of each shape, with their options and independently computed means."""

from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import bayeslift as bl

START = datetime(2026, 3, 2)
COLUMN_OPTIONS = ("variant", "time", "unit", "visitors", "cluster", "by")


@dataclass(frozen=True)
class Scenario:
    """Tables and options. `means` is each metric's mean by variant, or None if it is ambiguous."""

    data: pl.DataFrame
    options: dict
    metrics: list[dict]
    means: list[dict] | None = None
    events: pl.DataFrame | None = None
    conditions: dict = field(default_factory=dict)  # option: (column, the rest of the condition)

    @property
    def column_names(self):
        event_names = [] if self.events is None else self.events.columns
        return list(dict.fromkeys([*self.data.columns, *event_names]))

    def map_tables(self, function):
        events = None if self.events is None else function(self.events)
        return replace(self, data=function(self.data), events=events)

    def rename_columns(self, names):
        def rename(options, keys):
            return {k: names[v] if k in keys and v in names else v for k, v in options.items()}

        return replace(
            self.map_tables(lambda rows: rows.rename(names, strict=False)),
            options=rename(self.options, COLUMN_OPTIONS),
            metrics=[rename(m, ("column", "per", "buyers", "covariates")) for m in self.metrics],
            conditions={k: (names[name], rest) for k, (name, rest) in self.conditions.items()},
        )

    def analyze(self):
        """Return the figures, checks and decision; or the choices of a request, as a list."""
        conditions = {option: "".join(parts) for option, parts in self.conditions.items()}
        metrics = [bl.Metric(**metric) for metric in self.metrics]
        try:
            analysis = bl.analyze(
                self.data, events=self.events, metrics=metrics, **self.options, **conditions
            )
        except bl.ClarificationRequest as request:
            return [choice.options for choice in request.choices]
        return summarize_result(analysis.to_dict())


def summarize_result(result):
    """Return the numbers of a result and its checks and decision, by path, without any name."""
    summary = dict(_iterate_numbers(result["metrics"], "metrics"))
    summary["decision"] = result["verdict"]["decision"]
    summary["checks"] = str([(check["name"], check["status"]) for check in result["checks"]])
    for index, metric in enumerate(result["metrics"]):
        summary[f"kind{index}"] = metric["kind"]
        summary[f"days{index}"] = str([day["time"] for day in metric.get("timeline") or ()])
        summary |= {f"mean{index} {v['name']}": v["observed"] for v in metric["variants"]}
    return summary


def _iterate_numbers(value, path):
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _iterate_numbers(child, f"{path}.{key}")
    elif isinstance(value, int | float):
        yield path, value


def assert_same_outcome(actual, expected):
    assert type(actual) is type(expected), (actual, expected)
    if isinstance(expected, list):
        assert actual == expected
    else:
        assert actual == {
            path: pytest.approx(value, rel=1e-9, abs=1e-9) if isinstance(value, float) else value
            for path, value in expected.items()
        }


def assert_means(outcome, scenario):
    assert isinstance(outcome, dict), f"a clean table got a request: {outcome}"
    for index, means in enumerate(scenario.means):
        actual = {name: outcome[f"mean{index} {name}"] for name in means}
        assert actual == pytest.approx(means, rel=1e-9)


def compute_means(variants, *columns):
    variants = np.asarray(variants)
    return [
        {
            name: np.nanmean(np.asarray(values, float)[variants == name])
            for name in ("control", "new")
        }
        for values in columns
    ]


def make_times(random, count, day_count=10):
    seconds = random.integers(0, day_count * 86_400, count)
    return pl.Series(np.datetime64(START, "us") + seconds.astype("timedelta64[s]"))


def make_user_rows(random, count=600):
    is_treated = random.random(count) < 0.5
    bought = random.random(count) < 0.3 + 0.05 * is_treated
    return pl.DataFrame(
        {
            "person": random.permutation(count) + 10_000,
            "arm": np.where(is_treated, "new", "control"),
            "seen": make_times(random, count),
            "device": random.choice(["phone", "desktop", "it's a tablet"], count),
            "age": random.integers(18, 80, count),
            "bought": bought,
            "paid": (bought * random.lognormal(3, 0.5, count)).round(2),
        }
    )


def make_users(random):
    rows = make_user_rows(random)
    metrics = [{"column": "bought", "higher_is_better": True}, {"column": "paid"}]
    means = compute_means(rows["arm"], rows["bought"], rows["paid"])
    return Scenario(rows, {"variant": "arm"}, metrics, means)


def make_adjusted_users(random):
    scenario = make_users(random)
    metrics = [
        {"column": "paid", "cap": "95%", "covariates": "age"},
        {"column": "paid", "per": "age", "kind": "ratio"},
    ]
    options = {"variant": "arm", "time": "seen", "by": "device", "timezone": "America/New_York"}
    return replace(scenario, options=options, metrics=metrics, means=[])


def make_filtered_users(random):
    scenario = make_users(random)
    rows = scenario.data.filter(pl.col("age") >= 30)
    means = compute_means(rows["arm"], rows["bought"], rows["paid"])
    return replace(scenario, conditions={"where": ("age", ">=30")}, means=means)


def make_visits(random):
    users = make_user_rows(random, 300)
    owners = np.concatenate([np.arange(300), random.integers(0, 300, 500)])
    paid = ((random.random(800) < 0.2) * random.lognormal(3, 0.5, 800)).round(2)
    rows = users[owners].select("person", "arm", "device", seen=make_times(random, 800), paid=paid)
    totals = np.bincount(owners, paid)
    metrics = [
        {"column": "paid", "agg": "sum"},
        {"column": "paid", "agg": "mean", "name": "per visit"},
    ]
    options = {"variant": "arm", "unit": "person", "time": "seen"}
    return Scenario(
        rows, options, metrics, compute_means(users["arm"], totals, totals / np.bincount(owners))
    )


def make_totals(random):
    visitors = random.poisson(900, 20)
    rows = pl.DataFrame(
        {
            "seen": pl.Series(np.datetime64(START.date()) + np.arange(20) // 2),
            "arm": ["control", "new"] * 10,
            "traffic": visitors,
            "signups": random.binomial(visitors, 0.1),
        }
    )
    sums = rows.group_by("arm").agg(pl.col("signups").sum() / pl.col("traffic").sum())
    options = {"variant": "arm", "visitors": "traffic", "time": "seen"}
    metrics = [{"column": "signups", "kind": "conversion", "higher_is_better": True}]
    return Scenario(rows, options, metrics, [dict(sums.iter_rows())])


def make_events(random):
    users, owners = make_user_rows(random, 300), random.integers(0, 300, 900)
    events = pl.DataFrame(
        {
            "person": users["person"].gather(owners),
            "seen": make_times(random, 900),
            "action": random.choice(["view", "purchase"], 900),
        }
    ).with_columns(paid=pl.when(action="purchase").then(random.lognormal(3, 0.5, 900).round(2)))
    counts = (events["seen"] >= users["seen"].gather(owners)) & (events["action"] == "purchase")
    totals = np.bincount(owners, (events["paid"] * counts).fill_null(0), 300)
    metrics = [
        {"column": "action", "equals": "purchase", "higher_is_better": True},
        {"column": "paid", "agg": "sum"},
    ]
    return Scenario(
        users.select("person", "arm", "seen", "device"),
        {"variant": "arm", "unit": "person", "time": "seen"},
        metrics,
        compute_means(users["arm"], totals > 0, totals),
        events,
    )


def make_log(random):
    scenario = make_events(random)
    exposures = scenario.data.drop("device").with_columns(action=pl.lit("exposed"))
    log = pl.concat([exposures, scenario.events], how="diagonal")
    retention = {"column": "action", "equals": "view", "window": "1d..3d"}
    metrics = [*scenario.metrics, retention]
    conditions = {"exposure": ("action", "=exposed")}
    return replace(scenario, data=log, events=None, metrics=metrics, conditions=conditions)


def make_ambiguous(random, change_rows):
    scenario = make_users(random)
    return replace(scenario, data=change_rows(scenario.data), means=None)


def make_unnamed_user(random):
    visits = make_visits(random)
    return replace(visits, options={"variant": "arm"}, metrics=[{"column": "paid"}], means=None)


def make_unnamed_cluster(random):
    stores = pl.Series(random.integers(0, 4, 600)) * 2 + (pl.col("arm") == "new")
    return make_ambiguous(random, lambda rows: rows.with_columns(store=stores))


def make_duplicates(random):
    return make_ambiguous(random, lambda rows: pl.concat([rows, rows.head(60)]))


def make_currencies(random):
    codes = pl.Series(random.choice(["USD", "JPY"], 600))
    return make_ambiguous(random, lambda rows: rows.with_columns(code=codes))


def make_null_amounts(random):
    return make_ambiguous(random, lambda rows: rows.with_columns(pl.col("paid").replace(0, None)))


CLEAN_SCENARIOS = [
    make_users,
    make_adjusted_users,
    make_filtered_users,
    make_visits,
    make_totals,
    make_events,
    make_log,
]
AMBIGUOUS_SCENARIOS = [
    make_unnamed_user,
    make_unnamed_cluster,
    make_duplicates,
    make_currencies,
    make_null_amounts,
]
