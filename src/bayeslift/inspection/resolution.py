"""The completion of a spec from the profile of its tables."""

from collections.abc import Iterator
from dataclasses import replace

from bayeslift.formatting import format_count, join_words
from bayeslift.inspection import additivity, currencies, duplicates, repetition, values, variants
from bayeslift.inspection.profile import TableProfile
from bayeslift.inspection.times import resolve_days
from bayeslift.query.binding import get_moments_request, reads_numbers
from bayeslift.query.groups import sum_column
from bayeslift.query.plan import QueryPlan
from bayeslift.spec import ExperimentSpec

_REDUCER_DESCRIPTIONS = {
    "count": "counted",
    "distinct": "counted once for each value",
    "mean": "averaged",
    "min": "reduced to the lowest",
    "max": "reduced to the highest",
    "first": "reduced to the first",
    "last": "reduced to the last",
}


def resolve_spec(profile: TableProfile) -> QueryPlan:
    """Return the plan of `profile`, whose spec has every field that the aggregation needs.

    A field is filled only where one interpretation is possible, or from an exact name.

    Raises:
        ClarificationRequest: If the tables have several interpretations.
        InputError: If they have none.
    """
    plan = profile.plan
    spec, indices = resolve_days(plan, plan.spec), range(len(plan.spec.metrics))
    notes = [note for table in plan.tables if table.time for note in table.time.notes]
    notes += variants.iterate_label_notes(plan)
    repetition.check_experiments(profile, spec)
    variants.check_labels(profile, spec)
    for index in indices:
        values.check_values_remain(profile, spec, index)
        if not values.reads_totals(profile, index):
            spec = additivity.resolve_identifiers(profile, spec, index)
        spec = values.resolve_kind(profile, spec, index)
    duplicates.check_duplicate_events(profile, spec)
    repetition.check_randomisation_unit(profile, spec)
    for index in indices:
        currencies.check_currencies(profile, spec, index)
        additivity.check_additivity(profile, spec, index)
        spec, null_notes = values.resolve_nulls(profile, spec, index)
        spec = values.resolve_direction(profile, spec, index)
        notes += null_notes
    interpretation = "; ".join(dict.fromkeys(_iterate_interpretation(profile, spec))) + "."
    return replace(plan, spec=spec, interpretation=interpretation, notes=tuple(notes))


def _iterate_interpretation(profile: TableProfile, spec: ExperimentSpec) -> Iterator[str]:
    plan, table, main = profile.plan, spec.table, profile.plan.tables[0]
    rows = format_count(sum_column(plan.scans[0].groups, "row_count"), "row")
    if plan.has_totals:
        denominators = dict.fromkeys(repr(metric.per or table.visitors) for metric in spec.metrics)
        totals = "running totals" if table.cumulative else "totals"
        yield f"{rows} of {totals} over {join_words(list(denominators))}"
    else:
        yield (
            f"{rows}, combined for each {table.unit!r}"
            if table.unit
            else f"{rows}, one for each user"
        )
    if table.exposure:
        yield f"exposure is {join_words(list(map(str, table.exposure)))}"
    if table.cluster:
        yield f"randomised by {table.cluster!r}"
    if table.where:
        yield f"only where {join_words(list(map(str, table.where)))}"
    if table.duplicates == "drop":
        yield "duplicates dropped"
    if main.time_name and main.time:
        yield f"days from {main.time_name!r}" + ("" if table.time else ", for the checks only")
    for index, metric in enumerate(spec.metrics):
        is_total = values.reads_totals(profile, index)
        if metric.agg in _REDUCER_DESCRIPTIONS and table.unit and metric.column != table.unit:
            yield f"{metric.column!r} {_REDUCER_DESCRIPTIONS[metric.agg]}"
        elif reads_numbers(metric) and (is_total or not get_moments_request(metric).is_indicator):
            is_summed = (
                not table.cumulative if is_total else plan.get_table(index).filter_roles("unit")
            )
            if is_summed and plan.has_moments(index):
                labels = list(additivity.iterate_summed_labels(profile, spec, index))
                if labels or not is_total:
                    yield f"{metric.column!r} summed" + (
                        f" across {join_words(labels)}" if labels else ""
                    )
