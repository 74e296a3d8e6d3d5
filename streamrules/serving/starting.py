"""Opening the engine of a service, with its database and its past, or of a copy to back it up."""

import math
import shutil
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamrules.base import modelfile
from streamrules.data.meaning import as_label
from streamrules.errors import InputError, RowError, listing, option, warn
from streamrules.files import replacing
from streamrules.logs.history.needs import HistoryTally, Needs
from streamrules.logs.recipe import Recipe, settle
from streamrules.logs.slips import check_spelling_of_otherwise
from streamrules.readers.options import ReadOptions
from streamrules.rules import RuleSet
from streamrules.serving import events, handover, past
from streamrules.serving.answering import Answerer, CardAnswers, LearnerAnswers
from streamrules.serving.database import Database, reading, remove
from streamrules.serving.engine import Engine, ServiceOptions
from streamrules.serving.learning import VERSION, Learning
from streamrules.serving.store import history, versions
from streamrules.serving.store.events import StoredEvents, used_by
from streamrules.serving.store.rows import Store
from streamrules.serving.watching.monitor import log

_COPY_ATTEMPTS = 20
_AT_THE_START = "the command line"
_Model = tuple[Any, dict[str, Any]]


def open_engine(
    path: Path, source: RuleSet | _Model, options: ServiceOptions, given: ReadOptions | None = None
) -> Engine:
    """Return the engine for what `path` holds: a card, or a model and what its file has beside it.

    `given` has the flag --past, and how to read it. The caller holds the files' locks. A start that
    is refused leaves the database as it was.
    """
    learning = None if isinstance(source, RuleSet) else _whole_enough(path, *source, options)
    file = options.store or (handover.private_database(path) if learning else None)
    is_new = file is not None and not file.exists()
    database = Database.open(file, like=path)
    try:
        with reading(database.path):
            first = learning.answers if learning else CardAnswers(source)  # type: ignore[arg-type]
            store = Store(database, first, on_record=bool(options.store))
            if learning:
                learning = _start_model(learning, store, options, has_past=bool(given))
            else:
                _start_card(path, first.rules(), store, options)
            if store.on_record and (options.events or store.terms.recipe.event_tables):
                _start_events(store, first, options)
            if given:
                past.read(store, first.rules(), learning, given, options.clock())
            if learning and learning.saved.get("epoch") != store.state.epoch:
                # The file is told first. So after a crash, the new epoch begins only once.
                learning.save(epoch=store.state.epoch, position=store.state.position)
            store.save_state()
            database.commit()
            engine = Engine(path, store, learning, options)
    except BaseException:
        database.close()
        if file and is_new:
            remove(file)
        raise
    if options.keep and options.keep < engine.recipe.timing.duration:
        warn("--keep is shorter than the delay, so decisions go before their outcomes count")
    engine.checkpoint()
    return engine


def _whole_enough(
    path: Path, model: Any, extra: dict[str, Any], options: ServiceOptions
) -> Learning:
    """Return a model, once all that an earlier release or another database has of it is in hand."""
    private = handover.private_database(path)
    if path.exists() and _may_be_old(path, extra):
        from streamrules.migrations import service

        model, extra = service.absorbed(path, model, extra)
    needed = handover.database_of(path, extra.get("service", {}))
    if private.exists() and not path.exists():
        handover.start_afresh(path)
    elif private.exists() and options.store:
        _make_whole(path, (model, extra), None)
        remove(private)
        model, extra = modelfile.read(path)
    elif needed and not (options.store or private).exists():
        raise handover.not_whole(path, needed)
    return Learning(path, model, extra, monitored=not options.is_live)


def _may_be_old(path: Path, extra: dict[str, Any]) -> bool:
    """Tell whether an earlier release may have served a model, or one that was in its place."""
    saved, endings = extra.get("service", {"version": VERSION}), ("journal", "waiting")
    is_old = "live" in extra or saved.get("version", 0) < VERSION or "has_absorbed" in saved
    return is_old or any(Path(f"{path.resolve()}.{ending}").exists() for ending in endings)


def _start_model(
    learning: Learning, store: Store, options: ServiceOptions, has_past: bool
) -> Learning:
    database, path, wall = store.database, learning.path, options.clock()
    if (known := versions.every(database)) and not any(version.learns for version in known):
        raise InputError(f"{store.path} serves cards; give a model a store of its own")
    learner = learning.answers.learner
    is_own = handover.is_checkpoint(learning, store)
    remembered = learner.recipe
    if is_own:  # A crash may have come between a new delay and the next checkpoint.
        recipe = store.terms.recipe
        remembered = replace(remembered, delay=recipe.delay, otherwise=recipe.otherwise)
    learner.recipe = with_timing(remembered, options.timing)
    _check_otherwise(learning.answers, is_given=options.timing.otherwise is not None)
    if is_own:
        store.go_by(learner.recipe)
    else:
        if not (has_past or options.short_history):
            _check_history(learning, store)
        handover.begin_epoch(learning, store, path.stat().st_mtime if path.exists() else wall)
    if known:
        query = "UPDATE OR IGNORE versions SET version = ? WHERE card IS NULL"
        database.execute(query, [learning.saved["name"]])
    else:
        versions.add(database, learning.saved["name"], None, _AT_THE_START, wall, path.name)
    return learning


