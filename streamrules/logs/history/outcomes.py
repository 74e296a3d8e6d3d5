"""What a row's label adds to the history, and when."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamrules.data.meaning import as_label, is_blank, meaning, same
from streamrules.data.times import TimeScale
from streamrules.data.values import Label
from streamrules.errors import InputError, listing, option
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.logs.recipe import RecipeOptions


class Coded(Protocol):
    """A column as positions among its distinct values, with -1 for a missing one."""

    @property
    def codes(self) -> Ints: ...

    @property
    def values(self) -> Sequence[Any]: ...


class Cells(NamedTuple):
    codes: Ints
    values: Sequence[Any]

    @classmethod
    def of(cls, cells: Sequence[Any]) -> "Cells":
        return cls(np.arange(len(cells)), cells)

    @classmethod
    def distinct(cls, cells: Sequence[Any]) -> "Cells":
        codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        return cls(np.array([codes[cell] for cell in cells], np.int64), list(codes))


class LogRows(NamedTuple):
    """What the history needs of some rows. Times are on the log's own `scale`."""

    scale: TimeScale
    times: NDArray[Any]
    keys: Sequence[Coded]  # One for each key of the recipe.
    ids: NDArray[Any] | None = None
    labels: Coded | None = None
    label_times: NDArray[Any] | None = None


def values_and_due_times(recipe: RecipeOptions, rows: LogRows) -> tuple[Floats, NDArray[Any]]:
    """Return each row's outcome as a number, or NaN if it has none, and when that is due."""
    labels, delay = rows.labels or Cells(np.full(len(rows.times), -1), ()), recipe.wait
    values = np.array([*as_numbers(labels.values, recipe.positive), math.nan])[labels.codes]
    due = rows.scale.later(rows.times, delay) if isinstance(delay, timedelta) else rows.times
    if recipe.otherwise is not None:
        came: Flags = values == values
        if rows.label_times is not None:
            came &= rows.label_times <= due
        return np.where(came, values, as_numbers([recipe.otherwise], recipe.positive)), due
    if rows.label_times is not None:
        due = np.maximum(due, rows.label_times)
    return np.where(due == rows.scale.never, math.nan, values), due


def as_numbers(labels: Sequence[Label], positive: Label) -> list[float]:
    """Return 1 for the positive class and 0 for any other, or without one, each label's number."""
    if positive is not None:
        return [
            math.nan if is_blank(own) else float(same(own, as_label(positive, [own])))
            for own in labels
        ]
    try:
        return [math.nan if is_blank(own) else float(meaning(own)) for own in labels]
    except ValueError:
        words = [own for own in labels if isinstance(meaning(own), str)]
        raise InputError(
            f"the history counts one class, or adds up numbers, but the outcomes include "
            f"{listing(words)}; mend any that is wrong, or name the class with {option('positive')}"
        ) from None


def usual_positive(otherwise: Label, counts: dict[Label, int]) -> Label:
    """Choose the rarer of two classes, from how often each came. `otherwise` is never the rarer.

    Return None if there are not two, or if they are 0 and 1, whose mean is the share of 1.
    """
    if otherwise is not None:
        counts = counts | {as_label(otherwise, counts): 1 + sum(counts.values())}
    if len(counts) != 2 or counts.keys() == {0, 1}:
        return None
    return min(counts, key=counts.__getitem__)
