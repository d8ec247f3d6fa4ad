"""Series for two independent Beta variables, which are several times faster than quadrature.

`parameters` holds a, b, c and d of X ~ Beta(a, b) and Y ~ Beta(c, d) along its first axis. Without
a second axis they unpack to floats, whose arithmetic is much faster than that of small arrays.
"""

import numpy as np

from bayeslift.arrays import Floats, find_maximum, unpack_rows
from bayeslift.numerics.fourier import GammaProduct, compute_tail_at_one

# The hypergeometric terms are summed within this many sds of their mean, plus a few for skewness.
_WINDOW_SDS, _WINDOW_PADDING = 6.5, 7
_MAX_SERIES_SIZE = 1e10  # above it, the expected loss would lose digits by cancellation


def compare_beta_pair(
    parameters: Floats, max_term_count: float
) -> tuple[Floats, Floats, Floats] | None:
    """Return P(Y > X), E[max(Y - X, 0)] and E[max(X - Y, 0)], or None if no series applies.

    The expected losses follow from P(Y > X) and B(a + c, b + d) / (B(a, b) B(c, d)), by the
    recurrences of Cook (2005).
    """
    terms = _sum_hypergeometric_tail(parameters, max_term_count) or _sum_fourier_tail(parameters)
    if terms is None:
        return None
    (prob_greater, beta_ratio), (a, b, c, d) = terms, unpack_rows(parameters)
    common = beta_ratio * (1 / (a + b) + 1 / (c + d))
    mean_difference = c / (c + d) - a / (a + b)
    # A loss that rounding makes negative is as negligible as its magnitude.
    return (
        prob_greater,
        abs(common + prob_greater * mean_difference),
        abs(common - (1 - prob_greater) * mean_difference),
    )


def _sum_hypergeometric_tail(
    parameters: Floats, max_term_count: float
) -> tuple[Floats, Floats] | None:
    """Return P(Y > X) and the ratio of Beta functions, if all parameters are integers.

    P(Y > X) is the tail of a hypergeometric distribution from a on (Altham, 1969).
    """
    a, b, c, d = unpack_rows(parameters)
    first_size, second_size, success_count = a + b - 1, c + d - 1, a + c - 1
    size = first_size + second_size
    if find_maximum(a % 1 + b % 1 + c % 1 + d % 1 + (size > _MAX_SERIES_SIZE)):
        return None
    mean = success_count * first_size / size
    variance = mean * second_size / size * (size - success_count) / (size - 1)
    radius = _WINDOW_SDS * variance**0.5 + _WINDOW_PADDING
    term_count = int(2 * find_maximum(radius)) + 2
    if term_count > max_term_count:
        return None

    # A term's offset is its hypergeometric value minus a. Each term is computed from its ratio to
    # the previous one, which is 0 at the end of the support.
    maximum = max if parameters.ndim == 1 else np.maximum
    first_offset = maximum((mean - a - radius) // 1, maximum(-a, -d))
    offsets = np.arange(1.0, term_count).reshape(-1, *[1] * (parameters.ndim - 1)) + first_offset
    terms = ((b - offsets) * (c - offsets) / ((a + offsets) * (d + offsets))).cumprod(0)
    # The first term is 1, and is not in `terms`.
    total = np.add.reduce(terms) + 1
    prob_greater = (np.add.reduce(terms * (offsets >= 0)) + (first_offset >= 0)) / total
    boundary_term = (np.add.reduce(terms * (offsets == 0)) + (first_offset == 0)) / total
    return prob_greater, boundary_term * (a * d / (size + 1))


def _sum_fourier_tail(parameters: Floats) -> tuple[Floats, Floats] | None:
    """Return P(Y > X) and the ratio of Beta functions, if all parameters are large."""
    a, b, c, d = unpack_rows(parameters)
    ratio = GammaProduct.from_beta(c, d).multiply(GammaProduct.from_beta(a, b).invert())
    if parameters.max() > _MAX_SERIES_SIZE or (tail := compute_tail_at_one(ratio)) is None:
        return None
    prob_greater, density = tail
    return prob_greater, density * (b + d - 1) / (a + b + c + d - 1)
