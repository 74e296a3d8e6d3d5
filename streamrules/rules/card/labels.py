"""Joined into `card.phrases`."""

from streamrules.rules import Condition, RuleSet
from streamrules.rules.card.phrases import category as category
from streamrules.rules.card.phrases import condition_words
from streamrules.rules.card.phrases import is_share as is_share
from streamrules.rules.card.phrases import number as number
from streamrules.rules.card.phrases import title as title
from streamrules.rules.card.phrases import visible as visible


def of_conditions(tests: tuple[Condition, ...], card: RuleSet) -> str:
    return condition_words(card, tests)
