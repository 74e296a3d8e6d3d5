"""Putting the rows of `--past` into a store, where they count towards the history."""

import json
import sqlite3
from collections.abc import Iterable
from typing import Any

from streamrules.data.block import Block
from streamrules.data.meaning import as_key
from streamrules.errors import InputError, warn
from streamrules.logs.history.counting import log_rows
from streamrules.serving.store import outcomes, schema
from streamrules.serving.store.schema import Terms


def add(sql: sqlite3.Connection, blocks: Iterable[Block], terms: Terms) -> int:
    """Store the rows that are new, and outcomes that known rows lack. Return how many are new."""
    n_new, n_skipped = 0, 0
    first, last = sql.execute("SELECT min(time), max(time) FROM rows").fetchone()
    for block in blocks:
        rows = _rows_in(block, terms)
        query = "SELECT id, label IS NULL, number, time FROM rows WHERE id IN ({}) ORDER BY number"
        known = {own[0]: own[1:] for own in schema.in_batches(sql, query, [row[0] for row in rows])}
        new, labelled = [], []
        for key, time, label, came, *keys in rows:
            if key is None and first is not None and first <= time <= last:
                n_skipped += 1
            elif key not in known:
                new.append((key, time, label, came, terms.due(time, came), *keys))
                known |= {} if key is None else {key: (False, 0, time)}
            elif label is not None and known[key][0]:
                came = max(came, asked := known[key][2])
                labelled.append((label, came, terms.due(asked, came), known[key][1]))
        marks = ", ?" * len(terms.recipe.history)
        sql.executemany(
            f"INSERT INTO rows VALUES (NULL, ?, ?, NULL, NULL, NULL, ?, ?, NULL, ?{marks})", new
        )
        sql.executemany(
            "UPDATE rows SET label = ?, label_time = ?, due = ? WHERE number = ?", labelled
        )
        n_new += len(new)
    if n_skipped:
        warn(
            f"{n_skipped:,} rows of the past have no id and lie within the time that the store "
            "covers, so they are taken to be there already"
        )
    return n_new


def _rows_in(block: Block, terms: Terms) -> list[tuple[Any, ...]]:
    """Return each row's id, time, label as JSON, label's time and keys."""
    rows, scale = log_rows(block, terms.recipe), terms.recipe.scale
    if rows.scale.dates != scale.dates:
        raise InputError(f"the times of the past {rows.scale.unlike(scale)}")
    written = [json.dumps(outcomes.label_of(own, terms)) for own in block.labels.values]
    labels, times = block.labels.mapped(written, None, object).tolist(), rows.times.tolist()
    came = times if rows.label_times is None else rows.label_times.tolist()
    labels = [None if time == scale.never else own for own, time in zip(labels, came, strict=True)]
    ids = [None] * len(block) if rows.ids is None else map(as_key, rows.ids)
    keys = [own.mapped(list(map(as_key, own.values)), None, object) for own in rows.keys]  # type: ignore[attr-defined]
    came = [time if own else None for own, time in zip(labels, came, strict=True)]
    return list(zip(ids, times, labels, came, *keys, strict=True))
