"""Encoding whole blocks as the arrays that kernels take.

This leaves a schema exactly as teaching it the same rows one by one would.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.block import Block, Categorical, Column, as_categorical, not_missing
from streamrules.data.meaning import as_builtin, as_number, is_blank, quantity
from streamrules.data.schema import Schema, Sizes, name_key, room_for
from streamrules.data.values import FeatureName, Label
from streamrules.data.vocabulary import Meanings
from streamrules.errors import InputError
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.kernels.numeric import has_infinity
from streamrules.kernels.steps import EncodedBatch
from streamrules.logs.schedule import Batch

ESTIMATE_SIZE = 4
"""A prediction, the two ends of its interval, and the size of a usual error."""


class Novelty(NamedTuple):
    """What a training block adds to a schema, each with the row that brings it, in order."""

    features: list[tuple[int, FeatureName, bool]]
    classes: list[tuple[int, Label]]
    categories: list[tuple[int, int]]  # the row and column of each, once they are admitted


def sizes_after(before: Sizes, novelty: Novelty, n_learned: int) -> Sizes:
    """Return the sizes that a schema has once so many rows of the block have been learned."""
    features, classes = (sum(new[0] < n_learned for new in additions) for additions in novelty[:2])
    counts = Counter(before.categories)
    counts.update(column for row, column in novelty.categories if row < n_learned)
    return Sizes(before.features + features, before.classes + classes, counts, before.overflowed)


def learnable(block: Block) -> Flags:
    """Flag the rows that have a label and some weight."""
    labelled = block.labels.codes >= 0
    return labelled if block.weights is None else labelled & (block.weights > 0)


def _first_value(column: Column, learned: Flags, start: int) -> tuple[int, Any] | None:
    """Return the first learned row with a value, and the value. `start` is the first to try."""
    (value,) = column[start : start + 1].tolist()
    if not is_blank(value):
        return start, value
    if isinstance(column, Categorical):
        return next((pair for pair in column.first_rows(learned) if not is_blank(pair[1])), None)
    rows = not_missing(column) & learned
    return _first_value(column, rows, int(rows.argmax())) if rows.any() else None


def find_novelty(schema: Schema, train: Block) -> Novelty:
    """Return the features and classes of a training block that the schema lacks."""
    learned = learnable(train)
    features = []
    start = int(learned.argmax()) if len(learned) else 0
    for name, column in train.columns.items() if learned.any() else ():
        if name not in schema.names and (first := _first_value(column, learned, start)):
            row, value = first
            features.append((row, name, schema.starts_categorical(name, value)))
    features.sort(key=lambda feature: (feature[0], name_key(feature[1])))
    familiar = all(label in schema.classes for label in train.labels.values)
    labels = [] if familiar else train.labels.first_rows(learned)
    schema.check_room(len(features), [label for _, label in labels])
    new = Meanings(exact=schema.classes.exact)
    classes = [(row, y) for row, y in labels if y not in schema.classes and len(new) == new.add(y)]
    return Novelty(features, classes, [])


def _check_values(schema: Schema, novelty: Novelty, block: Block) -> None:
    """Refuse a block that could not be encoded once the novelty is admitted."""
    new = {name: categorical for _, name, categorical in novelty.features}
    for name, column in block.columns.items():
        if name not in schema.names and name not in new:
            continue
        if isinstance(column, Categorical):
            categorical = new[name] if name in new else schema.names[name] in schema.categories
            if not (categorical and set(map(type, column.values)) <= {str, bool, int}):
                for _, value in column.first_rows():
                    (as_builtin if categorical else quantity)(value, f"feature {name!r}")
        elif column.dtype.kind == "f" and has_infinity(np.ascontiguousarray(column, np.float64)):
            as_number(np.inf, f"feature {name!r}")


def _admit(schema: Schema, novelty: Novelty, train: Block) -> None:
    """Add a block's new features, classes and categories to the schema."""
    schema.add_features({name: categorical for _, name, categorical in novelty.features})
    schema.note_ranges(
        {name: train.columns[name][row : row + 1].tolist()[0] for row, name, _ in novelty.features}
    )
    for _, label in novelty.classes:
        schema.classes.add(as_builtin(label, "a label"))
    for column, vocabulary in schema.categories.items():
        if (name := schema.names.by_code[column]) not in train.columns:
            continue
        cells = as_categorical(train.columns[name])
        if not all(value in vocabulary for value in cells.values):
            for row, value in cells.first_rows(learnable(train)):
                if value not in vocabulary and not is_blank(value):
                    novelty.categories.append((row, column))
                    schema.add_category(column, value)


def encode_batch(
    schema: Schema,
    novelty: Novelty,
    batch: Batch,
    targets: Floats | None = None,
    read: list[int] | None = None,
) -> EncodedBatch:
    """Check both blocks, and only then admit what is new and encode them.

    With a regressor's `targets`, each answer has room for an interval. Given the columns that
    will be `read`, in rising order, the rows hold only those.
    """
    test, train, due, _ = batch
    _check_values(schema, novelty, test)
    if train is not test:
        _check_values(schema, novelty, train)
    _admit(schema, novelty, train)
    rows = _encode_features(schema, test, read)
    weights = np.asarray(train.row_weights(), np.float64)
    if not len(weights) == len(due) == len(train):
        raise InputError("a block must have one weight for each row")
    answer_size = len(schema.classes) if targets is None else ESTIMATE_SIZE
    return EncodedBatch(
        test=rows,
        choices=np.empty(len(test), np.int64),
        probabilities=np.zeros((len(test), answer_size)),
        by_rule=np.zeros(len(test), np.bool_),
        train=rows if train is test else _encode_features(schema, train, read),
        labels=_encode_labels(schema, train),
        targets=np.zeros_like(weights) if targets is None else targets,
        weights=weights,
        due=due,
        done=np.zeros(2, np.int64),
        same=train is test,
    )


def _encode_features(schema: Schema, block: Block, read: list[int] | None) -> Floats:
    columns = range(len(schema.names)) if read is None else read
    rows = np.empty((len(block), room_for(len(columns)) if read is None else len(read)))
    rows[:, len(columns) :] = np.nan
    for place, column in enumerate(columns):
        cells = block.columns.get(schema.names.by_code[column])
        rows[:, place] = np.nan if cells is None else _encode_column(schema, column, cells)
    return rows


def _encode_labels(schema: Schema, block: Block) -> Ints:
    """Return each row's class, or -1 if the row is not to be learned."""
    codes = [schema.classes.get(label, -1) for label in block.labels.values]
    labels = block.labels.mapped(codes, -1, np.int64)
    return labels if block.weights is None else np.where(block.weights > 0, labels, -1)


def _encode_column(schema: Schema, column: int, cells: Column) -> Floats:
    if column not in schema.categories and not isinstance(cells, Categorical):
        return cells
    cells = as_categorical(cells)
    vocabulary = schema.categories.get(column) or Meanings()
    codes = [vocabulary.get(value, np.nan) for value in cells.values]
    if not all(value in vocabulary for value in cells.values):
        # A slice keeps the values of rows outside it, which were not checked.
        counts = np.bincount(cells.codes + 1)[1:]
        for used in counts.nonzero()[0].tolist():
            codes[used] = schema.encode_value(column, cells.values[used])
    return cells.mapped(codes, np.nan, np.float64)
