"""The life cycle of the server: its socket, its workers and its temporary files."""

import logging
import secrets
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from waitress.server import create_server

from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.spec.job import JobSpec
from bayeslift.web.app import create_app
from bayeslift.web.drafts import DraftStore
from bayeslift.web.security import HOST, AccessPolicy, build_channel_class
from bayeslift.web.services import Services
from bayeslift.web.workers import WorkerPool
from bayeslift.web.workspace import Workspace

_THREAD_COUNT = 32  # a request that waits for a worker holds a thread
_RECEIVE_BYTE_COUNT = 1 << 20  # with Waitress's 8 KiB, an upload is bound by its event loop


def run_server(
    directory: Path | None,
    *,
    port: int,
    max_upload_bytes: int,
    open_browser: bool,
    format_command: Callable[[JobSpec], str],
    announce: Callable[[str], None],
) -> None:
    """Serve the pages on 127.0.0.1 until the process is interrupted or terminated.

    Args:
        directory: Where experiments are saved, and the only directory that requests can read. It
            is created if it is absent. None stands for the working directory.
        port: The TCP port, or 0 for a free one.
        max_upload_bytes: The limit on the body of one request.
        open_browser: Whether to open the URL in the default browser.
        format_command: Returns the shell command that runs a job.
        announce: Receives the text with the URL, once the port accepts connections.

    Raises:
        InputError: If `directory` cannot be created, or `port` is unavailable.
    """
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with ExitStack() as stack:
        listener = stack.enter_context(_bind_socket(port))
        port = listener.getsockname()[1]
        workspace = Workspace.create(directory or Path())
        for name in {"SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
            number = signal.Signals[name]  # exiting unwinds the stack, which deletes the uploads
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: sys.exit()))
        temporary_directory = Path(
            stack.enter_context(TemporaryDirectory(prefix="bayeslift-", ignore_cleanup_errors=True))
        )
        services = Services(
            workspace=workspace,
            drafts=DraftStore(temporary_directory),
            workers=stack.enter_context(closing(WorkerPool(temporary_directory))),
            format_command=format_command,
            max_upload_bytes=max_upload_bytes,
        )
        policy = AccessPolicy(secrets.token_urlsafe(24), port)
        server = create_server(
            create_app(services, policy),
            sockets=[listener],
            threads=_THREAD_COUNT,
            recv_bytes=_RECEIVE_BYTE_COUNT,
            max_request_body_size=max_upload_bytes,
            ident="bayeslift",
        )
        server.channel_class = build_channel_class(policy)  # type: ignore[union-attr]
        url = f"http://{HOST}:{port}/?token={policy.token}"
        announce(f"Open {url}\nExperiments are saved in {workspace.root}. Press Ctrl-C to stop.")
        if open_browser:  # some browsers block the caller until they exit
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server.run()


def _bind_socket(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another, or take a free one "
            "with ",
            Option("port", 0),
            ".",
        ) from None
