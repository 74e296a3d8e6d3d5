"""A card's design: the choices of its owner, which every fit of it and every route obeys.

A card holds its design as plain data. These classes are the checked view of that. docs/shaping.md
says what each key means. A fault is refused with its place, such as `features.age.cuts`.
"""

import contextlib
import functools
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

from streamrules import arguments
from streamrules.data.meaning import folded, meaning
from streamrules.data.times import rows_or_duration
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, listing, option, require, unknown
from streamrules.rules.rule import Condition, Operator, condition_of

DIRECTIONS = {"rising": 1, "falling": -1}
APART, REST = "apart", "rest"
_BELOW, _UNEQUAL = "<", "!="
_MOST_POINTS = 1e9


class Capacity(NamedTuple):
    """How many rows can be acted on, in each number of rows or length of time."""

    n_rows: int
    per: int | timedelta
    written: str

    @classmethod
    def parse(cls, text: object) -> "Capacity":
        """Read a capacity such as `200/1d`, `200/d`, `5/100` or `5%`."""
        if percent := re.fullmatch(r"\s*(\d\d?)(?:\.(\d+))?\s*%\s*", str(text)):
            whole, decimals = percent.groups("")
            text = f"{int(whole + decimals)}/{100 * 10 ** len(decimals)}"
        count, _, per = (part.strip() for part in str(text).partition("/"))
        if not (count.isdecimal() and per):
            raise InputError(f"{option('capacity', text)} must be like 200/1d, for 200 rows a day")
        length = int(per) if per.isdecimal() else per if per[0].isdigit() else f"1{per}"
        n_rows = arguments.whole("capacity", int(count), 1)
        return cls(n_rows, rows_or_duration("capacity", length, 1), f"{count}/{length}")


@dataclass(frozen=True)
class FeatureDesign:
    """What is chosen for one feature. The fit chooses whatever is None."""

    name: str | None = None
    keep: bool | None = None
    direction: str | None = None
    cuts: tuple[float, ...] | None = None
    groups: tuple[tuple[Any, ...], ...] | None = None
    special: tuple[float, ...] | None = None
    points: tuple[float, ...] | None = None
    missing: Any = None  # `APART`, `REST`, or the number that a missing value counts as.

    @property
    def is_fixed(self) -> bool:
        """Whether its ranges or groups are given."""
        return self.cuts is not None or self.groups is not None

    @property
    def is_kept(self) -> bool:
        """Whether it must be on the card."""
        return bool(self.keep or self.is_fixed)


@dataclass(frozen=True)
class PolicyRule:
    """Conditions that bring fixed points, or a decision whatever the score."""

    when: tuple[tuple[Any, ...], ...]
    points: float | None = None
    decision: str | None = None

    @functools.cached_property
    def conditions(self) -> tuple[Condition, ...]:
        return tuple(test for written in self.when for test in _conditions(written))


@dataclass(frozen=True)
class ScoreBand:
    """What is done with the scores above those of the decision before it."""

    name: str
    up_to: float | None = None
    capacity: str | None = None


@dataclass(frozen=True)
class Acceptance:
    """A finding that has been answered, with the answer."""

    kind: str
    note: str
    feature: Any = None


@dataclass(frozen=True)
class Design:
    """All of a design. `features` is keyed by each feature's name as text."""

    outcome: str | None = None
    ban: tuple[Any, ...] = ()
    only: tuple[Any, ...] | None = None
    features: Mapping[str, FeatureDesign] = field(default_factory=dict)
    rules: tuple[PolicyRule, ...] = ()
    decisions: tuple[ScoreBand, ...] = ()
    accepted: tuple[Acceptance, ...] = ()

    @classmethod
    def of(cls, written: Any) -> "Design":
        """Check a design that is plain data, as far as that can be done without any rows."""
        from streamrules.rules.validating import validated  # Learners start without pydantic.

        for key in ("rules", "decisions", "accepted") if isinstance(written, dict) else ():
            fault = f"{key} must be a list; in TOML, head each with [[{key}]], in two brackets"
            require(not isinstance(written.get(key), dict), fault)
        design: Design = validated(written, cls)
        for name, feature in design.features.items():
            _check_feature(feature, f"features.{name}")
        for number, rule in enumerate(design.rules):
            with place(f"rules[{number}]"):
                _check_rule(rule)
        _check_decisions(design.decisions)
        for number, answer in enumerate(design.accepted):
            require(answer.note.strip(), f"accepted[{number}].note must say why it is accepted")
        require(design.outcome is None or design.outcome.strip(), "outcome must not be blank")
        names = [feature.name for feature in design.features.values() if feature.name is not None]
        _check_distinct(names, "features", "name")
        return design

    def feature(self, name: FeatureName) -> FeatureDesign:
        """Return what is chosen for a feature, which may be nothing."""
        return self.features.get(str(name), _FREE)

    @functools.cached_property
    def decision_names(self) -> tuple[str, ...]:
        """Those by score, lowest first, and then those that only a rule gives."""
        by_rule = [rule.decision for rule in self.rules if rule.decision is not None]
        return tuple(dict.fromkeys([*(decision.name for decision in self.decisions), *by_rule]))

    @property
    def has_points(self) -> bool:
        """Whether it states any points or scores, which are on one scale."""
        is_locked = any(feature.points for feature in self.features.values())
        return bool(is_locked or self.rules or self.decisions)

    @property
    def limits_the_fit(self) -> bool:
        """Whether a card that follows it may rank rows otherwise than a free one."""
        bare = (FeatureDesign(name=feature.name) for feature in self.features.values())
        has_points = any(rule.points for rule in self.rules)
        has_choices = list(bare) != list(self.features.values())
        return bool(self.ban or self.only is not None or has_points or has_choices)


