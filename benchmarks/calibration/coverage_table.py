"""How often the default 95% interval holds the true lift, for each kind of metric.

A sampler returns one variant's values, and its denominators or covariates if it has any. It may
omit zeros. `is_dispersed` raises the variance and keeps the mean. The true lift is 10%.
"""

from functools import cache
from itertools import product

import numpy as np
import real_data

import bayeslift as bl
from bayeslift.aggregates import CovariateMoments, MetricAggregates, Moments
from bayeslift.metrics import fit_metric

LIFT = 0.1
BLOCK_SIZE = 2_000
SIZES = (200, 2_000, 100_000)
SPLITS = {"1:1": (1, 1), "9:1": (1.8, 0.2)}


def draw_noise(rng, count, is_dispersed):
    return rng.lognormal(-0.245, 0.7, count) if is_dispersed else 1.0


def make_lognormal_sampler(sigma):
    return lambda rng, count: rng.lognormal(0, sigma, count)


def make_resampler(name, column_name, *, nonzero):
    @cache
    def read_values():
        column = real_data.read_column(name, column_name)
        return column[column > 0] if nonzero else column

    return lambda rng, count: rng.choice(read_values(), count)


def make_sparse_sampler(values, rate=0.1):
    def draw_values(rng, user_count, scale, is_dispersed):
        count = rng.binomial(user_count, rate * scale)
        return values(rng, count) * draw_noise(rng, count, is_dispersed), None

    return draw_values


def make_dense_sampler(values):
    return lambda rng, user_count, scale, is_dispersed: (
        scale * values(rng, user_count) * draw_noise(rng, user_count, is_dispersed),
        None,
    )


def make_conversion_sampler(rate):
    return lambda rng, user_count, scale, is_dispersed: (
        np.ones(rng.binomial(user_count, rate * scale)),
        None,
    )


def make_count_sampler(intensity):
    return lambda rng, user_count, scale, is_dispersed: (
        rng.poisson(scale * intensity(rng, user_count) * draw_noise(rng, user_count, is_dispersed)),
        None,
    )


def draw_profit(rng, user_count, scale, is_dispersed):
    return scale * (
        10
        + (rng.exponential(12, user_count) - rng.exponential(12, user_count)) * (1 + is_dispersed)
    ), None


def draw_returning_visitors(rng, user_count, scale, is_dispersed):
    days, shape = rng.geometric(0.25, user_count), 0.5 if is_dispersed else 2
    return rng.binomial(days, rng.beta(shape, shape * (5 / scale - 1), user_count)), days


def draw_revenue_per_order(rng, user_count, scale, is_dispersed):
    orders = rng.poisson(rng.gamma(1, 1, user_count))
    return scale * orders * rng.lognormal(0, 1, user_count) * draw_noise(
        rng, user_count, is_dispersed
    ), orders


def draw_spend_with_covariate(rng, user_count, scale, is_dispersed):
    propensity = rng.gamma(2, 1, user_count)
    return scale * propensity * rng.gamma(4, 1, user_count) * draw_noise(
        rng, user_count, is_dispersed
    ), propensity * rng.gamma(4, 1, user_count)


def draw_conversion_with_covariate(rng, user_count, scale, is_dispersed):
    propensity = rng.beta(0.5, 1.5, user_count) * 0.9
    return rng.random(user_count) < scale * propensity, rng.binomial(5, propensity)


VALUES = {
    "exponential": lambda rng, count: rng.exponential(1, count),
    **{f"lognormal, sigma {sigma}": make_lognormal_sampler(sigma) for sigma in (1, 1.5, 2)},
    "Pareto 1.8": lambda rng, count: 1 + rng.pareto(1.8, count),
}
ROUNDS = make_resampler("cookie_cats.csv", "sum_gamerounds", nonzero=False)
CASES = {
    "Conversion, 10%": ("conversion", make_conversion_sampler(0.1)),
    "Conversion, with a covariate": ("conversion", draw_conversion_with_covariate),
    "Revenue, one price": ("revenue", make_sparse_sampler(lambda rng, count: np.ones(count))),
    **{
        f"Revenue, {name}": ("revenue", make_sparse_sampler(values))
        for name, values in VALUES.items()
    },
    "Revenue, Hillstrom spend": (
        "revenue",
        make_sparse_sampler(make_resampler("hillstrom.csv", "spend", nonzero=True), 0.009),
    ),
    "Revenue, shop orders": (
        "revenue",
        make_sparse_sampler(make_resampler("shop_orders.csv", "revenue", nonzero=True), 0.03),
    ),
    **{f"Mean, {name}": ("mean", make_dense_sampler(values)) for name, values in VALUES.items()},
    "Mean, either sign": ("mean", draw_profit),
    "Mean, Cookie Cats rounds": ("mean", make_dense_sampler(ROUNDS)),
    "Mean, with a covariate": ("mean", draw_spend_with_covariate),
    "Count, negative binomial": (
        "count",
        make_count_sampler(lambda rng, user_count: rng.gamma(0.5, 4, user_count)),
    ),
    "Ratio, returning visitors": ("ratio", draw_returning_visitors),
    "Ratio, revenue per order": ("ratio", draw_revenue_per_order),
}


