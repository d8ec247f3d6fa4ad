import pickle

import numpy as np
import polars as pl
import pytest

import bayeslift as bl
from bayeslift.aggregates import stack_aggregates
from bayeslift.api.loading import load_experiments
from bayeslift.inference import Decision, evaluate_experiment
from bayeslift.planning import runs
from bayeslift.planning.scenario import MeanScenario, RevenueScenario
from bayeslift.planning.screening import build_screen
from bayeslift.spec.job import build_specs

BASE = {"baseline": "5%", "daily": 4_000}


@pytest.mark.parametrize(("first_look", "published"), [(20, 0.025), (1, 0.118)])
def test_loss_rule_matches_robinson(first_look, published):
    """Expected values: David Robinson, "Is Bayesian A/B Testing Immune to Peeking?"."""
    plan = bl.plan(
        baseline="0.1%",
        lift="-10%",
        daily=20_000,
        days=20,
        rule=bl.ExpectedLossRule("0.00001abs"),
        prior=bl.BetaPrior(10, 90),
        min_days=first_look,
        runs=6_000,
    )
    shipped = plan.until_safe.worse_chosen
    assert shipped.value == pytest.approx(published, abs=3 * shipped.error)


def test_z_test_size_matches_r():
    """Expected value: R's power.prop.test(p1 = 0.05, p2 = 0.055, power = 0.8) gives 31,234 each."""
    plan = bl.plan(**BASE, lift="10%", days=10, runs=100)
    assert plan.z_test_visitors == pytest.approx(2 * 31_234, rel=0.002)


def test_z_test_rule_has_textbook_power():
    """Expected values: at that size, one look has 80% power and 5% false winners."""
    options = {"baseline": "5%", "daily": 6_247, "days": 10, "min_days": 10}
    plan = bl.plan(**options, lift="10%", rule="z-test")
    assert plan.achieved_power.value == pytest.approx(0.8, abs=3 * plan.achieved_power.error)
    assert plan.false_winners.value == pytest.approx(0.05, abs=3 * plan.false_winners.error)


def test_day_search_and_lift_search_agree():
    by_days = bl.plan(**BASE, lift="8%")
    curve = by_days.until_winner.by_day["winner"]
    assert curve[by_days.days - 2] < 0.8 <= curve[by_days.days - 1] == by_days.achieved_power.value
    assert np.isfinite(by_days.until_winner.days_to_decide(0.9))
    by_lift = bl.plan(**BASE, days=by_days.days)
    assert by_lift.lift == pytest.approx(0.08, rel=0.04)
    assert (by_days.solved_for, by_lift.solved_for) == ("days", "lift")


def test_power_matches_analysis_of_independent_tables():
    """Expected values: 3,000 tables of daily totals from NumPy, through the real query and rule.

    The tolerance is about 0.03. The plan for a lift that is a tenth smaller is outside it.
    """
    rng, shape = np.random.default_rng(0), (3_000, 14, 3)
    visitors = rng.multinomial(1_500, [1 / 3] * 3, shape[:2])
    buyers = rng.binomial(visitors, 0.1 * np.array([1, 1.25, 1.05]))
    sigma, cells = np.sqrt(np.log(2)), np.arange(buyers.size).repeat(buyers.ravel())
    orders = 40 * rng.lognormal(-(sigma**2) / 2, sigma, len(cells))
    table = dict(zip(["test", "day", "variant"], np.indices(shape).reshape(3, -1), strict=True))
    table |= {"visitors": visitors.ravel(), "buyers": buyers.ravel()}
    table |= {"revenue": np.bincount(cells, orders), "squares": np.bincount(cells, orders**2)}
    options = {"experiment": "test", "variant": "variant", "visitors": "visitors", "time": "day"}
    metric = bl.Metric("revenue", buyers="buyers", squares="squares")
    loaded = load_experiments(
        *build_specs({"data": pl.DataFrame(table), "metrics": metric, "control": "0", **options})
    )
    history = evaluate_experiment(
        loaded.spec, stack_aggregates(list(loaded.aggregates.values()))
    ).history
    shipped = (history.outcome.decision == Decision.SHIP).any(1)

    def compute_z_score(lift):
        scenario = {"baseline": "10%", "daily": 1_500, "order_value": 40, "order_cv": 1}
        power = bl.plan(**scenario, lift=[lift, "5%"], variants=3, days=14).achieved_power
        return (power.value - shipped.mean()) / np.hypot(power.error, shipped.std() / 3_000**0.5)

    assert abs(compute_z_score("25%")) < 3
    assert compute_z_score("22.5%") < -3


