"""Charts of whole distributions, from their exact densities."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import NamedTuple, get_args

import numpy as np

from bayeslift.arrays import Floats
from bayeslift.errors import InputError
from bayeslift.formatting import format_change
from bayeslift.inference import Evaluation
from bayeslift.inference.changes import estimate_interval
from bayeslift.posterior import Distribution, build_masked_lift
from bayeslift.report.charts.guides import build_guides
from bayeslift.report.charts.model import Axis, DensityChart, LineChart, LineStyle, Ridge, Series

_CURVE_POINT_COUNT = 120
_QUANTILE_PROBABILITIES = np.linspace(0.002, 0.998, 40)
PLOTTED_PROBABILITY = 0.9998
_MAX_PRIOR_WIDENING = 2  # in widths of the posteriors' range, on either side


class _Entry(NamedTuple):
    name: str
    colour_index: int
    distribution: Distribution
    prior: Distribution | None = None


def build_lift_chart(
    evaluation: Evaluation,
    variants: Sequence[int] | None = None,
    *,
    is_over_rest: bool = False,
    has_prior: bool = False,
) -> DensityChart:
    """Return the first metric's lift for `variants`, by default all that have one.

    Raises:
        InputError: If one of `variants` has no such lift.
    """
    metric, names, entries = evaluation.metrics[0], evaluation.variants, []
    for variant in variants or range(0 if is_over_rest else 1, len(names)):
        if is_over_rest:
            rivals = tuple(index for index in range(len(names)) if index != variant)
            distribution = build_masked_lift(metric.joint, variant, rivals)
        else:
            distribution = metric.get_change(variant) if variant else None
        if distribution is None:
            reference = "rest" if is_over_rest else "control"
            raise InputError(f"Variant {names[variant]!r} has no lift over the {reference}.")
        prior = metric.build_prior_lift(variant) if has_prior else None
        entries.append(_Entry(names[variant], variant, distribution, prior))
    is_relative = is_over_rest or metric.has_lift
    guides = [] if is_over_rest else build_guides(evaluation, 0)
    low, high = find_limits(
        [entry.distribution for entry in entries], [0, *(g.value for g in guides)]
    )
    if priors := [entry.prior for entry in entries if entry.prior]:
        prior_low, prior_high = find_limits(priors, [low, high])
        reach = _MAX_PRIOR_WIDENING * (high - low)
        low, high = max(prior_low, low - reach), min(prior_high, high + reach)
    axis = Axis(low, high, "percent" if is_relative else "number", is_signed=True)
    reference = "the best of the rest" if is_over_rest else names[0]
    title = f"{'Lift' if is_relative else 'Difference'} in {metric.name} over {reference}"
    format_value = partial(format_change, is_relative=is_relative)
    chart = _build_density_chart(title, entries, axis, evaluation.interval_prob, format_value)
    return chart._replace(x_guides=guides)


def build_posteriors_chart(evaluation: Evaluation) -> DensityChart:
    """Return each variant's true value of the first metric."""
    metric = evaluation.metrics[0]
    entries = [
        _Entry(name, index, metric.joint.build_marginal(index))
        for index, name in enumerate(evaluation.variants)
    ]
    limits = find_limits([entry.distribution for entry in entries])
    axis = Axis(*limits, "percent" if metric.is_rate else "number")
    title = f"True value of {metric.name}"
    return _build_density_chart(title, entries, axis, evaluation.interval_prob, metric.format_value)


def build_priors_chart(evaluations: Mapping[str, Evaluation], treatment: int) -> LineChart:
    """Return one treatment's change under each named prior."""
    first = next(iter(evaluations.values()))
    metric = first.metrics[0]
    changes = {
        name: evaluation.metrics[0].get_change(treatment)
        for name, evaluation in evaluations.items()
    }
    low, high = find_limits(list(changes.values()), [0])
    styles = get_args(LineStyle)
    series = [
        Series(
            name,
            *sample_density(change, low, high),
            treatment if index < len(styles) else None,
            style=style,
        )
        for index, ((name, change), style) in enumerate(zip(changes.items(), cycle(styles)))
    ]
    medians = (f"{name}: {metric.format_change(change.median)}" for name, change in changes.items())
    title = f"The {metric.change_noun} of {first.variants[treatment]}, under each prior"
    return LineChart(
        title=title,
        description=f"{title}. {'; '.join(medians)}.",
        x_axis=Axis(low, high, "percent" if metric.has_lift else "number", is_signed=True),
        y_axis=None,
        series=series,
    )


def find_limits(
    distributions: Sequence[Distribution], included: Sequence[float] = ()
) -> tuple[float, float]:
    """Return a range with `included` and nearly all of each distribution, without long tails."""
    values = list(included)
    for distribution in distributions:
        (low, high), (first, last) = distribution.hdi(0.95), distribution.interval(0.999)
        reach = (high - low) / 2
        values += [max(min(first, low), low - reach), min(max(last, high), high + reach)]
    margin = 0.03 * (max(values) - min(values)) or 1
    return min(values) - margin, max(values) + margin


def sample_density(
    distribution: Distribution, low: float, high: float, included: Sequence[float] = ()
) -> tuple[Floats, Floats]:
    """Return points from `low` to `high` that resolve `distribution`, and its density there."""
    quantiles = distribution.quantile(_QUANTILE_PROBABILITIES)
    first, last = np.clip(distribution.interval(PLOTTED_PROBABILITY), low, high)
    grid = np.linspace(first, last, _CURVE_POINT_COUNT)
    xs = np.unique(np.concatenate([grid, quantiles, included]).clip(low, high))
    # Beside a pole the density is unbounded, and would flatten the rest of the curve.
    ceiling = 1.5 * np.sort(distribution.pdf(quantiles))[-5]
    return xs, np.minimum(distribution.pdf(xs), ceiling)


def _build_density_chart(
    title: str,
    entries: Sequence[_Entry],
    axis: Axis,
    prob: float,
    format_value: Callable[[float], str],
) -> DensityChart:
    ridges = []
    for name, colour_index, distribution, prior in entries:
        median, low, high = estimate_interval(distribution, prob).round_negligible_median()
        xs, density = sample_density(distribution, axis.low, axis.high, (low, high))
        prior_curve = sample_density(prior, axis.low, axis.high) if prior else None
        peak = max(density.max(), prior_curve[1].max() if prior_curve else 0) or 1
        caption = f"{format_value(median)} ({format_value(low)} to {format_value(high)})"
        scaled_prior = prior_curve and (prior_curve[0], prior_curve[1] / peak)
        ridges.append(
            Ridge(name, caption, colour_index, xs, density / peak, (low, high), scaled_prior)
        )
    findings = "; ".join(f"{ridge.name}: {ridge.caption}" for ridge in ridges)
    return DensityChart(
        title=title,
        description=f"{title}, with its {prob * 100:g}% interval. {findings}.",
        x_axis=axis._replace(label=f"shaded: the {prob * 100:g}% interval"),
        ridges=ridges,
    )
