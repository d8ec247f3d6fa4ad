"""Batches of mixtures of Normal distributions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslift.arrays import Floats, Ints
from bayeslift.numerics.special import normal_loss, normalize_log_weights

_NEGLIGIBLE_WEIGHT = 1e-12
_EDGE_Z_SCORES = np.array([-6.8, -3.4, 0, 3.4, 6.8])


@dataclass(frozen=True, eq=False, repr=False)
class NormalMixture:
    """The arrays broadcast to (*batch, components). To be a `Density`, the batch must be flat."""

    weights: Floats
    means: Floats
    standard_deviations: Floats

    def compute_posterior(self, estimate: Floats, standard_error: Floats) -> "NormalMixture":
        """Return the posterior, with this mixture as the prior and a Normal likelihood."""
        error_variance, prior_variance = standard_error[..., None] ** 2, self.standard_deviations**2
        data_weight = prior_variance / (prior_variance + error_variance)
        log_likelihoods = self.compute_component_log_likelihoods(estimate, standard_error)
        return NormalMixture(
            normalize_log_weights(log_likelihoods),
            self.means + data_weight * (estimate[..., None] - self.means),
            np.sqrt(data_weight * error_variance),
        )

    def compute_component_log_likelihoods(self, estimate: Floats, standard_error: Floats) -> Floats:
        """Return the log of each component's weight times its marginal likelihood."""
        variance = self.standard_deviations**2 + standard_error[..., None] ** 2
        squared_z = (estimate[..., None] - self.means) ** 2 / variance
        log_density = -0.5 * (squared_z + np.log(2 * np.pi * variance))
        log_likelihoods: Floats = np.log(self.weights + 1e-300) + log_density
        return log_likelihoods

    def cdf(self, points: Floats | float) -> Floats:
        """Return P(X <= points)."""
        from scipy import special

        z_scores = (np.asarray(points)[..., None] - self.means) / self.standard_deviations
        return self.average_components(special.ndtr(z_scores))

    def compute_expected_loss(self) -> Floats:
        """Return E[max(-X, 0)]."""
        return self.average_components(
            self.standard_deviations * normal_loss(self.means / self.standard_deviations)
        )

    def average_components(self, values: Floats) -> Floats:
        """Return the weighted mean of `values` over their last axis, which is the component."""
        mean: Floats = (self.weights * values).sum(-1)
        return mean

    @cached_property
    def center(self) -> Floats:
        """The mean."""
        return self.average_components(self.means)

    @cached_property
    def edges(self) -> Floats:
        _, means, sds = self._significant_components
        edges = means[..., None] + sds[..., None] * _EDGE_Z_SCORES
        return np.sort(edges.reshape(len(edges), -1))

    @cached_property
    def distinct_edges(self) -> Floats:
        """The distinct edges of all components, for a batch of one whose means are 0."""
        return np.unique(self.standard_deviations[0, :, None] * _EDGE_Z_SCORES)

    def compute_single_pdf(self, points: Floats) -> Floats:
        """Return the density of a batch of one whose means are 0. It is faster than `pdf`."""
        sds = self.standard_deviations[0]
        exponents = np.multiply.outer(-0.5 / sds**2, np.square(points).ravel())
        np.exp(np.maximum(exponents, -300, out=exponents), out=exponents)
        density: Floats = (self.weights[0] / (sds * np.sqrt(2 * np.pi))) @ exponents
        return density.reshape(points.shape)

    def pdf(self, rows: Ints, points: Floats) -> Floats:
        density = np.zeros(np.broadcast_shapes(rows.shape, points.shape))
        for weight, mean, sd in self._significant_components.transpose(2, 0, 1):
            exponent = np.maximum((points - mean[rows]) ** 2 * (-0.5 / sd[rows] ** 2), -300)
            density += np.exp(exponent) * (weight[rows] / (sd[rows] * np.sqrt(2 * np.pi)))
        return density

    @cached_property
    def _significant_components(self) -> Floats:
        """The weights, means and sds, without the components that are negligible in every row."""
        parameters = np.array(
            np.broadcast_arrays(self.weights, self.means, self.standard_deviations)
        )
        return parameters[..., parameters[0].max(0) > _NEGLIGIBLE_WEIGHT]


def compute_student_t_weights(standard_deviations: Floats, degrees_of_freedom: float) -> Floats:
    """Return weights with which Normals approximate Student's t. Each sd is twice the previous."""
    from scipy import special

    # Student's t is a Normal whose precision has a Gamma distribution.
    precision_bounds = 1 / (2 * standard_deviations[:-1] ** 2)
    shape = degrees_of_freedom / 2
    return np.diff(special.gammaincc(shape, shape * precision_bounds), prepend=0, append=1)
