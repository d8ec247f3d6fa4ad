"""Which variants each experiment has, and which of them is its control."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from bayeslift.errors import InputError, format_list
from bayeslift.formatting import format_count
from bayeslift.inspection.choices import make_choice, make_filter_choices, make_request
from bayeslift.inspection.columns import make_event_segment_error
from bayeslift.inspection.names import find_control
from bayeslift.inspection.profile import TableProfile
from bayeslift.messages import Option
from bayeslift.query.groups import sum_column
from bayeslift.query.labels import NULL_SEGMENT
from bayeslift.query.plan import QueryPlan
from bayeslift.spec import ExperimentSpec
from bayeslift.spec.variants import order_control_first

_MAX_SPURIOUS_FRACTION = 0.01  # of the median variant's size


def check_labels(profile: TableProfile, spec: ExperimentSpec) -> None:
    """Raise for a segment that exposures lack, or a variant that is too small to be planned."""
    plan = profile.plan
    for key, name in zip(plan.tables[0].segment_keys, spec.table.by, strict=True):
        selects_exposures = any(
            plan.tables[0].source.find_column(condition.column) == plan.tables[0].roles[key]
            for condition in spec.table.exposure
        )
        labels = plan.encodings[key].names
        if (
            spec.table.exposure
            and len(labels) == 1
            and (selects_exposures or NULL_SEGMENT in labels)
        ):
            raise make_event_segment_error(name)
    sizes = profile.variant_sizes.get(None, {})
    if len(sizes) < 3 or spec.design.split or not spec.table.variant:
        return
    limit = _MAX_SPURIOUS_FRACTION * sorted(sizes.values())[len(sizes) // 2]
    for variant, size in sizes.items():
        if 0 < size < limit:
            weights = ",".join(f"{name}={weight:.2g}" for name, weight in sizes.items())
            raise make_request(
                f"Variant {variant!r} has only {size:,.0f} of {sum(sizes.values()):,.0f} users "
                "or rows.",
                *make_filter_choices(spec.table.variant, [variant], "!="),
                make_choice("It is a variant with a small share", "split", weights),
            )


def resolve_controls(
    profile: TableProfile, spec: ExperimentSpec
) -> tuple[dict[str | None, str], dict[str | None, InputError]]:
    """Return the first variant of each experiment that can be analysed, and the others' errors."""
    controls, errors, open_experiments = {}, {}, []
    for experiment, sizes in profile.variant_sizes.items():
        variants = list(sizes)
        if len(variants) < 2:
            errors[experiment] = make_single_variant_error(variants[0])
        elif spec.design.control is False:
            controls[experiment] = variants[0]
        elif spec.design.control is not None:
            try:
                controls[experiment] = order_control_first(variants, spec.design.control)[0]
            except InputError as error:
                errors[experiment] = error
        elif control := find_control(tuple(variants)):
            controls[experiment] = control
        else:
            open_experiments.append(variants)
    if open_experiments:
        counts = Counter(variant for variants in open_experiments for variant in variants)
        common = [name for name, count in counts.items() if 2 * count > len(open_experiments)]
        listing = format_list(open_experiments[0])
        raise make_request(
            f"Which variant is the control? The variants are {listing}."
            if common
            else f"The experiments have no control in common; the first one's variants are "
            f"{listing}. If each has a control, give it the same name in all.",
            *(make_choice(f"{name!r} is the control", "control", name) for name in common),
            last=make_choice("None is; a winner must beat all the others", "control", False),
        )
    return controls, errors


def make_single_variant_error(variant: str) -> InputError:
    """Return the error for an experiment with nothing to compare."""
    return InputError(
        f"The only variant is {variant!r}, and a test needs at least two. Check the column that ",
        Option("variant"),
        " names.",
    )


def iterate_label_notes(plan: QueryPlan) -> Iterator[str]:
    """Yield a sentence on each merged spelling, and on the rows that lack a label."""
    table, groups = plan.tables[0], plan.scans[0].exposure_groups
    for encoding in plan.encodings.values():
        yield from encoding.notes
    for key in table.filter_roles("variant", "experiment", "cluster"):
        if key in groups and groups[key].has_nulls():
            rows = format_count(
                sum_column(groups.filter(pl.col(key).is_null()), "row_count"), "row"
            )
            is_event = key == "variant" and "unit" in table.roles and not plan.spec.table.exposure
            outcome = "counted only for users who have one" if is_event else "left out"
            yield f"{rows} with no {table.roles[key].name!r} {outcome}."
            groups = groups.drop_nulls(key)
