"""The input tables, filtered and parsed, with a column for each role in the spec."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import narwhals as nw

from bayeslift.aggregates import MomentsRequest
from bayeslift.errors import InputError
from bayeslift.io import (
    Column,
    InputTable,
    SourceTables,
    TimeColumn,
    build_condition,
    build_id,
    build_join_ids,
    build_key_id,
    parse_numbers,
)
from bayeslift.messages import Option
from bayeslift.metrics import get_kind
from bayeslift.metrics.kind import AggregateRequest
from bayeslift.query.groups import Frame
from bayeslift.spec import ExperimentSpec, Metric, TableSpec

ROW_DENOMINATOR = "row"  # as `per`, where no column has this name: a unit's number of rows

_ANY_MOMENTS = MomentsRequest(allows_negative=True)
_SINGLE_ROLES = ("experiment", "variant", "cluster", "unit")


class BoundTable(NamedTuple):
    """An input table whose frame also has the columns of its roles.

    The roles are `experiment`, `variant`, `segment0`, `segment1`, ..., `cluster` and `unit`. With
    a time there are `seconds` and `day`, and in a log `is_exposure`.

    Attributes:
        source: The table, without the rows that the spec excludes.
        roles: The column that has each role.
        time: The column of `seconds` and `day`.
        metric_indices: The metrics that read this table.
    """

    source: InputTable
    roles: Mapping[str, Column]
    time: TimeColumn | None
    metric_indices: tuple[int, ...]

    @property
    def time_name(self) -> str | None:
        """The name of the time column."""
        return self.time.column.name if self.time else None

    @property
    def frame(self) -> Frame:
        """The rows."""
        return self.source.frame

    @property
    def segment_keys(self) -> list[str]:
        """The roles of the spec's `by`."""
        return [role for role in self.roles if role not in _SINGLE_ROLES]

    @property
    def label_keys(self) -> list[str]:
        """The roles whose values are names in the result."""
        return [*self.filter_roles("experiment", "variant"), *self.segment_keys]

    @property
    def day_keys(self) -> list[str]:
        """The key of the day, if the table has a time."""
        return ["day"] if self.time else []

    @property
    def group_keys(self) -> list[str]:
        """The keys by which units are grouped."""
        return [*self.label_keys, *self.filter_roles("cluster"), *self.day_keys]

    def filter_roles(self, *roles: str) -> list[str]:
        """Return those of `roles` that this table has."""
        return [role for role in roles if role in self.roles]

    def get_column(self, name: str) -> Column:
        """Return the column `name`, which `resolve_columns` has shown to exist."""
        return self.source.get_column(name, Option("metrics"))

    def select_number(self, name: str) -> nw.Expr:
        """Return the numeric column `name`, which `bind_tables` has parsed as floats."""
        return nw.col(self.get_column(name).key)

    def with_frame(self, frame: Frame) -> "BoundTable":
        """Return this table with the rows of `frame`."""
        return self._replace(source=self.source.with_frame(frame))


# The main table first, and then the events tables.
BoundTables = tuple[BoundTable, ...]


def bind_tables(
    tables: SourceTables, spec: ExperimentSpec, times: Sequence[TimeColumn | None]
) -> BoundTables:
    """Return the result of `filter_tables` ready for queries, with each table's time in `times`."""
    sources = (tables.data, *tables.events)
    owners = [find_metric_table(tables, metric) for metric in spec.metrics]
    bound: list[BoundTable] = []
    for source, time in zip(sources, times, strict=True):
        indices = tuple(index for index, owner in enumerate(owners) if owner is source)
        if indices or not bound:
            bound.append(_bind_table(source, spec, time, indices, is_main=not bound))
    return tuple(_bind_units(bound))


def find_metric_table(tables: SourceTables, metric: Metric) -> InputTable | None:
    """Return the events table that has the metric's column, or else the main table if it has."""
    owners = [table for table in tables.events if table.find_column(metric.column)]
    for name in (metric.per, metric.once_per, *(condition.column for condition in metric.where)):
        owners = [table for table in owners if name and table.find_column(name)] or owners
    if len(owners) > 1:
        raise InputError(
            f"Column {metric.column!r} is in several events tables: "
            f"{' and '.join(table.label for table in owners)}. Name a column that only one has, "
            "or give the tables the same columns, so that they are concatenated."
        )
    if owners:
        return owners[0]
    return tables.data if tables.data.find_column(metric.column) else None


def describes_totals(spec: ExperimentSpec) -> bool:
    """Return whether `spec` states that each row of the main table is a total."""
    if spec.table.visitors or spec.table.cumulative:
        return True
    return not spec.table.unit and any(map(_counts_trials, spec.metrics))


def _counts_trials(metric: Metric) -> bool:
    """Return whether the metric's `per` counts independent trials, unlike a ratio's."""
    if not (metric.per and metric.kind):
        return bool(metric.per and (metric.squares or metric.variance))
    request = get_request(metric)
    return isinstance(request, MomentsRequest) and not request.needs_denominator


