"""Rule sets as text. Thresholds are exact; probabilities and points are rounded."""

from collections.abc import Sequence

from streamrules.data.values import spell
from streamrules.rules.card import phrases
from streamrules.rules.card import phrases as card_notes
from streamrules.rules.card.printing import Line, Wording
from streamrules.rules.combinations import (
    Card,
    MostConfident,
    Nearest,
    Vote,
)
from streamrules.rules.explanation import Reason
from streamrules.rules.merging import merged
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import NaiveBayes, Points, Rule

_WIDEST = 64
"""A longer line pushes its own points to the right, and not those of all the others."""
_NOTES = {
    Vote: "Where several rules apply, their probabilities are averaged.",
    MostConfident: "Where several rules apply, the most confident one decides.",
    Nearest: "Where no rule applies, the nearest one decides.",
}


def render(rules: Predictor, limit: int | None) -> str:
    if not rules.has_learned:
        return "No rules: nothing has been learned yet."
    if isinstance(rules.combination, Card):
        about = [card_notes.purpose(rules), card_notes.origin(rules)] * rules.page
        return "\n".join([*_card(rules, limit), "", *filter(None, about), *how_to_read(rules)])
    shown, omitted, notes = chosen(rules, limit)
    lines = [_line(rules, rule) for rule in shown] + [f"... and {omitted:,} more"] * bool(omitted)
    if not isinstance(rules.combination, Nearest):
        lines.append(_line(rules, rules.fallback))
    return "\n".join([*lines, *notes, *how_to_read(rules)])


def chosen(rules: Predictor, limit: int | None) -> tuple[Sequence[Rule], int, list[str]]:
    """Return the rules to show, how many are left out, and a note if they have been merged."""
    few = merged(rules)
    ranked: Sequence[Rule] = few.rules
    if isinstance(rules.combination, Vote | MostConfident):  # Then their order means nothing.
        ranked = sorted(ranked, key=lambda rule: -(rule.support or 0))
    note = (
        f"These {len(few):,} rules predict as the model's {len(rules):,} do, and average their "
        "probabilities. Where they overlap, they agree."
    )
    return ranked[:limit], len(few) - len(ranked[:limit]), [note] * (few is not rules)


def how_to_read(rules: Predictor) -> list[str]:
    """Say whatever a reader needs, beyond the rules, to reach the model's answer."""
    notes = [_NOTES[type(rules.combination)]] if type(rules.combination) in _NOTES else []
    if isinstance(rules.combination, Card):
        adding = "Add up the base and each line that applies. What no line covers gets 0."
        notes = [adding, card_notes.meaning_of_total(rules)]
    if any(isinstance(rule.outcome, NaiveBayes) for rule in (*rules, rules.fallback)):
        notes.append("Within a rule, naive Bayes adjusts these probabilities to the row.")
    if rules.costs:
        notes += card_notes.of_costs(rules, rules.costs)
    return notes


def _line(rules: Predictor, rule: Rule) -> str:
    assert not isinstance(rule.outcome, Points)
    line = str(Reason(rule, dict(zip(rules.classes, rule.outcome.probabilities, strict=True))))
    if rules.costs:
        line += f", so {spell(rules.verdict(rule))}"
    if rule.support is None or not rule.conditions:
        return line
    return f"{line}  [support {rule.support:.{1 if rule.support >= 0.01 else 2}%}]"


def _card(card: Predictor, limit: int | None) -> list[str]:
    """With a limit, show so many features and so many other lines."""
    wording = Wording(card)
    tables, others = wording.layout.tables, wording.others
    rows = [
        [wording.heading, *wording.scores, "rows" * bool(card.population)],
        _cells(wording.base),
    ]
    for table in tables[:limit]:
        rows += [
            [],
            [phrases.title(card, table.feature)],
            *(_cells(line, 1) for line in wording.lines(table)),
        ]
    if others:
        rows += [[], ["in combination"], *(_cells(line, 1) for line in others[:limit])]
    widths = [max(map(len, cells)) for cells in zip(*(r for r in rows if len(r) > 1), strict=True)]
    widths[0] = max(len(r[0]) for r in rows if len(r) > 1 and len(r[0]) <= _WIDEST)
    lines = [
        "  ".join(
            [*(words.ljust(widths[0]) for words in row[:1]), *map(str.rjust, row[1:], widths[1:])]
        )
        for row in rows
    ]
    omitted = len(tables) + len(others) - len(tables[:limit]) - len(others[:limit])
    return [line.rstrip() for line in lines] + [f"... and {omitted:,} more"] * bool(omitted)


def _cells(line: Line, depth: int = 0) -> list[str]:
    return ["  " * (depth + line.continues) + line.words, *line.points, line.share]
