"""The columns that `streamrules predict` adds, from a model or from a card."""

from pathlib import Path
from typing import Any

import pandas as pd

from streamrules.cli import models
from streamrules.core.block import Block
from streamrules.core.frames import frame_from
from streamrules.core.timing.schedule import Batch
from streamrules.readers.expected import Expected
from streamrules.readers.options import ReadOptions
from streamrules.values import display_order


class Answering:
    def __init__(
        self,
        path: Path,
        costs: Path | None,
        locale: ReadOptions,
        explain: bool,
        n_reasons: int,
        positive: str | None,
    ) -> None:
        self._explain, self._n_reasons, self._positive = explain, n_reasons, positive
        self._is_card = models.is_card(path)
        self._model: Any
        if self._is_card:
            self._model = self._rules = models.open_card(path, costs, locale)
            self.expected = Expected.by_rules(self._rules)
        else:
            self._model, _ = models.open_model(path, costs, locale)
            self.expected = Expected.of(models.bare(self._model).schema)
            if n_reasons:
                self._rules = self._model.rules()

    def columns(self, features: Block) -> dict[str, Any]:
        X, model = frame_from(features), self._model
        columns: dict[str, Any] = {"prediction": model.predict_many(X).astype(object)}
        if hasattr(model, "predict_proba_many"):
            shares = model.predict_proba_many(X)
            labels = shares.columns.tolist()
            columns |= {f"P({labels[i]})": shares.iloc[:, i] for i in display_order(labels)}
        elif not self._is_card:
            estimates = model.run_batch(Batch.to_predict(features))
            columns |= dict(zip(("low", "high"), estimates.intervals.T, strict=True))
        if self._is_card and model.classes and model.score_names:
            scores = pd.DataFrame(model.score_many(X)).set_axis(model.score_columns, axis="columns")
            columns |= dict(scores.items())  # type: ignore[arg-type]
        if self._explain:
            columns["reasons"] = ["; ".join(self._lines(x)) for x in features.features()]
        if self._n_reasons:
            columns |= dict(self._rules.reasons_many(X, self._n_reasons, self._positive).items())  # type: ignore[arg-type]
        return columns

    def _lines(self, x: dict[Any, Any]) -> list[str]:
        if self._is_card:
            return list(map(str, self._rules.explain_one(x)))
        return list(models.bare(self._model).reasons_one(x))
