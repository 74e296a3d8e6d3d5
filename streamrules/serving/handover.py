"""Handing a model's waiting rows and history from its file to a database, and back.

While a model is served, its file is a checkpoint: the model, and a `position` among the lessons of
one `epoch`. Any other model that is put in its place begins a new epoch. A service that stops
leaves the file whole, so that it can be moved, or resumed by `run`.
"""

import itertools
import json
import math
import os
import uuid
from pathlib import Path
from typing import Any

from streamrules.errors import InputError, RowError, warn
from streamrules.logs.room import LOG, REQUEST, WaitingRow
from streamrules.logs.slips import Pace
from streamrules.serving.database import Database, remove
from streamrules.serving.learning import VERSION, Learning
from streamrules.serving.store import history, schema
from streamrules.serving.store.rows import Store, StoredRow
from streamrules.serving.store.waiting import REMEMBERED, Waiting
from streamrules.serving.watching.monitor import Feed

MOST_IN_THE_FILE = 100_000
"""With more rows waiting, a service that stops leaves them in its database, to restart quickly."""
_ROWS_CHECKED = 1000
_ROUNDING = 1e-6  # Of a time in seconds.


def private_database(model: Path) -> Path:
    """Return where the database of a model is, if it is served without --store."""
    return Path(f"{model.resolve()}.db")


def database_of(model: Path, saved: dict[str, Any]) -> Path | None:
    """Return the database without which a model file is not whole, if there is one."""
    if saved.get("version", 0) > VERSION:
        raise InputError(f"{model} was served by a newer streamrules")
    if not (saved.get("running") or saved.get("left")):
        return None
    return model.resolve().parent / saved["store"] if saved["store"] else private_database(model)


def to_resume(model: Path, extra: dict[str, Any]) -> dict[str, Any]:
    """Return what a file holds beside its model, for a run after which that is another model."""
    if "live" in extra:
        from streamrules.migrations import service_2

        extra = service_2.upgraded(extra)
    if (saved := extra.get("service")) is None:
        return extra
    if saved.get("running"):
        is_old = saved["version"] < VERSION
        raise not_whole(model, Path(f"{model}.journal") if is_old else database_of(model, saved))
    return extra | {"service": {name: saved[name] for name in saved.keys() - {"epoch", "name"}}}


def not_whole(model: Path, database: Path | None) -> InputError:
    """Build the error for a model file that has been parted from its database."""
    if database and not database.exists():
        return InputError(
            f"the latest labels, the waiting rows and any history of {model} were in {database}, "
            "which is gone; put it back, or go on without: `streamrules backup --checkpoint-only`"
        )
    is_private = str(database).endswith((f"{model.name}.db", ".journal"))
    store = "" if is_private else f" with --store {database}"
    return InputError(
        f"the latest labels and the waiting rows of {model} are in {database}; serve it there"
        f"{store} and stop it, or copy it with `streamrules backup`"
    )


def is_checkpoint(learning: Learning, store: Store) -> bool:
    """Tell whether a database has just the lessons that a model lacks."""
    state = store.state
    return (
        learning.saved.get("epoch") == state.epoch
        and state.saved <= learning.position <= state.position
    )


def begin_epoch(learning: Learning, store: Store, came: float) -> None:
    """Put a model's waiting rows and history into a database, beside the rows that are there.

    The model's latest row `came` at that real time.
    """
    saved, state, room = learning.saved, store.state, learning.room
    learner = learning.answers.learner
    _check_fit(learning, store)
    store.go_by(learner.recipe)
    room.rescale(learner.recipe.scale)
    waiting = Waiting(store)
    carried, state.inherited = _carry_over(learning, store, waiting), store.next_number() - 1
    _add_rows(store, waiting, list(room.rows.values()), saved.get("labelled", {}))
    carried -= set(store.database.execute("SELECT number FROM waiting WHERE turn >= 0"))
    turns = enumerate(sorted(carried), room.meter.rows)
    query = "UPDATE waiting SET turn = ? WHERE number = ?"
    store.database.execute_many(query, [(turn, number) for turn, (number,) in turns])
    waiting.recount()
    if carried:
        _check_learnable(learning, store, waiting)
        warn(f"{learning.path} has been replaced, and takes over {len(carried):,} waiting rows")
    if learner.key_history and learner.key_history.suits(*history.subject(store.terms)):
        history.set_balance(store, learner.key_history)
    if not store.feed.rows:
        store.feed = Feed(**saved.get("feed", {}))
    if room.clock is not None:
        state.clock = max(room.clock, state.clock or room.clock)
    state.take_up(room.pace.merged(Pace(*learner.pace)), came)
    state.turns, state.period, state.epoch = room.meter.rows + len(carried), (), uuid.uuid4().hex
    state.expired, state.lines = saved.get("expired", 0), saved.get("lines", 0)
    state.saved = state.position
    if "name" not in saved:
        saved |= {"name": learning.answers.rules().fingerprint, "named_at": saved.get("learned", 0)}
    schema.set_fact(store.database, "model monitor", {})


