"""The posterior of a group's first variable on a grid, under a prior on the others' differences."""

from typing import NamedTuple

import numpy as np

from bayeslift.arrays import Floats, Ints, iterate_chunks
from bayeslift.numerics.convolution import compute_span_and_step
from bayeslift.numerics.density import Density
from bayeslift.numerics.mixture import NormalMixture
from bayeslift.numerics.panels import GAUSS, GAUSS_WEIGHTS, Panels
from bayeslift.numerics.special import normalize_log_weights

_MAX_GRID_SIZE = 2_000
_GRID_DENSITY = 0.7  # relative to that of a convolution's grid; still gives six digits
# A conditional statistic varies with the first variable about as fast as a product of this many of
# the narrowest likelihoods.
_INTEGRAND_FACTOR_COUNT = 3
_EDGES_PER_BLOCK = 4_000  # so that the samples between them stay in the CPU cache


class PosteriorGrid(NamedTuple):
    """Quadrature points for the first variable of one group.

    Attributes:
        points: Values of the first variable.
        weights: Their posterior probabilities.
        evidence: Each variable's marginal likelihood at each point, shape (points, variables).
        mean_ratios: E[exp(variable - first)] at each point; the same shape.
        means: The posterior mean of exp(variable), for each variable.
        is_resolved: Whether the points are dense enough to resolve every likelihood.
    """

    points: Floats
    weights: Floats
    evidence: Floats
    mean_ratios: Floats
    means: Floats
    is_resolved: bool


def compute_posterior_grids(
    likelihoods: Density, group_size: int, prior: NormalMixture
) -> list[PosteriorGrid]:
    """Return the grid of each group of `group_size` rows of `likelihoods`."""
    spans, steps = (values.reshape(-1, group_size) for values in compute_span_and_step(likelihoods))
    required_sizes = _GRID_DENSITY * spans[:, 0] * np.linalg.norm(1 / steps, axis=1)
    sizes = np.minimum(required_sizes, _MAX_GRID_SIZE).astype(np.intp)
    groups, starts = np.arange(len(sizes)).repeat(sizes), sizes.cumsum() - sizes
    first_rows = groups * group_size
    fractions = (np.arange(len(groups)) - starts[groups] + 0.5) / sizes[groups]
    points = likelihoods.edges[first_rows, 0] + spans[groups, 0] * fractions

    evidence, exp_moments = np.ones((2, len(points), group_size))
    evidence[:, 1:], exp_moments[:, 1:] = integrate_over_prior(
        likelihoods, first_rows[:, None] + np.arange(1, group_size), points[:, None], prior
    )
    mean_ratios = exp_moments / evidence
    log_weights = np.log(likelihoods.pdf(first_rows, points).clip(1e-300)) + np.log(evidence).sum(1)
    precisions = np.sort(steps**-2.0, axis=1)
    max_strides = np.sqrt(precisions.sum(1) / precisions[:, -_INTEGRAND_FACTOR_COUNT:].sum(1))

    grids = []
    for start, size, max_stride in zip(starts, sizes, max_strides, strict=True):
        group = slice(start, start + size)
        weights = normalize_log_weights(log_weights[group])
        means = (weights * np.exp(points[group])) @ mean_ratios[group]
        kept = _select_points(weights, max_stride)
        weights, kept = weights[kept] / weights[kept].sum(), start + kept
        grids.append(
            PosteriorGrid(
                points[kept],
                weights,
                evidence[kept],
                mean_ratios[kept],
                means,
                size < _MAX_GRID_SIZE,
            )
        )
    return grids


def merge_with_prior_edges(edges: Floats, prior: NormalMixture) -> Floats:
    """Return each row of `edges`, merged with those edges of `prior` that lie within it."""
    return np.sort(np.hstack([edges, prior.distinct_edges.clip(edges[:, :1], edges[:, -1:])]))


def integrate_over_prior(
    density: Density, rows: Ints, origins: Floats, prior: NormalMixture
) -> Floats:
    """Return E[density(origin + D)] and E[density(origin + D) exp(D)], for D ~ `prior`.

    `rows` and `origins` broadcast, and the result has one more axis in front.
    """
    shape = np.broadcast_shapes(rows.shape, origins.shape)
    rows, origins = (values.ravel() for values in np.broadcast_arrays(rows, origins))
    integrals = np.empty((2, len(rows)))
    block_size = max(1, _EDGES_PER_BLOCK // (density.edges.shape[1] + len(prior.distinct_edges)))
    for block in iterate_chunks(len(rows), block_size):
        edges = density.edges[rows[block]] - origins[block, None]
        panels = Panels.from_edges(merge_with_prior_edges(edges, prior))
        differences = panels.map_points(GAUSS.points)
        masses = density.pdf(rows[block][panels.rows], origins[block][panels.rows] + differences)
        masses *= prior.compute_single_pdf(differences)
        for index, integrand in enumerate([masses, masses * np.exp(differences)]):
            panel_integrals = GAUSS_WEIGHTS @ integrand * panels.half_width
            integrals[index, block] = np.bincount(panels.rows, panel_integrals)
    return integrals.reshape(2, *shape).clip(1e-300)


def _select_points(weights: Floats, max_stride: float) -> Ints:
    """Return the indices of the grid points that the conditional statistics need.

    The grid is fine enough for a prior that ties all variables to the first, and wide enough for
    one that ties none. Few posteriors need both, so it is trimmed and subsampled.
    """
    stride = 1
    if max_stride >= 2:
        # The aliasing error of a coarser grid is the weights' spectrum at its sampling frequency.
        max_frequency = np.flatnonzero(np.abs(np.fft.rfft(weights)) > 1e-6)[-1]
        stride = max(1, int(min(max_stride, len(weights) / (max_frequency + 1))))
    return stride * np.flatnonzero(weights[::stride] > 1e-10)
