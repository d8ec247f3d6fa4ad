"""The `bayeslift` command."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from bayeslift.cli.arguments import parse_arguments
from bayeslift.cli.errors import ErrorPrinter
from bayeslift.cli.streams import write_stdout
from bayeslift.errors import InputError

_EXIT_INTERNAL_ERROR = 1
_EXIT_BAD_INPUT = 2
_EXIT_INTERRUPTED = 130  # 128 + SIGINT
_EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE


def run_program() -> int:
    """Run `main` in a process of its own, and return the exit status."""
    # The matrices here are tiny, and starting BLAS threads takes longer than multiplying them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Nearly all objects come from imports, and collecting them is a tenth of a short run.
    gc.set_threshold(300_000)
    try:
        return main()
    except Exception as error:  # Python's own traceback could show a password
        ErrorPrinter(sys.argv[1:]).print_bug(error)
        return _EXIT_INTERNAL_ERROR
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, which defaults to the process's, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run_arguments(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BrokenPipeError:
        return _EXIT_BROKEN_PIPE


def _run_arguments(arguments: list[str]) -> int:
    printer = ErrorPrinter(arguments)
    try:
        invocation = parse_arguments(arguments)
        if isinstance(invocation, str):
            write_stdout(invocation)
            return 0
        printer = ErrorPrinter(arguments, invocation)
        from bayeslift.cli.handlers import run_invocation  # imports NumPy, which --help must not

        return run_invocation(invocation, printer.spell_option)
    except InputError as error:
        if printer.can_prompt(error):
            choice = printer.prompt_for_choice(error)
            return _run_arguments([*arguments, *choice]) if choice else _EXIT_BAD_INPUT
        printer.print_error(error)
        if printer.is_json:
            with suppress(InputError):  # standard error already has the error's one line
                write_stdout(printer.format_json(error))
        return _EXIT_BAD_INPUT
