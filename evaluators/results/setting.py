"""What an evaluation was made on, in words, for its report."""

import inspect
import textwrap
from collections.abc import Mapping
from typing import NamedTuple

from streamrules.logs.schedule import Schedule
from streamrules.pickling import picklable
from streamrules.readers.read import TableStream
from streamrules.streams.stream import Stream

_LONGEST = 300


@picklable
class Setting(NamedTuple):
    """A learner with its arguments, and facts about its stream by heading."""

    learner: str = ""
    stream: Mapping[str, str] = {}


def describe_learner(learner: object) -> str:
    """Name a learner with the arguments that differ from its defaults."""
    changed = []
    for name, parameter in inspect.signature(type(learner)).parameters.items():
        argument = getattr(learner, name, parameter.default)
        if repr(argument) != repr(parameter.default):
            changed.append(f"{name}={argument!s}")
    return f"{type(learner).__name__}({', '.join(changed)})"


def describe_stream(
    stream: object, schedule: Schedule, options: Mapping[str, object]
) -> dict[str, str]:
    """Describe a stream that has just been read, and those `options` that are set."""
    facts = {"Data": type(stream).__name__}
    if isinstance(stream, Stream):
        facts["Data"] = textwrap.shorten(repr(stream), _LONGEST)
    if isinstance(stream, TableStream):
        facts |= stream.facts()
    is_late = schedule.has_label_times or schedule.timing.delay
    facts["Labels"] = f"Each was learned {'when it was due' if is_late else 'right after its row'}"
    if stated := [f"{name} {value}" for name, value in options.items() if value or value is False]:
        facts["Labels"] += f" ({', '.join(stated)})"
    return facts
