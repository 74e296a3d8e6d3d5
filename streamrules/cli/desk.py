"""The protocol of `streamrules live`: questions are answered, and wait for their labels."""

import json
import sys
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from streamrules.cli.models import bare
from streamrules.core.errors import InputError, unknown

MAX_LINE = 1_000_000
_KEYS = ("id", "x", "y", "w")


class Desk:
    """A model, the rows that await a label, and the number of input lines that led to both."""

    def __init__(self, model: Any, max_waiting: int, saved: dict[str, Any]) -> None:
        self.model = model
        self.lines: int = saved.get("lines", 0)
        self._max_waiting = max_waiting
        self._waiting: OrderedDict[Any, Any] = OrderedDict(saved.get("waiting", ()))

    def to_saved(self) -> dict[str, Any]:
        return {"lines": self.lines, "waiting": list(self._waiting.items())}

    def handle(self, line: bytes) -> Iterator[dict[str, Any]]:
        """Yield the replies to one line. A faulty line gets an error, and changes nothing else."""
        self.lines += 1
        key = None
        try:
            if len(line) > MAX_LINE:
                raise InputError(f"the line is longer than {MAX_LINE:,} bytes")
            if line.strip():
                message = _parsed(line)
                key = message.get("id")
                yield from self._act(key, message)
        except InputError as error:
            yield {"id": key, "line": self.lines, "error": str(error)}

    def _act(self, key: Any, message: dict[str, Any]) -> Iterator[dict[str, Any]]:
        label, weight = message.get("y"), message.get("w", 1.0)
        if "x" not in message:
            if key not in self._waiting:
                raise InputError("no row with this id is waiting: unknown, labelled or expired")
            self.model.learn_one(self._waiting[key], label, weight)
            del self._waiting[key]
            return
        x, learner = message["x"], bare(self.model)
        if key in self._waiting or (key is None and label is None):
            raise InputError("a row needs an id that no waiting row has")
        learner._schema.new_features(x)  # Refuses now what could not be learned later.
        yield {
            "id": key,
            "prediction": self.model.predict_one(x),
            "probabilities": learner.predict_proba_one(x),
            "rules": learner.reasons_one(x),
        }
        if label is not None:
            self.model.learn_one(x, label, weight)
            return
        self._waiting[key] = x
        while len(self._waiting) > self._max_waiting:
            expired, _ = self._waiting.popitem(last=False)
            print(f"warning: id {expired!r} expired without a label", file=sys.stderr)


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
