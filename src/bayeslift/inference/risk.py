"""A bound on the expected loss of a choice, for the status "safe"."""

import numpy as np

from bayeslift.arrays import Bools, Floats, Ints
from bayeslift.inference.contrast import compute_contrast
from bayeslift.inference.evidence import MetricEvidence
from bayeslift.numerics.special import normal_loss

_LOSS_PEAK_Z = 0.612  # argmax of z * normal_loss(z)
_LOSS_PEAK_VALUE = _LOSS_PEAK_Z * float(normal_loss(np.array(_LOSS_PEAK_Z)))


def compute_risk(evidence: MetricEvidence, chosen: Ints, is_allowed: Bools) -> Floats:
    """Return the sum of the expected losses of `chosen` against each allowed rival."""
    metric = evidence.metric
    contrast = compute_contrast(metric, chosen)
    lead, standard_error = -contrast.signed_difference, contrast.standard_error
    variants = np.arange(metric.variant_count)
    if metric.lift_prior is None:
        losses = np.where(lead >= 0, compute_worst_case_loss(lead, standard_error), np.inf)
    else:
        # The difference between two treatments has the variance of two lifts.
        prior_scale = np.where((variants > 0) & (chosen[..., None] > 0), np.sqrt(2), 1)
        scale = contrast.lift_denominator * prior_scale
        relative_losses = [
            mixture.compute_posterior(lead / scale, contrast.relative_se / prior_scale)
            .compute_expected_loss()
            .reshape(lead.shape)
            for mixture in metric.lift_prior.plausible_mixtures
        ]
        losses = np.where(np.isfinite(standard_error), np.max(relative_losses, 0) * scale, np.inf)
    is_rival = is_allowed & (variants != chosen[..., None])
    return np.where(is_rival.any(-1), np.where(is_rival, losses, 0).sum(-1), np.inf)


def compute_worst_case_loss(lead: Floats, standard_error: Floats) -> Floats:
    """Return the expected loss of a leader under the least favourable zero-centred Normal prior.

    Below `_LOSS_PEAK_Z`, that prior is the flat one.
    """
    z = np.maximum(lead / standard_error, 0)
    beyond_peak = _LOSS_PEAK_VALUE / np.maximum(z, _LOSS_PEAK_Z)
    return standard_error * np.where(z < _LOSS_PEAK_Z, normal_loss(z), beyond_peak)
