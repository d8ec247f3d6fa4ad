"""The operating characteristics of a stopping policy, estimated from simulated runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayeslift.arrays import Bools, Floats, Ints
from bayeslift.inference.outcome import Reason

# The reasons for which a run ends, by the name of the ending. `Policy` splits winners into true
# and false ones. Severe harm is a win for the control.
_WINNER_REASONS = (Reason.WINNER, Reason.SEVERE_HARM)
_OTHER_ENDINGS = {
    "non_inferior": (Reason.NON_INFERIOR,),
    "futile": (Reason.FUTILE, Reason.FINAL_LOOK),
    "safe": (Reason.SAFE,),
}
# A safe choice is optional, so it does not end a simulated run.
TERMINAL_REASONS = (*_WINNER_REASONS, *_OTHER_ENDINGS["non_inferior"], *_OTHER_ENDINGS["futile"])


class SimulatedEstimate(NamedTuple):
    """A mean over simulated runs, and its Monte Carlo standard error."""

    value: float
    error: float

    @classmethod
    def from_runs(cls, values: Floats | Bools) -> Self:
        """Return the estimate from one value for each run."""
        return cls(float(values.mean()), float(values.std() / np.sqrt(len(values))))


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedRuns:
    """The daily outcomes of simulated experiments, up to each one's first terminal reason.

    Attributes:
        true_values: Shape (runs, variants), negated if lower is better.
        reasons: The `Reason` of each day's decision, shape (runs, days).
        choices: The variant that is chosen on each day, or else the leader; the same shape.
    """

    true_values: Floats
    reasons: NDArray[np.int8]
    choices: NDArray[np.int16]


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """The result of ending each test at its first decision, or after `days` with the leader.

    Each share is of all simulated tests, by day `days`.

    Attributes:
        simulated_runs: The daily outcomes.
        days: The maximum duration of a test.
        stop_at_safe: Whether a safe choice ends a test.
    """

    simulated_runs: SimulatedRuns
    days: int
    stop_at_safe: bool

    @property
    def horizon(self) -> int:
        """The number of simulated days, which can exceed `days`."""
        return int(self.simulated_runs.reasons.shape[1])

    @cached_property
    def by_day(self) -> dict[str, Floats]:
        """The share of tests with each ending by the end of day 1, 2, and so on to `horizon`.

        The keys are winner, false_winner, non_inferior, futile, safe and undecided.
        """
        shares = {name: self.compute_curve(ended) for name, ended in self._endings.items()}
        return shares | {"undecided": np.maximum(1 - np.sum(list(shares.values()), axis=0), 0)}

    @property
    def winner(self) -> SimulatedEstimate:
        """The share that name a winner that is truly better."""
        return self.estimate_share(self._endings["winner"])

    @property
    def false_winner(self) -> SimulatedEstimate:
        """The share that name a winner that is not truly better."""
        return self.estimate_share(self._endings["false_winner"])

    @property
    def non_inferior(self) -> SimulatedEstimate:
        """The share that ship a treatment once a harm of the margin's size is ruled out."""
        return self.estimate_share(self._endings["non_inferior"])

    @property
    def futile(self) -> SimulatedEstimate:
        """The share that keep the control for futility, or at the planned size."""
        return self.estimate_share(self._endings["futile"])

    @property
    def safe(self) -> SimulatedEstimate:
        """The share that end with a safe choice."""
        return self.estimate_share(self._endings["safe"])

    @property
    def undecided(self) -> SimulatedEstimate:
        """The share without a decision."""
        return SimulatedEstimate.from_runs(self._stop_days > self.days)

    @property
    def worse_chosen(self) -> SimulatedEstimate:
        """The share that decide for a treatment that is truly worse than the control."""
        true_values = self.simulated_runs.true_values
        return self.estimate_share(self._get_chosen_values(self.days) < true_values[:, 0])

    @property
    def loss(self) -> SimulatedEstimate:
        """The mean of `losses`."""
        return SimulatedEstimate.from_runs(self.losses)

    @property
    def losses(self) -> Floats:
        """Each run's shortfall from the truly best variant, relative to the control's value."""
        true_values = self.simulated_runs.true_values
        shortfalls = true_values.max(1) - self._get_chosen_values(self.days)
        losses: Floats = shortfalls / np.abs(true_values[:, 0])
        return losses

    @property
    def mean_days(self) -> SimulatedEstimate:
        """The mean duration of a test."""
        return SimulatedEstimate.from_runs(np.minimum(self._stop_days, self.days))

    def days_to_decide(self, share: float) -> float:
        """Return the day by which `share` of the tests have ended, or inf if past `horizon`."""
        return float(np.quantile(self._stop_days, share, method="inverted_cdf"))

    def find_runs(self, goal: str) -> Bools:
        """Return which runs reach `goal` within `horizon`: an ending's name, or "ship"."""
        if goal != "ship":
            return self._endings[goal]
        choices = self._get_final(self.simulated_runs.choices, self.horizon)
        return np.isfinite(self._stop_days) & (choices > 0)

    def estimate_share(self, is_counted: Bools) -> SimulatedEstimate:
        """Return the share of all runs that are counted and end by day `days`."""
        return SimulatedEstimate.from_runs(is_counted & (self._stop_days <= self.days))

    def compute_curve(self, is_counted: Bools) -> Floats:
        """Return the share of all runs that are counted and end by each day. All must end."""
        counts = np.bincount(self._stop_days[is_counted].astype(int) - 1, minlength=self.horizon)
        curve: Floats = counts.cumsum() / len(is_counted)
        return curve

    def __repr__(self) -> str:
        shares = ", ".join(
            f"{name}={curve[self.days - 1]:.1%}" for name, curve in self.by_day.items()
        )
        return f"<Policy by day {self.days}: {shares}>"

    @cached_property
    def _stop_days(self) -> Floats:
        """The day on which each run ends, counting from 1; inf if it does not."""
        stopping_reasons = (
            (*TERMINAL_REASONS, Reason.SAFE) if self.stop_at_safe else TERMINAL_REASONS
        )
        stops = np.isin(self.simulated_runs.reasons, stopping_reasons)
        return np.where(stops.any(1), stops.argmax(1) + 1, np.inf)

    @cached_property
    def _endings(self) -> dict[str, Bools]:
        true_values = self.simulated_runs.true_values
        reasons = self._get_final(self.simulated_runs.reasons, self.horizon)
        is_truly_better = np.where(
            self._get_final(self.simulated_runs.choices, self.horizon) > 0,
            self._get_chosen_values(self.horizon) > true_values[:, 0],
            true_values[:, 0] > true_values[:, 1:].max(1),
        )
        has_winner = np.isin(reasons, _WINNER_REASONS)
        has_ended = np.isfinite(self._stop_days)
        return {
            "winner": has_winner & is_truly_better,
            "false_winner": has_winner & ~is_truly_better,
            **{name: has_ended & np.isin(reasons, codes) for name, codes in _OTHER_ENDINGS.items()},
        }

    def _get_final(self, codes: NDArray[np.signedinteger], last_day: int) -> Ints:
        """Return each run's element of `codes` on the day that it ends, or else on `last_day`."""
        day_indices = np.minimum(self._stop_days, last_day).astype(np.intp) - 1
        return codes[np.arange(len(codes)), day_indices].astype(np.intp)

    def _get_chosen_values(self, last_day: int) -> Floats:
        choices = self._get_final(self.simulated_runs.choices, last_day)
        return self.simulated_runs.true_values[np.arange(len(choices)), choices]
