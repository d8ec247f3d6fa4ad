"""Splits that change, effects that fade, and the lift to expect after a win."""

from dataclasses import replace

import numpy as np
from error_rates import RAMP
from simulation import (
    RUN_COUNT,
    NewVisitors,
    ReturningUsers,
    aggregate_user_days,
    build_aggregates,
    build_conversions,
    draw_fat_tailed_lifts,
    evaluate_history,
    make_normal_lifts,
    simulate_runs,
)

from bayeslift.aggregates import stack_aggregates
from bayeslift.inference import Decision, Reason

_DRIFT = 0.05
_FADING_REASONS = (Reason.FADED, Reason.EARLIER_CONVERSION)

SPLITS = {
    "A ramp from 10% to 50% on day 8": RAMP[:21],
    "A third variant from day 15": np.repeat([[1 / 2, 1 / 2, 0], [1 / 3] * 3], 14, axis=0),
    "A share that grows from 10% to 90%": np.linspace([0.9, 0.1], [0.1, 0.9], 28),
}


def measure_stratified_coverage(shares, run_count, lift=0.1, **traffic):
    """Return the coverage of the last variant's 95% HDI: within days, and from pooled totals."""
    rng, (day_count, variant_count) = np.random.default_rng(0), shares.shape
    lifts = np.broadcast_to([0] + [lift] * (variant_count - 1), (run_count, 1, variant_count))
    aggregates = NewVisitors(shares=shares, drift=_DRIFT, **traffic).simulate(rng, lifts, day_count)
    kind = NewVisitors(**traffic).kind
    history = evaluate_history(aggregates, kind, split="varying")
    metric = history.metrics[0].select_batch(np.arange(1, run_count + 1) * day_count - 1)
    intervals = [form.lifts[-1].hdi() for form in (metric, metric.related["unadjusted"])]
    return [np.mean((low < lift) & (lift < high)) for low, high in intervals]


def tabulate_changing_splits():
    yield ["Split", "Conversion", "Revenue", "Conversion, from pooled totals"]
    for name, shares in SPLITS.items():
        stratified, pooled = measure_stratified_coverage(shares, 10_000)
        revenue, _ = measure_stratified_coverage(
            shares, 4_000, draw_orders=lambda rng, count: rng.lognormal(0, 1, count)
        )
        yield [name, f"{stratified:.1%}", f"{revenue:.1%}", f"{pooled:.1%}"]


def measure_bandit_regret(run_count, day_count=60, variant_count=10, seed=0):
    """Return the mean conversions forgone by following `recommend_split`, and by an equal split."""
    rng = np.random.default_rng(seed)
    effects = 1 + make_normal_lifts(0.1)(rng, (run_count, 1, variant_count))
    baselines = 0.05 * np.exp(rng.normal(0, _DRIFT, (run_count, day_count, 1)).cumsum(1))
    rates = baselines * effects
    visitors, conversions = np.zeros((2, run_count, day_count, variant_count), dtype=int)
    shares = np.full((run_count, variant_count), 1 / variant_count)
    for day in range(day_count):
        visitors[:, day] = rng.multinomial(10_000, shares)
        conversions[:, day] = rng.binomial(visitors[:, day], rates[:, day])
        metric = build_conversions(visitors[:, : day + 1], conversions[:, : day + 1])
        history = evaluate_history(build_aggregates(metric), split="varying")
        today = history.select_batch(np.arange(1, run_count + 1) * (day + 1) - 1)
        shares = np.column_stack(
            list(replace(today, checks=(), parent=None).recommend_split().values())
        )
    regrets = rates.max(-1, keepdims=True) - rates
    return (visitors * regrets).sum() / run_count, 10_000 * regrets.mean(-1).sum() / run_count


def tabulate_bandit():
    following, equal = measure_bandit_regret(400)
    yield ["Conversions forgone by an equal split", "By following the recommendation", "Ratio"]
    yield [f"{equal:,.0f}", f"{following:,.0f}", f"{equal / following:.1f}"]


CONSTANT_EFFECTS = {
    "2%": (NewVisitors(), 0.02),
    "5%": (NewVisitors(), 0.05),
    "10%": (NewVisitors(), 0.1),
    "20%": (NewVisitors(), 0.2),
    "10%, noise 10%": (NewVisitors(noise=0.1), 0.1),
    "10%, noise 30%": (NewVisitors(noise=0.3), 0.1),
    "20%, returning users, a count": (ReturningUsers(), 0.2),
    "50%, returning users, a conversion": (ReturningUsers("conversion", rate=0.01), 0.5),
}


def measure_fading_alarms(traffic, lift, run_count):
    """Return the fraction of tests that are called faded on any of 60 days."""
    runs = simulate_runs(traffic, lift, run_count)
    return np.isin(runs.daily.reason, _FADING_REASONS).any(1).mean()


