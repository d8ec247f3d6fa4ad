"""A batch of distributions whose CDF and density are piecewise polynomials."""

from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from bayeslift.arrays import Floats, Ints, iterate_chunks
from bayeslift.numerics.density import Density
from bayeslift.numerics.panels import (
    GAUSS,
    GAUSS_WEIGHTS,
    LOBATTO,
    NODE_COUNT,
    Panels,
    RowFunction,
    build_integration_matrix,
    multiply_in_blocks,
    sample_cdf,
    sample_density,
)

_NEGLIGIBLE_TAIL = 1e-10
# From linear interpolation in a cell this small, Newton's method converges in two iterations.
_CELLS_PER_PANEL = 32
_QUANTILES_PER_BLOCK = 2_000  # so that their coefficients stay in the CPU cache
_NEWTON_STEP_TOLERANCE = 5e-5  # in a panel's coordinate; the remaining error is about its square

# The monomial coefficients of Chebyshev polynomials are integers, so rounding makes them exact.
_CHEBYSHEV_TO_MONOMIAL = np.rint(
    np.linalg.inv(LOBATTO.to_chebyshev @ np.vander(LOBATTO.points[:, 0], increasing=True))
)
_CHEBYSHEV_DERIVATIVE = np.vstack([chebyshev.chebder(np.eye(NODE_COUNT)), np.zeros(NODE_COUNT)])
_CHEBYSHEV_AT_ENDPOINTS = chebyshev.chebvander(np.array([-1.0, 1.0]), NODE_COUNT - 1)
_CELL_EDGES = np.linspace(-1, 1, _CELLS_PER_PANEL + 1)
_MONOMIALS_AT_CELL_EDGES = np.vander(_CELL_EDGES, NODE_COUNT, increasing=True)
_INTEGRAL_AT_LOBATTO_NODES = build_integration_matrix(LOBATTO)


def fit_density(panels: Panels, samples: Floats) -> tuple[Panels, Floats]:
    """Return the arguments of an `InterpolationTable`, from the result of `sample_density`."""
    integrals = multiply_in_blocks(_INTEGRAL_AT_LOBATTO_NODES, samples)
    preceding_mass, total_mass = panels.accumulate_masses(integrals[-1])
    cdf_coefficients = multiply_in_blocks(LOBATTO.to_chebyshev, preceding_mass + integrals)
    pdf_coefficients = multiply_in_blocks(GAUSS.to_chebyshev, samples)
    return panels, np.array([cdf_coefficients, pdf_coefficients]) / total_mass


def fit_cdf(panels: Panels, samples: Floats) -> tuple[Panels, Floats]:
    """Return the arguments of an `InterpolationTable`, from the result of `sample_cdf`."""
    coefficients = multiply_in_blocks(LOBATTO.to_chebyshev, samples)
    return panels, np.array([coefficients, multiply_in_blocks(_CHEBYSHEV_DERIVATIVE, coefficients)])


