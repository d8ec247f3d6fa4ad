"""The JSON records of a plan and of an A/A test."""

from bayeslift.planning.policy import Policy
from bayeslift.planning.results import AATest, Plan
from bayeslift.report.records.conversion import Record

_POLICY_FIELDS = (
    "winner",
    "false_winner",
    "non_inferior",
    "futile",
    "safe",
    "undecided",
    "loss",
    "mean_days",
)
_PLAN_FIELDS = (
    "lift",
    "days",
    "visitors",
    "solved_for",
    "goal",
    "power",
    "achieved_power",
    "runs",
    "false_winners",
    "z_test_visitors",
    "notes",
)
_AA_TEST_FIELDS = (
    "is_calibrated",
    "control",
    "unit_count",
    "runs",
    "look_count",
    "interval_prob",
    "max_false_winners",
    "notes",
)


def build_plan_record(plan: Plan) -> Record:
    """Return the record of `plan`."""
    return {
        "kind": plan.scenario.kind,
        "baseline": plan.scenario.mean,
        "daily": plan.scenario.daily,
        "split": plan.scenario.shares,
        "rule": plan.rule.describe(),
        **{name: getattr(plan, name) for name in _PLAN_FIELDS},
        "policies": {name: _build_policy_record(policy) for name, policy in plan.policies.items()},
        "without_lift": plan.without_lift and _build_policy_record(plan.without_lift),
    }


def build_aa_test_record(test: AATest) -> Record:
    """Return the record of `test`."""
    return {
        **{name: getattr(test, name) for name in _AA_TEST_FIELDS},
        "rule": test.rule.describe(),
        "metrics": [dict(vars(metric)) for metric in test.metrics],
    }


def _build_policy_record(policy: Policy) -> Record:
    return {
        **{name: getattr(policy, name) for name in _POLICY_FIELDS},
        "median_days": policy.days_to_decide(0.5),
        "days_for_90_percent": policy.days_to_decide(0.9),
        "by_day": policy.by_day,
    }
