"""Integrals over the maximum, or the minimum, of independent random variables."""

import numpy as np

from bayeslift.arrays import Floats, Ints
from bayeslift.numerics.density import Density
from bayeslift.numerics.interpolation import InterpolationTable
from bayeslift.numerics.panels import (
    GAUSS,
    GAUSS_WEIGHTS,
    build_integration_matrix,
    deduplicate_edges,
    multiply_in_blocks,
    sample_density,
    subdivide_edges,
)

INTEGRAL_AT_GAUSS_NODES = build_integration_matrix(GAUSS)
# Fractions of the support. The narrow last panels are dropped if they have no mass, and otherwise
# resolve a discontinuity at the upper bound, as at a rate of 1.
_MAXIMUM_EDGE_FRACTIONS = np.array([*np.arange(8) / 8, 1 - 1e-3, 1 - 1e-6, 1 - 1e-10, 1])


class MaximumIntegral:
    """Ranking statistics of groups of variables, by quadrature on one grid for each group.

    "Best" is the maximum, or with `minimize` the minimum. Array arguments and results have shape
    (groups, group_size).

    Args:
        variables: One row for each variable, group after group.
        group_size: The number of variables in a group.
        is_log_scale: Whether `variables` holds the distributions of their logarithms.
        minimize: Whether the lowest variable is the best.
    """

    def __init__(
        self, variables: Density, group_size: int, *, is_log_scale: bool, minimize: bool
    ) -> None:
        offsets = np.arange(group_size)[:, None, None]
        panels, densities = sample_density(
            lambda groups, points: variables.pdf(groups * group_size + offsets, points),
            merge_group_edges(variables.edges, group_size),
        )
        preceding_mass, total_mass = panels.accumulate_masses(GAUSS_WEIGHTS @ densities)
        cdfs = multiply_in_blocks(INTEGRAL_AT_GAUSS_NODES, densities)
        cdfs += preceding_mass[:, None]
        cdfs /= total_mass[:, None]
        densities /= total_mass[:, None]
        self._panels, self._group_starts = panels, panels.find_row_starts()
        self._is_log_scale, self._minimize, self._densities = is_log_scale, minimize, densities
        # P(a variable is worse than a node), with a floor that makes it a safe divisor.
        self._prob_worse = np.maximum(1 - cdfs if minimize else cdfs, 1e-40)
        self._prob_all_worse = self._prob_worse.prod(0)

    def compute_ranking(self, means: Floats | None) -> Floats:
        """Return P(best), P(beats the first of its group) and the expected loss, stacked.

        Args:
            means: The exact means, which supply the part of a heavy tail outside the grid.
        """
        prob_best = self._integrate_samples(self._compute_best_densities())
        prob_best /= prob_best.sum(1, keepdims=True)
        prob_beats_first = np.minimum(
            self._integrate_samples(self._densities * self._prob_worse[0]), 1
        )
        return np.array([prob_best, prob_beats_first, self._compute_expected_loss(means)])

    def _compute_expected_loss(self, means: Floats | None) -> Floats:
        """Return the expected distance from each variable to the best of its group.

        It is the integral over x of P(this variable is worse than x, and some other is not).
        """
        jacobian = self._panels.half_width
        if self._is_log_scale:
            jacobian = jacobian * np.exp(self._panels.map_points(GAUSS.points))
        integrand = (self._prob_worse - self._prob_all_worse) * jacobian
        losses = np.maximum(self._integrate_samples(integrand), 0)
        half_spans = np.add.reduceat(self._panels.half_width, self._group_starts)
        has_heavy_tail = self._is_log_scale and half_spans.max() >= 1
        if means is None or not has_heavy_tail:
            return losses
        survival = self._prob_worse if self._minimize else 1 - self._prob_worse
        lower_bounds = np.exp(self._panels.left[self._group_starts, None])
        truncated_means = lower_bounds + self._integrate_samples(survival * jacobian)
        remainders = _compute_tail_remainder(means, truncated_means)
        if not self._minimize:
            is_other = ~np.eye(means.shape[1], dtype=bool)
            remainders = np.where(is_other, remainders[:, None], 0).sum(2)
        return np.maximum(losses + remainders, 0)

    def compute_best_moment(self, power: int, moments: Floats) -> Floats:
        """Return E[best ** power] for each group on the log scale, given each E[X ** power]."""
        values = np.exp(power * self._panels.map_points(GAUSS.points))
        contributions = self._integrate_samples(self._compute_best_densities() * values)
        if (power < 0) == self._minimize:  # a variable is then the best throughout its heavy tail
            truncated_moments = self._integrate_samples(self._densities * values)
            contributions += _compute_tail_remainder(moments, truncated_moments)
        moment: Floats = contributions.sum(1)
        return moment

    def _compute_best_densities(self) -> Floats:
        """Return each variable's density times the probability that all others are worse."""
        densities: Floats = self._densities * self._prob_all_worse / self._prob_worse
        return densities

    def _integrate_samples(self, samples: Floats) -> Floats:
        return np.add.reduceat(GAUSS_WEIGHTS @ samples, self._group_starts, axis=1).T


def tabulate_maximum(variables: Density, group_size: int, *, minimize: bool) -> InterpolationTable:
    """Return the distribution of each group's maximum, or with `minimize` of its minimum."""
    table = InterpolationTable.from_density(variables)
    offsets = np.arange(group_size)[:, None, None]

    def compute_cdf(groups: Ints, points: Floats) -> Floats:
        cdfs = table.cdf(groups * group_size + offsets, points)
        cdf: Floats = 1 - (1 - cdfs).prod(0) if minimize else cdfs.prod(0)
        return cdf

    bounds = table.edges[:, [0, -1]].reshape(-1, group_size, 2)
    low, high = (bounds.min(1) if minimize else bounds.max(1)).T
    edges = low[:, None] + (high - low)[:, None] * _MAXIMUM_EDGE_FRACTIONS
    return InterpolationTable.from_cdf(compute_cdf, edges)


def merge_group_edges(edges: Floats, group_size: int) -> Floats:
    """Return, for each group of `group_size` rows, edges that resolve all of those rows."""
    if group_size > 2:
        # The maximum of many variables has a narrower distribution than any one of them.
        piece_count = np.ceil(np.log10(group_size) * 1.5)
        edges = subdivide_edges(deduplicate_edges(edges), np.full((len(edges), 1), piece_count))
        # Rounding to powers of two makes similar rows share edges, so the cost stays linear.
        gaps = np.diff(edges, prepend=-np.inf, append=np.inf)
        is_padding = gaps[:, :-1] == 0
        gaps[gaps == 0] = np.inf
        nearest_gaps = np.where(is_padding, 1, np.minimum(gaps[:, :-1], gaps[:, 1:]))
        resolution = np.exp2(np.floor(np.log2(nearest_gaps * piece_count / 4)))
        # The ends are rounded outward, so that no mass is lost.
        outward = 0.49 * (np.isinf(gaps[:, 1:]) - 1.0 * np.isinf(gaps[:, :-1]))
        edges = np.rint(edges / resolution + outward * (piece_count > 1)) * resolution
        edges = np.where(is_padding, edges[:, :1], edges)
    return np.sort(edges.reshape(len(edges) // group_size, -1))


def _compute_tail_remainder(exact: Floats, truncated: Floats) -> Floats:
    """Return the part of a moment that lies outside the grid, or 0 within quadrature error."""
    remainder = exact - truncated
    return np.where(np.abs(remainder) > 1e-8 * truncated, remainder, 0)
