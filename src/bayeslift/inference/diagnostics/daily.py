"""Which checks of single days apply. An analysis without days never imports this module."""

from collections.abc import Iterator
from dataclasses import replace

from bayeslift.aggregates import ExperimentAggregates, MetricAggregates, Moments, stack_aggregates
from bayeslift.inference.contrast import compute_contrast
from bayeslift.inference.days import DayAxis, compute_increments
from bayeslift.inference.diagnostics import gaps, outages
from bayeslift.inference.diagnostics.check import Diagnostic
from bayeslift.inference.diagnostics.exclusion import DayExclusion
from bayeslift.inference.diagnostics.incidents import LARGE_STEP
from bayeslift.metrics import FittedMetric
from bayeslift.spec import ExperimentSpec


def build_gap_diagnostic(spec: ExperimentSpec, days: DayAxis) -> Diagnostic:
    """Return the check for days on which a variant has no row."""
    return gaps.MissingDays(gaps.DayGaps(days, DayExclusion(spec.table, days.times), "data"))


def build_daily_diagnostics(
    spec: ExperimentSpec,
    aggregates: ExperimentAggregates,
    days: DayAxis,
    metric_index: int,
    metric: FittedMetric,
) -> Iterator[Diagnostic]:
    """Yield the checks of one metric's days: its outages, and the days that a variant lacks."""
    metric_spec, moments = spec.metrics[metric_index], aggregates.metrics[metric_index].moments
    exclusion = DayExclusion(spec.table, days.times)
    are_days_cohorts = aggregates.days_are_cohorts and not days.is_cumulative
    if incidents := _build_incidents(spec, aggregates, days, metric_index, metric):
        yield (overall := outages.VariantOutage(incidents))
        yield from _build_segment_outages(aggregates, metric_index, overall)
        yield outages.StoppedMetric(incidents)
        yield outages.SharedOutage(incidents)
        yield outages.UnloggedMetric(incidents)

    # A varying split is compared within days, and a running total catches up after a null.
    if spec.design.has_varying_split or not metric.kind.is_unit_mean:
        return
    day_gaps = gaps.DayGaps(days, exclusion, "data")
    if are_days_cohorts:
        unit_count = None if metric_spec.per else aggregates.unit_count
        known_days = gaps.mask_null_days(days, moments, unit_count)
        if (known_days.is_missing != days.is_missing).any():
            day_gaps = gaps.DayGaps(known_days, exclusion, f"value of {metric.name}")
            yield gaps.MissingDays(day_gaps)
    is_decisive = metric_index == 0 or metric.tolerance is not None
    has_null_days = (compute_increments(moments.unit_count).sum(-1) <= 0).any()
    if is_decisive and are_days_cohorts and spec.table.time and has_null_days:
        yield gaps.ShortMetric(metric.name, moments, days, exclusion, spec.design.min_days)
    if is_decisive and day_gaps.days.is_missing.any():
        yield gaps.UnevenDays(day_gaps, moments, compute_contrast(metric).standard_error)


def _build_incidents(
    spec: ExperimentSpec,
    aggregates: ExperimentAggregates,
    days: DayAxis,
    metric_index: int,
    metric: FittedMetric,
) -> outages.MetricIncidents | None:
    """Return the incidents of a metric, or None unless a day's change is a total of that day."""
    metric_spec, own_aggregates = spec.metrics[metric_index], aggregates.metrics[metric_index]
    if len(days.times) == 1:
        return None
    exclusion, is_rate = DayExclusion(spec.table, days.times), metric.is_rate
    are_days_cohorts = aggregates.days_are_cohorts and not days.is_cumulative
    if own_aggregates.risk_table is not None:  # an outage shows in the count of first events
        event_count = own_aggregates.risk_table.event_count.sum(-1)
        moments = Moments(own_aggregates.moments.unit_count, event_count, event_count, None)
        own_aggregates, is_rate, are_days_cohorts = MetricAggregates(moments), True, False
    elif metric_spec.window is not None:
        exclusion, are_days_cohorts = replace(exclusion, metric_window=metric_spec.window), True
    elif metric_spec.agg and not aggregates.days_are_cohorts and own_aggregates.increments is None:
        return None  # a mean or an extreme replaces the unit's earlier value
    return outages.MetricIncidents(
        metric.name, own_aggregates, is_rate, are_days_cohorts, days, exclusion
    )


def _build_segment_outages(
    aggregates: ExperimentAggregates, metric_index: int, overall: outages.VariantOutage
) -> Iterator[Diagnostic]:
    by_segment = {
        (column, name): moments
        for column, segments in aggregates.segmentations.items()
        for name, segment in segments.items()
        if segment.daily_moments and (moments := segment.daily_moments[metric_index])
    }
    if by_segment:
        stacked = MetricAggregates(stack_aggregates(list(by_segment.values())))
        # Each segment is a further chance of a false alarm, so only large steps count.
        incidents = replace(overall.incidents, aggregates=stacked, cohort_steps=(LARGE_STEP,))
        yield outages.SegmentOutage(outages.VariantOutage(incidents), list(by_segment), overall)
