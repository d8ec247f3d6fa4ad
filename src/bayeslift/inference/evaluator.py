"""From a spec and its aggregates to an `Evaluation`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from bayeslift.aggregates import ExperimentAggregates
from bayeslift.arrays import Floats
from bayeslift.errors import InputError
from bayeslift.inference import decision, diagnostics
from bayeslift.inference.contrast import get_estimate
from bayeslift.inference.days import DayAxis, build_day_axis, compute_increments, compute_shares
from bayeslift.inference.denominators import (
    RatioTerms,
    build_terms_from_rows,
    build_terms_from_totals,
)
from bayeslift.inference.diagnostics import Check, Diagnostic
from bayeslift.inference.diagnostics.totals import Overdispersion
from bayeslift.inference.evaluation import Evaluation
from bayeslift.inference.evidence import MetricEvidence, TimeSeries
from bayeslift.inference.guardrails import Guardrail
from bayeslift.inference.rules import DefaultRule, Rule
from bayeslift.inference.segments import SegmentTable
from bayeslift.inference.stratification import stratify_by_day
from bayeslift.inference.variation import build_daily_lifts
from bayeslift.messages import Message, Option
from bayeslift.metrics import FittedMetric, fit_metric, get_kind
from bayeslift.spec import DesignSpec, ExperimentSpec
from bayeslift.spec.rules import ClassicRule

_STRATIFIED_NOTE = "The split changes, so variants are compared within days of first exposure."
_COHORT_NOTE = (
    "The history groups users by that day, and counts all that they have done since, so it is not "
    "what was known on each day."
)


def evaluate_experiment(
    spec: ExperimentSpec, aggregates: ExperimentAggregates, *, includes_checks: bool = True
) -> Evaluation:
    """Evaluate one experiment, or a batch of them. No integral is computed until it is read.

    Args:
        spec: A resolved spec, in which each metric has its kind.
        aggregates: Arrays of shape (*batch, variants). If `is_reported` is set, the last batch
            axis is the day.
        includes_checks: False for simulated data, which has no faults to detect.

    Returns:
        The evaluation on the last day. If the spec has a time column, `history` has every day.

    Raises:
        InputError: If an option does not suit the data.
    """
    _validate_options(spec, aggregates)
    evaluation = _evaluate_all_days(spec, aggregates, includes_checks)
    if aggregates.is_reported is not None:
        indices = np.arange(np.prod(evaluation.shape)).reshape(evaluation.shape)
        evaluation = evaluation.select_batch(np.asarray(indices[..., -1]))
        if evaluation.days is None:
            evaluation = replace(evaluation, parent=None, parent_indices=None)
    _validate_relative_options(evaluation)
    return evaluation


def evaluate_posterior(
    variants: Sequence[str], metric: FittedMetric, rule: ClassicRule
) -> Evaluation:
    """Evaluate a posterior that has no data behind it, such as draws from a custom model."""
    return Evaluation(
        spec=ExperimentSpec(design=DesignSpec(rule=rule)),
        variants=tuple(variants),
        evidence=(MetricEvidence(metric),),
        rule=rule,
    )


def fails_daily_split(spec: ExperimentSpec, aggregates: ExperimentAggregates) -> bool:
    """Return whether the split fails its check only because of how it differs between days."""
    days = build_day_axis(spec, aggregates)
    if days is None or days.phase_shares is None or aggregates.assigned_count is None:
        return False
    by_day = next(diagnostics.build_split_diagnostics(spec, aggregates, days))
    overall = next(diagnostics.build_split_diagnostics(spec, aggregates, None))
    return bool((by_day.is_found & ~overall.is_found)[..., -1].any())


def _evaluate_all_days(
    spec: ExperimentSpec, pooled: ExperimentAggregates, includes_checks: bool
) -> Evaluation:
    aggregates, notes = pooled, pooled.notes
    if spec.design.has_varying_split:
        notes += (_STRATIFIED_NOTE,)
        if pooled.cohort_metrics is not None:
            aggregates = replace(pooled, metrics=pooled.cohort_metrics, days_are_cohorts=True)
            notes += (_COHORT_NOTE,)
    design, days = spec.design, build_day_axis(spec, aggregates)
    diagnostic_groups: list[Iterable[Diagnostic]] = [  # generators, which run only if included
        diagnostics.build_split_diagnostics(spec, aggregates, days),
        diagnostics.build_table_diagnostics(spec, aggregates, days),
    ]
    evidence, segment_tables = [], []
    for index in range(len(spec.metrics)):
        metric_evidence, variance_factor, overdispersion = _build_evidence(
            spec, aggregates, days, index
        )
        metric = metric_evidence.metric
        evidence.append(metric_evidence)
        diagnostic_groups += [
            overdispersion,
            diagnostics.build_metric_diagnostics(spec, aggregates, days, index, metric),
        ]
        if aggregates.segmentations:
            final_factor = float(np.ravel(variance_factor)[-1])
            segment_tables.append(SegmentTable(spec, aggregates, index, metric, final_factor))

    rule = design.rule or DefaultRule.from_design(design)
    days = days if spec.table.time else None
    elapsed_days = None if days is None else days.elapsed_days
    return Evaluation(
        spec=spec,
        variants=aggregates.variants,
        evidence=tuple(evidence),
        rule=rule,
        guardrails=_build_guardrails(evidence, rule, elapsed_days, design.min_days),
        checks=tuple(map(Check, chain(*diagnostic_groups))) if includes_checks else (),
        days=days,
        elapsed_days=elapsed_days,
        segment_tables=tuple(segment_tables),
        has_day_axis=days is not None,
        aggregates=pooled,
        notes=notes + _describe_design_effects(spec, pooled),
        evaluator=evaluate_experiment,
    )


def _build_guardrails(
    evidence: list[MetricEvidence], rule: Rule, elapsed_days: Floats | None, min_days: float
) -> tuple[Guardrail, ...]:
    guardrails = []
    for candidate in evidence:
        if (tolerance := candidate.metric.tolerance) is not None:
            is_too_early = decision.find_early_looks(elapsed_days, min_days, candidate.metric.shape)
            is_final = decision.find_final_looks(rule, evidence[0].metric, is_too_early)
            raw = replace(candidate, metric=candidate.metric.related.get("raw", candidate.metric))
            guardrails.append(Guardrail(raw, tolerance, elapsed_days, is_too_early, is_final))
    return tuple(guardrails)


def _build_evidence(
    spec: ExperimentSpec, aggregates: ExperimentAggregates, days: DayAxis | None, index: int
) -> tuple[MetricEvidence, Floats | float, list[Diagnostic]]:
    """Return a metric's evidence, the factor on its variance, and any check of that factor."""
    design, metric_spec, pooled = spec.design, spec.metrics[index], aggregates.metrics[index]
    if metric_spec.prior is None and design.prior is not None:
        metric_spec = replace(metric_spec, prior=design.prior)
    kind = get_kind(str(metric_spec.kind))
    daily_lifts = None
    if days is not None:
        order_cv = design.order_cv if metric_spec.order_cv is None else metric_spec.order_cv
        # Under its own window, each unit enters the metric once: on the day that the window closes.
        has_cohorts = aggregates.days_are_cohorts or metric_spec.window is not None
        daily_lifts = build_daily_lifts(
            pooled, kind, days, days_are_cohorts=has_cohorts, order_cv=order_cv
        )
    variance_factor: Floats | float = design.design_effect or 1.0
    checks: list[Diagnostic] = []
    if daily_lifts is not None:
        variance_factor = variance_factor * daily_lifts.interval_variance_factor
    if daily_lifts is not None and daily_lifts.widens_intervals:
        checks.append(Overdispersion(metric_spec.label, daily_lifts.interval_variance_factor))

    fit = partial(
        fit_metric, spec=metric_spec, variants=aggregates.variants, order_cv=design.order_cv
    )
    analysed, metric = pooled, fit(pooled, variance_factor=variance_factor)
    if design.has_varying_split:
        analysed, stratified_factor = stratify_by_day(pooled, kind, metric.name)
        stratified = fit(analysed, variance_factor=variance_factor * stratified_factor)
        related = {**stratified.related, "unadjusted": metric.related.get("unadjusted", metric)}
        metric = replace(stratified, related=related)

    series, ratio_terms = None, None
    if days is not None and daily_lifts is not None and spec.table.time:
        series = TimeSeries(pooled, kind, metric.direction, days, daily_lifts, design.has_control)
    if kind.has_denominator:
        ratio_terms = build_terms_from_rows(analysed, metric.direction)
    elif metric_spec.per is not None:
        ratio_terms = _build_terms_from_totals(spec, aggregates, days, metric)
    return MetricEvidence(metric, index, series, ratio_terms), variance_factor, checks


