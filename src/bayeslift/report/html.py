"""The page, its body for embedding, and the form that notebooks show.

The markup has no script and no style attribute, and its charts are inline SVG that the one
stylesheet colours. So it follows dark mode and forced colours, and suits a strict security policy.
"""

from functools import cache
from importlib.resources import files

import jinja2

from bayeslift.errors import InputError
from bayeslift.report.charts import layout
from bayeslift.report.charts.colours import get_palette_index
from bayeslift.report.document import ReportDocument


def render_html(document: ReportDocument) -> str:
    """Return a page that opens offline, or raise `InputError` for a batch."""
    return _render_template("page.html", document, is_page=True)


def render_html_body(document: ReportDocument) -> str:
    """Return one element of class "bayeslift", for a page that links `get_stylesheet()`."""
    return _render_template("body.html", document, is_page=True)


def render_notebook(document: ReportDocument) -> str | None:
    """Return the summary and the tables with their styles, or None for a batch."""
    return None if document.is_batch else _render_template("notebook.html", document, is_page=False)


@cache
def get_stylesheet() -> str:
    """Return the CSS. Every rule applies only within the class "bayeslift"."""
    return files("bayeslift.report").joinpath("templates/report.css").read_text(encoding="utf-8")


def _render_template(name: str, document: ReportDocument, *, is_page: bool) -> str:
    if document.is_batch:
        raise InputError("A report is of one test, and this result is a batch.")
    template = _build_environment().get_template(name)
    return template.render(document=document, text=document.format_text, is_page=is_page)


def _get_colour_class(colour_index: int | None) -> str:
    return "ink" if colour_index is None else f"colour-{get_palette_index(colour_index)}"


@cache
def _build_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayeslift.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"layout": layout, "get_stylesheet": get_stylesheet}
    environment.filters["colour_class"] = _get_colour_class
    environment.filters["type_name"] = lambda value: type(value).__name__
    return environment
