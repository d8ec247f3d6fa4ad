"""A spinner on standard error, for work that lasts long enough to need one."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

PROGRESS_DELAY_SECONDS = 2.0


@contextmanager
def show_progress(description: str) -> Iterator[None]:
    """Show `description` and the elapsed time on a terminal, once the block has run for a while."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    is_done = threading.Event()
    thread = threading.Thread(target=_run_spinner, args=(description, is_done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()


def _run_spinner(description: str, is_done: threading.Event) -> None:
    if is_done.wait(PROGRESS_DELAY_SECONDS):
        return
    from rich.console import Console  # a short run never pays for this import
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    progress = Progress(
        SpinnerColumn(),
        description,
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    progress.add_task(description, start=False)
    progress.tasks[0].start_time = progress.get_time() - PROGRESS_DELAY_SECONDS
    with progress:
        is_done.wait()
