"""A health check, and the view of it that a result holds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from bayeslift.arrays import Bools, Floats, Ints, ScalarOrArray, unwrap_scalar

Severity = Literal["warn", "fail"]


class Diagnostic(ABC):
    """The computation behind a check, on the whole batch. It runs when it is first read."""

    name: ClassVar[str]
    severity: ClassVar[Severity]

    @abstractmethod
    def detect_fault(self) -> Bools:
        """Return where the fault is found, with the shape of the batch."""

    @abstractmethod
    def describe_fault(self, batch_index: int) -> str:
        """Return what was found at the flat `batch_index`, and what to do about it."""

    @abstractmethod
    def describe_pass(self) -> str:
        """Return the message where nothing is found."""

    @cached_property
    def is_found(self) -> Bools:
        """The cached result of `detect_fault`."""
        return np.asarray(self.detect_fault())


@dataclass(frozen=True, repr=False, eq=False)
class Check:
    """One health check. In a batch, `status` and `message` are arrays."""

    diagnostic: Diagnostic
    batch_indices: Ints | None = None  # flat indices into the diagnostic's batch; None for all

    @property
    def name(self) -> str:
        """What is checked, such as "sample ratio"."""
        return self.diagnostic.name

    @property
    def severity(self) -> Severity:
        """The status if the fault is found."""
        return self.diagnostic.severity

    @property
    def is_found(self) -> Bools:
        """Whether the fault is found."""
        is_found = self.diagnostic.is_found
        if self.batch_indices is None:
            return is_found
        return np.asarray(is_found.take(self.batch_indices))

    @property
    def status(self) -> ScalarOrArray:
        """One of "ok", "warn" and "fail"."""
        return unwrap_scalar(np.where(self.is_found, self.severity, "ok"))

    @property
    def message(self) -> ScalarOrArray:
        """What was found, and what to do about it."""
        is_found = self.is_found
        indices = np.arange(is_found.size) if self.batch_indices is None else self.batch_indices
        messages = np.full(is_found.size, self.diagnostic.describe_pass(), dtype=object)
        for index in np.flatnonzero(is_found):
            messages[index] = self.diagnostic.describe_fault(int(np.ravel(indices)[index]))
        return unwrap_scalar(messages.reshape(is_found.shape))

    def select_batch(self, indices: Ints) -> "Check":
        """Return the check of the elements at the flat `indices`."""
        if self.batch_indices is not None:
            indices = self.batch_indices.take(indices)
        return replace(self, batch_indices=indices)

    def __repr__(self) -> str:
        return f"Check({self.name!r}, {self.status!r}, {self.message!r})"


def get_batch_row(per_variant: Floats, batch_index: int) -> Floats:
    """Return the variants' values at the flat `batch_index` of a (*batch, variants) array."""
    row: Floats = per_variant.reshape(-1, per_variant.shape[-1])[batch_index]
    return row
