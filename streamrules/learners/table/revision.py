"""The table that `revise` edits. It is a copy, which the learner takes only if it is sound."""

import functools
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamrules import arguments
from streamrules.data.meaning import as_builtin, is_blank
from streamrules.data.values import Label
from streamrules.errors import InputError, unknown
from streamrules.jit.arrays import Flags, Floats, Records, enlarged
from streamrules.learners.table.kernels import TableState
from streamrules.learners.table.matching import Conditions, Encoder
from streamrules.rules.rule import BOUNDS, PRESENCE, Condition, Operator, check_condition
from streamrules.rules.table import NO_PARENT, RuleTable

MAX_RULES = 10_000
_LARGEST_COUNT = 1e200  # Sums of these are still finite.
_READ_ONLY = ("ids", "born", "parents", "covered", "right")


def columns_of(entries: Records) -> dict[str, Any]:
    """Return copies of the arrays that a `RuleTable` shows of some entries."""
    columns = {name: entries[name].copy() for name in _READ_ONLY}
    return {**columns, "decides": entries["decides"].astype(np.bool_)}


class Revision(RuleTable):
    """A rule table that can gain and lose rules, until it is closed."""

    def __init__(
        self,
        state: TableState,
        rules: tuple[Conditions, ...],
        classes: tuple[Label, ...],
        encoder: Encoder,
    ) -> None:
        self.classes, self._state, self._encoder = classes, state, encoder
        self._rules, self._last_id = list(rules), int(state.counters["last_id"][0])
        self.conditions_at = self._rules.__getitem__
        self.reasons: dict[int, str] = {}
        self._is_open = True
        self._show(state.entries.copy(), state.counts.copy())
        self._members = set(vars(self))

    def add(self, conditions: Iterable[Condition], parent: int | None = None) -> int:
        if not self._is_open:
            return super().add(conditions)
        rule = self._checked(conditions)
        if parent is not None and not 0 < arguments.whole("parent", parent) <= self._last_id:
            raise InputError(f"parent is {parent}, but no rule has had that id")
        if _key(rule) in self._id_of:
            return self._id_of[_key(rule)]
        if len(self._rules) == MAX_RULES:
            raise InputError(f"a table holds at most {MAX_RULES:,} rules; remove some first")
        state, covers = self._state, self._covers(rule)
        counts = np.bincount(state.labels, state.weights * covers, len(state.class_counts))
        entries, old_counts = self._taken()
        entries = enlarged(entries, (len(entries) + 1,))
        self._last_id += 1
        entry = entries[-1]
        entry["ids"], entry["parents"], entry["decides"] = self._last_id, parent or NO_PARENT, True
        entry["born"], entry["ever_covered"] = state.counters["rows"][0], counts.sum()
        entry["since"] = state.class_counts.sum() - state.weights.sum()
        self._show(entries, np.vstack([old_counts, counts]))
        self._rules.append(rule)
        self._id_of[_key(rule)] = self._last_id
        return self._last_id

    def remove(self, ids: ArrayLike, reason: str = "") -> None:
        if not self._is_open:
            super().remove(ids)
        if positions := self._positions(ids):
            entries, counts = self._taken()
            for position in reversed(positions):
                self.reasons[self._id_of.pop(_key(self._rules[position]))] = str(reason)
                del self._rules[position]
            self._show(np.delete(entries, positions), np.delete(counts, positions, axis=0))

    def close(self) -> None:
        """Refuse further changes, which nothing would take."""
        self._is_open = False
        _freeze(self._lent)

    def outcome(self) -> tuple[TableState, tuple[Conditions, ...]]:
        """Return the learner's next state, and the conditions of its rules."""
        for name in vars(self).keys() - self._members:
            if not name.startswith("_"):
                raise unknown("member of the table", name, ["counts", "decides"])
        entries, counts = self._taken()
        sound = (counts >= 0) & (counts <= _LARGEST_COUNT)
        if not sound.all():
            rule, label = np.argwhere(~sound)[0]
            raise InputError(
                f"revise left {counts[rule, label]} in table.counts for rule {self.ids[rule]}; "
                f"a count must be from 0 to {_LARGEST_COUNT:g}"
            )
        entries["covered"] = entries["right"] = 0
        state, rules = self._state, tuple(self._rules)
        if self._last_id == state.counters["last_id"][0] and len(rules) == len(state.entries):
            state.counts[:], state.entries["decides"] = counts, entries["decides"]
            return state, rules  # The same rules need no new arrays, which take long to set up.
        counters, matcher = state.counters.copy(), self._encoder.matcher(rules)
        counters["last_id"] = self._last_id
        state = state.replace(counters=counters, matcher=matcher, entries=entries, counts=counts)
        return state, rules

    def _show(self, entries: Records, counts: Floats) -> None:
        """Put entries and counts in the table's public arrays."""
        self._entries, self.counts = entries, counts
        vars(self).update(columns_of(entries))
        _freeze(vars(self)[name] for name in _READ_ONLY)
        self._lent = self.counts, self.decides  # `revise` may write to these, or replace them.

    def _taken(self) -> tuple[Records, Floats]:
        """Return the entries and the counts with what was written to them, if that fits."""
        counts, decides = np.array(self.counts, np.float64), np.asarray(self.decides)
        shape = len(self._entries), len(self._state.class_counts)
        if counts.shape != shape:
            raise InputError(f"table.counts must have the shape {shape}, not {counts.shape}")
        if decides.shape != shape[:1] or (len(decides) and decides.dtype != np.bool_):
            raise InputError("table.decides must hold True or False for each rule")
        if not np.array_equal(self.ids, self._entries["ids"]):
            raise InputError("table.ids cannot be changed; use table.add and table.remove")
        self._entries["decides"] = decides
        _freeze(self._lent)
        return self._entries, counts

    @functools.cached_property
    def _id_of(self) -> dict[Hashable, int]:
        return dict(zip(map(_key, self._rules), self._entries["ids"].tolist(), strict=True))

    def _checked(self, conditions: Iterable[Condition]) -> Conditions:
        given = list(conditions) if isinstance(conditions, Iterable) else [conditions]
        if not given or not all(isinstance(condition, Condition) for condition in given):
            raise InputError(f"a rule is a list of at least one Condition, not {conditions!r}")
        rule = tuple(dict.fromkeys(map(_plain, given)))
        for condition in rule:
            self._encoder.check_name(condition)
            if fault := self._encoder.fault(condition):
                raise InputError(f"cannot add {condition}: {condition.feature!r} {fault}")
        return rule

    def _covers(self, rule: Conditions) -> Flags:
        """Flag the held rows that a rule covers."""
        matcher, n_passed = self._encoder.matcher([rule]), np.zeros_like(self._state.labels)
        for column, low, high in matcher.tests.tolist():
            values = self._state.rows[:, column]
            n_passed += np.isnan(values) if np.isnan(low) else (low < values) & (values <= high)
        return np.asarray(n_passed == matcher.n_needed[0])


