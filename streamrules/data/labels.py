"""Matching a label that the user names, perhaps as text, to those of a stream."""

from collections.abc import Collection

from streamrules.data.meaning import same
from streamrules.data.values import Label, spell


def as_label(value: Label, known: Collection[Label]) -> Label:
    """Return the known label that is spelled like `value`, in any case, or else `value` typed."""
    spelling = spell(value)
    for label in known:
        if same(value, label) or spelling == spell(label):
            return label
    for label in known:
        if spelling.casefold() == spell(label).casefold():
            return label
    if any(isinstance(label, str) for label in known):
        return value if isinstance(value, str) else spelling
    if not isinstance(value, str):
        return value
    try:
        number = float(value)
    except ValueError:
        return {"true": True, "false": False}.get(value.lower(), value)
    return int(number) if number.is_integer() else number
