import numpy as np
import polars as pl
import pytest

import bayeslift as bl


@pytest.fixture(scope="package")
def users():
    """A simulated row for each user, whose activity drives every metric and both covariates."""
    rng, count = np.random.default_rng(0), 200_000
    variant, activity = rng.integers(0, 2, count), rng.gamma(2, 1, count)
    sessions = 1 + rng.poisson(activity)
    orders = rng.binomial(sessions, 0.15 * (1 + 0.06 * variant))
    return pl.DataFrame(
        {
            "variant": variant,
            "day": rng.integers(1, 11, count),
            "device": rng.choice(["phone", "desk", "tablet"], count),
            "sessions": sessions,
            "orders": orders,
            "bought": (orders > 0).astype(int),
            "spend": orders * rng.gamma(4, 10, count),
            "profit": 5 * activity * (1 + 0.03 * variant) + rng.normal(0, 9, count),
            "margin": rng.normal(-0.2 + 0.15 * variant, 5, count),
            "before": activity + rng.normal(0, 0.5, count),
            "visits_before": rng.poisson(3 * activity),
        }
    )


@pytest.fixture(scope="package")
def analyze_metric():
    """Returns the `Result` of one metric of a table that has the column `variant`."""

    def analyze_metric(table, metric, **options):
        return next(iter(bl.analyze(table, variant="variant", metrics=metric, **options).values()))

    return analyze_metric
