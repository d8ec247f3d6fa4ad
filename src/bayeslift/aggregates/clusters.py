"""The cluster-robust covariance of one variant's means, from the sums of its clusters."""

import numpy as np

from bayeslift.arrays import Floats

# The working model: the variance of a cluster's sum grows as its size to this power, which is 1 for
# independent units and 2 for perfectly correlated ones. In simulations with lognormal sizes (sigma
# up to 1.5), 95% intervals covered as little as 92% at 1, and as much as 98.5% at 1.5.
_WORKING_VARIANCE_POWER = 1.25


def compute_cluster_moments(unit_counts: Floats, sums: Floats) -> tuple[float, float, Floats]:
    """Return the fields of `ClusterMoments` for one variant.

    This is bias-reduced linearization (CR2; Bell and McCaffrey, 2002): each squared residual is
    weighted so that the estimate is unbiased under a working model, which also gives its
    Satterthwaite degrees of freedom. For clusters of equal size it is the t-test on their means.

    Args:
        unit_counts: Each cluster's units whose metric is known, shape (clusters,).
        sums: Each cluster's sum of each column over those units, shape (clusters, columns).

    Returns:
        The number of clusters that have a unit, the degrees of freedom, and the covariance matrix
        of the columns' means per unit. The last two are 0 with fewer than two clusters.
    """
    has_units = unit_counts > 0
    unit_counts, sums = unit_counts[has_units], sums[has_units]
    cluster_count, column_count = sums.shape
    if cluster_count < 2:
        return cluster_count, 0.0, np.zeros((column_count, column_count))
    unit_count = unit_counts.sum()
    leverages = unit_counts / unit_count
    variances = leverages**_WORKING_VARIANCE_POWER
    variances /= variances.sum()
    residual_variances = variances * (1 - leverages) ** 2 + leverages**2 * (1 - variances)
    weights = variances / residual_variances
    residuals = (sums - leverages[:, None] * sums.sum(0)) / unit_count
    covariance = (residuals * weights[:, None]).T @ residuals
    return cluster_count, _compute_degrees_of_freedom(leverages, variances, weights), covariance


def _compute_degrees_of_freedom(leverages: Floats, variances: Floats, weights: Floats) -> float:
    """Return 1 / trace(G^2), where G is the covariance of the weighted residuals, of trace 1.

    With h the leverages, v the variances and w the weights, G has the diagonal v, and elsewhere
    sqrt(w_i w_j) (h_i h_j - h_i v_j - v_i h_j). Its squares are summed in linear time.
    """
    shifted = leverages / 2 - variances  # the bracket is h_i * shifted_j + shifted_i * h_j
    terms = weights * np.array([leverages**2, shifted**2, leverages * shifted])
    others = terms.sum(1, keepdims=True) - terms
    off_diagonal = terms[0] @ others[1] + terms[1] @ others[0] + 2 * terms[2] @ others[2]
    degrees_of_freedom = 1 / max(variances @ variances + off_diagonal, 1 / (len(weights) - 1))
    return max(float(degrees_of_freedom), 1.0)
