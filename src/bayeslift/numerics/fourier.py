"""Fourier series for products of Gamma and Beta variables, which are faster than quadrature.

The CDF of the logarithm is the Fourier series of its characteristic function (Davies, 1973), which
is a product of gamma functions. One distribution is computed with Python floats, whose arithmetic
is much faster than that of small arrays.
"""

import math
import operator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslift.arrays import Floats, ScalarOrArray, find_maximum, unpack_rows
from bayeslift.numerics.special import normal_quantile

# The domain of the Fourier series, in which its quantiles are within 1e-5 of the HDI's width.
_MIN_PARAMETER = 8
_MIN_SD = 1e-6
_MIN_PROBABILITY, _MAX_PROBABILITY = 0.5, 0.99
_PERIOD = 12  # in standard deviations
_FREQUENCY_COUNT, _NEAR_NORMAL_FREQUENCY_COUNT = 24, 12
_NEAR_NORMAL_PARAMETER = 200
_MAX_TRUNCATION = math.log(3e-8)  # of the characteristic function at the last frequency
_TAYLOR_DEGREE, _MAX_TAYLOR_OFFSET = 6, 0.2
_NEWTON_ITERATIONS, _MAX_LAST_STEP = 3, 1e-3
# A tail probability needs a longer period, and more digits, than the ends of an interval.
_TAIL_PERIOD, _TAIL_FREQUENCY_COUNT = 14, 16
_MIN_TAIL_SD = 1e-5


class GammaProduct(NamedTuple):
    """A positive variable X. Each number is a scalar, or an array over a flat batch.

    E[X ** t] is exp(t * log_scale) times the product of (G(shape + power * t) / G(shape)) ** sign,
    where G is the gamma function.

    Attributes:
        shapes: One for each gamma function.
        powers: 1 or -1 for each.
        signs: 1 for each in the numerator, and -1 for each in the denominator.
        parameters: The shape parameters of X's factors. The smallest limits the accuracy.
        log_scale: The logarithm of a constant factor.
    """

    shapes: tuple[ScalarOrArray, ...]
    powers: tuple[int, ...]
    signs: tuple[int, ...]
    parameters: tuple[ScalarOrArray, ...]
    log_scale: ScalarOrArray = 0.0

    @classmethod
    def from_beta(cls, alpha: ScalarOrArray, beta: ScalarOrArray) -> "GammaProduct":
        """Return Beta(`alpha`, `beta`)."""
        return cls((alpha, alpha + beta), (1, 1), (1, -1), (alpha, beta))

    def multiply(self, other: "GammaProduct") -> "GammaProduct":
        """Return the product with the independent variable `other`."""
        return GammaProduct(*map(operator.add, self, other))  # concatenates the tuples

    def invert(self) -> "GammaProduct":
        """Return 1 / X."""
        powers = tuple(map(operator.neg, self.powers))
        return GammaProduct(self.shapes, powers, self.signs, self.parameters, -self.log_scale)


def compute_tail_at_one(variable: GammaProduct) -> tuple[Floats, Floats] | None:
    """Return P(X > 1) and the density at 1, or None unless all parameters are large."""
    if np.min(variable.parameters) < _NEAR_NORMAL_PARAMETER:
        return None
    shapes = _shift_shapes(variable)
    center, sd, _ = _approximate_moments(variable, shapes)
    if np.min(sd) < _MIN_TAIL_SD:
        return None
    frequencies, to_taylor = _build_fourier_basis(_TAIL_PERIOD, _TAIL_FREQUENCY_COUNT)
    log_cf = _compute_log_characteristic_function(variable, shapes, sd, frequencies)
    z = center / sd
    terms = np.exp(log_cf + np.multiply.outer(z, 1j * frequencies))
    # The series is periodic. Beyond half a period, the tail and the density are negligible.
    centered_cdf, density = (terms @ to_taylor[:, :2]).real.T
    is_inside = abs(z) < _TAIL_PERIOD / 2
    return np.where(is_inside, (0.5 - centered_cdf).clip(0, 1), z > 0), is_inside * density / sd


