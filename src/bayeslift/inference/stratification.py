"""Variants compared within days of first exposure, for a split that changes.

Pooled totals would mix the effect with the calendar. Here each variant's mean is standardised to
the days of all variants together, and the aggregates are rescaled to that mean, so that the exact
posterior applies unchanged. Arrays have shape (*batch, days, variants).
"""

from dataclasses import replace

import numpy as np

from bayeslift.aggregates import CovariateMoments, MetricAggregates, Moments
from bayeslift.arrays import Floats, divide_or_zero
from bayeslift.errors import InputError
from bayeslift.inference.days import compute_increments
from bayeslift.limits import MAX_STRATIFIED_CELLS
from bayeslift.messages import Option
from bayeslift.metrics import MetricKind

# The weight of the pooled totals as one more stratum. It keeps the equations solvable where two
# variants share no day, and their difference then has a variance too large to decide anything.
_POOLED_WEIGHT = 1e-9
_MAX_VARIANCE_FACTOR = 1e6


def stratify_by_day(
    aggregates: MetricAggregates, kind: MetricKind, metric_name: str
) -> tuple[MetricAggregates, Floats]:
    """Return `aggregates` standardised over days, and the factor on each variant's variance.

    Args:
        aggregates: Cumulative over days of first exposure.
        kind: The metric's kind.
        metric_name: Its name, for errors.

    Raises:
        InputError: If the kind is no mean or ratio, or the size exceeds `MAX_STRATIFIED_CELLS`.
    """
    if not kind.has_unit_sums:
        raise InputError(
            f"The {kind.name} metric {metric_name!r} cannot be compared within days, as a ",
            Option("split"),
            " that changes requires. Analyse one phase at a time, with ",
            Option("start"),
            " and ",
            Option("end"),
            ".",
        )
    moments = aggregates.moments
    day_count, variant_count = moments.total.shape[-2:]
    if day_count * variant_count**2 > MAX_STRATIFIED_CELLS:
        raise InputError(
            "With a ",
            Option("split"),
            f" that changes, days x variants x variants is limited to {MAX_STRATIFIED_CELLS:,}; "
            f"got {day_count:,} days and {variant_count} variants. Aggregate the days to weeks.",
        )
    counts = moments.unit_count
    weights = compute_increments(counts).clip(0)
    scale = count_scale = np.ones(counts.shape)
    if moments.is_signed:
        total = _standardize_additively(moments.total, counts) * counts
        standardized = Moments(counts, counts, total, moments.total_sum_of_squares, is_signed=True)
        if moments.sum_squared_deviations is None:
            standardized = replace(moments, total=total)
        factor = _compute_variance_factor(weights)
    else:
        scale = _compute_scale(moments.total, counts)
        factor = _compute_variance_factor(weights * _compute_daily_means(moments.total, counts))
        standardized, count_scale = _rescale_moments(moments, scale)
        factor = factor * count_scale  # rescaling a count must not change its relative variance

    result = replace(aggregates, moments=standardized)
    scales = scale[..., None]
    if aggregates.covariates is not None:
        covariates, column_scales = _standardize_covariates(
            aggregates.covariates, counts, scale, has_denominator=kind.has_denominator
        )
        result = replace(result, covariates=covariates)
        scales = np.concatenate([scales, column_scales], -1)
    if aggregates.clusters is not None:
        scales = np.concatenate([scales, count_scale[..., None]], -1)  # the non-zero indicator
        covariance = aggregates.clusters.mean_covariance * _compute_outer_product(scales, scales)
        result = replace(result, clusters=replace(aggregates.clusters, mean_covariance=covariance))
    if aggregates.cap is not None:
        uncapped, _ = stratify_by_day(aggregates.cap.uncapped, kind, metric_name)
        result = replace(result, cap=replace(aggregates.cap, uncapped=uncapped))
    return result, factor


def _rescale_moments(moments: Moments, scale: Floats) -> tuple[Moments, Floats]:
    """Return `moments` with the mean times `scale`, and the part of it due to non-zero units."""
    counts, deviations = moments.unit_count, moments.sum_squared_deviations
    nonzero_count = moments.nonzero_count * _compute_scale(moments.nonzero_count, counts)
    nonzero_count = np.minimum(nonzero_count, counts)
    count_scale = np.where(
        nonzero_count > 0, divide_or_zero(nonzero_count, moments.nonzero_count), 1
    )
    is_indicator = np.array_equal(moments.total, moments.nonzero_count)
    rescaled = Moments(
        counts,
        nonzero_count,
        nonzero_count if is_indicator else moments.total * scale,
        None if deviations is None else deviations * scale**2 / count_scale,
    )
    return rescaled, count_scale


