"""Execution of queries, and the classification of the errors that engines raise."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import narwhals as nw
import polars as pl

from bayeslift.errors import InputError

Frame: TypeAlias = nw.LazyFrame[Any]

# Errors about the data, its storage or the connection. They are matched by class name, so that
# no optional engine is imported. Errors about a query's syntax or types are bugs, and propagate.
_DATA_ERROR_NAMES = frozenset(
    {
        *("OSError", "ComputeError", "NoDataError"),  # Python and Polars
        *("DataError", "OperationalError", "InternalError", "InsufficientPrivilege"),  # DB-API
        *("SparkRuntimeException", "NumberFormatException", "DateTimeException"),
        *("ArithmeticException", "PythonException", "Py4JJavaError"),  # Spark
    }
)


def make_read_error(label: str, error: BaseException) -> InputError:
    """Return the error for a source that cannot be read, with the first line of its cause."""
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return InputError(f"Could not read {label}: {cause}")


@contextmanager
def translate_data_errors(label: str = "the data") -> Iterator[None]:
    """Raise an engine's data errors as `InputError`, and let other exceptions propagate."""
    try:
        yield
    except Exception as error:
        if _DATA_ERROR_NAMES.isdisjoint(base.__name__ for base in type(error).__mro__):
            raise
        raise make_read_error(label, error) from None


def collect(frame: Frame) -> pl.DataFrame:
    """Run a query on its engine, and return its result.

    Raises:
        InputError: If the engine cannot read the data.
    """
    return collect_all([frame])[0]


def collect_all(frames: Sequence[Frame]) -> list[pl.DataFrame]:
    """Run queries on their engine, and return their results. On Polars they share scans.

    Raises:
        InputError: If the engine cannot read the data.
    """
    with translate_data_errors():
        if all(frame.implementation.is_polars() for frame in frames):
            return pl.collect_all([frame.to_native() for frame in frames], engine="streaming")
        return list(map(_collect_from_sql, frames))


def _collect_from_sql(frame: Frame) -> pl.DataFrame:
    query = frame.to_native()
    if not (frame.implementation.is_ibis() and query.get_backend().name == "postgres"):
        return frame.collect(backend="polars").to_polars()
    # Ibis would use a server-side cursor, which rules out parallel plans and masks errors.
    backend = query.get_backend()
    with backend.con.transaction():
        rows = backend.con.execute(backend.compile(query), prepare=False).fetchall()
    columns = []
    for index, (name, dtype) in enumerate(query.schema().items()):
        values = [row[index] for row in rows]
        if dtype.is_numeric():  # the driver gives `Decimal` for many results of arithmetic
            is_integer = dtype.is_integer() or (dtype.is_decimal() and dtype.scale == 0)
            values = [None if v is None else int(v) if is_integer else float(v) for v in values]
            integer_dtype = pl.Int128 if dtype.is_decimal() else pl.Int64
            columns.append(pl.Series(name, values, integer_dtype if is_integer else pl.Float64))
        else:
            columns.append(pl.Series(name, values, dtype.to_polars()))
    return pl.DataFrame(columns)
