"""Simulated tables, and shortcuts from options to aggregates, for the tests of tables."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import bayeslift as bl
from bayeslift.api.loading import load_experiments
from bayeslift.spec.job import JobSpec, build_specs

FIRST_DAY = date(2026, 3, 2)


def make_table(header, *rows):
    return pl.DataFrame(rows, schema=header.split(), orient="row", strict=False)


def make_users(user_count=3_000, seed=0):
    """Return a row for each user, over ten days, with no effect."""
    rng = np.random.default_rng(seed)
    bought = rng.random(user_count) < 0.2
    return pl.DataFrame(
        {
            "who": [f"User{index}@shop.example" for index in range(user_count)],
            "arm": rng.choice(["A", "B"], user_count),
            "date": [FIRST_DAY + timedelta(int(day)) for day in rng.integers(0, 10, user_count)],
            "device": rng.choice(["phone", "desk"], user_count),
            "bought": bought.astype(int),
            "spend": bought * rng.lognormal(3, 1, user_count).round(2),
        }
    )


def build_job(data, metrics="x", **options):
    data = pl.DataFrame(data, strict=False) if isinstance(data, dict) else data
    return JobSpec(*build_specs({"data": data, "metrics": metrics, "variant": "arm", **options}))


def load_job(job):
    return load_experiments(job.source, job.experiment)


def load_table(data, metrics="x", **options):
    return load_job(build_job(data, metrics, **options))


def aggregate_table(data, metrics="x", **options):
    return load_table(data, metrics, **options).aggregates[None]


def get_moments(data, metric="x", **options):
    (aggregates,) = aggregate_table(data, metric, **options).metrics
    return aggregates.moments


def summarize_loaded(loaded):
    """Return each variant's units and mean in the first metric, on the last day."""
    aggregates = next(iter(loaded.aggregates.values()))
    moments = aggregates.metrics[0].moments
    pairs = zip(moments.unit_count[-1], moments.mean[-1], strict=True)
    return dict(zip(aggregates.variants, pairs, strict=True))


def summarize_table(data, metric="bought", **options):
    return summarize_loaded(load_table(data, metric, **options))


def compute_expected(users, column="bought"):
    """Return what `summarize_table` should give for a row for each user, by a Polars group-by."""
    rows = (
        users.group_by("arm")
        .agg(pl.col(column).count().alias("unit_count"), pl.col(column).mean())
        .rows()
    )
    return {arm: pytest.approx((count, mean)) for arm, count, mean in rows}


def follow_choices(data, metric, evidence, **options):
    """Assert that the table gets a request with `evidence`, and that each of its choices works.

    Returns:
        The loaded experiments of each choice, by its first option as "name=value". A choice that
        leads to a further request maps to that request.
    """
    job = build_job(data, metric, **options)
    with pytest.raises(bl.ClarificationRequest, match=evidence) as raised:
        load_job(job)
    assert 2 <= len(raised.value.choices) <= 4
    results = {}
    for choice in raised.value.choices:
        key = f"{choice.options[0].name}={choice.options[0].value}"
        try:
            results[key] = load_job(job.apply_options(choice.options))
        except bl.ClarificationRequest as request:
            assert request.message != raised.value.message  # noqa: PT017
            results[key] = request
    return results
