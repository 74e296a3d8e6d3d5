"""Which of a study's measures are shown."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from evaluators.experiments.ranks import Ranks
from evaluators.reporting.tables import is_rare
from streamrules.errors import InputError
from streamrules.pickling import picklable


@picklable
@dataclass(frozen=True)
class Presentation:
    """The `[report]` table: which measures to show (the first is ranked), and how to draw."""

    tables: list[str] | None = None
    curve: str = "accuracy"
    control: str | None = None
    width: float | None = None
    learners: list[str] | None = None
    bands: bool = True

    def shown(self, results: pd.DataFrame) -> list[str]:
        """Return the measures that get a table: those asked for, or else those that suit."""
        measures = list(results["measure"].unique())
        wanted = [m for m in self.tables or () if m in measures]
        rates = results["value"][results["measure"] == "positive_rate"]
        if not wanted and len(rates) and all(map(is_rare, rates)):
            wanted = [m for m in ("auc", "average_precision", "log_loss") if m in measures]
        return wanted or [m for m in ("accuracy", "rmse") if m in measures] or measures[:1]

    def plotted(self, curves: pd.DataFrame) -> str:
        """Return the measure to plot. Regressors have no accuracy."""
        numeric = "rmse" in curves.dropna(axis=1, how="all")
        return "rmse" if self.curve == "accuracy" and numeric else self.curve


def ranks_if_any(study: Any, measure: str | None = None) -> Ranks | None:
    try:
        ranks: Ranks = study.ranks(measure)
    except InputError:  # Too few learners finished.
        return None
    return ranks
