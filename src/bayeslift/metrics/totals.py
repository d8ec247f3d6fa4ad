"""The totals that a user passes to `compare`, and their validation."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayeslift.aggregates import MetricAggregates, Moments
from bayeslift.arrays import Bools, Floats
from bayeslift.errors import InputError, format_list
from bayeslift.limits import MAX_UNITS

_MAX_TOTAL = 1e150  # so that the square of a total is finite
_COUNT_ERROR = f" must be an integer from 0 to {MAX_UNITS:.0e}; got {{0}}"


class VariantData(ABC):
    """The totals of one variant. Arrays make a batch.

    Attributes:
        kind: The name of the metric kind that analyses them.
    """

    kind: ClassVar[str]

    @abstractmethod
    def compute_moments(self) -> Moments:
        """Return the validated totals, as arrays with the shape of the batch."""


def stack_variant_data(variants: Mapping[str, VariantData]) -> tuple[str, MetricAggregates]:
    """Return the name of the variants' kind, and their aggregates with a last axis of variants.

    Raises:
        InputError: If a variant's totals are invalid, or differ from the others' in kind or shape.
    """
    variant_moments = [_compute_variant_moments(name, data) for name, data in variants.items()]
    kind_names = sorted({data.kind for data in variants.values()})
    if len(kind_names) > 1:
        raise InputError(f"All variants need the same kind of data; got {format_list(kind_names)}.")
    if len({moments.sum_squared_deviations is None for moments in variant_moments}) > 1:
        raise InputError("Give sum_of_squares for every variant or for none.")

    shape = broadcast_fields(variants, [moments.unit_count for moments in variant_moments])[0].shape
    if 0 in shape:
        raise InputError("The batch is empty. Give arrays with one or more elements.")
    first = variant_moments[0]
    has_spread = first.sum_squared_deviations is not None
    stacked = np.empty((4 if has_spread else 3, *shape, len(variant_moments)))
    for index, moments in enumerate(variant_moments):
        stacked[0, ..., index] = moments.unit_count
        stacked[1, ..., index] = moments.nonzero_count
        stacked[2, ..., index] = moments.total
        if has_spread:
            stacked[3, ..., index] = moments.sum_squared_deviations
    spread = stacked[3] if has_spread else None
    return kind_names[0], MetricAggregates(
        Moments(stacked[0], stacked[1], stacked[2], spread, first.is_signed)
    )


def _compute_variant_moments(name: str, data: object) -> Moments:
    if not isinstance(data, VariantData):
        raise InputError(f"Variant {name!r} needs data such as bl.BinomialData; got {data!r}.")
    try:
        return data.compute_moments()
    except InputError as error:
        raise InputError(f"Variant {name!r}: {type(data).__name__}: ", error.message) from None


def parse_arrays(**fields: ArrayLike) -> Sequence[Floats]:
    """Return `fields` as finite float arrays of one shape."""
    arrays = []
    for name, value in fields.items():
        try:
            array = np.asarray(value, dtype=float)[()]  # a NumPy scalar is faster than a 0-d array
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{name} must be a number or an array; got {value!r}.") from None
        require_all(abs(array) < _MAX_TOTAL, name + " must be a finite number; got {0}", array)
        arrays.append(array)
    return broadcast_fields(fields, arrays)


def broadcast_fields(names: Iterable[str], arrays: list[Floats]) -> Sequence[Floats]:
    """Return `arrays` broadcast to one shape, or raise `InputError` with their `names`."""
    if len({array.shape for array in arrays}) == 1:
        return arrays
    try:
        return np.broadcast_arrays(*arrays)
    except ValueError:
        shapes = ", ".join(
            f"{name} {array.shape}" for name, array in zip(names, arrays, strict=True)
        )
        raise InputError(f"The arrays of a batch must share a shape; got {shapes}.") from None


def require_counts(**fields: Floats) -> None:
    """Raise `InputError` unless every element of `fields` is an integer from 0 to the limit."""
    for name, counts in fields.items():
        is_valid = (counts >= 0) & (counts <= MAX_UNITS) & (counts % 1 == 0)
        require_all(is_valid, name + _COUNT_ERROR, counts)


def require_all(is_valid: Bools, template: str, *values: Floats) -> None:
    """Raise `InputError` for the first invalid element, with its `values` in `template`."""
    if is_valid.all() if is_valid.ndim else is_valid:  # all() is slow on a scalar
        return
    index = np.unravel_index(np.argmin(is_valid), np.shape(is_valid))
    location = f" at index {', '.join(map(str, index))} of the batch" if index else ""
    message = template.format(*(f"{value[index]:,.15g}" for value in values))
    raise InputError(f"{message}{location}.")


def convert_sample_variance(count: Floats, variance: Floats) -> Floats:
    """Return the sum of squared deviations of `count` values with the sample `variance`."""
    require_all(variance >= 0, "variance cannot be negative; got {0}", variance)
    return np.maximum(count - 1, 0) * variance
