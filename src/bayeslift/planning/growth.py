"""Extrapolation of cumulative curves, such as the distinct users by day."""

import numpy as np

from bayeslift.arrays import Floats

# A daily increment is proportional to the integral over that day of (1 + t / scale) ** -exponent.
# With an exponent above 1 this is the reach curve of a finite population whose visit rates have a
# Gamma distribution (the NBD model). At 0 the curve is linear, and at -1 quadratic.
_TIME_SCALES = np.geomspace(0.02, 5_000, 120)[:, None, None]
_EXPONENTS = np.concatenate([np.arange(-0.975, 3, 0.05), np.geomspace(3.1, 100, 20)])[:, None]
_MIN_F_STATISTIC = 8  # for two more parameters; p is about 0.002 with four weeks of data


def extend_curve(cumulative: Floats, day_count: int, *, counts_pairs: bool = False) -> Floats:
    """Return a cumulative daily curve over `day_count` days, from its observed start.

    If the increments are consistent with a steady process, that process replaces the whole curve.
    Otherwise the observed days are kept, and the best-fitting decay continues them.

    Args:
        cumulative: The value at the end of each observed day.
        day_count: The length of the result, at least that of `cumulative`.
        counts_pairs: Whether the curve sums over pairs of days, so that a steady process has
            linearly growing increments instead of constant ones.
    """
    observed_count, increments = len(cumulative), np.diff(cumulative, prepend=0)
    days = np.arange(day_count, dtype=float)
    steady = days if counts_pairs else np.ones(day_count)
    steady_curve: Floats = steady.cumsum() * cumulative[-1] / max(steady[:observed_count].sum(), 1)
    first_day = int(counts_pairs)  # one day has no pair
    fitted_count = observed_count - first_day
    if fitted_count <= 3 or cumulative[-1] == 0:
        return steady_curve

    exponents = _EXPONENTS if counts_pairs else _EXPONENTS[_EXPONENTS[:, 0] > 0]
    fractions = increments[first_day:] / cumulative[-1]
    errors = _compute_fit_errors(fractions, _integrate_days(_TIME_SCALES, exponents, fitted_count))
    scale_index, exponent_index = np.unravel_index(errors.argmin(), errors.shape)
    improvement = _compute_fit_errors(fractions, steady[first_day:observed_count]) - errors.min()
    if improvement / 2 <= _MIN_F_STATISTIC * errors.min() / (fitted_count - 3):
        return steady_curve
    shape = _integrate_days(
        _TIME_SCALES[scale_index, 0], exponents[exponent_index], day_count - first_day
    )
    future = shape[fitted_count:] * cumulative[-1] / shape[:fitted_count].sum()
    return np.concatenate([cumulative, cumulative[-1] + future.cumsum()])


def _integrate_days(scale: Floats, exponent: Floats, day_count: int) -> Floats:
    """Return unnormalised increments for each of the first days, along the last axis."""
    antiderivative = (1 + np.arange(day_count + 1) / scale) ** (1 - exponent)
    increments: Floats = np.abs(np.diff(antiderivative))
    return increments


def _compute_fit_errors(fractions: Floats, shapes: Floats) -> Floats:
    """Return Pearson's statistic of observed `fractions` against each of `shapes`, normalised."""
    expected = np.maximum(shapes / shapes.sum(-1, keepdims=True), 1e-12)
    errors: Floats = ((fractions - expected) ** 2 / expected).sum(-1)
    return errors
