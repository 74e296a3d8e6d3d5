"""The measures for ordered classes, along a stream."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamrules.base import encoding
from streamrules.base.inspection import innermost
from streamrules.base.protocols import ExpectsOrder, offers
from streamrules.data.backlog import Backlog
from streamrules.data.block import Answers, Block, Chunk
from streamrules.data.schema import Schema, room_for
from streamrules.jit.arrays import Floats, enlarged
from streamrules.logs.batch import Batch
from streamrules.measures import ratio
from streamrules.ordinal import dominance, ordering
from streamrules.ordinal.scales import is_auto

NMI_ROWS = 2_000
"""The NMI compares all pairs, so in a longer window it takes only the last so many rows."""


class Order(NamedTuple):
    classes: list[Any]
    directions: ordering.Directions
    fitted: bool  # A learner finds its own directions, so the NMI has none to go by.


def find_order(
    learners: Mapping[str, Any], stream: object, classes: Any, directions: Any
) -> Order | None:
    """Take what the caller left unsaid from the first learner that states it, or the stream."""
    sources = [*map(innermost, learners.values()), stream]

    def stated(name: str, given: Any, sources: Iterable[Any]) -> Any:
        found = (getattr(source, name, None) for source in sources)
        return (
            next((v for v in found if not isinstance(v, str | None)), None)
            if given is None
            else given
        )

    classes = ordering.checked_class_order(stated("class_order", classes, sources))
    estimators = [getattr(source, "estimator", source) for source in sources]
    directions = stated("monotonic_cst", directions, estimators)
    if classes is None:
        return None
    fitted = directions is None and any(is_auto(getattr(e, "monotonic_cst", 0)) for e in estimators)
    directions = ordering.checked_directions(1 if directions is None else directions)
    return Order(classes, directions, fitted)


def tell_order(learners: Iterable[Any], order: Order | None) -> None:
    """Give the order of the classes to each learner that needs one, and has none of its own."""
    for learner in map(innermost, learners):
        if order and offers(type(learner), ExpectsOrder):
            learner.expect_order(order.classes)


class OrdinalScore:
    """Keeps one learner's mean absolute error and non-monotonicity index."""

    def __init__(self, order: Order, window: int | None) -> None:
        self._stated, self._fitted = order.directions, order.fitted
        self._schema = Schema(class_order=order.classes)
        self._recent: Backlog[Floats] = Backlog(window or NMI_ROWS, np.concatenate)
        self._by_time, self._reported = window is None, (0.0, 0.0)
        self._error = self._weight = 0.0
        self.lines: dict[str, list[float]] = {"mae": [], "nmi": []}

    def begin(self, batch: Chunk, weights: Floats, answers: Answers) -> None:
        """Take a batch, which `score` then works through. No answer is as wrong as can be."""
        block = batch if isinstance(batch, Block) else Block.of(list(batch))
        if not isinstance(self._stated, int):
            self._stated = ordering.by_name(self._stated, list(block.columns))
        schema = self._schema
        novelty = encoding.find_novelty(schema, block)
        encoded = encoding.encode_batch(schema, novelty, Batch.test_then_train(block))
        grades = np.array([*(schema.classes.get(label, -1) for label in answers.classes), -1])
        predicted, truth = grades[answers.choices], encoded.labels
        worst = np.maximum(truth, len(schema.classes) - 1 - truth)
        errors = np.where(predicted < 0, worst, abs(predicted - truth))
        self._table = np.column_stack([weights, weights * errors, predicted, encoded.test])

    def score(self, start: int, stop: int) -> None:
        part = self._table[start:stop]
        self._weight += part[:, 0].sum()
        self._error += part[:, 1].sum()
        self._recent.add(part)

    def close_window(self) -> None:
        names, categorical = self._schema.names.by_code, self._schema.categories
        held = [
            enlarged(part, (len(part), 3 + room_for(len(names))), np.nan)
            for part in self._recent.held()
        ]
        table = np.vstack(held)
        weight, error = table[:, 0].sum(), table[:, 1].sum()
        if self._by_time:
            weight, error = self._weight - self._reported[0], self._error - self._reported[1]
            self._reported, self._recent = (
                (self._weight, self._error),
                Backlog(NMI_ROWS, np.concatenate),
            )
        self.lines["mae"].append(ratio(error, weight))
        if self._fitted:
            self.lines["nmi"].append(math.nan)
            return
        table = table[(table[:, 0] > 0) & (table[:, 2] >= 0)][-NMI_ROWS:]
        stated = ordering.by_name(self._stated, names)
        ways = [0 if j in categorical else stated.get(name, 0) for j, name in enumerate(names)]
        points = dominance.oriented(table[:, 3 : 3 + len(names)], np.array(ways, np.int64))
        self.lines["nmi"].append(dominance.non_monotonicity(points, table[:, 2].astype(np.int64)))

    def overall(self) -> dict[str, float]:
        nmi = self.lines["nmi"]
        return {
            "mae": ratio(float(self._error), float(self._weight)),
            "nmi": math.fsum(nmi) / len(nmi),
        }
