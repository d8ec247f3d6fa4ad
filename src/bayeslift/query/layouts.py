"""The layout of each metric's moments, chosen from the scans and from any percentile cap."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction

import narwhals as nw

from bayeslift.io import collect
from bayeslift.query.groups import Frame, get_extremes, sum_column
from bayeslift.query.moments import Covariate, MomentsLayout, choose_shift, choose_zero_tolerance
from bayeslift.query.plan import QueryPlan
from bayeslift.query.scan import index_covariates


def choose_layout(
    plan: QueryPlan, index: int, select_units: Callable[[], Frame], value: nw.Expr
) -> MomentsLayout:
    """Return the layout of metric `index`. A percentile cap reads its `value` from the units."""
    metric, request = plan.spec.metrics[index], plan.requests[index]
    covariates = tuple(_iterate_covariates(plan, index))
    layout = MomentsLayout(is_indicator=request.is_indicator, covariates=covariates)
    if request.is_indicator:
        return layout
    row_groups = plan.get_scan(index).metric_groups[index]
    if "square_sum" in row_groups.columns:
        layout = layout._replace(shift=choose_shift(row_groups))
        if plan.spec.table.unit:
            tolerance = choose_zero_tolerance(get_extremes(row_groups)[0])
            layout = layout._replace(zero_tolerance=tolerance)
    cap = metric.parsed_cap
    if isinstance(cap, Fraction):
        cap = _compute_percentile(select_units(), value, cap)
    return layout._replace(cap=cap)


def _iterate_covariates(plan: QueryPlan, index: int) -> Iterator[Covariate]:
    metric, groups = plan.spec.metrics[index], plan.scans[0].exposure_groups
    if metric.per:
        yield Covariate(metric.per, "denominator")
    for key, name in index_covariates(metric).items():
        prefix = f"metric{index}_{key}_"
        minimum, maximum = get_extremes(groups, prefix)
        has_nulls = sum_column(groups, f"{prefix}count") < sum_column(groups, "row_count")
        # A null stands for the minimum, which unlike the mean is equal on every engine.
        needs_origin = has_nulls or abs(minimum) > 10 * (maximum - minimum)
        yield Covariate(name, key, origin=minimum if needs_origin else 0.0)
        if has_nulls:
            yield Covariate(f"{name} (missing)", key, is_null_indicator=True)
    if metric.lookback:
        name = f"{metric.label} in the {metric.lookback} before"
        yield Covariate(name, "prior_value")
        if metric.per:
            yield Covariate(f"{metric.per} in the {metric.lookback} before", "prior_denominator")
        elif not plan.defaults_to_zero(index):
            yield Covariate(f"{name} (missing)", "prior_value", is_null_indicator=True)


def _compute_percentile(units: Frame, value: nw.Expr, fraction: Fraction) -> float | None:
    """Return number ceil(fraction * n) of the n non-zero magnitudes, in ascending order.

    The engines' own quantiles interpolate or approximate, each in its own way.
    """
    magnitudes = units.select(magnitude=value.abs()).filter(nw.col("magnitude") > 0)
    count = collect(magnitudes.select(nw.len())).item()
    if not count:
        return None
    largest = magnitudes.sort("magnitude", descending=True)
    largest = largest.head(count - math.ceil(fraction * count) + 1)
    return float(collect(largest.select(nw.col("magnitude").min())).item())
