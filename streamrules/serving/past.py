"""The rows of `--past`: each is stored once, however often and in whatever parts it is given."""

import contextlib
import json
import math
import warnings
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import evaluators
from streamrules.data.block import Block
from streamrules.data.meaning import as_key
from streamrules.errors import InputError, option
from streamrules.logs.counting import Counting
from streamrules.logs.history.needs import HistoryTally, Needs
from streamrules.logs.history.state import key_column
from streamrules.logs.slips import Pace
from streamrules.logs.timing import scale_of, stamps_of, times_of
from streamrules.readers.formats.paths import files_of
from streamrules.readers.options import ReadOptions
from streamrules.readers.settling import Expected
from streamrules.rules import RuleSet
from streamrules.serving.answering import LearnerAnswers
from streamrules.serving.learning import Learning
from streamrules.serving.outcomes import label_of
from streamrules.serving.store import assessing, history, schema, versions
from streamrules.serving.store.rows import Change, Store, StoredRow
from streamrules.serving.store.waiting import Waiting
from streamrules.serving.watching.monitor import log
from streamrules.streams.settled import Moment

_WHO = "--past"


def check(card: RuleSet, given: ReadOptions, needs: Needs) -> None:
    """Refuse a past, or the lack of one, that would give a new store too short a history."""
    from streamrules.readers.read import TableStream

    if given.past is None:
        HistoryTally(needs).check(goes_on=True)
    elif needs.known or needs.n_labels:
        stream = TableStream(Path(given.past), given, Expected.to_validate(card, needs))
        counting = Counting(card.recipe, needs=needs)
        deque(counting.over(stream.past() or ()), maxlen=0)
        counting.check(goes_on=True)


def read(
    store: Store, rules: RuleSet, learning: Learning | None, given: ReadOptions, wall: float
) -> None:
    """Count the past's history, and validate a card on the part that it was not fitted to."""
    database, paths = store.database, [Path(path) for path in (given.past, given.outcomes) if path]
    files, name = files_of(tuple(paths)), store.state.epoch or rules.fingerprint
    stamp = [name, *([str(f), f.stat().st_size, f.stat().st_mtime_ns] for f in files)]
    if all(map(Path.is_file, files)) and schema.fact(database, "past").get("stamp") == stamp:
        return
    from streamrules.readers.read import TableStream

    expected = Expected.to_validate(rules, Needs({}))  # `check` has done the checking.
    if store.terms.recipe.history:
        blocks = TableStream(paths[0], given, expected._replace(recipe=store.terms.recipe)).past()
        n_rows, changes = _add(store, blocks or (), learning.answers if learning else None, wall)
        if learning:
            Waiting(store).take_outcomes(change for change in changes if change.row.origin)
        n_corrected = sum(change.row.label is not None for change in changes)
        notice = "%s new rows of the past count towards the history, and %s outcomes are corrected"
        log.info(notice, f"{n_rows:,}", f"{n_corrected:,}")
        query = """SELECT DISTINCT time FROM rows
            WHERE version IS NULL AND time IS NOT NULL ORDER BY 1"""
        seconds = [store.terms.recipe.scale.seconds(time) for (time,) in database.execute(query)]
        store.state.take_up(Pace().after(np.array(seconds)), paths[0].stat().st_mtime)
    if not learning and (fitted_until := assessing.fitted_until(rules, store.terms)) > -math.inf:
        stream = TableStream(paths[0], replace(given, past=None), expected)
        with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
            since = Moment(fitted_until + 1)
            measures = evaluators.validate(rules, stream, since=since, short_history=True).measures
            known = {name: value for name, value in measures.items() if value == value}
            versions.set_validation(database, rules.fingerprint, known)
    schema.set_fact(database, "past", schema.fact(database, "past") | {"stamp": stamp})


