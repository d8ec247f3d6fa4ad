"""From a source and a partial spec to a resolved spec and the aggregates of its experiments."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

import narwhals as nw

from bayeslift.aggregates import ExperimentAggregates
from bayeslift.errors import InputError
from bayeslift.inference import fails_daily_split
from bayeslift.inspection import profile_table, resolve_columns, resolve_spec
from bayeslift.inspection.choices import update_table
from bayeslift.inspection.columns import list_column_hints
from bayeslift.inspection.completion import check_event_order, complete_spec, iterate_errors
from bayeslift.inspection.profile import TableProfile
from bayeslift.inspection.times import make_date_request
from bayeslift.inspection.variants import resolve_controls
from bayeslift.io import Column, InputTable, SourceTables, open_tables
from bayeslift.messages import Option
from bayeslift.query.aggregation import aggregate_table
from bayeslift.query.buckets import split_into_buckets
from bayeslift.query.plan import QueryPlan
from bayeslift.spec import ExperimentSpec, SourceSpec

Experiments = dict[str | None, ExperimentAggregates]


class LoadedExperiments(NamedTuple):
    """The experiments of one source.

    Attributes:
        spec: The resolved spec.
        aggregates: By experiment, with the control first. Without an `experiment` in the spec,
            the only key is None.
        skipped: Why each other experiment cannot be analysed.
    """

    spec: ExperimentSpec
    aggregates: Experiments
    skipped: dict[str, str]


def load_experiments(source: SourceSpec, spec: ExperimentSpec) -> LoadedExperiments:
    """Return the aggregates of each experiment in `source`.

    Raises:
        ClarificationRequest: If the tables have several interpretations under `spec`.
        InputError: If they are invalid, or no experiment can be analysed.
    """
    with _open_tables(source, spec) as tables:
        profile, plan = _resolve_tables(tables, spec)
        controls, errors = resolve_controls(profile, plan.spec)
        _check_experiments_remain(controls, errors)
        experiments = _aggregate_experiments(plan, controls)
        for name, aggregates in experiments.items():
            if error := next(iterate_errors(plan.spec, aggregates), None):
                errors[name] = error
        experiments = {
            name: aggregates for name, aggregates in experiments.items() if name not in errors
        }
        _check_experiments_remain(experiments, errors)
        spec, experiments = _complete_experiments(plan.spec, experiments)
        _check_daily_splits(tables, profile, spec, experiments)
    skipped: dict[str, str] = {name or "": error.message for name, error in errors.items()}
    return LoadedExperiments(spec, experiments, skipped)


def load_pooled(
    source: SourceSpec, spec: ExperimentSpec
) -> tuple[ExperimentSpec, ExperimentAggregates]:
    """Return the resolved spec and the aggregates of past data, which need have no variants."""
    with _open_tables(source, spec) as tables:
        _, plan = _resolve_tables(_add_single_variant(tables, spec), _assume_direction(spec))
        return _aggregate_single(plan, plan.encodings["variant"].names[0])


def load_control_buckets(
    source: SourceSpec, spec: ExperimentSpec, bucket_count: int
) -> tuple[ExperimentSpec, str, ExperimentAggregates]:
    """Return the resolved spec, the control, and aggregates whose variants are buckets of it.

    Each bucket holds the clusters, users or rows that hash to it. A table without variants is
    all control.
    """
    with _open_tables(source, spec) as tables:
        profile, plan = _resolve_tables(_add_single_variant(tables, spec), spec)
        if plan.has_totals:
            raise InputError("Totals cannot be re-randomised. Give a row for each user or event.")
        control, *treatments = plan.encodings["variant"].names
        if treatments:
            controls, errors = resolve_controls(profile, plan.spec)
            _check_experiments_remain(controls, errors)
            control = controls[None]
        buckets = split_into_buckets(plan, control, bucket_count)
        completed_spec, aggregates = _aggregate_single(buckets, "")
    return replace(completed_spec, table=plan.spec.table), control, aggregates


def _open_tables(source: SourceSpec, spec: ExperimentSpec) -> AbstractContextManager[SourceTables]:
    return open_tables(source, spec.table, *list_column_hints(spec))


def _resolve_tables(tables: SourceTables, spec: ExperimentSpec) -> tuple[TableProfile, QueryPlan]:
    spec, shape_notes = resolve_columns(tables, spec)
    profile = profile_table(tables, spec)
    plan = resolve_spec(profile)
    source_notes = (note for table in (tables.data, *tables.events) for note in table.notes)
    return profile, replace(plan, notes=(*source_notes, *shape_notes, *plan.notes))


def _aggregate_experiments(plan: QueryPlan, controls: Mapping[str | None, str]) -> Experiments:
    experiments, early_row_count = aggregate_table(plan, controls)
    check_event_order(plan, early_row_count)
    return experiments


def _complete_experiments(
    spec: ExperimentSpec, experiments: Experiments
) -> tuple[ExperimentSpec, Experiments]:
    """Return the spec with every kind, and both with any funnel's steps as the first metrics."""
    spec, notes = complete_spec(spec, list(experiments.values()))
    if notes:
        experiments = {
            name: replace(aggregates, notes=(*aggregates.notes, *notes))
            for name, aggregates in experiments.items()
        }
    if not spec.funnel:
        return spec, experiments
    order = sorted(range(len(spec.metrics)), key=lambda i: spec.metrics[i].previous_steps is None)
    spec = replace(spec, metrics=tuple(spec.metrics[index] for index in order))
    return spec, {
        name: _select_metrics(aggregates, order) for name, aggregates in experiments.items()
    }


