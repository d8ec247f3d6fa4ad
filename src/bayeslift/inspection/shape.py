"""Whether each row is a user or a total, where the spec leaves that open."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import narwhals as nw

from bayeslift.errors import Choice, InputError
from bayeslift.inspection import names
from bayeslift.inspection.choices import make_choice, make_request
from bayeslift.inspection.overlaps import resolve_overlaps
from bayeslift.inspection.structure import (
    count_distinct,
    count_rows,
    list_count_columns,
    list_label_columns,
    list_role_columns,
    list_unused_columns,
)
from bayeslift.io import HEAD_ROW_COUNT, Frame, InputTable, SourceTables, sample_by_hash
from bayeslift.messages import Message, Option
from bayeslift.query.binding import describes_totals, filter_rows
from bayeslift.query.groups import cache_frame, drop_null_keys
from bayeslift.spec import ExperimentSpec

_SAMPLE_ROW_COUNT = 20_000
_MIN_SHARED_GROUPS = 7  # so many days with one row for each variant are no coincidence


def resolve_shape(tables: SourceTables, spec: ExperimentSpec) -> tuple[ExperimentSpec, list[str]]:
    """Return `spec` such that `describes_totals` is right, and notes on any excluded subtotals."""
    table = filter_rows(tables.data, spec.table, is_main=True)
    is_open = not (spec.table.unit or spec.table.visitors or spec.table.cumulative)
    if is_open and any(metric.per for metric in spec.metrics):
        spec = _resolve_denominators(table, spec)
    elif is_open and not spec.table.independent_rows:
        _check_rows_are_users(table, spec)
    return resolve_overlaps(table, spec) if describes_totals(spec) else (spec, [])


def _resolve_denominators(table: InputTable, spec: ExperimentSpec) -> ExperimentSpec:
    """Taking users for totals overstates the evidence, so rows are users unless shown not to be."""
    indices = [index for index, metric in enumerate(spec.metrics) if metric.per]
    if describes_totals(spec):
        unused_names = (column.name for column in list_unused_columns(table, spec))
        name = next(
            (name for name in unused_names if names.matches_name(names.USER_ID, name)), None
        )
        if name and not spec.table.independent_rows:
            ratios = tuple(Option("kind", "ratio", index) for index in indices)
            raise make_request(
                f"Column {name!r} suggests that each row is a user, whose "
                f"{spec.metrics[indices[0]].per!r} are not independent trials.",
                Choice("Each row is a user", ratios),
                make_choice("Each row is a total of independent trials", "independent_rows", True),
            )
        return spec
    if any(spec.metrics[index].kind for index in indices) or not _count_shared_groups(table, spec):
        return spec
    # The kind is that which the options imply in totals; stating it marks the rows as totals.
    metrics = [
        replace(metric, kind="revenue" if metric.buyers else "conversion") if metric.per else metric
        for metric in spec.metrics
    ]
    return replace(spec, metrics=tuple(metrics))


def _check_rows_are_users(table: InputTable, spec: ExperimentSpec) -> None:
    group_count = _count_shared_groups(table, spec, splits_outcomes=True)
    named = [
        c
        for c in list_unused_columns(table, spec)
        if names.matches_name(names.VISITOR_COUNT, c.name)
    ]
    if not (group_count or named):
        return
    candidates = list_count_columns(table, spec, minimum=spec.metrics[0].column)
    candidates = [column for column in candidates if group_count or column in named]
    as_users = make_choice("Each row is one user", "independent_rows", True)
    evidence = "Each variant has one row for each day or group"
    if candidates:
        raise make_request(
            f"{evidence if group_count else f'There is a column {candidates[0].name!r}'}, so the "
            "rows look like totals. Which column counts their visitors?",
            *(make_choice(f"{c.name!r} counts visitors", "visitors", c.name) for c in candidates),
            last=as_users,
        )
    if group_count >= _MIN_SHARED_GROUPS and _count_shared_groups(table, spec):
        raise InputError(
            Message(f"{evidence}, so the rows look like totals. Name the column that counts "),
            "their visitors with ",
            Option("visitors"),
            ".",
            choices=[as_users],
        )


def _count_shared_groups(
    table: InputTable, spec: ExperimentSpec, *, splits_outcomes: bool = False
) -> int:
    """Return the number of days or other groups, if each variant has one row in each; else 0.

    With `splits_outcomes`, a group may have a row for each outcome, as in a contingency table.
    """
    variant, *roles = (column.key for column in list_role_columns(table, spec))
    head, labels = table.head, [column.key for column in list_label_columns(table, spec)]
    columns = filter(None, (table.find_column(metric.column) for metric in spec.metrics))
    outcomes = [c.key for c in columns if splits_outcomes and head[c.key].n_unique() == 2]
    labelled_rows = drop_null_keys(head, variant)
    first_rows = labelled_rows.head(1_000)  # these usually suffice

    def has_repeated_cell(keys: Sequence[str]) -> bool:
        cell_keys = list(dict.fromkeys([variant, *keys]))
        return any(rows.n_unique(cell_keys) < len(rows) for rows in (first_rows, labelled_rows))

    if has_repeated_cell([*roles, *labels, *outcomes]):  # then every coarser cell repeats too
        return 0
    labels = [key for key in labels if head.n_unique([variant, key]) > head[variant].n_unique()]
    table = table.with_frame(table.frame.filter(~nw.col(variant).is_null()))
    columns_by_key = {column.key: column for column in table.columns}

    @functools.cache
    def sample_groups(key: str) -> Frame:
        fraction = _SAMPLE_ROW_COUNT / max(count_rows(table.frame), 1)
        return cache_frame(sample_by_hash(table, columns_by_key[key], fraction))

    for keys in _iterate_key_sets(roles, labels, outcomes):
        if has_repeated_cell(keys):
            continue
        if keys and len(head) == HEAD_ROW_COUNT:  # a sample rules out timestamps, at less cost
            sample = sample_groups(max(keys, key=lambda key: first_rows[key].n_unique()))
            if count_rows(sample) > 1_000 and not _count_groups_of_totals(
                sample, variant, keys, 1.25
            ):
                continue
        if group_count := _count_groups_of_totals(table.frame, variant, keys, 1.5):
            return group_count
    return 0


def _count_groups_of_totals(
    frame: Frame, variant: str, keys: Sequence[str], min_ratio: float
) -> int:
    """Return the number of groups, if each has at most one row of a variant and they are shared.

    Variants share their days and segments, unlike the ids and times of their users.
    """
    row_count = count_rows(frame)
    cell_count, group_count = count_distinct(frame, [variant, *keys], keys)
    return group_count if cell_count == row_count > min_ratio * group_count else 0


def _iterate_key_sets(
    roles: list[str], labels: list[str], outcomes: list[str]
) -> Iterator[Sequence[str]]:
    key_sets = [(), *((label,) for label in labels), tuple(labels)]
    key_sets += [(*keys, *outcomes) for keys in key_sets]
    yield from dict.fromkeys(tuple(dict.fromkeys((*roles, *keys))) for keys in key_sets)
