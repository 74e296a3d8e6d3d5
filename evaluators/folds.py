"""Prequential evaluation in folds: copies of one learner, each of which learns other rows."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evaluators import run
from evaluators.designs import SCHEMES, Folding
from evaluators.results import Comparison
from evaluators.scoring.drifts import recovery_frame
from streamrules import arguments, plugins

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHARED = ("rows", "rows_read", "drifts", "spans", "positive", "route", "warnings", "told_horizon")
_MEASURES = tuple(name for name in run.MEASURES if name not in ("size", "memory"))


class Folds(Comparison):
    """Each fold's result, by its name. A measure such as `accuracy` is the mean over the folds.

    >>> from streamrules import IDRA
    >>> folds = prequential_folds(IDRA(), [({"age": 40}, "yes")] * 4, 2, "split", seed=1)
    >>> folds["fold 1"].accuracy, folds["fold 2"].accuracy, folds.accuracy
    (0.5, 0.75, 0.625)
    """

    def __getattr__(self, name: str) -> Any:
        if name in _SHARED:
            return getattr(self._first, name)
        if name.startswith("_") or name not in (table := self.table()):
            raise AttributeError(f"the folds have no mean {name!r}; ask one, as in ['fold 1']")
        return float(table[name].mean())

    @property
    def windows(self) -> pd.DataFrame:
        """Each window's measures, as means over the folds."""
        stacked = pd.concat(fold.windows for fold in self.values())
        means = stacked.drop(columns=["row", "time"], errors="ignore").groupby(level=0).mean()
        windows: pd.DataFrame = self._first.windows.assign(**means)
        return windows

    @property
    def recovery(self) -> pd.DataFrame:
        """For each known drift, the drop of the mean curve and the rows needed to recover."""
        return recovery_frame(self.windows, self.spans)

    def plot(self, measure: str = "accuracy", **options: Any) -> Axes:
        """Draw the mean curve, unless `learners` names folds; see `Comparison.plot`."""
        if measure == "lift" or options.get("learners"):
            return super().plot(measure, **options)
        mean = copy.copy(self._first)
        vars(mean).update(windows=self.windows, alarms=[])
        return Comparison({f"mean of {len(self)} folds": mean}).plot(measure, **options)

    def _printed(self) -> pd.DataFrame:
        table = super()._printed()
        mean = self.table().mean().to_frame("(mean)").T
        return pd.concat([table.iloc[: len(self)], mean, table.iloc[len(self) :]])


def _check_settings(
    folds: int = 10, scheme: str = "cross", seed: int | None = None, **options: Any
) -> None:
    arguments.whole("folds", folds, 2)
    arguments.one_of("scheme", scheme, *SCHEMES)
    arguments.optional_whole("seed", seed, 0)
    run.check_settings(**options)


@plugins.evaluator(_check_settings, _MEASURES)
def prequential_folds(
    learner: Any,
    stream: Iterable[Any],
    folds: int = 10,
    scheme: str = "cross",
    seed: int | None = None,
    **options: Any,
) -> Folds:
    """Test `folds` copies of a learner on every row, and then teach the row to some of them.

    By the `scheme` `"cross"`, all but one random copy learn it. By `"split"`, only one does. By
    `"bootstrap"`, each learns it a Poisson(1) number of times. The learner itself is left as it
    is. The other options are those of `compare`.

    References
    ----------
    Bifet, de Francisci Morales, Read, Holmes and Pfahringer, "Efficient Online Evaluation of Big
    Data Stream Classifiers", 2015.

    Examples
    --------
    >>> from generators import SEA
    >>> from streamrules import VFDR
    >>> folds = prequential_folds(VFDR(), SEA(seed=1), folds=5, seed=1, limit=5000)
    >>> len(folds.table()), round(folds.accuracy, 1)
    (5, 0.9)
    """
    _check_settings(folds, scheme, seed, **options)
    copies = {f"fold {number + 1}": copy.deepcopy(learner) for number in range(folds)}
    (random,) = np.random.default_rng(seed).spawn(1)  # `label_share` draws from the seed itself.
    design = Folding(scheme, random)
    return Folds(run.compare(copies, stream, seed=seed or 0, _design=design, **options))
