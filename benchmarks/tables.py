"""How fast tables are analysed, as ratios from one run.

    python benchmarks/tables.py [--directory DIRECTORY] [--cpu] [SECTION...]

The sections are scan, warm, command and events; scale (300M rows, 200M events) runs only if named.
The simulated files, about 2 GB, are kept in DIRECTORY for the next run. `--cpu` compares CPU time,
for a machine that is busy with other work. Requires tea-tasting and DuckDB.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

METRICS = ["clicked", "bought", "spend"]
METRIC_ARGUMENTS = [word for name in METRICS for word in ("--metric", name)]
EVENTS_PER_USER = 10
EVENT_ARGUMENTS = shlex.split(
    "--variant variant --unit user --time time --exposure event=exposed --metric event=purchase "
    "--metric revenue --metric event=visit --metric-window 7d..14d"
)

TEA_TASTING_SCRIPT = """
import sys, tea_tasting as tt
path, backend, unit = sys.argv[1:]
extension = path.removesuffix(".gz").rpartition(".")[2]
names = ["clicked", "bought", "spend"]
if backend == "duckdb":
    import duckdb
    rows = getattr(duckdb, "read_" + extension.replace("jsonl", "json"))(path)
    if unit:
        values = "v, max(clicked) clicked, max(bought) bought, sum(spend) spend"
        rows = rows.aggregate(values, "user_id, v")
else:
    import polars as pl
    readers = {"jsonl": "scan_ndjson", "xlsx": "read_excel"}
    rows = getattr(pl, readers.get(extension, "scan_" + extension))(path)
    if unit:
        rows = rows.group_by("user_id", "v").agg(pl.max("clicked", "bought"), pl.sum("spend"))
