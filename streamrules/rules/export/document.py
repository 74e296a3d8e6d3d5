"""Rule sets as JSON, for people and for other programs. Numbers are written in full.

Stores name a version by the hash of these bytes, so the same rules must always give the same ones.
"""

import dataclasses
import hashlib
import json
from typing import Any

from streamrules.rules.combinations import Combination
from streamrules.rules.rule import Frequencies, Gaussian, Outcome, Rule

FORMAT = "streamrules rules"
VERSION = 2
_OPTIONAL = {"page", "rates", "missing_rate", "rate", "data", "period", "noise", "floor"}
"""Fields that are written only if set. A file without these or a recipe is of version 1."""


def to_json(rules: object) -> str:
    """Write a line for each rule, so that a change to one is a change of one line."""
    fields = _fields(rules)
    recipe = fields.pop("recipe").to_dict()
    parts = [_fields(fields[name]) for name in ("population", "combination") if fields[name]]
    version = VERSION if recipe or _OPTIONAL & set(fields).union(*parts) else 1
    content = {"format": FORMAT, "version": version, **({"recipe": recipe} if recipe else {})}
    return _spread_out(json.loads(json.dumps(content | fields, default=_fields)))


def fingerprint(rules: object) -> str:
    """Return the start of the SHA-256 of the file that `save` writes."""
    return hashlib.sha256(f"{to_json(rules)}\n".encode()).hexdigest()[:16]


def _spread_out(content: dict[str, Any], margin: str = "") -> str:
    """Write JSON with a line for each key, rule and spread."""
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


def _fields(part: Any) -> dict[str, Any]:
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
