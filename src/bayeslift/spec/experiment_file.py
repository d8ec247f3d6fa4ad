"""Experiment files: the options of a `JobSpec`, in TOML."""

import glob
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bayeslift.errors import InputError, make_unknown_name_error
from bayeslift.files import is_location, is_url, read_text
from bayeslift.limits import MAX_INCLUDED_FILES
from bayeslift.messages import Option
from bayeslift.spec.declaration import Declaration, Options, ensure_list
from bayeslift.spec.job import (
    JOB_DECLARATIONS,
    JobSpec,
    merge_options,
)
from bayeslift.spec.metric import Metric
from bayeslift.spec.notation import serialize_options
from bayeslift.spec.source import SourceSpec

_FORMAT = 1
_FILE_KEYS = ("format", "include")
_PRIOR_OPTIONS = ("prior", "try_prior")


class ExperimentFile(NamedTuple):
    """The content of an experiment file, merged with that of the files that it includes.

    Attributes:
        options: Unparsed values by name. Paths are relative to the working directory, and each
            metric is a mapping with a `column`.
        metric_definitions: The options of each named metric of the included files, by name.
        paths: The file itself, and each included file.
    """

    options: Options = {}  # noqa: RUF012 (never mutated)
    metric_definitions: Mapping[str, Options] = {}
    paths: tuple[Path, ...] = ()

    def build_job(self) -> JobSpec:
        """Return the job that the file states. This opens the prior files that it names."""
        return JobSpec.from_options(self.options)

    def resolve_metric(self, reference: object) -> Options:
        """Return the options of the included metric named `reference`, or else of that column."""
        return dict(self.metric_definitions.get(str(reference), {"column": reference}))


def read_experiment_file(
    path: str | Path, check_path: Callable[[Path], object] | None = None
) -> ExperimentFile:
    """Read an experiment file, and the files that it includes.

    Args:
        path: A TOML file.
        check_path: Called with each TOML file's path before it is opened; it may raise.

    Raises:
        InputError: If a file is unreadable, has an unknown key, or includes itself.
    """
    file_count = 0

    def read_file(path: Path, ancestors: tuple[str, ...]) -> ExperimentFile:
        nonlocal file_count
        if check_path:
            check_path(path)
        table = _load_table(path)
        if (canonical_path := os.path.realpath(path)) in ancestors:
            raise InputError(f"{str(path)!r} includes itself. Remove it from `include`.")
        if file_count > MAX_INCLUDED_FILES:
            raise InputError(f"An experiment file includes at most {MAX_INCLUDED_FILES} files.")
        file_count += 1
        included = ExperimentFile()
        for name in ensure_list(table.pop("include", [])):
            if not isinstance(name, str):
                raise InputError(f"In {str(path)!r}, `include` takes paths; got {name!r}.")
            child = read_file(path.parent / name, (*ancestors, canonical_path))
            included = _include_file(included, child)
        options = merge_options(included.options, _parse_options(table, included, path))
        return ExperimentFile(options, included.metric_definitions, (path, *included.paths))

    return read_file(Path(path), ancestors=())


def _parse_options(table: Options, included: ExperimentFile, path: Path) -> Options:
    """Return the options of the file at `path`, with paths resolved and metrics completed."""
    options = _validate_table(table, JOB_DECLARATIONS, f"in {str(path)!r}")
    if "metrics" in options:
        options["metrics"] = [
            _read_metric(entry, included, path) for entry in ensure_list(options["metrics"])
        ]
    is_database = _is_database(included.options | options)
    options = _map_paths(options, partial(_resolve_path, path.parent), is_database)
    if "metrics" in options:  # after `_map_paths`, since an included definition has its own paths
        metrics = [_complete_metric(metric, included, path) for metric in options["metrics"]]
        guardrails = [
            metric for metric in included.options.get("metrics", []) if "guardrail" in metric
        ]
        options["metrics"] = metrics + _exclude_metrics(guardrails, metrics)
    return options


def _load_table(path: Path) -> Options:
    import tomllib  # a command without an experiment file does not pay for this import

    try:
        table = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{str(path)!r} is not valid TOML: {error}.") from None
    if (version := table.pop("format", _FORMAT)) != _FORMAT:
        raise InputError(
            f"{str(path)!r} has format {version!r}, and this release reads format = {_FORMAT}. "
            "Upgrade bayeslift if the file is newer."
        )
    return table


def _include_file(earlier: ExperimentFile, later: ExperimentFile) -> ExperimentFile:
    """Return the union of two included files, in which the options of `later` take priority."""
    later_metrics = later.options.get("metrics", [])
    named_metrics = {str(metric["name"]): metric for metric in later_metrics if "name" in metric}
    options = merge_options(earlier.options, later.options)
    if earlier_metrics := earlier.options.get("metrics"):
        options["metrics"] = _exclude_metrics(earlier_metrics, later_metrics) + later_metrics
    return ExperimentFile(
        options,
        {**earlier.metric_definitions, **later.metric_definitions, **named_metrics},
        (*earlier.paths, *later.paths),
    )


