"""A classifier's finished counts, and the measures and tables that follow from them.

A rare class is judged against the rest, but which of two is the rarer is known only at the end.
Until then one is "in focus", and the measures that depend on the side are worked out for both.
"""

import array
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evaluators.scoring import kernels
from evaluators.scoring.kernels import SUMS
from streamrules.data.meaning import LARGEST_EXACT, position_of
from streamrules.data.values import Label, display_order
from streamrules.jit.arrays import Floats, Records
from streamrules.jit.compiling import direct
from streamrules.measures import formulas
from streamrules.measures.formulas import TRUE, Sums, ratios
from streamrules.pickling import picklable
from streamrules.rules import Costs

TWO_CLASS_MEASURES = (
    *("auc", "average_precision", "ks", "brier", "f1"),
    *("mean_probability", "positive_rate", "top_precision", "top_lift"),
)
_TENTHS = np.linspace(0, 1, 11)
HEADLINE = ("accuracy", "kappa", "kappa_t", "kappa_m", "balanced_accuracy", "log_loss", "auc")
RARE_CLASS = (*TWO_CLASS_MEASURES[1:], "g_mean")
"""The measures that a table has besides the HEADLINE."""
DETAILS = ("fading_accuracy", "calibration_error", "rows", "unanswered", "route")
"""What JSON has besides a table's measures."""
LINE = (
    *("row", *SUMS, "chance", "g_mean"),
    *("cumulative_accuracy", "fading_accuracy", "rules", "seconds"),
)
"""What is noted of each window as it closes, before any extra metrics."""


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
        """Return the share of positives among this share of the rows, those ranked highest."""
        top = share * self.rows[-1]
        return float(np.interp(top, self.rows, self.positives) / top) if top > 0 else np.nan

    def lift_frame(self) -> pd.DataFrame:
        caught = np.interp(_TENTHS * self.rows[-1], self.rows, self.positives)
        size = self.rows[-1] / 10 or np.nan
        n_positives = self.positives[-1] or np.nan
        columns = {
            "rows": size,
            "positives": np.diff(caught),
            "positive_rate": np.diff(caught) / size,
            "lift": 10 * np.diff(caught) / n_positives,
            "captured": caught[1:] / n_positives,
        }
        return pd.DataFrame(columns, pd.RangeIndex(1, 11, name="tenth"))


def margins_of(confusion: Floats) -> Floats:
    """Return the margins of a confusion matrix whose last column is for no answer."""
    return np.array([confusion.sum(axis=1), confusion.sum(axis=0)[:-1], confusion.diagonal()])


class TwoClassScore:
    """Keeps a histogram of probabilities for the current window, and one for the whole stream."""

    def __init__(self) -> None:
        self.focus = self.other = -1  # The codes of the two classes, once they have come.
        self._window = kernels.RankHistogram.empty()
        self._whole = kernels.RankHistogram.empty()
        self._lines = array.array("d")

    def add(self, outcomes: Records) -> None:
        """Count some rows in the current window."""
        direct[kernels.add_to_histogram](self._window, outcomes, self.focus)

    def clear_window(self, *, is_new: bool = True) -> tuple[float, ...]:
        """Return the window's sums, and empty it. Rows that are new go to the whole stream."""
        return direct[kernels.drain](self._window, self._whole, float(is_new))  # type: ignore[no-any-return]

    def close_window(self, margins: Floats, *, is_new: bool) -> None:
        """Write a line of the window's sums, the weight of its rows, and both classes' margins."""
        roles, codes = margins.tolist(), (self.focus, self.other)
        of_classes = [role[code] if code >= 0 else 0.0 for code in codes for role in roles]
        self._lines.extend([*self.clear_window(is_new=is_new), sum(roles[TRUE]), *of_classes])

    def finish(self, margins: Floats, positive: int, label: Label, *, ranks: bool) -> TwoClass:
        """Return the measures for the class `positive`. Without probabilities, nothing `ranks`."""
        rest, focus = self._whole.weights.T
        bins = self._whole.weights.take(np.flatnonzero((rest + focus > 0) & ranks), axis=0)
        highest_first = np.vstack([[0, 0], bins[::-1] if positive == self.focus else bins[:, ::-1]])
        self._window, self._whole = self._whole, self._window  # The last line is for all the rows.
        self.close_window(margins, is_new=False)
        measures = self._measures(positive == self.focus, ranks)
        return TwoClass(
            label,
            {name: float(measures[name][-1]) for name in TWO_CLASS_MEASURES},
            {name: measures[name][:-1] for name in TWO_CLASS_MEASURES},
            highest_first.sum(axis=1).cumsum(),
            highest_first[:, 1].cumsum(),
        )

    def _measures(self, for_focus: bool, ranks: bool) -> dict[str, Floats]:
        n_sums = len(kernels.HISTOGRAM_SUMS)
        lines = np.frombuffer(self._lines).reshape(-1, n_sums + 7)
        columns = lines[:, :n_sums].T * (1 if ranks else np.nan)
        sums = dict(zip(kernels.HISTOGRAM_SUMS, columns, strict=True))
        weight, margins = lines[:, n_sums], lines[:, -6:-3] if for_focus else lines[:, -3:]
        if not for_focus:
            sums |= {"rest": sums["positives"], "positives": sums["rest"]}
            sums |= {"precision": sums["other precision"], "top": sums["other top"]}
            sums["probability"] = sums["rest"] + sums["positives"] - sums["probability"]
        rate = ratios(margins[:, TRUE], weight)  # It counts the rows without an answer too.
        return formulas.ranking(sums) | {"f1": formulas.f1(margins), "positive_rate": rate}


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
        agreement = formulas.agreement(margins_of(self.confusion)[None])
        sums = {name: np.array([total]) for name, total in self.sums.items()}
        weight, confidence, right = self.calibration.T
        measures = _rates(sums | {"chance": agreement.pop("chance")}) | agreement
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
        rates = _rates(self.lines | {"leader": self.lines["window_leader"]})
        columns = {
            "row": self.lines["row"].astype(np.int64),
            "accuracy": rates["accuracy"],
            **{name: self.lines[name] for name in ("cumulative_accuracy", "fading_accuracy")},
            **rates,
        }
        for others in (self.lines, self.two_class.windows if self.two_class else {}):
            left_out = {*columns, *SUMS, "chance"}
            columns |= {name: values for name, values in others.items() if name not in left_out}
        return pd.DataFrame(columns)

    def confusion_frame(self) -> pd.DataFrame:
        order, labels = self._occurring()
        counts = self.confusion[np.ix_(order, order)]
        is_whole = (counts % 1 == 0).all() and counts.sum() < LARGEST_EXACT
        return pd.DataFrame(
            counts.astype(np.int64) if is_whole else counts,
            index=labels.rename("truth"),
            columns=labels.rename("prediction"),
        )

    def per_class_frame(self) -> pd.DataFrame:
        order, labels = self._occurring()
        true, chosen, right = margins_of(self.confusion)[:, order]
        columns = {"precision": ratios(right, chosen), "recall": ratios(right, true)}
        return pd.DataFrame(columns | {"support": true}, labels.rename("class"))

    def calibration_frame(self) -> pd.DataFrame:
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
