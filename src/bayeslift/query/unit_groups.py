"""From one row for each unit to the groups of each metric, on each day."""

from collections.abc import Iterator
from typing import NamedTuple

import narwhals as nw
import polars as pl

from bayeslift.aggregates import MomentsRequest
from bayeslift.query.events import select_metric_rows
from bayeslift.query.exposures import get_attributes
from bayeslift.query.grid import MetricGroups
from bayeslift.query.groups import (
    Aggregation,
    Aggregations,
    Frame,
    cache_frame,
    collect_groups,
    collect_sections,
    count_true,
    reduce_rows,
    sum_column,
)
from bayeslift.query.history import select_daily_values
from bayeslift.query.layouts import choose_layout
from bayeslift.query.longitudinal import group_increments, group_visits
from bayeslift.query.moments import MomentsGroups, MomentsLayout
from bayeslift.query.plan import OPEN_WINDOW, GroupedAggregates, QueryPlan
from bayeslift.query.requests import MetricFrames, group_metric
from bayeslift.query.unit_notes import check_units, iterate_unit_notes
from bayeslift.query.units import UnitFrames, get_interval, needs_join, select_units


def group_units(plan: QueryPlan) -> GroupedAggregates:
    """Return the groups of tables in which a unit can have several rows."""
    frames = select_units(plan)
    query = _UnitQuery(plan, frames, _add_entry_day(plan, frames.units), plan.tables[0].group_keys)
    layouts = {
        index: choose_layout(
            plan, index, query.select_analysed_units, query.build_values(index)["value"]
        )
        for index, request in enumerate(plan.requests)
        if isinstance(request, MomentsRequest)
    }
    sections: dict[int | None, Aggregations] = {None: dict(query.iterate_counters())}
    if not plan.has_history or plan.spec.design.has_varying_split or plan.spec.table.window:
        sections |= {i: layouts[i].build_aggregations(query.build_values(i)) for i in layouts}
    final = collect_sections(query.units, query.keys, sections)
    counters = plan.encode_groups(final[None], "experiment")
    check_units(plan, counters)
    analysed = counters.filter(pl.col("variant") >= 0)
    assignments = counters.with_columns(unit_count=pl.col("row_count"))
    changing = [i for i in layouts if query.changes_after_entry(i, analysed)]

    def build_groups(index: int, *, by_entry: bool = False) -> MetricGroups:
        if index not in layouts:
            return group_metric(plan.requests[index], query.select_metric_frames(index))
        if index in final and (by_entry or not (plan.has_history and index in changing)):
            groups = final[index]
        else:
            groups = query.group_history(index, layouts[index], is_changing=index in changing)
        if index == 0 and plan.has_history and index in changing and not needs_join(plan, index):
            groups = pl.concat([groups, query.group_visits(index)], how="diagonal_relaxed")
        groups = plan.encode_groups(groups, "experiment").filter(pl.col("variant") >= 0)
        return MomentsGroups.from_groups(groups, layouts[index])

    indices = range(len(plan.requests))
    days_are_cohorts = not changing and (len(layouts) == len(indices) or not plan.has_history)
    cohort_metrics = None
    if plan.spec.design.has_varying_split and plan.has_history and not days_are_cohorts:
        cohort_metrics = tuple(build_groups(index, by_entry=True) for index in indices)
    has_own_days = not (plan.spec.table.exposure or plan.spec.table.window)
    return GroupedAggregates(
        assignments,
        tuple(map(build_groups, indices)),
        presence=plan.scans[0].groups
        if plan.has_history and has_own_days and plan.spec.table.start is None
        else assignments,
        notes=list(iterate_unit_notes(plan, counters)),
        days_are_cohorts=days_are_cohorts,
        early_row_count=_count_early_rows(plan, analysed),
        cohort_metrics=cohort_metrics,
    )