print(tt.Experiment({name: tt.Mean(name) for name in names}, variant="v").analyze(rows))
"""

# The three metrics of EVENT_ARGUMENTS, without history or checks.
DUCKDB_EVENTS_SCRIPT = """
import sys, duckdb
print(duckdb.execute('''
    WITH exposures AS (
        SELECT user, min(variant) AS variant, min(time) AS start FROM read_parquet($1)
        WHERE event = 'exposed' GROUP BY user HAVING min(variant) = max(variant)
    ), outcomes AS (
        SELECT user, max((event = 'purchase')::INT) AS bought, sum(revenue) AS revenue,
            max((event = 'visit' AND time >= start + INTERVAL 7 DAY
                AND time < start + INTERVAL 14 DAY)::INT) AS retained
        FROM read_parquet($1) JOIN exposures USING (user)
        WHERE event IN ('purchase', 'visit') AND time >= start GROUP BY user
    )
    SELECT variant, count(*), sum(bought), sum(revenue), sum(revenue * revenue),
        sum(retained) FILTER (start < TIMESTAMP '2026-03-16'),
        count(*) FILTER (start < TIMESTAMP '2026-03-16')
    FROM exposures LEFT JOIN outcomes USING (user) GROUP BY variant
''', [sys.argv[1]]).fetchall())
"""


def simulate_rows(row_count: int, user_count: int | None) -> pl.DataFrame:
    """Return rows of 60 days, with shuffled ids of `user_count` users if that is given."""
    random = np.random.default_rng(0)
    users, bought = random.permutation(row_count), random.random(row_count) < 0.05
    users %= user_count or row_count
    return pl.DataFrame(
        {
            **({"user_id": users} if user_count else {}),
            "v": pl.Series(["A", "B"]).gather(random.integers(0, 2, row_count)[users]),
            "day": pl.Series(random.integers(20_500, 20_560, row_count)).cast(pl.Date),
            "clicked": (random.random(row_count) < 0.3).astype(np.int64),
            "bought": bought.astype(np.int64),
            "spend": bought * random.lognormal(3, 1, row_count).round(2),
        }
    )


def simulate_events(event_count: int, seed: int) -> pl.DataFrame:
    """Return a log of 28 days in order of time. Each seed has its own users."""
    random = np.random.default_rng(seed)
    user_count = event_count // EVENTS_PER_USER
    other_count = event_count - user_count
    users = np.concatenate([np.arange(user_count), random.integers(0, user_count, other_count)])
    kinds = np.concatenate(
        [np.zeros(user_count, int), random.choice([1, 2, 3], other_count, p=[0.5, 0.48, 0.02])]
    )
    is_exposure, is_purchase = pl.Series(kinds == 0), pl.Series(kinds == 3)
    offsets = random.integers(0, 28 * 86_400 * 10**6, event_count).astype("timedelta64[us]")
    return pl.select(
        time=pl.Series(np.datetime64("2026-03-02", "us") + offsets),
        user=pl.Series(users + seed * user_count),
        event=pl.Series(["exposed", "visit", "view", "purchase"]).gather(kinds),
        variant=pl.when(is_exposure).then(
            pl.Series(["A", "B"]).gather(random.integers(0, 2, event_count))
        ),
        revenue=pl.when(is_purchase).then(pl.Series(random.lognormal(3, 1, event_count).round(2))),
    ).sort("time")


@dataclass(frozen=True)
class Benchmark:
    directory: Path
    measures_cpu: bool

    def write_rows(self, extension: str, row_count: int, user_count: int | None = None) -> Path:
        path = self.directory / f"{row_count}-rows-{user_count or 'no'}-users.{extension}"
        if not path.exists():
            writers = {"jsonl": "write_ndjson", "xlsx": "write_excel", "csv.gz": "write_csv"}
            write = getattr(
                simulate_rows(row_count, user_count), writers.get(extension, f"write_{extension}")
            )
            write(path, **({"compression": "gzip"} if extension == "csv.gz" else {}))
        return path

    def write_events(self, file_count: int) -> str:
        """Return the glob of `file_count` files, at most 10, of 20M events each."""
        for seed in range(file_count):
            if not (path := self.directory / f"events-{seed}.parquet").exists():
                simulate_events(20_000_000, seed).write_parquet(path)
        return str(self.directory / f"events-[0-{file_count - 1}].parquet")

    def read_clock(self) -> float:
        if not self.measures_cpu:
            return time.perf_counter()
        return time.process_time() + os.times().children_user + os.times().children_system

    def measure(self, repeat_count: int, *jobs: Callable[[], object]) -> list[float]:
        """Return the least time of each job. They alternate, so that load affects all alike."""
        seconds = np.zeros((repeat_count, len(jobs)))
        for repeat, index in np.ndindex(seconds.shape):
            start = self.read_clock()
            jobs[index]()
            seconds[repeat, index] = self.read_clock() - start
        return list(seconds.min(axis=0))


def run_process(*command: object) -> float:
    """Run a command, and return its peak memory in GB."""
    # A small process starts it, since a direct child would report this process's own peak.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    arguments = [sys.executable, "-S", "-c", script, *map(str, command)]
    return int(subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout) / 1e6


def build_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "bayeslift", "analyze", *map(str, arguments)]


def make_job(command: list[str]) -> Callable[[], object]:
    return partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|:--|" + "--:|" * (len(cells) - 1))


def analyze_rows(source: object, metrics: list[str], **options: object) -> object:
    import bayeslift as bl

    return str(bl.analyze(source, variant="v", metrics=metrics, **options))


def group_rows(path: Path, keys: list[str], other_names: list[str]) -> pl.DataFrame:
    rows = pl.scan_csv(path) if path.suffix == ".csv" else pl.scan_parquet(path)
    moments = [pl.len(), pl.col(METRICS).mean(), pl.col(METRICS).var().name.suffix("_variance")]
    return rows.group_by("v", *keys).agg(*moments, pl.col(other_names).max()).collect()


def report_scan(benchmark: Benchmark) -> None:
    """Time a warm call against a bare Polars group-by that reads the same columns."""
    print_header("Warm call", "Seconds", "Over a bare group-by")
    for extension, row_count in [("parquet", 30_000_000), ("csv", 10_000_000)]:
        for name, user_count, options, keys in [
            ("dates ignored", None, {"time": False}, []),
            ("dates checked", None, {}, ["day"]),
            ("with history", None, {"time": "day"}, ["day"]),
            ("dates and ids checked", row_count, {}, ["day"]),
        ]:
            path = benchmark.write_rows(extension, row_count, user_count)
            ours, bare = benchmark.measure(
                3,
                partial(analyze_rows, path, METRICS, **options),
                partial(group_rows, path, keys, ["user_id"] if user_count else []),
            )
            print_row(
                f"{row_count:,} rows of {extension}, {name}", f"{ours:.2f}", f"{ours / bare:.2f}"
            )


def report_warm(benchmark: Benchmark) -> None:
    """Time a call and its printed result on Parquet, in a process that has imported everything."""
    import duckdb
    import tea_tasting as tt

    def analyze_with_peer(read: Callable[[str], object], path: Path, metrics: list[str]) -> str:
        experiment = tt.Experiment({name: tt.Mean(name) for name in metrics}, variant="v")
        return str(experiment.analyze(read(str(path))))

    print_header("Warm call on Parquet", "Ours, ms", "tea-tasting, ms", "Times as fast")
    for row_count in (10_000, 1_000_000, 10_000_000):
        path = benchmark.write_rows("parquet", row_count)
        for metrics in (["bought"], METRICS):
            ours, *peers = benchmark.measure(
                9,
                partial(analyze_rows, path, metrics),
                *(
                    partial(analyze_with_peer, read, path, metrics)
                    for read in (pl.scan_parquet, duckdb.read_parquet)
                ),
            )
            cells = f"{ours * 1e3:.1f}", f"{min(peers) * 1e3:.1f}", f"{min(peers) / ours:.2f}"
            print_row(f"{row_count:,} rows, {' and '.join(metrics)}", *cells)


def report_command(benchmark: Benchmark) -> None:
    """Time the whole command against a tea-tasting script on the faster of its two backends."""
    print_header("Whole command, three metrics", "Ours, s", "tea-tasting, s", "Times as fast")
    for name, extension, row_count, user_count in [
        ("30M rows of Parquet", "parquet", 30_000_000, None),
        ("The same, with ids to check", "parquet", 30_000_000, 30_000_000),
        ("10M rows of CSV", "csv", 10_000_000, None),
        ("The same, with ids to check", "csv", 10_000_000, 10_000_000),
        ("`--unit`, 10M rows of 2M users", "parquet", 10_000_000, 2_000_000),
        ("10M rows of gzipped CSV", "csv.gz", 10_000_000, None),
        ("5M rows of JSON Lines", "jsonl", 5_000_000, None),
        ("200,000 rows of xlsx", "xlsx", 200_000, None),
    ]:
        path = benchmark.write_rows(extension, row_count, user_count)
        unit = "user_id" if "--unit" in name else ""
        command = build_command(
            path, "--variant", "v", *METRIC_ARGUMENTS, *(["--unit", unit] if unit else [])
        )
        backends = ["polars"] if extension == "xlsx" else ["polars", "duckdb"]
        peer_commands = [
            [sys.executable, "-c", TEA_TASTING_SCRIPT, str(path), b, unit] for b in backends
        ]
        ours, *peers = benchmark.measure(2, *map(make_job, [command, *peer_commands]))
        print_row(name, f"{ours:.2f}", f"{min(peers):.2f}", f"{min(peers) / ours:.2f}")


def report_events(benchmark: Benchmark) -> None:
    """Time conversion, revenue and retention from a log against one hand-written DuckDB query."""
    pattern = benchmark.write_events(1)
    command = build_command(pattern, *EVENT_ARGUMENTS)
    query = [sys.executable, "-c", DUCKDB_EVENTS_SCRIPT, pattern]
    ours, peer = benchmark.measure(3, make_job(command), make_job(query))
    print_header("Event log, with history", "Ours, s", "DuckDB query, s", "Over the query")
    print_row("20M events of 2M users", f"{ours:.2f}", f"{peer:.2f}", f"{ours / peer:.2f}")


def report_scale(benchmark: Benchmark) -> None:
    """Measure time and peak memory at ten times the size."""
    rows_path = benchmark.write_rows("parquet", 30_000_000)
    copies = [rows_path.with_name(f"copy-{index}.parquet") for index in range(10)]
    for path in copies:
        path.unlink(missing_ok=True)
        path.hardlink_to(rows_path)
    print_header("Whole command", "Seconds", "Peak, GB")
    for factor in (1, 10):
        commands = {
            # Copies of a file multiply its chance imbalances by day, which would fail the check.
            f"{30 * factor}M rows": build_command(
                *copies[:factor], "--variant", "v", "--no-time", *METRIC_ARGUMENTS
            ),
            f"{20 * factor}M events": build_command(
                benchmark.write_events(factor), *EVENT_ARGUMENTS
            ),
        }
        for name, command in commands.items():
            start = benchmark.read_clock()
            peak = run_process(*command)
            print_row(name, f"{benchmark.read_clock() - start:.1f}", f"{peak:.2f}")


SECTIONS = {
    "scan": report_scan,
    "warm": report_warm,
    "command": report_command,
    "events": report_events,
    "scale": report_scale,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", default=["scan", "warm", "command", "events"])
    parser.add_argument("--directory", type=Path)
    parser.add_argument("--cpu", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = arguments.directory or Path(temporary_directory)
        directory.mkdir(parents=True, exist_ok=True)
        for section in arguments.sections:
            SECTIONS[section](Benchmark(directory, arguments.cpu))


if __name__ == "__main__":
    main()
