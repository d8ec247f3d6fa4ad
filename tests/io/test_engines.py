"""Every engine and format gives the same values. Expected values: computed in plain Python."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from engines import LOCAL_ENGINES, SQL_ENGINES

from bayeslift import io
from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.spec.conditions import Condition
from bayeslift.spec.source import SourceSpec
from bayeslift.spec.table import TableSpec

ENGINES = [*LOCAL_ENGINES, *SQL_ENGINES]
ODD_NAME = """spend. "net"; it's"""
INSTANTS = [
    datetime(2026, 3, 28, 22, 30, 0, 250_000, UTC) + timedelta(hours=12 * i) for i in range(4)
]
LOCAL_TIMES = [instant.astimezone(ZoneInfo("Europe/Berlin")) for instant in INSTANTS]
ROWS = pl.DataFrame(
    {
        "row": [0, 1, 2, 3],
        "arm": ["A", " a", "b' --", None],
        "flag": [True, False, None, True],
        ODD_NAME: [9.9, float("nan"), None, 1.0],
        "text": ["$1,200.50", "no", "", "3.25"],
        "version": ["1.1", "1.10", "2", "2.0"],
        "date": [date(2026, 3, day) for day in (1, 2, 3, 4)],
        "aware": pl.Series(INSTANTS).dt.convert_time_zone("America/New_York"),
        "naive": [instant.replace(tzinfo=None) for instant in INSTANTS],
        "iso": [time.isoformat() for time in LOCAL_TIMES],
        "words": [f"{time:%d %b %Y %I:%M:%S.%f %p %z}" for time in LOCAL_TIMES],
        "unix": [round(instant.timestamp() * 1_000) for instant in INSTANTS],
    }
)
CONDITIONS = {
    "arm=a": [0, 1],
    "arm=b' --,": [2, 3],
    "arm!=A": [2, 3],
    "arm=nothing": [],
    "flag=true": [0, 3],
    "flag=0": [1],
    f"{ODD_NAME}=9.90,1": [0, 3],
    f"{ODD_NAME}=": [1, 2],
    f"{ODD_NAME}>1": [0],
    "text>=3.25": [0, 3],
    "version=1.10": [1],
    "version=2": [2, 3],
    "date<2026-03-03": [0, 1],
    "aware=2026-03-29": [1],
    "iso>2026-03-29T10:30:00Z": [1, 2, 3],
}


def parse_condition(text):
    return Condition.parse(text, Option("where"))


def collect_rows(table, **expressions):
    return io.collect(table.frame.select("c0", **expressions)).sort("c0").drop("c0")


@pytest.mark.parametrize("engine", ENGINES)
def test_numbers_and_labels(load_table, read_columns, engine):
    columns = read_columns(load_table(engine, ROWS), ["arm", "date"], ["flag", ODD_NAME, "text"])
    assert columns == {
        "arm": ["A", "a", "b' --", None],
        "date": ["2026-03-01", "2026-03-02", "2026-03-03", "2026-03-04"],
        "flag": [1, 0, None, 1],
        ODD_NAME: [9.9, None, None, 1],
        "text": [1200.5, 0, None, 3.25],
    }


@pytest.mark.parametrize("engine", ENGINES)
def test_times(load_table, open_table, engine):
    table, spec = open_table(load_table(engine, ROWS)), TableSpec(timezone="Europe/Berlin")
    for name in ("date", "aware", "naive", "iso", "words", "unix"):
        time = io.detect_time(table, table.find_column(name), spec, allow_numbers=True)
        days, seconds = collect_rows(table, day=time.day, seconds=time.seconds)
        assert time.has_clock == (name != "date")
        if name == "date":
            assert list(map(time.to_time, days)) == ROWS["date"].to_list()
        else:
            assert list(map(time.to_time, days)) == [time.date() for time in LOCAL_TIMES], name
            expected = [instant.timestamp() for instant in INSTANTS]
            assert seconds.to_list() == pytest.approx(expected, abs=1e-4, rel=0), name


@pytest.mark.parametrize("engine", ENGINES)
def test_conditions(load_table, open_table, engine):
    options = {"where": list(CONDITIONS), "timezone": "Europe/Berlin"}
    table, spec = open_table(load_table(engine, ROWS), **options), TableSpec(**options)
    matches = {f"m{i}": io.build_condition(table, c, spec) for i, c in enumerate(spec.where)}
    rows = collect_rows(table, **matches)
    assert not any(series.null_count() for series in rows)
    assert dict(zip(CONDITIONS, (s.arg_true().to_list() for s in rows), strict=True)) == CONDITIONS


def test_unmatched_condition_names_the_nearest_value(open_table):
    table = open_table({"country": ["Norway", "Sweden"], "age": [30, 40]})
    condition = parse_condition("country=Norway,Swedn")
    assert io.find_unmatched_values(table, condition) == ["Swedn"]
    error = io.make_unmatched_condition_error(table, condition, "where")
    assert "'country=Swedn'" in str(error)
    assert "Did you mean 'Sweden'" in str(error)
    assert "'30', '40'" in str(
        io.make_unmatched_condition_error(table, parse_condition("age>50"), "where")
    )
    with pytest.raises(InputError, match="requires a number"):
        io.build_condition(table, parse_condition("country>N"), TableSpec())