def _add_entry_day(plan: QueryPlan, units: Frame) -> Frame:
    """Return `units` with the `day` from which each counts: the one on which any window closes."""
    if not plan.tables[0].time:
        return units
    if not (window := plan.spec.table.window):
        return units.with_columns(day=nw.col("cohort"))
    tables = [table for table in plan.tables if table.metric_indices] or plan.tables
    horizon = min(map(plan.find_horizon, tables), key=lambda end: (end.day, end.seconds))
    variant = nw.col("variant")
    is_open = (horizon.build_follow_up() < window.seconds) & (variant >= 0)
    return units.with_columns(
        day=horizon.build_closing_day(window.seconds),
        variant=nw.when(is_open).then(OPEN_WINDOW).otherwise(variant),
    )


def _count_early_rows(plan: QueryPlan, counters: pl.DataFrame) -> float:
    """Return the greatest number of one metric's early rows, unless that is at most 1% of them."""
    counts = [
        (sum_column(counters, f"metric{index}_early_count"), f"metric{index}_count")
        for index in range(len(plan.requests))
        if f"metric{index}_early_count" in counters.columns
    ]
    return max(
        (count for count, name in counts if count > sum_column(counters, name) / 100), default=0
    )


class _UnitQuery(NamedTuple):
    plan: QueryPlan
    frames: UnitFrames
    units: Frame  # with the day of entry
    keys: list[str]

    def select_analysed_units(self) -> Frame:
        return self.units.filter(nw.col("variant") >= 0)

    def build_is_open(self, index: int) -> nw.Expr | None:
        """Return whether the unit's own window of metric `index` is still open."""
        if not (window := self.plan.spec.metrics[index].window):
            return None
        horizon = self.plan.find_horizon(self.plan.get_table(index))
        return horizon.build_follow_up() < window.end_seconds

    def build_values(self, index: int) -> dict[str, nw.Expr]:
        values = self.frames.build_values(index)
        if (is_open := self.build_is_open(index)) is not None:
            values = {name: nw.when(~is_open).then(column) for name, column in values.items()}
        return values | self.frames.build_covariates(self.plan, index)

    def iterate_counters(self) -> Iterator[tuple[str, Aggregation]]:
        """Yield the counts of units and rows that the notes and the checks of the input need."""
        columns = self.units.columns
        for key in get_attributes(self.plan):
            yield f"{key}_varies", count_true(nw.col(f"{key}_varies"))
        for prefix in self.frames.rows:
            for name in {f"{prefix}count", f"{prefix}early_count"}.intersection(columns):
                yield name, Aggregation(nw.col(name))
        for index in range(len(self.plan.requests)):
            prefix = f"metric{index}_"
            is_unknown = self.frames.build_values(index)["value"].is_null()
            yield f"{prefix}unknown_count", count_true(is_unknown)
            if (is_open := self.build_is_open(index)) is not None:
                yield f"{prefix}open_count", count_true(is_open)
            elif f"{prefix}last_day" in columns and "day" in columns:
                yield f"{prefix}late_count", count_true(nw.col(f"{prefix}last_day") > nw.col("day"))

    def changes_after_entry(self, index: int, counters: pl.DataFrame) -> bool:
        name = f"metric{index}_late_count"
        has_late_rows = name in counters.columns and sum_column(counters, name) > 0
        return has_late_rows or bool(self.plan.spec.metrics[index].window)

    def group_history(
        self, index: int, layout: MomentsLayout, *, is_changing: bool
    ) -> pl.DataFrame:
        """Return the groups of metric `index`, in which each day has only what was known then."""
        plan, values = self.plan, self.build_values(index)
        if window := plan.spec.metrics[index].window:
            closing_day = plan.find_horizon(plan.get_table(index)).build_closing_day(
                window.end_seconds
            )
            units = self.select_analysed_units().filter(~values["value"].is_null())
            units = units.with_columns(day=nw.max_horizontal(closing_day, nw.col("day")))
            return collect_groups(units, self.keys, layout.build_aggregations(values))
        if not is_changing:
            return collect_groups(self.units, self.keys, layout.build_aggregations(values))

        covariates = self.frames.build_covariates(self.plan, index)
        attribute_keys = [key for key in self.keys if key not in ("day", *self.frames.keys)]
        first_day = nw.col(f"metric{index}_first_day")
        units = self.select_analysed_units().select(
            *self.frames.keys, *attribute_keys, "cohort", first_day=first_day, **covariates
        )
        changes = cache_frame(self._select_changes(index, units))
        value_columns = {name: nw.col(name) for name in values}
        parts = [
            collect_groups(
                changes, [*self.keys, "end_day"], layout.build_aggregations(value_columns)
            )
        ]
        if plan.defaults_to_zero(index):  # a unit has 0 from its entry until its first row
            zeros = {name: nw.lit(0.0) for name in values if name not in covariates}
            entries = units.with_columns(day=nw.col("cohort"), end_day=nw.col("first_day"), **zeros)
            entries = entries.filter(
                nw.col("end_day").is_null() | (nw.col("end_day") > nw.col("day"))
            )
            parts.append(
                collect_groups(
                    entries, [*self.keys, "end_day"], layout.build_aggregations(value_columns)
                )
            )
        if plan.sums_rows(index) and (plan.defaults_to_zero(index) or not layout.is_indicator):
            parts.append(group_increments(changes, [key for key in self.keys if key != "cluster"]))
        return pl.concat(parts, how="diagonal_relaxed")

    def group_visits(self, index: int) -> pl.DataFrame:
        rows, unit_keys = self.frames.rows[f"metric{index}_"], self.frames.keys
        days = reduce_rows(
            rows.frame, [*unit_keys, "day"], {"visit_total": Aggregation(rows.value)}
        )
        units = self.select_analysed_units()
        return group_visits(days, units, unit_keys, self.keys, is_indicator=rows.is_indicator)

    def _select_changes(self, index: int, units: Frame) -> Frame:
        """Return the columns of `units`, and the unit's values on each day on which they change."""
        plan, keys = self.plan, self.frames.keys
        rows = self.frames.rows[f"metric{index}_"]
        if rows.is_indicator and rows.defaults_to_zero and plan.sums_rows(index):
            first_day, one = nw.col("first_day"), nw.lit(1.0)
            converted = units.drop_nulls("first_day")
            never = nw.when(first_day.is_null()).then(first_day)  # a null of the day's type
            return converted.with_columns(day=first_day, end_day=never, value=one, increment=one)
        is_last = plan.spec.metrics[index].agg == "last"
        if is_last:
            events, interval = self.frames.events[index], get_interval(plan, index)
            rows = select_metric_rows(plan, index, events, keys, interval, is_daily=True)
        return select_daily_values(rows, keys, accumulates=not is_last).join(units, on=keys)

    def select_metric_frames(self, index: int) -> MetricFrames:
        plan, prefix, keys = self.plan, f"metric{index}_", self.frames.keys
        units, metric_rows = self.select_analysed_units(), self.frames.rows[prefix]
        attribute_keys = [key for key in self.keys if key not in ("day", *keys)]
        attributes = units.select(*keys, *attribute_keys)
        day = {"day": nw.col("day")} if plan.has_history else {}
        if plan.has_history:
            horizon = plan.find_horizon(plan.get_table(index))
            entry_day, closed_units = nw.col("day"), units
            if window := plan.spec.metrics[index].window:
                entry_day = nw.max_horizontal(
                    horizon.build_closing_day(window.end_seconds), entry_day
                )
                closed_units = units.filter(horizon.build_follow_up() >= window.end_seconds)
            attributes = closed_units.select(*keys, *attribute_keys, entry_day=entry_day)
            day = {"day": nw.max_horizontal("day", "entry_day")}
            units = units.with_columns(
                follow_up=horizon.build_follow_up(),
                first_age=nw.col(f"{prefix}first_age"),
                first_day=nw.col(f"{prefix}first_day"),
            )
        rows = metric_rows.frame.select(*keys, *day, value=metric_rows.value).drop_nulls("value")
        if "day" in self.keys and not plan.has_history:
            attributes = units.select(*keys, *attribute_keys, "day")
        rows = rows.join(attributes, on=keys)
        return MetricFrames(
            plan, index, self.keys, rows.with_columns(**day) if day else rows, units
        )
