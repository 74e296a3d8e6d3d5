"""Reading a stored decision: as JSON, and in plain words for an auditor."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from streamrules.data.values import FeatureName, Row, format_measure, format_value
from streamrules.errors import InputError
from streamrules.rules import RuleSet, ScaledPoints
from streamrules.rules.card import phrases
from streamrules.serving.database import Database
from streamrules.serving.store import schema, versions
from streamrules.serving.store.schema import StoreTerms

Decision = dict[str, Any]
"""A stored decision as JSON: its answer, its row, its times and its outcome."""
_WIDEST_COLUMN = 48


def features_in(cells: bytes, derived: bytes | None, terms: StoreTerms) -> dict[FeatureName, Any]:
    """Return a decision's cells with its derived features. One of those that is absent is a gap."""
    gaps = dict.fromkeys(terms.recipe.history_features)
    return {**gaps, **json.loads(derived or "{}"), **json.loads(cells)}


def look_up(database: Database, terms: StoreTerms, row_id: str) -> list[Decision]:
    """Return each decision with this id, oldest first."""
    query = """
        SELECT rows.time, made, x, derived, reply, label, label_time, received, due
        FROM rows JOIN decisions USING (number) WHERE id = ? ORDER BY number"""
    written, now = terms.recipe.scale.written, schema.fact(database, "state").get("now")
    stored, decisions = database.execute(query, [row_id]), []
    for time, made, cells, derived, answer, label, label_time, received, due in stored:
        sent = json.loads(cells)
        decision = {"time": written(time), "made": schema.real_time(made), **json.loads(answer)}
        decision["x"] = sent | features_in(cells, derived, terms)
        decision["outcome"] = json.loads(label or "null")
        decision["derived"] = [name for name in decision["x"] if name not in sent]
        if label is not None:
            decision["outcome_time"] = written(label_time)
            decision["outcome_came"] = schema.real_time(received)
        has_timed_out = terms.timing.assumes_label and due <= now
        if has_timed_out and (label is None or terms.timing.is_late(time, label_time)):
            decision["assumed"] = terms.recipe.otherwise
        decision["due"] = None if due is None else written(due)
        decisions.append(decision)
    ends = [decision["made"] for decision in decisions[1:]] + ["9"]  # This sorts after any date.
    for decision, end in zip(decisions, ends, strict=False):
        meanwhile = "id = ? AND time BETWEEN ? AND ?", row_id, decision["made"], end
        decision["corrections"] = schema.audit_trail(database, *meanwhile)
    return decisions


class Account(NamedTuple):
    """Sentences, then a table of (feature, the row's value, its line, points), then sentences."""

    opening: list[str]
    lines: list[tuple[str, str, str, str]]
    closing: list[str]

    def __str__(self) -> str:
        rows = [("Feature", "Value", "Line", "Points"), *self.lines] if self.lines else []
        widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
        table = [
            "  ".join([*map(str.ljust, row[:3], widths), row[3].rjust(widths[3])]) for row in rows
        ]
        return "\n\n".join("\n".join(part) for part in (self.opening, table, self.closing) if part)


def accounts(database: Database, terms: StoreTerms, row_id: str) -> list[Account]:
    """Return an account of each decision with this id, oldest first."""
    if not (stored := look_up(database, terms, row_id)):
        hint = "it may be of --past, or older than a --keep"
        raise InputError(f"no decision has the id {row_id!r}; {hint}")
    return [_account(database, terms, decision) for decision in stored]


