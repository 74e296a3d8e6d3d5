"""`streamrules live`."""

from pathlib import Path
from typing import Annotated

import typer

from streamrules import arguments
from streamrules.cli import options
from streamrules.files import sole_writer


def live(
    model: Annotated[Path, typer.Argument(help="The model file, created if it is not there.")],
    learner: options.ServedLearner = None,
    task: options.Task = None,
    costs: options.Costs = None,
    checkpoint_every: Annotated[int, typer.Option(metavar="N", help="Lines.")] = 10_000,
    max_waiting: options.MaxWaiting = 100_000,
) -> None:
    """Answer JSON Lines on standard input, and learn as their labels arrive."""
    from streamrules.serving.stdin import LineReader

    arguments.whole("--checkpoint-every", checkpoint_every, 1)
    arguments.whole("--max-waiting", max_waiting, 1)
    options.check_outputs(model, inputs=(costs,))
    with sole_writer(model), LineReader().caught() as reader:
        from streamrules.cli import models
        from streamrules.serving import jsonlines, session, store

        opened, saved = models.open_or_start(model, learner, task, costs)
        kept = store.Store(model, opened, saved, session.Policy(max_waiting))
        jsonlines.serve(kept, checkpoint_every, reader)
