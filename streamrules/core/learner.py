"""The base of the rule learners."""

from __future__ import annotations

import abc
import bisect
import math
import os
from array import array
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from streamrules.core import arguments, encoding, modelfile
from streamrules.core.arrays import Doubles, Ints, Packed
from streamrules.core.block import Answers, Block, checked_weights
from streamrules.core.blockwise import BlockClassifier
from streamrules.core.bundle import Bundle
from streamrules.core.compiled import direct
from streamrules.core.protocol import REFUSED, Kernels, Lessons
from streamrules.core.schema import MAX_CLASSES, Schema
from streamrules.rules import Explanation, RuleSet
from streamrules.rules.values import FeatureName, Label, Row

if TYPE_CHECKING:
    import pandas as pd

State = TypeVar("State", bound=Bundle)
_PLAIN_LABELS = frozenset((str, bool, int, float, np.bool_, np.int64))
_UNREAD = array("d", [0.0]) * MAX_CLASSES
"""Room for probabilities that nobody asked for."""


class RuleLearner(BlockClassifier, Generic[State]):
    """A learner made of array state and compiled kernels.

    This class encodes rows and blocks and feeds both to the same kernels, so that every route
    gives the same results. A subclass supplies `_kernels`, a `_state` that is a `Bundle`,
    and the four abstract members.
    """

    _kernels: ClassVar[Kernels]
    _state: State

    def __init__(
        self,
        nominal_attributes: Iterable[FeatureName] | None = None,
        class_order: Iterable[Label] | None = None,
    ) -> None:
        self.nominal_attributes = arguments.names("nominal_attributes", nominal_attributes)
        self._schema = Schema(self.nominal_attributes, class_order)
        # Within a block the schema runs ahead of what the state has met, which these count.
        self._n_features = 0
        self._n_classes = 0

    @abc.abstractmethod
    def _grow(self) -> None:
        """Make room in the state for `_n_features` features and `_n_classes` classes."""

    @abc.abstractmethod
    def _upkeep(self) -> None:
        """Do the occasional work that the `learn` kernel asked for."""

    @abc.abstractmethod
    def _describe(self, row: Doubles | None) -> RuleSet:
        """Return the rules. Given an encoded row, those that do not cover it may be left out."""

    @property
    @abc.abstractmethod
    def n_rules(self) -> int:
        """The length of `rules()`, without building them."""

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes met so far, in the order in which they win ties."""
        return tuple(self._schema.classes.by_code[: self._n_classes])

    def rules(self) -> RuleSet:
        """Return the model as it is now."""
        return self._describe(None) if self._n_classes else RuleSet()

    def to_frame(self) -> pd.DataFrame:
        """Return the rules as a table."""
        return self.rules().to_frame()

    def explain_one(self, x: Row) -> Explanation:
        """Return the prediction for `x` with the rules behind it."""
        row = self._encode(x)
        return (self._describe(row) if self._n_classes else RuleSet()).explain_one(x)

    def debug_one(self, x: Row) -> str:
        """Return `explain_one` as text."""
        return str(self.explain_one(x))

    def reasons_one(self, x: Row) -> list[str]:
        """Return the reasons of `explain_one`, each as a line of text."""
        return [str(reason) for reason in self.explain_one(x)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole learning state to a file, which `streamrules.load` opens."""
        modelfile.save(self, path)

    def predict_one(self, x: Row, **kwargs: Any) -> Label:
        row = self._schema.pack_familiar(x) or self._schema.encode(x).tobytes()
        choice = direct[self._kernels.predict](self._state, row, _UNREAD)
        if choice == REFUSED:
            self._schema.encode(x)  # Names the cause.
        return self._schema.classes.by_code[choice] if choice >= 0 else None

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Label, float]:
        row = self._schema.pack_familiar(x) or self._schema.encode(x).tobytes()
        probabilities = _UNREAD[: self._n_classes]
        if direct[self._kernels.predict](self._state, row, probabilities) == REFUSED:
            self._schema.encode(x)
        return dict(zip(self._schema.classes, probabilities, strict=False))

    def learn_one(self, x: Row, y: Label, w: float = 1.0) -> None:
        """Learn a row with weight `w`. A refused row, like one of weight 0, changes nothing."""
        if type(w) is not float or not 0 < w < math.inf:
            (w,) = checked_weights([w]).tolist()
            if w == 0:
                return
        row = self._schema.pack_familiar(x)
        label = self._schema.classes.get(y) if type(y) in _PLAIN_LABELS else None
        if row is None or label is None or not self._n_classes:
            row, label = self._admit(x, y)
        if outcome := direct[self._kernels.learn](self._state, row, label, w):
            if outcome == REFUSED:
                self._schema.encode(x)
            self._upkeep()

    def _admit(self, x: Row, y: Label) -> tuple[Packed, int]:
        new = self._schema.new_features(x)
        self._check_lesson(x, new, [y])
        row, label = self._schema.admit(x, y, new)
        if row and not self._n_features:
            self._note_order(list(x))
        self._meet(len(self._schema.names), len(self._schema.classes))
        return row.tobytes(), label

    def run_block(
        self,
        asked: Block,
        taught: Block,
        pauses: Sequence[int] = (),
        on_pause: Callable[[], None] | None = None,
    ) -> Answers:
        novelty = encoding.find_novelty(self._schema, taught)
        if novelty.features or novelty.classes:
            new = {name: categorical for _, name, categorical in novelty.features}
            self._check_lesson(list(taught.columns), new, [label for _, label in novelty.classes])
        lessons = encoding.encode_lessons(
            self._schema, novelty, asked, taught, self._columns_read()
        )
        if novelty.features and not self._n_features:
            self._note_order(list(taught.columns))
        events = _growth(self._n_features, self._n_classes, self._schema, novelty, lessons)
        steps = sorted([*events, *(2 * rows for rows in pauses)])
        step = 0
        try:
            for stop in steps:
                step = self._run(lessons, step, stop)
                if stop in events:
                    self._meet(*events[stop])
                elif on_pause:
                    on_pause()
            self._run(lessons, step, 2 * max(len(asked), len(taught)))
        finally:
            if events:
                self._meet(len(self._schema.names), len(self._schema.classes))
        return Answers(self.classes, lessons.choices, lessons.probabilities[:, : self._n_classes])

    def _check_lesson(
        self, names: Collection[FeatureName], new: dict[FeatureName, bool], labels: list[Label]
    ) -> None:
        """Refuse what this learner cannot take. `new` says if each new feature is categorical."""

    def _columns_read(self) -> list[int] | None:
        """Return the only columns that the kernels will ever read again, if that is known."""
        return None

    def _note_order(self, names: list[FeatureName]) -> None:
        """Take note of the order of the features in the first lesson."""

    def _encode(self, x: Row) -> Doubles:
        row = self._schema.pack_familiar(x)
        doubles = array("d", row or ())
        return doubles if row and math.isfinite(sum(doubles)) else self._schema.encode(x)

    def _to_saved(self) -> dict[str, Any]:
        return {
            "arguments": self._get_params(),
            "schema": self._schema.to_saved(),
            "met": [self._n_features, self._n_classes],
            "state": self._state.to_saved(),
        }

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> Self:
        model = cls(**saved["arguments"])
        model._schema.restore(saved["schema"])
        model._n_features, model._n_classes = saved["met"]
        model._state = model._state.restored(saved["state"])
        return model

    def _meet(self, n_features: int, n_classes: int) -> None:
        if (n_features, n_classes) != (self._n_features, self._n_classes):
            self._n_features, self._n_classes = n_features, n_classes
            self._grow()

    def _run(self, lessons: Lessons, step: int, stop: int) -> int:
        while step < stop:
            step, due = direct[self._kernels.run](self._state, lessons, step, stop)
            if due:
                self._upkeep()
        return step


def _growth(
    n_features: int, n_classes: int, schema: Schema, novelty: encoding.Novelty, lessons: Lessons
) -> dict[int, tuple[int, int]]:
    """Map each step that learns something new to the numbers of features and classes it needs."""
    feature_rows = [row for row, *_ in novelty.features]
    class_rows = [row for row, _ in novelty.classes]
    if schema.closed and not n_classes:  # Declared classes all arrive with the first lesson.
        learned: Ints = np.flatnonzero(lessons.labels >= 0)
        class_rows = learned[:1].tolist() * len(schema.classes)
    return {
        2 * (row + lessons.lead) + 1: (
            n_features + bisect.bisect(feature_rows, row),
            n_classes + bisect.bisect(class_rows, row),
        )
        for row in {*feature_rows, *class_rows}
    }
