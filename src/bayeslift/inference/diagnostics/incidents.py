"""The detection of consecutive days on which a metric's rate changes abruptly.

Each window of days is compared with the days before it, so a day's result uses only what was known
on that day, and a gradual trend is no incident. Arrays have shape (experiments, days, variants).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslift.arrays import Bools, Floats, divide_or_zero

_WINDOW_LENGTHS = (1, 2, 4, 8, 16)
_REFERENCE_LENGTH = 7
_NOISE_HISTORY_LENGTH = 28
_MIN_DEVIANCE = 18  # one-sided p of 1e-5

# A change in one variant must exceed a multiple of the earlier days' noise, which is larger while
# those are few. The noise of the first days is barely known, so their threshold has narrow bounds.
_NOISE_MULTIPLE, _NOISE_MULTIPLE_PER_DEGREE = 4.5, 15
_EARLY_DAY_COUNT = 6
_EARLY_CHANGE_BOUNDS = (5, 20)
_MAX_CHANGE_THRESHOLD = 50

# All variants together. Weekends and sales move a rate severalfold, so only a near stop counts.
_MAX_REMAINING_FRACTION, _REJECTED_FRACTION = 0.05, 1 / 3
_MIN_MISSING_EVENT_COUNT = 12  # none then occurs by chance with a probability of 6e-6
_MIN_MODELLED_RATIO = 0.02  # a single event in an outage must not end it
_MAX_MODELLED_RATIO = 1e6


class StepSize(NamedTuple):
    """The least change in one variant, relative to the others, that is an incident.

    Attributes:
        observed: The factor by which the observed ratio must change.
        rejected: The counts must reject this factor, by which its own rate must also have changed.
        gap: The factor by which it must then differ from the others, in the direction of the
            change. A lift that falls to nothing has faded, and is no incident.
    """

    observed: float
    rejected: float
    gap: float


LARGE_STEP = StepSize(observed=3, rejected=2, gap=0)
MODERATE_STEP = StepSize(observed=1.7, rejected=1.3, gap=1.25)


class DailyEvents(NamedTuple):
    """A metric on each day, as a compound Poisson process.

    Attributes:
        totals: The sums of non-negative values.
        squares: The sums of their squares; `totals` again for counts of units.
        exposures: What `totals` are proportional to, such as the day's units.
    """

    totals: Floats
    squares: Floats
    exposures: Floats


@dataclass(eq=False, repr=False)
class Incident:
    """Consecutive days that depart from the days before them.

    Attributes:
        variant: The affected variant, or None if all are.
        first_day: The index of the first day.
        detection_day: The first day by whose end the incident is evident.
        observed: The total on each day.
        expected: What the days before `first_day` predict for each day.
    """

    variant: int | None
    first_day: int
    detection_day: int
    observed: Floats
    expected: Floats

    def compute_ratio(self, last_day: int) -> float:
        """Return the observed total over the expected one, from `first_day` to `last_day`."""
        days = slice(self.first_day, last_day + 1)
        observed, expected = self.observed[days].sum(), self.expected[days].sum()
        return float(divide_or_zero(observed, np.maximum(expected, observed / _MAX_MODELLED_RATIO)))

    def find_last_day(self, today: int) -> int:
        """Return the most likely last day, given the days up to `today`."""
        support = self.compute_support()[self.first_day : today + 1].cumsum()
        return today - int(support[::-1].argmax())

    def compute_support(self) -> Floats:
        """Return each day's Poisson log likelihood ratio of belonging to the incident."""
        ratio = max(self.compute_ratio(self.detection_day), _MIN_MODELLED_RATIO)
        return self.observed * math.log(ratio) - self.expected * (ratio - 1)


class _Windows(NamedTuple):
    """Sums over the window that ends on each day, and over the reference days before it."""

    current: DailyEvents
    reference: DailyEvents
    day_ratio: Floats  # the window's days over the reference's

    @property
    def event_size(self) -> Floats:
        """The amount that counts as one event, so that a single huge value is no incident."""
        current, reference = (
            divide_or_zero(sums.squares.sum(-1, keepdims=True), sums.totals.sum(-1, keepdims=True))
            for sums in (self.current, self.reference)
        )
        return np.maximum(current, reference)


