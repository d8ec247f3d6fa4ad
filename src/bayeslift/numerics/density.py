"""The protocol of a batch of densities, and its changes of variable."""

from typing import Protocol

import numpy as np

from bayeslift.arrays import Floats, Ints
from bayeslift.numerics.panels import subdivide_edges

# The widest panel, on the log scale, on which a polynomial converges next to a pole.
MAX_LOG_PANEL_WIDTH = 1.25


class Density(Protocol):
    """A flat batch of distributions on the real line, one for each row."""

    @property
    def edges(self) -> Floats:
        """Ascending breakpoints, shape (rows, edges). An end may be repeated as padding.

        They span all but about 1e-10 of the mass, and the density is smooth between them.
        """

    @property
    def center(self) -> Floats:
        """A point near the mean of each row."""

    def pdf(self, rows: Ints, points: Floats) -> Floats:
        """Return the density, up to a constant factor near 1 for each row. Arguments broadcast."""


class Subset:
    """The given rows of a batch."""

    def __init__(self, source: Density, rows: Ints) -> None:
        self._source, self._rows = source, rows
        self.edges, self.center = source.edges[rows], source.center[rows]

    def pdf(self, rows: Ints, points: Floats) -> Floats:
        return self._source.pdf(self._rows[rows], points)


class Negated:
    """The distribution of -X."""

    def __init__(self, source: Density) -> None:
        self._source = source
        self.edges, self.center = -source.edges[:, ::-1], -source.center

    def pdf(self, rows: Ints, points: Floats) -> Floats:
        return self._source.pdf(rows, -points)


class LogTransformed:
    """The distribution of log(1 + (X - shift) / scale), for an X whose support allows that."""

    def __init__(self, source: Density, shift: Floats, scale: Floats) -> None:
        self._source, self._shift, self._scale = source, shift, scale
        self.edges = np.log1p((source.edges - shift[:, None]) / scale[:, None])
        self.center = np.log1p((source.center - shift) / scale)

    def pdf(self, rows: Ints, points: Floats) -> Floats:
        scale = self._scale[rows]
        deviations = np.expm1(points) * scale
        return self._source.pdf(rows, deviations + self._shift[rows]) * (deviations + scale)


class Exponentiated:
    """The distribution of exp(X) - origin.

    `origin` is 1 for rows near 1, where floats are too coarse to distinguish rates, and else 0.
    """

    def __init__(self, source: Density) -> None:
        self._source = source
        is_near_one = np.abs(source.center) < np.log(2)
        self.origin = is_near_one.astype(float)
        log_edges = subdivide_edges(source.edges, np.diff(source.edges) / MAX_LOG_PANEL_WIDTH)
        self.edges = np.where(is_near_one[:, None], np.expm1(log_edges), np.exp(log_edges))
        self.center = np.exp(source.center) - self.origin

    def pdf(self, rows: Ints, points: Floats) -> Floats:
        origin = self.origin[rows]
        values = np.maximum(points + origin, 1e-300)
        logs = np.log(values)
        if origin.any():
            np.log1p(points, out=logs, where=(origin > 0) & (points > -0.5))
        density: Floats = self._source.pdf(rows, logs) * (points > -origin) / values
        return density
