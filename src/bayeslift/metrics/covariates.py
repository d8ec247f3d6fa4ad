"""Regression adjustment for covariates (CUPED), with slopes that the variants share.

A variant's adjusted mean is its mean residual plus the mean prediction of all units. That second
term is common to all variants. It cancels in a difference, but neither in a variant's own value
nor in a lift, so each of the three has its own variance.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslift.aggregates import CovariateMoments, MetricAggregates, Moments
from bayeslift.arrays import Bools, Floats, divide_or_zero

# In each variant, for each covariate. With fewer, the slopes' own error outweighs their benefit.
_MIN_UNITS_PER_COVARIATE = 20
_MIN_CLUSTERS_PER_COVARIATE = 10
_MIN_RELATIVE_VARIANCE = 1e-6
_MAX_MEAN_RATIO = 1e3


class CovariateAdjustment(NamedTuple):
    """Adjusted moments, and factors on their variance with shape (*batch, variants).

    Attributes:
        moments: With each variant's mean as if its covariates were those of all variants.
        difference_factor: For differences between variants, and so for their ranking.
        lift_factor: For each treatment's lift over the control.
        marginal_factor: For each variant's own value.
        variance_reduction: The fraction of variance that the covariates explain, shape (*batch,).
    """

    moments: Moments
    difference_factor: Floats
    lift_factor: Floats
    marginal_factor: Floats
    variance_reduction: Floats


class _MeanCovariance(NamedTuple):
    """The sampling covariance of each variant's mean residual and mean prediction."""

    residual: Floats
    cross: Floats
    prediction: Floats

    def compute_variance(self, residual_weight: Floats | float, weight: Floats) -> Floats:
        """Return the variance of residual_weight * residual + weight * prediction."""
        cross_term = 2 * residual_weight * weight * self.cross
        return residual_weight**2 * self.residual + cross_term + weight**2 * self.prediction


def adjust_for_covariates(aggregates: MetricAggregates, *, is_rate: bool) -> CovariateAdjustment:
    """Return the adjustment of linearized `aggregates`, which is none where data are too few."""
    moments, covariates, clusters = aggregates.moments, aggregates.covariates, aggregates.clusters
    assert covariates is not None
    slopes = _fit_slopes(covariates)
    weights = divide_or_zero(moments.unit_count, moments.unit_count.sum(-1, keepdims=True))
    pooled_means = (weights[..., None] * covariates.means).sum(-2, keepdims=True)
    mean = moments.mean - (slopes * (covariates.means - pooled_means)).sum(-1)

    metric_variance, covariance = _compute_mean_covariance(aggregates, slopes)
    squared_counts = moments.unit_count**2
    unexplained_fraction = divide_or_zero(
        (covariance.residual * squared_counts).sum(-1), (metric_variance * squared_counts).sum(-1)
    )
    sample_size = moments.unit_count if clusters is None else clusters.cluster_count
    # Estimating the slopes both shrinks the residuals and adds variance.
    slope_penalty = 1 + 2 * len(covariates.names) / sample_size.sum(-1, keepdims=True).clip(1)
    residual = np.maximum(covariance.residual, _MIN_RELATIVE_VARIANCE * metric_variance)
    covariance = covariance._replace(residual=residual * slope_penalty)

    is_usable = _is_adjustable(aggregates, mean, is_rate=is_rate)
    adjusted_moments, rescaling = _shift_mean(moments, np.where(is_usable, mean, moments.mean))
    variances = [
        covariance.residual,
        _compute_lift_variance(covariance, weights, mean),
        _compute_marginal_variance(covariance, weights),
    ]
    difference_factor, lift_factor, marginal_factor = (
        np.where(
            is_usable & (metric_variance > 0),
            rescaling * divide_or_zero(variance, metric_variance).clip(_MIN_RELATIVE_VARIANCE),
            1,
        )
        for variance in variances
    )
    reduction = np.where(is_usable[..., 0], 1 - unexplained_fraction, 0)
    return CovariateAdjustment(
        adjusted_moments, difference_factor, lift_factor, marginal_factor, reduction
    )


def compute_imbalance(aggregates: MetricAggregates) -> Floats:
    """Return each covariate's mean less the control's, as a z-score.

    Args:
        aggregates: Linearized, and with covariates.

    Returns:
        An array of shape (*batch, variants, covariates).
    """
    covariates, clusters = aggregates.covariates, aggregates.clusters
    assert covariates is not None
    unit_count = aggregates.moments.unit_count
    if clusters is None:
        squares = np.diagonal(covariates.covariate_cross_products, axis1=-2, axis2=-1)
        pooled = divide_or_zero(squares.sum(-2, keepdims=True), unit_count.sum(-1)[..., None, None])
        variance, is_sufficient = divide_or_zero(pooled, unit_count[..., None]), unit_count > 1
    else:
        diagonal = np.diagonal(clusters.mean_covariance, axis1=-2, axis2=-1)
        variance = diagonal[..., 1 : 1 + len(covariates.names)]
        is_sufficient = clusters.cluster_count >= _MIN_CLUSTERS_PER_COVARIATE
    standard_error = np.sqrt(variance + variance[..., :1, :])
    z_scores = divide_or_zero(covariates.means - covariates.means[..., :1, :], standard_error)
    return np.where((is_sufficient & is_sufficient[..., :1])[..., None], z_scores, 0)


