"""The aggregates of random halves of a population, from the aggregates of its small groups.

Group aggregates have shape (days, groups, ...), and the results (runs, days, 2, ...).
"""

from dataclasses import dataclass

import numpy as np

from bayeslift.aggregates import (
    ClusterMoments,
    CovariateMoments,
    IncrementAggregates,
    MetricAggregates,
    Moments,
)
from bayeslift.aggregates.clusters import compute_cluster_moments
from bayeslift.arrays import Floats, divide_or_zero


@dataclass(frozen=True, eq=False, repr=False)
class Regrouping:
    """Random assignments of groups to two variants.

    Attributes:
        is_treated: 1 where a group is in the second variant and else 0, shape (runs, groups).
    """

    is_treated: Floats

    def sum_groups(self, values: Floats) -> Floats:
        """Return the sum of `values` over each variant's groups."""
        by_group = np.moveaxis(values, 1, 0)
        treated = np.tensordot(self.is_treated, by_group, 1)
        return np.stack([by_group.sum(0) - treated, treated], axis=2)

    def merge_aggregates(self, groups: MetricAggregates, *, is_clustered: bool) -> MetricAggregates:
        """Return each variant's aggregates. With `is_clustered`, each group is one cluster."""
        moments = self._merge_moments(groups.moments)
        increments = groups.increments
        return MetricAggregates(
            moments,
            covariates=groups.covariates and self._merge_covariates(groups, moments.unit_count),
            clusters=self._compute_cluster_moments(groups) if is_clustered else None,
            increments=increments
            and IncrementAggregates(
                self.sum_groups(increments.sum_of_squares),
                self.sum_groups(increments.totals_by_age),
                None
                if increments.denominators_by_age is None
                else self.sum_groups(increments.denominators_by_age),
            ),
        )

    def _merge_moments(self, groups: Moments) -> Moments:
        unit_count, nonzero_count = map(self.sum_groups, (groups.unit_count, groups.nonzero_count))
        deviations = groups.sum_squared_deviations
        if deviations is not None:
            means = groups.nonzero_mean[..., None]
            deviations = self._merge_cross_products(
                deviations[..., None, None], groups.nonzero_count, nonzero_count, means, means
            )[..., 0, 0].clip(0)
        total = self.sum_groups(groups.total) * (nonzero_count > 0)  # exactly 0 despite rounding
        return Moments(unit_count, nonzero_count, total, deviations, groups.is_signed)

    def _merge_covariates(self, groups: MetricAggregates, unit_count: Floats) -> CovariateMoments:
        columns, counts = groups.covariates, groups.moments.unit_count
        assert columns is not None
        metric_products = self._merge_cross_products(
            columns.metric_cross_products[..., None],
            counts,
            unit_count,
            columns.means,
            groups.moments.mean[..., None],
        )
        return CovariateMoments(
            columns.names,
            divide_or_zero(
                self.sum_groups(columns.means * counts[..., None]), unit_count[..., None]
            ),
            metric_products[..., 0],
            self._merge_cross_products(
                columns.covariate_cross_products, counts, unit_count, columns.means, columns.means
            ),
        )

    def _merge_cross_products(
        self, within: Floats, counts: Floats, merged_counts: Floats, left: Floats, right: Floats
    ) -> Floats:
        """Return the cross products of two sets of columns, whose group means are given.

        They are the products within groups plus those between groups. The means are centred first,
        so that a large mean causes no cancellation.
        """
        weights = divide_or_zero(counts, counts.sum(1, keepdims=True))[..., None]
        left, right = (means - (weights * means).sum(1, keepdims=True) for means in (left, right))
        left_sums, right_sums = left * counts[..., None], right * counts[..., None]
        products = self.sum_groups(within + left_sums[..., None] * right[..., None, :])
        outer = self.sum_groups(left_sums)[..., None] * self.sum_groups(right_sums)[..., None, :]
        return products - divide_or_zero(outer, merged_counts[..., None, None])

    def _compute_cluster_moments(self, clusters: MetricAggregates) -> ClusterMoments:
        counts, columns = clusters.moments.unit_count, clusters.covariates
        sums = np.dstack(
            [
                clusters.moments.total,
                *([columns.means * counts[..., None]] if columns else []),
                clusters.moments.nonzero_count,
            ]
        )
        rows = [
            compute_cluster_moments(day_counts[is_member], day_sums[is_member])
            for is_treated in self.is_treated.astype(bool)
            for day_counts, day_sums in zip(counts, sums, strict=True)
            for is_member in (~is_treated, is_treated)
        ]
        shape = (len(self.is_treated), len(counts), 2)
        fields = (np.array(values, dtype=float) for values in zip(*rows, strict=True))
        return ClusterMoments(*(field.reshape(*shape, *field.shape[1:]) for field in fields))
