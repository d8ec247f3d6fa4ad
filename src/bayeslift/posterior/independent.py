"""The exact joint posterior of variants that are independent of each other."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from bayeslift.arrays import Bools, Floats, Ints, ScalarOrArray, iterate_chunks
from bayeslift.numerics.beta_pair import compare_beta_pair
from bayeslift.numerics.convolution import tabulate_relative_difference, tabulate_sum
from bayeslift.numerics.density import Density, Exponentiated, Negated, Subset
from bayeslift.numerics.families import Beta, Family, PositiveFamily, StudentT
from bayeslift.numerics.fourier import summarize_logarithm
from bayeslift.numerics.interpolation import InterpolationTable
from bayeslift.numerics.maximum import MaximumIntegral, tabulate_maximum
from bayeslift.posterior.distribution import Distribution
from bayeslift.posterior.joint import Joint, RankingStatistics
from bayeslift.posterior.tabulated import (
    Estimator,
    ShiftedTable,
    TabulatedDistribution,
    shift_table,
)

_DENSITIES_PER_CHUNK = 400
_MAX_CACHED_DENSITIES = 2_000
_MIN_POSITIVE_Z = 3.7  # a divisor this many sds above 0 is negative with probability 1e-4
_PAIRS_PER_CHUNK = 200
# The cost of ranking a pair by quadrature, in terms of a series: for each pair, and for each chunk.
_QUADRATURE_TERMS_PER_PAIR, _QUADRATURE_TERMS_PER_CHUNK = 400, 8_000

FamilyType = TypeVar("FamilyType", PositiveFamily, StudentT)
Element = TypeVar("Element", bound=np.generic)


def build_independent_joint(family: Family, rows: Ints, *, lower_is_better: bool) -> Joint:
    """Return the joint posterior whose marginals are `rows` of `family`, (*batch, variants)."""
    if isinstance(family, StudentT):
        return _SignedJoint(family, rows, lower_is_better)
    if isinstance(family, Beta):
        return _BetaJoint(family, rows, lower_is_better)
    return _PositiveJoint(family, rows, lower_is_better)


class _IndependentJoint(ABC, Generic[FamilyType]):
    _is_log_scale: ClassVar[bool]  # whether the densities are those of the values' logarithms

    def __init__(self, family: FamilyType, rows: Ints, lower_is_better: bool) -> None:
        self.lower_is_better = lower_is_better
        self._family: FamilyType = family
        self._shape, self._all_variants = rows.shape[:-1], tuple(range(rows.shape[-1]))
        self._rows = rows.reshape(-1, rows.shape[-1])

    @property
    @abstractmethod
    def means(self) -> Floats: ...

    @property
    def approximate_means(self) -> Floats:
        return self.means

    @cached_property
    def ranking(self) -> RankingStatistics:
        statistics = self._compute_ranking().reshape(3, *self._shape, len(self._all_variants))
        return RankingStatistics(statistics[0], statistics[1], statistics[2])

    def build_marginal(self, variant: int) -> Distribution:
        return TabulatedDistribution(
            self._shape,
            partial(self._tabulate_marginal, variant),
            is_log_scale=self._is_log_scale,
            compute_mean=partial(self._get_mean, variant),
        )

    def build_lift(self, variant: int, rivals: tuple[int, ...]) -> Distribution:
        return TabulatedDistribution(
            self._shape,
            partial(self._tabulate_lift, variant, rivals),
            is_log_scale=self._is_log_scale,
            compute_mean=partial(self._compute_mean_lift, variant, rivals),
            compute_estimate=self._get_lift_estimator(variant, rivals),
        )

    def build_difference(self, variant: int, rival: int) -> Distribution:
        return TabulatedDistribution(
            self._shape,
            partial(self._tabulate_difference, variant, rival),
            is_log_scale=False,
            compute_mean=partial(self._compute_mean_difference, variant, rival),
        )

    def compute_pair_density(self, first: int, second: int, xs: Floats, ys: Floats) -> Floats:
        return np.outer(self.build_marginal(second).pdf(ys), self.build_marginal(first).pdf(xs))

    def select_variants(self, variants: tuple[int, ...]) -> Self:
        rows = self._unflatten_batch(self._rows[:, variants])
        return type(self)(self._family, rows, self.lower_is_better)

    def select_batch(self, batch_indices: Ints) -> Self:
        return type(self)(self._family, self._rows[batch_indices], self.lower_is_better)

    @abstractmethod
    def _build_density(self, rows: Ints) -> Density: ...
    @abstractmethod
    def _tabulate_marginal(self, variant: int, chunk: slice) -> ShiftedTable: ...
    @abstractmethod
    def _tabulate_lift(
        self, variant: int, rivals: tuple[int, ...], chunk: slice
    ) -> ShiftedTable: ...
    @abstractmethod
    def _tabulate_difference(self, variant: int, rival: int, chunk: slice) -> ShiftedTable: ...
    @abstractmethod
    def _compute_mean_lift(self, variant: int, rivals: tuple[int, ...]) -> Floats: ...

    def _compute_ranking(self) -> Floats:
        """Return the fields of `RankingStatistics`, shape (3, flat batch, variants)."""
        means: Floats = self.means.reshape(self._rows.shape)
        statistics = np.empty((3, *means.shape))
        for chunk, integral in self._iterate_integrals(self._all_variants):
            statistics[:, chunk] = integral.compute_ranking(means[chunk])
        return statistics

    def _get_lift_estimator(self, variant: int, rivals: tuple[int, ...]) -> Estimator | None:
        """Return a method that is faster than the lift's table, if the family has one."""
        return None

    def _get_mean(self, variant: int) -> Floats:
        return self.means[..., variant]

    def _compute_mean_difference(self, variant: int, rival: int) -> Floats:
        own, other = self.means[..., variant], self.means[..., rival]
        exists = np.isfinite(own) & np.isfinite(other)
        difference: Floats = np.subtract(own, other, out=np.full(self._shape, np.inf), where=exists)
        return difference

    def _unflatten_batch(self, values: NDArray[Element]) -> NDArray[Element]:
        return values.reshape(self._shape + values.shape[1:])

    def _iterate_integrals(
        self, variants: tuple[int, ...]
    ) -> Iterator[tuple[slice, MaximumIntegral]]:
        chunk_size = max(1, _DENSITIES_PER_CHUNK // len(variants))
        for chunk in iterate_chunks(len(self._rows), chunk_size):
            integral = MaximumIntegral(
                self._select_densities(chunk, variants),
                len(variants),
                is_log_scale=self._is_log_scale,
                minimize=self.lower_is_better,
            )
            yield chunk, integral

    def _build_best_density(self, chunk: slice, rivals: tuple[int, ...]) -> Density:
        densities = self._select_densities(chunk, rivals)
        if len(rivals) == 1:
            return densities
        return tabulate_maximum(densities, len(rivals), minimize=self.lower_is_better)

    def _select_densities(self, chunk: slice, variants: tuple[int, ...]) -> Density:
        """Return the densities of `variants`, for one element of `chunk` after another."""
        if self._rows.size > _MAX_CACHED_DENSITIES:
            return self._build_density(self._rows[chunk, variants].ravel())
        if variants == self._all_variants and chunk.stop - chunk.start == len(self._rows):
            return self._cached_densities
        first_rows = np.arange(chunk.start, chunk.stop)[:, None] * len(self._all_variants)
        return Subset(self._cached_densities, (first_rows + variants).ravel())

    @cached_property
    def _cached_densities(self) -> Density:
        return self._build_density(self._rows.ravel())


class _PositiveJoint(_IndependentJoint[PositiveFamily]):
    _is_log_scale = True

    @cached_property
    def means(self) -> Floats:
        return self._unflatten_batch(self._family.compute_moment(1, self._rows))

    def approximate_log_lifts(self) -> tuple[Floats, Floats]:
        # For a lognormal X, E[X] and E[1 / X] determine the mean and the variance of log X.
        inverse_means = self._unflatten_batch(self._family.compute_moment(-1, self._rows))
        log_mean = np.log(np.minimum(self.means, 1e300))
        log_inverse_mean = np.log(np.minimum(inverse_means, 1e300))
        center = (log_mean - log_inverse_mean) / 2
        variance = np.maximum(log_mean + log_inverse_mean, 1e-15)
        sd = np.sqrt(variance + variance[..., :1])
        return center - center[..., :1], np.where(sd < 1, sd, np.inf)

    def has_lift(self, rivals: tuple[int, ...]) -> Bools:
        return np.ones(self._shape, dtype=bool)

    def _build_density(self, rows: Ints) -> Density:
        return self._family.build_log_density(rows)

    def _tabulate_marginal(self, variant: int, chunk: slice) -> ShiftedTable:
        density = self._select_densities(chunk, (variant,))
        return shift_table(InterpolationTable.from_density(density), chunk)

    def _tabulate_lift(self, variant: int, rivals: tuple[int, ...], chunk: slice) -> ShiftedTable:
        own, best = (
            self._select_densities(chunk, (variant,)),
            self._build_best_density(chunk, rivals),
        )
        return shift_table(tabulate_sum(own, Negated(best)), chunk, -1.0)

    def _get_lift_estimator(self, variant: int, rivals: tuple[int, ...]) -> Estimator | None:
        return partial(self._estimate_lift, variant, rivals[0]) if len(rivals) == 1 else None

    def _estimate_lift(self, variant: int, rival: int, prob: float) -> Floats | None:
        def estimate_chunk(rows: Ints) -> Floats:
            columns, build_product = _get_columns(rows), self._family.build_gamma_product
            ratio = build_product(columns[variant]).multiply(build_product(columns[rival]).invert())
            return np.expm1(summarize_logarithm(ratio, prob)).reshape(3, -1)

        estimates = _map_chunks(estimate_chunk, self._rows)
        remaining = np.isnan(estimates[0]).nonzero()[0]
        if len(remaining) == len(self._rows):
            return None
        if len(remaining):
            pairs = self.select_variants((rival, variant)).select_batch(remaining)
            estimates[:, remaining] = pairs.build_lift(1, (0,)).spread(prob)
        return estimates

    def _tabulate_difference(self, variant: int, rival: int, chunk: slice) -> ShiftedTable:
        own, other = (
            Exponentiated(self._select_densities(chunk, (index,))) for index in (variant, rival)
        )
        return ShiftedTable(tabulate_sum(own, Negated(other)), own.origin - other.origin)

    def _compute_mean_lift(self, variant: int, rivals: tuple[int, ...]) -> Floats:
        return self.means[..., variant].ravel() * self._compute_inverse_mean_of_best(rivals) - 1

    def _compute_inverse_mean_of_best(self, rivals: tuple[int, ...]) -> Floats:
        """Return E[1 / best of `rivals`], for the flat batch."""
        rows = self._rows[:, rivals]
        inverse_means = self._family.compute_moment(-1, rows)
        if len(rivals) == 1:
            return inverse_means[:, 0]
        moments = np.empty(len(rows))
        for chunk, integral in self._iterate_integrals(rivals):
            moments[chunk] = integral.compute_best_moment(-1, inverse_means[chunk])
        # A maximum is near 0 only if all variables are, so their tail indices add.
        return np.where(self._family.get_tail_index(-1, rows).sum(1) > 1, moments, np.inf)


class _BetaJoint(_PositiveJoint):
    """Uses the series for pairs of Beta variables where they apply, and else quadrature."""

    _family: Beta

    def _compute_ranking(self) -> Floats:
        if len(self._all_variants) != 2:
            return super()._compute_ranking()
        return _map_chunks(self._rank_pairs, self._rows)

    def _rank_pairs(self, rows: Ints) -> Floats:
        """Return the fields of `RankingStatistics`, shape (3, pairs, 2)."""
        max_term_count = _QUADRATURE_TERMS_PER_PAIR + _QUADRATURE_TERMS_PER_CHUNK / len(rows)
        first, second = _get_columns(rows)
        alpha, beta = self._family.alpha, self._family.beta
        parameters = np.array([alpha[first], beta[first], alpha[second], beta[second]])
        comparison = compare_beta_pair(parameters, max_term_count)
        if comparison is None:
            return _PositiveJoint(self._family, rows, self.lower_is_better)._compute_ranking()
        prob_beats, *losses = comparison
        if self.lower_is_better:
            prob_beats, losses = 1 - prob_beats, losses[::-1]
        statistics = [1 - prob_beats, prob_beats, 0 * prob_beats + 0.5, prob_beats, *losses]
        return np.array(statistics).reshape(3, 2, -1).swapaxes(1, 2)


class _SignedJoint(_IndependentJoint[StudentT]):
    _is_log_scale = False

    @cached_property
    def means(self) -> Floats:
        family = self._family
        return self._unflatten_batch(family.origin[self._rows] + family.location[self._rows])

    def approximate_log_lifts(self) -> tuple[Floats, Floats]:
        locations = self._unflatten_batch(self._family.location[self._rows])
        sds = self._standard_deviations
        denominator = np.maximum(self.means[..., :1], sds[..., :1])
        lift_sds = np.hypot(sds, sds[..., :1]) / denominator
        lifts = (locations - locations[..., :1]) / denominator
        return lifts, np.where(lift_sds < 1, lift_sds, np.inf)

    def has_lift(self, rivals: tuple[int, ...]) -> Bools:
        is_positive = (self.means > _MIN_POSITIVE_Z * self._standard_deviations)[..., rivals]
        return np.asarray(is_positive.all(-1) if self.lower_is_better else is_positive.any(-1))

    def _build_density(self, rows: Ints) -> Density:
        return self._family.build_offset_density(rows)

    def _tabulate_marginal(self, variant: int, chunk: slice) -> ShiftedTable:
        density = self._select_densities(chunk, (variant,))
        return ShiftedTable(InterpolationTable.from_density(density), self._get_origins(chunk))

    def _tabulate_lift(self, variant: int, rivals: tuple[int, ...], chunk: slice) -> ShiftedTable:
        own, best = (
            self._select_densities(chunk, (variant,)),
            self._build_best_density(chunk, rivals),
        )
        return shift_table(tabulate_relative_difference(own, best, self._get_origins(chunk)), chunk)

    def _tabulate_difference(self, variant: int, rival: int, chunk: slice) -> ShiftedTable:
        own, other = (self._select_densities(chunk, (index,)) for index in (variant, rival))
        return shift_table(tabulate_sum(own, Negated(other)), chunk)

    def _compute_mean_lift(self, variant: int, rivals: tuple[int, ...]) -> Floats:
        # A ratio has no mean if its divisor has positive density at 0.
        return np.full(self._shape, np.inf)

    @cached_property
    def _standard_deviations(self) -> Floats:
        degrees_of_freedom = self._family.degrees_of_freedom[self._rows]
        inflation = np.sqrt(degrees_of_freedom / (degrees_of_freedom - 2))
        return self._unflatten_batch(self._family.scale[self._rows] * inflation)

    def _get_origins(self, chunk: slice) -> Floats:
        return self._family.origin[self._rows[chunk, 0]]


def _map_chunks(function: Callable[[Ints], Floats], rows: Ints) -> Floats:
    """Return `function` of chunks of `rows`, joined along the second axis."""
    if len(rows) <= _PAIRS_PER_CHUNK:
        return function(rows)
    return np.hstack(
        [function(rows[chunk]) for chunk in iterate_chunks(len(rows), _PAIRS_PER_CHUNK)]
    )


def _get_columns(rows: Ints) -> ScalarOrArray:
    """Return each variant's rows, as one integer if the batch has one element."""
    return rows.tolist()[0] if len(rows) == 1 else rows.T
