"""The measures for ordered classes, along a stream."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamrules.base import encoding
from streamrules.base.inspection import ExpectsOrder, innermost, offers
from streamrules.data.block import Answers, Backlog, Block, Chunk
from streamrules.data.schema import Schema, room_for
from streamrules.data.values import Label
from streamrules.jit.arrays import Floats, enlarged
from streamrules.logs.schedule import Batch
from streamrules.measures.formulas import ratio
from streamrules.ordinal import dominance, ordering

NMI_ROWS = 2_000
"""The NMI compares all pairs, so in a longer window it takes only the last so many rows."""
_WEIGHT, _ERROR, _PREDICTED, _FEATURES = range(4)
"""The columns that are kept of each row. Its features fill all from the last on."""


class Order(NamedTuple):
    """The classes from lowest to highest, and the way in which each feature should move them."""

    classes: list[Label]
    directions: ordering.Directions
    fitted: bool  # A learner finds its own directions, so the NMI has none to go by.


def settle_order(
    learners: Iterable[object], stream: object, classes: Any, directions: Any
) -> Order | None:
    """Take what the caller left unsaid from the first learner that states it, or the stream.

    Each learner that needs the order of the classes is told it.
    """
    models = list(map(innermost, learners))
    sources = [*models, stream]
    estimators = [getattr(source, "estimator", source) for source in sources]
    if classes is None:
        classes = _first_stated("class_order", sources)
    if (classes := ordering.checked_class_order(classes)) is None:
        return None
    if directions is None:
        directions = _first_stated("monotonic_cst", estimators)
    fitted = directions is None and any(
        ordering.is_auto(getattr(estimator, "monotonic_cst", 0)) for estimator in estimators
    )
    directions = ordering.checked_directions(1 if directions is None else directions)
    for model in models:
        if offers(type(model), ExpectsOrder):
            model.expect_order(classes)
    return Order(classes, directions, fitted)


def _first_stated(attribute: str, sources: Iterable[object]) -> object:
    """Return an attribute of the first source that has it. A word such as "auto" states none."""
    stated = (getattr(source, attribute, None) for source in sources)
    return next((each for each in stated if not isinstance(each, str | None)), None)


class OrdinalScore:
    """Keeps one learner's mean absolute error and non-monotonicity index (NMI)."""

    def __init__(self, order: Order, window: int | None) -> None:
        self._directions = order.directions
        self._has_nmi = not order.fitted
        self._schema = Schema(class_order=order.classes)
        self._schema.keeps_order = True
        self._by_time = window is None
        self._recent: Backlog[Floats] = Backlog(window or NMI_ROWS, np.concatenate)
        self._totals = np.zeros(2)  # of the weights and the errors
        self._totals_before = np.zeros(2)  # the current window
        self.lines: dict[str, list[float]] = {"mae": [], "nmi": []}

    def begin(self, rows: Chunk, weights: Floats, answers: Answers) -> None:
        """Take a batch, which `score` then works through. No answer is as wrong as can be."""
        block = rows if isinstance(rows, Block) else Block.of(list(rows))
        if not isinstance(self._directions, int):
            self._directions = ordering.by_name(self._directions, list(block.columns))
        schema = self._schema
        novelty = encoding.find_novelty(schema, block)
        encoded = encoding.encode_batch(schema, novelty, Batch.test_then_train(block))
        grades = np.array([*(schema.classes.get(label, -1) for label in answers.classes), -1])
        predicted, truth = grades[answers.choices], encoded.labels
        worst = np.maximum(truth, len(schema.classes) - 1 - truth)
        errors = np.where(predicted < 0, worst, abs(predicted - truth))
        self._batch = np.column_stack([weights, weights * errors, predicted, encoded.test])

    def score(self, start: int, stop: int) -> None:
        rows = self._batch[start:stop]
        self._totals += rows[:, _WEIGHT].sum(), rows[:, _ERROR].sum()
        self._recent.add(rows)

    def close_window(self) -> None:
        """Add the window's two measures to `lines`."""
        width = _FEATURES + room_for(len(self._schema.names))
        rows = np.vstack([enlarged(p, (len(p), width), np.nan) for p in self._recent.held()])
        weight, error = rows[:, _WEIGHT].sum(), rows[:, _ERROR].sum()
        if self._by_time:
            weight, error = self._totals - self._totals_before
            self._totals_before = self._totals.copy()
            self._recent = Backlog(NMI_ROWS, np.concatenate)
        self.lines["mae"].append(ratio(error, weight))
        self.lines["nmi"].append(self._nmi(rows) if self._has_nmi else math.nan)

    def overall(self) -> dict[str, float]:
        """Return the error of all the rows, and the mean of the windows' NMI."""
        weight, error = self._totals.tolist()
        nmi = self.lines["nmi"]
        return {"mae": ratio(error, weight), "nmi": math.fsum(nmi) / len(nmi)}

    def _nmi(self, rows: Floats) -> float:
        rows = rows[(rows[:, _WEIGHT] > 0) & (rows[:, _PREDICTED] >= 0)][-NMI_ROWS:]
        names, categorical = self._schema.names.by_code, self._schema.categories
        stated = ordering.by_name(self._directions, names)
        signs = [0 if j in categorical else stated.get(name, 0) for j, name in enumerate(names)]
        features = rows[:, _FEATURES : _FEATURES + len(names)]
        points = dominance.oriented(features, np.array(signs, np.int64))
        return dominance.non_monotonicity(points, rows[:, _PREDICTED].astype(np.int64))
