"""Conversion: each unit converts or does not, and the rate has a Beta posterior."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayeslift.aggregates import MetricAggregates, Moments, MomentsRequest
from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.metrics.kind import Estimate, FitSettings, MetricKind, Posterior, PriorDescription
from bayeslift.metrics.totals import VariantData, parse_arrays, require_all, require_counts
from bayeslift.numerics.families import Beta
from bayeslift.priors import BetaPrior
from bayeslift.spec.metric import Metric

_FLAT_PRIOR = BetaPrior(1, 1)


@dataclass(frozen=True)
class BinomialData(VariantData):
    """The totals of a conversion metric in one variant. Arrays make a batch.

    Args:
        trials: The number of visitors.
        successes: The number of them who converted.

    Example:
        >>> import bayeslift as bl
        >>> result = bl.compare({"A": bl.BinomialData(1000, 50), "B": bl.BinomialData(1000, 70)})
        >>> result["B"].observed
        0.07
    """

    trials: ArrayLike
    successes: ArrayLike
    kind: ClassVar[str] = "conversion"

    def compute_moments(self) -> Moments:
        trials, successes = parse_arrays(trials=self.trials, successes=self.successes)
        require_counts(trials=trials, successes=successes)
        template = "successes cannot exceed trials; got {0} successes in {1} trials"
        require_all(successes <= trials, template, successes, trials)
        return Moments(trials, successes, successes, None)


class ConversionKind(MetricKind):
    """The fraction of units with a non-zero value, under a conjugate Beta prior."""

    name = "conversion"
    is_rate = True

    def request_aggregates(self, spec: Metric) -> MomentsRequest:
        if spec.cap is not None:
            raise InputError(
                f"{spec.label!r} is a conversion, which has nothing to cap. Remove ",
                Option("cap"),
                f", or count each user's rows with the metric '{spec.column}:count'.",
            )
        return MomentsRequest(is_indicator=True, is_additive=True)

    def validate_aggregates(self, aggregates: MetricAggregates, spec: Metric) -> None:
        """Accept any aggregates, since the counts alone determine the variance."""

    def estimate_parameter(self, moments: Moments, settings: FitSettings) -> Estimate:
        rate = moments.mean
        return Estimate(moments.unit_count, rate, rate * (1 - rate) * settings.variance_factor)

    def fit_posterior(
        self, moments: Moments, estimate: Estimate, settings: FitSettings
    ) -> Posterior:
        stated_priors = settings.get_priors(BetaPrior, self.name)
        successes = moments.total / settings.variance_factor
        failures = (moments.unit_count - moments.total) / settings.variance_factor
        if not any(stated_priors):
            family, ones = (
                Beta(successes.ravel() + 1, failures.ravel() + 1),
                np.ones(successes.size),
            )
            return Posterior(
                family, ["The prior on the rate is flat, Beta(1, 1)."], Beta(ones, ones)
            )

        priors = [prior or _FLAT_PRIOR for prior in stated_priors]
        alpha = np.full(successes.shape, [prior.alpha for prior in priors], dtype=float)
        beta = np.full(successes.shape, [prior.beta for prior in priors], dtype=float)
        family = Beta((alpha + successes).ravel(), (beta + failures).ravel())
        prior_family = Beta(alpha.ravel(), beta.ravel())
        prior_mean = alpha / (alpha + beta)
        bernoulli_variance = prior_mean * (1 - prior_mean)
        prior_variance = bernoulli_variance / (alpha + beta + 1)
        unit_variance = np.maximum(estimate.unit_variance, bernoulli_variance)
        sampling_variance = unit_variance / moments.unit_count.clip(1e-9)
        z_score = (estimate.value - prior_mean) / np.sqrt(prior_variance + sampling_variance)
        return Posterior(family, [PriorDescription(priors)], prior_family, z_score)


KIND = ConversionKind()
