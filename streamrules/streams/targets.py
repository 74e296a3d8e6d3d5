"""Numeric targets, and telling a stream or a learner of numbers from one of classes."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from river import base
from river.datasets.base import REG, Dataset

from streamrules.data.block import Block, Categorical
from streamrules.data.meaning import as_number, is_gap, quantity, spells_amount
from streamrules.data.values import Label
from streamrules.errors import InputError, RowError, no_label
from streamrules.jit.arrays import Floats
from streamrules.logs.batch import Batch
from streamrules.streams.stream import Stream

CLASSIFICATION, REGRESSION = TASKS = ("classification", "regression")
_MANY = 20
THE_TARGET = "target"
"""A regressor's schema has this one class. The numbers themselves go beside the rows."""


def task_of_learner(learner: Any) -> str | None:
    """Return None for a learner that has neither of River's bases."""
    if isinstance(learner, base.Regressor):
        return REGRESSION
    return CLASSIFICATION if isinstance(learner, base.Classifier) else None


def task_of_stream(stream: object) -> str | None:
    """Return None for a stream that does not say."""
    if isinstance(stream, Stream):
        return stream.known_task
    if isinstance(stream, Dataset):
        return REGRESSION if stream.task == REG else CLASSIFICATION
    return None


def as_target(label: Label) -> float:
    """Return a label as a number, or NaN if it is missing."""
    if is_gap(label):
        return math.nan
    if isinstance(label, bool | np.bool_):
        raise InputError(f"a regressor's target must be a number, not {label}")
    return as_number(
        quantity(label, "a target") if spells_amount(label) else label,
        "a regressor's target",
        "a number",
    )


def to_learn(label: Label) -> float:
    """Return a label as a number, and refuse a missing one."""
    if math.isnan(target := as_target(label)):
        raise no_label()
    return target


def numbers_of(rows: Any) -> Floats:
    """Return each row's target, or NaN if it has none. A fault names the row if it can."""
    labels: Categorical = (
        rows.labels.compact() if 4 * len(rows) < len(rows.labels.values) else rows.labels
    )
    if set(map(type, labels.values)) <= {float} and math.inf not in map(abs, labels.values):
        return labels.mapped(labels.values, math.nan, np.float64)
    numbers = dict.fromkeys(labels.values, math.nan)
    for row, label in labels.first_rows():
        try:
            numbers[label] = as_target(label)
        except InputError as error:
            raise RowError(row, error) from None
    return labels.mapped(list(numbers.values()), math.nan, np.float64)


def split_off(batch: Batch) -> tuple[Batch, Floats]:
    """Return a batch whose only class is THE_TARGET, and the numbers of its rows to learn."""
    numbers = numbers_of(batch.train)
    train = batch.train.relabelled(Categorical(np.where(np.isnan(numbers), -1, 0), (THE_TARGET,)))
    test = train if batch.test is batch.train else batch.test
    return batch._replace(test=test, train=train), numbers


def look_measured(labels: Iterable[Label]) -> bool:
    """Tell whether distinct labels are measurements: they have fractions, and are many."""
    numbers = [quantity(y, "a target") if spells_amount(y) else y for y in labels]
    numbers = [y for y in numbers if isinstance(y, int | float)]
    return any(y % 1 for y in numbers) and len(numbers) > _MANY


def peek_task(stream: object, blocks: Iterator[Block]) -> tuple[str, Iterator[Block]]:
    """Return a stream's task, by its first labels if it does not say, and its blocks unread."""
    if task := task_of_stream(stream):
        return task, blocks
    first = list(itertools.islice(blocks, 1))
    measured = any(look_measured(block.labels.values) for block in first)
    return REGRESSION if measured else CLASSIFICATION, itertools.chain(first, blocks)