_FREE = FeatureDesign()
NO_DESIGN = Design()


@contextlib.contextmanager
def place(where: object) -> Iterator[None]:
    """Say where in a design, or in which file, a fault of this block lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def as_text(written: Mapping[str, Any]) -> str:
    """Write a design as a card holds it. The order of its keys does not change a fingerprint."""
    return json.dumps(written, ensure_ascii=False, sort_keys=True) if written else ""


def _check_distinct(values: Sequence[Any], where: str, what: str) -> None:
    seen = set()
    for value in values:
        require(str(value).strip(), f"{where} has a blank {what}")
        require(meaning(value) not in seen, f"{where} has the {what} {value!r} twice")
        seen.add(meaning(value))


def _check_feature(feature: FeatureDesign, where: str) -> None:
    cuts, groups, points = feature.cuts, feature.groups, feature.points
    if feature.direction not in (None, *DIRECTIONS):
        raise InputError(f"{where}: {unknown('direction', feature.direction, DIRECTIONS)}")
    require(feature.keep is not False or not feature.is_fixed, f"{where} has lines, so it is kept")
    require(all(a < b for a, b in itertools.pairwise(cuts or ())), f"{where}.cuts must rise")
    _check_distinct(feature.special or (), f"{where}.special", "value")
    if groups is not None:
        is_numeric = cuts is not None or feature.special or feature.direction
        require(not is_numeric, f"{where} has groups, so it has no cuts, special or direction")
        require(all(groups), f"{where}.groups has an empty group")
        _check_distinct([value for group in groups for value in group], f"{where}.groups", "value")
    if feature.missing is not None:
        is_number = arguments.is_finite_number(feature.missing) and cuts is not None
        fits = is_number or feature.missing in (APART, REST if groups is not None else APART)
        choices = f'"{APART}", or with cuts a number, or with groups "{REST}"'
        fault = f"{where}.missing needs cuts or groups, and is {choices}"
        require(fits and feature.is_fixed, fault)
    if points is None:
        return
    require(feature.is_fixed, f"{where}.points needs the cuts or groups that they are for")
    count, what = (len(cuts or ()) + 1, "range") if groups is None else (len(groups), "group")
    require(len(points) == count, f"{where}.points must hold {count}, one for each {what}")
    require(max(map(abs, points), default=0) < _MOST_POINTS, f"{where}.points are too large")


def _check_rule(rule: PolicyRule) -> None:
    require((rule.points is None) != (rule.decision is None), "give either points or a decision")
    require(abs(rule.points or 0) < _MOST_POINTS, "its points are too large")
    require(rule.decision is None or rule.decision.strip(), "its decision is blank")
    require(rule.conditions, 'when needs a condition, as in [["age", ">", 60]]')
    lower = (Operator.ABOVE, Operator.AT_LEAST)
    for low, high in itertools.permutations(rule.conditions, 2):
        never = f"it can never apply: {low} AND {high}"
        if low.feature == high.feature and low.operator in lower:
            if high.operator is Operator.AT_MOST:
                require(low.holds({low.feature: high.value}), never)
        elif low.feature == high.feature and low.operator is high.operator is Operator.EQUALS:
            require(low.value == high.value, f'{never}; for either, use "in" and a list')


def _conditions(written: Sequence[Any]) -> list[Condition]:
    """Read `[feature, operator, value]`. Beside a card's own operators, it may have < or !=."""
    feature, operator, value = (*written, None, None, None)[:3]
    if len(written) == 3 and operator in (_BELOW, _UNEQUAL):
        unequal = condition_of([feature, Operator.NONE_OF, [value]], [Operator.NONE_OF])
        if operator == _UNEQUAL:
            return [unequal]
        return [condition_of([feature, Operator.AT_MOST, value], [Operator.AT_MOST]), unequal]
    if operator == "==":
        written = [feature, Operator.EQUALS, *written[2:]]
    return [condition_of(written, [*Operator, _BELOW, _UNEQUAL])]


def _check_decisions(decisions: Sequence[ScoreBand]) -> None:
    require(len(decisions) != 1, "decisions needs at least two, of which the last has no limit")
    _check_distinct([folded(decision.name) for decision in decisions], "decisions", "name")
    highest = -math.inf
    for number, decision in enumerate(decisions):
        with place(f"decisions[{number}]"):
            limits = [name for name in ("up_to", "capacity") if getattr(decision, name) is not None]
            if decision is decisions[-1]:
                require(not limits, f"the last has no limit, so leave out {listing(limits)}")
            else:
                require(len(limits) == 1, "give either up_to or capacity")
            if decision.capacity is not None:
                Capacity.parse(decision.capacity)
            elif decision.up_to is not None:
                require(decision.up_to > highest, "up_to must be above that of the one before")
                highest = decision.up_to
