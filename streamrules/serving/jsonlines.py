"""The JSON Lines front of the engine, which `streamrules live` runs."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from streamrules.data.meaning import meaning
from streamrules.errors import InputError
from streamrules.logs.room import REQUEST
from streamrules.serving import messages
from streamrules.serving.engine import Engine
from streamrules.serving.messages import Message
from streamrules.serving.stdin import MAX_LINE, LineReader

_OF_A_RECORD = ("version", "score", "lines", "warnings")
_LONGEST_UNSAVED = 60.0
"""Seconds: a line that comes this long after the last checkpoint brings another."""


def serve(engine: Engine, every: int, reader: LineReader) -> None:
    """Answer each line on standard output, and save the session every so many."""
    files, session = engine.files, engine.session
    assert files is not None and session is not None
    n_lines = files.saved.get("lines", 0)
    session.on_expiry = _warn_of_expiry

    def checkpoint(save: Callable[..., None] = engine.end_journal) -> float:
        save(lines=n_lines)  # After a crash, the caller sends the lines again.
        print(f"checkpoint: {files.path} covers {n_lines} input lines", file=sys.stderr, flush=True)
        return time.monotonic()

    saved_at = checkpoint()
    try:
        while line := reader.next_line():
            n_lines += 1
            # The line takes full effect first, so that a closed pipe cannot leave it half done.
            for reply in list(_replies(engine, line, n_lines)):
                sys.stdout.write(json.dumps(reply) + "\n")
                sys.stdout.flush()
            if n_lines % every == 0 or time.monotonic() - saved_at > _LONGEST_UNSAVED:
                saved_at = checkpoint()
    except OSError:  # The pipe or the terminal has gone.
        checkpoint(engine.close)
        raise
    checkpoint(engine.close)


def _replies(engine: Engine, line: bytes, number: int) -> Iterator[dict[str, Any]]:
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
        if "x" not in messages.checked(message):
            if engine.learn([message])["repeated"]:
                raise InputError("no row with this id is waiting: it has had this label")
        elif message.get("y") is None:
            yield _ask(engine, message)
        else:
            yield {**_brief(engine.ask([{"x": message["x"]}])[0]), "id": key}
            engine.learn([message])
    except InputError as error:
        yield {"id": key, "line": number, "error": str(error)}


def _ask(engine: Engine, message: Message) -> dict[str, Any]:
    assert engine.session is not None
    waiting = engine.session.waiting.find(str(message.get("id")))
    if "id" not in message or (waiting and waiting.origin == REQUEST):
        raise InputError("a row needs an id that no waiting row has")
    return _brief(engine.ask([message])[0])


def _brief(reply: dict[str, Any]) -> dict[str, Any]:
    """Leave out what only a record of the decision needs."""
    return {name: own for name, own in reply.items() if name not in _OF_A_RECORD}


def _warn_of_expiry(key: str | None) -> None:
    print(f"warning: id {meaning(key)!r} expired without a label", file=sys.stderr)


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None
