"""Array type aliases and helpers that every layer uses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

# A Python scalar for one experiment, an array for a batch. The caller's input decides which, so a
# union type would force a cast at every use.
ScalarOrArray = Any


def unwrap_scalar(values: ArrayLike) -> ScalarOrArray:
    """Return a zero-dimensional `values` as a Python scalar, and any other as an array."""
    array = np.asarray(values)
    return array if array.ndim else array.item()


def unpack_rows(values: Floats) -> ScalarOrArray:
    """Return `values` to be unpacked along its first axis, as floats if that is its only one."""
    return values.tolist() if values.ndim == 1 else values


def find_maximum(values: ScalarOrArray) -> ScalarOrArray:
    """Return the largest element of an array, or a scalar itself."""
    return values.max() if isinstance(values, np.ndarray) else values


def divide_or_zero(numerator: Floats, denominator: Floats) -> Floats:
    """Return `numerator / denominator`, or 0 where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def iterate_chunks(count: int, chunk_size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `chunk_size` that cover `range(count)`."""
    return (slice(start, min(start + chunk_size, count)) for start in range(0, count, chunk_size))
