"""Fixtures of real engines: temporary PostgreSQL and pgbouncer servers on loopback, and Spark."""

import importlib.util
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import pytest

PASSWORD = "s3cret-word"
LOCAL_ENGINES = ["polars", "pandas", "pyarrow", "csv", "parquet", "jsonl"]
SQL_ENGINES = ["sqlite", "duckdb", "ibis", "postgres", "spark"]

_SERVER_USER = "postgres" if os.geteuid() == 0 else None  # the servers refuse to run as root
_STARTUP_TIMEOUT = 20


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until_listening(port):
    deadline = time.monotonic() + _STARTUP_TIMEOUT
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    pytest.fail(f"no server is listening on port {port}")


@pytest.fixture(scope="session")
def server_directory():
    with tempfile.TemporaryDirectory() as directory:
        if _SERVER_USER:
            shutil.chown(directory, _SERVER_USER)
        yield Path(directory)


@pytest.fixture(scope="session")
def postgres_url(require_dependency, request):
    """The URL of a server whose default time zone is not UTC."""
    candidates = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    initdb = require_dependency(next(filter(None, candidates), None), "PostgreSQL")
    require_dependency(all(map(importlib.util.find_spec, ["ibis", "psycopg"])), "Ibis with psycopg")
    directory, port = request.getfixturevalue("server_directory"), find_free_port()

    def run_program(program, *arguments):
        command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
        subprocess.run(
            command, check=True, user=_SERVER_USER, cwd=directory, stdout=subprocess.DEVNULL
        )

    (directory / "password").write_text(PASSWORD)
    run_program("initdb", "-U", "analyst", "-A", "scram-sha-256", "--pwfile=password", "-NEUTF8")
    options = f"-F -h 127.0.0.1 -p {port} -k '' -c timezone=Asia/Tokyo -c jit=off"
    run_program("pg_ctl", "-l", "log", "-o", options, "start")
    yield f"postgres://analyst:{PASSWORD}@127.0.0.1:{port}/postgres"
    run_program("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="session")
def pgbouncer_url(require_dependency, postgres_url, server_directory):
    """The URL of a transaction pooler whose clients all share one server connection."""
    search_path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    program = require_dependency(shutil.which("pgbouncer", path=search_path), "pgbouncer")
    port, server_port = find_free_port(), urlsplit(postgres_url).port
    (server_directory / "users").write_text(f'"analyst" "{PASSWORD}"\n')
    (server_directory / "pgbouncer.ini").write_text(
        f"[databases]\npostgres = host=127.0.0.1 port={server_port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\n"
        "pool_mode = transaction\ndefault_pool_size = 1\n"
    )
    command = [program, "--quiet", "pgbouncer.ini"]
    with subprocess.Popen(command, user=_SERVER_USER, cwd=server_directory) as process:
        try:
            wait_until_listening(port)
            yield postgres_url.replace(f":{server_port}/", f":{port}/")
        finally:
            process.kill()


@pytest.fixture(scope="session")
def postgres(postgres_url):
    """An Ibis backend, whose session is not in UTC."""
    import ibis

    backend = ibis.connect(postgres_url)
    backend.con.execute("SET TIMEZONE = 'Asia/Tokyo'")
    yield backend
    backend.disconnect()


@pytest.fixture(scope="session")
def spark(require_dependency):
    """A local session that is not in UTC."""
    is_installed = importlib.util.find_spec("pyspark") and shutil.which("java")
    require_dependency(is_installed, "PySpark with Java")
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": "America/Los_Angeles",
        # On tiny tables, compilation costs more than it saves.
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.adaptive.enabled": "false",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield session
    session.stop()


def upload_to_postgres(backend, name, rows):
    """Create a table by COPY, which keeps NaN apart from null."""
    import ibis

    table = backend.create_table(name, schema=ibis.Schema.from_polars(rows.schema))
    with backend.con.cursor() as cursor, cursor.copy(f'COPY "{name}" FROM STDIN') as copy:
        for row in rows.rows():
            copy.write_row(row)
    return table


def upload_to_sqlite(path, name, rows):
    """Create a table whose dates, timestamps and decimals are text, as SQLite has no others."""
    values = [
        [value if isinstance(value, int | float | bytes | None) else str(value) for value in row]
        for row in rows.rows()
    ]
    columns = ", ".join('"{}"'.format(column.replace('"', '""')) for column in rows.columns)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f'CREATE TABLE "{name}" ({columns})')
        connection.executemany(
            f'INSERT INTO "{name}" VALUES ({",".join("?" * rows.width)})', values
        )


@pytest.fixture
def load_table(request, tmp_path):
    """Return `load_table(engine, rows)`, which gives a Polars frame as a source on that engine.

    The engines are `LOCAL_ENGINES`, `SQL_ENGINES` and "xlsx". One test's tables share a connection.
    """
    connections = {}

    def load_table(engine, rows):
        name = f"t{uuid4().hex}"
        path = tmp_path / f"{name}.{engine}"
        writers = {"csv": "csv", "parquet": "parquet", "jsonl": "ndjson", "xlsx": "excel"}
        if engine in writers:
            getattr(rows, f"write_{writers[engine]}")(path)
            return path
        if engine == "postgres":
            return upload_to_postgres(request.getfixturevalue("postgres"), name, rows)
        if engine == "spark":
            rows.write_parquet(path)
            return request.getfixturevalue("spark").read.parquet(str(path))
        if engine == "sqlite":
            upload_to_sqlite(tmp_path / "tables.db", name, rows)
            backend = pytest.importorskip("ibis").sqlite.connect(tmp_path / "tables.db")
            schema = dict.fromkeys(rows.columns, "string")  # Ibis requires a declared type
            return backend.sql(f'SELECT * FROM "{name}"', schema=schema)
        if engine in ("duckdb", "ibis"):
            if "duckdb" not in connections:
                connections["duckdb"] = pytest.importorskip("duckdb").connect()
            connection = connections["duckdb"]
            connection.from_arrow(rows.to_arrow()).create(name)
            if engine == "ibis" and "ibis" not in connections:
                connections["ibis"] = pytest.importorskip("ibis").duckdb.from_connection(connection)
            connection.execute("SET TimeZone = 'Pacific/Auckland'")
            return connections[engine].table(name)
        return getattr(
            rows, {"polars": "lazy", "pandas": "to_pandas", "pyarrow": "to_arrow"}[engine]
        )()

    return load_table
