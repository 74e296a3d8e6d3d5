"""The base of streams that can be read in blocks, and what may be asked of any stream."""

from __future__ import annotations

import abc
import inspect
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from river.datasets.base import BINARY_CLF, MULTI_CLF, Dataset, SyntheticDataset

from streamrules import arguments
from streamrules.data.block import Block, Example
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.logs.recipe import NO_RECIPE, TIMING, Recipe, settle
from streamrules.pickling import picklable
from streamrules.streams.overrides import is_overridden
from streamrules.streams.spelling import respelled

if TYPE_CHECKING:
    import pandas as pd

    from streamrules.logs.counting import Counting

_Source = TypeVar("_Source", bound=Iterable[Any])
Names = Collection[FeatureName]
_INHERITED = (
    "drifts",
    "drift_widths",
    "knows_drifts",
    "class_order",
    "monotonic_cst",
    "known_task",
    "recipe",
    "lacks_target",
    "file_name",
    "warnings",
)
_LONGEST_SETTING = 100
_MOST_CELLS_HELD = 20_000_000
_CELLS_BESIDE_FEATURES = 10
"""What a row's id, times and label take in memory, counted in cells."""
ROWS_PER_BATCH = 1024
"""How many rows are gathered at a time from a stream that has no blocks."""


@picklable
class Stream(Dataset):
    """A River data set that also yields its rows in blocks. A subclass implements `blocks`.

    Attributes
    ----------
    n_samples
        The number of rows, if it is known.
    class_order, monotonic_cst
        For ordered classes, their order and the directions of the features.
    known_task
        `"classification"` or `"regression"`, if the labels can be only one of those.
    recipe
        How the rows were read, and when their labels are due.
    lacks_target
        Whether they have no column for the target, and so can only be scored.
    file_name
        That of the file that they were read from, if any.
    endless
        Whether the stream is known never to end.
    drifts, drift_widths
        For each known change of concept, the number of rows before its middle, and how many
        rows it lasts.
    knows_drifts
        Whether it is certain that there are no others, so that an alarm is false where none is.

    Examples
    --------
    >>> class Parity(Stream):
    ...     def blocks(self):
    ...         yield Block.of([({"n": n}, n % 2 == 0) for n in range(100)])
    >>> list(Parity().take(2))
    [({'n': 0}, True), ({'n': 1}, False)]
    """

    drifts: tuple[int, ...] = ()
    drift_widths: tuple[int, ...] = ()
    knows_drifts = endless = lacks_target = False
    recipe = NO_RECIPE
    file_name: str | None = None
    warnings: tuple[str, ...] = ()  # Those that were given when it was opened.
    known_task: str | None = None
    class_order: Any = None
    monotonic_cst: Any = None

    def __init__(
        self,
        *,
        n_samples: int | None = None,
        n_features: int | None = None,
        n_classes: int | None = None,
    ) -> None:
        task = BINARY_CLF if n_classes == 2 else MULTI_CLF
        super().__init__(task, n_features, n_samples, n_classes)  # type: ignore[no-untyped-call]

    @abc.abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Yield the rows from the start, the same each time."""

    def __iter__(self) -> Iterator[Example]:
        blocks, recipe = self.blocks(), self.recipe
        if recipe.target is not None:  # It was read, and so may be untidy.
            blocks = respelled(blocks, {*recipe.nominal, *recipe.history}, recipe.target)
        return itertools.chain.from_iterable(blocks)

    def take(self, k: int) -> Stream:
        """Return the first `k` rows, as a stream."""
        return _Head(self, arguments.whole("the number of rows to take", k))

    def to_frame(self) -> pd.DataFrame:
        """Return the table that a learner sees: the id, time, `due`, features and target.

        `due` is when the label may be learned. It is a time, or else the number of the last row
        that must first be answered. A label that never comes, or is pending, has none.
        """
        import pandas as pd

        from streamrules.streams import table

        check_ends(self)
        return pd.concat(table.frames(blocks_of(self), self.recipe), ignore_index=True)

    def read_for(self, remembered: Recipe, keep: Names = (), features: Names = ()) -> Self:
        """Return the rows as a model with this recipe needs them, if they can be read anew.

        The columns to `keep` are then among the features, even if they are dropped. A column that
        is one of the model's `features` in another spelling takes that feature's name.
        """
        return self

    def counted(self, counting: Counting, limit: int | None) -> Iterator[Block]:
        """Yield the first rows with their history, under the timing that an evaluator sets."""
        for name in TIMING:
            if getattr(counting.recipe, name) != getattr(self.recipe, name) and self.recipe.history:
                raise InputError(
                    f"this stream's history is already counted; give {option(name)} to `read`"
                )
        return first_rows(blocks_of(self), limit)

    def __repr__(self) -> str:
        names = [name for name in inspect.signature(type(self)).parameters if hasattr(self, name)]
        names = [name for name in names if not inspect.ismethod(getattr(self, name))]
        settings = ", ".join(f"{name}={_in_brief(getattr(self, name))}" for name in names)
        return f"{type(self).__name__}({settings})"


class _Head(Stream):
    """The first `k` rows of a stream."""

    def __init__(self, stream: Stream, k: int) -> None:
        n_rows = None if stream.n_samples is None else min(k, stream.n_samples)
        super().__init__(n_samples=n_rows, n_features=stream.n_features, n_classes=stream.n_classes)
        inherit(self, stream)
        self.task = stream.task
        self.drifts = tuple(row for row in self.drifts if row < k)
        self.drift_widths = self.drift_widths[: len(self.drifts)]
        self.stream = stream
        self.k = k

    def blocks(self) -> Iterator[Block]:
        return first_rows(blocks_of(self.stream), self.k)

    def counted(self, counting: Counting, limit: int | None) -> Iterator[Block]:
        return self.stream.counted(counting, self.k if limit is None else min(self.k, limit))

    def read_for(self, remembered: Recipe, keep: Names = (), features: Names = ()) -> Self:
        stream = self.stream.read_for(remembered, keep, features)
        return self if stream is self.stream else type(self)(stream, self.k)

    def __repr__(self) -> str:
        return f"{self.stream!r}.take({self.k})"


class Held(Stream):
    """Blocks that are already in memory."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._blocks = list(blocks)
        super().__init__(n_samples=sum(map(len, self._blocks)))

    def blocks(self) -> Iterator[Block]:
        return iter(self._blocks)


