"""What a metric's values mean: its kind, its nulls, and its direction."""

from bayeslift.errors import InputError
from bayeslift.formatting import format_count, join_words
from bayeslift.inspection import names
from bayeslift.inspection.choices import make_choice, make_request, update_metric
from bayeslift.inspection.profile import TableProfile, ValueProfile
from bayeslift.inspection.structure import list_count_columns
from bayeslift.limits import MAX_MAGNITUDE
from bayeslift.messages import Message, Option
from bayeslift.metrics import get_kind
from bayeslift.metrics.detection import infer_kind_from_rows
from bayeslift.query.binding import get_moments_request, reads_numbers
from bayeslift.query.groups import count_nonzero_values, drop_null_keys, get_extremes, sum_column
from bayeslift.query.scan import index_covariates
from bayeslift.spec import ExperimentSpec

_MAX_NEGLIGIBLE_FRACTION = 0.01
_MAX_PLAUSIBLE_ZERO_MEAN = 20  # a day's count with a higher mean is never 0


def reads_totals(profile: TableProfile, index: int) -> bool:
    """Return whether each row of metric `index` is a total."""
    return profile.plan.has_totals and index in profile.plan.tables[0].metric_indices


def check_values_remain(profile: TableProfile, spec: ExperimentSpec, index: int) -> None:
    """Raise an `InputError` if metric `index` is 0 only because of how its rows are read."""
    plan, metric, values = profile.plan, spec.metrics[index], profile.values[index]
    if metric.where and not (
        values.nonzero_count or (values.known_count and not plan.reads_events(index))
    ):
        raise InputError(
            f"No row that meets {join_words(list(map(str, metric.where)))} has a value of "
            f"{metric.label!r}. To select users by what only their exposures have, use ",
            Option("where"),
            ".",
        )
    if not (plan.has_totals or spec.table.unit) and values.nonzero_count:
        groups = drop_null_keys(plan.scans[0].metric_groups[index], "variant")
        if not count_nonzero_values(groups):
            raise InputError(
                f"Only rows without a variant have a value of {metric.label!r}. If those are "
                "events, name the user id that links them to the exposures with ",
                Option("unit"),
                ".",
            )


def resolve_kind(profile: TableProfile, spec: ExperimentSpec, index: int) -> ExperimentSpec:
    """Return `spec` with the kind of metric `index`, unless that depends on its units' values."""
    metric, values = spec.metrics[index], profile.values[index]
    is_totals = reads_totals(profile, index)
    if is_totals and not (metric.kind or metric.buyers or metric.variance or metric.equals):
        _check_totals_are_conversions(profile, spec, index)
    kind = infer_kind_from_rows(metric, is_binary=values.is_binary, is_totals=is_totals)
    spec = update_metric(spec, index, kind=kind)
    _validate_extremes(profile, spec, index)
    if reads_numbers(metric) and not is_totals:
        _validate_values(profile, spec, index)
    return spec


def _check_totals_are_conversions(profile: TableProfile, spec: ExperimentSpec, index: int) -> None:
    metric, values = spec.metrics[index], profile.values[index]
    as_conversion = make_choice("It counts conversions", "kind", "conversion", index)
    evidence = None
    if names.matches_name(names.AVERAGE, metric.column) or (
        values.fraction_count and values.maximum <= 1
    ):
        raise InputError(
            f"Column {metric.column!r} looks like a rate or an average, and those cannot be added "
            "up. Name the column with the total, or state a mean's ",
            Option("variance", metric_index=index),
            ".",
            choices=[as_conversion],
        )
    if values.fraction_count:
        evidence = f"has a fraction in {format_count(values.fraction_count, 'row')}"
    elif names.matches_name(names.MONEY, metric.column):
        evidence = "is named like money"
    if evidence:
        table = profile.plan.tables[0].source
        candidates = list_count_columns(table, spec, maximum=metric.per or spec.table.visitors)
        choices = [
            make_choice(f"It is revenue, and {c.name!r} counts the buyers", "buyers", c.name, index)
            for c in candidates
        ]
        groups = profile.plan.scans[0].groups
        is_possible = metric.per or values.total <= sum_column(groups, "visitor_count")
        raise make_request(
            Message(
                f"Column {metric.column!r} {evidence}. Revenue in totals requires the column "
                "that counts buyers, as ",
                Option("buyers", metric_index=index),
                ".",
            ),
            *choices,
            last=as_conversion if is_possible else None,
        )