def find_variant_incidents(
    events: DailyEvents, steps: Sequence[StepSize] = (LARGE_STEP,)
) -> dict[int, Incident]:
    """Return, by experiment, the first incident that affects one variant and not the others."""
    other_totals, other_exposures = map(_sum_others, (events.totals, events.exposures))
    candidates = [
        (day, -deviance[experiment, day, variant], experiment, variant, day + 1 - length, step)
        for length, windows in _iterate_windows(events)
        for step in steps
        for deviance in [_compute_relative_deviance(windows, step)]
        for experiment, day, variant in np.argwhere(deviance > _MIN_DEVIANCE).tolist()
    ]
    incidents: dict[int, Incident] = {}
    for day, _, experiment, variant, first_day, step in sorted(candidates):
        if experiment in incidents:
            continue
        totals, squares, exposures, others, others_exposure = (
            array[experiment, :, variant] for array in (*events, other_totals, other_exposures)
        )
        # The variant's total if it had the other variants' rate.
        baseline = divide_or_zero(others * exposures, others_exposure)
        reference = _get_reference_days(first_day)
        expected = baseline * divide_or_zero(totals[reference].sum(), baseline[reference].sum())
        if _exceeds_daily_noise(totals, squares, baseline, slice(first_day, day + 1), step):
            incidents[experiment] = _trim_start(Incident(variant, first_day, day, totals, expected))
    return incidents


def find_shared_incidents(events: DailyEvents) -> dict[int, list[Incident]]:
    """Return, by experiment, each period in which the metric all but stops in every variant."""
    pooled = DailyEvents(*(array.sum(-1, keepdims=True) for array in events))
    candidates = [
        (day, length, experiment)
        for length, windows in _iterate_windows(pooled)
        for experiment, day, _ in np.argwhere(_has_stopped(windows)).tolist()
    ]
    incidents: dict[int, list[Incident]] = {}
    last_days: dict[int, int] = {}
    for day, length, experiment in sorted(candidates):
        first_day = day + 1 - length
        if first_day <= last_days.get(experiment, -1):
            continue
        totals, _, exposures = (array[experiment, :, 0] for array in pooled)
        expected = _predict_totals(totals, exposures, first_day)
        incident = _trim_start(Incident(None, first_day, day, totals, expected))
        incidents.setdefault(experiment, []).append(incident)
        last_days[experiment] = incident.find_last_day(len(totals) - 1)
    return incidents


def find_export_incidents(events: DailyEvents, first_day: int) -> dict[int, list[Incident]]:
    """Return, by experiment, the days from `first_day` on, for which a table has no row at all.

    The period is given and not searched for, so fewer missing events suffice.
    """
    incidents = {}
    for experiment, arrays in enumerate(zip(*(array.sum(-1) for array in events), strict=True)):
        totals, squares, exposures = arrays
        expected = _predict_totals(totals, exposures, first_day)
        event_size = divide_or_zero(squares.sum(), totals.sum())
        is_evident = expected[first_day:].cumsum() > _MIN_MISSING_EVENT_COUNT * event_size
        if is_evident.any():
            day = first_day + int(is_evident.argmax())
            incidents[experiment] = [Incident(None, first_day, day, 0 * totals, expected)]
    return incidents


def _predict_totals(totals: Floats, exposures: Floats, first_day: int) -> Floats:
    """Return each day's total at the level before `first_day`, less where traffic is lower."""
    reference = _get_reference_days(first_day)
    relative_traffic = divide_or_zero(exposures, exposures[reference].mean()).clip(max=1)
    predicted: Floats = totals[reference].mean() * relative_traffic
    return predicted


def _iterate_windows(events: DailyEvents) -> Iterator[tuple[int, _Windows]]:
    day_count = events.totals.shape[1]
    cumulative = [np.pad(array.cumsum(1), ((0, 0), (1, 0), (0, 0))) for array in events]
    ends = np.arange(1, day_count + 1)
    for length in _WINDOW_LENGTHS:
        if length >= day_count:
            return
        starts = (ends - length).clip(0)
        reference_starts = (starts - _REFERENCE_LENGTH).clip(0)
        current = DailyEvents(*((sums[:, 1:] - sums[:, starts]).clip(0) for sums in cumulative))
        reference = DailyEvents(
            *((sums[:, starts] - sums[:, reference_starts]).clip(0) for sums in cumulative)
        )
        day_ratio = length / (starts - reference_starts).clip(1)
        yield length, _Windows(current, reference, day_ratio[:, None])


