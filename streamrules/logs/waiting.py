"""Blocks of rows whose labels fall due in any order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules.data.block import Block
from streamrules.jit.arrays import Ints

_SMALL_PART = 2048


@dataclass
class _Part:
    """A block, and for each of its rows that still waits: its place there, and when it is due."""

    block: Block
    places: Ints
    due_times: NDArray[Any]
    numbers: Ints

    def select(self, chosen: Any) -> "_Part":
        return _Part(self.block, self.places[chosen], self.due_times[chosen], self.numbers[chosen])


def _merged(parts: list[_Part]) -> _Part:
    block = Block.join([part.block.take(part.places) for part in parts])
    due_times = np.concatenate([part.due_times for part in parts])
    numbers = np.concatenate([part.numbers for part in parts])
    return _Part(block, np.arange(len(block)), due_times, numbers)


class DueQueue:
    """Holds at most twice the rows that wait, and copies each only a few times."""

    def __init__(self) -> None:
        self._parts: list[_Part] = []

    def add(self, block: Block, due_times: NDArray[Any], numbers: Ints) -> None:
        places = np.flatnonzero(block.labels.codes >= 0)
        self._parts.append(_Part(block, places, due_times[places], numbers[places]))

    def release(self, times: NDArray[Any], first: int) -> tuple[Block, Ints, Ints]:
        """Take out the rows that are due before one of those asked at `times`.

        Rows numbered below `first` may be learned before the first of those, and each further one
        lets one more through. Return them in order, with their numbers and with how many of the
        asked rows are predicted before each.
        """
        last = first + len(times) - 1
        ready = [(p.due_times <= times[-1]) & (p.numbers < last) for p in self._parts]
        pairs = list(zip(self._parts, ready, strict=True))
        found = _merged(
            [p.select(flags) for p, flags in pairs if flags.any()] or [pairs[-1][0].select([])]
        )
        self._keep([part.select(~flags) for part, flags in pairs if not flags.all()])
        due = np.maximum(times.searchsorted(found.due_times), found.numbers + 1 - first)
        order = np.lexsort((found.numbers, found.due_times, due))
        return found.block[order], found.numbers[order], due[order]

    def remaining(self) -> Iterator[tuple[Block, Ints, NDArray[Any]]]:
        """Yield the rows that still wait, with their numbers and due times, earliest first."""
        if self._parts:
            found = _merged(self._parts)
            order = np.lexsort((found.numbers, found.due_times))
            yield found.block[order], found.numbers[order], found.due_times[order]

    def _keep(self, parts: list[_Part]) -> None:
        small = [part for part in parts if len(part.places) < _SMALL_PART]
        large = [part for part in parts if len(part.places) >= _SMALL_PART]
        self._parts = [_merged([p]) if 2 * len(p.places) < len(p.block) else p for p in large]
        self._parts += [_merged(small)] if small else []
