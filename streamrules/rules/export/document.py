"""Rule sets as JSON, for people and for other programs. Numbers are written in full."""

import dataclasses
import hashlib
import json
from typing import Any

from streamrules.rules.combinations import Combination
from streamrules.rules.rule import Frequencies, Gaussian, Outcome, Rule

FORMAT = "streamrules rules"
VERSION = 2
_ADDED = frozenset(["page", "rates", "missing_rate", "rate", "data", "period", "noise", "floor"])
"""With the recipe, the fields of version 2. Rules that have none are written as version 1."""


def to_json(rules: object) -> str:
    """Write a line for each rule, so that a change to one is a change of one line."""
    fields = _fields(rules)
    recipe = fields.pop("recipe").to_dict()
    parts = (_fields(own) for name in ("population", "combination") if (own := fields[name]))
    is_new = recipe or _ADDED & set(fields).union(*parts)
    start = {"version": VERSION if is_new else 1} | ({"recipe": recipe} if recipe else {})
    content = {"format": FORMAT, **start, **fields}
    return _spread_out(json.loads(json.dumps(content, default=_fields)))


def fingerprint(rules: object) -> str:
    """Return the start of the SHA-256 of the file that `save` writes."""
    return hashlib.sha256(f"{to_json(rules)}\n".encode()).hexdigest()[:16]


def _spread_out(content: dict[str, Any], margin: str = "") -> str:
    lines, inner = [], margin + "  "
    for key, value in content.items():
        text = json.dumps(value, ensure_ascii=False)
        if key in ("recipe", "population") and value:
            text = _spread_out(value, inner)
        elif key in ("rules", "spreads") and value:
            items = [f"{inner}  {json.dumps(item, ensure_ascii=False)}" for item in value]
            text = "[\n" + ",\n".join(items) + f"\n{inner}]"
        lines.append(f'{inner}"{key}": {text}')
    return "{\n" + ",\n".join(lines) + f"\n{margin}}}"


def _fields(item: Any) -> dict[str, Any]:
    fields = {
        field.name: getattr(item, field.name)
        for field in dataclasses.fields(item)
        if field.name not in _ADDED or getattr(item, field.name) != field.default
    }
    if isinstance(item, Rule):
        return {"text": str(item), **fields}
    if isinstance(item, Combination | Outcome | Gaussian | Frequencies):
        return {"type": type(item).__name__, **fields}
    return fields
