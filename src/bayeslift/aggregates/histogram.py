"""Mergeable histograms of rows' values, and the order statistics around one quantile."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslift.arrays import Floats, Ints, divide_or_zero

# Bins are equally wide on the log scale, and bound the relative error of a quantile at 0.4%.
LOG_BIN_WIDTH = math.log(1.004)
INTERVAL_Z = 1.959963984540054  # the Normal quantile at 0.975


class HistogramRequest(NamedTuple):
    """A kind's request for `QuantileAggregates`.

    Attributes:
        probability: The fraction of rows at or below the quantile.
        is_indicator: Whether a row only marks an event, which a percentile's never does.
    """

    probability: float
    is_indicator: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class QuantileAggregates:
    """A sample quantile and the order statistics that determine its precision.

    Arrays have shape (*batch, variants), and those of two sides a further axis (below, above). A
    z-score is a distance in rank, in standard errors of the fraction of rows below the quantile.

    Attributes:
        effective_row_count: The rows, divided by the design effect of that fraction.
        value: The quantile, interpolated linearly between order statistics; 0 without rows.
        bounds: The quantiles at `INTERVAL_Z` on both sides, or the extremes if those are nearer.
        bound_z_scores: Their distances, on the logit scale of rank. In the tail of a distribution,
            values are nearly linear in that scale, and convex in the rank itself.
        gaps: On both sides, the distance in value from the quantile's bin to the next one, or 0.
        gap_z_scores: Their distances in rank.
    """

    effective_row_count: Floats
    value: Floats
    bounds: Floats
    bound_z_scores: Floats
    gaps: Floats
    gap_z_scores: Floats


class Histogram(NamedTuple):
    """Counts of values in ascending bins. Arrays have shape (*batch, variants, bins).

    Attributes:
        counts: The values in each bin.
        minima: The least of them, which with `maxima` makes ties exact; 0 in an empty bin.
        maxima: The greatest of them.
    """

    counts: Floats
    minima: Floats
    maxima: Floats

    def summarize_quantile(self, probability: float, design_effect: Floats) -> QuantileAggregates:
        """Return the quantile at `probability`, for rows that have `design_effect`."""
        cumulative = self.counts.cumsum(-1)
        row_count = cumulative[..., -1:]
        effective_count = row_count / design_effect[..., None]
        last_rank = (row_count - 1).clip(0)
        rank = probability * last_rank
        rank_error = row_count * np.sqrt(probability * (1 - probability) / effective_count.clip(1))
        bound_ranks = (rank + INTERVAL_Z * rank_error * [-1, 1]).clip(0, last_rank)
        logit_distances = _compute_logit(bound_ranks, last_rank) - _compute_logit(rank, last_rank)
        logit_error = divide_or_zero(rank_error, row_count * probability * (1 - probability))

        bin_index = _find_bins(cumulative, np.rint(rank))
        bin_end = _take_bins(cumulative, bin_index)
        bin_start = bin_end - _take_bins(self.counts, bin_index)
        own_ranks = np.concatenate([bin_start, bin_end - 1], -1).clip(0)
        neighbor_ranks = (own_ranks + np.array([-1, 1])).clip(0, last_rank)
        gaps = self._get_order_statistics(cumulative, neighbor_ranks)
        gaps -= self._get_order_statistics(cumulative, own_ranks)
        return QuantileAggregates(
            effective_row_count=effective_count[..., 0],
            value=self._interpolate_ranks(cumulative, rank)[..., 0],
            bounds=self._interpolate_ranks(cumulative, bound_ranks),
            bound_z_scores=divide_or_zero(np.abs(logit_distances), logit_error),
            gaps=np.abs(gaps),
            gap_z_scores=divide_or_zero(np.abs(neighbor_ranks - rank), rank_error),
        )

    def _interpolate_ranks(self, cumulative: Floats, ranks: Floats) -> Floats:
        lower = self._get_order_statistics(cumulative, np.floor(ranks))
        upper = self._get_order_statistics(cumulative, np.ceil(ranks))
        values: Floats = lower + (ranks - np.floor(ranks)) * (upper - lower)
        return values

    def _get_order_statistics(self, cumulative: Floats, ranks: Floats) -> Floats:
        """Return the values at zero-based integer `ranks`, taken as evenly spaced in each bin."""
        indices = _find_bins(cumulative, ranks)
        count, minimum = _take_bins(self.counts, indices), _take_bins(self.minima, indices)
        position = divide_or_zero(ranks - (_take_bins(cumulative, indices) - count), count - 1)
        return minimum + position * (_take_bins(self.maxima, indices) - minimum)


def _compute_logit(ranks: Floats, last_rank: Floats) -> Floats:
    return np.log((ranks + 0.5) / (last_rank - ranks + 0.5))


def _find_bins(cumulative: Floats, ranks: Floats) -> Ints:
    indices: Ints = (cumulative[..., None, :-1] <= ranks[..., None]).sum(-1)
    return indices


def _take_bins(values: Floats, indices: Ints) -> Floats:
    return np.take_along_axis(values, indices, -1)
