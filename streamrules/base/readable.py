"""The base of the learners that can be saved, served and printed as rules."""

from __future__ import annotations

import abc
import copy
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from river import base

from streamrules.base import modelfile
from streamrules.base.named import check_named
from streamrules.base.relearning import Relearning
from streamrules.data.meaning import as_builtin
from streamrules.data.schema import Schema
from streamrules.data.values import FeatureName, Label, Row
from streamrules.errors import InputError, LabelError, RowError
from streamrules.logs.recipe import NO_RECIPE, PreparedRow, Recipe
from streamrules.logs.slips import check_classes
from streamrules.rules import Explanation, RuleSet
from streamrules.rules.spelling import as_exact_as
from streamrules.streams import targets

if TYPE_CHECKING:
    import pandas as pd

    from streamrules.logs.history.state import History


class ReadableLearner(modelfile.Savable, Relearning):
    """A learner with a schema and a recipe, whose model is a `RuleSet`."""

    _saved_attributes: ClassVar[tuple[str, ...]] = (
        *("_schema", "_recipe"),
        *("key_history", "period", "pace"),
    )
    _schema: Schema
    _recipe: Recipe | None = None  # None rather than empty, which each row can test sooner.
    key_history: History | None = None
    """What each key of its recipe's `history` has done so far."""
    period: tuple[str, ...] = ()
    """The first and the last time of the rows that evaluators and services have given it."""
    pace: tuple[float, ...] = ()
    """The latest time of the rows that evaluators have given it, and their longest gap."""

    @abc.abstractmethod
    def rules(self) -> RuleSet:
        """Return the model as it is now."""

    @abc.abstractmethod
    def explain_one(self, x: Row) -> Explanation:
        """Return the prediction for `x` with the rules behind it."""

    @abc.abstractmethod
    def _count_labels(self) -> float:
        """Return how many labels it has learned."""

    @abc.abstractmethod
    def _saved_state(self) -> dict[str, Any]:
        """Return a copy of what it has learned, other than its schema."""

    @abc.abstractmethod
    def _restore_state(self, saved: dict[str, Any]) -> None:
        """Undo `_saved_state`, once the schema is in place."""

    @property
    def schema(self) -> Schema:
        """The features and classes met so far, for the package's own readers and servers."""
        with self._lock:
            self._recover_to_read()
            return self._schema

    def _recover_to_read(self) -> None:
        """Repair what an interrupted update left of the features and classes."""
        self._recover()

    @property
    def recipe(self) -> Recipe:
        """How its rows were read. The evaluators set it, and it is applied to each row or table."""
        return NO_RECIPE if self._recipe is None else self._recipe

    @recipe.setter
    def recipe(self, recipe: Recipe) -> None:
        if not isinstance(recipe, Recipe):
            raise InputError(
                f"a recipe must be that of a stream, a model or a card, not {recipe!r}"
            )
        self._recipe = recipe or None
        self._schema.take_as_codes([*recipe.nominal, *recipe.history], recipe.target)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.recipe = self.recipe  # A schema of an earlier release does not know its codes.

    def to_frame(self) -> pd.DataFrame:
        """Return the rules as a table."""
        return self.rules().to_frame()

    def debug_one(self, x: Row) -> str:
        """Return `explain_one` as text."""
        return str(self.explain_one(x))

    def reasons_one(self, x: Row) -> list[str]:
        """Return the reasons of `explain_one`, each as a line of text."""
        return [str(reason) for reason in self.explain_one(x)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole learning state to a file, which `streamrules.load` opens."""
        modelfile.save(self, path)

    def validate_examples(self, examples: Iterable[tuple[Row, Label]]) -> bool:
        """Refuse rows that could not be learned in this order. The model is unchanged.

        Return whether they would add a feature or a class. A refusal is a `RowError`, and a
        `LabelError` if the label is at fault.
        """
        schema = original = self.schema
        for number, (x, y) in enumerate(examples):
            try:
                schema.encode(x := schema.renamed(x))
                if new := schema.new_features(x):
                    if schema is original:
                        check_named(self, x)
                    self._check_features(x, new)
                    schema.check_room(len(new), [])
            except InputError as error:
                raise RowError(number, error) from None
            try:
                if isinstance(self, base.Regressor):  # Its schema has one class for all numbers.
                    targets.to_learn(y)
                    y = targets.THE_TARGET
                if new or as_builtin(y, "a label") not in schema.classes:
                    self._check_labels([y])
                    schema = copy.deepcopy(original) if schema is original else schema
                    schema.admit(x, y, new)
            except InputError as error:
                raise LabelError(number, error) from None
        return schema is not original

    def check_classes(self, labels: Iterable[Label], declared: Iterable[Label] = ()) -> None:
        """Refuse a label that is likelier a slip than a new class, and is not `declared` one."""
        if not isinstance(self, base.Regressor):
            check_classes(labels, self.schema.classes, self._count_labels(), self.recipe, declared)

    def _check_labels(self, labels: list[Label]) -> None:
        """Refuse new classes that this learner cannot take."""

    def _check_features(self, names: Collection[FeatureName], new: dict[FeatureName, bool]) -> None:
        """Refuse features that this learner cannot take. `new` says if each is categorical."""

    def _prepared(self, x: Row, to_learn: bool = False) -> Row:
        """Apply the recipe. A row to learn must bring the history that it had when it was asked."""
        if self._recipe is None or not isinstance(x, Mapping):  # The schema refuses what is no row.
            return self._schema.renamed(x)
        if type(x) is not PreparedRow:
            x = self._schema.renamed(x, [*self._recipe.set_aside, *self._recipe.history])
        return self._recipe.apply(x, None, None if to_learn else self.key_history)  # type: ignore[no-any-return]

    def _to_saved(self) -> dict[str, Any]:
        with self._lock:
            self._recover()
            return {
                "arguments": self._arguments(),
                "schema": self._schema.to_saved(),
                **self._saved_state(),
                "recipe": self.recipe.to_dict(),
                "period": list(self.period),
                **({"pace": list(self.pace)} if self.pace else {}),
                **({"history": self.key_history.to_saved()} if self.key_history else {}),
                **({"provisional": copy.deepcopy(self._provisional)} if self._provisional else {}),
            }

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> Self:
        model = cls(**saved["arguments"])
        model._restore_schema(saved)
        model._restore_state(saved)
        model.recipe = Recipe(**saved.get("recipe", {}))
        model.period = tuple(saved.get("period", ()))
        model.pace = tuple(saved.get("pace", ()))
        model._provisional = saved.get("provisional")
        if "history" in saved:
            from streamrules.logs.history.state import History

            model.key_history = History.from_saved(saved["history"])
        return model

    def _restore_schema(self, saved: dict[str, Any]) -> None:
        self._schema.restore(saved["schema"])

    def _with_origin(self, card: RuleSet) -> RuleSet:
        """Give a frozen card its recipe, and the period of its rows."""
        population = card.population and replace(card.population, period=self.period)
        return as_exact_as(replace(card, recipe=self.recipe, population=population), self._schema)
