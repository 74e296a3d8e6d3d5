"""Rule events: what happened to each rule, found by comparing a learner's successive rosters."""

import itertools
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from streamrules.base.alarms import Reasons
from streamrules.base.roster import Roster
from streamrules.data.values import Label, format_value
from streamrules.rules import Points, Rule, RuleSet
from streamrules.rules.changes import by_identity
from streamrules.rules.ensemble_rules import Rules

MOST_EVENTS = 20_000


class Event(NamedTuple):
    """A line of `Result.rule_log`."""

    row: int
    rule: int
    event: str
    reason: str
    text: str
    support: float
    accuracy: float
    verdict: Label
    member: int


class Lives:
    """Follows the rules of one learner, which may be a `member` of an ensemble."""

    def __init__(self, member: int) -> None:
        self.member = member
        self._fresh_ids = itertools.count()
        self._known: dict[Hashable, tuple[int, Rule]] = {}  # The last snapshot, with its ids.
        self.roster = self._listed(RuleSet())
        self._was_born = np.zeros(0, np.bool_)

    def changes(self, rules: Roster | Rules) -> Iterator[tuple[str, Roster, list[int]]]:
        """Yield each kind of event since the last call, with a roster and the positions in it.

        A rule is born when it first decides. Nothing is said of one that never has.
        """
        old, new = self.roster, rules if isinstance(rules, Roster) else self._listed(rules)
        _, then, now = np.intersect1d(old.ids, new.ids, assume_unique=True, return_indices=True)
        was_born, decided, rewritten, flipped = np.zeros((4, len(new.ids)), np.bool_)
        was_born[now], decided[now] = self._was_born[then], old.decides[then]
        rewritten[now] = old.forms[then] != new.forms[now]
        flipped[now] = _verdicts(old)[then] != _verdicts(new)[now]
        gone = self._was_born.copy()
        gone[then] = False
        self.roster, self._was_born = new, was_born | new.decides
        for kind, roster, flags in (
            ("removed", old, gone),
            ("demoted", new, decided & ~new.decides),
            ("rewritten", new, decided & new.decides & rewritten),
            ("flipped", new, decided & new.decides & flipped & ~rewritten),
            ("promoted", new, was_born & ~decided & new.decides),
            ("born", new, ~was_born & new.decides),
        ):
            yield kind, roster, np.flatnonzero(flags).tolist()

    def _listed(self, snapshot: Rules) -> Roster:
        """Give ids to rules that have none. They are known by their conditions."""
        by_member = {"": snapshot} if isinstance(snapshot, RuleSet) else snapshot.by_member()
        keyed: dict[Hashable, Rule] = {}
        verdicts: list[Label] = []
        for member, rule_set in by_member.items():
            for key, rule in by_identity(rule_set).items() if rule_set.has_learned else ():
                keyed[member, key] = rule
                verdicts.append(rule_set.verdict(rule))
        gone = dict(entry for key, entry in self._known.items() if key not in keyed)
        self._known = {
            key: (self._known[key][0] if key in self._known else self._id_for(rule, gone), rule)
            for key, rule in keyed.items()
        }
        texts = list(map(str, keyed.values()))
        return Roster(
            ids=np.array([number for number, _ in self._known.values()], np.int64),
            decides=np.ones(len(texts), np.bool_),
            forms=np.array(list(map(hash, texts)), np.int64),
            verdicts=np.arange(len(texts)),
            classes=tuple(verdicts),
            support=np.array([rule.support for rule in keyed.values()], float),
            accuracy=np.array(list(map(_accuracy, keyed.values())), float),
            text_at=texts.__getitem__,
        )

    def _id_for(self, rule: Rule, gone: dict[int, Rule]) -> int:
        """Return a new id, or take that of a rule which has become this one by gaining tests."""
        tests = set(rule.conditions)
        for number, earlier in () if rule.points else gone.items():
            if tests.issuperset(earlier.conditions):
                del gone[number]
                return number
        return next(self._fresh_ids)


def _verdicts(roster: Roster) -> np.ndarray:
    return np.fromiter(roster.classes, object)[roster.verdicts]


def _accuracy(rule: Rule) -> float | None:
    return None if isinstance(rule.outcome, Points) else max(rule.outcome.probabilities)


class EventLog:
    """The events of a run. When there are too many, those of the rules that cover least go."""

    def __init__(self) -> None:
        self.n_left_out = 0
        self._events: list[tuple[Lives, Event]] = []
        self._kept: set[tuple[Lives, int]] = set()
        self._bar = -1.0  # The support that a further rule must exceed.

    def record(self, lives: Lives, rules: Roster | Rules, row: int, removed: Reasons) -> None:
        """Note how a learner's rules differ from those that it had before."""
        for kind, roster, positions in lives.changes(rules):
            ids, support = roster.ids[positions].tolist(), roster.support[positions].tolist()
            for position, rule, share in zip(positions, ids, support, strict=True):
                if (lives, rule) not in self._kept and (kind != "born" or share <= self._bar):
                    self.n_left_out += 1
                    continue
                verdict = roster.classes[roster.verdicts[position]]
                event, reason = kind, roster.standing_at(position)
                if kind == "removed":
                    reason = removed if isinstance(removed, str) else removed.get(rule, "")
                elif kind == "rewritten":
                    event, reason = "changed", "its conditions changed"
                elif kind == "flipped":
                    event, reason = "changed", f"it now favours {format_value(verdict)}"
                about = roster.text_at(position), share, float(roster.accuracy[position]), verdict
                self._kept.add((lives, rule))
                self._events.append((lives, Event(row, rule, event, reason, *about, lives.member)))
        if len(self._events) > 2 * MOST_EVENTS:
            self._prune()

    def _prune(self) -> None:
        """Keep the whole lives of the rules that covered most, at any event or of late."""
        keys = [(lives, event.rule) for lives, event in self._events]
        codes, rules = pd.factorize(np.fromiter(keys, object))
        latest = {
            (lives, rule): share
            for lives in {lives for lives, _ in rules}
            for rule, share in zip(lives.roster.ids.tolist(), lives.roster.support, strict=True)
        }
        peaks = np.nan_to_num([latest.get(key, 0.0) for key in rules])
        np.fmax.at(peaks, codes, [event.support for _, event in self._events])
        ranking = np.argsort(-peaks, kind="stable")
        fits = np.bincount(codes)[ranking].cumsum() <= MOST_EVENTS
        self._kept, self._bar = set(rules[ranking[fits]]), peaks[ranking[~fits][0]]
        self._events = list(itertools.compress(self._events, map(self._kept.__contains__, keys)))
        self.n_left_out += len(keys) - len(self._events)

    def table(self) -> pd.DataFrame:
        """Return the events. The rules of several learners are numbered anew, to be distinct."""
        if len(self._events) > MOST_EVENTS:
            self._prune()
        table = pd.DataFrame([event for _, event in self._events], columns=Event._fields)
        if len({lives for lives, _ in self._events}) > 1:
            keys = ((lives, event.rule) for lives, event in self._events)
            table["rule"] = pd.factorize(np.fromiter(keys, object))[0]
        return table.astype({"row": int, "rule": int, "support": float, "accuracy": float})
