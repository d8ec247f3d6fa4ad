"""From one metric's aggregates to its `FittedMetric`, through clusters, covariates and its cap."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslift.aggregates import MetricAggregates, Moments
from bayeslift.arrays import Floats
from bayeslift.errors import InputError, format_list
from bayeslift.messages import Option
from bayeslift.metrics.adjusted_joint import AdjustedJoint
from bayeslift.metrics.caps import validate_cap
from bayeslift.metrics.clustering import compute_cluster_adjustment
from bayeslift.metrics.covariates import adjust_for_covariates
from bayeslift.metrics.fitted import FittedMetric
from bayeslift.metrics.kind import FitSettings, MetricKind, ModelFit, fit_model
from bayeslift.metrics.registry import get_kind
from bayeslift.numerics.families import StudentT
from bayeslift.posterior import LiftPriorJoint, build_independent_joint
from bayeslift.priors import LiftPrior, Prior, ValuePrior
from bayeslift.spec.metric import Metric


def fit_metric(
    aggregates: MetricAggregates,
    spec: Metric,
    variants: Sequence[str],
    *,
    order_cv: float | None = None,
    variance_factor: Floats | float = 1.0,
) -> FittedMetric:
    """Fit one metric. No integral is evaluated until a figure is read.

    Args:
        aggregates: Arrays of shape (*batch, variants), with the control first.
        spec: The metric, with its kind resolved.
        variants: The variants' names.
        order_cv: The default of `spec.order_cv`, for a kind that has order values.
        variance_factor: Multiplies every sampling variance, and broadcasts to (*batch, variants).

    Raises:
        InputError: If the aggregates, the prior or another option do not suit the kind.
    """
    kind = get_kind(str(spec.kind))
    kind.validate_aggregates(aggregates, spec)
    settings = _build_settings(kind, spec, variants, order_cv, variance_factor)
    metric = _fit_adjusted(_Fitter(kind, spec, settings), kind.linearize_aggregates(aggregates))
    if curves := kind.compute_curves(aggregates):
        metric = replace(metric, batch_curves=curves)
    if aggregates.cap is None:
        return metric
    validate_cap(aggregates, spec)
    uncapped = fit_metric(
        aggregates.cap.uncapped, spec, variants, order_cv=order_cv, variance_factor=variance_factor
    )
    return replace(
        metric,
        related={**metric.related, "uncapped": uncapped},
        cap=aggregates.cap.amount,
        batch_capped_count=aggregates.cap.capped_count.sum(-1).astype(np.intp),
    )


class _Fitter(NamedTuple):
    """Fits one metric's kind to linearized aggregates."""

    kind: MetricKind
    spec: Metric
    settings: FitSettings

    def fit_scaled(self, moments: Moments, multiplier: Floats | float) -> ModelFit:
        """Return the fit to `moments`, with their variance multiplied by `multiplier`."""
        return fit_model(self.kind, moments, self._scale_settings(multiplier))

    def fit_clustered(
        self, aggregates: MetricAggregates, moments: Moments, multiplier: Floats | float
    ) -> ModelFit:
        """Return `fit_scaled`, with the design effect of any clusters in `aggregates`."""
        clusters = aggregates.clusters
        if clusters is None:
            return self.fit_scaled(moments, multiplier)
        unscaled = replace(self.settings, variance_factor=1.0)
        independent = self.kind.estimate_parameter(aggregates.moments, unscaled)
        design_effect, degrees_of_freedom, inflation = compute_cluster_adjustment(
            clusters, clusters.mean_covariance[..., 0, 0], independent
        )
        estimate = self.kind.estimate_parameter(
            moments, self._scale_settings(multiplier * design_effect)
        )
        posterior = self.fit_scaled(moments, multiplier * design_effect * inflation).posterior
        return ModelFit(
            self.kind, replace(estimate, degrees_of_freedom=degrees_of_freedom), posterior
        )

    def fit_clustered_factors(self, aggregates: MetricAggregates) -> dict[str, ModelFit]:
        """Return the kind's factors, each with its own design effect."""
        moments, clusters = aggregates.moments, aggregates.clusters
        assert clusters is not None
        covariance = clusters.mean_covariance[..., [0, -1], :][..., [0, -1]]
        unscaled = replace(self.settings, variance_factor=1.0)
        independent = fit_model(self.kind, moments, unscaled).posterior.factors
        factors = {}
        for key, gradient in self.kind.compute_factor_gradients(moments).items():
            variance = np.einsum("...i,...ij,...j->...", gradient, covariance, gradient)
            design_effect, degrees_of_freedom, inflation = compute_cluster_adjustment(
                clusters, variance, independent[key].estimate
            )
            estimate = self.fit_scaled(moments, design_effect).posterior.factors[key].estimate
            widened = self.fit_scaled(moments, design_effect * inflation).posterior.factors[key]
            factors[key] = widened._replace(
                estimate=replace(estimate, degrees_of_freedom=degrees_of_freedom)
            )
        return factors

    def build_metric(
        self,
        fit: ModelFit,
        aggregates: MetricAggregates,
        related: Mapping[str, FittedMetric],
    ) -> FittedMetric:
        """Return the metric of `fit`, without any prior on the lift."""
        spec = self.spec
        counts_denominator = spec.per is not None and not self.kind.has_denominator
        return self.wrap_fit(
            spec.label,
            fit,
            aggregates=aggregates,
            related=related,
            tolerance=spec.tolerance,
            unit_noun=str(spec.per) if counts_denominator else "visitors",
            notes=fit.posterior.notes,
        )

    def wrap_fit(self, name: str, fit: ModelFit, **fields: object) -> FittedMetric:
        """Return the metric of `fit` with further `fields`, which a factor leaves at default."""
        shape, prior = fit.estimate.value.shape, self.spec.prior
        rows = np.arange(fit.estimate.value.size).reshape(shape)
        joint = build_independent_joint(
            fit.posterior.family, rows, lower_is_better=bool(self.spec.lower_is_better)
        )
        return FittedMetric(
            name=name,
            kind=fit.kind,
            estimate=fit.estimate,
            posterior=fit.posterior,
            rows=rows,
            joint=joint,
            prior=None if isinstance(prior, LiftPrior) else prior,
            **fields,  # type: ignore[arg-type]
        )

    def apply_lift_prior(
        self, raw: FittedMetric, fit: ModelFit, **related: FittedMetric
    ) -> FittedMetric:
        """Return `raw` under any prior on the lift, which takes `fit` as its likelihood."""
        prior, family = self.spec.prior, fit.posterior.family
        if not isinstance(prior, LiftPrior):
            return raw
        assert not isinstance(family, StudentT)  # by needs_positive_support
        joint = LiftPriorJoint(family, raw.rows, prior.mixture, raw.joint.lower_is_better)
        return replace(
            raw, joint=joint, prior=prior, related={**raw.related, "raw": raw, **related}
        )

    def _scale_settings(self, multiplier: Floats | float) -> FitSettings:
        if isinstance(multiplier, float) and multiplier == 1:
            return self.settings
        return replace(self.settings, variance_factor=self.settings.variance_factor * multiplier)


