"""Files, frames and databases as lazy tables, and the parsing of their numbers and times."""

from bayeslift.io.conditions import (
    build_condition,
    find_unmatched_values,
    make_unmatched_condition_error,
)
from bayeslift.io.engines import Frame, collect, collect_all
from bayeslift.io.labels import (
    add_hash_bucket,
    build_id,
    build_join_ids,
    build_key_id,
    list_labels,
    normalize_labels,
    sample_by_hash,
)
from bayeslift.io.numbers import NonNumericColumnError, holds_numbers, parse_numbers
from bayeslift.io.past_lifts import read_past_lifts
from bayeslift.io.paths import list_input_paths
from bayeslift.io.sources import SourceTables, open_tables
from bayeslift.io.table import HEAD_ROW_COUNT, Column, ColumnType, InputTable, build_text, fold_name
from bayeslift.io.times import TimeColumn, detect_time

__all__ = [
    "HEAD_ROW_COUNT",
    "Column",
    "ColumnType",
    "Frame",
    "InputTable",
    "NonNumericColumnError",
    "SourceTables",
    "TimeColumn",
    "add_hash_bucket",
    "build_condition",
    "build_id",
    "build_join_ids",
    "build_key_id",
    "build_text",
    "collect",
    "collect_all",
    "detect_time",
    "find_unmatched_values",
    "fold_name",
    "holds_numbers",
    "list_input_paths",
    "list_labels",
    "make_unmatched_condition_error",
    "normalize_labels",
    "open_tables",
    "parse_numbers",
    "read_past_lifts",
    "sample_by_hash",
]