def _start_card(path: Path, card: RuleSet, store: Store, options: ServiceOptions) -> None:
    if store.on_record:
        store.go_by(with_timing(store.terms.recipe, options.timing))
    try:
        cards = (each for each in versions.every(store.database) if not each.learns)
        in_service = (each for each in cards if each.state == versions.SERVING)
        costs = [versions.card_of(store.database, each).costs for each in in_service]
        named = versions.add_card(store, card, _AT_THE_START, options.clock(), path.name, *costs)
    except InputError as error:
        raise InputError(f"{path} cannot join {store.path}: {error}") from None
    if (serving := versions.serving(store.database)) != named:
        notice = "the approved version %s serves; %s is version %s, with the state %s"
        log.info(notice, serving.version, path, named.version, named.state)


def _start_events(store: Store, first: Answerer, options: ServiceOptions) -> None:
    """Store the events that are given, and refuse to start without those that are needed."""
    used = first.recipe.event_features if first.learner else used_by(first.rules())
    tables = {feature.table for feature in used.values()}
    events.start(store, options.events, tables, options.clock())
    stored = StoredEvents(store.database, store.terms.recipe, used)
    try:
        stored.check(first.recipe)
    except InputError as error:
        if options.events or not options.short_history:
            raise InputError(f"{error}; give all the events so far with --events") from None


def with_timing(remembered: Recipe, given: Recipe) -> Recipe:
    """Put a service's delay and `otherwise` into a recipe, and refuse what it cannot honour."""
    recipe = settle(remembered, given)
    if isinstance(delay := recipe.timing.delay, int):
        if recipe.otherwise is not None:
            raise InputError(
                f"{option('otherwise', recipe.otherwise)} needs to know how long to wait for a "
                "label, and a service waits by the clock; give --delay with a duration"
            )
        if delay:
            warn(
                f"the model was trained with {option('delay', delay)}, but a service waits by the "
                "clock: it learns each label as it comes, unless --delay gives a duration"
            )
    return recipe


def _check_otherwise(model: LearnerAnswers, is_given: bool) -> None:
    """Refuse an `otherwise` that could not be learned, or that `is_given` now and is misspelt.

    Rows may depend on one that the model remembers, and a replay or a backup cannot mend it.
    """
    if model.recipe.otherwise is None:
        return
    label = as_label(model.recipe.otherwise, model.classes)
    try:
        model.learner.validate_examples([({}, label)])
    except RowError as error:
        raise InputError(f"{option('otherwise')}: {error.cause}") from None
    if len(model.classes) > 1 and label not in model.classes:
        if is_given:
            check_spelling_of_otherwise(label, model.classes)
        warn(f"{option('otherwise', label)} adds a class to {listing(model.classes)}")


def _check_history(learning: Learning, store: Store) -> None:
    """Refuse a model that has learned from a history, if every key would start as a new one."""
    learner, recipe = learning.answers.learner, learning.answers.recipe
    has_one = learner.key_history and learner.key_history.suits(recipe.history, recipe.positive)
    if not (has_one or store.next_number() > 1 or history.balance_of(store)):
        HistoryTally(Needs.of(replace(learning.answers.rules(), recipe=recipe))).check(goes_on=True)


def _make_whole(path: Path, source: _Model, store: Path | None) -> None:
    """Move all that a model's database has of it into its file."""
    with warnings.catch_warnings(action="ignore"):  # The service gives them.
        open_engine(path, source, ServiceOptions(store=store, short_history=True)).close(math.inf)


def copy_checkpoint(source: Path, output: Path) -> None:
    """Write a served model as it was last saved, without all that only its database has."""
    model, extra = modelfile.read(source)
    modelfile.write(output, model, {name: extra[name] for name in extra.keys() - {"service"}})


def back_up_model(source: Path, output: Path) -> None:
    """Start and stop a service on a copy of a model and of its database, and keep that model."""
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        copy, store = Path(folder, source.name), Path(folder, "store")
        for _ in range(_COPY_ATTEMPTS):
            shutil.copy(source, copy)
            saved = (model := modelfile.read(copy))[1].get("service", {})
            if _may_be_old(source, model[1]):
                from streamrules.migrations import service

                service.copy_files(source, copy)
            elif needed := handover.database_of(source, saved):
                if not needed.exists():
                    raise handover.not_whole(source, needed)
                with Database.snapshot(needed) as database:
                    database.copy_to(store if saved["store"] else handover.private_database(copy))
            if source.read_bytes() == copy.read_bytes():  # No checkpoint came between the two.
                break
        else:
            raise InputError(f"{source} is saved too often to be copied; raise --checkpoint-every")
        _make_whole(copy, model, store if store.exists() else None)
        with replacing(output) as draft:
            shutil.copy(copy, draft)
