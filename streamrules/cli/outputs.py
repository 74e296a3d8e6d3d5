"""What `streamrules run` prints and writes."""

from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import pandas as pd

from evaluators import Comparison
from streamrules.cli.models import bare, is_rule_learner
from streamrules.core.block import Answers
from streamrules.rules.spreadsheet import to_csv

_LEADING_RULES = 10


def print_results(results: Comparison, learners: Mapping[str, Any]) -> None:
    first = next(iter(results.values()))
    unlabelled = f", {first.unlabelled:,} without a label" if first.unlabelled else ""
    print(f"{first.rows:,} rows scored{unlabelled}\n\n{results}")
    for name, model in learners.items():
        if len(recovery := results[name].recovery):
            print(f"\nDrifts of {name}\n{recovery.round(3).to_string(index=False, na_rep='-')}")
        if is_rule_learner(model):
            rules = model.rules()
            # A card is only right when it is whole.
            print(
                f"\nRules of {name}\n{rules.to_text(None if rules.score_names else _LEADING_RULES)}"
            )
            if not len(rules) and first.rows_read < (warmup := getattr(bare(model), "warmup", 0)):
                print(f"The stream ended within this learner's warmup of {warmup:,} rows.")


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
