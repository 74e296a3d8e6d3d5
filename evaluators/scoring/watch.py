"""Watching a learner's rules along a run: how many rows they answer, their length and events."""

import math
from collections.abc import Iterator
from itertools import islice
from statistics import fmean
from typing import Any

import numpy as np

from evaluators.scoring.events import EventLog, Lives
from streamrules.base.alarms import Reasons
from streamrules.base.inspection import count_rules, rule_holders, rules_of
from streamrules.base.learner import KernelLearner
from streamrules.base.refitting import Refitting
from streamrules.data.block import Chunk, Example
from streamrules.data.values import Row
from streamrules.jit.arrays import Flags, Floats
from streamrules.jit.compiling import Stopwatch
from streamrules.measures.formulas import ratios
from streamrules.rules import Nearest, RuleSet
from streamrules.rules.ensemble_rules import Rules


class Holder:
    """A learner with rules, wherever it lies in a model, and the transformers on the way to it.

    A `KernelLearner` says whether a rule gave each answer. Any other has its rules tested on each
    row, which is slow. Both it and a `Refitting` learner tell when their rules change.
    """

    def __init__(self, learner: Any, transformers: list[Any], member: int) -> None:
        self.learner, self._transformers = learner, transformers
        self.is_compiled = isinstance(learner, KernelLearner)
        self._tells = self.is_compiled or isinstance(learner, Refitting)
        self.lives = Lives(member)
        self._rules: Rules | None = None

    def read(self) -> Any:
        """Return its roster, or else a snapshot of its rules."""
        if self.is_compiled:
            return self.learner._roster()  # noqa: SLF001
        self._rules = rules_of(self.learner)
        return self._rules or RuleSet()

    def count_conditions(self) -> int:
        if self.is_compiled:
            return int(self.learner._count_conditions())  # noqa: SLF001
        return sum(len(rule.conditions) for rule in rules_of(self.learner) or ())

    def used_rule(self, x: Row) -> float:
        """Return 1 if a rule gave the latest answer, which was for this row, and 0 if none did."""
        if self.is_compiled:
            return float(self.learner._state.by_rule[0])  # noqa: SLF001
        if (rules := self._rules if self._tells else rules_of(self.learner)) is None:
            return math.nan
        for transformer in self._transformers:
            x = transformer.transform_one(x)
        takes_nearest = isinstance(rules, RuleSet) and isinstance(rules.combination, Nearest)
        return any(takes_nearest or rule.covers(x) for rule in rules)


