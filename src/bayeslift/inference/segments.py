"""A treatment's lift in each segment, partially pooled, and whether the segments differ at all.

The segments' true log lifts are Normal around a common one, with an uncertain standard deviation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslift.aggregates import ExperimentAggregates, map_arrays, stack_aggregates
from bayeslift.arrays import Bools, Floats, divide_or_zero
from bayeslift.formatting import format_probability, join_words
from bayeslift.inference.contrast import compute_contrast
from bayeslift.inference.stratification import stratify_by_day
from bayeslift.inference.thresholds import ONE_SIDED, compute_bayes_factor_threshold
from bayeslift.metrics import FittedMetric, fit_metric
from bayeslift.metrics.caps import uncap_flattened_segments
from bayeslift.numerics.mixture import NormalMixture
from bayeslift.numerics.special import normalize_log_weights
from bayeslift.posterior import Distribution, MaskedDistribution, build_distribution
from bayeslift.spec import ExperimentSpec

# Even odds that segments differ; if they do, with a standard deviation from 2% to 128%.
_BETWEEN_DEVIATIONS = np.array([0, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28])
_BETWEEN_DEVIATION_PRIOR = np.array([7, 1, 1, 1, 1, 1, 1, 1]) / 14
_UNINFORMATIVE_SE = 100.0  # the relative standard error of a segment that cannot be compared


class Segments:
    """One treatment's lift in the segments of one column.

    Attributes:
        by: The column.
        names: The segments. `lift`, `raw_lift` and `units` are batches with one element for each.
        variant: The treatment.
        units: The units of the treatment and the control together.
        relative: False where the metric has no relative lift, and the lifts are differences.
        uncapped: The segments that the metric's cap would flatten, and that are shown without it.
    """

    def __init__(
        self,
        by: str,
        names: Sequence[str],
        metric: FittedMetric,
        treatment: int,
        variant: str,
        overall: FittedMetric,
        *,
        all_segment_count: int,
        uncapped: Sequence[str],
    ) -> None:
        self.by, self.names, self.variant = by, tuple(names), variant
        self.uncapped, self.relative = tuple(uncapped), overall.has_lift
        self._metric, self._treatment, self._prior = metric, treatment, overall.lift_prior
        self._all_segment_count = all_segment_count
        pair = metric.select_variants((0, treatment))
        self.units = pair.unit_count.sum(1)
        self._contrast = contrast = compute_contrast(pair)
        self._is_comparable: Bools = np.asarray((pair.unit_count > 0).all(1))
        denominator = contrast.lift_denominator[:, 1]
        self._scale: float
        self._estimates: Floats
        if self.relative:
            self._is_comparable &= pair.joint.has_lift((0,))
            self._scale, self._estimates = 1.0, _estimate_log_lifts(pair)
        else:
            self._scale = float(np.average(denominator, weights=self.units + 1e-9))
            self._estimates = metric.direction * contrast.signed_difference[:, 1] / self._scale
            denominator = np.array(self._scale)
        # Pooling weights must not depend on a segment's own noise, but the test of one may.
        self._pooled_se, self._robust_se = (
            np.where(
                self._is_comparable,
                np.minimum(standard_error[:, 1] / denominator, _UNINFORMATIVE_SE),
                _UNINFORMATIVE_SE,
            )
            for standard_error in (
                compute_contrast(pair, is_pooled=True).standard_error,
                contrast.standard_error,
            )
        )
        if contrast.degrees_of_freedom is not None:  # widen to the 95% interval of Student's t
            from scipy import special

            quantiles = special.stdtrit(contrast.degrees_of_freedom[:, 1], 0.975)
            self._robust_se = self._robust_se * quantiles / special.ndtri(0.975)
            self._pooled_se = self._robust_se

    @cached_property
    def raw_lift(self) -> Distribution | None:
        """The lift from each segment's own data alone; NaN for one that cannot be compared."""
        if not self._is_comparable.any():
            return None
        joint = self._metric.joint.select_batch(np.flatnonzero(self._is_comparable))
        if self.relative:
            return MaskedDistribution(self._is_comparable, joint.build_lift(self._treatment, (0,)))
        return MaskedDistribution(self._is_comparable, joint.build_difference(self._treatment, 0))

    @cached_property
    def lift(self) -> Distribution:
        """The lift shrunk toward the overall one, and the more so the smaller the segment."""
        # An outlier is not pooled, and does not weaken the pooling of the others.
        weights, common_mean, common_variance = self._estimate_common_lift(~self._is_outlier)
        estimates, se = self._estimates, self._pooled_se
        if self.relative and self._is_outlier.any() and not self._metric.is_signed:
            own_estimates, own_se = (
                array[:, self._treatment] for array in self._metric.joint.approximate_log_lifts()
            )
            is_own = self._is_outlier & np.isfinite(own_se)
            estimates, se = np.where(is_own, own_estimates, estimates), np.where(is_own, own_se, se)
        reliability = _BETWEEN_DEVIATIONS**2 / (_BETWEEN_DEVIATIONS**2 + se[:, None] ** 2)
        reliability[self._is_outlier] = 1
        means = common_mean + reliability * (estimates[:, None] - common_mean)
        variances = reliability * se[:, None] ** 2 + (1 - reliability) ** 2 * common_variance
        deviations = np.minimum(np.sqrt(variances), 10) * self._scale
        posterior = NormalMixture(
            np.broadcast_to(weights, deviations.shape), means * self._scale, deviations
        )
        return build_distribution(posterior, np.arange(len(self.names)), log_lift=self.relative)

    @cached_property
    def prob_differ(self) -> float:
        """The chance that the lift differs between segments, from even odds."""
        weights, _, _ = self._estimate_common_lift(np.ones(len(self.names), dtype=bool))
        return float(weights[1:].sum())

    @property
    def singled_out(self) -> tuple[str, ...]:
        """The segments that are shown to differ from the others, allowing for their number."""
        return tuple(self.names[index] for index in np.flatnonzero(self._is_outlier))

    @cached_property
    def harmed(self) -> tuple[str, ...]:
        """The segments in which the treatment is shown to be worse, allowing for their number."""
        comparison_count = ONE_SIDED * self._all_segment_count * (self._metric.variant_count - 1)
        threshold = compute_bayes_factor_threshold(self._contrast.relative_se, comparison_count)
        is_harmed = (self._contrast.z < -threshold)[:, 1] & self._is_comparable
        return tuple(self.names[index] for index in np.flatnonzero(is_harmed))

    @property
    def message(self) -> str:
        """The finding in a sentence."""
        message = (
            f"The effect of {self.variant} on {self._metric.name} stands out in "
            f"{join_words(self.singled_out) or 'no segment'}; the chance that it differs by "
            f"{self.by} at all is {format_probability(self.prob_differ)}."
        )
        if self.uncapped:
            message += f" The cap is not applied in {join_words(self.uncapped)}, which it flattens."
        return message

    def __repr__(self) -> str:
        return f"<Segments: {self.message}>"

    @cached_property
    def _is_outlier(self) -> Bools:
        """Outliers are removed one at a time, so that one does not make the others look odd."""
        is_outlier = np.zeros(len(self.names), dtype=bool)
        test_count = self._all_segment_count - (1 if len(self.names) == 2 else 0)
        comparison_count = test_count * (self._metric.variant_count - 1)
        while (~is_outlier).sum() > 1:
            precision = np.where(is_outlier, 0, self._pooled_se**-2.0)
            rest_precision = np.maximum(precision.sum() - precision, _UNINFORMATIVE_SE**-2)
            rest_mean = (precision @ self._estimates - precision * self._estimates) / rest_precision
            se = np.sqrt(self._robust_se**2 + 1 / rest_precision)
            threshold = compute_bayes_factor_threshold(se, comparison_count)
            excess = np.abs(self._estimates - rest_mean) / se / threshold * ~is_outlier
            if excess.max() <= 1:
                break
            # Of two segments that differ only from each other, the smaller is the outlier.
            tie_breaker = 1 + 1e-9 * self._pooled_se / self._pooled_se.max()
            is_outlier[np.argmax(excess * tie_breaker)] = True
        return is_outlier

    def _estimate_common_lift(self, is_pooled: Bools) -> tuple[Floats, Floats, Floats]:
        """Return each of `_BETWEEN_DEVIATIONS`' weight, and the common lift's mean and variance."""
        estimates = self._estimates[is_pooled, None]
        precision = 1 / (self._pooled_se[is_pooled, None] ** 2 + _BETWEEN_DEVIATIONS**2)
        variance = 1 / precision.sum(0)
        mean = (precision * estimates).sum(0) * variance
        deviance = (precision * (estimates - mean) ** 2 - np.log(precision)).sum(0)
        log_likelihood = (np.log(variance) - deviance) / 2
        if self._prior and self.relative:  # a prior on the lift is one on the common lift
            mixture, se = self._prior.mixture, np.sqrt(variance)
            terms = mixture.compute_component_log_likelihoods(mean, se)
            log_likelihood += np.logaddexp.reduce(terms, axis=1)
            posterior = mixture.compute_posterior(mean, se)
            squares = posterior.standard_deviations**2 + posterior.means**2
            mean = posterior.center
            variance = posterior.average_components(squares) - mean**2
        weights = normalize_log_weights(np.log(_BETWEEN_DEVIATION_PRIOR) + log_likelihood)
        return weights, mean, variance


