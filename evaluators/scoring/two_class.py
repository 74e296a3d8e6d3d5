"""The measures of one class against the rest: those by which a rare class is judged."""

import array
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evaluators.scoring import ranking
from evaluators.scoring.kernels import CHOSEN, RIGHT, TRUE
from streamrules.data.values import Label
from streamrules.jit.arrays import Floats, Records
from streamrules.jit.compiling import direct
from streamrules.pickling import picklable

MEASURES = (
    *("auc", "average_precision", "ks", "brier", "f1"),
    *("mean_probability", "positive_rate", "top_precision", "top_lift"),
)
_TENTHS = np.linspace(0, 1, 11)


@picklable
@dataclass(frozen=True)
class TwoClass:
    """The finished measures for the class `positive`."""

    positive: Label
    overall: dict[str, float]
    windows: dict[str, Floats]
    rows: Floats  # the cumulative weight down the ranking, from 0
    positives: Floats  # the same, of the positive rows

    def precision_at(self, share: float) -> float:
        top = share * self.rows[-1]
        return float(np.interp(top, self.rows, self.positives) / top) if top > 0 else np.nan

    def lift_frame(self) -> pd.DataFrame:
        found = np.interp(_TENTHS * self.rows[-1], self.rows, self.positives)
        size, positives = self.rows[-1] / 10 or np.nan, self.positives[-1] or np.nan
        columns = {
            "rows": size,
            "positives": np.diff(found),
            "positive_rate": np.diff(found) / size,
            "lift": 10 * np.diff(found) / positives,
            "captured": found[1:] / positives,
        }
        return pd.DataFrame(columns, pd.RangeIndex(1, 11, name="tenth"))


class TwoClassScore:
    """Keeps a histogram for the current window and one for the whole stream."""

    def __init__(self) -> None:
        self._window, self._whole = ranking.Histogram.empty(), ranking.Histogram.empty()
        self._lines = array.array("d")

    def add(self, outcomes: Records, focus: int) -> None:
        direct[ranking.add_rows](self._window, outcomes, focus)

    def end_stretch(self, counted: bool = True) -> None:
        """Empty the window. Rows that were `counted` for the first time go to the whole."""
        direct[ranking.move](self._window, self._whole, float(counted))

    def write_line(self, margins: Floats, focus: int, other: int) -> None:
        self._lines.extend(_line(self._window, margins, focus, other))

    def finish(
        self, margins: Floats, focus: int, other: int, positive: Label, *, flip: bool, ranked: bool
    ) -> TwoClass:
        """With `flip`, the measures are about the `other` class, and not the one in focus."""
        last = _line(self._whole, margins, focus, other)
        table = np.vstack([np.frombuffer(self._lines).reshape(-1, len(last)), last])
        if not ranked:
            table[:, : len(ranking.FIGURES)] = np.nan
        measures = _measures(table, flip)
        rest, focused = self._whole.weights.T
        weights = self._whole.weights.take(np.flatnonzero((rest + focused > 0) & ranked), axis=0)
        weights = np.vstack([[0, 0], weights[:, ::-1] if flip else weights[::-1]])
        return TwoClass(
            positive,
            {name: float(values[-1]) for name, values in measures.items()},
            {name: values[:-1] for name, values in measures.items()},
            weights.sum(axis=1).cumsum(),
            weights[:, 1].cumsum(),
        )


def _line(histogram: ranking.Histogram, margins: Floats, focus: int, other: int) -> list[float]:
    """Return the FIGURES, the weight of all rows, and the margins of the two classes."""
    lines = margins.tolist()
    own = [line[label] if label >= 0 else 0.0 for label in (focus, other) for line in lines]
    return [*direct[ranking.measure](histogram), sum(lines[TRUE]), *own]


def _measures(table: Floats, flip: bool) -> dict[str, Any]:
    figures = dict(zip(ranking.FIGURES, table.T, strict=False))
    whole, margins = table[:, -7], table[:, -3:].T if flip else table[:, -6:-3].T
    side = "rest" if flip else "focus"
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "auc": figures["auc"],
            "average_precision": figures[f"ap_{side}"],
            "ks": figures["ks"],
            "brier": figures["brier"],
            "f1": 2 * margins[RIGHT] / (margins[TRUE] + margins[CHOSEN]),
            "mean_probability": 1 - figures["mean"] if flip else figures["mean"],
            "positive_rate": margins[TRUE] / whole,
            "top_precision": figures[f"top_{side}"],
            "top_lift": figures[f"top_{side}"]
            / (1 - figures["share"] if flip else figures["share"]),
        }