def summarize_logarithm(variable: GammaProduct, prob: float) -> Floats:
    """Return the logarithms of the median and of the ends of the HDI.

    The CDF's Taylor polynomials at approximate solutions give the exact ones. The density of the
    logarithm is log-concave, so the HDI is unique.

    Returns:
        The three values along the first axis. They are NaN where the series does not converge.
    """
    is_supported = _MIN_PROBABILITY <= prob <= _MAX_PROBABILITY
    parameters = variable.parameters
    min_parameter = min(parameters) if isinstance(parameters[0], float) else np.min(parameters)
    if is_supported and min_parameter >= _MIN_PARAMETER:
        return _sum_fourier_series(variable, prob, min_parameter >= _NEAR_NORMAL_PARAMETER)
    is_in_domain = is_supported & (np.min(parameters, 0) >= _MIN_PARAMETER)
    estimates = np.full((3, *is_in_domain.shape), np.nan)
    if is_in_domain.any():
        selection = variable._replace(
            shapes=tuple(shape[is_in_domain] for shape in variable.shapes),
            log_scale=np.broadcast_to(variable.log_scale, is_in_domain.shape)[is_in_domain],
        )
        estimates[:, is_in_domain] = _sum_fourier_series(selection, prob, is_near_normal=False)
    return estimates


def _sum_fourier_series(variable: GammaProduct, prob: float, is_near_normal: bool) -> Floats:
    shapes = _shift_shapes(variable)
    center, sd, skewness = _approximate_moments(variable, shapes)
    frequency_count = _NEAR_NORMAL_FREQUENCY_COUNT if is_near_normal else _FREQUENCY_COUNT
    frequencies, to_taylor = _build_fourier_basis(_PERIOD, frequency_count)
    log_cf = _compute_log_characteristic_function(variable, shapes, sd, frequencies)

    # The first guesses are in standard units, from the lognormal and the Cornish-Fisher expansion.
    z = normal_quantile(0.5 + prob / 2)
    shift = skewness * (z * z - 3) / 6
    half_width = z * (1 + sd * sd / 2)
    median_guess, low_guess, high_guess = guesses = (
        -skewness / 6,
        shift - sd - half_width,
        shift - sd + half_width,
    )
    terms = np.exp(log_cf - np.array(guesses)[..., None] * (1j * frequencies))
    series = (terms @ to_taylor).real.swapaxes(1, -1)
    is_scalar = isinstance(sd, float)
    median_series, low_series, high_series = series.tolist() if is_scalar else series

    median = low = high = 0.0
    for _ in range(_NEWTON_ITERATIONS):
        low_cdf, low_pdf, low_slope = _evaluate_taylor(low_series, low)
        high_cdf, high_pdf, high_slope = _evaluate_taylor(high_series, high)
        mass_error = high_cdf - low_cdf - prob
        # The densities of X are equal at the two ends.
        balance_error = _compute_log(abs(high_pdf / low_pdf)) - sd * (2 * half_width + high - low)
        low_gradient, high_gradient = low_slope / low_pdf - sd, high_slope / high_pdf - sd
        determinant = high_pdf * low_gradient - low_pdf * high_gradient
        low_step = (high_pdf * balance_error - high_gradient * mass_error) / determinant
        high_step = (low_pdf * balance_error - low_gradient * mass_error) / determinant
        low, high = low + low_step, high + high_step
        median_cdf, median_pdf, _ = _evaluate_taylor(median_series, median)
        median = median - median_cdf / median_pdf
        last_step = abs(low_step) + abs(high_step)
        if find_maximum(last_step) < _MAX_LAST_STEP:
            break
    has_converged = (last_step < _MAX_LAST_STEP) & (sd > _MIN_SD)
    has_converged &= (abs(low) < _MAX_TAYLOR_OFFSET) & (abs(high) < _MAX_TAYLOR_OFFSET)
    has_converged &= unpack_rows(log_cf.real.T)[-1] < _MAX_TRUNCATION
    solutions = (median_guess + median, low_guess + low, high_guess + high)
    estimates = np.array([center + sd * solution for solution in solutions])
    return estimates if is_scalar and has_converged else np.where(has_converged, estimates, np.nan)


