"""Adaptive quadrature panels: intervals on which a function is approximated by a polynomial.

The panels of a whole batch form one flat list, so refining one row adds no cost to the others.
Samples have shape (..., nodes, panels).
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial import chebyshev, legendre
from numpy.typing import NDArray

from bayeslift.arrays import Bools, Floats, Ints, iterate_chunks

NODE_COUNT = 16
# Bounds on the last two Chebyshev coefficients. Integration further reduces a density's error.
_DENSITY_TOLERANCE = 3e-8
_CDF_TOLERANCE = 1.5e-9
_CHILDREN_PER_PANEL = 3
_MAX_REFINEMENTS = 60
_POSITION_ERROR = 1e-15  # relative; a few roundings of a float
_MAX_UNRESOLVED_PER_ROW = 200  # more than this indicates rounding noise, which no split removes
_MAX_SINGLE_THREAD_PRODUCTS = 250_000  # above this BLAS starts threads, which are slower here

# Evaluates the function of each row index at the given points. The arguments broadcast.
RowFunction = Callable[[Ints, Floats], Floats]


class Nodes:
    """Nodes on [-1, 1] as a column, and the matrix from samples to Chebyshev coefficients."""

    def __init__(self, points: Floats) -> None:
        self.points = points[:, None]
        self.to_chebyshev = np.linalg.inv(chebyshev.chebvander(points, NODE_COUNT - 1))


_GAUSS_POINTS, GAUSS_WEIGHTS = legendre.leggauss(NODE_COUNT)
GAUSS = Nodes(_GAUSS_POINTS)
LOBATTO = Nodes(chebyshev.chebpts2(NODE_COUNT))  # includes the endpoints, so every jump is sampled


def build_integration_matrix(nodes: Nodes) -> Floats:
    """Return the matrix from Gauss samples to their integral from -1 to each of `nodes`."""
    antiderivative = chebyshev.chebint(np.eye(NODE_COUNT), lbnd=-1) @ GAUSS.to_chebyshev
    return np.asarray(chebyshev.chebvander(nodes.points[:, 0], NODE_COUNT) @ antiderivative, float)


class Panels(NamedTuple):
    """Intervals, sorted by row index and then by position."""

    rows: Ints
    left: Floats
    right: Floats

    @classmethod
    def from_edges(cls, edges: Floats) -> Self:
        """Return the non-empty intervals between consecutive `edges`, of shape (rows, edges)."""
        left, right = edges[:, :-1], edges[:, 1:]
        has_width = right > left
        return cls(has_width.nonzero()[0], left[has_width], right[has_width])

    @property
    def half_width(self) -> Floats:
        """The Jacobian of the map from [-1, 1] to each panel."""
        return 0.5 * (self.right - self.left)

    def map_points(self, points: Floats) -> Floats:
        """Return a column of `points` on [-1, 1] mapped into each panel."""
        return self.left + (0.5 * points + 0.5) * (self.right - self.left)

    def select(self, selection: Ints | Bools | slice) -> "Panels":
        """Return the panels at an index, a mask or a slice."""
        return Panels(self.rows[selection], self.left[selection], self.right[selection])

    def find_row_starts(self) -> Ints:
        """Return the index of each row's first panel."""
        return self.rows.searchsorted(np.arange(self.rows[-1] + 1))

    def compute_indices_in_row(self) -> Ints:
        """Return each panel's index among the panels of its row."""
        return np.arange(len(self.rows)) - self.find_row_starts()[self.rows]

    def accumulate_masses(self, masses: Floats) -> tuple[Floats, Floats]:
        """Return, for each panel, the sum of `masses` before it in its row, and the row's sum."""
        indices = self.compute_indices_in_row()
        # Each row is summed separately, so that its rounding is independent of the batch.
        cumulative = np.zeros((*masses.shape[:-1], self.rows[-1] + 1, indices.max() + 2))
        cumulative[..., self.rows, indices + 1] = masses
        cumulative = cumulative.cumsum(-1)
        return cumulative[..., self.rows, indices], cumulative[..., self.rows, -1]


