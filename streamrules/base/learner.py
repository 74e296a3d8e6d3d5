"""The bases of the built-in classifiers and regressors: they encode rows and feed kernels."""

from __future__ import annotations

import abc
import bisect
import dataclasses
import functools
import math
from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from streamrules import arguments
from streamrules.base import alarms, encoding
from streamrules.base.blockwise import BlockClassifier, BlockRegressor, split_targets
from streamrules.base.encoding import ESTIMATE_SIZE
from streamrules.base.guarded import no_undo
from streamrules.base.readable import ReadableLearner
from streamrules.base.roster import Roster
from streamrules.data.block import HEAVIEST, Answers, Block, Estimates, checked_weights
from streamrules.data.schema import MAX_CLASSES, Schema, encoded_layout, room_for
from streamrules.data.values import FeatureName, Label, Row
from streamrules.jit.arrays import Doubles
from streamrules.kernels.steps import DECLINED, EncodedBatch, Kernels, LearnerState, usual_row
from streamrules.logs.schedule import Batch
from streamrules.rules import Explanation, RuleSet
from streamrules.rules.spelling import as_exact_as
from streamrules.streams import targets

State = TypeVar("State", bound=LearnerState)
_PLAIN_LABELS = frozenset((str, bool, int, float, np.bool_, np.int64))
_exact_lookup = dict.get  # Several times as fast as a look-up by meaning, which a miss then gets.
_UNREAD = bytearray(8 * MAX_CLASSES)
"""Room for probabilities that nobody asked for."""


