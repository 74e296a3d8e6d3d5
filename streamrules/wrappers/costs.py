"""A wrapper that decides by expected cost."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from river import base

from streamrules.base import inspection, modelfile
from streamrules.base.blockwise import BlockClassifier
from streamrules.base.inspection import Freezes, offers
from streamrules.base.routes import BatchRunner, takes_weights
from streamrules.data.block import Answers
from streamrules.data.values import Label, Row, is_missing
from streamrules.data.vocabulary import Meanings
from streamrules.errors import InputError
from streamrules.logs.recipe import Recipe
from streamrules.logs.schedule import Batch
from streamrules.rules import Costs, Explanation, RuleSet
from streamrules.rules.ensemble_rules import Rules
from streamrules.streams.targets import REGRESSION, task_of_learner


class CostSensitive(modelfile.Savable, base.Wrapper[Any], BlockClassifier):
    """Predicts the decision with the lowest expected cost, not the likeliest class.

    Learning and probabilities are those of the learner.

    Parameters
    ----------
    learner
        Any River classifier with probabilities.
    costs
        `costs[truth][decision]`, for every class. A right decision that is not listed is free. A
        decision need not be a class: it may be `"review"`.

    References
    ----------
    Elkan, "The Foundations of Cost-Sensitive Learning", 2001.

    Examples
    --------
    >>> from streamrules import IDRA
    >>> model = CostSensitive(IDRA(), {"yes": {"no": 10}, "no": {"yes": 1}})
    >>> for answer in ["no", "no", "no", "yes"]:
    ...     model.learn_one({"age": 40}, answer)
    >>> model.learner.predict_one({"age": 40}), model.predict_one({"age": 40})
    ('no', 'yes')
    """

    _saved_attributes = ("_costs",)
    _costs: Costs

    def __init__(self, learner: Any, costs: Mapping[Label, Mapping[Label, float]]) -> None:
        BatchRunner(learner)  # For its checks.
        if task_of_learner(learner) == REGRESSION:
            raise InputError(f"costs choose among classes, but {learner} is a regressor")
        self.learner = learner
        self.costs = costs

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "costs":  # Decisions are made from a checked table.
            self._costs = Costs.checked(value, inspection.classes_of(self.learner))
            value = {truth: dict(by_decision) for truth, by_decision in value.items()}
        super().__setattr__(name, value)

    @property
    def _wrapped_model(self) -> Any:
        return self.learner

    @property
    def recipe(self) -> Recipe:
        """The learner's recipe."""
        return inspection.recipe_of(self.learner)

    def learn_one(self, x: Row, y: Label, w: float = 1.0, **kwargs: Any) -> None:
        """Have the learner learn a row, refusing a class that has no costs."""
        if not is_missing(y):
            Costs.checked(self._costs, [y])
        if w != 1 and takes_weights(self.learner):
            self.learner.learn_one(x, y, **kwargs, w=w)
        elif w:  # As in the evaluators, a learner without weights counts each row once.
            self.learner.learn_one(x, y, **kwargs)

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Label, float]:
        return dict(self.learner.predict_proba_one(x, **kwargs))

    def predict_one(self, x: Row, **kwargs: Any) -> Label:
        """Return the decision with the least expected cost."""
        return self._costs.decide(self.predict_proba_one(x, **kwargs))

    def run_batch(
        self, batch: Batch, pauses: Sequence[int] = (), on_pause: Callable[[], None] | None = None
    ) -> Answers:
        """Run the learner on a batch. A decision that is no class joins them, with no chance."""
        costs = Costs.checked(self._costs, [label for _, label in batch.train.labels.first_rows()])
        answers = BatchRunner(self.learner).run_batch(batch, pauses, on_pause)
        cheapest = costs.decide_many(answers.classes, answers.probabilities)
        classes = Meanings(answers.classes)
        chosen = np.array([classes.add(decision) for decision in costs.decisions])[cheapest]
        n_added = len(classes) - len(answers.classes)
        probabilities = np.pad(answers.probabilities, [(0, 0), (0, n_added)])
        return Answers(tuple(classes), np.where(answers.choices < 0, -1, chosen), probabilities)

    def predict_proba_many(self, X: Any) -> Any:
        probabilities = super().predict_proba_many(X)
        return probabilities.loc[:, [label in Meanings(self.costs) for label in probabilities]]

    def rules(self) -> Rules:
        """Return the learner's rules, deciding by these costs."""
        if (rules := inspection.rules_of(self.learner)) is None:
            raise inspection.NoRules(f"{self.learner} has no rules to show")
        return dataclasses.replace(rules, costs=self._costs)

    def freeze(self, **options: Any) -> RuleSet:
        """Return the frozen card of a `Scorecard` or a page, deciding by these costs."""
        if not offers(card := inspection.innermost(self), Freezes):
            raise InputError(f"only a Scorecard or a page can be frozen, not {card}")
        rules: RuleSet = card.freeze(**options)
        return dataclasses.replace(rules, costs=self._costs)

    def explain_one(self, x: Row) -> Explanation:
        """Return the learner's reasons for a row, with the decision as the prediction."""
        explanation = inspection.explain(self.learner, x)
        return dataclasses.replace(explanation, prediction=self.predict_one(x))

    def debug_one(self, x: Row) -> str:
        return str(self.explain_one(x))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the costs and the learner to a model file."""
        modelfile.save(self, path)

    def _to_saved(self) -> dict[str, Any]:
        return {"learner": self.learner, "costs": self.costs}

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> Self:
        return cls(**saved)
