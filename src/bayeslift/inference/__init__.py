"""From aggregates to a decision: effect estimates, sequential rules, diagnostics and verdicts."""

from bayeslift.inference.contrast import compute_p_values
from bayeslift.inference.diagnostics import Check
from bayeslift.inference.evaluation import Evaluation, Stop
from bayeslift.inference.evaluator import evaluate_experiment, evaluate_posterior, fails_daily_split
from bayeslift.inference.findings import GuardrailState, HarmedSegment
from bayeslift.inference.outcome import Decision, Outcome, Reason, Status
from bayeslift.inference.periods import PeriodLift
from bayeslift.inference.rules import DefaultRule, Rule
from bayeslift.inference.segments import Segments
from bayeslift.inference.verdict import Verdict

__all__ = [
    "Check",
    "Decision",
    "DefaultRule",
    "Evaluation",
    "GuardrailState",
    "HarmedSegment",
    "Outcome",
    "PeriodLift",
    "Reason",
    "Rule",
    "Segments",
    "Status",
    "Stop",
    "Verdict",
    "compute_p_values",
    "evaluate_experiment",
    "evaluate_posterior",
    "fails_daily_split",
]
