"""The public results. They are data: lazy, picklable, and rendered by `bayeslift.report`."""

from bayeslift.results.analysis import Analysis, PriorComparison, Result
from bayeslift.results.display import AATestDisplay, Displayable, PlanDisplay
from bayeslift.results.experiments import Experiments
from bayeslift.results.variant import VariantResult

__all__ = [
    "AATestDisplay",
    "Analysis",
    "Displayable",
    "Experiments",
    "PlanDisplay",
    "PriorComparison",
    "Result",
    "VariantResult",
]
