"""Worker processes, and a cache of their results.

In processes, analyses neither hold the server's interpreter lock nor share its fate when memory
runs out. Each also has its own working directory, so messages name files as the user does.
"""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from bayeslift.errors import InputError

CACHE_CAPACITY = 1_000

_WORKER_COUNT = 2  # one query already uses every core; the second worker keeps short tasks moving
_NICENESS = 5

T = TypeVar("T")


class WorkerPool:
    """Runs functions in worker processes. It is safe to use from several threads."""

    def __init__(self, temporary_directory: Path) -> None:
        self._temporary_directory = temporary_directory
        self._futures: OrderedDict[Hashable, Future[Any]] = OrderedDict()
        self._lock = threading.Lock()
        self._executor = self._start_executor()

    def submit(
        self, key: Hashable, directory: Path | None, function: Callable[..., T], *arguments: object
    ) -> Future[T]:
        """Return the future of `function(*arguments)`, which runs in `directory`.

        Calls of one function with equal `key` and `directory` share a future. Without a key,
        nothing is cached.
        """
        cache_key = (function, directory, key)
        with self._lock:
            if cache_key in self._futures:
                self._futures.move_to_end(cache_key)
                future = self._futures[cache_key]
                if future.done() and isinstance(future.exception(), BrokenProcessPool):
                    del self._futures[cache_key]  # it is reported once more, and then retried
                return future
            task = partial(function, *arguments)
            directory = directory or self._temporary_directory
            try:
                future = self._executor.submit(_run_task, directory, task)
            except BrokenProcessPool:
                self._executor = self._start_executor()
                future = self._executor.submit(_run_task, directory, task)
            if key is not None:
                self._futures[cache_key] = future
            if len(self._futures) > CACHE_CAPACITY:
                self._futures.popitem(last=False)
            return future

    def close(self) -> None:
        """Stop the workers, without waiting for their tasks. A server has no other children."""
        for process in multiprocessing.active_children():
            process.terminate()
        self._executor.shutdown()

    def _start_executor(self) -> ProcessPoolExecutor:
        # Forking a process that has threads can deadlock the child.
        executor = ProcessPoolExecutor(
            _WORKER_COUNT,
            multiprocessing.get_context("spawn"),
            _initialize_worker,
            (str(self._temporary_directory),),
        )
        executor.submit(_import_table_engine)  # while the user is still choosing a file
        return executor


def get_result(future: Future[T]) -> T:
    """Return the result of `future`, once it has one.

    Raises:
        InputError: If the task raised it, or a worker process ended.
    """
    try:
        return future.result()
    except BrokenProcessPool:
        raise InputError(
            "The analysis stopped unexpectedly, most likely for lack of memory. Reload to try "
            "again, or use a smaller export."
        ) from None


def _run_task(directory: Path, task: Callable[[], T]) -> T:
    with chdir(directory):
        return task()


def _initialize_worker(temporary_directory: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group
    tempfile.tempdir = temporary_directory
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """End this worker when the server has been killed, and so cannot stop it."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _import_table_engine() -> None:
    import bayeslift.api.loading  # noqa: F401
