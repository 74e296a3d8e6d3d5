"""Refusing a file that has rows which a model has had already, as when two exports overlap."""

from collections.abc import Container, Iterable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pandas.util import hash_array

from streamrules.data.block import Block, Categorical, Column
from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.jit.arrays import Flags
from streamrules.logs.slips import DAY, seconds_of

Digests: TypeAlias = NDArray[np.uint64]
_ROWS_KEPT, _FILES_KEPT = 10_000, 1000
_RUN = 20
"""Rows may be alike by chance, but hardly so many of them in a row."""
_ROUNDING = 1e-6
_ADVICE = (
    "it would learn them twice, so give only the rows that came since, or resume an earlier copy"
)


class RowsHad:
    """Digests of a chain's latest rows and of its files, by which a repeat is told from a late row.

    `latest` is the time of the latest row, in seconds.
    """

    def __init__(self, saved: dict[str, list[int]], latest: float) -> None:
        self._rows = np.array(saved.get("rows", ()), np.uint64)
        self._files, self._latest = saved.get("files", []), latest

    def to_saved(self) -> dict[str, list[int]]:
        """Return the digests as JSON, which the constructor takes."""
        return {"rows": self._rows.tolist(), "files": self._files[-_FILES_KEPT:]}

    def checked(self, blocks: Iterable[Block], ignored: Container[FeatureName]) -> Iterator[Block]:
        """Pass on a file's blocks, and remember them. `ignored` features depend on other rows."""
        earlier, total, n_rows = self._rows, 0, 0
        for block in blocks:
            digests = _digests(block, ignored)
            if (repeated := self._repeated(block, digests, earlier)).any():
                place = f"{block.stamps.place(int(repeated.argmax()))}: " if block.stamps else ""
                raise InputError(f"{place}the model has had some of these rows; {_ADVICE}")
            self._rows = np.append(self._rows, digests)[-_ROWS_KEPT:]
            total, n_rows = (total + int(digests.sum())) % 2**64, n_rows + len(block)
            yield block
        if total in self._files:
            raise InputError(f"the model has had this file's rows; {_ADVICE}")
        if n_rows >= _RUN:
            self._files = [*self._files, total]

    def _repeated(self, block: Block, digests: Digests, earlier: Digests) -> Flags:
        """Flag the rows that are among the `earlier`, unless that may be chance."""
        repeated = self._late(block, can_tell=len(earlier) > 0)
        is_known = np.isin(digests, earlier)
        repeated |= bool(block.stamps) and _are_distinct(earlier)
        repeated &= is_known
        if not is_known.any() or len(earlier) < _RUN:
            return repeated
        # Where the earlier rows' end is this block's start, a shorter run is no chance either.
        seams = (n for n in range(1, _RUN) if np.array_equal(earlier[-n:], digests[:n]))
        repeated[0] |= any(_are_distinct(_runs(earlier, n)) for n in seams)
        if _are_distinct(earlier_runs := _runs(earlier)):
            repeated[np.flatnonzero(np.isin(_runs(digests), earlier_runs))] = True
        return repeated

    def _late(self, block: Block, can_tell: bool) -> Flags:
        """Flag the rows before the latest. Refuse those of which it cannot tell if they are new."""
        stamps = block.stamps
        if stamps is None or stamps.times is None or stamps.scale is None:
            return np.zeros(len(block), np.bool_)
        scale = stamps.scale
        lags = self._latest - seconds_of(stamps)
        if lags[0] > (DAY if can_tell else _ROUNDING):
            raise InputError(
                f"this source starts at {scale.written(stamps.times[0])}, but the model has had "
                f"rows up to {scale.written(scale.at(self._latest))}; give only the rows that came "
                "since, or resume an earlier copy"
            )
        return np.asarray(lags > _ROUNDING)


def _digests(block: Block, ignored: Container[FeatureName]) -> Digests:
    """Return a number for each row. A log's labels have no part in it, since they come later."""
    columns = {repr(name): column for name, column in block.columns.items() if name not in ignored}
    if (stamps := block.stamps) is None:
        columns["label"] = block.labels
    else:
        named = {"id": stamps.ids, "time": stamps.times}
        columns |= {name: cells for name, cells in named.items() if cells is not None}
    digests = np.zeros(len(block), np.uint64)
    for name, column in columns.items():
        digests += _hashed(column) * (hash_array(np.array([name], object)) | 1)
    return digests


def _hashed(column: Column) -> Digests:
    """Hash each cell. A missing one gets 0, whatever kind its column was taken for."""
    if isinstance(column, Categorical):
        hashes = hash_array(np.array(list(map(str, column.values)), object))
        return column.mapped(hashes.tolist(), 0, np.uint64)
    if column.dtype == object:
        return hash_array(column.astype(str).astype(object), categorize=False)
    numbers = column.astype(np.float64)
    return np.where(np.isnan(numbers), np.uint64(0), hash_array(numbers))


def _runs(digests: Digests, length: int = _RUN) -> Digests:
    """Return a digest of each run of consecutive rows."""
    if len(digests) < length:
        return digests[:0]
    return sliding_window_view(digests, length) @ (hash_array(np.arange(1, length + 1)) | 1)


def _are_distinct(digests: Digests) -> bool:
    return len(np.unique(digests)) == len(digests)
