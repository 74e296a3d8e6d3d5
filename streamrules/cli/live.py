"""`streamrules live`."""

import contextlib
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

import typer

from streamrules import arguments
from streamrules.cli import options
from streamrules.files import sole_writer


def live(
    model: Annotated[Path, typer.Argument(help="The model file, created if it is not there.")],
    learner: options.ServedLearner = None,
    task: options.Task = None,
    costs: options.Costs = None,
    delay: options.ServedDelay = None,
    otherwise: options.Otherwise = None,
    checkpoint_every: Annotated[int, typer.Option(metavar="N", help="Lines.")] = 10_000,
    max_waiting: options.MaxWaiting = 100_000,
) -> None:
    """Answer JSON Lines on standard input, and learn as their labels arrive."""
    arguments.whole("--checkpoint-every", checkpoint_every, 1)
    arguments.whole("--max-waiting", max_waiting, 1)
    options.check_outputs(model, inputs=(costs,))
    with sole_writer(model), _StandardInput().until_a_signal() as stdin:
        from streamrules.cli import models
        from streamrules.serving import jsonlines
        from streamrules.serving.engine import ServiceOptions
        from streamrules.serving.starting import open_engine

        timing = models.timing(delay, otherwise)
        settings = ServiceOptions(max_waiting, timing, reused_ids=True, monitored=False)
        engine = open_engine(model, models.open_or_start(model, learner, task, costs), settings)
        jsonlines.serve(engine, checkpoint_every, stdin.lines(jsonlines.LONGEST_LINE))


class _StandardInput:
    """Lines that end when a signal asks to stop, but never in the middle of a line's work."""

    def __init__(self) -> None:
        self._stopping = self._reading = False

    @contextlib.contextmanager
    def until_a_signal(self) -> Iterator[Self]:
        """Take over the signals that would stop the process."""
        numbers = [signal.SIGINT, signal.SIGTERM]
        # `nohup` asks for hang-ups to be ignored.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            numbers.append(signal.SIGHUP)
        with contextlib.ExitStack() as stack:
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, self._stop))
            yield self

    def lines(self, longest: int) -> Iterator[bytes]:
        """Yield each line. One that is too long is cut just beyond `longest` bytes."""
        with contextlib.suppress(EOFError):
            while line := self._next_line(longest):
                yield line

    def _next_line(self, longest: int) -> bytes:
        self._reading = True
        line = rest = b"" if self._stopping else sys.stdin.buffer.readline(longest + 1)
        while len(rest) > longest and not rest.endswith(b"\n"):
            rest = sys.stdin.buffer.readline(longest + 1)
        self._reading = False
        return line

    def _stop(self, *_: object) -> None:
        self._stopping = True
        if self._reading:
            self._reading = False
            raise EOFError
