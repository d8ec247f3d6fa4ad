"""Tables that have several interpretations, or that only seem to.

Expected values: those of the clean table from which each one was made.
"""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from table_helpers import (
    FIRST_DAY,
    aggregate_table,
    compute_expected,
    follow_choices,
    load_table,
    make_table,
    make_users,
    summarize_loaded,
    summarize_table,
)

import bayeslift as bl

USERS = make_users()
ROW_INDEX = pl.int_range(pl.len())
IS_TREATED = pl.col("arm") == "B"
BY_DEVICE = (
    USERS.group_by("date", "arm", "device")
    .agg(pl.len().alias("sessions"), pl.col("bought").sum())
    .sort("date", "arm", "device")
)
DAILY = BY_DEVICE.group_by("date", "arm", maintain_order=True).agg(
    pl.col("sessions", "bought").sum()
)
EXPECTED = compute_expected(USERS)
EXPECTED_SPEND = compute_expected(USERS, "spend")


def repeat_users(users=USERS, count=200):
    """Return `users`, some of whom have a second row that does not convert."""
    returns = users.head(count).with_columns(bought=0, spend=0.0, device=pl.lit("tablet"))
    return pl.concat([users, returns], how="vertical_relaxed")


# The randomisation unit


@pytest.mark.parametrize(
    "ids",
    [
        pl.col("who"),
        pl.col("who").rank("dense"),
        pl.col("who").rank("dense").cast(pl.Float64),
        pl.col("who").cast(pl.Binary),
    ],
    ids=["text", "integer", "float", "binary"],
)
def test_repeated_users_under_any_name_and_type(ids):
    rows = repeat_users().select(pl.exclude("who"), row=ROW_INDEX, k=ids).sort("arm")
    results = follow_choices(rows, "bought", "Values of 'k' repeat")
    assert summarize_loaded(results["unit=k"]) == EXPECTED
    assert sum(count for count, _ in summarize_loaded(results["ignore=k"]).values()) == len(rows)


def test_users_who_repeat_only_after_many_rows(tmp_path):
    rows = pl.select(k=pl.int_range(900_000) % 899_000, x=pl.int_range(900_000) % 7 == 0)
    rows.with_columns(arm=pl.col("k") % 2).write_parquet(path := tmp_path / "rows.parquet")
    with pytest.raises(bl.ClarificationRequest, match="Values of 'k' repeat"):
        load_table(path)


def test_named_user_id_that_repeats_across_variants():
    rows = USERS.with_columns(userId=ROW_INDEX % 2_000).drop("who")
    assert follow_choices(rows, "bought", "'userId' repeat").keys() == {
        "unit=userId",
        "ignore=userId",
    }