def _standardize_covariates(
    covariates: CovariateMoments, counts: Floats, metric_scale: Floats, *, has_denominator: bool
) -> tuple[CovariateMoments, Floats]:
    """Return `covariates` standardised like the metric, and the scale of each column."""
    means, scales = covariates.means.copy(), np.ones(covariates.means.shape)
    for column in range(means.shape[-1]):
        totals = means[..., column] * counts
        if has_denominator and column == 0:
            scales[..., 0] = _compute_scale(totals, counts)
            means[..., 0] *= scales[..., 0]
        else:
            means[..., column] = _standardize_additively(totals, counts)
    standardized = CovariateMoments(
        covariates.names,
        means,
        covariates.metric_cross_products * scales * metric_scale[..., None],
        covariates.covariate_cross_products * _compute_outer_product(scales, scales),
    )
    return standardized, scales


def _compute_scale(totals: Floats, counts: Floats) -> Floats:
    """Return each standardised mean over the pooled one, if mean = variant effect x day effect.

    The effects solve sum(y_v n_u / N) a_u = sum(y_u n_v / N) a_v, summed over days and over u. For
    two variants that is the Mantel-Haenszel rate ratio. The sums accumulate, so a whole history
    takes one linear solve per day.
    """
    daily_totals, daily_counts = compute_increments(totals), compute_increments(counts)
    flows = _accumulate_pair_sums(daily_totals.clip(0), daily_counts.clip(0))
    identity = np.eye(totals.shape[-1])
    # The variant with the largest total is the reference, since its effect is not 0.
    is_reference = identity[totals.argmax(-1)]
    normalized = divide_or_zero(flows, flows.sum(-2)[..., None])
    matrix = identity - normalized * (1 - is_reference[..., None])
    effects = np.linalg.solve(matrix, is_reference[..., None])[..., 0]
    baseline = divide_or_zero(totals.sum(-1), (effects * counts).sum(-1))[..., None]
    scale = divide_or_zero(effects * baseline * counts, totals)
    return np.where(scale > 0, scale, 1)


def _standardize_additively(totals: Floats, counts: Floats) -> Floats:
    """Return the least-squares means, if mean = variant effect + day effect."""
    daily_counts = compute_increments(counts).clip(0)
    residuals = compute_increments(totals) - daily_counts * _compute_daily_means(totals, counts)
    right_side = residuals.cumsum(-2)[..., 1:, None]
    effects = np.zeros(totals.shape)
    effects[..., 1:] = np.linalg.solve(_build_information_matrix(daily_counts), right_side)[..., 0]
    baseline = divide_or_zero((totals - effects * counts).sum(-1), counts.sum(-1))
    means: Floats = effects + baseline[..., None]
    return means


def _compute_variance_factor(weights: Floats) -> Floats:
    """Return the factors with which independent variants give each lift its stratified variance.

    `weights` is each day's information. The control keeps its own variance, and each treatment
    takes all that the day effects add to its comparison with the control.
    """
    total = weights.cumsum(-2)
    covariance = np.linalg.inv(_build_information_matrix(weights))
    own_variance = np.diagonal(covariance, axis1=-2, axis2=-1) - divide_or_zero(
        np.ones(1), total[..., :1]
    )
    factor = np.ones(weights.shape)
    factor[..., 1:] = np.clip(own_variance * total[..., 1:], 1, _MAX_VARIANCE_FACTOR)
    return factor


def _build_information_matrix(weights: Floats) -> Floats:
    """Return the information on the treatments' effects after eliminating the days' effects."""
    pair_sums, total = _accumulate_pair_sums(weights, weights), weights.cumsum(-2)
    ridge = np.where(total > 0, 1e-13 * total, 1)
    matrix = np.eye(weights.shape[-1]) * (pair_sums.sum(-1) + ridge)[..., None] - pair_sums
    treatments: Floats = matrix[..., 1:, 1:]
    return treatments


def _accumulate_pair_sums(values: Floats, counts: Floats) -> Floats:
    """Return the running sum over days of values[v] x the share of counts[u], for v != u."""
    daily, pooled = (
        _compute_outer_product(left, divide_or_zero(right, right.sum(-1, keepdims=True)))
        for left, right in ((values, counts), (values.cumsum(-2), counts.cumsum(-2)))
    )
    pair_sums: Floats = (daily.cumsum(-3) + _POOLED_WEIGHT * pooled) * (1 - np.eye(daily.shape[-1]))
    return pair_sums


def _compute_daily_means(totals: Floats, counts: Floats) -> Floats:
    daily_totals, daily_counts = compute_increments(totals), compute_increments(counts)
    return divide_or_zero(daily_totals.sum(-1, keepdims=True), daily_counts.sum(-1, keepdims=True))


def _compute_outer_product(left: Floats, right: Floats) -> Floats:
    return left[..., :, None] * right[..., None, :]