def multiply_in_blocks(matrix: NDArray[np.floating], samples: Floats) -> Floats:
    """Return `matrix @ samples`, computed in blocks that BLAS runs on a single thread."""
    column_count, block_size = samples.shape[-1], _MAX_SINGLE_THREAD_PRODUCTS // matrix.size
    if column_count <= block_size:
        return matrix @ samples
    product = np.empty((*samples.shape[:-2], len(matrix), column_count))
    for block in iterate_chunks(column_count, block_size):
        np.matmul(matrix, samples[..., block], out=product[..., block])
    return product


def sample_density(pdf: RowFunction, edges: Floats) -> tuple[Panels, Floats]:
    """Return panels that resolve `pdf`, and its Gauss samples times each panel's half width."""

    def sample_panels(panels: Panels) -> Floats:
        return pdf(panels.rows, panels.map_points(GAUSS.points)) * panels.half_width

    return _refine_panels(sample_panels, GAUSS, edges, _DENSITY_TOLERANCE)


def sample_cdf(cdf: RowFunction, edges: Floats) -> tuple[Panels, Floats]:
    """Return panels that resolve `cdf`, and its Lobatto samples."""

    def sample_panels(panels: Panels) -> Floats:
        return cdf(panels.rows, panels.map_points(LOBATTO.points))

    return _refine_panels(sample_panels, LOBATTO, edges, _CDF_TOLERANCE)


def _refine_panels(
    sample_panels: Callable[[Panels], Floats], nodes: Nodes, edges: Floats, tolerance: float
) -> tuple[Panels, Floats]:
    """Split the panels between `edges` until a polynomial fits each within `tolerance`."""
    panels = Panels.from_edges(edges)
    resolved: list[tuple[Panels, Floats]] = []
    for remaining_refinements in reversed(range(_MAX_REFINEMENTS)):
        samples = sample_panels(panels)
        errors = np.abs(nodes.to_chebyshev[-2:] @ samples).reshape(-1, len(panels.rows)).max(0)
        needs_split = errors > tolerance
        if not (remaining_refinements and needs_split.any()):
            break
        # No split removes the error that is caused by rounding the nodes' positions.
        variations = np.ptp(samples, -2).reshape(-1, len(panels.rows)).max(0)
        needs_split &= (
            errors * panels.half_width > _POSITION_ERROR * np.abs(panels.left) * variations
        )
        needs_split &= np.bincount(panels.rows, needs_split)[panels.rows] < _MAX_UNRESOLVED_PER_ROW
        if not needs_split.any():
            break
        resolved.append((panels.select(~needs_split), samples[..., ~needs_split]))
        parents = panels.select(needs_split)
        children = Panels.from_edges(
            np.linspace(parents.left, parents.right, _CHILDREN_PER_PANEL + 1, axis=1)
        )
        panels = children._replace(rows=parents.rows[children.rows])
    return merge_panels([*resolved, (panels, samples)])


def merge_panels(parts: list[tuple[Panels, Floats]]) -> tuple[Panels, Floats]:
    """Return several lists of panels, each with its samples, as one sorted list."""
    if len(parts) == 1:
        return parts[0]
    panel_lists, sample_lists = zip(*parts, strict=True)
    panels = Panels(*map(np.concatenate, zip(*panel_lists, strict=True)))
    order = np.lexsort((panels.left, panels.rows))
    return panels.select(order), np.concatenate(sample_lists, -1)[..., order]


def subdivide_edges(edges: Floats, min_piece_counts: Floats) -> Floats:
    """Return `edges` with each interval split into at least `min_piece_counts` equal pieces."""
    if min_piece_counts.max() <= 1:
        return edges
    piece_counts = np.ceil(min_piece_counts.clip(1))[..., None]
    fractions = np.arange(piece_counts.max()) / piece_counts
    left, right = edges[:, :-1, None], edges[:, 1:, None]
    starts = np.where(fractions < 1, left + fractions * (right - left), right)
    return deduplicate_edges(np.hstack([starts.reshape(len(edges), -1), edges[:, -1:]]))


def deduplicate_edges(edges: Floats) -> Floats:
    """Return `edges` without duplicates, except for each row's last edge as padding."""
    is_duplicate = np.zeros(edges.shape, dtype=bool)
    is_duplicate[:, 1:] = edges[:, 1:] <= edges[:, :-1]
    max_edge_count = (~is_duplicate).sum(1).max()
    return np.sort(np.where(is_duplicate, edges[:, -1:], edges))[:, :max_edge_count]
