"""The responses that several pages give: progress, and downloads."""

from concurrent.futures import Future, wait
from pathlib import PurePath
from typing import Any, NamedTuple
from urllib.parse import quote

from flask import Response, abort, make_response, render_template, request

from bayeslift.api.calls import format_call
from bayeslift.spec.job import JobSpec
from bayeslift.web import tasks
from bayeslift.web.forms import Form
from bayeslift.web.services import get_services
from bayeslift.web.workers import get_result

STATUS_PENDING = 202  # the script polls the URL until it has another status
STATUS_INVALID = 422
WAIT_SECONDS = 1.0  # a quicker task shows no progress page

_DOWNLOAD_KEY = "download"


class Reproduction(NamedTuple):
    """The equivalents of an analysis, outside the page."""

    command: str
    call: str


def describe_job(job: JobSpec) -> Reproduction:
    """Return the command and the Python call that run `job`."""
    return Reproduction(get_services().format_command(job), format_call(job.source, job.experiment))


def read_form() -> Form:
    """Return the form in the query of the current request."""
    items = request.args.items(multi=True)
    return Form.from_items(item for item in items if item[0] != _DOWNLOAD_KEY)


def wait_or_show_progress(future: Future[Any], title: str, back_url: str) -> None:
    """Return once `future` is done, or else end the request with the progress page.

    A download has no page on which to show progress, so it waits without a timeout.
    """
    wait([future], None if get_download_extension() else WAIT_SECONDS)
    if not future.done():
        page = render_template("progress.html", title=title, back_url=back_url)
        abort(make_response(page, STATUS_PENDING))


def list_download_links(form: Form) -> dict[str, str]:
    """Return the relative URL of each download of the current page, by its label."""
    query = f"{form.format_query()}&".lstrip("&")
    return {
        download.label: f"?{query}{_DOWNLOAD_KEY}={extension}"
        for extension, download in tasks.DOWNLOAD_FORMATS.items()
    }


def get_download_extension() -> str | None:
    """Return the format that the current request downloads, or None if it is for a page."""
    extension = request.args.get(_DOWNLOAD_KEY)
    if extension is not None and extension not in tasks.DOWNLOAD_FORMATS:
        abort(404, "There is no download in that format.")
    return extension


def send_analysis(analysis: tasks.RenderedAnalysis, name: str, extension: str) -> Response:
    """Return the download of a worker's result."""
    future = get_services().workers.submit(
        None, None, tasks.render_pickled_download, analysis.pickled_result, extension
    )
    return send_download(get_result(future), name, extension)


def send_download(content: str, name: str, extension: str) -> Response:
    """Return `content` as an attachment whose file name derives from `name`."""
    response = Response(
        content.encode(errors="backslashreplace"),
        mimetype=tasks.DOWNLOAD_FORMATS[extension].mimetype,
    )
    file_name = quote(f"{PurePath(name).name}-result.{extension}", safe="")
    response.headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{file_name}"
    return response
