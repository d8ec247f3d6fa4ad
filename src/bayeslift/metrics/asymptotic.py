"""The base of kinds whose parameter is no mean, and has an asymptotically Normal estimate."""

from dataclasses import replace

import numpy as np

from bayeslift.aggregates import ClusterMoments, MetricAggregates, Moments
from bayeslift.arrays import Floats
from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.metrics.kind import Estimate, FitSettings, MetricKind
from bayeslift.metrics.mean import MeanKind
from bayeslift.spec.metric import Metric

# Each of these transforms or describes one value for each unit.
_UNIT_VALUE_OPTIONS = (
    "agg",
    "per",
    "cap",
    "covariates",
    "lookback",
    "buyers",
    "squares",
    "variance",
)


class AsymptoticKind(MeanKind):
    """A kind that computes its own estimate and variance, and has the posterior of a mean."""

    is_unit_mean = False

    def estimate_parameter(self, moments: Moments, settings: FitSettings) -> Estimate:
        """Return the estimate of `build_linearized_aggregates`, without any shrinkage."""
        estimate = MetricKind.estimate_parameter(self, moments, settings)
        # Without an estimate, any positive variance leaves the posterior at its prior.
        has_variance = estimate.unit_variance > 0
        scale = np.abs(moments.compute_pooled_mean(moments.unit_count))
        default = np.where(scale > 0, scale**2, 1)
        return replace(
            estimate, unit_variance=np.where(has_variance, estimate.unit_variance, default)
        )

    def reject_unit_value_options(self, spec: Metric, reason: str) -> None:
        """Raise `InputError` if `spec` has an option that needs one value for each unit."""
        for name in _UNIT_VALUE_OPTIONS:
            if getattr(spec, name) not in (None, ()):
                raise InputError(
                    Option(name),
                    f" does not apply to {spec.label!r}, which is {reason}. Remove it.",
                )


def build_linearized_aggregates(
    unit_count: Floats, value: Floats, variance: Floats, clusters: ClusterMoments | None
) -> MetricAggregates:
    """Return the aggregates of `unit_count` values whose mean is `value`, with that `variance`."""
    is_signed = bool(((value <= 0) & (unit_count > 0)).any())
    squares = variance * unit_count * np.maximum(unit_count - 1, 1)
    moments = Moments(unit_count, unit_count, value * unit_count, squares, is_signed)
    return MetricAggregates(moments, clusters=clusters)
