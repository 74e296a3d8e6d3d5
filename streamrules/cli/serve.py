"""`streamrules serve`."""

import contextlib
import os
import signal
import socket
from pathlib import Path
from typing import Annotated

import typer

from streamrules import arguments
from streamrules.cli import options
from streamrules.core.extras import require
from streamrules.errors import InputError
from streamrules.files import sole_writer

TOKEN = "STREAMRULES_TOKEN"


def serve(
    context: typer.Context,
    model: Annotated[
        Path, typer.Argument(help="A model file, created if it is not there, or a card.")
    ],
    learner: options.ServedLearner = None,
    task: options.Task = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help=f"Any but loopback needs {TOKEN}.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name that clients use. Repeatable.")
    ] = None,
    costs: options.Costs = None,
    delay: options.ServedDelay = None,
    otherwise: options.Otherwise = None,
    new_classes: Annotated[
        bool, typer.Option(help="Whether a label may be a class that the model has not seen.")
    ] = True,
    checkpoint_every: Annotated[
        int, typer.Option(metavar="N", help="Requests that change something.")
    ] = 100_000,
    max_waiting: options.MaxWaiting = 100_000,
) -> None:
    """Answer and learn over HTTP, and watch the model."""
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        require(module, "serve")
    from streamrules.cli import models
    from streamrules.serving.engine import Engine, Policy
    from streamrules.serving.http import app, guard, server
    from streamrules.serving.http.service import Service
    from streamrules.serving.watching.monitor import log

    token = os.environ.get(TOKEN) or None
    if not token and not guard.is_loopback(host):
        raise InputError(
            f"{host} can be reached from other machines; set {TOKEN} to a secret first"
        )
    arguments.whole("--checkpoint-every", checkpoint_every, 1)
    arguments.whole("--max-waiting", max_waiting, 1)
    policy = Policy(max_waiting, models.timing(delay, otherwise), new_classes)
    listener = context.with_resource(
        server.listen(host, arguments.whole("--port", port, 0, 65_535))
    )
    server.start_logging()
    if model.exists() and models.is_card(model):
        if learner or delay or task or otherwise:
            raise InputError(
                f"{model} is a card, which only answers; leave out the options for learning"
            )
        engine = Engine(models.open_card(model, costs), policy)
    else:
        options.check_outputs(model, inputs=(costs,))
        context.with_resource(sole_writer(model))
        if not model.exists() and model.suffix.lower() == ".json":
            raise InputError(f"there is no card {model}")
        engine = models.open_engine(model, learner, task, costs, policy)
        if not new_classes and len(engine.answers.classes) < 2:
            raise InputError("--no-new-classes needs a model that has learned two classes or more")
        if not model.exists():
            log.info("there is no %s, so a new model is started", model)
    if recipe := engine.answers.recipe:
        log.info("rows are read by %s", recipe)
    service = Service(model.name, engine, checkpoint_every)
    names = [host, socket.gethostname(), *(allow_host or ())]
    # uvicorn stops gracefully, and then raises the signal again.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        server.run(app.create(service, token, names), listener)
