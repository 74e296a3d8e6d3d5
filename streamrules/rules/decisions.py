"""What is done with a row: by a card's design, by costs, or else by its likeliest class."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from streamrules.data.values import Label
from streamrules.jit.arrays import Floats, Ints
from streamrules.rules.rule import Rule

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet


def answers_of(rules: RuleSet) -> tuple[Label, ...]:
    """Return all that the rules could answer: the classes, and then any decisions."""
    by_costs = rules.costs.decisions if rules.decides_by_costs and rules.costs else ()
    return (*rules.classes, *by_costs, *rules.blueprint.decision_names)


def decided(
    rules: RuleSet,
    likeliest: Ints,
    probabilities: Floats,
    totals: Floats | None,
    covered: Callable[[Rule], Any],
) -> Ints:
    """Return each row's place in `answers_of`. `covered` tells to which rows a rule applies.

    Only a card has `totals`.
    """
    choices, first = likeliest, len(rules.classes)
    if rules.decides_by_costs and rules.costs:
        choices = first + rules.costs.decide_many(rules.classes, probabilities)
        first += len(rules.costs.decisions)
    elif rules.cutoffs and totals is not None:
        choices = first + np.searchsorted(rules.cutoffs, totals[:, 0])
    for rule, decision in reversed(overruling(rules)):
        position = first + rules.blueprint.decision_names.index(decision)
        choices = np.where(covered(rule), position, choices)
    return choices


def overruling(card: RuleSet) -> list[tuple[Rule, str]]:
    """Return the rules that decide whatever the score, each with its decision. The first wins."""
    policy = card.policy.items()
    return [(card[place], rule.decision) for place, rule in policy if rule.decision is not None]