def _check_fit(learning: Learning, store: Store) -> None:
    """Refuse a model that could not go on with the rows of a database."""
    recipe, before, state = learning.answers.recipe, store.terms.recipe, store.state
    needed = database_of(learning.path, learning.saved)
    if needed and learning.saved["database"] != state.name:
        raise not_whole(learning.path, needed)
    is_unsaved = state.position > state.saved and learning.saved.get("database") != state.name
    if is_unsaved and not store.on_record:
        raise _orphaned(learning.path)
    scales = [(each.scale.dates, each.scale.unit) for each in (recipe, before)]
    if scales[0] != scales[1] or (store.on_record and recipe.history != before.history):
        raise _misfit(learning, store, "its times or its history are of another kind")


def _orphaned(model: Path) -> InputError:
    return InputError(
        f"{private_database(model)} holds labels for another model than {model}; put that model "
        "back, or delete the database to give them up"
    )


def start_afresh(model: Path) -> None:
    """Delete the private database of a model that has been deleted, unless it has more labels."""
    with Database.snapshot(private_database(model)) as database:
        if "lessons" in database.tables() and database.first("SELECT 1 FROM lessons"):
            raise _orphaned(model)
    remove(private_database(model))


def _check_learnable(learning: Learning, store: Store, waiting: Waiting) -> None:
    rows = itertools.islice(waiting.rows(), _ROWS_CHECKED)
    learner, known = learning.answers.learner, learning.answers.classes or (0,)
    examples = [(row.x, known[0] if row.label is None else row.label) for row in rows]
    try:
        learner.validate_examples(examples)
    except RowError as error:
        raise _misfit(learning, store, error.cause) from None


def _misfit(learning: Learning, store: Store, cause: object) -> InputError:
    cure = "give it a store of its own" if store.on_record else "delete that file to give them up"
    return InputError(
        f"{learning.path} cannot go on with the rows in {store.path}: {cause}; {cure}"
    )


def _carry_over(learning: Learning, store: Store, waiting: Waiting) -> set[tuple[int]]:
    """Leave waiting only the requests that the model's file knows nothing of, and return those."""
    saved, state, execute = learning.saved, store.state, store.database.execute
    position = saved["position"] if saved.get("epoch") == state.epoch else state.saved
    lessons = waiting.lessons_after(max(position, state.saved))
    unlearned = [
        (number, WaitingRow(0, x, row_id, time, None, None, weight, REQUEST, forecast))
        for number, (_, _, _, row_id, time, _, weight, x, forecast, _) in lessons
        if number is not None and x is not None
    ]
    waiting.forget_lessons()
    waiting.hold(unlearned)
    due = "SELECT due FROM rows WHERE rows.number = waiting.number"
    execute(f"UPDATE waiting SET turn = -1, due = ({due})")
    seen = saved.get("seen", {}).get(state.name, 0)
    known = execute("SELECT number FROM waiting WHERE number <= ? OR origin = ?", [seen, LOG])
    waiting.give_up([number for (number,) in known])
    if state.name not in saved.get("seen", {}) and (pace := learning.answers.learner.pace):
        # It was trained elsewhere, on a log that has the labelled rows up to its own latest.
        latest = store.terms.recipe.scale.at(Pace(*pace).latest + _ROUNDING)
        query = "SELECT number FROM waiting JOIN rows USING (number) WHERE time <= ? AND label > ''"
        waiting.give_up([number for (number,) in execute(query, [latest])])
    return set(execute("SELECT number FROM waiting"))


