"""Comparing learners over several data sets, after Demšar (2006)."""

import itertools
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from streamrules import arguments, drawing
from streamrules.errors import InputError, unknown
from streamrules.pickling import picklable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@picklable
@dataclass(frozen=True)
class Ranks:
    """Friedman's test of whether the learners differ, and Holm's of each against a control.

    `table` has each learner's `mean_rank`, where 1 is best, and its adjusted `holm_p`. See
    `friedman` for an example.
    """

    table: pd.DataFrame
    control: Hashable
    data_sets: int
    statistic: float
    p_value: float

    def critical_difference(self, alpha: float = 0.05) -> float:
        """Return the least gap between two mean ranks that Nemenyi's test finds significant."""
        from scipy import stats

        alpha = arguments.number("alpha", alpha, 0, 1, above=True)
        k = len(self.table)
        q = stats.studentized_range.ppf(1 - alpha, k, np.inf) / math.sqrt(2)
        return float(q * _standard_error(k, self.data_sets))

    def groups(self, alpha: float = 0.05) -> list[list[Hashable]]:
        """Return the largest sets of two or more learners that the tests cannot tell apart."""
        means = self.table["mean_rank"]
        if self.p_value > alpha:  # Nemenyi's test applies only once Friedman's has found a gap.
            return [list(means.index)]
        reach = means.searchsorted(means + self.critical_difference(alpha))
        stops, starts = np.unique(reach, return_index=True)  # The first to reach each stop.
        groups = [list(means.index[start:stop]) for start, stop in zip(starts, stops, strict=True)]
        return [group for group in groups if len(group) > 1]

    def plot(
        self, *, alpha: float = 0.05, ax: "Axes | None" = None, width: float | None = None
    ) -> "Axes":
        """Draw the critical-difference diagram. A bar joins each of the `groups`."""
        from evaluators.experiments import outputs

        groups = self.groups(alpha)
        ax = ax or drawing.shown_axes(outputs.diagram_size(len(self.table), width))
        return outputs.critical_difference(self, groups, self.critical_difference(alpha), ax)

    def __str__(self) -> str:
        return (
            f"{self.table.to_string(float_format='{:.4f}'.format, na_rep='control')}\n"
            f"Friedman chi-square {self.statistic:.2f}, p = {self.p_value:.2g}, "
            f"over {self.data_sets} data sets"
        )


def friedman(
    scores: pd.DataFrame, *, higher_is_better: bool = True, control: Hashable = None
) -> Ranks:
    """Rank learners (columns) on data sets (rows). Rows with a gap are left out.

    The control is by default the learner with the best mean rank.

    >>> errors = pd.DataFrame([[1, 2, 3], [1, 3, 2], [1, 2, 3], [2, 1, 3]], columns=list("ABC"))
    >>> print(friedman(errors, higher_is_better=False))
       mean_rank  holm_p
    A     1.2500 control
    B     2.0000  0.2888
    C     2.7500  0.0678
    Friedman chi-square 4.50, p = 0.11, over 4 data sets
    """
    from scipy import stats

    ranks = scores.dropna().rank(axis="columns", ascending=not higher_is_better)
    n, k = ranks.shape
    if n < 1 or k < 2:
        raise InputError("ranking needs two learners with results on a common data set")
    means = ranks.mean().sort_values(kind="stable")
    control = means.index[0] if control is None else control
    if control not in means:
        raise unknown("control", control, means.index)
    # SciPy's own test refuses two learners. This form has its correction for ties.
    middle = (k + 1) / 2
    spread = float(((ranks - middle) ** 2).to_numpy().sum())
    statistic = (k - 1) * n**2 * float(((means - middle) ** 2).sum()) / spread if spread else 0.0
    gaps = (means.drop([control]) - means.to_dict()[control]).abs() / _standard_error(k, n)
    holm = _holm(pd.Series(2 * stats.norm.sf(gaps), gaps.index))
    table = pd.DataFrame({"mean_rank": means, "holm_p": holm}, means.index).rename_axis(None)
    return Ranks(table, control, n, statistic, float(stats.chi2.sf(statistic, k - 1)))


def wilcoxon(scores: pd.DataFrame, *, higher_is_better: bool = True) -> pd.DataFrame:
    """Test each pair of learners (columns) on the data sets (rows) on which both have a result.

    The test is Wilcoxon's signed-rank test, two-sided, and without the ties. `holm_p` allows for
    the number of pairs. See Benavoli, Corani and Mangili, "Should We Really Use Post-Hoc Tests
    Based on Mean-Ranks?", 2016.

    >>> wilcoxon(pd.DataFrame({"A": range(6), "B": [0.5, 2, 4, 6, 8, 10]}))
      learner against  wins  ties  losses        p   holm_p
    0       A       B     0     0       6  0.03125  0.03125
    """
    from scipy import stats

    lines = []
    for first, second in itertools.combinations(scores, 2):
        # Rounding keeps equal means from differing by their last bits.
        gains = (scores[first] - scores[second]).dropna().round(12) * (2 * higher_is_better - 1)
        p = stats.wilcoxon(gains[gains != 0]).pvalue if gains.any() else 1.0
        counts = (gains > 0).sum(), (gains == 0).sum(), (gains < 0).sum()
        lines += [(first, second, *counts, p)] if len(gains) else []
    if not lines:
        raise InputError("a test needs two learners with results on a common data set")
    table = pd.DataFrame(lines, columns=["learner", "against", "wins", "ties", "losses", "p"])
    return table.assign(holm_p=_holm(table["p"]))


def _standard_error(n_learners: int, n_data_sets: int) -> float:
    """Return the standard error of the gap between two mean ranks."""
    return math.sqrt(n_learners * (n_learners + 1) / (6 * n_data_sets))


def _holm(p_values: "pd.Series[float]") -> "pd.Series[float]":
    """Adjust p-values for their number, by Holm's step-down method."""
    rising = p_values.sort_values()
    return (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1)
