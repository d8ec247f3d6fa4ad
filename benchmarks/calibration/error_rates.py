"""False winners, power, margins and the status "safe", under daily looks."""

import numpy as np
import real_data
from simulation import (
    RUN_COUNT,
    NewVisitors,
    ReturningUsers,
    build_aggregates,
    build_conversions,
    draw_fat_tailed_lifts,
    evaluate_history,
    make_equal_variants,
    make_normal_lifts,
    simulate_runs,
)

import bayeslift as bl
from bayeslift.inference import Decision, Reason, Status, Verdict


def draw_lognormal_orders(rng, count):
    return rng.lognormal(0, 1.5, count)


def draw_shop_orders(rng, count):
    return rng.choice(real_data.read_column("shop_orders.csv", "revenue"), count)


_PLAN = {"planned_visitors": 240_000}
_YEAR = {"day_count": 365}
_WEEKLY_TRAFFIC = np.resize([2_400] * 5 + [1_000] * 2, 60)
_CAMPAIGN_TRAFFIC = np.rint(200 + 20_000 * 0.6 ** np.arange(60)).astype(int)
RAMP = np.repeat([[0.9, 0.1], [0.5, 0.5]], [7, 53], axis=0)

# Each is the traffic, the true lifts and the options of `simulate_runs`.
NULL_SETTINGS = {
    "2 identical variants": (NewVisitors(), 0, {}),
    "3 identical variants": (make_equal_variants(3), 0, {}),
    "10 identical variants": (make_equal_variants(10), 0, {}),
    "2 identical, and a third 30% worse": (make_equal_variants(3), [0, -0.3], {}),
    "Baseline 0.1%": (NewVisitors(rate=0.001), 0, {}),
    "Baseline 50%": (NewVisitors(rate=0.5), 0, {}),
    "30 visitors a variant a day": (NewVisitors(daily_count=30), 0, {}),
    "Split 90/10": (NewVisitors(shares=(0.9, 0.1)), 0, {}),
    "A ramp from 10% to 50%, drifting baseline": (NewVisitors(shares=RAMP, drift=0.05), 0, {}),
    "365 looks": (NewVisitors(), 0, _YEAR),
    "365 looks, from day 1": (NewVisitors(), 0, _YEAR | {"min_days": 1}),
    "Planned for day 14": (NewVisitors(), 0, {"planned_visitors": 56_000}),
    "Planned for day 60": (NewVisitors(), 0, _PLAN),
    "Planned for day 300, 365 looks": (NewVisitors(), 0, _YEAR | {"planned_visitors": 1_200_000}),
    "Revenue, lognormal orders (sigma 1.5)": (
        NewVisitors(draw_orders=draw_lognormal_orders),
        0,
        {},
    ),
    "Revenue, a shop's orders resampled": (NewVisitors(draw_orders=draw_shop_orders), 0, {}),
}
NOISE_LEVELS = (0, 0.1, 0.2, 0.3)
# Each takes the level of daily noise, and returns the traffic and the options.
NOISY_SETTINGS = {
    "Standard": lambda noise: (NewVisitors(noise=noise), {}),
    "Planned for day 60": lambda noise: (NewVisitors(noise=noise), _PLAN),
    "30 visitors a variant a day": lambda noise: (NewVisitors(daily_count=30, noise=noise), {}),
    "200,000 visitors a variant a day": lambda noise: (
        NewVisitors(daily_count=200_000, noise=noise),
        {},
    ),
    "Quiet weekends": lambda noise: (NewVisitors(daily_count=_WEEKLY_TRAFFIC, noise=noise), {}),
    "A campaign: half of the traffic in two days": lambda noise: (
        NewVisitors(daily_count=_CAMPAIGN_TRAFFIC, noise=noise),
        {},
    ),
    "Running totals": lambda noise: (NewVisitors(is_cumulative=True, noise=noise), {}),
    "Running totals of returning users": lambda noise: (
        ReturningUsers(is_cumulative=True, noise=noise),
        {},
    ),
    "Returning users, a count": lambda noise: (ReturningUsers(noise=noise), {}),
    "Returning users, a conversion": lambda noise: (
        ReturningUsers("conversion", rate=0.01, noise=noise),
        {},
    ),
}