def _build_terms_from_totals(
    spec: ExperimentSpec,
    aggregates: ExperimentAggregates,
    days: DayAxis | None,
    metric: FittedMetric,
) -> RatioTerms | None:
    """Return the terms of a metric that counts its own denominator, unless the split is unknown."""
    exposures, total = aggregates.unit_count, metric.unit_count.sum(-1, keepdims=True)
    if exposures is None and days is None:
        weights = spec.design.split[0].weights if spec.design.split else None
        exposures = total * compute_shares(weights, aggregates.variants, allows_zero=False)
    elif exposures is None and days is not None and days.phase_shares is not None:
        exposures = (compute_increments(total) * days.phase_shares[days.phase_indices]).cumsum(-2)
    if exposures is None:
        return None
    return build_terms_from_totals(get_estimate(metric), exposures, metric.direction)


def _describe_design_effects(
    spec: ExperimentSpec, aggregates: ExperimentAggregates
) -> tuple[str, ...]:
    notes: list[str] = [
        Message(
            f"The measured design effect of {metric.label} is {measured.design_effect:.1f}: daily "
            "totals, which count a returning user several times, would need ",
            Option("design_effect", round(measured.design_effect, 1)),
            ". This analysis is by user, and already allows for it.",
        )
        if measured.design_effect >= 1.05
        else f"The measured design effect of {metric.label} is {measured.design_effect:.1f}."
        for metric, measured in zip(spec.metrics, aggregates.metrics, strict=True)
        if measured.design_effect is not None
    ]
    if spec.design.design_effect is not None:
        notes.append(
            f"Variances are multiplied by a design effect of {spec.design.design_effect:g}."
        )
    return tuple(notes)


