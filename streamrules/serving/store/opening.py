"""Opening a store for a service, which is its only writer."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamrules.data.block import Block
from streamrules.data.meaning import as_label, is_blank
from streamrules.errors import InputError, warn
from streamrules.logs.recipe import Recipe
from streamrules.rules import RuleSet
from streamrules.rules.card.scaling import positive_of
from streamrules.serving.answering import Answerer
from streamrules.serving.clock import LEAP
from streamrules.serving.database import Database, reading
from streamrules.serving.engine import with_timing
from streamrules.serving.store import past, schema, versions
from streamrules.serving.store.schema import Terms

AT_THE_START = "the command line"
_MOST_CELLS = 2000


def terms_for(answers: Answerer, timing: Recipe) -> Terms:
    """Return the terms of a store that starts with this card or model."""
    recipe, classes, positive = answers.recipe, answers.classes, None
    if answers.learner is None:
        recipe = with_timing(recipe, timing)
    if recipe.positive is not None and classes:
        positive = as_label(recipe.positive, classes)
    elif len(classes) == 2:
        positive = classes[positive_of(answers.rules(), None)]
    return Terms(recipe, answers.numeric, classes, positive)


class Store:
    """The open file, and in `state` what changes with each write: its clock and its cells."""

    def __init__(self, path: Path, named: Path, terms: Terms, timing: Recipe) -> None:
        self.path, self._named, self.database = path, named, Database(path, like=named)
        self.sql = self.database.sql
        with reading(path), self.database.writing() as sql:
            if not sql.execute("SELECT 1 FROM sqlite_master").fetchone():
                schema.create(sql, terms)
            self.terms, self.state = schema.terms_of(sql, path), schema.fact(sql, "state")
            self._cells = set(self.state.setdefault("cells", []))
            if timing:
                self._retime(with_timing(self.terms.recipe, timing))

    @property
    def has_rows(self) -> bool:
        return bool(self.sql.execute("SELECT 1 FROM rows").fetchone())

    def introduce(self, card: RuleSet | None, name: str, wall: float) -> versions.Version:
        """Make a version of what the command line names, unless it is one. None is the model."""
        with self.database.writing() as sql:
            if card is not None:
                try:
                    return self.add(card, AT_THE_START, wall, self._named.name)
                except InputError as error:
                    raise InputError(f"{self._named} cannot join {self.path}: {error}") from None
            known = versions.every(sql)
            if known and not any(own.learns for own in known):
                raise InputError(f"{self.path} serves cards; give a model a store of its own")
            if not known:
                versions.add(sql, name, None, AT_THE_START, wall, self._named.name)
            sql.execute("UPDATE OR IGNORE versions SET version = ? WHERE card IS NULL", [name])
            return next(own for own in versions.every(sql) if own.learns)

    def add(self, card: RuleSet, who: str, wall: float, note: str) -> versions.Version:
        if not versions.named(self.sql, name := card.fingerprint):
            if versions.every(self.sql):
                versions.check(card, self.terms, self._cells)
            versions.add(self.sql, name, card, who, wall, note)
        found = versions.named(self.sql, name)
        assert found is not None
        return found

    def add_past(self, blocks: Iterable[Block]) -> int:
        with self.database.writing() as sql:
            n_rows = past.add(sql, blocks, self.terms)
            (last,) = sql.execute("SELECT max(time) FROM rows WHERE version IS NULL").fetchone()
            schema.set_fact(sql, "past", {"last": last})
        return n_rows

    def follow(self, terms: Terms) -> None:
        """Take up the classes of a model that learns. Its positive class, once known, stays."""
        positive = terms.positive if self.terms.positive is None else self.terms.positive
        own = replace(self.terms, numeric=terms.numeric, classes=terms.classes, positive=positive)
        if own != self.terms:
            self.terms = own
            schema.set_fact(self.sql, "terms", own.to_saved())

    def see(self, rows: list[dict[str, Any]]) -> None:
        """Move the clock, and note which cells the rows have had."""
        for row in rows:
            if "stated" not in row:
                own, before = row.get("time"), self.state.get("clock")
                is_late = own is not None and before is not None and own < before
                is_late = is_late and "goes_back" not in row
                is_late = is_late and self.terms.recipe.scale.seconds(before - own) < LEAP
                self.state["clock"] = before if is_late else own
            if not row["raw"].keys() <= self._cells and len(self._cells) < _MOST_CELLS:
                new = [
                    n for n, own in row["raw"].items() if n not in self._cells and not is_blank(own)
                ]
                self._cells.update(new)
                self.state["cells"] = [*self.state["cells"], *new]

    def latest_time(self, now: Any) -> Any:
        """Return the time of an outcome that has none. At first, that is the past's end."""
        return now if "clock" in self.state else schema.fact(self.sql, "past").get("last") or now

    def _retime(self, recipe: Recipe) -> None:
        if recipe == self.terms.recipe:
            return
        if recipe.history:
            warn("the history now goes by the new delay, which the cards were not fitted with")
        self.terms = terms = replace(self.terms, recipe=recipe)
        self.sql.create_function("due_at", 2, terms.due)
        self.sql.execute("UPDATE rows SET due = due_at(time, label_time)")
        schema.set_fact(self.sql, "terms", terms.to_saved())
