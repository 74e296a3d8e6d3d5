"""The sentences around a card: what it predicts, from which rows, and how its total is read."""

import itertools
import math

import numpy as np

from streamrules.data.values import Label, spell
from streamrules.rules.card.labels import category, visible
from streamrules.rules.card.scaling import log_odds
from streamrules.rules.combinations import OrderedPoints, ScaledPoints, Total
from streamrules.rules.costs import Costs
from streamrules.rules.predictor import Predictor, check_card


def outcome(card: Predictor, label: Label) -> str:
    """Name a class so that it can be read alone: `late = 1`, and not `1`."""
    target = card.recipe.target
    return visible(label) if target is None else f"{visible(target)} = {category(label)}"


def purpose(card: Predictor) -> str:
    """Say what is predicted."""
    target = "the target" if card.recipe.target is None else visible(card.recipe.target)
    if not isinstance(scale := card.combination, ScaledPoints):
        return f"It predicts {target}."
    bad = outcome(card, card.classes[1 - scale.favoured])
    within = f" within {card.recipe.delay}" if card.recipe.otherwise is not None else ""
    within += " rows" * bool(within and isinstance(card.recipe.wait, int))
    return f"It predicts the chance of {bad}{within}. More points mean a lower chance."


def origin(card: Predictor) -> str:
    """Say which rows it was learned from."""
    if (population := card.population) is None:
        return ""
    data = f" of {visible(population.data)}" if population.data else ""
    return f"It was learned from {population.rows:,} rows{data}{during(population.period)}."


def during(period: tuple[str, ...]) -> str:
    days = [time.partition(" ")[0] for time in period]
    first, last = (days if len(set(days)) > 1 else period) or ("", "")
    return f", from {first} to {last}" if period else ""


def meaning_of_total(card: Predictor) -> str:
    if not (noise := check_card(card, "a total").noise):
        return _from_total(card)
    mixed = f"{1 - noise:.4g} times that, plus {noise / len(card.classes):.4g}"
    cause = f"Since {100 * noise:.4g}% of labels look random"
    return f"{_from_total(card)} {cause}, each chance is then {mixed}."


def _from_total(card: Predictor) -> str:
    match card.combination:
        case Total(floor=None):
            return "The total is the prediction."
        case Total(floor=floor):
            return f"The total is the prediction, but a total below {floor:g} counts as {floor:g}."
        case OrderedPoints(order, cutoffs):
            grades = [spell(card.classes[position]) for position in order]
            steps = [f", {g} above {c:+.2f}" for g, c in zip(grades[1:], cutoffs, strict=True)]
            return f"The class is {grades[0]}{''.join(steps)}."
        case ScaledPoints(favoured, score, odds, double) as scale:
            good, bad = (outcome(card, card.classes[own]) for own in (favoured, 1 - favoured))
            start = f"At {score:g} the odds are {odds:g} to 1 against {bad}"
            even = f" Above {scale.even:.1f} the class is {spell(card.classes[favoured])}."
            if card.recipe.target is not None:
                even = f" Above {scale.even:.1f}, {good} is the likelier."
            return f"{start}, and {double:g} more doubles them.{'' if card.costs else even}"
    if len(card.score_names) == 1 and len(card.classes) == 2:
        name = spell(card.score_names[0])
        return f"A total above 0 means {name}: P({name}) = 1 / (1 + exp(-total))."
    return "The highest total wins: P(class) is proportional to exp(total)."


def of_costs(rules: Predictor, costs: Costs) -> list[str]:
    """State the costs, and for a card with one score of two classes, the cut-offs that follow."""
    amounts = [
        f"{cost:,g} for {spell(decision)} when it is {spell(truth)}"
        for truth, line in zip(costs.truths, costs.table, strict=True)
        for decision, cost in zip(costs.decisions, line, strict=True)
        if cost
    ]
    decisions = ", ".join(map(spell, costs.decisions))
    rule = f"But the decision is whichever of {decisions} has the least expected cost."
    if len(rules.classes) == 2 and len(rules.score_names) == 1:
        rule = f"But costs decide: {_by_total(rules, costs)}."
    return [rule, f"The costs are {'; '.join(amounts) or 'none'}."]


def _by_total(card: Predictor, costs: Costs) -> str:
    offset, (factor,) = log_odds(card, 1)
    first, second = (np.array(costs.line(label)) for label in card.classes)
    ties, even = set(), check_card(card, "a total").noise / 2
    for one, other in itertools.combinations(range(len(first)), 2):
        gain, loss = first[other] - first[one], second[one] - second[other]
        if gain * loss > 0 and even < (chance := gain / (gain + loss)) < 1 - even:
            ties.add((math.log((chance - even) / (1 - chance - even)) - offset) / factor)

    def decision(total: float) -> str:
        shares = card.combination.decide(np.array([[total]]), 2)[1][0]  # type: ignore[attr-defined]
        return spell(costs.decide(dict(zip(card.classes, shares.tolist(), strict=True))))

    ends = sorted(ties) or [0.0]
    inside = [ends[0] - 1, *(a / 2 + b / 2 for a, b in itertools.pairwise(ends)), ends[-1] + 1]
    found, digits = (
        list(map(decision, inside)),
        1 if isinstance(card.combination, ScaledPoints) else 2,
    )
    changes = [own for own in zip(ends, found, found[1:], strict=False) if own[1] != own[2]]
    steps = "".join(f"{below} up to {_cutoff(end, digits)}, " for end, below, _ in changes)
    return f"the decision is {steps}{'and above that ' if steps else 'always '}{found[-1]}"


def _cutoff(total: float, digits: int) -> str:
    """Round down, so that no whole score is put on the wrong side."""
    return f"{math.floor(total * 10**digits) / 10**digits:.{digits}f}"
