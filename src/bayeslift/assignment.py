"""Deterministic assignment of users to variants, by hash."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from uuid import UUID

import numpy as np

from bayeslift.arrays import ScalarOrArray
from bayeslift.errors import InputError
from bayeslift.parsing import parse_number


def assign(
    user_ids: Iterable[object] | str | int,
    experiment: str,
    weights: Mapping[str, float] | Sequence[float] = (1, 1),
) -> ScalarOrArray:
    """Return each user's variant. The same id and experiment always give the same variant.

    The hash is SHA-256 of the UTF-8 text `experiment:user_id`. Its first 53 bits, divided by
    2 ** 53, are located among the cumulative shares of `weights`, in the order given. No release
    will change this rule.

    Args:
        user_ids: One id, or an iterable of them. An id is text, an integer or a UUID.
        experiment: A name that makes this assignment independent of other experiments'.
        weights: The split of traffic, by variant name or in order.

    Returns:
        The variant's name if `weights` is a mapping, and else its index. An array for several ids.

    Raises:
        InputError: If an id is null or fractional, or the weights are invalid.

    Example:
        >>> import bayeslift as bl
        >>> bl.assign([1, 2, 3], "checkout", {"old": 1, "new": 1}).tolist()
        ['new', 'old', 'new']
    """
    if not isinstance(experiment, str) or not experiment:
        raise InputError(f"assign: experiment must be a non-empty name; got {experiment!r}.")
    weight_values = weights.values() if isinstance(weights, Mapping) else weights
    shares = np.array([parse_number(weight, "assign: each weight") for weight in weight_values])
    if len(shares) < 2 or shares.min() < 0 or shares.sum() <= 0:
        raise InputError(
            f"assign: weights must be two or more numbers >= 0, and not all 0; got {weights!r}."
        )
    labels = np.array(list(weights) if isinstance(weights, Mapping) else range(len(shares)))

    is_batch = isinstance(user_ids, Iterable) and not isinstance(user_ids, str | bytes)
    ids: Iterable[object] = user_ids if is_batch else [user_ids]  # type: ignore[assignment]
    digests = bytearray()
    for user_id in ids:
        digests += hashlib.sha256(f"{experiment}:{_format_id(user_id)}".encode()).digest()[:8]
    fractions = (np.frombuffer(digests, ">u8") >> 11) / 2**53
    variants = labels[(shares.cumsum() / shares.sum())[:-1].searchsorted(fractions, side="right")]
    return variants if is_batch else variants.item()


def _format_id(user_id: object) -> str:
    """Return the same text for 42, 42.0 and "42", since tables convert among those types."""
    if isinstance(user_id, str | int | UUID | Integral):
        return str(user_id)
    if isinstance(user_id, Real) and abs(value := float(user_id)) < 2**53 and value.is_integer():
        return str(int(value))
    raise InputError(
        f"assign: an id must be text, or an integer (if a float, under 2**53); got {user_id!r}."
    )
