"""Columns that repeat: duplicates, and users, clusters and experiments that the spec omits."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import narwhals as nw
import numpy as np
import polars as pl

from bayeslift.errors import InputError, format_list
from bayeslift.formatting import format_amount
from bayeslift.inspection import names
from bayeslift.inspection.choices import (
    make_choice,
    make_duplicates_request,
    make_filter_choices,
    make_request,
)
from bayeslift.inspection.duplicates import MIN_DUPLICATES
from bayeslift.inspection.profile import SAMPLE_ROW_COUNT, TableProfile
from bayeslift.inspection.structure import (
    count_distinct,
    count_labels,
    determines_columns,
    is_constant,
    list_unused_columns,
    may_identify,
)
from bayeslift.inspection.times import find_date_columns
from bayeslift.io import (
    HEAD_ROW_COUNT,
    Column,
    build_id,
    collect_all,
    holds_numbers,
    sample_by_hash,
)
from bayeslift.query.binding import BoundTable
from bayeslift.query.groups import Frame, sum_column
from bayeslift.query.orders_plan import build_orders_plan
from bayeslift.query.plan import QueryPlan
from bayeslift.spec import ExperimentSpec

_MIN_SURPRISE = 12.0  # -log of the probability of the pure values under independent assignment
_MIN_KEY_VALUES = 20  # a column with fewer distinct values does not identify rows
_MIN_SAMPLED_VALUES = 200
_MAX_COUNTED_SIZE = 1_000  # a value with more rows is as improbably pure as one with this many
_MAX_ROWS_PER_NAMED_USER = 20  # with more, a column named "customer" holds a category


class _Repetition(NamedTuple):
    """How the values of a column repeat, in a sample of its values or of the units.

    A value is pure if all its rows, or all its units, are in one variant.
    """

    column: Column
    sample: Frame
    value_count: int
    member_count: int
    repeated_count: int
    mixed_count: int
    is_tied_to_variants: bool


def check_experiments(profile: TableProfile, spec: ExperimentSpec) -> None:
    """Request clarification if a column that is named like an experiment has several values."""
    table = profile.plan.tables[0]
    for column in () if spec.table.experiment else list_unused_columns(table.source, spec):
        if not names.matches_name(names.EXPERIMENT, column.name):
            continue
        rows = profile.plan.select_labelled_rows()
        rows = rows.filter(~build_id(table.source, column).is_null())
        value_count, cell_count = count_distinct(rows, [column.key], [column.key, "variant"])
        if 1 < value_count < cell_count:
            labels = list(count_labels(table.source, rows, column, 20))
            raise make_request(
                f"Column {column.name!r} names several experiments: {format_list(labels)}.",
                make_choice("Analyse each experiment", "experiment", column.name),
                *make_filter_choices(column.name, labels),
                last=make_choice("They are one experiment", "ignore", column.name),
            )


def check_randomisation_unit(profile: TableProfile, spec: ExperimentSpec) -> None:
    """Request clarification if rows are duplicates, or share a user or a cluster."""
    plan = profile.plan
    if spec.table.independent_rows or spec.table.cluster:
        return
    if not plan.has_totals:
        _check_repetitions(profile, spec)
    elif len(plan.tables) == 1:
        _check_clusters_of_totals(profile, spec)
    elif not spec.table.unit:  # beside totals of visitors, each order is taken for one buyer
        for table, scan in zip(plan.tables[1:], plan.scans[1:], strict=True):
            date_columns = tuple(find_date_columns(table.source, spec))
            _check_repetitions(
                TableProfile(build_orders_plan(plan, table, scan), date_columns), spec
            )


def _check_repetitions(profile: TableProfile, spec: ExperimentSpec) -> None:
    plan = profile.plan
    repetitions = sorted(
        _iterate_repetitions(profile, spec), key=lambda repetition: -repetition.value_count
    )
    for repetition in repetitions:
        if spec.table.duplicates is None and not spec.table.unit:
            _check_duplicate_rows(plan.tables[0], repetition)
    for repetition in repetitions:
        if repetition.is_tied_to_variants or _is_named_user(repetition, spec):
            raise _make_unit_request(repetition, spec)


def _check_clusters_of_totals(profile: TableProfile, spec: ExperimentSpec) -> None:
    """Request clarification if each variant has the totals of several stores or regions."""
    table, groups = profile.plan.tables[0], profile.plan.scans[0].groups
    day_count = groups["day"].n_unique() if table.time else 1
    for repetition in _iterate_repetitions(profile, spec):
        rows_per_value = repetition.member_count / max(repetition.value_count, 1)
        # A cluster has a row on most days, unlike a row's id, or a count that repeats by chance.
        is_regular = rows_per_value >= 0.6 * day_count and not repetition.mixed_count
        is_label = not holds_numbers(table.source, repetition.column)
        if repetition.is_tied_to_variants and is_regular and (is_label or rows_per_value >= 3):
            name = repetition.column.name
            raise make_request(
                f"Each value of {name!r} occurs in one variant only. If those were randomised, "
                "their visitors are not independent.",
                make_choice("They are clusters, such as stores", "cluster", name),
                make_choice("The visitors were randomised", "ignore", name),
            )


def _iterate_repetitions(profile: TableProfile, spec: ExperimentSpec) -> Iterator[_Repetition]:
    plan, table = profile.plan, profile.plan.tables[0]
    columns = [
        column
        for column in list_unused_columns(table.source, spec)
        if column.name not in profile.date_columns and may_identify(table.source, column)
    ]
    if not (columns := _remove_implausible_columns(plan, columns)):
        return
    samples = [_sample_column(profile, column) for column in columns]
    summaries = collect_all(
        [_summarize_values(plan, s, c) for s, c in zip(samples, columns, strict=True)]
    )
    shares = _compute_variant_shares(plan)
    for column, sample, summary in zip(columns, samples, summaries, strict=True):
        summary = plan.encode_groups(summary, "experiment").drop_nulls(
            table.filter_roles("experiment")
        )
        repeated = summary.filter(pl.col("size") > 1)
        yield _Repetition(
            column,
            sample,
            value_count=int(sum_column(summary, "value_count")),
            member_count=int(sum_column(summary, "member_count")),
            repeated_count=int(sum_column(repeated, "value_count")),
            mixed_count=int(sum_column(repeated.filter(pl.col("variant") < 0), "value_count")),
            is_tied_to_variants=_is_tied_to_variants(repeated, shares),
        )


def _remove_implausible_columns(plan: QueryPlan, columns: list[Column]) -> list[Column]:
    """Return `columns` without those that the first rows rule out, which saves their queries."""
    table, variant_key = plan.tables[0].source, plan.tables[0].roles["variant"].key
    if not columns:
        return []
    spellings = table.head[variant_key].unique()
    codes = plan.encodings["variant"].encode_series(spellings)
    variant = pl.col(variant_key).replace_strict(spellings, codes)
    head = table.head.lazy().with_columns(variant=variant).drop_nulls("variant")
    is_repeated, is_mixed = pl.col("len") > 1, pl.col("first") != pl.col("last")
    summaries = pl.collect_all(
        head.drop_nulls(column.key)
        .group_by(column.key)
        .agg(pl.len(), first=pl.min("variant"), last=pl.max("variant"))
        .select(repeated=is_repeated.sum(), mixed=is_mixed.sum())
        for column in columns
    )

    def is_plausible(column: Column, repeated_count: int, mixed_count: int) -> bool:
        is_exact = len(table.head) < HEAD_ROW_COUNT and column.type == "integer"
        if is_exact and not (repeated_count or plan.has_totals):
            return False
        if plan.spec.table.experiment or names.matches_name(names.USER_ID, column.name):
            return True
        is_category = repeated_count > 1 and mixed_count >= 0.75 * repeated_count
        return not (is_category or is_constant(table, column))

    return [
        column
        for column, summary in zip(columns, summaries, strict=True)
        if is_plausible(column, *summary.row(0))
    ]


def _sample_column(profile: TableProfile, column: Column) -> Frame:
    """Return all rows of some values of `column`. The first rows only bound the sample's size."""
    table = profile.plan.tables[0]
    if "unit" in table.roles:
        return profile.sample_units(table)
    fraction = max(
        SAMPLE_ROW_COUNT / sum_column(profile.plan.scans[0].groups, "row_count"),
        _MIN_SAMPLED_VALUES / max(table.source.head[column.key].n_unique(), 1),
    )
    return table.frame if fraction > 0.5 else sample_by_hash(table.source, column, fraction)


