"""The IDRA learner, which keeps CREA's rules up to date."""

from collections.abc import Iterable

import numpy as np

from streamrules import arguments
from streamrules.base.guarded import locked_arguments
from streamrules.data.values import FeatureName
from streamrules.jit.arrays import Flags
from streamrules.jit.compiling import direct
from streamrules.learners.idra import kernels
from streamrules.learners.idra.arrays import NONE, RETIRED, RuleTable, remove
from streamrules.learners.idra.base import TableLearner

_KEPT_WHEN_FULL = 0.75
"""A full table is cut to this share of `max_rules`, so that eviction is rare."""
_FIRST_CAPACITY = 2500


@locked_arguments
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

    @property
    def _mutable_attributes(self) -> set[str]:
        always = {"check_every", "entropy_tolerance", "fading", "max_rules"}
        in_warmup = {"restart_after"} if len(self._state.buffer) else set()
        return always | in_warmup | super()._mutable_attributes

    def _put_to_use(self, table: RuleTable) -> RuleTable:
        table.counters["watched"] = self.restart_after is not None
        capacity = max(table.size, min(_FIRST_CAPACITY, self.max_rules)) + 1
        table = self._with_free_slot(table.with_room(capacity))
        direct[kernels.choose_decision_rules](table, self.check_every)
        return table

    def _maintain(self) -> None:
        table = self._state
        if len(table.buffer):
            super()._maintain()
            return
        size, _, _, until_check, watched, advantage, poor_checks = table.counters.item()
        if size == len(table.keys):
            self._state = table = self._with_free_slot(table)
        if until_check:
            return
        poor_checks = poor_checks + 1 if watched and advantage <= 0 else 0
        if poor_checks == self.restart_after:
            self._begin_warmup(np.zeros(self._n_classes))
        else:
            settings = self.entropy_tolerance, self.fading, self.check_every
            direct[kernels.revise](table, *settings, poor_checks)

    def _with_free_slot(self, table: RuleTable) -> RuleTable:
        """Return the table within `max_rules`, with space for the next row's rule."""
        if table.size > self.max_rules:
            retired = table.rules["parent"][: table.size] == RETIRED
            if retired.any():
                _remove(table, retired)
        if table.size > self.max_rules:
            _evict(table, table.size - max(int(self.max_rules * _KEPT_WHEN_FULL), 1))
        if len(table.keys) > self.max_rules + 1:
            return table.with_room(self.max_rules + 1)
        if table.size == len(table.keys):
            return table.with_room(min(4 * table.size, self.max_rules + 1))
        return table


def _evict(table: RuleTable, count: int) -> None:
    """Drop the least supported rules, the newest first, and the children of those."""
    support = np.fmax(table.rules["weight"][: table.size], 0)  # With NaN, none would go.
    bar = np.partition(support, count - 1)[count - 1]
    doomed = support < bar
    doomed[np.flatnonzero(support == bar)[doomed.sum() - count :]] = True
    parents = table.rules["parent"][: table.size]
    _remove(table, doomed | ((parents != NONE) & doomed[parents]))


def _remove(table: RuleTable, doomed: Flags) -> None:
    direct[remove](table, doomed, np.empty(len(doomed), np.int64))
