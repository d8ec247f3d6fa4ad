"""Whether a ratio improved only because the treatment changed its denominator."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslift.aggregates import MetricAggregates
from bayeslift.arrays import Bools, Floats, divide_or_zero
from bayeslift.inference.contrast import contrast_estimates
from bayeslift.metrics import Estimate

_DEMONSTRATED_Z = 3.0
# Totals do not show how much a denominator varies between visitors, so chance alone can exceed
# the Poisson variance. A change that is this small beside the lift cannot account for it.
_MIN_FRACTION_OF_LIFT = 0.25


@dataclass(frozen=True, eq=False, repr=False)
class RatioTerms:
    """A ratio's numerator and denominator, each per randomised unit."""

    numerator: Estimate
    denominator: Estimate
    direction: int

    @cached_property
    def denominator_lifts(self) -> Floats:
        """Each variant's denominator over the control's, less 1."""
        return _compute_lifts(self.denominator.value)

    @cached_property
    def is_confounded(self) -> Bools:
        """Where the denominator differs from the control's, and the numerator is no better."""
        ratio_lifts = _compute_lifts(divide_or_zero(self.numerator.value, self.denominator.value))
        is_confounded: Bools = (
            (np.abs(contrast_estimates(self.denominator, 1).z) > _DEMONSTRATED_Z)
            & (np.abs(self.denominator_lifts) > _MIN_FRACTION_OF_LIFT * np.abs(ratio_lifts))
            & (contrast_estimates(self.numerator, self.direction).z < _DEMONSTRATED_Z)
        )
        return is_confounded


def build_terms_from_rows(aggregates: MetricAggregates, direction: int) -> RatioTerms:
    """Return the terms of a ratio whose denominator is the first covariate of `aggregates`."""
    moments, columns, clusters = aggregates.moments, aggregates.covariates, aggregates.clusters
    assert columns is not None
    counts = moments.unit_count
    squares = (moments.total_sum_of_squares, columns.covariate_cross_products[..., 0, 0])
    numerator, denominator = (
        Estimate(counts, mean, divide_or_zero(squares[column], counts))
        if clusters is None
        else Estimate(
            counts,
            mean,
            clusters.mean_covariance[..., column, column] * counts,
            clusters.degrees_of_freedom.clip(1),
        )
        for column, mean in enumerate((moments.mean, columns.means[..., 0]))
    )
    return RatioTerms(numerator, denominator, direction)


def build_terms_from_totals(ratio: Estimate, exposures: Floats, direction: int) -> RatioTerms:
    """Return the terms of a `ratio` whose units are the sum of its denominator.

    Args:
        ratio: The metric's estimate.
        exposures: Each variant's randomised units, or any multiple of its planned share.
        direction: 1 if higher is better, and -1 if lower is.
    """
    rate = divide_or_zero(ratio.unit_count, exposures)
    numerator = Estimate(
        exposures, rate * ratio.value, rate * (ratio.unit_variance + ratio.value**2)
    )
    return RatioTerms(numerator, Estimate(exposures, rate, rate), direction)


def _compute_lifts(values: Floats) -> Floats:
    return divide_or_zero(values - values[..., :1], np.abs(values[..., :1]))
