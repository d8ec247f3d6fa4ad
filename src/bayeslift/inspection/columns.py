"""The part of the resolution that precedes parsing: which columns are meant, and what they hold."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bayeslift.errors import Choice, InputError, format_list, make_unknown_name_error
from bayeslift.inspection.choices import make_choice, make_request, update_metric, update_table
from bayeslift.inspection.options import validate_options
from bayeslift.inspection.shape import resolve_shape
from bayeslift.inspection.structure import count_labels, count_rows
from bayeslift.io import InputTable, SourceTables, build_id, holds_numbers
from bayeslift.messages import Option
from bayeslift.metrics import is_kind_name
from bayeslift.query.binding import (
    ROW_DENOMINATOR,
    filter_rows,
    find_metric_table,
    get_moments_request,
    reads_numbers,
)
from bayeslift.spec import ExperimentSpec, Metric
from bayeslift.spec.conditions import format_values

_MAX_CATEGORIES = 20
_NUMBER_WITH_UNIT = re.compile(r"-?\d[\d.,]* ?(%|[a-z]{1,3})")


def resolve_columns(tables: SourceTables, spec: ExperimentSpec) -> tuple[ExperimentSpec, list[str]]:
    """Return `spec` with the tables' own column names and shape, and notes on any excluded rows.

    A funnel's steps are appended to the metrics, so that the stated ones keep their indices.

    Raises:
        InputError: If a column does not exist, or the options contradict each other.
        ClarificationRequest: If a metric is not numeric, or rows may be users or totals.
    """
    main = tables.data
    if not (spec.metrics or spec.funnel):
        names = format_list([column.name for column in main.columns])
        raise InputError("Name a column with ", Option("metrics"), f". The columns are {names}.")
    spec = _resolve_roles(tables, spec)
    metrics = [*spec.metrics, *_expand_funnel(spec)]
    metrics = [_resolve_metric(tables, spec, metric, index) for index, metric in enumerate(metrics)]
    spec = replace(spec, metrics=tuple(metrics))
    validate_options(spec, has_events=bool(tables.events))
    for index in range(len(metrics)):
        spec = _resolve_text_metric(tables, spec, index)
    spec, notes = resolve_shape(tables, spec)
    validate_options(spec, has_events=bool(tables.events))
    return spec, notes


def list_column_hints(spec: ExperimentSpec) -> tuple[list[str], list[str]]:
    """Return the names that the metrics may read as numbers, and those that they read as labels.

    A reader needs these to find the header, before the header can show how to split "COL:KIND".
    """
    numbers: list[str | None] = []
    labels = [condition.column for condition in spec.table.exposure]
    labels += [spec.funnel.column] if spec.funnel else []
    for metric in spec.metrics:
        name, _, kind = metric.column.rpartition(":")
        name = name if name and is_kind_name(kind.strip().lower()) else metric.column
        if metric.equals is not None or "=" in name:
            labels.append(name.partition("=")[0])
        else:
            numbers.append(name)
        numbers += [metric.per, metric.buyers, metric.squares, metric.variance, *metric.covariates]
        labels += filter(None, (metric.once_per, *(condition.column for condition in metric.where)))
    return list(filter(None, numbers)), labels


def _resolve_roles(tables: SourceTables, spec: ExperimentSpec) -> ExperimentSpec:
    main, table = tables.data, spec.table
    if table.variant is None and main.variant_column is None:
        names = format_list([column.name for column in main.columns])
        raise InputError(
            "Name the variant column with ", Option("variant"), f". The columns are {names}."
        )
    for name in table.by:
        if not main.find_column(name) and any(events.find_column(name) for events in tables.events):
            raise make_event_segment_error(name)
    roles = {
        role: main.get_column(name, Option(role)).name
        for role in ("variant", "time", "cluster", "visitors", "experiment")
        if (name := getattr(table, role))
    }
    by = dict.fromkeys(main.get_column(name, Option("by")).name for name in table.by)
    for condition in table.exposure:
        main.get_column(condition.column, Option("exposure"))
    for name in (*(condition.column for condition in table.where), *table.ignore):
        if not any(source.find_column(name) for source in (main, *tables.events)):
            raise _make_unknown_column_error(tables, name)
    return update_table(spec, **roles, by=tuple(by))


def make_event_segment_error(name: str) -> InputError:
    """Return the error for a segment that exposures do not have."""
    return InputError(
        Option("by", name),
        " is a property of events, and a segment must be known at exposure: the variant can "
        "change which events occur. For a metric of only some events, use ",
        Option("where", metric_index=0),
        ".",
    )


def _expand_funnel(spec: ExperimentSpec) -> Iterator[Metric]:
    """Yield the funnel's last step, and then the earlier ones."""
    if spec.funnel:
        steps = tuple(spec.funnel.steps)
        for index in (len(steps) - 1, *range(len(steps) - 1)):
            equals = format_values([steps[index]])
            yield Metric(
                spec.funnel.column,
                "conversion",
                name=" → ".join(steps[: index + 1]),
                equals=equals,
                higher_is_better=True,
                previous_steps=steps[:index],
            )


