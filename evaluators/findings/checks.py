"""The checks of a source's rows, which a run and a validation share."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from evaluators.findings import Finding, leaks, shifts
from evaluators.findings.duplicates import Duplicates
from streamrules.data.block import Block, Categorical
from streamrules.logs.recipe import Recipe
from streamrules.measures.stability import MOST_FEATURES, WINDOW, Reference
from streamrules.streams.sampling import Sample, Sampler
from streamrules.streams.stream import Stream

_ROWS = 8000


class Checks:
    """Looks at each block once, in memory that does not grow."""

    def __init__(self, recipe: Recipe, numeric: bool) -> None:
        self._recipe, self._numeric = recipe, numeric
        self._sampler, self._duplicates = Sampler(_ROWS, numeric), Duplicates(recipe.derived)

    def observe(self, block: Block) -> None:
        self._sampler.add(block)
        self._duplicates.observe(block)

    def traps(self) -> Iterator[Finding]:
        if sample := self._sampler.sample():
            yield from leaks.of(sample, self._numeric, self._own_columns(sample))
        yield from self._duplicates.findings(self._recipe.id)

    def shifts(self) -> Iterator[Finding]:
        """Compare the last half of the rows with the first."""
        if not (sample := self._sampler.sample()):
            return
        draws = np.random.default_rng(0).random(len(sample.block))
        even = sample.block[np.flatnonzero(draws * sample.stands_for.max() < sample.stands_for)]
        first, last = even[: len(even) // 2], even[len(even) // 2 :]
        for name in self._own_columns(sample)[:MOST_FEATURES] if len(first) >= WINDOW else ():
            column = first.columns[name]
            before = Reference.of_column(column, numeric=not isinstance(column, Categorical))
            figures = before.figures(before.count(last.columns[name], None))
            advice = "a model that learns follows that, but a fixed card may not"
            if found := shifts.of(name, figures, "in the first half of the source", advice):
                yield found

    def _own_columns(self, sample: Sample) -> list[Any]:
        """Our own features cannot leak, and some of them move with the calendar by design."""
        derived = self._recipe.derived
        return [name for name in sample.block.columns if name not in (*derived, *self._recipe.drop)]


def of_warnings(messages: Iterable[str]) -> list[Finding]:
    return [Finding("input", None, message) for message in messages]


def said_of(stream: object) -> dict[str, None]:
    """Return the warnings that were given when a stream was opened."""
    return dict.fromkeys(stream.warnings if isinstance(stream, Stream) else ())
