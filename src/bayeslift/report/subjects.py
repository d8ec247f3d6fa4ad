"""What a report is about: one experiment, one metric under several priors, or many experiments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslift.aggregates import ExperimentAggregates
from bayeslift.inference import Evaluation, Verdict, evaluate_experiment
from bayeslift.spec import ExperimentSpec

if TYPE_CHECKING:
    from bayeslift.planning.programme import ProgrammeEffect


class ExperimentSubject(NamedTuple):
    """One experiment, or a batch.

    Attributes:
        evaluation: The fitted metrics, the checks and the outcome.
        verdict: The verdict of `evaluation`, shared so that its sentences are computed once.
        command: An object whose text reproduces the result.
        priors: The first metric under other priors.
        shows_recommended_split: Whether to include the next day's split.
    """

    evaluation: Evaluation
    verdict: Verdict
    command: object = None
    priors: PriorsSubject | None = None
    shows_recommended_split: bool = False

    @property
    def interpretation(self) -> str:
        """How the table was interpreted, in one line."""
        aggregates = self.evaluation.aggregates
        return "" if aggregates is None else aggregates.interpretation

    @property
    def is_invalid(self) -> bool:
        """Whether a health check failed."""
        return bool(np.any(self.verdict.decision == "invalid"))

    @property
    def hides_other_decisions(self) -> bool:
        """Whether the decision of an earlier day or of another rule could mislead a reader."""
        return self.is_invalid or not self.evaluation.is_allowed.all()

    @property
    def recommended_split(self) -> dict[str, float] | None:
        """Each variant's share of the next day's traffic, if requested and the test is valid."""
        if not self.shows_recommended_split or self.is_invalid:
            return None
        return self.evaluation.recommend_split()


class PriorsSubject(NamedTuple):
    """One metric under each of several priors, by the prior's name."""

    subjects: Mapping[str, ExperimentSubject]

    @property
    def is_unanimous(self) -> bool:
        """Whether every prior leads to the same verdict."""
        verdicts = [subject.verdict for subject in self.subjects.values()]
        return (
            len({(verdict.decision, verdict.status, verdict.variant) for verdict in verdicts}) == 1
        )

    @property
    def message(self) -> str:
        """Whether the decision depends on the prior, in a sentence."""
        if self.is_unanimous:
            return "The decision is the same under each of these priors."
        return (
            "The decision depends on the prior: use the one that you can defend, or keep running."
        )


class ExperimentBatch(NamedTuple):
    """Experiments of one shape.

    Attributes:
        names: The experiments, in the order of the batch.
        variants: Their variants' names, with shape (experiments, variants).
        evaluation: The batch. Its messages use the first experiment's variant names.
    """

    names: Sequence[str]
    variants: NDArray[np.object_]
    evaluation: Evaluation


@dataclass(frozen=True, eq=False, repr=False)
class ProgrammeSubject:
    """The experiments of one table.

    Attributes:
        spec: The resolved spec of all of them.
        aggregates: By experiment, in the order of the outputs.
        batches: Their evaluations.
        skipped: Why each other experiment cannot be analysed.
        command: An object whose text reproduces the result.
    """

    spec: ExperimentSpec
    aggregates: Mapping[str, ExperimentAggregates]
    batches: Sequence[ExperimentBatch]
    skipped: Mapping[str, str]
    command: object = None

    @property
    def interpretation(self) -> str:
        """How the table was interpreted, in one line."""
        return next(iter(self.aggregates.values())).interpretation

    @property
    def notes(self) -> tuple[str, ...]:
        """The distinct notes of all experiments."""
        return tuple(
            dict.fromkeys(
                note for experiment in self.aggregates.values() for note in experiment.notes
            )
        )

    @cached_property
    def total_effect(self) -> ProgrammeEffect | None:
        """The shrunk sum of the lifts that ship, if there are any and a prior can be learned."""
        from bayeslift.planning.programme import estimate_programme_effect  # imports SciPy

        return estimate_programme_effect([batch.evaluation for batch in self.batches])

    def evaluate_alone(self, name: str) -> Evaluation:
        """Return one experiment's own evaluation, which has its segments and its messages."""
        return evaluate_experiment(self.spec, self.aggregates[name])
