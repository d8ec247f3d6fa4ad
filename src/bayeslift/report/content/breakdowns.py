"""Sections that split an effect: by funnel step, by segment, and by period."""

import math
from collections.abc import Iterator, Sequence

from bayeslift.formatting import format_count, format_percent, format_probability, format_time
from bayeslift.inference import PeriodLift, Segments
from bayeslift.inference.changes import estimate_interval
from bayeslift.inference.phrases import format_names
from bayeslift.metrics import FittedMetric
from bayeslift.posterior import IntervalEstimate
from bayeslift.report import statistics
from bayeslift.report.content import cells
from bayeslift.report.document import (
    Badge,
    Bar,
    BarScale,
    Block,
    Explanation,
    Paragraph,
    ReportTable,
    Row,
    Section,
)
from bayeslift.report.funnel import FunnelSteps
from bayeslift.report.subjects import ExperimentSubject

_MAX_DETAILED_TREATMENTS = 12
_SEGMENT_PREDICATES = {
    "harmed": "does harm",
    "worse": "does worse than elsewhere",
    "better": "does better than elsewhere",
}


def select_detailed_treatments(subject: ExperimentSubject) -> Sequence[int]:
    """Return the treatments that get tables of their own over time: all, unless there are many."""
    treatments = range(1, len(subject.evaluation.variants))
    is_few = len(treatments) <= _MAX_DETAILED_TREATMENTS
    return treatments if is_few else [int(subject.evaluation.reported_treatment)]


def build_funnel_section(subject: ExperimentSubject, funnel: FunnelSteps) -> Section:
    """Return each step as a share of all users, and where each treatment diverges."""
    names, prob = subject.evaluation.variants, subject.evaluation.interval_prob
    divergences = {
        treatment: None if subject.is_invalid else funnel.find_divergence(treatment)
        for treatment in range(1, len(names))
    }
    rows = []
    for step, metric, shares, step_rates in zip(
        funnel.names, funnel.metrics, funnel.shares, funnel.step_rates, strict=True
    ):
        for variant, name in enumerate(names):
            change = statistics.estimate_change(metric, variant, prob) if variant else None
            share, step_rate = shares[variant], step_rates[variant]
            figures = [
                cells.format_value_cell(metric, share),
                *cells.format_change_cells(change, is_relative=metric.has_lift),
                "" if math.isnan(step_rate) else format_percent(step_rate, 3),
            ]
            badge = Badge("diverges", "informative") if divergences.get(variant) == step else None
            bar = None if math.isnan(share) else Bar(share, 0, share)
            rows.append(Row([step, name, *figures], badge, bar, variant))
    headers = [
        *("Step", "Variant", "Share of\nall users"),
        *cells.format_change_headers(prob, is_relative=True),
        "Of previous\nstep",
    ]
    findings = [
        f"{names[treatment]} first differs from {names[0]} at the step {step}."
        for treatment, step in divergences.items()
        if step is not None
    ]
    scale = BarScale(2, is_percent=True, is_magnitude=True)
    blocks: list[Block] = [
        ReportTable(headers, rows, bar_scale=scale, text_column_count=2),
        Explanation(
            "Each lift is in the share of all users, who were randomised. The share of the "
            "previous step only describes: a variant also changes who gets that far, so it never "
            "decides."
        ),
    ]
    if not subject.is_invalid:
        blocks.insert(0, Paragraph(" ".join(findings) or "No step shows a clear difference yet."))
    return Section("Funnel", blocks)


def build_segment_sections(subject: ExperimentSubject, *, is_detailed: bool) -> Iterator[Section]:
    """Yield a section for each metric that has segments.

    Unless `is_detailed`, most of many treatments get a table only if it has a finding.
    """
    evaluation, listed_treatments = subject.evaluation, select_detailed_treatments(subject)
    for index, metric in enumerate(evaluation.metrics):
        blocks: list[Block] = []
        omitted_count = 0
        for treatment in range(1, len(evaluation.variants)):
            for segments in evaluation.get_segments(index, treatment).values():
                is_listed = is_detailed or treatment in listed_treatments
                if not (is_listed or segments.harmed or segments.singled_out):
                    omitted_count += 1
                    continue
                table = _build_segment_table(subject, metric, segments, treatment)
                if not subject.is_invalid:
                    blocks.append(Paragraph(_describe_segments(segments, table)))
                blocks.append(table)
        if omitted_count:
            blocks.append(
                Paragraph(
                    f"No segment stands out in {format_count(omitted_count, 'further table')}. "
                    "The full report has them all."
                )
            )
        if blocks and index == 0:
            blocks.append(
                Explanation(
                    "A segment is a group of users. A small one is noisy alone, so its pooled "
                    "figure borrows from the others, and is the better estimate."
                )
            )
        if blocks:
            yield Section(f"Segments of {metric.name}", blocks, "sorted from worst to best")


