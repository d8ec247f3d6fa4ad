"""The first pass over a table: its labels, its days, and the statistics of each metric's rows.

Where each row is one unit, these groups usually are the result, and no second pass is needed.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import narwhals as nw
import polars as pl

from bayeslift.io import HEAD_ROW_COUNT
from bayeslift.query.binding import BoundTable, describes_totals, get_moments_request, reads_numbers
from bayeslift.query.groups import (
    Aggregation,
    Aggregations,
    collect_sections,
    count_true,
    drop_null_keys,
)
from bayeslift.query.labels import LabelEncoding
from bayeslift.query.moments import Covariate, MomentsLayout
from bayeslift.query.values import build_row_values, counts_null_as_zero
from bayeslift.spec import ExperimentSpec, Metric

_MAX_FLAG_KEYS = 5  # each doubles the number of groups


@dataclass(frozen=True, eq=False, repr=False)
class TableScan:
    """Groups of a table's rows, by their labels and their day. Groups may share their keys.

    Attributes:
        groups: Each group's `row_count`, and where they apply `null_unit_count`, `first_seconds`
            and `last_seconds`. For each covariate there are `KEY_minimum`,
            `KEY_maximum` and `KEY_count`, and for totals `visitor_count`.
        metric_groups: By metric index, the same groups with the statistics of `layouts`. For a
            ratio, `eligible_count` counts the rows that have a denominator.
        layouts: The layout of each metric that reads the table.
        spec: The spec that the scan was made for.
    """

    groups: pl.DataFrame
    metric_groups: Mapping[int, pl.DataFrame]
    layouts: Mapping[int, MomentsLayout]
    spec: ExperimentSpec

    @cached_property
    def exposure_groups(self) -> pl.DataFrame:
        """The `groups` whose rows are exposures."""
        return self.groups.filter("is_exposure") if "is_exposure" in self.groups else self.groups

    @cached_property
    def labelled_groups(self) -> pl.DataFrame:
        """The `exposure_groups` that have a variant."""
        return drop_null_keys(self.exposure_groups, "variant")

    def encode_labels(self, encodings: Mapping[str, LabelEncoding]) -> "TableScan":
        """Return the scan with a code in place of each stored label."""
        codes = [encoding.encode_series(self.groups[key]) for key, encoding in encodings.items()]
        return self._map_groups(lambda groups: groups.with_columns(codes))

    def drop_days(self) -> "TableScan":
        """Return the scan of the same table without a time."""
        return self._map_groups(lambda groups: groups.drop("day", strict=False))

    def _map_groups(self, function: Callable[[pl.DataFrame], pl.DataFrame]) -> "TableScan":
        metric_groups = {index: function(groups) for index, groups in self.metric_groups.items()}
        return replace(self, groups=function(self.groups), metric_groups=metric_groups)

    def has_result(self, index: int, spec: ExperimentSpec, layout: MomentsLayout) -> bool:
        """Return whether `metric_groups[index]` is what `layout` gives under the resolved spec."""
        old, new = self.spec.metrics[index], spec.metrics[index]
        return (
            reads_numbers(old) == reads_numbers(new)
            and counts_null_as_zero(old, self.spec.table) == counts_null_as_zero(new, spec.table)
            and self.layouts[index] in (layout, layout._replace(is_indicator=False))
        )


def scan_table(table: BoundTable, spec: ExperimentSpec, *, is_main: bool) -> TableScan:
    """Return the scan of `table`, in one pass."""
    shared: Aggregations = {}
    if "unit" in table.roles:
        shared["null_unit_count"] = count_true(nw.col("unit").is_null())
        if table.time and table.time.has_clock:
            shared["first_seconds"] = Aggregation(nw.col("seconds"), "min")
            shared["last_seconds"] = Aggregation(nw.col("seconds"), "max")
    if spec.table.visitors and is_main:
        shared["visitor_count"] = Aggregation(table.select_number(spec.table.visitors))
    if is_main:
        for index, metric in enumerate(spec.metrics):
            for key, column in build_covariate_columns(table, metric).items():
                shared |= _build_extremes(f"metric{index}_{key}", column)

    layouts = {}
    sections: dict[int | None, Aggregations] = {}
    for index in table.metric_indices:
        metric = spec.metrics[index]
        row = build_row_values(table, metric, spec.table)
        layouts[index] = _choose_provisional_layout(metric, spec)
        if layouts[index].covariates:
            row |= build_covariate_columns(table, metric)
        sections[index] = layouts[index].build_aggregations(row)
        if reads_numbers(metric) and (
            get_moments_request(metric).is_integer or describes_totals(spec)
        ):
            sections[index]["fraction_count"] = count_true(row["value"] != row["value"].floor())
        if "denominator" in row:
            sections[index] |= _build_extremes("denominator", row["denominator"])
            filled = build_row_values(table, replace(metric, agg=metric.agg or "sum"), spec.table)
            sections[index]["eligible_count"] = Aggregation(filled["denominator"], "count")

    keys = [*table.label_keys, *table.day_keys] if "unit" in table.roles else table.group_keys
    if spec.table.exposure and is_main:
        keys.append("is_exposure")
    flag_keys = dict(_iterate_flag_keys(table, spec))
    groups = collect_sections(table.frame, keys, {None: shared, **sections}, flag_keys)
    return TableScan(groups[None], {index: groups[index] for index in layouts}, layouts, spec)


def _iterate_flag_keys(table: BoundTable, spec: ExperimentSpec) -> Iterator[tuple[int | None, str]]:
    """Yield the index and key of metrics that read one column, whose first values are 0 and 1."""
    if not table.source.is_local or spec.table.cluster or len(table.source.head) < HEAD_ROW_COUNT:
        return
    for index in table.metric_indices[:_MAX_FLAG_KEYS]:
        metric = spec.metrics[index]
        reads_others = metric.per or metric.buyers or metric.where or metric.covariates
        if reads_numbers(metric) and not reads_others:
            key = table.get_column(metric.column).key
            if set(table.source.head[key].unique().head(4)) - {None} == {0, 1}:
                yield index, key


def index_covariates(metric: Metric) -> dict[str, str]:
    """Return the name of each of the metric's covariates, by its key in a query."""
    return {f"covariate{index}": name for index, name in enumerate(metric.covariates)}


def build_covariate_columns(table: BoundTable, metric: Metric) -> dict[str, nw.Expr]:
    """Return the metric's covariates in the main table, by key."""
    return {key: table.select_number(name) for key, name in index_covariates(metric).items()}


def _build_extremes(key: str, column: nw.Expr) -> Aggregations:
    return {
        f"{key}_minimum": Aggregation(column, "min"),
        f"{key}_maximum": Aggregation(column, "max"),
        f"{key}_count": Aggregation(column, "count"),
    }


def _choose_provisional_layout(metric: Metric, spec: ExperimentSpec) -> MomentsLayout:
    """Return the layout that is final if no value is null or far from 0, and there is no cap."""
    layout = MomentsLayout(is_indicator=not (reads_numbers(metric) or metric.per))
    if spec.table.unit or describes_totals(spec):
        return layout
    covariates = [Covariate(metric.per, "denominator")] if metric.per else []
    covariates += (Covariate(name, key) for key, name in index_covariates(metric).items())
    return layout._replace(covariates=tuple(covariates))
