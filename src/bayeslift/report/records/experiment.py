"""The JSON record of an experiment."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np

from bayeslift.inference import Evaluation, GuardrailState, HarmedSegment, Segments, Verdict
from bayeslift.inference.contrast import compute_p_values
from bayeslift.metrics import FittedMetric
from bayeslift.report import statistics
from bayeslift.report.funnel import FunnelSteps, find_funnel_steps
from bayeslift.report.records.conversion import FORMAT_VERSION, Record, split_batch
from bayeslift.report.statistics import estimate_interval
from bayeslift.report.subjects import ExperimentSubject, PriorsSubject

_VERDICT_FIELDS = (
    "decision",
    "reason",
    "status",
    "variant",
    "leader",
    "treatment",
    "headline",
    "message",
    "expected_lift",
    "since",
    "blocked",
    "max_design_effect",
    "more_visitors",
    "more_days",
)
_GUARDRAIL_FIELDS = ("name", "variant", "state", "change", "is_relative")
_DAILY_VERDICT_FIELDS = ("decision", "status", "variant", "message")


def build_experiment_record(
    subject: ExperimentSubject,
    metric_figures: list[Record] | None = None,
    verdict_record: Record | None = None,
) -> Record:
    """Return the record of one experiment, or of a batch, whose figures are then arrays.

    Args:
        subject: The experiment.
        metric_figures: `collect_metric_figures` of each metric, if a batch has computed them.
        verdict_record: Likewise, `build_verdict_record`.
    """
    evaluation = subject.evaluation
    if metric_figures is None:
        metric_figures = collect_metric_figures(evaluation, evaluation.variants)
    record = {
        "verdict": verdict_record or build_verdict_record(subject.verdict),
        "control": evaluation.variants[0],
        "interval_prob": evaluation.interval_prob,
        "rule": evaluation.rule.describe(),
        "interpretation": subject.interpretation,
        "checks": [
            {"name": check.name, "status": check.status, "message": check.message}
            for check in evaluation.checks
        ],
        "notes": [
            *evaluation.notes,
            *(note for metric in evaluation.metrics for note in metric.notes),
        ],
        "metrics": [
            _build_metric_record(evaluation, index, figures)
            for index, figures in enumerate(metric_figures)
        ],
    }
    if evaluation.stops:
        record["stops"] = [
            stop._asdict() | {"rule": name} for name, stop in evaluation.stops.items()
        ]
    if funnel := find_funnel_steps(evaluation):
        record["funnel"] = _build_funnel_record(funnel, evaluation.variants)
    if subject.shows_recommended_split:
        record["recommended_split"] = subject.recommended_split
    if subject.priors:
        record["prior_comparison"] = {
            "format": FORMAT_VERSION,
            **build_priors_record(subject.priors),
        }
    return record


def build_priors_record(subject: PriorsSubject) -> Record:
    """Return the record of one metric under several priors."""
    records = {name: build_experiment_record(member) for name, member in subject.subjects.items()}
    return {"agree": subject.is_unanimous, "message": subject.message, "priors": records}


def collect_metric_figures(
    evaluation: Evaluation, names: Iterable[Any], *, has_related: bool = True
) -> list[Record]:
    """Return the variants' figures for each metric and its related forms. `names` may be arrays."""
    prob, records = evaluation.interval_prob, []
    for index, metric in enumerate(evaluation.metrics):
        variants = collect_variant_figures(metric, names, prob)
        if evaluation.spec.design.annual_visitors is not None:
            for variant, figures in enumerate(variants):
                figures["annual_impact"] = evaluation.estimate_annual_impact(index, variant)
        related = {
            key: {"variants": collect_variant_figures(other, names, prob)}
            for key, other in metric.related.items()
            if has_related
        }
        records.append({"variants": variants, **related})
    return records


def collect_variant_figures(
    metric: FittedMetric, names: Iterable[Any], prob: float
) -> list[Record]:
    """Return each variant's figures, which are arrays with the shape of the batch."""
    ranking = metric.joint.ranking
    columns = {
        "units": np.rint(metric.unit_count).astype(np.int64),
        "observed": statistics.get_observed_values(metric),
        "mean": metric.joint.means,
        "prob_best": ranking.prob_best,
        "prob_beats_control": ranking.prob_beats_control,
        "expected_loss": ranking.expected_loss,
        "relative_loss": statistics.compute_relative_losses(metric, ranking.expected_loss),
        "p_value": compute_p_values(metric),
    }
    records = [
        {
            "name": name,
            **{key: values[..., index] for key, values in columns.items()},
            "lift": estimate_interval(metric.lifts[index], prob),
            "difference": estimate_interval(metric.differences[index], prob),
        }
        for index, name in enumerate(names)
    ]
    records[0] |= {"prob_beats_control": None, "p_value": None}
    return records


def build_verdict_record(verdict: Verdict) -> Record:
    """Return the record of `verdict`. For a batch, each value is an array."""
    return {
        **{name: getattr(verdict, name) for name in _VERDICT_FIELDS},
        "guardrails": _map_findings(verdict.guardrails),
        "harmed_segments": _map_findings(verdict.harmed_segments),
    }