def _account(database: Database, terms: StoreTerms, decision: Decision) -> Account:
    version, x = versions.named(database, decision["version"]), decision["x"]
    card = RuleSet(recipe=terms.recipe)  # A model's rules of that moment are not kept.
    if version and not version.learns:
        card = versions.card_of(database, version)
    opening = [
        f"Decision {phrases.visible(decision['id'])}, for a row of {_brief(decision['time'])}, "
        f"was made on {_brief(decision['made'])} by version {decision['version']}.",
    ]
    # Times are whole seconds, so of several choices in that of the decision, the first is taken.
    choices = "action IN ('start', 'approval')"
    in_force = f"(SELECT coalesce(max(number), 0) FROM audit WHERE {choices} AND time < ?2)"
    condition = f"version = ?1 AND {choices} AND number >= {in_force} AND time <= ?2 LIMIT 1"
    entries = schema.audit_trail(database, condition, decision["version"], decision["made"])
    for approval in (entry for entry in entries if entry["action"] == "approval"):
        note = phrases.visible(approval["note"])
        opening.append(f'That version was approved {_signature(approval)}: "{note}"')
    opening.append(_answer(decision, card, terms))
    lines = [_line(line, x, card) for line in decision["lines"]]
    closing = [] if lines else list(decision["rules"])
    if lines:
        lines.append(("Total", "", "", _points(decision["score"], sign="")))
    if isinstance(card.combination, ScaledPoints):
        asked = {name: x[name] for name in x if name != terms.recipe.time or x[name] is not None}
        if reasons := [reason for reason in card.reasons(asked, 3) if reason[1]]:
            usual = "average row" if card.page else "best values"
            losses = (
                f"{phrases.title(card, name)} ({format_measure(lost)})" for name, lost in reasons
            )
            closing.append(f"Against the {usual}, it lost most points on {'; '.join(losses)}.")
    sent = [name for name in x if name not in decision["derived"]]
    cells = ", ".join(f"{phrases.visible(name)} = {_value(x[name])}" for name in sent)
    closing.append(f"The row was sent with {cells or 'no cells'}.")
    closing += [f"It was answered with a warning: {text}." for text in decision["warnings"]]
    closing += list(_outcome(decision, card)) or ["No outcome has come yet."]
    return Account(opening, lines, closing)


def _answer(decision: Decision, card: RuleSet, terms: StoreTerms) -> str:
    prediction, score = decision["prediction"], decision["score"]
    if prediction is None:
        return "There was no answer, as the model had learned nothing yet."
    if terms.numeric:
        return f"The prediction was {format_measure(prediction)}."
    chances, positive = decision["probabilities"], format_value(terms.positive).casefold()
    likeliest = max(chances, key=chances.get)
    label = next((label for label in chances if label.casefold() == positive), likeliest)
    with_score = f", with a score of {score}" if isinstance(score, int) else ""
    answer = f"The answer was {phrases.visible(prediction)}{with_score}."
    chance = f"The chance of {phrases.outcome(card, label)} was {chances[label]:.1%}."
    return " ".join([answer, chance, *phrases.decision_sentences(card)])


def _line(line: dict[str, Any], x: Row, card: RuleSet) -> tuple[str, str, str, str]:
    if (feature := line["feature"]) is None:
        return "Base", "", "", _points(line["points"])
    names = feature if isinstance(feature, list) else [feature]
    values = (_looked_up(x.get(name), name, card) for name in names)
    title = " and ".join(phrases.title(card, name) for name in names)
    if line["text"] in [phrases.policy_words(card, rule) for rule in card.blueprint.rules]:
        title = "Policy"
    return title, ", ".join(values), line["text"], _points(line["points"])


def _outcome(decision: Decision, card: RuleSet) -> Iterator[str]:
    if decision["outcome"] is not None:
        outcome = phrases.outcome(card, decision["outcome"])
        yield f"The outcome was {outcome}, as of {_brief(decision['outcome_time'])}."
    if "assumed" in decision:
        assumed = phrases.outcome(card, decision["assumed"])
        yield f"No outcome had come by {_brief(decision['due'])}, so it counts as {assumed}."
    for correction in decision["corrections"]:
        yield f"The outcome was corrected {correction['note']} {_signature(correction)}."


def _signature(audited: dict[str, str]) -> str:
    return f"by {phrases.visible(audited['who'])} on {_brief(audited['time'])}"


def _points(points: float | dict[str, float], sign: str = "+") -> str:
    if isinstance(points, dict):
        return ", ".join(f"{label} {_points(points[label], sign)}" for label in points)
    return format(points, sign + ("d" if isinstance(points, int) else ".6g"))


def _looked_up(cell: object, feature: FeatureName, card: RuleSet) -> str:
    """Write a value as the card's lines do, with enough digits to lie in the same one."""
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return _value(cell)
    if (names := phrases.calendar_words(card, feature)) and cell in range(len(names)):
        return names[int(cell)]
    write = phrases.writer(card, feature)
    digits = 2 if phrases.is_share(card, feature) else 10 if abs(cell) > 1000 else 6
    tests = [test for rule in card for test in rule.conditions if test.feature == feature]
    for rounded in (float(f"{cell:.{count}g}") for count in range(digits, 18)):
        if all(test.holds({feature: rounded}) == test.holds({feature: cell}) for test in tests):
            break
    return write(rounded) if cell % 1 or write is not phrases.number else _value(cell)


def _value(cell: object) -> str:
    if cell is None:
        return "missing"
    if isinstance(cell, float):
        return f"{cell:.10g}" if abs(cell) > 1000 else f"{cell:.6g}"
    return phrases.visible(cell)


def _brief(time: str) -> str:
    return time.replace("+00:00", " UTC")
