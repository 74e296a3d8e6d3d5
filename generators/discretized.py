"""A stream with ranges in place of its numbers."""

import itertools
from collections.abc import Iterator

from generators.base import BlockCursor, Derived, Source
from streamrules.data.block import Block
from streamrules.data.ranges import Edges
from streamrules.errors import InputError, unknown
from streamrules.streams.stream import blocks_of
from streamrules.wrappers.discretizer import Discretizer


class Discretized(Derived):
    """A stream with each number replaced by its range, from the first row on.

    It keeps the stream's drifts, class order and directions.

    Parameters
    ----------
    stream
        Any stream, or a generator's spec.
    bins, binning, edges
        As for `streamrules.Discretizer`.
    warmup
        So many rows are read ahead to place the edges. Their labels are not looked at.
    seed
        Only for a spec that states none.

    References
    ----------
    Dougherty, Kohavi and Sahami, "Supervised and Unsupervised Discretization of Continuous
    Features", 1995.

    Examples
    --------
    >>> rows = [({"age": age}, age > 40) for age in (18, 25, 47, 70)]
    >>> [x["age"] for x, _ in Discretized(rows, bins=2)]
    ['(-inf, 30]', '(-inf, 30]', '(30, inf)', '(30, inf)']
    """

    def __init__(
        self,
        stream: Source,
        bins: int = 10,
        binning: str = "quantile",
        edges: Edges | None = None,
        warmup: int = 600,
        *,
        seed: int | None = None,
    ) -> None:
        self._untrained = Discretizer(bins=bins, binning=binning, edges=edges, warmup=warmup)
        self.bins, self.binning, self.warmup = bins, binning, warmup
        self.edges = self._untrained.edges
        super().__init__([] if isinstance(stream, Iterator) else stream, seed)
        if isinstance(stream, Iterator):  # Such as `take` of a River stream. One pass will do.
            self.stream = self._given["stream"] = stream

    def blocks(self) -> Iterator[Block]:
        blocks, ahead = itertools.tee(blocks_of(self.stream))
        first_rows = BlockCursor(ahead).take(self.warmup)
        del ahead  # Or every block would be kept for it.
        if not len(first_rows) and isinstance(self.stream, Iterator):
            raise InputError("this iterator has no rows left; to replay them, give a list")
        if len(first_rows):
            yield from map(self._fitted(first_rows).transform_block, blocks)

    def _fitted(self, rows: Block) -> Discretizer:
        for name in self.edges or ():
            if name not in rows.columns:
                raise unknown("feature in edges", name, rows.columns)
        discretizer = self._untrained.clone({"warmup": len(rows)})
        for x in rows.features():
            discretizer.learn_one(x)
        return discretizer
