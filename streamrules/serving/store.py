"""A session on disk: its last checkpoint in the model file, and a journal of what came after."""

import json
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streamrules.core import modelfile
from streamrules.errors import InputError
from streamrules.serving import journal
from streamrules.serving.session import Policy, Session

Entry = tuple[str, float, list[Any]]
"""What happened, when, and to which items: `ask`, `learn`, or `tick` for the passing of time."""


class Store:
    """Opens a session as the acknowledged requests left it. The caller holds `sole_writer`."""

    def __init__(self, path: Path, model: Any, saved: dict[str, Any], policy: Policy) -> None:
        self.path, self.saved = path, saved
        self._name, self._number = saved.get("session", uuid.uuid4().hex), saved.get("entries", 0)
        # The journal must be replayed under the policy that it was written under.
        self.session = Session(model, Policy(*saved.get("policy", policy)), saved)
        self.policy = policy
        self._journal: journal.Journal | None = None
        if journal.path_for(path).exists():
            self._journal = journal.Journal(journal.path_for(path))

    def recover(self) -> int:
        """Replay the journal, if there is one. Return how many entries it had."""
        first = self._number
        if self._journal and self._journal.sessions() - {self._name}:
            raise InputError(
                f"{self._journal.path} holds labels for another model than {self.path}; put that "
                "model back, or delete the journal to give them up"
            )
        for number, _, entry in self._journal.entries_after(first) if self._journal else ():
            if number != self._number + 1:
                raise InputError(f"{self.path} is older than its journal; put the latest one back")
            self._apply(json.loads(entry))
        self.session.policy = self.policy
        return int(self._number - first)

    def start_journal(self) -> None:
        self._journal = self._journal or journal.Journal(journal.path_for(self.path))

    def commit(self, entries: Sequence[Entry], written: Sequence[bytes]) -> None:
        """Put entries on the disk, and only then let them happen. An OSError changes nothing."""
        assert self._journal is not None
        self._journal.append(self._number + 1, self._name, written)
        for entry in entries:
            self._apply(entry)

    def checkpoint(self, **more: Any) -> None:
        """Save the model and the session, which makes the journal's entries needless."""
        own = {**self.session.to_saved(), "session": self._name, "entries": self._number}
        kept = {key: value for key, value in self.saved.items() if key not in own}
        self.saved = {**kept, **more}
        modelfile.write(self.path, self.session.model, {"live": {**self.saved, **own}})
        if self._journal:
            self._journal.trim()

    def close(self) -> None:
        """Call this after a last checkpoint."""
        if self._journal:
            self._journal.remove()
            self._journal = None

    def _apply(self, entry: Sequence[Any]) -> None:
        (kind, now, items), session = entry, self.session
        self._number += 1
        if kind == "tick":
            session.advance(now)
        elif kind == "ask":
            for key, x, forecast in items:
                session.hold(key, x, now, forecast)
        else:
            for key, x, label, weight, forecast in items:
                if key in session.waiting:
                    session.label(key, label, weight)
                else:
                    session.learn(x, label, weight, forecast)
                if key is not None:
                    session.remember(key, label)
