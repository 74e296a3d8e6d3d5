"""`streamrules live`."""

from __future__ import annotations

import contextlib
import json
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamrules.cli import options
from streamrules.core import arguments, plugins
from streamrules.core.errors import InputError

if TYPE_CHECKING:
    from streamrules.cli.desk import Desk

_LONGEST_UNSAVED = 60.0
"""Seconds: a line that comes this long after the last checkpoint brings another."""


def live(
    model: Annotated[Path, typer.Argument(help="The model file, created if it is not there.")],
    learner: Annotated[
        str | None, typer.Option(metavar="SPEC", help="For a new file; by default scorecard.")
    ] = None,
    costs: options.Costs = None,
    checkpoint_every: Annotated[int, typer.Option(metavar="N", help="Lines.")] = 10_000,
    max_waiting: Annotated[
        int, typer.Option(metavar="N", help="The most rows that may await a label.")
    ] = 100_000,
) -> None:
    """Answer JSON Lines on standard input, and learn as their labels arrive."""
    import filelock

    arguments.whole("--checkpoint-every", checkpoint_every, 1)
    arguments.whole("--max-waiting", max_waiting, 1)
    options.check_outputs(model, inputs=(costs,))
    try:
        with (
            filelock.FileLock(f"{model.resolve()}.lock", timeout=0),
            _Signals().caught() as signals,
        ):
            _serve(_open_desk(model, learner, costs, max_waiting), model, checkpoint_every, signals)
    except filelock.Timeout:
        raise InputError(f"{model} is in use by another live process") from None


def _open_desk(path: Path, spec: str | None, costs: Path | None, max_waiting: int) -> Desk:
    from streamrules.cli import models
    from streamrules.cli.desk import Desk

    fresh = plugins.build("learner", plugins.Spec.parse(spec or options.DEFAULT_LEARNER))
    if not path.exists():
        models.check_rule_learner(fresh, spec)
        return Desk(models.with_costs(fresh, costs), max_waiting, {})
    model, extra = models.open_model(path, costs)
    held = models.bare(model)
    if spec and (type(held), held._get_params()) != (type(fresh), fresh._get_params()):
        raise InputError(f"{path} holds another learner than {spec}; leave out --learner to resume")
    return Desk(model, max_waiting, extra.get("live", {}))


def _serve(desk: Desk, path: Path, every: int, signals: _Signals) -> None:
    from streamrules.core import modelfile

    def checkpoint() -> float:
        modelfile.write(path, desk.model, {"live": desk.to_saved()})
        print(f"checkpoint: {path} covers {desk.lines} input lines", file=sys.stderr, flush=True)
        return time.monotonic()

    saved_at = checkpoint()
    try:
        while line := signals.next_line():
            # The line takes full effect first, so that a closed pipe cannot leave it half done.
            for reply in list(desk.handle(line)):
                sys.stdout.write(json.dumps(reply) + "\n")
                sys.stdout.flush()
            if desk.lines % every == 0 or time.monotonic() - saved_at > _LONGEST_UNSAVED:
                saved_at = checkpoint()
    except BrokenPipeError:
        checkpoint()
        raise
    checkpoint()


class _Interrupted(Exception):
    pass


class _Signals:
    """Ends the input on SIGINT or SIGTERM, but never in the middle of a line's work."""

    def __init__(self) -> None:
        self._stopping = self._reading = False

    @contextlib.contextmanager
    def caught(self) -> Iterator[_Signals]:
        previous = {n: signal.signal(n, self._stop) for n in (signal.SIGINT, signal.SIGTERM)}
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
        from streamrules.cli.desk import MAX_LINE

        try:
            self._reading = True
            line = rest = b"" if self._stopping else sys.stdin.buffer.readline(MAX_LINE + 1)
            while len(rest) > MAX_LINE and not rest.endswith(b"\n"):
                rest = sys.stdin.buffer.readline(MAX_LINE + 1)
            self._reading = False
        except _Interrupted:
            return b""
        return line
