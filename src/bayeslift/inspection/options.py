"""Options that contradict each other, or the shape of the table."""

from collections.abc import Iterator
from fractions import Fraction

from bayeslift.aggregates import MomentsRequest
from bayeslift.errors import InputError
from bayeslift.limits import MAX_COVARIATES, MAX_SEGMENTATIONS
from bayeslift.messages import Message, Option, join_messages
from bayeslift.query.binding import describes_totals, get_moments_request, get_request
from bayeslift.spec import ExperimentSpec, TableSpec

_VISITORS, _UNIT, _TIME = Option("visitors"), Option("unit"), Option("time")


def validate_options(spec: ExperimentSpec, *, has_events: bool) -> None:
    """Raise an `InputError` for the first option of `spec` that cannot apply."""
    if message := next(_iterate_table_conflicts(spec, has_events), None):
        raise InputError(message)
    for index, metric in enumerate(spec.metrics):
        if message := next(_iterate_metric_conflicts(spec, index, has_events), None):
            raise InputError(f"Metric {metric.label!r}: ", message)


def _iterate_missing(spec: TableSpec, option: Option, *required: Option) -> Iterator[str]:
    if missing := [other for other in required if not getattr(spec, other.name)]:
        yield Message(option, " requires ", join_messages(" and ", missing), ".")


def _iterate_table_conflicts(spec: ExperimentSpec, has_events: bool) -> Iterator[str]:
    table, events = spec.table, Option("events")
    requirements = {
        "window": (_UNIT, _TIME),
        "exposure": (_UNIT,),
        "event_time": (_TIME,),
        "start": (_TIME,),
        "end": (_TIME,),
    }
    for name, required in requirements.items():
        if getattr(table, name) not in (None, ()):
            yield from _iterate_missing(table, Option(name), *required)
    if spec.funnel:
        yield from _iterate_missing(table, Option("funnel"), _UNIT, _TIME)
    if table.event_time and not has_events:
        yield Message(Option("event_time"), " requires ", events, ".")
    if has_events and not (table.unit or table.visitors):
        yield Message(
            events, " requires the user id that both tables have, as ", _UNIT,
            ", or a column that counts visitors, as ", _VISITORS, ".",
        )  # fmt: skip
    if table.unit and describes_totals(spec) and not has_events:
        yield Message("A row is a user's (", _UNIT, ") or a total (", _VISITORS, "). Omit one.")
    for name in ("window", "exposure") if table.visitors else ():
        if getattr(table, name):
            yield Message(
                Option(name), " requires rows of users, and ", _VISITORS, " states totals."
            )
    for name in ("cumulative", "cluster") if table.visitors and has_events else ():
        if getattr(table, name):
            yield Message(
                Option(name), " cannot be combined with ", _VISITORS, " and ", events, "."
            )
    if table.variant in table.by:
        yield Message(Option("by"), " takes a column of segments, such as device; got the variant.")
    if len(table.by) > MAX_SEGMENTATIONS:
        yield Message(Option("by"), f" takes at most {MAX_SEGMENTATIONS} columns.")
    is_comparable = table.start is not None and type(table.start) is type(table.end)
    if is_comparable and table.start > table.end:  # type: ignore[operator]
        yield Message(Option("start"), " is after ", Option("end"), ".")


def _iterate_metric_conflicts(spec: ExperimentSpec, index: int, has_events: bool) -> Iterator[str]:
    table, metric = spec.table, spec.metrics[index]
    request, own_request = get_moments_request(metric), get_request(metric)
    has_moments = isinstance(own_request, MomentsRequest)

    def select_stated(*names: str) -> list[Option]:
        return [Option(name, metric_index=index) for name in names if getattr(metric, name)]

    if describes_totals(spec):
        is_order = has_events and not (metric.buyers or metric.squares or metric.variance)
        unavailable = select_stated("covariates", "window", "lookback")
        unavailable += select_stated("per") if is_order else select_stated("cap", "once_per")
        if request.needs_denominator or not has_moments:
            unavailable.append(Option("kind", metric.kind, index))
        if metric.agg not in (None, "sum") and not is_order:
            unavailable += select_stated("agg")
        for option in unavailable:
            yield Message(option, " requires a row for each user, and these rows are totals.")
        if not (table.visitors or metric.per):
            yield Message("totals require ", _VISITORS, ", or ", Option("per", None, index), ".")
        if has_moments and not is_order:
            yield from _iterate_totals_conflicts(spec, index, request)
    else:
        for option in select_stated("squares", "variance"):
            yield Message(option, " is for rows of totals. Name their count with ", _VISITORS, ".")
        if metric.per and metric.kind and not request.needs_denominator:
            yield Message(
                f"a user's {metric.per!r} are not independent trials, so it requires ",
                Option("kind", "ratio", index),
                ".",
            )
    if own_request.is_indicator and not has_moments:
        yield from _iterate_missing(table, Option("kind", metric.kind, index), _UNIT, _TIME)
    is_ordered = metric.agg in ("first", "last") and table.unit
    for option in select_stated("window", "lookback", *(["agg"] if is_ordered else [])):
        yield from _iterate_missing(table, option, _UNIT, _TIME)
    for option in select_stated("once_per"):
        yield from _iterate_missing(table, option, _UNIT)
    if metric.per and metric.agg not in (None, "sum", "count", "distinct") and table.unit:
        yield Message(
            "a ratio is one of sums, so it takes no ", Option("agg", metric.agg, index), "."
        )
    if isinstance(metric.parsed_cap, Fraction) and table.experiment:
        yield Message("with several experiments, ", *select_stated("cap"), " must be an amount.")
    if len(metric.covariates) > MAX_COVARIATES:
        yield f"it has {len(metric.covariates)} covariates, and the limit is {MAX_COVARIATES}."
    if {metric.column, metric.per} & set(metric.covariates):
        yield "a covariate is a column from before the test, not the metric or its denominator."


def _iterate_totals_conflicts(
    spec: ExperimentSpec, index: int, request: MomentsRequest
) -> Iterator[str]:
    metric = spec.metrics[index]
    buyers, squares, variance = (Option(n, None, index) for n in ("buyers", "squares", "variance"))
    if (metric.variance or request.is_indicator) and (metric.buyers or metric.squares):
        subject = (
            Message("with ", variance, " it is a mean") if metric.variance else "it is a conversion"
        )
        yield Message(subject, ", which takes neither ", buyers, " nor ", squares, ".")
    if not metric.buyers and (request.needs_nonzero_count or (metric.squares and not metric.kind)):
        yield Message("revenue in totals requires the column that counts buyers, as ", buyers, ".")
    has_spread = (metric.squares or metric.variance) and not metric.buyers
    if metric.kind and not (request.is_indicator or request.needs_nonzero_count or has_spread):
        spread = Message(variance, " or ", squares)
        yield Message(f"a {metric.kind} in totals requires ", spread, ", and no ", buyers, ".")
