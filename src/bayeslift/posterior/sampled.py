"""The joint posterior that a sampler's draws represent. Variants may be correlated."""

import math
from functools import cached_property

import numpy as np

from bayeslift.arrays import Bools, Floats, Ints
from bayeslift.posterior.distribution import Distribution
from bayeslift.posterior.joint import RankingStatistics

_KDE_BIN_COUNT = 1_024


class SampledJoint:
    """A `Joint` of one experiment, estimated from draws.

    Args:
        draws: Shape (variants, draws).
        lower_is_better: Whether the best variant is the lowest.
        shape: The shape of a batch in which every element is this experiment.
    """

    def __init__(self, draws: Floats, lower_is_better: bool, shape: tuple[int, ...] = ()) -> None:
        self.lower_is_better, self._draws, self._shape = lower_is_better, draws, shape

    @cached_property
    def means(self) -> Floats:
        return self._average_draws(self._draws)

    @property
    def approximate_means(self) -> Floats:
        return self.means

    @cached_property
    def ranking(self) -> RankingStatistics:
        scores = -self._draws if self.lower_is_better else self._draws
        is_best = scores == scores.max(0)
        return RankingStatistics(
            prob_best=self._average_draws(is_best / is_best.sum(0)),
            prob_beats_control=self._average_draws(0.5 + 0.5 * np.sign(scores - scores[0])),
            expected_loss=self._average_draws(scores.max(0) - scores),
        )

    def approximate_log_lifts(self) -> tuple[Floats, Floats]:
        return np.zeros_like(self.means), np.full_like(self.means, np.inf)

    def has_lift(self, rivals: tuple[int, ...]) -> Bools:
        return np.full(self._shape, (self._compute_best_draws(rivals) > 0).all())

    def build_marginal(self, variant: int) -> Distribution:
        return _EmpiricalDistribution(self._draws[variant], self._shape)

    def build_lift(self, variant: int, rivals: tuple[int, ...]) -> Distribution:
        lifts = self._draws[variant] / self._compute_best_draws(rivals) - 1
        return _EmpiricalDistribution(lifts, self._shape)

    def build_difference(self, variant: int, rival: int) -> Distribution:
        return _EmpiricalDistribution(self._draws[variant] - self._draws[rival], self._shape)

    def compute_pair_density(self, first: int, second: int, xs: Floats, ys: Floats) -> Floats:
        """Return a binned Gaussian kernel density estimate, with Scott's bandwidth matrix.

        `scipy.stats.gaussian_kde` rejects perfectly correlated draws. Adding one cell to the
        bandwidth keeps it positive definite.
        """
        from scipy import signal, stats

        grids = (ys, xs)
        steps = np.array([grid[1] - grid[0] for grid in grids])
        starts = np.array([grid[0] for grid in grids])
        cells = (self._draws[[second, first]] - starts[:, None]) / steps[:, None]
        draw_count = cells.shape[1]
        counts = np.histogramdd(cells.T, [np.arange(len(grid) + 1) - 0.5 for grid in grids])[0]
        kernel = stats.multivariate_normal(cov=np.cov(cells) * draw_count ** (-1 / 3) + np.eye(2))
        offsets = np.mgrid[1 - len(ys) : len(ys), 1 - len(xs) : len(xs)].transpose(1, 2, 0)
        smoothed = signal.fftconvolve(counts, kernel.pdf(offsets), mode="same")
        density: Floats = smoothed.clip(0) / (draw_count * steps.prod())
        return density

    def select_variants(self, variants: tuple[int, ...]) -> "SampledJoint":
        return SampledJoint(self._draws[list(variants)], self.lower_is_better, self._shape)

    def select_batch(self, batch_indices: Ints) -> "SampledJoint":
        return SampledJoint(self._draws, self.lower_is_better, np.shape(batch_indices))

    def _compute_best_draws(self, rivals: tuple[int, ...]) -> Floats:
        draws = self._draws[list(rivals)]
        best: Floats = draws.min(0) if self.lower_is_better else draws.max(0)
        return best

    def _average_draws(self, values: Floats) -> Floats:
        """Return each variant's mean of `values` over the draws, with shape (*batch, variants)."""
        return np.broadcast_to(values.mean(1), (*self._shape, len(values)))


class _EmpiricalDistribution(Distribution):
    def __init__(self, draws: Floats, shape: tuple[int, ...]) -> None:
        self.shape, self._sorted_draws = shape, np.sort(draws)

    def _compute_mean(self) -> Floats:
        return np.full(self.shape, self._sorted_draws.mean())

    def _compute_pdf(self, batch_indices: Ints, values: Floats) -> Floats:
        """Return a binned Gaussian kernel density estimate, with Silverman's bandwidth."""
        from scipy import ndimage

        draws = self._sorted_draws
        low, lower_quartile, upper_quartile, high = np.quantile(draws, [1e-4, 0.25, 0.75, 1 - 1e-4])
        scale = (upper_quartile - lower_quartile) / 1.34 or draws.std() or 1e-9 * max(abs(low), 1)
        bandwidth = 0.9 * scale * len(draws) ** -0.2
        bounds = (low - 4 * bandwidth, high + 4 * bandwidth)
        counts, edges = np.histogram(draws, _KDE_BIN_COUNT, bounds)
        bin_width = (edges[-1] - edges[0]) / _KDE_BIN_COUNT
        smoothed = ndimage.gaussian_filter1d(
            counts / (bin_width * len(draws)), bandwidth / bin_width, mode="constant", truncate=8
        )
        densities: Floats = np.interp(values, edges[:-1] + bin_width / 2, smoothed, left=0, right=0)
        return densities

    def _compute_cdf(self, batch_indices: Ints, values: Floats) -> Floats:
        return self._sorted_draws.searchsorted(values, side="right") / len(self._sorted_draws)

    def _compute_quantile(self, batch_indices: Ints, probabilities: Floats) -> Floats:
        draws = self._sorted_draws
        return np.interp(probabilities * (len(draws) - 1), np.arange(len(draws)), draws)

    def _compute_hdi(self, prob: float | Floats) -> Floats:
        probabilities, indices = np.unique(
            np.broadcast_to(prob, math.prod(self.shape)), return_inverse=True
        )
        return np.array([self._find_shortest_interval(value) for value in probabilities])[indices].T

    def _find_shortest_interval(self, prob: float) -> Floats:
        draws = self._sorted_draws
        index_span = min(int(prob * len(draws)), len(draws) - 1)
        start = (draws[index_span:] - draws[: len(draws) - index_span]).argmin()
        return draws[[start, start + index_span]]
