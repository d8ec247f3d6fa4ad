"""Simulated tables that need no clarification, with the further columns that exports have."""

import uuid
from datetime import datetime

import numpy as np
import polars as pl

START = np.datetime64(datetime(2026, 3, 2), "us")
VARIANTS = [
    ["control", "treatment"],
    ["A", "B"],
    ["A", "B", "C", "D"],
    ["Control", "Variant 1", "Variant 2"],
    [0, 1],
]


def choose_skewed(rng, values, size):
    weights = 1 / np.arange(1, len(values) + 1)
    return rng.choice(values, size, p=weights / weights.sum())


def make_times(rng, size, first_day, last_day):
    seconds = rng.integers(first_day * 86_400, last_day * 86_400, size)
    return START + seconds * np.timedelta64(1, "s")


def make_ids(rng, size):
    match rng.integers(4):
        case 0:
            return np.arange(size)
        case 1:
            return rng.choice(10**9, size, replace=False)
        case 2:
            return np.array([str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(size)])
    return np.array([f"user{index}@example.com" for index in range(size)])


def make_attributes(rng, arms, converted):
    """Return a random selection of columns that describe users, before and after exposure."""
    size = len(arms)
    is_treated = arms != arms[0]
    columns = {
        "country": choose_skewed(rng, ["USA", "GBR", "DEU", "NOR", "BRA", "IND"], size),
        "region": choose_skewed(rng, ["NA", "EMEA", "APAC"], size),
        "city": choose_skewed(rng, [f"city {index}" for index in range(800)], size),
        "zip": rng.integers(10_000, 99_999, size),
        "client": choose_skewed(rng, [f"browser {index}" for index in range(14)], size),
        "app_version": choose_skewed(rng, ["4.1.0", "4.2.1", "5.0.0"], size),
        "campaign_id": choose_skewed(rng, np.arange(100, 130), size),
        "age": rng.integers(18, 80, size),
        "is_member": rng.random(size) < 0.3,
        "currency": np.full(size, "EUR"),
        "experiment_id": np.full(size, "exp-42"),
        "landing_page": np.char.add("page_", arms.astype(str)),
        "pages_seen": rng.poisson(np.where(is_treated, 5.5, 5)),
        "seconds_on_site": rng.lognormal(4 + 0.1 * is_treated, 1).astype(int),
        "prior_spend": (rng.random(size) < 0.3) * rng.lognormal(4, 1, size).round(2),
        "score": rng.random(size),
        "registered": make_times(rng, size, -900, 0).astype("datetime64[D]"),
        "birthday": make_times(rng, size, -25_000, -7_000).astype("datetime64[D]"),
        "last_seen": make_times(rng, size, 14, 20),
        "coupon": [f"C{rng.integers(20)}" if bought else None for bought in converted],
        "banner": [f"b{rng.integers(3)}" if treated else None for treated in is_treated],
        "comment": [None] * size,
    }
    return {
        str(name): columns[name]
        for name in rng.choice(list(columns), rng.integers(2, 9), replace=False)
    }


def make_clean_table(seed):
    """Return a table, the options that analyse it, and each variant's expected observed value."""
    rng = np.random.default_rng(seed)
    size, variants = int(np.exp(rng.uniform(np.log(200), np.log(8_000)))), VARIANTS[seed % 5]
    arms = rng.choice(variants, size)
    converted = rng.random(size) < rng.uniform(0.05, 0.4) * (1 + 0.1 * (arms != variants[0]))
    users = pl.DataFrame(
        {
            "user_id": make_ids(rng, size),
            "group": arms,
            "exposed_at": make_times(rng, size, 0, 14),
            "converted": converted.astype(int),
            "revenue": converted * rng.lognormal(3, 1, size).round(2),
            **make_attributes(rng, arms, converted),
        }
    )
    metric = str(rng.choice(["converted", "revenue"]))
    options = {"variant": "group", "metrics": metric, "time": rng.choice([None, "exposed_at"])}
    expected = dict(users.group_by(pl.col("group").cast(str)).agg(pl.col(metric).mean()).rows())
    table = users
    match seed // 5 % 4:
        case 1:  # several sessions for each user, of which the first has the outcome
            returns = users.sample(fraction=2, with_replacement=True, seed=seed)
            delays = pl.Series(rng.integers(1, 5 * 86_400, len(returns)))
            later = pl.col("exposed_at") + pl.duration(seconds=delays)
            table = pl.concat(
                [users, returns.with_columns(exposed_at=later, converted=0, revenue=0.0)],
                how="vertical_relaxed",
            )
            table, options["unit"] = table.with_row_index("session_id"), "user_id"
        case 2:  # exposures and orders
            orders = users.filter(converted=1).select(
                "user_id", "converted", "revenue", created_at="exposed_at"
            )
            table, options["unit"] = users.drop("converted", "revenue"), "user_id"
            options["events"] = orders.with_row_index("order_id", 7_000).with_columns(
                status=pl.lit("paid")
            )
        case 3:  # daily totals, perhaps by a label
            labels = [name for name in ("region", "is_member", "currency") if name in users.columns]
            table = users.group_by(pl.col("exposed_at").dt.date(), "group", *labels).agg(
                pl.col("converted", "revenue").sum(), visitors=pl.len()
            )
            options["visitors"] = "visitors"
            if metric == "revenue":
                options["metrics"] = {"column": "revenue", "buyers": "converted"}
    return table.sort("group" if seed % 3 else "exposed_at"), options, expected
