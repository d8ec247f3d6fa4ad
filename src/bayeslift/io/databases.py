"""Tables in a database that a URL names. Nothing in the database or its sessions is changed."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from bayeslift.errors import InputError, format_list, make_unknown_name_error
from bayeslift.io.engines import make_read_error
from bayeslift.io.frames import wrap_frame
from bayeslift.io.objects import wrap_cursor
from bayeslift.io.paths import get_database_path
from bayeslift.io.table import InputTable, find_name_index
from bayeslift.messages import Option
from bayeslift.redaction import redact_passwords

_QUERY_START = re.compile(r"(?is)\s*(select\s|with\s|\(|--|/\*)")
_SINGLE_SELECT_MESSAGE = "The query must be a single SELECT that changes nothing."


@contextmanager
def open_database(
    url: str, names: Sequence[str | None], decimal: str | None
) -> Iterator[list[InputTable]]:
    """Yield a table for each table name or query, and close the connection afterwards."""
    scheme = url.partition("://")[0].lower()
    if scheme in ("http", "https", "ftp", "s3", "gs", "file"):
        raise InputError("Only databases are read by URL. Download the file, and give its path.")
    path = get_database_path(url)
    if path is not None and not path.is_file():
        raise InputError(f"There is no database file at {str(path)!r}.")
    with ExitStack() as stack:
        try:
            if path is not None and scheme == "sqlite":
                tables = _read_sqlite(path, names, decimal)
            elif path is not None:
                tables = _open_duckdb_tables(path, names, stack)
            else:
                tables = _open_ibis_tables(url, scheme, names, stack)
        except InputError:
            raise
        except Exception as error:  # the URL and the queries are the user's; drivers share no class
            message = redact_passwords(str(make_read_error("the database", error)), [url])
        else:
            yield tables
            return
    # Raised outside the handler, so that the driver's error and its password are not attached.
    raise InputError(message)


def _read_sqlite(path: Path, names: Sequence[str | None], decimal: str | None) -> list[InputTable]:
    tables = []
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
        listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
        table_names = [name for (name,) in connection.execute(listing)]
        for name in names:
            if name is not None and _QUERY_START.match(name):
                query, label = name, "the query"
            else:
                name = _get_table_name(name and name.removeprefix("main."), table_names)
                query, label = f"SELECT * FROM {_quote(name)}", repr(name)
            cursor = connection.execute(query)
            if cursor.description is None:
                raise InputError(_SINGLE_SELECT_MESSAGE)
            tables.append(wrap_cursor(cursor, label, decimal))
    return tables


def _open_duckdb_tables(
    path: Path, names: Sequence[str | None], stack: ExitStack
) -> list[InputTable]:
    if not (find_spec("duckdb") and find_spec("pyarrow")):
        raise InputError("Reading this database requires pip install 'bayeslift[duckdb]'.")
    import duckdb

    connection = stack.enter_context(duckdb.connect(path, read_only=True))
    listing = "SELECT table_name FROM information_schema.tables WHERE table_schema = ?"
    tables = []
    for name in names:
        if name is not None and _QUERY_START.match(name):
            statement_types = [statement.type for statement in connection.extract_statements(name)]
            if statement_types != [duckdb.StatementType.SELECT]:
                raise InputError(_SINGLE_SELECT_MESSAGE)
            query, label = name, "the query"
        else:
            schema, _, table_name = (name or "").rpartition(".")
            rows = connection.execute(listing, [schema or "main"]).fetchall()
            name = _get_table_name(name and table_name, [row[0] for row in rows])
            query, label = f"FROM {_quote(schema or 'main')}.{_quote(name)}", repr(name)
        tables.append(wrap_frame(connection.sql(query), label, None))
    return tables


def _quote(identifier: str) -> str:
    return '"{}"'.format(identifier.replace('"', '""'))


def _open_ibis_tables(
    url: str, scheme: str, names: Sequence[str | None], stack: ExitStack
) -> list[InputTable]:
    if not find_spec("ibis"):
        raise InputError("Reading a database requires Ibis: pip install 'bayeslift[sql]'.")
    import ibis  # type: ignore[import-untyped, unused-ignore]

    if scheme not in ("postgres", "postgresql"):
        backend = ibis.connect(url)
        stack.callback(backend.disconnect)
        return [_open_ibis_table(backend, name) for name in names]

    # Everything runs in one transaction, which closing the connection rolls back. So all passes
    # see one snapshot, and no setting outlives it on a connection that a pooler shares.
    connection = stack.enter_context(closing(_connect_postgres(url)))
    backend = ibis.postgres.from_connection(connection)
    tables = [_open_ibis_table(backend, name) for name in names]
    # Only now: Ibis finds a query's columns by creating a temporary view, which runs nothing.
    connection.execute("SET TRANSACTION READ ONLY")
    stack.callback(_roll_back, connection)
    return tables


def _connect_postgres(url: str) -> Any:
    """Return a connection with an open transaction, from `postgres://.../database[/schema]`."""
    import psycopg

    parts = urlsplit(url)
    database, _, schema = unquote(parts.path).removeprefix("/").partition("/")
    parameters: dict[str, Any] = {
        "host": parts.hostname,
        "port": parts.port,
        "user": unquote(parts.username or "") or None,
        "password": unquote(parts.password or "") or None,
        "dbname": database or None,
        **dict(parse_qsl(parts.query)),
    }
    schema = parameters.pop("schema", schema)
    connection = psycopg.connect(**parameters, prepare_threshold=None)
    connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    connection.execute(
        "SELECT set_config('search_path', coalesce(%s, current_setting('search_path')), true)",
        [schema or None],
    )
    return connection


def _roll_back(connection: Any) -> None:
    """End the transaction, so that a pooler can reuse its server connection."""
    if not connection.closed:
        connection.rollback()


def _open_ibis_table(backend: Any, name: str | None) -> InputTable:
    import sqlglot
    from sqlglot import exp

    if name is not None and _QUERY_START.match(name):
        query, *others = filter(None, sqlglot.parse(name, read=backend.dialect))
        if others or not isinstance(query, exp.Query) or query.find(exp.DML, exp.Into):
            raise InputError(_SINGLE_SELECT_MESSAGE)
        return wrap_frame(backend.sql(name.strip().rstrip(";")), "the query", None)
    schema, _, table_name = (name or "").rpartition(".")
    table_names = backend.list_tables(database=schema or None)
    table_name = _get_table_name(name and table_name, table_names)
    return wrap_frame(backend.table(table_name, database=schema or None), repr(table_name), None)


def _get_table_name(name: str | None, table_names: Sequence[str]) -> str:
    if name is None:
        raise InputError(
            "Name a table or give a SELECT query with ",
            Option("table"),
            f". The tables are {format_list(table_names)}.",
        )
    if (index := find_name_index(name, table_names, "table")) is None:
        raise make_unknown_name_error("table", name, table_names)
    return table_names[index]
