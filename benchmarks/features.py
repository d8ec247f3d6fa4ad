"""Every feature at three sizes, on fresh random data: `python benchmarks/features.py [PATTERN]`.

"Library" is the command's work inside a warm process, its output included; "command" starts a new
process. The peer, tea-tasting, does the nearest work that it offers on the same file.
"""

import contextlib
import gzip
import io
import logging
import re
import shlex
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import tea_tasting as tt

import bayeslift as bl
from bayeslift.cli import main

ROW_COUNTS = (10_000, 1_000_000, 10_000_000)
RUN_COUNTS = (1_000, 10_000, 100_000)
VISITS = "visits.parquet"  # several rows for each user
EVENTS = "events.parquet"  # a log with exposure rows
PEER_IMPORTS = "import polars, tea_tasting"
rng = np.random.default_rng()

PEAK_MEMORY_SCRIPT = """
import re, sys
from bayeslift.cli import run_program
assert run_program() == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""


class Feature(NamedTuple):
    """One row of the table. Both functions take one of `sizes`."""

    sizes: tuple[int, ...]
    build_command: Callable[[int], str]
    run_peer: Callable[[int], object] | None = None


def generate_users(row_count):
    activity, variant = rng.gamma(2, 1, row_count), rng.integers(0, 2, row_count)
    visits = 1 + rng.poisson(activity)
    orders = rng.binomial(visits, 0.02 * (1 + 0.05 * variant))
    columns = {
        "variant": pl.Series(["A", "B"]).gather(variant),
        "day": pl.Series(rng.integers(20_500, 20_560, row_count)).cast(pl.Date),
        "region": rng.integers(0, 20, row_count),
        "store": 2 * rng.integers(0, 200, row_count) + variant,
        "visits": visits,
        "bought": (orders > 0).astype(int),
        "spend": (orders * rng.lognormal(3, 1.2, row_count)).round(2),
        "profit": (activity + rng.normal(0, 3, row_count)).round(2),
        "before": (activity + rng.normal(0, 1, row_count)).round(2),
        "load_ms": rng.lognormal(6, 0.7, row_count).round(1),
    }
    return pl.DataFrame(columns).with_row_index("user")


def generate_events(row_count):
    """Return a log in which a tenth of the rows are exposures, and the rest follow them."""
    user_count = row_count // 10
    user = np.append(np.arange(user_count), rng.integers(0, user_count, row_count - user_count))
    is_later = np.arange(row_count) >= user_count
    event = is_later * rng.choice([1, 2, 3], row_count, p=[0.8, 0.15, 0.05])
    seconds = rng.integers(0, 14 * 86_400, user_count)[user]
    seconds += is_later * rng.integers(1, 21 * 86_400, row_count)
    columns = {
        "user": user,
        "variant": pl.Series(["A", "B"]).gather(rng.integers(0, 2, user_count)[user]),
        "at": pl.Series(1_000_000 * (seconds + 1_772_409_600)).cast(pl.Datetime("us")),
        "event": pl.Series(["exposure", "view", "cart", "purchase"]).gather(event),
    }
    return pl.DataFrame(columns).sort("at")


@cache
def write_table(row_count, suffix):
    path = Path(f"table{row_count}.{suffix}")
    if suffix == "parquet":
        # `store` would get a request for clarification in every feature but its own.
        users = generate_users(row_count)
        users.drop("store").write_parquet(path)
        users.select("variant", "store", "spend").write_parquet(f"table{row_count}.stores.parquet")
    elif suffix == EVENTS:
        generate_events(row_count).write_parquet(path)
    elif suffix == "csv.gz":
        path.write_bytes(gzip.compress(write_table(row_count, "csv").read_bytes(), 1))
    else:
        users = pl.read_parquet(write_table(row_count, "parquet"))
        if suffix == VISITS:
            user = 2 * pl.lit(rng.integers(0, row_count // 6, row_count)) + (
                pl.col("variant") == "B"
            )
            users.select("variant", "day", "spend", user=user).write_parquet(path)
        elif suffix != "stores.parquet":
            table = users.select("variant", "day", "bought", "spend")
            writers = {
                "csv": table.write_csv,
                "jsonl": table.write_ndjson,
                "xlsx": table.write_excel,
            }
            writers[suffix](path)
    return path


def write_past_lifts(lift_count):
    lifts = 0.02 * rng.standard_t(3, lift_count).clip(-20, 20) + rng.normal(0, 0.015, lift_count)
    pl.DataFrame({"lift": lifts, "se": 0.015}).write_csv("history.csv")
    return "history.csv"


def build_experiments_command(experiment_count, options=""):
    columns = {
        "test": np.arange(experiment_count).repeat(2),
        "variant": ["A", "B"] * experiment_count,
        "visitors": 9_000,
        "signups": rng.binomial(9_000, 0.04, 2 * experiment_count),
    }
    pl.DataFrame(columns).write_csv("experiments.csv")
    return (
        "analyze experiments.csv --experiment test --variant variant --visitors visitors "
        f"--metric signups {options}"
    )


def build_compare_command(variant_count, options=""):
    successes = rng.binomial(50_000, 0.05, variant_count)
    return " ".join(["compare", *(f"{i}={k}/50000" for i, k in enumerate(successes)), options])


def build_plan_command(run_count, options=""):
    return f"plan --baseline 5% --lift 5% --daily 4000 --days 60 --runs {run_count} {options}"


def run_tea_tasting(row_count, metric, suffix="parquet", by=None):
    readers = {"parquet": pl.scan_parquet, "jsonl": pl.scan_ndjson, "xlsx": pl.read_excel}
    table = readers.get(suffix.rpartition(".")[2], pl.scan_csv)(write_table(row_count, suffix))
    if suffix == VISITS:
        table = table.group_by("user", "variant").agg(pl.col("spend").sum())
    parts = table.select("variant", by, "bought").collect().partition_by(by) if by else [table]
    return [str(tt.Experiment(metric=metric).analyze(part)) for part in parts]


def make_table_feature(
    options, peer_metric=None, suffix="parquet", sizes=ROW_COUNTS, command="analyze", **peer_options
):
    return Feature(
        sizes,
        lambda row_count: f"{command} {write_table(row_count, suffix)} --variant variant {options}",
        peer_metric and partial(run_tea_tasting, metric=peer_metric, suffix=suffix, **peer_options),
    )


BOUGHT, SPEND = tt.Mean("bought"), tt.Mean("spend")
LOG_OPTIONS = "--unit user --time at --exposure event=exposure"
FEATURES = {
    "Conversion": make_table_feature("--metric bought", BOUGHT),
    "Revenue": make_table_feature("--metric spend", SPEND),
    "Mean": make_table_feature("--metric profit", tt.Mean("profit")),
    "Count": make_table_feature("--metric visits:count", tt.Mean("visits")),
    "Ratio": make_table_feature("--metric spend --per visits", tt.RatioOfMeans("spend", "visits")),
    "Covariate": make_table_feature(
        "--metric profit --covariate before", tt.Mean("profit", "before")
    ),
    "Cap": make_table_feature("--metric spend --cap 99%"),
    "Percentile": make_table_feature("--metric load_ms:p95 --lower-is-better"),
    "400 clusters": make_table_feature("--metric spend --cluster store", suffix="stores.parquet"),
    "20 segments": make_table_feature("--metric bought --by region", BOUGHT, by="region"),
    "60 days": make_table_feature("--metric spend --time day"),
    "--unit": make_table_feature("--metric spend --unit user --duplicates keep", SPEND, VISITS),
    "--unit, 60 days": make_table_feature(
        "--metric spend --unit user --duplicates keep --time day", suffix=VISITS
    ),
    "Funnel": make_table_feature(f"{LOG_OPTIONS} --funnel event=view,cart,purchase", suffix=EVENTS),
    "Time to an event": make_table_feature(
        f"{LOG_OPTIONS} --metric event=purchase:time --metric-window 7d --lower-is-better",
        suffix=EVENTS,
    ),
    "Learned prior, 60 days": make_table_feature("--metric bought --time day --prior prior.json"),
    "JSON, 60 days": make_table_feature("--metric spend --time day --json"),
    "Report, 60 days": make_table_feature(
        "--metric bought --metric spend --time day --report report.html"
    ),
    "A/A test": make_table_feature("--metric spend", command="aa"),
    **{
        suffix: make_table_feature("--metric spend", SPEND, suffix)
        for suffix in ("csv", "csv.gz", "jsonl")
    },
    "xlsx": make_table_feature("--metric spend", SPEND, "xlsx", (1_000, 50_000, 500_000)),
    "Variants": Feature((2, 10, 100), build_compare_command),
    "Variants, prior on the lift": Feature(
        (2, 5, 50), partial(build_compare_command, options="--prior lift:10%")
    ),
    "Experiments": Feature((10, 500, 5_000), build_experiments_command),
    "Experiments, JSON": Feature(
        (10, 500, 5_000), partial(build_experiments_command, options="--json")
    ),
    "Learning (past lifts)": Feature(
        (20, 500, 5_000), lambda lift_count: f"prior {write_past_lifts(lift_count)}"
    ),
    "Plan (runs)": Feature(RUN_COUNTS, build_plan_command),
    "Plan, loss rule (runs)": Feature(
        (200, 2_000, 20_000), partial(build_plan_command, options="--rule loss:0.25%")
    ),
    "Plan, revenue (runs)": Feature(
        RUN_COUNTS, partial(build_plan_command, options="--order-value 60")
    ),
}


def measure_seconds(function, *arguments):
    """Return the shortest of several timings: five of a fast call, and two of a slow one."""
    timer = timeit.Timer(lambda: function(*arguments))
    first = timer.timeit(number=1)
    return min(first, *timer.repeat(repeat=4 if first < 1 else 1, number=1))


def run_in_process(arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(arguments) == 0


def measure_peak_megabytes(arguments):
    command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, *arguments]
    return int(subprocess.run(command, capture_output=True, check=True).stderr) / 1e3


def format_size(size):
    return f"{size / 1e6:g}M" if size >= 1e6 else f"{size / 1e3:g}k" if size >= 1e3 else str(size)


def measure_feature(feature, size):
    """Return the cells of one size: times, peak memory, and the peer's times over ours."""
    arguments, peaks = shlex.split(feature.build_command(size)), []
    library_seconds = measure_seconds(run_in_process, arguments)
    command_seconds = measure_seconds(lambda: peaks.append(measure_peak_megabytes(arguments)))
    cells = [
        format_size(size),
        f"{library_seconds:.2g}",
        f"{command_seconds:.2g}",
        f"{max(peaks):.0f}",
    ]
    if feature.run_peer is None:
        return [*cells, "", ""]
    # Timed again for each row, since a machine's speed drifts.
    import_seconds = measure_seconds(subprocess.run, [sys.executable, "-c", PEER_IMPORTS])
    peer_seconds = measure_seconds(feature.run_peer, size)
    speedups = (peer_seconds / library_seconds, (import_seconds + peer_seconds) / command_seconds)
    return [*cells, *(f"{speedup:.1f}" for speedup in speedups)]


