"""What an evaluation was made on, in words, for its report."""

import inspect
import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

from streamrules.logs.schedule import Schedule
from streamrules.pickling import picklable
from streamrules.readers.read import TableStream
from streamrules.streams.stream import Stream

_LONGEST = 300


@picklable
class Setting(NamedTuple):
    learner: str = ""
    stream: Mapping[str, str] = {}


def describe_learner(learner: Any) -> str:
    """Name a learner with the arguments that differ from its defaults."""
    parameters = inspect.signature(type(learner)).parameters.values()
    given = [(own, getattr(learner, own.name, own.default)) for own in parameters]
    changed = [f"{own.name}={value!s}" for own, value in given if repr(value) != repr(own.default)]
    return f"{type(learner).__name__}({', '.join(changed)})"


def describe_stream(stream: Any, schedule: Schedule, options: Mapping[str, Any]) -> dict[str, str]:
    """Describe a stream that has just been read, and those `options` that are set."""
    words = {
        "Data": textwrap.shorten(repr(stream), _LONGEST)
        if isinstance(stream, Stream)
        else type(stream).__name__
    }
    words |= stream.facts() if isinstance(stream, TableStream) else {}
    stated = ", ".join(
        f"{name} {value}" for name, value in options.items() if value or value is False
    )
    late = schedule.has_label_times or schedule.delay
    labels = "Each was learned when it was due" if late else "Each was learned right after its row"
    return words | {"Labels": labels + f" ({stated})" * bool(stated)}


of_learner, of_stream = describe_learner, describe_stream
