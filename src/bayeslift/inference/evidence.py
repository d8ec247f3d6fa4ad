"""One metric's fit together with what its days show, and the critical values that follow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayeslift.aggregates import MetricAggregates
from bayeslift.arrays import Bools, Floats, Ints
from bayeslift.inference import fading, thresholds
from bayeslift.inference.ages import AgeTable, build_age_table
from bayeslift.inference.contrast import (
    Contrast,
    compute_contrast,
    contrast_estimates,
    get_estimate,
    select_reference,
)
from bayeslift.inference.days import DayAxis, compute_increments
from bayeslift.inference.denominators import RatioTerms
from bayeslift.inference.variation import MIN_DEGREES_OF_FREEDOM, DailyLifts, compare_days
from bayeslift.metrics import FittedMetric, MetricKind

# However well the days agree, the unit-level z must reach this fraction of the threshold.
_MIN_THRESHOLD_FRACTION = 0.85

# A harm is severe if the metric is this many times worse. One day cannot show how much days vary,
# so on the first the estimate itself must also exceed a larger ratio.
_SEVERE_RATIO, _SEVERE_ESTIMATE_ON_FIRST_DAY = 1.5, 3.2
SEVERE_Z = 3.0
_TOLERATED_DISPERSION = 2.0  # the margin of a severe harm absorbs this much
_SURELY_POSITIVE_Z = 3.7
_UNLIMITED = 1e9


class DayVariation(NamedTuple):
    """The day-level variance of each variant's lift. Arrays have shape (*batch, variants).

    Attributes:
        variance_ratio: Over the variance of the fit.
        degrees_of_freedom: Of that ratio.
        day_count: The days that carry information.
    """

    variance_ratio: Floats
    degrees_of_freedom: Floats
    day_count: Floats


def compute_critical_value(
    relative_se: Floats,
    comparison_count: float,
    variation: DayVariation | None = None,
    information_fraction: Floats | None = None,
) -> Floats:
    """Return the sequential critical value of z.

    Args:
        relative_se: The standard error of the relative lift.
        comparison_count: The two-sided tests that share the 5%, or `thresholds.ONE_SIDED`.
        variation: With enough days, the test becomes a t-test on the daily lifts.
        information_fraction: The sample size over the planned size, or None without a plan.
    """
    if information_fraction is not None:
        threshold = thresholds.compute_planned_threshold(
            relative_se, comparison_count, information_fraction
        )
    elif variation is None:
        threshold = thresholds.compute_bayes_factor_threshold(relative_se, comparison_count)
    else:
        relative_se, day_count = np.broadcast_arrays(relative_se, variation.day_count)
        threshold = np.array(thresholds.compute_daily_threshold(day_count, comparison_count))
        has_few_days = day_count <= MIN_DEGREES_OF_FREEDOM
        threshold[has_few_days] = thresholds.compute_bayes_factor_threshold(
            relative_se[has_few_days], comparison_count
        )
    if variation is None:
        return threshold
    t_quantile = thresholds.convert_to_t_quantile(
        threshold.clip(max=10), variation.degrees_of_freedom.clip(MIN_DEGREES_OF_FREEDOM)
    )
    day_level = np.maximum(
        t_quantile * np.sqrt(variation.variance_ratio), _MIN_THRESHOLD_FRACTION * threshold
    )
    with_few_days = threshold * np.sqrt(variation.variance_ratio.clip(1))
    return np.where(variation.day_count > MIN_DEGREES_OF_FREEDOM, day_level, with_few_days)


@dataclass(frozen=True, eq=False, repr=False)
class TimeSeries:
    """One metric over the days of the whole batch. Arrays are (*batch, days, variants)."""

    aggregates: MetricAggregates
    kind: MetricKind
    direction: int
    days: DayAxis
    daily: DailyLifts
    has_control: bool

    @property
    def has_comparable_periods(self) -> bool:
        """Whether a period has its own lift and variance, beyond the noise in `daily`."""
        return self.kind.has_unit_sums and self.aggregates.clusters is None

    @cached_property
    def variation(self) -> DayVariation:
        """The day-level variance of each lift."""
        daily = self.daily
        variation = DayVariation(
            daily.variance_ratio / daily.interval_variance_factor,
            daily.effective_degrees_of_freedom,
            daily.degrees_of_freedom + 1,
        )
        # The control is not compared with itself, so its column must not limit any pair.
        for array, neutral in zip(variation, (0, _UNLIMITED, _UNLIMITED), strict=True):
            array[..., 0] = neutral
        return variation

    @cached_property
    def ages(self) -> AgeTable | None:
        """The metric by days since exposure, where units are followed over days."""
        if self.aggregates.increments is None or not self.has_comparable_periods:
            return None
        return build_age_table(
            self.aggregates.increments,
            self.kind.linearize_aggregates(self.aggregates).moments,
            self.days,
            self.daily.sampling_variance,
            is_indicator=self.kind.is_rate,
        )

    @cached_property
    def is_faded(self) -> Bools:
        """Where the gain has demonstrably gone, by the calendar or by age."""
        daily, ages = self.daily, self.ages
        if not self.has_comparable_periods:
            return np.zeros(daily.lifts.shape, dtype=bool)
        if ages is not None and ages.is_indicator:
            # First conversions on later days dry up even under a lasting gain, so only those on
            # the day of exposure are comparable between days.
            conversions = compute_increments(ages.totals[0])
            counts = compute_increments(ages.reached_count[0])
            daily = compare_days(counts, conversions, conversions, is_signed=False)
        is_faded = self._test_gains(partial(fading.detect_calendar_fading, daily, self.days))
        if ages is not None and not ages.is_indicator:
            is_faded |= self._test_gains(partial(fading.detect_novelty, ages))
        return is_faded

    @cached_property
    def is_earlier_conversion(self) -> Bools:
        """Where the treatment only brings conversions forward, as far as the data shows."""
        if self.ages is None or not self.ages.is_indicator:
            return np.zeros(self.daily.lifts.shape, dtype=bool)
        return self._test_gains(partial(fading.detect_earlier_conversion, self.ages))

    def _test_gains(self, detect: Callable[[int], Bools]) -> Bools:
        """Return `detect` in the metric's direction. Without a control, variant 0 can gain."""
        is_found = detect(self.direction)
        is_found[..., 0] = not self.has_control and detect(-self.direction)[..., 1:].any(-1)
        return is_found


