"""Opening what the services of releases 1 to 3 left beside a model, and the stores of release 3.

A model had a journal of requests, MODEL.journal, in which shelves held most of its waiting rows. A
service that stopped also left those in MODEL.waiting, for any model that took its place.
"""

import contextlib
import json
import math
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from streamrules.base import modelfile
from streamrules.base.inspection import innermost
from streamrules.errors import InputError, warn
from streamrules.logs.room import LOG, REQUEST, WaitingRoom, WaitingRow
from streamrules.logs.slips import Pace
from streamrules.migrations import service_2
from streamrules.serving import intake
from streamrules.serving.answering import AskedRow
from streamrules.serving.database import Database, remove
from streamrules.serving.engine import Engine, ServiceOptions
from streamrules.serving.learning import VERSION
from streamrules.serving.outcomes import Match
from streamrules.serving.starting import open_engine
from streamrules.serving.store import schema
from streamrules.serving.watching.monitor import Feed

_KEPT = ("learned", "timed_out", "expired", "lines")
_Json = dict[str, Any]


def upgrade_store(database: Database, terms: schema.StoreTerms) -> None:
    """Bring a store of version 1 up to date, as part of a transaction."""
    added = ("digest", "twin", "in_balance", "expired")
    database.define([*(f"ALTER TABLE rows ADD COLUMN {name}" for name in added), *schema.LEARNING])
    no_keys = "".join(f" AND {key} IS NULL" for key in terms.key_columns)
    in_past = """FROM rows AS past
        WHERE past.id = rows.id AND past.version IS NULL AND past.number < rows.number"""
    database.execute(
        f"""UPDATE rows SET twin = (SELECT max(number) {in_past})
        WHERE version IS NOT NULL{no_keys} AND EXISTS (SELECT 1 {in_past})"""
    )
    state = schema.fact(database, "state")
    doubts = state.pop("doubts", {})
    state |= {name: doubts[name] for name in ("pace", "came") if name in doubts}
    if state.get("clock") is not None:
        state.setdefault("pace", [terms.recipe.scale.seconds(state["clock"]), 0])
        state.setdefault("came", state.get("feed", {}).get("row_came") or math.inf)
    schema.set_fact(database, "state", state)
    schema.set_fact(database, "terms", terms.to_saved())
    schema.set_fact(database, "monitor", _without_counts(schema.fact(database, "monitor")))


def _without_counts(monitor: _Json) -> _Json:
    """Drop what a monitor of release 3 counted over other bins."""
    if "was_fitted" not in monitor:
        return monitor
    outdated = {"latest_features", "latest_score", "week", "rows", "scores"}
    outdated |= {"features", "score"} if monitor["was_fitted"] else set()
    return {name: monitor[name] for name in monitor if name not in outdated}


def copy_files(model: Path, copy: Path) -> None:
    """Give a copy of a model the files that lie beside it."""
    journal, apart = _files_beside(model)
    if journal.exists():
        with Database.snapshot(journal) as database:
            database.copy_to(_files_beside(copy)[0])
    if apart.exists():
        shutil.copyfile(apart, _files_beside(copy)[1])


def absorbed(path: Path, model: Any, extra: _Json) -> tuple[Any, _Json]:
    """Return a model and its `extra` as a service of today would have left them on stopping.

    The old files are deleted only once the model's own has all that was in them.
    """
    journal, apart = _files_beside(path)
    has_files = journal.exists() or apart.exists()
    if not extra.get("service", {}).pop("has_absorbed", False):
        model, extra = _converted(path, model, service_2.upgraded(extra))
        if has_files:
            marked = extra["service"] | {"has_absorbed": True}
            modelfile.write(path, model, extra | {"service": marked})
    if has_files:
        remove(journal)
        apart.unlink(missing_ok=True)
    return model, extra


def _files_beside(model: Path) -> tuple[Path, Path]:
    return Path(f"{model.resolve()}.journal"), Path(f"{model.resolve()}.waiting")


