"""The section of one metric: its table, its plots, and what was done to its values."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayeslift.formatting import format_amount, format_percent, format_probability, join_words
from bayeslift.inference.phrases import format_names
from bayeslift.metrics import FittedMetric
from bayeslift.metrics.kind import CumulativeCurves
from bayeslift.report import statistics
from bayeslift.report.charts import guides
from bayeslift.report.charts.model import Chart
from bayeslift.report.content import cells
from bayeslift.report.document import (
    Badge,
    BarScale,
    Block,
    ChartGroup,
    Explanation,
    Note,
    ReportTable,
    Row,
    Section,
)
from bayeslift.report.subjects import ExperimentSubject

# The rows for other forms of a metric, by their key in `FittedMetric.related`.
_RELATED_LABELS = {"uncapped": "without cap", "unadjusted": "unadjusted", "raw": "without prior"}
_SAME_FOR_CONTROL = ("raw", "unadjusted")
_CURVE_COLUMN_COUNT = 4
_MAX_DENSITY_VARIANTS = 4  # beyond this, the table's bars are easier to read than curves


def build_metric_section(subject: ExperimentSubject, index: int) -> Section:
    """Return the section of the metric at `index`."""
    evaluation = subject.evaluation
    metric = evaluation.metrics[index]
    roles = [_describe_parameter(metric), cells.describe_direction(metric)]
    if index == 0 and len(evaluation.metrics) > 1:
        roles.insert(0, "main metric")
    if metric.tolerance:
        roles.insert(0, "guardrail")
    blocks: list[Block] = [
        _build_metric_table(subject, index),
        *_explain_terms(subject, index),
        *map(Note, _describe_adjustments(subject, index)),
    ]
    if metric.curves is not None:
        blocks.append(_build_curves_table(subject, metric.curves))
    if not subject.is_invalid and is_plotted(metric, index):
        blocks.append(ChartGroup(partial(_build_charts, subject, index)))
    return Section(metric.name, blocks, "; ".join(filter(None, roles)))


def is_plotted(metric: FittedMetric, index: int) -> bool:
    """Return whether a metric has charts and daily figures, as opposed to only a table."""
    return index == 0 or metric.tolerance is not None or metric.curves is not None


def _describe_parameter(metric: FittedMetric) -> str:
    if metric.is_rate:
        return f"share of {metric.unit_noun}"
    if metric.kind.is_unit_mean:
        return f"average over {metric.unit_noun}"
    return metric.kind.parameter_noun


def _build_charts(subject: ExperimentSubject, index: int) -> list[Chart]:
    from bayeslift.report.charts import curves, densities, timelines  # only the page needs them

    evaluation, charts = subject.evaluation.select_metric(index), list[Chart]()
    if curves_chart := curves.build_curves_chart(evaluation, 0):
        charts.append(curves_chart)
    if len(evaluation.variants) <= _MAX_DENSITY_VARIANTS:
        charts.append(densities.build_lift_chart(evaluation))
    if evaluation.history is not None and len(evaluation.times or ()) > 1:
        charts.append(timelines.build_history_chart(evaluation, "lift"))
    return charts


def _build_metric_table(subject: ExperimentSubject, index: int) -> ReportTable:
    evaluation = subject.evaluation
    metric, prob = evaluation.metrics[index], evaluation.interval_prob
    extra_columns = _build_extra_columns(subject, index)
    badges = _build_variant_badges(subject, index)
    rows = []
    for variant, name in enumerate(evaluation.variants):
        unit_count = f"{metric.unit_count[variant]:,.0f}" if metric.kind.has_observations else ""
        extras = [column[variant] for column in extra_columns.values()]
        row = _build_row([name, unit_count], metric, variant, prob)
        rows.append(row._replace(cells=[*row.cells, *extras], badge=badges.get(name)))
        for key, other in metric.related.items():
            if variant or key not in _SAME_FOR_CONTROL:
                label = _RELATED_LABELS.get(key, key.replace("_", " "))
                row = _build_row([label, ""], other, variant, prob)
                bar = row.bar if other.has_lift == metric.has_lift else None
                padded = [*row.cells, *[""] * len(extras)]
                rows.append(row._replace(cells=padded, bar=bar, is_indented=True))
    headers = [
        "Variant",
        *(
            [cells.format_units_header(metric), "Observed"]
            if metric.kind.has_observations
            else ["", "Mean"]
        ),
        *cells.format_change_headers(prob, is_relative=metric.has_lift),
    ]
    scale = BarScale(
        len(headers) - 1, metric.has_lift, guides=guides.build_guides(evaluation, index)
    )
    return ReportTable(
        [*headers, *extra_columns],
        rows,
        bar_scale=None if subject.is_invalid else scale,
        has_variant_rows=True,
    )


def _build_curves_table(subject: ExperimentSubject, curves: CumulativeCurves) -> ReportTable:
    points = np.unique(np.linspace(0, len(curves.days) - 1, _CURVE_COLUMN_COUNT + 1).round()[1:])
    days, fractions = curves.days[points.astype(int)], curves.fractions[:, points.astype(int)]
    rows = [
        Row([name, *(format_percent(value, 3) for value in fractions[index])], colour_index=index)
        for index, name in enumerate(subject.evaluation.variants)
    ]
    headers = ["Variant", *(f"By day {day:.3g}" for day in days)]
    return ReportTable(headers, rows, "Share with the event", has_variant_rows=True)


def _build_row(labels: list[str], metric: FittedMetric, variant: int, prob: float) -> Row:
    has_observations = metric.kind.has_observations
    values = statistics.get_observed_values(metric) if has_observations else metric.joint.means
    change = statistics.estimate_change(metric, variant, prob) if variant else None
    figures = [
        cells.format_value_cell(metric, values[variant]),
        *cells.format_change_cells(change, is_relative=metric.has_lift),
    ]
    return Row([*labels, *figures], bar=cells.build_bar(change), colour_index=variant)


def _build_extra_columns(subject: ExperimentSubject, index: int) -> dict[str, list[str]]:
    """Return the columns that compare choices. None may favour a variant that cannot be chosen."""
    evaluation = subject.evaluation
    metric, is_allowed = evaluation.metrics[index], evaluation.is_allowed
    if subject.is_invalid or not is_allowed[1:].any():
        return {}
    if index > 0:
        probabilities = metric.joint.ranking.prob_beats_control
        column = [
            format_probability(probability) if variant and is_allowed[variant] else ""
            for variant, probability in enumerate(probabilities)
        ]
        return {"Chance to\nbeat control": column}
    if subject.verdict.reason in cells.UNRELIABLE_GAIN_BADGES:
        return {}
    ranking = statistics.rank_allowed_variants(evaluation)
    assert ranking is not None  # the control and a treatment are allowed
    return {
        "Chance\nbest": ["" if np.isnan(p) else format_probability(p) for p in ranking.prob_best],
        "Expected\nloss": list(
            map(cells.format_loss_cell, ranking.expected_loss, ranking.relative_loss)
        ),
    }


def _build_variant_badges(subject: ExperimentSubject, index: int) -> dict[str, Badge]:
    evaluation, verdict = subject.evaluation, subject.verdict
    control, badges = evaluation.variants[0], {}
    if evaluation.spec.design.has_control and control.casefold() != "control":
        badges[control] = Badge("control", highlights_row=False)
    if subject.is_invalid:
        return badges
    badges |= dict.fromkeys(verdict.blocked, cells.BLOCKED_BADGE)
    for state in verdict.guardrails:
        if state.name == evaluation.metrics[index].name:
            badges[state.variant] = cells.GUARDRAIL_BADGES[state.state]
    if index == 0 and verdict.decision == "ship":
        badges[verdict.leader] = cells.DECISION_BADGES["ship"]
    elif index == 0 and verdict.decision == "keep_control" and evaluation.spec.design.has_control:
        badges[control] = Badge("keep", "informative")
    elif index == 0 and verdict.reason in cells.UNRELIABLE_GAIN_BADGES:
        badges[verdict.leader] = cells.UNRELIABLE_GAIN_BADGES[verdict.reason]
    return badges


def _explain_terms(subject: ExperimentSubject, index: int) -> Iterator[Explanation]:
    evaluation = subject.evaluation
    metric = evaluation.metrics[index]
    if index == 0 and subject.is_invalid:
        yield Explanation("These figures cannot be trusted. They are here to help find the fault.")
    elif index == 0:
        noun = metric.change_noun
        text = (
            f"The {noun} is the change from {evaluation.variants[0]}. The true {noun} lies in its "
            f"interval with a chance of {evaluation.interval_prob * 100:g}%."
        )
        is_ranked = subject.verdict.reason not in cells.UNRELIABLE_GAIN_BADGES
        if is_ranked and evaluation.is_allowed[1:].any():
            text += (
                " The expected loss is the risk of a choice: what you give up on average against "
                "the truly best variant."
            )
        yield Explanation(text)
    if metric.tolerance:
        yield Explanation(
            "A guardrail must not get worse by more than its tolerance. It is cleared once such a "
            "harm is ruled out, and a variant that is shown to harm it is blocked."
        )
    if metric.factors:
        labels = [key.replace("_", " ") for key in metric.factors]
        yield Explanation(f"The metric is the product of its two parts: {join_words(labels)}.")


def _describe_adjustments(subject: ExperimentSubject, index: int) -> Iterator[str]:
    """Yield a sentence for each assumption or adjustment that a reader needs for the table."""
    evaluation = subject.evaluation
    metric, is_allowed = evaluation.metrics[index], evaluation.is_allowed
    yield from metric.notes
    if not evaluation.spec.design.has_control and index == 0:
        yield f"No variant is the control, so changes are measured from {evaluation.variants[0]}."
    if not metric.has_lift:
        yield "The control's value may be zero or negative, so the table shows differences."
    if index == 0 and is_allowed[1:].any() and not is_allowed.all() and not subject.is_invalid:
        yield "The chance to be best and the expected loss leave out what is blocked."
    if metric.cap is not None:
        yield _describe_cap(subject, index)
    if metric.variance_reduction is not None:
        yield (
            f"Adjusting for {join_words(metric.covariate_names)} removes "
            f"{format_percent(float(metric.variance_reduction))} of the variance."
        )
    if metric.lift_prior:
        yield f"The prior expects {metric.lift_prior.describe()}."
    if metric.factors and (metric.lift_prior or metric.covariate_names):
        yield "The rows for its parts come from the plain data, with no such adjustment."
    yield from _describe_reversal(subject, index)


def _describe_cap(subject: ExperimentSubject, index: int) -> str:
    evaluation = subject.evaluation
    metric, treatment = evaluation.metrics[index], int(evaluation.reported_treatment)
    assert metric.cap is not None
    assert metric.capped_count is not None
    percentile = statistics.get_cap_percentile(evaluation, index)
    source = f" (percentile {percentile * 100:g} of the non-zero values)" if percentile else ""
    text = (
        f"So that a few {metric.unit_noun} cannot decide the test, each one's {metric.name} counts "
        f"only up to {format_amount(metric.cap)}{source}. The cap applies to "
        f"{float(metric.capped_count):,.0f} of them"
    )
    before, after = (
        cells.format_change_cells(
            statistics.estimate_change(form, treatment, evaluation.interval_prob),
            is_relative=form.has_lift,
        )[0]
        for form in (metric.related.get("uncapped", metric), metric)
    )
    if before == after:
        return f"{text}."
    name = evaluation.variants[treatment]
    return f"{text}, and moves the {metric.change_noun} of {name} from {before} to {after}."


def _describe_reversal(subject: ExperimentSubject, index: int) -> Iterator[str]:
    """Explain each treatment whose estimated change has the opposite sign to the observed one."""
    evaluation = subject.evaluation
    metric, names = evaluation.metrics[index], evaluation.variants
    if not metric.kind.has_observations:
        return
    observed, reversed_names = statistics.get_observed_values(metric), []
    for treatment in range(1, len(names)):
        change = statistics.estimate_change(metric, treatment, evaluation.interval_prob)
        if (observed[treatment] - observed[0]) * change.round_negligible_median().median < 0:
            reversed_names.append(names[treatment])
    if not reversed_names:
        return
    if metric.covariate_names:
        cause = "the estimate corrects for differences that the groups had before the test"
    elif evaluation.spec.design.has_varying_split:
        cause = "the estimate compares variants within each day, since the split changed"
    elif metric.prior:
        cause = "the estimate combines the data with the prior"
    else:
        cause = (
            "an estimate from little data is pulled toward the prior, each variant's by its own "
            "amount, and the observed gap is smaller than that pull"
        )
    yield (
        f"For {format_names(reversed_names)}, the {metric.change_noun} has the opposite sign to "
        f"the observed gap from {names[0]}: {cause}."
    )