def _validate_options(spec: ExperimentSpec, aggregates: ExperimentAggregates) -> None:
    design = spec.design
    if not design.has_control and any(metric.guardrail for metric in spec.metrics):
        raise InputError(
            "A ",
            Option("guardrail"),
            " limits the harm against the control, and ",
            Option("control", False),
            " states that there is none. Name the variant to protect with ",
            Option("control"),
            ".",
        )
    if design.design_effect is not None and (spec.table.unit or spec.table.cluster):
        raise InputError(
            Option("design_effect"),
            " corrects totals that count a visitor several times. With ",
            Option("cluster" if spec.table.cluster else "unit"),
            " the variance already allows for that, so omit it.",
        )
    if design.has_varying_split and not (aggregates.days_are_cohorts or aggregates.cohort_metrics):
        raise InputError(
            "A ",
            Option("split"),
            " that changes requires each user's day of first exposure, which running totals lack. "
            "Give daily totals, or a row for each user.",
        )


def _validate_relative_options(evaluation: Evaluation) -> None:
    for metric in evaluation.metrics:
        metric.validate_relative_options()
    design, metric = evaluation.spec.design, evaluation.metrics[0]
    for name, margin in (
        ("non_inferiority", design.non_inferiority),
        ("min_lift", design.min_lift),
    ):
        if margin is not None and margin.is_relative and not metric.has_lift:
            raise InputError(
                f"The control's mean of {metric.name!r} may be zero or negative, so a fraction of "
                "it is undefined. Give the margin in the metric's own unit, as in ",
                Option(name, "0.5abs"),
                ".",
            )
