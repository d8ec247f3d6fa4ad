"""Collected groups, arranged on the axes of the aggregates."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bayeslift.aggregates import MetricAggregates
from bayeslift.arrays import Bools, Floats, Ints

Columns = Mapping[str, NDArray[Any]]


class GroupGrid(NamedTuple):
    """Groups, and the cell of each one in an array of `shape` (days, ..., variants).

    A group counts from its day on. With `end_indices` it stops counting on a later day, on which
    other groups hold the new values of its units.

    Attributes:
        columns: The statistics and keys of the groups.
        shape: The shape of the result.
        days: The day at each index of the first axis.
        day_indices: Each group's index on the first axis.
        cell_indices: Each group's flat index on the other axes.
        end_indices: The first day on which each group no longer counts, or `shape[0]`.
        is_cumulative: If false, a group counts only on its own day.
    """

    columns: Columns
    shape: tuple[int, ...]
    days: Floats
    day_indices: Ints
    cell_indices: Ints
    end_indices: Ints | None = None
    is_cumulative: bool = True

    def sum_column(self, name: str) -> Floats:
        """Return the sum of statistic `name` in each cell."""
        return self.sum_values(self.columns[name])

    def sum_values(self, values: Floats) -> Floats:
        """Return the sum in each cell of `values`, which has an element for each group."""
        changes = self._scatter(self.day_indices, values)
        if self.end_indices is not None:
            changes -= self._scatter(self.end_indices, values)
        return changes.cumsum(axis=0) if self.is_cumulative and len(changes) > 1 else changes

    def compute_maximum(self, values: Floats) -> Floats:
        """Return the greatest of the non-negative `values` in each cell, up to each day."""
        maxima = np.zeros(self.shape)
        np.maximum.at(
            maxima.reshape(len(maxima), -1), (self.day_indices, self.cell_indices), values
        )
        return np.maximum.accumulate(maxima, axis=0) if self.is_cumulative else maxima

    def select_prefix(self, prefix: str) -> "GroupGrid":
        """Return the grid in which the columns that start with `prefix` replace their namesakes."""
        renamed = {
            name.removeprefix(prefix): values
            for name, values in self.columns.items()
            if name.startswith(prefix)
        }
        return self._replace(columns={**self.columns, **renamed})

    def select_groups(self, mask: Bools) -> "GroupGrid":
        """Return the grid of the groups in which `mask` is true."""
        return self._replace(
            columns={name: values[mask] for name, values in self.columns.items()},
            day_indices=self.day_indices[mask],
            cell_indices=self.cell_indices[mask],
            end_indices=None if self.end_indices is None else self.end_indices[mask],
        )

    def select_final(self) -> "GroupGrid":
        """Return the grid of the last day alone, with a day axis of length 1."""
        grid = self
        if self.end_indices is not None:
            grid = self.select_groups(self.end_indices == self.shape[0])
        return grid._replace(
            shape=(1, *self.shape[1:]),
            days=self.days[-1:],
            day_indices=np.zeros_like(grid.day_indices),
            end_indices=None,
        )

    def insert_axis(self, indices: Ints, length: int) -> "GroupGrid":
        """Return the grid with a further axis after the day, on which the groups have `indices`."""
        cell_count = math.prod(self.shape[1:])
        return self._replace(
            shape=(self.shape[0], length, *self.shape[1:]),
            cell_indices=indices * cell_count + self.cell_indices,
        )

    def _scatter(self, day_indices: Ints, values: Floats) -> Floats:
        size = math.prod(self.shape)
        flat_indices = day_indices * (size // self.shape[0]) + self.cell_indices
        sums = np.bincount(flat_indices, values, size)[:size]
        return sums.reshape(self.shape).astype(np.float64, copy=False)


class MetricGroups(Protocol):
    """The collected groups of one metric, and the way from those to its aggregates."""

    @property
    def groups(self) -> pl.DataFrame:
        """The label keys, and where they apply `cluster`, `day`, `end_day` and `cohort`."""

    def build_aggregates(self, grid: GroupGrid) -> MetricAggregates:
        """Return the aggregates of some of the groups, with the shape of `grid`."""
