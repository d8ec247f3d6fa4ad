"""The detection of a file's format from its content, and the reader of Parquet."""

import csv
import io
import mmap
import re
import shutil
import signal
import sys
from pathlib import Path

import polars as pl

from bayeslift.io.cells import ReadOptions
from bayeslift.io.delimited import read_delimited
from bayeslift.io.engines import make_read_error, translate_data_errors
from bayeslift.io.fields import wrap_polars
from bayeslift.io.json_lines import read_json
from bayeslift.io.paths import STANDARD_INPUT
from bayeslift.io.table import InputTable
from bayeslift.io.text import decode_text
from bayeslift.io.workbooks import read_workbook

_GZIP_SIGNATURE = b"\x1f\x8b"
_PARQUET_SIGNATURE = b"PAR1"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(rb'\s*(\[\s*)?\{|.*\n\{"')  # a stray first line is then an error


def read_file(path: Path, options: ReadOptions) -> dict[str, InputTable]:
    """Return the tables of a file, by the name of the file or of each sheet."""
    label = "standard input" if path == STANDARD_INPUT else repr(str(path))
    try:
        with translate_data_errors(label):
            content = _read_content(path)
            if content[:2] == _GZIP_SIGNATURE:
                content = _decompress(content, label)
            if content[:4] in _WORKBOOK_SIGNATURES:
                return read_workbook(bytes(content), label, options)
            mapped_path = path.absolute() if isinstance(content, mmap.mmap) else None
            if content[:4] == _PARQUET_SIGNATURE:
                source = mapped_path or bytes(content)
                frame = pl.scan_parquet(source, glob=False, hive_partitioning=False)
                table = wrap_polars(frame, label)
            else:
                text = decode_text(content, mapped_path, label)
                read = read_json if _JSON_START.match(text.content) else read_delimited
                table = read(text, label, options)
    except csv.Error as error:
        raise make_read_error(label, error) from None
    return {path.name.removesuffix(".gz").rsplit(".", 1)[0]: table}


def _decompress(content: bytes | mmap.mmap, label: str) -> bytes:
    from zlib_ng import gzip_ng, zlib_ng

    buffer = io.BytesIO()  # it grows in place, whereas `decompress` copies its whole result
    try:
        shutil.copyfileobj(gzip_ng.open(io.BytesIO(content)), buffer)  # type: ignore[no-untyped-call]
    except (EOFError, zlib_ng.error) as error:  # type: ignore[misc]
        raise make_read_error(label, error) from None
    return buffer.getvalue()


def _read_content(path: Path) -> bytes | mmap.mmap:
    if path != STANDARD_INPUT and path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if hasattr(signal, "siginterrupt"):  # under Polars' handler, a blocked read ignores Ctrl-C
        signal.siginterrupt(signal.SIGINT, True)
    return sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes()
