"""Rule sets as JSON, for other programs. Numbers are written in full."""

import dataclasses
import json
from typing import Any

from streamrules.rules.combinations import Combination
from streamrules.rules.outcomes import Frequencies, Gaussian, Outcome
from streamrules.rules.rule import Rule

FORMAT = "streamrules rules"
VERSION = 1


def to_json(rules: object) -> str:
    return json.dumps(
        {"format": FORMAT, "version": VERSION, **_fields(rules)}, default=_fields, indent=2
    )


def _fields(item: Any) -> dict[str, Any]:
    fields = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    if isinstance(item, Rule):
        return {"text": str(item), **fields}
    if isinstance(item, Combination | Outcome | Gaussian | Frequencies):
        return {"type": type(item).__name__, **fields}
    return fields
