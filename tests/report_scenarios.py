"""Simulated experiments that reach each decision, for the tests of the outputs."""

from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl

import bayeslift as bl

START_DATE = date(2026, 3, 2)
HOSTILE_NAMES = [
    "control",
    "<script>document.title='x'</script>",
    r"$\bad$",
    "[bold]",
    "_x_|`y`",
    "=1+1",
    "新しいチェックアウト画面",
    "زر الشراء",
    "x" * 120,
    "long " * 30 + "name",
]
LONG_NAMES = [f"checkout redesign with express payment, version {index}" for index in range(8)]


def simulate_users(lifts=(0.15,), error_lifts=None, days=21, daily=6_000, names=None, seed=0):
    """Return a row for each user, with a conversion, its revenue, an error flag and a device."""
    rng, row_count = np.random.default_rng(seed), days * daily
    names = names or ["control", "new checkout", "one page"][: len(lifts) + 1]
    variant = rng.integers(len(names), size=row_count)
    converted = rng.random(row_count) < 0.1 * (1 + np.array([0, *lifts]))[variant]
    error_rates = 0.2 * (1 + np.array([0, *(error_lifts or [0] * len(lifts))]))
    return pl.DataFrame(
        {
            "variant": np.array(names)[variant],
            "date": np.datetime64(START_DATE) + np.arange(row_count) // daily,
            "converted": converted.astype(int),
            "revenue": (converted * rng.lognormal(3.6, 0.7, row_count)).round(2),
            "errors": (rng.random(row_count) < error_rates[variant]).astype(int),
            "device": rng.choice(
                ["desktop", "iOS", "Android", "tablet"], row_count, p=[0.4, 0.3, 0.2, 0.1]
            ),
        }
    )


def analyze_users(users, tolerance="10%", metrics=("converted",), **options):
    """Return the analysis of `simulate_users`. A `tolerance` makes errors a guardrail."""
    guardrails = (
        [bl.Metric("errors", guardrail=tolerance, lower_is_better=True)] if tolerance else []
    )
    return bl.analyze(
        users, variant="variant", time="date", metrics=[*metrics, *guardrails], **options
    )


def simulate_events(user_count=12_000, seed=0):
    """Return a log of exposures and funnel steps, in which the treatment helps at the cart."""
    rng, frames = np.random.default_rng(seed), []
    is_treated = rng.random(user_count) < 0.5
    seconds, is_active = rng.uniform(0, 21 * 86_400, user_count), np.ones(user_count, dtype=bool)
    for event, rate in {
        "visit": 1,
        "view": 0.7,
        "cart": 0.3 + 0.09 * is_treated,
        "buy": 0.5,
    }.items():
        is_active = is_active & (rng.random(user_count) < rate)
        columns = {
            "user": np.arange(user_count),
            "variant": np.where(is_treated, "new", "control"),
            "event": event,
            "time": np.datetime64(datetime(2026, 3, 2), "ms")
            + (1000 * seconds).astype("timedelta64[ms]"),
            "load_ms": rng.lognormal(6, 0.5, user_count).round(),
        }
        frames.append(pl.DataFrame(columns).filter(is_active & (seconds < 21 * 86_400)))
        seconds = seconds + rng.exponential(60_000, user_count)
    return pl.concat(frames)


def simulate_programme(experiment_count=40, visitors=40_000, seed=0):
    """Return totals of many experiments. The first has a broken split, and the last one variant."""
    rng = np.random.default_rng(seed)
    counts = np.full((experiment_count, 2), visitors)
    counts[0, 1] = 0.8 * visitors
    rates = 0.05 * np.exp(rng.normal(0, 0.12, (experiment_count, 1)) * [0, 1])
    columns = {
        "experiment": np.repeat([f"test {index}" for index in range(experiment_count)], 2),
        "variant": ["control", "new"] * experiment_count,
        "visitors": counts.ravel(),
        "conversions": rng.binomial(counts, rates).ravel(),
    }
    return pl.DataFrame(columns)[:-1]


