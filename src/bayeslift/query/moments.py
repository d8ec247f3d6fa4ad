"""From one value for each unit to `Moments`: the aggregations, and their conversion."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import narwhals as nw
import numpy as np
import polars as pl

from bayeslift.aggregates import (
    CapAggregates,
    CovariateMoments,
    MetricAggregates,
    Moments,
)
from bayeslift.arrays import Floats, divide_or_zero
from bayeslift.query.clusters import accumulate_cluster_sums
from bayeslift.query.grid import GroupGrid
from bayeslift.query.groups import (
    Aggregation,
    Aggregations,
    cast_to_indicator,
    count_true,
    get_extremes,
    sum_column,
)
from bayeslift.query.longitudinal import add_longitudinal_aggregates

_SUMMATION_ERROR = 1e-13  # relative; engines sum a unit's rows in different orders
_REPRODUCIBLE_BITS = 40
_UNCAPPED = "uncapped_"


class Covariate(NamedTuple):
    """A further column of a metric's units.

    Attributes:
        name: Its name in the output.
        key: Its key among the unit's expressions.
        origin: Subtracted to keep cross products precise. A null stands for this value.
        is_null_indicator: The covariate is whether that column is null.
    """

    name: str
    key: str
    origin: float = 0.0
    is_null_indicator: bool = False

    def build_offset(self, column: nw.Expr) -> nw.Expr:
        """Return the covariate's value, less its origin."""
        if self.is_null_indicator:
            return cast_to_indicator(column.is_null())
        return (column - self.origin if self.origin else column).fill_null(0.0)


class MomentsLayout(NamedTuple):
    """Which sums give a metric's moments.

    Attributes:
        is_indicator: Every value is 0 or 1, so that only their count and sum are needed.
        shift: Subtracted from non-zero values before they are squared, for precision.
        zero_tolerance: A magnitude below this is the rounding error of a full refund.
        cap: The largest magnitude that a unit keeps.
        covariates: A ratio's denominator, whose key is "denominator", and then the covariates.
    """

    is_indicator: bool = False
    shift: float = 0.0
    zero_tolerance: float = 0.0
    cap: float | None = None
    covariates: tuple[Covariate, ...] = ()

    def build_aggregations(self, unit: Mapping[str, nw.Expr]) -> Aggregations:
        """Return the aggregations of the `unit` expressions: "value", and the covariates' keys."""
        value = unit["value"]
        if self.zero_tolerance:
            value = nw.when(value.abs() < self.zero_tolerance).then(0.0).otherwise(value)
        uncapped = self._build_sums({**unit, "value": value})
        if self.cap is None:
            return uncapped
        is_capped = value.abs() > self.cap * (1 + _SUMMATION_ERROR)
        capped = {
            **unit,
            "value": nw.when(value > self.cap)
            .then(self.cap)
            .otherwise(nw.when(value < -self.cap).then(-self.cap).otherwise(value)),
        }
        if "denominator" in unit:  # a cap reduces a unit's weight, and must not change its ratio
            scale = nw.when(is_capped).then(self.cap / value.abs()).otherwise(1.0)
            capped["denominator"] = unit["denominator"] * scale
        return {
            **self._build_sums(capped),
            **{_UNCAPPED + name: aggregation for name, aggregation in uncapped.items()},
            "capped_count": count_true(is_capped),
        }

    def _build_sums(self, unit: Mapping[str, nw.Expr]) -> Aggregations:
        value = unit["value"]
        sums = {"unit_count": Aggregation(value, "count"), "total": Aggregation(value)}
        if not self.is_indicator:
            offset = value
            if self.shift:
                offset = nw.when(value != 0).then(value - self.shift).otherwise(0.0)
                sums["offset_sum"] = Aggregation(offset)
            sums |= {
                "nonzero_count": count_true(value != 0),
                "square_sum": Aggregation(offset * offset),
                "minimum": Aggregation(value, "min"),
                "maximum": Aggregation(value, "max"),
            }
        if not self.covariates:
            return sums
        columns = [value - self.shift] + [
            nw.when(~value.is_null()).then(covariate.build_offset(unit[covariate.key]))
            for covariate in self.covariates
        ]
        for index, column in enumerate(columns):
            sums[f"sum{index}"] = Aggregation(column)
        for first, second in itertools.combinations_with_replacement(range(len(columns)), 2):
            if second:
                sums[f"product{first}_{second}"] = Aggregation(columns[first] * columns[second])
        return sums


def choose_shift(groups: pl.DataFrame) -> float:
    """Return the mean of the non-zero values if cancellation would swamp their variance, or 0."""
    count, total, square_sum = (
        sum_column(groups, name) for name in ("nonzero_count", "total", "square_sum")
    )
    return total / count if count and total * total > 0.9999 * count * square_sum else 0.0


