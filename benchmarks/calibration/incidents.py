"""False alarms of the health checks, and their power to find outages, on simulated daily totals."""

from collections.abc import Iterator

import numpy as np

from bayeslift.aggregates import ExperimentAggregates, MetricAggregates, Moments
from bayeslift.inference import evaluate_experiment
from bayeslift.spec import ExperimentSpec, Metric, TableSpec

DAY_COUNT = 60
FIRST_OUTAGE_DAY = 20
_RATE = 0.05
_WEEKLY_PATTERN = np.resize([1.1, 1.1, 1.1, 1.1, 1, 0.8, 0.8], DAY_COUNT)[:, None]


def simulate_failures(
    daily_conversions, noise, outage=(), *, runs=2_000, variant_count=2, metric_count=1
) -> np.ndarray:
    """Return whether any check fails, with shape (runs, days).

    Args:
        daily_conversions: Expected in each variant.
        noise: The standard deviation of the log of each variant's daily rate.
        outage: Factors on the last variant's rate, on the days from `FIRST_OUTAGE_DAY`.
    """
    rng, shape = np.random.default_rng(0), (runs, DAY_COUNT, variant_count)
    visitors = rng.poisson(daily_conversions / _RATE, shape)
    unit_count = visitors.cumsum(1).astype(float)
    metrics = []
    for _ in range(metric_count):
        rates = _RATE * _WEEKLY_PATTERN * rng.lognormal(0, noise, shape)
        rates[:, FIRST_OUTAGE_DAY : FIRST_OUTAGE_DAY + len(outage), -1] *= outage
        total = rng.binomial(visitors, rates).cumsum(1).astype(float)
        metrics.append(MetricAggregates(Moments(unit_count, total, total, None)))
    aggregates = ExperimentAggregates(
        variants=tuple(map(str, range(variant_count))),
        metrics=tuple(metrics),
        assigned_count=unit_count,
        unit_count=unit_count,
        is_reported=np.ones(shape, dtype=bool),
        times=tuple(map(float, range(1, DAY_COUNT + 1))),
        has_summed_rows=True,
    )
    spec = ExperimentSpec(
        metrics=[Metric(f"metric{index}", "conversion") for index in range(metric_count)],
        table=TableSpec(time="day", visitors="visitors"),
    )
    checks = evaluate_experiment(spec, aggregates).history.checks
    return np.any([check.is_found for check in checks if check.severity == "fail"], axis=0)


def tabulate_false_alarms(runs=4_000) -> Iterator[list[str]]:
    """Yield the fraction of healthy tests that fail any check on any of 60 days."""
    yield ["Conversions a day", "No noise", "10% noise", "10%, 4 variants, 3 metrics", "30% noise"]
    for conversions in (3, 20, 100, 10_000):
        failures = [
            simulate_failures(conversions, 0, runs=runs),
            simulate_failures(conversions, 0.1, runs=runs),
            simulate_failures(conversions, 0.1, runs=runs, variant_count=4, metric_count=3),
            simulate_failures(conversions, 0.3, runs=runs),
        ]
        yield [f"{conversions:,}", *(f"{fails.any(-1).mean():.1%}" for fails in failures)]


def tabulate_outages(runs=1_000) -> Iterator[list[str]]:
    """Yield the fraction of outages in one variant that are found, with 10% of daily noise."""
    outages = {
        "1 day of none": [0],
        "2 days at -85%": [0.15] * 2,
        "7 days of none": [0] * 7,
        "7 days at -50%": [0.5] * 7,
    }
    yield ["Conversions a day", *outages]
    for conversions in (20, 100, 10_000):
        failures = (
            simulate_failures(conversions, 0.1, rates, runs=runs) for rates in outages.values()
        )
        yield [f"{conversions:,}", *(f"{fails[:, -1].mean():.1%}" for fails in failures)]


TABLES = (tabulate_false_alarms, tabulate_outages)
