"""The form of an analysis: its sections, and its conversion to a job."""

from collections.abc import Sequence
from typing import NamedTuple

from flask import render_template

from bayeslift.errors import InputError
from bayeslift.limits import MAX_METRICS
from bayeslift.spec import DesignSpec, Metric
from bayeslift.spec.job import ANALYSIS_DECLARATIONS, JobSpec
from bayeslift.web.drafts import Draft
from bayeslift.web.fields import Field, build_fields
from bayeslift.web.forms import METRIC_GROUP, Form, FormChoice, make_group_key
from bayeslift.web.labels import format_message
from bayeslift.web.previews import FilePreview
from bayeslift.web.workspace import Workspace

# Sources come only from the draft, so that no request names a path or a database.
DECLARATIONS = {
    name: declaration
    for name, declaration in ANALYSIS_DECLARATIONS.items()
    if not declaration.is_path and name not in ("table", "metrics")
}
METRIC_DECLARATIONS = {
    name: declaration
    for name, declaration in Metric.declarations.items()
    if name != "higher_is_better"  # it is the negation of lower_is_better
}
INDEX_PLACEHOLDER = "INDEX"  # the script replaces it when it adds a member to a group


class Layout(NamedTuple):
    """A shape of table. It only selects the fields to show, and is no part of the job."""

    label: str
    description: str
    option_names: tuple[str, ...]


LAYOUTS = {
    "users": Layout("Users", "One row for each user", ()),
    "totals": Layout("Totals", "One row for each variant, or day", ("visitors", "cumulative")),
    "events": Layout(
        "Exposures and events", "Who saw what, and what they did", ("unit", "event_time", "window")
    ),
    "log": Layout("One log", "Many rows for each user", ("unit", "exposure", "window")),
}


def parse_job(form: Form, draft: Draft, workspace: Workspace) -> JobSpec | None:
    """Return the job that `form` states for the files of `draft`, or record its errors."""
    options = form.parse_options(DECLARATIONS, workspace)
    metric_count = min(form.count_groups(METRIC_GROUP), MAX_METRICS + 1)
    for index in range(max(metric_count, 0 if "funnel" in form.values else 1)):
        if (key := make_group_key(METRIC_GROUP, index, "column")) not in form.values:
            form.add_error(key, "Choose the column that holds the outcome.")
    metrics = [
        form.parse_options(METRIC_DECLARATIONS, workspace, index) for index in range(metric_count)
    ]
    event_names = form.values.get("events", [])
    events = [name for name in draft.file_names if name in event_names]
    data = [name for name in draft.file_names if name not in event_names]
    if len(events) < len(set(event_names)):
        form.add_error("events", "Events must be in one of the uploaded files.")
    if not data:
        form.add_error("events", "One file must be the main table, which has the variants.")
    if form.has_errors:
        return None
    try:
        sources = {"data": data, "events": events or None}
        return JobSpec.from_options(options | sources | {"metrics": metrics})
    except InputError as error:
        record_error(form, error)
        return None


def record_error(form: Form, error: InputError, job: JobSpec | None = None) -> None:
    """Record `error` in `form`. If it has choices, each becomes a button that changes `job`."""
    if job is not None and error.choices:
        form.general_error = format_message(error.message)
        layout_items = [item for item in form.list_items() if item[0] == "layout"]
        form.choices = [
            FormChoice(
                format_message(choice.description),
                [*layout_items, *Form.from_job(job.apply_options(choice.options)).list_items()],
            )
            for choice in error.choices
        ]
        return
    metric_keys = [
        make_group_key(METRIC_GROUP, index, name)
        for index in range(_count_metrics(form))
        for name in METRIC_DECLARATIONS
    ]
    form.add_input_error(error, [*DECLARATIONS, *metric_keys])


def render_form(form: Form, draft: Draft, previews: Sequence[FilePreview]) -> str:
    """Return the page that has the previews and the form."""
    event_names = form.values.get("events", [])
    previews = sorted(previews, key=lambda file: file.name in event_names)

    def build_metric_fields(index: int | str) -> dict[str, Field]:
        prefix = make_group_key(METRIC_GROUP, index, "")
        return build_fields(form, METRIC_DECLARATIONS, previews, prefix)

    layout_names = dict.fromkeys(
        name for layout in LAYOUTS.values() for name in layout.option_names
    )
    return render_template(
        "analysis_form.html",
        draft=draft,
        form=form,
        previews=previews,
        fields=build_fields(form, DECLARATIONS, previews),
        design_names=list(DesignSpec.declarations),
        metrics=[build_metric_fields(index) for index in range(_count_metrics(form))],
        new_metric=build_metric_fields(INDEX_PLACEHOLDER),
        layouts=LAYOUTS,
        selected_layout=_select_layout(form),
        layouts_by_option={
            name: [key for key, layout in LAYOUTS.items() if name in layout.option_names]
            for name in layout_names
        },
    )


def _count_metrics(form: Form) -> int:
    return min(max(form.count_groups(METRIC_GROUP), 1), MAX_METRICS + 1)


def _select_layout(form: Form) -> str:
    if "visitors" in form.values:
        return "totals"
    if form.get_value("layout") in LAYOUTS.keys() - {"users"}:
        return form.get_value("layout")
    if "events" in form.values:
        return "events"
    return "log" if "unit" in form.values else "users"
