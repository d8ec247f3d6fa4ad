"""A slow oracle that shares no code and no method with the engine.

It uses SciPy's incomplete Beta and Gamma functions, on dense Gauss-Legendre panels of the logit.
"""

import numpy as np
from scipy import special, stats

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_TAILS = special.ndtr(np.linspace(-7.5, 0, 16))


def build_quadrature(breakpoints, max_width=0.75):
    breakpoints = np.unique(breakpoints[np.isfinite(breakpoints)])
    lattice = np.arange(breakpoints[0], breakpoints[-1], max_width)
    breakpoints = np.unique(np.concatenate([breakpoints, lattice]))
    half = np.diff(breakpoints)[:, None] / 2
    return (breakpoints[:-1, None] + half * (1 + _POINTS)).ravel(), (half * _WEIGHTS).ravel()


class BetaVariable:
    """A Beta variable. Points are pairs (x, 1 - x), so that both tails keep their precision."""

    def __init__(self, a, b):
        self.a, self.b = a, b
        low, high = special.betaincinv(a, b, _TAILS), special.betaincinv(b, a, _TAILS)
        self.breakpoints = np.concatenate([special.logit(low), -special.logit(high)])
        self.mean, self.sd = a / (a + b), stats.beta.std(a, b)

    def cdf(self, x, complement):
        x, complement = np.clip(x, 0, 1), np.clip(complement, 0, 1)
        result, is_small = np.empty(x.shape), x < 0.5
        result[is_small] = special.betainc(self.a, self.b, x[is_small])
        result[~is_small] = 1 - special.betainc(self.b, self.a, complement[~is_small])
        return result

    def compute_logit_pdf(self, x, complement):
        a, b = np.where(x < 0.5, self.a, self.b), np.where(x < 0.5, self.b, self.a)
        return stats.beta.pdf(np.minimum(x, complement), a, b) * x * complement


def _build_logit_grid(rates, extra_breakpoints=()):
    z, weights = build_quadrature(
        np.concatenate([*(rate.breakpoints for rate in rates), extra_breakpoints])
    )
    return special.expit(z), special.expit(-z), weights


def _compute_best_densities(rates, x, complement, minimize):
    prob_worse = np.array([rate.cdf(x, complement) for rate in rates])
    prob_worse = 1 - prob_worse if minimize else prob_worse
    return prob_worse, np.array(
        [
            rate.compute_logit_pdf(x, complement) * np.delete(prob_worse, i, 0).prod(0)
            for i, rate in enumerate(rates)
        ]
    )


def compute_ranking(rates, minimize=False):
    """Return each variable's probability of being the best, and its expected loss."""
    x, complement, weights = _build_logit_grid(rates)
    prob_worse, best_densities = _compute_best_densities(rates, x, complement, minimize)
    return best_densities @ weights, (prob_worse - prob_worse.prod(0)) * x * complement @ weights


def compute_change_cdf(own, rivals, lift=0.0, difference=0.0, minimize=False):
    """P(own <= best rival * (1 + lift) + difference)"""
    if lift <= -1:
        return 0.0
    with np.errstate(all="ignore"):
        rival_values = special.expit(own.breakpoints) - difference
        rival_complements = special.expit(-own.breakpoints) + lift + difference
        extra_breakpoints = np.log(rival_values / rival_complements)
    ends = np.concatenate([rate.breakpoints for rate in rivals])
    y, complement, weights = _build_logit_grid(
        rivals,
        extra_breakpoints[(extra_breakpoints > ends.min()) & (extra_breakpoints < ends.max())],
    )
    best = _compute_best_densities(rivals, y, complement, minimize)[1].sum(0)
    return best * own.cdf(y * (1 + lift) + difference, complement - lift * y - difference) @ weights


class RevenueVariable:
    """theta / lambda, for theta ~ Beta(a, b) and lambda ~ Gamma(shape, rate)."""

    def __init__(self, a, b, shape, rate):
        self.shape, self.rate = shape, rate
        self.buyer_rate = BetaVariable(a, b)
        x, complement, weights = _build_logit_grid([self.buyer_rate])
        self.thetas, self.weights = x, self.buyer_rate.compute_logit_pdf(x, complement) * weights
        self.mean = self.buyer_rate.mean * rate / (shape - 1)

    def compute_survival(self, values):
        return (
            special.gammainc(self.shape, self.rate * self.thetas / values[:, None]) @ self.weights
        )


def compute_revenue_lift_cdf(own, control, lift):
    """The ratio of two Gammas has a closed form, which leaves the two rates to integrate."""
    ratio = own.thetas[:, None] * own.rate / (control.thetas * control.rate * (1 + lift))
    return (
        own.weights @ special.betainc(control.shape, own.shape, 1 / (1 + ratio)) @ control.weights
    )


def compute_revenue_losses(first, second):
    """E[max] - E[own] = E[other] - E[min], and the minimum has a light tail."""
    logs, weights = build_quadrature(np.log(first.mean) + np.array([-35.0, 25.0]), max_width=0.15)
    values = np.exp(logs)
    expected_minimum = (
        first.compute_survival(values) * second.compute_survival(values) * values @ weights
    )
    return second.mean - expected_minimum, first.mean - expected_minimum
