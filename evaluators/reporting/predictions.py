"""Every row's predictions as a CSV file."""

import pickle
from collections.abc import Mapping
from typing import IO

import numpy as np
import pandas as pd

from streamrules.data.block import Answers, Chunk, Estimates
from streamrules.data.tables import to_csv
from streamrules.data.values import Label, display_order


class PredictionWriter:
    """Writes each row's truth, id and time, and every learner's prediction and probabilities.

    A regressor has the ends of its interval instead.

    A class may first appear late, so the rows wait in a temporary file until the header is known.
    """

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._rows = self._chunks = 0
        self._classes: dict[str, dict[Label, None]] = {}

    def __call__(self, rows: Chunk, answers: Mapping[str, Answers | Estimates]) -> None:
        """Take in a batch, and each learner's answers to it."""
        columns: dict[str, object] = {
            "row": np.arange(len(rows)) + self._rows + 1,
            "truth": pd.Series(rows.labels.tolist(), dtype=object),
        }
        classifiers = {}
        for name, given in answers.items():
            prefix = f"{name} " if len(answers) > 1 else ""
            columns |= {prefix + key: cells for key, cells in _predictions(given).items()}
            if isinstance(given, Answers):
                classifiers[prefix] = given
                self._classes.setdefault(prefix, {}).update(dict.fromkeys(given.classes))
        if stamps := rows.stamps:
            carried = {"id": stamps.ids, "time": stamps.time_cells}
            columns |= {name: cells for name, cells in carried.items() if cells is not None}
        pickle.dump((columns, classifiers), self._spool)
        self._rows += len(rows)
        self._chunks += 1

    def write(self, file: IO[bytes]) -> None:
        """Write all the rows, with a column of probabilities for each class that ever came."""
        self._spool.seek(0)
        for number in range(self._chunks):
            columns, classifiers = pickle.load(self._spool)
            for prefix, answers in classifiers.items():
                labels = list(self._classes[prefix])
                by_class = dict(zip(answers.classes, answers.probabilities.T, strict=True))
                for label in (labels[i] for i in display_order(labels)):
                    chances = np.where(answers.choices < 0, np.nan, by_class.get(label, 0.0))
                    columns[f"{prefix}probability_{label}"] = chances
            file.write(to_csv(pd.DataFrame(columns), header=number == 0).encode())


def _predictions(answers: Answers | Estimates) -> dict[str, object]:
    if isinstance(answers, Estimates):
        low, high = answers.intervals.T
        return {"prediction": answers.values, "low": low, "high": high}
    n_rows = len(answers.choices)
    padded = np.column_stack([answers.probabilities, np.full(n_rows, np.nan)])  # For no answer.
    return {
        "prediction": pd.Series(answers.predictions, dtype=object),
        "probability": padded[np.arange(n_rows), answers.choices],
    }
