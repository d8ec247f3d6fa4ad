"""Uploaded files: where they are streamed to, and the names that they get."""

import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

from flask import Request
from werkzeug.datastructures import FileStorage

from bayeslift.errors import InputError
from bayeslift.web.services import get_services

MAX_FILE_COUNT = 200

_MAX_NAME_BYTE_COUNT = 200  # file systems allow 255
_WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)
_RESERVED_CHARACTERS = re.compile(r'[<>:"|?*]')


class UploadRequest(Request):
    """A request that streams its files beside the drafts, so that keeping one is a rename."""

    @cached_property
    def _streams(self) -> list[IO[bytes]]:
        return []

    def _get_file_stream(self, *args: Any, **kwargs: Any) -> IO[bytes]:
        if len(self._streams) >= MAX_FILE_COUNT:
            raise InputError(f"Choose at most {MAX_FILE_COUNT} files.")
        stream = NamedTemporaryFile(dir=get_services().drafts.directory, delete=False)  # noqa: SIM115
        self._streams.append(stream)
        return stream

    def close(self) -> None:
        """Delete the files that were not kept, those of an incomplete request included."""
        super().close()
        for stream in self._streams:
            stream.close()
            Path(stream.name).unlink(missing_ok=True)


def store_upload(upload: FileStorage, path: Path) -> None:
    """Move a file of an `UploadRequest` to `path`, or raise `InputError` if it is empty."""
    upload.close()
    source = Path(upload.stream.name)
    if not source.stat().st_size:
        raise InputError(f"The file {upload.filename!r} is empty. Export it again.")
    source.replace(path)


def make_file_name(client_name: str, taken_names: Collection[str]) -> str:
    """Return a portable file name like `client_name`, distinct from `taken_names` in any case.

    A name can become a variant's name, so letters of any script and spaces are kept.
    """
    name = re.split(r"[/\\]", client_name)[-1]
    name = _RESERVED_CHARACTERS.sub("_", "".join(filter(str.isprintable, name)))
    name = name.encode()[-_MAX_NAME_BYTE_COUNT:].decode(errors="ignore")
    name = name.lstrip(" .-~").rstrip(" .") or "data"
    if _WINDOWS_DEVICE_NAME.match(name):
        name = f"_{name}"
    stem, dot, suffix = name.partition(".")
    folded_names, number = {taken.casefold() for taken in taken_names}, 1
    while name.casefold() in folded_names:
        number += 1
        name = f"{stem} ({number}){dot}{suffix}"
    return name


def format_byte_count(byte_count: int) -> str:
    """Return a size in decimal units, as in "2 GB"."""
    for exponent, unit in ((9, "GB"), (6, "MB"), (3, "kB")):
        if byte_count >= 10**exponent:
            return f"{round(byte_count / 10**exponent, 1):g} {unit}"
    return f"{byte_count} bytes"
