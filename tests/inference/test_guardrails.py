"""Guardrails: blocking, clearing and waiting."""

import polars as pl
import pytest
from inference.daily_tables import analyze_totals, make_daily_totals

import bayeslift as bl

ERRORS = ["conversions", bl.Metric("errors", guardrail="10%", lower_is_better=True)]


def analyze_guarded(conversions, guarded, guardrail="2%", lower_is_better=False, **options):
    variants = list("ABC")[: len(conversions)]
    table = pl.DataFrame(
        {"variant": variants, "visitors": 100_000, "conversions": conversions, "guarded": guarded}
    )
    metric = bl.Metric("guarded", guardrail=guardrail, lower_is_better=lower_is_better)
    return analyze_totals(table, metrics=["conversions", metric], **options)


def get_states(verdict):
    return [(state.variant, state.state) for state in verdict.guardrails]


def test_harmed_guardrail_keeps_the_control():
    verdict = analyze_guarded([5_000, 5_600], [30_000, 28_000]).verdict
    assert (verdict.decision, verdict.reason) == ("keep_control", "blocked")
    assert (verdict.status, verdict.variant, verdict.blocked) == ("undecided", None, ("B",))
    assert verdict.headline == "Do not ship B: the guardrail on guarded is harmed."
    reversed_direction = analyze_guarded([5_000, 5_600], [28_000, 30_000], lower_is_better=True)
    assert reversed_direction.verdict.reason == "blocked"


def test_next_best_variant_ships_if_the_best_is_blocked():
    verdict = analyze_guarded([5_000, 5_900, 5_600], [30_000, 28_000, 30_000]).verdict
    assert (verdict.decision, verdict.variant) == ("ship", "C")
    assert get_states(verdict) == [("B", "harmed"), ("C", "cleared")]


@pytest.mark.parametrize("error_count", [510, 600])
def test_pending_guardrail_keeps_running(error_count):
    def get_verdict(tolerance):
        return analyze_guarded([5_000, 5_800], [500, error_count], tolerance, True).verdict

    verdict = get_verdict("5%")
    assert (verdict.decision, verdict.reason) == ("keep_running", "guardrail_pending")
    assert verdict.status == "winner"
    assert "guarded is not yet cleared" in verdict.headline
    assert "Settling that likely needs" in verdict.message
    ruled_out = verdict.guardrails[0].ruled_out
    assert f"a harm beyond {ruled_out} is ruled out" in verdict.message
    assert get_verdict(ruled_out.text).decision == "ship"
    assert get_verdict(f"{100 * ruled_out.amount - 1}%").decision == "keep_running"


def test_cleared_guardrail_ships():
    verdict = analyze_guarded([5_000, 5_600], [30_000, 29_900]).verdict
    assert (verdict.decision, get_states(verdict)) == ("ship", [("B", "cleared")])


def test_guardrail_without_events_needs_an_absolute_tolerance():
    relative = analyze_guarded([5_000, 5_600], [0, 0], lower_is_better=True).verdict
    assert (relative.decision, relative.variant) == ("keep_running", "B")
    assert "0.1pp" in relative.message
    assert analyze_guarded([5_000, 5_600], [0, 0], "0.1pp", True).verdict.decision == "ship"


def test_prior_on_the_lift_cannot_clear_a_harm():
    analysis = analyze_guarded([5_000, 7_000], [400, 280], prior=bl.LiftPrior.within("2%"))
    assert analysis.verdict.reason == "blocked"
    assert analysis["guarded"].verdict.decision == "keep_control"


def test_blocked_variant_is_no_rival():
    guarded = [30_000, 30_000, 25_000]
    headline = analyze_guarded([5_000, 4_000, 7_000], guarded).verdict.headline
    assert "every other variant that is not blocked" in headline
    message = analyze_guarded([5_000, 4_990, 7_000], guarded).verdict.message
    assert all(phrase in message for phrase in ("C is blocked", "For B,", "expected loss of 0.6"))


def test_final_look_ships_only_a_cleared_variant():
    options = {"planned_visitors": 200_000}
    verdict = analyze_guarded([5_000, 5_600], [3_000, 2_980], **options).verdict
    assert (verdict.decision, verdict.reason) == ("keep_control", "final_look")
    assert "the tolerance is 2%" in verdict.message
    verdict = analyze_guarded([5_000, 5_900, 5_600], [30_000, 29_500, 30_000], **options).verdict
    assert (verdict.decision, verdict.variant) == ("ship", "C")


def test_only_severe_harm_blocks_before_min_days():
    def get_verdict(error_lift, day_count):
        table = make_daily_totals(conversions=[0.2] * day_count, errors=[error_lift] * day_count)
        return analyze_totals(table, metrics=ERRORS).verdict

    assert get_verdict(1.5, 3).reason == "blocked"
    moderate = get_verdict(0.3, 3)
    assert (moderate.reason, moderate.leader) == ("too_early", "B")
    assert get_verdict(0.3, 7).reason == "blocked"


def test_harm_after_the_final_look_withdraws_the_decision():
    table = make_daily_totals(conversions=[0.2] * 21, errors=[0] * 7 + [0.35] * 14)
    history = analyze_totals(table, metrics=ERRORS, planned_visitors=280_000).history
    assert history.verdict.decision[[6, -1]].tolist() == ["ship", "keep_control"]


def test_guardrail_requires_a_control():
    with pytest.raises(bl.InputError, match="harm against the control"):
        analyze_guarded([5_000, 5_600], [300, 300], control=False)
