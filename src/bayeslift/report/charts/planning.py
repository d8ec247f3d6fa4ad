"""The chart of a plan."""

import numpy as np

from bayeslift.arrays import Floats
from bayeslift.planning.results import Plan
from bayeslift.report.charts.model import Axis, LineChart, Series
from bayeslift.report.document import Guide

POLICY_TITLES = {"until_winner": "Run on for a winner", "until_safe": "Stop at safe"}


def collect_plan_curves(plan: Plan) -> dict[str, Floats]:
    """Return the share of tests with each ending by day, labelled by ending and policy."""
    curves, is_alone = {}, len(plan.policies) == 1
    for name, policy in plan.policies.items():
        prefix = "" if is_alone else f"{POLICY_TITLES[name]}: "
        is_shown = {"false_winner": is_alone, "safe": policy.stop_at_safe}
        for ending in plan.endings:
            if is_shown.get(ending, True):
                curves[prefix + ending.replace("_", " ")] = policy.by_day[ending]
    return curves


def build_plan_chart(plan: Plan) -> LineChart:
    """Return the share of tests with each ending by day, within two Monte Carlo errors."""
    series = []
    for index, (name, shares) in enumerate(collect_plan_curves(plan).items(), start=1):
        margin = 2 * np.sqrt((shares * (1 - shares)).clip(0) / plan.runs)
        days = np.arange(1.0, len(shares) + 1)
        series.append(Series(name, days, shares, index, (shares - margin, shares + margin)))
    guides = [Guide(plan.days, f"planned: day {plan.days}")] if plan.solved_for == "days" else []
    if plan.z_test_visitors and (day := plan.z_test_visitors / plan.scenario.daily) <= days[-1]:
        guides.append(Guide(day, "one z-test"))
    findings = "; ".join(f"{line.name}: {line.ys[plan.days - 1]:.1%}" for line in series)
    title = "Share of simulated tests with a verdict"
    return LineChart(
        title=title,
        description=f"{title}. By day {plan.days}, {findings}.",
        x_axis=Axis(0, days[-1] + 1, "day"),
        y_axis=Axis(-0.02, 1.02, "percent"),
        series=series,
        x_guides=guides,
        y_guides=[Guide(plan.power, f"target {plan.power:.0%}")],
    )
