"""A progress bar on standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(shown: bool, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. Nothing is drawn unless there is a terminal."""
    if not (shown and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield lambda _: None
        return
    from rich import console, progress

    terminal = console.Console(stderr=True)
    with progress.Progress(
        progress.BarColumn(),
        progress.TextColumn(f"{{task.completed:,.0f}} {unit}"),
        progress.TimeElapsedColumn(),
        console=terminal,
        transient=True,
        redirect_stdout=False,
        disable=not (terminal.is_terminal or terminal.is_jupyter),
    ) as bar:
        task = bar.add_task(unit, total=total)
        yield lambda steps: bar.advance(task, steps)
