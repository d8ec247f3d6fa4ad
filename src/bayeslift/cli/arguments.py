"""From a command line to a command and its options."""

import argparse
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from bayeslift.cli.commands import COMMANDS, Command
from bayeslift.cli.flags import FOR_METRIC_FLAG, NEGATIVE_NUMBER, Flag, spell_choice
from bayeslift.cli.help_text import DESCRIPTION, EXAMPLES
from bayeslift.errors import Choice, InputError, make_unknown_name_error
from bayeslift.limits import MAX_METRICS
from bayeslift.messages import Option
from bayeslift.parsing import parse_integer
from bayeslift.spec.declaration import Options
from bayeslift.spec.experiment_file import ExperimentFile, list_prior_paths, read_experiment_file
from bayeslift.spec.job import OPPOSITE_DIRECTIONS, apply_metric_options, merge_options
from bayeslift.spec.metric import Metric

_HELP_FLAGS = ("-h", "--help")


class _Parser(argparse.ArgumentParser):
    """Raises `InputError` in place of exiting, and leaves printing the help to the caller."""

    def __init__(self, **settings: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(**settings, allow_abbrev=False, add_help=False, formatter_class=formatter)
        self.add_argument(*_HELP_FLAGS, action="store_true", help="show this help and exit")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


class _RecordOccurrence(argparse.Action):
    """Records each flag with its value in order, since a metric's options are positional."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None
    ) -> None:
        namespace.occurrences.append((flag, values))


class Invocation(NamedTuple):
    """One command line, and the experiment file that it names.

    Attributes:
        command_name: A key of `COMMANDS`.
        arguments: The whole command line, without the program's name.
        stated_options: Unparsed values by field name, apart from the options of metrics.
        metric_options: The options of metrics. One without a `metric_index` is for all metrics.
        file: The experiment file, which is empty without `--config`.
    """

    command_name: str
    arguments: Sequence[str]
    stated_options: Options
    metric_options: Sequence[Option] = ()
    file: ExperimentFile = ExperimentFile()

    @property
    def unparsed_options(self) -> Options:
        """The file's options, overridden by those of the command line."""
        options = merge_options(self.file.options, self.stated_options)
        if "metrics" in self.stated_options:
            options["metrics"] = [self.file.resolve_metric(name) for name in options["metrics"]]
        return options

    def build_options(self) -> Options:
        """Return all options by field name, with `metrics` as `Metric` objects."""
        options = self.unparsed_options
        metrics = [Metric(**metric) for metric in options.get("metrics", [])]
        for option in self.metric_options:
            if not metrics:
                raise InputError(Option(option.name, metric_index=0), " requires a --metric.")
            if (option.metric_index or 0) >= len(metrics):
                raise InputError(f"{FOR_METRIC_FLAG} must be from 1 to {len(metrics)}.")
        shared_options = [
            Option(option.name, option.value, index)
            for option in self.metric_options
            if option.metric_index is None
            for index in range(len(metrics))
        ]
        own_options = [option for option in self.metric_options if option.metric_index is not None]
        if metrics:
            options["metrics"] = apply_metric_options(metrics, [*shared_options, *own_options])
        return options

    def list_definition_paths(self) -> list[str | Path]:
        """Return the experiment, included and prior files that this command line reads."""
        metrics = [{option.name: option.value} for option in self.metric_options]
        tables = [self.file.options, self.stated_options, *self.file.metric_definitions.values()]
        return [
            *self.file.paths,
            *(path for table in (*tables, *metrics) for path in list_prior_paths(table)),
        ]

    def spell_choice(self, choice: Choice) -> list[str]:
        """Return the arguments that select `choice` when they are appended to this command line."""
        stated_fields = {_get_field_key(option.name) for option in self.metric_options}
        is_override = any(_get_field_key(option.name) in stated_fields for option in choice.options)
        has_one_metric = len(self.unparsed_options.get("metrics", [])) == 1
        return spell_choice(choice.options, 0 if has_one_metric and not is_override else None)


def parse_arguments(arguments: Sequence[str]) -> Invocation | str:
    """Return the invocation that `arguments` state, or the help or version text to print."""
    if not arguments or arguments[0].startswith("-"):
        return _parse_program_flags(arguments)
    command_name, *rest = arguments
    if command_name not in COMMANDS:
        raise make_unknown_name_error("command", command_name, list(COMMANDS))
    command = COMMANDS[command_name]
    flags = command.collect_flags()
    parser = _build_parser(command_name, command, flags)
    namespace = parser.parse_intermixed_args(
        _normalize_arguments(rest, flags), argparse.Namespace(occurrences=[])
    )
    if namespace.help:
        return parser.format_help().rstrip()

    options, metric_options = _collect_options(namespace.occurrences, flags)
    if command.positional and namespace.positional:
        options[command.positional.name] = namespace.positional
    file = read_experiment_file(options.pop("config")) if "config" in options else ExperimentFile()
    return Invocation(command_name, arguments, options, metric_options, file)


def _parse_program_flags(arguments: Sequence[str]) -> str:
    summaries = [f"  {name:<10}{command.summary}" for name, command in COMMANDS.items()]
    parser = _Parser(
        prog="bayeslift",
        usage="%(prog)s COMMAND [options]",
        description="\n".join([DESCRIPTION, "", "commands:", *summaries]),
        epilog=EXAMPLES[""],
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    if parser.parse_args(arguments).version:
        from importlib.metadata import version

        return f"bayeslift {version('bayeslift')}"
    return parser.format_help().rstrip()


def _build_parser(command_name: str, command: Command, flags: dict[str, Flag]) -> _Parser:
    parser = _Parser(
        prog=f"bayeslift {command_name}",
        usage=" ".join(["%(prog)s", *_escape_help(command.usage).split(), "[options]"]),
        description=f"{command.summary[0].upper()}{command.summary[1:]}.",
        epilog=EXAMPLES[command_name],
    )
    if positional := command.positional:
        parser.add_argument(
            "positional", nargs="*", metavar=positional.metavar, help=positional.description
        )
    remaining_flags = dict(flags)
    for group in command.groups:
        section = parser.add_argument_group(group.title, textwrap.fill(group.note, 76) or None)
        for flag in group.flags:
            if remaining_flags.pop(flag.text, None) is None:
                continue  # an earlier group has it
            section.add_argument(
                flag.text,
                action=_RecordOccurrence,
                nargs=0 if flag.metavar is None else "+" if flag.name == "data" else None,
                metavar=flag.metavar,
                help=argparse.SUPPRESS if group.is_hidden else _escape_help(flag.description),
            )
    return parser


def _escape_help(text: str) -> str:
    return text.replace("%", "%%")


def _normalize_arguments(arguments: Sequence[str], flags: dict[str, Flag]) -> list[str]:
    """Return `arguments` with each negative value joined to its flag, as in `--lift=-5%`.

    Raises:
        InputError: If a flag is unknown; the message has the nearest valid one.
    """
    normalized: list[str] = []
    for index, argument in enumerate(arguments):
        if argument == "--":
            return [*normalized, *arguments[index:]]
        flag_text = argument.partition("=")[0]
        if argument.startswith("--") and flag_text not in (*flags, *_HELP_FLAGS):
            raise make_unknown_name_error("option", flag_text, list(flags))
        previous_flag = flags.get(normalized[-1]) if normalized else None
        if previous_flag and previous_flag.metavar and NEGATIVE_NUMBER.match(argument):
            normalized[-1] += f"={argument}"
        else:
            normalized.append(argument)
    return normalized


def _collect_options(
    occurrences: Iterable[tuple[str, Any]], flags: dict[str, Flag]
) -> tuple[Options, list[Option]]:
    """Return the `stated_options` and the `metric_options` of an `Invocation`."""
    options: Options = {}
    metric_options = []
    selected_index = None  # of the metric to which an option applies; None for all
    experiment_flags: dict[str, Flag] = {}
    metric_flags: dict[str, Flag] = {}  # since the last --metric or --for-metric
    for flag_text, value in occurrences:
        flag = flags[flag_text]
        if flag.metavar is None:
            value = not flag.is_negation
        elif value == []:  # argparse drops the value "--"
            value = "--"

        if flag.text == FOR_METRIC_FLAG:
            selected_index = parse_integer(value, flag.text, 1, MAX_METRICS) - 1
            metric_flags = {}
        elif flag.is_of_metric:
            _check_not_repeated(flag, metric_flags)
            metric_options.append(Option(flag.name, value, selected_index))
        elif flag.declaration.is_repeatable:
            options.setdefault(flag.name, []).extend(value if isinstance(value, list) else [value])
            if flag.name == "metrics":
                selected_index = len(options["metrics"]) - 1
                metric_flags = {}
        else:
            _check_not_repeated(flag, experiment_flags)
            options[flag.name] = value
    return options, metric_options


def _check_not_repeated(flag: Flag, earlier_flags: dict[str, Flag]) -> None:
    """Raise `InputError` if `flag` sets a field that is in `earlier_flags`, and else add it."""
    key = _get_field_key(flag.name)
    earlier = earlier_flags.get(key)
    if earlier and earlier != flag:
        raise InputError(f"{earlier.text} and {flag.text} contradict each other. Keep one.")
    if earlier and flag.metavar and not flag.declaration.is_repeatable:
        scope = " for one metric" if flag.is_of_metric else ""
        raise InputError(f"{flag.text} is given twice{scope}, but takes one value. Keep one.")
    earlier_flags[key] = flag


def _get_field_key(name: str) -> str:
    """Return one key for fields that state the same thing, as the two directions do."""
    return min(name, OPPOSITE_DIRECTIONS.get(name, name))
