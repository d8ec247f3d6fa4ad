"""`plan`: what to expect of a test before it runs."""

from dataclasses import dataclass, replace
from typing import Any

from bayeslift import planning
from bayeslift.api.scenarios import load_past_data, partition_options
from bayeslift.planning.construction import build_scenario
from bayeslift.planning.planner import compute_plan, describe_population
from bayeslift.results import PlanDisplay
from bayeslift.spec import DesignSpec
from bayeslift.spec.planning import PLAN_DESIGN_OPTIONS, PlanSpec, ScenarioSpec
from bayeslift.spec.signatures import document_options


@dataclass(frozen=True, repr=False, kw_only=True)
class Plan(PlanDisplay, planning.Plan):
    """A `planning.Plan` that prints as a report, and has `to_dict`."""


_OPTION_GROUPS = (ScenarioSpec.declarations, PlanSpec.declarations, PLAN_DESIGN_OPTIONS)


@document_options(*_OPTION_GROUPS)
def plan(*, data: Any = None, metric: Any = None, **options: Any) -> Plan:
    """Simulate a test with a look every day, under the rule that will judge it.

    With `lift` it finds the days needed, with `days` the detectable lift, and with both the power.
    Without `lift`, a `LiftPrior` supplies the lifts, `non_inferiority` implies none, and the days
    are found for `min_lift`.

    Args:
        data: A past period that supplies the baseline, the spread and the traffic, unless those
            are stated. The table options of `analyze` apply; with `unit`, visitors return.
        metric: The metric in `data`.
        {options}

    Returns:
        The duration, the power and the error rates, each with its Monte Carlo error.

    Raises:
        InputError: If an option is invalid, or no lift can be detected.

    Example:
        >>> import bayeslift as bl
        >>> plan = bl.plan(baseline="5%", lift="20%", daily=2000, runs=500)
        >>> 10 < plan.days < 20, plan.achieved_power.value >= 0.8
        (True, True)
    """
    scenario_options, plan_options, design_options, past_options = partition_options(
        {"data": data, "metric": metric, **options}, *_OPTION_GROUPS
    )
    design = DesignSpec(**design_options)
    truth, spec = ScenarioSpec(**scenario_options), PlanSpec(**plan_options)
    if not past_options:
        return Plan(**vars(compute_plan(build_scenario(truth, design), truth, spec, design)))
    past = load_past_data(past_options)
    if "lower_is_better" not in plan_options:
        spec = replace(spec, lower_is_better=bool(past.spec.metrics[0].lower_is_better))
    result = compute_plan(past.build_population_scenario(truth, design), truth, spec, design)
    return replace(Plan(**vars(result)), notes=describe_population(result, past.day_count))
