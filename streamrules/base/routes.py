"""Taking a learner through a batch: in one call where it can, otherwise row by row."""

import dataclasses
import functools
import inspect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from river import base

from streamrules.base import alarms
from streamrules.base.inspection import GivesIntervals, layers, offers, steps_of
from streamrules.data.block import LEVEL, Answers, Block, Categorical, Estimates, as_categorical
from streamrules.data.meaning import is_blank
from streamrules.data.ranges import Unplaced
from streamrules.data.schema import check_class_count
from streamrules.data.values import Label, Row
from streamrules.data.vocabulary import Vocabulary
from streamrules.errors import InputError
from streamrules.logs.schedule import Batch
from streamrules.streams.overrides import is_overridden
from streamrules.streams.targets import REGRESSION, numbers_of, task_of_learner

_UNASKED = 30
"""How many labels an active learner gets without asking."""
_ANSWERING = ("predict_one", "predict_proba_one", "predict_interval_one")


class OnlyAskedFor(base.Wrapper[Any], base.Classifier):
    """Gives an active learner the labels that it asked for, as River's own evaluator does.

    A learner that knows next to nothing may be sure of everything, and would never ask. It
    therefore gets the first labels unasked.
    """

    def __init__(self, learner: Any) -> None:
        self.learner = learner
        self._wanted: Counter[str] = Counter()
        self._rows = 0

    @property
    def _wrapped_model(self) -> Any:
        return self.learner

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Label, float]:
        probabilities, wanted = self.learner.predict_proba_one(x)
        self._rows += 1
        if wanted or len(probabilities) < 2 or self._rows <= _UNASKED:
            self._wanted[repr(x)] += 1
        return dict(probabilities)

    def learn_one(self, x: Row, y: Label, **kwargs: Any) -> None:
        if count := self._wanted.pop(key := repr(x), 0):
            if count > 1:
                self._wanted[key] = count - 1
            self.learner.learn_one(x, y)


class BatchRunner:
    """Runs batches through any learner: by blocks where it takes them, and otherwise by rows."""

    def __init__(self, learner: Any, numeric: bool | None = None) -> None:
        if inspect.isclass(learner):
            raise InputError(f"give a learner, not its class: write {learner.__name__}()")
        if not (hasattr(learner, "learn_one") and hasattr(learner, "predict_one")):
            what = "a dict of learners" if isinstance(learner, dict) else repr(learner)
            advice = "; wrap it in BatchLearner" if hasattr(learner, "fit") else ""
            raise InputError(
                f"{what} is not a River classifier or regressor: it lacks learn_one{advice}"
            )
        self.learner: Any = OnlyAskedFor(learner) if hasattr(learner, "_ask_for_label") else learner
        self._unwrapped = learner
        self._numeric = task_of_learner(learner) == REGRESSION if numeric is None else numeric
        self._steps = steps_of(self.learner) or [self.learner]
        self.has_probabilities = hasattr(learner, "predict_proba_one")
        self._gives_intervals = offers(self.learner, GivesIntervals)
        # River's own `predict_one` would only work the probabilities out a second time.
        predict = getattr(self.learner.predict_one, "__func__", None)
        self._picks_likeliest = predict is base.Classifier.predict_one

    @functools.cached_property
    def _takes_weights(self) -> bool:
        return takes_weights(self._unwrapped)

    def by_block(self, batch: Batch) -> bool:
        """Tell whether this batch will go through the learner in one call."""
        *transformers, last = self._steps
        if not hasattr(last, "run_batch"):
            return False
        needed = ["transform_one"]
        needed += _ANSWERING if len(batch.test) else ()
        needed += ["learn_one"] if len(batch.train) else ()
        return (
            (isinstance(batch.test, Block) or getattr(last, "_slow_by_rows", False))
            and all(hasattr(step, "transform_batch") for step in transformers)
            and not _has_unplaced(batch.train)
            and not any(is_overridden(part, *needed) for part in (self.learner, *self._steps))
        )

    def run_batch(
        self, batch: Batch, pauses: Sequence[int] = (), on_pause: Callable[[], None] | None = None
    ) -> Any:
        """Predict and learn a batch's rows. Return `Answers`, or for a regressor `Estimates`."""
        if not self.by_block(batch):
            return self._gathered(self._by_rows(batch, pauses, on_pause)[0])
        batch = batch if isinstance(batch.test, Block) else _in_blocks(batch)
        replies: list[Any] = []
        if self._awaits_edges():
            replies, n_learned = self._by_rows(batch, pauses, on_pause, self._awaits_edges)
            if self._awaits_edges():
                return self._gathered(replies)
            batch = batch._replace(train=_without_first(batch.train, n_learned))
            pauses = [pause for pause in pauses if pause >= len(replies)]
        for transformer in self._steps[:-1]:
            batch = transformer.transform_batch(batch)
        answers = self._steps[-1].run_batch(batch, pauses, on_pause)
        return _with_first(answers, self._gathered(replies)) if replies else answers

    def _awaits_edges(self) -> bool:
        """Tell whether a discretiser has yet to place its edges, or a learner to get them."""
        parts = [*self._steps[:-1], *layers(self._steps[-1])]
        return any(getattr(part, "awaits_edges", False) for part in parts)

    def _by_rows(
        self,
        batch: Batch,
        pauses: Sequence[int],
        on_pause: Callable[[], None] | None,
        goes_on: Callable[[], bool] | None = None,
    ) -> tuple[list[Any], int]:
        """Return the replies to a batch's rows and the number learned, while `goes_on`."""
        if self._numeric:  # A regressor gets floats, whichever way the stream wrote them.
            numbers = as_categorical(numbers_of(batch.train))
            batch = batch._replace(train=batch.train.relabelled(numbers))
        predict: Callable[[Any], Any] = self._estimate if self._numeric else self._predict
        is_shared = batch.test is batch.train
        test, train = itertools.tee(batch.test) if is_shared else map(iter, batch[:2])
        due, stops, listener = batch.due.tolist(), Counter(pauses), alarms.listener()
        replies, n_learned, n_rows = [], 0, len(batch.test)
        for n_predicted in range(n_rows + 1):
            while n_learned < len(due) and due[n_learned] <= n_predicted:
                self._learn(*next(train))
                n_learned += 1
            if goes_on and not goes_on():
                break
            if on_pause and n_predicted in stops:
                for _ in range(stops[n_predicted]):
                    on_pause()
            if n_predicted < n_rows:
                if listener:
                    listener.reach(n_predicted + 1)
                x = next(test)[0]
                replies.append(predict(x))
                if listener:
                    listener.follower.answered(x)
        return replies, n_learned

    def _gathered(self, replies: list[Any]) -> Answers | Estimates:
        if not self._numeric:
            return _tabulated(replies)
        table = np.array(replies, np.float64).reshape(len(replies), 3)
        return Estimates(table[:, 0], table[:, 1:])

    def _estimate(self, x: Row) -> tuple[float | None, float, float]:
        """Return a regressor's prediction for a row, and the two ends of any interval."""
        low, high = math.nan, math.nan
        if self._gives_intervals:
            low, high = self.learner.predict_interval_one(x, LEVEL)
        elif hasattr(self.learner, "confidence_level"):  # River's conformal regressors.
            interval = self.learner.predict_one(x, with_interval=True)
            low, high = interval.lower, interval.upper
        return self.learner.predict_one(x), low, high

    def _predict(self, x: Row) -> tuple[Label, dict[Label, float]]:
        probabilities = {}
        if self.has_probabilities:
            try:
                probabilities = self.learner.predict_proba_one(x)
            except NotImplementedError:
                self.has_probabilities = False
        if self.has_probabilities and self._picks_likeliest:
            return max(probabilities, key=probabilities.__getitem__, default=None), probabilities
        return self.learner.predict_one(x), dict(probabilities)

    def _learn(self, x: Row, y: Label, options: dict[str, Any] | None = None) -> None:
        weight = options.get("w") if options else None
        if is_blank(y) or weight == 0:
            return
        if weight is not None and self._takes_weights:
            self.learner.learn_one(x, y, w=weight)
        else:
            self.learner.learn_one(x, y)


