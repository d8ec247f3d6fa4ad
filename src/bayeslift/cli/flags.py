"""The command-line spelling of spec fields."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from bayeslift.messages import Option
from bayeslift.redaction import redact_passwords, redact_source
from bayeslift.spec.declaration import Declaration, Spec
from bayeslift.spec.job import ANALYSIS_DECLARATIONS, JOB_DECLARATIONS, JobSpec
from bayeslift.spec.metric import Metric
from bayeslift.spec.notation import serialize_options

FOR_METRIC_FLAG = "--for-metric"
NEGATIVE_NUMBER = re.compile(r"-\.?\d")

_SINGULAR_NAMES = {"metrics": "metric", "covariates": "covariate"}
_NEGATED_NAMES = {"day_first": "month_first", "lower_is_better": "higher_is_better"}


class Flag(NamedTuple):
    """One flag of a command.

    Attributes:
        name: The spec field that it sets.
        declaration: That field's declaration.
        is_of_metric: Whether the field is one of `Metric`.
        is_negation: Whether it sets the field to False.
    """

    name: str
    declaration: Declaration
    is_of_metric: bool = False
    is_negation: bool = False

    @property
    def text(self) -> str:
        """The flag as it is typed."""
        return _spell_flag(self.name, self.is_of_metric, self.is_negation)

    @property
    def metavar(self) -> str | None:
        """The placeholder of its value, or None if it takes no value."""
        return None if self.is_negation else self.declaration.metavar

    @property
    def description(self) -> str:
        """One line of help."""
        return str(self.declaration.negation) if self.is_negation else self.declaration.description


def list_flags(
    spec_type: type[Spec], *names: str, excluded: Collection[str] = (), is_of_metric: bool = False
) -> Iterator[Flag]:
    """Yield the flags that set the fields `names` of `spec_type`, or else all but `excluded`."""
    declarations = spec_type.declarations
    for name in names or [name for name in declarations if name not in excluded]:
        yield Flag(name, declarations[name], is_of_metric)
        if declarations[name].negation and _NEGATED_NAMES.get(name) not in declarations:
            yield Flag(name, declarations[name], is_of_metric, is_negation=True)


def _spell_flag(name: str, is_of_metric: bool, is_negation: bool) -> str:
    if is_negation:
        name = _NEGATED_NAMES.get(name, f"no_{name}")
    elif is_of_metric and name in ANALYSIS_DECLARATIONS:
        name = f"metric_{name}"  # the plain flag is the experiment's field of the same name
    return "--" + _SINGULAR_NAMES.get(name, name).replace("_", "-")


def _spell_arguments(option: Option) -> list[str]:
    """Return the arguments that set `option`, without selecting its metric."""
    flag = _spell_flag(option.name, option.metric_index is not None, option.value is False)
    if option.value is None or isinstance(option.value, bool):
        return [flag]
    text = str(option.value).removesuffix(".0" if isinstance(option.value, float) else "")
    is_flag_like = text.startswith("-") and text != "-" and not NEGATIVE_NUMBER.match(text)
    return [f"{flag}={text}"] if is_flag_like else [flag, text]


def spell_option(option: Option, positional_names: Mapping[str, str]) -> str:
    """Return `option` as a message shows it. `positional_names` maps a field to its placeholder."""
    if option.name in positional_names:
        return positional_names[option.name] if option.value is None else str(option.value)
    if option.name == "column":
        option = Option("metrics", option.value)
    return shlex.join(_spell_arguments(option))


def spell_choice(options: Iterable[Option], selected_index: int | None = None) -> list[str]:
    """Return the arguments that set `options` when they are appended to a command line.

    Args:
        options: Those of a `Choice`.
        selected_index: The metric to which an appended option applies without `--for-metric`.
    """
    arguments = []
    for option in options:
        if option.name == "metrics":
            selected_index = None
        elif option.metric_index not in (None, selected_index):
            selected_index = option.metric_index or 0
            arguments += [FOR_METRIC_FLAG, str(selected_index + 1)]
        arguments += _spell_arguments(option)
    return arguments


def spell_job(job: JobSpec) -> list[str]:
    """Return the arguments of `bayeslift analyze` that state `job`, whose sources are paths."""
    options = serialize_options(job.get_stated_options())
    arguments = [
        f"./{path}" if path.startswith("-") and path != "-" else path
        for path in map(str, options.pop("data", []))
    ]
    metrics = options.pop("metrics", [])
    arguments += _spell_options(options, JOB_DECLARATIONS, metric_index=None)
    for index, metric in enumerate(metrics):
        arguments += _spell_arguments(Option("metrics", metric.pop("column")))
        arguments += _spell_options(metric, Metric.declarations, index)
    return arguments


def _spell_options(
    options: Mapping[str, Any], declarations: Mapping[str, Declaration], metric_index: int | None
) -> Iterator[str]:
    for name, value in options.items():
        for element in value if declarations[name].is_repeatable else [value]:
            if isinstance(element, dict):
                element = [f"{key}={item}" for key, item in element.items()]
            if isinstance(element, list):
                element = ",".join(map(str, element))
            yield from _spell_arguments(Option(name, element, metric_index))


def format_command(arguments: Iterable[str]) -> str:
    """Return the shell command that has `arguments`, without any database URL or password."""
    return shlex.join(["bayeslift", *(redact_passwords(redact_source(text)) for text in arguments)])


def format_job_command(job: JobSpec) -> str:
    """Return the shell command that runs `job`."""
    return format_command(["analyze", *spell_job(job)])
