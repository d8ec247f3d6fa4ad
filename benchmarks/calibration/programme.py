"""The shrunk total of a programme of experiments, against the true total of what it ships."""

from typing import NamedTuple

import numpy as np

import bayeslift as bl
from bayeslift.planning.programme import estimate_programme_effect

BASELINE = 0.05
# Each draws true log lifts.
SETTINGS = {
    "2% x t(3)": lambda rng, shape: 0.02 * rng.standard_t(3, shape),
    "Normal, sd 5%": lambda rng, shape: rng.normal(0, 0.05, shape),
    "70% none, else sd 8%": lambda rng, shape: (
        rng.normal(0, 0.08, shape) * (rng.random(shape) < 0.3)
    ),
    "Normal, mean -3%, sd 4%": lambda rng, shape: rng.normal(-0.03, 0.04, shape),
    "85% none, else gains of mean 6%": lambda rng, shape: (
        rng.exponential(0.06, shape) * (rng.random(shape) < 0.15)
    ),
}


class Measurement(NamedTuple):
    """The mean totals over the mean true total, and how often the interval held the truth."""

    measured_ratio: float
    shrunk_ratio: float
    coverage: float


def measure_total(setting, experiment_count, visitors, variant_count=2, run_count=300):
    """Return the `Measurement` of simulated programmes, with `visitors` in each variant."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(run_count):
        lifts = np.expm1(SETTINGS[setting](rng, (experiment_count, variant_count)).clip(-1, 1))
        lifts[:, 0] = 0
        conversions = rng.binomial(visitors, BASELINE * (1 + lifts))
        totals = {str(i): bl.BinomialData(visitors, each) for i, each in enumerate(conversions.T)}
        result = bl.compare(totals)
        if effect := estimate_programme_effect([result.evaluation]):
            leaders = result.evaluation.outcome.variant
            truth = lifts[np.arange(experiment_count), leaders][result.verdict.decision == "ship"]
            rows.append((truth.sum(), effect.measured_total_lift, *effect.total_lift))
    true, measured, shrunk, low, high = np.transpose(rows)
    coverage = np.mean((low <= true) & (true <= high))
    return Measurement(measured.sum() / true.sum(), shrunk.sum() / true.sum(), coverage)


def tabulate_programmes():
    sizes = [(50, 30_000, 2), (200, 30_000, 2), (100, 30_000, 4), (200, 200_000, 2)]
    yield ["True lifts", *("{} tests, {:,} x {}".format(*size) for size in sizes)]
    for setting in SETTINGS:
        measurements = (measure_total(setting, *size) for size in sizes)
        yield [setting, *("{:.2f} / {:.2f} / {:.0%}".format(*cell) for cell in measurements)]


TABLES = [tabulate_programmes]
