"""The parametric families from which posteriors are built, as flat batches.

A positive variable is integrated on the log scale, where its density is smooth and a ratio is a
difference.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayeslift.arrays import Floats, Ints
from bayeslift.numerics.convolution import tabulate_sum
from bayeslift.numerics.density import MAX_LOG_PANEL_WIDTH, Density, Negated
from bayeslift.numerics.fourier import GammaProduct
from bayeslift.numerics.panels import subdivide_edges

MAX_GAMMA_SHAPE = 1e13  # above it, floats cannot resolve the logarithm of a Gamma variable

# An edge lies where the log density is as far below its peak as a Normal's at one of these.
_EDGE_Z_SCORES = np.array([-6.8, -4.0, -1.3, 1.3, 4.0, 6.8])[:, None]
_EDGE_LOG_DROPS = 0.5 * _EDGE_Z_SCORES**2


class PositiveFamily(Protocol):
    """A batch of positive random variables X."""

    def build_log_density(self, rows: Ints) -> Density:
        """Return the distribution of log X for `rows`."""

    def build_gamma_product(self, rows: Ints | int) -> GammaProduct:
        """Return X for `rows`, in the form that Fourier series take."""

    def compute_moment(self, power: int, rows: Ints) -> Floats:
        """Return E[X] for `power` 1 and E[1 / X] for -1; inf where it does not exist."""

    def get_tail_index(self, power: int, rows: Ints) -> Floats:
        """Return the q for which P(X ** power > x) decays as x ** -q."""


@dataclass(frozen=True, eq=False, repr=False)
class Beta:
    """Beta(alpha, beta)."""

    alpha: Floats
    beta: Floats

    def build_log_density(self, rows: Ints) -> Density:
        return _LogBetaDensity(self.alpha[rows], self.beta[rows])

    def build_gamma_product(self, rows: Ints | int) -> GammaProduct:
        return GammaProduct.from_beta(self.alpha[rows], self.beta[rows])

    def compute_moment(self, power: int, rows: Ints) -> Floats:
        alpha, beta = self.alpha.take(rows), self.beta.take(rows)
        return alpha / (alpha + beta) if power == 1 else _divide_or_inf(alpha + beta - 1, alpha - 1)

    def get_tail_index(self, power: int, rows: Ints) -> Floats:
        return np.full(rows.shape, np.inf) if power == 1 else self.alpha[rows]


@dataclass(frozen=True, eq=False, repr=False)
class InverseGamma:
    """1 / X, for X ~ Gamma(shape, rate)."""

    shape: Floats
    rate: Floats

    def build_log_density(self, rows: Ints) -> Density:
        return _LogInverseGammaDensity(self.shape[rows], self.rate[rows])

    def build_gamma_product(self, rows: Ints | int) -> GammaProduct:
        shape = self.shape[rows]
        return GammaProduct((shape,), (-1,), (1,), (shape,), np.log(self.rate[rows]))

    def compute_moment(self, power: int, rows: Ints) -> Floats:
        shape, rate = self.shape.take(rows), self.rate.take(rows)
        return _divide_or_inf(rate, shape - 1) if power == 1 else shape / rate

    def get_tail_index(self, power: int, rows: Ints) -> Floats:
        return self.shape[rows] if power == 1 else np.full(rows.shape, np.inf)


@dataclass(frozen=True, eq=False, repr=False)
class Reciprocal:
    """1 / X, for X in `base`."""

    base: PositiveFamily

    def build_log_density(self, rows: Ints) -> Density:
        return Negated(self.base.build_log_density(rows))

    def build_gamma_product(self, rows: Ints | int) -> GammaProduct:
        return self.base.build_gamma_product(rows).invert()

    def compute_moment(self, power: int, rows: Ints) -> Floats:
        return self.base.compute_moment(-power, rows)

    def get_tail_index(self, power: int, rows: Ints) -> Floats:
        return self.base.get_tail_index(-power, rows)


@dataclass(frozen=True, eq=False, repr=False)
class Product:
    """The product of two independent variables."""

    first: PositiveFamily
    second: PositiveFamily

    def build_log_density(self, rows: Ints) -> Density:
        return tabulate_sum(self.first.build_log_density(rows), self.second.build_log_density(rows))

    def build_gamma_product(self, rows: Ints | int) -> GammaProduct:
        return self.first.build_gamma_product(rows).multiply(self.second.build_gamma_product(rows))

    def compute_moment(self, power: int, rows: Ints) -> Floats:
        return self.first.compute_moment(power, rows) * self.second.compute_moment(power, rows)

    def get_tail_index(self, power: int, rows: Ints) -> Floats:
        return np.minimum(
            self.first.get_tail_index(power, rows), self.second.get_tail_index(power, rows)
        )


@dataclass(frozen=True, eq=False, repr=False)
class StudentT:
    """A variable of either sign: origin + location + scale * t.

    Rows that are compared share an origin, so that a large mean causes no cancellation.
    """

    origin: Floats
    location: Floats
    scale: Floats
    degrees_of_freedom: Floats

    def build_offset_density(self, rows: Ints) -> Density:
        """Return the distribution of X - origin for `rows`."""
        return _StudentTDensity(
            self.location[rows], self.scale[rows], self.degrees_of_freedom[rows]
        )


Family = PositiveFamily | StudentT


class _StudentTDensity:
    def __init__(self, location: Floats, scale: Floats, degrees_of_freedom: Floats) -> None:
        # The tails decay as a power, so the edges are uniform on the arcsinh scale.
        distances = np.sqrt(np.expm1(_EDGE_Z_SCORES**2 / degrees_of_freedom))
        arcsinh_edges = np.arcsinh(np.sign(_EDGE_Z_SCORES) * distances).T
        arcsinh_edges = subdivide_edges(arcsinh_edges, np.diff(arcsinh_edges) / 0.6)
        width = scale * np.sqrt(degrees_of_freedom)
        self.edges = location[:, None] + width[:, None] * np.sinh(arcsinh_edges)
        self.center = location
        exponent = -0.5 * (degrees_of_freedom + 1)
        self._parameters = np.array([location, width, exponent, np.log(0.39 / scale)])

    def pdf(self, rows: Ints, points: Floats) -> Floats:
        location, width, exponent, log_peak = self._parameters.take(rows, 1)
        return _exponentiate(exponent * np.log1p(((points - location) / width) ** 2) + log_peak)


class _LogBetaDensity:
    """Evaluated relative to its center: the direct formula loses 7 digits at 1e9 trials."""

    def __init__(self, alpha: Floats, beta: Floats) -> None:
        total, odds = alpha + beta, alpha / beta
        min_shape = np.minimum(alpha, beta)
        min_fraction = min_shape / total
        information = min_shape * (1 - min_fraction)

        def compute_log_drop(offset: Floats) -> tuple[Floats, Floats]:
            growth = np.expm1(offset)
            scaled = min_fraction * growth
            drop = total * np.log1p(scaled) - min_shape * offset
            return drop, information * growth / (1 + scaled)

        offsets = _solve_edge_offsets(compute_log_drop, information)
        logits = (np.log(odds) + np.where(alpha <= beta, offsets, -offsets[::-1])).T
        # Only with few failures does the mass approach the pole of the density at a rate of 1.
        self._is_near_one = beta.min() < 30
        if self._is_near_one:
            piece_counts = np.diff(logits) * (logits[:, 1:] > 0) / MAX_LOG_PANEL_WIDTH
            logits = subdivide_edges(logits, piece_counts)
        self.edges = -np.log1p(np.exp(-logits))
        self.center = -np.log1p(1 / odds)
        log_peak = 0.5 * np.log(information / (2 * np.pi)) + np.log1p(odds)
        self._parameters = np.array([alpha, beta - 1, -odds, self.center, log_peak])

    def pdf(self, rows: Ints, points: Floats) -> Floats:
        alpha, exponent, negative_odds, center, log_peak = self._parameters.take(rows, 1)
        offsets = np.minimum(points, 0) - center
        # log(1 - rate), relative to its value at the center.
        log_complement = np.expm1(offsets)
        log_complement *= negative_odds
        np.log1p(np.maximum(log_complement, -1 + 1e-16, out=log_complement), out=log_complement)
        if self._is_near_one and (is_imprecise := log_complement < -8).any():
            log_rates, odds = (
                np.broadcast_to(values, is_imprecise.shape)[is_imprecise]
                for values in (points, -negative_odds)
            )
            complement = -np.expm1(np.minimum(log_rates, -1e-290))
            log_complement[is_imprecise] = np.log(complement * (1 + odds))
            offsets[is_imprecise] = np.where(log_rates < 0, offsets[is_imprecise], -np.inf)
        log_complement *= exponent
        log_density = np.multiply(offsets, alpha, out=offsets)
        log_density += log_complement
        log_density += log_peak
        return _exponentiate(log_density)


class _LogInverseGammaDensity:
    def __init__(self, shape: Floats, rate: Floats) -> None:
        def compute_log_drop(offset: Floats) -> tuple[Floats, Floats]:
            growth = np.expm1(offset)
            return shape * (growth - offset), shape * growth

        self.center = np.log(rate / shape)
        self.edges = (self.center - _solve_edge_offsets(compute_log_drop, shape)[::-1]).T
        self._parameters = np.array([shape, self.center, 0.5 * np.log(shape / (2 * np.pi))])

    def pdf(self, rows: Ints, points: Floats) -> Floats:
        shape, center, log_peak = self._parameters.take(rows, 1)
        offsets = np.minimum(center - points, 30)
        return _exponentiate(log_peak + shape * (offsets - np.expm1(offsets)))


def _solve_edge_offsets(
    compute_log_drop: Callable[[Floats], tuple[Floats, Floats]], curvature: Floats
) -> Floats:
    """Return the offsets from the mode at which a log density has dropped by `_EDGE_LOG_DROPS`.

    Uses Newton's method on log-log axes, where both a quadratic and a linear drop are linear.

    Args:
        compute_log_drop: From offsets to the drop and its derivative.
        curvature: The second derivative of the drop at the mode.
    """
    offsets: Floats = _EDGE_Z_SCORES / np.sqrt(curvature)
    min_curvature = curvature.min()
    for _ in range(1 if min_curvature > 100 else 2 if min_curvature > 5 else 4):
        drop, slope = compute_log_drop(offsets)
        offsets = offsets * (_EDGE_LOG_DROPS / drop) ** (drop / (offsets * slope))
    return offsets


def _exponentiate(logs: Floats) -> Floats:
    """Return exp(logs) in place, with a floor, since underflow makes exp several times slower."""
    return np.exp(np.maximum(logs, -300, out=logs), out=logs)


def _divide_or_inf(numerator: Floats, denominator: Floats) -> Floats:
    result = np.full_like(numerator, np.inf)
    return np.divide(numerator, denominator, out=result, where=denominator > 0)