class RuleWatch:
    """Hears of a model's answers and revisions. It keeps events only `with_history`."""

    def __init__(self, model: object, stopwatch: Stopwatch, with_history: bool) -> None:
        self._model, self._stopwatch = model, stopwatch
        self._log = EventLog() if with_history else None
        self._holders: dict[int, Holder] = {}
        self._lines = [np.zeros(2)]  # By window: the weight that a rule answered, and all weight.
        self._lengths: list[float] = []
        self.begin((), 0)

    def begin(self, rows: Chunk | tuple[()], first_row: int) -> None:
        """Take a batch, which follows so many rows."""
        self._rows, self._first_row = rows, first_row
        self._unread: Iterator[Example] | None = None
        self._by_rule: list[float] = []
        self._by_block = np.zeros(0, np.bool_)
        self.find_holders(first_row)

    def find_holders(self, row: int) -> None:
        """See which learners the model holds now. An alarm may have replaced some."""
        earlier, self._holders = self._holders, {}
        for member, (learner, transformers) in enumerate(rule_holders(self._model), 1):
            key = id(learner)
            self._holders[key] = earlier.get(key) or Holder(learner, transformers, member)
        compiled = [holder.learner for holder in self._holders.values() if holder.is_compiled]
        self._is_slow = len(compiled) < len(self._holders)
        self._sole = compiled[0] if len(compiled) == len(self._holders) == 1 else None
        if self._log:
            for holder in (earlier[key] for key in earlier if key not in self._holders):
                self._log.record(holder.lives, RuleSet(), row, "its learner was restarted")
            for holder in (self._holders[key] for key in self._holders if key not in earlier):
                self._log.record(holder.lives, holder.read(), row, "")

    def answered(self, x: Row) -> None:
        """Note whether a rule answered the next row. In an ensemble, take the members' mean."""
        if self._sole is not None:  # The usual case, which must cost next to nothing.
            self._by_rule.append(self._sole._state.by_rule.item())  # noqa: SLF001
        elif not self._holders or (self._is_slow and not self._log):
            self._by_rule.append(math.nan)
        else:
            with self._stopwatch.stopped():
                self._by_rule.append(fmean([each.used_rule(x) for each in self._holders.values()]))

    def answered_block(self, learner: object, by_rule: Flags) -> None:
        """Note for each row of the batch whether a rule answered it."""
        if id(learner) in self._holders and len(by_rule) == len(self._rows):
            self._by_block = by_rule

    def revised(self, learner: object, row: int, removed: Reasons) -> None:
        """Record the events of a learner that has revised its rules."""
        if not self._log or getattr(learner, "awaits_edges", False):  # It will learn them anew.
            return
        with self._stopwatch.stopped():
            if id(learner) not in self._holders:
                self.find_holders(row)
            if holder := self._holders.get(id(learner)):
                self._catch_up(row - self._first_row)
                self._log.record(holder.lives, holder.read(), row, removed)

    def look(self, row: int, *, is_last: bool = False) -> None:
        """Record the events that no learner has told of, such as a change of verdict."""
        if self._log:
            self.find_holders(row)
            for holder in self._holders.values():
                if is_last or not getattr(holder.learner, "awaits_edges", False):
                    self._log.record(holder.lives, holder.read(), row, "")

    def _catch_up(self, n_rows: int) -> None:
        """Judge the rows that a learner other than a compiled one has answered by blocks."""
        n_judged = len(self._by_rule)
        if self._is_slow and self._log and n_rows > n_judged:
            self._unread = self._unread or islice(self._rows, n_judged, None)
            for x, *_ in islice(self._unread, n_rows - n_judged):
                self.answered(x)

    def note_length(self, n_rules: float) -> None:
        """Note the mean length at the end of a window, where the model has so many rules."""
        self._lengths.append(self._mean_length(n_rules))

    def _mean_length(self, n_rules: float) -> float:
        if not (n_rules > 0 and self._holders):
            return math.nan
        return sum(holder.count_conditions() for holder in self._holders.values()) / n_rules

    def score(self, weights: Floats, ends: list[int]) -> None:
        """Add up the batch, whose rows have these weights. A window closes at each of `ends`."""
        self._catch_up(len(weights))
        by_rule = np.full(len(weights), math.nan)
        by_rule[: len(self._by_block)] = self._by_block
        by_rule[: len(self._by_rule)] = self._by_rule
        amounts = np.zeros((2, len(weights) + 1))  # A window may begin after the last row.
        amounts[:, :-1] = np.fmax(by_rule, 0) * weights, (by_rule >= 0) * weights
        sums = np.add.reduceat(amounts, [0, *ends], axis=1) * (np.diff([0, *ends, -1]) != 0)
        self._lines[-1] += sums[:, 0]
        self._lines.extend(sums.T[1:])

    def summary(self, row: int) -> dict[str, Any]:
        """Return those fields of a result that come from the rules."""
        self.look(row, is_last=True)
        lines = self._lines[: len(self._lengths)]
        *by_window, overall = ratios(*np.array([*lines, sum(lines)]).T).tolist()
        return {
            "rule_coverage": overall,
            "rule_length": self._mean_length(count_rules(self._model) or 0),
            "rule_curves": {"rule_coverage": by_window, "rule_length": self._lengths},
            "rule_log": self._log and self._log.table(),
            "events_left_out": self._log.n_left_out if self._log else 0,
        }
