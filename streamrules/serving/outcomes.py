"""Matching the labels of a request to their rows, and refusing those that cannot be taken."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic_core import from_json

from streamrules.base.inspection import layers
from streamrules.data.block import Categorical, Stamps
from streamrules.data.meaning import as_builtin, as_label, is_blank, position_of, same_value
from streamrules.data.values import Label, Row
from streamrules.errors import InputError, LabelError, RowError
from streamrules.logs.room import REQUEST
from streamrules.logs.slips import StepLimit
from streamrules.rules import Costs
from streamrules.serving import refusals
from streamrules.serving.answering import AskedRow, LearnerAnswers
from streamrules.serving.clock import HALF_A_YEAR
from streamrules.serving.intake import RowReader, digest_of
from streamrules.serving.messages import Message
from streamrules.serving.refusals import CORRECTED, EXPIRED, REPEATED, Blame, FieldError
from streamrules.serving.store.rows import Change, Store, StoredRow
from streamrules.serving.store.schema import StoreTerms
from streamrules.streams.targets import look_measured, to_learn
from streamrules.wrappers.costs import CostSensitive

if TYPE_CHECKING:
    from streamrules.serving.engine import ServiceOptions

_TOO_LATE = "it came after the row's delay had ended, so the assumed outcome stands"
_FIRST_TIME = "it keeps the time of the outcome that it corrects"
_FAR_AHEAD = "its time is over half a year from now, and it does not count until then"
_STAYS_LEARNED = "the model has already learned the earlier label, and cannot unlearn it"
_GIVEN_UP = "it is on record, but its row no longer waits, so the model will not learn it"


@dataclass(slots=True)
class Match:
    """A label with its row, which is either stored, with any copies, or has been `brought`."""

    place: int  # In the request.
    label: Label
    rows: Sequence[StoredRow]
    brought: AskedRow | None = None
    result: str = refusals.RECORDED
    label_time: float = 0.0
    weight: float | None = None
    note: str | None = None

    def order(self) -> tuple[bool, float, int]:
        """Sort labels as their rows were asked. A run of one class would look like drift."""
        if self.brought:
            return True, self.brought.time if self.brought.is_timed else 0, self.place
        return False, self.rows[-1].number, self.place

    def features(self) -> Row:
        """Return the row that a model is to learn it with, which is empty if there is none."""
        body = next((row.body for row in self.rows if row.body), None)
        return self.brought.x if self.brought else from_json(body)[0] if body else {}

    def changes(self) -> list[Change]:
        """Return what it does to its stored rows."""
        label = json.dumps(self.label)
        return [Change(row, label, self.label_time, self.weight) for row in self.rows]


class LabelMatcher:
    """Finds the rows of labels. A `model` that learns must also be able to learn them.

    In `live`, an id that has had its label is a new row if it brings other features.
    """

    def __init__(
        self, store: Store, reader: RowReader, model: LearnerAnswers | None, given: "ServiceOptions"
    ) -> None:
        self._store, self._reader, self._model, self._options = store, reader, model, given
        wrappers = layers(model.model) if model else ()
        self._costs = [wrapper.costs for wrapper in wrappers if type(wrapper) is CostSensitive]
        self.changes_schema = False  # Whether the latest matches bring a feature or a class.

    def match(
        self, messages: Sequence[Message], now: float, wall: float, each: bool
    ) -> tuple[list[Match], dict[int, FieldError]]:
        """Return the matches in order of learning, and the faults by place. This changes nothing.

        Unless `each` label stands alone, one fault refuses all, and a correction is a fault.
        """
        ids = [str(message["id"]) for message in messages if "id" in message]
        stored, faults = self._store.rows_of(ids), dict[int, FieldError]()
        while True:
            matches, known = [], dict(stored)
            for place, message in enumerate(messages):
                try:
                    if place not in faults:
                        matches.append(self._match(place, message, known, now, wall, each))
                except InputError as error:
                    fault = error if isinstance(error, FieldError) else FieldError("y", error)
                    faults[place], fault.place = fault, place
                    if not each:
                        raise fault from None
            matches.sort(key=Match.order)
            try:
                self._check_learnable([match for match in matches if match.result != REPEATED])
                return matches, faults
            except FieldError as error:
                if not each:
                    raise
                faults[error.place or 0] = error

    def _match(
        self,
        place: int,
        message: Message,
        known: dict[str, list[StoredRow]],
        now: float,
        wall: float,
        each: bool,
    ) -> Match:
        """Find a label's row. `known` is told, for the labels after it in the request."""
        row_id = str(message["id"]) if "id" in message else None
        stored = known.get(row_id, []) if row_id is not None else []
        rows = [row for row in stored if row is stored[-1] or row.number == stored[-1].twin]
        if not (rows or "x" in message):
            if row_id is None:
                raise FieldError("id", 'a label needs the "id" of a waiting row, or its row "x"')
            raise _not_waiting()
        match = Match(place, label_of(message.get("y"), self._store.terms, self._model), rows)
        match.weight, waiting = message.get("w"), next((row for row in rows if row.origin), None)
        if "x" in message and not (waiting and waiting.origin == REQUEST):
            self._take_row(match, message, waiting, wall)
        earlier = self._earlier_label(match.rows, each)
        match.result = refusals.effect_of(match.label, earlier)
        if match.result == REPEATED:
            if not self._mends_time(match, message, now):
                return match
            match.result = refusals.RECORDED
        if match.result == CORRECTED and not each:
            raise FieldError("y", f"this id has already had the label {earlier!r}", 409)
        if not (each or waiting or match.brought):
            raise _not_waiting()
        if match.brought:
            match.rows = [StoredRow(0, row_id, match.brought.time, digest=match.brought.digest)]
        self._check_class(match.label)
        stated = self._date(match, message, now)
        self._check_has_come(match, stated, now, wall)
        match.note = self._note(match, stated, now) if each else None
        if row_id is not None:
            label, time = json.dumps(match.label), match.label_time
            known[row_id] = [row._replace(label=label, label_time=time) for row in match.rows]
        return match

    def _take_row(
        self, match: Match, message: Message, waiting: StoredRow | None, wall: float
    ) -> None:
        """Read the row that a label brings. It is that label's row, unless it is waiting."""
        terms = self._store.terms
        with Blame("x"):
            row = self._reader.read(message["x"], wall, terms.recipe.scale.at(wall))
        if waiting and self._reader.is_copy(row, waiting):
            return
        match.brought, row.has_label = row, True
        if "id" in message:
            row.key, row.digest = str(message["id"]), digest_of(row.cells)
        if not (row.is_timed or terms.recipe.history or terms.recipe.key):
            row.time = None
        if waiting and waiting.due is None:
            row.replaces = waiting.number
        digest = match.rows[-1].digest if match.rows else None
        if waiting or (self._options.is_live and digest not in (None, row.digest)):
            match.rows = []

    def _earlier_label(self, rows: Sequence[StoredRow], each: bool) -> Label:
        """Return a row's label so far. To a model, one that it has assumed is final."""
        if not rows:
            return None
        row, timing = rows[-1], self._store.terms.timing
        waits = any(copy.origin for copy in rows)
        label = row.label or (None if each or waits else rows[0].label)
        if label is None and not (each or waits or row.expired) and row.version:
            return as_label(timing.otherwise, self._store.terms.classes) if row.due else None
        return label and json.loads(label)

    def _mends_time(self, match: Match, message: Message, now: float) -> bool:
        """Tell whether a label comes again with an earlier time, while its first is yet to come."""
        if "time" not in message or not match.rows or (row := match.rows[-1]).label is None:
            return False
        if row.label_time is None or row.label_time <= now:
            return False
        with Blame("time"):
            stated = self._reader.label_time(message["time"], "time", row.time)
        return stated is not None and stated < row.label_time

    def _check_has_come(self, match: Match, stated: float | None, now: float, wall: float) -> None:
        """Refuse a label that is dated far ahead, as a run would."""
        timing, row = self._store.terms.timing, match.rows[-1]
        present = max(wall, timing.scale.seconds(now))
        if stated is None or timing.scale.seconds(stated) - present <= HALF_A_YEAR:
            return  # No limit is shorter, so nearly every label is spared the arrays.
        asked, known = np.array([now if row.time is None else row.time]), np.array([stated])
        stamps = Stamps(np.ones(1, int), "row", times=asked, label_times=known, scale=timing.scale)
        place = "its row" if row.id is None else f"id {row.id}"
        with Blame("time"):
            limit = StepLimit(self._options.max_step, present, present)
            limit.check_label_times(Categorical.of([match.label]), stamps, timing, lambda _: place)

    def _date(self, match: Match, message: Message, now: float) -> float | None:
        """Settle when a label became known. Return any time that its sender has stated."""
        row, terms = match.rows[-1], self._store.terms
        column: Any
        field, column = ("time", "time") if "time" in message else ("x", terms.recipe.label_time)
        stated = None
        if (cell := message.get("time", message.get("x", {}).get(column))) is not None:
            asked_at = row.time if not match.brought or match.brought.is_timed else None
            with Blame(field):
                stated = self._reader.label_time(cell, column, asked_at)
        if match.result == CORRECTED and row.label_time is not None:
            match.label_time = row.label_time
        elif stated is not None or row.time is None:
            match.label_time = now if stated is None else stated
        else:  # A label that brings its row says nothing of how long it took.
            assumed = match.brought and terms.timing.assumes_label
            match.label_time = row.time if assumed else max(now, row.time)
        return stated

    def _note(self, match: Match, stated: float | None, now: float) -> str | None:
        """Say what a sender might not expect of an outcome that is taken."""
        row, timing, known = match.rows[-1], self._store.terms.timing, match.label_time
        is_assumed = timing.assumes_label and row.time is not None
        is_news = not same_value(match.label, as_label(timing.otherwise, [match.label]))
        if is_assumed and is_news and timing.is_late(row.time, known):
            return _TOO_LATE
        if self._model and row.expired:
            match.result = EXPIRED if match.result == refusals.RECORDED else match.result
            return _GIVEN_UP
        has_settled = self._model and not any(copy.origin for copy in match.rows)
        if has_settled and (row.label or (row.version and is_assumed and is_news)):
            return _STAYS_LEARNED
        if stated not in (None, known):
            return _FIRST_TIME
        if row.time is None or known <= now or not timing.scale.dates:
            return None
        wait = timing.due(row.time, known) - max(now, timing.deadline(row.time))
        return _FAR_AHEAD if timing.scale.seconds(wait) > HALF_A_YEAR else None

    def _check_learnable(self, matches: list[Match]) -> None:
        """Refuse the first row or label that the model could not learn."""
        if self._model is None:
            return
        try:
            examples = [(match.features(), match.label) for match in matches]
            self.changes_schema = self._model.learner.validate_examples(examples)
        except RowError as error:
            field = "y" if isinstance(error, LabelError) else "x"
            raise FieldError(field, error.cause, place=matches[error.row].place) from None

    def _check_class(self, label: Label) -> None:
        """Refuse a class that has no costs, or that is new to the model and likely a slip."""
        if self._model is None or self._model.numeric:
            return
        classes, new_classes = self._model.classes, self._options.new_classes
        if label not in classes and not new_classes:
            if new_classes is False:
                raise refusals.unknown_class(label, classes)
            self._model.learner.check_classes([label], declared=itertools.chain(*self._costs))
            if look_measured([*classes, label]):
                raise InputError(
                    "the labels look like amounts; for a number, start a new model with "
                    "--task regression, or to make each a class, say --new-classes"
                )
        for costs in self._costs:
            Costs.checked(costs, [label])


def label_of(y: object, terms: StoreTerms, model: LearnerAnswers | None = None) -> Label:
    """Return an outcome as it is stored and learned: as a number, or spelled as its class is.

    Only a `model` that learns can be given a new class.
    """
    refusals.check_label(None if is_blank(y) else y, terms.recipe.codes)
    if model.numeric if model else terms.numeric:
        return to_learn(terms.recipe.as_number(terms.recipe.target, y))
    label, classes = as_builtin(y, "a label"), model.classes if model else terms.classes
    if (place := position_of(label if model else as_label(label, classes), classes)) is not None:
        return classes[place]
    if not model:
        raise refusals.unknown_class(y, classes)
    return label


def _not_waiting() -> FieldError:
    return FieldError("id", "no row with this id is waiting: it is unknown, or expired", 404)
