"""The rows that a page is fitted to, as arrays."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrules.base.readable import ReadableLearner
from streamrules.data.block import Block, Categorical, Column, as_categorical
from streamrules.data.meaning import (
    as_code,
    as_label,
    infinite,
    is_blank,
    plain,
    position_of,
    quantity,
)
from streamrules.data.schema import Schema
from streamrules.data.values import FeatureName, Label, display_order
from streamrules.data.vocabulary import Meanings
from streamrules.errors import InputError, listing, option, unknown
from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.page import constants as c
from streamrules.rules.card.ranges import ANY_OTHER
from streamrules.streams.targets import numbers_of


class Rows(NamedTuple):
    """Labelled rows, which may be a sample of `n_rows`."""

    columns: dict[FeatureName, Column]
    outcomes: Floats  # The target, or 1 for the positive class and 0 for the other.
    weights: Floats  # How many rows' evidence each is.
    shares: Floats  # The share of all rows that each stands for.
    periods: Ints
    n_rows: int
    classes: tuple[Label, ...] = ()
    positive: int = 0
    tilt: float = 0.0  # The log odds by which the sample favours the positive class.
    counted: bool = False  # A weight is so many rows.
    history: tuple[FeatureName, ...] = ()  # The keys whose features are among the columns.

    @classmethod
    def of(
        cls,
        block: Block,
        *,
        numeric: bool,
        positive: Label = None,
        order: Any = None,
        kept: Floats | None = None,
        n_rows: int | None = None,
        counted: bool = False,
        history: tuple[FeatureName, ...] = (),
    ) -> "Rows":
        """Take a block's rows, all labelled, each of which had the chance `kept` of being in it.

        `order` is their times, or their places in time.
        """
        weights, kept = block.row_weights(), np.ones(len(block)) if kept is None else kept
        relative = weights / weights.max()
        shares = relative / kept / (relative / kept).sum()
        if not counted:  # Kish's effective sample size.
            weights = relative * relative.sum() / (relative**2).sum()
        columns = {name: _as_feature(name, own) for name, own in block.columns.items()}
        common = weights, shares, _periods(order, len(block)), n_rows or len(block)
        if numeric:
            return cls(columns, numbers_of(block), *common, counted=counted, history=history)
        classes, codes = _two_classes(block.labels)
        place = _positive(classes, positive, shares @ codes)
        is_positive = codes == place
        tilt = math.log(kept[is_positive].mean() / kept[~is_positive].mean())
        outcomes = is_positive.astype(float)
        return cls(columns, outcomes, *common, classes, place, tilt, counted, history)


def decoded(schema: Schema, rows: Floats, labels: Any, weights: Floats, numeric: bool) -> Block:
    """Return the block that a learner's encoded rows stand for."""
    columns: dict[FeatureName, Column] = {}
    for name, cells in zip(schema.names.by_code, rows.T, strict=False):
        columns[name] = cells
        if schema.names[name] in schema.categories:
            places, known = schema.renumbered(schema.names[name], cells)
            # Numbers that are codes become text, and unknown categories become one.
            values = (*map(as_code, known), ANY_OTHER)
            codes = np.nan_to_num(places, nan=-1).astype(np.int64)
            columns[name] = Categorical(codes, values)
    if numeric:
        return Block(columns, as_categorical(labels), weights)
    return Block(columns, Categorical(labels.astype(np.int64), tuple(schema.classes)), weights)


def in_order_of_arrival(n_rows: int, learner: ReadableLearner) -> Ints:
    """Return places in time for a learner's rows, which keeps their order but not their times."""
    timed = learner.recipe.time is not None or learner.period
    return np.arange(n_rows) if timed else np.zeros(n_rows, np.int64)


def check_two_classes(classes: Sequence[Label]) -> None:
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported on one page, but the classes include "
            f"{listing(classes[:5])}; for more classes, learn a Scorecard and `freeze` it whole, "
            f"and for a number to predict, say {option('task', 'regression')}"
        )


def _two_classes(labels: Categorical) -> tuple[tuple[Label, ...], Ints]:
    found = Meanings()
    for _, label in labels.first_rows():
        found.add(plain(label, "a label"))
    check_two_classes(found.by_code)
    if len(found) < 2:
        raise InputError(
            f"a card needs rows of two classes, but these have only the one class {listing(found)}"
            f"; if no news is the other, give {option('otherwise')} and a {option('delay')}"
        )
    classes = Meanings(found.by_code[place] for place in display_order(found.by_code))
    codes = labels.mapped([classes.get(label, -1) for label in labels.values], -1, np.int64)
    return tuple(classes), codes


def _positive(classes: tuple[Label, ...], stated: Label, share_of_second: float) -> int:
    if stated is None:
        return int(share_of_second <= 0.5)
    if (place := position_of(as_label(stated, classes), classes)) is None:
        raise unknown("positive class", stated, classes)
    return place


def _periods(order: Any, n_rows: int) -> Ints:
    """Number the tenths of the rows, in time. Rows of one moment stay together."""
    if order is None:
        return np.zeros(n_rows, np.int64)
    starts = np.sort(order)[np.arange(c.PERIODS) * n_rows // c.PERIODS]
    return np.asarray(np.unique(starts).searchsorted(order, "right") - 1)


def _as_feature(name: FeatureName, column: Column) -> Column:
    """Return numbers as doubles, and categories with one code for all spellings of each."""
    what = f"feature {name!r}"
    if isinstance(column, Categorical):
        values = [None if is_blank(value) else plain(value, what) for value in column.values]
        if any(isinstance(value, str | bool) for value in values):
            known = Meanings()
            return column.recoded([v if v is None else known.by_code[known.add(v)] for v in values])
        numbers = [math.nan if value is None else quantity(value, what) for value in values]
        return column.mapped(numbers, math.nan, np.float64)
    if np.isinf(column).any():
        raise infinite(what)
    return np.ascontiguousarray(column, np.float64)
