"""The design effect and the degrees of freedom of a metric whose clusters were randomised."""

from typing import NamedTuple

import numpy as np

from bayeslift.aggregates import ClusterMoments
from bayeslift.arrays import Floats, divide_or_zero
from bayeslift.metrics.kind import Estimate

_MIN_DESIGN_EFFECT = 0.05


class ClusterAdjustment(NamedTuple):
    """Factors on the variance of independent units. Arrays have shape (*batch, variants).

    Attributes:
        design_effect: Gives the cluster-robust variance.
        degrees_of_freedom: Of that variance.
        posterior_inflation: A further factor for the posterior alone, with which its 95% intervals
            match those of Student's t.
    """

    design_effect: Floats
    degrees_of_freedom: Floats
    posterior_inflation: Floats


def combine_degrees_of_freedom(
    first_variance: Floats, first_degrees: Floats, second_variance: Floats, second_degrees: Floats
) -> Floats:
    """Return the Welch-Satterthwaite degrees of freedom of the sum of two variance estimates."""
    fraction = divide_or_zero(first_variance, first_variance + second_variance)
    combined: Floats = 1 / (fraction**2 / first_degrees + (1 - fraction) ** 2 / second_degrees)
    return combined


def compute_cluster_adjustment(
    clusters: ClusterMoments, robust_variance: Floats, independent: Estimate
) -> ClusterAdjustment:
    """Return the factors that turn the variance of `independent` into `robust_variance`."""
    from scipy import special

    unit_count = independent.unit_count.clip(1)
    design_effect = divide_or_zero(robust_variance, independent.variance)
    # Clusters that agree exactly, as when none has a conversion, say nothing about the variance.
    design_effect = np.where(design_effect > 1e-9, design_effect.clip(_MIN_DESIGN_EFFECT), 1)
    # The upper bound, for perfectly correlated units, applies where one cluster is all there is.
    design_effect = np.where(clusters.cluster_count < 2, unit_count, design_effect)
    degrees_of_freedom = clusters.degrees_of_freedom.clip(1)

    variance = independent.variance * design_effect
    pair_degrees = combine_degrees_of_freedom(
        variance, degrees_of_freedom, variance[..., :1], degrees_of_freedom[..., :1]
    )
    if pair_degrees.shape[-1] > 1:  # the control is in every pair
        pair_degrees[..., 0] = pair_degrees[..., 1:].mean(-1)
    inflation = (special.stdtrit(pair_degrees, 0.975) / special.ndtri(0.975)) ** 2
    return ClusterAdjustment(design_effect, degrees_of_freedom, inflation)
