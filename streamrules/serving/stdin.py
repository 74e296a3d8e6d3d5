"""Reading lines from standard input until it ends or a signal asks to stop."""

from __future__ import annotations

import contextlib
import signal
import sys
from collections.abc import Iterator
from typing import Any

MAX_LINE = 1_000_000
_STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class _Interrupted(Exception):
    pass


class LineReader:
    """Ends the input on a signal, but never in the middle of a line's work."""

    def __init__(self) -> None:
        self._stopping = self._reading = False

    @contextlib.contextmanager
    def caught(self) -> Iterator[LineReader]:
        # `nohup` asks for hang-ups to be ignored.
        heeded = [
            s for s in _STOP_SIGNALS if (s.name, signal.getsignal(s)) != ("SIGHUP", signal.SIG_IGN)
        ]
        previous = {number: signal.signal(number, self._stop) for number in heeded}
        try:
            yield self
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _stop(self, *_: Any) -> None:
        self._stopping = True
        if self._reading:
            self._reading = False
            raise _Interrupted

    def next_line(self) -> bytes:
        """Return the next line, cut short if it is too long, or nothing at the end."""
        try:
            self._reading = True
            line = rest = b"" if self._stopping else sys.stdin.buffer.readline(MAX_LINE + 1)
            while len(rest) > MAX_LINE and not rest.endswith(b"\n"):
                rest = sys.stdin.buffer.readline(MAX_LINE + 1)
            self._reading = False
        except _Interrupted:
            return b""
        return line
