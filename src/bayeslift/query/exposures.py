"""From exposures to one row for each unit: its variant, its first exposure and its attributes."""

import narwhals as nw

from bayeslift.query.groups import Aggregation, Aggregations, Frame, reduce_rows
from bayeslift.query.horizon import Horizon
from bayeslift.query.plan import BEFORE_START, MULTIPLE_EXPOSURES, QueryPlan
from bayeslift.query.scan import index_covariates
from bayeslift.spec.table import SECONDS_PER_DAY

_EXTREMES = ("minimum", "maximum")
_SEGMENT_RADIX = 2.0**16  # above any segment's code; times it, a Unix time is still an exact float


def get_attributes(plan: QueryPlan) -> dict[str, tuple[str, nw.Expr]]:
    """Return what each unit should have only one of, by key: its column's name and its value."""
    table = plan.tables[0]
    attributes = {
        key: (table.roles[key].name, nw.col(key))
        for key in (*table.segment_keys, *table.filter_roles("cluster"))
    }
    for index, metric in enumerate(plan.spec.metrics):
        for key, name in index_covariates(metric).items():
            attributes[f"metric{index}_{key}"] = name, table.select_number(name)
    return attributes


def reduce_exposures(
    plan: QueryPlan, exposures: Frame, aggregations: Aggregations, horizon: Horizon | None
) -> Frame:
    """Return a row for each unit, with the further `aggregations` of its `exposures`.

    The row has `variant`, each attribute, and `KEY_varies` for each of those. With a time it has
    `cohort` and `start`, the day and the time of the first exposure.
    """
    table = plan.tables[0]
    attributes = {key: column for key, (_, column) in get_attributes(plan).items()}
    aggregations = dict(aggregations)
    for key, column in {"variant": nw.col("variant"), **attributes}.items():
        aggregations[f"{key}_minimum"] = Aggregation(column, "min")
        aggregations[f"{key}_maximum"] = Aggregation(column, "max")
    columns = {key: nw.col(f"{key}_maximum") for key in attributes}
    columns |= {key: nw.col(f"{key}_minimum") for key in table.segment_keys}
    columns |= {f"{key}_varies": _build_variation(key) for key in attributes}
    variant = nw.col("variant_minimum")

    if table.time and horizon:
        aggregations["cohort"] = Aggregation(nw.col("day"), "min")
        if horizon.has_clock:
            aggregations["start"] = Aggregation(nw.col("seconds"), "min")
        else:
            midnight = nw.col("cohort").cast(nw.Float64) * SECONDS_PER_DAY
            columns["start"] = midnight - horizon.utc_offset
        for key in table.segment_keys:  # the time leads, so that the minimum is the earliest row's
            packed = nw.col("seconds").cast(nw.Float64).floor() * _SEGMENT_RADIX + nw.col(key)
            aggregations[f"{key}_earliest"] = Aggregation(packed, "min")
            earliest = nw.col(f"{key}_earliest")
            columns[key] = (earliest - (earliest / _SEGMENT_RADIX).floor() * _SEGMENT_RADIX).cast(
                nw.Int32
            )
    variant = nw.when(_build_variation("variant")).then(MULTIPLE_EXPOSURES).otherwise(variant)
    if table.time and plan.spec.table.start is not None:
        is_earlier = nw.col("cohort") < table.time.to_day(plan.spec.table.start)
        variant = nw.when(is_earlier).then(BEFORE_START).otherwise(variant)

    units = reduce_rows(exposures, table.filter_roles("experiment", "unit"), aggregations)
    units = units.with_columns(**columns, variant=variant)
    return units.drop(*(f"{key}_{end}" for key in ("variant", *attributes) for end in _EXTREMES))


def _build_variation(key: str) -> nw.Expr:
    return nw.col(f"{key}_minimum") != nw.col(f"{key}_maximum")