class KernelLearner(ReadableLearner, Generic[State]):
    """A learner made of array state and compiled kernels.

    This class encodes rows and blocks and feeds both to the same kernels, so that every route
    gives the same results. A subclass supplies `_kernels`, a `_state` that is a `Bundle`,
    `_maintain` and the abstract members. A kernel cannot be interrupted, so a row is learned whole
    or not at all; each step of `_maintain` must be one kernel, one assignment, or undone on error.
    """

    _kernels: ClassVar[Kernels]
    _schema_type: ClassVar[type[Schema]] = Schema
    _state: State
    _last_attribute = "_state"
    _sizing_arguments: ClassVar[str]
    _saved_attributes: ClassVar[tuple[str, ...]] = ("_state", "_n_features", "_n_classes")

    def __init__(
        self,
        nominal_attributes: Iterable[FeatureName] | None = None,
        class_order: Iterable[Label] | None = None,
    ) -> None:
        self.nominal_attributes = arguments.names("nominal_attributes", nominal_attributes)
        self._schema = self._schema_type(self.nominal_attributes, class_order)
        # Within a block the schema runs ahead of what the state has met, which these count.
        self._n_features = 0
        self._n_classes = 0

    @abc.abstractmethod
    def _grow(self) -> None:
        """Make room for `_n_features` and `_n_classes`, leaving the old `_state` as it was."""

    @abc.abstractmethod
    def _sized_like(self, saved: dict[str, Any]) -> State:
        """Return a state with the shapes that the saved one must have."""

    @abc.abstractmethod
    def _check_state(self, blank: State) -> None:
        """Refuse loaded values that would make a kernel index out of bounds."""

    @abc.abstractmethod
    def _describe(self, row: Doubles | None) -> RuleSet:
        """Return the rules. Given an encoded row, those that do not cover it may be left out."""

    @abc.abstractmethod
    def _count_rules(self) -> int: ...

    def _count_conditions(self) -> int:
        """Return how many conditions its rules have in all. Evaluators ask at every window."""
        return sum(len(rule.conditions) for rule in self.rules())

    def _roster(self) -> Roster | RuleSet:
        """List the rules for their events. In a rule set, each is known only by its conditions."""
        return self.rules()

    def _columns_read(self) -> list[int] | None:
        """Return the only columns that the kernels will ever read again, if that is known."""
        return None

    def _note_order(self, names: list[FeatureName]) -> None:
        """Take note of the order of the features in the first row."""

    @property
    def n_rules(self) -> int:
        """The length of `rules()`, without building them."""
        with self._lock:
            self._recover()
            return self._count_rules()

    def rules(self) -> RuleSet:
        """Return the model as it is now."""
        with self._lock:
            self._recover()
            return self._with_kinds(self._describe(None)) if self._has_learned() else RuleSet()

    def explain_one(self, x: Row) -> Explanation:
        """Return the prediction for `x` with the rules behind it."""
        with self._lock:
            row = self._encode(x := self._prepared(x))
            rules = self._describe(row) if self._has_learned() else RuleSet()
            return self._with_kinds(rules).explain_one(x)

    def _recover_to_read(self) -> None:
        if not self._state.is_open:  # If it is, the model is whole, and to recover would shut it.
            self._recover()

    def check_row(self, x: Row) -> None:
        """Refuse a row that could not be answered."""
        self._encode(x)

    def _encode(self, x: Row) -> Doubles:
        with self._lock:
            x = self._prepared(x)
            return usual_row(self.schema, x) or self._schema.encode(x)

    def _open_gate(self) -> None:
        """Let rows pass without the lock, until the next call that takes it. Hold the lock."""
        is_whole = self._undo is None and not self._updating
        if is_whole and self._has_learned() and not self.awaits_edges:
            self._undo = functools.partial(self._state.set_gate, False)
            self._state.set_gate(True)

    def _answer_under_lock(self, x: Row, size: int = 0) -> tuple[int, bytearray]:
        """Return the class and the answer for a prepared row that a kernel has declined."""
        with self._lock:
            self._recover_to_read()
            layout = encoded_layout(self._schema.encode(self._schema.renamed(x)))
            out = bytearray(8 * (size or self._n_classes))
            choice = self._kernels.predict(self._state, None, layout, out)
            self._open_gate()
            return choice, out

    def _answer_row(self, x: Row, size: int = 0) -> Doubles:
        """Return a row's probabilities, or so many numbers of a regressor's answer."""
        if self._recipe is not None:
            x = self._prepared(x)
        state, out = self._state, bytearray(8 * (size or self._n_classes))
        is_dict, layout = type(x) is dict, self._schema.layout
        if not is_dict or self._kernels.predict(state, x, layout, out) == DECLINED:
            _, out = self._answer_under_lock(x, size)
        return array("d", out)

    def _has_learned(self) -> bool:
        return self._n_classes > 0

    def _known_classes(self) -> tuple[Label, ...]:
        return tuple(self._schema.classes.by_code[: self._n_classes])

    def _with_kinds(self, rules: RuleSet) -> RuleSet:
        """Tell a rule set which features are numbers, and give it the recipe."""
        rules = dataclasses.replace(rules, numeric=self._schema.numeric_names(), recipe=self.recipe)
        return as_exact_as(rules, self._schema)

    def _learn_under_lock(
        self, status: int, x: Row, y: Label, w: float, target: float | None = None
    ) -> None:
        """Do the maintenance that a row made due, or learn a prepared row that was declined."""
        with self._lock:
            if status != DECLINED:
                self._update(no_undo)
            else:
                x = self._schema.renamed(x)
                learn = functools.partial(self._update, self._learn_row, x, y, w, target or 0.0)
                self._learn_provisionally(learn, x, y if target is None else target, w)
            self._open_gate()

    def _learn_row(self, x: Row, y: Label, w: float, target: float) -> None:
        schema = self._schema
        label = schema.classes.get(y) if type(y) in _PLAIN_LABELS and self._n_classes else None
        if label is None or not (row := schema.encode_known(x)):
            self._learn_new_row(x, y, w, target)
            return
        self._undo = no_undo
        self._kernels.learn(self._state, None, encoded_layout(row), label, w, target)

    def _learn_new_row(self, x: Row, y: Label, w: float, target: float) -> None:
        """Learn a row that may bring a new feature, category or class."""
        schema = self._schema
        new, sizes, before = schema.new_features(x), schema.sizes(), dict(vars(self))
        self._check_labels([y])
        if new:
            self._check_features(x, new)

        def undo() -> None:
            if not self._state.n_updates[0]:
                vars(self).update(before)
                schema.truncate(sizes)

        self._state.n_updates[0] = 0
        self._undo = undo
        row, label = schema.admit(x, y, new)
        self._grow_to(len(schema.names), len(schema.classes), x)
        self._kernels.learn(self._state, None, encoded_layout(row), label, w, target)
        self._warnings += schema.warnings_since(sizes)

    def _checked_novelty(self, train: Block) -> encoding.Novelty:
        """Return the features and classes that a block would add, if this learner can take them."""
        novelty = encoding.find_novelty(self._schema, train)
        self._check_labels([label for _, label in novelty.classes])
        if new := {name: categorical for _, name, categorical in novelty.features}:
            self._check_features(train.columns, new)
        return novelty

    def _run_batch(
        self, batch: Batch, pauses: Sequence[int], on_pause: Callable[[], None] | None
    ) -> EncodedBatch:
        """Encode a batch and run the kernels on it, growing the arrays where a row needs that."""
        batch, numbers = split_targets(self, batch)
        schema, novelty = self._schema, self._checked_novelty(batch.train)
        sizes = schema.sizes()
        self._undo = functools.partial(schema.truncate, sizes)
        encoded = encoding.encode_batch(schema, novelty, batch, numbers, self._columns_read())
        before_row: dict[int, dict[str, Any]] = {}

        def undo() -> None:
            vars(self).update(before_row.get(encoded.done[1], {}))
            schema.truncate(encoding.sizes_after(sizes, novelty, encoded.done[1]))

        self._undo = undo
        growth = _growth(self._n_features, self._n_classes, schema, novelty, encoded)
        for stop in sorted([*growth, *zip(pauses, batch.n_due(pauses), strict=True)]):
            self._run(encoded, *stop)
            if stop in growth:
                before_row = {stop[1]: dict(vars(self))}
                self._grow_to(*growth[stop], batch.train.columns)
            elif on_pause:
                on_pause()
        self._run(encoded, len(batch.test), len(batch.train))
        self._warnings += schema.warnings_since(sizes)
        if listener := alarms.listener():
            listener.follower.answered_block(self, encoded.by_rule)
        return encoded

    def _run(self, batch: EncodedBatch, n_predicted: int, n_learned: int) -> None:
        """Run the kernels, telling any listener the row of each maintenance."""
        listener = alarms.listener()
        while self._kernels.run(self._state, batch, n_predicted, n_learned):
            if listener:
                listener.reach(int(batch.done[0]))
            self._maintain()

    def _grow_to(self, n_features: int, n_classes: int, names: Iterable[FeatureName]) -> None:
        if n_features and not self._n_features:
            self._note_order(list(names))
        if (n_features, n_classes) != (self._n_features, self._n_classes):
            self._n_features, self._n_classes = n_features, n_classes
            self._grow()

    def _width_after(self, width: int) -> int:
        """Return the number of columns that arrays of this width must grow to, with some spare."""
        count = self._n_features
        return room_for(count) if 0 < width < count else max(width, count)

    def _allowed_width(self, width: int) -> int:
        """Return a saved state's width, or the nearest that its number of features allows."""
        return min(max(width, self._n_features), room_for(self._n_features))

    def _to_saved(self) -> dict[str, Any]:
        return self._update(super()._to_saved)

    def _saved_state(self) -> dict[str, Any]:
        return {"met": [self._n_features, self._n_classes], "state": self._state.to_saved()}

    def _restore_schema(self, saved: dict[str, Any]) -> None:
        """Load a saved model's features and classes, and make room for them."""
        schema, (n_features, n_classes) = self._schema, saved["met"]
        super()._restore_schema(saved)
        unused = schema.closed and not n_classes
        if n_features != len(schema.names) or not (unused or n_classes == len(schema.classes)):
            raise ValueError("'met' does not match its features and classes")
        self._grow_to(len(schema.names), 0 if unused else len(schema.classes), schema.names)

    def _restore_state(self, saved: dict[str, Any]) -> None:
        """Load a saved model's arrays, refusing any that do not fit its schema."""
        blank = self._sized_like(saved["state"])
        try:
            self._state = blank.restored(saved["state"])
        except ValueError as error:
            raise ValueError(f"{error}, given its schema and {self._sizing_arguments}") from None
        self._check_state(blank)
        self._undo = no_undo


