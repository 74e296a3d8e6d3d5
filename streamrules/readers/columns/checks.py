"""Warnings about what can be read but is probably a mistake, such as ids as features."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules.data.block import Categorical, Column, not_missing
from streamrules.data.meaning import USUAL_MISSING, folded, lookalike_key
from streamrules.data.values import FeatureName, Label
from streamrules.data.vocabulary import MANY_VALUES
from streamrules.errors import InputError, listing, option, warn
from streamrules.readers.columns.cells import DATE, CellParser, number_advice

_MANY_KEYS = 200
"""In a log, a column with more categories than this may name customers or the like."""
_NEARLY_ALL = 0.9
_SAME = "are taken for one, except that case and spaces count in a nominal column"
_ALIKE = "are kept apart, but differ only by inner spaces, or by zeros or a point at an end"


def warn_of_feature(name: FeatureName, column: Column, parser: CellParser, timed: bool) -> None:
    """Warn of a column that looks like an id or a date. `timed` says that the rows have times."""
    if not isinstance(column, Categorical):
        _warn_of_numeric_id(name, column[not_missing(column)], timed)
        return
    counts = parser.value_counts(column)
    n_values, n_cells = len(counts), sum(counts.values())
    is_unique = n_values > max(MANY_VALUES, _NEARLY_ALL * n_cells)
    is_key = timed and n_values > max(_MANY_KEYS, n_cells / 3)
    if counts and all(DATE.fullmatch(str(value)) for value in counts):
        _suggest_time(name, timed)
    elif is_unique or is_key:
        _suggest_history(name, timed)
    else:
        warn_of_lookalikes(f"values of {name!r}", counts)


def _warn_of_numeric_id(name: FeatureName, numbers: NDArray[Any], timed: bool) -> None:
    whole_and_rising = (numbers == numbers.round()).all() and (numbers[1:] > numbers[:-1]).all()
    named_id = re.search(r"(^|[\W_])id$", str(name), re.I) or str(name).endswith(("Id", "ID"))
    n_distinct = len(np.unique(numbers))
    if len(numbers) > MANY_VALUES and whole_and_rising:
        warn(
            f"column {name!r} looks like an identifier; leave it out with {option('drop', [name])}"
        )
    elif n_distinct > MANY_VALUES and named_id and (n_distinct == len(numbers) or timed):
        _suggest_history(name, timed)


def _suggest_time(name: FeatureName, timed: bool) -> None:
    role, event = ("label_time", "label became known") if timed else ("time", "row was asked")
    warn(
        f"column {name!r} looks like a date; if it says when each {event}, say "
        f"{option(role, name)}; otherwise use its hour, weekday and month with "
        f"{option('calendar', [name])}, or leave it out with {option('drop', [name])}"
    )


def _suggest_history(name: FeatureName, timed: bool) -> None:
    history = option("history", [name]) + ("" if timed else f" and {option('time')}")
    warn(
        f"column {name!r} looks like an identifier; leave it out with {option('drop', [name])}, "
        f"and if it names a customer or the like, learn from their past with {history}, or with "
        f"{option('key', name)} and a table of {option('events').rstrip('=')}"
    )


def warn_of_kept_blanks(name: FeatureName, categories: Iterable[object]) -> None:
    """Warn of categories such as `NA`, which among numbers would have been missing."""
    if kept := [category for category in categories if category in USUAL_MISSING]:
        warn(
            f"column {name!r} holds {listing(kept)}, which is kept as text; "
            f"if it means missing, say {option('missing', kept[:1])}"
        )


def warn_of_lookalikes(what: str, values: Iterable[object]) -> None:
    """Warn of the first two values that are nearly the same."""
    first_by_likeness: dict[object, object] = {}
    for value in values:
        first = first_by_likeness.setdefault(lookalike_key(value), value)
        if first != value:
            how = _SAME if folded(first) == folded(value) else _ALIKE
            warn(f"the {what} {first!r} and {value!r} {how}")
            return


def check_classes(name: FeatureName, classes: Sequence[Label], are_codes: bool) -> None:
    """Refuse many classes that look like amounts. Whole numbers may be either, so only warn."""
    if are_codes or len(classes) <= 2 * MANY_VALUES:
        return
    formatted = [label for label in classes if number_advice(label)]
    if 2 * len(formatted) > len(classes):
        raise InputError(
            f"the target {name!r} has {len(classes):,} different values such as {formatted[0]!r}; "
            f"if they are classes, say {option('task', 'classification')}; to predict the number: "
            f"{number_advice(formatted[0])}"
        )
    if not any(isinstance(label, str) for label in classes):
        warn(
            f"the target {name!r} looks continuous, with {len(classes):,} different numbers, and "
            "to a classifier each is a class; to predict the number, say "
            f"{option('task', 'regression')}"
        )
