"""The options that `plan`, `simulate` and `learn_prior` share: past data, and its one metric."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

from bayeslift.errors import InputError, make_unknown_name_error
from bayeslift.messages import Option
from bayeslift.planning.estimation import PastData
from bayeslift.spec import ExperimentSpec, SourceSpec
from bayeslift.spec.declaration import Declaration, Options, pop_options
from bayeslift.spec.job import DATA_DECLARATIONS, build_specs


def partition_options(
    options: Mapping[str, Any], *declaration_groups: Mapping[str, Declaration]
) -> list[Options]:
    """Return the stated options of each of `declaration_groups`, and last those of past data.

    Raises:
        InputError: If an option is unknown, or describes past data without any `data`.
    """
    remaining = {name: value for name, value in options.items() if value is not None}
    parts = [pop_options(remaining, names) for names in declaration_groups]
    for name in remaining:
        if name not in (*DATA_DECLARATIONS, "metric", "control"):
            valid_names = [*chain(*declaration_groups), "data", "metric"]
            raise make_unknown_name_error("option", name, valid_names)
        if "data" not in remaining:
            raise InputError(
                Option(name), " describes past data, so it requires ", Option("data"), "."
            )
    return [*parts, remaining]


def build_single_metric_specs(options: Mapping[str, Any]) -> tuple[SourceSpec, ExperimentSpec]:
    """Return the specs of a table that has one metric, given as `metric` or in `metrics`."""
    if "metric" in options and "metrics" in options:
        raise InputError("Give the metric once, as ", Option("metric"), ".")
    source, spec = build_specs(
        {"metrics" if name == "metric" else name: value for name, value in options.items()}
    )
    if len(spec.metrics) + (spec.funnel is not None) != 1:
        raise InputError("Past data requires exactly one ", Option("metric"), ".")
    return source, spec


def load_past_data(options: Mapping[str, Any]) -> PastData:
    """Return the past data that `options` describe."""
    from bayeslift.api.loading import load_pooled  # imports a table engine

    return PastData(*load_pooled(*build_single_metric_specs(options)))
