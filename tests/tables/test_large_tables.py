"""The shortcuts that only large tables take change no result. Expected values: NumPy."""

import numpy as np
import polars as pl
import pytest

import bayeslift as bl
from bayeslift.messages import Option

ROW_COUNT = 320_000


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    flags = random.integers(0, 2, (3, ROW_COUNT))
    return pl.DataFrame({"arm": np.where(flags[0], "new", "control"), "x": flags[1], "y": flags[2]})


def list_options(rows, **options):
    with pytest.raises(bl.ClarificationRequest) as caught:
        bl.analyze(rows, variant="arm", metrics="x", **options)
    return [option for choice in caught.value.choices for option in choice.options]


def test_flag_with_late_nulls_and_other_values(rows):
    late_values = pl.Series([None, 7, 7, -2] * 50, dtype=pl.Int64)
    rows = rows.with_columns(x=pl.concat([rows["x"][:-200], late_values]))
    small, large = (
        bl.analyze(table, variant="arm", metrics=["x:mean", "y"]).to_dict()["metrics"]
        for table in (rows.reverse(), rows)  # reversed, x does not start as a flag
    )
    for index, name in enumerate("xy"):
        for variant, other in zip(large[index]["variants"], small[index]["variants"], strict=True):
            values = rows.filter(arm=variant["name"])[name].drop_nulls().to_numpy()
            assert variant["units"] == len(values)
            assert variant["observed"] == pytest.approx(values.mean(), rel=1e-9)
            assert variant["prob_best"] == pytest.approx(other["prob_best"], rel=1e-9)


def test_clusters_that_start_late_are_found(rows):
    index = pl.int_range(pl.len())
    store = pl.when(index < 20_000).then(0).otherwise(2 + index % 5 * 2 + (pl.col("arm") == "new"))
    assert Option("cluster", "store") in list_options(rows.with_columns(store=store))


def test_many_rows_of_totals_are_found():
    hours = pl.datetime_range(pl.datetime(2022, 1, 1), pl.datetime(2025, 1, 1), "1h", eager=True)
    totals = pl.DataFrame({"hour": hours}).join(pl.DataFrame({"arm": ["A", "B"]}), how="cross")
    traffic = np.random.default_rng(0).poisson(900, len(totals))
    totals = totals.with_columns(traffic=traffic, x=traffic // 10)
    assert Option("visitors", "traffic") in list_options(totals, time="hour")


@pytest.mark.parametrize("option", ["experiment", "variant", "by"])
def test_ids_as_labels_are_refused_before_the_scan(rows, monkeypatch, option):
    monkeypatch.setattr("bayeslift.inspection.profile.scan_table", pytest.fail)
    analyze = bl.analyze_each if option == "experiment" else bl.analyze
    with pytest.raises(bl.InputError, match="'id' has more than"):
        analyze(rows.with_row_index("id"), **{"variant": "arm", "metrics": "x", option: "id"})
