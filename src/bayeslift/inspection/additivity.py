"""Whether a metric's rows can be added up: ids, ratings and copied totals cannot."""

from collections.abc import Iterator

import narwhals as nw

from bayeslift.inspection import names
from bayeslift.inspection.choices import (
    make_choice,
    make_request,
    update_metric,
)
from bayeslift.inspection.columns import make_identifier_request
from bayeslift.inspection.profile import TableProfile
from bayeslift.inspection.structure import (
    count_distinct,
    count_labels,
    count_rows,
    determines_columns,
    list_label_columns,
    list_unused_columns,
    may_identify,
)
from bayeslift.io import Column, build_id, collect
from bayeslift.query.binding import BoundTable, get_moments_request, reads_numbers
from bayeslift.query.groups import Aggregation, Frame, count_true, reduce_rows
from bayeslift.query.values import build_row_values
from bayeslift.spec import ExperimentSpec

_MIN_EVIDENCE_COUNT = 20  # so many coincidences in a row are none
_MAX_LISTED_LABELS = 5


def resolve_identifiers(profile: TableProfile, spec: ExperimentSpec, index: int) -> ExperimentSpec:
    """Return `spec` in which a metric of numeric ids counts them, where only that makes sense."""
    metric, values = spec.metrics[index], profile.values[index]
    table, request = profile.plan.get_table(index), get_moments_request(metric)
    if metric.agg or not reads_numbers(metric) or values.is_binary or values.minimum < 0:
        return spec
    is_countable = request.is_indicator or request.is_integer or not (metric.kind or metric.per)
    if not is_countable or not may_identify(table.source, table.get_column(metric.column)):
        return spec
    is_named = names.matches_name(names.IDENTIFIER, metric.column)
    head = table.source.head[table.get_column(metric.column).key].drop_nulls()
    if not (is_named or "unit" in table.roles or head.n_unique() == len(head)):
        return spec

    rows = _select_value_rows(profile, spec, index)
    owner = table.filter_roles("unit")
    value_count, owned_count = count_distinct(rows, ["value"], ["value", *owner])
    row_count = count_rows(rows)
    is_unique = value_count == row_count
    is_owned = value_count == owned_count if owner else is_unique
    # As many measurements in this range would collide about this often.
    collision_count = value_count**2 / (2 * (values.maximum - values.minimum + 1))
    is_identifier = is_owned and collision_count >= _MIN_EVIDENCE_COUNT
    if request.is_indicator:
        is_marker = is_identifier or (is_named and values.nonzero_count == values.known_count)
        return update_metric(spec, index, agg="count") if is_marker else spec
    if request.is_integer and is_unique and (is_identifier or is_named):
        return update_metric(spec, index, agg="count")
    is_doubtful = is_owned and (
        is_named or (request.is_integer and value_count >= _MIN_EVIDENCE_COUNT)
    )
    if is_identifier or is_doubtful or (is_named and not metric.kind):
        raise make_identifier_request(spec, index)
    return spec


def check_additivity(profile: TableProfile, spec: ExperimentSpec, index: int) -> None:
    """Request clarification unless it is plain that the rows of a unit add up."""
    plan, metric = profile.plan, spec.metrics[index]
    stated, table = plan.spec.metrics[index], plan.get_table(index)
    request = get_moments_request(metric)
    has_moments = plan.has_moments(index)
    if "unit" not in table.roles or stated.agg or not (reads_numbers(metric) and has_moments):
        return
    if not (metric.per or metric.once_per or request.is_indicator):
        _check_copied_totals(profile, spec, index)
    is_additive = request.is_indicator or request.is_additive or metric.per or metric.agg
    if is_additive or metric.once_per or names.join_words(metric.column) in names.REVENUE_NAMES:
        return
    rows = _select_value_rows(profile, spec, index, keeps_zeros=True)
    evidence = f"A user can have no row or several rows of {metric.column!r}"
    if not plan.reads_events(index):
        row_count = count_rows(rows)
        (unit_count,) = count_distinct(rows, table.filter_roles("experiment", "unit"))
        if row_count == unit_count:
            return
        evidence = f"Users have {row_count / unit_count:.3g} rows of {metric.column!r} on average"
    raise make_request(
        f"{evidence}. How do they become one value?",
        make_choice("Their sum, as for money or clicks; 0 without a row", "agg", "sum", index),
        make_choice("Their mean, as for a rating or a latency", "agg", "mean", index),
        make_choice("The highest, as for a level reached", "agg", "max", index),
    )