def _add_rows(
    store: Store, waiting: Waiting, rows: list[WaitingRow], labelled: dict[str, list[Any]]
) -> None:
    """Let a file's rows wait, each as the stored row that it is, or else as a new one."""
    database, terms, number = store.database, store.terms, store.next_number()
    no_keys = [None for _ in terms.key_columns]
    stored = store.rows_of([*labelled.get("id", ()), *(r.id for r in rows if r.id is not None)])
    new, updates, held = list[tuple[Any, ...]](), [], []
    columns = (labelled.get(name, ()) for name in ("id", "label", "digest", "time"))
    for row_id, label, digest, time in zip(*columns, strict=True):
        if row_id not in stored:
            outcome: tuple[Any, ...] = json.dumps(label), time, None  # It is not due again.
            new.append((number, row_id, time, *outcome, digest, history.WHOLLY, *no_keys))
            database.execute("INSERT INTO settled VALUES (NULL, ?)", [number])
            number += 1
    for row in rows:
        label, known = None, None
        if row.label is not None:
            label = json.dumps(row.label)
            known = next(t for t in (row.label_time, row.time, -math.inf) if t is not None)
        copy = stored[row.id][-1] if row.id in stored else None
        if copy and _is_same_moment(copy, row, store):
            row.time = copy.time
            label, known = (copy.label, copy.label_time) if copy.label else (label, known)
            updates.append((label, known, terms.due(row.time, known), copy.number))
        else:
            keys = history.as_keys(row.keys, terms) or no_keys
            outcome = label, known, terms.due(row.time, known)
            new.append((number, row.id, row.time, *outcome, None, None, *keys))
            copy, number = None, number + 1
        row.label, row.label_time = label, known
        row.origin = LOG if row.origin == LOG else REQUEST
        held.append((copy.number if copy else number - 1, row))
    store.insert("number, id, time, label, label_time, due, digest, in_balance", new)
    query = "UPDATE rows SET label = ?, label_time = ?, due = ?, expired = NULL WHERE number = ?"
    database.execute_many(query, updates)
    database.execute_many("DELETE FROM waiting WHERE number = ?", [row[-1:] for row in updates])
    waiting.hold(held)


def _is_same_moment(stored: StoredRow, row: WaitingRow, store: Store) -> bool:
    """Tell if two rows of one id are one. Release 3 read the clock for each of its two files."""
    if None in (stored.time, row.time) or row.origin == LOG:
        return bool(stored.time == row.time)
    return bool(store.terms.recipe.scale.seconds(abs(stored.time - row.time)) < 1)


def save(learning: Learning, store: Store, waiting: Waiting, most_waiting: float | None) -> None:
    """Write a checkpoint, or a whole file that has up to `most_waiting` rows if that is given."""
    state, room, learner = store.state, learning.room, learning.answers.learner
    learning.count_turns(state.turns)
    room.clock, learner.pace = state.clock, tuple(state.pace) if Pace(*state.pace) != Pace() else ()
    if state.period and learner.recipe.time is not None:
        first, last = map(room.scale.written, state.period)
        learner.period = learner.period[0] if learner.period else first, last
    store_path = os.path.relpath(store.path.resolve(), learning.path.resolve().parent)
    seen = {**learning.saved.get("seen", {}), state.name: 0}
    beside = {
        **{"position": state.position, "database": state.name, "seen": seen, "left": 0},
        **{"store": store_path if store.on_record else None, "running": most_waiting is None},
        **{"expired": state.expired, "lines": state.lines, "feed": vars(store.feed)},
    }
    try:
        if most_waiting is not None:
            learner.key_history = history.whole(store)
            beside["labelled"] = _labelled(store)
            if state.waiting > most_waiting:
                beside["left"] = state.waiting
            else:
                room.hold_only(waiting.rows())
                seen[state.name] = store.next_number() - 1
        learning.save(**beside)
    finally:
        room.rows.clear()
        learner.key_history = None


def _labelled(store: Store) -> dict[str, list[Any]]:
    """Return the latest ids that the model has learned, by which a label sent again is told."""
    query = f"""
        SELECT id, label, digest, time FROM rows WHERE id IS NOT NULL AND expired IS NULL
        AND number IN (SELECT number FROM settled UNION ALL SELECT number FROM lessons)
        ORDER BY number DESC LIMIT {REMEMBERED}"""
    latest = {row[0]: row for row in reversed(list(store.database.execute(query)))}.values()
    ids, written, digests, times = map(list, zip(*latest, strict=True)) if latest else [[]] * 4
    otherwise = store.terms.timing.otherwise
    labels = {text: json.loads(text) if text else otherwise for text in {*written}}
    return {"id": ids, "label": [*map(labels.get, written)], "digest": digests, "time": times}
