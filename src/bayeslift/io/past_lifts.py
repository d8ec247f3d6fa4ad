"""A table of past experiments' measured lifts and standard errors."""

import narwhals as nw
import numpy as np

from bayeslift.arrays import Floats
from bayeslift.errors import InputError
from bayeslift.io.engines import collect
from bayeslift.io.numbers import parse_numbers
from bayeslift.io.sources import open_tables
from bayeslift.io.table import build_text
from bayeslift.spec.source import SourceSpec
from bayeslift.spec.table import TableSpec

_STANDARD_ERROR_NAMES = ("se", "standard_error", "std_error", "stderr", "lift_se")
_PERCENT_SIGN = r" *% *$"


def read_past_lifts(
    source: SourceSpec, table_spec: TableSpec | None = None
) -> tuple[Floats, Floats] | None:
    """Return the columns `lift` and `se`, with 2% as 0.02, or None if the table lacks either.

    Raises:
        InputError: If the source cannot be read, or a value is empty or no number.
    """
    spec = table_spec or TableSpec()
    with open_tables(source, spec, ["lift", *_STANDARD_ERROR_NAMES]) as tables:
        table = tables.data
        lift = table.find_column("lift")
        standard_error = next(filter(None, map(table.find_column, _STANDARD_ERROR_NAMES)), None)
        if lift is None or standard_error is None:
            return None
        columns = [table.get_column(column.name, "data") for column in (lift, standard_error)]
        frame = table.frame.with_columns(lift_scale=nw.lit(1), error_scale=nw.lit(1))
        for column, key in zip(columns, ("lift_scale", "error_scale"), strict=True):
            if column.type == "text":
                text = build_text(column)
                frame = frame.with_columns(
                    nw.when(text.str.contains(_PERCENT_SIGN)).then(100).otherwise(1).alias(key),
                    text.str.replace_all(_PERCENT_SIGN, ""),
                )
        frame = parse_numbers(table.with_frame(frame), columns, spec).frame
        values = collect(
            frame.select(
                lift=nw.col(lift.key) / nw.col("lift_scale"),
                error=nw.col(standard_error.key) / nw.col("error_scale"),
            )
        ).to_numpy()
    if (is_empty := np.isnan(values).any(axis=1)).any():
        row_number = is_empty.argmax() + 1
        raise InputError(f"Data row {row_number} has an empty lift or se. Fill it in or remove it.")
    return values[:, 0], values[:, 1]
