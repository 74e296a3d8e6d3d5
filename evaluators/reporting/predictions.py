"""Every row's predictions as a CSV file."""

from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import pandas as pd

from streamrules.core.block import Answers
from streamrules.rules.export.spreadsheet import to_csv


class PredictionWriter:
    """Writes each row's truth, and every learner's prediction with its probability, as CSV."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._rows = 0

    def __call__(self, batch: Any, answers: Mapping[str, Answers]) -> None:
        columns: dict[str, Any] = {
            "row": np.arange(len(batch)) + self._rows + 1,
            "truth": pd.Series(batch.labels.tolist(), dtype=object),
        }
        for name, own in answers.items():
            prefix = f"{name} " if len(answers) > 1 else ""
            shares = np.column_stack([own.probabilities, np.full(len(batch), np.nan)])
            columns[f"{prefix}prediction"] = pd.Series(own.predictions, dtype=object)
            columns[f"{prefix}probability"] = shares[np.arange(len(batch)), own.choices]
        self._file.write(to_csv(pd.DataFrame(columns), header=self._rows == 0).encode())
        self._rows += len(batch)
