"""The base class that gives a plain Python `revise` the speed and the manners of our learners."""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from streamrules import arguments
from streamrules.base import alarms
from streamrules.base.guarded import locked_arguments
from streamrules.base.learner import RuleLearner
from streamrules.base.roster import Roster
from streamrules.data.block import Block, Categorical
from streamrules.data.schema import POOLED
from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.jit.arrays import Doubles, Flags, Floats, enlarged
from streamrules.kernels.steps import EncodedBatch
from streamrules.learners.table.kernels import COUNTERS, ENTRY, KERNELS, TableState
from streamrules.learners.table.matching import Conditions, Encoder, HashingSchema, Matcher
from streamrules.learners.table.revision import Revision, columns_of
from streamrules.logs.schedule import Batch
from streamrules.rules import Distribution, FirstHit, MostConfident, Rule, RuleSet, Vote
from streamrules.rules.table import RuleTable

if TYPE_CHECKING:
    import pandas as pd

_COMBINATIONS = {"first": FirstHit(), "vote": Vote(), "confident": MostConfident()}
_FIRST_ROOM = 1024


class _Unset:
    """Stands in for an attribute that the constructor sets, to say if that was not called."""

    def __get__(self, model: object, kind: type) -> Any:
        if model is None:
            return self
        raise InputError(f"{kind.__name__}.__init__ must call super().__init__()")


