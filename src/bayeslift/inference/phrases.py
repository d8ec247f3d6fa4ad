"""The figures of a single test as phrases, which headlines and details share."""

import math
from collections.abc import Sequence

from bayeslift.formatting import (
    add_sign,
    format_absolute_loss,
    format_amount,
    format_count,
    format_loss,
    format_percent,
    join_words,
)
from bayeslift.inference.findings import Findings
from bayeslift.inference.outlook import Range
from bayeslift.posterior import IntervalEstimate

MAX_LISTED = 6
_DAYS_PER_YEAR = 365


def format_interval_name(probability: float) -> str:
    """Return a phrase such as "95% interval"."""
    return f"{probability * 100:g}% interval"


def format_estimate(estimate: IntervalEstimate, probability: float, *, is_relative: bool) -> str:
    """Return a lift or a difference with its interval."""
    median, low, high = (
        add_sign(format_percent(value) if is_relative else format_amount(value))
        for value in estimate.round_negligible_median()
    )
    return f"{median} ({format_interval_name(probability)} {low} to {high})"


def format_treatment_change(findings: Findings) -> str:
    """Return the reported treatment's change in the deciding metric, with its interval."""
    is_relative = findings.metric.has_lift
    return format_estimate(findings.change, findings.interval_prob, is_relative=is_relative)


def format_expected_loss(findings: Findings) -> str:
    """Return the leader's expected loss against the variants that are not blocked."""
    loss, control_mean = findings.expected_loss, findings.control_mean
    if findings.metric.has_lift and control_mean < math.inf:
        return format_loss(loss / control_mean)
    return format_absolute_loss(loss)


def format_wait(findings: Findings) -> str:
    """Return the further units and days that the test likely needs, or "" if that is unknown."""
    if findings.further_units is None:
        return ""
    wait = _format_range(findings.further_units, f"more {findings.metric.unit_noun}")
    if findings.further_days is not None:
        wait += f" ({format_days(findings.further_days)})"
    return wait


def format_names(names: Sequence[str]) -> str:
    """Return `names` as "a, b and c", truncated if there are many."""
    if len(names) > MAX_LISTED:
        names = [*names[: MAX_LISTED - 1], f"{len(names) - MAX_LISTED + 1} more"]
    return join_words(names)


def format_days(days: Range) -> str:
    """Return a range of days, to two significant digits."""
    if days.low > _DAYS_PER_YEAR:
        return "over a year"
    if _DAYS_PER_YEAR < days.high < math.inf:
        return f"{format_count(float(f'{days.low:.2g}'), 'day')} to over a year"
    return _format_range(days, "days")


def _format_range(ends: Range, plural_noun: str) -> str:
    low, high = (float(f"{end:.2g}") for end in ends)
    noun = plural_noun.removesuffix("s") if low == 1 and high in (1, math.inf) else plural_noun
    if math.isinf(low):
        return f"very many {noun}"
    if math.isinf(high):
        return f"at least {low:,.0f} {noun}"
    return f"about {low:,.0f} {noun}" if low == high else f"{low:,.0f} to {high:,.0f} {noun}"
