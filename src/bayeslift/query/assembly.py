"""From the collected groups to the aggregates of each experiment."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bayeslift.aggregates import ExperimentAggregates, MetricAggregates, Moments
from bayeslift.arrays import Bools, Floats
from bayeslift.formatting import format_count
from bayeslift.query.grid import Columns, GroupGrid, MetricGroups
from bayeslift.query.groups import drop_null_keys
from bayeslift.query.moments import MomentsGroups
from bayeslift.query.plan import MULTIPLE_EXPOSURES, GroupedAggregates, QueryPlan

_MIN_DAILY_UNITS = 20  # in each variant; this also bounds the memory of segments' days by the rows


def assemble_experiments(
    plan: QueryPlan, grouped: GroupedAggregates, controls: Mapping[str | None, str]
) -> dict[str | None, ExperimentAggregates]:
    """Return the aggregates of each experiment that is a key of `controls`, with that one first.

    Without an `experiment` in the spec, the only key is None.
    """
    metric_groups = (*grouped.metrics, *(grouped.cohort_metrics or ()))
    tables = [grouped.assignments, grouped.presence, *(metric.groups for metric in metric_groups)]
    crossed_clusters = _find_crossed_clusters(plan, grouped.assignments)
    partitions = [
        _partition_groups(plan, groups, crossed_clusters, keeps_excluded=index == 0)
        for index, groups in enumerate(tables)
    ]
    names: Sequence[str | None] = [None]
    if "experiment" in plan.encodings:
        names = plan.encodings["experiment"].names
    return {
        name: _ExperimentBuilder(
            plan, grouped, controls[name], [partition[code] for partition in partitions]
        ).build_experiment()
        for code, name in enumerate(names)
        if name in controls
    }


def _find_crossed_clusters(plan: QueryPlan, assignments: pl.DataFrame) -> pl.DataFrame | None:
    """Return the clusters that have units in several variants."""
    if "cluster" not in assignments.columns:
        return None
    keys = plan.tables[0].filter_roles("experiment", "cluster")
    clusters = assignments.filter(pl.col("variant") >= 0).group_by(keys)
    counts = clusters.agg(variant_count=pl.col("variant").n_unique())
    return counts.filter(pl.col("variant_count") > 1).select(*keys, is_crossed=True)


def _partition_groups(
    plan: QueryPlan,
    groups: pl.DataFrame,
    crossed_clusters: pl.DataFrame | None,
    *,
    keeps_excluded: bool,
) -> list[Columns]:
    """Return the columns of `groups` for each experiment code, with no null."""
    table, start = plan.tables[0], plan.spec.table.start
    keys = table.filter_roles("experiment", "cluster")
    if crossed_clusters is not None and "cluster" in groups.columns:
        groups = groups.join(crossed_clusters, on=keys, how="left")
        variant = pl.when("is_crossed").then(MULTIPLE_EXPOSURES).otherwise("variant")
        cluster = pl.col("cluster").rank("dense")
        groups = groups.with_columns(variant=variant, cluster=cluster).drop("is_crossed")
    if "experiment" in groups:
        groups = groups.sort("experiment")
    groups = drop_null_keys(groups, *table.label_keys, *table.day_keys)
    numeric_columns = (column for column in groups if column.dtype.is_numeric())
    columns: Columns = {column.name: _convert_column(column) for column in numeric_columns}
    is_kept = (columns["variant"] >= 0) | keeps_excluded
    if start is not None and table.time and "unit" not in table.roles:
        is_kept &= columns["day"] >= table.time.to_day(start)
    columns = _select_rows(columns, is_kept)
    if "experiment" not in columns:
        return [columns]
    codes = np.arange(len(plan.encodings["experiment"].names) + 1)
    bounds = np.searchsorted(columns["experiment"], codes)
    return [
        {name: values[first:last] for name, values in columns.items()}
        for first, last in itertools.pairwise(bounds)
    ]


def _convert_column(column: pl.Series) -> NDArray[Any]:
    """Return `column` with 0 for null, except that a group without an `end_day` never ends."""
    if column.name == "end_day":
        return column.cast(pl.Float64).fill_null(np.inf).to_numpy()
    return (column.fill_null(0) if column.has_nulls() else column).to_numpy()


class _ExperimentBuilder:
    """The axes of one experiment's aggregates, and the groups that are arranged on them."""

    def __init__(
        self,
        plan: QueryPlan,
        grouped: GroupedAggregates,
        control: str,
        partitions: Sequence[Columns],  # of the assignments, the presence, and each metric
    ) -> None:
        self.plan, self.grouped = plan, grouped
        self.all_assignments, presence, *metrics = partitions
        assignments = _select_rows(self.all_assignments, self.all_assignments["variant"] >= 0)

        names = plan.encodings["variant"].names
        codes = _list_distinct(assignments["variant"], presence["variant"])
        order = sorted(range(len(codes)), key=lambda index: names[codes[index]] != control)
        self.variants = tuple(names[codes[index]] for index in order)
        sorted_codes, variant_indices = np.array(codes), np.array(order, np.intp).argsort()

        days = np.zeros(1)
        if "day" in assignments and assignments["day"].size:
            tables = (assignments, presence, *metrics)
            days = np.array(_list_distinct(*(columns["day"] for columns in tables)), np.float64)
            days = days[days >= assignments["day"].min()]

        def build_grid(columns: Columns) -> GroupGrid:
            cells = variant_indices[sorted_codes.searchsorted(columns["variant"])]
            starts = days.searchsorted(columns["day"]) if "day" in columns else 0 * cells
            ends = days.searchsorted(columns["end_day"]) if "end_day" in columns else None
            return GroupGrid(columns, (len(days), len(codes)), days, starts, cells, ends)

        self.grids = [build_grid(columns) for columns in (assignments, presence, *metrics)]

    def build_experiment(self) -> ExperimentAggregates:
        plan, table, grids = self.plan, self.plan.tables[0], self.grids
        metrics = _build_metrics(self.grouped.metrics, grids[2:])
        if len(plan.tables) > 1:
            metrics = tuple(
                replace(aggregates, events_end=plan.find_events_end(index))
                for index, aggregates in enumerate(metrics)
            )
        cohorts = self.grouped.cohort_metrics
        crossed_count, noun = self._count_multiple_exposures()
        notes = [*plan.notes, *self.grouped.notes]
        if crossed_count:
            notes.append(f"{format_count(crossed_count, noun)} in several variants left out.")
        return self._build_aggregates(
            grids,
            metrics=metrics,
            cohort_metrics=_build_metrics(cohorts, grids[-len(cohorts) :]) if cohorts else None,
            has_summed_rows=self._has_summed_rows(grids[1], table.segment_keys),
            multiple_exposure_count=crossed_count,
            interpretation=plan.interpretation,
            notes=tuple(dict.fromkeys(notes)),
            segmentations={
                name: dict(self._iterate_segments(key))
                for name, key in zip(plan.spec.table.by, table.segment_keys, strict=True)
            },
        )

    def _build_aggregates(self, grids: Sequence[GroupGrid], **fields: Any) -> ExperimentAggregates:
        """Return the aggregates with `fields`, and those that an experiment and a segment share."""
        assignments, presence, *_ = grids
        time, columns = self.plan.tables[0].time, assignments.columns
        unit_count = assignments.sum_column("unit_count") if "unit_count" in columns else None
        times: Any = tuple(map(time.to_time, assignments.days.tolist())) if time else None
        return ExperimentAggregates(
            variants=self.variants,
            assigned_count=_count_clusters(assignments) if "cluster" in columns else unit_count,
            unit_count=unit_count,
            is_reported=presence._replace(is_cumulative=False).sum_column("row_count") > 0,
            times=times,
            days_are_cohorts=self.grouped.days_are_cohorts,
            **fields,
        )

    def _count_multiple_exposures(self) -> tuple[int, str]:
        """Return how many units were in several variants, and what those units are."""
        columns = self.all_assignments
        is_crossed = columns["variant"] == MULTIPLE_EXPOSURES
        if not is_crossed.any():
            return 0, "user"
        if "cluster" in columns:
            return len(_list_distinct(columns["cluster"][is_crossed])), "cluster"
        return int(columns["row_count"][is_crossed].sum()), "user"

    def _has_summed_rows(self, presence: GroupGrid, segment_keys: Sequence[str]) -> bool:
        """Return whether a variant has several rows of totals within one of the finest segments."""
        if not self.plan.has_totals or self.plan.spec.table.cumulative:
            return False
        labels = (presence.columns[key].tolist() for key in ("variant", *segment_keys))
        cell_count = len(set(zip(*labels, strict=True))) if segment_keys else presence.shape[1]
        return bool(presence.columns["row_count"].sum() > cell_count)

    def _iterate_segments(self, key: str) -> Iterator[tuple[str, ExperimentAggregates]]:
        grids = self.grids
        if not self.plan.spec.design.has_varying_split:
            grids = [grid.select_final() for grid in grids]
        elif cohort_metrics := self.grouped.cohort_metrics:
            grids = [*grids[:2], *grids[-len(cohort_metrics) :]]
        for code in _list_distinct(self.grids[0].columns[key]):
            selected = [grid.select_groups(grid.columns[key] == code) for grid in grids]
            aggregates = self._build_aggregates(
                selected,
                metrics=_build_metrics(self.grouped.metrics, selected[2:]),
                has_summed_rows=self._has_summed_rows(selected[1], ()),
                daily_moments=self._build_daily_moments(key, code, selected[2:]),
            )
            yield self.plan.encodings[key].names[code], aggregates

    def _build_daily_moments(
        self, key: str, code: int, metric_grids: Sequence[GroupGrid]
    ) -> tuple[Moments | None, ...] | None:
        """Return each metric's moments in one segment, unless its days are too thin to check."""
        day_count, variant_count = self.grids[0].shape
        counts = (grid.columns.get("unit_count", np.zeros(0)).sum() for grid in metric_grids)
        if day_count < 2 or max(counts, default=0) < _MIN_DAILY_UNITS * day_count * variant_count:
            return None
        return tuple(
            metric.build_moments(grid.select_groups(grid.columns[key] == code))
            if isinstance(metric, MomentsGroups)
            else None
            for metric, grid in zip(self.grouped.metrics, self.grids[2:], strict=False)
        )


def _select_rows(columns: Columns, mask: Bools) -> Columns:
    return columns if mask.all() else {name: values[mask] for name, values in columns.items()}


def _list_distinct(*arrays: NDArray[Any]) -> list[Any]:
    """Return the sorted distinct values. `np.unique` is slower on small arrays, and to import."""
    return sorted({value for array in arrays for value in array.tolist()})


def _build_metrics(
    metrics: Sequence[MetricGroups], grids: Sequence[GroupGrid]
) -> tuple[MetricAggregates, ...]:
    return tuple(
        metric.build_aggregates(grid) for metric, grid in zip(metrics, grids, strict=False)
    )


def _count_clusters(assignments: GroupGrid) -> Floats:
    """Return the number of clusters that have entered by each day."""
    order = np.argsort(assignments.day_indices, kind="stable")
    _, first_indices = np.unique(assignments.columns["cluster"][order], return_index=True)
    is_first = np.zeros(len(order))
    is_first[order[first_indices]] = 1
    return assignments.sum_values(is_first)