LARGE_IDS = [2**64 - 1, 2**64 - 2]
UUIDS = [UUID(int=2**127 + 0xABC), UUID(int=7)]
ID_PAIRS = {
    "integer and text": (pl.Series([7, 8]), [" 7", "8.0"]),
    "integer and float": (pl.Series([7, 10**15], dtype=pl.Int64), [7.0, 1e15]),
    "uint64": (pl.Series(LARGE_IDS, dtype=pl.UInt64), list(map(str, LARGE_IDS))),
    "decimal": (
        pl.Series(map(Decimal, LARGE_IDS), dtype=pl.Decimal(38, 0)),
        list(map(str, LARGE_IDS)),
    ),
    "binary": (pl.Series([uuid.bytes for uuid in UUIDS]), [str(uuid).upper() for uuid in UUIDS]),
    "address": (pl.Series(["Ann@a.example", "Bo"]), ["ann@A.example ", "Bo"]),
}


@pytest.mark.parametrize("engine", ["polars", "pandas", "duckdb", "ibis", "postgres", "spark"])
def test_ids_join_across_types(load_table, open_table, engine):
    pairs = {n: pair for n, pair in ID_PAIRS.items() if (engine, n) != ("postgres", "uint64")}
    left, right = (
        open_table(
            load_table(
                engine, pl.DataFrame({"row": [0, 1]} | {n: p[side] for n, p in pairs.items()})
            )
        )
        for side in (0, 1)
    )
    for name in pairs:
        ids = io.build_join_ids([(table, table.find_column(name)) for table in (left, right)])
        joined = left.frame.select("c0", id=ids[0]).join(
            right.frame.select(r="c0", id=ids[1]), "id"
        )
        assert sorted(io.collect(joined.select("c0", "r")).rows()) == [(0, 0), (1, 1)], name


def test_blank_ids_are_null(open_table):
    table = open_table({"text": ["u1", " ", "NULL"], "float": [1.0, float("nan"), None]})
    ids = {column.key: io.build_id(table, column) for column in table.columns}
    assert io.collect(table.frame.select(**ids)).rows() == [("u1", 1), (None, None), (None, None)]


@pytest.mark.parametrize("engine", ["polars", "duckdb", "ibis", "postgres", "spark"])
def test_sample_by_hash_keeps_whole_values_in_any_order(load_table, open_table, engine):
    rows = pl.DataFrame({"id": [f"u{index % 1_000}" for index in range(2_000)]})
    samples = []
    for ordered_rows in (rows, rows.reverse()):
        table = open_table(load_table(engine, ordered_rows))
        samples.append(io.collect(io.sample_by_hash(table, table.columns[0], 0.2))["c0"].sort())
    assert samples[0].equals(samples[1])
    assert len(samples[0]) == 2 * samples[0].n_unique()
    assert 150 < samples[0].n_unique() < 250  # 200, within 4 binomial standard deviations


@pytest.mark.parametrize("engine", ["polars", "pandas", "parquet", "duckdb", "ibis", "spark"])
def test_nested_fields(load_table, read_columns, engine):
    rows = pl.DataFrame({"p": [{"arm": "A", "cart": {"value": 2.5, "items": [1]}}, None]})
    columns = read_columns(load_table(engine, rows), ["p.arm"], ["p.cart.value"])
    assert columns == {"p.arm": ["A", None], "p.cart.value": [2.5, None]}


def test_pandas_types_and_index(read_columns):
    frame = pd.DataFrame(
        {
            "category": pd.Categorical([2, None]),
            "interval": pd.cut([1, 5], [0, 2, 9]),
            "nullable": pd.array([None, 2**60 + 1], "Int64"),
            "string": pd.array(["a", None], "string"),
            "sparse": pd.arrays.SparseArray([0.0, 1.5]),
            "period": pd.period_range("2026-03-01", periods=2),
            "offset": pd.to_datetime(["2026-03-02T01:00+01:00", None]),
            "seconds": np.array(["2026-03-02", "NaT"], "datetime64[s]"),
            "half": np.array([1, 2], np.float16),
            0: [True, "true"],
        },
        index=pd.Index(["u1", "u2"], name="user"),
    )
    expected = {
        "category": ["2", None],
        "interval": ["(0, 2]", "(2, 9]"],
        "nullable": [None, str(2**60 + 1)],
        "string": ["a", None],
        "sparse": ["0", "1.5"],
        "period": ["2026-03-01", "2026-03-02"],
        "offset": ["2026-03-02", None],
        "seconds": ["2026-03-02", None],
        "half": ["1", "2"],
        "0": ["True", "True"],
        "user": ["u1", "u2"],
    }
    assert read_columns(frame, list(expected)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": 7}, "from this int"),
        ({"data": {"a": ["\ud800"]}}, "surrogates"),
        ({"data": {"a": [1], "b": [1, 2]}}, "same number of values"),
        ({"data": ROWS, "table": "t"}, "is for a database URL"),
        ({"data": ["a.csv", "sqlite:///a.db"]}, "must be the only source"),
        ({"data": []}, "There is no data"),
    ],
)
def test_invalid_source_is_refused(options, message):
    with (
        pytest.raises(InputError, match=message),
        io.open_tables(SourceSpec(**options), TableSpec()),
    ):
        pass


def test_tables_on_different_engines_are_refused(load_table):
    source = SourceSpec(data=ROWS, events=load_table("duckdb", ROWS))
    with pytest.raises(InputError, match="different engines"), io.open_tables(source, TableSpec()):
        pass


def test_data_error_is_an_input_error_and_a_bug_is_not(load_table, open_table):
    table = open_table(path := load_table("parquet", ROWS))
    with pytest.raises(pl.exceptions.InvalidOperationError):
        io.collect(table.frame.select(nw.col("c1").cast(nw.Int64)))
    path.unlink()
    with pytest.raises(InputError, match="Could not read"):
        io.collect(table.frame)
