"""Taking a learner through a batch: in one call where it can, otherwise row by row."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from river import base

from streamrules.core.block import Answers, Block, Coded, Example
from streamrules.core.blockwise import BlockClassifier
from streamrules.core.errors import InputError
from streamrules.core.schema import Vocabulary, check_class_count
from streamrules.rules.values import Label, is_missing


class Route:
    """Offers `BlockClassifier.run_block` for any classifier and for plain lists of rows."""

    def __init__(self, learner: Any) -> None:
        if inspect.isclass(learner):
            raise InputError(f"give a learner, not its class: write {learner.__name__}()")
        if not (hasattr(learner, "learn_one") and hasattr(learner, "predict_one")):
            raise InputError(f"{learner!r} is not a River classifier: it lacks learn_one")
        self.learner = learner
        self.has_probabilities = hasattr(learner, "predict_proba_one")
        parameters = inspect.signature(learner.learn_one).parameters.values()
        self._takes_weights = any(p.name == "w" or p.kind is p.VAR_KEYWORD for p in parameters)
        # River's own `predict_one` would only work the probabilities out a second time.
        self._picks_likeliest = type(learner).predict_one is base.Classifier.predict_one

    def by_block(self, batch: object) -> bool:
        # To isinstance, a River pipeline passes for its last step.
        return issubclass(type(self.learner), BlockClassifier) and isinstance(batch, Block)

    def run(
        self, asked: Any, taught: Any, pauses: Sequence[int], on_pause: Callable[[], None]
    ) -> Answers:
        if self.by_block(asked):
            answers: Answers = self.learner.run_block(asked, taught, pauses, on_pause)
            return answers
        lessons = list(taught)
        questions = lessons if asked is taught else list(asked)
        lead = max(len(questions) - len(lessons), 0)
        stops = set(pauses)
        replies = []
        if 0 in stops:
            on_pause()
        for row in range(max(len(questions), len(lessons))):
            if row < len(questions):
                replies.append(self._ask(questions[row][0]))
            if row >= lead:
                self._teach(lessons[row - lead])
            if row + 1 in stops:
                on_pause()
        return _tabulated(replies)

    def _ask(self, x: Any) -> tuple[Label, dict[Label, float]]:
        probabilities = {}
        if self.has_probabilities:
            try:
                probabilities = self.learner.predict_proba_one(x)
            except NotImplementedError:
                self.has_probabilities = False
        if self.has_probabilities and self._picks_likeliest:
            return max(probabilities, key=probabilities.__getitem__, default=None), probabilities
        return self.learner.predict_one(x), dict(probabilities)

    def _teach(self, example: Example) -> None:
        x, y, *options = example
        weight = options[0].get("w") if options else None
        if is_missing(y) or weight == 0:
            return
        if weight is not None and self._takes_weights:
            self.learner.learn_one(x, y, w=weight)
        else:
            self.learner.learn_one(x, y)


def _tabulated(replies: list[tuple[Label, dict[Label, float]]]) -> Answers:
    choices = Coded.of(label for label, _ in replies)
    classes = Vocabulary(dict.fromkeys(label for _, shares in replies for label in shares))
    positions = [classes.add(label) for label in choices.values]
    check_class_count(len(classes))
    table = [[shares.get(label, 0.0) for label in classes] for _, shares in replies]
    probabilities = np.array(table, np.float64).reshape(len(replies), len(classes))
    return Answers(tuple(classes), choices.mapped(positions, -1, np.int64), probabilities)
