"""The query for tables with several rows for each unit: one row for each, with its values."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import narwhals as nw

from bayeslift.query.binding import BoundTable
from bayeslift.query.events import (
    Interval,
    MetricRows,
    build_relevance,
    needs_own_frame,
    select_metric_rows,
)
from bayeslift.query.exposures import reduce_exposures
from bayeslift.query.groups import (
    Aggregation,
    Aggregations,
    Frame,
    cache_frame,
    count_true,
    reduce_rows,
)
from bayeslift.query.plan import QueryPlan
from bayeslift.query.scan import index_covariates
from bayeslift.spec.table import SECONDS_PER_DAY


class UnitFrames(NamedTuple):
    """The units of an experiment, and the rows behind their values.

    Attributes:
        keys: The columns that identify a unit.
        units: The result of `reduce_exposures`, with each metric's partial results under the
            prefix `metricN_`, and those of its lookback under `metricN_prior_`.
        rows: By prefix, the rows that those partial results reduce.
        events: By metric index, the rows from which the metric's own are selected.
    """

    keys: list[str]
    units: Frame
    rows: Mapping[str, MetricRows]
    events: Mapping[int, Frame]

    def build_values(self, index: int) -> dict[str, nw.Expr]:
        """Return the final `value` and any `denominator` of metric `index` in `units`."""
        prefix = f"metric{index}_"
        return self.rows[prefix].build_unit_values(prefix)

    def build_covariates(self, plan: QueryPlan, index: int) -> dict[str, nw.Expr]:
        """Return the covariates of metric `index` in `units`, by key."""
        prefix, keys = f"metric{index}_", index_covariates(plan.spec.metrics[index])
        columns = {key: nw.col(prefix + key) for key in keys}
        if prior_rows := self.rows.get(f"{prefix}prior_"):
            prior_values = prior_rows.build_unit_values(f"{prefix}prior_")
            columns |= {f"prior_{name}": column for name, column in prior_values.items()}
        return columns


def get_interval(plan: QueryPlan, index: int) -> Interval:
    """Return the time after exposure in which the rows of metric `index` count."""
    metric, table = plan.spec.metrics[index], plan.spec.table
    if metric.window:
        return metric.window.start_seconds, metric.window.end_seconds
    if table.window:
        return 0.0, table.window.seconds
    return (0.0 if plan.has_history and needs_join(plan, index) else None), None


def needs_join(plan: QueryPlan, index: int) -> bool:
    """Return whether the rows of metric `index` are anything but all the exposure rows."""
    metric = plan.spec.metrics[index]
    return bool(
        plan.get_table(index) is not plan.tables[0]
        or plan.spec.table.exposure
        or plan.has_unlabelled_rows
        or plan.spec.table.window
        or metric.window
        or metric.lookback
        or needs_own_frame(plan, index)
        or not plan.has_moments(index)
    )


def select_units(plan: QueryPlan) -> UnitFrames:
    """Return the units of `plan`, with one group-by for all metrics that read the same rows."""
    main = plan.tables[0]
    keys = main.filter_roles("experiment", "unit")
    exposures = plan.select_labelled_rows().drop_nulls(keys)
    indices = range(len(plan.spec.metrics))
    events = {index: exposures for index in indices if not needs_join(plan, index)}
    rows = _select_rows(plan, events, keys)
    units = cache_frame(_reduce_own_rows(plan, exposures, rows))

    joined_events: dict[int, Frame] = {}
    for table in plan.tables:
        if joined_indices := [index for index in table.metric_indices if index not in events]:
            joined_events |= dict.fromkeys(
                joined_indices, _join_units(plan, table, joined_indices, units)
            )
    joined_rows = _select_rows(plan, joined_events, keys)
    prefixes_by_frame = defaultdict(list)
    for prefix, metric_rows in joined_rows.items():
        prefixes_by_frame[id(metric_rows.frame)].append(prefix)
    for prefixes in prefixes_by_frame.values():
        shared = {prefix: joined_rows[prefix] for prefix in prefixes}
        shared = _select_counted_rows(shared, keys, is_reused=plan.has_history)
        joined_rows |= shared
        reduced = reduce_rows(shared[prefixes[0]].frame, keys, _build_aggregations(plan, shared))
        units = units.join(reduced.drop("row_count"), on=keys, how="left")
    units = cache_frame(units) if joined_rows else units
    return UnitFrames(keys, units, rows | joined_rows, events | joined_events)


def _select_rows(
    plan: QueryPlan, events: Mapping[int, Frame], keys: list[str]
) -> dict[str, MetricRows]:
    rows = {}
    for index, frame in events.items():
        interval = get_interval(plan, index)
        rows[f"metric{index}_"] = select_metric_rows(plan, index, frame, keys, interval)
        if lookback := plan.spec.metrics[index].lookback:
            interval = -lookback.seconds, 0.0
            rows[f"metric{index}_prior_"] = select_metric_rows(plan, index, frame, keys, interval)
    return rows


def _build_aggregations(plan: QueryPlan, rows: Mapping[str, MetricRows]) -> Aggregations:
    """Return the partial results of `rows`. Each slows the group-by, so none is unused."""
    aggregations: Aggregations = {}
    for prefix, metric_rows in rows.items():
        aggregations |= metric_rows.build_aggregations(prefix)
        if "is_early" in metric_rows.frame.columns:
            is_early = ~metric_rows.value.is_null() & nw.col("is_early")
            aggregations[f"{prefix}early_count"] = count_true(is_early)
    for index, metric in enumerate(plan.spec.metrics):
        prefix = f"metric{index}_"
        if prefix not in rows or "day" not in rows[prefix].frame.columns:
            continue
        is_counted = nw.when(~rows[prefix].value.is_null())
        if not metric.window:
            aggregations[f"{prefix}last_day"] = Aggregation(is_counted.then("day"), "max")
        if plan.has_history and not (metric.window and plan.has_moments(index)):
            aggregations[f"{prefix}first_day"] = Aggregation(is_counted.then("day"), "min")
        if plan.has_history and not plan.has_moments(index):
            aggregations[f"{prefix}first_age"] = Aggregation(is_counted.then("age"), "min")
    return aggregations


def _reduce_own_rows(plan: QueryPlan, exposures: Frame, rows: Mapping[str, MetricRows]) -> Frame:
    """Return the units, with the partial results of those metrics that read the exposure rows."""
    main, aggregations = plan.tables[0], _build_aggregations(plan, rows)
    last_days = [name for prefix in rows if (name := f"{prefix}last_day") in aggregations]
    if last_days and not plan.has_history:  # then it only matters whether any metric has a late row
        latest = nw.coalesce([aggregations.pop(name).expression for name in last_days])
        aggregations[last_days[0]] = Aggregation(latest, "max")
    # A sum that defaults to 0 needs no count of values, and the count of rows serves the checks.
    counts = [f"{p}count" for p, r in rows.items() if r.defaults_to_zero and r.reducer == "sum"]
    aggregations = {
        name: aggregation for name, aggregation in aggregations.items() if name not in counts
    }
    horizon = plan.find_horizon(main) if main.time else None
    units = reduce_exposures(plan, exposures, aggregations, horizon)
    return units.with_columns(**dict.fromkeys(counts, nw.col("row_count"))) if counts else units


def _select_counted_rows(
    rows: Mapping[str, MetricRows], keys: list[str], *, is_reused: bool
) -> dict[str, MetricRows]:
    """Return `rows`, which share a frame, with only the rows that count and their values."""
    frame = next(iter(rows.values())).frame
    values = {f"{prefix}value": metric_rows.value for prefix, metric_rows in rows.items()}
    frame = frame.select(
        *keys,
        *(name for name in ("day", "age", "is_early") if name in frame.columns),
        **values,
        **{f"{p}weight": r.denominator for p, r in rows.items() if r.denominator is not None},
    ).filter(~nw.all_horizontal(*(nw.col(name).is_null() for name in values), ignore_nulls=True))
    frame = cache_frame(frame) if is_reused else frame
    return {
        prefix: metric_rows._replace(
            frame=frame,
            value=nw.col(f"{prefix}value"),
            denominator=None if metric_rows.denominator is None else nw.col(f"{prefix}weight"),
        )
        for prefix, metric_rows in rows.items()
    }


def _join_units(plan: QueryPlan, table: BoundTable, indices: list[int], units: Frame) -> Frame:
    """Return the rows of `table` that can affect the metrics `indices`, each with its `age`."""
    main, spec = plan.tables[0], plan.spec.table
    is_relevant = [build_relevance(plan, index) for index in indices]
    rows = table.frame.filter(nw.any_horizontal(*is_relevant, ignore_nulls=True))
    unit_keys = main.filter_roles("experiment", "unit")
    join_keys = unit_keys
    if table is not main or spec.exposure:  # an event counts in each experiment of its unit
        rows, join_keys = rows.drop("experiment", strict=False), ["unit"]
    is_timed = main.time is not None and table.time is not None
    rows = rows.join(
        units.select(*unit_keys, *(["start", "cohort"] if is_timed else [])), join_keys
    )

    if is_timed:
        age = nw.col("seconds") - nw.col("start")
        if not plan.find_horizon(table).has_clock:  # a dated event may follow an exposure at noon
            age = (nw.col("day") - nw.col("cohort")).cast(nw.Float64) * SECONDS_PER_DAY
        rows = rows.with_columns(age=age)
    if spec.time is None and is_timed:
        rows = rows.with_columns(is_early=nw.col("age") < 0)
    elif spec.time is None and table is main and not spec.exposure:
        rows = rows.with_columns(
            is_early=plan.encodings["variant"].encode_column("variant").is_null()
        )
    return rows
