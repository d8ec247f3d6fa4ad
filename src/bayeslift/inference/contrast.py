"""Differences between variants and their standard errors, from the data alone.

No prior enters here, so the bound on false winners holds under any prior.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslift.arrays import Floats, Ints, divide_or_zero
from bayeslift.metrics import Estimate, FittedMetric
from bayeslift.metrics.clustering import combine_degrees_of_freedom
from bayeslift.numerics.special import normal_cdf
from bayeslift.parsing import Threshold

_MAX_Z = 37  # the tail probability underflows beyond this


class Contrast(NamedTuple):
    """Each variant against a reference. Arrays have shape (*batch, variants).

    Attributes:
        signed_difference: Positive where the variant is better.
        standard_error: inf if either variant has no units, or both have zero variance.
        lift_denominator: The magnitude by which a difference is divided to give a lift.
        degrees_of_freedom: Of the standard error, where clusters were randomised.
    """

    signed_difference: Floats
    standard_error: Floats
    lift_denominator: Floats
    degrees_of_freedom: Floats | None = None

    @property
    def z(self) -> Floats:
        """The test statistic, on the scale of a standard Normal."""
        statistic = self.signed_difference / self.standard_error
        if self.degrees_of_freedom is None:
            return statistic
        from scipy import special

        tail = special.stdtr(self.degrees_of_freedom, -np.abs(statistic))
        z: Floats = np.sign(statistic) * np.minimum(-special.ndtri(tail), _MAX_Z)
        return z

    @property
    def relative_se(self) -> Floats:
        """The standard error of the lift, which is finite and positive."""
        return np.clip(self.standard_error / self.lift_denominator, 1e-12, 1e3)


def get_estimate(metric: FittedMetric) -> Estimate:
    """Return the estimate of the selected part of `metric`."""
    return Estimate(
        metric.unit_count,
        metric.value,
        metric.unit_variance,
        metric.degrees_of_freedom,
        metric.is_signed,
    )


def compute_contrast(
    metric: FittedMetric, reference: Ints | None = None, *, is_pooled: bool = False
) -> Contrast:
    """Return each variant of `metric` against `reference`, which is by default the control."""
    return contrast_estimates(
        get_estimate(metric), metric.direction, reference, is_pooled=is_pooled
    )


def compute_margin_contrast(metric: FittedMetric, margin: Threshold, sign: int) -> Contrast:
    """Return each variant against the control improved (`sign` 1) or harmed (-1) by `margin`."""
    if margin.is_relative:
        null_ratio = max(1 + sign * metric.direction * margin.amount, 0)
        return contrast_estimates(get_estimate(metric), metric.direction, null_ratio=null_ratio)
    contrast = compute_contrast(metric)
    return contrast._replace(signed_difference=contrast.signed_difference - sign * margin.amount)


def contrast_estimates(
    estimate: Estimate,
    direction: int,
    reference: Ints | None = None,
    *,
    null_ratio: Floats | float = 1.0,
    is_pooled: bool = False,
) -> Contrast:
    """Return each variant's estimate against `null_ratio` times that of `reference`.

    Args:
        estimate: Arrays of shape (*batch, variants).
        direction: 1 if higher is better, and -1 if lower is.
        reference: A variant for each element of the batch; None for the control.
        null_ratio: The ratio to the reference under the null hypothesis.
        is_pooled: Use the pooled variance alone, as the classic z-test does.
    """
    count, value, variance = estimate.unit_count, estimate.value, estimate.unit_variance
    reference_count, reference_value, reference_variance = (
        select_reference(array, reference) for array in (count, value, variance)
    )
    share = divide_or_zero(count, count + reference_count)
    difference = value - reference_value
    pooled_variance = reference_variance + share * (
        variance - reference_variance + (1 - share) * difference**2
    )
    own_term = divide_or_zero(variance, count)
    reference_term = null_ratio**2 * divide_or_zero(reference_variance, reference_count)
    degrees_of_freedom = estimate.degrees_of_freedom
    if degrees_of_freedom is not None:
        squared_se = own_term + reference_term
        degrees_of_freedom = combine_degrees_of_freedom(
            own_term,
            degrees_of_freedom,
            reference_term,
            select_reference(degrees_of_freedom, reference),
        )
    else:
        # For counts, `null_ratio` times the pooled variance is that of the score test.
        squared_se = null_ratio * divide_or_zero(pooled_variance, share * reference_count)
        if not is_pooled:
            # A rare large value in a small variant biases the pooled variance down, and the
            # absence of one biases the unpooled variance down.
            squared_se = np.maximum(squared_se, own_term + reference_term)
    is_known = (squared_se > 0) & (count > 0) & (reference_count > 0)
    denominator = np.abs(reference_value + share * difference)
    if estimate.is_signed:
        denominator = np.maximum(denominator, np.sqrt(pooled_variance) / 4)
    return Contrast(
        direction * (value - null_ratio * reference_value),
        np.sqrt(np.where(is_known, squared_se, np.inf)),
        np.where(denominator > 0, denominator, 1),
        degrees_of_freedom,
    )


def compute_p_values(metric: FittedMetric) -> Floats:
    """Return the p-value of the two-sided z-test of each variant against the control."""
    return 2 * normal_cdf(-np.abs(compute_contrast(metric, is_pooled=True).z))


def select_variant(per_variant: NDArray[Any], variant: Ints) -> NDArray[Any]:
    """Return, for each element of the batch, the value of its own `variant`."""
    return np.take_along_axis(per_variant, np.asarray(variant)[..., None], -1)[..., 0]


def select_reference(per_variant: Floats, reference: Ints | None) -> Floats:
    """Return the values of `reference` (None for the control), with shape (*batch, 1)."""
    if reference is None:
        return per_variant[..., :1]
    return select_variant(per_variant, reference)[..., None]
