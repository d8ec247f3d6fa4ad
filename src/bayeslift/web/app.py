"""The WSGI application: its routes, its templates and its error pages."""

from flask import Flask, Response, render_template
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from bayeslift import report
from bayeslift.errors import InputError
from bayeslift.formatting import format_count
from bayeslift.web.labels import format_message
from bayeslift.web.pages import analysis, calculator, experiments, planner
from bayeslift.web.security import AccessPolicy, add_security_headers
from bayeslift.web.services import EXTENSION_NAME, Services
from bayeslift.web.uploads import UploadRequest, format_byte_count

_STATIC_MAX_AGE_SECONDS = 300
_ERROR_TITLES = {403: "This page needs its link", 404: "This page is not here"}
_INTERNAL_ERROR_TEXT = (
    "This is a bug in bayeslift. The terminal that runs “bayeslift serve” shows the details."
)


def create_app(services: Services, policy: AccessPolicy) -> Flask:
    """Return the application that serves `services` to the clients that `policy` admits."""
    app = Flask("bayeslift.web")
    app.request_class = UploadRequest
    app.extensions[EXTENSION_NAME] = services
    app.config["SEND_FILE_MAX_AGE_DEFAULT"] = _STATIC_MAX_AGE_SECONDS
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.globals["max_upload_bytes"] = services.max_upload_bytes
    app.jinja_env.filters.update(
        byte_count=format_byte_count, count_of=format_count, message=format_message
    )
    app.before_request(policy.check_request)
    app.after_request(add_security_headers)
    app.add_url_rule("/static/report.css", "report_stylesheet", _serve_report_stylesheet)
    app.register_error_handler(HTTPException, _render_http_error)
    app.register_error_handler(InputError, _render_input_error)
    for page in (analysis, calculator, planner, experiments):
        app.register_blueprint(page.blueprint)
    return app


def _serve_report_stylesheet() -> Response:
    return Response(report.get_stylesheet(), mimetype="text/css")


def _render_http_error(error: HTTPException) -> tuple[str, int]:
    status = error.code or 500
    title = _ERROR_TITLES.get(status, "That did not work")
    text = _INTERNAL_ERROR_TEXT if status == 500 else error.description
    return render_template("error.html", title=title, text=text), status


def _render_input_error(error: InputError) -> tuple[str, int]:
    text = format_message(error.message)
    return render_template("error.html", title="That did not work", text=text), 422