def _select_value_rows(
    profile: TableProfile, spec: ExperimentSpec, index: int, *, keeps_zeros: bool = False
) -> Frame:
    table = profile.plan.get_table(index)
    value = build_row_values(table, spec.metrics[index], spec.table)["value"]
    rows = profile.sample_units(table).with_columns(value=value).drop_nulls("value")
    return rows if keeps_zeros else rows.filter(nw.col("value") != 0)


def _check_copied_totals(profile: TableProfile, spec: ExperimentSpec, index: int) -> None:
    """Request clarification if a join has copied a user's or an order's total onto its rows."""
    table, name = profile.plan.get_table(index), spec.metrics[index].column
    rows = _select_value_rows(profile, spec, index)
    unit_keys = table.filter_roles("experiment", "unit")
    as_sum = make_choice("Each row is a separate amount; add them up", "agg", "sum", index)
    if _has_copies(rows, unit_keys):
        raise make_request(
            f"All rows of a user have the same {name!r}, as if a join had copied a total.",
            make_choice("It is the user's total; count it once", "agg", "max", index),
            as_sum,
        )
    for column in list_unused_columns(table.source, spec):
        if not may_identify(table.source, column):
            continue
        keyed = rows.with_columns(key=build_id(table.source, column)).drop_nulls("key")
        # An order belongs to one user, unlike a product, whose rows also have one price.
        if _has_copies(keyed, [*unit_keys, "key"]) and determines_columns(keyed, ["key"], ["unit"]):
            raise make_request(
                f"All rows of one {column.name!r} have the same {name!r}, as if a join had "
                "copied a total.",
                make_choice(
                    f"Count it once for each {column.name!r}", "once_per", column.name, index
                ),
                as_sum,
            )


def _has_copies(rows: Frame, keys: list[str]) -> bool:
    extremes = {end: Aggregation(nw.col("value"), end) for end in ("min", "max")}
    groups = reduce_rows(rows, keys, extremes).filter(nw.col("row_count") > 1)
    by_value = reduce_rows(groups, ["max"], {"copies": count_true(nw.col("min") == nw.col("max"))})
    summary = by_value.select(
        nw.col("row_count", "copies").sum(), largest=nw.col("row_count").max()
    )
    group_count, copy_count, largest_count = (
        float(count or 0) for count in collect(summary).row(0)
    )
    # Rows agree by chance where one amount is far commoner than all the others together.
    is_varied = group_count - largest_count >= max(_MIN_EVIDENCE_COUNT, group_count / 5)
    return is_varied and copy_count > 0.95 * group_count


def iterate_summed_labels(profile: TableProfile, spec: ExperimentSpec, index: int) -> Iterator[str]:
    """Yield a description of each label column across whose values metric `index` is summed."""
    table = profile.plan.get_table(index)
    rows = _select_value_rows(profile, spec, index)
    dates = {table.time_name, *profile.date_columns}
    for column in list_label_columns(table.source, spec):
        if column.name not in dates and column.type in ("text", "boolean"):
            labels = sorted(count_labels(table.source, rows, column, _MAX_LISTED_LABELS + 1))
            if len(labels) > _MAX_LISTED_LABELS:
                yield repr(column.name)
            elif len(labels) > 1 and not _follows_variant(table, rows, column):
                yield f"{column.name!r} ({', '.join(labels)})"


def _follows_variant(table: BoundTable, rows: Frame, column: Column) -> bool:
    """Return whether each variant has one value of `column`, so that no sum crosses its values."""
    return "variant" in table.roles and determines_columns(rows, ["variant"], [column.key])