def _validate_extremes(profile: TableProfile, spec: ExperimentSpec, index: int) -> None:
    metric, values = spec.metrics[index], profile.values[index]
    groups = profile.plan.get_scan(index).metric_groups[index]
    main_groups = profile.plan.scans[0].exposure_groups
    extremes = {metric.column: (values.minimum, values.maximum)}
    if metric.per:
        extremes[metric.per] = get_extremes(groups, "denominator_")
        if extremes[metric.per][0] < 0 and not reads_totals(profile, index):
            raise InputError(
                f"A denominator cannot be negative, but column {metric.per!r} has "
                f"{extremes[metric.per][0]:g}. Correct those rows, or leave them blank."
            )
    for key, name in index_covariates(metric).items():
        prefix = f"metric{index}_{key}_"
        if not sum_column(main_groups, f"{prefix}count"):
            raise InputError(f"The covariate {name!r} is blank in every row of exposure. Omit it.")
        extremes[name] = get_extremes(main_groups, prefix)
    for name, pair in extremes.items():
        if abs(extreme := max(pair, key=abs)) > MAX_MAGNITUDE:
            raise InputError(f"Column {name!r} has {extreme:g}, which cannot be a real value.")


def _validate_values(profile: TableProfile, spec: ExperimentSpec, index: int) -> None:
    metric, values = spec.metrics[index], profile.values[index]
    request = get_moments_request(metric)
    as_mean = [make_choice("Analyse its mean", "kind", "mean", index)]
    if values.minimum < 0 and (request.is_indicator or request.is_integer):
        raise make_negative_error(spec, index)
    if request.is_indicator and not (values.is_binary or profile.plan.reads_events(index)):
        raise InputError(
            f"A conversion is 0 or 1, but column {metric.column!r} has values up to "
            f"{values.maximum:g}. If rows are totals, name their count with ",
            Option("visitors"),
            ".",
            choices=as_mean,
        )
    if request.is_integer and values.fraction_count and not request.is_indicator:
        raise InputError(
            f"A {metric.kind} is an integer, but column {metric.column!r} has a fraction in "
            f"{format_count(values.fraction_count, 'row')}.",
            choices=as_mean,
        )


def make_negative_error(spec: ExperimentSpec, index: int) -> InputError:
    """Return the error for a negative value in metric `index`, whose kind allows none."""
    metric = spec.metrics[index]
    return InputError(
        f"A {metric.kind} metric cannot be negative, but column {metric.column!r} is.",
        choices=[make_choice("Analyse its mean, of either sign", "kind", "mean", index)],
    )


