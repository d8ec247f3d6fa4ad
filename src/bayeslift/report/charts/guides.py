"""The thresholds that plots of a change mark."""

from bayeslift.inference import Evaluation
from bayeslift.report.document import Guide


def build_guides(evaluation: Evaluation, metric_index: int) -> list[Guide]:
    """Return a metric's guardrail tolerance and decision margins, on the scale of its change."""
    metric, design = evaluation.metrics[metric_index], evaluation.spec.design
    thresholds = [("tolerance", metric.tolerance, -1)]
    if evaluation.evidence[metric_index].spec_index == 0:
        thresholds += [("margin", design.non_inferiority, -1), ("minimum", design.min_lift, 1)]
    guides = []
    for label, threshold, sign in thresholds:
        if threshold is None or (threshold.is_relative and not metric.has_lift):
            continue
        value = sign * metric.direction * threshold.amount
        if metric.has_lift and not threshold.is_relative:
            value /= float(metric.joint.means[0])
        guides.append(Guide(value, f"{label} {'+' if value > 0 else '-'}{threshold}"))
    return guides
