"""Numeric targets, and telling a stream or a learner of numbers from one of classes."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
from river import base
from river.datasets.base import REG, Dataset

from streamrules.data.block import Block, Categorical, Chunk
from streamrules.data.meaning import as_number, is_gap, quantity, spells_amount
from streamrules.data.values import Label
from streamrules.errors import InputError, RowError, no_label, option
from streamrules.jit.arrays import Floats
from streamrules.logs.schedule import Batch
from streamrules.streams.stream import Stream

CLASSIFICATION, REGRESSION = TASKS = ("classification", "regression")
_MOST_FRACTIONAL_CLASSES = 20
THE_TARGET = "target"
"""A regressor's schema has this one class. The numbers themselves go beside the rows."""


def task_of_learner(learner: object) -> str | None:
    """Return a learner's task, or None if it has neither of River's bases."""
    if isinstance(learner, base.Regressor):
        return REGRESSION
    return CLASSIFICATION if isinstance(learner, base.Classifier) else None


def task_of_stream(stream: object) -> str | None:
    """Return a stream's task, or None if it does not say."""
    if isinstance(stream, Stream):
        return stream.known_task
    if isinstance(stream, Dataset):
        return REGRESSION if stream.task == REG else CLASSIFICATION
    return None


def wrong_task(task: str, learner: str) -> InputError:
    """Build the error for a learner of this task on a stream of the other."""
    if task == CLASSIFICATION:
        return InputError(
            f"{learner} is a classifier, but the target is a number to predict; use a regressor, "
            "such as ScorecardRegressor or BoostingRegressor, or if each number is a class, read "
            f"the data with {option('task', task)}"
        )
    return InputError(
        f"{learner} is a regressor, but the stream's labels are classes; use a classifier, such as "
        "Scorecard"
    )


def as_target(label: Label) -> float:
    """Return a label as a number, or NaN if it is missing."""
    if is_gap(label):
        return math.nan
    if isinstance(label, bool | np.bool_):
        raise InputError(f"a regressor's target must be a number, not {label}")
    return as_number(_without_mark(label), "a regressor's target", "a number")


def to_learn(label: Label) -> float:
    """Return a label as a number, and refuse a missing one."""
    if math.isnan(target := as_target(label)):
        raise no_label()
    return target


def numbers_of(rows: Chunk) -> Floats:
    """Return each row's target, or NaN if it has none. A fault names the row if it can."""
    labels = rows.labels
    if 4 * len(rows) < len(labels.values):  # A slice carries all the values of its whole block.
        labels = labels.compact()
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
    numbers = [y for y in map(_without_mark, labels) if isinstance(y, int | float)]
    return any(y % 1 for y in numbers) and len(numbers) > _MOST_FRACTIONAL_CLASSES


def peek_task(stream: object, blocks: Iterator[Block]) -> tuple[str, Iterator[Block]]:
    """Return a stream's task, by its first labels if it does not say, and its blocks unread."""
    if task := task_of_stream(stream):
        return task, blocks
    first = list(itertools.islice(blocks, 1))
    measured = any(look_measured(block.labels.values) for block in first)
    return REGRESSION if measured else CLASSIFICATION, itertools.chain(first, blocks)


def _without_mark(label: Label) -> Label:
    """Return the number in text such as `8%` or `$12`, and any other label as it is."""
    return quantity(label, "a target") if spells_amount(label) else label
