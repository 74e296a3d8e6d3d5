"""The JSON Lines front of a session, which `streamrules live` runs."""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

from streamrules.errors import InputError
from streamrules.serving import messages
from streamrules.serving.answering import LearnerAnswers
from streamrules.serving.session import Session
from streamrules.serving.stdin import MAX_LINE, LineReader
from streamrules.serving.store import Store

_LONGEST_UNSAVED = 60.0
"""Seconds: a line that comes this long after the last checkpoint brings another."""


def serve(store: Store, every: int, reader: LineReader) -> None:
    """Answer each line on standard output, and save the session every so many."""
    session, n_lines = store.session, store.saved.get("lines", 0)
    answers = LearnerAnswers(session.model)
    store.recover()
    if session.n_early:
        raise InputError(
            f"{store.path} has {session.n_early:,} rows that wait out the --delay of serve, which "
            "live does not have; go on with serve, or end their wait with serve --delay 0s"
        )

    def checkpoint() -> float:
        store.checkpoint(lines=n_lines)
        store.close()
        print(f"checkpoint: {store.path} covers {n_lines} input lines", file=sys.stderr, flush=True)
        return time.monotonic()

    saved_at = checkpoint()
    try:
        while line := reader.next_line():
            n_lines += 1
            # The line takes full effect first, so that a closed pipe cannot leave it half done.
            for reply in list(_replies(session, answers, line, n_lines)):
                sys.stdout.write(json.dumps(reply) + "\n")
                sys.stdout.flush()
            if n_lines % every == 0 or time.monotonic() - saved_at > _LONGEST_UNSAVED:
                saved_at = checkpoint()
    except OSError:  # The pipe or the terminal has gone.
        checkpoint()
        raise
    checkpoint()


def _replies(
    session: Session, answers: LearnerAnswers, line: bytes, number: int
) -> Iterator[dict[str, Any]]:
    """Yield the replies to one line. A faulty line gets an error, and changes nothing else."""
    key = None
    try:
        if len(line) > MAX_LINE:
            raise InputError(f"the line is longer than {MAX_LINE:,} bytes")
        if not line.strip():
            return
        message = _parsed(line)
        if isinstance(message, dict) and type(message.get("id")) in (str, int):
            key = message["id"]
        messages.checked(message)
        key, label, weight = message.get("id"), message.get("y"), message.get("w", 1.0)
        if "x" not in message:
            session.label(key, label, weight)
            return
        if key in session.waiting or (key is None and label is None):
            raise InputError("a row needs an id that no waiting row has")
        x = answers.normalise_row(message["x"])
        yield {"id": key, **answers.one(x)}
        if label is not None:
            session.learn(x, label, weight)
            return
        for expired in session.hold(key, x, time.time()):
            print(f"warning: id {expired!r} expired without a label", file=sys.stderr)
    except InputError as error:
        yield {"id": key, "line": number, "error": str(error)}


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None
