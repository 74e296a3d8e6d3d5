"""Checking a request in full, and working out its reply and its entry, before anything changes."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from streamrules.errors import InputError, LabelError, RowError, listing
from streamrules.rules import Costs
from streamrules.serving import messages
from streamrules.serving.answering import Answer, CardAnswers, LearnerAnswers, as_answers, block_of
from streamrules.serving.messages import FieldError, Message
from streamrules.serving.monitor import Monitor
from streamrules.serving.session import Session
from streamrules.values.meaning import is_gap, position_of, same

LONGEST_LIST = 10_000
LONGEST_ID = 256
_SHORT_LIST = 40
"""Under this many, rows are quicker one by one than as a block."""


class Plan(NamedTuple):
    """A reply, and the items of the entry that must be on the disk before it is sent."""

    reply: Any
    items: list[Any]
    changes_schema: bool = False  # A feature or a class, by which later requests must be judged.


class _Answered(NamedTuple):
    """Rows as they were understood. The monitor hears of them only if the request is accepted."""

    rows: list[Any]
    replies: list[Answer]
    tell_monitor: Callable[[], None]


@contextlib.contextmanager
def _at(item: int, field: str) -> Iterator[None]:
    try:
        yield
    except FieldError as error:
        error.item = item
        raise
    except InputError as error:
        raise FieldError(field, error, item=item) from None


def messages_in(body: Any, keys: tuple[str, ...]) -> list[Message]:
    items = body if isinstance(body, list) else [body]
    if len(items) > LONGEST_LIST:
        raise FieldError("", f"a list may have up to {LONGEST_LIST:,} items", 413)
    number = 0
    try:
        for number, item in enumerate(items):  # noqa: B007
            if type(item) is dict and len(item) == 1 and type(item.get("x")) is dict:
                continue  # The commonest item, and there may be thousands.
            messages.checked(item, keys)
            if type(key := item.get("id")) is str and len(key) > LONGEST_ID:
                raise FieldError("id", f"an id may have up to {LONGEST_ID} characters")
    except FieldError as error:
        error.item = number
        raise
    return items


class Planner:
    def __init__(
        self,
        answers: LearnerAnswers | CardAnswers,
        monitor: Monitor,
        session: Session | None,
        new_classes: bool,
    ) -> None:
        self._answers, self._monitor, self._session = answers, monitor, session
        self._new_classes = new_classes

    def ask(self, items: list[Message]) -> Plan:
        ids, rows = [item.get("id") for item in items], [item["x"] for item in items]
        rows, replies, tell_monitor = self._as_block(ids, rows) or self._one_by_one(ids, rows)
        new = self._new_rows(ids, rows) if self._session else []
        tell_monitor()
        forecast = self._monitor.performance.forecast
        return Plan(replies, [[ids[i], rows[i], forecast(replies[i])] for i in new])

    def learn(self, items: list[Message]) -> Plan:
        session, answers = self._session, self._answers
        if session is None or isinstance(answers, CardAnswers):
            raise FieldError("", "a frozen card only answers; serve a model file to learn", 409)
        labels: dict[Any, Any] = {}
        lessons = {}
        for number, item in enumerate(items):
            with _at(number, "x"):
                if (x := self._row_to_learn(session, item, labels)) is not None:
                    lessons[number] = x, item["y"]
        try:
            changes_schema = answers.learner.validate_examples(lessons.values())
        except RowError as error:
            field = "y" if isinstance(error, LabelError) else "x"
            raise FieldError(field, error.cause, item=list(lessons)[error.row]) from None
        entries = []
        for number, (x, y) in lessons.items():
            key, weight, forecast = items[number].get("id"), items[number].get("w", 1.0), None
            if not self._new_classes and position_of(y, answers.classes) is None:
                known = listing(answers.classes)
                raise FieldError("y", f"{y!r} is not one of the classes {known}", item=number)
            if hasattr(session.model, "costs"):
                with _at(number, "y"):
                    Costs.checked(session.model.costs, [y])
            if key not in session.waiting:
                forecast = self._monitor.performance.forecast(answers.one(x, explained=False))
            entries.append([key, None if key in session.waiting else x, y, weight, forecast])
        return Plan(
            {"accepted": len(entries), "repeated": len(items) - len(entries)},
            entries,
            changes_schema,
        )

    def _as_block(self, ids: list[Any], rows: list[Any]) -> _Answered | None:
        """Answer a long list at once. A faulty one is left, since row by row the fault is found."""
        if len(rows) < _SHORT_LIST:
            return None
        try:
            if not self._answers.knows(block := block_of(rows)):
                block = block_of(rows := list(map(self._answers.normalise_row, rows)))
            found, reasons = self._answers.many(rows, block)
        except InputError:
            return None
        replies = as_answers(ids, found, reasons, self._answers.classes)
        return _Answered(rows, replies, lambda: self._monitor.see_many(block, found))

    def _one_by_one(self, ids: list[Any], given: list[Any]) -> _Answered:
        rows, replies = [], list[Answer]()
        for key, x in zip(ids, given, strict=True):
            try:
                rows.append(self._answers.normalise_row(x))
                replies.append({"id": key, **self._answers.one(rows[-1])})
            except InputError as error:
                raise FieldError("x", error, item=len(replies)) from None

        def tell_monitor() -> None:
            for x, reply in zip(rows, replies, strict=True):
                self._monitor.see_one(x, reply)

        return _Answered(rows, replies, tell_monitor)

    def _new_rows(self, ids: list[Any], rows: list[Any]) -> list[int]:
        """Return the rows that begin to wait. One that is sent again keeps its place."""
        assert self._session is not None
        waiting, new = self._session.waiting, dict[Any, int]()
        for number, key in enumerate(ids):
            if key is None:
                continue
            if key not in waiting and key not in new:
                new[key] = number
            elif _given(rows[number]) != _given(rows[new[key]] if key in new else waiting[key].x):
                raise FieldError("id", "another row is waiting under this id", 409, number)
        return list(new.values())

    def _row_to_learn(self, session: Session, item: Message, labels: dict[Any, Any]) -> Any:
        """Return a label's row, or None if the label has been had before."""
        key, label = item.get("id"), item.get("y")
        if label is None or isinstance(label, list | dict):
            raise FieldError("y", "a label is needed, as text, a boolean or a number")
        if (earlier := labels.get(key, session.labelled.get(key))) is not None:
            if not same(earlier, label):
                raise FieldError("y", f"this id has already had the label {earlier!r}", 409)
            return None
        if key is not None:
            labels[key] = label
        if key in session.waiting:
            return session.waiting[key].x
        if "x" not in item:
            if key is None:
                raise FieldError("id", 'a label needs the "id" of a waiting row, or its row "x"')
            raise FieldError("id", "no row with this id is waiting: it is unknown, or expired", 404)
        return self._answers.normalise_row(item["x"])


def _given(x: Any) -> dict[Any, Any]:
    return {name: value for name, value in x.items() if not is_gap(value)}
