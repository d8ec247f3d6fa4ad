"""The distributions of the sum and of the ratio of two independent variables."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from bayeslift.arrays import Floats, Ints, iterate_chunks
from bayeslift.numerics.density import Density, Exponentiated, LogTransformed, Negated, Subset
from bayeslift.numerics.interpolation import InterpolationTable, fit_cdf, fit_density
from bayeslift.numerics.lattice import LATTICE_SIZES, sample_sum
from bayeslift.numerics.panels import Panels, RowFunction, merge_panels, sample_cdf, sample_density

_STEPS_PER_PANEL = 3.3  # gives the trapezoid rule an error near 1e-11 on a Normal density
_MAX_NEAR_NORMAL_STEPS = 150  # a density that needs more grid steps is far from Normal
_GRID_SIZES = np.array([28, 56, 112, 224, 448])
_MAX_LATTICE_SPAN_RATIO = 8  # of the sum of both spans to the narrower one
_BLOCK_SIZE = 12_000  # values evaluated at once, so that temporaries stay in the CPU cache
_INNER_POINTS, _INNER_WEIGHTS = legendre.leggauss(10)
_MIN_COARSE_PANELS, _MAX_MERGED_PANELS = 12, 16
_RATIO_EDGES = 0.3 * np.sinh(np.linspace(-20, 20, 33))
# The initial edges of a sum, as fractions of the distance from its center to either end.
_SUM_EDGE_SIDES = np.array([0, 0, 0, 0, -1, -1, -1, -1])
_SUM_EDGE_FRACTIONS = np.array([-1.3, -1, -0.59, -0.19, 0.19, 0.59, 1, 1.3])

# Given rows, results of an operation and one operand, returns the other operand.
_OperandSolver = Callable[[Ints, Floats, Floats], Floats]


def tabulate_sum(first: Density, second: Density) -> InterpolationTable:
    """Return the distribution of `first` + `second`, row by row.

    Smooth densities are convolved on a uniform grid, which converges fastest: a lattice that spans
    both, or else a grid over only the narrower one. A discontinuity or a narrow peak would need too
    many grid points, so such rows are integrated on panels that follow both densities.
    """
    first_span, first_step = compute_span_and_step(first)
    second_span, second_step = compute_span_and_step(second)
    steps_per_length = np.hypot(1 / first_step, 1 / second_step)
    grid_steps = np.minimum(first_span, second_span) * steps_per_length
    lattice_steps = (first_span + second_span) * steps_per_length
    # Rows with the same code are computed together. A negative code is the complement of an index
    # into LATTICE_SIZES. Any other is twice an index into _GRID_SIZES, plus 1 if `second` is wider.
    codes = np.where(
        lattice_steps <= np.minimum(_MAX_LATTICE_SPAN_RATIO * grid_steps, LATTICE_SIZES[-1]),
        ~LATTICE_SIZES.searchsorted(lattice_steps),
        2 * _GRID_SIZES.searchsorted(grid_steps) + (first_span < second_span),
    )
    parts = []
    for code in set(codes.tolist()):
        rows = (codes == code).nonzero()[0]
        left, right = (
            term if len(rows) == len(codes) else Subset(term, rows) for term in (first, second)
        )
        if code < 0:
            panels, coefficients = fit_density(*sample_sum(left, right, LATTICE_SIZES[~code]))
        else:
            wide, narrow = (right, left) if code % 2 else (left, right)
            panels, coefficients = _fit_unequal_sum(wide, narrow, code // 2)
        parts.append((panels._replace(rows=rows[panels.rows]), coefficients))
    return InterpolationTable(*merge_panels(parts))


def tabulate_relative_difference(
    numerator: Density, denominator: Density, origin: Floats
) -> InterpolationTable:
    """Return the distribution of (origin + numerator) / (origin + denominator) - 1.

    It is conditional on a positive divisor.
    """
    scale = origin + denominator.center
    lower_bounds = origin + np.minimum(numerator.edges[:, 0], denominator.edges[:, 0])
    is_positive = lower_bounds > 0.05 * scale
    parts = []
    for fit_ratio, selection in (
        (_fit_positive_ratio, is_positive),
        (_fit_signed_ratio, ~is_positive),
    ):
        if len(rows := selection.nonzero()[0]):
            panels, coefficients = fit_ratio(
                Subset(numerator, rows), Subset(denominator, rows), origin[rows]
            )
            parts.append((panels._replace(rows=rows[panels.rows]), coefficients))
    return InterpolationTable(*merge_panels(parts))


def compute_span_and_step(density: Density) -> tuple[Floats, Floats]:
    """Return the length of each row's support, and the step of a uniform grid that resolves it."""
    edges = density.edges
    widths = edges[:, 1:] - edges[:, :-1]
    widths[widths <= 0] = np.inf
    widths.sort()
    # A single narrower panel is a steep tail with little mass, so it needs half the resolution.
    min_width = np.minimum(2 * widths[:, 0], widths[:, min(1, widths.shape[1] - 1)])
    return edges[:, -1] - edges[:, 0], min_width / _STEPS_PER_PANEL