def _add(
    store: Store, blocks: Iterable[Block], model: LearnerAnswers | None, wall: float
) -> tuple[int, list[Change]]:
    """Store the rows that are new, and the outcomes that are. Return their number, and those."""
    database, terms, n_new, changed = store.database, store.terms, 0, list[Change]()
    unnamed, balance_end = _Unnamed(store), history.end_of(history.balance_of(store), terms)
    for block in blocks:
        rows, new, changes = list(_rows_in(block, store, model)), [], []
        stored = store.rows_of(list({row_id for row_id, *_ in rows} - {None}))
        listed = set()
        for row_id, time, label, known, *keys in rows:
            if row_id in stored:
                row = _same_row(stored[row_id], time)
                if label not in (None, row.label) and not _was_corrected(store, row, label):
                    known = row.label_time if row.label else max(known, row.time or known)
                    copies = [r for r in stored[row_id] if row.number in (r.number, r.twin)]
                    changes += [Change(copy, label, known) for copy in copies]
            elif not unnamed.has(time, keys) if row_id is None else row_id not in listed:
                in_balance = history.WHOLLY if time < balance_end else None
                new.append((row_id, time, label, known, terms.due(time, known), in_balance, *keys))
                listed.add(row_id)
        store.insert("id, time, label, label_time, due, in_balance", new)
        store.give_outcomes(changes, _WHO, wall)
        n_new, changed = n_new + len(new), changed + changes
    (last,) = database.first("SELECT max(time) FROM rows WHERE version IS NULL")
    schema.set_fact(database, "past", {"last": last})
    return n_new, changed


def _same_row(stored: list[StoredRow], time: float) -> StoredRow:
    """Return the one of an id's rows that a row of the past is."""
    originals = [row for row in stored if row.twin is None] or stored
    return next((row for row in originals if row.time == time), originals[-1])


def _was_corrected(store: Store, row: StoredRow, label: str) -> bool:
    """Tell whether a caller has put another outcome in the place of this one, which is stale."""
    trail = schema.audit_trail(store.database, "id = ? AND who <> ?", row.id, _WHO)
    return any(entry["note"].startswith(f"from {json.loads(label)!r} to") for entry in trail)


class _Unnamed:
    """Tells the rows without ids that are stored already, by their times and keys."""

    def __init__(self, store: Store) -> None:
        self._store, self._n_stored = store, store.next_number()
        span = "SELECT min(time), max(time) FROM rows WHERE version IS NOT NULL"
        self._first, self._last = store.database.first(span)
        self._counts: Counter[tuple[Any, ...]] | None = None

    def has(self, time: float, keys: list[str | None]) -> bool:
        if self._counts is None:
            columns = ", ".join(self._store.terms.key_columns)
            query = f"SELECT time, {columns} FROM rows WHERE number < ?"
            self._counts = Counter(self._store.database.execute(query, [self._n_stored]))
        if self._counts[time, *keys]:
            self._counts[time, *keys] -= 1
            return True
        if self._first is not None and self._first <= time <= self._last:
            raise InputError(
                f"the past has a row of {self._store.terms.recipe.scale.written(time)}, when the "
                f"service was answering, and cannot tell if it was asked; give {option('id')}"
            )
        return False


def _rows_in(block: Block, store: Store, model: LearnerAnswers | None) -> Iterator[tuple[Any, ...]]:
    """Yield each row's id, time, label as JSON, label time and keys."""
    stamps, terms, scale = stamps_of(block), store.terms, store.terms.recipe.scale
    if scale_of(block).dates != scale.dates:
        raise InputError(f"the times of the past {scale_of(block).unlike(scale)}")
    times = times_of(block)
    known = times if stamps.label_times is None else stamps.label_times
    labelled = (block.labels.codes >= 0) & (known != scale.never)
    written = [json.dumps(label_of(label, terms, model)) for label in block.labels.values]
    labels = np.where(labelled, block.labels.mapped(written, None, object), np.array(None))
    label_times = np.where(labelled, known.astype(object), np.array(None))
    ids = [None] * len(block) if stamps.ids is None else map(as_key, stamps.ids)
    columns = [key_column(block, name) for name in terms.recipe.history]
    keys = [column.mapped(list(map(as_key, column.values)), None, object) for column in columns]
    return zip(ids, times.tolist(), labels, label_times, *keys, strict=True)