def tabulate_false_winners():
    yield ["Setting", "False winners", "Ever `invalid`"]
    for name, (traffic, lifts, options) in NULL_SETTINGS.items():
        is_costly = traffic.draw_orders or "day_count" in options
        runs = simulate_runs(traffic, lifts, RUN_COUNT // (2 if is_costly else 1), **options)
        yield [name, f"{runs.false_winner_rate:.1%}", f"{runs.invalid_rate:.2%}"]
    for rule in (bl.HDIRule(), bl.ZTestRule()):
        runs = simulate_runs(NewVisitors(), 0, RUN_COUNT // 5, rule=rule, min_days=1)
        yield [f"For comparison: {rule.title}", f"{runs.false_winner_rate:.0%}", ""]


def tabulate_noise():
    yield ["Setting", *(f"Noise {noise:.0%}" for noise in NOISE_LEVELS)]
    for name, build_setting in NOISY_SETTINGS.items():
        cells = []
        for traffic, options in map(build_setting, NOISE_LEVELS):
            run_count = RUN_COUNT // (5 if isinstance(traffic, ReturningUsers) else 1)
            rate = simulate_runs(traffic, 0, run_count, **options).false_winner_rate
            cells.append(f"**{rate:.1%}**" if rate > 0.05 else f"{rate:.1%}")
        yield [name, *cells]


def tabulate_incident_alarms():
    yield ["Identical variants", *(f"Noise {noise:.0%}" for noise in NOISE_LEVELS)]
    for daily_count in (2_000, 200_000):
        all_runs = [
            simulate_runs(NewVisitors(daily_count=daily_count, noise=noise), 0)
            for noise in NOISE_LEVELS
        ]
        severe = [np.mean(runs.final.reason == Reason.SEVERE_HARM) for runs in all_runs]
        yield [f"Stopped for severe harm, {daily_count:,} a day", *(f"{r:.2%}" for r in severe)]
        yield [
            f"Ever `invalid`, {daily_count:,} a day",
            *(f"{r.invalid_rate:.2%}" for r in all_runs),
        ]


def tabulate_power():
    yield [
        "True lift",
        "Found by day 60",
        "Mean days",
        "Found if planned for day 60",
        "Found in a campaign",
    ]
    for lift in (0.02, 0.05, 0.1, 0.2):
        runs, planned = (simulate_runs(NewVisitors(), lift, **plan) for plan in ({}, _PLAN))
        campaign = simulate_runs(NewVisitors(daily_count=_CAMPAIGN_TRAFFIC), lift)
        yield [
            f"{lift:.0%}",
            f"{runs.is_shipped.mean():.1%}",
            f"{runs.stop_days.mean():.1f}",
            f"{planned.is_shipped.mean():.1%}",
            f"{campaign.is_shipped.mean():.1%}",
        ]


def measure_margin_error(option, run_count=RUN_COUNT // 2, noise=0.0, daily_count=2_000, **options):
    """Return the rate of the wrong decision when the true lift is exactly at a margin of 5%."""
    lift, wrong = {
        "non_inferiority": (-0.05, Decision.SHIP),
        "min_lift": (0.05, Decision.KEEP_CONTROL),
    }[option]
    traffic = NewVisitors(noise=noise, daily_count=daily_count)
    runs = simulate_runs(traffic, lift, run_count, **{option: "5%"}, **options)
    return np.mean(runs.final.decision == wrong)


def measure_guardrail_rates(harm, run_count, seed=0):
    """Return the rates of shipping and of blocking a 20% gain whose guardrail tolerates 5%."""
    rng = np.random.default_rng(seed)
    visitors = rng.multinomial(8_000, [0.5, 0.5], (run_count, 60))
    metrics = [
        build_conversions(visitors, rng.binomial(visitors, rates))
        for rates in ([0.05, 0.06], [0.3, 0.3 * (1 - harm)])
    ]
    specs = (bl.Metric("first", "conversion"), bl.Metric("second", "conversion", guardrail="5%"))
    decisions = evaluate_history(build_aggregates(*metrics), metrics=specs).outcome.decision
    first = decisions[np.arange(run_count), (decisions != Decision.KEEP_RUNNING).argmax(1)]
    return np.mean(first == Decision.SHIP), np.mean(first == Decision.KEEP_CONTROL)


def tabulate_margins():
    yield [
        "Setting",
        "Ships a harm of 5%, `--non-inferiority 5%`",
        "Stops a gain of 5%, `--min-lift 5%`",
    ]
    for name, options in {
        "Standard": {},
        "Noise 10%": {"noise": 0.1},
        "Noise 30%": {"noise": 0.3},
        "30 visitors a variant a day": {"daily_count": 30},
        "365 looks": _YEAR | {"run_count": 1_500},
    }.items():
        rates = [
            measure_margin_error(option, **options) for option in ("non_inferiority", "min_lift")
        ]
        yield [name, *(f"**{rate:.1%}**" if rate > 0.05 else f"{rate:.1%}" for rate in rates)]


def tabulate_guardrails():
    yield ["True harm", "Shipped", "Blocked"]
    for harm in (0, 0.025, 0.05, 0.075):
        yield [f"{harm:.1%}", *(f"{rate:.1%}" for rate in measure_guardrail_rates(harm, 1_000))]


def measure_safe_loss(variant_count, lifts, run_count, day_count, daily_count=2_000):
    """Return the mean loss of the tests that end as safe, and the fraction that do."""
    traffic = make_equal_variants(variant_count, daily_count=daily_count)
    runs = simulate_runs(traffic, lifts, run_count, day_count, max_loss="0.25%")
    is_safe = runs.final.status == Status.SAFE
    return runs.losses[is_safe].mean() if is_safe.any() else np.nan, is_safe.mean()


def tabulate_safe():
    yield ["True lifts", "2 variants", "3 variants", "10 variants, 30,000 a day"]
    samplers = {f"sd {sd * 100:g}%": make_normal_lifts(sd) for sd in (0.005, 0.02, 0.05)}
    samplers["2% x t(3)"] = draw_fat_tailed_lifts
    samplers["centred on -1%, sd 1%"] = make_normal_lifts(0.01, -0.01)
    for name, lifts in samplers.items():
        cells = [
            measure_safe_loss(count, lifts, 4_000 // count, 120, daily_count)
            for count, daily_count in ((2, 2_000), (3, 2_000), (10, 30_000))
        ]
        yield [name, *(f"{loss:.3%} ({fraction:.0%})" for loss, fraction in cells)]


def compare_safe_with_z_test(run_count=2 * RUN_COUNT):
    """Return the runs that stop at safe, and the loss of shipping only what one z-test finds."""
    runs = simulate_runs(NewVisitors(), draw_fat_tailed_lifts, run_count, max_loss="0.25%")
    tested = simulate_runs(
        NewVisitors(daily_count=120_000),
        draw_fat_tailed_lifts,
        run_count,
        1,
        rule=bl.ZTestRule(),
        min_days=1,
    )
    lifts = tested.lifts[:, 1]
    return runs, (lifts.clip(0) - lifts * tested.is_shipped).mean()


def tabulate_safe_speed():
    runs, z_test_loss = compare_safe_with_z_test()
    yield ["Policy", "Mean days", "Loss"]
    yield [
        "Stop at `safe` or a winner; at day 60, take the leader",
        f"{runs.stop_days.mean():.1f}",
        f"{runs.losses.mean():.3%}",
    ]
    yield ["One z-test at day 60; ship only a significant gain", "60", f"{z_test_loss:.3%}"]


def measure_outlook(run_count=1_000, day=14, day_count=730):
    """Return how often a test ends before, within and after the range given on `day`."""
    rng = np.random.default_rng(0)
    lifts = np.insert(make_normal_lifts(0.1)(rng, (run_count, 1, 1)), 0, 0, axis=2)
    history = evaluate_history(NewVisitors().simulate(rng, lifts, day_count))
    is_won = history.outcome.status == Status.WINNER
    is_waiting = history.outcome.reason[:, day - 1] == Reason.INSUFFICIENT_EVIDENCE
    indices = np.flatnonzero(~is_won[:, :day].any(1) & is_waiting)
    ranges = Verdict(history.select_batch(indices * day_count + day - 1)).more_days
    has_range = np.array([days is not None for days in ranges])
    is_won, (low, high) = is_won[indices[has_range]], np.array(ranges[has_range].tolist()).T
    required = np.where(is_won.any(1), is_won.argmax(1) + 1 - day, np.inf)
    is_late = (required > high) & (np.isfinite(required) | (high < day_count - day))
    return (required < low).mean(), 1 - (required < low).mean() - is_late.mean(), is_late.mean()


def tabulate_outlook():
    yield ["Sooner", "Within the range", "Later"]
    yield [f"{fraction:.0%}" for fraction in measure_outlook()]


TABLES = (
    tabulate_false_winners,
    tabulate_noise,
    tabulate_incident_alarms,
    tabulate_power,
    tabulate_margins,
    tabulate_guardrails,
    tabulate_safe,
    tabulate_safe_speed,
    tabulate_outlook,
)
