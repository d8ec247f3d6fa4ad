"""How much the lift varies between days, measured by Cochran's Q on the daily lifts.

What moves all variants alike, such as a weekend, does not count. Arrays have shape
(*batch, days, variants), and the control's column holds zeros.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslift.aggregates import CovariateMoments, IncrementAggregates, MetricAggregates, Moments
from bayeslift.arrays import Floats, divide_or_zero
from bayeslift.inference.days import DayAxis, compute_increments
from bayeslift.metrics import MetricKind
from bayeslift.metrics.dispersion import CONSERVATIVE_CV

MIN_DEGREES_OF_FREEDOM = 6  # of a day-level variance that may replace the unit-level one

# Log likelihood ratios at which intervals are widened: p of about 0.004, and about 0.00001 in the
# first days, on which a dispersion that large by chance would widen them several times.
_WIDENING_EVIDENCE, _EARLY_WIDENING_EVIDENCE = 3.5, 10
# These were fitted by simulation.
_STRONG_DISPERSION, _STRONG_DISPERSION_ALLOWANCE = 2.0, 0.35
_MODERATE_DISPERSION = 1.5
_IMBALANCE_EXPONENT = 2 / 3  # 1 would count only the effective number of days, and halve the power


@dataclass(frozen=True, eq=False, repr=False)
class DailyLifts:
    """Each treatment's difference from the control on each day.

    Attributes:
        lifts: The difference over that day's pooled mean, or the difference itself if signed.
        precisions: The inverse of its sampling variance, or 0 where the day has no information.
        shares: The treatment's fraction of the pair's units on that day.
        is_relative: Whether `lifts` are divided by the pooled mean.
        sampling_variance: The sum of the days' sampling variances so far, over the unit-level
            variance. It is 1 for cohorts, and lower where a unit's days are correlated.
        is_upper_bound: Whether `precisions` understate the information, as for a ratio whose daily
            variance is known for the numerator only.
        persistent_fraction: With `is_upper_bound`: the share of the unit-level variance that is
            known to persist between a unit's days.
        widens_intervals: False if `precisions` are too approximate to change a posterior.
    """

    lifts: Floats
    precisions: Floats
    shares: Floats
    is_relative: bool
    sampling_variance: Floats | float = 1.0
    is_upper_bound: bool = False
    persistent_fraction: Floats | float = 0.0
    widens_intervals: bool = True

    @cached_property
    def cumulative_precision(self) -> Floats:
        """The running sum of `precisions`."""
        return self.precisions.cumsum(-2)

    @cached_property
    def cumulative_score(self) -> Floats:
        """The running sum of `precisions` times `lifts`."""
        return (self.precisions * self.lifts).cumsum(-2)

    @cached_property
    def cochran_q(self) -> Floats:
        """The weighted sum of squared deviations of the daily lifts so far."""
        explained = divide_or_zero(self.cumulative_score**2, self.cumulative_precision)
        residual: Floats = (self.precisions * self.lifts**2).cumsum(-2) - explained
        return residual.clip(0)

    @cached_property
    def degrees_of_freedom(self) -> Floats:
        """Of `cochran_q`."""
        day_count: Floats = (self.precisions > 0).cumsum(-2, dtype=float)
        return np.maximum(day_count - 1, 0)

    @cached_property
    def variance_ratio(self) -> Floats:
        """The variance of the overall lift including day effects, over the unit-level variance."""
        return self._compute_variance_ratio(self._dispersion)

    @cached_property
    def effective_degrees_of_freedom(self) -> Floats:
        """The degrees of freedom of `variance_ratio`, of which only a fraction is estimated.

        Satterthwaite's formula divides by that fraction squared, which is too many in the far tail.
        Days of unequal size count as fewer equal ones, by a factor that was fitted by simulation.
        """
        estimated_fraction = divide_or_zero(
            self._dispersion * self.sampling_variance, self.variance_ratio
        )
        fraction = np.where(self.variance_ratio > 0, estimated_fraction.clip(0.01, 1), 1)
        return self.degrees_of_freedom / (fraction * self._imbalance**_IMBALANCE_EXPONENT)

    @cached_property
    def interval_variance_factor(self) -> Floats:
        """The factor on the posterior variance, with shape (*batch, days, 1).

        It is 1 unless overdispersion is demonstrated, so a healthy test keeps its exact posterior.
        """
        degrees_of_freedom = self.degrees_of_freedom[..., 1:].mean(-1, keepdims=True)
        cochran_q = self.cochran_q[..., 1:].mean(-1, keepdims=True)
        dispersion = divide_or_zero(cochran_q, degrees_of_freedom).clip(1)
        evidence = 0.5 * degrees_of_freedom * (dispersion - 1 - np.log(dispersion))
        required = np.where(
            degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM,
            _WIDENING_EVIDENCE,
            _EARLY_WIDENING_EVIDENCE,
        )
        is_shown = (evidence > required) & (degrees_of_freedom >= 3)
        if not (self.widens_intervals and is_shown.any()):
            return np.ones(is_shown.shape)
        ratio = np.broadcast_to(self._compute_variance_ratio(dispersion), self.lifts.shape)
        return np.where(is_shown, ratio[..., 1:].mean(-1, keepdims=True).clip(1), 1)

    @cached_property
    def _dispersion(self) -> Floats:
        return divide_or_zero(self.cochran_q, self.degrees_of_freedom)

    @cached_property
    def _imbalance(self) -> Floats:
        """The factor by which day effects weigh more on unequal days (DerSimonian and Laird)."""
        squares = (self.precisions**2).cumsum(-2)
        cross_terms = self.cumulative_precision**2 - squares
        return divide_or_zero(self.degrees_of_freedom * squares, cross_terms).clip(1)

    def _compute_variance_ratio(self, dispersion: Floats) -> Floats:
        persistent = 1 - np.minimum(self.sampling_variance, 1)
        excess = (dispersion - 1).clip(0) * (self._imbalance - 1)
        excess = excess + compute_tail_allowance(dispersion)
        ratio: Floats = persistent + (dispersion + excess) * self.sampling_variance
        if not self.is_upper_bound:
            return ratio
        # Up to the whole unit-level variance may be persistent, and so be missing from Q.
        persistent_allowance: Floats = np.clip(ratio - _MODERATE_DISPERSION, 0, 1)
        return np.maximum(ratio + np.maximum(persistent_allowance, self.persistent_fraction), 1)


def build_daily_lifts(
    aggregates: MetricAggregates,
    kind: MetricKind,
    days: DayAxis,
    *,
    days_are_cohorts: bool,
    order_cv: float | None,
) -> DailyLifts | None:
    """Return the daily lifts of a metric, or None where its days cannot be told apart."""
    if not kind.has_unit_sums:
        if (running_moments := kind.build_running_moments(aggregates)) is None:
            return None
        return _build_from_running_totals(running_moments, days, is_variance_additive=False)
    if aggregates.clusters is not None:
        running_moments = _apply_cluster_variance(kind.linearize_aggregates(aggregates))
        return _build_from_running_totals(running_moments, days, is_variance_additive=False)
    if not days_are_cohorts and aggregates.increments is not None:
        return _build_from_increments(aggregates, aggregates.increments, kind, days)
    if not days_are_cohorts:
        return _build_from_running_totals(
            kind.linearize_aggregates(aggregates).moments, days, is_variance_additive=True
        )
    moments = aggregates.moments
    counts, totals = map(days.compute_shared_increments, (moments.unit_count, moments.total))
    if kind.has_denominator and aggregates.covariates is not None:
        counts, totals, squares = _linearize_daily_ratios(moments, aggregates.covariates, days)
    elif moments.sum_squared_deviations is None:
        cv = 0 if kind.is_rate else CONSERVATIVE_CV if order_cv is None else order_cv
        nonzero_counts = days.compute_shared_increments(moments.nonzero_count)
        squares = (1 + cv**2) * divide_or_zero(totals**2, nonzero_counts)
    else:
        squares = days.compute_shared_increments(moments.raw_sum_of_squares)
    return compare_days(counts, totals, squares, is_signed=moments.is_signed)


def compare_days(counts: Floats, totals: Floats, squares: Floats, *, is_signed: bool) -> DailyLifts:
    """Return the lifts of days whose units have these counts, totals and sums of squares."""
    pair_count = sum_with_control(counts)
    pooled_mean = divide_or_zero(sum_with_control(totals), pair_count)
    variance = divide_or_zero(sum_with_control(squares), pair_count) - pooled_mean**2
    shares = divide_or_zero(counts, pair_count)
    precisions = divide_or_zero(shares * counts[..., :1], variance).clip(0)
    precisions *= variance > 1e-12 * pooled_mean**2
    precisions[..., 0] = 0
    means = divide_or_zero(totals, counts)
    differences = means - means[..., :1]
    if is_signed:
        return DailyLifts(differences, precisions, shares, is_relative=False)
    lifts = divide_or_zero(differences, pooled_mean)
    return DailyLifts(lifts, precisions * pooled_mean**2, shares, is_relative=True)


def compute_tail_allowance(dispersion: Floats) -> Floats:
    """Return what to add to a large `dispersion`, since large day effects are not Normal."""
    return np.maximum(dispersion - _STRONG_DISPERSION, 0) * _STRONG_DISPERSION_ALLOWANCE


def sum_with_control(values: Floats) -> Floats:
    """Return each variant's value plus the control's."""
    return values + values[..., :1]


def _build_from_increments(
    aggregates: MetricAggregates, increments: IncrementAggregates, kind: MetricKind, days: DayAxis
) -> DailyLifts:
    """Return the lifts of calendar days, on each of which all units so far may be active."""
    moments = aggregates.moments
    totals = compute_increments(moments.total)
    squares = compute_increments(increments.sum_of_squares)
    counts, unit_squares = moments.unit_count, moments.total_sum_of_squares
    if kind.has_denominator and aggregates.covariates is not None:
        denominator = aggregates.covariates.means[..., 0]
        counts = compute_increments(denominator * moments.unit_count)
        linearized = kind.linearize_aggregates(aggregates).moments
        unit_squares = linearized.total_sum_of_squares * denominator**2
    counts = counts * ~days.is_missing.any(-1, keepdims=True)
    daily = compare_days(counts, totals, squares, is_signed=moments.is_signed)
    daily_squares = (squares - divide_or_zero(totals**2, counts)).clip(0).cumsum(-2)
    return replace(
        daily,
        sampling_variance=divide_or_zero(
            sum_with_control(daily_squares), sum_with_control(unit_squares)
        ),
        is_upper_bound=kind.has_denominator,
    )


def _build_from_running_totals(
    moments: Moments, days: DayAxis, *, is_variance_additive: bool
) -> DailyLifts:
    """Return each day's contribution to the difference, where only cumulative values are known.

    A day's change may come from new units or from returning ones. Either way it is the increment of
    the score, whose variance is at most the increment of the score's variance. Unless
    `is_variance_additive`, that increment is mostly estimation error, and each day gets its share.
    """
    counts, pair_count = moments.unit_count, sum_with_control(moments.unit_count)
    shares = divide_or_zero(counts, pair_count)
    weights = shares * counts[..., :1]
    pooled_mean = divide_or_zero(sum_with_control(moments.total), pair_count)
    unit_variance = divide_or_zero(sum_with_control(moments.total_sum_of_squares), pair_count)
    variance = weights * unit_variance
    slope = weights if moments.is_signed else weights * pooled_mean  # the score of a unit lift
    scores = days.compute_shared_increments(weights * (moments.mean - moments.mean[..., :1]))
    slopes = days.compute_shared_increments(slope)
    variances = (slopes * divide_or_zero(variance, slope)).clip(0)
    if is_variance_additive:
        # The variance of a rate stops growing near 50%, although conversions still add noise.
        variances = np.maximum(variances, days.compute_shared_increments(variance))
    precisions = divide_or_zero(slopes.clip(0) ** 2, variances)
    precisions[..., 0] = 0
    return DailyLifts(
        divide_or_zero(scores, slopes),
        precisions,
        shares,
        is_relative=not moments.is_signed,
        is_upper_bound=True,
        persistent_fraction=(
            0.0 if moments.is_signed else _estimate_persistent_fraction(pooled_mean, unit_variance)
        ),
        widens_intervals=False,
    )


def _apply_cluster_variance(aggregates: MetricAggregates) -> Moments:
    """Return moments with the cluster-robust variance, which omits what all clusters share."""
    moments, clusters = aggregates.moments, aggregates.clusters
    assert clusters is not None
    squares = np.maximum(
        clusters.mean_covariance[..., 0, 0] * moments.unit_count**2, moments.total_sum_of_squares
    )
    return replace(moments, nonzero_count=moments.unit_count, sum_squared_deviations=squares)


def _estimate_persistent_fraction(mean: Floats, variance: Floats) -> Floats:
    """Return the share of a running total's `variance` that is covariance between a unit's days.

    Independent days would raise a unit's variance in proportion to its `mean`, so any growth of
    their ratio is covariance. A unit whose mean has not grown has not returned, which bounds it.
    """
    first_day = (mean > 0).argmax(-2, keepdims=True)
    first_fractions = [
        divide_or_zero(np.take_along_axis(values, first_day, -2), values)
        for values in (mean, divide_or_zero(variance, mean))
    ]
    fraction: Floats = (1 - np.maximum(*first_fractions)).clip(0, 1) * (mean > 0)
    return fraction


def _linearize_daily_ratios(
    moments: Moments, columns: CovariateMoments, days: DayAxis
) -> tuple[Floats, Floats, Floats]:
    """Return each day's count, total and sum of squares of values whose mean is its ratio."""
    mean_denominator = columns.means[..., 0]
    denominator = mean_denominator * moments.unit_count
    counts, totals, denominators, squares, products, denominator_squares = map(
        days.compute_shared_increments,
        (
            moments.unit_count,
            moments.total,
            denominator,
            moments.raw_sum_of_squares,
            columns.metric_cross_products[..., 0] + denominator * moments.mean,
            columns.covariate_cross_products[..., 0, 0] + denominator * mean_denominator,
        ),
    )
    ratios = divide_or_zero(totals, denominators)
    residuals = (squares - 2 * ratios * products + ratios**2 * denominator_squares).clip(0)
    counts = counts * (denominators > 0)
    variances = divide_or_zero(residuals * counts, denominators**2)
    return counts, counts * ratios, counts * (ratios**2 + variances)
