"""Everything that the result of an experiment depends on, apart from its data."""

from bayeslift.errors import InputError
from bayeslift.limits import MAX_METRICS
from bayeslift.spec.declaration import Spec, declare_option
from bayeslift.spec.design import DesignSpec
from bayeslift.spec.funnel import Funnel, parse_funnel
from bayeslift.spec.metric import Metric, parse_metric
from bayeslift.spec.table import TableSpec


class ExperimentSpec(Spec):
    """A front end builds a partial spec, and `inspection.resolve_spec` completes it.

    In a resolved spec each metric has its `kind`, and the metrics' labels are distinct.
    """

    metrics: tuple[Metric, ...] = declare_option(
        "COL[=VALUE][:KIND]",
        "a column to analyse; the first decides",
        parse_metric,
        is_repeatable=True,
    )
    funnel: Funnel | None = declare_option(
        "COL=a,b,c", "ordered steps, each a share of all users; the last decides", parse_funnel
    )
    table: TableSpec = TableSpec()
    design: DesignSpec = DesignSpec()

    def _validate_options(self) -> None:
        if len(self.metrics) > MAX_METRICS:
            raise InputError(
                f"An analysis has at most {MAX_METRICS} metrics; got {len(self.metrics):,}."
            )
