"""Ranking statistics of exp(difference), at each point of a grid over the first variable.

Each result has shape (3, points, variables), and holds the probability of being the best, that of
beating the first, and the expected loss.
"""

import numpy as np

from bayeslift.arrays import Floats, Ints, iterate_chunks
from bayeslift.numerics.density import Density, Subset
from bayeslift.numerics.maximum import INTEGRAL_AT_GAUSS_NODES, MaximumIntegral, merge_group_edges
from bayeslift.numerics.mixture import NormalMixture
from bayeslift.numerics.panels import GAUSS, GAUSS_WEIGHTS, multiply_in_blocks, sample_density
from bayeslift.numerics.prior_grid import merge_with_prior_edges

_DENSITIES_PER_BLOCK = 200


def compute_ranking(differences: Density, variable_count: int, minimize: bool) -> Floats:
    """Return the statistics of any `differences`, which have `variable_count` rows for a point."""
    statistics = np.empty((3, len(differences.center) // variable_count, variable_count))
    all_rows = np.arange(len(differences.center)).reshape(-1, variable_count)
    block_size = max(1, _DENSITIES_PER_BLOCK // variable_count)
    for block in iterate_chunks(len(all_rows), block_size):
        variables = Subset(differences, all_rows[block].ravel())
        integral = MaximumIntegral(variables, variable_count, is_log_scale=True, minimize=minimize)
        statistics[:, block] = integral.compute_ranking(None)
    return statistics


def compute_ranking_with_first(
    likelihoods: Density,
    points: Floats,
    evidence: Floats,
    mean_ratios: Floats,
    prior: NormalMixture,
    minimize: bool,
) -> Floats:
    """Return the statistics of whole groups. This is several times faster than `compute_ranking`.

    The first variable's difference is exactly 0, so the best one lies on one side of 0. Only that
    side is integrated, since the normalising constants and the means are known.

    Args:
        likelihoods: One row for each variable, group after group.
        points: Values of the first variable, shape (groups, points).
        evidence: As in `PosteriorGrid`, with shape (groups, points, variables).
        mean_ratios: Likewise.
        prior: The symmetric distribution of each difference.
        minimize: Whether the lowest variable is the best.
    """
    group_count, point_count, variable_count = evidence.shape
    sign, groups = -1 if minimize else 1, np.arange(group_count).repeat(point_count)
    rows = groups[:, None] * variable_count + np.arange(1, variable_count)
    other_edges = np.delete(likelihoods.edges, slice(0, None, variable_count), axis=0)
    # A gain is a difference times `sign`. The last edge ensures that every point has a panel.
    edges = sign * (
        merge_group_edges(other_edges, variable_count - 1)[groups] - points.reshape(-1, 1)
    )
    edges = np.pad(np.sort(edges).clip(0), ((0, 0), (1, 0)))
    edges[:, -1] = np.maximum(edges[:, -1], prior.distinct_edges[-1] * 1e-12)
    edges = merge_with_prior_edges(edges, prior)

    origins, evidence = points.ravel(), evidence.reshape(-1, variable_count)[:, 1:]
    statistics = np.empty((3, len(origins), variable_count))
    block_size = max(1, _DENSITIES_PER_BLOCK // variable_count)
    for block in iterate_chunks(len(origins), block_size):

        def compute_pdfs(indices: Ints, gains: Floats, offset: int = block.start) -> Floats:
            indices = indices + offset
            densities = likelihoods.pdf(rows[indices].T[:, None], origins[indices] + sign * gains)
            densities *= prior.compute_single_pdf(gains)
            densities /= evidence[indices].T[:, None]
            return densities

        panels, densities = sample_density(compute_pdfs, edges[block])
        preceding_mass, prob_gain = panels.accumulate_masses(GAUSS_WEIGHTS @ densities)
        cdfs = multiply_in_blocks(INTEGRAL_AT_GAUSS_NODES, densities)
        cdfs += (1 - prob_gain + preceding_mass)[:, None]
        np.clip(cdfs, 1e-40, 1, out=cdfs)  # the floor makes it a safe divisor
        joint_cdf, starts = cdfs.prod(0), panels.find_row_starts()
        densities /= cdfs
        densities *= joint_cdf
        prob_gain = np.minimum(prob_gain[:, starts].T, 1)
        jacobian = np.exp(sign * panels.map_points(GAUSS.points)) * panels.half_width
        expected_gain = np.add.reduceat(GAUSS_WEIGHTS @ ((1 - joint_cdf) * jacobian), starts)
        statistics[0, block, 0] = (1 - prob_gain).prod(1)
        statistics[0, block, 1:] = np.add.reduceat(GAUSS_WEIGHTS @ densities, starts, axis=1).T
        statistics[1, block, 1:] = prob_gain
        statistics[2, block] = expected_gain[:, None]
    statistics[0] /= statistics[0].sum(1, keepdims=True)
    statistics[1, :, 0] = 0.5
    statistics[2] = np.maximum(
        statistics[2] - sign * (mean_ratios.reshape(-1, variable_count) - 1), 0
    )
    return statistics
