"""Native frames of each engine as `InputTable`s: flat, under positional keys, with Unix times."""

from collections.abc import Iterator
from typing import Any

import narwhals as nw

from bayeslift.errors import InputError
from bayeslift.io.engines import translate_data_errors
from bayeslift.io.fields import (
    MAX_DECIMAL_PRECISION,
    Field,
    build_table,
    classify_dtype,
    wrap_polars,
)
from bayeslift.io.objects import wrap_columns, wrap_cursor
from bayeslift.io.table import ColumnType, InputTable


def wrap_frame(source: Any, label: str, decimal: str | None) -> InputTable:
    """Return a pandas, Polars, PyArrow, DuckDB, Ibis or Spark table as an `InputTable`."""
    if nw.dependencies.is_pandas_dataframe(source):
        levels: list[Any] = [
            name for name in source.index.names if name is not None and name not in source
        ]
        columns = [*source.items(), *((n, source.index.get_level_values(n)) for n in levels)]
        return wrap_columns(columns, label, decimal)
    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        if frame.implementation.is_pyarrow():
            return wrap_columns(zip(source.column_names, source, strict=True), label, decimal)
        return wrap_polars(frame.to_polars().lazy(), label)
    if not isinstance(frame, nw.LazyFrame) or frame.implementation.is_dask():
        raise InputError(
            f"Cannot read data from this {type(source).__name__}. Give a file's path, a database "
            "URL, a dict of columns, or a pandas, Polars, PyArrow, DuckDB, Ibis or PySpark table."
        )
    native = frame.to_native()
    with translate_data_errors(label):
        if frame.implementation.is_polars():
            return wrap_polars(native, label)
        if frame.implementation.is_duckdb():
            return _wrap_duckdb(native, label)
        if frame.implementation.is_ibis():
            return _wrap_ibis(native, label, decimal)
        return _wrap_spark(native, label)


def _wrap_duckdb(relation: Any, label: str) -> InputTable:
    from duckdb import ConstantExpression, FunctionExpression, SQLExpression

    def list_fields(name: str, value: Any, dtype: Any) -> Iterator[Field]:
        if dtype.id == "struct":
            for child_name, child_dtype in dtype.children:
                child = FunctionExpression("struct_extract", value, ConstantExpression(child_name))
                yield from list_fields(f"{name}.{child_name}", child, child_dtype)
        elif dtype.id == "date" or dtype.id.startswith("timestamp"):
            column_type: ColumnType = "date" if dtype.id == "date" else "datetime"
            yield Field(name, column_type, value, FunctionExpression("epoch", value))
        elif dtype.id == "blob":
            yield Field(
                name, "opaque", FunctionExpression("lower", FunctionExpression("hex", value))
            )
        elif dtype.id in ("uuid", "enum"):
            yield Field(name, "opaque" if dtype.id == "uuid" else "text", value.cast(str))
        else:
            scalar = relation.select(value.alias("value"))
            column_type = classify_dtype(nw.from_native(scalar).collect_schema()["value"])
            yield Field(name, column_type, None if column_type == "unsupported" else value)

    fields = [
        field
        for index, (name, dtype) in enumerate(zip(relation.columns, relation.types, strict=True))
        for field in list_fields(name, SQLExpression(f"#{index + 1}"), dtype)
    ]
    return build_table(
        fields, label, lambda values: relation.select(*(v.alias(k) for k, v in values.items()))
    )


