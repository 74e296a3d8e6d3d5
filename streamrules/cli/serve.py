"""`streamrules serve`."""

import contextlib
import os
import signal
import socket
from pathlib import Path
from typing import Annotated, Any

import typer

import streamrules
from streamrules import arguments
from streamrules.cli import options, reading
from streamrules.errors import InputError
from streamrules.extras import require
from streamrules.files import sole_writer

TOKEN = "STREAMRULES_TOKEN"
_FOR_THE_PAST = tuple(name for name in reading.FOR_SCORING if name != "positive")


@reading.flags(_FOR_THE_PAST)
def serve(
    context: typer.Context,
    model: Annotated[
        Path, typer.Argument(help="A model file, created if it is not there, or a card.")
    ],
    store: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record decisions, outcomes and versions.")
    ] = None,
    keep: Annotated[
        str | None, typer.Option(metavar="400d", help="Delete decisions that are older.")
    ] = None,
    refit: Annotated[
        str | None, typer.Option(metavar="30d", help="Fit a challenger this often.")
    ] = None,
    tokens: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Callers, as `token` writes them.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Refuse a row that lacks a feature.")
    ] = False,
    learner: options.ServedLearner = None,
    task: options.Task = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help=f"Any but loopback needs --tokens or {TOKEN}.")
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
    **_: Any,
) -> None:
    """Answer and learn over HTTP, and watch the model."""
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        require(module, "serve")
    from streamrules.cli import models, stores
    from streamrules.serving.clock import SteadyClock
    from streamrules.serving.engine import Engine, Policy
    from streamrules.serving.http import app, server
    from streamrules.serving.http.service import Service
    from streamrules.serving.watching.monitor import log

    callers, given = _callers(tokens, host), reading.given(context, _FOR_THE_PAST)
    arguments.whole("--checkpoint-every", checkpoint_every, 1)
    arguments.whole("--max-waiting", max_waiting, 1)
    policy = Policy(max_waiting, models.timing(delay, otherwise), new_classes, strict=strict)
    upkeep = stores.checked_upkeep(store, given, keep=keep, refit=refit)
    listener = context.with_resource(
        server.listen(host, arguments.whole("--port", port, 0, 65_535))
    )
    server.start_logging()
    if model.exists() and models.is_card(model):
        if learner or task or ((delay or otherwise) and not store):
            raise InputError(
                f"{model} is a card, which only answers; leave out the options for learning"
            )
        source: Any = models.open_card(model, costs)
    else:
        source = _model_files(context, model, learner, task, costs)
        if not new_classes and len(source.model.rules().classes) < 2:
            raise InputError("--no-new-classes needs a model that has learned two classes or more")
        if not (learner or task or costs):
            policy = policy._replace(regressor=streamrules.ScorecardRegressor)
    is_new = not model.exists()
    if store:
        options.check_outputs(store, inputs=(model, costs, tokens, *reading.companions(context)))
        context.with_resource(sole_writer(store))
        service: Service = stores.service(
            source, model, store, policy, given, checkpoint_every, upkeep
        )
    else:
        service = Service(model.name, Engine(source, policy, SteadyClock()), checkpoint_every)
    if is_new:
        log.info("there is no %s, so a new model is started", model)
    if recipe := service.engine.recipe:
        log.info("rows are read by %s", recipe)
    names = [host, socket.gethostname(), *(allow_host or ())]
    # uvicorn stops gracefully, and then raises the signal again.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        server.run(app.create(service, callers, names), listener)


def _callers(path: Path | None, host: str) -> dict[str, Any]:
    from streamrules.serving import tokens
    from streamrules.serving.http import server

    callers = tokens.read(path) if path else {}
    if token := os.environ.get(TOKEN, "").strip():
        callers[tokens.digest(os.fsencode(token))] = tokens.Caller(TOKEN, frozenset(tokens.ROLES))
    if not callers and not server.is_loopback(host):
        raise InputError(
            f"{host} can be reached from other machines; give --tokens, or set {TOKEN} to a secret"
        )
    return callers


def _model_files(context: typer.Context, path: Path, *learning: Any) -> Any:
    """`learning` is the learner, the task and the costs."""
    from streamrules.cli import models
    from streamrules.serving.learning.files import ModelFiles

    options.check_outputs(path, inputs=learning[2:])
    context.with_resource(sole_writer(path))
    if not path.exists() and path.suffix.lower() == ".json":
        raise InputError(f"there is no card {path}")
    return ModelFiles(path, *models.open_or_start(path, *learning))
