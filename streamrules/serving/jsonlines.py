"""The JSON Lines front of a session, which `streamrules live` runs."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamrules.core import modelfile
from streamrules.errors import InputError, unknown
from streamrules.serving.session import Session
from streamrules.serving.stdin import MAX_LINE, LineReader

_KEYS = ("id", "x", "y", "w")
_LONGEST_UNSAVED = 60.0
"""Seconds: a line that comes this long after the last checkpoint brings another."""


def serve(session: Session, path: Path, n_lines: int, every: int, reader: LineReader) -> None:
    """Answer each line on standard output, and save the session to `path` every so many."""

    def checkpoint() -> float:
        saved = {"lines": n_lines, **session.to_saved()}
        modelfile.write(path, session.model, {"live": saved})
        print(f"checkpoint: {path} covers {n_lines} input lines", file=sys.stderr, flush=True)
        return time.monotonic()

    saved_at = checkpoint()
    try:
        while line := reader.next_line():
            n_lines += 1
            # The line takes full effect first, so that a closed pipe cannot leave it half done.
            for reply in list(_replies(session, line, n_lines)):
                sys.stdout.write(json.dumps(reply) + "\n")
                sys.stdout.flush()
            if n_lines % every == 0 or time.monotonic() - saved_at > _LONGEST_UNSAVED:
                saved_at = checkpoint()
    except OSError:  # The pipe or the terminal has gone.
        checkpoint()
        raise
    checkpoint()


def _replies(session: Session, line: bytes, number: int) -> Iterator[dict[str, Any]]:
    """Yield the replies to one line. A faulty line gets an error, and changes nothing else."""
    key = None
    try:
        if len(line) > MAX_LINE:
            raise InputError(f"the line is longer than {MAX_LINE:,} bytes")
        if not line.strip():
            return
        message = _parsed(line)
        key, label, weight = message.get("id"), message.get("y"), message.get("w", 1.0)
        if "x" not in message:
            session.label(key, label, weight)
            return
        if key in session.waiting or (key is None and label is None):
            raise InputError("a row needs an id that no waiting row has")
        x = session.understood(message["x"])
        yield {"id": key, **session.answer(x)}
        if label is not None:
            session.learn(x, label, weight)
            return
        for expired in session.hold(key, x):
            print(f"warning: id {expired!r} expired without a label", file=sys.stderr)
    except InputError as error:
        yield {"id": key, "line": number, "error": str(error)}


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None
    if not isinstance(message, dict) or not ("x" in message or "y" in message):
        raise InputError('a line must be an object with "x", "y" or both')
    for key in message:
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
    if type(message.get("id", "")) not in (str, int):
        raise InputError("an id must be text or a whole number")
    if type(message.get("w", 1)) not in (int, float):
        raise InputError("a weight must be a number")
    if "w" in message and message.get("y") is None:
        raise InputError('a weight goes on the line that has the label "y"')
    return message