class RuleLearner(KernelLearner[State], BlockClassifier):
    """A River classifier whose model is a `RuleSet`. IDRA, CREA, VFDR and Scorecard are these."""

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes met so far, in the order in which they win ties."""
        with self._lock:
            self._recover_to_read()
            return self._known_classes()

    def predict_one(self, x: Row, **kwargs: Any) -> Label:
        """Return a row's class, or None if nothing has been learned."""
        if self._recipe is not None:
            x = self._prepared(x)
        if type(x) is dict:
            schema = self._schema
            choice = self._kernels.predict(self._state, x, schema.layout, _UNREAD)
            if choice >= 0:
                return schema.classes.by_code[choice]
        choice, _ = self._answer_under_lock(x)
        return self._schema.classes.by_code[choice] if choice >= 0 else None

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Label, float]:
        """Return each class's probability for a row, or `{}` if nothing has been learned."""
        probabilities = self._answer_row(x)
        return dict(zip(self._schema.classes, probabilities))  # noqa: B905, a keyword is slow.

    def learn_one(self, x: Row, y: Label, w: float = 1.0) -> None:
        """Learn a row with weight `w`. A refused row, like one of weight 0, changes nothing."""
        if type(w) is not float or not 0 < w <= HEAVIEST:
            (w,) = checked_weights([w]).tolist()
            if w == 0:
                return
        if self._recipe is not None:
            x = self._prepared(x, to_learn=True)
        state, schema, status = self._state, self._schema, DECLINED
        if type(x) is dict and type(y) in _PLAIN_LABELS:
            label = _exact_lookup(schema.classes, y)
            if label is not None:
                status = self._kernels.learn(state, x, schema.layout, label, w, 0.0)
        if status:
            self._learn_under_lock(status, x, y, w)

    def run_batch(
        self, batch: Batch, pauses: Sequence[int] = (), on_pause: Callable[[], None] | None = None
    ) -> Answers:
        with self._lock:
            encoded = self._update(self._run_batch, batch, pauses, on_pause)
            probabilities = encoded.probabilities[:, : self._n_classes]
            return Answers(self.classes, encoded.choices, probabilities)


