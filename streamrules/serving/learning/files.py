"""A session on disk: its last checkpoint in the model file, and a journal of what came after."""

import json
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from streamrules.core import modelfile
from streamrules.core.timing.room import WaitingRoom
from streamrules.errors import InputError
from streamrules.serving.learning import journal, replacing, upgrading
from streamrules.serving.learning.journal import Entry

VERSION = 2


class ModelFiles:
    """What is kept beside a model. `extra` is from its file. The caller holds `sole_writer`."""

    def __init__(self, path: Path, model: Any, extra: dict[str, Any]) -> None:
        self.path, self.model, extra = path, model, upgrading.extra(extra)
        self.room = WaitingRoom.from_saved(extra.get("waiting"))
        self.saved = extra.get("service", {"session": uuid.uuid4().hex, "entries": 0})
        if self.saved.get("version", VERSION) > VERSION:
            raise InputError(f"{path} was served by a newer streamrules")
        self._journal: journal.Journal | None = None
        if journal.path_for(path).exists():
            self._journal = journal.Journal(journal.path_for(path))
        if path.exists():
            replacing.inherit(path, self.room, self.saved)

    def entries(self) -> Iterator[Entry]:
        """Yield the entries that came after the checkpoint."""
        if self._journal is None:
            return
        if self._journal.sessions() - {self.saved["session"]}:
            raise InputError(
                f"{self._journal.path} holds labels for another model than {self.path}; put that "
                "model back, or delete the journal to give them up"
            )
        for number, _, written in self._journal.entries_after(self.saved["entries"]):
            if number != self.saved["entries"] + 1:
                raise InputError(f"{self.path} is older than its journal; put the latest one back")
            self.saved["entries"], entry = number, json.loads(written)
            if isinstance(entry, list):
                yield from upgrading.entries(entry, self.room.scale)
            elif entry["version"] > journal.VERSION:
                raise InputError(f"{self._journal.path} was written by a newer streamrules")
            else:
                yield entry

    def start_journal(self) -> None:
        self._journal = self._journal or journal.Journal(journal.path_for(self.path))

    def append(self, entries: Sequence[Entry]) -> int:
        """Put entries on the disk, all or none, if there is a journal. Return their bytes."""
        if self._journal is None or not entries:
            return 0
        from pydantic_core import to_json  # Only `serve` has a journal, and it has this too.

        written = [to_json({"version": journal.VERSION, **entry}) for entry in entries]
        self._journal.append(self.saved["entries"] + 1, self.saved["session"], written)
        self.saved["entries"] += len(entries)
        return sum(map(len, written))

    def checkpoint(self, **state: Any) -> None:
        """Save the model, the waiting rows and this state, which makes the entries needless."""
        self.saved |= {**state, "version": VERSION, "stamp": uuid.uuid4().hex}
        extra = {"waiting": self.room.to_saved(), "service": self.saved}
        modelfile.write(self.path, self.model, extra)
        replacing.path_for(self.path).unlink(missing_ok=True)
        if self._journal:
            self._journal.trim()

    def remove_journal(self) -> None:
        """Call this after a checkpoint."""
        if self._journal:
            self._journal.remove()
            self._journal = None
