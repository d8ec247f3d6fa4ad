"""`compare`: from each variant's totals to a result."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayeslift.aggregates import ExperimentAggregates
from bayeslift.api.calls import Call
from bayeslift.errors import InputError
from bayeslift.inference import evaluate_experiment
from bayeslift.messages import Message, Option
from bayeslift.metrics import VariantData, stack_variant_data
from bayeslift.results import Result
from bayeslift.spec import DesignSpec, ExperimentSpec, Metric
from bayeslift.spec.signatures import document_options
from bayeslift.spec.variants import order_control_first, parse_variant_names


@document_options(DesignSpec.declarations, excluded=["min_days"])
def compare(
    variants: Mapping[Any, VariantData],
    *,
    lower_is_better: bool = False,
    higher_is_better: bool = False,
    **options: Any,
) -> Result:
    """Compare variants from their totals.

    Args:
        variants: Each variant's name and data, such as `BinomialData`. Arrays make a batch. The
            first is the control unless `control` names another, and the weights of `split` are in
            this order.
        lower_is_better: True for a metric such as churn.
        higher_is_better: True to state the default direction.
        {options}

    Returns:
        Each variant's figures by name, with the verdict and the health checks.

    Raises:
        InputError: If the totals or an option are invalid.

    Example:
        >>> import bayeslift as bl
        >>> result = bl.compare({"A": bl.BinomialData(9000, 450), "B": bl.BinomialData(9000, 570)})
        >>> result.verdict.decision, result.verdict.variant
        ('ship', 'B')
        >>> round(result["B"].lift.median, 2)
        0.27
    """
    if not isinstance(variants, Mapping):
        raise InputError(
            f"variants must map each variant's name to its data; got a {type(variants).__name__}."
        )
    design = DesignSpec(**options)
    stated_names = parse_variant_names(variants)
    names = order_control_first(stated_names, design.control)
    data_by_name = dict(zip(stated_names, variants.values(), strict=True))
    kind, metric_aggregates = stack_variant_data({name: data_by_name[name] for name in names})
    unit_count = metric_aggregates.moments.unit_count
    aggregates = ExperimentAggregates(
        variants=names,
        metrics=(metric_aggregates,),
        assigned_count=unit_count,
        unit_count=unit_count,
        notes=_describe_implicit_control(names) if design.control is None else (),
    )
    metric = Metric(
        kind,
        kind,
        lower_is_better=lower_is_better,
        higher_is_better=higher_is_better,
        order_cv=design.order_cv,
    )
    spec = ExperimentSpec(
        metrics=(metric,),
        design=design if names == stated_names else _name_split_weights(design, stated_names),
    )
    call_options = ({"lower_is_better": True} if lower_is_better else {}) | options
    call = Call("compare", dict(variants), call_options)
    return Result(evaluate_experiment(spec, aggregates), call)


def _describe_implicit_control(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return a note if a variant other than the first is named "control"."""
    return tuple(
        Message(
            f"The first variant, {names[0]}, is the control. To use {name}, set ",
            Option("control", name),
            ".",
        )
        for name in names[1:]
        if name.casefold() == "control"
    )


def _name_split_weights(design: DesignSpec, names: tuple[str, ...]) -> DesignSpec:
    """Return `design` with ordered weights keyed by `names`, so that reordering keeps them."""
    phases = [
        replace(phase, weights=dict(zip(names, phase.weights, strict=True)))
        if isinstance(phase.weights, tuple) and len(phase.weights) == len(names)
        else phase
        for phase in design.split
    ]
    return replace(design, split=tuple(phases))