@dataclass(frozen=True, eq=False, repr=False)
class MetricEvidence:
    """All that a rule reads about one metric.

    Attributes:
        metric: The fit. Its `rows` select from the arrays of the other fields.
        spec_index: The metric's index in the spec.
        series: With a time column: the metric over the days.
        ratio_terms: For a ratio: its numerator and its denominator.
    """

    metric: FittedMetric
    spec_index: int = 0
    series: TimeSeries | None = None
    ratio_terms: RatioTerms | None = None

    @cached_property
    def contrast(self) -> Contrast:
        """Each variant against the control."""
        return compute_contrast(self.metric)

    @cached_property
    def variation(self) -> DayVariation | None:
        """The day-level variance of each lift over the control, where there are days."""
        if self.series is None:
            return None
        return DayVariation(*(array.take(self.metric.rows) for array in self.series.variation))

    def get_pair_variation(self, reference: Ints) -> DayVariation | None:
        """Return a bound on the day-level variance of each variant against `reference`."""
        if self.variation is None:
            return None
        ratio, degrees_of_freedom, day_count = self.variation
        return DayVariation(
            np.maximum(ratio, select_reference(ratio, reference)),
            np.minimum(degrees_of_freedom, select_reference(degrees_of_freedom, reference)),
            np.minimum(day_count, select_reference(day_count, reference)),
        )

    def detect_severe_harm(self, elapsed_days: Floats) -> Bools:
        """Return where a variant is shown to be far worse than the control."""
        metric = self.metric
        estimate, direction = get_estimate(metric), metric.direction
        z = contrast_estimates(estimate, direction, null_ratio=_SEVERE_RATIO**-direction).z
        first_day_limit = estimate.value[..., :1] * _SEVERE_ESTIMATE_ON_FIRST_DAY**-direction
        z = z * (
            (elapsed_days[..., None] > 1) | (direction * (estimate.value - first_day_limit) < 0)
        )
        if self.variation is not None:
            z = z / np.sqrt(np.maximum(self.variation.variance_ratio / _TOLERATED_DISPERSION, 1))
        if metric.is_signed:
            z = z * (estimate.value > _SURELY_POSITIVE_Z * np.sqrt(estimate.variance))[..., :1]
        return z < -SEVERE_Z

    def select_batch(self, indices: Ints) -> "MetricEvidence":
        """Return the elements at the flat `indices`."""
        return replace(self, metric=self.metric.select_batch(indices))