def _converted(path: Path, model: Any, extra: _Json) -> tuple[Any, _Json]:
    old, room = extra.get("service", {}), WaitingRoom.from_saved(extra.get("waiting"))
    if old.get("version", 0) >= VERSION:  # It has taken the place of a model of that time.
        _inherit(path, old, room, _read_journal(path, old, room, {})[1])
        return model, extra | {"waiting": room.to_saved(), "service": old | {"epoch": None}}
    if "release_2" in old:
        service_2.restore_timing(model, old["release_2"])
    ids = old.get("labelled", {})
    labelled = {name: list(ids.get(name, ())) for name in ("id", "label", "digest")}
    entries, shelved = _read_journal(path, old, room, labelled)
    _inherit(path, old, room, shelved)
    learner = innermost(model)
    if pace := old.get("doubts", {}).get("pace"):
        learner.pace = tuple(Pace(*learner.pace).merged(Pace(*pace)))
    monitor = old.get("monitor", {})
    saved = {name: old[name] for name in _KEPT if name in old} | {
        "version": VERSION,
        "monitor": _without_counts(monitor),
        "labelled": labelled | {"time": [None] * len(labelled["id"])},
        "feed": monitor.get("feed", {"rows": monitor.get("asked", 0)}),
    }
    extra = extra | {"waiting": room.to_saved(), "service": saved}
    if entries:
        return _replayed(path, model, extra, entries, old.get("max_waiting"))
    return model, extra


def _read_journal(
    path: Path, old: _Json, room: WaitingRoom, labelled: dict[str, list[Any]]
) -> tuple[list[_Json], list[WaitingRow]]:
    """Return the entries since the checkpoint, and any rows that another model left on a shelf.

    This model's own shelves go into its `room` and its `labelled` ids, as of the checkpoint.
    """
    journal, expected = _files_beside(path)[0], old.get("shelves", {})
    if not journal.exists():
        if n_shelved := expected.get("waiting"):
            cause = f"{n_shelved:,} of the rows that wait for {path} are in {journal.name}"
            raise InputError(f"{cause}, which is not there; put it back")
        if old.get("running"):
            warn(f"{path} was copied from a running service, and has its labels until then")
        return [], []
    with Database.snapshot(journal) as database:
        query = "SELECT name, checkpoint FROM owner"
        owner = "owner" in database.tables() and database.first(query)
        name, checkpoint = owner or ("", 0)
        is_own = name == expected.get("name") and checkpoint <= expected["checkpoint"]
        mark = expected["checkpoint"] if is_own else checkpoint
        rows = [WaitingRow(**body) for _, body in _shelf(database, "waiting", mark)]
        if is_own:
            room.hold_only([*room.rows.values(), *rows])
            records = [(key, *body.values()) for key, body in _shelf(database, "labelled", mark)]
            for field, column in zip(labelled, zip(*records, strict=True), strict=False):
                labelled[field][:0] = column
        query = "SELECT 1 FROM entries WHERE session IS NOT ?"
        is_foreign = database.first(query, [old.get("session")])
        if is_foreign or (rows and not (is_own or _files_beside(path)[1].exists())):
            raise InputError(
                f"{journal} holds labels for another model than {path}; put that model back, or "
                "delete the journal to give them up"
            )
        query = "SELECT number, entry FROM entries WHERE number > ? ORDER BY number"
        written = list(database.execute(query, [old.get("entries", 0)]))
    if written and written[0][0] != old["entries"] + 1:
        raise InputError(f"{path} is older than its journal; put the latest one back")
    entries: list[_Json] = []
    for entry in (json.loads(text) for _, text in written):
        entries += service_2.entries(entry, room.scale) if isinstance(entry, list) else [entry]
    return entries, [] if is_own else rows


def _shelf(database: Database, table: str, checkpoint: int) -> Iterator[tuple[str, _Json]]:
    if table in database.tables():
        query = f"""SELECT id, body FROM {table}
            WHERE put <= :mark AND (gone IS NULL OR gone > :mark) ORDER BY number"""
        for row_id, body in database.execute(query, {"mark": checkpoint}):
            yield row_id, json.loads(body)


def _inherit(path: Path, old: _Json, room: WaitingRoom, shelved: list[WaitingRow]) -> None:
    """Take over the rows that waited for the model that this one has replaced, if it has."""
    if not (apart := _files_beside(path)[1]).exists():
        return
    try:
        kept = json.loads(apart.read_bytes())
        session, stamp = kept["session"], kept["stamp"]
        earlier = WaitingRoom.from_saved(kept["waiting"])
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{apart} is damaged; delete it to give up the rows in it") from None
    if stamp == old.get("stamp"):
        return
    earlier.hold_only([*earlier.rows.values(), *shelved])
    earlier.rescale(room.scale)
    ids = {row.id for row in earlier.rows.values()} - {None}
    rows = [row for row in room.rows.values() if row.id not in ids]
    if session == old.get("session"):  # An older copy: its other requests have had labels.
        rows = [row for row in rows if row.origin == LOG]
    for row in earlier.rows.values():
        rows.append(replace(row, number=room.meter.rows, origin=REQUEST))
        room.meter.ask()
    room.hold_only(rows)
    room.clock = earlier.clock
    warn(f"{path} has been replaced, and takes over {len(earlier.rows):,} waiting rows")


