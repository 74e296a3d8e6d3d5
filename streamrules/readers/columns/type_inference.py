"""Inferring each column's type from its leading rows, and warning of what looks wrong."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamrules.data import vocabulary
from streamrules.data.block import Categorical, Column, as_categorical, present
from streamrules.data.meaning import USUAL_MISSING, is_code, likeness, same
from streamrules.data.values import FeatureName
from streamrules.data.vocabulary import MANY_VALUES
from streamrules.errors import listing, option, warn
from streamrules.readers.columns.cells import DATE, Cells, number_advice
from streamrules.readers.table import Kind

_FEW_CELLS = 2
_MANY_KEYS = 200
_FEW_SHARE = 0.1
_ALIKE = "differ only by case or spaces, by zeros or a point at an end, or by their Unicode form"


def occurrences(column: Column, cells: Cells) -> list[tuple[Any, int]]:
    """Return each value that is not blank with how often it occurs."""
    column = as_categorical(column)
    counts = np.bincount(column.codes + 1, minlength=len(column.values) + 1)[1:].tolist()
    pairs = zip(column.values, counts, strict=True)
    return [(value, count) for value, count in pairs if count and not cells.is_blank(value)]


def infer_kind(name: FeatureName, column: Column, cells: Cells, typed: bool) -> Kind | None:
    """Return a column's kind, or None while it is empty.

    A column that is numbers but for a few cells is a column of numbers, so that reading it stops
    at the first of those cells.
    """
    if not isinstance(column, Categorical):
        return Kind.NUMBER if present(column).any() else None
    if not typed and (plain := cells.plain_numbers(column.values)) is not None:
        return (
            Kind.NUMBER
            if present(column.mapped(plain.tolist(), np.nan, np.float64)).any()
            else None
        )
    found = occurrences(column, cells)
    if not found:
        return None
    numbers = [(value, n) for value, n in found if cells.number(value) is not None]
    words = [(value, n) for value, n in found if cells.number(value) is None]
    if not numbers and all(cells.boolean(value) is not None for value, _ in words):
        return Kind.CATEGORY if typed else Kind.BOOLEAN
    if not words and typed and all(isinstance(value, str) for value, _ in numbers):
        if warning := vocabulary.about_text(name, [value for value, _ in numbers]):
            warn(warning)
        return Kind.CATEGORY
    formatted = {value: n for value, n in words if number_advice(value)}
    others = [(value, n) for value, n in words if value not in formatted]
    if _mostly_numbers([*numbers, *formatted.items()], others):
        if codes := [value for value, _ in numbers if is_code(value)]:
            warn(
                f"column {name!r} is read as numbers, though it holds {codes[0]!r}; "
                f"if these are codes, say {option('nominal', [name])}"
            )
        return Kind.NUMBER
    if _cell_count(numbers) > _cell_count(words) or len(numbers) > MANY_VALUES:
        warn(
            f"column {name!r} mixes numbers with text such as {words[0][0]!r}, and is read as "
            f"categories; say {option('nominal', [name])} if that is right, or list the text in "
            f"{option('missing')}"
        )
    return Kind.CATEGORY


def _mostly_numbers(numbers: list[tuple[Any, int]], words: list[tuple[Any, int]]) -> bool:
    n_numbers, n_words = _cell_count(numbers), _cell_count(words)
    few = n_words <= max(_FEW_CELLS, _FEW_SHARE * (n_numbers + n_words)) and n_words <= n_numbers
    return few or (len(numbers) > MANY_VALUES and len(words) <= _FEW_CELLS)


def _cell_count(found: list[tuple[Any, int]]) -> int:
    return sum(count for _, count in found)


def warn_of_feature(name: FeatureName, column: Column, cells: Cells, timed: bool) -> None:
    """Warn of a column, as it was read, that should probably not be learned from."""
    if not isinstance(column, Categorical):
        values = column[present(column)]
        whole_and_rising = (values == values.round()).all() and (values[1:] > values[:-1]).all()
        named_id = re.search(r"(^|[\W_])id$", str(name), re.I) or str(name).endswith(("Id", "ID"))
        unique = len(np.unique(values)) == len(values)
        if len(values) > MANY_VALUES and whole_and_rising:
            _suggest_drop(name, "an identifier")
        elif len(np.unique(values)) > MANY_VALUES and named_id and (unique or timed):
            _suggest_history(name, timed)
        return
    found = occurrences(column, cells)
    if found and all(DATE.fullmatch(str(value)) for value, _ in found):
        _suggest_drop(name, "a date")
    elif len(found) > max(MANY_VALUES, (1 - _FEW_SHARE) * _cell_count(found)) or (
        timed and len(found) > max(_MANY_KEYS, _cell_count(found) / 3)
    ):
        _suggest_history(name, timed)
    else:
        warn_of_lookalikes(f"values of {name!r}", [value for value, _ in found])


def _suggest_drop(name: FeatureName, what: str) -> None:
    warn(f"column {name!r} looks like {what}; leave it out with {option('drop', [name])}")


def _suggest_history(name: FeatureName, timed: bool) -> None:
    history = option("history", [name]) + ("" if timed else f" and {option('time')}")
    warn(
        f"column {name!r} looks like an identifier; leave it out with {option('drop', [name])}, "
        f"and if it names a customer or the like, learn from their past with {history}"
    )


def warn_of_kept_blanks(name: FeatureName, values: Iterable[Any]) -> None:
    if kept := [value for value in values if value in USUAL_MISSING]:
        warn(
            f"column {name!r} holds {listing(kept)}, which is kept as text; "
            f"if it means missing, say {option('missing', kept[:1])}"
        )


def warn_of_lookalikes(what: str, values: Iterable[Any]) -> bool:
    """Warn of the first two values that are nearly the same, if there are any."""
    seen: dict[Any, Any] = {}
    for value in values:
        first = seen.setdefault(likeness(value), value)
        if first != value:
            how = "are taken for one" if same(first, value) else _ALIKE
            warn(f"the {what} {first!r} and {value!r} {how}")
            return True
    return False


def warn_of_measured_target(name: FeatureName, labels: list[Any]) -> None:
    if len(labels) <= 2 * MANY_VALUES:
        return
    advice = [(label, own) for label in labels if (own := number_advice(label))]
    if 2 * len(advice) > len(labels):
        warn(
            f"the target {name!r} has {len(labels):,} different values such as {advice[0][0]!r}, "
            f"and each is taken for a class; to predict the number: {advice[0][1]}"
        )
    elif not any(isinstance(label, str) for label in labels):
        warn(
            f"the target {name!r} looks continuous, with {len(labels):,} different numbers, and "
            "to a classifier each is a class; to predict the number, say "
            f"{option('task', 'regression')}"
        )