def _fit_adjusted(fitter: _Fitter, aggregates: MetricAggregates) -> FittedMetric:
    """Return the metric of linearized `aggregates`, adjusted for any covariates."""
    fit = fitter.fit_clustered(aggregates, aggregates.moments, 1.0)
    factor_fits = fit.posterior.factors
    if factor_fits and aggregates.clusters is not None:
        factor_fits = {**factor_fits, **fitter.fit_clustered_factors(aggregates)}
    factors = {
        key: fitter.wrap_fit(key.replace("_", " "), factor_fit)
        for key, factor_fit in factor_fits.items()
    }
    raw_unadjusted = fitter.build_metric(fit, aggregates, factors)
    unadjusted = fitter.apply_lift_prior(raw_unadjusted, fit)
    if aggregates.covariates is None or not aggregates.covariates.names:
        return unadjusted

    adjustment = adjust_for_covariates(aggregates, is_rate=fitter.kind.is_rate)
    fits = [
        fitter.fit_clustered(aggregates, adjustment.moments, multiplier)
        for multiplier in (
            adjustment.difference_factor,
            adjustment.lift_factor,
            adjustment.marginal_factor,
        )
    ]
    difference_fit, lift_fit, _ = fits
    raw = replace(
        fitter.build_metric(difference_fit, aggregates, {**factors, "unadjusted": raw_unadjusted}),
        joint=AdjustedJoint(*(fitter.wrap_fit("", fit).joint for fit in fits)),
        covariate_names=tuple(fitter.spec.covariates) or aggregates.covariates.names,
        batch_variance_reduction=adjustment.variance_reduction,
    )
    return fitter.apply_lift_prior(raw, lift_fit, unadjusted=unadjusted)


def _build_settings(
    kind: MetricKind,
    spec: Metric,
    variants: Sequence[str],
    order_cv: float | None,
    variance_factor: Floats | float,
) -> FitSettings:
    if spec.order_cv is not None and not kind.has_order_values:
        raise InputError(
            Option("order_cv"), f" applies to revenue, and {spec.label!r} is a {kind.name} metric."
        )
    has_lift_prior = isinstance(spec.prior, LiftPrior)
    return FitSettings(
        _get_variant_priors(spec.prior, variants),
        order_cv if spec.order_cv is None else spec.order_cv,
        variance_factor,
        has_lift_prior,
    )


def _get_variant_priors(prior: Prior | None, variants: Sequence[str]) -> list[ValuePrior | None]:
    if not isinstance(prior, Mapping):
        return [None if isinstance(prior, LiftPrior) else prior] * len(variants)
    if prior.keys() != set(variants):
        raise InputError(
            f"Priors by variant must name each of {format_list(variants)}; got "
            f"{format_list(list(prior))}."
        )
    return [prior[name] for name in variants]
