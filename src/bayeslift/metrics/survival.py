"""The time until a unit's first event, as the restricted mean over a window.

That is the area under the Kaplan-Meier curve: a unit without an event counts with the whole window,
and one that was exposed less than a window ago is right-censored.
"""

import numpy as np

from bayeslift.aggregates import MetricAggregates, Moments, RiskTableRequest
from bayeslift.arrays import divide_or_zero
from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.metrics.asymptotic import AsymptoticKind, build_linearized_aggregates
from bayeslift.metrics.kind import CumulativeCurves
from bayeslift.spec.metric import Metric


class SurvivalKind(AsymptoticKind):
    """The restricted mean of the days from exposure to the first row that counts."""

    name = "time"
    parameter_noun = "restricted mean of the days until the first event"

    def request_aggregates(self, spec: Metric) -> RiskTableRequest:
        self.reject_unit_value_options(spec, "the time until a user's first event")
        if spec.window is not None and spec.window.start_seconds > 0:
            raise InputError(
                f"The time until {spec.label!r} runs from exposure, so ",
                Option("window", metric_index=0),
                f" must be one duration, such as 14d; got '{spec.window}'.",
            )
        return RiskTableRequest()

    def validate_aggregates(self, aggregates: MetricAggregates, spec: Metric) -> None:
        if aggregates.risk_table is None:
            raise InputError(f"The time until {spec.label!r} requires timed events, not totals.")

    def linearize_aggregates(self, aggregates: MetricAggregates) -> MetricAggregates:
        table = aggregates.risk_table
        assert table is not None  # by validate_aggregates
        # The end of the curve is unknown until some unit has been observed for the whole window.
        unit_count = np.where(table.complete_count > 0, aggregates.moments.unit_count, 0)
        # Greenwood's variance is 0 in a bin without events, however few units are at risk in it.
        # So the variance of one more event is added, in the bin where that would be largest.
        remaining_days = table.bin_edges[-1] - np.array(table.bin_edges[:-1])
        unobserved = ((table.influence_weights * remaining_days).max(-1) / 2) ** 2
        variance = table.compute_variance() + unobserved
        return build_linearized_aggregates(
            unit_count, table.restricted_mean, variance, aggregates.clusters
        )

    def build_running_moments(self, aggregates: MetricAggregates) -> Moments:
        """Return those of the curve so far, also before any window has closed."""
        table, unit_count = aggregates.risk_table, aggregates.moments.unit_count
        assert table is not None
        # The information is in the events, of which each variant is expected to have its share.
        shares = divide_or_zero(unit_count, unit_count.sum(-1, keepdims=True))
        count = shares * table.event_count.sum((-2, -1))[..., None]
        variance = table.compute_variance()
        return build_linearized_aggregates(count, table.restricted_mean, variance, None).moments

    def compute_curves(self, aggregates: MetricAggregates) -> CumulativeCurves:
        table = aggregates.risk_table
        assert table is not None
        return CumulativeCurves(np.array(table.bin_edges), 1 - table.survival)


KIND = SurvivalKind()
