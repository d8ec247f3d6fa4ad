"""`analyze` and `analyze_each`: from a table to the results of its metrics."""

from typing import Any

from bayeslift.aggregates import ExperimentAggregates
from bayeslift.api.calls import format_call
from bayeslift.errors import InputError
from bayeslift.inference import evaluate_experiment
from bayeslift.messages import Option
from bayeslift.results import Analysis, Experiments
from bayeslift.spec import ExperimentSpec, SourceSpec
from bayeslift.spec.job import (
    ANALYSIS_DECLARATIONS,
    build_specs,
)
from bayeslift.spec.signatures import document_options


@document_options(ANALYSIS_DECLARATIONS, excluded=["experiment"])
def analyze(data: Any, **options: Any) -> Analysis:
    """Analyse an experiment from its table.

    Args:
        data: A path, a glob, a data frame, a dict of columns or a database URL; a list of those;
            or a mapping from each variant to its table.
        {options}

    Returns:
        Each metric's `Result` by name, with the verdict and the health checks.

    Raises:
        ClarificationRequest: If the table has several interpretations. Its `choices` have the
            options that select each.
        InputError: If the table or an option is invalid.

    Example:
        >>> import bayeslift as bl
        >>> users = bl.simulate(baseline="5%", lift="40%", daily=2000, order_value=60)
        >>> metrics = ["converted", bl.Metric("revenue", cap="99%")]
        >>> analysis = bl.analyze(users, variant="variant", time="date", metrics=metrics)
        >>> analysis.verdict.decision, list(analysis)
        ('ship', ['converted', 'revenue'])
    """
    source, spec = build_specs({"data": data, **options})
    if spec.table.experiment is not None:
        raise InputError(Option("experiment"), " is an option of `bl.analyze_each`.")
    return analyze_experiment(source, spec, format_call(source, spec))


@document_options(ANALYSIS_DECLARATIONS)
def analyze_each(data: Any, *, experiment: str, **options: Any) -> Experiments:
    """Analyse each of the experiments in one table.

    Args:
        data: The table, in any form that `analyze` accepts.
        experiment: The column that names each row's experiment.
        {options}

    Returns:
        Each experiment's `Analysis` by name. `skipped` says why any other has none.

    Raises:
        InputError: As `analyze` does, and if no experiment can be analysed.

    Example:
        >>> import bayeslift as bl
        >>> totals = {
        ...     "test": ["banner", "banner", "footer", "footer"],
        ...     "variant": ["A", "B", "A", "B"],
        ...     "visitors": [9000, 9000, 7000, 7000],
        ...     "signups": [450, 600, 350, 360],
        ... }
        >>> experiments = bl.analyze_each(
        ...     totals, experiment="test", variant="variant", visitors="visitors", metrics="signups"
        ... )
        >>> {name: analysis.verdict.decision for name, analysis in experiments.items()}
        {'banner': 'ship', 'footer': 'keep_running'}
    """
    source, spec = build_specs({"data": data, "experiment": experiment, **options})
    if spec.table.experiment is None:
        raise InputError(Option("experiment"), " must name a column; got None.")
    return analyze_experiments(source, spec, format_call(source, spec))


def analyze_experiment(source: SourceSpec, spec: ExperimentSpec, command: str) -> Analysis:
    """Return the analysis of one experiment. `command` is recorded as the way to reproduce it."""
    from bayeslift.api.loading import load_experiments  # imports a table engine

    loaded = load_experiments(source, spec)
    return Analysis(evaluate_experiment(loaded.spec, loaded.aggregates[None]), command=command)


def analyze_experiments(source: SourceSpec, spec: ExperimentSpec, command: str) -> Experiments:
    """Return the analysis of each value of the spec's `experiment` column."""
    from bayeslift.api.loading import load_experiments

    loaded = load_experiments(source, spec)
    usable, skipped = {}, dict(loaded.skipped)
    for name, aggregates in loaded.aggregates.items():
        try:
            _validate_design(loaded.spec, aggregates)
            usable[str(name)] = aggregates
        except InputError as error:
            skipped[str(name)] = error.message
    if not usable:
        reasons = [f" For {name!r}: " + reason for name, reason in skipped.items()]
        raise InputError("No experiment can be analysed.", *reasons[:1])
    return Experiments(loaded.spec, usable, skipped, command=command)


def _validate_design(spec: ExperimentSpec, aggregates: ExperimentAggregates) -> None:
    """Raise `InputError` if an option that suits only some experiments does not suit this one."""
    design = spec.design
    has_conditional_option = any(
        [design.split, design.prior, design.non_inferiority, design.min_lift]
        + [metric.prior or metric.guardrail for metric in spec.metrics]
    )
    if has_conditional_option:
        evaluate_experiment(spec, aggregates)
