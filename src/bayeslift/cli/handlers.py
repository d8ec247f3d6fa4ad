"""What each command does."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import bayeslift as bl
from bayeslift import report
from bayeslift.api import jobs
from bayeslift.cli.arguments import Invocation
from bayeslift.cli.commands import CommandLineSpec
from bayeslift.cli.flags import format_command, format_job_command
from bayeslift.cli.progress import show_progress
from bayeslift.cli.streams import supports_colour, write_stdout
from bayeslift.cli.totals import parse_totals
from bayeslift.errors import InputError, format_list
from bayeslift.files import open_replacement
from bayeslift.messages import OptionSpeller
from bayeslift.priors import parse_prior
from bayeslift.results import Analysis, Experiments
from bayeslift.results.display import Displayable
from bayeslift.spec import SourceSpec
from bayeslift.spec.declaration import Options, ensure_list, pop_options
from bayeslift.spec.job import JobSpec, build_specs
from bayeslift.spec.output import OutputSpec

_EXIT_LISTED_DECISION = 3


class _Request(NamedTuple):
    """The input of a handler. `options` has those that are in neither `output` nor `settings`."""

    options: Options
    output: OutputSpec
    settings: CommandLineSpec
    command: str
    spell_option: OptionSpeller

    @property
    def prior_text(self) -> str | None:
        """The value of `--prior` as it was typed."""
        return self.options.get("prior")


class _Response(NamedTuple):
    text: str
    exit_status: int = 0


def run_invocation(invocation: Invocation, spell_option: OptionSpeller) -> int:
    """Run a command, print its output, and return its exit status."""
    options = invocation.build_options()
    output = OutputSpec(**pop_options(options, OutputSpec.declarations))
    settings = CommandLineSpec(**pop_options(options, CommandLineSpec.declarations))
    if invocation.command_name == "serve":
        return _serve(options.get("directory", []), settings)
    if invocation.command_name == "aa":
        output = OutputSpec(json=output.json)  # an experiment file's outputs are those of analyze
    jobs.protect_inputs(
        [*output.paths, *([] if settings.out is None else [settings.out])],
        SourceSpec(**pop_options(dict(options), SourceSpec.declarations)),
        invocation.list_definition_paths(),
    )
    request = _Request(
        options, output, settings, format_command(invocation.arguments), spell_option
    )
    description, handler = _HANDLERS[invocation.command_name]
    with show_progress(description):
        response = handler(request)
    write_stdout(response.text)
    return response.exit_status


def _render_result(result: Displayable, request: _Request) -> str:
    if request.output.json:
        return json.dumps(result.build_record(request.spell_option), indent=2, allow_nan=False)
    document = result.build_document(request.spell_option, is_detailed=request.output.history)
    return report.render_text(document, colour=supports_colour())


def _publish_result(result: Analysis | Experiments, request: _Request) -> _Response:
    """Write the requested files, and return the text to print with the status of `--fail-on`."""
    jobs.write_outputs(result, request.output, request.spell_option)
    fail_on = request.output.fail_on
    is_listed = fail_on and not jobs.collect_decisions(result).isdisjoint(fail_on)
    return _Response(_render_result(result, request), _EXIT_LISTED_DECISION if is_listed else 0)


def _run_compare(request: _Request) -> _Response:
    options = dict(request.options)
    result = bl.compare(parse_totals(options.pop("variants", [])), **options)
    analysis = replace(result.as_analysis(), command=request.command)
    return _publish_result(
        jobs.extend_analysis(analysis, request.output, request.prior_text), request
    )


def _run_analyze(request: _Request) -> _Response:
    _require_data(request, "analyze users.csv --variant group --metric converted")
    job = JobSpec(*build_specs(request.options), request.output)
    return _publish_result(jobs.run_job(job, request.command, request.prior_text), request)


def _run_demo(request: _Request) -> _Response:
    analysis = bl.analyze(
        bl.simulate(**jobs.DEMO_SCENARIO),
        variant="variant",
        metrics=["converted", "revenue"],
        time="date",
    )
    note = "This data is simulated. The true lift is {lift}, in a baseline of {baseline}."
    analysis = replace(
        analysis.with_note(note.format(**jobs.DEMO_SCENARIO)), command=request.command
    )
    return _publish_result(
        jobs.extend_analysis(analysis, request.output, request.prior_text), request
    )


def _run_plan(request: _Request) -> _Response:
    return _Response(_render_result(bl.plan(**request.options), request))


def _run_aa(request: _Request) -> _Response:
    _require_data(request, "aa users.csv --variant group --metric converted")
    return _Response(_render_result(bl.run_aa_test(**request.options), request))


def _run_prior(request: _Request) -> _Response:
    if request.settings.describe is not None:
        if request.options or request.settings.out is not None:
            raise InputError("--describe takes no history and no other option.")
        prior = parse_prior(request.settings.describe)
    else:
        _require_data(request, "prior history.csv --out prior.json")
        prior = learned_prior = bl.learn_prior(**request.options)
        if request.settings.out is not None:
            learned_prior.save(request.settings.out)
    return _Response(report.wrap_text(f"The prior expects {prior.describe()}."))


def _run_simulate(request: _Request) -> _Response:
    frame, path = bl.simulate(**request.options), request.settings.out
    if path is None:
        return _Response(frame.write_csv().rstrip("\n"))
    with open_replacement(path) as file:
        (frame.write_parquet if path.lower().endswith(".parquet") else frame.write_csv)(file)
    return _Response(report.wrap_text(f"Wrote {len(frame):,} simulated rows to {path}."))


def _serve(directories: list[str], settings: CommandLineSpec) -> int:
    if len(directories) > 1:
        raise InputError(f"serve takes one directory; got {format_list(directories)}.")
    from bayeslift.web import run_server  # imports the web framework

    run_server(
        Path(directories[0]) if directories else None,
        port=settings.port,
        max_upload_bytes=settings.max_upload * 10**6,
        open_browser=not settings.no_browser,
        format_command=format_job_command,
        announce=write_stdout,
    )
    return 0


def _require_data(request: _Request, example: str) -> None:
    sources = ensure_list(request.options.get("data", []))
    if not sources:
        raise InputError(f"Name the data, as in: bayeslift {example}")
    if any(str(source).lower().endswith(".toml") for source in sources):
        raise InputError("An experiment file goes after --config.")


# The description that the progress spinner shows, and the handler.
_HANDLERS: dict[str, tuple[str, Callable[[_Request], _Response]]] = {
    "compare": ("Comparing", _run_compare),
    "analyze": ("Analysing", _run_analyze),
    "plan": ("Simulating tests", _run_plan),
    "aa": ("Re-randomising", _run_aa),
    "prior": ("Learning the prior", _run_prior),
    "simulate": ("Simulating", _run_simulate),
    "demo": ("Analysing", _run_demo),
}
