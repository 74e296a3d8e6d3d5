"""The JSON Lines front of the engine, which `streamrules live` runs."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator

from streamrules.data.meaning import meaning
from streamrules.errors import InputError
from streamrules.logs.room import REQUEST
from streamrules.serving import messages
from streamrules.serving.answering import Answer
from streamrules.serving.engine import Engine
from streamrules.serving.learning.session import Session
from streamrules.serving.messages import Message
from streamrules.serving.refusals import id_in

LONGEST_LINE = 1_000_000
_ONLY_FOR_RECORDS = ("version", "score", "lines", "warnings")
_LONGEST_UNSAVED = 60.0
"""Seconds: a line that comes this long after the last checkpoint brings another."""


def serve(engine: Engine, every: int, lines: Iterable[bytes]) -> None:
    """Answer each line on standard output, and save the model after `every` so many."""
    assert engine.files is not None and engine.session is not None
    n_lines, path = engine.files.saved.get("lines", 0), engine.path
    engine.session.on_expiry = _warn_of_expiry

    def checkpoint(save: Callable[..., None] = engine.end_journal) -> float:
        save(lines=n_lines)  # After a crash, the caller sends the later lines again.
        print(f"checkpoint: {path} covers {n_lines} input lines", file=sys.stderr, flush=True)
        return time.monotonic()

    saved_at = checkpoint()
    try:
        for line in lines:
            n_lines += 1
            # The line takes full effect first, so that a closed pipe cannot leave it half done.
            for reply in list(_replies(engine, engine.session, line, n_lines)):
                sys.stdout.write(json.dumps(reply) + "\n")
                sys.stdout.flush()
            if n_lines % every == 0 or time.monotonic() - saved_at > _LONGEST_UNSAVED:
                saved_at = checkpoint()
    except OSError:  # The pipe or the terminal has gone.
        checkpoint(engine.close)
        raise
    checkpoint(engine.close)


def _replies(engine: Engine, session: Session, line: bytes, number: int) -> Iterator[object]:
    """Yield the replies to one line. A faulty line gets an error, and changes nothing else."""
    row_id = None
    try:
        if len(line) > LONGEST_LINE:
            raise InputError(f"the line is longer than {LONGEST_LINE:,} bytes")
        if not line.strip():
            return
        try:
            parsed = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not JSON: {error}") from None
        row_id = id_in(parsed)
        [message] = messages.checked([parsed], Message)
        if "x" not in message:
            if engine.learn([message])["repeated"]:
                raise InputError("no row with this id is waiting: it has had this label")
        elif message.get("y") is None:
            waiting = session.waiting.find(str(row_id))
            if row_id is None or (waiting and waiting.origin == REQUEST):
                raise InputError("a row needs an id that no waiting row has")
            yield _brief(engine.ask([message])[0])
        else:
            yield _brief(engine.ask([{"x": message["x"]}])[0]) | {"id": row_id}
            engine.learn([message])
    except InputError as error:
        yield {"id": row_id, "line": number, "error": str(error)}


def _brief(answer: Answer) -> dict[str, object]:
    return {key: value for key, value in answer.items() if key not in _ONLY_FOR_RECORDS}


def _warn_of_expiry(row_id: str | None) -> None:
    print(f"warning: id {meaning(row_id)!r} expired without a label", file=sys.stderr)
