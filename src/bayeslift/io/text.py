"""The content of a text file as UTF-8."""

import mmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bayeslift.errors import InputError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_HEAD_BYTE_COUNT = 100_000


class Text(NamedTuple):
    """UTF-8 `content`, with the `path` of a file that holds exactly these bytes, if one does."""

    content: bytes | mmap.mmap
    path: Path | None = None
    is_ascii: bool = False

    @property
    def source(self) -> Path | bytes:
        """What a Polars scan reads."""
        return self.path or bytes(self.content)


def decode_text(content: bytes | mmap.mmap, path: Path | None, label: str) -> Text:
    """Return `content` in UTF-8 with LF or CRLF line ends, copied only if it has to change."""
    head = content[:_HEAD_BYTE_COUNT]
    is_ascii = b"\0" not in head and np.frombuffer(content, np.uint8).max(initial=0) < 128
    text = Text(content, path, bool(is_ascii))
    if not is_ascii:
        from chardet import detect

        detection = detect(bytes(content), max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
        if (encoding := detection["encoding"]) is None:
            raise InputError(
                f"Could not read {label}: it is not CSV, JSON Lines, Parquet or a workbook."
            )
        if encoding.lower() != "utf-8":
            text = Text(str(content, encoding, "replace").encode())
    head = text.content[:_HEAD_BYTE_COUNT]
    if head.rstrip(b"\r").count(b"\r") > head.count(b"\r\n"):
        text = Text(bytes(text.content).replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    if not head.strip():
        raise InputError(f"Could not read {label}: it is empty.")
    return text