def _describe_segments(segments: Segments, table: ReportTable) -> str:
    """Return the marked rows of `table` in words, each with its direction."""
    findings = []
    for label, predicate in _SEGMENT_PREDICATES.items():
        if names := [row.cells[0] for row in table.rows if row.badge and row.badge.label == label]:
            findings.append(f"{predicate} in {format_names(names)}")
    finding = ", and ".join(findings) or "stands out in no segment"
    return (
        f"By {segments.by}, {segments.variant} {finding}. The chance that its effect differs "
        f"between them at all is {format_probability(segments.prob_differ)}."
    )


def _build_segment_table(
    subject: ExperimentSubject, metric: FittedMetric, segments: Segments, treatment: int
) -> ReportTable:
    prob, is_relative = subject.evaluation.interval_prob, segments.relative
    pooled = cells.split_estimates(estimate_interval(segments.lift, prob))
    unpooled = segments.raw_lift and segments.raw_lift.spread(prob)  # only its median is shown
    alone = cells.split_estimates(unpooled) if unpooled else [None] * len(pooled)
    order = sorted(range(len(pooled)), key=lambda index: metric.direction * pooled[index].median)
    typical = pooled[order[len(order) // 2]].median
    badges = {}
    if not subject.is_invalid:
        for name in segments.singled_out:
            median = pooled[segments.names.index(name)].median
            is_lowest = name == segments.names[order[0]]
            is_worse = is_lowest or metric.direction * (median - typical) < 0
            badges[name] = Badge("worse", "caution") if is_worse else Badge("better", "informative")
        badges |= dict.fromkeys(segments.harmed, Badge("harmed", "negative"))
    rows = [
        Row(
            [
                segments.names[index],
                f"{segments.units[index]:,.0f}",
                cells.format_change_cells(alone[index], is_relative=is_relative)[0],
                *cells.format_change_cells(pooled[index], is_relative=is_relative),
            ],
            badges.get(segments.names[index]),
            cells.build_bar(pooled[index]),
            treatment,
        )
        for index in order
    ]
    noun, interval = cells.format_change_headers(prob, is_relative=is_relative)
    units = cells.format_units_header(metric)
    return ReportTable(
        [segments.by, units, f"{noun}\nalone", f"{noun}\npooled", interval],
        rows,
        caption=f"{segments.variant}, by {segments.by}" if subject.is_invalid else "",
        bar_scale=None if subject.is_invalid else BarScale(4, is_relative),
    )


def build_period_sections(subject: ExperimentSubject) -> Iterator[Section]:
    """Yield the first metric's lift by week and by time since exposure, given several periods."""
    evaluation, blocks = subject.evaluation, list[Block]()
    for treatment in select_detailed_treatments(subject):
        name = evaluation.variants[treatment]
        weeks = evaluation.estimate_weekly_lifts(0, treatment)
        if len(weeks) > 1:
            blocks.append(
                _build_period_table(subject, weeks, treatment, f"{name}, by week", has_dates=True)
            )
        ages = evaluation.estimate_lifts_by_age(0, treatment)
        if len(ages) > 1:
            caption = f"{name}, by time since a user first saw the test"
            blocks.append(_build_period_table(subject, ages, treatment, caption, has_dates=False))
    if blocks:
        blocks.append(
            Explanation(
                "Each period uses its own data alone, so its interval is wide. An effect that "
                "shrinks from row to row may be novelty, which would not last."
            )
        )
        yield Section("Does the effect last?", blocks, evaluation.metrics[0].name)


def _build_period_table(
    subject: ExperimentSubject,
    periods: Sequence[PeriodLift],
    treatment: int,
    caption: str,
    *,
    has_dates: bool,
) -> ReportTable:
    is_relative, rows = periods[0].is_relative, []
    for period in periods:
        estimate = IntervalEstimate(period.lift, period.low, period.high)
        label = f"{period.label} (from {format_time(period.start)})" if has_dates else period.label
        figures = cells.format_change_cells(estimate, is_relative=is_relative)
        rows.append(Row([label, *figures], bar=cells.build_bar(estimate), colour_index=treatment))
    headers = cells.format_change_headers(subject.evaluation.interval_prob, is_relative=is_relative)
    scale = None if subject.is_invalid else BarScale(2, is_relative)
    return ReportTable(["Period", *headers], rows, caption, scale)
