"""Events that were exported twice."""

from bayeslift.inspection.choices import make_duplicates_request
from bayeslift.inspection.profile import TableProfile
from bayeslift.inspection.structure import count_distinct, count_rows, may_identify
from bayeslift.query.binding import BoundTable, get_moments_request
from bayeslift.spec import ExperimentSpec

MIN_DUPLICATES = 5  # fewer can be values that collide by chance


def check_duplicate_events(profile: TableProfile, spec: ExperimentSpec) -> None:
    """Request clarification if duplicate rows would change the value of a unit."""
    if spec.table.unit and spec.table.duplicates is None:
        for table in profile.plan.tables:
            if any(_counts_every_row(spec, index) for index in table.metric_indices):
                _check_table(profile, spec, table)


def _counts_every_row(spec: ExperimentSpec, index: int) -> bool:
    metric = spec.metrics[index]
    is_idempotent = metric.agg in ("distinct", "min", "max", "first", "last") or metric.once_per
    return not (is_idempotent or get_moments_request(metric).is_indicator)


def _check_table(profile: TableProfile, spec: ExperimentSpec, table: BoundTable) -> None:
    rows, keys = profile.sample_units(table), table.source.keys
    row_count, (distinct_count,) = count_rows(rows), count_distinct(rows, keys)
    if row_count - distinct_count < max(MIN_DUPLICATES, row_count / 1_000) or len(keys) < 2:
        return
    unit = table.roles["unit"]
    candidates = {repr(unit.name): [unit.key]}
    for column in table.source.columns:
        if may_identify(table.source, column) and distinct_count >= 20:
            candidates[repr(column.name)] = [*table.filter_roles("experiment"), column.key]
    if table.time and profile.plan.find_horizon(table).has_clock:
        candidates["user and time"] = [unit.key, "seconds"]
    for description, count in zip(
        candidates, count_distinct(rows, *candidates.values()), strict=True
    ):
        if count >= 0.999 * distinct_count:
            raise make_duplicates_request(row_count - distinct_count, description)
