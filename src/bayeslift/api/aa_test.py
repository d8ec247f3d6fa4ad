"""`run_aa_test`: the error rates of an analysis on the user's own data."""

from dataclasses import dataclass
from typing import Any

from bayeslift import planning
from bayeslift.api.loading import load_control_buckets
from bayeslift.planning.aa_test import compute_aa_test
from bayeslift.results import AATestDisplay
from bayeslift.spec.declaration import pop_options
from bayeslift.spec.job import (
    ANALYSIS_DECLARATIONS,
    build_specs,
)
from bayeslift.spec.planning import AATestSpec
from bayeslift.spec.signatures import document_options

# Re-randomising buckets in place of units changes the variance of a difference by a random factor,
# whose sd is sqrt(2 / buckets). That is 2%, or about a quarter of a point of coverage.
_BUCKET_COUNT = 4_096


@dataclass(frozen=True, repr=False, kw_only=True)
class AATest(AATestDisplay, planning.AATest):
    """A `planning.AATest` that prints as a report, and has `to_dict`."""


@document_options(AATestSpec.declarations, ANALYSIS_DECLARATIONS, excluded=["experiment"])
def run_aa_test(data: Any, **options: Any) -> AATest:
    """Split the control's units at random many times, and analyse each split as an experiment.

    Nothing differs between the two halves, so every winner is false.

    Args:
        data: A table with rows for users or events, as `analyze` accepts it. Without a `variant`
            column, all of its units are used.
        {options}

    Returns:
        Each metric's share of false winners and its interval coverage, by name.

    Raises:
        InputError: If the table holds totals, or a metric is a percentile or a time to an event.

    Example:
        >>> import bayeslift as bl
        >>> users = bl.simulate(baseline="5%", daily=2000)
        >>> test = bl.run_aa_test(users, variant="variant", time="date", metrics="converted")
        >>> test["converted"].false_winners.value < 0.05, test.is_calibrated
        (True, True)
    """
    test_spec = AATestSpec(**pop_options(options, AATestSpec.declarations))
    source, spec = build_specs({"data": data, **options})
    resolved_spec, control, groups = load_control_buckets(source, spec, _BUCKET_COUNT)
    return AATest(**vars(compute_aa_test(resolved_spec, control, groups, test_spec)))
