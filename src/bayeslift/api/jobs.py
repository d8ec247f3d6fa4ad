"""Running a `JobSpec`, and writing its outputs: what the command and the web page share."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from bayeslift import report
from bayeslift.api.analysis import analyze_experiment, analyze_experiments
from bayeslift.api.sensitivity import compare_priors
from bayeslift.errors import InputError
from bayeslift.files import check_output_paths, write_text
from bayeslift.messages import Option, OptionSpeller
from bayeslift.priors import parse_prior
from bayeslift.results import Analysis, Experiments
from bayeslift.spec import SourceSpec
from bayeslift.spec.declaration import Options
from bayeslift.spec.job import JobSpec
from bayeslift.spec.output import OutputSpec

# The options of `simulate` for the command's demo and the page's sample data.
DEMO_SCENARIO: Options = {
    "baseline": "5%",
    "lift": "15%",
    "daily": 4_000,
    "order_value": 60,
    "order_cv": 1,
    "seed": 5,
}

_SINGLE_EXPERIMENT_OUTPUTS = ("try_prior", "recommend_split", "history")


def run_job(job: JobSpec, command: str, prior_name: str | None = None) -> Analysis | Experiments:
    """Return the result of `job`, with the additions that its outputs request. Nothing is written.

    Args:
        job: The data, the experiment and the outputs.
        command: The command or call that reproduces the result, for the report.
        prior_name: As `extend_analysis` takes it.
    """
    if job.output.history and not job.experiment.table.time:
        raise InputError(Option("history", True), " requires ", Option("time"), ".")
    if job.experiment.table.experiment is None:
        analysis = analyze_experiment(job.source, job.experiment, command)
        return extend_analysis(analysis, job.output, prior_name)
    for name in _SINGLE_EXPERIMENT_OUTPUTS:
        if getattr(job.output, name):
            raise InputError(
                Option(name),
                " applies to one experiment. Select it with ",
                Option("where"),
                " in place of ",
                Option("experiment"),
                ".",
            )
    return analyze_experiments(job.source, job.experiment, command)


def extend_analysis(analysis: Analysis, output: OutputSpec, prior_name: str | None) -> Analysis:
    """Return `analysis` with the recommended split and the priors that `output` requests.

    `prior_name` labels the design's prior among those of `try_prior`.
    """
    comparison = None
    if output.try_prior:
        spec = analysis.evaluation.spec
        prior = spec.metrics[0].prior or spec.design.prior
        design_name = prior_name if prior is spec.design.prior else None
        priors = {"default" if prior is None else design_name or "stated": prior}
        priors |= {text: parse_prior(text) for text in output.try_prior}
        comparison = compare_priors(next(iter(analysis.values())), priors)
    return replace(
        analysis, prior_comparison=comparison, shows_recommended_split=output.recommend_split
    )


def collect_decisions(result: Analysis | Experiments) -> set[str]:
    """Return the distinct decisions of the experiments in `result`."""
    if isinstance(result, Experiments):
        return set(result.decisions.values())
    return {str(result.verdict.decision)}


def protect_inputs(
    output_paths: Iterable[str], source: SourceSpec, definition_paths: Iterable[str | Path]
) -> None:
    """Raise `InputError` if an output is not writable, or would replace a file that is read.

    Args:
        output_paths: The files to write.
        source: The data, whose directories and globs are expanded.
        definition_paths: Experiment, included and prior files.
    """
    output_paths, input_paths = list(output_paths), list(definition_paths)
    if output_paths and (source.data or source.events):
        from bayeslift.io.paths import list_input_paths  # imports a table engine

        input_paths += list_input_paths(source)
        if any(isinstance(name, str) and name == "-" for name in (*source.data, *source.events)):
            input_paths.append("/dev/stdin")  # it can be redirected from a file
    check_output_paths(output_paths, input_paths)


def write_outputs(
    result: Analysis | Experiments, output: OutputSpec, spell_option: OptionSpeller
) -> None:
    """Write the report, the Markdown and the CSV that `output` names."""
    if output.report or output.markdown:
        document = result.build_document(spell_option)
        if output.report:
            write_text(output.report, report.render_html(document))
        if output.markdown:
            write_text(output.markdown, report.render_markdown(document))
    if output.csv:
        result.to_csv(output.csv)
