"""The ratio of two sums over the same units, such as clicks per page view, by the delta method."""

from dataclasses import replace

import numpy as np

from bayeslift.aggregates import CovariateMoments, MetricAggregates, Moments, MomentsRequest
from bayeslift.arrays import divide_or_zero
from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.metrics.mean import MeanKind
from bayeslift.spec.metric import Metric


class RatioKind(MeanKind):
    """The mean of the metric over the mean of its `per` column."""

    name = "ratio"
    parameter_noun = "ratio of sums"
    is_unit_mean = False
    has_denominator = True

    def request_aggregates(self, spec: Metric) -> MomentsRequest:
        if spec.per is None:
            raise InputError(
                f"The ratio {spec.label!r} requires its denominator: ", Option("per"), "."
            )
        return MomentsRequest(allows_negative=True, is_additive=True, needs_denominator=True)

    def validate_aggregates(self, aggregates: MetricAggregates, spec: Metric) -> None:
        if aggregates.covariates is None:
            raise InputError(
                f"The ratio {spec.label!r} requires a row for each user, since totals lack the "
                "covariance of its numerator and denominator."
            )

    def linearize_aggregates(self, aggregates: MetricAggregates) -> MetricAggregates:
        """Replace each unit's value by ratio + (value - ratio * denominator) / mean denominator."""
        moments, columns = aggregates.moments, aggregates.covariates
        assert columns is not None  # by validate_aggregates
        denominator = columns.means[..., 0]
        ratio = divide_or_zero(moments.mean, denominator)
        # Of value - ratio * denominator with each column.
        residual_products = (
            columns.metric_cross_products
            - ratio[..., None] * columns.covariate_cross_products[..., 0]
        )
        residual_squares = moments.total_sum_of_squares - ratio * (
            columns.metric_cross_products[..., 0] + residual_products[..., 0]
        )
        linearized = Moments(
            moments.unit_count,
            np.where(ratio != 0, moments.unit_count, 0),
            ratio * moments.unit_count,
            divide_or_zero(residual_squares.clip(0), denominator**2),
            moments.is_signed,
        )
        covariates = CovariateMoments(
            columns.names[1:],
            columns.means[..., 1:],
            divide_or_zero(residual_products, denominator[..., None])[..., 1:],
            columns.covariate_cross_products[..., 1:, 1:],
        )
        clusters = aggregates.clusters
        if clusters is not None:
            covariance = clusters.mean_covariance
            column_count = covariance.shape[-1]
            jacobian = np.zeros((*ratio.shape, column_count - 1, column_count))
            jacobian[..., 1:, 2:] = np.eye(column_count - 2)
            jacobian[..., 0, 0] = divide_or_zero(np.ones_like(ratio), denominator)
            jacobian[..., 0, 1] = divide_or_zero(-ratio, denominator)
            clusters = replace(
                clusters, mean_covariance=jacobian @ covariance @ jacobian.swapaxes(-1, -2)
            )
        return MetricAggregates(linearized, covariates=covariates, clusters=clusters)


KIND = RatioKind()
