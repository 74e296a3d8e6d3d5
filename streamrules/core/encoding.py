"""Features and classes as numbers: the block route.

It leaves a schema exactly as teaching it the same rows one by one would.
"""

from typing import Any, NamedTuple

import numpy as np

from streamrules.core.arrays import Flags, Floats, Ints
from streamrules.core.block import Block, Coded, Column, coded, present
from streamrules.core.numeric import has_infinity
from streamrules.core.protocol import Lessons
from streamrules.core.schema import Schema, as_number, name_key, plain
from streamrules.rules.values import FeatureName, is_missing


class Novelty(NamedTuple):
    """What a block of lessons adds to a schema, each with the row that brings it, in order."""

    features: list[tuple[int, FeatureName, bool]]
    classes: list[tuple[int, Any]]


def learnable(block: Block) -> Flags:
    labelled = block.labels.codes >= 0
    return labelled if block.weights is None else labelled & (block.weights > 0)


def _first_value(column: Column, learned: Flags, start: int) -> tuple[int, Any] | None:
    """Return the first learned row with a value, and the value. `start` is the first to try."""
    (value,) = column[start : start + 1].tolist()
    if not is_missing(value):
        return start, value
    rows = present(column) & learned
    return _first_value(column, rows, int(rows.argmax())) if rows.any() else None


def find_novelty(schema: Schema, lessons: Block) -> Novelty:
    learned = learnable(lessons)
    features = []
    start = int(learned.argmax()) if len(learned) else 0
    for name, column in lessons.columns.items() if learned.any() else ():
        if name not in schema.names and (found := _first_value(column, learned, start)):
            row, value = found
            features.append((row, name, schema.starts_categorical(name, value)))
    features.sort(key=lambda feature: (feature[0], name_key(feature[1])))
    familiar = all(label in schema.classes for label in lessons.labels.values)
    labels = [] if familiar else lessons.labels.first_rows(learned)
    schema.check_room(len(features), [label for _, label in labels])
    return Novelty(features, [(row, y) for row, y in labels if y not in schema.classes])


def _check_values(schema: Schema, novelty: Novelty, block: Block) -> None:
    """Refuse a block that could not be encoded once the novelty is admitted."""
    new = {name: categorical for _, name, categorical in novelty.features}
    for name, column in block.columns.items():
        if name not in schema.names and name not in new:
            continue
        if isinstance(column, Coded):
            categorical = new[name] if name in new else schema.names[name] in schema.categories
            if not (categorical and set(map(type, column.values)) <= {str, bool, int}):
                for _, value in column.first_rows():
                    (plain if categorical else as_number)(value, f"feature {name!r}")
        elif column.dtype.kind == "f" and has_infinity(np.ascontiguousarray(column, np.float64)):
            as_number(np.inf, f"feature {name!r}")


def _admit(schema: Schema, novelty: Novelty, lessons: Block) -> None:
    for _, name, categorical in novelty.features:
        schema.add_feature(name, categorical)
    for _, label in novelty.classes:
        schema.classes.add(plain(label, "a label"))
    for column, vocabulary in schema.categories.items():
        if (name := schema.names.by_code[column]) not in lessons.columns:
            continue
        cells = coded(lessons.columns[name])
        if not all(value in vocabulary for value in cells.values):
            for _, value in cells.first_rows(learnable(lessons)):
                schema.add_category(column, value)


def encode_lessons(
    schema: Schema, novelty: Novelty, asked: Block, taught: Block, read: list[int] | None = None
) -> Lessons:
    """Check both blocks, and only then admit what is new and encode them.

    Given the columns that will be `read`, in rising order, the rows hold only those.
    """
    _check_values(schema, novelty, asked)
    if taught is not asked:
        _check_values(schema, novelty, taught)
    _admit(schema, novelty, taught)
    rows = _encode_features(schema, asked, read)
    return Lessons(
        asked=rows,
        choices=np.empty(len(asked), np.int64),
        probabilities=np.zeros((len(asked), len(schema.classes))),
        taught=rows if taught is asked else _encode_features(schema, taught, read),
        labels=_encode_labels(schema, taught),
        weights=np.asarray(taught.row_weights(), np.float64),
        lead=max(len(asked) - len(taught), 0),
        same=taught is asked,
    )


def _encode_features(schema: Schema, block: Block, read: list[int] | None) -> Floats:
    columns = range(len(schema.names)) if read is None else read
    rows = np.empty((len(block), len(columns)))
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
    if column not in schema.categories and not isinstance(cells, Coded):
        return cells
    cells = coded(cells)
    vocabulary: dict[Any, int] = schema.categories.get(column, {})
    codes = [vocabulary.get(value, np.nan) for value in cells.values]
    if not all(value in vocabulary for value in cells.values):
        # A slice keeps the values of rows outside it, which were not checked.
        counts = np.bincount(cells.codes + 1)[1:]
        for used in counts.nonzero()[0].tolist():
            codes[used] = schema.encode_value(column, cells.values[used])
    return cells.mapped(codes, np.nan, np.float64)
