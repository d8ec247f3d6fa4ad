"""A distribution that is computed by quadrature on first use."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayeslift.arrays import Floats, Ints, iterate_chunks
from bayeslift.numerics.density import Density, Subset
from bayeslift.numerics.hdi import compute_hdi
from bayeslift.numerics.interpolation import InterpolationTable
from bayeslift.posterior.distribution import Distribution

_DEFAULT_CHUNK_SIZE = 400  # a history of one year is one chunk
# A summary is cached itself, and is usually all that is read of a larger batch, such as segments.
_MAX_CACHED_FOR_SUMMARY = 16
_MAX_POINTS_PER_CALL = 20_000
_ESTIMATE_SIZE = 3  # the median and the ends of the HDI, which end a summary
_NO_SUMMARY = (math.nan, np.empty(0))


# From a probability to the median and the ends of the HDI, along the first axis. It returns None
# where it does not apply.
Estimator = Callable[[float], Floats | None]


class ShiftedTable(NamedTuple):
    """The table of X for a chunk of a batch, and the offset of each of its rows."""

    table: InterpolationTable
    offsets: Floats


class TabulatedDistribution(Distribution):
    """The distribution of X + offset, or of exp(X) + offset on the log scale.

    The callables must be picklable: bound methods or module-level functions, or their partials.

    Args:
        shape: The shape of the batch.
        tabulate_chunk: Returns the table of a slice of the flat batch.
        is_log_scale: Whether the quantity is exp(X) + offset.
        compute_mean: Returns the exact mean. By default it is integrated from the tables.
        compute_estimate: A method that is faster than the tables.
        chunk_size: The number of batch elements in one table.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        tabulate_chunk: Callable[[slice], ShiftedTable],
        *,
        is_log_scale: bool,
        compute_mean: Callable[[], Floats] | None = None,
        compute_estimate: Estimator | None = None,
        chunk_size: int = _DEFAULT_CHUNK_SIZE,
    ) -> None:
        self.shape, self._size, self._chunk_size = shape, math.prod(shape), chunk_size
        self._is_log_scale, self._tabulate_chunk = is_log_scale, tabulate_chunk
        self._compute_exact_mean, self._compute_direct_estimate = compute_mean, compute_estimate
        # The verdict and every renderer request the same estimate. The pair is replaced as a whole,
        # so a concurrent reader never sees one probability with the values of another.
        self._last_summary: tuple[float, Floats] = _NO_SUMMARY

    def _compute_mean(self) -> Floats:
        if self._compute_exact_mean:
            return self._compute_exact_mean()
        return np.concatenate(
            [
                table.compute_mean(exponentiate=self._is_log_scale) + offsets
                for _, (table, offsets) in self._iterate_tables()
            ]
        )

    def _compute_pdf(self, batch_indices: Ints, values: Floats) -> Floats:
        densities = np.empty(values.shape)
        for selection, table, rows, offsets in self._group_by_table(batch_indices):
            points = self._to_table_scale(values.flat[selection] - offsets)
            jacobian = np.exp(-points) if self._is_log_scale else 1
            densities.flat[selection] = table.pdf(rows, points) * jacobian
        return densities

    def _compute_cdf(self, batch_indices: Ints, values: Floats) -> Floats:
        probabilities = np.empty(values.shape)
        for selection, table, rows, offsets in self._group_by_table(batch_indices):
            points = self._to_table_scale(values.flat[selection] - offsets)
            probabilities.flat[selection] = table.cdf(rows, points)
        return probabilities

    def _compute_quantile(self, batch_indices: Ints, probabilities: Floats) -> Floats:
        quantiles = np.empty(probabilities.shape)
        for selection, table, rows, offsets in self._group_by_table(batch_indices):
            points = table.compute_quantiles(rows, probabilities.flat[selection])[0]
            quantiles.flat[selection] = self._from_table_scale(points) + offsets
        return quantiles

    def _compute_hdi(self, prob: float | Floats) -> Floats:
        if isinstance(prob, float) and (
            self._compute_direct_estimate or prob == self._last_summary[0]
        ):
            return self._compute_estimate(prob)[1:]
        return self._summarize_tables(prob, np.empty((0, 1)))

    def _compute_interval(self, prob: Floats) -> Floats:
        cached_prob, summary = self._last_summary
        if np.array_equal(prob, cached_prob) and len(summary) > _ESTIMATE_SIZE:
            return summary[:-_ESTIMATE_SIZE].copy()
        return super()._compute_interval(prob)

    def _compute_estimate(self, prob: float) -> Floats:
        cached_prob, summary = self._last_summary
        if prob != cached_prob:
            direct = self._compute_direct_estimate(prob) if self._compute_direct_estimate else None
            # The equal-tailed ends cost little now, and would later need the tables again.
            levels = [[(1 - prob) / 2], [(1 + prob) / 2], [0.5]]
            summary = self._summarize_tables(prob, np.array(levels)) if direct is None else direct
            self._last_summary = prob, summary
        return summary[-_ESTIMATE_SIZE:].copy()

    def _summarize_tables(self, prob: float | Floats, levels: Floats) -> Floats:
        """Return the quantiles at the column `levels`, and then the ends of the HDI, stacked."""
        parts: list[Floats] = []
        for chunk, (table, offsets) in self._iterate_tables(_MAX_CACHED_FOR_SUMMARY):
            rows = np.arange(len(offsets))
            chunk_prob = prob[chunk] if isinstance(prob, np.ndarray) else prob
            hdi = compute_hdi(table, rows, chunk_prob, exponentiate=self._is_log_scale)
            points = np.vstack([table.compute_quantiles(rows, levels)[0], hdi])
            parts.append(self._from_table_scale(points) + offsets)
        return np.hstack(parts)

    def _to_table_scale(self, values: Floats) -> Floats:
        if self._is_log_scale:
            logs: Floats = np.log(values.clip(1e-300, 1e300))
            return logs
        return values.clip(-1e200, 1e200)

    def _from_table_scale(self, points: Floats) -> Floats:
        return np.exp(points) if self._is_log_scale else points

    def _group_by_table(
        self, batch_indices: Ints
    ) -> Iterator[tuple[Ints, InterpolationTable, Ints, Floats]]:
        """Yield flat positions in `batch_indices`, their table, their rows in it, and offsets."""
        flat_indices = batch_indices.ravel()
        order = flat_indices.argsort(kind="stable")
        sorted_indices = flat_indices[order]
        for chunk, (table, offsets) in self._iterate_tables():
            first, last = sorted_indices.searchsorted([chunk.start, chunk.stop])
            for start in range(first, last, _MAX_POINTS_PER_CALL):
                block = slice(start, min(start + _MAX_POINTS_PER_CALL, last))
                rows = sorted_indices[block] - chunk.start
                yield order[block], table, rows, offsets[rows]

    def _iterate_tables(
        self, max_cached_size: float = math.inf
    ) -> Iterator[tuple[slice, ShiftedTable]]:
        # A batch of several chunks caches no tables, so that its memory is that of its results.
        is_cached = self._size <= min(self._chunk_size, max_cached_size)
        for chunk in iterate_chunks(self._size, self._chunk_size):
            yield chunk, self._cached_table if is_cached else self._tabulate_chunk(chunk)

    @cached_property
    def _cached_table(self) -> ShiftedTable:
        return self._tabulate_chunk(slice(0, self._size))


def shift_table(table: InterpolationTable, chunk: slice, offset: float = 0.0) -> ShiftedTable:
    """Return the `table` of `chunk`, with the same `offset` for every row."""
    return ShiftedTable(table, np.full(chunk.stop - chunk.start, offset))


def build_distribution(density: Density, rows: Ints, *, log_lift: bool) -> Distribution:
    """Return `rows` of `density` as a batch with the shape of `rows`.

    Args:
        log_lift: Whether `density` is that of log(1 + quantity), instead of the quantity.
    """
    tabulate_chunk = partial(_tabulate_rows, density, rows.ravel(), -1.0 if log_lift else 0.0)
    return TabulatedDistribution(rows.shape, tabulate_chunk, is_log_scale=log_lift)


def _tabulate_rows(density: Density, rows: Ints, offset: float, chunk: slice) -> ShiftedTable:
    return shift_table(InterpolationTable.from_density(Subset(density, rows[chunk])), chunk, offset)