def _in_blocks(batch: Batch) -> Batch:
    test = Block.of(list(batch.test))
    train = test if batch.train is batch.test else Block.of(list(batch.train))
    return batch._replace(test=test, train=train)


def _has_unplaced(rows: object) -> bool:
    """Tell whether a block is of a table that a discretiser made during its warm-up."""
    columns = rows.columns.values() if isinstance(rows, Block) else ()
    firsts = (column.values[:1] for column in columns if isinstance(column, Categorical))
    return Unplaced in map(type, itertools.chain.from_iterable(firsts))


def _without_first(train: Block, n_rows: int) -> Block:
    """Take the weight from the first rows, so that they are not learned again."""
    weights = np.where(np.arange(len(train)) < n_rows, 0.0, train.row_weights())
    return dataclasses.replace(train, weights=weights)


def _with_first(answers: Any, first: Any) -> Any:
    """Overwrite the first rows of some answers, whose classes include those of the `first`."""
    if isinstance(answers, Estimates):
        rows = slice(len(first.values))
        answers.values[rows], answers.intervals[rows] = first.values, first.intervals
        return answers
    rows, places = slice(len(first.choices)), list(map(answers.classes.index, first.classes))
    answers.choices[rows] = np.array([*places, -1])[first.choices]
    answers.probabilities[rows] = 0.0
    answers.probabilities[rows, places] = first.probabilities
    return answers


def takes_weights(learner: Any) -> bool:
    """Tell whether a model takes `w`. A wrapper may pass it on to one that cannot."""
    for layer in layers(learner):
        parameters = inspect.signature(layer.learn_one).parameters
        if "w" in parameters or isinstance(getattr(layer, "steps", None), dict):
            return True
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            return False
    return True


def _tabulated(replies: list[tuple[Label, dict[Label, float]]]) -> Answers:
    """Gather each row's class and probabilities into arrays."""
    choices = Categorical.of(label for label, _ in replies)
    classes = Vocabulary(dict.fromkeys(label for _, shares in replies for label in shares))
    positions = [classes.add(label) for label in choices.values]
    check_class_count(len(classes))
    table = [[shares.get(label, 0.0) for label in classes] for _, shares in replies]
    probabilities = np.array(table, np.float64).reshape(len(replies), len(classes))
    return Answers(tuple(classes), choices.mapped(positions, -1, np.int64), probabilities)
