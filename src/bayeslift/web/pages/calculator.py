"""Calculator: typed totals for two or more variants. It runs in the server's own process."""

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

import bayeslift as bl
from bayeslift import report
from bayeslift.errors import InputError
from bayeslift.limits import MAX_UNITS, MAX_VARIANTS
from bayeslift.metrics import BinomialData, RevenueData
from bayeslift.parsing import parse_bounded_number, parse_integer
from bayeslift.planning.construction import name_variants
from bayeslift.results import Result
from bayeslift.spec import DesignSpec
from bayeslift.spec.planning import PlanSpec
from bayeslift.web.fields import build_fields
from bayeslift.web.forms import Form, make_group_key
from bayeslift.web.labels import spell_option
from bayeslift.web.pages import responses
from bayeslift.web.services import get_services
from bayeslift.web.tasks import DOWNLOAD_FORMATS

blueprint = Blueprint("calculator", __name__)

_GROUP = "variant"
_DECLARATIONS = {
    "lower_is_better": PlanSpec.declarations["lower_is_better"],
    **DesignSpec.declarations,
}
del _DECLARATIONS["min_days"]  # totals have no days


@blueprint.get("/calculator")
def show_calculator() -> ResponseReturnValue:
    """Show the form, and below it the result of the totals in the query."""
    form = responses.read_form()
    result = _compare_totals(form) if form.values else None
    if result is not None and (extension := responses.get_download_extension()):
        content = DOWNLOAD_FORMATS[extension].render(result)
        return responses.send_download(content, "calculator", extension)
    page = render_template(
        "calculator.html",
        form=form,
        default_names=name_variants(_count_rows(form)),
        fields=build_fields(form, _DECLARATIONS),
        report_html=result and report.render_html_body(result.build_document(spell_option)),
        downloads=responses.list_download_links(form),
    )
    return page, responses.STATUS_INVALID if form.has_errors else 200


def _count_rows(form: Form) -> int:
    return min(max(form.count_groups(_GROUP), 2), MAX_VARIANTS)


def _compare_totals(form: Form) -> Result | None:
    """Return the result of `form`, or record its errors."""
    if form.count_groups(_GROUP) > MAX_VARIANTS:
        form.general_error = f"A test has at most {MAX_VARIANTS} variants."
    variants = {}
    for index, default_name in enumerate(name_variants(_count_rows(form))):
        key = make_group_key(_GROUP, index, "name")
        name = form.get_value(key) or default_name
        if name in variants:
            form.add_error(key, "Give each variant its own name.")
        variants[name] = _parse_totals(form, index)
    options = form.parse_options(_DECLARATIONS, get_services().workspace)
    if form.has_errors:
        return None
    try:
        return bl.compare(variants, **options)
    except InputError as error:
        form.add_input_error(error, _DECLARATIONS)
        return None


def _parse_totals(form: Form, index: int) -> BinomialData | RevenueData:
    """Return one row's totals. They are meaningless if an error was recorded."""
    visitors_key, conversions_key, revenue_key = (
        make_group_key(_GROUP, index, name) for name in ("visitors", "conversions", "revenue")
    )
    visitors = _parse_cell(form, visitors_key, is_count=True)
    conversions = _parse_cell(form, conversions_key, is_count=True)
    if conversions > visitors and visitors_key not in form.errors:
        form.add_error(conversions_key, f"This cannot exceed the {visitors:,.0f} visitors.")
    if form.get_value("kind") != "revenue":
        return BinomialData(visitors, conversions)
    revenue = _parse_cell(form, revenue_key, is_count=False)
    if (revenue > 0) != (conversions > 0) and conversions_key not in form.errors:
        form.add_error(revenue_key, "Revenue must be above 0 with buyers, and 0 without.")
    return RevenueData(visitors, conversions, revenue)


def _parse_cell(form: Form, key: str, *, is_count: bool) -> float:
    text = form.get_value(key)
    try:
        if not text:
            raise InputError("Enter a number.")
        if "%" in text or (is_count and "." in text):  # 21.000 is 21 or 21,000 by locale
            raise InputError(f"Enter a total, such as {'21000' if is_count else '8400.50'}.")
        if is_count:
            return parse_integer(text, "This", 0, int(MAX_UNITS))
        return parse_bounded_number(text, "This", 0)
    except InputError as error:
        form.add_error(key, error.message)
        return 0
