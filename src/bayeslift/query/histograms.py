"""The query for a percentile: a histogram, and the design effect of rows that share a unit.

The design effect is that of the fraction of rows below a threshold: the bin edge nearest to the
percentile, on each day. A second pass counts each unit's rows below it. With clusters, the
histogram of each cluster gives those counts.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import narwhals as nw
import numpy as np
import polars as pl

from bayeslift.aggregates import ClusterMoments, HistogramRequest, MetricAggregates, Moments
from bayeslift.aggregates.histogram import LOG_BIN_WIDTH, Histogram
from bayeslift.arrays import Floats, Ints, divide_or_zero
from bayeslift.errors import InputError
from bayeslift.limits import MAX_HISTOGRAM_CELLS
from bayeslift.query.clusters import recompute_cluster_sums
from bayeslift.query.events import MetricRows
from bayeslift.query.grid import GroupGrid
from bayeslift.query.groups import (
    Aggregation,
    Frame,
    cache_frame,
    cast_to_indicator,
    collect_groups,
    reduce_rows,
    sum_column,
)
from bayeslift.query.history import select_daily_values
from bayeslift.query.requests import MetricFrames, group_metric

_BIN_OFFSET = 200_000  # above the magnitude of any float's bin, so that the sign orders the bins
_ALL_SEGMENTS = -1
_MIN_DESIGN_EFFECT = 0.25


class _Section(IntEnum):
    """What a group holds."""

    BINS = 0
    UNITS = 1
    VARIANT_FRACTIONS = 2
    SEGMENT_FRACTIONS = 3


@group_metric.register(HistogramRequest)
def group_histogram(request: HistogramRequest, frames: MetricFrames) -> "HistogramGroups":
    """Return the groups of a percentile."""
    plan, keys = frames.plan, frames.keys
    rows = frames.rows.drop_nulls("value")
    has_units = "unit" in plan.tables[0].roles
    rows = rows.select(*keys, *(["unit"] if has_units else []), "value", bin=_build_bin_index())
    rows = cache_frame(rows) if has_units else rows
    label_keys = [key for key in keys if key != "day"]
    day_keys = ["day"] if "day" in keys and (plan.has_history or not has_units) else []
    extremes = {name: Aggregation(nw.col("value"), name) for name in ("min", "max")}
    bins = collect_groups(rows, [*label_keys, *day_keys, "bin"], extremes)

    if has_units:
        first_day = {"day": Aggregation(nw.col("day"), "min")} if "day" in keys else {}
        units = reduce_rows(rows, [*label_keys, "unit"], first_day)
        unit_groups = collect_groups(units, keys, {})
    else:
        unit_groups = bins.group_by(keys).agg(pl.col("row_count").sum())
    sections = [(_Section.BINS, bins), (_Section.UNITS, unit_groups)]
    has_repeated_units = sum_column(unit_groups, "row_count") < sum_column(bins, "row_count")
    if has_repeated_units and "cluster" not in keys:
        sections += _iterate_fraction_sections(rows, frames, request.probability)

    tables = [groups.with_columns(section=section.value) for section, groups in sections]
    if "day" in keys:  # a group without a day holds the final values
        last_day = pl.concat([groups["day"] for groups in tables if "day" in groups.columns]).max()
        tables = [
            groups if "day" in groups.columns else groups.with_columns(day=pl.lit(last_day))
            for groups in tables
        ]
    groups = plan.encode_groups(pl.concat(tables, how="diagonal_relaxed"), "experiment")
    return HistogramGroups(
        groups, request.probability, plan.spec.metrics[frames.metric_index].label
    )


def _build_bin_index() -> nw.Expr:
    value = nw.col("value")
    magnitude = nw.when(value != 0).then(value.abs()).otherwise(1.0)
    index = (magnitude.log() / LOG_BIN_WIDTH).floor() + _BIN_OFFSET
    sign = cast_to_indicator(value > 0) - cast_to_indicator(value < 0)
    return (index * sign).cast(nw.Int32)


def _iterate_fraction_sections(
    rows: Frame, frames: MetricFrames, probability: float
) -> Iterator[tuple[_Section, pl.DataFrame]]:
    """Yield the sums for the variants, and for each segmentation, whose thresholds differ."""
    table = frames.plan.tables[0]
    variant_keys = table.filter_roles("experiment", "variant")
    for segment_key in (None, *table.segment_keys):
        keys = [*variant_keys, segment_key] if segment_key else variant_keys
        if frames.plan.has_history and not segment_key:
            groups = _group_daily_fractions(rows, keys, probability)
        else:
            groups = _group_final_fractions(rows, keys, probability)
        others = {key: pl.lit(_ALL_SEGMENTS) for key in table.segment_keys if key != segment_key}
        section = _Section.SEGMENT_FRACTIONS if segment_key else _Section.VARIANT_FRACTIONS
        yield section, groups.with_columns(**others)


def _flag_lower_bins(bins: Frame, keys: Sequence[str], probability: float) -> Frame:
    """Return `bins`, which have a `count`, with `below`: 1.0 for those under the threshold.

    The lowest occupied bin is below and the highest is not, so that the fraction has a variance.
    """
    count, cumulative, total = nw.col("count"), nw.col("cumulative"), nw.col("total")
    bins = bins.with_columns(
        cumulative=count.cum_sum().over(*keys, order_by="bin"), total=count.sum().over(*keys)
    )
    is_below = (cumulative - count / 2 < probability * total) | (cumulative == count)
    return bins.select(*keys, "bin", below=cast_to_indicator(is_below & (cumulative < total)))


def _count_bins(rows: Frame, keys: Sequence[str]) -> Frame:
    bins = reduce_rows(rows, [*keys, "bin"], {})
    return bins.select(*keys, "bin", count=nw.col("row_count").cast(nw.Float64))


def _group_final_fractions(rows: Frame, keys: Sequence[str], probability: float) -> pl.DataFrame:
    flags = cache_frame(_flag_lower_bins(_count_bins(rows, keys), keys, probability))
    flagged_rows = rows.join(flags, on=[*keys, "bin"])
    units = reduce_rows(flagged_rows, [*keys, "unit"], {"below": Aggregation(nw.col("below"))})
    products = _build_products(nw.col("below"), nw.col("row_count").cast(nw.Float64))
    return collect_groups(units, keys, {name: Aggregation(p) for name, p in products.items()})


def _group_daily_fractions(rows: Frame, keys: Sequence[str], probability: float) -> pl.DataFrame:
    """Return each day's change in the sums, under that day's own threshold.

    A row counts on its own day, and again on each later day on which the threshold crosses its bin.
    Few rows lie that near the threshold, so the cost stays linear in the rows.
    """
    keys, cell_keys = list(keys), [*keys, "day", "bin"]
    bins = cache_frame(_count_bins(rows, [*keys, "day"]))
    cells = bins.select(*keys, "day").unique().join(bins.select(*keys, "bin").unique(), on=keys)
    cells = cells.join(bins, on=cell_keys, how="left").with_columns(nw.col("count").fill_null(0.0))
    cells = cells.with_columns(nw.col("count").cum_sum().over(*keys, "bin", order_by="day"))
    flags = cache_frame(_flag_lower_bins(cells, [*keys, "day"], probability))
    previous = nw.col("below").shift(1).over(*keys, "bin", order_by="day")
    crossings = flags.with_columns(previous=previous).filter(nw.col("below") != nw.col("previous"))
    crossings = crossings.select(
        *keys, "bin", crossing_day=nw.col("day"), change=nw.col("below") - nw.col("previous")
    )

    arrivals = rows.join(flags, on=cell_keys).select(*keys, "unit", "day", "below", new=nw.lit(1.0))
    crossed = rows.join(crossings, on=[*keys, "bin"]).filter(nw.col("crossing_day") > nw.col("day"))
    crossed = crossed.select(
        *keys, "unit", day=nw.col("crossing_day"), below=nw.col("change"), new=nw.lit(0.0)
    )
    changes = MetricRows(
        nw.concat([arrivals, crossed]),
        nw.col("below"),
        nw.col("new"),
        "sum",
        defaults_to_zero=True,
        is_indicator=False,
    )
    unit_days = select_daily_values(changes, [*keys, "unit"])
    below, count = nw.col("value"), nw.col("denominator").cast(nw.Float64)
    after = _build_products(below, count)
    before = _build_products(below - nw.col("increment"), count - nw.col("denominator_increment"))
    differences = {name: Aggregation(after[name] - before[name]) for name in after}
    return collect_groups(unit_days, [*keys, "day"], differences)


def _build_products(below: nw.Expr, count: nw.Expr) -> dict[str, nw.Expr]:
    """Return the terms of a unit with `count` rows, of which `below` are under the threshold."""
    return {
        "below_sum": below,
        "count_sum": count,
        "below_squares": below * below,
        "cross_products": below * count,
        "count_squares": count * count,
    }


class HistogramGroups(NamedTuple):
    """The groups of a percentile. Their `section` says what each one holds."""

    groups: pl.DataFrame
    probability: float
    label: str

    def build_aggregates(self, grid: GroupGrid) -> MetricAggregates:
        """Return the unit counts and the quantile in each cell of `grid`."""
        sections = {
            section: grid.select_groups(grid.columns["section"] == section) for section in _Section
        }
        unit_count = sections[_Section.UNITS].sum_column("row_count")
        bins, bin_indices = np.unique(sections[_Section.BINS].columns["bin"], return_inverse=True)
        histogram = self._build_histogram(sections[_Section.BINS], bin_indices, max(len(bins), 1))
        clusters, design_effect = None, np.ones(grid.shape)
        if "cluster" in grid.columns:
            clusters, design_effect = self._compute_cluster_effect(
                sections[_Section.BINS], bin_indices, histogram
            )
        elif "below_sum" in grid.columns:
            fractions = sections[_Section.VARIANT_FRACTIONS]
            if not fractions.day_indices.size:  # the grid is that of one segment
                fractions = sections[_Section.SEGMENT_FRACTIONS]
            design_effect = _compute_unit_effect(fractions, unit_count)
        return MetricAggregates(
            Moments(unit_count, unit_count, np.zeros(grid.shape), None),
            clusters=clusters,
            quantile=histogram.summarize_quantile(self.probability, design_effect),
        )

    def _build_histogram(self, grid: GroupGrid, bin_indices: Ints, bin_count: int) -> Histogram:
        shape = (*grid.shape, bin_count)
        if np.prod(shape) > MAX_HISTOGRAM_CELLS:
            raise InputError(
                f"The percentile {self.label!r} needs {np.prod(shape):,} histogram cells (days x "
                f"variants x bins), and the limit is {MAX_HISTOGRAM_CELLS:,}. Analyse fewer days."
            )
        index = (grid.day_indices, grid.cell_indices, bin_indices)
        counts, minima, maxima = np.zeros(shape), np.full(shape, np.inf), np.full(shape, -np.inf)
        for array, name, reducer in (
            (counts, "row_count", np.add),
            (minima, "min", np.minimum),
            (maxima, "max", np.maximum),
        ):
            reducer.at(array, index, grid.columns[name])
            reducer.accumulate(array, axis=0, out=array)
        return Histogram(counts, np.where(counts > 0, minima, 0), np.where(counts > 0, maxima, 0))

    def _compute_cluster_effect(
        self, grid: GroupGrid, bin_indices: Ints, histogram: Histogram
    ) -> tuple[ClusterMoments, Floats]:
        """Return the cluster moments of the fraction below the threshold, and its design effect."""
        counts, cumulative = histogram.counts, histogram.counts.cumsum(-1)
        total = cumulative[..., -1:]
        is_below = (cumulative - counts / 2 < self.probability * total) | (cumulative == counts)
        is_below &= cumulative < total  # as in _flag_lower_bins

        def compute_sums(day: int) -> tuple[Floats, Floats]:
            row_counts = grid.columns["row_count"] * (grid.day_indices <= day)
            return row_counts, row_counts * is_below[day, grid.cell_indices, bin_indices]

        clusters = recompute_cluster_sums(grid, compute_sums)
        row_count = total[..., 0]
        fraction = divide_or_zero((counts * is_below).sum(-1), row_count)
        variance = clusters.mean_covariance[..., 0, 0]
        return clusters, _bound_design_effect(variance * row_count, fraction)


def _compute_unit_effect(grid: GroupGrid, unit_count: Floats) -> Floats:
    """Return the design effect of the fraction below the threshold, by the delta method."""
    row_count = grid.sum_column("count_sum")
    fraction = divide_or_zero(grid.sum_column("below_sum"), row_count)
    residual_squares = grid.sum_column("below_squares") - fraction * (
        2 * grid.sum_column("cross_products") - fraction * grid.sum_column("count_squares")
    )
    row_variance = divide_or_zero(residual_squares * unit_count, row_count * (unit_count - 1))
    return np.where(unit_count > 1, _bound_design_effect(row_variance, fraction), row_count.clip(1))


def _bound_design_effect(row_variance: Floats, fraction: Floats) -> Floats:
    """Return `row_variance` over that of independent rows, or 1 where either is 0."""
    design_effect = divide_or_zero(row_variance, fraction * (1 - fraction))
    return np.where(design_effect > 1e-9, design_effect.clip(_MIN_DESIGN_EFFECT), 1)
