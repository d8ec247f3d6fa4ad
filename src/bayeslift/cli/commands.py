"""The commands, and the spec fields that each of them takes as flags."""

from functools import partial
from typing import NamedTuple

from bayeslift.cli.flags import Flag, list_flags
from bayeslift.parsing import parse_integer
from bayeslift.spec import DesignSpec, ExperimentSpec, Metric, SourceSpec, TableSpec
from bayeslift.spec.declaration import (
    Spec,
    declare_option,
    declare_switch,
    parse_text,
)
from bayeslift.spec.output import OutputSpec
from bayeslift.spec.planning import (
    PLAN_DESIGN_OPTIONS,
    SIMULATION_DESIGN_OPTIONS,
    AATestSpec,
    PlanSpec,
    ScenarioSpec,
    SimulationSpec,
)


class CommandLineSpec(Spec):
    """The options that exist only on the command line."""

    config: str | None = declare_option(
        "FILE.toml", "an experiment file, which can hold any of these options", parse_text
    )
    for_metric: str | None = declare_option(
        "N", "apply the options that follow to the Nth metric, counting from 1", parse_text
    )
    out: str | None = declare_option("FILE", "the file to write", parse_text)
    describe: str | None = declare_option("PRIOR", "only say what a prior implies", parse_text)
    port: int = declare_option(
        "N",
        "the port on this machine; 0, the default, takes a free one",
        partial(parse_integer, minimum=0, maximum=65_535),
        default=0,
    )
    max_upload: int = declare_option(
        "MB",
        "the largest upload, in megabytes; 2000 by default",
        partial(parse_integer, minimum=1, maximum=1_000_000),
        default=2_000,
    )
    no_browser: bool = declare_switch("only print the URL")


class FlagGroup(NamedTuple):
    """A section of a command's help. A hidden group shows its `note` in place of its flags."""

    title: str
    flags: list[Flag]
    note: str = ""
    is_hidden: bool = False


class Positional(NamedTuple):
    """The positional arguments of a command, which are collected under the option `name`."""

    name: str
    metavar: str
    description: str


class Command(NamedTuple):
    """What a command accepts. `cli.handlers` has what it does."""

    summary: str
    usage: str
    groups: list[FlagGroup]
    positional: Positional | None = None

    def collect_flags(self) -> dict[str, Flag]:
        """Return each flag by its text. Of several with one text, the first applies."""
        flags: dict[str, Flag] = {}
        for group in self.groups:
            for flag in group.flags:
                flags.setdefault(flag.text, flag)
        return flags


_DATA = Positional("data", "DATA", SourceSpec.declarations["data"].description)
_TABLE_FLAGS = [*list_flags(TableSpec), *list_flags(SourceSpec, excluded=["data"])]
_METRIC_FLAGS = [
    *list_flags(ExperimentSpec),
    *list_flags(Metric, excluded=["column"], is_of_metric=True),
    *list_flags(CommandLineSpec, "for_metric"),
]
_DESIGN_FLAGS = [*list_flags(DesignSpec)]
_SCENARIO_FLAGS = [*list_flags(ScenarioSpec), *list_flags(DesignSpec, *SIMULATION_DESIGN_OPTIONS)]
_JSON_FLAGS = [*list_flags(OutputSpec, "json")]
_OUTPUT_GROUP = FlagGroup("output", [*list_flags(OutputSpec)])
_CONFIG_GROUP = FlagGroup("experiment file", [*list_flags(CommandLineSpec, "config")])
_PAST_DATA_GROUP = FlagGroup(
    "past data",
    [*list_flags(SourceSpec, "data")],
    "It supplies the baseline, the spread and the traffic.",
)
_COLUMNS_GROUP = FlagGroup(
    "columns of the data",
    _TABLE_FLAGS + _METRIC_FLAGS,
    "The options of `bayeslift analyze` for tables and metrics apply.",
    is_hidden=True,
)

COMMANDS = {
    "compare": Command(
        "compare variants from their totals",
        "NAME=COUNTS...",
        [
            FlagGroup("the metric", [*list_flags(Metric, "lower_is_better", "higher_is_better")]),
            FlagGroup(
                "design and decision",
                [*list_flags(DesignSpec, excluded=["min_days"])],
                "The first variant is the control, unless --control names another.",
            ),
            FlagGroup("output", [*list_flags(OutputSpec, excluded=["history"])]),
        ],
        Positional(
            "variants",
            "NAME=COUNTS",
            "successes/trials; for revenue, buyers/visitors:total, and :sum of squares if known",
        ),
    ),
    "analyze": Command(
        "analyse an experiment from its table",
        "DATA... --variant COL --metric COL",
        [
            FlagGroup("the table", _TABLE_FLAGS),
            FlagGroup(
                "metrics",
                _METRIC_FLAGS,
                "An option applies to the --metric before it. Before the first --metric, it "
                "applies to all of them.",
            ),
            FlagGroup("design and decision", _DESIGN_FLAGS),
            _OUTPUT_GROUP,
            _CONFIG_GROUP,
        ],
        _DATA,
    ),
    "plan": Command(
        "find how long a test must run, or what it can detect",
        "--baseline 5% --daily N (--lift 3% | --days N)",
        [
            FlagGroup("the experiment", _SCENARIO_FLAGS),
            FlagGroup(
                "the plan",
                [
                    *list_flags(PlanSpec),
                    *list_flags(DesignSpec, *PLAN_DESIGN_OPTIONS),
                    *_JSON_FLAGS,
                ],
            ),
            _PAST_DATA_GROUP,
            _COLUMNS_GROUP,
        ],
    ),
    "aa": Command(
        "measure false winners and coverage on your own data",
        "DATA... --variant COL --metric COL",
        [
            FlagGroup("the simulation", [*list_flags(AATestSpec), *_JSON_FLAGS]),
            _CONFIG_GROUP,
            FlagGroup(
                "the analysis",
                _TABLE_FLAGS + _METRIC_FLAGS + _DESIGN_FLAGS,
                "The options of `bayeslift analyze` apply, apart from its outputs.",
                is_hidden=True,
            ),
        ],
        _DATA,
    ),
    "prior": Command(
        "learn a prior from past experiments",
        "HISTORY... --out FILE.json",
        [FlagGroup("output", [*list_flags(CommandLineSpec, "out", "describe")]), _COLUMNS_GROUP],
        Positional(
            "data",
            "HISTORY",
            "a table of lift and se; or of experiment, variant, visitors and conversions",
        ),
    ),
    "simulate": Command(
        "write a simulated experiment",
        "--baseline 5% --daily N",
        [
            FlagGroup("the experiment", [*_SCENARIO_FLAGS, *list_flags(SimulationSpec)]),
            FlagGroup(
                "output",
                [*list_flags(CommandLineSpec, "out")],
                "A .csv or .parquet file. Without one, CSV is printed.",
            ),
            _PAST_DATA_GROUP,
            _COLUMNS_GROUP,
        ],
    ),
    "demo": Command("analyse a small simulated experiment", "", [_OUTPUT_GROUP]),
    "serve": Command(
        "analyse experiments in a browser",
        "[DIRECTORY]",
        [
            FlagGroup(
                "the server", [*list_flags(CommandLineSpec, "port", "max_upload", "no_browser")]
            )
        ],
        Positional("directory", "DIRECTORY", "where experiments are saved; by default, here"),
    ),
}
