"""Checks for days on which a metric broke, in one variant or in all."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from bayeslift.aggregates import MetricAggregates
from bayeslift.arrays import Bools, Floats, divide_or_zero
from bayeslift.inference.days import DAYS_PER_WEEK, DayAxis, compute_increments
from bayeslift.inference.diagnostics.check import Diagnostic, get_batch_row
from bayeslift.inference.diagnostics.exclusion import DayExclusion
from bayeslift.inference.diagnostics.incidents import (
    LARGE_STEP,
    MODERATE_STEP,
    DailyEvents,
    Incident,
    StepSize,
    find_export_incidents,
    find_shared_incidents,
    find_variant_incidents,
)
from bayeslift.messages import Message
from bayeslift.metrics.dispersion import CONSERVATIVE_CV

_MIN_UNLOGGED_COUNT = 50  # events that the variant would have at the pooled rate


@dataclass(eq=False, repr=False)
class MetricIncidents:
    """The incidents of one metric, by the flat index of the experiment.

    Attributes:
        name: The metric's label.
        aggregates: Its cumulative aggregates.
        is_rate: Whether its values are 0 or 1.
        are_days_cohorts: Whether each day is known to add only units that are new.
        days: The day axis.
        exclusion: Describes its days.
        cohort_steps: The changes that are incidents where days are cohorts.
    """

    name: str
    aggregates: MetricAggregates
    is_rate: bool
    are_days_cohorts: bool
    days: DayAxis
    exclusion: DayExclusion
    cohort_steps: Sequence[StepSize] = (LARGE_STEP, MODERATE_STEP)

    @cached_property
    def in_one_variant(self) -> dict[int, Incident]:
        """The first incident that affects only one variant."""
        incidents: dict[int, Incident] = {}
        for events in self._build_events():
            for experiment, incident in self._compare_variants(events).items():
                known = incidents.setdefault(experiment, incident)
                if incident.detection_day < known.detection_day:
                    incidents[experiment] = incident
        return incidents

    @cached_property
    def in_all_variants(self) -> dict[int, list[Incident]]:
        """The periods in which the metric all but stops."""
        incidents: defaultdict[int, list[Incident]] = defaultdict(list)
        events_end, times = self.aggregates.events_end, self.days.times
        covered_count = len(times) if events_end is None else bisect_right(times, events_end)
        for events in self._build_events():
            if 0 < covered_count < len(times):
                for experiment, periods in find_export_incidents(events, covered_count).items():
                    incidents[experiment] += periods
            for experiment, periods in find_shared_incidents(events).items():
                incidents[experiment] += periods
        return dict(incidents)

    def allocate_flags(self) -> tuple[Bools, Bools]:
        """Return false flags with the shape of the batch, and their view as (experiments, days)."""
        flags = np.zeros(self.aggregates.moments.total.shape[:-1], dtype=bool)
        return flags, flags.reshape(-1, len(self.days.times))

    def describe_remedy(self, incident: Incident, today: int) -> Message:
        """Return the sentence with the option that excludes `incident`."""
        days = range(incident.first_day, incident.find_last_day(today) + 1)
        return self.exclusion.describe_remedy(days, today)

    def _compare_variants(self, events: DailyEvents) -> dict[int, Incident]:
        """Return the incidents of `events`, whose exposures are each day's new units."""
        if self.are_days_cohorts:  # returning units make the rates drift, so only these are steady
            return find_variant_incidents(events, self.cohort_steps)
        # Any unit so far may be active on a day.
        unit_count = self.aggregates.moments.unit_count.reshape(events.totals.shape)
        shares = divide_or_zero(unit_count, unit_count.sum(-1, keepdims=True))
        incidents = find_variant_incidents(events._replace(exposures=shares))
        if self.aggregates.increments is not None or not incidents:
            return incidents
        # Running totals do not show whether earlier units return, so both readings must agree.
        by_new_units = find_variant_incidents(events)
        return {
            experiment: max(incident, by_new_units[experiment], key=attrgetter("detection_day"))
            for experiment, incident in incidents.items()
            if experiment in by_new_units
        }

    def _build_events(self) -> list[DailyEvents]:
        """Return the daily totals, and for an amount also the daily counts of non-zero values."""
        moments, increments = self.aggregates.moments, self.aggregates.increments
        exposures, totals = map(self._split_days, (moments.unit_count, moments.total))
        if increments is not None:
            return [DailyEvents(totals, self._split_days(increments.sum_of_squares), exposures)]
        if self.is_rate:
            return [DailyEvents(totals, totals, exposures)]
        counts = self._split_days(moments.nonzero_count)
        if moments.sum_squared_deviations is None:
            squares = (1 + CONSERVATIVE_CV**2) * divide_or_zero(totals**2, counts)
        else:
            squares = self._split_days(moments.raw_sum_of_squares)
        events = [DailyEvents(counts, counts, exposures)]
        # The total of values that may cancel is no rate, so it needs a mean far above 0.
        is_positive = moments.total * moments.mean > moments.total_sum_of_squares
        if not moments.is_signed or (is_positive & (moments.total > 0))[..., 0, :].all():
            events.append(DailyEvents(totals, squares, exposures))
        return events

    def _split_days(self, cumulative: Floats) -> Floats:
        return compute_increments(cumulative).clip(0).reshape(-1, *cumulative.shape[-2:])


