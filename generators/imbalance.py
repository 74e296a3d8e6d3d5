"""A rare class for any stream."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from generators.base import BlockCursor, Derived, Source, random_for
from streamrules import arguments
from streamrules.data.block import Block, Example
from streamrules.data.meaning import position_of
from streamrules.data.values import Label
from streamrules.errors import InputError, listing
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.streams.stream import blocks_of, drift_widths_of
from streamrules.streams.targets import CLASSIFICATION, REGRESSION, task_of_stream

SPAN = 2000
"""The shares hold again after each span of this many rows of the source."""
PATIENCE = 200_000
"""A class that is absent for this many rows is an error, or an endless source would never yield."""


class Imbalance(Derived):
    """Leaves out rows at random, until the classes have the given shares.

    It keeps as many rows as it can, in their order, and every row that has no label. The source's
    drifts move to the rows that they now fall on.

    Parameters
    ----------
    stream
        Any stream that can be replayed, or a generator spec.
    shares
        A dict from classes to their shares. Classes that it leaves out divide the rest as they did
        before. A list has a share for every class, in sorted order.
    seed
        For the choice of rows.

    References
    ----------
    Wang, Minku and Yao, "A Systematic Study of Online Class Imbalance Learning with Concept
    Drift", 2018.

    Examples
    --------
    >>> rows = [({"a": n}, "fraud" if n % 2 else "fine") for n in range(190)]
    >>> labels = [y for _, y in Imbalance(rows, {"fraud": 0.05}, seed=1)]
    >>> len(labels), labels.count("fraud")
    (100, 5)
    """

    def __init__(
        self,
        stream: Source,
        shares: Mapping[Label, float] | Sequence[float],
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(stream, seed)
        if task_of_stream(self.stream) == REGRESSION:
            raise InputError("Imbalance thins classes, but this stream's target is a number")
        self.shares = shares
        self.n_samples = None
        self.known_task = CLASSIFICATION
        by_class = _by_class(shares, self.stream)
        self._classes, self._shares = list(by_class), _with_the_rest(by_class.values())
        self._move_drifts()

    def blocks(self) -> Iterator[Block]:
        spans = self._thinned_spans()
        return (block.take(np.flatnonzero(kept)) for block, kept in spans if kept.any())

    def _thinned_spans(self) -> Iterator[tuple[Block, Flags]]:
        """Yield each span of the source, with the rows of it to keep."""
        random = random_for(self._seed, "imbalance")
        taken = counts = np.zeros(len(self._shares), np.int64)
        rows_without_any = 0
        # Cut at fixed rows, so that the result does not depend on how the source was read.
        cursor = BlockCursor(blocks_of(self.stream))
        while len(block := cursor.take(SPAN)):
            groups = self._groups(block)
            counts = np.bincount(groups[groups >= 0], minlength=len(taken))
            quotas = _quotas(self._shares, taken, counts)
            kept = groups < 0
            for group, quota in enumerate(quotas):
                kept[random.choice(np.flatnonzero(groups == group), quota, replace=False)] = True
            taken = taken + quotas
            rows_without_any = 0 if quotas.any() else rows_without_any + len(block)
            if rows_without_any >= PATIENCE:
                raise self._absence(counts, f"for {PATIENCE:,} rows")
            yield block, kept
        if not taken.any():
            raise self._absence(counts, "beside the others")

    def _groups(self, block: Block) -> Ints:
        """Return each row's place among the shares, the last being for the rest, or -1."""
        places = [position_of(y, self._classes) for y in block.labels.values]
        rest = len(self._classes)
        groups = block.labels.mapped([rest if p is None else p for p in places], -1, np.int64)
        if self._shares[rest] == 0 and len(others := block.labels[groups == rest]):
            raise InputError(
                f"the shares of {listing(self._classes)} add up to 1, but the stream also has "
                f"{others.tolist()[0]!r}; give it a share, or 0 to leave it out"
            )
        return groups

    def _absence(self, counts: Ints, where: str) -> InputError:
        """Build the error for the first class that has a share and no rows."""
        group = int(np.argmax((counts == 0) & (self._shares > 0)))
        if group == len(self._classes):
            return InputError("the shares add up to less than 1, but the stream has no other class")
        return InputError(f"the stream has no row of the class {self._classes[group]!r} {where}")

    def _move_drifts(self) -> None:
        """Count the rows that are kept before each drift's start, middle and end."""
        if not self.drifts:
            return
        middles = np.array(self.drifts)
        halves = np.array(drift_widths_of(self)) // 2
        edges = np.array([middles - halves, middles, middles + halves])
        moved, row = np.zeros_like(edges), 0
        for _, kept in self._thinned_spans():
            moved += np.append(0, kept.cumsum())[np.clip(edges - row, 0, len(kept))]
            row += len(kept)
            if row >= edges.max():
                break
        self.drifts = tuple(moved[1].tolist())
        self.drift_widths = tuple((moved[2] - moved[0]).tolist())


def _by_class(shares: object, stream: Iterable[Example]) -> dict[Label, float]:
    if isinstance(shares, Mapping) and shares:
        return dict(shares)
    if not isinstance(shares, list | tuple) or not shares:
        raise InputError(f"shares must be a dict from classes to shares, or a list, not {shares!r}")
    classes = [label for _, label in BlockCursor(blocks_of(stream)).take(SPAN).labels.first_rows()]
    if len(classes) != len(shares):
        raise InputError(
            f"shares has {len(shares)} numbers, but the stream starts with the classes "
            f"{listing(classes)}; give a dict from classes to shares"
        )
    return dict(zip(sorted(classes, key=lambda y: (isinstance(y, str), y)), shares, strict=True))


def _with_the_rest(shares: Iterable[float]) -> Floats:
    given = [arguments.number("shares", share, 0, 1) for share in shares]
    if (rest := round(1 - math.fsum(given), 9)) < 0:
        raise InputError(f"shares must add up to at most 1, not to {sum(given):g}")
    return np.array([*given, rest])


def _quotas(shares: Floats, taken: Ints, available: Ints) -> Ints:
    """Return the most rows to keep of each class, so that all those kept so far have the shares."""
    wanted = shares > 0
    total = ((taken + available)[wanted] / shares[wanted]).min()
    quotas: Ints = np.clip(np.round(shares * total).astype(np.int64) - taken, 0, available)
    return quotas
