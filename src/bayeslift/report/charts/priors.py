"""The chart of a prior on the lift."""

import numpy as np

from bayeslift.arrays import Floats
from bayeslift.numerics.mixture import NormalMixture
from bayeslift.priors import LiftPrior
from bayeslift.report.charts.model import Axis, LineChart, Series

_POINT_COUNT = 401


def build_learned_prior_chart(prior: LiftPrior) -> LineChart:
    """Return the prior on true lifts, over a histogram of the lifts that it was learned from."""
    measured, standard_errors = np.array(prior.past_lifts).reshape(-1, 2).T
    reach = prior.compute_log_lift_bound(0.97)
    if prior.past_lifts:
        reach = max(reach, np.quantile(np.abs(measured), 0.95))
    lifts = np.expm1(np.linspace(-reach, reach, _POINT_COUNT))
    edges = np.linspace(lifts[0], lifts[-1], 2 * int(np.clip(np.sqrt(len(measured)), 8, 25)))
    bin_width = edges[1] - edges[0]
    density = _average_density(prior.mixture, lifts, bin_width)
    series, title = [Series("true lifts (the prior)", lifts, density, 1)], "The prior on the lift"
    if prior.past_lifts:
        heights = np.histogram(np.expm1(measured), edges)[0] / (bin_width * len(measured))
        xs, ys = np.repeat(edges, 2)[1:-1], np.repeat(heights, 2)
        typical_errors = np.quantile(standard_errors, np.linspace(0.02, 0.98, 25))
        predicted = _average_density(
            prior.build_predictive_mixture(typical_errors), lifts, bin_width
        )
        series += [
            Series("measured lifts", xs, ys, 0, band=(0 * ys, ys)),
            Series("the prior, plus noise", lifts, predicted, None, style="dashed"),
        ]
        title = f"Lifts in {len(measured):,} past comparisons"
    return LineChart(
        title=title,
        description=f"The prior expects {prior.describe()}.",
        x_axis=Axis(lifts[0], lifts[-1], "percent", is_signed=True),
        y_axis=None,
        series=series,
    )


def _average_density(mixture: NormalMixture, lifts: Floats, width: float) -> Floats:
    """Return the density of the lift averaged over `width`, as a histogram's bars are."""
    starts, ends = np.log1p((lifts - width / 2).clip(-1 + 1e-9)), np.log1p(lifts + width / 2)
    return (mixture.cdf(ends) - mixture.cdf(starts)) / width
