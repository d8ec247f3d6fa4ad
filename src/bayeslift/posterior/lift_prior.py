"""The joint posterior under a prior on the lift, which correlates each treatment with the control.

Conditional on the control's value the treatments are independent, so each statistic is a weighted
mean over a `PosteriorGrid` of that value.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from bayeslift.arrays import Bools, Floats, Ints, iterate_chunks
from bayeslift.numerics.conditional import ConditionalDifferences
from bayeslift.numerics.families import PositiveFamily
from bayeslift.numerics.interpolation import InterpolationTable
from bayeslift.numerics.mixture import NormalMixture
from bayeslift.numerics.prior_grid import PosteriorGrid, compute_posterior_grids
from bayeslift.posterior.distribution import Distribution
from bayeslift.posterior.independent import build_independent_joint
from bayeslift.posterior.joint import RankingStatistics
from bayeslift.posterior.tabulated import ShiftedTable, TabulatedDistribution, shift_table

_LIKELIHOODS_PER_CHUNK = 64
_MAX_CACHED_GRIDS = 5_000

_Tabulator = Callable[[ConditionalDifferences], InterpolationTable]


class _GridCache(dict[bytes, PosteriorGrid]):
    """Grids by the rows of one element of the batch."""

    def __reduce__(self) -> tuple[type["_GridCache"], tuple[()]]:
        # It stays shared but becomes empty: it is large, and another thread may be adding to it.
        return _GridCache, ()


class LiftPriorJoint:
    """A `Joint` in which each treatment's log lift over the control has a prior.

    Args:
        family: Each variant's posterior without that prior.
        rows: The row of `family` for each variant, shape (*batch, variants).
        prior: The distribution of a log lift, as a batch of one.
        lower_is_better: Whether the best variant is the lowest.
        selected_variants: The variants to expose, by default all. The others still inform the
            control's posterior.
        grid_cache: Shared with the joint from which this one is selected. A grid depends on all
            variants, so without it the lifts of all variants would have a quadratic cost.
    """

    def __init__(
        self,
        family: PositiveFamily,
        rows: Ints,
        prior: NormalMixture,
        lower_is_better: bool,
        selected_variants: tuple[int, ...] | None = None,
        grid_cache: _GridCache | None = None,
    ) -> None:
        self.lower_is_better = lower_is_better
        self._family, self._prior, self._shape = family, prior, rows.shape[:-1]
        self._rows = rows.reshape(-1, rows.shape[-1])
        self._selected = selected_variants or tuple(range(rows.shape[-1]))
        self._without_prior = build_independent_joint(family, rows, lower_is_better=lower_is_better)
        self._grid_cache = _GridCache() if grid_cache is None else grid_cache

    @cached_property
    def means(self) -> Floats:
        chunks = iterate_chunks(len(self._rows), _compute_chunk_size(self._rows.shape[1]))
        means = np.array([grid.means for chunk in chunks for grid in self._get_grids(chunk)])
        return means[:, self._selected].reshape(*self._shape, -1)

    @cached_property
    def approximate_means(self) -> Floats:
        control_means = self._without_prior.means[..., :1]
        return (control_means * np.exp(self._approximate_posterior.center))[..., self._selected]

    @cached_property
    def ranking(self) -> RankingStatistics:
        chunks = iterate_chunks(len(self._rows), _compute_chunk_size(len(self._selected)))
        parts = [self._compute_ranking(chunk) for chunk in chunks]
        return RankingStatistics(*np.concatenate(parts, axis=1).reshape(3, *self._shape, -1))

    def approximate_log_lifts(self) -> tuple[Floats, Floats]:
        from scipy import special

        # The Normal with the same P(lift < 0), shrunk by a tenth for the prior's peak at 0.
        z = -special.ndtri(self._approximate_posterior.cdf(0).clip(1e-300, 1 - 1e-16))
        sd = self._without_prior.approximate_log_lifts()[1]
        return (0.9 * z * sd.clip(max=1))[..., self._selected], sd[..., self._selected]

    def has_lift(self, rivals: tuple[int, ...]) -> Bools:
        return np.ones(self._shape, dtype=bool)

    def build_marginal(self, variant: int) -> Distribution:
        return self._build_unselected_marginal(self._selected[variant])

    def build_lift(self, variant: int, rivals: tuple[int, ...]) -> Distribution:
        variables, (own, *others) = self._locate_variants(variant, *rivals)
        tabulate = partial(
            ConditionalDifferences.tabulate_difference,
            variable=own,
            rivals=tuple(others),
            minimize=self.lower_is_better,
        )
        return self._build_distribution(variables, tabulate, is_log_scale=True, offset=-1.0)

    def build_difference(self, variant: int, rival: int) -> Distribution:
        variables, (own, other) = self._locate_variants(variant, rival)
        tabulate = partial(
            ConditionalDifferences.tabulate_exp_difference, variable=own, rival=other
        )
        return self._build_distribution(variables, tabulate, is_log_scale=False)

    def compute_pair_density(self, first: int, second: int, xs: Floats, ys: Floats) -> Floats:
        first, second = self._selected[first], self._selected[second]
        control = self._build_unselected_marginal(0)
        if 0 in (first, second):
            control_values = xs if first == 0 else ys
        else:
            control_values = np.linspace(*control.interval(0.999), 200)
        first_masses = self._compute_conditional_masses(first, xs, control_values)
        second_masses = self._compute_conditional_masses(second, ys, control_values)
        masses = second_masses.T * control.pdf(control_values) @ first_masses
        density: Floats = masses / (masses.sum() * np.diff(xs)[0] * np.diff(ys)[0])
        return density

    def select_variants(self, variants: tuple[int, ...]) -> "LiftPriorJoint":
        selected = tuple(self._selected[variant] for variant in variants)
        return self._select(self._rows.reshape(*self._shape, -1), selected)

    def select_batch(self, batch_indices: Ints) -> "LiftPriorJoint":
        return self._select(self._rows[batch_indices], self._selected)

    def _select(self, rows: Ints, variants: tuple[int, ...]) -> "LiftPriorJoint":
        return LiftPriorJoint(
            self._family, rows, self._prior, self.lower_is_better, variants, self._grid_cache
        )

    @cached_property
    def _approximate_posterior(self) -> NormalMixture:
        """The posterior of each log lift, under a Normal approximation to its likelihood."""
        means = self._without_prior.means.clip(max=1e300)
        standard_errors = self._without_prior.approximate_log_lifts()[1].clip(max=2)
        return self._prior.compute_posterior(np.log(means / means[..., :1]), standard_errors)

    def _compute_ranking(self, chunk: slice) -> Floats:
        """Return the fields of `RankingStatistics`, shape (3, elements, selected variants)."""
        variables, positions = self._locate_variants(*range(len(self._selected)))
        differences = self._build_differences(variables, chunk)
        return differences.compute_ranking(positions, minimize=self.lower_is_better)

    def _compute_conditional_masses(
        self, variant: int, values: Floats, control_values: Floats
    ) -> Floats:
        """Return P(variant's cell | control), shape (len(control_values), len(values))."""
        if variant == 0:
            return np.eye(len(values))
        # The prior is integrated over each cell, since its peak can be narrower than a cell.
        half_widths = np.diff(values)[0] / 2 / values
        log_lifts = np.log(values / control_values[:, None])
        prior = self._prior.cdf(log_lifts + half_widths) - self._prior.cdf(log_lifts - half_widths)
        masses = prior * self._without_prior.build_marginal(variant).pdf(values) * values + 1e-300
        probabilities: Floats = masses / masses.sum(1, keepdims=True)
        return probabilities

    def _build_unselected_marginal(self, variable: int) -> Distribution:
        """Return the marginal of `variable`, an index into all variants."""
        return TabulatedDistribution(
            self._shape,
            partial(self._tabulate_marginal, variable),
            is_log_scale=True,
            chunk_size=_compute_chunk_size(self._rows.shape[1]),
        )

    def _tabulate_marginal(self, variable: int, chunk: slice) -> ShiftedTable:
        if chunk.stop - chunk.start == len(self._rows):
            return shift_table(self._all_differences.tabulate_marginal(variable), chunk)
        differences = self._build_differences(tuple(range(self._rows.shape[1])), chunk)
        return shift_table(differences.tabulate_marginal(variable), chunk)

    @cached_property
    def _all_differences(self) -> ConditionalDifferences:
        """Cached, since the marginals of all variants share most of their work."""
        return self._build_differences(tuple(range(self._rows.shape[1])), slice(None))

    def _locate_variants(self, *variants: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the variables that `variants` need, control first, and their positions there."""
        variables = tuple(sorted({0, *(self._selected[variant] for variant in variants)}))
        return variables, tuple(variables.index(self._selected[variant]) for variant in variants)

    def _build_distribution(
        self,
        variables: tuple[int, ...],
        tabulate: _Tabulator,
        *,
        is_log_scale: bool,
        offset: float = 0.0,
    ) -> Distribution:
        return TabulatedDistribution(
            self._shape,
            partial(self._tabulate_chunk, variables, tabulate, offset),
            is_log_scale=is_log_scale,
            chunk_size=_compute_chunk_size(len(variables)),
        )

    def _tabulate_chunk(
        self, variables: tuple[int, ...], tabulate: _Tabulator, offset: float, chunk: slice
    ) -> ShiftedTable:
        return shift_table(tabulate(self._build_differences(variables, chunk)), chunk, offset)

    def _build_differences(
        self, variables: tuple[int, ...], chunk: slice
    ) -> ConditionalDifferences:
        likelihoods = self._family.build_log_density(self._rows[chunk, variables].ravel())
        return ConditionalDifferences(likelihoods, variables, self._get_grids(chunk), self._prior)

    def _get_grids(self, chunk: slice) -> list[PosteriorGrid]:
        """Return the grid of each element of `chunk`, computing those that are not cached."""
        rows = self._rows[chunk]
        keys = [element_rows.tobytes() for element_rows in rows]
        missing = [index for index, key in enumerate(keys) if key not in self._grid_cache]
        computed: dict[bytes, PosteriorGrid] = {}
        if missing:
            likelihoods = self._family.build_log_density(rows[missing].ravel())
            grids = compute_posterior_grids(likelihoods, rows.shape[1], self._prior)
            computed = {keys[index]: grid for index, grid in zip(missing, grids, strict=True)}
        if len(self._grid_cache) < _MAX_CACHED_GRIDS:
            self._grid_cache.update(computed)
        return [computed.get(key) or self._grid_cache[key] for key in keys]


def _compute_chunk_size(variable_count: int) -> int:
    return max(1, _LIKELIHOODS_PER_CHUNK // variable_count)