def _estimate_log_lifts(pair: FittedMetric) -> Floats:
    """Return each segment's log lift, to first order around the Mantel-Haenszel common lift.

    The logarithm of a segment's own small counts is biased, and pooling would keep that bias.
    """
    counts, values = pair.unit_count, pair.value
    control, treatment = divide_or_zero(counts.prod(1), counts.sum(1)) @ values
    common = treatment / control if min(control, treatment) > 0 else 1.0
    expected = common * divide_or_zero((counts * values).sum(1), counts @ [1, common])
    log_lifts: Floats = np.log(common) + divide_or_zero(values @ [-common, 1], expected)
    return log_lifts


@dataclass(frozen=True, eq=False, repr=False)
class SegmentTable:
    """The segmentations of one metric, which are fitted on first use.

    Attributes:
        spec: The experiment's spec.
        aggregates: The experiment's aggregates, whose only batch axis is the day.
        metric_index: The metric's index in the spec.
        overall: The metric over all segments, on every day.
        variance_factor: The factor on the variance of `overall` on the last day.
    """

    spec: ExperimentSpec
    aggregates: ExperimentAggregates
    metric_index: int
    overall: FittedMetric
    variance_factor: float

    @cached_property
    def segments(self) -> Sequence[Mapping[str, Segments]]:
        """For each variant, its `Segments` by column. The control has none."""
        variants, segmentations = self.aggregates.variants, self.aggregates.segmentations
        overall = self.overall.select_batch(np.array(np.prod(self.overall.shape, dtype=int) - 1))
        by_variant: list[dict[str, Segments]] = [{} for _ in variants]
        for column, segments in segmentations.items():
            names = list(segments)
            metric, is_uncapped = self._fit_segments(list(segments.values()))
            for treatment in range(1, len(variants)):
                by_variant[treatment][column] = Segments(
                    column,
                    names,
                    metric,
                    treatment,
                    variants[treatment],
                    overall,
                    all_segment_count=sum(map(len, segmentations.values())),
                    uncapped=[names[index] for index in np.flatnonzero(is_uncapped)],
                )
        return by_variant

    def _fit_segments(self, segments: list[ExperimentAggregates]) -> tuple[FittedMetric, Bools]:
        final_aggregates, factors = [], []
        for segment in segments:
            aggregates = segment.metrics[self.metric_index]
            factor = np.ones(aggregates.moments.unit_count.shape)
            if self.spec.design.has_varying_split:
                aggregates, factor = stratify_by_day(
                    aggregates, self.overall.kind, self.overall.name
                )
            final_aggregates.append(map_arrays(lambda array: array[-1], aggregates))
            factors.append(factor[-1])
        stacked, is_uncapped = uncap_flattened_segments(stack_aggregates(final_aggregates))
        metric = fit_metric(
            stacked,
            # Within a segment, the other segments take the place of a prior.
            replace(self.spec.metrics[self.metric_index], prior=None),
            self.aggregates.variants,
            order_cv=self.spec.design.order_cv,
            variance_factor=self.variance_factor * np.array(factors),
        )
        return metric, is_uncapped
