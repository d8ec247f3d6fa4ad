"""The part of the resolution that needs the units' values, and so follows the aggregation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayeslift.aggregates import ExperimentAggregates
from bayeslift.errors import InputError
from bayeslift.formatting import format_count
from bayeslift.inspection.choices import make_choice, make_request, update_metric
from bayeslift.inspection.values import make_negative_error
from bayeslift.inspection.variants import make_single_variant_error
from bayeslift.messages import Option
from bayeslift.metrics.detection import infer_kind_from_units, is_mostly_zero
from bayeslift.query.binding import get_moments_request
from bayeslift.query.plan import QueryPlan
from bayeslift.spec import ExperimentSpec, Metric


def complete_spec(
    spec: ExperimentSpec, experiments: Sequence[ExperimentAggregates]
) -> tuple[ExperimentSpec, list[str]]:
    """Return `spec` with a kind and a distinct label for each metric, and notes on the kinds."""
    notes = []
    for index, metric in enumerate(spec.metrics):
        moments = [experiment.metrics[index].moments for experiment in experiments]
        is_signed = any(metric_moments.is_signed for metric_moments in moments)
        if metric.kind is None:
            spec = update_metric(spec, index, kind=infer_kind_from_units(moments))
            if is_signed and is_mostly_zero(moments):
                notes.append(
                    f"{metric.label!r} is negative for some users, as after a refund, so it is "
                    "analysed as a mean, without the split into buyers and order value."
                )
        elif is_signed and not get_moments_request(metric).allows_negative:
            raise make_negative_error(spec, index)
    return replace(spec, metrics=_assign_distinct_labels(spec.metrics)), notes


def _assign_distinct_labels(metrics: tuple[Metric, ...]) -> tuple[Metric, ...]:
    """Return `metrics` with a name on each whose default label omits part of its definition."""
    labels = [_describe_metric(metric) for metric in metrics]
    for qualifier in ("kind", "agg", "cap", "lookback", "covariates"):
        values = [getattr(metric, qualifier) for metric in metrics]
        definition_counts = Counter(
            label for label, _ in set(zip(labels, map(str, values), strict=True))
        )
        labels = [
            f"{label} ({_describe_qualifier(qualifier, value)})"
            if value and definition_counts[label] > 1 and not metric.name
            else label
            for label, value, metric in zip(labels, values, metrics, strict=True)
        ]
    for label, count in Counter(labels).items():
        if count > 1:
            raise InputError(
                f"Two metrics are both {label!r}. Omit one, or give it a ", Option("name"), "."
            )
    return tuple(
        metric if label == metric.label else replace(metric, name=label)
        for metric, label in zip(metrics, labels, strict=True)
    )


def _describe_metric(metric: Metric) -> str:
    if metric.name:
        return metric.name
    conditions = f" where {' and '.join(map(str, metric.where))}" if metric.where else ""
    return metric.label + conditions + (f" in {metric.window}" if metric.window else "")


def _describe_qualifier(qualifier: str, value: object) -> str:
    if qualifier in ("kind", "agg"):
        return str(value)
    return f"cap {value}" if qualifier == "cap" else "adjusted"


def iterate_errors(spec: ExperimentSpec, experiment: ExperimentAggregates) -> Iterator[InputError]:
    """Yield each reason for which the variants of `experiment` cannot be compared."""
    variants = experiment.variants
    if not variants or (experiment.unit_count is not None and not experiment.unit_count[-1].any()):
        yield InputError("No user is left to analyse. ", *(note + " " for note in experiment.notes))
    if len(variants) == 1:
        yield make_single_variant_error(variants[0])
    for index, aggregates in enumerate(experiment.metrics):
        metric, moments = spec.metrics[index], aggregates.moments
        for position in np.flatnonzero(moments.unit_count[-1] <= 0):
            yield InputError(
                f"Variant {variants[position]!r} has no unit with a known {metric.column!r}."
            )
        if aggregates.covariates and get_moments_request(metric).needs_denominator:
            for position in np.flatnonzero(aggregates.covariates.means[-1, :, 0] <= 0):
                yield InputError(
                    f"{metric.per!r} sums to 0 in variant {variants[position]!r}, so the ratio "
                    f"{metric.label!r} has no value. Check ",
                    Option("per", metric_index=index),
                    ".",
                )
        if (moments.nonzero_count > moments.unit_count).any():
            yield InputError(
                f"There are more buyers of {metric.column!r} than visitors. Check that both "
                "tables cover the same days, and name the buyer's id with ",
                Option("unit"),
                ".",
            )


def check_event_order(plan: QueryPlan, early_row_count: float) -> None:
    """Request clarification if, without a stated time, rows may precede their user's exposure."""
    if not early_row_count:
        return
    main, rows = plan.tables[0], format_count(early_row_count, "row")
    count_all = make_choice("Count them too", "time", False)
    if main.time and main.time_name:
        raise make_request(
            f"{rows} came before their user's first {main.time_name!r} in a variant.",
            make_choice("Count rows from each user's first exposure", "time", main.time_name),
            count_all,
        )
    variant = main.roles["variant"].name
    raise make_request(
        f"{rows} of exposed users have no {variant!r}, and may be from before the test.",
        make_choice("Leave them out", "where", f"{variant}!="),
        count_all,
    )
