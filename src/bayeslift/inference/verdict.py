"""The public verdict: the decision, the reason for it, and what to expect."""

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np

from bayeslift.arrays import Ints, ScalarOrArray, unwrap_scalar
from bayeslift.inference.changes import ReportedChanges
from bayeslift.inference.details import format_details
from bayeslift.inference.evaluation import Evaluation
from bayeslift.inference.findings import Findings
from bayeslift.inference.headlines import format_headline
from bayeslift.inference.outcome import Decision, Reason, Status
from bayeslift.messages import join_messages


class Verdict:
    """What to do about an experiment, and why. In a batch, each attribute is an array.

    Example:
        >>> import bayeslift as bl
        >>> totals = {"A": bl.BinomialData(100_000, 5_000), "B": bl.BinomialData(100_000, 5_600)}
        >>> verdict = bl.compare(totals).verdict
        >>> verdict.decision, verdict.variant, verdict.reason
        ('ship', 'B', 'winner')
    """

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation

    @property
    def decision(self) -> ScalarOrArray:
        """What to do: "ship", "keep_control", "keep_running" or "invalid"."""
        return _decode_names(Decision, self._evaluation.outcome.decision)

    @property
    def reason(self) -> ScalarOrArray:
        """Why, as the lower-case name of a `Reason`, such as "too_early" or "blocked"."""
        return _decode_names(Reason, self._evaluation.outcome.reason)

    @property
    def status(self) -> ScalarOrArray:
        """What the first metric shows: "winner", "safe", "undecided" or "invalid"."""
        return _decode_names(Status, self._evaluation.outcome.status)

    @property
    def variant(self) -> ScalarOrArray:
        """The variant that `status` calls the winner or safe, or else None."""
        outcome = self._evaluation.outcome
        is_chosen = (outcome.status == Status.WINNER) | (outcome.status == Status.SAFE)
        return self._get_variant_names(np.where(is_chosen, outcome.variant, -1))

    @property
    def leader(self) -> ScalarOrArray:
        """The variant that is chosen, or the best that is not blocked. None if invalid."""
        outcome = self._evaluation.outcome
        return self._get_variant_names(
            np.where(outcome.status == Status.INVALID, -1, outcome.variant)
        )

    @property
    def treatment(self) -> ScalarOrArray:
        """The treatment whose lift the verdict reports: the leader, or its closest rival."""
        return self._get_variant_names(self._evaluation.reported_treatment)

    @property
    def headline(self) -> ScalarOrArray:
        """The verdict in one sentence."""
        return self._collect(self._headlines)

    @property
    def details(self) -> ScalarOrArray:
        """A tuple of further sentences: the risk, the rivals, and what to expect."""
        return self._collect(self._details)

    @property
    def details_by_topic(self) -> ScalarOrArray:
        """A dict with the same sentences, by topics such as "harmed_segments" and "timing"."""
        return self._collect(self._details_by_topic)

    @property
    def message(self) -> ScalarOrArray:
        """The headline, then the details."""
        return self._collect(
            [
                join_messages(" ", [headline, *details])
                for headline, details in zip(self._headlines, self._details, strict=True)
            ]
        )

    @property
    def expected_lift(self) -> ScalarOrArray:
        """The lift of `treatment` to plan on, which is shrunk toward 0.

        It is None (NaN in a batch) if the test is invalid, every treatment is blocked, the gain
        would not last, or the metric has no relative lift.
        """
        lift = self._evaluation.expected_lift
        return unwrap_scalar(lift) if lift.ndim or math.isfinite(lift) else None

    @property
    def guardrails(self) -> ScalarOrArray:
        """A tuple with a `GuardrailState` for each guardrail and treatment."""
        return self._collect([findings.guardrail_states for findings in self._findings])

    @property
    def blocked(self) -> ScalarOrArray:
        """A tuple with the names of the treatments that a guardrail blocks."""
        return self._collect([findings.blocked_names for findings in self._findings])

    @property
    def harmed_segments(self) -> ScalarOrArray:
        """A tuple with a `HarmedSegment` for each segment that `treatment` is shown to harm."""
        return self._collect([findings.harmed_segments for findings in self._findings])

    @property
    def since(self) -> ScalarOrArray:
        """With a time column: the day since which the decision has held. Otherwise None."""
        return self._collect([findings.decision_start for findings in self._findings])

    @property
    def max_design_effect(self) -> ScalarOrArray:
        """For a win in summed totals: the largest design effect that it survives, or else None."""
        return self._collect([findings.max_design_effect for findings in self._findings])

    @property
    def more_visitors(self) -> ScalarOrArray:
        """The (low, high) further visitors that a decision likely takes, or None."""
        return self._collect([findings.further_units for findings in self._findings])

    @property
    def more_days(self) -> ScalarOrArray:
        """The same in days, where the data has them."""
        return self._collect([findings.further_days for findings in self._findings])

    def __repr__(self) -> str:
        if self._evaluation.shape:
            return f"<Verdict, batch of shape {self._evaluation.shape}>"
        return f"<Verdict {self.status}: {self.headline}>"

    @cached_property
    def _findings(self) -> list[Findings]:
        changes = ReportedChanges(self._evaluation)
        return [Findings(changes, index) for index in np.ndindex(self._evaluation.shape)]

    @cached_property
    def _headlines(self) -> list[str]:
        return list(map(format_headline, self._findings))

    @cached_property
    def _details_by_topic(self) -> list[dict[str, tuple[str, ...]]]:
        return [format_details(findings) for findings in self._findings]

    @property
    def _details(self) -> list[tuple[str, ...]]:
        return [sum(by_topic.values(), ()) for by_topic in self._details_by_topic]

    def _get_variant_names(self, indices: Ints) -> ScalarOrArray:
        return np.array([*self._evaluation.variants, None], dtype=object)[indices]

    def _collect(self, values: Sequence[object]) -> ScalarOrArray:
        array = np.fromiter(values, dtype=object, count=len(values))
        return unwrap_scalar(array.reshape(self._evaluation.shape))


def _decode_names(codes_type: type[IntEnum], codes: Ints) -> ScalarOrArray:
    return unwrap_scalar(np.array([code.name.lower() for code in codes_type])[codes])
