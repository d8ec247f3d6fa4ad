"""What the first pass over the tables shows, and further facts that are computed on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import polars as pl

from bayeslift.errors import InputError
from bayeslift.formatting import join_words
from bayeslift.inspection.structure import count_rows
from bayeslift.inspection.times import bind_stated_times, find_date_columns, has_usable_days
from bayeslift.io import (
    HEAD_ROW_COUNT,
    InputTable,
    SourceTables,
    TimeColumn,
    build_condition,
    find_unmatched_values,
    make_unmatched_condition_error,
    sample_by_hash,
)
from bayeslift.messages import Option
from bayeslift.query.binding import BoundTable, bind_tables, filter_tables
from bayeslift.query.groups import (
    Frame,
    cache_frame,
    count_nonzero_values,
    drop_null_keys,
    get_extremes,
    sum_column,
)
from bayeslift.query.labels import (
    LabelEncoding,
    build_label_encoding,
    check_first_labels,
)
from bayeslift.query.plan import QueryPlan
from bayeslift.query.scan import TableScan, scan_table
from bayeslift.query.values import build_equals_condition
from bayeslift.spec import ExperimentSpec, TableSpec
from bayeslift.spec.conditions import Condition

SAMPLE_ROW_COUNT = 200_000


class ValueProfile(NamedTuple):
    """The values of a metric in the rows of its table."""

    row_count: float  # of a ratio, those that have a denominator
    known_count: float
    nonzero_count: float
    fraction_count: float  # 0 unless the kind or the shape requires integers
    total: float
    minimum: float
    maximum: float

    @property
    def is_binary(self) -> bool:
        """Whether every known value is 0 or 1."""
        return self.minimum >= 0 and self.maximum <= 1 and self.total == self.nonzero_count


class TableProfile:
    """The facts from which a spec is resolved.

    Attributes:
        plan: The tables, their scans and their labels, under the spec of `resolve_columns`.
        date_columns: Without a stated time, the main table's columns that hold dates. If there is
            only one and it is usable, the plan's tables have it as their time, for the checks.
        values: The profile of each metric.
    """

    def __init__(self, plan: QueryPlan, date_columns: tuple[str, ...]) -> None:
        self.plan = plan
        self.date_columns = date_columns
        self.values = [
            _profile_values(plan.get_scan(index).metric_groups[index])
            for index in range(len(plan.spec.metrics))
        ]
        self._samples: dict[int, Frame] = {}

    @cached_property
    def variant_sizes(self) -> dict[str | None, dict[str, float]]:
        """The rows or visitors of each variant, by experiment, both in natural order."""
        keys = self.plan.tables[0].filter_roles("experiment", "variant")
        groups = drop_null_keys(self.plan.scans[0].exposure_groups, *keys)
        size = pl.col("visitor_count" if "visitor_count" in groups else "row_count")
        labels = [self.plan.encodings[key].names for key in keys]
        sizes: dict[str | None, dict[str, float]] = {}
        for *codes, count in sorted(groups.group_by(keys).agg(size.sum()).iter_rows()):
            *experiment, variant = (names[code] for names, code in zip(labels, codes, strict=True))
            sizes.setdefault(experiment[0] if experiment else None, {})[variant] = count
        return sizes

    def sample_units(self, table: BoundTable) -> Frame:
        """Return all rows of some units of `table`, chosen by a hash of their ids."""
        index = next(i for i, other in enumerate(self.plan.tables) if other is table)
        if index not in self._samples:
            frame, row_count = table.frame, sum_column(self.plan.scans[index].groups, "row_count")
            if "unit" in table.roles and row_count > SAMPLE_ROW_COUNT:
                frame = sample_by_hash(
                    table.source, table.roles["unit"], SAMPLE_ROW_COUNT / row_count
                )
            self._samples[index] = (
                cache_frame(frame.drop_nulls("unit")) if "unit" in table.roles else frame
            )
        return self._samples[index]


def profile_table(tables: SourceTables, spec: ExperimentSpec) -> TableProfile:
    """Return the profile of `tables`, under a spec that `resolve_columns` has returned.

    Raises:
        InputError: If a column cannot be parsed, a condition matches nothing, or no row is left.
    """
    filtered = filter_tables(tables, spec.table)
    sources = [filtered.data, *filtered.events]
    date_columns: tuple[str, ...] = ()
    times: list[TimeColumn | None] = [None] * len(sources)
    if spec.table.time:
        times = bind_stated_times(sources, spec)
    elif spec.table.time is None:
        candidates = [find_date_columns(source, spec) for source in sources]
        date_columns = tuple(candidates[0])
        # Orders dated apart from their visitors would make a day's buyers exceed its visitors.
        if len(date_columns) == 1 and not (spec.table.visitors and tables.events):
            times = [
                next(iter(dates.values())) if len(dates) == 1 else None for dates in candidates
            ]

    bound = bind_tables(filtered, spec, times)
    _check_label_limits(bound[0])
    scans = tuple(scan_table(table, spec, is_main=not index) for index, table in enumerate(bound))
    _check_conditions(tables, spec, bound, scans)
    encodings = dict(_iterate_encodings(bound[0], scans[0]))
    plan = QueryPlan(spec, bound, (scans[0].encode_labels(encodings), *scans[1:]), encodings)
    if spec.table.time is None and bound[0].time and not has_usable_days(plan):
        return TableProfile(_remove_times(plan), ())
    return TableProfile(plan, date_columns)


def _remove_times(plan: QueryPlan) -> QueryPlan:
    tables = tuple(
        table._replace(time=None).with_frame(table.frame.drop("day", "seconds", strict=False))
        for table in plan.tables
    )
    return replace(plan, tables=tables, scans=tuple(scan.drop_days() for scan in plan.scans))


def _profile_values(groups: pl.DataFrame) -> ValueProfile:
    def sum_statistic(*names: str) -> float:
        """Return the sum of the first of `names` that the groups have, or 0."""
        return next((sum_column(groups, name) for name in names if name in groups), 0.0)

    minimum, maximum = get_extremes(groups) if "minimum" in groups else (0.0, 1.0)
    return ValueProfile(
        row_count=sum_statistic("eligible_count", "row_count"),
        known_count=sum_statistic("unit_count"),
        nonzero_count=count_nonzero_values(groups),
        fraction_count=sum_statistic("fraction_count"),
        total=sum_statistic("total"),
        minimum=minimum,
        maximum=maximum,
    )


def _check_label_limits(table: BoundTable) -> None:
    """Refuse a column of ids as labels before the scan, which would have a group for each id."""
    if not table.source.is_local or "is_exposure" in (head := table.source.head):
        return
    # The other limits are for each experiment.
    for key in table.filter_roles("experiment") or table.label_keys:
        if head[table.roles[key].key].n_unique() > HEAD_ROW_COUNT / 10:
            check_first_labels(table.frame, key, table.roles[key].name)


def _iterate_encodings(table: BoundTable, scan: TableScan) -> Iterator[tuple[str, LabelEncoding]]:
    groups = scan.exposure_groups
    if groups.is_empty():
        conditions = [*scan.spec.table.where, *scan.spec.table.exposure]
        detail = f" that meet {join_words(list(map(str, conditions)))}" if conditions else ""
        period = "" if scan.spec.table.end is None else f" up to {scan.spec.table.end}"
        raise InputError(f"There are no rows in {table.source.label}{detail}{period}.")
    for key in table.label_keys:
        name = table.roles[key].name
        encoding = build_label_encoding(groups, key, name)
        if not encoding.names:
            raise InputError(f"Column {name!r} is blank in every row.")
        yield key, encoding._replace(is_local=table.source.is_local)


def _check_conditions(
    tables: SourceTables,
    spec: ExperimentSpec,
    bound: Sequence[BoundTable],
    scans: Sequence[TableScan],
) -> None:
    """Raise an `InputError` for a value that no row has. The scans show which ones may be such."""
    check = partial(_check_condition, spec.table)
    is_empty = any(scan.exposure_groups.is_empty() for scan in scans)
    for condition in spec.table.where:
        check([tables.data, *tables.events], condition, Option("where"), is_empty)
    for condition in spec.table.exposure:
        check([tables.data], condition, Option("exposure"), is_empty)
    for table, scan in zip(bound, scans, strict=True):
        for index, groups in scan.metric_groups.items():
            metric, is_empty = spec.metrics[index], not sum_column(groups, "total")
            for condition in metric.where:
                check([table.source], condition, Option("where", metric_index=index), is_empty)
            if metric.equals is not None and not scan.groups.is_empty():
                check([table.source], build_equals_condition(metric), Option("metrics"), is_empty)


def _check_condition(
    spec: TableSpec,
    tables: Sequence[InputTable],
    condition: Condition,
    option: Option,
    is_result_empty: bool,
) -> None:
    tables = [table for table in tables if table.find_column(condition.column)]
    # In these conditions a misspelled value does not make the result empty.
    may_hide_error = condition.operator == "!=" or len(condition.values) > 1
    if not (tables and (is_result_empty or may_hide_error)) or condition.values == ("",):
        return
    unmatched_values = [set(find_unmatched_values(table, condition, spec)) for table in tables]
    matches = (table.frame.filter(build_condition(table, condition, spec)) for table in tables)
    if set.intersection(*unmatched_values) or (
        is_result_empty and not any(map(count_rows, matches))
    ):
        raise make_unmatched_condition_error(tables[0], condition, option)
