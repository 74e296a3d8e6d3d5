"""Messages about a category or a label that may not mean what its sender thinks."""

from collections.abc import Sequence
from typing import Any

from streamrules.data.meaning import (
    LARGEST_EXACT,
    is_gap,
    meaning,
    near_miss,
    spells_amount,
    warning_of_non_boolean,
)
from streamrules.data.vocabulary import Meanings

MANY_VALUES = 20
"""More distinct numbers than this are measurements rather than codes or grades."""


def about_unknown(value: Any, known: Meanings, n_known: int) -> str | None:
    """Say what is doubtful about a value that is not among the first `n_known`, if anything."""
    if isinstance(number := meaning(value), float) and abs(number) > LARGEST_EXACT:
        return f"got {value!r}, which has lost digits in a float; give long codes as text"
    if (code := known.lookalike(value)) is not None and code < n_known:
        return near_miss(value, known.by_code[code])
    return warning_of_non_boolean(known.by_code[:2], [value]) if n_known == 2 else None


def about_numbers(known: Meanings, n_before: int) -> str | None:
    """Say so if numbers have just begun to pile up in a feature that text made categorical."""
    first, *others = known.by_code
    if not isinstance(first, str):
        return None
    rows = [code for code, value in enumerate(others, 1) if type(value) in (int, float)]
    enough = 1 if is_gap(first) else MANY_VALUES
    if len(rows) < enough or rows[enough - 1] < n_before:
        return None
    return (
        f"takes its numbers as categories, because its first value was the text {first!r}; "
        "give a quantity as a number from the first row, and a gap as None"
    )


def about_text(name: Any, values: Sequence[Any]) -> str | None:
    """Say so if a new column's values are many, and all are numbers in the form of text."""
    if len(values) <= MANY_VALUES or not all(spells_amount(v) or is_gap(v) for v in values):
        return None
    return f"column {name!r} holds numbers stored as text, which are read as categories"
