"""The reports of a plan and of an A/A test."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from bayeslift.formatting import (
    format_amount,
    format_change,
    format_count,
    format_percent,
    join_words,
)
from bayeslift.messages import Message, Option, OptionSpeller
from bayeslift.planning.policy import Policy, SimulatedEstimate
from bayeslift.planning.results import AATest, Plan
from bayeslift.report.charts.model import Chart
from bayeslift.report.charts.planning import POLICY_TITLES, build_plan_chart, collect_plan_curves
from bayeslift.report.content.cells import CHECK_BADGES
from bayeslift.report.document import (
    Badge,
    Block,
    ChartGroup,
    Note,
    ReportDocument,
    ReportTable,
    Row,
    Section,
    Summary,
)

_ENDING_LABELS = {
    "winner": "Names a true winner",
    "false_winner": "Names a false winner",
    "non_inferior": "Ships as no worse",
    "futile": "Stops without a gain",
    "safe": "Ends as safe",
    "undecided": "Still undecided",
}
_GOAL_PHRASES = {"winner": "is found", "safe": "gets a verdict", "ship": "ships"}
_LISTED_DAY_COUNT = 6


def build_plan_document(plan: Plan, spell_option: OptionSpeller) -> ReportDocument:
    """Return the report of `plan`."""
    scenario = plan.scenario
    baseline = (
        format_percent(scenario.mean)
        if scenario.is_rate
        else f"{format_amount(scenario.mean)} (sd {format_amount(math.sqrt(scenario.variance))})"
    )
    split = " : ".join(f"{100 * share:.3g}" for share in scenario.shares)
    setting = (
        f"Baseline {baseline}; {scenario.daily:,} visitors a day, split {split}; a look every day. "
    )
    is_out_of_reach = plan.solved_for == "days" and plan.achieved_power.value < plan.power
    summary = Summary(
        badge=Badge("too little traffic", "caution") if is_out_of_reach else None,
        headline=_format_plan_headline(plan),
        details=[setting + plan.rule.describe()],
        alerts=list(map(Note, plan.notes)),
    )
    blocks: list[Block] = [
        ChartGroup(partial(_build_plan_charts, plan)),
        _build_endings_table(plan),
        _build_curves_table(plan),
    ]
    notes = list(map(Note, _describe_plan(plan)))
    return ReportDocument(summary, [Section("", blocks), Section("", notes)], spell_option)


def build_aa_test_document(test: AATest, spell_option: OptionSpeller) -> ReportDocument:
    """Return the report of `test`."""
    failed_names = [metric.name for metric in test.metrics if not metric.is_calibrated]
    promise = (
        f"at most {test.max_false_winners:.0%} false winners, and {test.interval_prob * 100:g}% "
        "coverage"
    )
    summary = Summary(
        badge=Badge("not calibrated", "negative")
        if failed_names
        else Badge("calibrated", "positive"),
        headline=(
            f"On this data, the analysis of {join_words(failed_names)} misses its promise: "
            f"{promise}."
            if failed_names
            else f"On this data, the analysis keeps its promise: {promise}."
        ),
        context=[f"{test.unit_count:,} units of {test.control}", format_count(test.runs, "run")],
        details=[
            f"Each run splits those units at random into identical variants, and has "
            f"{format_count(test.look_count, 'look')}. Coverage is the share of runs whose last "
            "interval holds the true difference of 0; +/- is one standard error."
        ],
    )
    rows = [
        Row(
            [metric.name, _format_share(metric.false_winners), _format_share(metric.coverage)],
            CHECK_BADGES["ok" if metric.is_calibrated else "fail"],
        )
        for metric in test.metrics
    ]
    table = ReportTable(["Metric", "False winners", "Coverage"], rows)
    return ReportDocument(summary, [Section("", [table, *map(Note, test.notes)])], spell_option)


def _build_plan_charts(plan: Plan) -> list[Chart]:
    return [build_plan_chart(plan)]


def _format_plan_headline(plan: Plan) -> str:
    share, goal = plan.achieved_power.value, _GOAL_PHRASES[plan.goal]
    lift = (
        "A lift drawn from the prior"
        if plan.lift is None
        else f"A lift of {format_change(plan.lift, is_relative=True)}"
    )
    duration = f"{format_count(plan.days, 'day')} ({plan.visitors:,} visitors)"
    if plan.solved_for == "days" and share >= plan.power:
        return f"Plan for {duration}. {lift} {goal} by then in {share:.0%} of tests."
    qualifier = "only " if plan.solved_for == "days" else ""
    return f"{lift} {goal} within {duration} in {qualifier}{share:.0%} of tests."


def _build_endings_table(plan: Plan) -> ReportTable:
    policies = plan.policies.values()
    rows = [
        [_ENDING_LABELS[ending], *(_format_share(getattr(policy, ending)) for policy in policies)]
        for ending in (*plan.endings, "undecided")
    ]
    rows += [
        ["Loss suffered", *(_format_share(policy.loss, digits=3) for policy in policies)],
        ["Days to a verdict, median", *(_format_days(policy, 0.5) for policy in policies)],
        ["Days to a verdict, 9 in 10", *(_format_days(policy, 0.9) for policy in policies)],
    ]
    headers = [f"By day {plan.days}", *(POLICY_TITLES[name] for name in plan.policies)]
    return ReportTable(headers, list(map(Row, rows)))


def _build_curves_table(plan: Plan) -> ReportTable:
    days = np.ceil(np.linspace(0, plan.days, min(_LISTED_DAY_COUNT, plan.days) + 1)[1:]).astype(int)
    curves = collect_plan_curves(plan)
    rows = [
        Row([str(day), *(f"{curve[day - 1]:.1%}" for curve in curves.values())]) for day in days
    ]
    return ReportTable(["Day", *(label.replace(": ", ":\n") for label in curves)], rows)


def _describe_plan(plan: Plan) -> Iterator[str]:
    if plan.until_winner:
        text = (
            f"If all variants are in truth the same, {_format_share(plan.false_winners)} of tests "
            "name a winner"
        )
        if plan.design.min_lift and plan.without_lift:
            text += f", and the median test stops on day {_format_days(plan.without_lift, 0.5)}"
        yield f"{text}."
    if size := plan.z_test_visitors:
        days = format_count(math.ceil(size / plan.scenario.daily), "day")
        yield Message(
            f"One z-test with {plan.power:.0%} power needs {size:,.0f} visitors ({days}), and "
            "allows no look before then. To come close to that while looking daily, fix the size "
            "with ",
            Option("planned_visitors"),
            ".",
        )
    yield (
        f"From {plan.runs:,} simulated tests; +/- is one standard error. An undecided test ships "
        "its leader, and the loss is the shortfall from the best variant."
    )


def _format_days(policy: Policy, share: float) -> str:
    day = policy.days_to_decide(share)
    return f"{day:.0f}" if math.isfinite(day) else f"over {policy.horizon}"


def _format_share(estimate: SimulatedEstimate, digits: int = 1) -> str:
    return f"{estimate.value:.{digits}%} +/- {100 * estimate.error:.{digits}f}"