@locked_arguments
class RuleTableLearner(RuleLearner[TableState]):
    """The base of a rule learner of your own: it matches and counts rows, and you write `revise`.

    A rule answers with the shares of its class counts. A row that no deciding rule covers gets
    the class frequencies of all rows so far.

    Parameters
    ----------
    check_every
        The number of labelled rows between calls of `revise`.
    combination
        How the deciding rules that cover a row answer: the `"first"` in the table, a `"vote"`
        that averages them, or the most `"confident"`.
    nominal_attributes
        Features whose numbers are codes.

    Examples
    --------
    >>> from streamrules.rules import Condition, Operator
    >>> class Halves(RuleTableLearner):
    ...     def revise(self, table, X, y):
    ...         table.add([Condition("age", Operator.ABOVE, X["age"].median())])
    >>> model = Halves(check_every=4)
    >>> for age in [20, 30, 70, 80]:
    ...     model.learn_one({"age": age}, "call" if age > 60 else "skip")
    >>> print(model.rules()[0], model.predict_one({"age": 65}))
    IF age > 50 call
    """

    _kernels = KERNELS
    _schema_type = HashingSchema
    _sizing_arguments = "check_every"
    _saved_attributes = ("_conditions", "_matched")
    _state: TableState = cast("Any", _Unset())
    _schema = cast("Any", _Unset())

    def __init__(
        self,
        *,
        check_every: int = 500,
        combination: str = "first",
        nominal_attributes: Iterable[FeatureName] | None = None,
    ) -> None:
        super().__init__(nominal_attributes)
        self.check_every = arguments.whole("check_every", check_every, 1)
        self.combination = arguments.one_of("combination", combination, *_COMBINATIONS)
        self._conditions: tuple[Conditions, ...] = ()
        self._matched: list[int] = []  # How much the schema held when the matcher was made.
        room, counters = min(self.check_every, _FIRST_ROOM), np.zeros(1, COUNTERS)
        counters["combination"] = list(_COMBINATIONS).index(combination)
        self._state = TableState(
            counters=counters,
            matcher=self._encoder().matcher(()),
            entries=np.zeros(0, ENTRY),
            counts=np.zeros((0, 0)),
            class_counts=np.zeros(0),
            rows=np.zeros((room, 0)),
            labels=np.zeros(room, np.int64),
            weights=np.zeros(room),
        )

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ or "A rule learner."  # River's checks insist on one.
        if inspect.isgeneratorfunction(cls.revise):
            raise InputError(f"{cls.__name__}.revise must call table.add, and cannot yield")

    def revise(self, table: RuleTable, X: pd.DataFrame, y: pd.Series) -> None:
        """Add and remove rules, change their counts, and choose those that decide.

        `X` and `y` are the labelled rows since the last call, which the table has counted. If this
        raises an exception, the rules stay as they were, and the next call gets only later rows.
        """
        raise NotImplementedError(f"{self} must have a method revise(self, table, X, y)")

    def rule_table(self) -> RuleTable:
        """Return a copy of the table, with the rules that only count."""
        with self._lock:
            self._recover()
            return RuleTable(
                **columns_of(self._state.entries),
                classes=self._known_classes(),
                counts=self._state.counts.copy(),
                conditions_at=self._conditions.__getitem__,
            )

    def _encoder(self) -> Encoder:
        return Encoder(self._schema, self._n_features)

    def _match_schema(self) -> None:
        """Encode the conditions again if a feature or a category has come, which one may name."""
        sizes = [self._n_features, *map(len, self._schema.categories.values())]
        if sizes != self._matched:
            state = self._state.replace(matcher=self._encoder().matcher(self._conditions))
            vars(self).update(_state=state, _matched=sizes)

    def _grow_to(self, n_features: int, n_classes: int, names: Iterable[FeatureName]) -> None:
        super()._grow_to(n_features, n_classes, names)
        self._match_schema()

    def _run(self, batch: EncodedBatch, n_predicted: int, n_learned: int) -> None:
        self._match_schema()
        super()._run(batch, n_predicted, n_learned)

    def _grow(self) -> None:
        self._make_room(len(self._state.labels))

    def _make_room(self, n_rows: int) -> None:
        state = self._state
        self._state = state.replace(
            counts=enlarged(state.counts, (len(state.entries), self._n_classes)),
            class_counts=enlarged(state.class_counts, (self._n_classes,)),
            rows=enlarged(state.rows, (n_rows, self._width_after(state.rows.shape[1])), np.nan),
            labels=enlarged(state.labels, (n_rows,)),
            weights=enlarged(state.weights, (n_rows,)),
        )

    def _maintain(self) -> None:
        self._match_schema()
        n_held = int(self._state.counters["held"][0])
        if n_held == self.check_every:
            self._revise()
        elif n_held == len(self._state.labels):
            self._make_room(min(2 * n_held, self.check_every))

    def _revise(self) -> None:
        state = self._state
        table = Revision(state, self._conditions, self._known_classes(), self._encoder())
        X, y = self._held_rows()
        # The period ends first, so that a `revise` that fails is not called on it again.
        state.entries["covered"] = state.entries["right"] = state.counters["held"] = 0
        try:
            self.revise(table, X, y)
        finally:
            table.close()
        state, conditions = table.outcome()
        vars(self).update(_state=state, _conditions=conditions)
        alarms.note_rules(self, removed=table.reasons)

    def _held_rows(self) -> tuple[pd.DataFrame, pd.Series]:
        import pandas as pd

        from streamrules.data.tables import series_from

        rows, names = self._state.rows, self._schema.names.by_code[: self._n_features]
        X = pd.DataFrame(rows[:, : len(names)], columns=_index_of(*names), copy=True)
        for column, categories in self._schema.categories.items():
            if column < len(names):  # Within a block the schema holds what is yet to come.
                codes = np.where(rows[:, column] < POOLED, rows[:, column], -1).astype(np.int64)
                met = tuple(categories.by_code[: codes.max() + 1])
                X[names[column]] = series_from(Categorical(codes, met))
        labels = _index_of(*self._known_classes()).to_numpy()[self._state.labels]
        return X, pd.Series(labels, X.index, copy=False)

    def _relearn(self, earlier: Any, rows: Block) -> None:
        """Become the earlier model in full, since `revise` may have set any attribute."""
        model = copy.deepcopy(earlier)
        try:
            model.run_batch(Batch.to_learn(rows))
        finally:
            self.__dict__ = vars(copy.deepcopy(model))
            alarms.note_rules(self)

    def _answering(self) -> Flags:
        return self._state.matcher.can_answer & (self._state.entries["decides"] > 0)

    def _support(self) -> Floats:
        """Return the share of rows that each rule has covered, of those that it could count."""
        entries = self._state.entries
        covered, weight = entries["ever_covered"], self._state.class_counts.sum() - entries["since"]
        return np.asarray(covered / np.where(covered > 0, np.maximum(weight, covered), 1))

    def _count_labels(self) -> float:
        return int(self._state.counters["rows"][0])

    def _count_rules(self) -> int:
        return int(self._answering().sum())

    def _count_conditions(self) -> int:
        return sum(map(len, itertools.compress(self._conditions, self._answering())))

    def _roster(self) -> Roster:
        roster = Roster.of_table(self.rule_table(), self._state.class_counts.sum())
        roster.decides, roster.support = self._answering(), self._support()
        return roster

    def _describe(self, row: Doubles | None) -> RuleSet:
        state, support = self._state, self._support().tolist()
        rules = [
            Rule(self._conditions[position], _shares(state.counts[position]), support[position])
            for position in np.flatnonzero(self._answering())
        ]
        fallback = Rule((), _shares(state.class_counts))
        return RuleSet(tuple(rules), fallback, self.classes, _COMBINATIONS[self.combination])

    def _saved_state(self) -> dict[str, Any]:
        return {**super()._saved_state(), "conditions": self._conditions}

    def _sized_like(self, saved: dict[str, Any]) -> TableState:
        return self._state.replace(**saved | {"matcher": Matcher(**saved["matcher"])})

    def _check_state(self, blank: TableState) -> None:
        """Accept any state. Only a pickle holds one, and whoever opens that must trust it."""

    def _restore_state(self, saved: dict[str, Any]) -> None:
        super()._restore_state(saved)
        self._conditions = saved["conditions"]


@functools.lru_cache(maxsize=64, typed=True)
def _index_of(*values: object) -> pd.Index:
    """Return names or classes for pandas, which takes long to work out their type."""
    import pandas as pd

    return pd.Index(values, tupleize_cols=False)


def _shares(counts: Floats) -> Distribution:
    """Return the shares of class counts, added in the kernels' order so that ties fall alike."""
    total = counts.cumsum()[-1]
    return Distribution(tuple((counts / total).tolist())) if total else Distribution.of([*counts])
