"""Health checks on assignment, on totals and on a metric's largest values."""

import numpy as np
import polars as pl
import pytest
from inference.daily_tables import accumulate_totals, analyze_totals, find_check, make_daily_totals
from simulation import build_aggregates, build_conversions, evaluate_history

import bayeslift as bl


def make_month(lift=0.2, **options):
    return make_daily_totals(4_000, conversions=[lift] * 30, seed=1, **options)


def test_unequal_split_is_invalid_until_stated():
    table = make_month(shares=(0.9, 0.1))
    analysis = analyze_totals(table)
    assert (analysis.verdict.decision, analysis.verdict.variant) == ("invalid", None)
    assert "split='90,10'" in find_check(analysis, "sample ratio").message
    assert find_check(analysis, "sample ratio").message in analysis.verdict.message
    for split in ([90, 10], "90:10", {"B": 0.1, "A": 0.9}):
        assert find_check(analyze_totals(table, split=split), "sample ratio").status == "ok"


def test_one_unbalanced_day_fails_although_the_totals_even_out():
    shift = np.zeros(60, dtype=int)
    shift[[40, 41, 50, 51]] = [300, -300, -300, 300]
    table = make_month().with_columns(pl.col("visitors") + shift)
    analysis = analyze_totals(table)
    assert analysis.history.verdict.status.tolist()[19:22] == ["winner", "invalid", "invalid"]
    assert "On 2026-03-2" in find_check(analysis, "sample ratio").message
    assert analyze_totals(table, time=False).verdict.status == "winner"
    with pytest.raises(bl.InputError, match="date"):
        analyze_totals(table, time=None)


def test_split_that_differs_by_segment_fails():
    def get_status(visitors):
        table = pl.DataFrame(
            {
                "variant": ["A", "B"] * 2,
                "country": ["NO", "NO", "CL", "CL"],
                "visitors": visitors,
                "conversions": np.multiply(visitors, [0.02, 0.02, 0.1, 0.1]).astype(int),
            }
        )
        analysis = analyze_totals(table, by="country")
        assert find_check(analysis, "sample ratio").status == "ok"
        return find_check(analysis, "split by segment").status, analysis.verdict.decision

    assert get_status([8_000, 2_000, 2_000, 8_000]) == ("fail", "invalid")
    assert get_status([5_050, 4_950, 4_950, 5_050]) == ("ok", "keep_running")


def test_falling_running_totals_are_invalid():
    drop = 300 * (pl.int_range(60) == 31)
    table = accumulate_totals(make_month()).with_columns(pl.col("conversions") - drop)
    analysis = analyze_totals(table, cumulative=True)
    assert analysis.verdict.status == "invalid"
    assert "of B fall on 2026-03-17" in find_check(analysis, "falling totals").message


@pytest.mark.parametrize("rows", [slice(0, 14), slice(0, 60), slice(40, 60)])
def test_undeclared_running_totals_are_invalid(rows):
    analysis = analyze_totals(accumulate_totals(make_month())[rows])
    assert analysis.verdict.status == "invalid"
    assert "cumulative=True" in find_check(analysis, "running totals").message


@pytest.mark.parametrize("traffic", [2_000 * np.arange(1, 15), 200 * 1.5 ** np.arange(12)])
def test_growing_traffic_is_not_taken_for_running_totals(traffic):
    rng = np.random.default_rng(0)
    visitors = rng.poisson(traffic[:, None], (2_000, len(traffic), 2))
    metric = build_conversions(visitors, rng.binomial(visitors, 0.05))
    history = evaluate_history(build_aggregates(metric, has_summed_rows=True))
    assert find_check(history, "running totals").is_found[:, -1].mean() <= 0.01


@pytest.mark.parametrize("cumulative", [False, True])
def test_missing_day_is_a_warning(cumulative):
    table = accumulate_totals(make_month()) if cumulative else make_month()
    analysis = analyze_totals(table.filter(pl.int_range(60) != 9), cumulative=cumulative)
    assert "B has no data on 2026-03-06" in find_check(analysis, "missing days").message
    assert analysis.verdict.status == "winner"


def test_result_that_rests_on_missing_days_is_invalid():
    is_sale = pl.col("date") >= pl.date(2026, 3, 29)
    table = make_month(0).with_columns(pl.col("conversions") * (1 + 5 * is_sale))
    analysis = analyze_totals(table.filter(~is_sale | (pl.col("variant") == "B")))
    assert find_check(analysis, "uneven days").status == "fail"


def test_summed_visitors_warning():
    assert find_check(analyze_totals(make_month()), "summed visitors").status == "warn"
    totals = make_month().group_by("variant").agg(pl.sum("visitors", "conversions"))
    assert {check.status for check in analyze_totals(totals).checks} == {"ok"}


@pytest.mark.parametrize("refund", [0, 30])
def test_influential_units_are_flagged_with_or_without_a_refund(refund):
    rows = bl.simulate(baseline="5%", daily=2_000, order_value=50, order_cv=1)
    rows = rows.with_columns(pl.col("revenue") - refund * (pl.col("user") == 2))

    def get_check(table):
        return find_check(bl.analyze(table, variant="variant", metrics="revenue"), "outsized users")

    assert get_check(rows).status == "ok"
    check = get_check(rows.with_columns(pl.col("revenue") + 20_000 * (pl.col("user") == 1)))
    assert "one alone is" in check.message
    assert refund or "On conversion alone" in check.message


def test_nulls_in_one_variant_fail_and_random_nulls_do_not():
    rows = bl.simulate(baseline="5%", daily=2_000)

    def get_status(is_null):
        table = rows.with_columns(pl.when(~is_null).then("converted"))
        analysis = bl.analyze(table, variant="variant", metrics="converted")
        return find_check(analysis, "uneven blanks").status

    assert get_status(pl.col("user") % 9 == 0) == "ok"
    assert get_status((pl.col("user") % 9 == 0) & (pl.col("variant") == "A")) == "fail"
