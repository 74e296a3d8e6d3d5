"""`streamrules serve` and `live`, and the commands that go with them: `why`, `backup`, `token`."""

import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Self

import typer

from streamrules import arguments
from streamrules.cli import options
from streamrules.cli.options import flag
from streamrules.errors import InputError
from streamrules.files import sole_writer
from streamrules.lazy import require

_HOST_HELP = "Any but loopback needs --tokens or STREAMRULES_TOKEN."
_FOR_THE_PAST = tuple(name for name in options.FOR_SCORING if name != "positive")


@options.flags(_FOR_THE_PAST)
def serve(
    context: typer.Context,
    model: Annotated[
        Path, typer.Argument(help="A model file, created if it is not there, or a card.")
    ],
    store: Annotated[Path | None, flag("FILE", "Record decisions, outcomes and versions.")] = None,
    keep: Annotated[str | None, flag("400d", "Delete decisions that are older.")] = None,
    refit: Annotated[str | None, flag("30d", "Fit a challenger this often.")] = None,
    tokens: Annotated[Path | None, flag("FILE", "Callers, as `token` writes them.")] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Refuse a row that lacks a feature.")
    ] = False,
    short_history: options.ShortHistory = False,
    learner: options.ServedLearner = None,
    task: options.Task = None,
    host: Annotated[str, flag("ADDRESS", _HOST_HELP)] = "127.0.0.1",
    port: Annotated[int, flag("N", "0 takes any free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None, flag("NAME", "A name that clients use. Repeatable.")
    ] = None,
    costs: options.Costs = None,
    delay: options.ServedDelay = None,
    otherwise: options.Otherwise = None,
    new_classes: options.NewClasses = None,
    max_step: options.MaxStep = None,
    checkpoint_every: Annotated[int, flag("N", "Requests that change something.")] = 100_000,
    max_waiting: options.MaxWaiting = None,
    **_: Any,
) -> None:
    """Answer and learn over HTTP, and watch the model."""
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        require(module, "serve")
    from streamrules.base.modelfile import is_card
    from streamrules.cli import models
    from streamrules.logs.history.needs import Needs
    from streamrules.serving.engine import ServiceOptions
    from streamrules.serving.http import guard, server
    from streamrules.serving.past import check as check_past
    from streamrules.serving.starting import open_engine
    from streamrules.serving.watching.monitor import log

    callers, given = guard.callers_for(host, tokens), options.given(context, _FOR_THE_PAST)
    if isinstance(given.past, tuple) or isinstance(given.outcomes, tuple):
        raise InputError(
            "serve takes --past and --outcomes once each; name several files by their folder, or "
            "by a pattern in quotes: 'logs/*.csv'"
        )
    arguments.whole("--checkpoint-every", checkpoint_every, 1)
    arguments.optional_whole("--max-waiting", max_waiting, 1)
    timing = models.timing(delay, otherwise)
    _check_flags_go_together({"store": store, "keep": keep, "refit": refit, **given.stated()})
    settings = ServiceOptions(max_waiting, timing, new_classes, strict, checkpoint_every, store)
    settings = settings._replace(
        keep=options.duration("--keep", keep),
        short_history=short_history,
        events=given.events or (),
        refit=options.duration("--refit", refit),
        max_step=options.duration("--max-step", max_step),
    )
    arguments.whole("--port", port, 0, 65_535)
    listener = context.with_resource(server.listen(host, port))
    server.start_logging()
    is_new = not model.exists()
    source: Any
    if not is_new and is_card(model):
        if learner or task or ((delay or otherwise) and not store):
            advice = "leave out the options for learning"
            raise InputError(f"{model} is a card, which only answers; {advice}")
        source = models.open_card(model, costs)
        if store and not store.exists():
            check_past(source, given, Needs.of(source, short_history, bool(new_classes)))
    else:
        options.check_outputs(model, inputs=(costs,), kind="model")
        context.with_resource(sole_writer(model))
        if is_new and model.suffix.lower() == ".json":
            raise InputError(f"there is no card {model}")
        source = models.open_or_start(model, learner, task, costs)
        if new_classes is False and len(source[0].rules().classes) < 2:
            raise InputError("--no-new-classes needs a model that has learned two classes or more")
        if not (learner or task or costs):
            settings = settings._replace(may_be_regressor=True)
    if store:
        inputs = (model, costs, tokens, *options.companions(context))
        options.check_outputs(store, inputs=inputs, kind="store")
        context.with_resource(sole_writer(store))
    past = None if given.past is None else given
    engine = open_engine(model, source, settings, past)
    application = server.create(engine, callers, [host, socket.gethostname(), *(allow_host or ())])
    if is_new:
        log.info("there is no %s, so a new model is started", model)
    if engine.recipe:
        log.info("rows are read by %s", engine.recipe)
    # uvicorn stops gracefully, and then raises the signal again.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.run(application, listener)


