"""Frozen, typed specs. Python, the command and experiment files all build these."""

from bayeslift.spec.design import DesignSpec
from bayeslift.spec.experiment import ExperimentSpec
from bayeslift.spec.metric import Metric
from bayeslift.spec.source import SourceSpec
from bayeslift.spec.table import TableSpec

__all__ = ["DesignSpec", "ExperimentSpec", "Metric", "SourceSpec", "TableSpec"]
