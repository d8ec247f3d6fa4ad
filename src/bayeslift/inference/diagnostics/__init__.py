"""Health checks on the aggregates: what was found, and what to do about it."""

from bayeslift.inference.diagnostics.check import Check, Diagnostic
from bayeslift.inference.diagnostics.selection import (
    build_metric_diagnostics,
    build_split_diagnostics,
    build_table_diagnostics,
)

__all__ = [
    "Check",
    "Diagnostic",
    "build_metric_diagnostics",
    "build_split_diagnostics",
    "build_table_diagnostics",
]