def _compute_relative_deviance(windows: _Windows, step: StepSize) -> Floats:
    """Return the deviance against the rejected change, where a variant's own rate moved."""
    deviance, size = np.zeros(windows.current.totals.shape), windows.event_size
    periods = windows.current, windows.reference
    current, reference = (divide_or_zero(sums.totals, size) for sums in periods)
    exposure_ratio = divide_or_zero(windows.current.exposures, windows.reference.exposures)
    own_change = divide_or_zero(current + 0.5, (reference + 0.5) * exposure_ratio)
    has_moved = (own_change > step.rejected) | ((own_change > 0) & (own_change < 1 / step.rejected))
    if not has_moved.any():
        return deviance

    other_ratio = divide_or_zero(*(_sum_others(sums.exposures) for sums in periods))
    has_moved &= other_ratio > 0
    own, others, own_before, others_before = (
        counts[has_moved]
        for counts in (current, _sum_others(current), reference, _sum_others(reference))
    )
    own_log_change = np.log(own_change[has_moved])
    other_log_change = np.log((others + 0.5) / (others_before + 0.5) / other_ratio[has_moved])
    log_change = own_log_change - other_log_change
    excess = (np.abs(log_change) - math.log(step.rejected)).clip(1e-9)
    odds = (own + 0.5) / (others + 0.5) * np.exp(-np.sign(log_change) * excess)
    expected = (own + others) * odds / (1 + odds)
    window_deviance = _compute_deviance(own, expected)
    window_deviance += _compute_deviance(others, own + others - expected)
    # A deviance is excess^2 over a variance, to which that of the reference is added.
    reference_variance = 1 / (own_before + 0.5) + 1 / (others_before + 0.5)
    is_large = np.abs(log_change) > math.log(step.observed)
    is_cause = np.abs(own_log_change) >= 2 * np.abs(other_log_change)
    deviance[has_moved] = (is_large & is_cause) * (
        window_deviance / (1 + window_deviance.clip(0) * reference_variance / excess**2)
    )
    return deviance


def _has_stopped(windows: _Windows) -> Bools:
    size = windows.event_size
    exposure_ratio = divide_or_zero(windows.current.exposures, windows.reference.exposures)
    # More traffic need not bring more events, and less traffic explains fewer.
    scale = np.minimum(exposure_ratio, windows.day_ratio)
    observed = divide_or_zero(windows.current.totals, size)
    expected = divide_or_zero(windows.reference.totals, size) * scale
    has_stopped: Bools = observed < _MAX_REMAINING_FRACTION * expected
    has_stopped[has_stopped] = (
        _compute_deviance(observed[has_stopped], _REJECTED_FRACTION * expected[has_stopped])
        > _MIN_DEVIANCE
    )
    return has_stopped


def _exceeds_daily_noise(
    totals: Floats, squares: Floats, baseline: Floats, window: slice, step: StepSize
) -> bool:
    """Return whether the window's log ratio is far from the median of the earlier days'."""
    history = slice(max(window.start - _NOISE_HISTORY_LENGTH, 0), window.start)
    size = divide_or_zero(squares[: window.stop].sum(), totals[: window.stop].sum()) or 1.0
    own, others = (array[history] / size + 0.5 for array in (totals, baseline))
    is_informative = own + others > 1
    if not is_informative.any():
        return False
    log_ratios = np.log(own / others)[is_informative]
    degrees_of_freedom = max(len(log_ratios) - 1, 1)
    variance = log_ratios.var() * len(log_ratios) / degrees_of_freedom
    sampling_variance = (1 / own + 1 / others)[is_informative].mean()
    noise = math.sqrt(max(variance - sampling_variance, 0))
    own_total, other_total = (array[window].sum() / size + 0.5 for array in (totals, baseline))
    log_gap = math.log(own_total / other_total)
    change = log_gap - np.median(log_ratios[-_REFERENCE_LENGTH:])
    multiple = _NOISE_MULTIPLE + _NOISE_MULTIPLE_PER_DEGREE / degrees_of_freedom
    is_early = len(log_ratios) < _EARLY_DAY_COUNT
    bounds = _EARLY_CHANGE_BOUNDS if is_early else (step.observed, _MAX_CHANGE_THRESHOLD)
    is_apart = not step.gap or np.sign(change) * log_gap > math.log(step.gap)
    return bool(is_apart and abs(change) > np.clip(multiple * noise, *np.log(bounds)))


def _trim_start(incident: Incident) -> Incident:
    """Return `incident` from its most likely first day, which its window may miss."""
    detection_day = incident.detection_day
    support = incident.compute_support()[1 : detection_day + 1]
    first_day = detection_day - int(support[::-1].cumsum().argmax())
    return Incident(
        incident.variant, first_day, detection_day, incident.observed, incident.expected
    )


def _get_reference_days(first_day: int) -> slice:
    return slice(max(first_day - _REFERENCE_LENGTH, 0), first_day)


def _sum_others(values: Floats) -> Floats:
    others: Floats = (values.sum(-1, keepdims=True) - values).clip(0)
    return others


def _compute_deviance(observed: Floats, expected: Floats) -> Floats:
    """Return the Poisson deviance."""
    log_ratio = np.log(observed.clip(1e-300) / expected.clip(1e-300))
    deviance: Floats = 2 * (observed * log_ratio - observed + expected)
    return deviance