def get_request(metric: Metric) -> AggregateRequest:
    """Return the aggregates that the metric's kind requires; without a kind, any moments."""
    return get_kind(metric.kind).request_aggregates(metric) if metric.kind else _ANY_MOMENTS


def get_moments_request(metric: Metric) -> MomentsRequest:
    """Return what the metric's kind requires of its values; nothing, unless it needs moments."""
    request = get_request(metric)
    return request if isinstance(request, MomentsRequest) else _ANY_MOMENTS


def reads_numbers(metric: Metric) -> bool:
    """Return whether the metric's values are numbers, as opposed to matches or counts of rows."""
    return metric.equals is None and metric.agg not in ("count", "distinct")


def filter_tables(tables: SourceTables, spec: TableSpec) -> SourceTables:
    """Return `tables` without the rows that `spec.where` or `spec.duplicates` excludes."""
    events = tuple(filter_rows(table, spec, is_main=False) for table in tables.events)
    return tables._replace(data=filter_rows(tables.data, spec, is_main=True), events=events)


def filter_rows(table: InputTable, spec: TableSpec, *, is_main: bool) -> InputTable:
    """Return the rows of `table` that satisfy those conditions of `spec.where` that it can test."""
    frame = table.frame
    if spec.exposure and is_main:
        is_exposure = [build_condition(table, condition, spec) for condition in spec.exposure]
        frame = frame.with_columns(is_exposure=nw.all_horizontal(*is_exposure, ignore_nulls=True))
    for condition in spec.where:
        if column := table.find_column(condition.column):
            predicate = build_condition(table, condition, spec)
            # An event need not repeat its user's attributes.
            if spec.exposure and is_main and "" not in condition.values:
                predicate |= ~nw.col("is_exposure") & build_id(table, column).is_null()
            frame = frame.filter(predicate)
    if spec.duplicates == "drop":
        frame = frame.unique(subset=table.keys)
    return table if frame is table.frame else table.with_frame(frame)


def _bind_table(
    source: InputTable,
    spec: ExperimentSpec,
    time: TimeColumn | None,
    metric_indices: tuple[int, ...],
    *,
    is_main: bool,
) -> BoundTable:
    # Orders beside totals of visitors have no user to take their variant from.
    roles = dict(_iterate_roles(source, spec.table)) if is_main or spec.table.visitors else {}
    columns = {role: nw.col(column.key) for role, column in roles.items()}
    if "cluster" in roles:
        columns["cluster"] = build_key_id(source, roles["cluster"])
    if spec.table.unit and not (is_main and spec.table.visitors):
        roles["unit"] = source.get_column(spec.table.unit, Option("unit"))
    if time:
        columns |= {"seconds": time.seconds, "day": time.day}
    frame = source.frame.with_columns(**columns) if columns else source.frame
    if time and spec.table.end is not None:
        frame = frame.filter(nw.col("day") <= time.to_day(spec.table.end))
    names = [name for i in metric_indices for name in _iterate_numeric_names(spec.metrics[i])]
    if is_main:
        names += [name for metric in spec.metrics for name in metric.covariates]
        names += [spec.table.visitors] if spec.table.visitors else []
    numeric_columns = list(filter(None, map(source.find_column, names)))
    parsed = parse_numbers(source.with_frame(frame), numeric_columns, spec.table)
    if all(column.type != "text" for column in numeric_columns):  # then parsing changed no value
        parsed = replace(parsed, head_source=source)
    return BoundTable(parsed, roles, time, metric_indices)


def _iterate_roles(source: InputTable, spec: TableSpec) -> Iterator[tuple[str, Column]]:
    if spec.experiment:
        yield "experiment", source.get_column(spec.experiment, Option("experiment"))
    variant = source.variant_column or source.get_column(spec.variant or "", Option("variant"))
    yield "variant", variant
    for index, name in enumerate(spec.by):
        yield f"segment{index}", source.get_column(name, Option("by"))
    if spec.cluster:
        yield "cluster", source.get_column(spec.cluster, Option("cluster"))


def _iterate_numeric_names(metric: Metric) -> Iterator[str]:
    if reads_numbers(metric):
        yield metric.column
    yield from filter(None, (metric.per, metric.buyers, metric.squares, metric.variance))


def _bind_units(tables: Sequence[BoundTable]) -> Iterator[BoundTable]:
    """Yield `tables` with a `unit` column whose values are equal where the ids are."""
    sides = [(table.source, table.roles["unit"]) for table in tables if "unit" in table.roles]
    is_joined = "unit" in tables[0].roles and len(tables) > 1
    ids = iter(build_join_ids(sides) if is_joined else itertools.starmap(build_key_id, sides))
    for table in tables:
        has_unit = "unit" in table.roles
        yield table.with_frame(table.frame.with_columns(unit=next(ids))) if has_unit else table