def _fit_unequal_sum(wide: Density, narrow: Density, size_index: int) -> tuple[Panels, Floats]:
    edges = _build_sum_edges(wide, narrow)
    if size_index == len(_GRID_SIZES):
        cdf = _build_panel_cdf(wide, narrow, _solve_addend, _solve_addend)
        # Where both densities end abruptly, that of the sum has a kink.
        kinks = wide.edges[:, [0, -1]] + narrow.edges[:, [-1, 0]]
        return fit_cdf(*sample_cdf(cdf, np.sort(np.hstack([edges, kinks]))))
    step_counts = (np.divide(*compute_span_and_step(term)) for term in (wide, narrow))
    if any((counts > _MAX_NEAR_NORMAL_STEPS).any() for counts in step_counts):
        # Without these edges, a narrow peak could fall between the nodes.
        shifted_edges = [wide.edges + narrow.edges[:, [end]] for end in (0, -1)]
        edges = np.sort(np.hstack([edges, *shifted_edges]))
    pdf = _build_grid_pdf(wide, narrow, _GRID_SIZES[size_index])
    return fit_density(*sample_density(pdf, edges))


def _fit_positive_ratio(
    numerator: Subset, denominator: Subset, origin: Floats
) -> tuple[Panels, Floats]:
    """Fit the relative difference of two positive variables, as a difference of logarithms."""
    log_numerator, log_denominator = (
        LogTransformed(term, denominator.center, origin + denominator.center)
        for term in (numerator, denominator)
    )
    ratio = Exponentiated(tabulate_sum(log_numerator, Negated(log_denominator)))
    panels, coefficients = fit_density(*sample_density(ratio.pdf, ratio.edges))
    shift = (ratio.origin - 1)[panels.rows]
    return Panels(panels.rows, panels.left + shift, panels.right + shift), coefficients


def _fit_signed_ratio(
    numerator: Subset, denominator: Subset, origin: Floats
) -> tuple[Panels, Floats]:
    """Fit the relative difference where a variable can be near 0. It truncates `denominator`."""

    def solve_numerator(rows: Ints, results: Floats, denominators: Floats) -> Floats:
        return (1 + results) * (denominators + origin[rows]) - origin[rows]

    def solve_denominator(rows: Ints, results: Floats, numerators: Floats) -> Floats:
        return (numerators + origin[rows]) / np.where(results == -1, 1e-16, 1 + results) - origin[
            rows
        ]

    denominator.edges = np.maximum(denominator.edges, -origin[:, None])
    center = ((numerator.center - denominator.center) / (origin + denominator.center))[:, None]
    # A divisor near 0 gives tails that decay only as 1 / x, so the edges grow exponentially.
    edges = center + (1 + np.abs(center)) * _RATIO_EDGES
    return fit_cdf(
        *sample_cdf(
            _build_panel_cdf(numerator, denominator, solve_numerator, solve_denominator), edges
        )
    )


def _build_sum_edges(first: Density, second: Density) -> Floats:
    """Return edges for a sum of Normal variables, of which the outer two bound any sum."""
    first_offsets = first.edges[:, _SUM_EDGE_SIDES] - first.center[:, None]
    second_offsets = second.edges[:, _SUM_EDGE_SIDES] - second.center[:, None]
    offsets = np.hypot(first_offsets, second_offsets) * _SUM_EDGE_FRACTIONS
    bounds = first_offsets + second_offsets
    offsets[:, 0] = np.minimum(offsets[:, 0], bounds[:, 0])
    offsets[:, -1] = np.maximum(offsets[:, -1], bounds[:, -1])
    edges: Floats = (first.center + second.center)[:, None] + offsets
    return edges