def _check_flags_go_together(values: dict[str, object]) -> None:
    """Refuse a flag that lacks the --store, or the --past, that it is about."""
    flags = [f"--{name.replace('_', '-')}" for name, value in values.items() if value is not None]
    if flags and "--store" not in flags:
        raise InputError(f"{flags[0]} needs --store")
    for_the_past = [f for f in flags if f not in ("--store", "--keep", "--refit", "--events")]
    if for_the_past and "--past" not in flags:
        raise InputError(f"{for_the_past[0]} goes with --past")


def live(
    model: Annotated[Path, typer.Argument(help="The model file, created if it is not there.")],
    learner: options.ServedLearner = None,
    task: options.Task = None,
    costs: options.Costs = None,
    delay: options.ServedDelay = None,
    otherwise: options.Otherwise = None,
    new_classes: options.NewClasses = None,
    max_step: options.MaxStep = None,
    checkpoint_every: Annotated[int, flag("N", "Lines.")] = 10_000,
    max_waiting: options.MaxWaiting = None,
) -> None:
    """Answer JSON Lines on standard input, and learn as their labels arrive."""
    arguments.whole("--checkpoint-every", checkpoint_every, 1)
    arguments.optional_whole("--max-waiting", max_waiting, 1)
    is_card = options.kind_of(model) == "card"  # Opening it says what to do instead.
    options.check_outputs(model, inputs=(costs,), kind="card" if is_card else "model")
    with sole_writer(model), _StandardInput().until_a_signal() as stdin:
        from streamrules.cli import models
        from streamrules.serving import jsonlines
        from streamrules.serving.engine import ServiceOptions
        from streamrules.serving.starting import open_engine

        timing = models.timing(delay, otherwise)
        settings = ServiceOptions(max_waiting, timing, new_classes, is_live=True)
        settings = settings._replace(max_step=options.duration("--max-step", max_step))
        engine = open_engine(model, models.open_or_start(model, learner, task, costs), settings)
        jsonlines.serve(engine, checkpoint_every, stdin.lines(jsonlines.LONGEST_LINE))


class _StandardInput:
    """Lines that end when a signal asks to stop, but never in the middle of a line's work."""

    def __init__(self) -> None:
        self._stopping = self._reading = False

    @contextmanager
    def until_a_signal(self) -> Iterator[Self]:
        """Take over the signals that would stop the process."""
        numbers = [signal.SIGINT, signal.SIGTERM]
        # `nohup` asks for hang-ups to be ignored.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            numbers.append(signal.SIGHUP)
        with ExitStack() as stack:
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, self._stop))
            yield self

    def lines(self, longest: int) -> Iterator[bytes]:
        """Yield each line. One that is too long is cut just beyond `longest` bytes."""
        with suppress(EOFError):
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


def why(
    store: Annotated[Path, typer.Argument(help="The file of `serve --store`.")],
    id: Annotated[str, typer.Argument(help="The id of a row that was asked.")],
) -> None:
    """Say how a decision was made, by which version, and what came of it."""
    from streamrules.serving import database
    from streamrules.serving.store import schema
    from streamrules.serving.store.decisions import accounts

    if not store.exists():
        raise InputError(f"no such file: {store}")
    if not database.is_database(store):
        raise InputError(f"{store} is not a store of `streamrules serve`")
    with database.Database.snapshot(store) as snapshot:
        print(*accounts(snapshot, schema.terms_of(snapshot), id), sep="\n\n\n")


def backup(
    source: Annotated[Path, typer.Argument(help="A store, or a model file.")],
    output: Annotated[Path, flag("FILE", "Where to write the copy.")],
    checkpoint_only: Annotated[
        bool, flag(None, "Give up what only a model's lost database had.", "--checkpoint-only")
    ] = False,
) -> None:
    """Copy a store or a served model into one whole file, even while the service runs."""
    from streamrules.serving import database

    inputs = (source, f"{source}.db", f"{source}-wal")
    options.check_outputs(output, inputs=inputs, kind=options.kind_of(source))
    with sole_writer(output):
        if logs := [path for path in (f"{output}-wal", f"{output}.db") if Path(path).exists()]:
            cause = f"{logs[0]} is part of the file that {output} would replace"
            raise InputError(f"{cause}; move both")
        if database.is_database(source):
            with database.Database.snapshot(source) as snapshot:
                snapshot.copy_to(output)
        else:
            from streamrules.cli.models import open_model
            from streamrules.serving.starting import back_up_model, copy_checkpoint

            open_model(source)
            (copy_checkpoint if checkpoint_only else back_up_model)(source, output)
    print(f"Wrote {output}", file=sys.stderr)


def token(
    file: Annotated[Path, typer.Argument(help="The file for `serve --tokens`, new or not.")],
    name: Annotated[str, typer.Argument(help="A person or a program.")],
    role: Annotated[list[str], flag("client|viewer|approver", "Repeatable.")],
) -> None:
    """Print a new token for a caller of the service, and keep only its hash."""
    from streamrules.serving import tokens

    options.check_outputs(file)
    print(tokens.add(file, name, role))