class InterpolationTable:
    """A `Density` that also has a CDF and quantiles.

    Args:
        panels: The intervals of each row.
        coefficients: Chebyshev coefficients of the CDF and of the density, in each panel's own
            coordinate from -1 to 1. Shape (2, NODE_COUNT, panels).
    """

    def __init__(self, panels: Panels, coefficients: Floats) -> None:
        left_cdf, right_cdf = _CHEBYSHEV_AT_ENDPOINTS @ coefficients[0]
        has_mass = (right_cdf > _NEGLIGIBLE_TAIL) & (left_cdf < 1 - _NEGLIGIBLE_TAIL)
        self._panels = panels.select(has_mass)
        self._half_width = self._panels.half_width
        self._masses = (right_cdf - left_cdf)[has_mass]
        monomials = multiply_in_blocks(_CHEBYSHEV_TO_MONOMIAL, coefficients[..., has_mass])
        # Shape (power, CDF or density, panel).
        self._monomials = np.ascontiguousarray(monomials.swapaxes(0, 1))

    @classmethod
    def from_density(cls, density: Density) -> "InterpolationTable":
        """Return `density` as a table, which it may be already."""
        if isinstance(density, InterpolationTable):
            return density
        return cls.from_pdf(density.pdf, density.edges)

    @classmethod
    def from_pdf(cls, pdf: RowFunction, edges: Floats) -> "InterpolationTable":
        """Return the table of `pdf`, by refining the initial `edges`."""
        return cls(*fit_density(*sample_density(pdf, edges)))

    @classmethod
    def from_cdf(cls, cdf: RowFunction, edges: Floats) -> "InterpolationTable":
        """Return the table of `cdf`, by refining the initial `edges`."""
        return cls(*fit_cdf(*sample_cdf(cdf, edges)))

    @cached_property
    def edges(self) -> Floats:
        rows, left, right = self._panels
        indices = self._panels.compute_indices_in_row()
        upper_bounds = np.maximum.reduceat(right, self._panels.find_row_starts())
        edges = np.repeat(upper_bounds[:, None], indices.max() + 2, axis=1)
        edges[rows, indices] = left
        return edges

    @cached_property
    def center(self) -> Floats:
        midpoints = self._panels.left + self._half_width
        return np.bincount(self._panels.rows, self._masses * midpoints).astype(float)

    def compute_mean(self, *, exponentiate: bool) -> Floats:
        """Return E[X], or E[exp(X)] with `exponentiate`. Mass outside the table is ignored."""
        rows, points = self._panels.rows, self._panels.map_points(GAUSS.points)
        masses = self.pdf(rows, points) * self._half_width
        values = np.exp(points) if exponentiate else points
        weighted_totals = np.bincount(rows, GAUSS_WEIGHTS @ (masses * values))
        return np.divide(weighted_totals, np.bincount(rows, GAUSS_WEIGHTS @ masses))

    def cdf(self, rows: Ints, points: Floats) -> Floats:
        """Return P(X <= points). Arguments broadcast."""
        panel_indices, positions = self._locate_points(rows, points)
        values = _evaluate_horner(self._monomials[:, 0], panel_indices, positions.clip(-1, 1))
        return np.where(np.abs(positions) > 1 + 1e-9, positions > 0, values.clip(0, 1))

    def pdf(self, rows: Ints, points: Floats) -> Floats:
        panel_indices, positions = self._locate_points(rows, points)
        values = _evaluate_horner(self._monomials[:, 1], panel_indices, positions.clip(-1, 1))
        densities = values.clip(0) / self._half_width[panel_indices]
        return np.where(np.abs(positions) > 1 + 1e-9, 0.0, densities)

    def evaluate_intervals(self, rows: Ints, points: Floats, *, is_cdf: bool) -> Floats:
        """Return `cdf` or `pdf` with one search for each column, which must not span an edge."""
        panel_indices, middle = self._locate_points(rows, points[len(points) // 2])
        half_width = self._half_width[panel_indices]
        positions = (points - self._panels.left[panel_indices]) / half_width - 1
        monomials = self._monomials[:, 0 if is_cdf else 1]
        values = _evaluate_horner(monomials, panel_indices, positions.clip(-1, 1))
        if is_cdf:
            return np.where(np.abs(middle) > 1, middle > 0, values.clip(0, 1))
        densities: Floats = values.clip(0) * ((np.abs(middle) <= 1) / half_width)
        return densities

    def compute_quantiles(
        self, rows: Ints, probabilities: Floats, max_iterations: int = 20
    ) -> tuple[Floats, Floats]:
        """Return the quantiles and the densities there, by Newton's method within one cell."""
        queries = np.asarray(rows + 1j * np.maximum(probabilities, 2 * _NEGLIGIBLE_TAIL), order="C")
        results = np.empty((2, queries.size))
        for block in iterate_chunks(queries.size, _QUANTILES_PER_BLOCK):
            results[:, block] = self._solve_quantiles(queries.ravel()[block], max_iterations)
        return results[0].reshape(queries.shape), results[1].reshape(queries.shape)

    def _solve_quantiles(
        self, queries: NDArray[np.complexfloating], max_iterations: int
    ) -> tuple[Floats, Floats]:
        """Return `compute_quantiles` of flat (row, probability) keys."""
        cell_keys, cell_cdfs = self._cell_index
        panel_indices, cells = np.divmod(cell_keys.searchsorted(queries) - 1, _CELLS_PER_PANEL)
        targets, left_cdf = queries.imag.copy(), cell_cdfs[cells, panel_indices]
        cell_mass = np.maximum(cell_cdfs[cells + 1, panel_indices] - left_cdf, 1e-300)
        low, high = _CELL_EDGES[cells], _CELL_EDGES[cells + 1]
        positions = low + (2 / _CELLS_PER_PANEL) * np.minimum((targets - left_cdf) / cell_mass, 1)
        monomials = self._monomials.take(panel_indices, 2).reshape(NODE_COUNT, -1)
        for iteration in range(1, max_iterations + 1):
            values = _evaluate_estrin(monomials, np.concatenate([positions, positions]))
            cdfs, slopes = values[: len(targets)], np.maximum(values[len(targets) :], 1e-100)
            previous = positions
            positions = np.minimum(np.maximum(positions - (cdfs - targets) / slopes, low), high)
            if (
                1 < iteration < max_iterations
                and np.abs(positions - previous).max() < _NEWTON_STEP_TOLERANCE
            ):
                break
        half_width = self._half_width[panel_indices]
        points = self._panels.left[panel_indices] + (positions + 1) * half_width
        return points, slopes / half_width

    def _locate_points(self, rows: Ints, points: Floats) -> tuple[Ints, Floats]:
        """Return the index of each point's panel, or of the nearest, and its coordinate there."""
        indices = self._panel_keys.searchsorted(rows + 1j * points, side="right") - 1
        return indices, (points - self._panels.left[indices]) / self._half_width[indices] - 1

    @cached_property
    def _panel_keys(self) -> NDArray[np.complexfloating]:
        # Complex numbers sort lexicographically, so one binary search covers all rows.
        keys = self._panels.rows + 1j * self._panels.left
        keys.imag[self._panels.find_row_starts()] = -np.inf
        return keys

    @cached_property
    def _cell_index(self) -> tuple[NDArray[np.complexfloating], Floats]:
        """Sorted (row, CDF) keys of the cells, and the CDF with shape (cell edges, panels)."""
        cdfs = multiply_in_blocks(_MONOMIALS_AT_CELL_EDGES, self._monomials[:, 0])
        return (self._panels.rows + 1j * cdfs[:-1]).T.ravel(), cdfs


def _evaluate_horner(monomials: Floats, panel_indices: Ints, positions: Floats) -> Floats:
    """Evaluate polynomials at many points, with no temporary larger than the result."""
    values: Floats = monomials[-1].take(panel_indices) * positions
    for coefficients in monomials[-2:0:-1]:
        values += coefficients.take(panel_indices, mode="clip")
        values *= positions
    values += monomials[0].take(panel_indices, mode="clip")
    return values


def _evaluate_estrin(monomials: Floats, positions: Floats) -> Floats:
    """Evaluate polynomials at few points, in 4 steps of array operations instead of 15."""
    while len(monomials) > 2:
        monomials = monomials[::2] + monomials[1::2] * positions
        positions = positions * positions
    values: Floats = monomials[0] + monomials[1] * positions
    return values