def _map_findings(findings: Any) -> Any:
    """Return the records of a tuple of findings, or for a batch an array of those."""
    if isinstance(findings, np.ndarray):
        return np.frompyfunc(_map_findings, 1, 1)(findings)
    return [_build_finding_record(finding) for finding in findings]


def _build_finding_record(finding: GuardrailState | HarmedSegment) -> Record:
    if isinstance(finding, HarmedSegment):
        return dict(vars(finding))
    return {
        **{name: getattr(finding, name) for name in _GUARDRAIL_FIELDS},
        "tolerance": finding.tolerance.text,
        "ruled_out": finding.ruled_out and finding.ruled_out.text,
    }


def _build_metric_record(evaluation: Evaluation, index: int, figures: Record) -> Record:
    metric = evaluation.metrics[index]
    record = {
        "name": metric.name,
        "kind": metric.kind.name,
        "lower_is_better": metric.direction < 0,
        "guardrail": metric.tolerance and metric.tolerance.text,
        **figures,
        "timeline": _build_timeline(evaluation, index),
    }
    if metric.cap is not None:
        percentile = statistics.get_cap_percentile(evaluation, index)
        record |= {"cap": metric.cap, "cap_percentile": percentile, "capped": metric.capped_count}
    if metric.covariate_names:
        record["covariates"] = metric.covariate_names
        record["variance_saved"] = metric.variance_reduction
    if (design_effect := statistics.get_design_effect(evaluation, index)) is not None:
        record["design_effect"] = design_effect
    if metric.curves is not None:
        fractions = np.moveaxis(metric.curves.fractions, -2, 0)
        shares = dict(zip(evaluation.variants, fractions, strict=True))
        record["curves"] = {"days": metric.curves.days, "shares": shares}
    if not evaluation.shape:
        record |= _build_breakdowns(evaluation, index)
    return record


def _build_breakdowns(evaluation: Evaluation, index: int) -> Record:
    """Return the lists that split one metric of a single experiment, where they are not empty."""
    treatments, names = range(1, len(evaluation.variants)), evaluation.variants
    breakdowns = {
        "segments": [
            _build_segments_record(segments, evaluation.interval_prob)
            for treatment in treatments
            for segments in evaluation.get_segments(index, treatment).values()
        ],
        **{
            key: [
                {"variant": names[treatment], **asdict(period)}
                for treatment in treatments
                for period in estimate_periods(index, treatment)
            ]
            for key, estimate_periods in (
                ("weeks", evaluation.estimate_weekly_lifts),
                ("since_exposure", evaluation.estimate_lifts_by_age),
            )
            if evaluation.times
        },
    }
    if index == 0 and not evaluation.is_allowed.all():
        ranking = statistics.rank_allowed_variants(evaluation)
        if ranking is not None:
            columns = {"name": np.array(names, dtype=object), **ranking._asdict()}
            allowed = {key: values[evaluation.is_allowed] for key, values in columns.items()}
            breakdowns["among_allowed"] = split_batch(allowed, len(allowed["name"]))
    return {key: rows for key, rows in breakdowns.items() if rows}


def _build_timeline(evaluation: Evaluation, index: int) -> list[Record]:
    if evaluation.history is None or evaluation.times is None or evaluation.shape:
        return []
    history = evaluation.history.select_metric(index)
    verdict = Verdict(history)
    columns = {
        "time": np.array(evaluation.times, dtype=object),
        "verdict": {name: getattr(verdict, name) for name in _DAILY_VERDICT_FIELDS},
        "variants": collect_variant_figures(
            history.metrics[0], history.variants, history.interval_prob
        ),
    }
    return split_batch(columns, len(evaluation.times))


def _build_segments_record(segments: Segments, prob: float) -> Record:
    columns = {
        "name": np.array(segments.names, dtype=object),
        "units": segments.units.astype(np.int64),
        "lift" if segments.relative else "difference": estimate_interval(segments.lift, prob),
        "unpooled": estimate_interval(segments.raw_lift, prob),
    }
    field_names = ("by", "variant", "prob_differ", "singled_out", "harmed", "message")
    return {
        **{name: getattr(segments, name) for name in field_names},
        "segments": split_batch(columns, len(segments.names)),
    }


def _build_funnel_record(funnel: FunnelSteps, variants: tuple[str, ...]) -> Record:
    rows = zip(funnel.names, funnel.metrics, funnel.shares, funnel.step_rates, strict=True)
    return {
        "steps": [
            {
                "name": name,
                "metric": metric.name,
                "share": dict(zip(variants, shares, strict=True)),
                "step_rate": dict(zip(variants, step_rates, strict=True)),
            }
            for name, metric, shares, step_rates in rows
        ],
        "diverges_at": {
            variants[treatment]: funnel.find_divergence(treatment)
            for treatment in range(1, len(variants))
        },
    }
