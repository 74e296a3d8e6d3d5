"""Opening a store for a service, which is its only writer."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from streamrules.data.block import Block
from streamrules.data.meaning import as_label, is_blank
from streamrules.data.values import Label
from streamrules.errors import InputError, warn
from streamrules.logs.recipe import Recipe
from streamrules.rules import RuleSet
from streamrules.rules.card.scaling import positive_of
from streamrules.serving.answering import Answerer, RowToRecord
from streamrules.serving.clock import LEAP
from streamrules.serving.database import Database, reading
from streamrules.serving.engine import with_timing
from streamrules.serving.store import history, schema, versions
from streamrules.serving.store.schema import Terms
from streamrules.serving.store.versions import Version

_AT_THE_START = "the command line"
_MOST_CELLS = 2000


class Store:
    """The open file, and in `state` what changes with each write: its clock and its cells' names.

    A new store takes its terms from `answerer`, the card or model that came from `model_path`.
    `timing` is a delay and an `otherwise` to go by from now on.
    """

    def __init__(self, path: Path, model_path: Path, answerer: Answerer, timing: Recipe) -> None:
        recipe = answerer.recipe if answerer.learner else with_timing(answerer.recipe, timing)
        terms = Terms(recipe, answerer.numeric, answerer.classes, _positive_class(answerer))
        self.path, self._model_path = path, model_path
        self.database = Database(path, like=model_path)
        self.sql = self.database.sql
        with reading(path), self.database.writing() as sql:
            if not sql.execute("SELECT 1 FROM sqlite_master").fetchone():
                schema.create(sql, terms)
            self.terms, self.state = schema.terms_of(sql, path), schema.fact(sql, "state")
            self._cells = set(self.state.setdefault("cells", []))
            if timing:
                self._retime(with_timing(self.terms.recipe, timing))

    def _retime(self, recipe: Recipe) -> None:
        if recipe == self.terms.recipe:
            return
        if recipe.history:
            warn("the history now goes by the new delay, which the cards were not fitted with")
        self.terms = replace(self.terms, recipe=recipe)
        self.sql.create_function("due_at", 2, self.terms.due)
        self.sql.execute("UPDATE rows SET due = due_at(time, label_time)")
        schema.set_fact(self.sql, "terms", self.terms.to_saved())

    @property
    def has_rows(self) -> bool:
        """Whether it holds any decision or row of the past."""
        return bool(self.sql.execute("SELECT 1 FROM rows").fetchone())

    def introduce(self, card: RuleSet | None, name: str, wall_time: float) -> Version:
        """Make a version of what the command line names, unless it is one. None is the model."""
        file = self._model_path
        with self.database.writing() as sql:
            if card is not None:
                try:
                    return self.add(card, _AT_THE_START, wall_time, file.name)
                except InputError as error:
                    raise InputError(f"{file} cannot join {self.path}: {error}") from None
            if not (known := versions.every(sql)):
                return versions.add(sql, name, None, _AT_THE_START, wall_time, file.name)
            if not any(version.learns for version in known):
                raise InputError(f"{self.path} serves cards; give a model a store of its own")
            sql.execute("UPDATE OR IGNORE versions SET version = ? WHERE card IS NULL", [name])
            return next(version for version in versions.every(sql) if version.learns)

    def add(self, card: RuleSet, who: str, wall_time: float, note: str) -> Version:
        """Return a card's version, which is added if it is new and can score the stored rows."""
        if known := versions.named(self.sql, card.fingerprint):
            return known
        if versions.every(self.sql):
            versions.check(card, self.terms, self._cells)
        return versions.add(self.sql, card.fingerprint, card, who, wall_time, note)

    def add_past(self, blocks: Iterable[Block]) -> int:
        """Store the rows of `--past`, and return how many of them were new."""
        with self.database.writing() as sql:
            n_rows = history.add_past(sql, blocks, self.terms)
            (last,) = sql.execute("SELECT max(time) FROM rows WHERE version IS NULL").fetchone()
            schema.set_fact(sql, "past", {"last": last})
        return n_rows

    def follow(self, model: Answerer) -> None:
        """Take up the classes of a model that learns. Its positive class, once known, stays."""
        terms = self.terms
        if (model.classes, model.numeric) != (terms.classes, terms.numeric):
            positive = _positive_class(model) if terms.positive is None else terms.positive
            self.terms = Terms(terms.recipe, model.numeric, model.classes, positive)
            schema.set_fact(self.sql, "terms", self.terms.to_saved())

    def see(self, rows: list[RowToRecord]) -> None:
        """Move the clock, and note which cells the rows have had."""
        for row in rows:
            if "stated" not in row and not self._is_out_of_order(row):
                self.state["clock"] = row.get("time")
            cells = row["cells"]
            if not cells.keys() <= self._cells and len(self._cells) < _MOST_CELLS:
                new = [name for name in cells if not (name in self._cells or is_blank(cells[name]))]
                self._cells.update(new)
                self.state["cells"] = [*self.state["cells"], *new]

    def _is_out_of_order(self, row: RowToRecord) -> bool:
        clock = self.state.get("clock")
        if clock is None or "time" not in row or "goes_back" in row or row["time"] >= clock:
            return False
        return self.terms.recipe.scale.seconds(clock - row["time"]) < LEAP

    def latest_time(self, now: float) -> float:
        """Return the time of an outcome that has none. At first, that is the past's end."""
        return now if "clock" in self.state else schema.fact(self.sql, "past").get("last") or now


def _positive_class(answerer: Answerer) -> Label:
    classes = answerer.classes
    if answerer.recipe.positive is not None and classes:
        return as_label(answerer.recipe.positive, classes)
    return classes[positive_of(answerer.rules(), None)] if len(classes) == 2 else None