def _summarize_values(plan: QueryPlan, rows: Frame, column: Column) -> Frame:
    """Return the number of values of each size and variant, where -1 means several variants."""
    table = plan.tables[0]
    experiment, member = table.filter_roles("experiment"), table.filter_roles("unit")
    flags = ["is_exposure"] if plan.spec.table.exposure else []
    members = rows.group_by(*experiment, column.key, "variant", *member, *flags).agg(size=nw.len())
    members = (members.filter(*flags) if flags else members).with_columns(
        variant=plan.encodings["variant"].encode_column("variant"),
        value=build_id(table.source, column),
    )
    members = members.drop_nulls(["variant", "value"])
    if member:  # rows of one user share its variant, and are no further evidence
        members = members.select(*experiment, "value", "variant", *member).unique()
    values = members.group_by(*experiment, "value").agg(
        member_count=nw.len() if member else nw.col("size").sum(),
        variant=nw.col("variant").min(),
        last_variant=nw.col("variant").max(),
    )
    size = nw.col("member_count") * (_MAX_COUNTED_SIZE if plan.has_totals else 1)
    values = values.with_columns(
        size=size.clip(upper_bound=_MAX_COUNTED_SIZE),
        variant=nw.when(nw.col("variant") == nw.col("last_variant")).then("variant").otherwise(-1),
    )
    return values.group_by(*experiment, "size", "variant").agg(
        nw.col("member_count").sum(), value_count=nw.len()
    )