def _exclude_metrics(metrics: list[Options], overrides: list[Options]) -> list[Options]:
    """Return those of `metrics` that are not in `overrides`, and have the name of none of them."""
    names = [metric["name"] for metric in overrides if "name" in metric]
    return [
        metric for metric in metrics if metric not in overrides and metric.get("name") not in names
    ]


def _validate_table(
    table: Options, declarations: Mapping[str, Declaration], location: str
) -> Options:
    """Return the options in `table`, where `no_time = true` stands for `time = false`."""
    options = {}
    for key, value in table.items():
        name = key.removeprefix("no_")
        declaration = declarations.get(name)
        if declaration is None or (name != key and not declaration.negation):
            valid_keys = [*declarations, *(_FILE_KEYS if "metrics" in declarations else ())]
            raise make_unknown_name_error(f"key {location} named", key, sorted(valid_keys))
        is_switch = declaration.metavar is None or name != key
        is_negated = value is False and declaration.negation
        if is_switch != isinstance(value, bool) and not is_negated:
            expected = "true or false" if is_switch else "a string or a number"
            raise InputError(f"The key `{key}` {location} must be {expected}; got {value!r}.")
        if name == key:
            options[name] = value
        elif value:
            options[name] = False
    return options


def _read_metric(entry: object, included: ExperimentFile, path: Path) -> Options:
    if isinstance(entry, dict):
        return _validate_table(entry, Metric.declarations, f"of a metric in {str(path)!r}")
    return {"name" if str(entry) in included.metric_definitions else "column": entry}


def _complete_metric(metric: Options, included: ExperimentFile, path: Path) -> Options:
    """Return `metric`, laid over the included definition that it names if it has no `column`."""
    if "column" in metric:
        return metric
    if "name" not in metric or not included.metric_definitions:
        raise InputError(
            f'In {str(path)!r}, each of the metrics requires a column, such as column = "spend".'
        )
    name = str(metric["name"])
    if name not in included.metric_definitions:
        raise make_unknown_name_error("included metric", name, list(included.metric_definitions))
    return merge_options(included.metric_definitions[name], metric)


def _resolve_path(directory: Path, name: str, is_source: bool) -> str:
    """Return `name` within `directory`, whose own name is never part of a glob pattern."""
    is_pattern = is_source and glob.escape(name) != name and not os.path.lexists(directory / name)
    return str(Path(glob.escape(str(directory)) if is_pattern else directory) / name)


def _is_database(options: Options) -> bool:
    return any(map(is_url, ensure_list(options.get("data"))))


def _is_prior_file(value: object) -> bool:
    return isinstance(value, str) and value.lower().endswith(".json")


def _map_paths(options: Options, convert: Callable[[str, bool], str], is_database: bool) -> Options:
    """Return `options` with each path replaced by `convert(path, is_source)`.

    With a database, `events` are table names and stay as they are.
    """

    def convert_value(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [convert_value(name, element) for element in value]
        if isinstance(value, dict):  # a metric, or a source for each variant
            return {
                key: convert_value(key if name == "metrics" else name, element)
                for key, element in value.items()
            }
        if name in _PRIOR_OPTIONS:
            return convert(value, False) if _is_prior_file(value) else value
        declaration = JOB_DECLARATIONS.get(name)
        if not (isinstance(value, str) and declaration and declaration.is_path):
            return value
        is_source = name in SourceSpec.declarations
        is_path = not (is_source and (is_database or is_url(value) or value == "-"))
        return convert(value, is_source) if is_path else value

    return {name: convert_value(name, value) for name, value in options.items()}


def list_prior_paths(options: Mapping[str, Any]) -> list[str]:
    """Return the prior files that unparsed `options` name, those of their metrics included."""
    metrics = [metric for metric in ensure_list(options.get("metrics")) if isinstance(metric, dict)]
    return [
        value
        for table in (options, *metrics)
        for name in _PRIOR_OPTIONS
        for value in ensure_list(table.get(name))
        if _is_prior_file(value)
    ]


def format_experiment_file(job: JobSpec, directory: str | Path = ".") -> str:
    """Return the TOML that states `job`, for a file in `directory`.

    A database URL is written as it is, with any password in it.

    Raises:
        InputError: If the data is in memory, or a prior has no text notation.
    """
    import tomli_w

    for name in ("data", "events"):
        for source in getattr(job.source, name):
            if not is_location(source):
                raise InputError(
                    "An experiment file requires a path or a URL for ",
                    Option(name),
                    f"; got a {type(source).__name__}.",
                )
    options = serialize_options(job.get_stated_options())
    options = _map_paths(
        options, lambda path, _: os.path.relpath(path, directory), _is_database(options)
    )
    return tomli_w.dumps({"format": _FORMAT, **options})
