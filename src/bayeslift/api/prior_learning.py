"""`learn_prior`: a prior on the lift, from the results of past experiments."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslift.aggregates import MetricAggregates, map_arrays, stack_aggregates
from bayeslift.api.scenarios import build_single_metric_specs
from bayeslift.arrays import Floats
from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.metrics import fit_metric
from bayeslift.metrics.totals import parse_arrays
from bayeslift.planning.learning import convert_to_log_lifts, estimate_log_lifts, fit_lift_prior
from bayeslift.priors import LiftPrior
from bayeslift.results import Result
from bayeslift.spec.declaration import Options
from bayeslift.spec.job import build_specs

_DEFAULT_METRIC = "conversions"
_DEFAULT_COLUMNS = {"experiment": "experiment", "variant": "variant"}
# The options that say only how to read a table, and nothing about its columns.
_READING_OPTIONS = {"data", "table", "sheet", "decimal"}


def learn_prior(
    data: Any = None,
    *,
    lifts: ArrayLike | None = None,
    standard_errors: ArrayLike | None = None,
    metric: Any = None,
    **options: Any,
) -> LiftPrior:
    """Estimate the distribution of true lifts from past experiments, by empirical Bayes.

    Args:
        data: A table with the columns `lift` and `se`; or one that `analyze_each` accepts, by
            default with the columns experiment, variant, visitors and conversions; or a batch
            result of `compare`. Each treatment gives one lift.
        lifts: In place of `data`: the measured lifts, with 3% as 0.03.
        standard_errors: Their standard errors, in the same unit.
        metric: For a table of totals or of rows: the metric, as `analyze` takes one.
        **options: The table options of `analyze_each`.

    Returns:
        The prior, which `save` writes to a file.

    Raises:
        InputError: If the input is invalid, or has fewer than three lifts.

    Example:
        >>> import bayeslift as bl
        >>> prior = bl.learn_prior(lifts=[0.01, -0.04, 0.0, 0.06, 0.02], standard_errors=0.01)
        >>> len(prior.past_lifts)
        5
    """
    if data is None and lifts is not None and standard_errors is not None:
        arrays = parse_arrays(lifts=lifts, standard_errors=standard_errors)
        return fit_lift_prior(*convert_to_log_lifts(*map(np.ravel, arrays)))
    if data is None or lifts is not None or standard_errors is not None:
        raise InputError("learn_prior takes either data, or lifts with their standard_errors.")
    if isinstance(data, Result):
        return fit_lift_prior(*estimate_log_lifts(data.metric))
    options = {"data": data, "metric": metric, **options}
    stated = {name: value for name, value in options.items() if value is not None}
    return fit_lift_prior(*_read_log_lifts(stated))


def _read_log_lifts(options: Options) -> tuple[Floats, Floats]:
    """Return the log lifts and standard errors in a table of lifts, of totals or of rows."""
    from bayeslift.io import read_past_lifts  # imports a table engine

    if options.keys() <= _READING_OPTIONS:
        source, spec = build_specs(options)
        if (measured := read_past_lifts(source, spec.table)) is not None:
            return convert_to_log_lifts(*measured)
    defaults: Options = dict(_DEFAULT_COLUMNS)
    if not options.keys() & {"metrics", "funnel"}:
        defaults["metric"] = _DEFAULT_METRIC
    if (defaults | options).get("metric") == _DEFAULT_METRIC:
        defaults["visitors"] = "visitors"
    return _estimate_from_experiments(defaults | options)


def _estimate_from_experiments(options: Options) -> tuple[Floats, Floats]:
    from bayeslift.api.loading import load_experiments

    # The prior is symmetric, so any variant can be the reference where none is the stated control.
    loaded = load_experiments(*build_single_metric_specs({"control": False} | options))
    by_variant_count: dict[int, list[MetricAggregates]] = defaultdict(list)
    for aggregates in loaded.aggregates.values():
        last_day = map_arrays(lambda array: array[-1], aggregates.metrics[0])
        by_variant_count[len(aggregates.variants)].append(last_day)
    by_variant_count.pop(1, None)
    if not by_variant_count:
        raise InputError(
            "No past experiment has two variants. Check ",
            Option("experiment"),
            " and ",
            Option("variant"),
            ".",
        )
    metric = replace(loaded.spec.metrics[0], prior=None)
    estimates = [
        estimate_log_lifts(fit_metric(stack_aggregates(batch), metric, [""] * variant_count))
        for variant_count, batch in by_variant_count.items()
    ]
    log_lifts, standard_errors = map(np.concatenate, zip(*estimates, strict=True))
    return log_lifts, standard_errors
