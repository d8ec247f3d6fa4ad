"""The posterior distribution of one quantity, for one experiment or for a batch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayeslift.arrays import Bools, Floats, Ints, ScalarOrArray, unwrap_scalar
from bayeslift.errors import InputError


class Interval(NamedTuple):
    """The ends of an interval."""

    low: ScalarOrArray
    high: ScalarOrArray


class IntervalEstimate(NamedTuple):
    """The median, and the ends of the highest-density interval (HDI)."""

    median: ScalarOrArray
    low: ScalarOrArray
    high: ScalarOrArray

    def round_negligible_median(self) -> "IntervalEstimate":
        """Return this scalar estimate, with a median of 0 if it is negligible beside both ends."""
        is_negligible = abs(self.median) < min(-self.low, self.high) / 200
        return self._replace(median=0.0) if is_negligible else self


class Distribution(ABC):
    """The posterior of one quantity. It is computed on first use, and can be pickled.

    In a batch, arguments broadcast against `shape`, and results are arrays.

    Example:
        >>> import bayeslift as bl
        >>> result = bl.compare({"A": bl.BinomialData(1000, 100), "B": bl.BinomialData(1000, 130)})
        >>> lift = result["B"].lift
        >>> round(lift.median, 2), round(lift.cdf(0), 3)
        (0.3, 0.018)
    """

    shape: tuple[int, ...]

    @property
    def median(self) -> ScalarOrArray:
        """The median."""
        return self.quantile(0.5)

    @property
    def mean(self) -> ScalarOrArray:
        """The mean, or inf where it does not exist."""
        return unwrap_scalar(self._compute_mean().reshape(self.shape))

    def pdf(self, value: ArrayLike) -> ScalarOrArray:
        """Return the probability density at `value`."""
        return unwrap_scalar(self._compute_pdf(*self._broadcast_to_batch(value)))

    def cdf(self, value: ArrayLike) -> ScalarOrArray:
        """Return the probability that the quantity is at most `value`."""
        return unwrap_scalar(self._compute_cdf(*self._broadcast_to_batch(value)))

    def quantile(self, prob: ArrayLike) -> ScalarOrArray:
        """Return the value at which `cdf` equals `prob`, which is strictly between 0 and 1."""
        probabilities = validate_probability(prob)
        return unwrap_scalar(self._compute_quantile(*self._broadcast_to_batch(probabilities)))

    def interval(self, prob: float = 0.95) -> Interval:
        """Return the equal-tailed interval that contains the probability `prob`."""
        ends = self._compute_interval(validate_probability(prob))
        return Interval(*self._unstack_results(ends))

    def hdi(self, prob: float | Floats = 0.95) -> Interval:
        """Return the highest-density interval: the shortest one that contains `prob`.

        In a batch, `prob` may be an array with one probability for each element.
        """
        probabilities = validate_probability(prob)
        if probabilities.size == 1:
            ends = self._compute_hdi(probabilities.item())
        elif probabilities.shape == self.shape:
            ends = self._compute_hdi(probabilities.ravel())
        else:
            raise InputError(
                f"hdi takes one probability, or an array of shape {self.shape}; got the shape "
                f"{probabilities.shape}."
            )
        return Interval(*self._unstack_results(ends))

    def spread(self, prob: float = 0.95) -> IntervalEstimate:
        """Return the median and `hdi(prob)`. For a large batch this is faster than two calls."""
        values = self._compute_estimate(float(validate_probability(prob)))
        return IntervalEstimate(*self._unstack_results(values))

    def draws(self, size: int, seed: int = 0) -> Floats:
        """Return random values with shape (size, *shape). The same `seed` gives the same values."""
        probabilities = np.random.default_rng(seed).random((size, *self.shape))
        return self._compute_quantile(*self._broadcast_to_batch(probabilities))

    def __repr__(self) -> str:
        if self.shape:
            return f"<Distribution, batch of shape {self.shape}>"
        median, low, high = self.spread().round_negligible_median()
        return f"<Distribution, median {median:.4g}, 95% HDI {low:.4g} to {high:.4g}>"

    def _compute_interval(self, prob: Floats) -> Floats:
        """Return the ends of the equal-tailed interval, along the first axis."""
        probabilities = np.array([1 - prob, 1 + prob]).reshape(2, *[1] * len(self.shape)) / 2
        return self._compute_quantile(*self._broadcast_to_batch(probabilities))

    def _compute_estimate(self, prob: float) -> Floats:
        """Return the median and the ends of the HDI, along the first axis."""
        return np.vstack([np.ravel(self.median), self._compute_hdi(prob).reshape(2, -1)])

    def _unstack_results(self, results: Floats) -> ScalarOrArray:
        """Return the results along the first axis: floats, or arrays with the batch's shape."""
        return (
            results.reshape(len(results), *self.shape) if self.shape else results.ravel().tolist()
        )

    def _broadcast_to_batch(self, values: ArrayLike) -> tuple[Ints, Floats]:
        """Return the flat batch index of each of `values`, and the values, with equal shapes."""
        values = np.asarray(values, dtype=float)
        if np.isnan(values).any():
            raise InputError("A distribution cannot be evaluated at NaN.")
        batch_indices = np.arange(math.prod(self.shape)).reshape(self.shape)
        batch_indices, values = np.broadcast_arrays(batch_indices, values)
        return batch_indices, values

    @abstractmethod
    def _compute_mean(self) -> Floats: ...
    @abstractmethod
    def _compute_pdf(self, batch_indices: Ints, values: Floats) -> Floats: ...
    @abstractmethod
    def _compute_cdf(self, batch_indices: Ints, values: Floats) -> Floats: ...
    @abstractmethod
    def _compute_quantile(self, batch_indices: Ints, probabilities: Floats) -> Floats: ...
    @abstractmethod
    def _compute_hdi(self, prob: float | Floats) -> Floats: ...


