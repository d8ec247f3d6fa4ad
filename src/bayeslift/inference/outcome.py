"""The outcome of a rule, as integer codes so that a whole batch is a few arrays."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bayeslift.arrays import Bools, Ints


class Status(IntEnum):
    """What the data shows about the first metric."""

    UNDECIDED = 0
    WINNER = 1
    SAFE = 2
    INVALID = 3


class Decision(IntEnum):
    """What to do."""

    KEEP_RUNNING = 0
    SHIP = 1
    KEEP_CONTROL = 2
    INVALID = 3


class Reason(IntEnum):
    """Why that is the decision."""

    # Reasons to keep running.
    INSUFFICIENT_EVIDENCE = 0
    TOO_EARLY = 1
    GUARDRAIL_PENDING = 2
    FADED = 3
    EARLIER_CONVERSION = 4
    DENOMINATOR_DIFFERS = 5
    # Reasons to choose the outcome's variant, which may be the control.
    WINNER = 6
    SAFE = 7
    NON_INFERIOR = 8
    # Reasons to keep the control.
    BLOCKED = 9
    SEVERE_HARM = 10
    FUTILE = 11
    FINAL_LOOK = 12
    FAILED_CHECK = 13


class Outcome(NamedTuple):
    """Codes with the shape of the batch.

    Attributes:
        status: A `Status`.
        variant: The index of the chosen variant, or of the leader where none is chosen.
        reason: A `Reason`.
        decision: A `Decision`.
    """

    status: Ints
    variant: Ints
    reason: Ints
    decision: Ints

    @classmethod
    def from_variants(cls, variant: Ints) -> "Outcome":
        """Return the undecided outcome in which `variant` leads."""
        zeros = np.zeros_like(variant)
        return cls(zeros, variant, zeros, zeros)

    def choose(
        self, where: Bools, status: Status, reason: Reason, variant: Ints | int | None = None
    ) -> "Outcome":
        """Return this outcome with `variant` (by default the leader) chosen at `where`."""
        chosen = self.variant if variant is None else np.where(where, variant, self.variant)
        decision = np.where(chosen > 0, Decision.SHIP, Decision.KEEP_CONTROL)
        return self._replace(variant=chosen).override(where, decision, reason, status)

    def override(
        self,
        where: Bools,
        decision: Ints | Decision,
        reason: Reason,
        status: Ints | Status = Status.UNDECIDED,
    ) -> "Outcome":
        """Return this outcome with the given codes at `where`."""
        if not where.any():
            return self
        return Outcome(
            np.where(where, status, self.status),
            self.variant,
            np.where(where, reason, self.reason),
            np.where(where, decision, self.decision),
        )

    def select_batch(self, indices: Ints) -> "Outcome":
        """Return the elements at the flat `indices`."""
        return Outcome(*(np.asarray(np.take(codes, indices)) for codes in self))
