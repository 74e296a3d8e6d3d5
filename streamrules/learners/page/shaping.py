"""Holding a design against the rows that it is to be fitted to, and against an earlier card."""

import copy
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrules.base.named import likely_meant
from streamrules.data.block import Categorical
from streamrules.data.meaning import meaning, quantity
from streamrules.data.names import matching_names
from streamrules.data.values import FeatureName, format_value
from streamrules.data.vocabulary import Meanings
from streamrules.errors import InputError, listing, option, unknown, warn
from streamrules.learners.page.bins import bins_of
from streamrules.learners.page.rows import TrainingRows
from streamrules.learners.page.search import Units
from streamrules.logs.recipe import Recipe
from streamrules.rules import RuleSet
from streamrules.rules.card.layout import bounds, lay_out
from streamrules.rules.design import DIRECTIONS, REST, Design, FeatureDesign, place
from streamrules.rules.export.design import lines_of
from streamrules.rules.rule import BOUNDS, categories_in, conjunction, thresholds_in

_NEGATIONS = {"not", "no", "never", "t", "without"}
_WORDS = {sign: word for word, sign in DIRECTIONS.items()}


class Brief(NamedTuple):
    """What a fit is to follow. An `earlier` card gives it its classes, its scale and its costs."""

    design: Mapping[str, Any]
    name: str = "the design"  # What a refusal calls it.
    earlier: RuleSet | None = None
    keeps_lines: bool = False  # Whether the earlier card's lines stay too.
    is_inherited: bool = False  # Whether the design is the earlier card's, and has been checked.
    may_grow: bool = False  # Whether the design may need more lines than are asked for.

    @property
    def like(self) -> RuleSet | None:
        """The card whose lines are kept, if any."""
        return self.earlier if self.keeps_lines else None


NO_BRIEF = Brief({})


def for_rows(
    brief: Brief,
    directions: Mapping[FeatureName, int],
    rows: TrainingRows,
    recipe: Recipe,
    units: Units,
    sign: int,
) -> dict[str, Any]:
    """Return a design in the rows' own spellings, with these directions in it, or refuse it.

    `sign` is -1 if directions are about the class that is not the positive one.
    """
    written = copy.deepcopy(dict(brief.design))
    check = _Check(rows, recipe, units, sign, brief.is_inherited)
    for key in {"ban", "only"}.intersection(written):
        with place(key):
            written[key] = [check.listed(name) for name in written[key]]
    features = {}
    for name, chosen in written.get("features", {}).items():
        if column := check.feature(name, chosen):
            if str(*column) in features:
                raise InputError(f"features has {column[0]!r} twice")
            features[str(*column)] = chosen
    for name, direction in directions.items():
        chosen = features.setdefault(str(name), {}) if direction else {}
        if direction and chosen.get("direction") == _WORDS[-direction] and not brief.is_inherited:
            raise InputError(
                f"features.{name} is {_WORDS[-direction]}, but an option says otherwise"
            )
        chosen["direction"] = _WORDS.get(direction)
    written |= {"features": features} if features or "features" in written else {}
    for number, rule in enumerate(written.get("rules", ())):
        with place(f"rules[{number}]"):
            check.rule(rule)
    for number, answer in enumerate(written.get("accepted", ())):
        with place(f"accepted[{number}]"):
            answer |= {"feature": check.listed(answer["feature"])} if "feature" in answer else {}
    if written:
        check.whole(design := Design.of(written))
        for name in () if brief.is_inherited else rows.columns:
            if design.feature(name).is_fixed:
                _check_lines(name, design.feature(name), rows, brief)
    return written


def _check_lines(
    name: FeatureName, chosen: FeatureDesign, rows: TrainingRows, brief: Brief
) -> None:
    """Refuse cuts that part no rows and unknown keys, unless the earlier card has them too."""
    bins = bins_of(name, column := rows.columns[name], None, chosen)
    signed = brief.earlier.rules if brief.earlier else ()
    is_filled, seen = bins.sums(rows.shares) > 0, about_values([name], rows)
    if isinstance(column, Categorical):
        known = {*map(meaning, [*column.values, *categories_in(signed, name)])}
        strangers = [key for key in bins.categories if meaning(key) not in known]
        may_lack_keys = rows.is_sample and 1 in np.bincount(column.codes + 1)[1:]
        if strangers and not may_lack_keys:
            raise InputError(f"features.{name}.groups: no row has {listing(strangers)}; {seen}")
        filled = set(itertools.compress(bins.categories, is_filled))
        empty = [f"group {list(group)}" for group in filter(filled.isdisjoint, chosen.groups or ())]
    else:
        cuts = list(bins.cuts or ())
        if cuts and is_filled[: len(cuts) + 1].sum() < 2 and cuts != thresholds_in(signed, name):
            raise InputError(f"features.{name}.cuts leave all the rows in one range; {seen}")
        ends = itertools.pairwise([-np.inf, *cuts, np.inf])
        empty = [
            f"range {conjunction(bounds(name, low, high))}"
            for (low, high), has_rows in zip(ends, is_filled, strict=False)
            if not has_rows
        ]
    if empty:
        warn(f"{brief.name}: features.{name}: no row is in the {' or the '.join(empty)}; {seen}")


