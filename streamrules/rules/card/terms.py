"""Joined into `lines`."""

from streamrules.rules.card.lines import CardScorer, Itemised
from streamrules.rules.ruleset import RuleSet
from streamrules.rules.scoring import Columns


class Terms:
    def __init__(self, card: RuleSet) -> None:
        self._scorer = CardScorer(card, printed=False)

    def of_table(self, columns: Columns) -> Itemised:
        return self._scorer.score_block(columns)
