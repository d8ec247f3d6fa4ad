"""The query for the time until an event: units, grouped by their follow-up and their first event.

Censoring is administrative: on each day, a unit has been observed from its exposure until the end
of that day. So the same groups give the risk table of every past day.
"""

import math
from functools import partial
from typing import NamedTuple

import narwhals as nw
import numpy as np
import polars as pl

from bayeslift.aggregates import (
    MetricAggregates,
    Moments,
    RiskTable,
    RiskTableRequest,
    stack_aggregates,
)
from bayeslift.arrays import Bools, Floats, Ints
from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.query.clusters import recompute_cluster_sums
from bayeslift.query.grid import GroupGrid
from bayeslift.query.groups import Aggregation, collect_groups
from bayeslift.query.horizon import Horizon
from bayeslift.query.requests import MetricFrames, group_metric
from bayeslift.spec.table import SECONDS_PER_DAY

# Each divides a day, so that dated events and the ends of days fall on the edges of bins.
_BIN_SECONDS = (1, 10, 30, 60, 180, 600, 1800, 3600, 10_800, 21_600, 43_200, 86_400)
_MIN_BIN_COUNT = 64
_NO_EVENT = -1


@group_metric.register(RiskTableRequest)
def group_risk_table(request: RiskTableRequest, frames: MetricFrames) -> "RiskTableGroups":
    """Return the groups of the time until an event."""
    plan, metric = frames.plan, frames.plan.spec.metrics[frames.metric_index]
    if not (plan.spec.table.unit and plan.has_history):
        raise InputError(
            f"The time until {metric.label!r} requires a user id and the time of each row. Give ",
            Option("unit"),
            " and ",
            Option("time"),
            ".",
        )
    window_seconds = _get_window_seconds(frames)
    horizon = plan.find_horizon(plan.get_table(frames.metric_index))
    width = max((w for w in _BIN_SECONDS if window_seconds / w >= _MIN_BIN_COUNT), default=1)
    bin_count = math.ceil(window_seconds / width)

    age, follow_up, cohort = nw.col("first_age"), nw.col("follow_up"), nw.col("cohort")
    has_event = (age <= follow_up) & (age < window_seconds)
    later_seconds = (_get_cutoff(horizon) - (cohort.cast(nw.Float64) + 1) * SECONDS_PER_DAY).clip(0)
    units = frames.units.with_columns(
        # The follow-up by the end of the day of exposure, up to the window.
        follow_up_bin=((follow_up - later_seconds) / width).floor().clip(upper_bound=bin_count),
        event_bin=nw.when(has_event).then((age / width).floor()).otherwise(_NO_EVENT),
        event_day=nw.when(has_event).then(nw.col("first_day")).otherwise(nw.col("day")),
    )
    offset = nw.when(has_event).then(age - nw.col("event_bin") * width).otherwise(0.0)
    offset = offset / SECONDS_PER_DAY
    groups = collect_groups(
        units,
        [*frames.keys, "cohort", "follow_up_bin", "event_bin", "event_day"],
        {"offset_sum": Aggregation(offset), "offset_square_sum": Aggregation(offset * offset)},
    )
    longest = collect_groups(units, [], {"longest": Aggregation(follow_up, "max")})["longest"][0]
    if longest is not None and longest < window_seconds:
        longest_days = math.floor(10 * longest / SECONDS_PER_DAY) / 10
        raise InputError(
            f"The window of {metric.label!r} is {window_seconds / SECONDS_PER_DAY:g} days, and the "
            f"data follows no user for more than {longest_days:g}. Shorten ",
            Option("window", metric_index=frames.metric_index),
            ", or wait for more data.",
        )
    # Empty groups put the days of events, and the last day, on the experiment's day axis.
    last_day = pl.max_horizontal("day", pl.lit(horizon.day))
    markers = [
        groups.select(*frames.keys).with_columns(groups.select(day=day)).unique()
        for day in (pl.max_horizontal("day", "event_day"), last_day)
    ]
    groups = pl.concat([groups, *markers], how="diagonal_relaxed")
    groups = groups.with_columns(pl.col("follow_up_bin", "event_bin").cast(pl.Int64))
    edges = np.minimum(np.arange(bin_count + 1) * width, window_seconds) / SECONDS_PER_DAY
    return RiskTableGroups(
        plan.encode_groups(groups, "experiment"), tuple(edges.tolist()), width, horizon
    )


def _get_window_seconds(frames: MetricFrames) -> float:
    spec = frames.plan.spec
    metric = spec.metrics[frames.metric_index]
    if metric.window:
        return metric.window.end_seconds
    if spec.table.window:
        return spec.table.window.seconds
    raise InputError(
        f"The time until {metric.label!r} is a mean over a window, in which a user without an "
        "event counts with the whole window. State it, as in ",
        Option("window", "14d", frames.metric_index),
        ".",
    )


