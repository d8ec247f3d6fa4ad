"""The steps of a funnel, and the one at which the variants diverge."""

from typing import NamedTuple

import numpy as np

from bayeslift.arrays import Floats
from bayeslift.inference import Evaluation
from bayeslift.inference.contrast import compute_contrast
from bayeslift.inference.evidence import compute_critical_value
from bayeslift.metrics import FittedMetric
from bayeslift.report.statistics import get_observed_values


class FunnelSteps(NamedTuple):
    """The steps of one experiment's funnel, from the first to the last.

    Attributes:
        names: The steps' values.
        metrics: For each step, the share of all users who reach it.
    """

    names: tuple[str, ...]
    metrics: tuple[FittedMetric, ...]

    @property
    def shares(self) -> Floats:
        """The observed share of all users who reach each step, with shape (steps, variants)."""
        return np.array([get_observed_values(metric) for metric in self.metrics])

    @property
    def step_rates(self) -> Floats:
        """`shares` over those of the previous step, or NaN. They compare non-randomised groups."""
        previous = np.roll(self.shares, 1, axis=0)
        previous[0] = np.nan
        return self.shares / np.where(previous > 0, previous, np.nan)

    def find_divergence(self, treatment: int) -> str | None:
        """Return the first step at which `treatment` is shown to differ from the control.

        The sequential threshold is shared among all steps and treatments.
        """
        for name, metric in zip(self.names, self.metrics, strict=True):
            contrast = compute_contrast(metric)
            comparison_count = len(self.metrics) * (metric.variant_count - 1)
            critical_value = compute_critical_value(contrast.relative_se, comparison_count)
            if abs(contrast.z[treatment]) > critical_value[treatment]:
                return name
        return None


def find_funnel_steps(evaluation: Evaluation) -> FunnelSteps | None:
    """Return the funnel of a single experiment, or None unless it has two or more steps."""
    steps = {}
    for evidence in evaluation.evidence if evaluation.spec.funnel else ():
        spec = evaluation.spec.metrics[evidence.spec_index]
        if spec.previous_steps is not None:
            steps[len(spec.previous_steps)] = evidence.metric
    if len(steps) < 2 or evaluation.shape or evaluation.spec.funnel is None:
        return None
    return FunnelSteps(
        tuple(evaluation.spec.funnel.steps), tuple(map(steps.__getitem__, sorted(steps)))
    )
