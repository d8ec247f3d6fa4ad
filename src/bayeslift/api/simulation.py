"""`simulate`: the table of an experiment whose true values are known."""

from typing import Any

import numpy as np
import polars as pl

from bayeslift.api.scenarios import load_past_data, partition_options
from bayeslift.planning.construction import build_lifts, build_scenario, name_variants
from bayeslift.planning.tables import EVENT_NAMES, simulate_columns
from bayeslift.spec import DesignSpec
from bayeslift.spec.planning import SIMULATION_DESIGN_OPTIONS, ScenarioSpec, SimulationSpec
from bayeslift.spec.signatures import document_options

_OPTION_GROUPS = (ScenarioSpec.declarations, SimulationSpec.declarations, SIMULATION_DESIGN_OPTIONS)


@document_options(*_OPTION_GROUPS)
def simulate(*, data: Any = None, metric: Any = None, **options: Any) -> pl.DataFrame:
    """Simulate one experiment. Its variants are A, B and so on, and A is the control.

    Args:
        data: A past period that supplies the baseline, the spread and the traffic, unless those
            are stated. The table options of `analyze` apply.
        metric: The metric in `data`.
        {options}

    Returns:
        A Polars data frame in the requested `shape`.

    Raises:
        InputError: If an option is invalid, or the table would exceed the limit on its size.

    Example:
        >>> import bayeslift as bl
        >>> bl.simulate(baseline="5%", lift="10%", daily=2000, days=2, shape="totals").rows()
        [('A', 2030, 98), ('B', 1970, 115)]
    """
    scenario_options, table_options, design_options, past_options = partition_options(
        {"data": data, "metric": metric, **options}, *_OPTION_GROUPS
    )
    design = DesignSpec(**design_options)
    truth, spec = ScenarioSpec(**scenario_options), SimulationSpec(**table_options)
    if past_options:
        scenario = load_past_data(past_options).build_scenario(truth, design)
    else:
        scenario = build_scenario(truth, design)
    lifts = build_lifts(truth.lift or (), scenario)
    columns = simulate_columns(scenario, lifts, spec, np.random.default_rng(truth.seed))
    labels = {"variant": (*name_variants(len(lifts)), None), "event": EVENT_NAMES}
    return pl.DataFrame(
        {
            name: pl.Series(labels[name]).gather(column) if name in labels else column
            for name, column in columns.items()
        },
        nan_to_null=True,
    )
