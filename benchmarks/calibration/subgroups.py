"""Segments that stand out or are harmed, and randomised clusters."""

import numpy as np
from simulation import build_aggregates, build_conversions, evaluate_history

from bayeslift.aggregates import ClusterMoments, MetricAggregates, stack_aggregates
from bayeslift.aggregates.clusters import compute_cluster_moments
from bayeslift.inference import Status, evaluate_experiment
from bayeslift.spec import ExperimentSpec, Metric, TableSpec

_SEGMENT_COUNT = 20


def measure_segment_findings(first_lift, run_count, other_lift=0.1, seed=0):
    """Return how often the first segment and any other are singled out, and are called harmed."""
    rng, findings = np.random.default_rng(seed), []
    spec = ExperimentSpec(metrics=(Metric("metric", "conversion"),), table=TableSpec(by="segment"))
    for _ in range(run_count):
        sizes = np.append(2_000, np.rint(2_000 * rng.lognormal(0, 0.8, _SEGMENT_COUNT - 1)))
        visitors = sizes.astype(int)[:, None, None].repeat(2, -1)
        rates = rng.uniform(0.03, 0.1, (_SEGMENT_COUNT, 1, 1)) * np.ones(2)
        rates[:, 0, 1] *= 1 + np.append(first_lift, np.full(_SEGMENT_COUNT - 1, other_lift))
        conversions = rng.binomial(visitors, rates)
        by_name = {
            str(index): build_aggregates(build_conversions(*counts), times=None)
            for index, counts in enumerate(zip(visitors, conversions, strict=True))
        }
        overall = build_conversions(visitors.sum(0), conversions.sum(0))
        aggregates = build_aggregates(overall, times=None, segmentations={"segment": by_name})
        segments = evaluate_experiment(spec, aggregates).get_segments(0, 1)["segment"]
        findings.append(
            [
                is_found
                for names in (set(segments.singled_out), set(segments.harmed))
                for is_found in ("0" in names, bool(names - {"0"}))
            ]
        )
    return np.mean(findings, axis=0)


def tabulate_segments():
    yield [
        "Lift in one segment, and in the other 19",
        "It is singled out",
        "Another is",
        "It is called harmed",
        "Another is",
    ]
    for first, other in ((0, 0), (0.1, 0.1), (0.6, 0.1), (1.0, 0.1), (-0.5, 0.1)):
        rates = measure_segment_findings(first, 1_000, other)
        yield [f"{first:.0%}, {other:.0%}", *(f"{rate:.1%}" for rate in rates)]


def simulate_clusters(rng, cluster_count, look_count, noise=0.0, lift=0.0):
    """Return one run, in which clusters differ in size and in rate, and share each day's noise."""
    shape = (2, cluster_count // 2)
    sizes = rng.lognormal(0, 0.8, shape) * 40_000 / cluster_count / look_count
    visitors = 1 + rng.poisson(sizes, (look_count, *shape))
    rates = 0.1 * rng.lognormal(0, 0.3, shape) * rng.lognormal(0, noise, (look_count, 2, 1))
    conversions = rng.binomial(visitors, np.minimum(rates * [[1], [1 + lift]], 1))
    counts, sums = (
        array.cumsum(0).reshape(-1, shape[1]).astype(float) for array in (visitors, conversions)
    )
    moments = [
        compute_cluster_moments(count, np.column_stack([total, total]))
        for count, total in zip(counts, sums, strict=True)
    ]
    arrays = (np.array(values, dtype=float) for values in zip(*moments, strict=True))
    clusters = ClusterMoments(*(array.reshape(look_count, 2, *array.shape[1:]) for array in arrays))
    metric = build_conversions(visitors.sum(-1), conversions.sum(-1))
    return MetricAggregates(metric.moments, clusters=clusters)


def measure_cluster_winners(cluster_count, run_count, look_count=20, **effects):
    """Return the fraction of tests that ever name a winner."""
    rng = np.random.default_rng(0)
    metric = stack_aggregates(
        [simulate_clusters(rng, cluster_count, look_count, **effects) for _ in range(run_count)]
    )
    aggregates = build_aggregates(metric, assigned_count=metric.clusters.cluster_count)
    return (evaluate_history(aggregates).outcome.status == Status.WINNER).any(1).mean()


def tabulate_clusters():
    counts = (8, 40, 400)
    yield ["Clusters", *map(str, counts)]
    for title, effects in (
        ("False winners", {}),
        ("False winners, noise 10%", {"noise": 0.1}),
        ("False winners, noise 30%", {"noise": 0.3}),
        ("A 20% lift found", {"lift": 0.2}),
    ):
        rates = (measure_cluster_winners(count, 1_000, **effects) for count in counts)
        yield [title, *(f"{rate:.1%}" for rate in rates)]


TABLES = (tabulate_segments, tabulate_clusters)
