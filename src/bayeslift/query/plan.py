"""Everything that the aggregation reads: a resolved spec, its tables, and their scans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

import narwhals as nw
import polars as pl

from bayeslift.aggregates import MomentsRequest
from bayeslift.metrics.kind import AggregateRequest
from bayeslift.query.binding import (
    BoundTable,
    BoundTables,
    describes_totals,
    get_request,
    reads_numbers,
)
from bayeslift.query.grid import MetricGroups
from bayeslift.query.groups import Frame, sum_column
from bayeslift.query.horizon import Horizon, count_continuous_days, find_horizon, summarize_days
from bayeslift.query.labels import LabelEncoding
from bayeslift.query.scan import TableScan
from bayeslift.query.values import ADDITIVE_REDUCERS, counts_null_as_zero
from bayeslift.spec import ExperimentSpec


@dataclass(frozen=True, eq=False, repr=False)
class QueryPlan:
    """The input of the aggregation.

    Attributes:
        spec: Resolved, except that a metric whose kind depends on its units' values has none.
        tables: The main table, and then the events tables.
        scans: One for each table. In that of the main table, the labels are codes.
        encodings: For each of the main table's `label_keys`.
        interpretation: How the table was interpreted, in one line.
        notes: A sentence for each exclusion or assumption that preceded the aggregation.
    """

    spec: ExperimentSpec
    tables: BoundTables
    scans: tuple[TableScan, ...]
    encodings: Mapping[str, LabelEncoding]
    interpretation: str = ""
    notes: tuple[str, ...] = ()

    @cached_property
    def requests(self) -> list[AggregateRequest]:
        """The aggregates that each metric's kind requires."""
        return list(map(get_request, self.spec.metrics))

    @cached_property
    def has_totals(self) -> bool:
        """Whether each row of the main table is a total, as opposed to a unit's row."""
        return describes_totals(self.spec)

    @property
    def has_history(self) -> bool:
        """Whether each day must hold only what was known by its end."""
        return bool(self.spec.table.time)

    @property
    def has_unlabelled_rows(self) -> bool:
        """Whether a row of the main table should have a variant, and has none."""
        return self.scans[0].exposure_groups["variant"].has_nulls()

    def get_table(self, index: int) -> BoundTable:
        """Return the table that metric `index` reads."""
        return next(table for table in self.tables if index in table.metric_indices)

    def get_scan(self, index: int) -> TableScan:
        """Return the scan of the table that metric `index` reads."""
        return next(scan for scan in self.scans if index in scan.metric_groups)

    def reads_events(self, index: int) -> bool:
        """Return whether an exposed unit may have no row of metric `index`."""
        metric, table = self.spec.metrics[index], self.spec.table
        return bool(
            self.get_table(index) is not self.tables[0]
            or table.exposure
            or (table.unit and (metric.where or metric.window))
        )

    def defaults_to_zero(self, index: int) -> bool:
        """Return whether a unit has 0 of metric `index` until it has a row with a value."""
        metric = self.spec.metrics[index]
        if not self.has_moments(index):
            return False
        if metric.agg:
            return counts_null_as_zero(metric, self.spec.table)
        groups = self.get_scan(index).metric_groups[index]
        has_nulls = sum_column(groups, "unit_count") < sum_column(groups, "row_count")
        is_match = not reads_numbers(metric) and self.spec.table.blanks != "missing"
        is_stated = self.spec.table.blanks == "zero"
        return self.reads_events(index) or is_stated or is_match or not has_nulls

    def has_moments(self, index: int) -> bool:
        """Return whether metric `index` is estimated from moments of one value for each unit."""
        return isinstance(self.requests[index], MomentsRequest)

    def sums_rows(self, index: int) -> bool:
        """Return whether the rows of a unit add up to its value of metric `index`."""
        return self.spec.metrics[index].agg in (None, *ADDITIVE_REDUCERS)

    def find_horizon(self, table: BoundTable) -> Horizon:
        """Return the end of the data in `table`, which has a time."""
        scan = next(s for t, s in zip(self.tables, self.scans, strict=True) if t is table)
        is_calendar = table.time is not None and table.time.is_calendar
        return find_horizon(scan.groups, self.spec.table.timezone if is_calendar else None)

    def find_events_end(self, index: int) -> date | float | None:
        """Return the last day of the events table that metric `index` reads, if it has days."""
        table = self.get_table(index)
        if table is self.tables[0] or not table.time:
            return None
        days = summarize_days(self.get_scan(index).groups)
        return (
            table.time.to_time(days["day"][count_continuous_days(days) - 1]) if len(days) else None
        )

    def select_labelled_rows(self) -> Frame:
        """Return the exposures that have a variant, with codes for it and for their segments."""
        rows = self.tables[0].frame
        rows = rows.filter(nw.col("is_exposure")) if self.spec.table.exposure else rows
        keys = [key for key in self.encodings if key != "experiment"]
        codes = {key: self.encodings[key].encode_column(key) for key in keys}
        return rows.with_columns(**codes).drop_nulls("variant")

    def encode_groups(self, groups: pl.DataFrame, *keys: str) -> pl.DataFrame:
        """Return `groups` with codes for the stored labels in `keys`, or else in all label keys."""
        return groups.with_columns(
            self.encodings[key].encode_series(groups[key]).alias(key)
            for key in keys or self.encodings
            if key in self.encodings
        )


class GroupedAggregates(NamedTuple):
    """The collected groups of all experiments in a table, with codes for their labels.

    A group whose experiment or variant is null, or whose variant is negative, is not analysed.

    Attributes:
        assignments: The units that enter on each day, as `unit_count`. That column is absent
            where only the metrics' own denominators are known.
        metrics: The groups of each metric.
        presence: The `row_count` of each variant on each day.
        notes: A sentence for each exclusion.
        days_are_cohorts: Whether no unit's value changes after the day on which it enters.
        early_row_count: Without a stated time, the counted rows that may precede their unit's
            first exposure.
        cohort_metrics: Where they differ from `metrics` and the split varies, the groups of the
            units' final values by their day of entry.
    """

    assignments: pl.DataFrame
    metrics: tuple[MetricGroups, ...]
    presence: pl.DataFrame
    notes: Sequence[str] = ()
    days_are_cohorts: bool = True
    early_row_count: float = 0.0
    cohort_metrics: tuple[MetricGroups, ...] | None = None


# Units that are excluded pass through the same group-by under these variant codes, to be counted.
MULTIPLE_EXPOSURES, OPEN_WINDOW, BEFORE_START = -1, -2, -3