def about_values(names: Iterable[FeatureName], rows: TrainingRows) -> str:
    """Say what the rows have of some features, so that a slip of unit or of spelling shows."""
    parts = (f"{name!r} is {_values_seen(name, rows) or 'always missing'}" for name in names)
    return f"in the rows that are fitted, {', and '.join(parts)}"


def _values_seen(name: FeatureName, rows: TrainingRows) -> str:
    if isinstance(column := rows.columns[name], Categorical):
        sizes = np.bincount(column.codes + 1)[1:]
        commonest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        return listing(column.values[code] for code in commonest)
    numbers = column[~np.isnan(column)]
    ends = (numbers.min(), numbers.max()) if numbers.size else ()
    return " to ".join(format_value(float(f"{end:.7g}")) for end in ends)


class _Check:
    """Checks the parts of a design. One that is inherited may name what the rows no longer have."""

    def __init__(
        self, rows: TrainingRows, recipe: Recipe, units: Units, sign: int, is_inherited: bool
    ) -> None:
        self._rows, self._recipe, self._units, self._sign = rows, recipe, units, sign
        self._is_inherited = is_inherited

    def listed(self, name: FeatureName) -> FeatureName:
        """Return any column's name as the rows spell it."""
        known = [*self._rows.columns, *self._recipe.set_aside, *self._recipe.history]
        for table in self._recipe.event_tables:
            known += table.name, *table.numbers, *table.categories
        if not (matches := _spelled(name, known)) and not self._is_inherited:
            raise unknown("feature", name, self._rows.columns)
        return matches[0] if matches else name

    def feature(self, name: str, chosen: dict[str, Any]) -> list[FeatureName]:
        """Check and respell a feature's design. Return its name, unless the design is to go."""
        is_needed = chosen.get("keep") or {"cuts", "groups"} & chosen.keys()
        may_go = self._is_inherited and (_spelled(name, self._recipe.drop) or not is_needed)
        if may_go and not _spelled(name, self._rows.columns):
            return []
        with place(f"features.{name}"):
            column = self._rows.columns[feature := self._needed(name)]
            is_category = isinstance(column, Categorical)
            for key in ("cuts", "special", "direction") if is_category else ("groups",):
                if chosen.get(key) is not None:
                    advice = f"give cuts, or say {option('nominal', [feature])}"
                    kind = "a category; give groups" if is_category else f"a number; {advice}"
                    raise InputError(f"it has {key}, but {feature!r} is {kind}")
            if chosen.get("groups") is not None:
                named = list(itertools.chain(*chosen["groups"]))
                chosen["groups"] = [self._values(feature, each, named) for each in chosen["groups"]]
            for points in chosen.get("points") or ():
                self._check_points(points)
        return [feature]

    def rule(self, rule: dict[str, Any]) -> None:
        """Check and respell a policy rule."""
        self._check_points(rule.get("points") or 0)
        for test in rule["when"]:
            test[0] = feature = self._needed(test[0])
            if len(test) < 3 or test[2] is None:
                continue
            values = test[2] if isinstance(test[2], list) else [test[2]]
            if not isinstance(self._rows.columns[feature], Categorical):
                values = [
                    quantity(v, f"the value of {feature!r}") if isinstance(v, str) else v
                    for v in values
                ]
            elif test[1] in (*BOUNDS, "<"):
                raise InputError(f"{test[1]!r} needs a number, but {feature!r} is a category")
            else:
                values = self._values(feature, values, values)
            test[2] = values if isinstance(test[2], list) else values[0]

    def whole(self, design: Design) -> None:
        """Refuse parts of a design that contradict each other, or the target."""
        rows, names = self._rows, self._rows.columns
        usable = allowed(design, self._recipe, list(names))
        unbanned = allowed(Design(ban=design.ban), self._recipe, list(names))
        for name in names:
            chosen = design.feature(name)
            if chosen.is_kept and name not in usable:
                cause = "only does not list it" if name in unbanned else "ban lists it"
                raise InputError(f"features.{name} is to be on the card, but {cause}")
            direction = self._sign * DIRECTIONS.get(chosen.direction or "", 0)
            if (direction * np.diff(chosen.points or ()) / self._units.factor < 0).any():
                raise InputError(f"features.{name}.points go against its direction")
        for number, rule in enumerate(design.rules):
            if banned := [test.feature for test in rule.conditions if test.feature not in unbanned]:
                raise InputError(f"rules[{number}] tests {banned[0]!r}, but ban lists it")
            by_score = [decision.name for decision in design.decisions]
            is_new = rule.decision not in (None, *by_score)
            if is_new and (meant := likely_meant(rule.decision, by_score)) is not None:
                raise InputError(f"rules[{number}]: {unknown('decision', rule.decision, [meant])}")
        if design.decision_names and not rows.classes:
            raise InputError("decisions need a target of two classes, but this one is a number")
        if design.outcome and rows.classes and not self._is_inherited:
            self._check_outcome(design.outcome)

    def _check_outcome(self, words: str) -> None:
        """Refuse words that may well be those of the other class."""
        rows, said = self._rows, re.findall(r"\w+", words.casefold())
        positive, other = rows.classes[rows.positive], rows.classes[1 - rows.positive]
        names_other = str(other).casefold() in said and str(positive).casefold() not in said
        if self._sign < 0 or (names_other and not _NEGATIONS.intersection(said)):
            raise InputError(
                f"outcome may be the words for {other!r}, but the card is for "
                f"{positive!r}; say which is meant, as with {option('positive', other)}"
            )

    def _needed(self, name: FeatureName) -> FeatureName:
        if matches := _spelled(name, self._rows.columns):
            return matches[0]
        if _spelled(name, self._recipe.drop):
            raise InputError(f"{option('drop', [name])} leaves {name!r} out of the rows")
        raise unknown("feature", name, self._rows.columns)

    def _values(
        self, feature: FeatureName, values: Sequence[Any], named: Sequence[Any]
    ) -> list[Any]:
        """Respell categories, and refuse one that looks like a slip for another."""
        column = self._rows.columns[feature]
        assert isinstance(column, Categorical)
        known = Meanings(column.values, feature in (*self._recipe.nominal, *self._recipe.history))
        spare = [v for v in known.by_code if meaning(v) not in map(meaning, named)]
        for value in () if self._is_inherited else values:
            if value not in known and (meant := likely_meant(value, spare)) is not None:
                raise unknown(f"value of {feature!r}", value, [meant])
        return [known.spelling(value) for value in values]

    def _check_points(self, points: float) -> None:
        if self._units.written(points) != points and not self._is_inherited:
            step = 10.0**-self._units.decimals
            raise InputError(f"the card prints points in steps of {step:g}, so not {points:g}")