@pytest.mark.parametrize(
    "options",
    [
        {"baseline": "5%", "daily": 2_000, "lift": "8%", "days": 90},
        {"baseline": "2%", "daily": 60, "lift": "-70%", "days": 80, "min_days": 1},
        {"baseline": "20%", "daily": 3_000, "lift": "-45%", "days": 8},
        {"baseline": "5%", "daily": 2_000, "lift": "9%", "days": 40, "planned_visitors": 50_000},
        {"baseline": "5%", "daily": 3_000, "lift": "20%,10%", "days": 20, "split": [6, 1, 1, 2]},
        {"baseline": "5%", "daily": 900, "lift": "40%", "days": 20, "order_value": 60},
        {
            "baseline": -3,
            "sd": 20,
            "daily": 200,
            "lift": "-50%",
            "days": 30,
            "lower_is_better": True,
        },
    ],
)
def test_screening_changes_no_result(options, monkeypatch):
    def compute_results():
        plan = bl.plan(**options, runs=500)
        policies = (plan.until_winner, plan.without_lift)
        return [[policy.losses, *policy.by_day.values()] for policy in policies]

    def build_permissive_screen(*arguments):
        """Every look is evaluated. The same runs drop out, so the random draws stay the same."""
        screen = build_screen(*arguments)
        return lambda metric, stage: (np.ones(metric.shape, bool), screen(metric, stage)[1])

    screened = compute_results()
    monkeypatch.setattr(runs, "build_screen", build_permissive_screen)
    np.testing.assert_equal(screened, compute_results())


@pytest.mark.parametrize(
    "scenario",
    [
        MeanScenario(daily=6, shares=(0.5, 0.5), value_mean=5, value_sd=2),
        RevenueScenario(daily=20, shares=(0.5, 0.5), rate=0.2, value_mean=5, value_sd=2),
    ],
)
def test_continued_aggregates_equal_those_of_all_days(scenario):
    """Expected values: the sums of the same days' totals, by the textbook formula."""
    lifts, rng = np.zeros((50, 2)), np.random.default_rng(0)
    last = scenario.simulate_aggregates(rng, lifts, 1).moments
    moments = scenario.continue_aggregates(rng, lifts, 4, last).moments

    rng = np.random.default_rng(0)
    stages = [scenario.simulate_days(rng, lifts, days) for days in (1, 4)]
    unit_count, count, total, squares = np.concatenate(stages, axis=2).sum(2)
    np.testing.assert_equal(moments.unit_count[:, -1], unit_count)
    np.testing.assert_allclose(moments.total[:, -1], total)
    np.testing.assert_allclose(moments.sum_squared_deviations[:, -1], squares - total**2 / count)


def test_max_loss_gives_both_policies():
    plan = bl.plan(**BASE, lift="3%", days=40, max_loss="0.25%", runs=2_000)
    assert plan.until_safe.days_to_decide(0.5) < plan.until_winner.days_to_decide(0.5)
    assert plan.until_safe.loss.value > plan.until_winner.loss.value
    assert np.allclose(sum(plan.until_safe.by_day.values()), 1)
    winner = plan.until_winner.winner
    assert winner.error == pytest.approx(np.sqrt(winner.value * (1 - winner.value) / 2_000))
    assert all(text in repr(plan) for text in ("Stop at safe", "Run on for a winner", "+/-"))


def test_non_inferiority_plans_for_shipping_without_lift():
    """Expected value: ruling out -8% at no lift takes about as long as detecting +8%."""
    plan = bl.plan(**BASE, non_inferiority="8%", runs=3_000)
    assert (plan.goal, plan.lift, plan.solved_for) == ("ship", 0, "days")
    assert plan.until_winner.non_inferior.value > 0.75
    assert 0.7 < plan.days / bl.plan(**BASE, lift="8%", runs=3_000).days < 1
    at_margin = bl.plan(**BASE, non_inferiority="8%", lift="-8%", days=60, runs=3_000)
    assert 0.01 < at_margin.achieved_power.value <= 0.05


