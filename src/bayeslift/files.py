"""Reading and writing the files that users keep."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from bayeslift.errors import InputError

_WRITE_PERMISSIONS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def is_url(source: object) -> bool:
    """Return whether `source` is a database URL."""
    return isinstance(source, str) and "://" in source


def is_location(source: object) -> bool:
    """Return whether `source` is a path or a URL, or a mapping to those, and not data in memory."""
    locations = source.values() if isinstance(source, Mapping) else [source]
    return all(isinstance(location, str | os.PathLike) for location in locations)


def read_text(path: str | Path) -> str:
    """Return the content of a UTF-8 file, or raise `InputError`."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(
            f"Cannot read {str(path)!r}: it is not UTF-8 text. Save it as UTF-8."
        ) from None
    except ValueError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error}.") from None


def write_text(path: str | Path, text: str) -> None:
    """Replace the file at `path` atomically with `text`, in UTF-8."""
    with open_replacement(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def check_writable(path: str | Path) -> None:
    """Raise `InputError` unless `path` is a new or writable file in an existing directory."""
    # Unlike pathlib's, these predicates return False for a name that is too long or has a NUL.
    if "\0" in str(path) or os.path.isdir(Path(path)) or not os.path.isdir(Path(path).parent):  # noqa: PTH112
        raise InputError(f"Cannot write {str(path)!r}: name a file in a directory that exists.")
    # A rename ignores the target's permissions, and so does the superuser's `os.access`.
    if os.path.isfile(path) and not (  # noqa: PTH113
        Path(path).stat().st_mode & _WRITE_PERMISSIONS and os.access(path, os.W_OK)
    ):
        raise InputError(f"Cannot write {str(path)!r}: the file is read-only. Choose another name.")


def check_output_paths(
    output_paths: Iterable[str | Path], input_paths: Iterable[str | Path]
) -> None:
    """Raise `InputError` unless each output is writable, and is no input and no other output.

    Files are compared by identity, so hard links, symbolic links and letter case hide nothing.
    """
    roles = {_identify_file(path): f"the input {str(path)!r}" for path in input_paths}
    for path in output_paths:
        check_writable(path)
        identity = _identify_file(path)
        if identity in roles:
            raise InputError(
                f"The output {str(path)!r} would replace {roles[identity]}. Choose another name."
            )
        roles[identity] = f"the output {str(path)!r}"


def _identify_file(path: str | Path) -> tuple[int, int] | str:
    """Return the device and inode of an existing file, and else its canonical path."""
    if not os.path.exists(path):  # noqa: PTH110
        return str(path) if "\0" in str(path) else os.path.realpath(path)
    status = Path(path).stat()
    return status.st_dev, status.st_ino


@contextmanager
def open_replacement(path: str | Path) -> Iterator[BinaryIO]:
    """Yield a file that atomically replaces `path` on success. A failure leaves `path` intact."""
    check_writable(path)
    try:
        if Path(path).exists() and not Path(path).is_file():  # a device or a pipe
            with Path(path).open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        temporary_path = target.with_name(f".bayeslift-{os.urandom(6).hex()}.tmp")
        try:
            with temporary_path.open("xb") as file:
                if target.exists():
                    temporary_path.chmod(target.stat().st_mode)
                yield file
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from None