class RuleRegressor(KernelLearner[State], BlockRegressor):
    """A River regressor whose model is a `RuleSet`. Like River's, it answers 0 until it learns."""

    def predict_one(self, x: Row, **kwargs: Any) -> float:
        """Return the predicted number for a row."""
        return self._estimate(x)[0]

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn a row with weight `w`. A refused row, like one of weight 0, changes nothing."""
        if type(w) is not float or not 0 < w <= HEAVIEST:
            (w,) = checked_weights([w]).tolist()
        if type(y) is not float or not math.isfinite(y):
            y = targets.to_learn(y)
        if w == 0:
            return
        x, status = self._prepared(x, to_learn=True), DECLINED
        if type(x) is dict:
            status = self._kernels.learn(self._state, x, self._schema.layout, 0, w, y)
        if status:
            self._learn_under_lock(status, x, targets.THE_TARGET, w, y)

    def run_batch(
        self, batch: Batch, pauses: Sequence[int] = (), on_pause: Callable[[], None] | None = None
    ) -> Estimates:
        answers = self._update(self._run_batch, batch, pauses, on_pause).probabilities
        return Estimates(answers[:, 0], answers[:, 1:3])

    def _estimate(self, x: Row) -> Doubles:
        return self._answer_row(x, ESTIMATE_SIZE)


def _growth(
    n_features: int, n_classes: int, schema: Schema, novelty: encoding.Novelty, batch: EncodedBatch
) -> dict[tuple[int, int], tuple[int, int]]:
    """Map each point of a batch that brings a new feature or class to the counts then needed."""
    feature_rows = [row for row, *_ in novelty.features]
    class_rows = [row for row, _ in novelty.classes]
    if schema.closed and not n_classes:  # Declared classes all arrive with the first row.
        class_rows = np.flatnonzero(batch.labels >= 0)[:1].tolist() * len(schema.classes)
    return {
        (int(batch.due[row]), row): (
            n_features + bisect.bisect(feature_rows, row),
            n_classes + bisect.bisect(class_rows, row),
        )
        for row in {*feature_rows, *class_rows}
    }
