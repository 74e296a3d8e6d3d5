"""Rule sets as text, DataFrames and JSON. In text, thresholds are exact and points rounded."""

from __future__ import annotations

import dataclasses
import itertools
import json
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from streamrules.data.values import display_order, format_value
from streamrules.rules import combinations, decisions
from streamrules.rules.card import phrases
from streamrules.rules.card.layout import lay_out
from streamrules.rules.card.lines import Line, PrintedCard
from streamrules.rules.combinations import Combination, MostConfident, Nearest, Reason, Vote
from streamrules.rules.rule import (
    Frequencies,
    Gaussian,
    NaiveBayes,
    Operator,
    Outcome,
    Points,
    Rule,
)

if TYPE_CHECKING:
    import pandas as pd

    from streamrules.rules.ruleset import RuleSet

_WIDEST = 64
"""A longer line pushes its own points to the right, and not those of all the others."""
_NOTES: dict[type[Combination], str] = {
    Vote: "Where several rules apply, their probabilities are averaged.",
    MostConfident: "Where several rules apply, the most confident one decides.",
    Nearest: "Where no rule applies, the nearest one decides.",
}
FORMAT = "streamrules rules"
VERSION = 3
_OPTIONAL = {
    **dict.fromkeys(["page", "rates", "missing_rate", "rate"], 2),
    **dict.fromkeys(["data", "period", "noise", "floor"], 2),
    **dict.fromkeys(["fillers", "cuts", "exact", "spellings", "fractions"], 3),
    **dict.fromkeys(["date_order", "zone", "design_text", "counts_as"], 3),
    **dict.fromkeys(["key", "windows", "event_tables"], 3),
    "cutoffs": 1,  # A card has them only with a design, and ordered points have always had them.
}
"""Fields that are written only if set, with the version that has them. A recipe needs version 2."""


def render(rules: RuleSet, limit: int | None) -> str:
    """Write the rules, or the leading `limit` of them, and then how to read them."""
    if not rules.has_learned:
        return "No rules: nothing has been learned yet."
    if rules.score_names:
        about = [phrases.purpose(rules), phrases.origin(rules)] if rules.page else []
        lines = [*_card_lines(rules, limit), "", *filter(None, about)]
    else:
        shown, n_omitted, notes = leading_rules(rules, limit)
        lines = [*(_rule_line(rules, rule) for rule in shown), *_and_more(n_omitted)]
        if not isinstance(rules.combination, Nearest):
            lines.append(_rule_line(rules, rules.fallback))
        lines += notes
    return "\n".join([*lines, *how_to_read(rules)])


def leading_rules(rules: RuleSet, limit: int | None) -> tuple[Sequence[Rule], int, list[str]]:
    """Return the rules to show, how many are left out, and a note if they have been merged."""
    merged = rules.merged()
    ranked: Sequence[Rule] = merged.rules
    if isinstance(rules.combination, Vote | MostConfident):  # Then their order means nothing.
        ranked = sorted(ranked, key=lambda rule: -(rule.support or 0))
    note = (
        f"These {len(merged):,} rules predict as the model's {len(rules):,} do, and average their "
        "probabilities. The first that applies decides."
    )
    return ranked[:limit], len(merged) - len(ranked[:limit]), [] if merged is rules else [note]


def how_to_read(rules: RuleSet) -> list[str]:
    """Say whatever a reader needs, beyond the rules, to reach the model's answer."""
    notes = [_NOTES[type(rules.combination)]] if type(rules.combination) in _NOTES else []
    if rules.score_names:
        notes.append("Add up the base and each line that applies. What no line covers gets 0.")
        notes += [*phrases.about_inputs(rules), phrases.meaning_of_total(rules)]
        notes += phrases.decision_sentences(rules)
    if any(isinstance(rule.outcome, NaiveBayes) for rule in (*rules, rules.fallback)):
        notes.append("Within a rule, naive Bayes adjusts these probabilities to the row.")
    if rules.fillers:
        notes.append(f"A missing value counts as: {', '.join(map(str, rules.fillers))}.")
    if rules.costs:
        notes += phrases.cost_sentences(rules, rules.costs)
    return notes


def _and_more(n_omitted: int) -> list[str]:
    return [f"... and {n_omitted:,} more"] if n_omitted else []


def _rule_line(rules: RuleSet, rule: Rule) -> str:
    assert not isinstance(rule.outcome, Points)
    line = str(Reason(rule, dict(zip(rules.classes, rule.outcome.probabilities, strict=True))))
    if rules.costs:
        line += f", so {format_value(rules.verdict(rule))}"
    if rule.support is None or not rule.conditions:
        return line
    return f"{line}  [support {rule.support:.{1 if rule.support >= 0.01 else 2}%}]"


