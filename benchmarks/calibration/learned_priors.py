"""Learned priors, always judged on experiments that were left out of the fit."""

import numpy as np
import polars as pl
import real_data
from scipy import special
from simulation import NewVisitors, draw_fat_tailed_lifts, simulate_runs

import bayeslift as bl


def compare_counts(trials, successes, prior=None):
    """Return the batch of comparisons. Arrays are (tests, 2), the control first."""
    return bl.compare(
        {name: bl.BinomialData(trials[:, i], successes[:, i]) for i, name in enumerate("AB")},
        prior=prior,
    )


def iterate_held_out_lifts(trials, successes, folds, history):
    """Yield each test's lift under a prior that was learned from the other folds."""
    for fold in np.unique(folds):
        is_held_out = folds == fold
        prior = bl.learn_prior(compare_counts(*(counts[~is_held_out] for counts in history)))
        yield (
            is_held_out,
            compare_counts(trials[is_held_out], successes[is_held_out], prior)["B"].lift,
        )


def measure_asos_errors(snapshot):
    """Return squared errors of metric 1's lift at a quarter of the traffic, against the last."""
    rows = (
        real_data.read_table("asos.csv", schema_overrides={"experiment_id": pl.String})
        .filter(pl.col("metric_id") == 1, pl.col("count_c") > 0, pl.col("count_t") > 0)
        .sort("experiment_id", "variant_id", "time_since_start")
    )
    series, size = ["experiment_id", "variant_id"], pl.col("count_c") + pl.col("count_t")
    final = rows.group_by(series, maintain_order=True).last()
    excess = size / size.last().over(series) - 0.25
    is_excluded = {
        "last before": excess > 0,
        "nearest to": pl.lit(False),
        "first after": excess < 0,
    }[snapshot]
    early = (
        rows.sort(*series, is_excluded & excess.is_finite(), excess.abs())
        .group_by(series, maintain_order=True)
        .first()
    )

    def get_counts(table):
        trials = table.select("count_c", "count_t").to_numpy()
        return trials, np.rint(trials * table.select("mean_c", "mean_t").to_numpy())

    truth, learned = (final["mean_t"] / final["mean_c"] - 1).to_numpy(), np.empty(len(final))
    for is_held_out, lift in iterate_held_out_lifts(
        *get_counts(early), final["experiment_id"].to_numpy(), get_counts(final)
    ):
        learned[is_held_out] = lift.mean
    flat = compare_counts(*get_counts(early))["B"].lift.median
    return [np.mean((estimate - truth) ** 2) for estimate in (flat, learned, 0)]


def measure_upworthy_errors(seed):
    """Return squared errors of the log lift from a tenth of the impressions, against the rest.

    Then the share of those later lifts that lie in the 95% predictive interval.
    """
    pairs = (
        real_data.read_table("upworthy.csv")
        .filter(~pl.col("test_week").is_between(201325, 201402))
        .group_by("clickability_test_id", maintain_order=True)
        .head(2)
        .filter(pl.len().over("clickability_test_id") == 2)
    )
    trials, clicks = (pairs[name].to_numpy().reshape(-1, 2) for name in ("impressions", "clicks"))
    rng = np.random.default_rng(seed)
    early_trials = trials // 10
    early_clicks = rng.hypergeometric(clicks, trials - clicks, early_trials)
    later = compare_counts(trials - early_trials, clicks - early_clicks)["B"].lift
    truth = np.log1p(later.median)
    noise = np.diff(np.log1p(later.interval(0.6827)), axis=0)[0] / 2

    learned, percentiles = np.empty((2, len(truth)))
    probs = (np.arange(50)[:, None] + 0.5) / 50
    for is_held_out, lift in iterate_held_out_lifts(
        early_trials, early_clicks, rng.integers(0, 5, len(truth)), (trials, clicks)
    ):
        logs = np.log1p(lift.quantile(probs))
        learned[is_held_out], percentiles[is_held_out] = (
            logs.mean(0),
            special.ndtr((truth[is_held_out] - logs) / noise[is_held_out]).mean(0),
        )
    flat = np.log1p(compare_counts(early_trials, early_clicks)["B"].lift.median)
    return [
        *(np.mean((estimate - truth) ** 2) for estimate in (flat, learned, 0)),
        np.mean(np.abs(percentiles - 0.5) < 0.475),
    ]


def tabulate_real_histories():
    yield [
        "Data",
        "Flat prior's error / learned",
        "No-lift guess's error / learned",
        "Later lift in the 95% interval",
    ]
    for snapshot in ("last before", "nearest to", "first after"):
        flat, learned, no_lift = measure_asos_errors(snapshot)
        yield [
            f"ASOS, the snapshot {snapshot} a quarter",
            f"{flat / learned:.2f}",
            f"{no_lift / learned:.2f}",
            "",
        ]
    flat, learned, no_lift, coverage = np.mean(
        [measure_upworthy_errors(seed) for seed in range(5)], axis=0
    )
    yield [
        "Upworthy, 5 seeds",
        f"{flat / learned:.2f}",
        f"{no_lift / learned:.2f}",
        f"{coverage:.1%}",
    ]


def measure_traffic_saved(seed, run_count=4_000, day_count=90):
    """Return the days and loss when stopping at safe, and a fixed test's days for that loss."""
    rng = np.random.default_rng(seed)
    past_lifts = np.insert(draw_fat_tailed_lifts(rng, (200, 1)), 0, 0, axis=1)
    trials = rng.multinomial(240_000, [0.5, 0.5], 200)
    prior = bl.learn_prior(compare_counts(trials, rng.binomial(trials, 0.05 * (1 + past_lifts))))
    runs = simulate_runs(
        NewVisitors(),
        draw_fat_tailed_lifts,
        run_count,
        day_count,
        seed,
        max_loss="0.25%",
        prior=prior,
    )
    # A fixed test picks the worse variant when the noise in its lift outweighs the lift.
    lifts, durations = np.abs(runs.lifts[:, 1]), np.arange(1, 300)
    standard_errors = np.sqrt(2 * 0.95 / (0.05 * 2_000 * durations))
    fixed_losses = (lifts * special.ndtr(-lifts / standard_errors[:, None])).mean(1)
    loss = runs.losses.mean()
    return runs.stop_days.mean(), loss, np.interp(-loss, -fixed_losses, durations)


def tabulate_traffic_saved():
    yield ["Past tests", "Mean days", "Loss", "Days of a fixed test with that loss", "Ratio"]
    for seed in range(3):
        days, loss, fixed_days = measure_traffic_saved(seed)
        cells = f"{days:.1f}", f"{loss:.3%}", f"{fixed_days:.1f}", f"{fixed_days / days:.2f}"
        yield [f"200, seed {seed}", *cells]


TABLES = (tabulate_real_histories, tabulate_traffic_saved)
