"""Many experiments from one table, evaluated in batches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslift import report
from bayeslift.aggregates import ExperimentAggregates, stack_aggregates
from bayeslift.inference import Verdict, evaluate_experiment
from bayeslift.messages import OptionSpeller, spell_keyword
from bayeslift.report.subjects import ExperimentBatch, ProgrammeSubject
from bayeslift.results.analysis import Analysis
from bayeslift.results.display import Tabular
from bayeslift.results.variant import find_name_index
from bayeslift.spec import ExperimentSpec

if TYPE_CHECKING:
    import polars as pl

    from bayeslift.planning.programme import ProgrammeEffect

# The fields of `ExperimentAggregates` on which no figure of the whole experiment depends.
_DESCRIPTIVE_FIELDS = frozenset({"variants", "notes", "segmentations"})


@dataclass(frozen=True, repr=False, eq=False)
class Experiments(Tabular, Mapping[str, Analysis]):
    """Each experiment's analysis, by name.

    Attributes:
        spec: The resolved spec of all of them.
        aggregates: By experiment.
        skipped: Why each other experiment cannot be analysed.
        command: An object whose text reproduces the result.
    """

    spec: ExperimentSpec
    aggregates: Mapping[str, ExperimentAggregates]
    skipped: Mapping[str, str]
    command: object = None

    @property
    def notes(self) -> tuple[str, ...]:
        """What was excluded or assumed in reading the data."""
        return self.subject.notes

    @property
    def decisions(self) -> dict[str, str]:
        """Each experiment's `verdict.decision`."""
        decisions: dict[str, str] = {}
        for batch in self.subject.batches:
            decisions.update(
                zip(batch.names, Verdict(batch.evaluation).decision.tolist(), strict=True)
            )
        return {name: decisions[name] for name in self}

    @property
    def total_effect(self) -> ProgrammeEffect | None:
        """The summed lift of the variants to ship, shrunk by a prior from these experiments.

        It is None if nothing ships, or too few experiments are valid to learn a prior.
        """
        return self.subject.total_effect

    @cached_property
    def subject(self) -> ProgrammeSubject:
        """What the renderers read."""
        names_by_structure = defaultdict(list)
        for name, aggregates in self.aggregates.items():
            # A planned split may give its weights by name.
            variants = aggregates.variants if self.spec.design.split else None
            # Segments have checks of their own, and cannot be stacked.
            structure = name if aggregates.segmentations else _describe_structure(aggregates)
            names_by_structure[variants, structure].append(name)
        batches = [self._evaluate_batch(names) for names in names_by_structure.values()]
        return ProgrammeSubject(self.spec, self.aggregates, batches, self.skipped, self.command)

    def build_document(
        self, spell_option: OptionSpeller = spell_keyword, is_detailed: bool = True
    ) -> report.ReportDocument:
        return report.build_programme_document(self.subject, spell_option, is_detailed)

    def build_record(self, spell_option: OptionSpeller = spell_keyword) -> dict[str, Any]:
        return report.finalize_record(report.build_programme_record(self.subject), spell_option)

    def __getitem__(self, name: str) -> Analysis:
        if name not in self.aggregates:
            name = list(self)[find_name_index("experiment", name, list(self))]
        return Analysis(evaluate_experiment(self.spec, self.aggregates[name]), self.command)

    def __contains__(self, name: object) -> bool:
        return name in self.aggregates

    def __iter__(self) -> Iterator[str]:
        return iter(self.aggregates)

    def __len__(self) -> int:
        return len(self.aggregates)

    def _build_frame(self, *, has_segments: bool) -> pl.DataFrame:
        return report.build_programme_frame(self.subject, has_segments=has_segments)

    def _evaluate_batch(self, names: list[str]) -> ExperimentBatch:
        members = [self.aggregates[name] for name in names]
        stacked = stack_aggregates(members)
        variants = np.array([member.variants for member in members], dtype=object)
        return ExperimentBatch(names, variants, evaluate_experiment(self.spec, stacked))


def _describe_structure(value: object) -> Hashable:
    """Return a key that is equal for aggregates that differ only in the values of their arrays."""
    if isinstance(value, np.ndarray):
        return tuple(value.shape)
    if isinstance(value, tuple) and value and is_dataclass(value[0]):
        return tuple(map(_describe_structure, value))
    if is_dataclass(value):
        return tuple(
            _describe_structure(getattr(value, name))
            for name in value.__dataclass_fields__
            if name not in _DESCRIPTIVE_FIELDS
        )
    return value
