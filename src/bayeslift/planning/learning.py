"""A prior on the lift, estimated from past experiments by empirical Bayes."""

import numpy as np

from bayeslift.arrays import Floats
from bayeslift.errors import InputError
from bayeslift.metrics import FittedMetric
from bayeslift.numerics.mixture import NormalMixture, compute_student_t_weights
from bayeslift.numerics.special import normalize_log_weights
from bayeslift.priors import LiftPrior

_MIN_LIFT_COUNT = 3
_SCALES = 0.001 * 2.0 ** np.arange(11)  # 0.1% to 102%
_PSEUDO_EXPERIMENT_COUNT = 1.5
_MAX_ITERATIONS = 2_000
_WEIGHT_TOLERANCE = 1e-7


def fit_lift_prior(log_lifts: Floats, standard_errors: Floats) -> LiftPrior:
    """Return the mixture of zero-centred Normals with fixed scales, whose weights EM estimates.

    Raises:
        InputError: If there are fewer than three lifts.
    """
    if len(log_lifts) < _MIN_LIFT_COUNT:
        raise InputError(
            f"A prior requires {_MIN_LIFT_COUNT} or more measured past lifts; got {len(log_lifts)}."
        )
    components = NormalMixture(np.ones_like(_SCALES), np.zeros_like(_SCALES), _SCALES)
    likelihoods = normalize_log_weights(
        components.compute_component_log_likelihoods(log_lifts, standard_errors)
    )
    # Dirichlet pseudo-counts keep the prior of a short history wide. They represent heavy-tailed
    # lifts that are as large as the measured ones, sampling error included.
    measured_scale = np.sqrt(np.mean(np.maximum(log_lifts**2, standard_errors**2)))
    weights = compute_student_t_weights(_SCALES / measured_scale, degrees_of_freedom=4)
    pseudo_counts = _PSEUDO_EXPERIMENT_COUNT * weights
    weights = (weights + 1 / len(weights)) / 2
    for _ in range(_MAX_ITERATIONS):
        counts = weights * ((1 / (likelihoods @ weights)) @ likelihoods) + pseudo_counts
        previous_weights, weights = weights, counts / counts.sum()
        if np.abs(weights - previous_weights).max() < _WEIGHT_TOLERANCE:
            break
    past_lifts = zip(log_lifts.round(9).tolist(), standard_errors.round(9).tolist(), strict=True)
    return LiftPrior(tuple(_SCALES.tolist()), tuple(weights.tolist()), tuple(past_lifts))


def convert_to_log_lifts(lifts: Floats, standard_errors: Floats) -> tuple[Floats, Floats]:
    """Return log(1 + `lifts`) and its standard errors, by the delta method.

    Raises:
        InputError: If a value is impossible, or the values appear to be percentages.
    """
    if (lifts <= -1).any():
        raise InputError(
            f"A lift must be above -100%; got {lifts.min():g}. Write 3% as '3%' or 0.03."
        )
    if (standard_errors <= 0).any():
        raise InputError(f"A standard error must be above 0; got {standard_errors.min():g}.")
    if len(lifts) and (median := np.median(standard_errors)) > 0.5:
        raise InputError(
            f"The median standard error is {median:g}, so these lifts seem to be in percent. "
            "Write 3% as '3%' or 0.03."
        )
    return np.log1p(lifts), standard_errors / (1 + lifts)


def estimate_log_lifts(metric: FittedMetric) -> tuple[Floats, Floats]:
    """Return each treatment's log lift and its standard error, wherever they are defined."""
    joint = metric.related.get("raw", metric).joint
    means, standard_errors = joint.means, joint.approximate_log_lifts()[1][..., 1:]
    is_defined = np.isfinite(standard_errors) & (means[..., 1:] > 0)
    is_defined &= joint.has_lift((0,))[..., None]
    control_means = np.broadcast_to(means[..., :1], is_defined.shape)
    ratios = means[..., 1:][is_defined] / control_means[is_defined]
    return np.log(ratios), standard_errors[is_defined]
