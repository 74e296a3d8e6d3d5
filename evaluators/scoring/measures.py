"""Working out measures from weighted counts. A measure that is undefined is NaN."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evaluators.scoring.kernels import SUMS
from evaluators.scoring.two_class import MEASURES, TwoClass
from streamrules.data.meaning import LARGEST_EXACT, position_of
from streamrules.data.values import Label, display_order
from streamrules.jit.arrays import Floats
from streamrules.measures import ratio
from streamrules.pickling import picklable
from streamrules.rules import Costs

HEADLINE = ("accuracy", "kappa", "kappa_t", "kappa_m", "balanced_accuracy", "log_loss", "auc")
DETAILS = ("fading_accuracy", "calibration_error", "rows", "unanswered", "route")
RARE_CLASS = (*MEASURES[1:], "g_mean")
"""The measures that a table has besides the HEADLINE."""
LINE = (
    *("row", *SUMS, "chance", "g_mean"),
    *("cumulative_accuracy", "fading_accuracy", "rules", "seconds"),
)
"""What is kept of each window, before any extra metrics."""


@picklable
@dataclass(frozen=True)
class Counts:
    """The weighted counts of one evaluation, from which its measures follow."""

    classes: tuple[Label, ...]
    confusion: Floats  # [truth, prediction]; the last column is for no answer
    calibration: Floats
    sums: dict[str, float]
    lines: dict[str, Floats]
    two_class: TwoClass | None = None

    def overall(self) -> dict[str, float]:
        truths, choices = self.confusion.sum(axis=1), self.confusion.sum(axis=0)[:-1]
        chance = _divide(truths, truths.sum()) @ choices
        recalls = np.diag(self.confusion)[truths > 0] / truths[truths > 0]
        weight, confidence, right = self.calibration.T
        return {
            **{k: float(v) for k, v in _rates({**self.sums, "chance": chance}, "leader").items()},
            "balanced_accuracy": ratio(float(recalls.sum()), len(recalls)),
            "g_mean": float(np.prod(recalls ** (1 / len(recalls))))
            if len(recalls) > 1
            else math.nan,
            "fading_accuracy": float(self.lines["fading_accuracy"][-1]),
            "calibration_error": ratio(float(abs(confidence - right).sum()), float(weight.sum())),
        }

    def cost(self, costs: Costs) -> float:
        """Total the costs. No answer, or one that they do not list, costs as much as the worst."""
        total = 0.0
        places = [position_of(label, costs.decisions) for label in (*self.classes, None)]
        for truth, counts in zip(self.classes, self.confusion.tolist(), strict=True):
            if any(counts):
                line = costs.line(truth)
                prices = [max(line) if place is None else line[place] for place in places]
                total += sum(count * price for count, price in zip(counts, prices, strict=True))
        return total

    def fixed_cost(self, costs: Costs) -> float:
        """Total the costs of the best decision that is the same for every row."""
        counts = zip(self.classes, self.confusion.sum(axis=1).tolist(), strict=True)
        return float(np.min(sum(n * np.array(costs.line(truth)) for truth, n in counts if n)))

    def window_frame(self) -> pd.DataFrame:
        rates = _rates(self.lines, "window_leader")
        columns = {
            "row": self.lines["row"].astype(np.int64),
            "accuracy": rates["accuracy"],
            **{name: self.lines[name] for name in ("cumulative_accuracy", "fading_accuracy")},
            **rates,
        }
        rest = {k: v for k, v in self.lines.items() if k not in (*columns, *SUMS, "chance")}
        two_class = self.two_class.windows if self.two_class else {}
        return pd.DataFrame(
            {**columns, **rest, **{k: v for k, v in two_class.items() if k not in rest}}
        )

    def confusion_frame(self) -> pd.DataFrame:
        order, labels = self._occurring()
        counts = self.confusion[np.ix_(order, order)]
        whole = (counts % 1 == 0).all() and counts.sum() < LARGEST_EXACT
        return pd.DataFrame(
            counts.astype(np.int64) if whole else counts,
            index=labels.rename("truth"),
            columns=labels.rename("prediction"),
        )

    def per_class_frame(self) -> pd.DataFrame:
        order, labels = self._occurring()
        right, support = np.diag(self.confusion)[order], self.confusion.sum(axis=1)[order]
        columns = {
            "precision": _divide(right, self.confusion.sum(axis=0)[order]),
            "recall": _divide(right, support),
            "support": support,
        }
        return pd.DataFrame(columns, labels.rename("class"))

    def calibration_frame(self) -> pd.DataFrame:
        weight, confidence, right = self.calibration[self.calibration[:, 0] > 0].T
        columns = {"confidence": confidence / weight, "accuracy": right / weight, "weight": weight}
        return pd.DataFrame(columns)

    def _occurring(self) -> tuple[list[int], pd.Index]:
        """Return the positions and labels of the classes that were true or predicted."""
        occurs = self.confusion.sum(axis=1) + self.confusion.sum(axis=0)[:-1] > 0
        order = [position for position in display_order(self.classes) if occurs[position]]
        return order, pd.Index([self.classes[position] for position in order])


def _divide(part: Any, whole: Any) -> Any:
    return part / np.where(whole > 0, whole, np.nan)


def _rates(sums: dict[str, Any], majority_reference: str) -> dict[str, Any]:
    """Work on one set of sums, or on arrays of them."""
    weight, right = sums["weight"], sums["right"]

    def kappa(reference: Any) -> Any:
        return _divide(right - reference, weight - reference)

    return {
        "accuracy": _divide(right, weight),
        "kappa": kappa(sums["chance"]),
        "kappa_t": kappa(sums["repeat"]),
        "kappa_m": kappa(sums[majority_reference]),
        "log_loss": _divide(sums["loss"], sums.get("answered", weight)),
        "majority": _divide(sums["majority"], weight),
        "no_change": _divide(sums["no_change"], weight),
    }
