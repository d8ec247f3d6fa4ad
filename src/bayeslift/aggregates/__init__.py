"""Aggregates: the only interface between tables and statistics.

Arrays have shape (*batch, variants), with the control first. For a table the last batch axis is
the day, and each array is cumulative: it holds what was known at the end of that day.
"""

from bayeslift.aggregates.experiment import (
    CapAggregates,
    ExperimentAggregates,
    MetricAggregates,
    map_arrays,
    stack_aggregates,
)
from bayeslift.aggregates.histogram import HistogramRequest, QuantileAggregates
from bayeslift.aggregates.longitudinal import AGE_BIN_STARTS, IncrementAggregates
from bayeslift.aggregates.moments import ClusterMoments, CovariateMoments, Moments, MomentsRequest
from bayeslift.aggregates.risk_table import RiskTable, RiskTableRequest

__all__ = [
    "AGE_BIN_STARTS",
    "CapAggregates",
    "ClusterMoments",
    "CovariateMoments",
    "ExperimentAggregates",
    "HistogramRequest",
    "IncrementAggregates",
    "MetricAggregates",
    "Moments",
    "MomentsRequest",
    "QuantileAggregates",
    "RiskTable",
    "RiskTableRequest",
    "map_arrays",
    "stack_aggregates",
]
