"""The columns that `streamrules predict` adds, from a model or from a card."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from streamrules.base.inspection import history_of
from streamrules.cli import models
from streamrules.data.block import Block, Estimates
from streamrules.data.tables import frame_from
from streamrules.data.values import display_order
from streamrules.readers.expected import Expected
from streamrules.readers.options import ReadOptions
from streamrules.rules.card import phrases
from streamrules.serving.answering import answerer


class Scoring:
    def __init__(
        self, path: Path, costs: Path | None, given: ReadOptions, explain: bool, n_reasons: int
    ) -> None:
        self._explain, self._n_reasons, self._positive = explain, n_reasons, given.positive
        source: Any
        if models.is_card(path):
            source = models.open_card(path, costs, given)
            source = replace(source, recipe=source.recipe.overridden(given.recipe))
            self.expected = Expected.by_rules(source)
        else:
            source, _ = models.open_model(path, costs, given)
            models.bare(source).recipe = source.recipe.overridden(given.recipe)
            self.expected = Expected.of(source)
        self._answers = answerer(source)
        self.history = history_of(source)
        needed = n_reasons or explain or self._answers.learner is None
        self._rules = self._answers.rules() if needed else None
        # A card that still learns is explained by the lines that it prints now.
        self._explainer = (
            answerer(self._rules) if self._rules is not None and self._rules.score_names else None
        )

    def columns(self, features: Block) -> dict[str, Any]:
        answers, rules = self._answers, self._rules
        found, is_card = answers.many(features), answers.learner is None
        columns: dict[str, Any] = {"prediction": pd.Series(found.predictions, dtype=object)}
        if not isinstance(found, Estimates):
            order = display_order(answers.classes)
            columns |= {f"P({answers.classes[i]})": found.probabilities[:, i] for i in order}
        elif not is_card:
            columns |= dict(zip(("low", "high"), found.intervals.T, strict=True))
        if rules is not None and is_card and rules.classes and rules.score_names:
            scores = pd.DataFrame(rules.score_many(frame_from(features)))
            columns |= {name: scores.iloc[:, i] for i, name in enumerate(rules.score_columns)}
        if self._explain:
            columns["reasons"] = list(
                map("; ".join, (self._explainer or answers).explanations(features).sentences)
            )
        if rules is not None and self._n_reasons:
            reasons = rules.reasons_many(frame_from(features), self._n_reasons, self._positive)
            titles = {name: phrases.title(rules, name) for name in rules.recipe.counted}
            columns |= {
                str(n): own.map(lambda f: titles.get(f, f)) if titles else own
                for n, own in reasons.items()
            }
        return columns
