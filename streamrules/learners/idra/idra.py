"""IDRA: CREA's rules, kept up to date."""

from collections.abc import Iterable

import numpy as np

from streamrules.core import arguments
from streamrules.core.arrays import Flags
from streamrules.core.compiled import direct
from streamrules.learners.idra import revision
from streamrules.learners.idra.base import TableLearner
from streamrules.learners.idra.keys import NONE
from streamrules.learners.idra.table import RETIRED, remove
from streamrules.rules.values import FeatureName

_KEPT_WHEN_FULL = 0.75
"""A full table is cut to this share of `max_rules`, so that eviction is rare."""
_FIRST_CAPACITY = 2500


class IDRA(TableLearner):
    """The Incremental Decision Rules Algorithm: soft rules that never overlap.

    It starts from CREA's rules and counts every later row in the rule that covers it. Rules with
    enough support decide; the others wait as potential rules. A short rule that becomes impure is
    replaced by rules that test every feature. During the warm-up, and for a row that no decision
    rule covers, it predicts the class frequencies.

    Parameters
    ----------
    warmup
        The number of rows from which the features, bins and first rules are taken.
    check_every
        The number of rows between revisions of the rule set.
    entropy_tolerance
        A short rule whose entropy exceeds this many bits is replaced.
    fading
        All counts are multiplied by this at each check. 1 is the paper's algorithm; 0.7 follows
        drift much better.
    bins, binning
        Numbers are cut into `bins` ranges of equal frequency (`"quantile"`) or width (`"uniform"`).
    max_features
        Rules use this many features: those with the highest gain ratio in the warm-up.
    max_rules
        A bound on all stored rules. When it is passed, the least supported quarter goes.
    restart_after
        Begin a fresh warm-up after this many checks in a row at which the rules did no better
        than the majority class. By default, never.
    features
        The features to use, instead of choosing them.
    nominal_attributes
        Features whose numbers are codes.

    References
    ----------
    "Incremental Decision Rules Algorithm: A Probabilistic and Dynamic Approach to Decisional Data
    Stream Problems" (Mollá, Rabasa, Rodríguez-Sala, Sánchez-Soriano and Ferrándiz, Mathematics,
    2022).

    Examples
    --------
    >>> model = IDRA(warmup=4)
    >>> for age in [20, 30, 64, 70, 25, 66]:
    ...     model.learn_one({"senior": age > 60}, "call" if age > 60 else "skip")
    >>> print(model.debug_one({"senior": True}))
    IF senior = True THEN call 100%
    Prediction: call (call 100%)
    """

    def __init__(
        self,
        *,
        warmup: int = 600,
        check_every: int = 1000,
        entropy_tolerance: float = 0.1,
        fading: float = 1.0,
        bins: int = 10,
        binning: str = "quantile",
        max_features: int = 5,
        max_rules: int = 10_000,
        restart_after: int | None = None,
        features: Iterable[FeatureName] | None = None,
        nominal_attributes: Iterable[FeatureName] | None = None,
    ) -> None:
        super().__init__(warmup, bins, binning, max_features, features, nominal_attributes)
        self.check_every = arguments.whole("check_every", check_every, 1)
        self.entropy_tolerance = arguments.number("entropy_tolerance", entropy_tolerance, 0)
        self.fading = arguments.number("fading", fading, 0, 1, above=True)
        self.max_rules = arguments.whole("max_rules", max_rules, 1)
        self.restart_after = arguments.optional_whole("restart_after", restart_after, 1)

    def _first_capacity(self, size: int) -> int:
        return max(size, min(_FIRST_CAPACITY, self.max_rules)) + 1

    def _start(self) -> None:
        self._state.clock["watched"] = self.restart_after is not None
        self._make_room()
        self._revise()

    def _upkeep(self) -> None:
        if len(self._state.buffer):
            super()._upkeep()
            return
        if self._size == len(self._state.keys):
            self._make_room()
        if self._state.clock["until_check"][0] == 0:
            self._check()

    def _check(self) -> None:
        table = self._state
        if self.restart_after and self._poor_checks() == self.restart_after:
            self._begin_warmup(np.zeros(self._n_classes))
            return
        direct[revision.replace_impure](table, float(self.entropy_tolerance))
        if self.fading < 1:
            table.counts[: self._size] *= self.fading
            table.rules["weight"][: self._size] *= self.fading
            table.class_counts[:] *= self.fading
        self._revise()

    def _poor_checks(self) -> int:
        """Count the checks in a row, this one included, that found no lead over the majority."""
        clock = self._state.clock[0]
        clock["poor_checks"] = clock["poor_checks"] + 1 if clock["advantage"] <= 0 else 0
        clock["advantage"] = 0
        return int(clock["poor_checks"])

    def _revise(self) -> None:
        direct[revision.choose_decision_rules](self._state)
        self._state.clock["until_check"] = self.check_every

    def _make_room(self) -> None:
        """Leave the table within `max_rules`, with space for the next row's rule."""
        if self._size > self.max_rules:
            retired = self._state.rules["parent"][: self._size] == RETIRED
            if retired.any():
                self._remove(retired)
        if self._size > self.max_rules:
            self._evict(self._size - max(int(self.max_rules * _KEPT_WHEN_FULL), 1))
        table = self._state
        if len(table.keys) > self.max_rules + 1:  # The warm-up yielded more than may be kept.
            room = slice(self.max_rules + 1)
            self._state = table.replace(
                keys=table.keys[room].copy(),
                counts=table.counts[room].copy(),
                rules=table.rules[room].copy(),
            )
        elif self._size == len(table.keys):
            self._reserve(min(4 * self._size, self.max_rules + 1))

    def _evict(self, count: int) -> None:
        """Drop the least supported rules, the newest first, and the children of those."""
        table = self._state
        support = table.rules["weight"][: self._size].copy()
        bar = np.partition(support, count - 1)[count - 1]
        doomed = support < bar
        doomed[np.flatnonzero(support == bar)[doomed.sum() - count :]] = True
        parents = table.rules["parent"][: self._size]
        self._remove(doomed | ((parents != NONE) & doomed[parents]))

    def _remove(self, doomed: Flags) -> None:
        direct[remove](self._state, doomed, np.empty(len(doomed), np.int64))
