"""The option `otherwise`: the label of a row whose own has not come within the delay."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np

from streamrules.data.block import Categorical
from streamrules.data.labels import as_label
from streamrules.data.meaning import plain
from streamrules.data.values import Label
from streamrules.data.vocabulary import Vocabulary
from streamrules.errors import InputError, listing, option, warn
from streamrules.jit.arrays import Ints
from streamrules.logs.handover import Numbered


class Deadline:
    """Labels each row as it stands when its delay ends.

    If the stream ends first, the row is `pending`, and has no label. To know which rows those are,
    each chunk is held back until the stream has gone past its last row's deadline.
    """

    def __init__(
        self, delay: int | timedelta, otherwise: Label, numeric: bool, classes: Iterable[Label] = ()
    ) -> None:
        self.pending: list[Numbered] = []  # As the stream gave them.
        self._delay, self._otherwise = delay, plain(otherwise, "otherwise")
        self._seen, self._warned, self._numeric = Vocabulary(classes), False, numeric

    def apply(self, chunks: Iterable[Numbered], first: int = 0) -> Iterator[Numbered]:
        """Rows that are numbered below `first` are from an earlier file, and move no clock."""
        held: deque[tuple[Any, Ints, Any]] = deque()
        now = -np.inf
        for rows, numbers in chunks:
            if not self._numeric:  # Numbers are no classes for `otherwise` to be matched to.
                for label in rows.labels.values:
                    self._seen.add(label)
            if isinstance(self._delay, timedelta):
                moments = rows.events.times
                deadlines = rows.events.scale.later(moments, self._delay)
            else:
                moments, deadlines = numbers, numbers + self._delay
            now = moments[-1] if numbers[0] >= first else now
            held.append((rows, numbers, deadlines))
            while held and held[0][2].max() <= now:
                yield self._labelled(*held.popleft(), now)
        for each in held:
            yield self._labelled(*each, now)

    def _check_spelling(self, label: Label) -> None:
        if label not in self._seen and len(self._seen) > 1 and not self._warned:
            self._warned = True
            warn(
                f"{option('otherwise', label)} adds a class to {listing(self._seen)}; if it is "
                "meant to be one of those, spell it as the data does"
            )

    def _labelled(self, rows: Any, numbers: Ints, deadlines: Any, now: float) -> Numbered:
        if len(pending := np.flatnonzero(deadlines > now)):
            self.pending.append((rows[pending], numbers[pending]))
        values = Vocabulary(rows.labels.values)
        if self._seen:
            self._otherwise = as_label(self._otherwise, self._seen)
        default = values.add(as_label(self._otherwise, self._seen))
        self._check_spelling(values.by_code[default])
        came = rows.labels.codes >= 0
        if rows.events and rows.events.label_times is not None:
            if not (isinstance(self._delay, timedelta) and self._delay):
                raise InputError(
                    f"{option('otherwise')} needs to know how long to wait for a label; give a "
                    f"duration, such as {option('delay', '30d')}"
                )
            refuse_untimed_labels(rows, came & (rows.labels.codes != default))
            came &= rows.events.label_times <= deadlines
            rows = replace(rows, events=replace(rows.events, label_times=None))
        codes = np.where(came, rows.labels.codes, default)
        codes[pending] = -1
        return rows.relabelled(Categorical(codes, tuple(values))), numbers


def refuse_untimed_labels(rows: Any, labelled: Any) -> None:
    if (untimed := labelled & (rows.events.label_times == rows.events.scale.never)).any():
        row = int(untimed.argmax())
        (label,) = rows.labels[row : row + 1].tolist()
        raise InputError(
            f"{rows.events.place(row)} has the label {label!r} but no label time; fill that in or "
            f"empty the label, or if no news means {label!r}, say {option('otherwise', label)} "
            f"with a {option('delay')}"
        )