def _spelled(name: FeatureName, known: Iterable[FeatureName]) -> list[FeatureName]:
    """Return the known name that a design means, in a list that is empty if there is none."""
    known = list(known)
    exact = [other for other in known if str(other) == str(name)]
    return exact[:1] or list(matching_names([name], known).values())


def allowed(design: Design, recipe: Recipe, names: Sequence[FeatureName]) -> list[FeatureName]:
    """Return the features that may have lines. A source stands for all that comes of it."""

    def is_allowed(name: FeatureName) -> bool:
        sources = {recipe.derived.get(name, name)}
        sources |= {f.table, f.column} if (f := recipe.event_features.get(name)) else set()
        if name in design.ban or not sources.isdisjoint(design.ban) or name in recipe.drop:
            return False
        is_listed = design.only is None or name in design.only
        return is_listed or any(source not in names for source in sources & {*(design.only or ())})

    return list(filter(is_allowed, names))


def restated(design: Design, card: RuleSet, names: Sequence[FeatureName]) -> list[FeatureName]:
    """Return the features whose lines a design locks, or wants otherwise than a card has them."""
    tables = {table.feature: lines_of(table)[0] for table in lay_out(card).tables}

    def differs(name: FeatureName) -> bool:
        chosen = design.feature(name)
        if name not in tables or chosen.points:
            return chosen.is_kept
        signed = tables[name]
        places = [
            missing if isinstance(missing, str) else np.searchsorted(chosen.cuts or (), missing)
            for missing in (chosen.missing or 0, signed.get("missing", REST))
        ]
        return (chosen.missing is not None and places[0] != places[1]) or any(
            stated is not None and _comparable(stated) != _comparable(signed.get(key, ()))
            for key in ("cuts", "groups", "special")
            for stated in [getattr(chosen, key)]
        )

    if (anew := list(filter(differs, names))) and not card.page:
        raise InputError(f"features.{anew[0]}: only a one-page card can be given other lines")
    return anew


def _comparable(stated: Any) -> Any:
    is_list = isinstance(stated, list | tuple)
    return frozenset(map(_comparable, stated)) if is_list else meaning(stated)
