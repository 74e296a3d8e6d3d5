"""The columns that `streamrules predict` adds, from a model or from a card."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from streamrules.base.inspection import history_of
from streamrules.base.modelfile import is_card, load
from streamrules.cli import models
from streamrules.data.block import Block, Estimates
from streamrules.data.tables import frame_from
from streamrules.data.values import display_order
from streamrules.logs.history.needs import Needs
from streamrules.logs.recipe import settle
from streamrules.readers.options import ReadOptions
from streamrules.readers.settling import Expected
from streamrules.rules import RuleSet
from streamrules.rules.card import phrases
from streamrules.serving.answering import answerer


class Scoring:
    """Opens a model or a card, and gives its answers for each block of a file.

    `expecting` and `history` tell the reader what the model knows of its columns and keys.
    """

    def __init__(
        self, path: Path, costs: Path | None, given: ReadOptions, explain: bool, n_reasons: int
    ) -> None:
        self._n_reasons, self._positive = n_reasons, given.recipe.positive
        self._is_card = is_card(path)
        source: Any
        if self._is_card:
            source = models.open_card(path, costs, given.layout)
            source = replace(source, recipe=settle(source.recipe, given.recipe))
            self._expected, self._period = Expected.by_rules(source), ()
        else:
            models.check_rule_learner(source := load(path), path)
            source = models.with_costs(source, costs, locale=given.layout)
            models.bare(source).recipe = settle(source.recipe, given.recipe)
            self._expected, self._period = Expected.of(source), models.bare(source).period
        self.history = history_of(source)
        self._answerer = answerer(source)
        self._rules = self._answerer.rules() if self._is_card or explain or n_reasons else RuleSet()
        self._explainer = self._answerer if explain else None
        if explain and self._rules.score_names and not self._is_card:
            self._explainer = answerer(self._rules)  # By the lines that its card prints now.

    def expecting(self, short_history: bool, new_classes: bool) -> Expected:
        """Return what the model knows of its columns, and what it asks of a history."""
        if not (self._expected.recipe.history or self._expected.recipe.key):
            return self._expected
        needs = Needs.of(self._answerer.rules(), short_history, new_classes)
        return self._expected._replace(needs=needs._replace(period=self._period or needs.period))

    def columns(self, features: Block) -> dict[str, Any]:
        """Return the columns to add to these rows, by name."""
        rules, answers = self._rules, self._answerer.many(features)
        columns: dict[str, Any] = {"prediction": pd.Series(answers.predictions, dtype=object)}
        if not isinstance(answers, Estimates):
            classes = self._answerer.classes
            for position in display_order(classes):
                columns[f"P({classes[position]})"] = answers.probabilities[:, position]
        elif not self._is_card:
            columns["low"], columns["high"] = answers.intervals.T
        if self._is_card and rules.classes and rules.score_names:
            scores = pd.DataFrame(rules.score_many(frame_from(features)))
            columns |= {name: scores.iloc[:, i] for i, name in enumerate(rules.score_columns)}
        if self._explainer:
            sentences = self._explainer.explanations(features).sentences
            columns["reasons"] = list(map("; ".join, sentences))
        if self._n_reasons:
            reasons = rules.reasons_many(frame_from(features), self._n_reasons, self._positive)
            titles = phrases.derived_titles(rules)
            for name, cells in reasons.items():
                columns[str(name)] = cells.map(lambda c: titles.get(c, c)) if titles else cells
        return columns