def choose_zero_tolerance(row_minimum: float) -> float:
    """Return the rounding error of a sum of rows of which the lowest is `row_minimum`."""
    return max(-row_minimum, 0.0) * _SUMMATION_ERROR


class MomentsGroups(NamedTuple):
    """The groups of `MomentsLayout.build_aggregations`."""

    groups: pl.DataFrame
    layout: MomentsLayout
    is_signed: bool

    @classmethod
    def from_groups(cls, groups: pl.DataFrame, layout: MomentsLayout) -> "MomentsGroups":
        """Return `groups` of units, whose own minimum shows whether the values are signed."""
        return cls(groups, layout, not layout.is_indicator and get_extremes(groups)[0] < 0)

    def build_aggregates(self, grid: GroupGrid) -> MetricAggregates:
        """Return the aggregates of the groups in `grid`."""
        aggregates = add_longitudinal_aggregates(self._build_single_form(grid), grid)
        if self.layout.cap is None:
            return aggregates
        uncapped = self._build_single_form(grid.select_prefix(_UNCAPPED))
        uncapped = replace(uncapped, increments=aggregates.increments)
        cap = CapAggregates(self.layout.cap, grid.sum_column("capped_count"), uncapped)
        return replace(aggregates, cap=cap)

    def build_moments(self, grid: GroupGrid) -> Moments:
        """Return the moments alone of the groups in `grid`."""
        unit_count, total = grid.sum_column("unit_count"), grid.sum_column("total")
        nonzero_count, deviations = total, None
        if not self.layout.is_indicator:
            nonzero_count = grid.sum_column("nonzero_count")
            total = total * (nonzero_count > 0)  # retracted values leave a rounding error
            if "square_sum" in grid.columns:
                offset_sum = grid.sum_column("offset_sum") if self.layout.shift else total
                deviations = grid.sum_column("square_sum")
                deviations -= divide_or_zero(offset_sum**2, nonzero_count)
                deviations = _round_sums(deviations.clip(0) * (nonzero_count > 1))
        if not self.layout.shift:  # far from 0, a difference of totals needs every digit
            total = _round_sums(total)
        return Moments(unit_count, nonzero_count, total, deviations, self.is_signed)

    def _build_single_form(self, grid: GroupGrid) -> MetricAggregates:
        """Return the aggregates of the grid's own columns, whether those are capped or not."""
        moments, max_magnitude, covariates, clusters = self.build_moments(grid), None, None, None
        if "maximum" in grid.columns and not self.layout.is_indicator:
            magnitudes = np.maximum(grid.columns["maximum"], -grid.columns["minimum"])
            max_magnitude = grid.compute_maximum(magnitudes)
        if self.layout.covariates:
            covariates = self._build_covariates(grid, moments.unit_count)
        if "cluster" in grid.columns:
            nonzero_name = "total" if self.layout.is_indicator else "nonzero_count"
            clusters = accumulate_cluster_sums(grid, [*self._sum_names, nonzero_name])
        return MetricAggregates(moments, max_magnitude, covariates, clusters)

    @property
    def _sum_names(self) -> list[str]:
        covariate_count = len(self.layout.covariates)
        return [f"sum{i}" for i in range(covariate_count + 1)] if covariate_count else ["total"]

    def _build_covariates(self, grid: GroupGrid, unit_count: Floats) -> CovariateMoments:
        covariates = self.layout.covariates
        sums = np.stack([grid.sum_column(name) for name in self._sum_names], axis=-1)
        means = divide_or_zero(sums[..., 1:], unit_count[..., None])
        products = -sums[..., :, None] * means[..., None, :]  # row 0 is the metric's
        for row, column in np.ndindex(products.shape[-2:]):
            first, second = sorted((row, column + 1))
            products[..., row, column] += grid.sum_column(f"product{first}_{second}")
        products = _round_sums(products)
        is_diagonal = np.eye(len(covariates), dtype=bool)
        origins = [covariate.origin for covariate in covariates]
        return CovariateMoments(
            names=tuple(covariate.name for covariate in covariates),
            means=(_round_sums(means) + origins) * (unit_count > 0)[..., None],
            metric_cross_products=products[..., 0, :],
            covariate_cross_products=np.where(
                is_diagonal, products[..., 1:, :].clip(0), products[..., 1:, :]
            ),
        )


def _round_sums(sums: Floats) -> Floats:
    """Drop the last bits, which depend on the order in which threads added the rows."""
    is_integer = sums == np.rint(sums)
    if is_integer.all():
        return sums
    mantissa, exponent = np.frexp(sums)
    rounded = np.ldexp(np.rint(mantissa * 2**_REPRODUCIBLE_BITS), exponent - _REPRODUCIBLE_BITS)
    return np.where(is_integer, sums, rounded)
