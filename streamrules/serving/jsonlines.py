"""The JSON Lines front of the engine, which `streamrules live` runs."""

import codecs
import json
import sys
import time
from collections.abc import Iterable, Iterator

from pydantic_core import from_json

from streamrules.data.meaning import meaning
from streamrules.errors import InputError
from streamrules.serving import messages
from streamrules.serving.answering import Answer
from streamrules.serving.engine import Engine
from streamrules.serving.messages import Message
from streamrules.serving.refusals import id_in

LONGEST_LINE = 1_000_000
_ONLY_FOR_RECORDS = ("version", "score", "lines", "warnings")
_LONGEST_UNSAVED = 60.0
"""Seconds: a line that comes this long after the last checkpoint brings another."""


def serve(engine: Engine, every: int, lines: Iterable[bytes]) -> None:
    """Answer each line on standard output, and save the model after `every` so many."""
    state, engine.on_expiry = engine.store.state, _warn_of_expiry

    def report() -> float:  # After a crash, the caller sends the later lines again.
        covered = f"checkpoint: {engine.path} covers {state.lines} input lines"
        print(covered, file=sys.stderr, flush=True)
        return time.monotonic()

    saved_at = report()
    for line in lines:
        state.lines += 1
        # The line takes full effect first, so that a closed pipe cannot leave it half done.
        replies = [json.dumps(reply) + "\n" for reply in _replies(engine, line, state.lines)]
        try:
            if replies:
                print("".join(replies), end="", flush=True)
        except OSError:  # The pipe or the terminal has gone.
            engine.close()
            report()
            raise
        if state.lines % every == 0 or time.monotonic() - saved_at > _LONGEST_UNSAVED:
            engine.checkpoint()
            saved_at = report()
    engine.close()
    report()


def _replies(engine: Engine, line: bytes, number: int) -> Iterator[object]:
    """Yield the replies to one line. A faulty line gets an error, and changes nothing else."""
    row_id = None
    try:
        if len(line) > LONGEST_LINE:
            raise InputError(f"the line is longer than {LONGEST_LINE:,} bytes")
        if not line.strip():
            return
        try:
            parsed = from_json(line.removeprefix(codecs.BOM_UTF8))
        except ValueError as error:
            raise InputError(f"not JSON: {error}") from None
        row_id = id_in(parsed)
        [message] = messages.checked([parsed], Message)
        if "x" not in message:
            if engine.do("learn", [message])["repeated"]:
                raise InputError("no row with this id is waiting: it has had this label")
        elif message.get("y") is None:
            if row_id is None:
                raise InputError("a row needs an id that no waiting row has")
            yield _brief(engine.do("ask", [message])[0])
        else:
            yield _brief(engine.do("ask", [{"x": message["x"]}])[0]) | {"id": row_id}
            engine.do("learn", [message])
    except InputError as error:
        yield {"id": row_id, "line": number, "error": str(error)}


def _brief(answer: Answer) -> dict[str, object]:
    return {key: value for key, value in answer.items() if key not in _ONLY_FOR_RECORDS}


def _warn_of_expiry(row_id: str | None) -> None:
    print(f"warning: id {meaning(row_id)!r} expired without a label", file=sys.stderr)
