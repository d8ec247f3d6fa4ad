"""Checks that units were assigned to variants as planned."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslift.arrays import Bools, Floats, divide_or_zero
from bayeslift.formatting import format_count, format_percent, join_words
from bayeslift.inference.days import DayAxis
from bayeslift.inference.diagnostics.check import Diagnostic, get_batch_row
from bayeslift.inference.diagnostics.exclusion import DayExclusion
from bayeslift.messages import Message, Option
from bayeslift.numerics.special import log_gamma
from bayeslift.spec import TableSpec

# By Ville's inequality, a healthy test ever exceeds a Bayes factor of B at most 1 / B of the time.
_LOG_THRESHOLD_OVERALL = math.log(150)
_LOG_THRESHOLD_DAILY = math.log(500)
_LOG_THRESHOLD_SUBGROUP = math.log(1_000)
_DIRICHLET_CONCENTRATIONS = (20, 2e3, 2e5)  # a split that is off by tens, ones or tenths of a point
_MAX_MULTIPLE_EXPOSURE_FRACTION = 0.01
_MAX_UNEVEN_NULL_FRACTION = 0.01
_RARE_VARIANT_FRACTION = 0.002


def compute_split_evidence(counts: Floats, shares: Floats) -> Floats:
    """Return the log Bayes factor of a Dirichlet-distributed split against `shares`."""
    # A variant without a planned share is left out, and each unit beyond a few is evidence.
    unplanned_count = (counts * (shares == 0)).sum(-1)
    counts, shares = counts * (shares > 0), np.where(shares > 0, shares, 1)
    total = counts.sum(-1)
    excess_count: Floats = (unplanned_count - _RARE_VARIANT_FRACTION * total).clip(0)
    log_likelihoods = [
        log_gamma(concentration)
        - log_gamma(concentration + total)
        + (log_gamma(concentration * shares + counts) - log_gamma(concentration * shares)).sum(-1)
        for concentration in _DIRICHLET_CONCENTRATIONS
    ]
    evidence: Floats = _average_logs(log_likelihoods) - (counts * np.log(shares)).sum(-1)
    return evidence + excess_count


def _average_logs(logs: Sequence[Floats] | Floats) -> Floats:
    average: Floats = np.logaddexp.reduce(logs) - math.log(len(logs))
    return average


def _format_mismatch(
    counts: Floats, shares: Floats, variants: Sequence[str], basis: str = "planned"
) -> str:
    observed = [f"{count:,.0f} in {name}" for count, name in zip(counts, variants, strict=True)]
    expected = " : ".join(f"{share * 100:.3g}" for share in shares)
    return f"{join_words(observed)}, which chance cannot explain under the {basis} {expected}"


def _describe_sample_ratio(counts: Floats, shares: Floats, variants: Sequence[str]) -> str:
    finding = f"Traffic is split {_format_mismatch(counts, shares, variants)}."
    if counts.min() < _RARE_VARIANT_FRACTION * counts.sum():
        return Message(
            f"{finding} Is {variants[int(counts.argmin())]} a misspelt name, or a variant that "
            "never ran? If not, see ",
            Option("split"),
            ".",
        )
    if np.ptp(shares):  # an unequal plan is already stated
        return f"{finding} Look for a fault in assignment or logging."
    # The example is not the observed split, since pasting that back would silence the check.
    return Message(
        f"{finding} Look for a fault in assignment or logging. If you planned an unequal split, "
        "state that plan, as in ",
        Option("split", "90,10"),
        ".",
    )


@dataclass(eq=False, repr=False)
class SampleRatio(Diagnostic):
    """The counts against the planned shares."""

    name = "sample ratio"
    severity = "fail"

    counts: Floats
    shares: Floats
    variants: Sequence[str]

    def detect_fault(self) -> Bools:
        # The maximised likelihood ratio bounds the Bayes factor, and costs far less.
        expected = self.counts.sum(-1, keepdims=True) * self.shares
        log_ratios = np.log(divide_or_zero(self.counts, expected).clip(1e-300))
        is_found = np.array((self.counts * log_ratios).sum(-1) > _LOG_THRESHOLD_OVERALL)
        if is_found.any():
            evidence = compute_split_evidence(self.counts[is_found], self.shares)
            is_found[is_found.copy()] = evidence > _LOG_THRESHOLD_OVERALL
        return is_found

    def describe_fault(self, batch_index: int) -> str:
        counts = get_batch_row(self.counts, batch_index)
        return _describe_sample_ratio(counts, self.shares, self.variants)

    def describe_pass(self) -> str:
        return "Traffic is split as planned."


@dataclass(eq=False, repr=False)
class DailySampleRatio(Diagnostic):
    """The split so far and on each day. A failure persists, even if the totals even out."""

    name = SampleRatio.name
    severity = "fail"

    days: DayAxis
    phase_shares: Floats
    table: TableSpec

    def detect_fault(self) -> Bools:
        has_bad_days = self._daily_evidence.cumsum(-1) > _LOG_THRESHOLD_DAILY
        return np.logical_or.accumulate(self.is_total_mismatched | has_bad_days, axis=-1)

    def describe_fault(self, batch_index: int) -> str:
        days, variants = self.days, self.days.variants
        first = batch_index - batch_index % len(days.times)
        so_far = slice(first, batch_index + 1)
        day = int(self._daily_evidence.ravel()[so_far].argmax())
        counts = get_batch_row(self._daily_counts, first + day)
        shares = self.phase_shares[days.phase_indices[day]]
        period = f"On {days.format_day(day)}"
        total_counts = get_batch_row(self._phase_counts[days.phase_indices[day]], batch_index)
        is_one_day = (
            compute_split_evidence(counts, shares)
            > _LOG_THRESHOLD_DAILY
            > compute_split_evidence(total_counts - counts, shares)
            and (self._daily_evidence.ravel()[so_far] > 1).sum() == 1 < batch_index + 1 - first
        )
        if is_one_day:
            return Message(
                f"{period}, traffic was split {_format_mismatch(counts, shares, variants)}. Look "
                "for a fault in assignment or logging on that day. ",
                DayExclusion(self.table, days.times).describe_remedy([day], batch_index - first),
            )
        if len(self.phase_shares) == 1 and self.is_total_mismatched.flat[batch_index]:
            return _describe_sample_ratio(total_counts, shares, variants) + Message(
                " If the split changed during the test, see ", Option("split", "varying"), "."
            )
        if compute_split_evidence(counts, shares) <= _LOG_THRESHOLD_OVERALL:
            day = int(self.is_found.ravel()[so_far].argmax())
            phase = self._phase_evidence.reshape(len(self.phase_shares), -1)[
                :, first + day
            ].argmax()
            counts = get_batch_row(self._phase_counts[phase], first + day)
            shares, period = self.phase_shares[phase], f"Up to {days.format_day(day)}"
        return Message(
            f"{period}, traffic was split {_format_mismatch(counts, shares, variants)}. A split "
            "that changes mixes the effect up with the calendar. Find the cause. If the change was "
            "intended, state each phase with ",
            Option("split"),
            " as DATE:90,10, or compare within days with ",
            Option("split", "varying"),
            ".",
        )

    def describe_pass(self) -> str:
        return "Traffic is split as planned."

    @cached_property
    def is_total_mismatched(self) -> Bools:
        """Whether the counts so far, within each phase, contradict the plan."""
        return _average_logs(self._phase_evidence) > _LOG_THRESHOLD_OVERALL

    @cached_property
    def _daily_counts(self) -> Floats:
        return self.days.compute_shared_increments(self.days.unit_count).clip(0)

    @cached_property
    def _phase_counts(self) -> list[Floats]:
        return [
            (self._daily_counts * (self.days.phase_indices == phase)[:, None]).cumsum(-2)
            for phase in range(len(self.phase_shares))
        ]

    @cached_property
    def _phase_evidence(self) -> Floats:
        return np.array(list(map(compute_split_evidence, self._phase_counts, self.phase_shares)))

    @cached_property
    def _daily_evidence(self) -> Floats:
        # The prior probability that a day is faulty declines, so healthy days cost little evidence.
        prior = 1 / (np.arange(len(self.days.times)) + 10)
        shares = self.phase_shares[self.days.phase_indices]
        evidence = compute_split_evidence(self._daily_counts, shares)
        return np.logaddexp(np.log1p(-prior), np.log(prior) + evidence)


@dataclass(eq=False, repr=False)
class SegmentSampleRatio(Diagnostic):
    """Each segment's split against the overall one, on the last day.

    Attributes:
        counts: By the segmentation's column and the segment's name, with shape (variants,).
        shares: The observed shares of all units.
    """

    name = "split by segment"
    severity = "fail"

    counts: Mapping[tuple[str, str], Floats]
    shares: Floats
    variants: Sequence[str]
    shape: tuple[int, ...]

    def detect_fault(self) -> Bools:
        return np.full(self.shape, _average_logs(self._evidence) > _LOG_THRESHOLD_SUBGROUP)

    def describe_fault(self, batch_index: int) -> str:
        column, segment = list(self.counts)[int(self._evidence.argmax())]
        counts = self.counts[column, segment]
        return Message(
            f"Where {column} is {segment}, traffic is split "
            f"{_format_mismatch(counts, self.shares, self.variants, 'overall')}. The pooled result "
            f"then mixes the effect up with {column}. If each segment had its own split, analyse "
            "them one at a time with ",
            Option("where"),
            f". If the test itself can change {column}, do not segment by it.",
        )

    def describe_pass(self) -> str:
        return "Traffic is split alike in all segments."

    @cached_property
    def _evidence(self) -> Floats:
        return compute_split_evidence(np.array(list(self.counts.values())), self.shares)


@dataclass(eq=False, repr=False)
class MultipleExposures(Diagnostic):
    """The fraction of units that were excluded for being in several variants."""

    name = "users in several variants"
    severity = "fail"

    excluded_count: int
    kept_count: float
    shape: tuple[int, ...]

    def detect_fault(self) -> Bools:
        return np.full(self.shape, self._fraction > _MAX_MULTIPLE_EXPOSURE_FRACTION)

    def describe_fault(self, batch_index: int) -> str:
        return Message(
            f"{format_count(self.excluded_count, 'user')} ({format_percent(self._fraction)} of "
            "all) saw more than one variant. Leaving out so many biases the result: fix assignment "
            "and run again. If the table lists only buyers, give it as ",
            Option("events"),
            " beside all visitors.",
        )

    def describe_pass(self) -> str:
        return (
            f"Under {_MAX_MULTIPLE_EXPOSURE_FRACTION:.0%} of users saw several variants, and they "
            "are left out."
        )

    @property
    def _fraction(self) -> float:
        return self.excluded_count / (self.excluded_count + self.kept_count)


@dataclass(eq=False, repr=False)
class UnevenNulls(Diagnostic):
    """Excluding units with a null outcome is unbiased only if every variant loses its share."""

    name = "uneven blanks"
    severity = "fail"

    metric_name: str
    null_count: Floats
    unit_count: Floats
    variants: Sequence[str]

    def detect_fault(self) -> Bools:
        is_uneven = compute_split_evidence(self.null_count, self._shares) > _LOG_THRESHOLD_SUBGROUP
        is_material = self.null_count.sum(-1) > _MAX_UNEVEN_NULL_FRACTION * self.unit_count.sum(-1)
        return np.asarray(is_uneven & is_material)

    def describe_fault(self, batch_index: int) -> str:
        counts, shares = (get_batch_row(a, batch_index) for a in (self.null_count, self._shares))
        return Message(
            f"The blanks in {self.metric_name} are "
            f"{_format_mismatch(counts, shares, self.variants, 'overall')}. Leaving them out "
            "biases the result. If a blank means 0, state ",
            Option("blanks", "zero"),
            ".",
        )

    def describe_pass(self) -> str:
        return f"Blanks in {self.metric_name} do not favour a variant."

    @property
    def _shares(self) -> Floats:
        return divide_or_zero(self.unit_count, self.unit_count.sum(-1, keepdims=True))
