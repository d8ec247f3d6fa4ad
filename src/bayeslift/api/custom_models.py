"""Custom models: out to PyMC, and back in from any sampler's draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslift.errors import InputError, format_list, make_unknown_name_error
from bayeslift.inference import evaluate_posterior
from bayeslift.messages import Option
from bayeslift.metrics import build_pymc_model, build_sampled_metric
from bayeslift.metrics.totals import parse_arrays
from bayeslift.results import Analysis, Result
from bayeslift.spec.rules import ExpectedLossRule, HDIRule
from bayeslift.spec.variants import order_control_first, parse_variant_names

_MIN_DRAW_COUNT = 100


def from_draws(
    draws: Any,
    variable: str = "value",
    *,
    control: str | None = None,
    lower_is_better: bool = False,
    rule: HDIRule | ExpectedLossRule | None = None,
) -> Result:
    """Return a result from posterior draws, which may be correlated between variants.

    Args:
        draws: A mapping from each variant to its draws, paired by position; or ArviZ data.
        variable: The metric's name. In ArviZ data, the posterior variable to compare: it has one
            dimension besides chain and draw, labelled with the variants.
        control: The control's name; by default, the first variant.
        lower_is_better: True for a metric such as churn.
        rule: A classic rule; by default, `HDIRule(0.95)`. The default verdict needs the data.

    Returns:
        Each variant's figures by name. They carry the sampler's Monte Carlo error.

    Raises:
        InputError: If the variants have unequal numbers of draws, or fewer than 100.

    Example:
        >>> import bayeslift as bl
        >>> import numpy as np
        >>> shared = np.linspace(9, 11, 1000)
        >>> bl.from_draws({"A": shared, "B": shared + 0.25})["B"].prob_best
        1.0
    """
    if hasattr(draws, "posterior"):
        draws = _extract_arviz_draws(draws.posterior, variable)
    if not isinstance(draws, Mapping):
        raise InputError(
            f"draws must map each variant's name to its draws; got a {type(draws).__name__}."
        )
    if not isinstance(rule, HDIRule | ExpectedLossRule | None):
        raise InputError(Option("rule"), f" must be an HDIRule or ExpectedLossRule; got {rule!r}.")
    arrays = {
        name: parse_arrays(**{f"Each draw of {name!r}": values})[0].ravel()
        for name, values in zip(parse_variant_names(draws), draws.values(), strict=True)
    }
    draw_counts = [len(array) for array in arrays.values()]
    if len(set(draw_counts)) > 1 or draw_counts[0] < _MIN_DRAW_COUNT:
        raise InputError(
            f"Each variant needs the same number of draws, {_MIN_DRAW_COUNT} or more; "
            f"got {', '.join(map(str, draw_counts))}."
        )
    names = order_control_first(list(arrays), None if control is None else str(control))
    metric = build_sampled_metric(
        variable, np.array([arrays[name] for name in names]), lower_is_better=lower_is_better
    )
    return Analysis(evaluate_posterior(names, metric, rule or HDIRule(0.95)))[variable]


def to_pymc(result: Result) -> Any:
    """Return the model of a result, with its data and priors, as a `pm.Model`.

    Args:
        result: One conversion or revenue metric, without covariates or a prior on the lift.

    Returns:
        The model. Its variable "value" is each variant's mean per visitor, which `from_draws`
        reads back.

    Raises:
        InputError: If PyMC is not installed, or the result cannot be exported.

    Example:
        >>> import bayeslift as bl
        >>> result = bl.compare({"A": bl.BinomialData(900, 45), "B": bl.BinomialData(900, 57)})
        >>> sorted(bl.to_pymc(result).named_vars)
        ['rate', 'successes', 'value']
    """
    if not isinstance(result, Result):
        raise InputError(f"result must be the Result of one metric; got {type(result).__name__}.")
    return build_pymc_model(result.metric, result.variants)


def _extract_arviz_draws(posterior: Any, variable: str) -> dict[str, Any]:
    if variable not in posterior.data_vars:
        raise make_unknown_name_error("posterior variable", variable, list(posterior.data_vars))
    draws = posterior[variable]
    dimensions = [name for name in draws.dims if name not in ("chain", "draw")]
    if len(dimensions) != 1:
        raise InputError(
            f"{variable!r} needs one dimension for the variants; it has "
            f"{format_list(dimensions) or 'none'}."
        )
    names = map(str, draws[dimensions[0]].values)
    return dict(zip(names, draws.transpose(dimensions[0], ...).values, strict=True))
