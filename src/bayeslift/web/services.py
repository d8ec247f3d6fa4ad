"""What the routes of one server share."""

from collections.abc import Callable
from typing import NamedTuple

from flask import current_app

from bayeslift.spec.job import JobSpec
from bayeslift.web.drafts import DraftStore
from bayeslift.web.workers import WorkerPool
from bayeslift.web.workspace import Workspace

EXTENSION_NAME = "bayeslift"


class Services(NamedTuple):
    """The state and the settings of a server. `format_command` is injected by the command."""

    workspace: Workspace
    drafts: DraftStore
    workers: WorkerPool
    format_command: Callable[[JobSpec], str]
    max_upload_bytes: int


def get_services() -> Services:
    """Return the services of the application that handles the current request."""
    services: Services = current_app.extensions[EXTENSION_NAME]
    return services
