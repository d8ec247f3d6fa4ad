"""The aggregates of a metric, and of an experiment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from datetime import date
from typing import Any, TypeVar

import numpy as np

from bayeslift.aggregates.histogram import QuantileAggregates
from bayeslift.aggregates.longitudinal import IncrementAggregates
from bayeslift.aggregates.moments import ClusterMoments, CovariateMoments, Moments
from bayeslift.aggregates.risk_table import RiskTable
from bayeslift.arrays import Bools, Floats

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class CapAggregates:
    """The effect of a cap. A ratio's denominator is scaled down with its numerator.

    Attributes:
        amount: The largest magnitude that a unit keeps.
        capped_count: Units above it.
        uncapped: The metric's aggregates without the cap.
    """

    amount: float
    capped_count: Floats
    uncapped: "MetricAggregates"


@dataclass(frozen=True, eq=False, repr=False)
class MetricAggregates:
    """The aggregates of one metric. In totals with `per`, its units are the sum of that column."""

    moments: Moments
    max_magnitude: Floats | None = None  # the largest absolute value of one unit
    covariates: CovariateMoments | None = None
    clusters: ClusterMoments | None = None
    cap: CapAggregates | None = None
    increments: IncrementAggregates | None = None  # only if the days are not cohorts
    # With user ids and dates, on the last day: the variance of the mean per user-day with users as
    # the independent units, over that with user-days as the independent units.
    design_effect: float | None = None
    # The last day of the events table that the metric reads, not counting stray later rows.
    events_end: date | float | None = None
    # For the requests of these names. `moments` then holds only the unit counts.
    quantile: QuantileAggregates | None = None
    risk_table: RiskTable | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExperimentAggregates:
    """The aggregates of one experiment, or of a batch of experiments.

    Attributes:
        variants: The names, with the control first.
        metrics: In the order of the spec's metrics.
        assigned_count: The randomised units, which are clusters if the spec has a `cluster`. None
            where only the metrics' own denominators are known.
        unit_count: The users, rows or visitors, whether or not their metrics are known. None
            where `assigned_count` is.
        is_reported: Whether the variant has a row on that day. Without a day axis it is None.
        times: The days that have a row, ascending. None if the table has no time, in which case
            its day axis has length 1. The spec's `time` says whether they are shown as a history;
            otherwise they serve only the checks.
        has_summed_rows: Several rows of totals were added up, so a visitor may count twice.
        days_are_cohorts: Each day only adds units, and never changes the values of earlier ones.
        multiple_exposure_count: Units that were excluded for being in several variants.
        interpretation: How the table was interpreted, in one line.
        notes: A sentence for each exclusion or assumption, with its count.
        segmentations: For each column of the spec's `by`, each segment's aggregates on the last
            day, with a day axis of length 1. If the split varies, it is the day of first exposure,
            with the same length as `times`.
        cohort_metrics: Only if the split varies and the days are not cohorts: `metrics` with each
            unit's latest value counted from its day of first exposure.
        daily_moments: Only in a segment with enough traffic to show an outage: each metric's
            moments on every day of the experiment, or None for a metric that has none.
    """

    variants: tuple[str, ...]
    metrics: tuple[MetricAggregates, ...]
    assigned_count: Floats | None
    unit_count: Floats | None
    is_reported: Bools | None = None
    times: tuple[date, ...] | tuple[float, ...] | None = None
    has_summed_rows: bool = False
    days_are_cohorts: bool = True
    multiple_exposure_count: int = 0
    interpretation: str = ""
    notes: tuple[str, ...] = ()
    segmentations: Mapping[str, Mapping[str, "ExperimentAggregates"]] = field(default_factory=dict)
    cohort_metrics: tuple[MetricAggregates, ...] | None = None
    daily_moments: tuple[Moments | None, ...] | None = None


def map_arrays(function: Callable[..., Any], *aggregates: T) -> T:
    """Return aggregates whose arrays are `function` of the corresponding arrays of `aggregates`.

    Nested dataclasses and tuples of them are traversed. Every other field, `segmentations`
    included, is taken from the first argument.
    """
    first: Any = aggregates[0]
    result = first
    if isinstance(first, np.ndarray):
        result = function(*aggregates)
    elif is_dataclass(first) and not isinstance(first, type):
        mapped_fields = {
            name: map_arrays(function, *(getattr(element, name) for element in aggregates))
            for name in (dataclass_field.name for dataclass_field in fields(first))
        }
        result = replace(first, **mapped_fields)
    elif isinstance(first, tuple) and first and is_dataclass(first[0]):
        sequences: Any = aggregates
        result = tuple(map_arrays(function, *row) for row in zip(*sequences, strict=True))
    return result  # type: ignore[no-any-return]


def stack_aggregates(aggregates: Sequence[T]) -> T:
    """Return aggregates of equal shape as one batch, along a new first axis."""
    return map_arrays(lambda *arrays: np.stack(arrays), *aggregates)
