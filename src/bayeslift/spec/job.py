"""Specs built from flat options, as each front end collects them, and changed by a `Choice`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from bayeslift.errors import InputError, make_unknown_name_error
from bayeslift.messages import Option
from bayeslift.spec.declaration import Declaration, Options, ensure_list, pop_options
from bayeslift.spec.design import DesignSpec
from bayeslift.spec.experiment import ExperimentSpec
from bayeslift.spec.metric import Metric
from bayeslift.spec.output import OutputSpec
from bayeslift.spec.source import SourceSpec
from bayeslift.spec.table import TableSpec

# The names of options are unique across these spec types. `Metric` repeats some of them.
DATA_DECLARATIONS = {
    **SourceSpec.declarations,
    **ExperimentSpec.declarations,
    **TableSpec.declarations,
}
ANALYSIS_DECLARATIONS = {**DATA_DECLARATIONS, **DesignSpec.declarations}
JOB_DECLARATIONS = {**ANALYSIS_DECLARATIONS, **OutputSpec.declarations}

OPPOSITE_DIRECTIONS = {"lower_is_better": "higher_is_better", "higher_is_better": "lower_is_better"}
_FILTER_OPTIONS = ("where", "ignore")


def build_specs(options: Mapping[str, Any]) -> tuple[SourceSpec, ExperimentSpec]:
    """Return the specs that have `options`, where None leaves an option at its default.

    Raises:
        InputError: If an option is unknown or invalid.
    """
    for name in options:
        if name in ANALYSIS_DECLARATIONS:
            continue
        if name in Metric.declarations:
            raise InputError(
                Option(name), " belongs to one metric. Use ", Option(name, metric_index=0), "."
            )
        raise make_unknown_name_error("option", name, sorted(ANALYSIS_DECLARATIONS))
    remaining = dict(options)
    source = SourceSpec(**pop_options(remaining, SourceSpec.declarations))
    table = TableSpec(**pop_options(remaining, TableSpec.declarations))
    design = DesignSpec(**pop_options(remaining, DesignSpec.declarations))
    return source, ExperimentSpec(**remaining, table=table, design=design)


def flatten_specs(source: SourceSpec, spec: ExperimentSpec) -> Options:
    """Return the options from which `build_specs` builds `source` and `spec`."""
    parts = (source, spec, spec.table, spec.design)
    return {name: value for part in parts for name, value in part.get_stated_options().items()}


class JobSpec(NamedTuple):
    """One run of `analyze`: all that an experiment file or a command line can state."""

    source: SourceSpec
    experiment: ExperimentSpec
    output: OutputSpec = OutputSpec()

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "JobSpec":
        """Return the job that has `options`."""
        remaining = dict(options)
        output = OutputSpec(**pop_options(remaining, OutputSpec.declarations))
        return cls(*build_specs(remaining), output)

    def get_stated_options(self) -> Options:
        """Return the options that are not at their default, by name."""
        return flatten_specs(self.source, self.experiment) | self.output.get_stated_options()

    def apply_options(self, options: Sequence[Option]) -> "JobSpec":
        """Return this job with `options` set, such as those of an error's `Choice`."""
        stated = self.get_stated_options()
        for option in options:
            if option.metric_index is None:
                _set_option(stated, option, JOB_DECLARATIONS)
        job = self.from_options(stated)
        metric_options = [option for option in options if option.metric_index is not None]
        metrics = apply_metric_options(job.experiment.metrics, metric_options)
        return job._replace(experiment=replace(job.experiment, metrics=tuple(metrics)))


def apply_metric_options(metrics: Sequence[Metric], options: Iterable[Option]) -> list[Metric]:
    """Return `metrics` with each of `options` set on the one at its `metric_index`."""
    updated = list(metrics)
    for option in options:
        index = option.metric_index or 0
        stated = updated[index].get_stated_options()
        stated.pop(OPPOSITE_DIRECTIONS.get(option.name, ""), None)
        _set_option(stated, option, Metric.declarations)
        updated[index] = Metric(**stated)
    return updated


def _set_option(stated: Options, option: Option, declarations: Mapping[str, Declaration]) -> None:
    """Append the value of `option` to its entry in `stated` if it is repeatable, else assign it."""
    declaration = declarations[option.name]
    value = declaration.parse_value(option.value, option._replace(value=None))
    stated[option.name] = (
        stated.get(option.name, ()) + value if declaration.is_repeatable else value
    )


def merge_options(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> Options:
    """Return `defaults` replaced by `overrides`, except that the filters of both apply."""
    merged = {**defaults, **overrides}
    for name in _FILTER_OPTIONS:
        if name in defaults and name in overrides:
            merged[name] = [*ensure_list(defaults[name]), *ensure_list(overrides[name])]
    return merged
