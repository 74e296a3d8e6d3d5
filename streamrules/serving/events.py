"""Taking events into a store: those of `--events` at the start, and those that are sent later."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from streamrules.data.names import matching_names
from streamrules.errors import InputError, listing, options_as_flags, unknown
from streamrules.logs.events.columns import EventBatch, key_of
from streamrules.logs.events.tables import EventTable
from streamrules.logs.recipe import Recipe
from streamrules.readers.event_join import matched
from streamrules.readers.event_reader import EventReader
from streamrules.readers.events import Events
from streamrules.readers.formats.paths import files_of
from streamrules.readers.options import ReadOptions
from streamrules.serving.refusals import FieldError
from streamrules.serving.store.events import StoredEvents, StoredTable
from streamrules.serving.store.rows import Store
from streamrules.serving.watching.monitor import log

_LONGEST_KEY = 256
_AHEAD = 2 * 86_400
"""The seconds by which an event may be dated ahead, which allows for zones and for dates alone."""


def start(store: Store, given: tuple[Events, ...], used: set[str], wall: float) -> None:
    """Store the events of some files, unless they are there already. `used` names tables."""
    recipe = store.terms.recipe
    for events, table in matched(given, recipe.event_tables, used):
        if table is None:
            known = listing(table.name for table in recipe.event_tables) or "none"
            raise InputError(f"the model has no table of events {events.name!r}; it has {known}")
        stored, files = StoredTable(store.database, table), files_of(tuple(map(Path, events.files)))
        stamp = [[str(file), file.stat().st_size, file.stat().st_mtime_ns] for file in files]
        if not stamp or stamp != stored.stamp or not all(map(Path.is_file, files)):
            with _reader(events, table, recipe).opened() as batches:
                n_new = stored.add(_checked(batches, store, stored, wall), stamp)
            log.info("%s new events are stored in %r", f"{n_new:,}", table.name)


class Delivery(NamedTuple):
    """The events of one request, and what tells that request if it is sent again."""

    table: str
    batches: list[EventBatch]
    key: str | None
    digest: str


def delivery(
    events: StoredEvents, recipe: Recipe, name: str, body: object, key: str | None
) -> Delivery:
    """Read a request's events, which are a CSV or a list of objects, as a file's would be."""
    name = str(matching_names([name], events.tables).get(name, name))
    if name not in events.tables:
        raise FieldError("table", unknown("table of events", name, events.tables), 404)
    if key is not None and not 0 < len(key) <= _LONGEST_KEY:
        raise FieldError("Idempotency-Key", f"it must have 1 to {_LONGEST_KEY} characters")
    stored, content = events.tables[name], body
    with tempfile.TemporaryDirectory() as folder, options_as_flags(False):
        if isinstance(body, bytes):
            (source := Path(folder, "events.csv")).write_bytes(body)
        else:
            rows = body if isinstance(body, list) else [body]
            if not all(isinstance(row, dict) for row in rows):
                raise FieldError("", "each event must be an object with its cells by name")
            content = json.dumps(rows, sort_keys=True).encode()
            source = Path(folder, "events.jsonl")
            source.write_text("".join(f"{json.dumps(row)}\n" for row in rows), "utf-8")
        try:
            batches = _sent(source, stored, events, recipe) if body != [] else []
        except InputError as error:
            parts = str(error).replace(f"{source}: ", "").split("; ")  # Options are of no use here.
            cause = "; ".join(part for part in parts if "Events(" not in part) or parts[0]
            raise FieldError("", cause) from None
    return Delivery(name, batches, key, hashlib.sha256(content).hexdigest())  # type: ignore[arg-type]


def _sent(
    source: Path, stored: StoredTable, events: StoredEvents, recipe: Recipe
) -> list[EventBatch]:
    reader = _reader(Events(source), stored.table, recipe)
    with reader.opened() as unread:
        batches = list(unread)
    features = [f for f in events.features.values() if events.table_of(f.table) is stored]
    present = {None, *reader.keys, *reader.numbers, *reader.categories}
    if absent := {name for f in features for name in (f.key, f.column)} - present:
        cure = "send null for a value that is missing"
        raise InputError(f"the events lack {listing(absent)}; {cure}")
    return batches


def _reader(events: Events, table: EventTable, recipe: Recipe) -> EventReader:
    columns = [*table.numbers, *table.categories]
    return EventReader(events, ReadOptions(recipe), table, columns, recipe.scale)


def take(store: Store, events: StoredEvents, sent: Delivery, wall: float) -> dict[str, int]:
    """Store a request's events, unless it is a repeat. Return how many were which."""
    database = store.database
    n_events = sum(len(batch.times) for batch in sent.batches)
    if sent.key is not None:
        database.define(["CREATE TABLE IF NOT EXISTS deliveries (key TEXT PRIMARY KEY, digest)"])
        key = json.dumps([sent.table, sent.key])
        if earlier := database.first("SELECT digest FROM deliveries WHERE key = ?", [key]):
            if earlier[0] != sent.digest:
                raise FieldError("Idempotency-Key", "this key has come with other events", 409)
            return {"accepted": 0, "repeated": n_events}
        database.execute("INSERT INTO deliveries VALUES (?, ?)", [key, sent.digest])
    stored = events.tables[sent.table]
    for batch in _checked(sent.batches, store, stored, wall):
        for name, keys in batch.keys.items():
            values = list(map(key_of, keys.tolist()))
            stored.check_zeros(name, values, values)
        events.forget(stored, batch)
    stored.add(sent.batches)
    return {"accepted": n_events, "repeated": 0}


def _checked(
    batches: Iterable[EventBatch], store: Store, stored: StoredTable, wall: float
) -> Iterator[EventBatch]:
    """Refuse an event of the future, which would make the table look up to date until then."""
    scale, latest = store.terms.recipe.scale, stored.coverage.last if stored.coverage else 0
    present = max(wall, scale.seconds(store.state.clock or 0), max(stored.table.last, latest) / 1e6)
    for batch in batches:
        if scale.dates and (seconds := batch.times.max() / 1e6) > present + _AHEAD:
            raise InputError(f"an event is dated {scale.written(scale.at(seconds))}, in the future")
        yield batch
