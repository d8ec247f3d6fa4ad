"""Which diagnostics apply to an experiment."""

from collections.abc import Iterator

from bayeslift.aggregates import ExperimentAggregates
from bayeslift.inference.days import DayAxis, compute_shares
from bayeslift.inference.diagnostics import assignment, model, totals
from bayeslift.inference.diagnostics.check import Diagnostic
from bayeslift.metrics import FittedMetric
from bayeslift.spec import ExperimentSpec


def build_split_diagnostics(
    spec: ExperimentSpec, aggregates: ExperimentAggregates, days: DayAxis | None
) -> Iterator[Diagnostic]:
    """Yield the check of the planned split, if there is one and the units are known."""
    counts, phases = aggregates.assigned_count, spec.design.split
    if days is None:
        weights = phases[0].weights if phases else None
        shares = compute_shares(weights, aggregates.variants, allows_zero=False)
        if counts is not None:
            yield assignment.SampleRatio(counts, shares, aggregates.variants)
    elif counts is not None and days.phase_shares is not None:
        yield assignment.DailySampleRatio(days, days.phase_shares, spec.table)


def build_table_diagnostics(
    spec: ExperimentSpec, aggregates: ExperimentAggregates, days: DayAxis | None
) -> Iterator[Diagnostic]:
    """Yield the checks that concern all metrics, apart from that of the planned split."""
    counts, moments = aggregates.assigned_count, aggregates.metrics[0].moments
    shape = moments.unit_count.shape[:-1]
    if counts is not None and aggregates.segmentations and not spec.design.has_varying_split:
        final_counts = counts.reshape(-1, len(aggregates.variants))[-1]
        by_segment = {
            (column, name): segment.assigned_count[-1]
            for column, segments in aggregates.segmentations.items()
            for name, segment in segments.items()
            if segment.assigned_count is not None
        }
        if by_segment:
            shares = final_counts / final_counts.sum()
            yield assignment.SegmentSampleRatio(by_segment, shares, aggregates.variants, shape)
    if counts is not None and aggregates.multiple_exposure_count:
        kept_count = float(counts.sum(-1).max())
        yield assignment.MultipleExposures(aggregates.multiple_exposure_count, kept_count, shape)
    if days is not None and days.phase_shares is not None:
        from bayeslift.inference.diagnostics.daily import build_gap_diagnostic

        yield build_gap_diagnostic(spec, days)
    if days is not None and days.is_cumulative:
        all_moments = [metric.moments for metric in aggregates.metrics]
        monotonic = [days.unit_count, *(moments.unit_count for moments in all_moments)]
        monotonic += [moments.total for moments in all_moments if not moments.is_signed]
        yield totals.FallingTotals(days, monotonic)
    if aggregates.has_summed_rows and (spec.design.design_effect is None or days is None):
        yield totals.SummedVisitors(shape, has_days=days is not None)
    if aggregates.has_summed_rows and days is not None and spec.table.cumulative is None:
        yield totals.UndeclaredRunningTotals(days, moments)


def build_metric_diagnostics(
    spec: ExperimentSpec,
    aggregates: ExperimentAggregates,
    days: DayAxis | None,
    metric_index: int,
    metric: FittedMetric,
) -> Iterator[Diagnostic]:
    """Yield the checks of one metric."""
    variants, moments = aggregates.variants, aggregates.metrics[metric_index].moments
    unadjusted = metric.related.get("unadjusted", metric)
    for part in (unadjusted, *metric.factors.values()):
        if part.posterior is not None and part.posterior.prior_z_score is not None:
            yield model.PriorConflict(part, part.posterior.prior_z_score, variants)
    has_unit_sums = metric.kind.has_unit_sums
    if has_unit_sums and (linearized := metric.aggregates) is not None:
        if linearized.moments.sum_squared_deviations is not None and not metric.is_rate:
            yield model.InfluentialUnits(metric, linearized, variants)
        if linearized.covariates is not None and linearized.covariates.names:
            yield model.CovariateImbalance(linearized, linearized.covariates.names, variants)

    counts = aggregates.unit_count
    counts_denominator = spec.metrics[metric_index].per and not metric.kind.has_denominator
    if counts is not None and aggregates.is_reported is not None and not counts_denominator:
        null_count = (counts - moments.unit_count).clip(0)
        if null_count[..., -1, :].any() and spec.table.visitors is None:
            yield assignment.UnevenNulls(metric.name, null_count, counts, variants)
    if days is not None and (has_unit_sums or aggregates.metrics[metric_index].risk_table):
        from bayeslift.inference.diagnostics.daily import build_daily_diagnostics

        yield from build_daily_diagnostics(spec, aggregates, days, metric_index, metric)
