"""The extension point for aggregates other than moments."""

from functools import singledispatch
from typing import NamedTuple

from bayeslift.query.grid import MetricGroups
from bayeslift.query.groups import Frame
from bayeslift.query.plan import QueryPlan


class MetricFrames(NamedTuple):
    """One metric's rows and units, for a query of its own.

    Both frames have the `keys`, and only analysed units. In them the variant and the segments are
    codes, and `experiment` is as stored: `plan.encode_groups(groups, "experiment")` encodes it.

    Attributes:
        plan: The spec, the tables and their scans.
        metric_index: The metric's index in the spec.
        keys: The label keys, and where they apply `cluster` and `day`.
        rows: The rows that count, with `value` (null where unknown) and any `unit`. `day` is the
            day on which the row became known. Without a `unit`, each row is one.
        units: A row for each unit, whose `day` is that of its entry. With a `unit` and a stated
            time it also has `follow_up` and `first_age`: the seconds from its exposure to the
            end of the data, and to its first row with a value, or null. Those whose window is
            still open are included. `first_day` is the day of that row.
    """

    plan: QueryPlan
    metric_index: int
    keys: list[str]
    rows: Frame
    units: Frame


@singledispatch
def group_metric(request: object, frames: MetricFrames) -> MetricGroups:
    """Return the groups that `request` asks for. Each type of request registers its query."""
    raise NotImplementedError(f"No query is registered for {type(request).__name__}.")
