"""Drafts: the uploaded files of analyses, which last until the server stops."""

import secrets
import shutil
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bayeslift.errors import InputError

MAX_DRAFT_COUNT = 50


@dataclass
class Draft:
    """The files of one analysis.

    Attributes:
        id: The random name of its directory, and its part of a URL.
        directory: It holds only the files, which do not change once the draft is registered.
        file_names: In the order of their upload.
        experiment_name: The saved experiment from which it was opened, if any.
        replaced_names: The files that are newer exports of that experiment's.
        saved_values: That experiment's options, as the values of a form.
        is_sample: Whether the data is simulated.
    """

    id: str
    directory: Path
    file_names: tuple[str, ...] = ()
    experiment_name: str | None = None
    replaced_names: tuple[str, ...] = ()
    saved_values: dict[str, list[str]] | None = None
    is_sample: bool = False


class DraftStore:
    """The most recently used drafts, in subdirectories of `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._drafts: OrderedDict[str, Draft] = OrderedDict()
        self._lock = threading.Lock()

    @contextmanager
    def create_draft(self) -> Iterator[Draft]:
        """Yield an empty draft to fill. It is registered on success, and deleted on failure."""
        draft_id = secrets.token_hex(8)
        draft = Draft(draft_id, self.directory / draft_id)
        try:
            draft.directory.mkdir()
            yield draft
        except BaseException as error:
            shutil.rmtree(draft.directory, ignore_errors=True)
            if isinstance(error, OSError):
                raise InputError(f"The files could not be stored: {error.strerror}.") from None
            raise
        with self._lock:
            self._drafts[draft_id] = draft
            if len(self._drafts) > MAX_DRAFT_COUNT:
                shutil.rmtree(self._drafts.popitem(last=False)[1].directory, ignore_errors=True)

    def find_draft(self, draft_id: str) -> Draft | None:
        """Return the draft with this id, or None if it was deleted or never existed."""
        with self._lock:
            if draft_id in self._drafts:
                self._drafts.move_to_end(draft_id)
            return self._drafts.get(draft_id)