def _shift_shapes(variable: GammaProduct) -> list[ScalarOrArray]:
    """Return the shapes less a half, in which Stirling's series converges fastest."""
    return [
        (float(shape) if isinstance(shape, float) else shape) - 0.5 for shape in variable.shapes
    ]


def _approximate_moments(
    variable: GammaProduct, shapes: list[ScalarOrArray]
) -> tuple[ScalarOrArray, ...]:
    """Return the approximate mean, sd and skewness of log X, from its shifted `shapes`."""
    product, variance, third_moment = 1.0, 0.0, 0.0
    for shape, power, sign in zip(shapes, variable.powers, variable.signs, strict=True):
        product = product * shape if power == sign else product / shape
        variance = variance + sign / shape
        third_moment = third_moment - sign * power / (shape * shape)
    sd = (abs(variance) + 1e-30) ** 0.5  # rounding can cancel a variance far below the domain
    return variable.log_scale + _compute_log(product), sd, third_moment / sd**3


def _compute_log_characteristic_function(
    variable: GammaProduct, shapes: list[ScalarOrArray], sd: Floats, frequencies: Floats
) -> NDArray[np.complex128]:
    """Return log E[exp(i t (log X - center) / sd)], with the frequency t on the last axis."""
    slopes = [power / (shape * sd) for power, shape in zip(variable.powers, shapes, strict=True)]
    ratios = np.array(slopes)[..., None] * frequencies
    arguments, logs = np.empty((2, *ratios.shape), complex)
    arguments.real, arguments.imag = 1, ratios
    arguments *= np.array(shapes, complex)[..., None]
    logs.real, logs.imag = 0.5 * np.log1p(ratios * ratios), np.arctan(ratios)
    # log(gamma(shape + 1/2 + it) / gamma(shape + 1/2)), without its terms that are linear in t.
    log_gammas = arguments * logs + _compute_stirling_remainder(arguments)
    log_cf: NDArray[np.complex128] = np.zeros(log_gammas.shape[1:], complex)
    constant = 0.0
    for index, sign in enumerate(variable.signs):
        log_cf = log_cf + log_gammas[index] if sign > 0 else log_cf - log_gammas[index]
        constant = constant + sign * _compute_stirling_remainder(shapes[index])
    return (log_cf.T - constant).T


def _compute_stirling_remainder(arguments: ScalarOrArray) -> ScalarOrArray:
    inverse = 1 / arguments
    return inverse * (7 / 2_880 * inverse * inverse - 1 / 24)


def _compute_log(values: ScalarOrArray) -> ScalarOrArray:
    return np.log(values) if isinstance(values, np.ndarray) else math.log(values)


@cache
def _build_fourier_basis(period: float, count: int) -> tuple[Floats, NDArray[np.complex128]]:
    """Return the frequencies, and the matrix from their terms to Taylor coefficients of F - 1/2."""
    orders = np.arange(count) + 0.5
    frequencies, degrees = 2 * np.pi / period * orders, np.arange(_TAYLOR_DEGREE + 1)
    derivatives = (-1j * frequencies[:, None]) ** degrees / degrees.clip(1).cumprod()
    return frequencies, derivatives * (1j / (np.pi * orders))[:, None]


def _evaluate_taylor(coefficients: Floats, offset: ScalarOrArray) -> tuple[ScalarOrArray, ...]:
    """Return a polynomial and its first two derivatives at `offset`, by Horner's scheme."""
    value = slope = half_curvature = 0.0
    for coefficient in coefficients[::-1]:
        half_curvature = half_curvature * offset + slope
        slope = slope * offset + value
        value = value * offset + coefficient
    return value, slope, 2 * half_curvature
