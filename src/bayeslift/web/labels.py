"""The page's terms for options. An option without an entry gets its declared name and help."""

from bayeslift.formatting import capitalize_first
from bayeslift.messages import Option, spell_message
from bayeslift.report import make_printable
from bayeslift.spec import Metric
from bayeslift.spec.declaration import Declaration
from bayeslift.spec.job import ANALYSIS_DECLARATIONS

LABELS = {
    "data": "Main table",
    "events": "Events or orders",
    "metrics": "Metric",
    "column": "Metric",
    "variant": "Variant column",
    "time": "Date column",
    "unit": "User column",
    "cluster": "Cluster column",
    "visitors": "Visitors column",
    "cumulative": "Running totals",
    "experiment": "Experiment column",
    "by": "Segment by",
    "where": "Filter",
    "exposure": "Exposure rows",
    "start": "First day",
    "end": "Last day",
    "event_time": "Date column of the events",
    "ignore": "Ignored column",
    "timezone": "Time zone",
    "day_first": "Day before month",
    "decimal": "Decimal mark",
    "split": "Planned split",
    "order_cv": "Spread of order values",
    "max_loss": "Acceptable loss",
    "non_inferiority": "Acceptable harm",
    "min_lift": "Smallest useful lift",
    "rule": "Classic rule",
    "min_days": "Minimum days",
    "interval_prob": "Interval probability",
    "annual_visitors": "Visitors a year",
    "equals": "Value that counts",
    "agg": "Combine a user's rows by",
    "per": "Denominator",
    "covariates": "Adjust by",
    "buyers": "Buyers column",
    "squares": "Sum of squares column",
    "variance": "Variance column",
    "lift": "Lift to detect",
    "daily": "Visitors a day",
    "days": "Days available",
    "order_lift": "Lift in order value",
    "sd": "Standard deviation",
    "runs": "Simulated tests",
}
# Where the declared help presumes the command's notation.
HINTS = {
    "column": "The outcome to compare",
    "visitors": "Counts the visitors in each row",
    "exposure": "The rows in which a user enters the test",
    "equals": "For labels, such as a purchase event",
    "kind": "Follows from the values",
    "lower_is_better": "Yes for churn, errors or load time",
    "cumulative": "Whether each row includes the days before it",
    "day_first": "Whether 01/02/2026 is 1 February",
    "start": "Keeps users who entered from this day, as in 2026-03-01",
    "end": "Keeps data up to this day, as in 2026-03-31",
    "daily": "In all variants together",
    "where": "Keeps only some rows, as in country=NO,SE or plan!=free or age>=18",
    "funnel": "A column and its steps in order, as in event=view,cart,buy; the last step decides",
    "sheet": "The sheet of a workbook to read",
    "lift": "The relative gain worth finding",
    "days": "Leave empty to find the days needed",
}


def get_label(name: str) -> str:
    """Return the label of the option `name`."""
    return LABELS.get(name) or name.replace("_", " ").capitalize()


def get_hint(name: str, declaration: Declaration) -> str:
    """Return the line of help under an option's field."""
    return HINTS.get(name) or capitalize_first(declaration.description)


def spell_option(option: Option) -> str:
    """Return `option` as the field that sets it, with any value."""
    if option.name == "higher_is_better":  # one field holds both directions
        option = option._replace(name="lower_is_better", value=False)
    label = f"“{get_label(option.name)}”"
    if option.metric_index is not None and option.name in ANALYSIS_DECLARATIONS:
        label = f"the metric's {label}"  # the experiment has a field of the same name
    if option.value is None or option.value is True:
        return label
    if option.value is False:
        is_switch = {**ANALYSIS_DECLARATIONS, **Metric.declarations}[option.name].metavar is None
        return f"{label} set to “{'No' if is_switch else 'None'}”"
    value = f"{option.value:g}" if isinstance(option.value, float) else option.value
    return f"{label} set to “{value}”"


def format_message(text: str) -> str:
    """Return any message in the page's terms, without control characters."""
    return make_printable(spell_message(text, spell_option))
