"""The conversion and revenue models as PyMC models."""

from typing import Any

import numpy as np

from bayeslift.arrays import divide_or_zero
from bayeslift.errors import InputError
from bayeslift.metrics.fitted import FittedMetric
from bayeslift.numerics.families import Beta, InverseGamma


def build_pymc_model(metric: FittedMetric, variants: tuple[str, ...]) -> Any:
    """Return a `pm.Model` of `metric`, whose variable "value" is each variant's mean per unit.

    Raises:
        InputError: If PyMC is not installed, or if the metric's model has no PyMC equivalent.
    """
    try:
        import pymc as pm  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError:
        raise InputError('Exporting a model needs PyMC: pip install "bayeslift[pymc]"') from None
    buyers, orders = metric.factors.get("buyers", metric), metric.factors.get("order_value")
    rate_prior = buyers.posterior and buyers.posterior.prior
    is_adjusted = metric.covariate_names or metric.degrees_of_freedom is not None
    if metric.shape or not isinstance(rate_prior, Beta) or metric.lift_prior or is_adjusted:
        raise InputError(
            "Only a single conversion or revenue result can be exported, without covariates, "
            "clusters or a prior on the lift. Add those to the exported model."
        )
    trials = buyers.unit_count.astype(int)
    successes = np.rint(buyers.unit_count * buyers.value).astype(int)
    with pm.Model(coords={"variant": variants}) as model:
        alpha, beta = rate_prior.alpha[buyers.rows], rate_prior.beta[buyers.rows]
        value = rate = pm.Beta("rate", alpha, beta, dims="variant")
        pm.Binomial("successes", trials, rate, observed=successes, dims="variant")
        if orders:
            prior = orders.posterior and orders.posterior.prior
            assert isinstance(prior, InverseGamma)
            inverse_value = pm.Gamma(
                "inverse_order_value",
                prior.shape[orders.rows],
                prior.rate[orders.rows],
                dims="variant",
            )
            has_orders = np.flatnonzero(successes)
            squared_mean = orders.value**2
            shape = divide_or_zero(
                orders.unit_count * squared_mean, orders.unit_variance.clip(1e-12 * squared_mean)
            )[has_orders]
            pm.Gamma(
                "mean_order",
                shape,
                shape * inverse_value[has_orders],
                observed=orders.value[has_orders],
            )
            value = rate / inverse_value
        pm.Deterministic("value", value, dims="variant")
    return model
