"""Experiments: the list of saved experiments, the result of each, and its refresh."""

import os
import shutil
from concurrent.futures import Future, wait
from datetime import datetime
from pathlib import PurePath
from typing import NamedTuple

from flask import Blueprint, abort, current_app, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bayeslift.errors import InputError
from bayeslift.web import tasks
from bayeslift.web.forms import Form
from bayeslift.web.labels import format_message
from bayeslift.web.pages import responses
from bayeslift.web.pages.analysis import build_draft_url
from bayeslift.web.services import get_services
from bayeslift.web.uploads import store_upload
from bayeslift.web.workers import CACHE_CAPACITY, get_result
from bayeslift.web.workspace import SavedExperiment, map_sources

blueprint = Blueprint("experiments", __name__)

MAX_LISTED_COUNT = CACHE_CAPACITY // 2  # so that one listing never evicts its own results

_ATTENTION, _DECIDED, _RUNNING, _PENDING = _GROUP_TITLES = (
    "Needs attention",
    "Decided",
    "Still running",
    "Being analysed",
)


class _Entry(NamedTuple):
    """A row of the list. With neither `analysis` nor `error`, it is still being analysed."""

    name: str
    analysis: tasks.RenderedAnalysis | None = None
    error: str | None = None
    data_time: datetime | None = None

    @property
    def group_title(self) -> str:
        if self.analysis is None:
            return _ATTENTION if self.error else _PENDING
        if self.analysis.needs_attention:
            return _ATTENTION
        return _DECIDED if self.analysis.is_decided else _RUNNING


@blueprint.get("/experiments")
def show_list() -> ResponseReturnValue:
    """List the saved experiments with their decisions, those that need attention first."""
    workspace = get_services().workspace
    all_names = workspace.list_names()
    names = [name for name in all_names if workspace.names_data(name)]
    entries, futures = [], {}
    for name in names[:MAX_LISTED_COUNT]:
        try:
            experiment = workspace.load_experiment(name)
            futures[_Entry(name, data_time=_get_data_time(experiment))] = _submit(experiment)
        except Exception as error:  # whatever is wrong with one file must not hide the others
            entries.append(_Entry(name, error=_describe_error(error)))
    wait(futures.values(), responses.WAIT_SECONDS)
    entries += [_complete_entry(entry, future) for entry, future in futures.items()]
    entries.sort(key=lambda entry: entry.name.casefold())
    groups = {title: [e for e in entries if e.group_title == title] for title in _GROUP_TITLES}
    saved_name = request.args.get("saved")
    page = render_template(
        "experiments.html",
        groups={title: members for title, members in groups.items() if members},
        is_pending=bool(groups[_PENDING]),
        saved_name=saved_name if saved_name in names else None,
        other_names=sorted(set(all_names) - set(names)),
        omitted_count=len(names[MAX_LISTED_COUNT:]),
        directory=workspace.root,
    )
    return page, responses.STATUS_PENDING if groups[_PENDING] else 200


@blueprint.get("/experiments/<name>")
def show_result(name: str) -> ResponseReturnValue:
    """Show or download the result of a saved experiment, or say why it has none."""
    return _render_result(name)


@blueprint.post("/experiments/<name>")
def open_draft(name: str) -> ResponseReturnValue:
    """Copy a saved experiment to a draft, with any newer exports in place of its files.

    Nothing saved changes until the user has seen the draft's result, and confirmed it.
    """
    experiment = _load_experiment(name)
    files = experiment.get_named_files() or abort(404, "This experiment is not a list of files.")
    is_refresh = request.form.get("action") == "refresh"
    form = Form.from_job(map_sources(experiment.job, _get_file_name))
    try:
        with get_services().drafts.create_draft() as draft:
            draft.file_names, draft.experiment_name = tuple(files), name
            draft.saved_values = form.values
            for index, (file_name, path) in enumerate(files.items()):
                if upload := request.files.get(f"file.{index}"):
                    store_upload(upload, draft.directory / file_name)
                    draft.replaced_names += (file_name,)
                else:
                    shutil.copyfile(path, draft.directory / file_name)
            if is_refresh and not draft.replaced_names:
                raise InputError("Choose a newer export of at least one file.")
    except InputError as error:
        return _render_result(name, upload_error=error.message)
    endpoint = "analysis.show_result" if is_refresh else "analysis.show_form"
    return redirect(build_draft_url(endpoint, draft, form), 303)


def _render_result(name: str, upload_error: str | None = None) -> ResponseReturnValue:
    experiment = analysis = error_message = None
    try:
        experiment = _load_experiment(name)
        future = _submit(experiment)
        if request.method != "POST":
            responses.wait_or_show_progress(future, "Analysing", url_for(".show_list"))
        analysis = get_result(future)
    except InputError as error:
        error_message = error.message
    if analysis and (extension := responses.get_download_extension()):
        return responses.send_analysis(analysis, name, extension)
    page = render_template(
        "experiment.html",
        name=name,
        analysis=analysis,
        error=error_message,
        upload_error=upload_error,
        file_names=list(experiment.get_named_files()) if experiment else [],
        data_time=experiment and _get_data_time(experiment),
        reproduction=experiment and responses.describe_job(experiment.job),
        downloads=responses.list_download_links(Form()),
    )
    return page, responses.STATUS_INVALID if error_message or upload_error else 200


def _load_experiment(name: str) -> SavedExperiment:
    workspace = get_services().workspace
    if name not in workspace.list_names():
        abort(404, "No experiment is saved under that name.")
    return workspace.load_experiment(name)


def _submit(experiment: SavedExperiment) -> Future[tasks.RenderedAnalysis]:
    services = get_services()
    return services.workers.submit(
        experiment.get_version(),
        services.workspace.root,
        tasks.render_analysis,
        experiment.job,
        services.format_command(experiment.job),
    )


def _complete_entry(entry: _Entry, future: Future[tasks.RenderedAnalysis]) -> _Entry:
    try:
        return entry._replace(analysis=get_result(future)) if future.done() else entry
    except Exception as error:
        return entry._replace(error=_describe_error(error))


def _describe_error(error: Exception) -> str:
    if isinstance(error, InputError):
        return format_message(error.message).replace(f"{get_services().workspace.root}{os.sep}", "")
    current_app.logger.error("Cannot list an experiment", exc_info=error)
    return "This file caused an error in bayeslift. The terminal shows the details."


def _get_data_time(experiment: SavedExperiment) -> datetime | None:
    times = [path.stat().st_mtime for path in experiment.data_paths]
    return datetime.fromtimestamp(max(times)) if times else None


def _get_file_name(path: str) -> str:
    return PurePath(path).name
