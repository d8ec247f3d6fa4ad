"""The engine against its peers, and its scaling, as ratios from one run: `make bench`.

    python benchmarks/engine.py [PYTHON_WITH_CPRIOR]

Every timing is CPU time, from the counts to the statistics that its row names.
"""

import resource
import subprocess
import sys
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from bayesian_testing.experiments import BinaryDataTest, DeltaLognormalDataTest

import bayeslift as bl

# Visitors in each variant, and the rate. The first setting's absolute times are shown too.
SETTINGS = [(100_000, 0.21), (1_000, 0.02), (60, 0.4), (10**7, 0.003)]
BATCH_SIZE = 10_000

rng = np.random.default_rng()


def time_once(job, call_count=1):
    return timeit.timeit(job, timer=time.process_time, number=call_count) / call_count


def time_jobs(*jobs, round_count=7):
    """Return the minimum seconds of each job. They alternate, so that load slows all equally."""
    for job in jobs:
        job()  # its imports must not count toward the number of calls
    call_counts = [max(1, round(0.03 / time_once(job))) for job in jobs]
    return np.min([list(map(time_once, jobs, call_counts)) for _ in range(round_count)], axis=0)


def run_bayeslift(data, includes_hdi=False):
    result = bl.compare(dict(enumerate(data)))
    ranking = [(variant.prob_best, variant.expected_loss) for variant in result.values()]
    return ranking, result["1"].lift.hdi() if includes_hdi else None


def run_bayesian_testing(data):
    test = BinaryDataTest()
    for index, variant in enumerate(data):
        test.add_variant_data_agg(str(index), variant.trials, variant.successes)
    return test.evaluate()


def time_cprior(data):
    if len(sys.argv) < 2:
        return np.nan
    counts = [str(count) for variant in data for count in (variant.trials, variant.successes)]
    command = [sys.argv[1], str(Path(__file__).with_name("time_cprior.py")), *counts]
    return float(subprocess.run(command, check=True, capture_output=True).stdout)


def draw_conversions(visitors, rate, shape):
    successes = rng.binomial(visitors, rate, shape)
    return [bl.BinomialData(visitors, row if row.ndim else int(row)) for row in successes]


def time_revenue(visitors, rate):
    orders = [rng.lognormal(3, 1, max(2, rng.binomial(visitors, rate))) for _ in range(2)]
    data = [bl.RevenueData(visitors, len(x), x.sum(), x @ x) for x in orders]
    log_sums = [(len(x), x.sum(), np.log(x).sum(), np.log(x) @ np.log(x)) for x in orders]

    def run_peer():
        test = DeltaLognormalDataTest()
        for index, sums in enumerate(log_sums):
            test.add_variant_data_agg(str(index), visitors, *sums)
        return test.evaluate()

    return time_jobs(partial(run_bayeslift, data, True), run_peer)


def time_against_peers(visitors, rate):
    """Return our seconds and the peer's, by (work, peer)."""
    two, three, ten, batch = (
        draw_conversions(visitors, rate, shape) for shape in (2, 3, 10, (2, BATCH_SIZE))
    )
    single, peer_single = time_jobs(
        partial(run_bayeslift, two, True), partial(run_bayesian_testing, two)
    )
    batch_times = time_jobs(
        partial(run_bayeslift, batch), partial(run_bayeslift, batch, True), round_count=3
    )
    ranking, with_hdi = batch_times / BATCH_SIZE
    return {
        ("One test: chance, loss, lift HDI", "bayesian-testing"): (single, peer_single),
        ("Ten variants: chance, loss", "bayesian-testing"): time_jobs(
            partial(run_bayeslift, ten), partial(run_bayesian_testing, ten)
        ),
        ("10,000 tests, each: chance, loss", "cprior"): (ranking, time_cprior(two)),
        ("10,000 tests, each: with lift HDI", "bayesian-testing"): (with_hdi, peer_single),
        ("Three variants: chance, loss", "cprior"): (
            *time_jobs(partial(run_bayeslift, three)),
            time_cprior(three),
        ),
        ("One revenue test, with lift HDI", "bayesian-testing"): time_revenue(visitors, rate),
    }


def print_peer_table():
    headers = [f"{visitors:,} at {rate:.1%}" for visitors, rate in SETTINGS[1:]]
    print(f"| Work | Peer | Ours | Theirs | Times as fast | {' | '.join(headers)} |")
    print("|:--|:--|" + "--:|" * (2 + len(SETTINGS)))
    timings = [time_against_peers(*setting) for setting in SETTINGS]
    for (work, peer), (own_seconds, peer_seconds) in timings[0].items():
        ratios = [f"{timing[work, peer][1] / timing[work, peer][0]:.1f}" for timing in timings]
        times = f"{own_seconds * 1e6:,.1f} us | {peer_seconds * 1e6:,.0f} us"
        print(f"| {work} | {peer} | {times} | {' | '.join(ratios)} |", flush=True)


def build_lift_prior_job(variant_count):
    """Return a job that computes every day's statistics under a prior on the lift."""
    scenario = {"baseline": "5%", "lift": "5%", "daily": 2_000 * variant_count, "days": 60}
    table = bl.simulate(**scenario, variants=variant_count, shape="daily")
    columns = {"variant": "variant", "visitors": "visitors", "time": "date", "control": "A"}
    return lambda: bl.analyze(table, **columns, metrics="conversions", prior="lift:10%").to_dict()


def build_plan_job(variant_count, days=None):
    scenario = {"baseline": "5%", "lift": "3%", "daily": 10_000 * variant_count}
    return partial(bl.plan, **scenario, variants=variant_count, days=days, runs=2_000)


def print_scaling_table():
    print("\n| Work | Variants | Seconds | Last over first |\n|:--|--:|--:|--:|")
    for work, build_job, variant_counts in [
        ("JSON of 60 days under a prior on the lift", build_lift_prior_job, (5, 50)),
        ("A plan of 60 days", partial(build_plan_job, days=60), (2, 10, 20)),
        ("A plan that finds its days", build_plan_job, (2, 10, 20)),
    ]:
        jobs = list(map(build_job, variant_counts))
        jobs[0]()  # imports
        seconds = list(map(time_once, jobs))
        counts, times = (
            " / ".join(map(str, variant_counts)),
            " / ".join(map("{:.2f}".format, seconds)),
        )
        print(f"| {work} | {counts} | {times} | {seconds[-1] / seconds[0]:.1f} |", flush=True)


def main():
    print_peer_table()
    seconds = time_once(partial(run_bayeslift, draw_conversions(*SETTINGS[0], (2, 10**6)), True))
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(
        f"\nA million tests with lift HDIs: {seconds:.0f} s, {peak_megabytes:.0f} MB at the peak."
    )
    print_scaling_table()


if __name__ == "__main__":
    main()
