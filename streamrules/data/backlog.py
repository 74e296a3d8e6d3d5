"""A queue of the latest rows, which serves as a sliding window or a delay."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, Self, TypeVar

from streamrules.pickling import picklable


class _Sliceable(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, rows: Any, /) -> Self: ...


Part = TypeVar("Part", bound=_Sliceable)


@picklable
class Backlog(Generic[Part]):
    """Takes rows in parts of any size, and releases each once `size` more have followed it."""

    def __init__(self, size: int, join: Callable[[Sequence[Part]], Part]) -> None:
        self._size = size
        self._join = join
        self._parts: deque[Part] = deque()
        self._held = 0

    def push(self, part: Part) -> Part:
        """Add rows, and return those that are now due."""
        if self._size == self._held == 0:
            return part
        released = self.add(part)
        return self._join(released) if released else part[:0]

    def add(self, part: Part) -> list[Part]:
        """Add rows, and return those that are now due without joining them."""
        self._parts.append(part)
        self._held += len(part)
        released = []
        while (excess := self._held - self._size) > 0:
            oldest = self._parts.popleft()
            if len(oldest) > excess:
                self._parts.appendleft(oldest[excess:])
                oldest = oldest[:excess]
            released.append(oldest)
            self._held -= len(oldest)
        return released

    def put_back(self, part: Part) -> None:
        """Add rows that are older than all the others, and release none."""
        self._parts.appendleft(part)
        self._held += len(part)

    def copy(self) -> "Backlog[Part]":
        twin = Backlog(self._size, self._join)
        twin._parts, twin._held = self._parts.copy(), self._held
        return twin

    def held(self) -> list[Part]:
        """Return the rows that are still held back, oldest first."""
        return list(self._parts)
