"""The answers of a learner or a frozen card, for one row or for a list of them."""

import math
from typing import Any

import numpy as np

from streamrules.core.block import Answers, Block, Categorical, Estimates, columns_of
from streamrules.core.inspection import classes_of, innermost
from streamrules.core.timing.schedule import Batch
from streamrules.errors import warn
from streamrules.rules import RuleSet, Total, scoring
from streamrules.rules.card.lines import Lines
from streamrules.rules.columns import Columns
from streamrules.values import Row, is_missing
from streamrules.values.meaning import is_gap, plain, spells_number

Answer = dict[str, Any]
_MOST_WARNINGS = 100


def block_of(rows: list[Row]) -> Block:
    return Block(columns_of(rows), Categorical(np.full(len(rows), -1), ()))


class LearnerAnswers:
    """Answers with a model that learns, and refuses at once what it could not learn later."""

    def __init__(self, model: Any) -> None:
        self._model, self.learner = model, innermost(model)
        self.numeric = hasattr(self.learner, "predict_interval_one")
        self._warned: set[Any] = set()

    def normalise_row(self, x: Row) -> Row:
        """Read a row as a file's would be: no feature starts with a word for a missing value."""
        schema = self.learner.schema
        if x.keys() <= schema.names.keys():
            return x
        schema.check_row(x)
        for name in x.keys() - schema.names.keys() - self._warned - set(schema.nominal):
            if spells_number(x[name]) and len(self._warned) < _MOST_WARNINGS:
                self._warned.add(name)
                warn(f"{name!r} came as the text {x[name]!r}, and so is a category, not a number")
        return {
            name: value for name, value in x.items() if name in schema.names or not is_gap(value)
        }

    def knows(self, block: Block) -> bool:
        return all(name in self.learner.schema.names for name in block.columns)

    def one(self, x: Row, explained: bool = True) -> Answer:
        answer = {"prediction": self._model.predict_one(x)}
        if self.numeric:
            answer["interval"] = _interval(*self.learner.predict_interval_one(x))
        else:
            answer["probabilities"] = self.learner.predict_proba_one(x)
        if explained:
            answer["rules"] = self.learner.reasons_one(x)
        return answer

    def many(self, rows: list[Row], block: Block) -> tuple[Answers | Estimates, list[list[str]]]:
        found = self._model.run_batch(Batch.to_predict(block))
        if not hasattr(self.learner, "current_card"):
            return found, list(map(self.learner.reasons_one, rows))
        card = self.learner.current_card()
        if not card.has_learned:
            return found, [[] for _ in rows]
        return found, Lines(card).of_table(Columns(block.columns, len(block), card))

    @property
    def classes(self) -> tuple[Any, ...]:
        return classes_of(self.learner)


class CardAnswers:
    """Answers with rules that no longer learn."""

    learner = None

    def __init__(self, rules: RuleSet) -> None:
        self._rules, self.classes = rules, rules.classes
        self.numeric = isinstance(rules.combination, Total)
        self._lines = Lines(rules) if rules.score_names else None

    def normalise_row(self, x: Row) -> Row:
        for name, value in x.items():
            if type(value) not in (str, int) and not is_missing(value):
                plain(value, f"feature {name!r}")
        return x

    def knows(self, block: Block) -> bool:
        return not any(
            np.isinf(c).any() for c in block.columns.values() if isinstance(c, np.ndarray)
        )

    def one(self, x: Row) -> Answer:
        if self._lines is None:
            found = self._rules.explain_one(x)
            answer = {"prediction": found.prediction, "probabilities": found.probabilities}
            return {**answer, "rules": list(map(str, found))}
        totals, reasons = self._lines.of_row(x)
        [answer] = as_answers([None], self._of_totals(np.array([totals])), [reasons], self.classes)
        del answer["id"]
        return answer

    def many(self, rows: list[Row], block: Block) -> tuple[Answers | Estimates, list[list[str]]]:
        rules, columns = self._rules, Columns(block.columns, len(block), self._rules)
        if self._lines is None:
            found = [rules.explain_one(x) for x in rows]
            shares = np.array([list(own.probabilities.values()) for own in found])
            return self._decided(shares.argmax(axis=1), shares), [
                list(map(str, own)) for own in found
            ]
        return self._of_totals(scoring.totals(rules, columns)), self._lines.of_table(columns)

    def _of_totals(self, totals: Any) -> Answers | Estimates:
        if self.numeric:
            return Estimates(totals[:, 0], np.full((len(totals), 2), np.nan))
        card = scoring.check_card(self._rules, "a total")
        return self._decided(*card.decide(totals, len(self.classes)))

    def _decided(self, choices: Any, shares: Any) -> Answers:
        if not (costs := self._rules.costs):
            return Answers(self.classes, choices, shares)
        choices = costs.decide_many(self.classes, shares) + len(self.classes)
        return Answers((*self.classes, *costs.decisions), choices, shares)


def as_answers(
    ids: list[Any], found: Answers | Estimates, reasons: list[list[str]], classes: tuple[Any, ...]
) -> list[Answer]:
    """Return for each row what `one` would, after its id."""
    if isinstance(found, Estimates):
        key, doubts = "interval", [_interval(*ends) for ends in found.intervals.tolist()]
    else:
        shares = found.probabilities[:, : len(classes)].tolist()
        key, doubts = "probabilities", [dict(zip(classes, own)) for own in shares]  # noqa: B905
    parts = zip(ids, found.predictions, doubts, reasons, strict=True)
    return [{"id": i, "prediction": y, key: doubt, "rules": own} for i, y, doubt, own in parts]


def _interval(low: float, high: float) -> Any:
    return [low, high] if math.isfinite(high - low) else None