def _card_lines(card: RuleSet, limit: int | None) -> list[str]:
    """Write a card in columns. With a limit, show so many features and so many other lines."""
    printed = PrintedCard(card)
    sections, others = printed.sections[:limit], printed.others[:limit]
    header = [printed.heading, *printed.scores, "rows" if card.population else ""]
    rows = [header, _cells(printed.base, depth=0)]
    for title, _, lines in sections:
        rows += [[""], [title], *map(_cells, lines)]
    if others:
        rows += [[""], ["in combination"], *map(_cells, others)]
    if printed.policy:
        rows += [[""], ["policy"], *map(_cells, printed.policy)]
    n_omitted = len(printed.sections) - len(sections) + len(printed.others) - len(others)
    return [*aligned(rows), *_and_more(n_omitted)]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Write rows of words and then figures in columns. A row of words alone is a heading."""
    first, *rest = zip(*(row for row in rows if len(row) > 1), strict=True)
    words_width = max(len(words) for words in first if len(words) <= _WIDEST)
    widths = [max(map(len, column)) for column in rest]
    return [
        "  ".join([words.ljust(words_width), *map(str.rjust, figures, widths)]).rstrip()
        for words, *figures in rows
    ]


def _cells(line: Line, depth: int = 1) -> list[str]:
    return ["  " * (depth + line.continues) + line.words, *line.points, line.share]


def frame(rules: RuleSet, shown: Sequence[Rule]) -> pd.DataFrame:
    """Return a row for each rule shown, with its points, or its prediction and probabilities."""
    import pandas as pd

    if names := rules.score_names:
        order = display_order(names)
        figures = [f"points({names[i]})" for i in order]
    else:
        order = display_order(rules.classes)
        figures = ["prediction", *(f"P({rules.classes[i]})" for i in order)]
    records = [[str(rule), rule.support, *_figures(rules, rule, order)] for rule in shown]
    return pd.DataFrame(records, columns=["rule", "support", *figures]).astype({"support": float})


def _figures(rules: RuleSet, rule: Rule, order: list[int]) -> list[Any]:
    if isinstance(rule.outcome, Points):
        return [rule.points[i] for i in order]
    return [rules.verdict(rule), *(rule.outcome.probabilities[i] for i in order)]


def whole_frame(rules: RuleSet, shown: Sequence[Rule]) -> pd.DataFrame:
    """Return `frame` with the lines that a user of it needs too: the fallback, and any cut-offs."""
    combination = rules.combination
    if not rules.has_learned or isinstance(combination, Nearest):
        return frame(rules, shown)
    if not rules.score_names:
        return frame(rules, [*shown, rules.fallback])
    table = frame(rules, [rules.fallback, *shown])
    if isinstance(combination, combinations.OrderedPoints):
        for position, cutoff in zip(combination.order[1:], combination.cutoffs, strict=True):
            record: list[Any] = [f"cut-off: {rules.classes[position]} above", math.nan, cutoff]
            table.loc[len(table)] = record
    for rule, decision in decisions.overruling(rules):
        record = [f"decision: {decision} {rule}", rule.support, math.nan]
        table.loc[len(table)] = record
    for band, cutoff in zip(rules.blueprint.decisions, (*rules.cutoffs, math.nan), strict=False):
        words = "above that" if math.isnan(cutoff) else "up to"
        record = [f"decision: {band.name} {words}", math.nan, cutoff]
        table.loc[len(table)] = record
    return table


def by_feature(card: RuleSet) -> pd.DataFrame:
    """Return a row for each range of each feature, and for each score."""
    import pandas as pd

    layout, names = lay_out(card), card.score_names
    records = []
    for table in layout.tables:
        for part, score in itertools.product(table.ranges, display_order(names)):
            words = phrases.range_words(card, table, part)
            figures = part.points[score], part.rate[score], part.low, part.high
            share = part.share if table.spread else math.nan
            records.append([table.feature, words, *figures, share, names[score]])
    columns = ["feature", "range", "points", "slope", "low", "high", "share", "class"]
    ranges = pd.DataFrame(records, columns=columns)
    ranges.attrs["base"] = layout.base.tolist() if len(names) > 1 else float(layout.base[0])
    return ranges if len(names) > 1 else ranges.drop(columns="class")


def to_json(rules: RuleSet) -> str:
    """Write JSON with a line for each rule, so that a change to one is a change of one line.

    Stores name a version by the hash of these bytes, so the same rules must always give the same.
    """
    fields = _fields(rules)
    recipe = fields.pop("recipe").to_dict()
    parts = [_fields(fields[name]) for name in ("population", "combination") if fields[name]]
    parts += map(_fields, getattr(rules.combination, "axes", ()))
    parts += map(_fields, rules.population.spreads if rules.population else ())
    record, names = fields.pop("record_text"), set(fields).union(recipe, *parts)
    version = max(2 if recipe else 1, *(_OPTIONAL.get(name, 1) for name in names))
    if any(test.operator is Operator.NONE_OF for rule in rules for test in rule.conditions):
        version = 3
    fields.pop("design_text", None)
    leading = {"record": json.loads(record or "{}"), "recipe": recipe, "design": rules.design}
    content = {"format": FORMAT, "version": version} | {k: v for k, v in leading.items() if v}
    return _spread_out(json.loads(json.dumps(content | fields, default=_fields)))


def _spread_out(content: dict[str, Any], margin: str = "") -> str:
    """Write JSON with a line for each key, rule and spread."""
    lines, inner = [], margin + "  "
    for key, value in content.items():
        text = json.dumps(value, ensure_ascii=False)
        if key in ("recipe", "design", "population") and value:
            text = _spread_out(value, inner)
        elif key in ("rules", "spreads") and value:
            items = [f"{inner}  {json.dumps(item, ensure_ascii=False)}" for item in value]
            text = "[\n" + ",\n".join(items) + f"\n{inner}]"
        lines.append(f'{inner}"{key}": {text}')
    return "{\n" + ",\n".join(lines) + f"\n{margin}}}"


def _fields(part: Any) -> dict[str, Any]:
    """Return what a file holds of one of the dataclasses that a rule set is made of."""
    fields = {
        field.name: getattr(part, field.name)
        for field in dataclasses.fields(part)
        if field.name not in _OPTIONAL or getattr(part, field.name) != field.default
    }
    if isinstance(part, Rule):
        return {"text": str(part), **fields}
    if isinstance(part, Combination | Outcome | Gaussian | Frequencies):
        return {"type": type(part).__name__, **fields}
    return fields
