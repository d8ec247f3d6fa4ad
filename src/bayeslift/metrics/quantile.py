"""A percentile of the rows' values, with units as the independent observations.

The interval is Woodruff's: that of the fraction of rows below the percentile, mapped through the
empirical quantile function. Deng, Knoblich and Lu (2018) apply it to rows within users.
"""

from dataclasses import replace

import numpy as np

from bayeslift.aggregates import HistogramRequest, MetricAggregates, Moments, QuantileAggregates
from bayeslift.aggregates.histogram import INTERVAL_Z
from bayeslift.arrays import Floats, divide_or_zero
from bayeslift.errors import InputError
from bayeslift.metrics.asymptotic import AsymptoticKind, build_linearized_aggregates
from bayeslift.spec.metric import Metric

# With fewer effective rows expected beyond the percentile, the interval's outer bound lies past the
# most extreme row. The standard error is raised in proportion, so such a sample decides little.
_MIN_TAIL_COUNT = 3.0


class QuantileKind(AsymptoticKind):
    """The percentile that a name such as "p95" or "p99.9" states."""

    def __init__(self, name: str) -> None:
        self.name, self.probability = name, float(name[1:]) / 100
        self.parameter_noun = f"percentile {name}"
        if not 0 < self.probability < 1:
            raise InputError(f"A percentile must lie between p0 and p100, as p95 does; got {name}.")

    def request_aggregates(self, spec: Metric) -> HistogramRequest:
        reason = "a percentile of the rows' values"
        self.reject_unit_value_options(spec, reason)
        if spec.equals is not None:
            raise InputError(
                f"{spec.label!r} is {reason}, and needs a numeric column without a value, as in "
                f"'load_ms:{self.name}'."
            )
        return HistogramRequest(self.probability)

    def validate_aggregates(self, aggregates: MetricAggregates, spec: Metric) -> None:
        if aggregates.quantile is None:
            raise InputError(f"The percentile {spec.label!r} requires rows of values, not totals.")

    def linearize_aggregates(self, aggregates: MetricAggregates) -> MetricAggregates:
        quantile, clusters = aggregates.quantile, aggregates.clusters
        assert quantile is not None  # by validate_aggregates
        unit_count = np.where(quantile.effective_row_count > 0, aggregates.moments.unit_count, 0)
        variance = self._estimate_variance(quantile)
        if clusters is not None:  # their design effect is already in `quantile`
            clusters = replace(clusters, mean_covariance=variance[..., None, None])
        return build_linearized_aggregates(unit_count, quantile.value, variance, clusters)

    def build_running_moments(self, aggregates: MetricAggregates) -> Moments:
        quantile = aggregates.quantile
        assert quantile is not None
        count, variance = quantile.effective_row_count, self._estimate_variance(quantile)
        return build_linearized_aggregates(count, quantile.value, variance, None).moments

    def _estimate_variance(self, quantile: QuantileAggregates) -> Floats:
        tail_count = quantile.effective_row_count * min(self.probability, 1 - self.probability)
        inflation = np.maximum(_MIN_TAIL_COUNT / tail_count.clip(1e-3), 1)
        variance: Floats = (inflation * _estimate_standard_error(quantile)) ** 2
        return variance


def _estimate_standard_error(quantile: QuantileAggregates) -> Floats:
    width = quantile.bounds[..., 1] - quantile.bounds[..., 0]
    from_width = divide_or_zero(width, quantile.bound_z_scores.sum(-1))
    # Tied values make the quantile function a staircase, on which the width may be 0. The next
    # distinct value must be no more standard errors away in value than it is in rank.
    from_ties = (quantile.gaps / quantile.gap_z_scores.clip(INTERVAL_Z)).max(-1)
    standard_error = np.maximum(from_width, from_ties)
    # Where all values are equal, the next one may still differ.
    scale = np.where(quantile.value != 0, np.abs(quantile.value), 1)
    return np.where(standard_error > 0, standard_error, scale / (quantile.effective_row_count + 1))