def _freeze(arrays: Iterable[NDArray[Any]]) -> None:
    """Make it an error to write to arrays, where the writing would have no effect."""
    for array in arrays:
        array.flags.writeable = False


def _plain(condition: Condition) -> Condition:
    """Return a sound condition of built-in types, which can be printed and exported."""
    feature, value = condition.feature, condition.value
    feature = feature.item() if isinstance(feature, np.generic) else feature
    operator = Operator(arguments.one_of("an operator", condition.operator, *Operator))
    if isinstance(value, Iterable) and not isinstance(value, str):
        value = tuple(sorted(value, key=str) if isinstance(value, set | frozenset) else value)
    place = f"the condition on {feature!r}"
    given = Condition(feature, operator, value)
    check_condition(given, place)
    if operator in (*BOUNDS, *PRESENCE):
        return Condition(feature, operator, None if value is None else float(value))
    if any(map(is_blank, given.categories)):
        raise InputError(f"{place}: nothing equals a missing value; use Operator.MISSING")
    values = tuple(as_builtin(category, place) for category in given.categories)
    return Condition(feature, operator, values if operator is Operator.ONE_OF else values[0])


def _key(rule: Conditions) -> Hashable:
    """Return what is equal for rules that differ only in their order."""
    return frozenset((test.feature, test.operator, frozenset(test.categories)) for test in rule)