def tabulate_fading_alarms():
    yield ["Constant lift", "Ever called faded"]
    for name, (traffic, lift) in CONSTANT_EFFECTS.items():
        run_count = RUN_COUNT // (5 if isinstance(traffic, ReturningUsers) else 1)
        yield [name, f"{measure_fading_alarms(traffic, lift, run_count):.1%}"]


def simulate_delayed_conversions(rng, rates, mean_delays, day_count, user_count=10_000):
    """Return one run in which users enrol evenly, and convert after an exponential delay."""
    shape = (2, user_count)
    exposure_times = rng.uniform(0, day_count, shape)
    conversion_times = exposure_times + rng.exponential(np.reshape(mean_delays, (2, 1)), shape)
    converts = rng.random(shape) < np.reshape(rates, (2, 1))
    days = np.arange(day_count)[:, None, None]
    events = converts & (conversion_times.astype(int) == days)
    return aggregate_user_days(
        events.astype(np.int8), days - exposure_times.astype(int), "conversion"
    )


def measure_delayed_shipping(rates, mean_delays, day_count, run_count):
    """Return the fraction of tests that ship on day `day_count`."""
    rng = np.random.default_rng(0)
    runs = [
        simulate_delayed_conversions(rng, rates, mean_delays, day_count) for _ in range(run_count)
    ]
    history = evaluate_history(build_aggregates(stack_aggregates(runs), days_are_cohorts=False))
    return np.mean(history.outcome.decision[:, -1] == Decision.SHIP)


def measure_novelty_shipping(run_count, *, by_age):
    """Return the fraction of tests that ship on each of 28 days, when an early gain vanishes."""
    if by_age:
        traffic = ReturningUsers(user_count=5_000, lift_by_age=lambda ages: np.exp(-ages / 2))
        runs = simulate_runs(traffic, 0.4, run_count, 28)
    else:
        decay = np.arange(28) < 7
        runs = simulate_runs(NewVisitors(daily_count=8_000), 0.2, run_count, 28, decay=decay)
    return (runs.daily.decision == Decision.SHIP).mean(0)


def tabulate_fading_effects():
    days = (7, 14, 21, 28)
    yield ["Effect", *(f"Ships on day {day}" for day in days)]
    for name, by_age in (
        ("+20% in the first week, and then none", False),
        ("+40% on a user's first day, halving every 1.4 days", True),
    ):
        rates = measure_novelty_shipping(500, by_age=by_age)
        yield [name, *(f"{rates[day - 1]:.0%}" for day in days)]
    for name, rates, delays in (
        ("No more conversions, but after 1 day in place of 8", (0.1, 0.1), (8, 1)),
        ("No more conversions, but after 2 days in place of 4", (0.1, 0.1), (4, 2)),
        ("50% more conversions, and after 1 day in place of 8", (0.1, 0.15), (8, 1)),
        ("50% more conversions, with the same delay of 8 days", (0.1, 0.15), (8, 8)),
    ):
        yield [name, *(f"{measure_delayed_shipping(rates, delays, day, 200):.0%}" for day in days)]


def draw_mostly_null_lifts(rng, shape):
    return make_normal_lifts(0.08)(rng, shape) * (rng.random(shape) < 0.3)


LIFT_DISTRIBUTIONS = {
    "2% x t(3)": draw_fat_tailed_lifts,
    "Normal, sd 5%": make_normal_lifts(0.05),
    "70% none, else sd 8%": draw_mostly_null_lifts,
    "Normal, sd 20%": make_normal_lifts(0.2),
}


def measure_exaggeration(lifts, daily_count, run_count):
    """Return the mean measured lift and the mean expected lift at the first win, over the truth."""

    def record_lifts(history):
        values = history.metrics[0].value
        return np.stack([values[..., 1] / values[..., 0] - 1, history.expected_lift], -1)

    runs = simulate_runs(
        NewVisitors(daily_count=daily_count), lifts, run_count, record=record_lifts
    )
    at_win = runs.select_stop_day(runs.extras)[runs.is_shipped]
    return at_win.mean(0) / runs.lifts[runs.is_shipped, 1].mean()


def tabulate_expected_lift():
    yield [
        "True lifts",
        "Measured, 2,000 a day",
        "`expected_lift`",
        "Measured, 20,000 a day",
        "`expected_lift`",
    ]
    for name, lifts in LIFT_DISTRIBUTIONS.items():
        ratios = [measure_exaggeration(lifts, count, RUN_COUNT) for count in (2_000, 20_000)]
        yield [name, *(f"{ratio:.2f}" for ratio in np.ravel(ratios))]


TABLES = (
    tabulate_changing_splits,
    tabulate_bandit,
    tabulate_fading_alarms,
    tabulate_fading_effects,
    tabulate_expected_lift,
)