def _wrap_ibis(table: Any, label: str, decimal: str | None) -> InputTable:
    import ibis  # type: ignore[import-untyped, unused-ignore]

    backend = table.get_backend()
    if backend.name == "sqlite":
        return wrap_cursor(backend.con.execute(backend.compile(table)), label, decimal)

    def call_builtin(function_name: str, *arguments: Any, result_type: str) -> Any:
        signature = (
            tuple(ibis.literal(a).type() if isinstance(a, str) else a.type() for a in arguments),
            result_type,
        )
        template = (lambda first: None) if len(arguments) == 1 else (lambda first, second: None)
        template.__name__ = function_name
        return ibis.udf.scalar.builtin(template, signature=signature)(*arguments)

    def list_fields(name: str, value: Any) -> Iterator[Field]:
        dtype = value.type()
        if dtype.is_struct():
            for child_name in dtype.names:
                yield from list_fields(f"{name}.{child_name}", value[child_name])
        elif dtype.is_date() or dtype.is_timestamp():
            if backend.name in ("postgres", "duckdb"):  # `epoch_seconds` rounds to 32 bits
                seconds = call_builtin("date_part", "epoch", value, result_type="float64")
            else:
                seconds = value.cast("timestamp").epoch_seconds()
            column_type: ColumnType = "date" if dtype.is_date() else "datetime"
            yield Field(name, column_type, value, seconds.cast("float64"))
        elif dtype.is_uuid():
            yield Field(name, "opaque", value.cast("string"))
        elif dtype.is_binary():
            arguments = ("encode", value, "hex") if backend.name == "postgres" else ("hex", value)
            yield Field(name, "opaque", call_builtin(*arguments, result_type="string").lower())
        elif dtype.is_decimal():
            is_supported = (dtype.precision or 0) <= MAX_DECIMAL_PRECISION
            column_type = "integer" if dtype.scale == 0 and is_supported else "float"
            yield Field(name, column_type, value if is_supported else value.cast("float64"))
        elif dtype.is_unknown():  # such as an enum of PostgreSQL
            yield Field(name, "text", value.cast("string"))
        else:
            scalar = table.select(value=value)
            column_type = classify_dtype(nw.from_native(scalar).collect_schema()["value"])
            yield Field(name, column_type, None if column_type == "unsupported" else value)

    fields = [field for name in table.columns for field in list_fields(name, table[name])]
    return build_table(fields, label, lambda values: table.select(**values))


def _wrap_spark(frame: Any, label: str) -> InputTable:
    from pyspark.sql import functions

    column_types: dict[str, ColumnType] = {
        **dict.fromkeys(["byte", "short", "integer", "long"], "integer"),
        **dict.fromkeys(["float", "double"], "float"),
        **dict.fromkeys(["string", "varchar", "char"], "text"),
        "boolean": "boolean",
    }

    def list_fields(name: str, value: Any, dtype: Any) -> Iterator[Field]:
        type_name = dtype.typeName()
        if type_name == "struct":
            for child in dtype.fields:
                yield from list_fields(f"{name}.{child.name}", value[child.name], child.dataType)
        elif type_name == "date":
            yield Field(name, "date", value, functions.unix_date(value).cast("double") * 86_400)
        elif type_name == "timestamp":
            yield Field(name, "datetime", value, value.cast("double"))
        elif type_name == "timestamp_ntz":  # a cast would apply the session's time zone
            interval = value - functions.expr("TIMESTAMP_NTZ '1970-01-01 00:00:00'")
            yield Field(name, "datetime", value, interval.cast("decimal(18,6)").cast("double"))
        elif type_name == "binary":
            yield Field(name, "opaque", functions.lower(functions.hex(value)))
        elif type_name == "decimal":
            yield Field(name, "float" if dtype.scale else "integer", value)
        elif type_name in column_types:
            yield Field(name, column_types[type_name], value)
        else:
            yield Field(name, "unsupported")

    # Spark reads a dot in a name as a nested field.
    renamed = frame.toDF(*(f"source{index}" for index in range(len(frame.columns))))
    fields = [
        field
        for key, column in zip(renamed.columns, frame.schema.fields, strict=True)
        for field in list_fields(column.name, functions.col(key), column.dataType)
    ]
    return build_table(
        fields, label, lambda values: renamed.select(*(v.alias(k) for k, v in values.items()))
    )