def _aggregate_single(
    plan: QueryPlan, first_variant: str
) -> tuple[ExperimentSpec, ExperimentAggregates]:
    if plan.spec.table.experiment:
        raise InputError(
            "Select one experiment with ", Option("where"), ", not ", Option("experiment"), "."
        )
    experiments = _aggregate_experiments(plan, {None: first_variant})
    spec, experiments = _complete_experiments(plan.spec, experiments)
    for metric, aggregates in zip(spec.metrics, experiments[None].metrics, strict=True):
        if not aggregates.moments.unit_count[-1].any():
            raise InputError(f"No unit has a known {metric.column!r}.")
    return spec, experiments[None]


def _add_single_variant(tables: SourceTables, spec: ExperimentSpec) -> SourceTables:
    """Return `tables` in which all rows have one variant, unless they have variants already."""
    if spec.table.variant or tables.data.variant_column:
        return tables
    column = Column("variant", "single_variant", "text")

    def add_column(table: InputTable) -> InputTable:
        frame = table.frame.with_columns(single_variant=nw.lit("all"))
        return replace(table, frame=frame, columns=(*table.columns, column), variant_column=column)

    return SourceTables(add_column(tables.data), tuple(map(add_column, tables.events)))


def _assume_direction(spec: ExperimentSpec) -> ExperimentSpec:
    """Return `spec` with a direction for each metric: a baseline is the same in either."""
    metrics = (m if m.has_direction else replace(m, higher_is_better=True) for m in spec.metrics)
    return replace(spec, metrics=tuple(metrics))


def _check_experiments_remain(
    remaining: Mapping[str | None, object], errors: Mapping[str | None, InputError]
) -> None:
    if remaining:
        return
    name, error = next(iter(errors.items()), (None, InputError("No row has a variant.")))
    if name is None:
        raise error
    raise InputError(f"No experiment can be analysed. For {name!r}: ", error.message)


def _check_daily_splits(
    tables: SourceTables,
    profile: TableProfile,
    spec: ExperimentSpec,
    experiments: Experiments,
) -> None:
    """Request clarification if the split changes with a date column that the spec does not name."""
    if spec.table.experiment and spec.design.split and not spec.design.has_varying_split:
        return  # the stated split may not suit every experiment, and those are skipped later
    for name, dated in _iterate_dated_aggregates(tables, profile, spec, experiments):
        if spec.design.has_varying_split or fails_daily_split(spec, dated):
            raise make_date_request(f"The split of traffic changes with {name!r}.", name)


def _iterate_dated_aggregates(
    tables: SourceTables,
    profile: TableProfile,
    spec: ExperimentSpec,
    experiments: Experiments,
) -> Iterator[tuple[str, ExperimentAggregates]]:
    if profile.plan.tables[0].time:
        yield from (
            (name, aggregates)
            for name in profile.date_columns
            for aggregates in experiments.values()
        )
        return
    controls = {
        name: aggregates.variants[0]
        for name, aggregates in experiments.items()
        if aggregates.assigned_count is not None
    }
    for name in profile.date_columns if controls else ():
        others = [other for other in profile.date_columns if other != name]
        dated = update_table(spec, ignore=(*spec.table.ignore, *others), by=())
        dated = replace(dated, metrics=(), funnel=None)
        plan = profile_table(tables._replace(events=()), dated).plan
        if plan.tables[0].time:
            yield from (
                (name, aggregates)
                for aggregates in aggregate_table(plan, controls).experiments.values()
            )


def _select_metrics(aggregates: ExperimentAggregates, order: list[int]) -> ExperimentAggregates:
    return replace(
        aggregates,
        metrics=tuple(aggregates.metrics[index] for index in order),
        cohort_metrics=aggregates.cohort_metrics
        and tuple(aggregates.cohort_metrics[i] for i in order),
        daily_moments=aggregates.daily_moments
        and tuple(aggregates.daily_moments[i] for i in order),
        segmentations={
            column: {name: _select_metrics(segment, order) for name, segment in segments.items()}
            for column, segments in aggregates.segmentations.items()
        },
    )
