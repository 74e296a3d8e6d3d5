"""Opening the engine of a service, with its store and its past, or of a copy to back it up."""

import math
import shutil
import tempfile
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import evaluators
from streamrules.errors import InputError, warn
from streamrules.files import replacing
from streamrules.logs.counting import Counting
from streamrules.logs.history.needs import HistoryTally, Needs
from streamrules.logs.slips import Pace
from streamrules.readers.formats.paths import files_of
from streamrules.readers.options import ReadOptions
from streamrules.readers.settling import Expected
from streamrules.rules import RuleSet
from streamrules.serving import database
from streamrules.serving.engine import Engine, ServiceOptions
from streamrules.serving.learning.files import ModelFiles, journal_path
from streamrules.serving.store import assessing, history, schema, versions
from streamrules.serving.store.engine import RecordingEngine
from streamrules.serving.watching.monitor import log
from streamrules.streams.settled import Moment

_COPY_ATTEMPTS = 20
_Model = tuple[Any, dict[str, Any]]


def open_engine(
    path: Path, source: RuleSet | _Model, options: ServiceOptions, past: ReadOptions | None = None
) -> Engine:
    """Return the engine for what `path` holds: a card, or a model and what its file has beside it.

    `past` has the flag --past, and how to read it. The caller holds the files' locks.
    """
    served = source if isinstance(source, RuleSet) else ModelFiles(path, *source)
    if options.store is None:
        return Engine(path, served, options)
    engine = RecordingEngine(path, served, options)
    if (named := engine.named_version).state != versions.SERVING:
        notice = "the approved version %s serves; %s is version %s, with the state %s"
        log.info(notice, engine.serving.version, path, named.version, named.state)
    if options.keep and options.keep < engine.recipe.timing.duration:
        warn("--keep is shorter than the delay, so decisions go before their outcomes count")
    if past and isinstance(served, RuleSet):
        _read_past(engine, served, past)
    elif past:
        warn("a model that learns keeps its own history, so --past is not used; `run --resume` it")
    return engine


def check_past(card: RuleSet, given: ReadOptions, needs: Needs) -> None:
    """Refuse a past, or the lack of one, that would give a new store too short a history."""
    from streamrules.readers.read import TableStream

    if given.past is None:
        HistoryTally(needs).check(goes_on=True)
    elif needs.known or needs.n_labels:
        stream = TableStream(Path(given.past), given, Expected.to_validate(card, needs))
        counting = Counting(card.recipe, needs=needs)
        deque(counting.over(stream.past() or ()), maxlen=0)
        counting.check(goes_on=True)


def _read_past(engine: RecordingEngine, card: RuleSet, given: ReadOptions) -> None:
    """Count the past's history, and validate the card on the part that it was not fitted to."""
    store, paths = engine.store, [Path(path) for path in (given.past, given.outcomes) if path]
    files = files_of(tuple(paths))
    stamp = [card.fingerprint, *([str(f), f.stat().st_size, f.stat().st_mtime_ns] for f in files)]
    if all(map(Path.is_file, files)) and schema.fact(store.sql, "past").get("stamp") == stamp:
        return
    from streamrules.readers.read import TableStream

    expected = Expected.to_validate(card, Needs({}))  # `check_past` has done the checking.
    if store.terms.recipe.history:
        blocks = TableStream(paths[0], given, expected._replace(recipe=store.terms.recipe)).past()
        with store.database.writing() as sql:
            n_rows = history.add_past(sql, blocks or (), store.terms)
            (last,) = sql.execute("SELECT max(time) FROM rows WHERE version IS NULL").fetchone()
            schema.set_fact(sql, "past", {"last": last})
        log.info("%s new rows of the past count towards the history", f"{n_rows:,}")
        engine.doubts.take_up(_pace_of_past(engine), paths[0].stat().st_mtime)
    stream, measures = TableStream(paths[0], replace(given, past=None), expected), {}
    if (fitted_until := assessing.fitted_until(card, store.terms)) > -math.inf:
        with suppress(InputError), warnings.catch_warnings(action="ignore"):
            measures = evaluators.validate(
                card, stream, since=Moment(fitted_until + 1), short_history=True
            ).measures
    with store.database.writing() as sql:
        schema.set_fact(sql, "past", schema.fact(sql, "past") | {"stamp": stamp})
        known = {name: value for name, value in measures.items() if value == value}
        versions.set_validation(sql, card.fingerprint, known)
    engine.serving = versions.serving(store.sql)


def _pace_of_past(engine: RecordingEngine) -> Pace:
    query = "SELECT DISTINCT time FROM rows WHERE version IS NULL ORDER BY time"
    times = [time for (time,) in engine.store.sql.execute(query)]
    return Pace().after(np.array(list(map(engine.recipe.scale.seconds, times))))


def back_up_model(source: Path, output: Path, open_model: Callable[[Path], _Model]) -> None:
    """Replay a copy of the journal on a copy of the model, as a restart would."""
    open_model(source)
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        copy, journal = Path(folder, source.name), journal_path(source)
        for _ in range(_COPY_ATTEMPTS):
            content = source.read_bytes()
            with database.snapshot(journal) if journal.exists() else nullcontext() as sql:
                if source.read_bytes() == content:  # No checkpoint came between the two.
                    copy.write_bytes(content)
                    if sql:
                        database.write_copy(sql, journal_path(copy))
                    break
        else:
            raise InputError(f"{source} is saved too often to be copied; raise --checkpoint-every")
        with warnings.catch_warnings(action="ignore"):  # The service has given them.
            open_engine(copy, open_model(copy), ServiceOptions()).end_journal()
        with replacing(output) as draft:
            shutil.copyfile(copy, draft)
            shutil.copymode(source, draft)