class MaskedDistribution(Distribution):
    """A batch in which the quantity is defined only for some elements. The others give NaN.

    Args:
        is_defined: The mask, which has the shape of the batch.
        defined: The flat batch of the elements at which the mask is true.
    """

    def __init__(self, is_defined: Bools, defined: Distribution) -> None:
        self.shape, self._is_defined, self._defined = is_defined.shape, is_defined.ravel(), defined
        self._defined_indices = (self._is_defined.cumsum() - 1).clip(0)

    def _compute_mean(self) -> Floats:
        return self._expand_to_batch(self._defined._compute_mean())

    def _compute_pdf(self, batch_indices: Ints, values: Floats) -> Floats:
        return self._evaluate_defined(self._defined._compute_pdf, batch_indices, values)

    def _compute_cdf(self, batch_indices: Ints, values: Floats) -> Floats:
        return self._evaluate_defined(self._defined._compute_cdf, batch_indices, values)

    def _compute_quantile(self, batch_indices: Ints, probabilities: Floats) -> Floats:
        return self._evaluate_defined(self._defined._compute_quantile, batch_indices, probabilities)

    def _compute_hdi(self, prob: float | Floats) -> Floats:
        defined_prob = prob[self._is_defined] if isinstance(prob, np.ndarray) else prob
        return self._expand_to_batch(self._defined._compute_hdi(defined_prob))

    def _compute_estimate(self, prob: float) -> Floats:
        return self._expand_to_batch(self._defined._compute_estimate(prob))

    def _expand_to_batch(self, values: Floats) -> Floats:
        return np.where(self._is_defined, values[..., self._defined_indices], np.nan)

    def _evaluate_defined(
        self, function: Callable[[Ints, Floats], Floats], batch_indices: Ints, arguments: Floats
    ) -> Floats:
        results = function(self._defined_indices[batch_indices], arguments)
        return np.where(self._is_defined[batch_indices], results, np.nan)


def validate_probability(prob: ArrayLike) -> Floats:
    """Return `prob` as an array, or raise an `InputError` unless it is strictly between 0 and 1."""
    if isinstance(prob, float) and 0 < prob < 1:
        return np.array(prob)
    probabilities = np.asarray(prob)
    if probabilities.dtype.kind != "f" or not ((probabilities > 0) & (probabilities < 1)).all():
        raise InputError(f"A probability must lie between 0 and 1, such as 0.95; got {prob!r}.")
    return probabilities
