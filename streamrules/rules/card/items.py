"""The lines that apply to each row of a table, as sentences and as data for a reply."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrules.data.values import Label

Item = dict[str, Any]
"""A line's `feature`, `text` and `points`."""


class Itemised(NamedTuple):
    """For each row: its lines as sentences and as items, and their total."""

    sentences: list[list[str]]
    items: list[list[Item]]
    scores: list[Any]


def by_score(names: Sequence[Label], points: Sequence[float], whole: bool = False) -> Any:
    """Return one number, or a dict if the card has a score for each class."""
    amounts = [int(own) if whole and own % 1 == 0 else own + 0.0 for own in points]
    return dict(zip(names, amounts, strict=True)) if len(amounts) > 1 else amounts[0]


def of_amounts(names: Sequence[Label], amounts: NDArray[Any], whole: bool = False) -> list[Any]:
    """Return `by_score` for each row of a table."""
    if len(names) == 1 and not (whole and (amounts % 1).any()):
        return (amounts[:, 0].astype(np.int64) if whole else amounts[:, 0] + 0.0).tolist()  # type: ignore[no-any-return]
    return [by_score(names, own, whole) for own in amounts.tolist()]


def feature_of(features: tuple[Any, ...]) -> Any:
    return features if len(features) > 1 else next(iter(features), None)


def by_row(cells: Sequence[Any], applies: NDArray[np.bool_]) -> list[list[Any]]:
    """Gather what applies to each row. A line's cell is one for all rows, or an array of them."""
    table = np.empty(applies.shape, object)
    for place, own in enumerate(cells):
        table[:, place] = own if isinstance(own, np.ndarray) else objects([own])
    flat, ends = table[applies].tolist(), applies.sum(axis=1).cumsum().tolist()
    return [flat[start:stop] for start, stop in itertools.pairwise([0, *ends])]


def objects(values: Sequence[Any]) -> NDArray[np.object_]:
    return np.fromiter(values, object, len(values))
