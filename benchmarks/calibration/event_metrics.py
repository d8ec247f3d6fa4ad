"""Coverage and false winners for percentiles and for the time until an event, on simulated logs.

Each simulated test is one experiment of a log, which goes through the query as a user's would.
"""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl
from adjustments import measure_coverage

from bayeslift.aggregates import map_arrays, stack_aggregates
from bayeslift.api.loading import load_experiments
from bayeslift.inference import Decision, evaluate_experiment
from bayeslift.metrics import FittedMetric, fit_metric
from bayeslift.spec import Metric
from bayeslift.spec.job import build_specs

LIFT = 0.05
SECONDS_PER_DAY = 86_400
_ROWS_PER_LOG = 3_000_000
_WINDOW_DAYS = 10
NOISY_METRICS = {
    "Time to a purchase": Metric("event=purchase:time", window="7d", lower_is_better=True),
    "p50 of its value": Metric("value:p50", higher_is_better=True),
    "p95 of its value": Metric("value:p95", higher_is_better=True),
}


def load_log(table: pl.DataFrame, **options):
    """Return the aggregates of every experiment in `table`."""
    source, spec = build_specs(
        {"data": table, "experiment": "test", "variant": "variant", "control": "0", **options}
    )
    return load_experiments(source, spec)


def fit_experiments(table: pl.DataFrame, **options) -> FittedMetric:
    """Return the first metric of every experiment in `table` on its last day, as one batch."""
    loaded = load_log(table, **options)
    final_days = [
        map_arrays(lambda array: array[-1], aggregates.metrics[0])
        for aggregates in loaded.aggregates.values()
    ]
    return fit_metric(stack_aggregates(final_days), loaded.spec.metrics[0], ("0", "1"))


