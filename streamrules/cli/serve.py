"""`streamrules serve`."""

import contextlib
import os
import signal
import socket
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import streamrules
from streamrules import arguments
from streamrules.cli import options, reading
from streamrules.errors import InputError
from streamrules.extras import require
from streamrules.files import sole_writer

if TYPE_CHECKING:
    from streamrules.serving.tokens import Caller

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
    from streamrules.cli import models
    from streamrules.serving.clock import SteadyClock
    from streamrules.serving.engine import ServiceOptions
    from streamrules.serving.http import server
    from streamrules.serving.starting import open_engine
    from streamrules.serving.watching.monitor import log

    callers, given = _callers(tokens, host), reading.given(context, _FOR_THE_PAST)
    arguments.whole("--checkpoint-every", checkpoint_every, 1)
    arguments.whole("--max-waiting", max_waiting, 1)
    timing = models.timing(delay, otherwise)
    _check_flags_go_together({"store": store, "keep": keep, "refit": refit, **given.stated()})
    settings = ServiceOptions(max_waiting, timing, new_classes, strict, checkpoint_every, store)
    settings = settings._replace(keep=_duration("--keep", keep), refit=_duration("--refit", refit))
    arguments.whole("--port", port, 0, 65_535)
    listener = context.with_resource(server.listen(host, port))
    server.start_logging()
    is_new = not model.exists()
    source: Any
    if not is_new and models.is_card(model):
        if learner or task or ((delay or otherwise) and not store):
            advice = "leave out the options for learning"
            raise InputError(f"{model} is a card, which only answers; {advice}")
        source = models.open_card(model, costs)
    else:
        options.check_outputs(model, inputs=(costs,))
        context.with_resource(sole_writer(model))
        if is_new and model.suffix.lower() == ".json":
            raise InputError(f"there is no card {model}")
        source = models.open_or_start(model, learner, task, costs)
        if not new_classes and len(source[0].rules().classes) < 2:
            raise InputError("--no-new-classes needs a model that has learned two classes or more")
        if not (learner or task or costs):
            settings = settings._replace(regressor=streamrules.ScorecardRegressor)
    if store:
        options.check_outputs(store, inputs=(model, costs, tokens, *reading.companions(context)))
        context.with_resource(sole_writer(store))
    past = None if given.past is None else given
    engine = open_engine(model, source, settings._replace(clock=SteadyClock()), past)
    application = server.create(engine, callers, [host, socket.gethostname(), *(allow_host or ())])
    if is_new:
        log.info("there is no %s, so a new model is started", model)
    if engine.recipe:
        log.info("rows are read by %s", engine.recipe)
    # uvicorn stops gracefully, and then raises the signal again.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        server.run(application, listener)


def _callers(path: Path | None, host: str) -> dict[str, "Caller"]:
    """Return the caller of each token's hash. Only a host on loopback may do without any."""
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


def _check_flags_go_together(values: dict[str, object]) -> None:
    """Refuse a flag that lacks the --store, or the --past, that it is about."""
    flags = [f"--{name.replace('_', '-')}" for name, value in values.items() if value is not None]
    if flags and "--store" not in flags:
        raise InputError(f"{flags[0]} needs --store")
    for_the_past = [flag for flag in flags if flag not in ("--store", "--keep", "--refit")]
    if for_the_past and "--past" not in flags:
        raise InputError(f"{for_the_past[0]} goes with --past")


def _duration(flag: str, text: str | None) -> timedelta | None:
    from streamrules.data import durations

    if text is None:
        return None
    length = durations.rows_or_duration(flag, text)
    if not (length and isinstance(length, timedelta)):
        raise InputError(f"{flag} must be a duration, such as 30d")
    return length