@dataclass(eq=False, repr=False)
class VariantOutage(Diagnostic):
    """An abrupt change in one variant alone. It biases the lift, so the failure persists."""

    name = "outage"
    severity = "fail"

    incidents: MetricIncidents

    def detect_fault(self) -> Bools:
        flags, by_experiment = self.incidents.allocate_flags()
        for experiment, incident in self.incidents.in_one_variant.items():
            by_experiment[experiment, incident.detection_day :] = True
        return flags

    def describe_fault(self, batch_index: int) -> str:
        metric, exclusion = self.incidents, self.incidents.exclusion
        experiment, today = divmod(batch_index, len(metric.days.times))
        incident = metric.in_one_variant[experiment]
        first_day, last_day = incident.first_day, incident.find_last_day(today)
        variant, ratio = (
            metric.days.variants[incident.variant or 0],
            incident.compute_ratio(last_day),
        )
        remedy = metric.describe_remedy(incident, today)
        if ratio > 1 and last_day == today and first_day <= today + 1 - first_day:
            # Most days are at the higher level, so the first days are the exception.
            remedy = exclusion.describe_remedy(range(first_day), today)
            period = exclusion.format_period(0, first_day - 1)
            change = f"was {1 / ratio:.0%} of its later level"
        else:
            period = exclusion.format_period(first_day, last_day)
            change = f"fell to {ratio:.0%} of its usual level"
            if ratio > 1:
                multiple = f"{ratio:.1f} times" if ratio < 100 else "over 100 times"
                change = f"rose to {multiple} its usual level"
        return Message(
            f"In {variant} alone, {metric.name} {change} {period}. That is an incident, not "
            "day-to-day noise. Find out what broke: if it was the variant and not its logging, "
            "fix that before you ship, whatever the other days show. ",
            remedy,
        )

    def describe_pass(self) -> str:
        return f"No variant has an outage in {self.incidents.name}."


@dataclass(eq=False, repr=False)
class SegmentOutage(Diagnostic):
    """An outage of one variant within a segment, too small a part to show in the whole.

    Attributes:
        in_segments: The check of a batch that has an element for each segment.
        segments: Their columns and names.
        overall: The same check of the whole experiment.
    """

    name = "outage in a segment"
    severity = "fail"

    in_segments: VariantOutage
    segments: Sequence[tuple[str, str]]
    overall: VariantOutage

    def detect_fault(self) -> Bools:
        return np.asarray(self.in_segments.is_found.any(0) & ~self.overall.is_found)

    def describe_fault(self, batch_index: int) -> str:
        is_found = self.in_segments.is_found
        index = int(is_found[:, batch_index].argmax())
        column, segment = self.segments[index]
        finding = self.in_segments.describe_fault(index * is_found.shape[1] + batch_index)
        return Message(f"There is an outage where {column} is {segment}. ", finding)

    def describe_pass(self) -> str:
        return f"No segment has an outage of its own in {self.overall.incidents.name}."


