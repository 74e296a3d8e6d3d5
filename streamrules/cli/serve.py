"""`streamrules serve`."""

import contextlib
import os
import signal
import socket
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamrules import arguments
from streamrules.cli import options
from streamrules.core.extras import require
from streamrules.errors import InputError
from streamrules.files import sole_writer

if TYPE_CHECKING:
    from streamrules.serving.session import Policy
    from streamrules.serving.store import Store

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
    delay: Annotated[
        str | None, typer.Option(metavar="30d", help="Learn no label before its row is this old.")
    ] = None,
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
    from streamrules.core.inspection import classes_of
    from streamrules.serving.http import app, guard, server
    from streamrules.serving.service import Service
    from streamrules.serving.session import Policy

    token = os.environ.get(TOKEN) or None
    if not token and not guard.is_loopback(host):
        raise InputError(
            f"{host} can be reached from other machines; set {TOKEN} to a secret first"
        )
    arguments.whole("--checkpoint-every", checkpoint_every, 1)
    policy = Policy(
        arguments.whole("--max-waiting", max_waiting, 1), _seconds(delay, otherwise), otherwise
    )
    listener = context.with_resource(
        server.listen(host, arguments.whole("--port", port, 0, 65_535))
    )
    server.start_logging()
    source: Any
    if model.exists() and models.is_card(model):
        if learner or delay or task:
            raise InputError(
                f"{model} is a card, which only answers; leave out the options for learning"
            )
        source = models.open_card(model, costs)
    else:
        options.check_outputs(model, inputs=(costs,))
        context.with_resource(sole_writer(model))
        source = _open_store(model, learner, task, costs, policy, keep_delay=delay is None)
        if not new_classes and len(classes_of(source.session.model)) < 2:
            raise InputError("--no-new-classes needs a model that has learned two classes or more")
    service = Service(model.name, source, checkpoint_every, new_classes=new_classes)
    names = [host, socket.gethostname(), *(allow_host or ())]
    # uvicorn stops gracefully, and then raises the signal again.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        server.run(app.create(service, token, names), listener)


def _open_store(
    path: Path,
    learner: str | None,
    task: str | None,
    costs: Path | None,
    policy: "Policy",
    keep_delay: bool,
) -> "Store":
    from streamrules.cli import models
    from streamrules.serving.monitor import log
    from streamrules.serving.store import Store

    if not path.exists():
        if path.suffix.lower() == ".json":
            raise InputError(f"there is no card {path}")
        log.info("there is no %s, so a new model is started", path)
    store = Store(path, *models.open_or_start(path, learner, task, costs), policy)
    if keep_delay and (before := store.session.policy).delay:
        store.policy = before._replace(max_waiting=policy.max_waiting)
        kept = f" --otherwise {before.otherwise}" * (before.otherwise is not None)
        log.info("going on with --delay %.15gs%s, as before", before.delay, kept)
    return store


def _seconds(delay: str | None, otherwise: str | None) -> float:
    from streamrules.values.durations import rows_or_duration

    length = rows_or_duration("delay", options.length(delay or "0s"))
    if not isinstance(length, timedelta):
        raise InputError(
            f"--delay goes by the clock here, so give a unit, as in {delay}s or {delay}d"
        )
    if otherwise is not None and not length:
        raise InputError("--otherwise needs to know how long to wait for a label; give --delay")
    return length.total_seconds()
