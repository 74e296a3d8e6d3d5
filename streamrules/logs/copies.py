"""Finding the rows that a log has more than once, as it does where two exports overlap."""

import numpy as np
import pandas as pd

from streamrules.data.block import Block, Categorical
from streamrules.errors import InputError, listing
from streamrules.jit.arrays import Ints
from streamrules.logs.timing import stamps_of, times_of


class Copies:
    """Finds the rows that have the id, the time and the cells of an earlier row.

    It is given a log's blocks in order of time, and keeps only the rows of the latest moment.
    """

    def __init__(self) -> None:
        self._latest: Block | None = None

    def originals(self, block: Block) -> tuple[Block, Ints]:
        """Return a block after the kept rows, and the place there of each row's first copy."""
        stamps = block.stamps
        if not len(block) or stamps is None or stamps.ids is None or stamps.times is None:
            return block, np.arange(len(block))
        parts = [self._latest, block] if self._latest else [block]
        ids = np.concatenate([np.asarray(stamps_of(part).ids, object) for part in parts])
        are_unique = len({*ids.tolist()}) == len(ids)
        # Joining is slow, and needed only for a copy or a moment that outlasts the block.
        rows = block if are_unique and stamps.times[0] < stamps.times[-1] else Block.join(parts)
        times, places = times_of(rows), np.arange(len(rows))
        self._latest = rows[int(times.searchsorted(times[-1])) :]
        if are_unique:
            return rows, places
        cells = (c.codes if isinstance(c, Categorical) else c for c in rows.columns.values())
        alike = pd.Series(places).groupby([ids, times, *cells], dropna=False, sort=False)
        originals = np.where(pd.isna(ids) | (ids == ""), places, alike.transform("min"))
        outcomes = pd.Series(rows.labels.codes).where(rows.labels.codes >= 0).groupby(originals)
        if len(torn := np.flatnonzero(outcomes.transform("nunique") > 1)):
            labels = {*rows.labels[np.flatnonzero(originals == torn[0])].tolist()} - {None}
            raise InputError(
                f"id {ids[torn[0]]} comes twice at one time, with the outcomes "
                f"{listing(sorted(labels, key=str))}; keep only one, or give each row its own id"
            )
        return rows, originals

    def once(self, block: Block) -> Block:
        """Keep one copy of each row: the first with an outcome, or else the first."""
        rows, originals = self.originals(block)
        if (originals == np.arange(len(rows))).all():
            return block
        order = np.lexsort((rows.labels.codes < 0, originals))
        kept = np.sort(order[np.unique(originals[order], return_index=True)[1]])
        n_earlier = len(rows) - len(block)
        return block[kept[kept >= n_earlier] - n_earlier]