def _fit_slopes(covariates: CovariateMoments) -> Floats:
    """Return the pooled within-variant least-squares slopes, shape (*batch, 1, covariates)."""
    cross_products = covariates.covariate_cross_products.sum(-3)
    # On the scale of correlations, the pseudoinverse drops a collinear covariate of any magnitude.
    norms = np.sqrt(np.diagonal(cross_products, axis1=-2, axis2=-1))
    norm_products = norms[..., None] * norms[..., None, :]
    correlations = divide_or_zero(cross_products, norm_products)
    pseudoinverse = np.linalg.pinv(correlations, 1e-10, hermitian=True).astype(float)
    inverse = divide_or_zero(pseudoinverse, norm_products)
    slopes: Floats = np.einsum(
        "...ij,...j->...i", inverse, covariates.metric_cross_products.sum(-2)
    )
    return slopes[..., None, :]


def _compute_mean_covariance(
    aggregates: MetricAggregates, slopes: Floats
) -> tuple[Floats, _MeanCovariance]:
    """Return the variance of each variant's mean, and its decomposition under `slopes`."""
    moments, covariates = aggregates.moments, aggregates.covariates
    assert covariates is not None
    if aggregates.clusters is None:
        scale = divide_or_zero(np.ones_like(moments.total), moments.unit_count**2)
        metric_variance = moments.total_sum_of_squares * scale
        metric_covariance = covariates.metric_cross_products * scale[..., None]
        covariate_covariance = covariates.covariate_cross_products * scale[..., None, None]
    else:
        matrix, columns = aggregates.clusters.mean_covariance, slice(1, 1 + slopes.shape[-1])
        metric_variance, metric_covariance = matrix[..., 0, 0], matrix[..., 0, columns]
        covariate_covariance = matrix[..., columns, columns]
    prediction = np.einsum("...i,...ij,...j->...", slopes, covariate_covariance, slopes)
    cross = (slopes * metric_covariance).sum(-1) - prediction
    residual = metric_variance - 2 * cross - prediction
    return metric_variance, _MeanCovariance(residual, cross, prediction)


def _compute_marginal_variance(covariance: _MeanCovariance, weights: Floats) -> Floats:
    common = weights**2 * covariance.prediction
    variance: Floats = (
        covariance.compute_variance(1, weights) + common.sum(-1, keepdims=True) - common
    )
    return variance


def _compute_lift_variance(covariance: _MeanCovariance, weights: Floats, mean: Floats) -> Floats:
    """Return variances with which independent variants give each lift its delta-method variance.

    With r = mean / control's mean, the error of a lift is proportional to that of
    mean - r * control's mean, in which the common term has the coefficient 1 - r.
    """
    control_mean = mean[..., :1]
    ratio = np.where(control_mean > 0, divide_or_zero(mean, control_mean), 1)
    ratio = ratio.clip(-_MAX_MEAN_RATIO, _MAX_MEAN_RATIO)
    control = _MeanCovariance(*(array[..., :1] for array in covariance))
    own_part = covariance.compute_variance(1, (1 - ratio) * weights)
    control_part = control.compute_variance(-ratio, (1 - ratio) * weights[..., :1])
    common = weights**2 * covariance.prediction
    other_part = (1 - ratio) ** 2 * (common[..., 1:].sum(-1, keepdims=True) - common).clip(0)
    # The control has one variance in all pairs, and each treatment takes the rest of its pair's.
    control_variance = (control_part / (ratio**2).clip(1e-12)).min(-1, keepdims=True)
    variance: Floats = own_part + other_part + control_part - ratio**2 * control_variance
    variance[..., :1] = control_variance
    return variance


def _is_adjustable(aggregates: MetricAggregates, mean: Floats, *, is_rate: bool) -> Bools:
    """Return whether all variants have enough data and a valid `mean`, shape (*batch, 1)."""
    moments, covariate_count = aggregates.moments, len(aggregates.covariates.names)  # type: ignore[union-attr]
    is_usable = moments.unit_count >= _MIN_UNITS_PER_COVARIATE * covariate_count
    is_usable &= moments.total_sum_of_squares > 0
    if aggregates.clusters is not None:
        min_cluster_count = _MIN_CLUSTERS_PER_COVARIATE * covariate_count
        is_usable &= aggregates.clusters.cluster_count >= min_cluster_count
    if not moments.is_signed:
        is_usable &= (mean > 0) & ((mean < 1) | (not is_rate))
    return np.asarray(is_usable.all(-1, keepdims=True))


def _shift_mean(moments: Moments, mean: Floats) -> tuple[Moments, Floats | float]:
    """Return `moments` with a new `mean`, and the factor that restores their original variance."""
    unit_count, squares = moments.unit_count, moments.sum_squared_deviations
    if moments.is_signed:
        total_squares = moments.total_sum_of_squares
        return Moments(unit_count, unit_count, mean * unit_count, total_squares, is_signed=True), 1
    scale = np.where(moments.total > 0, divide_or_zero(mean, moments.mean), 1)
    scaled = replace(moments, total=moments.total * scale)
    if squares is None:  # a rate, whose variance is a function of its mean
        original, shifted = moments.mean * (1 - moments.mean), mean * (1 - mean)
        return scaled, np.where(shifted > 0, divide_or_zero(original, shifted), 1)
    return replace(scaled, sum_squared_deviations=squares * scale**2), 1 / scale**2
