"""Every row's predictions as a CSV file."""

import pickle
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import pandas as pd

from streamrules.data.block import Estimates
from streamrules.data.values import Label, display_order
from streamrules.rules.export.spreadsheet import to_csv


class PredictionWriter:
    """Writes each row's truth, id and time, and every learner's prediction and probabilities.

    A regressor has the ends of its interval instead.

    A class may first appear late, so the rows wait in a temporary file until the header is known.
    """

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._rows = self._chunks = 0
        self._classes: dict[str, dict[Label, None]] = {}

    def __call__(self, rows: Any, answers: Mapping[str, Any]) -> None:
        columns: dict[str, Any] = {
            "row": np.arange(len(rows)) + self._rows + 1,
            "truth": pd.Series(rows.labels.tolist(), dtype=object),
        }
        prefixes = {f"{name} " if len(answers) > 1 else "": own for name, own in answers.items()}
        for prefix, own in list(prefixes.items()):
            if isinstance(own, Estimates):
                names = [prefix + name for name in ("prediction", "low", "high")]
                columns |= dict(zip(names, [own.values, *own.intervals.T], strict=True))
                del prefixes[prefix]
                continue
            shares = np.column_stack([own.probabilities, np.full(len(rows), np.nan)])
            columns[f"{prefix}prediction"] = pd.Series(own.predictions, dtype=object)
            columns[f"{prefix}probability"] = shares[np.arange(len(rows)), own.choices]
            self._classes.setdefault(prefix, {}).update(dict.fromkeys(own.classes))
        if events := rows.events:
            carried = {"id": events.ids, "time": events.time_cells}
            columns |= {name: cells for name, cells in carried.items() if cells is not None}
        pickle.dump((columns, prefixes), self._spool)
        self._rows, self._chunks = self._rows + len(rows), self._chunks + 1

    def write(self, file: IO[bytes]) -> None:
        self._spool.seek(0)
        for number in range(self._chunks):
            columns, answers = pickle.load(self._spool)
            for prefix, own in answers.items():
                labels = list(self._classes[prefix])
                shares = dict(zip(own.classes, own.probabilities.T, strict=True))
                for label in (labels[i] for i in display_order(labels)):
                    values = np.where(own.choices < 0, np.nan, shares.get(label, 0.0))
                    columns[f"{prefix}probability_{label}"] = values
            file.write(to_csv(pd.DataFrame(columns), header=number == 0).encode())
