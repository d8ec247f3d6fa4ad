"""Planner: how long a test must run."""

from flask import Blueprint, render_template, url_for
from flask.typing import ResponseReturnValue

from bayeslift.errors import InputError
from bayeslift.spec.planning import PLAN_DESIGN_OPTIONS, PlanSpec, ScenarioSpec
from bayeslift.web import tasks
from bayeslift.web.fields import build_fields
from bayeslift.web.forms import Form
from bayeslift.web.pages import responses
from bayeslift.web.services import get_services
from bayeslift.web.workers import get_result

blueprint = Blueprint("planner", __name__)

_DECLARATIONS = {**ScenarioSpec.declarations, **PlanSpec.declarations, **PLAN_DESIGN_OPTIONS}
# `plan` can also take these from past data, which this page does not offer.
_REQUIRED_NAMES = ("baseline", "daily")


@blueprint.get("/planner")
def show_planner() -> ResponseReturnValue:
    """Show the form, and below it the plan for the options in the query."""
    form = responses.read_form()
    report_html = _render_plan(form) if form.values else None
    page = render_template(
        "planner.html", form=form, fields=build_fields(form, _DECLARATIONS), report_html=report_html
    )
    return page, responses.STATUS_INVALID if form.has_errors else 200


def _render_plan(form: Form) -> str | None:
    """Return the plan's report, or record the errors of `form`."""
    services = get_services()
    options = form.parse_options(_DECLARATIONS, services.workspace)
    for name in _REQUIRED_NAMES:
        if name not in form.values:
            form.add_error(name, "Enter a number.")
    if form.has_errors:
        return None
    future = services.workers.submit(repr(options), None, tasks.render_plan, options)
    responses.wait_or_show_progress(future, "Simulating tests", url_for(".show_planner"))
    try:
        return get_result(future)
    except InputError as error:
        form.add_input_error(error, _DECLARATIONS)
        return None
