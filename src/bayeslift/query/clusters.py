"""The moments of clusters, reduced from groups that have the cluster among their keys."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from bayeslift.aggregates import ClusterMoments
from bayeslift.aggregates.clusters import compute_cluster_moments
from bayeslift.arrays import Floats, Ints
from bayeslift.query.grid import GroupGrid


def accumulate_cluster_sums(grid: GroupGrid, names: Sequence[str]) -> ClusterMoments:
    """Return the cluster moments of the statistics `names`, in each cell of `grid`."""
    values = np.column_stack([grid.columns[name] for name in ("unit_count", *names)])
    variants, cluster_indices = _index_clusters(grid)

    def iterate_daily_sums() -> Iterator[Floats]:
        sums = np.zeros((len(variants), values.shape[1]))
        for day in range(grid.shape[0]):
            is_entering = grid.day_indices == day
            np.add.at(sums, cluster_indices[is_entering], values[is_entering])
            if grid.end_indices is not None:
                is_leaving = grid.end_indices == day
                np.subtract.at(sums, cluster_indices[is_leaving], values[is_leaving])
            yield sums

    return _reduce_sums(grid, variants, iterate_daily_sums(), len(names))


def recompute_cluster_sums(
    grid: GroupGrid, compute_sums: Callable[[int], tuple[Floats, Floats]]
) -> ClusterMoments:
    """Return the cluster moments of a value that changes each day, such as an influence function.

    Args:
        grid: Groups with a `cluster`, and the shape (days, variants).
        compute_sums: From a day's index, each group's count and sum of values on that day.
    """
    variants, cluster_indices = _index_clusters(grid)
    daily_sums = (
        np.stack([np.bincount(cluster_indices, sums) for sums in compute_sums(day)], 1, dtype=float)
        for day in range(grid.shape[0])
    )
    return _reduce_sums(grid, variants, daily_sums, 1)


def _index_clusters(grid: GroupGrid) -> tuple[Ints, Ints]:
    """Return the variant of each cluster, and the cluster of each group."""
    variant_count = grid.shape[1]
    pairs = grid.columns["cluster"].astype(np.int64) * variant_count + grid.cell_indices
    pairs, cluster_indices = np.unique(pairs, return_inverse=True)
    return pairs % variant_count, cluster_indices


def _reduce_sums(
    grid: GroupGrid, variants: Ints, daily_sums: Iterable[Floats], column_count: int
) -> ClusterMoments:
    """Return the moments of sums of shape (clusters, 1 + columns), with the unit count first."""
    cluster_count, degrees_of_freedom = np.zeros(grid.shape), np.zeros(grid.shape)
    covariance = np.zeros((*grid.shape, column_count, column_count))
    for day, sums in enumerate(daily_sums):
        for variant in range(grid.shape[1]):
            cell, own_sums = (day, variant), sums[variants == variant]
            cluster_count[cell], degrees_of_freedom[cell], covariance[cell] = (
                compute_cluster_moments(own_sums[:, 0], own_sums[:, 1:])
            )
    return ClusterMoments(cluster_count, degrees_of_freedom, covariance)
