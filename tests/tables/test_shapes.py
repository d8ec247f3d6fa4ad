"""Each shape of table. Expected values: by hand, or from the loop in `compute_by_loop`."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_helpers import aggregate_table, get_moments, load_table, make_table

import bayeslift as bl


def compute_by_loop(rows, arm, day):
    """Return units, buyers, total and squared deviations of the users who were only in `arm`."""
    totals = {}
    for user, _, row_day, value in rows:
        is_in_arm = {other[1] for other in rows if other[0] == user} == {arm}
        if row_day <= day and value is not None and is_in_arm:
            totals[user] = totals.get(user, 0) + value
    orders = [total for total in totals.values() if total]
    return [len(totals), len(orders), sum(orders), np.var(orders) * len(orders) if orders else 0]


VALUES = st.sampled_from([None, 0.0, 0.0, 1.0, 19.99, 250.0])
VISITS = st.tuples(st.integers(0, 9), st.sampled_from("AB"), st.integers(1, 4), VALUES)


@given(st.lists(VISITS, max_size=20), st.booleans())
def test_history_holds_only_what_was_known(rows, has_units):
    rows = [(10, "A", 1, 0.0), (11, "B", 1, 5.0), *rows]
    rows = rows if has_units else [(index, *row[1:]) for index, row in enumerate(rows)]
    table = make_table("who arm day x", *rows)
    options = {"unit": "who" if has_units else None, "blanks": "missing", "duplicates": "keep"}
    history = aggregate_table(table, "x:revenue", time="day", **options)
    final = aggregate_table(table, "x:revenue", time=False, **options)

    for aggregates, days in [(history, history.times), (final, [4])]:
        moments = aggregates.metrics[0].moments
        fields = ("unit_count", "nonzero_count", "total", "sum_squared_deviations")
        actual = np.stack([getattr(moments, name) for name in fields], axis=-1)
        expected = [[compute_by_loop(rows, arm, day) for arm in "AB"] for day in days]
        np.testing.assert_allclose(actual, expected, atol=1e-7)
    arms = [{row[1] for row in rows if row[0] == user} for user in {row[0] for row in rows}]
    assert history.multiple_exposure_count == arms.count({"A", "B"})
    assert final.multiple_exposure_count == arms.count({"A", "B"})
    assert history.assigned_count[-1].tolist() == [arms.count({"A"}), arms.count({"B"})]


def test_user_converts_once():
    rows = make_table("who arm day x", (1, "A", 1, 1), (1, " a", 2, 1), (2, "B", 1, 0))
    loaded = load_table(rows, unit="who", time="day")
    aggregates = loaded.aggregates[None]
    assert loaded.spec.metrics[0].kind == "conversion"
    assert aggregates.metrics[0].moments.nonzero_count.tolist() == [[1, 0], [1, 0]]
    assert (aggregates.multiple_exposure_count, aggregates.days_are_cohorts) == (0, False)
    assert aggregate_table(rows, time="day").days_are_cohorts


@pytest.mark.parametrize(
    ("arms", "expected"),
    [
        (["v10", "v2", "V1"], ("V1", "v2", "v10")),
        ([1.0, 0.0, float("nan")], ("0", "1")),
        ([True, False, None], ("False", "True")),
        (pl.Series(["B", "A", "A"], dtype=pl.Enum(["B", "A", "C"])), ("A", "B")),
        (["new", "NA", "old"], ("new", "old")),
        (["EU", "NA", "NA"], ("EU", "NA")),
    ],
)
@pytest.mark.parametrize("unit", [None, "who"])
def test_variant_names(arms, expected, unit):
    rows = pl.DataFrame({"arm": arms, "x": [0, 1, 1], "who": [1, 2, 3]})
    assert (
        aggregate_table(rows, unit=unit, control=False, independent_rows=True).variants == expected
    )


def test_pandas_objects_of_mixed_types():
    rows = pd.DataFrame({"arm": pd.Categorical([*"AABB"]), "x": [True, None, "no", 1]})
    moments = get_moments(rows)
    assert (moments.unit_count.tolist(), moments.total.tolist()) == ([[1, 2]], [[1, 1]])


def test_nulls_are_excluded_and_counted():
    aggregates = aggregate_table(make_table("arm x", ("A", 0), ("A", None), ("B", 3), (None, 2)))
    assert aggregates.assigned_count.tolist() == [[2, 1]]
    assert aggregates.metrics[0].moments.unit_count.tolist() == [[1, 1]]
    assert aggregates.notes == (
        "1 row with no 'arm' left out.",
        "1 row with no 'x' left out of that metric.",
    )


def make_time(day, hour=12):
    return datetime(2026, 3, day, hour)


EXPOSURES = make_table(
    "who arm at",
    *[
        (1, "A", make_time(1)),
        (1, "A", make_time(3)),
        (2, "B", make_time(2)),
        (3, "B", make_time(5)),
    ],
)
EVENTS = make_table(
    "who at spend",
    ("1", make_time(1, 9), 100),  # before the exposure
    ("1", make_time(2), 5),
    ("1", make_time(3), 7),  # as a window of two days closes
    ("3", make_time(6), 11),
    ("9", make_time(2), 100),  # never exposed
)
JOINED = {"unit": "who", "time": "at", "events": EVENTS}


def test_events_count_from_first_exposure():
    aggregates = aggregate_table(EXPOSURES, "spend", **JOINED)
    moments = aggregates.metrics[0].moments
    assert [day.day for day in aggregates.times] == [1, 2, 3, 5, 6]
    assert moments.total.tolist() == [[0, 0], [5, 0], [12, 0], [12, 0], [12, 11]]
    assert moments.unit_count[-1].tolist() == [1, 2]
    assert aggregates.notes[0].startswith("2 rows of 'spend' (40.0%) left out")


def test_dated_event_counts_on_the_day_of_exposure():
    events = EVENTS.with_columns(on=pl.col("at").dt.date())
    moments = get_moments(EXPOSURES, "spend", **JOINED | {"events": events, "event_time": "on"})
    assert moments.total[-1].tolist() == [112, 11]


def test_unit_as_metric_is_any_event():
    loaded = load_table(EXPOSURES, "who", **JOINED)
    assert loaded.spec.metrics[0].kind == "conversion"
    assert loaded.aggregates[None].metrics[0].moments.total[-1].tolist() == [1, 1]


def test_window_excludes_late_events_and_new_users():
    aggregates = aggregate_table(EXPOSURES, "spend", window="2d", **JOINED)
    assert aggregates.times == (date(2026, 3, 3), date(2026, 3, 4))
    assert aggregates.assigned_count.tolist() == [[1, 0], [1, 1]]
    assert aggregates.metrics[0].moments.total[-1].tolist() == [5, 0]
    assert "1 user left out: the 2d window is still open." in aggregates.notes


def test_start_selects_users_and_end_selects_rows():
    exposures = pl.concat([EXPOSURES, make_table("who arm at", (4, "A", make_time(2)))])
    moments = get_moments(exposures, "spend", start="2026-03-02", **JOINED)
    assert (moments.unit_count[-1].tolist(), moments.total[-1].tolist()) == ([1, 2], [0, 11])
    moments = get_moments(exposures, "spend", end="2026-03-02", **JOINED)
    assert (moments.unit_count[-1].tolist(), moments.total[-1].tolist()) == ([2, 1], [5, 0])


def test_start_and_end_select_days_of_totals():
    rows = make_table("arm day n x", *[(arm, d, 10 * d, d) for arm in "AB" for d in (1, 2, 3, 4)])
    moments = get_moments(rows, visitors="n", time="day", start=2, end=3)
    assert (moments.unit_count.tolist(), moments.total[-1].tolist()) == (
        [[20, 20], [50, 50]],
        [5, 5],
    )


def test_running_totals_carry_over_gaps():
    rows = make_table(
        "arm day n x", ("A", 3, 25, 2), ("A", 1, 10, 1), ("A", 2, 30, None), ("B", 2, 12, 4)
    )
    aggregates = aggregate_table(rows, visitors="n", time="day", cumulative=True)
    assert aggregates.assigned_count.tolist() == [[10, 0], [30, 12], [25, 12]]
    assert aggregates.metrics[0].moments.unit_count.tolist() == [[10, 0], [10, 12], [25, 12]]
    assert aggregates.is_reported.tolist() == [[True, False], [True, True], [True, False]]
    assert not aggregates.has_summed_rows


def test_last_running_total_of_a_day_counts():
    rows = make_table(
        "arm at n x",
        ("A", make_time(1), 9, 2),
        ("A", make_time(1, 8), 4, 1),
        ("B", make_time(1), 5, 0),
    )
    aggregates = aggregate_table(rows, visitors="n", time="at", cumulative=True)
    assert aggregates.assigned_count.tolist() == [[9, 5]]


def test_wide_totals_of_revenue():
    rows = make_table(
        "n_A n_B n_total buyers_A buyers_B buyers_total x_A x_B x_total sq_A sq_B sq_total",
        (9, 8, 17, 2, 0, 2, 4, None, 4, 10, None, 10),
        (5, 5, 10, 1, 1, 2, 5, 2, 7, 25, 4, 29),
    )
    metric = bl.Metric("x", buyers="buyers", squares="sq")
    aggregates = aggregate_table(rows, metric, variant=None, visitors="n")
    moments = aggregates.metrics[0].moments  # A's orders are 1, 3 and 5
    assert (aggregates.variants, aggregates.has_summed_rows) == (("A", "B"), True)
    assert moments.unit_count.tolist() == [[14, 13]]
    assert moments.sum_squared_deviations.tolist() == [[8, 0]]


def test_means_and_variances_are_pooled():
    rows = make_table("arm n x v", ("A", 2, 1e9 + 1, 2), ("A", 2, 1e9 + 5, 2), ("B", 3, 1e9, 1))
    moments = get_moments(rows, bl.Metric("x", variance="v"), visitors="n")  # A: 1e9 + 0, 2, 4, 6
    assert moments.nonzero_count.tolist() == [[4, 3]]
    assert moments.sum_squared_deviations[0] == pytest.approx([20, 2], rel=1e-9)


@pytest.mark.parametrize("unit", [None, "user_id"])
def test_experiments_share_users_but_not_variants_or_days(unit):
    rows = make_table(
        "test user_id arm day x",
        *[("07", 1, "A", 1, 1), ("07", 2, "B", 2, 0), ("x", 1, "C", 5, 1), ("x", 2, "A", 5, 1)],
        ("lone", 1, "A", 1, 1),
    )
    loaded = load_table(rows, experiment="test", time="day", unit=unit, control="A")
    actual = {name: (each.variants, each.times) for name, each in loaded.aggregates.items()}
    assert actual == {"07": (("A", "B"), (1, 2)), "x": (("A", "C"), (5,))}
    assert "at least two" in loaded.skipped["lone"]


TOTALS = make_table("arm day n x", ("A", "2026-03-01", 10, 2), ("B", "2026-03-01", 10, 12))
MANY = pl.select(id=pl.int_range(3_000), arm=pl.int_range(3_000) % 2, x=1, n=2)
USERS = {"independent_rows": True}


@pytest.mark.parametrize(
    ("rows", "metric", "options", "message"),
    [
        (TOTALS, "x", {"visitors": "n"}, "arm = B, .* n = 10, x = 12 .*buyers="),
        (TOTALS, "x", {"visitors": "n", "time": "day"}, "day = 2026-03-01"),
        (TOTALS, "x:revenue", {"visitors": "n"}, "buyers="),
        (TOTALS, bl.Metric("n", buyers="x"), {"visitors": "n"}, "more buyers than visitors"),
        (TOTALS, "x:conversion", USERS, "0 or 1"),
        (TOTALS, "x:money", {}, "The choices are 'conversion'"),
        (TOTALS, "y", {}, "no column 'y'.* 'arm', 'day'"),
        (TOTALS, [], {}, "The columns are 'arm', 'day'"),
        (TOTALS, "x", {"cumulative": True}, "visitors="),
        (TOTALS, "x", {"window": "7d"}, "unit="),
        (TOTALS, "x", {"end": "2026-03-01"}, "time="),
        (TOTALS, "x", {"window": "7d", "unit": "x", "time": "day"}, "longer than the data"),
        (TOTALS, "x:revenue", {"unit": "n"}, "No user is left"),
        (TOTALS.with_columns(x=-1), "x", {"visitors": "n"}, "negative"),
        (TOTALS.select("arm", x=float("inf")), "x", {}, "cannot be a real value"),
        (TOTALS.select("arm", x=None), "x", {}, "no unit with a known 'x'"),
        (TOTALS.with_columns(n=20.5), "x", {"visitors": "n"}, "an integer"),
        (TOTALS.head(1), "x", {"visitors": "n"}, "at least two"),
        (TOTALS.head(0), "x", {}, "no rows"),
        (TOTALS, "x", {"visitors": "n", "control": "C"}, "'C'"),
        (TOTALS, ["x", "x"], USERS, "Two metrics"),
        (MANY, "x", {"visitors": "n", "cumulative": True}, "time="),
        (MANY.select("x", arm="id"), "x", USERS, "limit for `variant="),
        (MANY, "x", {"by": "id"}, "limit for `by="),
        (MANY, "x", {"time": "id"}, "distinct days"),
    ],
)
def test_invalid_input_is_explained(rows, metric, options, message):
    with pytest.raises(bl.InputError, match=message):
        load_table(rows, metric, **options)
