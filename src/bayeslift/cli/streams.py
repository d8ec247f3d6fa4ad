"""Standard output."""

import os
import sys

from bayeslift.errors import InputError


def write_stdout(text: str) -> None:
    """Print `text`, and flush it.

    Raises:
        BrokenPipeError: If the reader has closed the pipe.
        InputError: If the write fails for another reason, such as a full disk.
    """
    if sys.stdout is None:
        raise InputError("Cannot write to standard output: it is closed.")
    try:
        print(text, flush=True)
    except OSError as error:
        # Python flushes once more on exit, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise InputError(f"Cannot write to standard output: {error.strerror}.") from None


def supports_colour() -> bool:
    """Return whether standard output is a terminal on which the user has not disabled colour."""
    return bool(sys.stdout and sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
