"""The served directory: the confinement of paths to it, and the experiments saved in it."""

import os
import re
import secrets
import shutil
import threading
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from bayeslift.errors import InputError
from bayeslift.files import is_url, open_replacement, read_text, write_text
from bayeslift.io import list_input_paths
from bayeslift.spec.experiment_file import (
    format_experiment_file,
    list_prior_paths,
    read_experiment_file,
)
from bayeslift.spec.job import JobSpec
from bayeslift.spec.output import OutputSpec

_SUFFIX = ".toml"
_DATA_DIRECTORY = "data"
# The directory of one save. Only a directory with such a name is ever deleted.
_SAVED_DATA_NAME = re.compile(r".+\.[0-9a-f]{8}")


class NameTakenError(InputError):
    """An experiment has the name already, and replacing it was not confirmed."""


class SavedExperiment(NamedTuple):
    """An experiment file whose inputs are all inside the workspace.

    Attributes:
        name: The file's name without its suffix.
        job: Its sources are relative to the workspace, and it writes no file.
        data_paths: Each data file that it reads.
        definition_paths: The experiment file, and its included and prior files.
    """

    name: str
    job: JobSpec
    data_paths: tuple[Path, ...]
    definition_paths: tuple[Path, ...]

    def get_version(self) -> tuple[object, ...]:
        """Return a value that changes whenever one of the inputs does."""
        statuses = {path: path.stat() for path in (*self.definition_paths, *self.data_paths)}
        return tuple(
            (path, status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)
            for path, status in statuses.items()
        )

    def get_named_files(self) -> dict[str, Path]:
        """Return the data files by name, or nothing unless each source is one distinct file."""
        sources = (*self.job.source.data, *self.job.source.events)
        names = [Path(source).name if isinstance(source, str) else None for source in sources]
        files = {path.name: path for path in self.data_paths}
        return files if list(files) == names else {}