def make_users(runs: int, user_count: int) -> dict[str, np.ndarray]:
    """Return the test, the variant and the id of `user_count` users in each variant."""
    user = np.arange(runs * 2 * user_count)
    return {"test": user // (2 * user_count), "variant": user % 2, "user": user}


def make_latencies(rng, runs, user_count, mean_row_count, cluster_count=None) -> pl.DataFrame:
    """Return lognormal rows. Users differ in their median, and slower ones have more rows."""
    users = make_users(runs, user_count)
    effects = rng.normal(0, 0.3, len(users["user"]))
    row_counts = 1 + rng.poisson((mean_row_count - 1) * np.exp(effects - 0.045))
    if cluster_count:
        users["store"] = assign_clusters(rng, users, cluster_count)
        effects += rng.normal(0, 0.1, users["store"].max() + 1)[users["store"]]
    rows = {name: column.repeat(row_counts) for name, column in users.items()}
    latency = 500 * rng.lognormal(effects.repeat(row_counts), 0.5) * (1 + LIFT * rows["variant"])
    return pl.DataFrame({**rows, "latency": latency})


def assign_clusters(rng, users, cluster_count) -> np.ndarray:
    """Return each user's cluster. Their sizes differ about fourfold."""
    sizes = np.linspace(1, 4, cluster_count // 2)
    position = rng.choice(len(sizes), len(users["user"]), p=sizes / sizes.sum())
    return (2 * users["test"] + users["variant"]) * len(sizes) + position


def measure_percentile_coverage(
    names, user_count, mean_row_count=9, *, cluster_count=None, runs=2_000
) -> list[float]:
    """Return the coverage of the true lift in each of the percentiles `names`."""
    rng, coverages = np.random.default_rng(0), []
    log_count = -(-runs * 2 * user_count * mean_row_count // _ROWS_PER_LOG)
    options = {"unit": "user", "cluster": "store" if cluster_count else None}
    for _ in range(log_count):
        log = make_latencies(rng, runs // log_count, user_count, mean_row_count, cluster_count)
        metrics = (Metric("latency", name, lower_is_better=True) for name in names)
        fits = (fit_experiments(log, metrics=metric, **options) for metric in metrics)
        coverages.append([measure_coverage(metric.lifts[1], LIFT) for metric in fits])
    return np.mean(coverages, axis=0).tolist()


def make_purchase_log(rng, runs, user_count, day_count, rate, cluster_count=None) -> pl.DataFrame:
    """Return exposures over `day_count` days, and the purchases within them.

    A fraction `rate` of the users ever buy, after a mean delay of 6 days, or of 4 in the treatment.
    """
    users = make_users(runs, user_count)
    count, rates = len(users["user"]), rate
    if cluster_count:
        users["store"] = assign_clusters(rng, users, cluster_count)
        rates = rate * rng.uniform(0.7, 1.3, users["store"].max() + 1)[users["store"]]
    exposed = rng.uniform(0, day_count, count)
    delay = np.where(rng.random(count) < rates, rng.exponential(6 - 2 * users["variant"]), np.inf)
    parts = [
        pl.DataFrame({**users, "event": event, "days": days}).filter(pl.col("days") < day_count)
        for event, days in (("exposed", exposed), ("purchase", exposed + delay))
    ]
    return _convert_days_to_times(pl.concat(parts))


def _convert_days_to_times(log: pl.DataFrame) -> pl.DataFrame:
    seconds = ((pl.col("days") + 20_000) * SECONDS_PER_DAY).cast(pl.Int64)
    return log.with_columns(time=pl.from_epoch(seconds)).drop("days")


def compute_restricted_mean(rate: float, mean_delay: float) -> float:
    """Return the true mean of the days until a purchase, up to the window."""
    return (1 - rate) * _WINDOW_DAYS - rate * mean_delay * np.expm1(-_WINDOW_DAYS / mean_delay)


def measure_survival_coverage(user_count, day_count, rate, *, cluster_count=None, runs=1_500):
    """Return the coverage of the true lift in the restricted mean."""
    rng, coverages = np.random.default_rng(0), []
    truth = compute_restricted_mean(rate, 4) / compute_restricted_mean(rate, 6) - 1
    log_count = -(-runs * 4 * user_count // _ROWS_PER_LOG)
    for _ in range(log_count):
        metric = fit_experiments(
            make_purchase_log(rng, runs // log_count, user_count, day_count, rate, cluster_count),
            metrics=Metric("event=purchase:time", window=f"{_WINDOW_DAYS}d", lower_is_better=True),
            unit="user",
            time="time",
            exposure="event=exposed",
            cluster="store" if cluster_count else None,
        )
        coverages.append(measure_coverage(metric.lifts[1], truth))
    return float(np.mean(coverages))


def make_noisy_log(rng, runs, noise, user_count=3_000, day_count=28) -> pl.DataFrame:
    """Return identical variants, whose chance and value of a purchase have noise on each day."""
    users = make_users(runs, user_count)
    exposed = rng.uniform(0, day_count, len(users["user"]))
    bought = exposed + rng.exponential(2, len(exposed))
    day_factors = rng.lognormal(0, noise, (runs, 2, day_count + 1))
    factors = day_factors[users["test"], users["variant"], bought.astype(int).clip(max=day_count)]
    is_purchase = (rng.random(len(exposed)) < 0.3 * factors) & (bought < day_count)
    values = factors * rng.lognormal(3, 0.7, len(exposed))
    purchases = pl.DataFrame({**users, "event": "purchase", "days": bought, "value": values})
    exposures = pl.DataFrame({**users, "event": "exposed", "days": exposed})
    log = pl.concat([purchases.filter(is_purchase), exposures], how="diagonal")
    return _convert_days_to_times(log)


def measure_false_winner_rate(metric_name: str, noise: float, *, runs: int) -> float:
    """Return the fraction of identical variants that the default rule decides on any day."""
    rng, is_decided = np.random.default_rng(0), []
    log_count = -(-runs * 8_000 // _ROWS_PER_LOG)
    for _ in range(log_count):
        loaded = load_log(
            make_noisy_log(rng, runs // log_count, noise),
            metrics=NOISY_METRICS[metric_name],
            unit="user",
            time="time",
            exposure="event=exposed",
        )
        for aggregates in loaded.aggregates.values():
            decisions = evaluate_experiment(loaded.spec, aggregates).history.outcome.decision
            is_decided.append(np.isin(decisions, (Decision.SHIP, Decision.KEEP_CONTROL)).any())
    return float(np.mean(is_decided))


def tabulate_percentiles() -> Iterator[list[str]]:
    """Yield the coverage of percentiles."""
    names = ("p50", "p95", "p99")
    yield ["Users in a variant", "Tests", *names]
    for title, arguments, cluster_count in (
        ("500, 1 row each", (500, 1), None),
        ("3,000, 1 row each", (3_000, 1), None),
        ("500, 9 rows each", (500, 9), None),
        ("3,000, 9 rows each", (3_000, 9), None),
        ("500, 9 rows each, 40 clusters in all", (500, 9), 40),
    ):
        runs = min(2_000, 20_000_000 // math.prod(arguments))
        coverages = measure_percentile_coverage(
            names, *arguments, cluster_count=cluster_count, runs=runs
        )
        yield [title, f"{runs:,}", *(f"{coverage:.1%}" for coverage in coverages)]


def tabulate_survival() -> Iterator[list[str]]:
    """Yield the coverage of the restricted mean over 10 days, in 1,500 tests each."""
    yield ["Users in a variant", "Days of data", "5% ever buy", "40% ever buy"]
    for user_count, day_count, cluster_count in (
        (500, 14, None),
        (3_000, 11, None),
        (3_000, 14, None),
        (3_000, 14, 40),
    ):
        coverages = (
            measure_survival_coverage(user_count, day_count, rate, cluster_count=cluster_count)
            for rate in (0.05, 0.4)
        )
        title = f"{user_count:,}" + (f", {cluster_count} clusters in all" if cluster_count else "")
        yield [title, str(day_count), *(f"{coverage:.1%}" for coverage in coverages)]


def tabulate_noisy_logs() -> Iterator[list[str]]:
    """Yield the false winners of each of `NOISY_METRICS`, in 500 tests each."""
    yield ["False winners", *NOISY_METRICS]
    for noise in (0, 0.1, 0.3):
        rates = (measure_false_winner_rate(name, noise, runs=500) for name in NOISY_METRICS)
        yield [f"Noise {noise:.0%}", *(f"**{r:.1%}**" if r > 0.05 else f"{r:.1%}" for r in rates)]


TABLES = (tabulate_percentiles, tabulate_survival, tabulate_noisy_logs)
