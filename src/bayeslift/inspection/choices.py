"""Choices and changes of a spec that several steps of the resolution share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bayeslift.errors import Choice, ClarificationRequest, InputError
from bayeslift.formatting import format_count
from bayeslift.messages import Option
from bayeslift.spec import ExperimentSpec
from bayeslift.spec.conditions import Condition, Operator

_MAX_CHOICES = 4


def make_request(evidence: str, *choices: Choice, last: Choice | None = None) -> InputError:
    """Return the request with the first of `choices` that fit, followed by `last`.

    With fewer than two choices there is nothing to choose between, so it is a plain error.
    """
    offered = [*choices[: _MAX_CHOICES - 1], last] if last else choices[:_MAX_CHOICES]
    return (ClarificationRequest if len(offered) > 1 else InputError)(evidence, choices=offered)


def make_choice(
    description: str, name: str, value: str | float | bool, metric_index: int | None = None
) -> Choice:
    """Return the choice that sets the one option `name`."""
    return Choice.from_options(description, Option(name, value, metric_index))


def make_filter_choices(
    column: str, values: Sequence[str], operator: Operator = "=", metric_index: int | None = None
) -> list[Choice]:
    """Return a choice for each of `values`, which keeps or excludes the rows that have it."""
    verb = "Keep only" if operator == "=" else "Leave out"
    return [
        make_choice(
            f"{verb} {value!r}", "where", str(Condition(column, operator, (value,))), metric_index
        )
        for value in values
    ]


def update_metric(spec: ExperimentSpec, index: int, **options: Any) -> ExperimentSpec:
    """Return `spec` with `options` set on metric `index`."""
    metrics = list(spec.metrics)
    metrics[index] = replace(metrics[index], **options)
    return replace(spec, metrics=tuple(metrics))


def update_table(spec: ExperimentSpec, **options: Any) -> ExperimentSpec:
    """Return `spec` with `options` set on its table."""
    return replace(spec, table=replace(spec.table, **options))


def make_duplicates_request(duplicate_count: float, key_description: str) -> InputError:
    """Return the request for what to do with rows that are identical in every column."""
    return make_request(
        f"There is one row for each {key_description}, except for at least "
        f"{format_count(duplicate_count, 'duplicate')} that are identical in every column.",
        make_choice("They were exported twice; drop them", "duplicates", "drop"),
        make_choice("They are separate rows; keep them", "duplicates", "keep"),
    )