def test_min_lift_plans_for_that_lift_and_stops_flat_tests():
    plan = bl.plan(**BASE, min_lift="0.5pp", runs=3_000)
    assert plan.lift == pytest.approx(0.1)
    assert plan.until_winner.futile.value <= 0.05
    assert plan.without_lift.futile.value > 0.75
    assert "futile" in plan.endings


def test_planned_size_ends_every_test():
    plan = bl.plan(**BASE, lift="5%", days=20, planned_visitors=40_000, runs=500)
    assert plan.until_winner.days_to_decide(1) == 10


def test_lift_prior_supplies_lifts():
    small, large = (
        bl.plan(**BASE, prior=bl.LiftPrior.within(bound), days=14, runs=300)
        for bound in ("2%", "60%")
    )
    assert small.until_winner.winner.value < 0.05 < 0.3 < large.until_winner.winner.value


def test_order_lift_counts_as_lift_but_not_under_null():
    plan = bl.plan(**BASE, order_value=50, order_cv=1, order_lift="20%", days=20, runs=1_000)
    assert plan.lift == pytest.approx(0.2)
    assert plan.achieved_power.value > 0.8
    assert plan.without_lift.undecided.value > 0.95


def test_lower_is_better_searches_for_drop():
    plan = bl.plan(baseline=20, sd=30, daily=500, days=14, lower_is_better=True, runs=1_000)
    assert plan.lift < 0
    assert plan.until_winner.winner.value == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("dropped_columns", [[], ["variant"]])
def test_past_data_supplies_scenario(dropped_columns):
    past = bl.simulate(baseline="8%", daily=5_000, order_value=60, order_cv=1.5, days=20)
    options = {"metric": "revenue", "time": "date", "lift": "20%", "days": 10, "runs": 100}
    variant = None if dropped_columns else "variant"
    scenario = bl.plan(data=past.drop(dropped_columns), variant=variant, **options).scenario
    assert (scenario.kind, scenario.daily) == ("revenue", 5_000)
    assert (scenario.rate, scenario.value_mean, scenario.value_sd) == pytest.approx(
        (0.08, 60, 90), rel=0.08
    )
    assert bl.plan(data=past, daily=900, **options).scenario.daily == 900
    as_mean = bl.plan(data=past, sd=7, **options).scenario
    assert (as_mean.mean, as_mean.variance) == pytest.approx((past["revenue"].mean(), 49))


def test_plan_survives_pickling():
    plan = bl.plan(**BASE, lift="20%", order_value=60, days=10, runs=100)
    serialized = pickle.dumps(plan)
    assert len(serialized) < 50_000
    assert pickle.loads(serialized).to_dict() == plan.to_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "requires `lift=`"),
        ({"lift": 3}, "as in '3%'"),
        ({"lift": "3000%"}, "between 0% and 100%"),
        ({"lift": "3%", "baseline": 5}, "between 0% and 100%"),
        ({"lift": "3%,2%"}, "requires `variants=3`"),
        ({"lift": "3%", "runs": 10**6}, "at most"),
        ({"days": 2}, "min_days"),
        ({"days": 7, "daily": 1}, "No lift is found"),
        ({"lift": "3%", "dayly": 4}, "Did you mean 'daily'"),
        ({"lift": "3%", "unit": "user"}, "requires `data=`"),
        ({"lift": "3%", "split": "varying"}, "constant"),
        ({"lift": "3%", "sd": 2, "order_value": 5}, "no option of order values"),
    ],
)
def test_plan_rejects_invalid_options(options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.plan(**BASE | options)


def test_past_data_without_days_asks_only_for_traffic():
    past = pl.DataFrame({"converted": [0, 0, 0, 1] * 50})
    with pytest.raises(bl.InputError, match=r"`time=`.*`daily=`") as raised:
        bl.plan(data=past, metric="converted", lift="20%")
    assert "baseline" not in str(raised.value)