def resolve_nulls(
    profile: TableProfile, spec: ExperimentSpec, index: int
) -> tuple[ExperimentSpec, list[str]]:
    """Return `spec` in which metric `index` is 0 where it is null, if that is plain, and a note."""
    metric, values = spec.metrics[index], profile.values[index]
    null_count = values.row_count - values.known_count
    is_stated = spec.table.blanks or spec.table.cumulative or metric.agg or metric.variance
    is_numeric = reads_numbers(metric) and profile.plan.has_moments(index)
    reads_events = profile.plan.reads_events(index)
    # An event without a value adds as little as 0 does, unless its denominator goes with it.
    has_effect = null_count and values.known_count and (metric.per or not reads_events)
    if is_stated or not (is_numeric and has_effect):
        return spec, []
    is_totals, zero_count = reads_totals(profile, index), values.known_count - values.nonzero_count
    if not (is_totals or reads_events) and _nulls_are_zeros(profile, index):
        blanks = format_count(null_count, "blank")
        note = f"{metric.column!r} is never 0, so its {blanks} counted as 0."
        return update_metric(spec, index, agg="sum"), [] if metric.where else [note]
    if _nulls_are_unknown(values, is_totals=is_totals) or (is_totals and metric.where):
        return spec, []

    # With several metrics, an answer for one must not decide for the others.
    is_own = len(spec.metrics) > 1 and not (spec.table.unit or is_totals)
    zero = ("agg", "sum", index) if len(spec.metrics) > 1 else ("blanks", "zero", None)
    missing = ("agg", "mean", index) if is_own else ("blanks", "missing", None)
    raise make_request(
        f"Column {metric.column!r} has {format_count(null_count, 'blank')} and "
        f"{format_count(zero_count, 'zero')}. What does a blank mean?",
        make_choice("It is 0, as for a user who bought nothing", *zero),
        make_choice("It is unknown; leave those rows out", *missing),
    )


def _nulls_are_zeros(profile: TableProfile, index: int) -> bool:
    """Return whether a conversion or an amount is null for those who did not convert or buy."""
    stated, values = profile.plan.spec.metrics[index], profile.values[index]
    is_amount = get_moments_request(stated).is_additive or (
        not stated.kind and names.join_words(stated.column) in names.REVENUE_NAMES
    )
    if stated.where:  # a row that it excludes is like an event that did not occur
        return values.is_binary or is_amount
    is_mostly_null = 2 * values.known_count <= values.row_count
    is_never_zero = values.nonzero_count == values.known_count
    return is_never_zero and (values.is_binary or (is_amount and is_mostly_null))


def _nulls_are_unknown(values: ValueProfile, *, is_totals: bool) -> bool:
    """Return whether the column writes its zeros out, or has too few nulls to be zeros."""
    zero_count = values.known_count - values.nonzero_count
    if is_totals:
        return zero_count > 0 or values.total > _MAX_PLAUSIBLE_ZERO_MEAN * values.known_count
    null_fraction = 1 - values.known_count / values.row_count
    has_many_zeros = values.is_binary and zero_count >= values.known_count / 10
    return null_fraction <= _MAX_NEGLIGIBLE_FRACTION or (
        zero_count > 0 and (null_fraction < 0.5 or has_many_zeros)
    )


def resolve_direction(profile: TableProfile, spec: ExperimentSpec, index: int) -> ExperimentSpec:
    """Return `spec`, unless metric `index` can decide or block while its direction is in doubt."""
    metric, stated = spec.metrics[index], profile.plan.spec.metrics[index]
    if metric.has_direction:
        return spec
    words = names.join_words(metric.column if metric.equals is None else metric.equals)
    if metric.guardrail:
        is_revenue = metric.buyers or (stated.kind and get_kind(stated.kind).has_order_values)
        is_open = not (is_revenue or words in (*names.REVENUE_NAMES, *names.SUCCESS_NAMES))
        evidence = f"The guardrail {metric.label!r} has no stated direction."
    else:
        # Percentiles and times to an event mostly measure delays.
        is_delay = not (profile.plan.has_moments(index) or words in names.REVENUE_NAMES)
        is_first = index == 0 and not spec.funnel
        is_open = is_first and bool(
            is_delay or names.matches_name(names.HARM, f"{metric.column} {words}".replace(".", " "))
        )
        evidence = f"The metric {metric.label!r} decides the test, and lower may be better."
    if is_open:
        raise make_request(
            f"{evidence} Which direction is better?",
            make_choice("Lower is better", "lower_is_better", True, index),
            make_choice("Higher is better", "higher_is_better", True, index),
        )
    return spec
