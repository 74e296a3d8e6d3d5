"""The IDRA learner, which keeps CREA's rules up to date."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamrules import arguments, plugins
from streamrules.base import alarms
from streamrules.base.guarded import locked_arguments
from streamrules.base.roster import Roster
from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.jit.arrays import Flags
from streamrules.jit.compiling import direct
from streamrules.learners.idra import checks, kernels
from streamrules.learners.idra.arrays import GENERAL, NONE, RETIRED, KeyedRules, remove
from streamrules.learners.idra.base import KeyedLearner
from streamrules.rules.table import RuleTable

_KEPT_WHEN_FULL = 0.75
"""A full table is cut to this share of `max_rules`, so that eviction is rare."""
_FIRST_CAPACITY = 2500
_LONGEST_GENERAL = 4
"""A general rule tests at most so many features."""
_MOST_PERIODS = 16
"""A window has at most so many periods, which bounds its memory. Each may span several checks."""
_BY_FUNCTION = ("select did not choose it", "select chose it")
_IF_GENERAL = ("a general rule that changes no answer", "a general rule that changes an answer")
Selector = Callable[[RuleTable], ArrayLike]


@locked_arguments
class IDRA(KeyedLearner):
    """The Incremental Decision Rules Algorithm: soft rules that keep counting.

    It starts from CREA's rules and counts every later row in the rule that covers it. Rules with
    enough support decide; the others wait as potential rules. A short rule that becomes impure is
    replaced by rules that test every feature. A row that no decision rule covers is answered by a
    general rule, which tests only the best few features. During the warm-up it predicts the class
    frequencies.

    Parameters
    ----------
    warmup
        The number of rows from which the features, bins and first rules are taken.
    check_every
        The number of rows between revisions of the rule set.
    entropy_tolerance
        A short rule whose entropy exceeds this many bits is replaced.
    select
        Which rules decide: those at or above the lower support axis (`"support"`, as in the
        paper), those of at least the mean `"confidence"` or at most the mean `"entropy"` among the
        rules with 5 rows or more, or `"all"`. It may also be a function that is given a
        `RuleTable` of the decision and potential rules, and returns True or False for each.
    fallback
        What answers a row that no decision rule covers: a more `"general"` rule, or with
        `"majority"` the class frequencies.
    fading
        All counts are multiplied by this at each check. 1 is the paper's algorithm; 0.7 follows
        drift much better.
    window
        Count only about the latest so many rows, instead of fading. If it is less than
        `check_every`, the checks come every `window` rows.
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

    _sizing_arguments = "warmup, bins, fallback, window and check_every"

    def __init__(
        self,
        *,
        warmup: int = 600,
        check_every: int = 1000,
        entropy_tolerance: float = 0.1,
        select: str | Selector = "support",
        fallback: str = "general",
        fading: float = 1.0,
        window: int | None = None,
        bins: int = 10,
        binning: str = "quantile",
        max_features: int = 5,
        max_rules: int = 10_000,
        restart_after: int | None = None,
        features: Iterable[FeatureName] | None = None,
        nominal_attributes: Iterable[FeatureName] | None = None,
    ) -> None:
        self.check_every = arguments.whole("check_every", check_every, 1)
        self.entropy_tolerance = arguments.number("entropy_tolerance", entropy_tolerance, 0)
        self.select = _checked_select(select)
        self.fallback = arguments.one_of("fallback", fallback, "general", "majority")
        self.fading = arguments.number("fading", fading, 0, 1, above=True)
        self.window = arguments.optional_whole("window", window, 1)
        if self.window and self.fading < 1:
            raise InputError("window and fading are two ways to forget; give only one of them")
        self.max_rules = arguments.whole("max_rules", max_rules, 1)
        self.restart_after = arguments.optional_whole("restart_after", restart_after, 1)
        super().__init__(warmup, bins, binning, max_features, features, nominal_attributes)

    @property
    def _mutable_attributes(self) -> set[str]:
        always = {"entropy_tolerance", "select", "max_rules"}
        without_window = set() if self.window else {"check_every", "fading"}
        in_warmup = {"fallback", "restart_after"} if self._warming_up else set()
        return always | without_window | in_warmup | super()._mutable_attributes

    def rule_table(self) -> RuleTable:
        """Return a copy of all its rules: decision, potential and general ones, and children."""
        with self._lock:
            self._recover()
            return self._table_of(self._stored())

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> Self:
        if isinstance(select := saved["arguments"].get("select"), str):  # A file imports nothing.
            arguments.one_of("select", select, *checks.CRITERIA)
        return super()._from_saved(saved)

    def _roster(self) -> Roster:
        roster = super()._roster()
        is_general = self._state.rules["parent"][self._stored()] == GENERAL
        usual = _BY_FUNCTION if callable(self.select) else checks.CRITERIA[self.select]

        def standing_at(position: int) -> str:
            return (_IF_GENERAL if is_general[position] else usual)[int(roster.decides[position])]

        return replace(roster, standing_at=standing_at)

    def _n_general(self, n_features: int) -> int:
        return min(max(n_features - 1, 0), _LONGEST_GENERAL) if self.fallback == "general" else 0

    def _rows_per_check(self) -> int:
        return min(self.check_every, self.window) if self.window else self.check_every

    def _checks_per_period(self) -> int:
        return -(-self.window // (self.check_every * _MOST_PERIODS)) if self.window else 1

    def _n_periods(self) -> int:
        rows_per_period = self._rows_per_check() * self._checks_per_period()
        return -(-self.window // rows_per_period) if self.window else 0

    def _put_to_use(self, table: KeyedRules) -> KeyedRules:
        table.counters["watched"] = self.restart_after is not None
        most_rules = table.size + self.warmup * len(table.leading)
        table = table.with_room(max(most_rules, min(_FIRST_CAPACITY, self.max_rules)) + 1)
        direct[kernels.count_warmup](table, self._state.buffer)
        direct[checks.slide_window](table)
        table.rules[["covered", "right"]] = 0
        table.counters["revised"] = 1  # `_maintain` goes on to choose among them.
        return self._with_free_slot(table)

    def _maintain(self) -> None:
        if self._warming_up:
            super()._maintain()
            if self._warming_up:
                return
        table = self._state
        counters = table.counters.item()
        size, _, _, until_check, watched, advantage, poor_checks, _, revised, *_ = counters
        if size + len(table.leading) >= len(table.keys):
            self._state = table = self._with_free_slot(table)
            if table.size < size:
                alarms.note_rules(self, removed="no room")
        if until_check:
            return
        if not revised:
            poor_checks = poor_checks + 1 if watched and advantage <= 0 else 0
            if poor_checks == self.restart_after:
                self._begin_warmup(np.zeros(self._n_classes))
                alarms.note_rules(self, removed="its learner was restarted")
                return
            settings = self.entropy_tolerance, self.fading, self._checks_per_period()
            direct[checks.revise](table, *settings, poor_checks)
        self._choose_deciding_rules(table)

    def _choose_deciding_rules(self, table: KeyedRules) -> None:
        """Settle which rules answer until the next check. If it fails, it can be done again."""
        if isinstance(self.select, str):
            checks.select(table, self.select)
        else:
            offered = np.flatnonzero(table.rules["parent"][: table.size] == NONE)
            try:
                table.chosen[offered] = _mask(self.select(self._table_of(offered)), len(offered))
            except Exception:  # The last choice stands, or each later call would raise again.
                table.chosen[:] = table.rules["decides"]
                direct[checks.enact](table, self._rows_per_check())
                raise
        direct[checks.enact](table, self._rows_per_check())
        alarms.note_rules(self, removed="it became impure, and longer rules replaced it")

    def _with_free_slot(self, table: KeyedRules) -> KeyedRules:
        """Return the table within `max_rules`, with space for the rules of the next row."""
        if table.size > self.max_rules:
            retired = table.rules["parent"][: table.size] == RETIRED
            if retired.any():
                _remove(table, retired)
        if table.size > self.max_rules:
            _evict(table, table.size - max(int(self.max_rules * _KEPT_WHEN_FULL), 1))
        spare = 1 + len(table.leading)
        if not table.size + spare <= len(table.keys) <= self.max_rules + spare:
            return table.with_room(min(4 * table.size, self.max_rules) + spare)
        return table


def _checked_select(select: str | Selector) -> str | Selector:
    """Accept a criterion's name, a function, or a function's name like `module:function`."""
    if isinstance(select, str) and plugins.names_a_module(select):
        return plugins.find("learner", select)
    return select if callable(select) else arguments.one_of("select", select, *checks.CRITERIA)


def _mask(returned: ArrayLike, n_rules: int) -> Flags:
    """Accept what a `select` function returned, if it is True or False for each rule."""
    mask = np.asarray(returned)
    if mask.shape != (n_rules,) or (n_rules and mask.dtype != np.bool_):
        what = f"{mask.dtype} values of shape {mask.shape}" if mask.ndim else repr(returned)
        raise InputError(
            f"select must return True or False for each of the table's {n_rules:,} rules, as "
            f"`table.counts.sum(axis=1) >= 5` does, and not {what}"
        )
    return mask


def _evict(table: KeyedRules, count: int) -> None:
    """Drop the least supported rules, the newest first, and the children of those."""
    support = np.fmax(table.rules["weight"][: table.size], 0)  # With NaN, none would go.
    bar = np.partition(support, count - 1)[count - 1]
    doomed = support < bar
    doomed[np.flatnonzero(support == bar)[doomed.sum() - count :]] = True
    parents = table.rules["parent"][: table.size]
    _remove(table, doomed | ((parents >= 0) & doomed[parents.clip(0)]))


def _remove(table: KeyedRules, doomed: Flags) -> None:
    direct[remove](table, doomed, np.empty(len(doomed), np.int64))