def print_feature_table(pattern):
    print("| Feature | Sizes | Library, s | Command, s | Peak, MB | Library, x | Command, x |")
    print("|:--|" + "--:|" * 6)
    for name, feature in FEATURES.items():
        if re.search(pattern, name, re.IGNORECASE):
            rows = [measure_feature(feature, size) for size in feature.sizes]
            cells = (" / ".join(filter(None, column)) for column in zip(*rows, strict=True))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def compute_figures(result):
    return [
        (variant.prob_best, variant.expected_loss, variant.lift_over_rest.hdi())
        for variant in result.values()
    ]


def compute_exact_figures(data):
    return compute_figures(bl.compare(dict(enumerate(data))))


def compute_sampled_figures(data):
    import pymc as pm

    logging.getLogger("pymc").setLevel(logging.ERROR)
    with bl.to_pymc(bl.compare(dict(enumerate(data)))):
        return compute_figures(bl.from_draws(pm.sample(chains=4, cores=1, progressbar=False)))


def print_sampler_table():
    scenarios = {
        "Real effect": [bl.BinomialData(100_000, k) for k in (21_000, 23_000)],
        "Three variants": [bl.BinomialData(100_000, k) for k in (21_000, 23_000, 22_800)],
        "Fewer, larger orders": [bl.RevenueData(100_000, k, 100_000) for k in (10_000, 8_000)],
        **{
            f"{count} variants": [
                bl.BinomialData(100_000, k) for k in rng.binomial(100_000, 0.2, count)
            ]
            for count in (10, 100)
        },
    }
    print("\n| Chance, loss and lift over the rest, for all | Ours, ms | NUTS, s | Times as fast |")
    print("|:--|--:|--:|--:|")
    for name, data in scenarios.items():
        exact = measure_seconds(compute_exact_figures, data)
        sampled = measure_seconds(compute_sampled_figures, data)
        print(
            f"| {name} | {exact * 1e3:.1f} | {sampled:.1f} | {sampled / exact:,.0f} |", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        bl.learn_prior(write_past_lifts(200)).save("prior.json")
        print_feature_table("".join(sys.argv[1:]))
        if not sys.argv[1:]:
            print_sampler_table()
