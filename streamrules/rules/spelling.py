"""How a rule set matches a category that comes in another case, padded, or in another Unicode form.

A cell is given the spelling that the rules know, so that each condition need only compare.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from streamrules.data.meaning import is_blank, meaning
from streamrules.data.values import FeatureName, Row
from streamrules.data.vocabulary import Meanings
from streamrules.errors import warn
from streamrules.rules.rule import EQUALITIES, Condition, Frequencies, Operator

if TYPE_CHECKING:
    from streamrules.data.schema import Schema
    from streamrules.rules.ruleset import RuleSet


def known_categories(rules: RuleSet) -> dict[FeatureName, Meanings]:
    """Return the categories of each feature: those in the rules, and then those of other rows."""
    named: dict[FeatureName, list[Any]] = defaultdict(list)
    for rule in (*rules, rules.fallback):
        for test in rule.conditions:
            if test.operator in EQUALITIES:
                named[test.feature] += test.categories
        for model in rule.evidence:
            if isinstance(model, Frequencies):
                named[model.feature] += model.categories
    codes = {*rules.recipe.nominal, *rules.recipe.history}
    for test in rules.exact:
        if test.operator is Operator.PRESENT:
            codes.add(test.feature)
        elif test.feature in named:
            named[test.feature] += test.categories
    known = {}
    for name in named.keys() - rules.numeric_features():
        met = spread.values if (spread := rules.spread(name)) else ()
        known[name] = Meanings(dict.fromkeys([*named[name], *met]), exact=name in codes)
        known[name].are_all = bool(met)  # Rules alone name only some.
    return known


def respelled(cell: object, name: FeatureName, known: Meanings) -> Any:
    """Return the known category that a cell stands for, or else the cell."""
    if is_blank(cell) or not isinstance(cell, str | int | float):
        return cell
    if (code := known.get(cell)) is not None:
        return known.by_code[code]
    known.check_unknown(cell, f"feature {name!r}")
    if warning := known.warning_of_lookalike(cell, len(known)):
        warn(f"feature {name!r} {warning}")
    return cell


def respelled_row(x: Row, categories: Mapping[FeatureName, Meanings]) -> Row:
    """Return a row whose categories are spelled as the known ones are."""
    cells = {name: respelled(x[name], name, categories[name]) for name in categories if name in x}
    return {**x, **cells} if cells else x


def as_exact_as(rules: RuleSet, schema: Schema) -> RuleSet:
    """Return a learner's rules, keeping apart the categories that its schema keeps apart."""
    exact = []
    for column, known in schema.categories.items():
        name = schema.names.by_code[column]
        if known.exact and name not in (*rules.recipe.nominal, *rules.recipe.history):
            if any(isinstance(meaning(category), str) for category in known):
                exact.append(Condition(name, Operator.PRESENT))
        elif known.twins and not known.exact:
            exact.append(Condition(name, Operator.ONE_OF, tuple(known.twins)))
    used = rules.features() if exact else ()
    exact = [test for test in exact if test.feature in used]
    return replace(rules, exact=tuple(exact)) if exact else rules
