"""Rows of totals that count the same visitors twice, or that split them by their outcome."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import narwhals as nw
import polars as pl

from bayeslift.errors import InputError
from bayeslift.formatting import format_count
from bayeslift.inspection.choices import (
    make_choice,
    make_duplicates_request,
    make_filter_choices,
    make_request,
    update_metric,
    update_table,
)
from bayeslift.inspection.structure import (
    list_label_columns,
    list_role_columns,
    list_unused_columns,
    may_identify,
)
from bayeslift.io import Column, InputTable, collect, holds_numbers, normalize_labels, parse_numbers
from bayeslift.query.binding import reads_numbers
from bayeslift.query.groups import sum_column
from bayeslift.spec import ExperimentSpec
from bayeslift.spec.conditions import Condition

_MIN_DISTINCT_COUNTS = 4  # equal counts suggest a copy only if they differ between days
_MIN_CROSSTAB_VISITORS = 20
# A total of unique visitors is less than the sum of its parts, so only its label can reveal it.
_TOTAL_LABEL = re.compile(r"\(?all\)?|(grand |sub)?totals?\b.*", re.IGNORECASE)
_MIN_UNIQUE_FRACTION = 0.8


class _Totals(NamedTuple):
    """The distinct rows of a table of totals, with `row_count` and with text for every label."""

    rows: pl.DataFrame
    roles: list[Column]
    labels: list[Column]
    numbers: list[Column]  # integers that may be labels, such as an hour
    count_keys: list[str]  # the additive columns, with the denominator first

    def sum_counts(self, keys: Sequence[str]) -> pl.DataFrame:
        return self.rows.group_by(keys).agg((pl.col(self.count_keys) * pl.col("row_count")).sum())

    def list_keys(self, columns: Sequence[Column], excluded: Column | None = None) -> list[str]:
        return ["all_rows", *(column.key for column in columns if column != excluded)]


def resolve_overlaps(table: InputTable, spec: ExperimentSpec) -> tuple[ExperimentSpec, list[str]]:
    """Return `spec` with conditions that exclude the subtotals of `table`, and a note on each.

    Raises:
        ClarificationRequest: If rows repeat their visitors, or may be a contingency table.
    """
    if spec.table.independent_rows:
        return spec, []
    _check_outcomes_are_exclusive(table, spec)
    totals, notes = _collect_totals(table, spec), []
    excluded_names = (spec.table.experiment, spec.table.time if spec.table.cumulative else None)
    columns = [
        c for c in (*totals.roles, *totals.labels, *totals.numbers) if c.name not in excluded_names
    ]
    while subtotal := next(_iterate_subtotals(totals, columns), None):
        column, label = subtotal
        is_subtotal = pl.col(column.key) == label
        row_count = sum_column(totals.rows.filter(is_subtotal), "row_count")
        notes.append(f"{format_count(row_count, 'subtotal row')} in {column.name!r} left out.")
        totals = totals._replace(rows=totals.rows.remove(is_subtotal))
        spec = update_table(spec, where=(*spec.table.where, Condition(column.name, "!=", (label,))))
    if not spec.table.cumulative:
        _check_repeated_rows(totals, spec)
        spec = _resolve_crosstab(table, totals, spec)
    return spec, notes


def _check_outcomes_are_exclusive(table: InputTable, spec: ExperimentSpec) -> None:
    """Refuse to add up the visitors of several labels, unless those are yes and no."""
    for metric in spec.metrics:
        column = table.find_column(metric.column)
        if column and metric.equals is not None and not holds_numbers(table, column):
            raise InputError(
                f"In totals, {metric.label!r} divides by the visitors of all values of "
                f"{column.name!r}, so each visitor must have exactly one. If a visitor can have "
                "several, as with events, give each value its own column.",
                choices=[make_choice("Each visitor has one", "independent_rows", True)],
            )


def _collect_totals(table: InputTable, spec: ExperimentSpec) -> _Totals:
    names = [spec.table.visitors]
    for metric in spec.metrics:
        is_additive = reads_numbers(metric) and not metric.variance
        names += [metric.per, metric.buyers, metric.column if is_additive else None]
    counts = list(dict.fromkeys(filter(None, (table.find_column(name) for name in names if name))))
    roles, labels = list_role_columns(table, spec), list_label_columns(table, spec)
    labels += filter(None, (table.find_column(m.column) for m in spec.metrics if m.equals))
    labels = [column for column in dict.fromkeys(labels) if column not in (*roles, *counts)]
    head = table.head
    numbers = [
        column
        for column in list_unused_columns(table, spec)
        if column not in labels
        and may_identify(table, column)
        and head[column.key].n_unique() <= 0.6 * len(head)
    ]
    label_keys = [column.key for column in (*roles, *labels, *numbers) if column not in counts]
    count_keys = [column.key for column in counts]
    frame = parse_numbers(table, counts, spec.table).frame
    rows = collect(frame.group_by(*label_keys, *count_keys).agg(row_count=nw.len()))
    rows = rows.with_columns(
        *(normalize_labels(rows[key]).fill_null("").alias(key) for key in label_keys),
        pl.col(count_keys).cast(pl.Float64),
        all_rows=True,
    )
    return _Totals(
        rows, [column for column in roles if column not in counts], labels, numbers, count_keys
    )


def _iterate_subtotals(totals: _Totals, columns: Sequence[Column]) -> Iterator[tuple[Column, str]]:
    """Yield each label whose rows are the sum of those with two or more other labels."""
    counts, denominator = pl.col(totals.count_keys), pl.col(totals.count_keys[0])
    for column in columns:
        labels = totals.rows[column.key].unique()
        if len(labels) < 3:
            continue
        keys = totals.list_keys(totals.roles, excluded=column)
        others = counts.sum().over(keys) - counts
        # The blank label of a ROLLUP holds the sum once for each level above it.
        multiple = (
            (denominator / (denominator.sum().over(keys) - denominator))
            .round()
            .clip(1, len(columns))
        )
        is_exact = pl.all_horizontal((counts - multiple * others).abs() <= 1e-6 * others.abs())
        if column == totals.roles[0]:  # a 50/25/25 split in round numbers is not a subtotal
            is_exact &= (multiple == 1) & (pl.struct(totals.count_keys).n_unique().over(keys) > 2)
        yield from ((column, label) for label in _find_labels(totals, column, keys, is_exact))

        if total_labels := set(filter(_TOTAL_LABEL.fullmatch, labels)):
            keys = totals.list_keys([*totals.roles, *totals.labels], excluded=column)
            others = counts.sum().over(keys) - counts
            is_near = pl.all_horizontal(
                (counts >= _MIN_UNIQUE_FRACTION * others) & (counts <= others)
            )
            matches = _find_labels(totals, column, keys, is_near)
            yield from ((column, label) for label in matches if label in total_labels)


def _find_labels(totals: _Totals, column: Column, keys: list[str], is_sum: pl.Expr) -> list[str]:
    """Return the labels whose sums meet `is_sum` in most groups of `keys` in which they occur."""
    is_sum &= (pl.len().over(keys) > 2) & (pl.col(totals.count_keys[0]) > 0)
    sums = totals.sum_counts([*keys, column.key]).with_columns(is_sum=is_sum)
    fractions = sums.group_by(column.key).agg(pl.col("is_sum").mean())
    return sorted(fractions.filter(pl.col("is_sum") > 0.5)[column.key])


def _check_repeated_rows(totals: _Totals, spec: ExperimentSpec) -> None:
    rows, denominator = totals.rows, totals.count_keys[0]
    copies = rows.filter(pl.col("row_count") > 1, pl.col(denominator) > 0)
    has_keys = len(totals.roles) + len(totals.labels) > 1
    if spec.table.duplicates is None and has_keys and len(copies) > len(rows) / 10:
        is_varied = copies.n_unique(totals.count_keys) >= _MIN_DISTINCT_COUNTS
        keys = totals.list_keys([*totals.roles, *totals.labels])
        if is_varied and not rows.select(keys).is_duplicated().any():
            raise make_duplicates_request(
                sum_column(copies, "row_count") - len(copies), "day and variant"
            )
    for column in totals.labels:
        labels = rows[column.key].unique().sort().to_list()
        if len(labels) > 1 and _repeats_visitors(totals, column):
            raise make_request(
                f"Each value of {column.name!r} has the same number of visitors, as if the same "
                "visitors were repeated for each.",
                *make_filter_choices(column.name, labels),
                last=make_choice("They are different visitors", "independent_rows", True),
            )


def _repeats_visitors(totals: _Totals, column: Column) -> bool:
    """Return whether the labels of `column` have equal visitors on many days, or equal totals."""
    searches = [
        ([*totals.roles, *totals.labels], totals.count_keys[:1], _MIN_DISTINCT_COUNTS),
        *([(totals.roles, totals.count_keys, 2)] if len(totals.count_keys) > 1 else []),
    ]
    for partition_columns, count_keys, min_distinct_count in searches:
        keys = totals.list_keys(partition_columns, excluded=column)
        groups = totals.sum_counts([*keys, column.key]).group_by(keys)
        summary = groups.agg(
            pl.col(count_keys).max(), size=pl.len(), distinct=pl.struct(count_keys).n_unique()
        )
        repeated = summary.filter(pl.col("size") > 1)
        is_common = len(repeated) > len(summary) / 10 and (repeated["distinct"] == 1).all()
        if is_common and repeated.n_unique(count_keys) >= min_distinct_count:
            return True
    return False


def _resolve_crosstab(table: InputTable, totals: _Totals, spec: ExperimentSpec) -> ExperimentSpec:
    """Return `spec` in which 1 means that all of a row's visitors converted, if it does."""
    columns = {
        i: table.find_column(m.column) for i, m in enumerate(spec.metrics) if reads_numbers(m)
    }
    keys = {
        i: column.key for i, column in columns.items() if column and column.key in totals.count_keys
    }
    rows, labels = totals.rows, totals.list_keys([*totals.roles, *totals.labels])
    is_binary = keys and all(
        set(rows[key].drop_nulls().unique()) == {0, 1} for key in keys.values()
    )
    if not (spec.table.visitors and is_binary and rows.select(labels).is_duplicated().any()):
        return spec
    is_balanced = rows.select(
        pl.all_horizontal(pl.col(*set(keys.values())).mean().is_between(0.3, 0.7))
    ).item()
    if (
        not is_balanced
        or rows.select(pl.col(totals.count_keys[0]).mean()).item() < _MIN_CROSSTAB_VISITORS
    ):
        return spec
    if rows.select(*labels, *set(keys.values())).is_duplicated().any():
        index = min(keys)
        raise make_request(
            f"Column {spec.metrics[index].column!r} is 0 or 1 in rows of many visitors.",
            make_choice("1 means that all of the row's visitors converted", "equals", "1", index),
            make_choice("It is the number of conversions", "independent_rows", True),
        )
    for index in keys:
        spec = update_metric(spec, index, equals="1", name=spec.metrics[index].label)
    return spec
