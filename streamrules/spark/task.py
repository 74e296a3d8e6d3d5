"""What an executor does with one key's rows in one micro-batch."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from streamrules.base import modelfile
from streamrules.base.inspection import recipe_of
from streamrules.base.routes import Route
from streamrules.data import tables
from streamrules.data.block import Answers, Estimates
from streamrules.errors import InputError
from streamrules.logs.batch import Batch

ORDER, LABEL, WEIGHT = "order", "label", "weight"
PREDICTION, PROBABILITIES = "prediction", "probabilities"
ESTIMATE = (PREDICTION, "low", "high")


def opened(state: bytes, key: Any) -> Any:
    return modelfile.from_file(io.BytesIO(state), f"the state of key {key!r}")[0]


@dataclass(frozen=True)
class KeyUpdate:
    """The function that Spark calls for each key. Columns come under safe names of our own."""

    first_model: bytes
    features: dict[str, str]  # the user's name for each
    carried: list[str]
    whole: list[str]  # These come as text, since beside a null pandas would round them to floats.

    def __call__(
        self, key: tuple[Any, ...], parts: Iterable[pd.DataFrame], state: Any
    ) -> Iterator[pd.DataFrame]:
        rows = pd.concat(parts, ignore_index=True).sort_values(ORDER, kind="stable")
        model = opened(state.get[0] if state.exists else self.first_model, key)
        try:
            answers = self._test_then_train(model, rows)
        except InputError as error:
            raise InputError(f"key {', '.join(map(str, key))}: {error}") from None
        if rows[LABEL].notna().any():
            state.update((modelfile.to_bytes(model),))
        yield rows[self.carried].assign(**_as_columns(answers)).reset_index(drop=True)

    def _test_then_train(self, model: Any, rows: pd.DataFrame) -> Any:
        if rows[ORDER].isna().any():
            raise InputError("a row has no value in the order column")
        rows = rows.assign(**{name: _whole_numbers(rows[name]) for name in self.whole})
        X, labels = rows[list(self.features)].rename(columns=self.features), rows[LABEL]
        weights = rows[WEIGHT].where(rows[LABEL].notna(), 0.0) if WEIGHT in rows else None
        block = tables.block_from(recipe_of(model).apply(X), labels, weights)
        return Route(model).run_batch(Batch.test_then_train(block))


def _whole_numbers(texts: pd.Series) -> pd.Series:
    return pd.Series([None if pd.isna(text) else int(text) for text in texts], texts.index, object)


def _as_columns(answers: Answers | Estimates) -> dict[str, Any]:
    """Write the classes as text, which Spark casts back. pandas would make floats of some."""
    if isinstance(answers, Estimates):
        return dict(zip(ESTIMATE, [answers.values, *answers.intervals.T], strict=True))
    names = [str(label) for label in answers.classes]
    return {
        PREDICTION: [names[choice] if choice >= 0 else None for choice in answers.choices.tolist()],
        PROBABILITIES: [
            {name: share for name, share in zip(names, line, strict=True) if share > 0}
            for line in answers.probabilities.tolist()
        ],
    }
