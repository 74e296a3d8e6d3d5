"""The rows of a log that wait for their labels, which may come in any order."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules.core.block import Block
from streamrules.jit.arrays import Ints

_SMALL_PART = 2048


@dataclass
class _Part:
    """A block, and for each of its rows that still waits: its place there, and when it is due."""

    block: Block
    places: Ints
    due_times: NDArray[Any]
    due_rows: Ints  # the fewest rows that must have been predicted

    def select(self, chosen: Any) -> "_Part":
        return _Part(self.block, self.places[chosen], self.due_times[chosen], self.due_rows[chosen])


def _merged(parts: list[_Part]) -> _Part:
    block = Block.join([part.block.take(part.places) for part in parts])
    due_times = np.concatenate([part.due_times for part in parts])
    due_rows = np.concatenate([part.due_rows for part in parts])
    return _Part(block, np.arange(len(block)), due_times, due_rows)


class WaitingRows:
    """Holds at most twice the rows that wait, and copies each only a few times."""

    def __init__(self) -> None:
        self._parts: list[_Part] = []

    def __len__(self) -> int:
        return sum(len(part.places) for part in self._parts)

    def add(self, block: Block, due_times: NDArray[Any], due_rows: Ints) -> None:
        places = np.flatnonzero(block.labels.codes >= 0)
        self._parts.append(_Part(block, places, due_times[places], due_rows[places]))

    def release(self, times: NDArray[Any], first_row: int) -> tuple[Block, Ints]:
        """Take out the rows that are due before one of those asked at `times`.

        Return them in order, with how many of those rows are predicted before each.
        """
        last_row = first_row + len(times) - 1
        ready = [(p.due_times <= times[-1]) & (p.due_rows <= last_row) for p in self._parts]
        pairs = list(zip(self._parts, ready, strict=True))
        found = _merged(
            [p.select(flags) for p, flags in pairs if flags.any()] or [pairs[0][0].select([])]
        )
        self._keep([part.select(~flags) for part, flags in pairs if not flags.all()])
        due = np.maximum(times.searchsorted(found.due_times), found.due_rows - first_row)
        order = np.lexsort((found.due_rows, found.due_times, due))
        return found.block[order], due[order]

    def remaining(self) -> list[Block]:
        """Return the rows that still wait, in the order in which they would fall due."""
        if not self._parts:
            return []
        found = _merged(self._parts)
        return [found.block[np.lexsort((found.due_rows, found.due_times))]]

    def _keep(self, parts: list[_Part]) -> None:
        small = [part for part in parts if len(part.places) < _SMALL_PART]
        large = [part for part in parts if len(part.places) >= _SMALL_PART]
        self._parts = [_merged([p]) if 2 * len(p.places) < len(p.block) else p for p in large]
        self._parts += [_merged(small)] if small else []
