"""The moments of one value for each unit."""

from dataclasses import dataclass
from typing import NamedTuple

from bayeslift.arrays import Floats, divide_or_zero


class MomentsRequest(NamedTuple):
    """What a metric kind requires of a column, for the query to compute its `Moments`.

    Attributes:
        is_indicator: A unit's value is 1 if any of its rows is non-zero, and else 0.
        is_integer: Every value must be an integer.
        allows_negative: A unit's value may be below 0.
        is_additive: A unit's rows add up, and a unit without a value has 0.
        needs_denominator: The metric's `per` column is summed for each unit too.
        needs_nonzero_count: Rows of totals must have the metric's `buyers` column. Other kinds
            that are not indicators need its `squares` or its `variance` there.
    """

    is_indicator: bool = False
    is_integer: bool = False
    allows_negative: bool = False
    is_additive: bool = False
    needs_denominator: bool = False
    needs_nonzero_count: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """The sufficient statistics of one value for each unit.

    Attributes:
        unit_count: Units whose value is known.
        nonzero_count: Those whose value is not 0.
        total: The sum of the values.
        sum_squared_deviations: Of the non-zero values from their mean; None if unknown, or if
            the values are indicators.
        is_signed: Whether a value may be negative.
    """

    unit_count: Floats
    nonzero_count: Floats
    total: Floats
    sum_squared_deviations: Floats | None
    is_signed: bool = False

    @property
    def mean(self) -> Floats:
        """The mean per unit, or 0 where there is no unit."""
        return divide_or_zero(self.total, self.unit_count)

    @property
    def nonzero_mean(self) -> Floats:
        """The mean of the non-zero values, or 0 where there is none."""
        return divide_or_zero(self.total, self.nonzero_count)

    @property
    def total_sum_of_squares(self) -> Floats:
        """Squared deviations of all values, zeros included, from `mean`.

        Without `sum_squared_deviations`, the non-zero values are taken to be equal.
        """
        between = self.total * (self.nonzero_mean - self.mean)
        within = self.sum_squared_deviations
        return between if within is None else between + within

    @property
    def raw_sum_of_squares(self) -> Floats:
        """The sum of the squared values, which unlike `total_sum_of_squares` adds up over days."""
        return self.total_sum_of_squares + self.total * self.mean

    def compute_pooled_mean(self, counts: Floats) -> Floats:
        """Return the total of all variants over their `counts`, with shape (*batch, 1)."""
        return divide_or_zero(self.total.sum(-1, keepdims=True), counts.sum(-1, keepdims=True))


@dataclass(frozen=True, eq=False, repr=False)
class CovariateMoments:
    """Further columns of the same units: a ratio's denominator first, and then the covariates.

    A cross product is the sum of products of deviations from each variant's own means, over the
    units whose metric is known.

    Attributes:
        names: The columns.
        means: Shape (*batch, variants, columns).
        metric_cross_products: Of each column with the metric; the same shape.
        covariate_cross_products: Of the columns with each other; one more axis of columns.
    """

    names: tuple[str, ...]
    means: Floats
    metric_cross_products: Floats
    covariate_cross_products: Floats


@dataclass(frozen=True, eq=False, repr=False)
class ClusterMoments:
    """What the cluster-robust variance needs, where clusters of units were randomised.

    Attributes:
        cluster_count: Clusters that have a unit whose metric is known.
        degrees_of_freedom: Of each variant's variance estimate, given the clusters' sizes.
        mean_covariance: The bias-reduced (CR2) covariance matrix of a variant's means, with shape
            (*batch, variants, columns, columns). Column 0 is the metric, the next are those of
            `CovariateMoments`, and the last is the indicator of a non-zero value. It is 0 where a
            variant has fewer than two clusters.
    """

    cluster_count: Floats
    degrees_of_freedom: Floats
    mean_covariance: Floats
