"""Rule sets as text. Thresholds are exact; probabilities and points are rounded."""

from streamrules.rules.combinations import Card, MostConfident, Nearest, OrderedPoints, Vote
from streamrules.rules.explanation import Reason
from streamrules.rules.outcomes import NaiveBayes, Points
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Rule
from streamrules.rules.values import display_order, spell


def render(rules: Predictor, limit: int | None) -> str:
    if not rules.classes:
        return "No rules: nothing has been learned yet."
    shown = rules.rules[:limit]
    omitted = [f"... and {len(rules) - len(shown):,} more"] if len(shown) < len(rules) else []
    if isinstance(rules.combination, Card):
        lines = [*_card(rules, shown), *omitted]
    else:
        lines = [*(_line(rules, rule) for rule in shown), *omitted]
        if not isinstance(rules.combination, Nearest):
            lines.append(_line(rules, rules.fallback))
    return "\n".join([*lines, *how_to_read(rules)])


def how_to_read(rules: Predictor) -> list[str]:
    """Say whatever a reader needs, beyond the rules, to reach the model's answer."""
    notes = []
    match rules.combination:
        case Vote():
            notes.append("Where several rules apply, their probabilities are averaged.")
        case MostConfident():
            notes.append("Where several rules apply, the most confident one decides.")
        case Nearest():
            notes.append("Where no rule applies, the nearest one decides.")
        case OrderedPoints(order, cutoffs):
            grades = [spell(rules.classes[position]) for position in order]
            steps = [f", {g} above {c:+.2f}" for g, c in zip(grades[1:], cutoffs, strict=True)]
            notes.append(f"Add up the lines that apply. The class is {grades[0]}{''.join(steps)}.")
        case Card() if len(rules.score_names) == 1 and len(rules.classes) == 2:
            name = spell(rules.score_names[0])
            notes.append(f"Add up the lines that apply. A total above 0 means {name}:")
            notes.append(f"P({name}) = 1 / (1 + exp(-total)).")
        case Card():
            notes.append("Add up the lines that apply, per class. The highest total wins:")
            notes.append("P(class) is proportional to exp(total).")
    if any(isinstance(rule.outcome, NaiveBayes) for rule in (*rules, rules.fallback)):
        notes.append("Within a rule, naive Bayes adjusts these probabilities to the row.")
    if rules.costs:
        decisions = ", ".join(map(spell, rules.costs.decisions))
        notes.append(f"But the decision is whichever of {decisions} has the least expected cost.")
    return notes


def _line(rules: Predictor, rule: Rule) -> str:
    assert not isinstance(rule.outcome, Points)
    line = str(Reason(rule, dict(zip(rules.classes, rule.outcome.probabilities, strict=True))))
    if rules.costs:
        line += f", so {spell(rules.verdict(rule))}"
    if rule.support is None or not rule.conditions:
        return line
    return f"{line}  [support {rule.support:.{1 if rule.support >= 0.01 else 2}%}]"


def _card(rules: Predictor, shown: tuple[Rule, ...]) -> list[str]:
    columns = display_order(rules.score_names)
    table = [["points for", *(spell(rules.score_names[column]) for column in columns)]]
    for rule in (rules.fallback, *shown):
        assert isinstance(rule.outcome, Points)
        table.append([str(rule), *(f"{rule.outcome.points[column]:+.2f}" for column in columns)])
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, points, widths[1:])])
        for name, *points in table
    ]