def _build_grid_pdf(wide: Density, narrow: Density, grid_size: int) -> RowFunction:
    """Return the density of the sum, by the midpoint rule over `narrow`."""
    low, high = narrow.edges[:, 0], narrow.edges[:, -1]
    step = (high - low) / grid_size
    grid = low + step * np.arange(0.5, grid_size)[:, None]
    weights = narrow.pdf(np.arange(len(low)), grid) * step

    def compute_pdf(rows: Ints, sums: Floats) -> Floats:
        densities = wide.pdf(rows, sums - grid[:, None, rows])
        pdf: Floats = np.einsum("gnp,gp->np", densities, weights[:, rows])
        return pdf

    return split_into_blocks(compute_pdf, grid_size)


def _solve_addend(rows: Ints, sums: Floats, addends: Floats) -> Floats:
    return sums - addends


def _build_panel_cdf(
    wide: Density, narrow: Density, solve_wide: _OperandSolver, solve_narrow: _OperandSolver
) -> RowFunction:
    """Return the CDF of a result that increases with `wide`, by quadrature over `narrow`."""
    wide_table, narrow_table = _tabulate_coarsely(wide), _tabulate_coarsely(narrow)

    def compute_cdf(rows: Ints, results: Floats) -> Floats:
        flat_rows, flat_results = np.broadcast_to(rows, results.shape).ravel(), results.ravel()
        narrow_edges = narrow_table.edges[flat_rows]
        mapped_edges = solve_narrow(
            flat_rows[:, None], flat_results[:, None], wide_table.edges[flat_rows]
        ).clip(narrow_edges[:, :1], narrow_edges[:, -1:])
        panels = Panels.from_edges(np.sort(np.hstack([narrow_edges, mapped_edges])))
        points, panel_rows = panels.map_points(_INNER_POINTS[:, None]), flat_rows[panels.rows]
        wide_points = solve_wide(panel_rows, flat_results[panels.rows], points)
        densities = narrow_table.evaluate_intervals(panel_rows, points, is_cdf=False)
        cdfs = wide_table.evaluate_intervals(panel_rows, wide_points, is_cdf=True)
        total_mass, mass_below = (
            np.bincount(panels.rows, _INNER_WEIGHTS @ integrand * panels.half_width)
            for integrand in (densities, densities * cdfs)
        )
        return (mass_below / total_mass).reshape(results.shape)

    return split_into_blocks(compute_cdf, len(_INNER_POINTS) * narrow_table.edges.shape[1])


def _tabulate_coarsely(density: Density) -> InterpolationTable:
    """Return `density` on few panels, since each value of a convolution integrates over them all.

    A density that is itself a convolution has far more edges than its smoothness requires. The fit
    is to the CDF, so that no mass is missed between the nodes of a merged panel.
    """
    table = InterpolationTable.from_density(density)
    edges = table.edges
    if edges.shape[1] <= 2 * _MIN_COARSE_PANELS:
        return table
    last_indices = (edges < edges[:, -1:]).sum(1, keepdims=True)
    fractions = np.linspace(0, 1, max(_MIN_COARSE_PANELS, edges.shape[1] // _MAX_MERGED_PANELS) + 1)
    kept_indices = np.ceil(last_indices * fractions).astype(np.intp)
    return InterpolationTable.from_cdf(table.cdf, np.take_along_axis(edges, kept_indices, 1))


def split_into_blocks(function: RowFunction, values_per_point: int) -> RowFunction:
    """Return `function`, applied to as many panels at a time as fit in the CPU cache."""

    def evaluate_blocks(rows: Ints, points: Floats) -> Floats:
        size = max(1, _BLOCK_SIZE // (values_per_point * len(points)))
        blocks = iterate_chunks(len(rows), size)
        return np.hstack([function(rows[block], points[:, block]) for block in blocks])

    return evaluate_blocks
