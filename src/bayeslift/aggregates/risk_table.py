"""The life table of the time until an event, with right censoring."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeslift.arrays import Floats, divide_or_zero


class RiskTableRequest(NamedTuple):
    """A kind's request for a `RiskTable` over the metric's window.

    Attributes:
        is_indicator: A row is an event if its value is not 0.
    """

    is_indicator: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class RiskTable:
    """Units at risk and their first events, in consecutive bins of days since exposure.

    Arrays have shape (*batch, variants, bins).

    Attributes:
        bin_edges: From 0 to the end of the window, in days.
        at_risk: Units without an earlier event. One that is censored within the bin counts with the
            fraction of the bin in which it was observed.
        event_count: First events.
        offset_sum: The sum of their days since the start of the bin.
        offset_square_sum: The sum of those offsets squared.
        complete_count: Units that were exposed a whole window ago, shape (*batch, variants).
    """

    bin_edges: tuple[float, ...]
    at_risk: Floats
    event_count: Floats
    offset_sum: Floats
    offset_square_sum: Floats
    complete_count: Floats

    @cached_property
    def hazards(self) -> Floats:
        """The probability of an event in each bin, for a unit at risk."""
        return divide_or_zero(self.event_count, self.at_risk)

    @cached_property
    def survival(self) -> Floats:
        """The product-limit probability of no event before each of `bin_edges`."""
        survival = np.cumprod(1 - self.hazards, -1)
        return np.concatenate([np.ones_like(survival[..., :1]), survival], -1)

    @cached_property
    def remaining_means(self) -> Floats:
        """The mean days from each of `bin_edges` to the event or the window's end, if at risk."""
        time_in_bin = (1 - self.hazards) * np.diff(self.bin_edges)
        time_in_bin += divide_or_zero(self.offset_sum, self.at_risk)
        areas = np.zeros_like(self.survival)
        areas[..., :-1] = (self.survival[..., :-1] * time_in_bin)[..., ::-1].cumsum(-1)[..., ::-1]
        return divide_or_zero(areas, self.survival)

    @property
    def restricted_mean(self) -> Floats:
        """The area under the survival curve, with shape (*batch, variants)."""
        return self.remaining_means[..., 0]

    @property
    def influence_weights(self) -> Floats:
        """The change in `restricted_mean` for each day added to one unit at risk in each bin."""
        return divide_or_zero(self.survival[..., :-1], self.at_risk)

    @property
    def survivor_residuals(self) -> Floats:
        """The remaining days of a unit that survives each bin, less the mean of all at risk."""
        means = self.remaining_means
        residuals: Floats = np.diff(self.bin_edges) + means[..., 1:] - means[..., :-1]
        return residuals

    def compute_variance(self) -> Floats:
        """Return Greenwood's variance of `restricted_mean`, with the spread within bins added."""
        means = self.remaining_means[..., :-1]
        survivor_squares = (self.at_risk - self.event_count) * self.survivor_residuals**2
        event_squares = self.offset_square_sum - means * (
            2 * self.offset_sum - self.event_count * means
        )
        variance: Floats = (self.influence_weights**2 * (survivor_squares + event_squares)).sum(-1)
        return variance.clip(0)
