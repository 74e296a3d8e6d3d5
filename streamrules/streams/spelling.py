"""One spelling for each category and class, for learners that compare values as they are."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

from streamrules.data.block import Block, Categorical
from streamrules.data.schema import MAX_CATEGORIES
from streamrules.data.values import FeatureName
from streamrules.data.vocabulary import Meanings


def respelled(
    chunks: Iterable[Any], codes: Collection[FeatureName], target: FeatureName
) -> Iterator[Any]:
    """Yield blocks in which text is spelled as it first came, but in the columns of `codes`."""
    classes, categories = Meanings(), dict[FeatureName, Meanings]()
    for chunk in chunks:
        if not isinstance(chunk, Block):
            yield chunk
            continue
        columns = dict(chunk.columns)
        for name, column in chunk.columns.items():
            if isinstance(column, Categorical) and name not in codes:
                columns[name] = _respelled(column, categories.setdefault(name, Meanings()))
        labels = chunk.labels if target in codes else _respelled(chunk.labels, classes)
        yield replace(chunk, columns=columns, labels=labels)


def _respelled(column: Categorical, known: Meanings) -> Categorical:
    if max(len(known), len(column.values)) > MAX_CATEGORIES:  # So many are ids.
        return column
    spellings = {v: known.spelling(v) for _, v in column.first_rows() if isinstance(v, str)}
    return column.recoded([spellings.get(value, value) for value in column.values])
