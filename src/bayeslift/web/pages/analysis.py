"""Analyse a file: the upload, the form, and the result with its downloads and its saving."""

from concurrent.futures import Future
from pathlib import PurePath

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bayeslift.errors import InputError
from bayeslift.spec.job import JobSpec
from bayeslift.web import tasks
from bayeslift.web.drafts import Draft
from bayeslift.web.forms import Form
from bayeslift.web.labels import format_message
from bayeslift.web.pages import analysis_form, responses
from bayeslift.web.previews import FilePreview, build_previews, suggest_values
from bayeslift.web.services import get_services
from bayeslift.web.uploads import make_file_name, store_upload
from bayeslift.web.workers import get_result
from bayeslift.web.workspace import NameTakenError

blueprint = Blueprint("analysis", __name__)

_SAMPLE_FILE_NAME = "simulated_users.csv"
_SAMPLE_FORM = Form(
    {
        "variant": ["variant"],
        "time": ["date"],
        "metric.0.column": ["converted"],
        "metric.1.column": ["revenue"],
    }
)


@blueprint.get("/")
def show_upload() -> str:
    """Show the first page."""
    return render_template("upload.html", error=None)


@blueprint.post("/analyses")
def upload_files() -> ResponseReturnValue:
    """Store the uploaded files as a draft, and redirect to its form."""
    try:
        with get_services().drafts.create_draft() as draft:
            for upload in filter(None, request.files.getlist("files")):
                name = make_file_name(upload.filename or "", draft.file_names)
                store_upload(upload, draft.directory / name)
                draft.file_names += (name,)
            if not draft.file_names:
                raise InputError("Choose at least one file.")
    except InputError as error:
        return render_template("upload.html", error=error.message), responses.STATUS_INVALID
    return redirect(url_for(".show_form", draft_id=draft.id), 303)


@blueprint.post("/analyses/sample")
def create_sample() -> ResponseReturnValue:
    """Create a draft of simulated data, and redirect to its result."""
    services = get_services()
    with services.drafts.create_draft() as draft:
        draft.file_names, draft.is_sample = (_SAMPLE_FILE_NAME,), True
        get_result(
            services.workers.submit(None, draft.directory, tasks.write_sample, _SAMPLE_FILE_NAME)
        )
    return redirect(build_draft_url("analysis.show_result", draft, _SAMPLE_FORM), 303)


@blueprint.get("/analyses/<draft_id>")
def show_form(draft_id: str) -> str:
    """Show the previews, and the form with the values in the query."""
    draft, form = _get_draft(draft_id), responses.read_form()
    previews = _load_previews(draft, form)
    if not form.values:
        form = Form(suggest_values(previews))
    return analysis_form.render_form(form, draft, previews)


@blueprint.route("/analyses/<draft_id>/result", methods=["GET", "POST"])
def show_result(draft_id: str) -> ResponseReturnValue:
    """Show or download the result of the form in the query; on POST, save it.

    If there is no result, show the form with its errors.
    """
    draft, form = _get_draft(draft_id), responses.read_form()
    job = analysis_form.parse_job(form, draft, get_services().workspace)
    analysis = None if job is None else _load_analysis(draft, form, job)
    if job is None or analysis is None:
        page = analysis_form.render_form(form, draft, _load_previews(draft, form))
        return page, responses.STATUS_INVALID
    name = draft.experiment_name or PurePath(str(job.source.data[0])).stem
    if extension := responses.get_download_extension():
        return responses.send_analysis(analysis, name, extension)

    save_error = None
    if request.method == "POST":
        name = request.form.get("name", name).strip()
        try:
            saved_name = _save_draft(draft, job, name)
            return redirect(url_for("experiments.show_list", saved=saved_name), 303)
        except InputError as error:
            save_error = error
    page = render_template(
        "analysis_result.html",
        draft=draft,
        analysis=analysis,
        reproduction=responses.describe_job(job),
        downloads=responses.list_download_links(form),
        form_url=build_draft_url(".show_form", draft, form),
        is_refresh=_is_refresh(draft, job),
        name=name,
        save_error=save_error and format_message(save_error.message),
        is_name_taken=isinstance(save_error, NameTakenError),
    )
    return page, responses.STATUS_INVALID if save_error else 200


def build_draft_url(endpoint: str, draft: Draft, form: Form) -> str:
    """Return the URL of a draft's page, with the values of `form`."""
    return f"{url_for(endpoint, draft_id=draft.id)}?{form.format_query()}"


def _get_draft(draft_id: str) -> Draft:
    return get_services().drafts.find_draft(draft_id) or abort(
        404,
        "Uploaded files are deleted when bayeslift stops, or after many newer uploads. Upload the "
        "file again, and save the result to keep it under Experiments.",
    )


def _load_previews(draft: Draft, form: Form) -> list[FilePreview]:
    sheet = form.get_value("sheet")
    future = get_services().workers.submit(
        sheet, draft.directory, build_previews, draft.file_names, sheet or None
    )
    responses.wait_or_show_progress(future, "Reading your data", url_for(".show_upload"))
    return get_result(future)


def _load_analysis(draft: Draft, form: Form, job: JobSpec) -> tasks.RenderedAnalysis | None:
    """Return the result of `job`, or record its error in `form`."""
    future = _submit_job(draft, job)
    if request.method != "POST":
        responses.wait_or_show_progress(
            future, "Analysing", build_draft_url(".show_form", draft, form)
        )
    try:
        return get_result(future)
    except InputError as error:
        analysis_form.record_error(form, error, job)
        if "variant" in form.errors and "variant" not in form.values:
            form.errors["variant"] = "Choose the column that says which variant each row is in."
        return None


def _submit_job(draft: Draft, job: JobSpec) -> Future[tasks.RenderedAnalysis]:
    services = get_services()
    command = services.format_command(job)
    # The command names a prior's file, whose content can change; the spec has that content.
    key = (command, repr(job.experiment))
    return services.workers.submit(key, draft.directory, tasks.render_analysis, job, command)


def _is_refresh(draft: Draft, job: JobSpec) -> bool:
    """Return whether `draft` has newer exports of a saved experiment, and `job` its options."""
    return bool(draft.replaced_names) and Form.from_job(job).values == draft.saved_values


def _save_draft(draft: Draft, job: JobSpec, name: str) -> str:
    """Carry out the save or the refresh that the request asks for, and return the saved name."""
    workspace = get_services().workspace
    action = request.form.get("action")
    if action == "refresh" and draft.experiment_name and _is_refresh(draft, job):
        paths = workspace.load_experiment(draft.experiment_name).get_named_files()
        if not paths.keys() >= set(draft.replaced_names):
            raise InputError("The saved experiment has other files now. Refresh it again.")
        workspace.replace_data({paths[n]: draft.directory / n for n in draft.replaced_names})
        return draft.experiment_name
    if not name or make_file_name(name, ()) != name:
        raise InputError(
            "Give a name of up to 200 letters that starts with a letter or a digit, and has none "
            'of / \\ < > : " | ? *'
        )
    # The confirmation holds only for the name that it was asked about.
    allows_replacement = request.form.get("replace") == name
    workspace.save_experiment(name, job, draft.directory, allows_replacement=allows_replacement)
    return name
