"""The special functions that every verdict needs, from the standard library.

Importing `scipy.special` would add about 45% to the run time of the `compare` command, so other
modules import it inside the functions that need it.
"""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from bayeslift.arrays import Floats

normal_quantile = NormalDist().inv_cdf


def normal_cdf(z: Floats | float) -> Floats:
    """Return P(Z <= z) for a standard Normal Z."""
    return 0.5 * _apply_elementwise(math.erfc, np.divide(z, -math.sqrt(2)))


def normal_loss(z: Floats) -> Floats:
    """Return E[max(Z - z, 0)] for a standard Normal Z."""
    loss: Floats = np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi) - z * normal_cdf(-z)
    return loss


def log_gamma(values: Floats | float) -> Floats:
    """Return the logarithm of the gamma function."""
    return _apply_elementwise(math.lgamma, values)


def normalize_log_weights(log_weights: Floats) -> Floats:
    """Return the softmax of `log_weights` along their last axis."""
    weights = np.exp(log_weights - log_weights.max(-1, keepdims=True))
    normalized: Floats = weights / weights.sum(-1, keepdims=True)
    return normalized


def _apply_elementwise(function: Callable[[float], float], values: Floats | float) -> Floats:
    results = map(function, np.ravel(values).data)
    return np.fromiter(results, float, np.size(values)).reshape(np.shape(values))
