"""Databases by URL, on real servers. Expected values: the rows that each test stores."""

import sqlite3
import traceback
from contextlib import closing

import polars as pl
import pytest
from engines import PASSWORD, upload_to_postgres, upload_to_sqlite

from bayeslift import io
from bayeslift.errors import InputError
from bayeslift.spec.source import SourceSpec
from bayeslift.spec.table import TableSpec

COLUMNS = {"arm": ["A", "B"], "x": [1.5, None]}


@pytest.fixture(scope="module")
def warehouse_url(postgres, postgres_url):
    upload_to_postgres(postgres, "Test Rows", pl.DataFrame(COLUMNS))
    postgres.con.execute("CREATE SEQUENCE counter")
    return postgres_url


@pytest.fixture(params=["postgres", "sqlite", "duckdb"])
def database_url(request, tmp_path):
    path = tmp_path / "shop.db"
    if request.param == "postgres":
        return request.getfixturevalue("warehouse_url")
    if request.param == "sqlite":
        upload_to_sqlite(path, "Test Rows", pl.DataFrame(COLUMNS))
    else:
        with pytest.importorskip("duckdb").connect(path) as connection:
            connection.from_arrow(pl.DataFrame(COLUMNS).to_arrow()).create('"Test Rows"')
    return f"{request.param}://{path}"


@pytest.mark.parametrize("table", ["Test Rows", "test rows", 'SELECT * FROM "Test Rows";'])
def test_table_or_query(database_url, read_columns, table):
    assert read_columns(database_url, ["arm"], ["x"], table=table) == COLUMNS


def test_events_in_the_same_database(database_url):
    source = SourceSpec(data=database_url, table="Test Rows", events=["Test Rows"] * 2)
    with io.open_tables(source, TableSpec()) as tables:
        assert len(io.collect(tables.data.frame.join(tables.events[0].frame, on="c0"))) == 4


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (None, "The tables are .*'Test Rows'"),
        ("Test Rowz", "Did you mean 'Test Rows'"),
        ("SELECT arm FROM nowhere", "nowhere"),
        ('SELECT 1; DROP TABLE "Test Rows"', "single SELECT|one statement"),
        ('WITH t AS (SELECT 1) DELETE FROM "Test Rows"', "single SELECT|readonly"),
    ],
)
def test_invalid_or_writing_query_is_refused(database_url, read_columns, table, message):
    with pytest.raises(InputError, match=message):
        read_columns(database_url, ["arm"], table=table)
    assert read_columns(database_url, ["arm"], ["x"], table="Test Rows") == COLUMNS


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT nextval('counter') AS x", "read-only"),
        ('WITH t AS (DELETE FROM "Test Rows" RETURNING *) SELECT * FROM t', "single SELECT"),
        ('SELECT * FROM "Test Rows" WHERE pg_terminate_backend(pg_backend_pid())', "connection"),
    ],
)
def test_postgres_query_with_side_effect_is_refused(warehouse_url, read_columns, query, message):
    with pytest.raises(InputError, match=message) as caught:
        read_columns(warehouse_url, numbers=["x"], table=query)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))


def test_pooled_connection_keeps_no_setting(warehouse_url, pgbouncer_url, read_columns):
    import psycopg

    def get_session_state():
        with psycopg.connect(pgbouncer_url.replace("postgres://", "postgresql://")) as connection:
            return connection.execute(
                "SELECT pg_backend_pid(), current_setting('transaction_read_only'), "
                "current_setting('search_path'), current_setting('transaction_isolation')"
            ).fetchone()

    expected = get_session_state()
    query = "SELECT current_setting('transaction_read_only') AS state"
    assert read_columns(f"{pgbouncer_url}/public", ["state"], table=query) == {"state": ["on"]}
    assert expected[1] == "off"
    assert get_session_state() == expected


def test_passes_see_one_snapshot(postgres, postgres_url):
    upload_to_postgres(postgres, "growing", pl.DataFrame({"x": [1]}))
    with io.open_tables(
        SourceSpec(data=postgres_url, table="public.growing"), TableSpec()
    ) as tables:
        postgres.con.execute("INSERT INTO growing VALUES (2)")
        assert len(io.collect(tables.data.frame)) == 1


def test_postgres_types(postgres, postgres_url, read_columns):
    uuid, number = "00000000-0000-0000-0000-000000000abc", "12345678901234567890"
    postgres.con.execute(
        "CREATE TYPE plan AS ENUM ('free'); CREATE TABLE typed AS SELECT 'free'::plan AS plan, "
        f"'{uuid}'::uuid AS id, {number}::numeric AS number, 0.1234567890123::numeric AS amount, "
        "'{}'::jsonb AS payload, ARRAY[1] AS tags, interval '1 day' AS span, point(1, 2) AS point"
    )
    columns = read_columns(postgres_url, ["plan", "id"], ["amount"], table="typed")
    assert columns == {"plan": ["free"], "id": [uuid], "amount": [0.1234567890123]}
    with io.open_tables(SourceSpec(data=postgres_url, table="typed"), TableSpec()) as tables:
        ids = io.build_id(tables.data, tables.data.find_column("number"))
        assert io.collect(tables.data.frame.select(id=ids)).item() == number
        assert len(tables.data.head) == 1


@pytest.mark.parametrize(("old", "new"), [("-word", "-typo"), ("postgres://", "postgers://")])
def test_password_is_absent_from_errors(warehouse_url, read_columns, old, new):
    url = warehouse_url.replace(old, new)
    with pytest.raises(InputError, match="Could not read the database") as caught:
        read_columns(url, table="Test Rows")
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


def test_sqlite_text_in_integer_column(tmp_path, read_columns):
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
        connection.executescript(
            "CREATE TABLE t (rating INTEGER, note INTEGER);"
            "INSERT INTO t VALUES (4, 1), ('', 'unknown'), (2.125, 1)"
        )
    url = f"sqlite://{tmp_path}/t.db"
    assert read_columns(url, numbers=["rating"], table="t") == {"rating": [4, None, 2.125]}
    with pytest.raises(InputError, match="'unknown' in data row 2"):
        read_columns(url, numbers=["note"], table="t")


@pytest.mark.parametrize("scheme", ["sqlite", "duckdb"])
def test_missing_database_file_is_not_created(tmp_path, read_columns, scheme):
    with pytest.raises(InputError, match="no database file"):
        read_columns(f"{scheme}://{tmp_path}/absent.db", table="t")
    assert not list(tmp_path.iterdir())
