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
    delay: options.ServedDelay = None,
    otherwise: options.Otherwise = None,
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
        from streamrules.serving import jsonlines
        from streamrules.serving.engine import Engine, Policy
        from streamrules.serving.learning.files import ModelFiles

        timing = models.timing(delay, otherwise)
        policy = Policy(max_waiting, timing, reused_ids=True, monitored=False)
        engine = Engine(
            ModelFiles(model, *models.open_or_start(model, learner, task, costs)), policy
        )
        jsonlines.serve(engine, checkpoint_every, reader)
