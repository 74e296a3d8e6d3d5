"""A queue of the latest rows, which serves as a sliding window or a delay."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, Self, TypeVar

from streamrules.pickling import picklable


class _Sliceable(Protocol):
    """Consecutive rows, such as a block or an array."""

    def __len__(self) -> int: ...
    def __getitem__(self, rows: Any, /) -> Self: ...


_Rows = TypeVar("_Rows", bound=_Sliceable)


@picklable
class Backlog(Generic[_Rows]):
    """A queue that takes rows in parts, and releases each row once `size` more have followed it."""

    def __init__(self, size: int, join: Callable[[Sequence[_Rows]], _Rows]) -> None:
        self._size = size
        self._join = join
        self._parts: deque[_Rows] = deque()
        self._held = 0

    def push(self, part: _Rows) -> _Rows:
        """Add rows, and return those that are now due."""
        if self._size == self._held == 0:
            return part
        released = self.add(part)
        return self._join(released) if released else part[:0]

    def add(self, part: _Rows) -> list[_Rows]:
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

    def put_back(self, part: _Rows) -> None:
        """Add rows that are older than all the others, and release none."""
        self._parts.appendleft(part)
        self._held += len(part)

    def copy(self) -> "Backlog[_Rows]":
        """Return a queue of the same parts, which are shared and not copied."""
        copied = Backlog(self._size, self._join)
        vars(copied).update(_parts=self._parts.copy(), _held=self._held)
        return copied

    def held(self) -> list[_Rows]:
        """Return the rows that are still held back, oldest first."""
        return list(self._parts)
