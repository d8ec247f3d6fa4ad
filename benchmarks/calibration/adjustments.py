"""Coverage of 95% intervals with clusters, covariates and capped ratios, on simulated data."""

import itertools
from collections.abc import Iterator

import numpy as np

from bayeslift.aggregates import (
    ClusterMoments,
    CovariateMoments,
    MetricAggregates,
    Moments,
)
from bayeslift.aggregates.clusters import compute_cluster_moments
from bayeslift.metrics import fit_metric
from bayeslift.spec.metric import Metric

VARIANTS = ("A", "B")
CLUSTER_RATE = 0.2


def measure_coverage(distribution, truth: float) -> float:
    """Return the fraction of a batch whose equal-tailed 95% interval contains `truth`."""
    return float(np.mean(np.abs(distribution.cdf(truth) - 0.5) < 0.475))


def aggregate_columns(values, columns=None) -> MetricAggregates:
    """Return the aggregates of `values` (runs, variants, units) and `columns` (the same, k)."""
    unit_count = np.full(values.shape[:-1], float(values.shape[-1]))
    nonzero_count, total = (values != 0).sum(-1).astype(float), values.sum(-1)
    squares = ((values**2).sum(-1) - total**2 / nonzero_count.clip(1)).clip(0)
    moments = Moments(unit_count, nonzero_count, total, squares, bool((values < 0).any()))
    if columns is None:
        return MetricAggregates(moments)
    deviations = columns - columns.mean(-2, keepdims=True)
    covariates = CovariateMoments(
        tuple(f"x{index}" for index in range(columns.shape[-1])),
        columns.mean(-2),
        np.einsum("...u,...uk->...k", values, deviations),
        deviations.swapaxes(-1, -2) @ deviations,
    )
    return MetricAggregates(moments, covariates=covariates)


def simulate_clusters(cluster_count, size_sigma, rate_sigma, lift=0.0, runs=2_000, seed=0):
    """Return conversions of clusters with lognormal sizes (median 200) and Gamma-varying rates."""
    rng = np.random.default_rng(seed)
    shape = (runs, 2, cluster_count // 2)
    sizes = np.ceil(200 * rng.lognormal(0, size_sigma, shape))
    effects = rng.gamma(rate_sigma**-2, rate_sigma**2, shape) if rate_sigma else 1
    rates = CLUSTER_RATE * effects * np.array([[1], [1 + lift]])
    totals = rng.binomial(sizes.astype(int), np.minimum(rates, 1), shape).astype(float)
    sums = np.stack([totals, totals], -1)
    fields = zip(
        *(compute_cluster_moments(sizes[index], sums[index]) for index in np.ndindex(runs, 2)),
        strict=True,
    )
    counts, degrees, covariances = (np.array(field, dtype=float) for field in fields)
    clusters = ClusterMoments(
        counts.reshape(runs, 2), degrees.reshape(runs, 2), covariances.reshape(runs, 2, 2, 2)
    )
    moments = Moments(sizes.sum(-1), totals.sum(-1), totals.sum(-1), None)
    return MetricAggregates(moments, clusters=clusters)


def measure_cluster_coverage(cluster_count, size_sigma, rate_sigma, runs=2_000) -> float:
    """Return the coverage of a true lift of 10%."""
    aggregates = simulate_clusters(cluster_count, size_sigma, rate_sigma, 0.1, runs)
    metric = fit_metric(aggregates, Metric("converted", "conversion"), VARIANTS)
    return measure_coverage(metric.lifts[1], 0.1)


def measure_covariate_coverage(r_squared, lift, *, is_additive, runs=2_000, unit_count=500):
    """Return the coverage of the lift, the difference and the treatment's own mean."""
    rng = np.random.default_rng(0)
    shape = (runs, 2, unit_count)
    before = rng.gamma(2, 5, shape)  # mean 10, variance 50
    values = before + rng.normal(0, np.sqrt(50 * (1 / r_squared - 1)), shape)
    values[:, 1] += lift * (10 if is_additive else values[:, 1])
    aggregates = aggregate_columns(values, before[..., None])
    metric = fit_metric(aggregates, Metric("value", "mean", covariates="x0"), VARIANTS)
    return (
        measure_coverage(metric.lifts[1], lift),
        measure_coverage(metric.differences[1], 10 * lift),
        measure_coverage(metric.joint.build_marginal(1), 10 * (1 + lift)),
    )


def _simulate_capped_orders(rng, shape, lift, cap):
    orders = rng.poisson(rng.gamma(0.5, 2, shape)).astype(float)
    revenue = rng.gamma(2 * orders, 10) * rng.lognormal(0, 0.5, shape)
    revenue[:, 1] *= 1 + lift
    scale = np.minimum(1, cap / np.maximum(revenue, 1e-9))
    return revenue * scale, orders * scale


def measure_capped_ratio_coverage(lift, cap, runs=2_000, unit_count=1_000) -> float:
    """Return the coverage of the lift in capped revenue per order. Its truth is from all runs."""
    revenue, orders = _simulate_capped_orders(
        np.random.default_rng(0), (runs, 2, unit_count), lift, cap
    )
    control, treatment = revenue.sum((0, 2)) / orders.sum((0, 2))
    aggregates = aggregate_columns(revenue, orders[..., None])
    metric = fit_metric(aggregates, Metric("revenue", "ratio", per="orders"), VARIANTS)
    return measure_coverage(metric.lifts[1], treatment / control - 1)


def tabulate_cluster_coverage(runs=4_000) -> Iterator[list[str]]:
    """Yield the coverage of a conversion's lift where clusters were randomised."""
    yield ["Clusters", "Sd of log size", "Equal rates", "Rates vary by 10%", "Rates vary by 30%"]
    for cluster_count, size_sigma in itertools.product((8, 40, 400), (0.5, 1)):
        coverages = (
            measure_cluster_coverage(cluster_count, size_sigma, rate_sigma, runs)
            for rate_sigma in (0, 0.1, 0.3)
        )
        yield [str(cluster_count), str(size_sigma), *(f"{value:.1%}" for value in coverages)]


def tabulate_covariate_coverage(runs=4_000) -> Iterator[list[str]]:
    """Yield the coverage of three intervals of an adjusted mean, with 500 users in a variant."""
    yield ["R-squared", "True lift", "Effect", "Lift", "Difference", "Treatment's mean"]
    for r_squared, lift, is_additive in itertools.product((0.5, 0.99), (0.1, 0.5), (True, False)):
        coverages = measure_covariate_coverage(r_squared, lift, is_additive=is_additive, runs=runs)
        effect = "additive" if is_additive else "proportional"
        yield [str(r_squared), f"{lift:.0%}", effect, *(f"{value:.1%}" for value in coverages)]


def tabulate_capped_ratios(runs=4_000) -> Iterator[list[str]]:
    """Yield the coverage of the lift in capped revenue per order, with 1,000 users in a variant."""
    yield ["Cap on a user's revenue", "No lift", "Lift of 50%"]
    for cap in (100, 300):
        coverages = (measure_capped_ratio_coverage(lift, cap, runs) for lift in (0, 0.5))
        yield [str(cap), *(f"{value:.1%}" for value in coverages)]


TABLES = (tabulate_cluster_coverage, tabulate_covariate_coverage, tabulate_capped_ratios)