def follow_recipe(
    stream: _Source,
    remembered: Recipe,
    arguments: Recipe = NO_RECIPE,
    keep: Names = (),
    features: Names = (),
    needs_outcomes: bool = True,
) -> tuple[_Source, Recipe, Recipe]:
    """Return a stream as a model needs it read, the recipe that then holds, and its stated part.

    A caller's `arguments` prevail over the stream's options, and those over the `remembered` ones.
    """
    stated = arguments
    if isinstance(stream, Stream):
        stream = stream.read_for(remembered, keep, features)
        if needs_outcomes and stream.lacks_target and remembered.target is not None:
            raise no_outcomes(stream.recipe.target)
        if needs_outcomes and stream.lacks_target and stream.recipe.target is None:
            raise InputError(
                f"{stream} has events and no outcomes; make rows of them with `snapshots`"
            )
        stated = settle(stream.recipe, arguments, quietly=True)
    return stream, settle(remembered, stated), stated


def no_outcomes(target: FeatureName) -> InputError:
    """Return the refusal of a source that lacks the target which a model remembers."""
    return InputError(
        f"the column {target!r} is missing, which holds the outcomes; add it, empty where none is "
        f"known, or give {option('outcomes')}, or name another with {option('target')}"
    )


def inherit(stream: Stream, source: object) -> None:
    """Give a stream what is known about the one that it is made from."""
    for name in _INHERITED:
        setattr(stream, name, getattr(source, name, getattr(Stream, name)))


def as_stream(source: Iterable[Any]) -> Stream:
    """Return a `Stream` as it is, and hold the rows of any other."""
    return source if isinstance(source, Stream) else Held(blocks_of(source))


def kept_if_small(stream: Stream) -> Stream:
    """Hold in memory a stream that is to be read several times, unless it is large."""
    blocks = []
    n_cells = 0
    for block in blocks_of(stream):
        blocks.append(block)
        n_cells += len(block) * (len(block.columns) + _CELLS_BESIDE_FEATURES)
        if n_cells > _MOST_CELLS_HELD:
            if is_replayable(stream):
                return stream
            raise InputError(
                f"{stream} can be read only once, and is too large to hold; save it as a file"
            )
    held = Held(blocks)
    inherit(held, stream)
    return held


def first_rows(blocks: Iterator[Block], limit: int | None) -> Iterator[Block]:
    """Yield blocks until they hold `limit` rows, and read none beyond those."""
    for block in blocks if limit != 0 else ():
        yield block if limit is None or len(block) <= limit else block[:limit]
        if limit is not None and (limit := limit - len(block)) <= 0:
            return


def batched(examples: Iterable[Any]) -> Iterator[list[Example]]:
    """Gather rows into lists. Dicts are copied, since some sources reuse one."""
    rows = ((dict(x) if isinstance(x, dict) else x, *rest) for x, *rest in examples)
    while batch := list(itertools.islice(rows, ROWS_PER_BATCH)):
        yield batch


def blocks_of(source: Iterable[Any]) -> Iterator[Block]:
    """Read any stream of dicts in blocks. If a subclass has its own `__iter__`, that is read."""
    if isinstance(source, Stream) and not is_overridden(source, "__iter__"):
        return source.blocks()
    return map(Block.of, batched(source))


def is_replayable(source: object) -> bool:
    """Tell whether a stream can be read ahead and then read again."""
    if isinstance(source, Stream) and hasattr(source, "stream"):
        return is_replayable(source.stream)
    return isinstance(source, Dataset | Sequence) and getattr(source, "replayable", True)


def is_endless(source: object) -> bool:
    """Tell whether a stream is known never to end."""
    if isinstance(source, Stream):
        return source.endless
    return isinstance(source, SyntheticDataset) and source.n_samples is None


def limited(source: Iterable[Any], limit: int | None) -> Iterable[Any]:
    """Return the first `limit` rows of any stream, or all of them."""
    if limit is None:
        return source
    return source.take(limit) if isinstance(source, Stream) else itertools.islice(source, limit)


def check_ends(source: object) -> None:
    """Refuse a stream that is known never to end."""
    if is_endless(source):
        raise InputError(f"{source} never ends; take some of its rows first")


def drift_widths_of(source: object) -> tuple[int, ...]:
    """Return how many rows each of a stream's drifts lasts: 0, unless the stream says."""
    return tuple(getattr(source, "drift_widths", ())) or (0,) * len(getattr(source, "drifts", ()))


def _in_brief(argument: object) -> str:
    """Write an argument, unless it is a subclass's data, which reports would then print."""
    if isinstance(argument, list | tuple) and len(argument) > _LONGEST_SETTING:
        return f"<{len(argument):,} items>"
    return repr(argument)