def _compute_variant_shares(plan: QueryPlan) -> dict[int, np.ndarray]:
    groups = plan.scans[0].labelled_groups
    experiment = pl.col("experiment") if "experiment" in groups.columns else pl.lit(0)
    counts = groups.group_by("variant", experiment=experiment).agg(pl.col("row_count").sum())
    by_experiment = counts.group_by("experiment").agg(
        pl.col("row_count") / pl.col("row_count").sum()
    )
    return {code: np.array(shares) for code, shares in by_experiment.iter_rows()}


def _is_tied_to_variants(repeated: pl.DataFrame, shares: dict[int, np.ndarray]) -> bool:
    """Return whether far more values are pure than independent assignment would make."""
    pure = repeated.filter(pl.col("variant") >= 0)
    cells = [name for name in ("experiment", "variant") if name in pure.columns]
    values_per_variant = pure.group_by(cells).agg(pl.col("value_count").sum())
    if (values_per_variant["value_count"] > 1).sum() < 2:  # one value for a variant is its label
        return False
    surprise = expected_mixed_count = 0.0
    for row in repeated.iter_rows(named=True):
        pure_probability = (shares[row.get("experiment", 0)] ** float(row["size"])).sum()
        expected_mixed_count += row["value_count"] * (1 - pure_probability)
        if row["variant"] >= 0:
            surprise -= row["value_count"] * math.log(max(pure_probability, 1e-300))
    total, pure_count = sum_column(repeated, "value_count"), sum_column(pure, "value_count")
    log_subset_count = (
        math.lgamma(total + 1) - math.lgamma(pure_count + 1) - math.lgamma(total - pure_count + 1)
    )
    return (
        total - pure_count < expected_mixed_count / 2
        and surprise - log_subset_count > _MIN_SURPRISE
    )


def _is_named_user(repetition: _Repetition, spec: ExperimentSpec) -> bool:
    name = repetition.column.name
    is_fine = repetition.member_count <= _MAX_ROWS_PER_NAMED_USER * repetition.value_count
    is_id = is_fine or (names.join_words(name).endswith("id") and repetition.value_count > 1)
    return (
        not spec.table.unit
        and repetition.repeated_count > 0
        and is_id
        and names.matches_name(names.USER_ID, name)
    )


def _make_unit_request(repetition: _Repetition, spec: ExperimentSpec) -> InputError:
    name = repetition.column.name
    members = "users" if spec.table.unit else "rows"
    size = repetition.member_count / repetition.value_count
    evidence = f"Values of {name!r} repeat, with {format_amount(size)} {members} each on average"
    choices = []
    if not spec.table.unit:
        choices.append(make_choice("It is the user; combine each user's rows", "unit", name))
    if repetition.is_tied_to_variants:
        pure_fraction = 1 - repetition.mixed_count / repetition.repeated_count
        evidence += f", and {pure_fraction:.0%} of those that repeat occur in one variant only"
    if repetition.is_tied_to_variants and not spec.table.visitors:
        cluster = make_choice(
            "It is a cluster, such as a store, that was randomised", "cluster", name
        )
        choices.insert(0 if size > _MAX_ROWS_PER_NAMED_USER else len(choices), cluster)
    return make_request(
        f"{evidence}. Were they randomised together? If so, they are not independent.",
        *choices,
        last=make_choice("It is neither a user nor a cluster", "ignore", name),
    )


def _check_duplicate_rows(table: BoundTable, repetition: _Repetition) -> None:
    duplicate_count = repetition.member_count - repetition.value_count
    is_named = names.matches_name(names.USER_ID, repetition.column.name)
    is_key = (
        repetition.value_count >= max(_MIN_KEY_VALUES, repetition.member_count / 4)
        and not repetition.mixed_count
    )
    if is_key and duplicate_count >= (1 if is_named else MIN_DUPLICATES):
        rows = repetition.sample.filter(~build_id(table.source, repetition.column).is_null())
        if determines_columns(rows, [repetition.column.key], table.source.keys):
            raise make_duplicates_request(duplicate_count, repr(repetition.column.name))