def analyze_programme(totals, **options):
    """Return the analyses of `simulate_programme`."""
    columns = {"experiment": "experiment", "variant": "variant", "visitors": "visitors"}
    return bl.analyze_each(totals, metrics="conversions", **columns, **options)


def _analyze_ship():
    metrics = ("converted", bl.Metric("revenue", cap="99%"))
    return analyze_users(simulate_users(), metrics=metrics, annual_visitors=2_000_000)


def _analyze_harmed_segment():
    users = simulate_users((0.25,))
    is_lost = (pl.col("device") == "tablet") & (pl.col("variant") != "control")
    is_lost &= pl.int_range(pl.len()) % 2 == 0
    return analyze_users(users.with_columns(converted=pl.col("converted") * ~is_lost), by="device")


def _analyze_faded():
    early, late = simulate_users((0.6,), days=10), simulate_users((0,), days=25, seed=1)
    late = late.with_columns(pl.col("date") + timedelta(days=10))
    return analyze_users(pl.concat([early, late]), None)


def _analyze_undecided():
    analysis = analyze_users(simulate_users((0.02,), days=10))
    priors = bl.compare_priors(
        analysis["converted"], {"flat": None, "lift:5%": bl.LiftPrior.within("5%")}
    )
    return replace(analysis, prior_comparison=priors, shows_recommended_split=True)


def _analyze_funnel():
    return bl.analyze(
        simulate_events(),
        variant="variant",
        unit="user",
        time="time",
        exposure="event=visit",
        funnel="event=view,cart,buy",
        metrics=[
            bl.Metric("event=buy:time", window="7d", lower_is_better=True),
            bl.Metric("load_ms:p95", lower_is_better=True),
        ],
    )


def _analyze_names(names):
    users = simulate_users(np.linspace(0, 0.3, len(names) - 1), days=14, names=names)
    return analyze_users(users, None, control=names[0])


# Each scenario's decision, its reason, and the function that builds it.
SCENARIOS = {
    "ship": ("ship", "winner", _analyze_ship),
    "harmed_segment": ("ship", "winner", _analyze_harmed_segment),
    "one_blocked": ("ship", "winner", lambda: analyze_users(simulate_users((0.4, 0.2), (0.4, 0)))),
    "non_inferior": (
        "ship",
        "non_inferior",
        lambda: analyze_users(simulate_users((0,)), non_inferiority="10%"),
    ),
    "control_wins": ("keep_control", "winner", lambda: analyze_users(simulate_users((-0.15,)))),
    "blocked": ("keep_control", "blocked", lambda: analyze_users(simulate_users((0.25,), (0.4,)))),
    "futile": (
        "keep_control",
        "futile",
        lambda: analyze_users(simulate_users((0,)), min_lift="10%"),
    ),
    "severe_harm": (
        "keep_control",
        "severe_harm",
        lambda: analyze_users(simulate_users((-0.7,), days=3)),
    ),
    "undecided": ("keep_running", "insufficient_evidence", _analyze_undecided),
    "too_early": (
        "keep_running",
        "too_early",
        lambda: analyze_users(simulate_users((0.25,), (0.3,), days=4)),
    ),
    "pending": ("keep_running", "guardrail_pending", lambda: analyze_users(simulate_users(), "1%")),
    "faded": ("keep_running", "faded", _analyze_faded),
    "invalid": ("invalid", "failed_check", lambda: analyze_users(simulate_users(), split=[55, 45])),
    "funnel": ("ship", "winner", _analyze_funnel),
    "long_names": ("ship", "winner", lambda: _analyze_names(LONG_NAMES)),
    "hostile_names": ("ship", "winner", lambda: _analyze_names(HOSTILE_NAMES)),
}


@cache
def get_scenario(name):
    """Return the analysis of a scenario, after confirming that it reaches its decision."""
    decision, reason, build_analysis = SCENARIOS[name]
    analysis = build_analysis()
    assert (analysis.verdict.decision, analysis.verdict.reason) == (decision, reason)
    return analysis
