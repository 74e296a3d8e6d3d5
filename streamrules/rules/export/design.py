"""A card as a design in TOML, with all its cuts and groups written out, ready to edit."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from streamrules.errors import InputError
from streamrules.rules.card import layout, phrases
from streamrules.rules.card.layout import FeatureRange, FeatureRanges
from streamrules.rules.design import APART, REST

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

_ORDER = ("name", "keep", "direction", "cuts", "groups", "special", "missing", "when", "kind")
_OPENING = "# Give this file to `streamrules fit --design`. What you delete, the fit chooses again."


def to_toml(card: RuleSet) -> str:
    """Write a page's design. Beside a feature's lines, a comment has the points that they have."""
    card = layout.with_added_lines_as_policy(card)
    arranged, design = layout.lay_out(card), card.design
    if not card.page or arranged.others or any(rule.slope for rule in card):
        raise InputError("only a one-page card, as `fit` makes, can be written as a design")
    lines = [_OPENING, *_pairs({key: design[key] for key in ("outcome", "ban") if key in design})]
    lines += _pairs({"only": [table.feature for table in arranged.tables]})
    chosen, titles = design.get("features", {}), phrases.derived_titles(card)
    for table in arranged.tables:
        written, points = lines_of(table)
        feature = written | chosen.pop(str(table.feature), {})
        lines += ["", f"[features.{_key(table.feature)}]", *_pairs(feature)]
        if table.feature in titles and "name" not in feature:
            lines.append(f"# name = {_value(titles[table.feature])}")
        if "points" not in feature:
            lines.append(f"# points = {_value(points)}")
    for name, feature in chosen.items():
        lines += ["", f"[features.{_key(name)}]", *_pairs(feature)]
    for key in ("rules", "decisions", "accepted"):
        for part in design.get(key, ()):
            lines += ["", f"[[{key}]]", *_pairs(part)]
    return "\n".join(lines) + "\n"


def lines_of(table: FeatureRanges) -> tuple[dict[str, Any], list[float]]:
    """Return the keys of a design that fix a feature's lines, and the points of each."""
    parts = [part for part in table.ranges if part.is_interval]
    written: dict[str, Any] = {}
    if parts:
        written["cuts"] = [part.high for part in parts[:-1]]
        if special := [code for part in table.ranges for code in part.categories]:
            written["special"] = special
    else:
        written["groups"] = []
        for part in (part for part in table.ranges if part.categories and not part.is_rest):
            is_same = parts and parts[-1].points[0] == part.points[0]
            if is_same and len(written["groups"][-1]) % layout.NAMES_PER_LINE == 0:
                written["groups"][-1] += part.categories  # It only starts another line.
            else:
                written["groups"].append(list(part.categories))
                parts.append(part)
    for part in table.ranges:
        if part.missing and (not part.is_rest or (table.spread and table.spread.missing)):
            written["missing"] = place_of_missing(part)
    return written, [float(part.points[0]) for part in parts]


def place_of_missing(part: FeatureRange) -> Any:
    """Return what a design says of missing values if they are in this range."""
    if not part.is_interval:
        return REST if part.is_rest else APART
    if part.high < float("inf"):
        return part.high
    return part.low + max(abs(part.low), 1) if part.low > float("-inf") else 0


def _pairs(table: Mapping[str, Any]) -> Iterator[str]:
    for key in sorted(table, key=lambda key: (*_ORDER, key).index(key)):
        if table[key] is not None:
            yield f"{key} = {_value(table[key])}"


def _key(name: object) -> str:
    return str(name) if re.fullmatch(r"[A-Za-z0-9_-]+", str(name)) else _value(str(name))


def _value(value: object) -> str:
    """Write a value. JSON's text, numbers and booleans are TOML's too, but for one character."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