@dataclass(eq=False, repr=False)
class StoppedMetric(Diagnostic):
    """A metric that has stopped in all variants while units still arrive, as in an old export."""

    name = "stale data"
    severity = "fail"

    incidents: MetricIncidents

    def detect_fault(self) -> Bools:
        flags, by_experiment = self.incidents.allocate_flags()
        for experiment in self.incidents.in_all_variants:
            days = range(by_experiment.shape[1])
            by_experiment[experiment] = [bool(self._find_incident(experiment, d)) for d in days]
        return flags

    def describe_fault(self, batch_index: int) -> str:
        metric = self.incidents
        experiment, today = divmod(batch_index, len(metric.days.times))
        incident = self._find_incident(experiment, today)
        assert incident is not None
        period = metric.exclusion.format_period(incident.first_day, incident.find_last_day(today))
        return Message(
            f"In every variant, {metric.name} all but stopped {period}, while visitors kept "
            f"arriving. {self.describe_cause()} ",
            metric.describe_remedy(incident, today),
        )

    def describe_cause(self) -> str:
        """Return the likely cause, and its effect on the result."""
        return "Its data may have been exported earlier, or not be complete yet."

    def describe_pass(self) -> str:
        return f"The data of {self.incidents.name} reaches the last day."

    def matches_period(self, *, is_ongoing: bool) -> bool:
        """Return whether an incident in this state is this check's."""
        return is_ongoing

    def _find_incident(self, experiment: int, today: int) -> Incident | None:
        """Return the first matching incident that does not repeat, or is not repeated, weekly."""
        day_numbers = self.incidents.days.day_numbers
        incidents = self.incidents.in_all_variants[experiment]
        known = [incident for incident in incidents if incident.detection_day <= today]
        starts = {day_numbers[incident.first_day] for incident in known}
        for incident in known:
            start, last_day = day_numbers[incident.first_day], incident.find_last_day(today)
            is_weekend = last_day - incident.first_day < 2 and any(
                start + offset in starts for offset in (-DAYS_PER_WEEK, DAYS_PER_WEEK)
            )
            if not is_weekend and self.matches_period(is_ongoing=last_day == today):
                return incident
        return None


@dataclass(eq=False, repr=False)
class UnloggedMetric(Diagnostic):
    """A metric that has been 0 in one variant from the start. A new feature can do that too."""

    name = "never logged"
    severity = "warn"

    incidents: MetricIncidents

    def detect_fault(self) -> Bools:
        return np.asarray(self._is_unlogged.any(-1))

    def describe_fault(self, batch_index: int) -> str:
        index = int(get_batch_row(self._is_unlogged.astype(float), batch_index).argmax())
        return (
            f"In {self.incidents.days.variants[index]}, {self.incidents.name} has been 0 on every "
            "day, unlike in the others. Check that this variant logs it at all."
        )

    def describe_pass(self) -> str:
        return f"Every variant logs {self.incidents.name}."

    @cached_property
    def _is_unlogged(self) -> Bools:
        moments = self.incidents.aggregates.moments
        counts = (
            each.sum(-1, keepdims=True) for each in (moments.nonzero_count, moments.unit_count)
        )
        expected = divide_or_zero(*counts) * moments.unit_count
        return np.asarray((moments.nonzero_count == 0) & (expected > _MIN_UNLOGGED_COUNT))


class SharedOutage(StoppedMetric):
    """A past period in which a metric stopped in all variants, which leaves the lift unbiased."""

    name = "outage in all variants"
    severity = "warn"  # type: ignore[assignment]

    def describe_cause(self) -> str:
        return "That lowers each variant's figure, and favours none."

    def describe_pass(self) -> str:
        return f"There is no past outage of {self.incidents.name} in all variants."

    def matches_period(self, *, is_ongoing: bool) -> bool:
        return not is_ongoing
