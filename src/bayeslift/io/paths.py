"""The files that a path, a directory or a glob stands for."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from bayeslift.errors import InputError
from bayeslift.files import is_url
from bayeslift.spec.source import SourceSpec

STANDARD_INPUT = Path("-")

_DATA_FILE_NAME = re.compile(r"(?i).*\.(parquet|pq|csv|tsv|jsonl|ndjson|xlsx)(\.gz)?")
_HIDDEN_PREFIXES = ("_", ".", "~")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# These formats keep deleted rows in their data files, and list the live files in a log.
_TABLE_FORMAT_MARKERS = {
    "_delta_log": ("Delta Lake", "polars.scan_delta"),
    "metadata/*.metadata.json": ("Iceberg", "polars.scan_iceberg"),
    ".hoodie": ("Hudi", "Spark"),
}


class FileSet(NamedTuple):
    """The expansion of one path.

    Attributes:
        root: The directory below which `key=value` directories are partitions.
        paths: The data files.
        skipped_paths: A directory's files that have no data file's extension.
    """

    root: Path
    paths: tuple[Path, ...]
    skipped_paths: tuple[Path, ...] = ()


def list_input_paths(source: SourceSpec) -> list[Path]:
    """Return every file that `source` reaches, through directories, globs and database URLs."""
    paths: list[Path] = []
    for name in _iterate_names([*source.data, *source.events]):
        if is_url(name):
            paths += filter(None, [get_database_path(name)])
        elif Path(name) != STANDARD_INPUT:
            paths += expand_path(name).paths
    return paths


def get_database_path(url: str) -> Path | None:
    """Return the file of a SQLite or DuckDB URL, and None for any other URL."""
    match = re.fullmatch(r"(?is)(?:sqlite|duckdb)://([^?]+)(?:\?.*)?", url)
    return Path(os.path.expanduser(unquote(match[1]))) if match else None  # noqa: PTH111


def expand_path(name: str) -> FileSet:
    """Return the files of a path, directory or glob. An existing path is never a pattern."""
    # Unlike pathlib's, these functions accept a name that is too long or has a NUL.
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    if os.path.isdir(path):  # noqa: PTH112
        files = [file for file in sorted(path.rglob("*")) if _is_visible_file(file, path)]
        data_files = tuple(file for file in files if _DATA_FILE_NAME.fullmatch(file.name))
        return FileSet(path, data_files, tuple(sorted(set(files) - set(data_files))))
    if path == STANDARD_INPUT or os.path.exists(path):  # noqa: PTH110
        return FileSet(path.parent, (path,))
    root = next((parent for parent in path.parents if os.path.isdir(parent)), Path())  # noqa: PTH112
    matches: list[str] = []
    with suppress(ValueError):  # a NUL matches no file
        matches = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return FileSet(root, tuple(root / file for file in sorted(matches) if (root / file).is_file()))


def check_file_set(files: FileSet, name: str) -> None:
    """Raise `InputError` unless `files` are all the live data of the path `name`."""
    if not files.paths:
        raise InputError(f"There is no data file at {name!r}.")
    if files.paths == (Path(name),):
        return
    directories = {parent for path in files.paths for parent in path.absolute().parents}
    for directory in sorted(directories):
        for marker, (table_format, reader) in _TABLE_FORMAT_MARKERS.items():
            if any(directory.glob(marker)):
                raise InputError(
                    f"{str(directory)!r} is a table in the {table_format} format, whose files "
                    f"include deleted rows. Open it with {reader} and pass the frame, or export "
                    "it to Parquet."
                )
    if files.skipped_paths:
        signatures = {_read_signature(path) for path in files.paths}
        for path in files.skipped_paths:
            if _read_signature(path) in signatures:
                raise InputError(
                    f"{str(path)!r} starts like the data files beside it, but has another "
                    f"extension. Give a glob of the files, such as {str(files.root / '*')!r}."
                )


def parse_partition_values(path: Path, roots: Sequence[Path]) -> dict[str, str | None]:
    """Return the `key=value` directories of `path` below the common parent of `roots`."""
    root = os.path.commonpath([os.path.abspath(root) for root in roots])  # noqa: PTH100
    directories = Path(os.path.relpath(path.parent, root)).parts
    pairs = [directory.split("=", 1) for directory in directories if "=" in directory]
    return {
        unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs
    }


def _iterate_names(source: object) -> Iterator[str]:
    if isinstance(source, str | os.PathLike):
        yield os.fspath(source)
    elif isinstance(source, Mapping):  # a list in a mapping is a column
        yield from _iterate_names([v for v in source.values() if isinstance(v, str | os.PathLike)])
    elif isinstance(source, list | tuple):
        for element in source:
            yield from _iterate_names(element)


def _is_visible_file(path: Path, root: Path) -> bool:
    parts = path.relative_to(root).parts
    return path.is_file() and not any(
        part.startswith(_HIDDEN_PREFIXES) and "=" not in part for part in parts
    )


def _read_signature(path: Path) -> bytes:
    """Return a file's header line, or the start of a binary file or of a first JSON key."""
    with path.open("rb") as file:
        line = file.readline(1_000).strip()
    return line[:4] if line.startswith((b"PAR1", b"PK", b"\x1f\x8b")) else line.partition(b'":')[0]
