"""A classifier's finished counts, and the measures and tables that follow from them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evaluators.scoring.kernels import SUMS
from evaluators.scoring.two_class import TWO_CLASS_MEASURES, TwoClass, margins_of
from streamrules.data.meaning import LARGEST_EXACT, position_of
from streamrules.data.values import Label, display_order
from streamrules.jit.arrays import Floats
from streamrules.measures import formulas
from streamrules.measures.formulas import Sums, ratios
from streamrules.pickling import picklable
from streamrules.rules import Costs

HEADLINE = ("accuracy", "kappa", "kappa_t", "kappa_m", "balanced_accuracy", "log_loss", "auc")
RARE_CLASS = (*TWO_CLASS_MEASURES[1:], "g_mean")
"""The measures that a table has besides the HEADLINE."""
DETAILS = ("fading_accuracy", "calibration_error", "rows", "unanswered", "route")
"""What JSON has besides a table's measures."""
LINE = ("row", *SUMS, "cumulative_accuracy", "fading_accuracy", "rules", "seconds")
"""What is noted of each window as it closes, before any extra metrics."""


@picklable
@dataclass(frozen=True)
class Counts:
    """The weighted counts of one evaluation, from which its measures follow."""

    classes: tuple[Label, ...]
    confusion: Floats  # [truth, prediction]; the last column is for no answer
    calibration: Floats  # [bin of confidence, (weight, confidence, right)]
    sums: dict[str, float]  # the SUMS of all rows
    lines: dict[str, Floats]  # by window
    two_class: TwoClass | None = None

    def overall(self) -> dict[str, float]:
        """Return the measures of all the rows, but for those of `two_class`."""
        margins = margins_of(self.confusion)[None]
        sums = {name: np.array([total]) for name, total in self.sums.items()}
        weight, confidence, right = self.calibration.T
        measures = _rates(sums | {"chance": formulas.chance_agreement(margins)})
        measures |= formulas.mean_recalls(margins)
        measures["fading_accuracy"] = self.lines["fading_accuracy"][-1:]
        measures["calibration_error"] = formulas.calibration_error(
            (confidence - right)[None], weight.sum(keepdims=True)
        )
        return formulas.as_floats(measures)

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
        """Return the measures of each window."""
        rates = _rates(self.lines | {"leader": self.lines["window_leader"]})
        columns = {
            "row": self.lines["row"].astype(np.int64),
            "accuracy": rates["accuracy"],
            **{name: self.lines[name] for name in ("cumulative_accuracy", "fading_accuracy")},
            **rates,
        }
        for others in (self.lines, self.two_class.windows if self.two_class else {}):
            columns |= {
                name: values
                for name, values in others.items()
                if name not in (*columns, *SUMS, "chance")
            }
        return pd.DataFrame(columns)

    def confusion_frame(self) -> pd.DataFrame:
        """Return the confusion matrix of the classes that occur."""
        order, labels = self._occurring()
        counts = self.confusion[np.ix_(order, order)]
        is_whole = (counts % 1 == 0).all() and counts.sum() < LARGEST_EXACT
        return pd.DataFrame(
            counts.astype(np.int64) if is_whole else counts,
            index=labels.rename("truth"),
            columns=labels.rename("prediction"),
        )

    def per_class_frame(self) -> pd.DataFrame:
        """Return each class's precision, recall and support."""
        order, labels = self._occurring()
        true, chosen, right = margins_of(self.confusion)[:, order]
        columns = {"precision": ratios(right, chosen), "recall": ratios(right, true)}
        return pd.DataFrame(columns | {"support": true}, labels.rename("class"))

    def calibration_frame(self) -> pd.DataFrame:
        """Return the mean confidence and the accuracy in each bin that has rows."""
        weight, confidence, right = self.calibration[self.calibration[:, 0] > 0].T
        columns = {"confidence": confidence / weight, "accuracy": right / weight, "weight": weight}
        return pd.DataFrame(columns)

    def _occurring(self) -> tuple[list[int], pd.Index]:
        """Return the positions and labels of the classes that were true or predicted."""
        occurs = margins_of(self.confusion).sum(axis=0) > 0
        order = [position for position in display_order(self.classes) if occurs[position]]
        return order, pd.Index([self.classes[position] for position in order])


def _rates(sums: Sums) -> dict[str, Floats]:
    """Return the measures that follow from the SUMS and `chance`, with the baselines' accuracy."""
    baselines = {name: ratios(sums[name], sums["weight"]) for name in ("majority", "no_change")}
    return formulas.rates(sums) | {"log_loss": ratios(sums["loss"], sums["answered"])} | baselines