def _replayed(
    path: Path, model: Any, extra: _Json, entries: list[_Json], max_waiting: int | None
) -> tuple[Any, _Json]:
    """Carry out a journal's entries in a service of their own, and return the file it leaves."""
    with (
        tempfile.TemporaryDirectory(dir=path.parent) as folder,
        warnings.catch_warnings(action="ignore"),
    ):
        learner, copy = innermost(model), Path(folder, path.name)
        recipe, has_duration = learner.recipe, learner.recipe.timing.duration
        learner.recipe = recipe if has_duration else replace(recipe, otherwise=None)
        options = ServiceOptions(max_waiting, max_step=timedelta(days=10**6), short_history=True)
        engine = open_engine(copy, (model, extra), options)
        engine._lateness = SimpleNamespace(see=len, rows_since=lambda row, _: row.cells["waited"])  # type: ignore[assignment]
        with engine.transaction(commits=True):
            for number, entry in enumerate(entries):
                _replay(engine, entry, number)
                engine._teach(is_committed=False)
                while engine._to_watch:
                    engine._to_watch.pop(0)()
        engine.close(math.inf)
        model, extra = modelfile.read(copy)
    del extra["service"]["name"]
    return model, extra


def _replay(engine: Engine, entry: _Json, number: int) -> None:
    store = engine.store
    if entry["kind"] == "watch":
        engine.served.monitor.restore(_without_counts(entry["monitor"]))
        store.feed = Feed(**entry["monitor"]["feed"])
        return
    now, wall = entry["now"], engine.recipe.scale.seconds(entry["now"])
    if entry["kind"] == "ask":
        rows = [_asked(saved, now, number) for saved in entry["rows"]]
        rows = list({id(row) if row.key is None else row.key: row for row in rows}.values())
        for row in list(rows):
            try:
                intake.triage(store, engine.served.reader, [row], now, is_live=False)
            except InputError:  # It was waiting already.
                rows.remove(row)
        with contextlib.suppress(InputError):  # Its caller was told at the time.
            engine._answer_all({0: [*rows]}, wall)
        return
    store.state.clock = entry.get("clock", store.state.clock)
    labels = [*entry.get("labels", ()), *entry.get("corrections", ())]
    for label in labels:
        if match := _match(engine, label, now, number):
            engine._give([match], "", now, wall)
    if not labels:
        engine.waiting.release(now, most=entry.get("most"))


def _asked(saved: _Json, now: float, number: int) -> AskedRow:
    """Return a row of an entry. Its cells are gone, so they stand for no other row's."""
    cells, row_id = {"entry": number, "waited": saved.get("waited", 0)}, saved.get("id")
    row = AskedRow(cells, saved["x"], saved.get("time", now), "time" in saved, row_id)
    row.key, row.weight = None if row_id is None else str(row_id), saved.get("weight", 1.0)
    row.keys, row.uncounted = saved.get("keys", ()), saved.get("uncounted", ())
    return row


def _match(engine: Engine, label: _Json, now: float, number: int) -> Match | None:
    timing, row_id = engine.store.terms.timing, str(label["id"]) if "id" in label else None
    match = Match(0, label["y"], [], weight=label.get("w"))
    if "row" in label:
        match.brought = row = _asked(label["row"], now, number)
        row.key, row.has_label, row.digest = row_id, True, label.get("digest")
        time = row.time = row.time if row.is_timed or engine.recipe.history else None
    elif stored := engine.store.rows_of([str(row_id)]).get(str(row_id)):
        match.rows, time = stored[-1:], stored[-1].time
    else:  # After the crash, `run --resume` has learned it.
        return None
    if match.rows and match.rows[-1].label_time is not None:
        match.label_time = match.rows[-1].label_time
    elif time is None:
        match.label_time = label.get("time", now)
    else:
        match.label_time = label.get("time", time if timing.assumes_label else max(now, time))
    return match