@dataclass(frozen=True)
class Workspace:
    """The directory that a server may read and write. `root` is a canonical path."""

    root: Path
    _lock: threading.Lock = field(default_factory=threading.Lock, repr=False)

    @classmethod
    def create(cls, directory: Path) -> Self:
        """Return the workspace in `directory`, which is created if it is absent."""
        with _translate_os_errors(f"use the directory {str(directory)!r}"):
            directory.mkdir(parents=True, exist_ok=True)
        return cls(directory.resolve())

    def confine_path(self, path: str | Path) -> Path:
        """Return `path` joined to the root.

        Raises:
            InputError: If it leads outside the root, also through a symbolic link, or to a pipe
                or a device.
        """
        joined = self.root / path
        if "\0" in str(path) or not Path(os.path.realpath(joined)).is_relative_to(self.root):
            raise InputError(
                f"{str(path)!r} is outside the directory that this page may read, "
                f"{str(self.root)!r}. Move the file there."
            )
        # Unlike pathlib's, these predicates return False for a name that is too long.
        if os.path.exists(joined) and not (os.path.isfile(joined) or os.path.isdir(joined)):  # noqa: PTH110, PTH112, PTH113
            raise InputError(f"{str(path)!r} is not a regular file.")
        return joined

    def list_names(self) -> list[str]:
        """Return the name of each visible TOML file in the root, without its suffix."""
        names = [path.stem for path in self.root.glob(f"*{_SUFFIX}")]
        is_visible = (name for name in names if name.isprintable() and not name.startswith("."))
        return sorted(is_visible, key=str.casefold)

    def names_data(self, name: str) -> bool:
        """Return False for valid TOML that has no data, such as a file of shared metrics."""
        try:
            table = tomllib.loads(read_text(self._get_path(name)))
        except (InputError, tomllib.TOMLDecodeError, RecursionError):
            return True  # `load_experiment` says what is wrong with it
        return not table or not table.keys().isdisjoint(["data", "include"])

    def load_experiment(self, name: str) -> SavedExperiment:
        """Return a saved experiment. Each path is checked before it is opened.

        Raises:
            InputError: If the file is invalid, or names a database or a path outside the root.
        """
        file = read_experiment_file(self._get_path(name), self.confine_path)
        prior_paths = [self.confine_path(path) for path in list_prior_paths(file.options)]
        job = file.build_job()
        absolute_source = map_sources(job, self._confine_source).source
        with _translate_os_errors("read the data"):
            data_paths = [self.confine_path(path) for path in list_input_paths(absolute_source)]
        output = OutputSpec(
            recommend_split=job.output.recommend_split, try_prior=job.output.try_prior
        )
        job = map_sources(job, self._make_relative)._replace(output=output)
        definition_paths = (*file.paths, *filter(os.path.exists, prior_paths))
        return SavedExperiment(name, job, tuple(data_paths), definition_paths)

    def save_experiment(
        self, name: str, job: JobSpec, source_directory: Path, *, allows_replacement: bool
    ) -> None:
        """Save `job` with a copy of its data, whose paths are relative to `source_directory`.

        The data goes to a new directory, and the experiment file is written last. So a failure
        leaves any earlier experiment of that name complete.

        Raises:
            NameTakenError: If `name` is taken in any letter case, unless `allows_replacement`.
            InputError: If a file cannot be written.
        """
        with self._lock, _translate_os_errors("save the experiment"), ExitStack() as rollback:
            taken_names = {taken.casefold(): taken for taken in self.list_names()}
            taken_name = name if name in taken_names.values() else taken_names.get(name.casefold())
            if taken_name and not allows_replacement:
                raise NameTakenError(f"An experiment is already saved as {taken_name!r}.")
            path = self._get_path(taken_name or name)
            directory = self.confine_path(f"{_DATA_DIRECTORY}/{name}.{secrets.token_hex(4)}")
            directory.mkdir(parents=True)
            rollback.callback(shutil.rmtree, directory, ignore_errors=True)
            for file_name in map(str, (*job.source.data, *job.source.events)):
                shutil.copyfile(source_directory / file_name, directory / file_name)
            job = map_sources(job, lambda file_name: str(directory / file_name))
            text = format_experiment_file(job, self.root)
            old_directories = self._list_data_directories(path) if taken_name else set()
            if not taken_name:
                path.touch(exist_ok=False)  # another process may have taken the name meanwhile
                rollback.callback(path.unlink)
            write_text(path, text)
            rollback.pop_all()
            self._delete_unreferenced(old_directories)

    def replace_data(self, new_paths: Mapping[Path, Path]) -> None:
        """Replace each key's file with its value's. None is replaced until all are copied."""
        with self._lock, ExitStack() as stack:
            for path, new_path in new_paths.items():
                replacement = stack.enter_context(open_replacement(self.confine_path(path)))
                with new_path.open("rb") as new_file:
                    shutil.copyfileobj(new_file, replacement)
                replacement.flush()

    def _get_path(self, name: str) -> Path:
        return self.confine_path(name + _SUFFIX)

    def _confine_source(self, source: str) -> str:
        if is_url(source) or source == "-":  # a URL is not quoted, since it may hold a password
            raise InputError(
                "This page reads only files, and the experiment names a database or standard "
                "input. Run it with “bayeslift analyze”."
            )
        return str(self.confine_path(source))

    def _make_relative(self, source: str) -> str:
        # Unlike `os.path.relpath`, this keeps "..", whose meaning depends on symbolic links.
        path = self.root / source
        relative_path = str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)
        return f"./{relative_path}" if relative_path.startswith(("-", "~")) else relative_path

    def _list_data_directories(self, experiment_path: Path) -> set[Path]:
        """Return the directories of saves that the text of an experiment file mentions."""
        text = _read_lossy(experiment_path)
        return {
            path
            for path in (self.root / _DATA_DIRECTORY).iterdir()
            if _SAVED_DATA_NAME.fullmatch(path.name) and path.name in text
        }

    def _delete_unreferenced(self, directories: set[Path]) -> None:
        for path in self.root.rglob(f"*{_SUFFIX}") if directories else ():
            directories -= self._list_data_directories(path)
        for directory in directories:
            shutil.rmtree(directory, ignore_errors=True)


def map_sources(job: JobSpec, convert: Callable[[str], str]) -> JobSpec:
    """Return `job` with `convert` applied to each path or URL of its data and its events."""

    def convert_value(value: Any) -> Any:
        if isinstance(value, str):
            return convert(value)
        if isinstance(value, Mapping):
            return {key: convert_value(element) for key, element in value.items()}
        return list(map(convert_value, value)) if isinstance(value, Sequence) else value

    data, events = convert_value(job.source.data), convert_value(job.source.events)
    return job._replace(source=replace(job.source, data=tuple(data), events=tuple(events)))


def _read_lossy(path: Path) -> str:
    is_readable = path.is_file() and os.access(path, os.R_OK)
    return path.read_text(encoding="utf-8", errors="replace") if is_readable else ""


@contextmanager
def _translate_os_errors(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot {action}: {error.strerror}.") from None
