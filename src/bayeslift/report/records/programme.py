"""The JSON record of many experiments."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from bayeslift.inference import Verdict
from bayeslift.report.records.conversion import Record, split_batch
from bayeslift.report.records.experiment import (
    build_experiment_record,
    build_verdict_record,
    collect_metric_figures,
)
from bayeslift.report.subjects import ExperimentBatch, ExperimentSubject, ProgrammeSubject


def build_programme_record(subject: ProgrammeSubject) -> Record:
    """Return the record of each experiment by name, those that were skipped, and the total."""
    records = dict(pair for batch in subject.batches for pair in _build_records(subject, batch))
    total_effect = subject.total_effect
    return {
        "interpretation": subject.interpretation,
        "total_effect": total_effect and asdict(total_effect),
        "experiments": {name: records[name] for name in subject.aggregates},
        "skipped": dict(subject.skipped),
    }


def _build_records(
    subject: ProgrammeSubject, batch: ExperimentBatch
) -> Iterator[tuple[str, Record]]:
    figures = collect_metric_figures(batch.evaluation, batch.variants.T)
    own_figures = split_batch(figures, len(batch.names))
    # A selection shares the batch's outcome, but also its names and notes, and has no weeks.
    members = [subject.aggregates[name] for name in batch.names]
    shared_indices = [
        index
        for index, member in enumerate(members)
        if (member.variants, member.notes) == (members[0].variants, members[0].notes)
        and not (member.segmentations or subject.spec.table.time)
    ]
    verdicts = {}
    if shared_indices:
        verdict = Verdict(batch.evaluation.select_batch(np.array(shared_indices)))
        records = split_batch(build_verdict_record(verdict), len(shared_indices))
        verdicts = dict(zip(shared_indices, records, strict=True))
    for index, name in enumerate(batch.names):
        if index in verdicts:
            evaluation = batch.evaluation.select_batch(np.array(index))
        else:
            evaluation = subject.evaluate_alone(name)
        experiment = ExperimentSubject(evaluation, Verdict(evaluation))
        yield name, build_experiment_record(experiment, own_figures[index], verdicts.get(index))
