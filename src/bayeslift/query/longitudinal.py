"""Units with rows on several days: their increments by age, and the design effect of visits."""

from collections.abc import Sequence
from dataclasses import replace

import narwhals as nw
import numpy as np
import polars as pl

from bayeslift.aggregates import AGE_BIN_STARTS, IncrementAggregates, MetricAggregates
from bayeslift.arrays import Floats, divide_or_zero
from bayeslift.query.grid import GroupGrid
from bayeslift.query.groups import (
    Aggregation,
    Frame,
    cast_to_indicator,
    collect_groups,
    reduce_rows,
)


def group_increments(changes: Frame, keys: Sequence[str]) -> pl.DataFrame:
    """Return the groups of the units' daily `increment`, by `keys` and by `age` in days."""
    increment = nw.col("increment")
    sums = {
        "increment_sum": Aggregation(increment),
        "increment_square_sum": Aggregation(increment * increment),
    }
    if "denominator_increment" in changes.columns:
        sums["denominator_increment_sum"] = Aggregation(nw.col("denominator_increment"))
    changes = changes.with_columns(age=nw.col("day") - nw.col("cohort"))
    return collect_groups(changes, [*keys, "age"], sums).drop("row_count")


def group_visits(
    days: Frame, units: Frame, unit_keys: Sequence[str], keys: Sequence[str], *, is_indicator: bool
) -> pl.DataFrame:
    """Return the sums that give the design effect of counting a unit once on each of its days.

    Args:
        days: The `visit_total` of each unit on each day on which it has a row.
        units: The analysed units, with `unit_keys` and `keys`.
        unit_keys: The columns that identify a unit.
        keys: The keys of the result.
        is_indicator: Whether a day's value is 1 wherever its total is not 0.
    """
    value = nw.col("visit_total").fill_null(0.0)
    value = cast_to_indicator(value != 0) if is_indicator else value
    sums = {"visit_total": Aggregation(value), "visit_square_sum": Aggregation(value * value)}
    attributes = units.select(*dict.fromkeys([*unit_keys, *keys]))
    units = reduce_rows(days, unit_keys, sums).join(attributes, on=list(unit_keys))
    count, total = nw.col("row_count").cast(nw.Float64), nw.col("visit_total")
    products = {
        "visit_count": count,
        "visit_total": total,
        "visit_square_sum": nw.col("visit_square_sum"),
        "visit_total_total": total * total,
        "visit_total_count": total * count,
        "visit_count_count": count * count,
    }
    sums = {name: Aggregation(product) for name, product in products.items()}
    return collect_groups(units, keys, sums).drop("row_count")


def add_longitudinal_aggregates(aggregates: MetricAggregates, grid: GroupGrid) -> MetricAggregates:
    """Return `aggregates` with whatever `group_increments` and `group_visits` added to `grid`."""
    if "increment_sum" in grid.columns:
        has_denominator = "denominator_increment_sum" in grid.columns
        increments = IncrementAggregates(
            grid.sum_column("increment_square_sum"),
            _sum_by_age(grid, "increment_sum"),
            _sum_by_age(grid, "denominator_increment_sum") if has_denominator else None,
        )
        aggregates = replace(aggregates, increments=increments)
    if "visit_count" in grid.columns:
        aggregates = replace(aggregates, design_effect=_compute_design_effect(grid))
    return aggregates


def _sum_by_age(grid: GroupGrid, name: str) -> Floats:
    bin_indices = np.searchsorted(AGE_BIN_STARTS, grid.columns["age"], side="right") - 1
    return np.moveaxis(grid.insert_axis(bin_indices, len(AGE_BIN_STARTS)).sum_column(name), 1, -1)


def _compute_design_effect(grid: GroupGrid) -> float | None:
    count, total, square_sum, total_total, total_count, count_count = (
        grid.sum_column(f"visit_{name}")[-1]
        for name in ("count", "total", "square_sum", "total_total", "total_count", "count_count")
    )
    mean = divide_or_zero(total, count)
    between_units = (total_total - 2 * mean * total_count + mean**2 * count_count).sum()
    between_visits = (square_sum - mean * total).sum()
    is_measurable = between_visits > 1e-9 * square_sum.sum()
    return round(float(between_units / between_visits), 6) if is_measurable else None
