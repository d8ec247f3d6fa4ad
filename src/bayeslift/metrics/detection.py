"""The kind of a metric whose spec states none. Only values decide, never a name."""

from collections.abc import Sequence

from bayeslift.aggregates import Moments
from bayeslift.spec.metric import Metric


def infer_kind_from_rows(metric: Metric, *, is_binary: bool, is_totals: bool) -> str | None:
    """Return the kind that the options and the rows' values imply, or None if the units decide.

    Args:
        metric: Its spec.
        is_binary: Whether every known value of a row is 0 or 1.
        is_totals: Whether each row is a total of many visitors.
    """
    if metric.kind:
        return metric.kind
    if is_totals:
        return (
            "mean"
            if metric.variance
            else "revenue"
            if metric.buyers or metric.squares
            else "conversion"
        )
    if metric.per:
        return "ratio"
    if metric.buyers:
        return "revenue"
    if metric.agg in ("count", "distinct"):
        return "count"
    return "conversion" if is_binary and metric.agg not in ("sum", "mean") else None


def infer_kind_from_units(experiments: Sequence[Moments]) -> str:
    """Return "revenue" for values that are mostly 0 and never negative, and else "mean"."""
    is_signed = any(moments.is_signed for moments in experiments)
    return "revenue" if is_mostly_zero(experiments) and not is_signed else "mean"


def is_mostly_zero(experiments: Sequence[Moments]) -> bool:
    """Return whether at least half of all units have the value 0 on the last day."""
    nonzero_count = sum(moments.nonzero_count[-1].sum() for moments in experiments)
    return bool(2 * nonzero_count <= sum(moments.unit_count[-1].sum() for moments in experiments))
