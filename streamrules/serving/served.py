"""A version that can answer, with what reads its rows and what watches it."""

import contextlib
from dataclasses import replace
from typing import Any, NamedTuple, Self

from streamrules.errors import InputError
from streamrules.serving.answering import Answerer, AskedRow, CardAnswers, answer
from streamrules.serving.intake import RowReader
from streamrules.serving.learning import Learning
from streamrules.serving.refusals import Blame
from streamrules.serving.store import decisions, events, versions
from streamrules.serving.store.rows import Store
from streamrules.serving.store.versions import Version
from streamrules.serving.watching.monitor import Monitor

_ROWS_REPLAYED, _REPLAYED_AT_ONCE = 2000, 250
_SHARED_OPTIONS = ("time", "time_format", "history", "delay", "numeric_times", "zoned_times")
"""What any card that serves takes from the store's recipe."""
_SEEN = ("date_order", "zone")
"""What it takes from there if the store knows it."""


class Served(NamedTuple):
    """A card or the model that learns, ready to answer."""

    version: Version
    answerer: Answerer
    reader: RowReader
    monitor: Monitor

    @classmethod
    def model(cls, store: Store, learning: Learning) -> Self:
        """Return the version that learns."""
        version = next(each for each in versions.every(store.database) if each.learns)
        reader = RowReader(learning.answers, learning.answers.recipe, store, remembers=True)
        return cls(version, learning.answers, reader, learning.monitor)

    @classmethod
    def card(cls, store: Store, version: Version, watched: dict[str, Any], remembers: bool) -> Self:
        """Return a card of the store. Its monitor is shown the latest decisions that it missed."""
        card, first = versions.card_of(store.database, version), store.terms.recipe
        shared = {name: getattr(first, name) for name in _SHARED_OPTIONS}
        shared |= {name: getattr(first, name) or getattr(card.recipe, name) for name in _SEEN}
        recipe, answers = replace(card.recipe, **shared), CardAnswers(card)
        watched = watched if watched.get("version", version.version) == version.version else {}
        monitor, needed = Monitor(answers, watched), set(card.features())
        monitor.scale = recipe.scale
        query = """SELECT time, x, derived FROM decisions
            WHERE number > ? ORDER BY number DESC LIMIT ?"""
        stored = list(store.database.execute(query, [watched.get("last", 0), _ROWS_REPLAYED]))[::-1]
        with contextlib.suppress(InputError):  # An earlier version may have taken what this cannot.
            times = [time for time, _, _ in stored]
            cells = [decisions.features_in(x, derived, store.terms) for _, x, derived in stored]
            events.complete(store.database, first, events.used_by(card), cells, times)
            pairs = zip(cells, times, strict=True)
            rows = [AskedRow({}, recipe.apply(x, needed), time) for x, time in pairs]
            for start in range(0, len(rows), _REPLAYED_AT_ONCE):
                part = rows[start : start + _REPLAYED_AT_ONCE]
                monitor.see(part, *answer(answers, [row.x for row in part]), reviews=False)
        if stored:
            monitor.review()
        return cls(version, answers, RowReader(answers, recipe, store, remembers), monitor)

    def read_again(self, rows: list[AskedRow], wall: float) -> list[AskedRow]:
        """Return rows that were read for a model with the features of this card."""
        for_card = []
        with Blame("x") as blame:
            for blame.place, row in enumerate(rows):
                x = self.reader.read(row.cells, wall, row.time).x
                for_card.append(replace(row, x=row.with_counted(x)))
        return for_card

    def watched(self, store: Store) -> dict[str, Any]:
        """Return what a card's monitor has seen, and up to which decision."""
        (last,) = store.database.first("SELECT max(number) FROM decisions")
        return self.monitor.watched() | {"version": self.version.version, "last": last or 0}
