"""What a card's decisions cost, and whether they go to the right rows."""

from collections.abc import Sequence

import numpy as np

from streamrules.data.meaning import position_of, same_value
from streamrules.data.values import Label, format_measure
from streamrules.jit.arrays import Floats, Ints
from streamrules.measures.findings import Finding, Rates
from streamrules.measures.outcomes import Window
from streamrules.measures.scored import Estimate
from streamrules.rules import RuleSet, decisions
from streamrules.rules.card import phrases
from streamrules.rules.card.lines import CardScorer
from streamrules.rules.scoring import Columns

_LEAST_FLAGGED = 50


def costs_by_row(
    card: RuleSet, classes: Sequence[Label], truths: Ints, decided: Ints, weights: Floats | None
) -> tuple[Floats, Floats]:
    """Return what each row's decision costs, and what the best decision for all rows would.

    `truths` are places in `classes`, and `decided` are places in `answers_of` the card.
    """
    assert card.costs is not None
    prices = np.array([card.costs.line(label) for label in classes], float)
    best_for_all = (np.bincount(truths, weights, len(prices)) @ prices).argmin()
    places = [position_of(name, card.costs.decisions) for name in decisions.answers_of(card)]
    by_answer = np.array([[0.0 if n is None else line[n] for n in places] for line in prices])
    return by_answer[truths, decided], prices[truths, best_for_all]


def savings(card: RuleSet, window: Window, cells: Columns) -> Floats | None:
    """Return what each row's decision saves over the best one for all rows, if it has a price."""
    if not card.costs or window.positive is None or len(card.classes) != 2:
        return None
    classes = sorted(card.classes, key=lambda label: same_value(label, window.positive))
    paid, fixed = costs_by_row(card, classes, window.outcomes.astype(int), cells.answers()[0], None)
    return fixed - paid


def loss_finding(saving: Estimate | None) -> Finding | None:
    """Say if the decisions lose money against a policy that knows no feature."""
    if saving is None or not saving.value < 0:
        return None
    text = f"its decisions lose {format_measure(-saving.value)} against treating all rows alike"
    return Finding("loss", None, f"{text}; move the cut-off, or check the costs")


def misdirected(card: RuleSet, window: Window, cells: Columns) -> Finding | None:
    """Name the rule through which the decision for the riskiest rows goes to the safer ones."""
    if not card.cutoffs or window.positive is None:
        return None
    name, totals = card.blueprint.decision_names[0], cells.totals()[:, 0]
    flagged = np.array(decisions.answers_of(card), object)[cells.answers()[0]] == name
    rules = [card[place] for place, rule in card.policy.items() if rule.decision == name]
    is_risk = window.forecasts[totals.argmin()] > window.forecasts[totals.argmax()]
    if not (rules and is_risk and _LEAST_FLAGGED <= flagged.sum() < len(flagged)):
        return None
    rates = Rates(window.outcomes[flagged].mean(), window.outcomes.mean())
    if rates[0] > rates[1]:
        return None
    widest = max(rules, key=lambda rule: cells.covered(rule).sum())
    of_flagged, of_all = rates.written(0)
    outcome = phrases.outcome(card, window.positive)
    seen = f"{of_flagged} have {outcome}, against {of_all} of all rows"
    text = f"of the rows whose decision is {phrases.category(name)}, {seen}"
    cause = f"check the policy rule {CardScorer(card).words_of(widest)!r}"
    return Finding("loss", None, f"{text}, so random rows would do better; {cause}")
