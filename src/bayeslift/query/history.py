"""A unit's value at the end of each day on which it changed.

A row of the result holds from its `day` until its `end_day`, which is null for the final value.
"""

from collections.abc import Mapping, Sequence

import narwhals as nw
import polars as pl

from bayeslift.io import collect
from bayeslift.query.events import MetricRows
from bayeslift.query.groups import Frame, is_local, reduce_rows


def select_daily_values(
    rows: MetricRows, unit_keys: Sequence[str], *, accumulates: bool = True
) -> Frame:
    """Return the unit's keys, `day`, `end_day` and its values, for each day on which it has a row.

    `increment` and any `denominator_increment` are the reduced rows of that day alone.
    """
    aggregations = rows.build_aggregations("daily_")
    days = reduce_rows(rows.frame.filter(~rows.value.is_null()), [*unit_keys, "day"], aggregations)
    reducers = {
        name: aggregation.reducer if aggregation.reducer in ("min", "max") else "sum"
        for name, aggregation in aggregations.items()
        if accumulates
    }
    increments = {"increment": nw.col("daily_reduced")}
    if rows.denominator is not None:
        increments["denominator_increment"] = nw.col("daily_denominator")
    days = days.with_columns(**increments)
    accumulate = _accumulate_in_polars if is_local(days) else _accumulate_in_windows
    days = accumulate(days.drop("row_count"), unit_keys, reducers)
    return days.select(
        *unit_keys, "day", "end_day", *increments, **rows.build_unit_values("daily_")
    )


def _accumulate_in_windows(days: Frame, keys: Sequence[str], reducers: Mapping[str, str]) -> Frame:
    columns = {
        name: getattr(nw.col(name), f"cum_{reducer}")() for name, reducer in reducers.items()
    }
    columns["end_day"] = nw.col("day").shift(-1)
    return days.with_columns(
        **{name: column.over(*keys, order_by="day") for name, column in columns.items()}
    )


def _accumulate_in_polars(days: Frame, keys: Sequence[str], reducers: Mapping[str, str]) -> Frame:
    """Polars evaluates an ordered window once for each unit; this prefix scan is 5 times as fast.

    It is the Hillis-Steele scan: each step combines a row with the one 1, 2, 4, ... rows before.
    """

    def is_same_unit(offset: int) -> pl.Expr:
        return pl.all_horizontal(pl.col(keys) == pl.col(keys).shift(offset))

    rows = collect(days).sort(*keys, "day")
    offset = 1
    while reducers and (mask := rows.select(is_same_unit(offset)).to_series()).any():
        rows = rows.with_columns(
            getattr(pl, f"{reducer}_horizontal")(
                name, pl.when(mask).then(pl.col(name).shift(offset))
            )
            for name, reducer in reducers.items()
        )
        offset *= 2
    end_day = pl.when(is_same_unit(-1)).then(pl.col("day").shift(-1))
    return nw.from_native(rows.with_columns(end_day=end_day).lazy())
