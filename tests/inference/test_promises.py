"""The verdict's promises, by seeded simulation. docs/calibration.md has the larger runs.

A rate is compared with its promise through an exact binomial test, since several true rates are
within simulation error of 5%. With 2,000 runs that rejects any rate above 6%.
"""

import changing_effects
import error_rates
import event_metrics
import learned_priors
import numpy as np
import pytest
import simulation
import subgroups
from scipy import stats
from simulation import NewVisitors, simulate_runs

import bayeslift as bl


def assert_rate_at_most(rate, run_count, promise):
    assert stats.binom.sf(round(rate * run_count) - 1, run_count, promise) > 0.025, rate


@pytest.mark.parametrize("name", error_rates.NULL_SETTINGS)
def test_false_winner_and_false_alarm_rates(name, request):
    if "shop" in name:
        request.getfixturevalue("shared_directory")
    traffic, lifts, options = error_rates.NULL_SETTINGS[name]
    cost = traffic.variant_count * options.get("day_count", 60) * (3 if traffic.draw_orders else 1)
    run_count = max(240_000 // cost, 400)
    runs = simulate_runs(traffic, lifts, run_count, **options)
    assert_rate_at_most(runs.false_winner_rate, run_count, 0.05)
    assert_rate_at_most(runs.invalid_rate, run_count, 0.01)


def test_simulation_detects_a_rule_that_breaks_the_promise():
    assert simulate_runs(NewVisitors(), 0, 500, rule=bl.ZTestRule()).false_winner_rate > 0.15


@pytest.mark.parametrize("noise", [0.1, 0.3])
@pytest.mark.parametrize("name", error_rates.NOISY_SETTINGS)
def test_false_winner_rate_with_daily_noise(name, noise):
    traffic, options = error_rates.NOISY_SETTINGS[name](noise)
    run_count = 300 if isinstance(traffic, simulation.ReturningUsers) else 1_500
    runs = simulate_runs(traffic, 0, run_count, **options)
    assert_rate_at_most(runs.false_winner_rate, run_count, 0.05)


def test_running_totals_allow_for_returning_users():
    """The hardest case: a day's noise is about as large as the variance that persists."""
    traffic = simulation.ReturningUsers(is_cumulative=True, noise=0.2)
    assert simulate_runs(traffic, 0, 800).false_winner_rate <= 0.04


@pytest.mark.parametrize("name", event_metrics.NOISY_METRICS)
def test_percentiles_and_times_allow_for_daily_noise(name):
    """Under the variance between users alone, up to a quarter of these tests have a winner."""
    assert_rate_at_most(event_metrics.measure_false_winner_rate(name, 0.2, runs=100), 100, 0.05)


def test_default_rule_power():
    large = simulate_runs(NewVisitors(), 0.1, 1_000)
    assert large.is_shipped.mean() >= 0.99
    assert large.stop_days.mean() <= 21
    assert_rate_at_most(1 - simulate_runs(NewVisitors(), 0.05, 4_000).is_shipped.mean(), 4_000, 0.4)
    assert (
        simulate_runs(NewVisitors(), 0.05, 3_000, planned_visitors=240_000).is_shipped.mean() > 0.7
    )


def test_intervals_of_healthy_tests_are_rarely_and_mildly_widened():
    def record_factors(history):
        return history.evidence[0].series.daily.interval_variance_factor[..., 0]

    factors = simulate_runs(NewVisitors(), 0.05, 2_000, record=record_factors).extras
    assert (factors > 1).mean() < 0.01
    assert (factors[:, :6] > 1).any(1).mean() < 0.001
    assert np.quantile(factors.max(1), 0.999) < 3**2


@pytest.mark.parametrize("option", ["non_inferiority", "min_lift"])
def test_error_rate_at_the_margin(option):
    assert 0.01 < error_rates.measure_margin_error(option, 2_500) <= 0.05


def test_guardrail_error_rates():
    assert error_rates.measure_guardrail_rates(0.05, 400)[0] <= 0.05
    assert error_rates.measure_guardrail_rates(0, 100) == (1, 0)


@pytest.mark.parametrize("cluster_count", [8, 40, 400])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_false_winner_rate_with_clusters(cluster_count, noise):
    assert subgroups.measure_cluster_winners(cluster_count, 300, 10, noise=noise) <= 0.05


def test_power_with_clusters():
    assert subgroups.measure_cluster_winners(400, 200, lift=0.2) >= 0.8


@pytest.mark.parametrize("name", changing_effects.SPLITS)
def test_coverage_with_a_changing_split(name):
    stratified, pooled = changing_effects.measure_stratified_coverage(
        changing_effects.SPLITS[name], 2_000
    )
    assert 0.93 <= stratified <= 0.97
    assert pooled < 0.8


def test_recommended_split_forgoes_fewer_conversions():
    following, equal = changing_effects.measure_bandit_regret(30)
    assert equal / following >= 4


@pytest.mark.parametrize("name", changing_effects.CONSTANT_EFFECTS)
def test_constant_lift_is_rarely_called_faded(name):
    run_count = 200 if "returning" in name else 1_000
    rate = changing_effects.measure_fading_alarms(
        *changing_effects.CONSTANT_EFFECTS[name], run_count
    )
    assert rate <= 0.05


@pytest.mark.parametrize("name", changing_effects.LIFT_DISTRIBUTIONS)
def test_expected_lift_at_the_first_win(name):
    lifts = changing_effects.LIFT_DISTRIBUTIONS[name]
    measured, expected = changing_effects.measure_exaggeration(lifts, 2_000, 2_000)
    assert 0.85 <= expected <= 1.35
    assert measured > 1


@pytest.mark.parametrize("deviation", [0.005, 0.02, 0.05])
@pytest.mark.parametrize(("variant_count", "daily_count"), [(2, 2_000), (3, 4_000), (10, 30_000)])
def test_loss_of_safe_choices(variant_count, daily_count, deviation):
    """The traffic grows with the variants, so that enough tests end as safe to measure a loss."""
    lifts = simulation.make_normal_lifts(deviation)
    run_count = 4_000 // variant_count
    loss, fraction = error_rates.measure_safe_loss(variant_count, lifts, run_count, 60, daily_count)
    assert fraction * run_count >= 30
    assert loss <= 0.0025


def test_stopping_at_safe_is_sooner_and_loses_less_than_a_z_test():
    runs, z_test_loss = error_rates.compare_safe_with_z_test(4_000)
    assert runs.stop_days.mean() <= 30
    assert runs.losses.mean() <= z_test_loss / 2


def test_learned_prior_saves_traffic():
    # The loss of fat-tailed lifts is noisy, so it takes many runs to tell 1.6 from 1.5.
    results = [learned_priors.measure_traffic_saved(seed) for seed in range(3)]
    assert np.mean([fixed_days / days for days, _, fixed_days in results]) >= 1.5
    assert max(loss for _, loss, _ in results) < 0.0025


def test_range_of_further_days_holds_about_half_of_the_tests():
    sooner, within, later = error_rates.measure_outlook(300)
    assert 0.4 < within < 0.75
    assert max(sooner, later) < 0.35
