"""The total effect of a programme of experiments, corrected for the selection of its winners.

Wins are selected partly for their sampling error, so the sum of their measured lifts is too large.
A posterior mean is not biased by selection on the data if its prior is right, so the prior is
learned from all the experiments, losses included.

The model is hierarchical. A share of the true log lifts is 0, and the others follow a Normal or
Student's t. The posterior is averaged over a grid of that share, centre, scale and tail weight.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslift.arrays import Bools, Floats
from bayeslift.inference import Decision, Evaluation
from bayeslift.numerics.special import normal_quantile, normalize_log_weights
from bayeslift.posterior import IntervalEstimate

MIN_COMPARISON_COUNT = 10

_NULL_SHARES = np.array([0, *np.linspace(0.3, 0.95, 11)])
_NULL_SHARE_PRIOR = np.array([11, *np.ones(11)])  # even odds that no lift is 0
_DEGREES_OF_FREEDOM, _TAIL_PRIOR = np.array([400, 4]), np.array([2, 1])  # 400 is nearly Normal
# The centre has a Normal prior. Both are in units of the spread of the measured log lifts.
_CENTERS, _CENTER_PRIOR_SD = np.linspace(-1.5, 1.5, 25), 0.6
_SCALES_PER_OCTAVE = 4
_BIN_WIDTH = 0.1  # of z-scores and of log standard errors; binning bounds the cost
_BLOCK_SIZE = 200


@dataclass(frozen=True)
class ProgrammeEffect:
    """What shipping every experiment's chosen treatment does to the first metric.

    Attributes:
        total_lift: The sum of the treatments' shrunk lifts, with its interval.
        measured_total_lift: The sum of their measured lifts.
        mean_lift: The mean of their shrunk lifts.
        shipped_count: The treatments that ship and have a lift.
        comparison_count: The lifts of valid experiments from which the prior was learned.
    """

    total_lift: IntervalEstimate
    measured_total_lift: float
    mean_lift: float
    shipped_count: int
    comparison_count: int


class _Comparisons(NamedTuple):
    log_lifts: Floats
    standard_errors: Floats
    is_shipped: Bools


def estimate_programme_effect(batches: Sequence[Evaluation]) -> ProgrammeEffect | None:
    """Return the total effect of `batches`, or None without a shipped lift or enough others."""
    columns = zip(*map(_collect_comparisons, batches), strict=True)
    comparisons = _Comparisons(*map(np.concatenate, columns))
    log_lifts, _, is_shipped = comparisons
    if len(log_lifts) < MIN_COMPARISON_COUNT or not is_shipped.any():
        return None
    total, variance = _shrink_total(comparisons)
    shipped_count = int(is_shipped.sum())
    margin = normal_quantile(0.5 + batches[0].interval_prob / 2) * float(np.sqrt(variance))
    return ProgrammeEffect(
        total_lift=IntervalEstimate(total, total - margin, total + margin),
        measured_total_lift=float(np.expm1(log_lifts[is_shipped]).sum()),
        mean_lift=total / shipped_count,
        shipped_count=shipped_count,
        comparison_count=len(log_lifts),
    )


def _collect_comparisons(batch: Evaluation) -> _Comparisons:
    """Return each treatment of each valid experiment that has a lift, without any stated prior."""
    metric, outcome = batch.metrics[0], batch.outcome
    joint = metric.related.get("raw", metric).joint
    means, standard_errors = joint.means, joint.approximate_log_lifts()[1]
    variants = np.arange(metric.variant_count)
    is_valid = (outcome.decision != Decision.INVALID) & joint.has_lift((0,))
    is_defined = is_valid[:, None] & (variants > 0) & (means > 0) & np.isfinite(standard_errors)
    is_shipped = (outcome.decision == Decision.SHIP)[:, None] & (
        variants == outcome.variant[:, None]
    )
    control_means = np.broadcast_to(means[:, :1], means.shape)
    return _Comparisons(
        np.log(means[is_defined] / control_means[is_defined]),
        standard_errors[is_defined].clip(1e-12),
        is_shipped[is_defined],
    )


def _shrink_total(comparisons: _Comparisons) -> tuple[float, float]:
    """Return the posterior mean and variance of the sum of the shipped lifts."""
    model = _GridModel(comparisons)
    log_posterior = model.log_prior
    means, variances = np.zeros((2, *log_posterior.shape))
    for counts, (log_lifts, standard_errors, is_shipped) in _iterate_bins(comparisons):
        likelihoods = model.compute_likelihoods(log_lifts, standard_errors)
        log_posterior = log_posterior + np.log(likelihoods) @ counts
        first, second = (
            model.integrate_lift(log_lifts[is_shipped], standard_errors[is_shipped], power)
            / likelihoods[..., is_shipped]
            for power in (1, 2)
        )
        means += first @ counts[is_shipped]
        variances += (second - first**2) @ counts[is_shipped]
    weights = np.exp(log_posterior - log_posterior.max())
    total = float(np.average(means, weights=weights))
    return total, float(np.average(variances + (means - total) ** 2, weights=weights))


def _iterate_bins(comparisons: _Comparisons) -> Iterator[tuple[Floats, _Comparisons]]:
    """Yield blocks of the counts and the means of comparisons that are nearly equal."""
    log_lifts, standard_errors, is_shipped = comparisons
    keys = np.column_stack([log_lifts / standard_errors, np.log(standard_errors), is_shipped])
    _, indices, counts = np.unique(
        np.rint(keys / _BIN_WIDTH), axis=0, return_inverse=True, return_counts=True
    )
    lifts, errors, shipped = (np.bincount(indices, column) / counts for column in comparisons)
    for start in range(0, len(counts), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        yield (
            counts[block].astype(float),
            _Comparisons(lifts[block], errors[block], shipped[block] > 0),
        )


class _GridModel:
    """The candidate priors, in a grid of shape (null shares, centres, tails x scales).

    Apart from its mass at 0, each is a mixture of Normals with one centre and shared scales.
    """

    def __init__(self, comparisons: _Comparisons) -> None:
        magnitudes = np.sort(np.abs(comparisons.log_lifts))
        percentile = magnitudes[int(0.9 * len(magnitudes))]  # unlike an sd, it ignores outliers
        spread = max(percentile / normal_quantile(0.95), comparisons.standard_errors.min())
        last_octave = np.log2(max(magnitudes[-1] / spread, 4)) + 1
        self._centers = spread * _CENTERS[:, None, None]
        self._scales = spread * 2 ** np.arange(-4, last_octave, 1 / _SCALES_PER_OCTAVE)[:, None]

        # Student's t is a Normal whose precision has a Gamma distribution.
        precisions = (self._scales / self._scales.T) ** 2
        log_densities = _DEGREES_OF_FREEDOM[:, None, None] / 2 * (np.log(precisions) - precisions)
        self._scale_weights = normalize_log_weights(np.concatenate(log_densities))
        self.log_prior = (
            np.log(_NULL_SHARE_PRIOR[:, None, None] * _TAIL_PRIOR.repeat(len(self._scales)))
            - 0.5 * (_CENTERS[:, None] / _CENTER_PRIOR_SD) ** 2
        )

    def compute_likelihoods(self, log_lifts: Floats, standard_errors: Floats) -> Floats:
        """Return the marginal likelihoods, with shape (*grid, comparisons)."""
        if_null = np.exp(-0.5 * (log_lifts / standard_errors) ** 2) / standard_errors
        otherwise = self._average_components(log_lifts, standard_errors, 1.0)
        likelihoods: Floats = otherwise + _NULL_SHARES[:, None, None, None] * if_null
        return likelihoods + np.finfo(float).tiny

    def integrate_lift(self, log_lifts: Floats, standard_errors: Floats, power: int) -> Floats:
        """Return the likelihoods times the posterior mean of the lift, or of its square."""
        data_weights = self._scales**2 / (self._scales**2 + standard_errors**2)
        variances = data_weights * standard_errors**2
        # Under each component, the ratio of treatment to control is lognormal.
        ratios = np.exp(self._centers + data_weights * (log_lifts - self._centers) + variances / 2)
        moments = ratios - 1 if power == 1 else (ratios - 1) ** 2 + ratios**2 * np.expm1(variances)
        return self._average_components(log_lifts, standard_errors, moments)

    def _average_components(
        self, log_lifts: Floats, standard_errors: Floats, values: Floats | float
    ) -> Floats:
        """Return the sum of `values` times the weight and the likelihood of each Normal."""
        variances = self._scales**2 + standard_errors**2
        densities = np.exp(-0.5 * (log_lifts - self._centers) ** 2 / variances) / np.sqrt(variances)
        sums = self._scale_weights @ (densities * values)
        weighted_sums: Floats = (1 - _NULL_SHARES[:, None, None, None]) * sums
        return weighted_sums
