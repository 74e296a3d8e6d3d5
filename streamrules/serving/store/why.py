"""A stored decision in plain words, for an auditor."""

import sqlite3
from typing import Any, NamedTuple

from streamrules.data.values import figure, spell
from streamrules.errors import InputError
from streamrules.rules import RuleSet, ScaledPoints
from streamrules.rules.card import labels, notes
from streamrules.serving.store import decisions, schema, versions
from streamrules.serving.store.schema import Terms


class Account(NamedTuple):
    """Sentences, then a table of (feature, the row's value, its line, points), then sentences."""

    opening: list[str]
    lines: list[tuple[str, str, str, str]]
    closing: list[str]

    def __str__(self) -> str:
        rows = [("Feature", "Value", "Line", "Points"), *self.lines] if self.lines else []
        widths = [min(max(map(len, own)), 48) for own in zip(*rows, strict=True)]
        table = [
            "  ".join([*map(str.ljust, row[:3], widths), row[3].rjust(widths[3])]) for row in rows
        ]
        return "\n\n".join("\n".join(own) for own in (self.opening, table, self.closing) if own)


def accounts(sql: sqlite3.Connection, terms: Terms, key: str) -> list[Account]:
    if not (found := decisions.look_up(sql, terms, key)):
        raise InputError(
            f"no decision has the id {key!r}; it may be of --past, or older than a --keep"
        )
    return [_account(sql, terms, own) for own in found]


def _account(sql: sqlite3.Connection, terms: Terms, own: dict[str, Any]) -> Account:
    version = versions.named(sql, own["version"])
    is_card = version is not None and not version.learns
    card = versions.card_of(sql, version) if version and is_card else RuleSet(recipe=terms.recipe)
    opening = [
        f"Decision {labels.visible(own['id'])}, for a row of {_brief(own['time'])}, "
        f"was made on {_brief(own['made'])} by version {own['version']}.",
        *_approval(sql, own),
        _answer(own, card, terms),
    ]
    lines = [_line(line, own["x"], card) for line in own["lines"]]
    lines += [("Total", "", "", _points(own["score"], sign=""))] if lines else []
    closing = [] if lines else list(own["rules"])
    if is_card and isinstance(card.combination, ScaledPoints):
        usual = "average row" if card.page else "best values"
        lost = [
            f"{labels.title(card, n)} ({figure(p)})" for n, p in card.reasons(_asked(own, terms), 3)
        ]
        closing += [f"Against the {usual}, it lost most points on {'; '.join(lost)}."] * bool(lost)
    sent = (
        f"{labels.visible(n)} = {_value(v)}" for n, v in own["x"].items() if n not in own["derived"]
    )
    closing += [f"The row was sent with {', '.join(sent) or 'no cells'}."]
    closing += [f"It was answered with a warning: {text}." for text in own["warnings"]]
    return Account(opening, lines, closing + _outcome(own, card))


def _asked(own: dict[str, Any], terms: Terms) -> dict[str, Any]:
    return {name: v for name, v in own["x"].items() if name != terms.recipe.time or v is not None}


def _approval(sql: sqlite3.Connection, own: dict[str, Any]) -> list[str]:
    condition = "version = ? AND action = 'approval' AND time <= ? ORDER BY number DESC LIMIT 1"
    return [
        f"That version was approved by {labels.visible(each['who'])} on {_brief(each['time'])}: "
        f'"{labels.visible(each["note"])}"'
        for each in schema.audit_trail(sql, condition, own["version"], own["made"])
    ]


def _answer(own: dict[str, Any], card: RuleSet, terms: Terms) -> str:
    if own["prediction"] is None:
        return "There was no answer, as the model had learned nothing yet."
    if terms.numeric:
        return f"The prediction was {figure(own['prediction'])}."
    shares = own["probabilities"]
    name = next((n for n in shares if n.casefold() == spell(terms.positive).casefold()), None)
    name = max(shares, key=shares.get) if name is None else name
    score = (
        f", with a score of {_points(own['score'], '')}" if isinstance(own["score"], int) else ""
    )
    return (
        f"The answer was {labels.visible(own['prediction'])}{score}. "
        f"The chance of {notes.outcome(card, name)} was {shares[name]:.1%}."
    )


def _line(line: dict[str, Any], x: dict[str, Any], card: RuleSet) -> tuple[str, str, str, str]:
    if (feature := line["feature"]) is None:
        return "Base", "", "", _points(line["points"])
    names = feature if isinstance(feature, list) else [feature]
    values = (
        f"{x[name]:.0%}"
        if labels.is_share(card, name) and x.get(name) is not None
        else _value(x.get(name))
        for name in names
    )
    title = " and ".join(labels.title(card, name) for name in names)
    return title, ", ".join(values), line["text"], _points(line["points"])


def _outcome(own: dict[str, Any], card: RuleSet) -> list[str]:
    found = []
    if own["outcome"] is not None:
        outcome = notes.outcome(card, own["outcome"])
        found += [f"The outcome was {outcome}, as of {_brief(own['outcome_time'])}."]
    if "assumed" in own:
        assumed = notes.outcome(card, own["assumed"])
        found += [f"No outcome had come by {_brief(own['due'])}, so it counts as {assumed}."]
    for each in own["corrections"]:
        by = f"by {labels.visible(each['who'])} on {_brief(each['time'])}"
        found += [f"The outcome was corrected {each['note']} {by}."]
    return found or ["No outcome has come yet."]


def _points(points: Any, sign: str = "+") -> str:
    if isinstance(points, dict):
        return ", ".join(f"{name} {_points(own, sign)}" for name, own in points.items())
    return format(points, sign + ("d" if isinstance(points, int) else ".6g"))


def _value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}" if abs(value) > 1000 else f"{value:.6g}"
    return "missing" if value is None else labels.visible(value)


def _brief(time: str) -> str:
    return time.replace("+00:00", " UTC")
