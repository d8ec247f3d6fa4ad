"""Simulated tables for the tests of inference, and shortcuts to analyse them."""

from datetime import date, timedelta

import numpy as np
import polars as pl

import bayeslift as bl

START = date(2026, 3, 2)
COUNT_COLUMNS = pl.col("visitors", "conversions")


def make_daily_totals(daily_visitors=40_000, shares=(0.5, 0.5), baseline=0.05, seed=0, **lifts):
    """Return daily totals. Each keyword is a metric, with the treatments' lift on each day."""
    rng, day_count = np.random.default_rng(seed), len(lifts["conversions"])
    visitors = rng.multinomial(daily_visitors, shares, day_count)
    variant_count = visitors.shape[1]
    columns = {
        "date": [START + timedelta(day) for day in range(day_count) for _ in range(variant_count)],
        "variant": list("ABCD"[:variant_count]) * day_count,
        "visitors": visitors.ravel(),
    }
    for name, daily_lifts in lifts.items():
        effects = 1 + np.outer(daily_lifts, np.arange(variant_count) > 0)
        columns[name] = rng.binomial(visitors, np.reshape(baseline, (-1, 1)) * effects).ravel()
    return pl.DataFrame(columns).filter(pl.col("visitors") > 0)


def accumulate_totals(table):
    return table.with_columns(COUNT_COLUMNS.cum_sum().over("variant"))


def analyze_totals(table, **options):
    defaults = {"variant": "variant", "visitors": "visitors", "metrics": "conversions"}
    time = {"time": "date"} if "date" in table.columns else {}
    return bl.analyze(table, **defaults | time | options)


def compare_counts(*successes, visitors=100_000, **options):
    """Return the verdict on variants A, B, ... with these successes."""
    data = {
        name: bl.BinomialData(visitors, count)
        for name, count in zip("ABCD", successes, strict=False)
    }
    return bl.compare(data, **options).verdict


def find_check(analysis, name):
    return next(check for check in analysis.checks if check.name == name)
