"""Checks on the days of a table, and on rows of totals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslift.aggregates import Moments
from bayeslift.arrays import Bools, Floats, divide_or_zero
from bayeslift.inference.days import DayAxis, compute_increments
from bayeslift.inference.diagnostics.check import Diagnostic
from bayeslift.messages import Message, Option

# The log likelihood ratio at which rows are taken for running totals. Traffic that ramps up adds
# ever larger steps and running totals mostly do not, so steady steps need less evidence.
_RUNNING_EVIDENCE_IF_STEADY, _RUNNING_EVIDENCE = 2.5, 7
_MIN_RISING_STEPS = 5
_MAX_EVIDENCE_PER_STEP = 12


@dataclass(eq=False, repr=False)
class FallingTotals(Diagnostic):
    """Running totals that decrease. The failure persists."""

    name = "falling totals"
    severity = "fail"

    days: DayAxis
    totals: Sequence[Floats]

    def detect_fault(self) -> Bools:
        return np.logical_or.accumulate(self._falls.any(-1), axis=-1)

    def describe_fault(self, batch_index: int) -> str:
        by_experiment = self._falls.reshape(-1, *self._falls.shape[-2:])
        day, variant = np.argwhere(by_experiment[batch_index // len(self.days.times)])[0]
        return Message(
            f"The running totals of {self.days.variants[variant]} fall on "
            f"{self.days.format_day(day)}. If the rows are daily totals, omit ",
            Option("cumulative", True),
            "; if not, repair the export.",
        )

    def describe_pass(self) -> str:
        return "No running total falls."

    @cached_property
    def _falls(self) -> Bools:
        falls = [compute_increments(total) < -1e-9 * np.abs(total) for total in self.totals]
        return np.asarray(np.any(falls, axis=0))


@dataclass(eq=False, repr=False)
class UndeclaredRunningTotals(Diagnostic):
    """Rows that were added up as daily totals, but behave like running totals."""

    name = "running totals"
    severity = "fail"

    days: DayAxis
    moments: Moments

    def detect_fault(self) -> Bools:
        moments, is_reported = self.moments, self.days.is_reported
        # Counts of non-zero values are the most informative, unless all values are non-zero.
        outcomes = moments.nonzero_count
        rate = divide_or_zero(outcomes + 0.5, moments.unit_count + 1)
        variance = rate * (1 - rate)
        if moments.sum_squared_deviations is not None and (outcomes == moments.unit_count).all():
            outcomes = moments.total
            variance = divide_or_zero(moments.sum_squared_deviations, moments.unit_count)
        row_units = compute_increments(moments.unit_count)
        unit_steps = compute_increments(row_units)
        outcome_steps = compute_increments(compute_increments(outcomes))

        # A step between running totals has the variance of the step, and one between daily totals
        # has that of both days.
        residuals = outcome_steps - divide_or_zero(outcomes, moments.unit_count) * unit_steps
        squares = divide_or_zero(residuals**2, variance)
        if_running, if_daily = unit_steps.clip(1), (2 * row_units - unit_steps).clip(1)
        misfit = np.minimum(squares / if_running - squares / if_daily, _MAX_EVIDENCE_PER_STEP)
        terms = (np.log(if_daily / if_running) - misfit) * is_reported * (unit_steps > 0)
        evidence = terms.sum(-1).cumsum(-1) / 2

        is_rising = (unit_steps >= 0) & ((outcome_steps >= 0) | moments.is_signed) | ~is_reported
        is_steady = (unit_steps <= 1.5 * row_units[..., :1, :]).all(-1)
        return np.asarray(
            np.logical_and.accumulate(is_rising.all(-1), axis=-1)
            & ((unit_steps > 0).all(-1).cumsum(-1) >= _MIN_RISING_STEPS)
            & (evidence > np.where(is_steady, _RUNNING_EVIDENCE_IF_STEADY, _RUNNING_EVIDENCE))
        )

    def describe_fault(self, batch_index: int) -> str:
        return Message(
            "Every day's counts are at least those of the day before, as running totals are. If "
            "they are, state ",
            Option("cumulative", True),
            "; if each row is one day, state ",
            Option("cumulative", False),
            ".",
        )

    def describe_pass(self) -> str:
        return "The rows look like daily totals."


@dataclass(eq=False, repr=False)
class SummedVisitors(Diagnostic):
    """An unconditional warning, since totals cannot show whether visitors return."""

    name = "summed visitors"
    severity = "warn"

    shape: tuple[int, ...]
    has_days: bool

    def detect_fault(self) -> Bools:
        return np.ones(self.shape, dtype=bool)

    def describe_fault(self, batch_index: int) -> str:
        message = Message(
            "Adding up rows assumes that no visitor returns; if many do, give rows with a user id, "
            "or state ",
            Option("design_effect"),
            ".",
        )
        if self.has_days:
            return message
        return Message(
            "Several rows of totals were added up unchecked. If they are days, state ",
            Option("time"),
            ": days that disagree, or running totals, can turn the verdict. ",
            message,
        )

    def describe_pass(self) -> str:
        return ""


@dataclass(eq=False, repr=False)
class Overdispersion(Diagnostic):
    """Daily lifts that vary more than sampling explains, so that the variance was inflated."""

    name = "days disagree"
    severity = "warn"

    metric_name: str
    variance_factor: Floats  # shape (*batch, days, 1)

    def detect_fault(self) -> Bools:
        return self.variance_factor[..., 0] > 1

    def describe_fault(self, batch_index: int) -> str:
        return (
            f"The lift in {self.metric_name} swings from day to day far more than chance allows, "
            f"so its intervals are {np.sqrt(self.variance_factor.flat[batch_index]):.1f} times as "
            "wide as the counts alone suggest. Look for campaigns or bots that hit one variant."
        )

    def describe_pass(self) -> str:
        return f"The days agree on the lift in {self.metric_name}."
