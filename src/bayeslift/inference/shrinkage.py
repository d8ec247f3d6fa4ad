"""The lift to plan on. A test that stops at its first win has overestimated it, so it is shrunk."""

import numpy as np

from bayeslift.arrays import Floats, unwrap_scalar
from bayeslift.inference.contrast import compute_contrast
from bayeslift.inference.evidence import MetricEvidence
from bayeslift.numerics.mixture import NormalMixture
from bayeslift.numerics.special import normal_quantile
from bayeslift.posterior import IntervalEstimate

# Log lifts are mostly within a few percent, and occasionally large. A stated prior replaces this.
_DEFAULT_PRIOR = NormalMixture(
    weights=np.array([0.3, 0.25, 0.25, 0.15, 0.047, 0.002, 0.001]),
    means=np.zeros(7),
    standard_deviations=np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1, 3]),
)
_MAX_STANDARD_ERROR = 1.0  # of a log lift, beyond which the engine reports no approximation
_MAX_PRECISE_STANDARD_ERROR = 0.25


def compute_expected_lifts(evidence: MetricEvidence) -> Floats:
    """Return each variant's shrunk lift as (*batch, variants); NaN where a lift is undefined."""
    log_lift, _ = _shrink_log_lifts(evidence)
    return np.where(evidence.metric.joint.has_lift((0,))[..., None], np.expm1(log_lift), np.nan)


def estimate_shrunk_difference(
    evidence: MetricEvidence, treatment: int, probability: float
) -> IntervalEstimate:
    """Return a treatment's shrunk difference from the control, with its central interval."""
    metric = evidence.metric
    contrast = compute_contrast(metric.related.get("raw", metric))
    z = normal_quantile(0.5 + probability / 2)
    offsets = np.array([0, -z, z]).reshape(3, *[1] * metric.rows.ndim)
    log_lift, log_deviation = _shrink_log_lifts(evidence)
    from_lift = np.expm1(log_lift + offsets * log_deviation) * metric.joint.means[..., :1]
    relative_difference = metric.direction * contrast.signed_difference / contrast.lift_denominator
    center, deviation = _shrink(evidence, relative_difference, contrast.relative_se)
    without_lift = (center + offsets * deviation) * contrast.lift_denominator
    # An imprecise lift is mostly uncertainty about the control, which cancels in a difference.
    raw_joint = metric.related.get("raw", metric).joint
    is_precise = raw_joint.approximate_log_lifts()[1] < _MAX_PRECISE_STANDARD_ERROR
    ends = np.where(metric.joint.has_lift((0,))[..., None] & is_precise, from_lift, without_lift)
    return IntervalEstimate(*map(unwrap_scalar, ends[..., treatment]))


def _shrink_log_lifts(evidence: MetricEvidence) -> tuple[Floats, Floats]:
    raw = evidence.metric.related.get("raw", evidence.metric)
    estimate, standard_error = raw.joint.approximate_log_lifts()
    if raw.is_signed:  # the approximation is then of the lift itself
        estimate = np.log1p(estimate.clip(-0.99))
    else:  # with almost no successes, only the posterior means are meaningful
        log_means = np.log(raw.joint.approximate_means.clip(1e-300, 1e300))
        is_approximated = np.isfinite(standard_error)
        estimate = np.where(is_approximated, estimate, log_means - log_means[..., :1])
    return _shrink(evidence, estimate, standard_error.clip(1e-12, _MAX_STANDARD_ERROR))


def _shrink(
    evidence: MetricEvidence, estimate: Floats, standard_error: Floats
) -> tuple[Floats, Floats]:
    """Return the posterior mean and standard deviation after a Normal measurement."""
    if evidence.variation is not None:
        standard_error = standard_error * np.sqrt(evidence.variation.variance_ratio.clip(1))
    lift_prior = evidence.metric.lift_prior
    prior = _DEFAULT_PRIOR if lift_prior is None else lift_prior.mixture
    posterior = prior.compute_posterior(estimate, standard_error)
    deviations = posterior.means - posterior.center[..., None]
    variance = posterior.average_components(posterior.standard_deviations**2 + deviations**2)
    return posterior.center, np.sqrt(variance)
