"""Whether a plan for returning visitors keeps its promise.

A simulated population supplies four weeks of past visits. The plan's duration is then run as real
experiments on new visits, through the query and the rule. The share that ship is its true power.
"""

import numpy as np
import polars as pl

import bayeslift as bl
from bayeslift.aggregates import stack_aggregates
from bayeslift.api.loading import load_experiments
from bayeslift.inference import Decision, evaluate_experiment
from bayeslift.spec.job import build_specs

PAST_DAYS = 28
RUNS_PER_TABLE = 50
TABLE_OPTIONS = {"unit": "user", "time": "day", "duplicates": "keep"}
CASES = [("converted", 0.24), ("converted", 0.15), ("orders", 0.22), ("revenue", 0.19)]
METRICS = {"converted": "converted", "revenue": "revenue", "orders": bl.Metric("orders", agg="sum")}


def simulate_visits(rng, user_count, days, metric, lift=0.0):
    """Return a row for each visit, of users who differ in how often they visit and buy.

    `lift` is that of `metric` in variant B: of the order rate, or of the share who ever convert.
    """
    visit_counts = rng.poisson(rng.gamma(0.7, 0.1 / 0.7, user_count) * days)
    users = np.arange(user_count).repeat(visit_counts)
    is_treated = (rng.random(user_count) < 0.5)[users]
    if metric == "converted":
        can_buy = rng.random(user_count)[users] < 0.5 * (1 + lift * is_treated)
        order_rates = 0.2 * can_buy
    else:
        order_rates = 0.1 * rng.gamma(2, 0.5, user_count)[users] * (1 + lift * is_treated)
    orders = rng.poisson(order_rates)
    values = {
        "converted": orders > 0,
        "orders": orders,
        "revenue": orders * rng.lognormal(3, 0.7, len(users)),
    }
    return pl.DataFrame(
        {
            "user": users,
            "day": rng.integers(1, days + 1, len(users)),
            "variant": is_treated.astype(int),
            metric: values[metric],
        }
    )


def measure_power(metric, lift, run_count, user_count=10_000, seed=0):
    """Return the plan, and the share of real experiments that ship by its last day."""
    rng = np.random.default_rng(seed)
    past = simulate_visits(rng, user_count, PAST_DAYS, metric).drop("variant")
    plan = bl.plan(data=past, metric=METRICS[metric], lift=lift, runs=4_000, **TABLE_OPTIONS)
    options = {"metrics": METRICS[metric], "variant": "variant", "experiment": "run"}
    has_shipped = []
    for _ in range(run_count // RUNS_PER_TABLE):
        table = pl.concat(
            simulate_visits(rng, user_count, plan.days, metric, lift).with_columns(run=run)
            for run in range(RUNS_PER_TABLE)
        )
        loaded = load_experiments(*build_specs({"data": table, **options, **TABLE_OPTIONS}))
        batch = stack_aggregates(list(loaded.aggregates.values()))
        decisions = evaluate_experiment(loaded.spec, batch).history.outcome.decision
        has_shipped.extend((decisions == Decision.SHIP).any(1))
    return plan, np.mean(has_shipped)


def tabulate_returning_plans():
    yield ["Metric", "Lift", "Planned days", "Visitors", "Promised power", "Delivered"]
    for metric, lift in CASES:
        plan, power = measure_power(metric, lift, 1_000)
        cells = (
            f"{lift:.0%} {plan.days} {plan.visitors:,} {plan.achieved_power.value:.1%} {power:.1%}"
        )
        yield [metric, *cells.split()]


TABLES = (tabulate_returning_plans,)
