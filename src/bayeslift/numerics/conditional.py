"""Groups of variables in which each one's difference from the first has a prior.

Conditional on the first variable the others are independent, so every statistic is a weighted mean
over a `PosteriorGrid` of the first variable's values.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayeslift.arrays import Floats, Ints
from bayeslift.numerics.conditional_ranking import compute_ranking, compute_ranking_with_first
from bayeslift.numerics.convolution import compute_span_and_step, split_into_blocks, tabulate_sum
from bayeslift.numerics.density import Density, Exponentiated, Negated, Subset
from bayeslift.numerics.interpolation import InterpolationTable, fit_density
from bayeslift.numerics.maximum import merge_group_edges, tabulate_maximum
from bayeslift.numerics.mixture import NormalMixture
from bayeslift.numerics.panels import Panels, RowFunction, sample_density
from bayeslift.numerics.prior_grid import (
    PosteriorGrid,
    integrate_over_prior,
    merge_with_prior_edges,
)

# A mixture of likelihoods is sampled directly on uniform panels of this many grid steps. If that
# needs more panels, a likelihood has a discontinuity or is much narrower than the first variable.
_STEPS_PER_MIXTURE_PANEL = 4
_MAX_MIXTURE_PANELS = 60


class ConditionalDifferences:
    """The differences of some variables from the first, at each point of each group's grid.

    It is their `Density`, with one row for each (group, point, variable). The first variable's
    difference from itself is approximated by a very narrow Normal.

    Args:
        likelihoods: One row for each of `variables`, group after group.
        variables: Indices into the columns of the grids, starting with 0. The methods take
            positions in this tuple.
        grids: One for each group.
        prior: The distribution of each difference, as a batch of one.

    Attributes:
        points: Values of the first variable, shape (groups, points).
        weights: Their posterior probabilities. A shorter grid is padded with weights of 0.
    """

    def __init__(
        self,
        likelihoods: Density,
        variables: tuple[int, ...],
        grids: Sequence[PosteriorGrid],
        prior: NormalMixture,
    ) -> None:
        self._likelihoods, self._group_size, self._prior = likelihoods, len(variables), prior
        self._first_rows = np.arange(len(grids)) * len(variables)
        self._is_resolved = all(grid.is_resolved for grid in grids)
        sizes = np.array([len(grid.points) for grid in grids])[:, None]
        positions = np.arange(sizes.max())
        indices = sizes.cumsum(0) - sizes + np.minimum(positions, sizes - 1)
        self.points: Floats = np.concatenate([grid.points for grid in grids])[indices]
        self.weights: Floats = np.concatenate([grid.weights for grid in grids])[indices]
        self.weights[positions >= sizes] = 0
        # These have shape (groups, points, variables).
        self._evidence = np.concatenate([grid.evidence[:, variables] for grid in grids])[indices]
        self._mean_ratios = np.concatenate([grid.mean_ratios[:, variables] for grid in grids])[
            indices
        ]
        rows = self._first_rows[:, None, None] + np.arange(len(variables))
        self._rows, self._origins = map(np.ravel, np.broadcast_arrays(rows, self.points[..., None]))
        self._steps = compute_span_and_step(likelihoods)[1]
        self._point_mass_sd = 1e-3 * min(self._steps.min(), prior.standard_deviations.min())

    @cached_property
    def edges(self) -> Floats:
        likelihood_edges = self._likelihoods.edges[self._rows] - self._origins[:, None]
        edges = merge_with_prior_edges(likelihood_edges, self._prior)
        z_scores = np.minimum(2.8 * np.arange(edges.shape[1]) - 7, 7)
        edges[:: self._group_size] = self._point_mass_sd * z_scores
        return edges

    @cached_property
    def center(self) -> Floats:
        center: Floats = np.log(self._mean_ratios).ravel().clip(self.edges[:, 0], self.edges[:, -1])
        return center

    def pdf(self, rows: Ints, points: Floats) -> Floats:
        density = self._likelihoods.pdf(self._rows[rows], self._origins[rows] + points)
        density *= self._prior.compute_single_pdf(points)
        density /= self._evidence.take(rows)
        if (is_first := rows % self._group_size == 0).any():
            exponent = np.minimum(0.5 * (points / self._point_mass_sd) ** 2, 300)
            np.copyto(density, np.exp(-exponent) * (0.4 / self._point_mass_sd), where=is_first)
        return density

    def select_differences(self, variables: tuple[int, ...]) -> Density:
        """Return the conditional differences of `variables`, one grid point after another."""
        first_rows = np.arange(0, len(self._rows), self._group_size)
        return Subset(self, (first_rows[:, None] + variables).ravel())

    def compute_ranking(self, variables: tuple[int, ...], *, minimize: bool) -> Floats:
        """Return P(best), P(beats the first of `variables`) and the expected loss in exp(variable).

        The result has shape (3, groups, variables).
        """
        if variables == tuple(range(self._group_size)):
            conditional = compute_ranking_with_first(
                self._likelihoods,
                self.points,
                self._evidence,
                self._mean_ratios,
                self._prior,
                minimize,
            )
        else:
            conditional = compute_ranking(
                self.select_differences(variables), len(variables), minimize
            )
        conditional[2] *= np.exp(self.points).reshape(-1, 1)
        statistics: Floats = np.einsum(
            "gp,sgpv->sgv", self.weights, conditional.reshape(3, *self.points.shape, -1)
        )
        return statistics

    def tabulate_difference(
        self, variable: int, rivals: tuple[int, ...], *, minimize: bool
    ) -> InterpolationTable:
        """Return the distribution of `variable` minus the maximum, or minimum, of `rivals`."""
        if rivals == (0,) and (edges := self._build_mixture_edges(variable)) is not None:
            return InterpolationTable.from_pdf(self._build_mixture_pdf(variable), edges)
        own, best = self.select_differences((variable,)), self.select_differences(rivals)
        if len(rivals) > 1:
            best = tabulate_maximum(best, len(rivals), minimize=minimize)
        if rivals == (0,) or variable == 0:
            table = InterpolationTable.from_density(own if variable else Negated(best))
        else:
            table = tabulate_sum(own, Negated(best))
        return self._tabulate_mixture(table.cdf, table.edges[:, 0], table.edges[:, -1])

    def tabulate_exp_difference(self, variable: int, rival: int) -> InterpolationTable:
        """Return the distribution of exp(variable) - exp(rival)."""
        scale = np.exp(self.points).ravel()
        if rival == 0:
            table = InterpolationTable.from_density(self.select_differences((variable,)))
            low, high = np.expm1(table.edges[:, [0, -1]].T) * scale

            def compute_cdf(rows: Ints, points: Floats) -> Floats:
                return table.cdf(rows, np.log1p(np.maximum(points / scale[rows], -1 + 1e-16)))

        else:
            own, other = (
                Exponentiated(self.select_differences((index,))) for index in (variable, rival)
            )
            table, offset = tabulate_sum(own, Negated(other)), own.origin - other.origin
            low, high = (table.edges[:, [0, -1]].T + offset) * scale

            def compute_cdf(rows: Ints, points: Floats) -> Floats:
                return table.cdf(rows, points / scale[rows] - offset[rows])

        return self._tabulate_mixture(compute_cdf, low, high)

    def tabulate_marginal(self, variable: int) -> InterpolationTable:
        """Return the marginal posterior of `variable`. It requires all variables of the grids."""
        panels, samples = self._cavity_samples
        cavity = InterpolationTable(*fit_density(panels, samples[variable]))
        if variable == 0:
            return cavity
        rows = self._first_rows + variable

        def compute_pdf(groups: Ints, points: Floats) -> Floats:
            predictive = integrate_over_prior(cavity, groups, points, self._prior)[0]
            likelihood = self._likelihoods.pdf(rows[groups], points)
            density: Floats = likelihood * predictive / self._cavity_evidence[groups, variable]
            return density

        support = self._likelihoods.edges[rows]
        edges = np.hstack([support, cavity.edges.clip(support[:, :1], support[:, -1:])])
        return InterpolationTable.from_pdf(compute_pdf, np.sort(edges))

    @cached_property
    def _cavity_evidence(self) -> Floats:
        """Each variable's marginal likelihood given the data of all others, (groups, variables)."""
        evidence: Floats = 1 / np.einsum("gp,gpv->gv", self.weights, 1 / self._evidence)
        return evidence

    @cached_property
    def _cavity_samples(self) -> tuple[Panels, Floats]:
        """The first variable's posterior without each other variable's data, and (at 0) with all.

        They share their panels and their factors, so the cost is linear in the variables.
        """
        offsets = np.arange(1, self._group_size)[:, None, None]
        log_evidence = np.log(self._evidence)
        # The posterior density is about weight / spacing at the grid's mode, which normalises it.
        groups, modes = np.arange(len(self.points)), self.weights.argmax(1)
        mode_points = self.points[groups, modes]
        deviations = self.points - (self.weights * self.points).sum(1, keepdims=True)
        mode_density = 0.4 / np.maximum(
            np.sqrt((self.weights * deviations**2).sum(1)), 1e3 * self._point_mass_sd
        )
        mode_likelihood = self._likelihoods.pdf(self._first_rows, mode_points).clip(1e-300)
        log_scales = np.log(mode_density / mode_likelihood) - log_evidence[groups, modes].sum(-1)

        def compute_pdfs(groups: Ints, points: Floats) -> Floats:
            first_rows = self._first_rows[groups]
            log_factors = np.zeros((self._group_size, *points.shape))
            log_factors[1:] = np.log(
                integrate_over_prior(self._likelihoods, first_rows + offsets, points, self._prior)[
                    0
                ]
            )
            log_posterior = log_factors.sum(0) + log_scales[groups]
            log_posterior += np.log(self._likelihoods.pdf(first_rows, points).clip(1e-300))
            scales = self._cavity_evidence[groups].T[:, None]
            densities: Floats = np.exp(log_posterior - log_factors) * scales
            return densities

        support = self._likelihoods.edges[self._first_rows]
        edges = merge_group_edges(self._likelihoods.edges, self._group_size)
        return sample_density(compute_pdfs, edges.clip(support[:, :1], support[:, -1:]))

    def _build_mixture_edges(self, variable: int) -> Floats | None:
        """Return edges that resolve `_build_mixture_pdf`, or None if it needs too many."""
        rows = self._first_rows + variable
        low = self._likelihoods.edges[rows, 0] - self.points.max(1)
        high = self._likelihoods.edges[rows, -1] - self.points.min(1)
        panel_count = ((high - low) / self._steps[rows]).max() / _STEPS_PER_MIXTURE_PANEL
        if panel_count > _MAX_MIXTURE_PANELS or not self._is_resolved:
            return None
        edges = np.linspace(low, high, int(panel_count) + 2, axis=1)
        return merge_with_prior_edges(edges, self._prior)

    def _build_mixture_pdf(self, variable: int) -> RowFunction:
        """Return the density of `variable` minus the first. The prior is a common factor."""
        coefficients = (self.weights / self._evidence[..., variable]).T

        def compute_pdf(groups: Ints, differences: Floats) -> Floats:
            likelihoods = self._likelihoods.pdf(
                self._first_rows[groups] + variable, self.points.T[:, None, groups] + differences
            )
            mixture: Floats = np.einsum("knp,kp->np", likelihoods, coefficients[:, groups])
            return mixture * self._prior.compute_single_pdf(differences)

        return split_into_blocks(compute_pdf, max(1, len(coefficients) // 4))

    def _tabulate_mixture(self, cdf: RowFunction, low: Floats, high: Floats) -> InterpolationTable:
        """Return the weighted mean of one `cdf` for each grid point, on `low` to `high`."""
        point_count = self.points.shape[1]

        def compute_mixture_cdf(groups: Ints, points: Floats) -> Floats:
            cdfs = cdf(groups * point_count + np.arange(point_count)[:, None, None], points)
            mixture: Floats = np.einsum("knp,pk->np", cdfs, self.weights[groups])
            return mixture

        bounds = low.reshape(-1, point_count).min(1), high.reshape(-1, point_count).max(1)
        return InterpolationTable.from_cdf(compute_mixture_cdf, np.linspace(*bounds, 13, axis=1))