@pytest.mark.parametrize("unit", [None, "who"])
@pytest.mark.parametrize("store_count", [4, 8, 400])
def test_clusters_are_noticed(store_count, unit):
    rows = USERS.with_columns(shop=ROW_INDEX % (store_count // 2) * 2 + IS_TREATED)
    results = follow_choices(rows, "bought", "occur in one variant only", unit=unit)
    assert summarize_loaded(results["cluster=shop"]) == EXPECTED
    assert results["cluster=shop"].aggregates[None].assigned_count[-1].sum() <= store_count


def test_columns_that_only_repeat_get_no_request():
    rng = np.random.default_rng(1)
    rows = USERS.with_columns(
        town=rng.integers(0, 900, len(USERS)),
        page=pl.col("arm") + "_page",
        price=pl.lit(rng.integers(0, 200, len(USERS)))
        + pl.when(IS_TREATED).then(0.49).otherwise(0.99),
        offer=pl.when(IS_TREATED).then(ROW_INDEX % 9),
        customer=pl.lit(rng.choice(["new", "returning"], len(USERS))),
        experiment_id=7,
        cohort=pl.format("01/0{}/2026", 1 + ROW_INDEX % 3),
    )
    assert summarize_table(rows) == EXPECTED


def test_sessions_within_users_are_not_clusters():
    rows = repeat_users().with_columns(session=pl.col("who") + (ROW_INDEX % 2).cast(pl.String))
    assert summarize_table(rows, unit="who") == EXPECTED


# Duplicates


@pytest.mark.parametrize("unit", [None, "who"])
def test_duplicate_users(unit):
    rows = pl.concat([USERS, USERS.filter(IS_TREATED).head(300)])
    results = follow_choices(rows, "spend", "identical in every column", unit=unit)
    assert summarize_loaded(results["duplicates=drop"]) == EXPECTED_SPEND


def test_duplicate_orders():
    orders = USERS.filter(bought=1).select("who", "spend", number=ROW_INDEX)
    options = {"unit": "who", "events": pl.concat([orders, orders.head(100)])}
    results = follow_choices(USERS.select("who", "arm"), "spend", "identical", **options)
    assert summarize_loaded(results["duplicates=drop"]) == EXPECTED_SPEND


def test_duplicates_cannot_change_a_conversion():
    assert summarize_table(pl.concat([USERS, USERS.head(300)]), unit="who") == EXPECTED


def test_identical_rows_without_an_id_are_different_users():
    assert summarize_table(USERS.drop("who")) == EXPECTED


# Values


def test_ratings_are_not_summed():
    ratings = USERS.with_columns(stars=1 + ROW_INDEX % 5)
    rows = pl.concat(
        [ratings, ratings.head(900).with_columns(stars=pl.lit(5, pl.Int64), device=pl.lit("tv"))]
    )
    users = rows.group_by("who", "arm").agg(pl.col("stars").mean())
    results = follow_choices(rows, "stars:mean", "rows of 'stars' on average", unit="who")
    assert summarize_loaded(results["agg=mean"]) == compute_expected(users, "stars")
    assert summarize_table(ratings, "stars", unit="who") == compute_expected(ratings, "stars")


def test_user_total_copied_by_a_join():
    rows = pl.concat([USERS, USERS.head(1_000).with_columns(device=pl.lit("tv"))])
    results = follow_choices(rows, "spend", "a join had copied", unit="who")
    assert summarize_loaded(results["agg=max"]) == EXPECTED_SPEND


def make_line_items():
    orders = USERS.filter(bought=1).select("who", total="spend", number=5_000_000 + ROW_INDEX)
    second_orders = orders.with_columns(pl.col("total") + 1, pl.col("number") + len(orders))
    orders = pl.concat([orders, second_orders])
    return pl.concat([orders.with_columns(line=line) for line in (1, 2, 3)])


def test_order_total_copied_onto_line_items():
    options = {"unit": "who", "events": make_line_items()}
    results = follow_choices(USERS.select("who", "arm"), "total", "one 'number'", **options)
    users = USERS.with_columns(total=(2 * pl.col("spend") + 1) * pl.col("bought"))
    assert summarize_loaded(results["once_per=number"]) == compute_expected(users, "total")


def test_ids_are_counted_and_never_summed():
    exposures, items = USERS.select("who", "arm"), make_line_items()
    expected = compute_expected(USERS.with_columns(n=2 * pl.col("bought")), "n")
    results = follow_choices(exposures, "number:count", "looks like ids", unit="who", events=items)
    assert summarize_loaded(results["agg=distinct"]) == expected
    for orders in (
        items.filter(line=1),
        items.filter(line=1)
        .cast({"number": pl.String})
        .with_columns(number="#A" + pl.col("number")),
    ):
        assert summarize_table(exposures, "number:count", unit="who", events=orders) == expected


def test_count_that_is_named_like_an_id_is_summed():
    users = USERS.with_columns(order_id=2 * pl.col("bought"))
    assert summarize_table(users, "order_id:count") == compute_expected(users, "order_id")


@pytest.mark.parametrize("value", [20260301, date(2026, 3, 1)])
def test_date_as_a_conversion(value):
    rows = USERS.with_columns(purchase_date=pl.when(bought=1).then(value))
    results = follow_choices(rows, "purchase_date", "looks like ids or dates")
    assert summarize_loaded(results["kind=conversion"]) == EXPECTED
    assert summarize_table(rows, "purchase_date:conversion") == EXPECTED


def test_categorical_outcome():
    rows = USERS.with_columns(x=pl.when(bought=1).then(pl.lit("oui")).otherwise(pl.lit("non")))
    assert summarize_loaded(follow_choices(rows, "x", "holds labels")["equals=oui"]) == EXPECTED
    assert summarize_table(rows, "x=oui") == EXPECTED


def test_nulls_beside_values_that_are_never_zero():
    rows = USERS.with_columns(x=pl.when(bought=1).then("spend"))
    results = follow_choices(rows, "x", "What does a blank mean")
    assert summarize_loaded(results["blanks=zero"]) == EXPECTED_SPEND
    assert summarize_loaded(results["blanks=missing"]) == compute_expected(rows, "x")
    assert summarize_table(rows, "x:revenue") == EXPECTED_SPEND
    assert summarize_table(rows.rename({"x": "Revenue"}), "Revenue") == EXPECTED_SPEND
    assert summarize_table(rows, bl.Metric("x", buyers="bought")) == EXPECTED_SPEND


def test_mostly_null_revenue_with_free_orders():
    rows = USERS.with_columns(revenue=pl.when(bought=1).then(pl.col("spend") * (ROW_INDEX % 5 > 0)))
    assert "blanks=zero" in follow_choices(rows, "revenue", "What does a blank mean")


def test_filtered_conversion_keeps_every_user():
    metric = bl.Metric("bought", where="device=phone")
    expected = compute_expected(
        USERS.with_columns(pl.col("bought") * (pl.col("device") == "phone"))
    )
    assert summarize_table(USERS, metric) == expected
    assert summarize_table(USERS, metric, unit="who") == expected


def test_numbers_with_a_unit_are_refused():
    with pytest.raises(bl.InputError, match="Remove the unit"):
        load_table(USERS.with_columns(x=pl.format("{}%", ROW_INDEX % 100)))


def test_totals_by_event_are_not_a_contingency_table():
    starts = DAILY.select("date", "arm", n="sessions", event=pl.lit("start"))
    rows = pl.concat(
        [starts, DAILY.select("date", "arm", n="bought", event=pl.lit("buy"))],
        how="vertical_relaxed",
    )
    with pytest.raises(bl.InputError, match="exactly one"):
        load_table(rows, "event=buy", visitors="n")


def test_answer_on_nulls_applies_to_one_metric():
    rows = USERS.with_columns(
        x=pl.when(bought=1).then("spend"), revenue=pl.when(bought=1).then("spend")
    )
    loaded = follow_choices(rows, ["x", "revenue"], "'x' has")["agg=mean"]
    counts = [each.moments.unit_count[-1].sum() for each in loaded.aggregates[None].metrics]
    assert counts == [USERS["bought"].sum(), len(USERS)]


def test_null_in_daily_totals():
    rare = DAILY.with_columns(x=pl.col("bought") % 3)
    sums = rare.group_by("arm").agg(
        pl.col("sessions").sum(), pl.col("x").sum() / pl.col("sessions").sum()
    )
    results = follow_choices(
        rare.with_columns(pl.col("x").replace(0, None)), "x", "blank", visitors="sessions"
    )
    assert summarize_loaded(results["blanks=zero"]) == {
        a: pytest.approx((n, x)) for a, n, x in sums.rows()
    }


@pytest.mark.parametrize("has_nulls", [False, True])
def test_amounts_in_several_currencies(has_nulls):
    code = pl.when(ROW_INDEX % 3 == 0).then(pl.lit("JPY")).otherwise(pl.lit("NOK"))
    rows = USERS.with_columns(iso=pl.when(pl.col("bought") >= has_nulls).then(code))
    loaded = follow_choices(rows, "spend", "several currencies")["where=iso=NOK"]
    in_crowns = rows.with_columns(pl.col("spend") * (pl.col("iso") == "NOK").fill_null(False))
    assert summarize_loaded(loaded) == compute_expected(in_crowns, "spend")
    assert summarize_table(rows) == EXPECTED


def test_interpretation_names_the_labels_that_a_sum_crosses():
    status = pl.when(ROW_INDEX % 4 == 0).then(pl.lit("failed")).otherwise(pl.lit("paid"))
    payments = USERS.filter(bought=1).select("who", "spend", status=status)
    aggregates = aggregate_table(USERS.select("who", "arm"), "spend", unit="who", events=payments)
    assert "'spend' summed across 'status' (failed, paid)" in aggregates.interpretation


@pytest.mark.parametrize(
    ("metrics", "evidence"),
    [
        (["bought", bl.Metric("returned", guardrail="2%")], "no stated direction"),
        (["cancelled"], "lower may be better"),
        (["cancelled=1"], "lower may be better"),
        (["returned:p95"], "lower may be better"),
    ],
)
def test_direction_is_requested(metrics, evidence):
    rows = USERS.with_columns(returned="bought", cancelled="bought")
    results = follow_choices(rows, metrics, evidence)
    assert results["lower_is_better=True"].spec.metrics[-1].lower_is_better


def test_revenue_guardrail_needs_no_direction():
    loaded = load_table(USERS, ["bought", bl.Metric("spend", guardrail="2%")])
    assert not loaded.spec.metrics[1].lower_is_better


# Variants and experiments


@pytest.mark.parametrize(
    ("variants", "expected"),
    [
        (["new", "Control"], "Control"),
        (["control_group", "test_group"], "control_group"),
        (["Variant B", "Variant A"], "Variant A"),
        (["holdout", "control", "new"], "control"),
        (["1", "0", "2"], "0"),
        (["T", "C"], "C"),
        (["default", "variant_a"], None),
        (["default", "variant_a", "variant_b"], None),
        (["parental control", "default"], None),
        (["current", "challenger"], None),
    ],
)
def test_control_is_plain_or_requested(variants, expected):
    rows = pl.DataFrame({"arm": variants * 10, "x": [0, 1] * 5 * len(variants)})
    if expected:
        assert aggregate_table(rows).variants[0] == expected
    else:
        results = follow_choices(rows, "x", "Which variant is the control")
        assert results[f"control={variants[0]}"].aggregates[None].variants[0] == variants[0]
        assert results["control=False"].spec.design.control is False


@pytest.mark.parametrize("placeholder", ["NA", "--", "n/a", "(not set)", None])
def test_placeholder_is_not_a_variant(placeholder):
    outside = make_users(500).with_columns(
        who=ROW_INDEX.cast(pl.String), arm=pl.lit(placeholder, pl.String)
    )
    assert summarize_table(pl.concat([USERS, outside])) == EXPECTED


def test_spurious_variant():
    stray = USERS.head(2).with_columns(who=pl.Series(["x", "y"]), arm=pl.lit("undefined"))
    results = follow_choices(
        pl.concat([USERS, stray]), "bought", "'undefined' has only 2", control="A"
    )
    assert summarize_loaded(results["where=arm!=undefined"]) == EXPECTED


@pytest.mark.parametrize("name", ["experiment_id", "ab_test", "Test Name", "props.flag_key"])
def test_experiments_are_not_pooled(name):
    rows = USERS.with_columns(pl.when(ROW_INDEX < 2_900).then(1).otherwise(2).alias(name))
    results = follow_choices(rows, "bought", "several experiments")
    assert summarize_loaded(results[f"where={name}=1"]) == compute_expected(USERS.head(2_900))
    assert list(results[f"experiment={name}"].aggregates) == ["1", "2"]
    assert summarize_table(rows, by=name) == EXPECTED


def test_rows_without_a_variant_count_for_their_user():
    purchases = USERS.filter(bought=1).with_columns(arm=pl.when(IS_TREATED).then("arm"))
    rows = pl.concat([USERS.with_columns(bought=0), purchases], how="vertical_relaxed")
    for time in (None, "date"):
        assert summarize_table(rows, unit="who", time=time) == EXPECTED
    results = follow_choices(rows.drop("date"), "bought", "may be from before the test", unit="who")
    assert summarize_loaded(results["time=False"]) == EXPECTED


# Dates


def make_ramp():
    """Return users whose split is 20:80 on one day and 80:20 on the next, and even in total."""
    offset = (pl.col("date") - FIRST_DAY).dt.total_days()
    is_lost = ((offset == 0) & IS_TREATED) | ((offset == 1) & ~IS_TREATED)
    return USERS.remove(is_lost & (ROW_INDEX % 4 > 0)).rename({"date": "signup"})


@pytest.mark.parametrize("unit", [None, "who"])
@pytest.mark.parametrize("has_other_date", [False, True])
@pytest.mark.parametrize("date_format", ["%FT09:30:00Z", "%b %d, %Y", None])
def test_split_is_checked_by_any_date_column(date_format, has_other_date, unit):
    rows = make_ramp()
    rows = rows.with_columns(pl.col("signup").dt.to_string(date_format)) if date_format else rows
    if has_other_date:
        rows = rows.with_columns(seen=FIRST_DAY + pl.duration(days=ROW_INDEX % 5))
    assert follow_choices(rows, "bought", "changes with 'signup'", unit=unit).keys() == {
        "time=signup",
        "ignore=signup",
    }
    analysis = bl.analyze(rows, variant="arm", metrics="bought", unit=unit, time="signup")
    assert analysis.verdict.decision == "invalid"


@pytest.mark.parametrize(
    "values",
    [
        pl.when(bought=1).then("date"),
        pl.col("date").dt.to_string("%A"),
        1 + 11 * (IS_TREATED & (ROW_INDEX % 2 == 0)),
    ],
    ids=["date of purchase", "weekday", "billing period"],
)
def test_unusable_date_column_is_ignored(values):
    rows = USERS.with_columns(date=values)
    assert summarize_table(rows) == EXPECTED
    assert aggregate_table(rows, "bought").times is None


def test_unstated_days_do_not_delay_a_decision():
    rows = pl.DataFrame({"date": "2026-03-01", "arm": ["A", "B"], "n": 9_000, "x": [400, 600]})
    options = {"variant": "arm", "visitors": "n", "metrics": "x"}
    assert bl.analyze(rows, **options).verdict.decision == "ship"
    assert bl.analyze(rows, time="date", **options).verdict.decision == "keep_running"


def test_orders_from_before_the_test():
    orders = USERS.filter(bought=1).select("who", "spend", placed="date")
    earlier = USERS.select("who", spend=9.0, placed=FIRST_DAY - timedelta(3))
    exposures, events = USERS.select("who", "arm", "date"), pl.concat([orders, earlier])
    results = follow_choices(
        exposures, "spend", "3,000 rows came before", unit="who", events=events
    )
    assert summarize_loaded(results["time=date"]) == EXPECTED_SPEND
    assert summarize_table(exposures, "spend", unit="who", events=orders) == EXPECTED_SPEND


@pytest.mark.parametrize("days_ahead", [4, 200])
def test_future_event_closes_no_window(days_ahead):
    orders = USERS.filter(bought=1).select("who", "date")
    stray = orders.head(1).with_columns(date=FIRST_DAY + timedelta(9 + days_ahead))
    options = {"unit": "who", "time": "date", "window": "7d", "events": pl.concat([orders, stray])}
    exposures = USERS.select("who", "arm", "date")
    if days_ahead > 14:
        results = follow_choices(exposures, "who", "apart from 1 row", **options).values()
    else:
        results = [load_table(exposures, "who", **options)]
    expected = compute_expected(USERS.filter(pl.col("date") <= FIRST_DAY + timedelta(3)))
    for loaded in results:
        assert summarize_loaded(loaded) == expected


def test_numbered_periods():
    rows = pl.DataFrame(
        {"week": [1, 1, 2, 2], "arm": [*"ABAB"], "n": 9_000, "x": [400, 600, 410, 590]}
    )
    assert load_table(rows, visitors="n", time="week").spec.table.time_unit == "week"
    results = follow_choices(
        rows.rename({"week": "week_no"}), "x", "What do they count", visitors="n", time="week_no"
    )
    assert results["time_unit=week"].spec.table.time_unit == "week"


# Totals


@pytest.mark.parametrize("label", ["All", "Gesamt", None])
@pytest.mark.parametrize("by", [None, "device"])
def test_subtotals_under_any_label(label, by):
    rows = pl.concat(
        [BY_DEVICE, DAILY.with_columns(device=pl.lit(label, pl.String))], how="diagonal"
    )
    assert summarize_table(rows, visitors="sessions", by=by) == EXPECTED
    assert aggregate_table(rows, "bought", visitors="sessions").notes == (
        "20 subtotal rows in 'device' left out.",
    )


def test_subtotal_of_unique_visitors():
    subtotals = DAILY.with_columns(
        (pl.col("sessions") * 0.95).cast(pl.UInt32), device=pl.lit("Total")
    )
    assert (
        summarize_table(pl.concat([BY_DEVICE, subtotals], how="diagonal"), visitors="sessions")
        == EXPECTED
    )


def test_labels_that_only_look_like_subtotals():
    audience = (
        pl.col("date")
        .dt.day()
        .replace_strict({7: "EU", 8: "EU", 9: "US", 10: "US", 11: "US"}, default="All")
    )
    assert summarize_table(DAILY.with_columns(audience=audience), visitors="sessions") == EXPECTED
    round_numbers = make_table("arm n x", ("A", 2_000, 100), ("B", 1_000, 50), ("C", 1_000, 50))
    assert aggregate_table(round_numbers, visitors="n").variants == ("A", "B", "C")


def test_rollups_over_days_and_variants():
    totals = DAILY.group_by("arm").agg(pl.col("sessions", "bought").sum())
    for time in (None, "date"):
        assert (
            summarize_table(
                pl.concat([DAILY, totals], how="diagonal"), visitors="sessions", time=time
            )
            == EXPECTED
        )
    margin = pl.concat([totals, totals.sum().with_columns(arm=pl.lit("Overall"))])
    assert summarize_table(margin, visitors="sessions") == EXPECTED


def test_closing_total_of_each_variant_in_a_file(tmp_path):
    totals = DAILY.group_by("arm").agg(pl.col("sessions", "bought").sum())
    closing = totals.select(pl.lit("Summe").alias("date"), pl.all()).write_csv(include_header=False)
    (path := tmp_path / "daily.csv").write_text(DAILY.write_csv() + closing)
    assert summarize_table(path, visitors="sessions", time="date") == EXPECTED


def test_totals_appended_twice():
    results = follow_choices(pl.concat([DAILY, DAILY]), "bought", "identical", visitors="sessions")
    assert summarize_loaded(results["duplicates=drop"]) == EXPECTED


def test_visitors_repeated_for_each_goal():
    rows = pl.concat(
        [
            DAILY.with_columns(goal=pl.lit("buy")),
            DAILY.with_columns(pl.col("bought") + 9, goal=pl.lit("cart")),
        ]
    )
    results = follow_choices(rows, "bought", "Each value of 'goal'", visitors="sessions")
    assert summarize_loaded(results["where=goal=buy"]) == EXPECTED


@pytest.mark.parametrize("keys", [["arm"], ["date", "device", "arm"]])
def test_contingency_table(keys):
    rows = USERS.group_by(*keys, "bought").agg(k=pl.len())
    assert (
        summarize_loaded(follow_choices(rows, "bought", "look like totals")["visitors=k"])
        == EXPECTED
    )


def test_totals_are_not_taken_for_users():
    results = follow_choices(BY_DEVICE, "bought", "look like totals")
    assert summarize_loaded(results["visitors=sessions"]) == EXPECTED
    assert summarize_table(BY_DEVICE, bl.Metric("bought", per="sessions")) == EXPECTED
    with pytest.raises(bl.InputError, match="look like totals"):
        load_table(BY_DEVICE.drop("sessions"), "bought")


@pytest.mark.parametrize(
    ("name", "evidence"), [("revenue", "money"), ("conversion_rate", "a rate")]
)
def test_integers_in_totals_are_not_always_conversions(name, evidence):
    rows = DAILY.rename({"bought": name})
    with pytest.raises(bl.InputError, match=evidence):
        load_table(rows, name, visitors="sessions")
    assert summarize_table(rows, f"{name}:conversion", visitors="sessions") == EXPECTED


def test_fractions_in_totals():
    rows = make_table("arm n buyers x", ("A", 7_000, 100, 350.35), ("B", 7_000, 120, 455.7))
    results = follow_choices(rows, "x", "a fraction", visitors="n")
    assert [each.spec.metrics[0].kind for each in results.values()] == ["revenue", "conversion"]
    assert summarize_loaded(results["kind=conversion"])["A"] == pytest.approx(
        (7_000, 350.35 / 7_000)
    )


def test_orders_beside_visitors_as_a_conversion():
    orders = USERS.filter(bought=1).select("arm", "spend")
    assert (
        summarize_table(
            DAILY.drop("bought"), "spend:conversion", visitors="sessions", events=orders
        )
        == EXPECTED
    )


@pytest.mark.parametrize("days", [["date"], []])
def test_totals_of_randomised_stores(days):
    users = USERS.with_columns(shop=pl.format("shop {}", ROW_INDEX % 4 * 2 + IS_TREATED))
    rows = users.group_by(*days, "arm", "shop").agg(pl.col("bought").sum(), n=pl.len())
    loaded = follow_choices(rows, "bought", "one variant only", visitors="n")["cluster=shop"]
    assert summarize_loaded(loaded) == EXPECTED
    assert loaded.aggregates[None].assigned_count[-1].tolist() == [4, 4]


def test_row_ids_and_counts_in_totals_are_not_clusters():
    rows = DAILY.with_row_index().with_columns(
        key=pl.format("row {}", ROW_INDEX), clicks=20 * IS_TREATED + ROW_INDEX // 2 % 3
    )
    assert summarize_table(rows, visitors="sessions") == EXPECTED


def test_null_numerator_in_events_does_not_drop_its_denominator():
    sessions = USERS.select("who", views=2, paid=pl.when(bought=1).then("spend"))
    metric, options = bl.Metric("paid", per="views"), {"unit": "who", "events": sessions}
    results = follow_choices(USERS.select("who", "arm"), metric, "blank", **options)
    assert results["blanks=zero"].aggregates[None].metrics[0].covariates.means.min() == 2


def sum_users(*keys):
    users = USERS.with_columns(
        pl.col("date").cast(pl.String), tier=pl.format("t{}", ROW_INDEX % 3), hour=ROW_INDEX % 6
    )
    return users.group_by("arm", *keys).agg(pl.col("bought").sum(), n=pl.len())


@pytest.mark.parametrize(
    "grouping_sets",
    [
        [("date", "device"), ("date",), ()],
        [("tier", "device"), ("tier",), ("device",), ()],
        [("tier",), ("device",)],
        [("hour",), ()],
    ],
    ids=["rollup", "cube", "separate", "integers"],
)
def test_grouping_sets(grouping_sets):
    rows = pl.concat([sum_users(*keys) for keys in grouping_sets], how="diagonal")
    assert summarize_table(rows, visitors="n") == EXPECTED


def test_visitors_repeated_for_each_breakdown():
    rows = pl.concat(
        sum_users(k).rename({k: "value"}).with_columns(split=pl.lit(k)) for k in ("tier", "device")
    )
    results = follow_choices(rows, "bought", "Each value of 'split'", visitors="n")
    assert summarize_loaded(results["where=split=tier"]) == EXPECTED


def test_variants_that_ran_one_after_the_other():
    rows = USERS.filter((pl.col("date") >= FIRST_DAY + timedelta(5)).eq(IS_TREATED))
    assert "time=date" in follow_choices(rows, "bought", "no value of 'date' in common")


def test_copied_total_with_few_prices():
    users = USERS.with_columns(spend=pl.col("bought") * (9.99 + 10 * (ROW_INDEX % 3)))
    rows = pl.concat([users, users.with_columns(device=pl.lit("tv"))])
    results = follow_choices(rows, "spend:revenue", "a join had copied", unit="who")
    assert summarize_loaded(results["agg=max"]) == compute_expected(users, "spend")


@pytest.mark.parametrize("codes", [["pln", "czk"], ["$", "€"]])
def test_any_currency_code_or_symbol(codes):
    rows = USERS.with_columns(k=pl.Series(codes * (len(USERS) // 2)))
    assert "ignore=k" in follow_choices(rows, "spend", "several currencies")


def test_country_codes_are_not_currencies():
    rows = USERS.with_columns(k=pl.Series(["USA", "NOR", "ALL"] * (len(USERS) // 3)))
    assert summarize_table(rows, "spend") == EXPECTED_SPEND