def _resolve_metric(
    tables: SourceTables, spec: ExperimentSpec, metric: Metric, index: int
) -> Metric:
    """Return `metric` with "COL=VALUE:KIND" split into its options, unless that names a column."""

    def is_column(name: str) -> bool:
        return any(table.find_column(name) for table in (tables.data, *tables.events))

    text, _, kind = metric.column.rpartition(":")
    if not is_column(metric.column) and text and is_kind_name(kind.strip().lower()):
        metric = replace(metric, column=text, kind=metric.kind or kind.strip().lower())
    name, separator, equals = metric.column.partition("=")
    if not is_column(metric.column) and separator and is_column(name):
        metric = replace(metric, column=name, equals=equals.strip())
    if (table := find_metric_table(tables, metric)) is None:
        if text and is_column(text):
            metric = replace(metric, column=text, kind=kind)  # so that the error lists the kinds
            validate_options(replace(spec, metrics=(metric,)), has_events=bool(tables.events))
        if is_column(re.split("[<>!]", metric.column)[0]):
            raise InputError(
                f"A metric takes only '=', and {metric.column!r} has another comparison. Name the "
                "column alone, and give the condition as ",
                Option("where", metric.column, index),
                ".",
            )
        raise _make_unknown_column_error(tables, name if separator else metric.column)

    counts_rows = spec.table.unit and metric.per == ROW_DENOMINATOR and not table.find_column("row")
    names = {
        role: table.get_column(column_name, Option(role, metric_index=index)).name
        for role in ("column", "per", "buyers", "squares", "variance", "once_per")
        if (column_name := getattr(metric, role)) and not (role == "per" and counts_rows)
    }
    for condition in metric.where:
        table.get_column(condition.column, Option("where", metric_index=index))
    option = Option("covariates", metric_index=index)
    covariates = dict.fromkeys(
        tables.data.get_column(name, option).name for name in metric.covariates
    )
    return replace(metric, **names, covariates=tuple(covariates))  # type: ignore[arg-type]


def _make_unknown_column_error(tables: SourceTables, name: str) -> InputError:
    names = (column.name for table in (tables.data, *tables.events) for column in table.columns)
    return make_unknown_name_error("column", name, list(dict.fromkeys(names)))


def _resolve_text_metric(tables: SourceTables, spec: ExperimentSpec, index: int) -> ExperimentSpec:
    """Return `spec` in which a metric of ids or dates counts the rows that have one."""
    metric = spec.metrics[index]
    table = find_metric_table(tables, metric)
    assert table is not None
    column = table.get_column(metric.column, Option("metrics"))
    is_unit = spec.table.unit and table.find_column(spec.table.unit) == column
    if is_unit and reads_numbers(metric):
        return update_metric(
            spec, index, agg="count", kind=metric.kind or ("ratio" if metric.per else "conversion")
        )
    if not reads_numbers(metric) or holds_numbers(table, column):
        return spec

    table = filter_rows(table, spec.table, is_main=table is tables.data)
    counts = count_labels(table, table.frame, column, _MAX_CATEGORIES + 1)
    if len(counts) > 2 and all(map(_NUMBER_WITH_UNIT.fullmatch, counts)):
        raise InputError(
            f"Column {column.name!r} has {next(iter(counts))!r}, which is not a plain number. "
            "Remove the unit from its values."
        )
    is_categorical = len(counts) <= _MAX_CATEGORIES and max(counts.values(), default=0) > 1
    if is_categorical and column.type == "text":
        choices = [
            make_choice(f"{value!r} counts", "equals", format_values([value]), index)
            for value in counts
        ]
        any_value = make_choice("Any value counts", "equals", format_values(list(counts)), index)
        raise make_request(
            f"Column {column.name!r} holds labels, not numbers: {format_list(list(counts))}. "
            "Which of them is the outcome?",
            *choices,
            last=any_value if _has_nulls(table, metric) else None,
        )
    is_unique, request = max(counts.values(), default=1) == 1, get_moments_request(metric)
    if request.is_indicator or (request.is_integer and (is_unique or not spec.table.unit)):
        return update_metric(spec, index, agg="count")
    raise make_identifier_request(spec, index, example=next(iter(counts), ""))


def make_identifier_request(
    spec: ExperimentSpec, index: int, *, example: str | None = None
) -> InputError:
    """Return the request for how ids become a metric. Only those of text have an `example`."""
    metric = spec.metrics[index]
    choices = [
        make_choice("Count each user's distinct values", "agg", "distinct", index),
        make_choice("Count the rows that have a value", "agg", "count", index),
    ]
    if not metric.kind and not metric.per:
        presence = (Option("kind", "conversion", index), Option("agg", "count", index))
        choices.insert(0, Choice("Whether a user has a value", presence))
    return make_request(
        f"Column {metric.column!r} looks like ids or dates, which cannot be added up."
        + (f" It has {example[:40]!r}, which is not a number." if example else ""),
        *choices,
        last=make_choice("They are amounts; add them up", "agg", "sum", index)
        if example is None
        else None,
    )


def _has_nulls(table: InputTable, metric: Metric) -> bool:
    is_null = build_id(table, table.get_column(metric.column, Option("metrics"))).is_null()
    return bool(count_rows(table.frame.filter(is_null)))