def _get_cutoff(horizon: Horizon) -> float:
    """Return the end of the data, in local seconds since the start of day 0."""
    if horizon.has_clock:
        return horizon.seconds + horizon.utc_offset
    return (horizon.day + 1) * SECONDS_PER_DAY


class _Exits(NamedTuple):
    """How each group leaves the risk set, as known on one day."""

    unit_count: Floats  # 0 before the group's entry
    has_event: Bools
    bin_index: Ints  # the number of bins if it survives the window
    observed_fraction: Floats  # of that bin
    is_complete: Bools  # whether it was exposed a whole window ago


class RiskTableGroups(NamedTuple):
    """The groups of the time until an event, and the bins of its risk table."""

    groups: pl.DataFrame
    bin_edges: tuple[float, ...]
    bin_seconds: float
    horizon: Horizon

    def build_aggregates(self, grid: GroupGrid) -> MetricAggregates:
        """Return the unit counts and the risk table in each cell of `grid`."""
        tables = [self._build_table(grid, day) for day in range(grid.shape[0])]
        unit_count = grid.sum_column("row_count")
        clusters = None
        if "cluster" in grid.columns:
            clusters = recompute_cluster_sums(grid, partial(self._sum_influences, grid, tables))
        return MetricAggregates(
            Moments(unit_count, unit_count, np.zeros(grid.shape), None),
            clusters=clusters,
            risk_table=stack_aggregates(tables),
        )

    def _find_exits(self, grid: GroupGrid, day_index: int) -> _Exits:
        columns, day, cutoff = grid.columns, grid.days[day_index], _get_cutoff(self.horizon)
        edges = np.array(self.bin_edges) * SECONDS_PER_DAY
        day_end, cohort_end = (
            np.minimum((days + 1.0) * SECONDS_PER_DAY, cutoff) for days in (day, columns["cohort"])
        )
        # With times of day, the exposures within a bin are taken to be at its midpoint.
        own_day_bins = columns["follow_up_bin"] + 0.5 * self.horizon.has_clock
        follow_up = (own_day_bins * self.bin_seconds + day_end - cohort_end).clip(0)
        is_complete = follow_up >= edges[-1] - 1e-3
        last_bin = len(edges) - 2
        censoring_bin = (follow_up // self.bin_seconds).astype(np.intp).clip(max=last_bin)
        fraction = (follow_up - edges[censoring_bin]) / np.diff(edges)[censoring_bin]
        has_event = (columns["event_bin"] != _NO_EVENT) & (columns["event_day"] <= day)
        return _Exits(
            unit_count=columns["row_count"] * (grid.day_indices <= day_index),
            has_event=has_event,
            bin_index=np.where(has_event, columns["event_bin"], censoring_bin + is_complete),
            observed_fraction=np.where(has_event | is_complete, 1, fraction),
            is_complete=is_complete,
        )

    def _build_table(self, grid: GroupGrid, day_index: int) -> RiskTable:
        exits, shape = self._find_exits(grid, day_index), (grid.shape[1], len(self.bin_edges))
        flat_indices = grid.cell_indices * shape[1] + exits.bin_index

        def sum_by_bin(values: Floats) -> Floats:
            return np.bincount(flat_indices, values, math.prod(shape)).reshape(shape).astype(float)

        is_known_event = exits.has_event & (exits.unit_count > 0)
        entered = sum_by_bin(exits.unit_count)[:, ::-1].cumsum(-1)[:, ::-1]
        unobserved = sum_by_bin(exits.unit_count * (1 - exits.observed_fraction))
        event_count, offset_sum, offset_square_sum = (
            sum_by_bin(grid.columns[name] * is_known_event)[:, :-1]
            for name in ("row_count", "offset_sum", "offset_square_sum")
        )
        return RiskTable(
            self.bin_edges,
            (entered - unobserved)[:, :-1].clip(event_count),
            event_count,
            offset_sum,
            offset_square_sum,
            complete_count=sum_by_bin(exits.unit_count * exits.is_complete).sum(-1),
        )

    def _sum_influences(
        self, grid: GroupGrid, tables: list[RiskTable], day_index: int
    ) -> tuple[Floats, Floats]:
        """Return each group's units, and the sum of their influences on the restricted mean."""
        table, exits = tables[day_index], self._find_exits(grid, day_index)
        cell = grid.cell_indices, exits.bin_index
        weights = np.pad(table.influence_weights, ((0, 0), (0, 1)))
        survivor_terms = weights * np.pad(table.survivor_residuals, ((0, 0), (0, 1)))
        earlier_terms = survivor_terms.cumsum(-1) - survivor_terms
        count = exits.unit_count
        offset_sum = grid.columns["offset_sum"] * (count > 0)
        event_terms = weights[cell] * (offset_sum - count * table.remaining_means[cell])
        censored_terms = count * exits.observed_fraction * survivor_terms[cell]
        sums = count * earlier_terms[cell] + np.where(exits.has_event, event_terms, censored_terms)
        unit_count = np.bincount(grid.cell_indices, count, grid.shape[1])
        return count, sums * unit_count[grid.cell_indices]
