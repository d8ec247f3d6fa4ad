"""The columns of a simulated experiment's table, in each of its shapes."""

import numpy as np
from numpy.random import Generator

from bayeslift.arrays import Floats
from bayeslift.planning.construction import validate_simulation_size
from bayeslift.planning.scenario import Columns, DailyTotals, Scenario
from bayeslift.spec.planning import SimulationSpec
from bayeslift.spec.table import SECONDS_PER_DAY

EVENT_NAMES = ("exposed", "visit", "view", "cart", "purchase")

_FIRST_DAY = np.datetime64("2026-03-02")
_LOOKBACK_DAYS, _FOLLOW_UP_DAYS = 14, 3
_FUNNEL_STEP_COUNT = 3
_DAILY_VISIT_RATE = 0.1
_MEDIAN_LOAD_MS = 400


def simulate_columns(
    scenario: Scenario, lifts: Floats, spec: SimulationSpec, rng: Generator
) -> Columns:
    """Return one run, whose true `lifts` have shape (variants,).

    "variant" holds an index, or -1 for a null, and "event" an index into `EVENT_NAMES`.
    """
    simulate_shape = {
        "rows": _simulate_users,
        "daily": _simulate_daily_totals,
        "totals": _simulate_totals,
        "events": _simulate_events,
    }[spec.shape]
    return simulate_shape(scenario, lifts[None], spec.days, rng)


def _simulate_users(scenario: Scenario, lifts: Floats, days: int, rng: Generator) -> Columns:
    validate_simulation_size(scenario.daily * days, "visitors a day and days")
    day_indices, variants, values = scenario.simulate_rows(rng, lifts, days)
    return {
        "user": np.arange(1, len(values) + 1),
        "date": _FIRST_DAY + day_indices,
        "variant": variants,
        **scenario.build_row_columns(values),
    }


def _simulate_daily_totals(scenario: Scenario, lifts: Floats, days: int, rng: Generator) -> Columns:
    totals = DailyTotals(*map(np.ravel, scenario.simulate_days(rng, lifts, days)))
    dates = _FIRST_DAY + np.arange(days).repeat(len(scenario.shares))
    return {"date": dates, **_build_total_columns(scenario, totals)}


def _simulate_totals(scenario: Scenario, lifts: Floats, days: int, rng: Generator) -> Columns:
    daily_totals = scenario.simulate_days(rng, lifts, days)
    return _build_total_columns(scenario, DailyTotals(*(sums[0].sum(0) for sums in daily_totals)))


def _build_total_columns(scenario: Scenario, totals: DailyTotals) -> Columns:
    return {
        "variant": np.arange(len(totals.total)) % len(scenario.shares),
        "visitors": totals.unit_count.astype(int),
        **scenario.build_total_columns(totals),
    }


def _simulate_events(scenario: Scenario, lifts: Floats, days: int, rng: Generator) -> Columns:
    """Return a log of exposures, a funnel that ends in the scenario's outcome, and visits.

    Only the funnel's last step differs between variants. Visits start `_LOOKBACK_DAYS` before the
    first exposure, at a rate and with a load time that each vary between users.
    """
    log_days = _LOOKBACK_DAYS + days + _FOLLOW_UP_DAYS
    max_events = 1 + _FUNNEL_STEP_COUNT + _DAILY_VISIT_RATE * log_days
    validate_simulation_size(scenario.daily * days * max_events, "users and events for each")
    day_indices, variants, values = scenario.simulate_rows(rng, lifts, days)
    user_count, has_purchase = len(values), values != 0
    exposure_times = day_indices + rng.random(user_count)

    # Every variant has the same rate of each earlier step, which is at least its rate of purchase.
    rates = scenario.compute_rates(lifts)[0]
    purchase_rates = rates[variants]
    percentiles = rng.uniform(
        np.where(has_purchase, 0, purchase_rates), np.where(has_purchase, purchase_rates, 1)
    )
    step_users = [np.flatnonzero(percentiles <= rates.max() ** power) for power in (0.25, 0.6)]
    step_users.append(np.flatnonzero(has_purchase))
    # Most delays are short, and each is at least a minute, so that no two steps have the same time.
    delays = 1 / 1_440 + 0.99 * rng.random((_FUNNEL_STEP_COUNT, user_count)) ** 3
    step_times = exposure_times + delays.cumsum(0) * _FOLLOW_UP_DAYS / _FUNNEL_STEP_COUNT

    visit_counts = rng.poisson(rng.exponential(_DAILY_VISIT_RATE * log_days, user_count))
    visit_users = np.arange(user_count).repeat(visit_counts)
    visit_times = rng.random(len(visit_users)) * log_days - _LOOKBACK_DAYS
    log_speeds = rng.normal(0, 0.4, user_count)[visit_users] + rng.normal(0, 0.5, len(visit_users))

    # One element for each of EVENT_NAMES.
    users = [np.arange(user_count), visit_users, *step_users]
    times = [exposure_times, visit_times, *map(np.take, step_times, step_users)]
    events = np.arange(len(EVENT_NAMES)).repeat([len(indices) for indices in users])
    user_indices = np.concatenate(users)
    milliseconds = 1_000 * np.floor(np.concatenate(times) * SECONDS_PER_DAY).astype(np.int64)
    columns: Columns = {
        "time": _FIRST_DAY + milliseconds.astype("timedelta64[ms]"),
        "user": user_indices + 1,
        "event": events,
        "variant": np.where(events == EVENT_NAMES.index("exposed"), variants[user_indices], -1),
    }
    amounts = scenario.build_row_columns(values[has_purchase])
    amounts.pop("converted", None)
    properties = {name: ("purchase", column) for name, column in amounts.items()}
    properties["load_ms"] = "visit", np.rint(_MEDIAN_LOAD_MS * np.exp(log_speeds))
    for name, (event, column) in properties.items():
        columns[name] = np.full(len(events), np.nan)
        columns[name][events == EVENT_NAMES.index(event)] = column
    order = milliseconds.argsort(kind="stable")
    return {name: column[order] for name, column in columns.items()}