def draw_sums(case, user_count, scale, is_dispersed, run_count, rng):
    """Return each run's non-zero count, total, squares and sign, then the second column's sums."""

    def compute_sums(values, other):
        values = values.astype(float)
        sums = [np.count_nonzero(values), values.sum(), values @ values, values.min(initial=0) < 0]
        return sums if other is None else [*sums, other.sum(), other @ values, other @ other]

    sampler = CASES[case][1]
    return np.array(
        [compute_sums(*sampler(rng, user_count, scale, is_dispersed)) for _ in range(run_count)]
    )


@cache
def draw_blocks(case, scale, is_dispersed):
    rng = np.random.default_rng([int(scale > 1), is_dispersed])
    return draw_sums(case, BLOCK_SIZE, scale, is_dispersed, 25_000, rng)


def draw_variant(case, user_count, scale, is_dispersed, run_count, rng):
    """A large variant is assembled from blocks, which are drawn once for 50 million users."""
    if user_count < 10 * BLOCK_SIZE:
        return draw_sums(case, user_count, scale, is_dispersed, run_count, rng)
    blocks = draw_blocks(case, scale, is_dispersed)
    return rng.choice(blocks, (run_count, user_count // BLOCK_SIZE)).sum(1)


def measure_coverage(case, user_count, split, is_dispersed, run_count=10_000):
    """Return the coverage, and the mean count of non-zero values in the variant that has fewer."""
    kind, rng = CASES[case][0], np.random.default_rng([user_count, is_dispersed, len(case)])
    sizes = [round(user_count * share) for share in SPLITS[split]]
    control = draw_variant(case, sizes[0], 1, False, run_count, rng)
    treatment = draw_variant(case, sizes[1], 1 + LIFT, is_dispersed, run_count, rng)
    nonzero_count, total, squares, has_negative, *other = np.transpose([control, treatment])
    unit_count, covariates = np.broadcast_to(sizes, total.shape).astype(float), None
    if other:
        mean = other[0] / unit_count
        with_metric, with_itself = other[1] - mean * total, other[2] - mean * other[0]
        covariates = CovariateMoments(
            ("x",), mean[..., None], with_metric[..., None], with_itself[..., None, None]
        )
    deviations = (squares - total**2 / nonzero_count.clip(1)).clip(0)
    moments = Moments(
        unit_count,
        nonzero_count,
        total,
        None if kind == "conversion" else deviations,
        bool(has_negative.any()),
    )
    spec = bl.Metric("metric", kind, per="x" if kind == "ratio" else None)
    low, high = (
        fit_metric(MetricAggregates(moments, covariates=covariates), spec, "AB").lifts[1].hdi()
    )
    return ((low < LIFT) & (high > LIFT)).sum() / np.isfinite(low).sum(), nonzero_count.mean(
        0
    ).min()


def is_on_target(coverage, nonzero_count):
    return 0.93 <= round(coverage, 3) <= 0.97 if nonzero_count >= 100 else coverage >= 0.9


def tabulate_coverage():
    columns = list(product(SIZES, SPLITS))
    yield ["Data", "Spreads", *(f"{user_count:,} {split}" for user_count, split in columns)]
    for case, (kind, _) in CASES.items():
        for is_dispersed in (False, True)[: 1 if kind == "conversion" else 2]:
            cells = []
            for user_count, split in columns:
                coverage, nonzero_count = measure_coverage(case, user_count, split, is_dispersed)
                text = (
                    f"{100 * coverage:.1f}" if nonzero_count >= 100 else f"({100 * coverage:.1f})"
                )
                cells.append(text if is_on_target(coverage, nonzero_count) else f"**{text}**")
            yield ["" if is_dispersed else case, "unequal" if is_dispersed else "equal", *cells]


TABLES = (tabulate_coverage,)
