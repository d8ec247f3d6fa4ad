"""Column names, row order and format never change a result. Expected means: NumPy, on the rows."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from simulated_tables import (
    AMBIGUOUS_SCENARIOS,
    CLEAN_SCENARIOS,
    assert_means,
    assert_same_outcome,
)

import bayeslift as bl

FORMATS = ["polars", "pandas", "pyarrow", "csv", "parquet", "jsonl", "xlsx", "sqlite", "duckdb"]
NAMES = [
    *("user_id", "id", "order_id", "experiment_id", "date", "week", "timestamp", "visitors", "n"),
    *("revenue", "rating", "errors", "conversion_rate", "currency", "variant", "unit", "day"),
    *("c0", "row_count", "value", "x", "Größe", "a b", "it's", "select", "^x.*$", "*"),
]
SEEDS = st.integers(0, 2**32)
# `load_table` keeps no state that an example depends on.
for_each_scenario = settings(
    max_examples=max(settings().max_examples // 15, 1),
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.mark.parametrize("make_scenario", CLEAN_SCENARIOS + AMBIGUOUS_SCENARIOS)
@for_each_scenario
@given(seed=SEEDS, data=st.data())
def test_outcome_is_invariant(load_table, make_scenario, seed, data):
    scenario = make_scenario(np.random.default_rng(seed))
    expected = scenario.analyze()
    if scenario.means is None:
        assert isinstance(expected, list), "an ambiguous table was accepted"
    else:
        assert_means(expected, scenario)

    sort_key = data.draw(st.sampled_from([None, *scenario.data.columns]), label="sort key")
    reordered = scenario.map_tables(
        lambda rows: (
            rows.sort(sort_key)
            if sort_key in rows.columns
            else rows.sample(fraction=1, shuffle=True, seed=seed)
        )
    )
    engine = data.draw(st.sampled_from(FORMATS), label="format")
    assert_same_outcome(
        reordered.map_tables(lambda rows: load_table(engine, rows)).analyze(), expected
    )

    names = dict(
        zip(scenario.column_names, data.draw(st.permutations(NAMES), label="names"), strict=False)
    )
    outcome = scenario.rename_columns(names).analyze()
    if not isinstance(outcome, list):
        if scenario.means is not None:
            assert_same_outcome(outcome, expected)
        else:  # only the documented name `revenue` settles a question: its nulls are zeros
            assert (make_scenario.__name__, names["paid"]) == ("make_null_amounts", "revenue")


VALUE_POOLS = [
    [0, 1],
    [True, False, None],
    [0.0, 2.5, float("nan"), None],
    [40, 900, 20260301, 1772409600],
    [date(2026, 3, 1), date(2026, 3, 2), None],
    [datetime(2026, 3, 1, 9), datetime(2026, 3, 2, 23)],
    ["2026-03-01", "2026-03-02", "2026-03-02 10:00:00", "2026-13-45"],
    ["01/02/2026", "02/02/2026", "Mar 3", ""],
    ["All", "Total", "phone", "a@b.example", None],
    [None],
]
ROLE_CHOICES = {
    "unit": ["user_id"],
    "visitors": ["n"],
    "time": ["date", "day"],
    "by": ["value"],
    "cluster": ["id"],
}


@st.composite
def draw_irregular_table(draw):
    row_count = draw(st.integers(2, 10))

    def draw_column(pool):
        return draw(st.lists(st.sampled_from(pool), min_size=row_count, max_size=row_count))

    columns = {"arm": ["A", "B", *draw_column(["A", "B", "All", None])[2:]]}
    columns["x"] = draw_column(draw(st.sampled_from(VALUE_POOLS[:3])))
    names = ["user_id", "id", "n", "date", "day", "value", "order_id", "experiment_id"]
    for name in draw(st.lists(st.sampled_from(names), unique=True, max_size=5)):
        columns[name] = draw_column(draw(st.sampled_from(VALUE_POOLS)))
    return pl.DataFrame(columns)


def test_irregular_tables_give_a_result_or_an_input_error(load_table):
    outcomes = []

    @given(draw_irregular_table(), st.sampled_from(["polars", "pandas", "csv"]), st.data())
    def analyze_table(rows, engine, data):
        options = {
            option: data.draw(st.sampled_from([None, *(name for name in names if name in rows)]))
            for option, names in ROLE_CHOICES.items()
        }
        metric = data.draw(st.sampled_from(["x", "x:count", "x:mean", "x=1"]))
        try:
            analysis = bl.analyze(
                load_table(engine, rows), variant="arm", metrics=metric, **options
            )
        except bl.InputError:
            outcomes.append(False)
        else:
            outcomes.append(bool(analysis.to_dict()["verdict"]["message"]))

    analyze_table()
    assert 0.2 < np.mean(outcomes) < 1
