"""Which rows a fit keeps back: the last, or random ones where those would be no fair test."""

import numpy as np

from evaluators.findings import ClassOrder
from streamrules import arguments
from streamrules.data.vocabulary import Meanings
from streamrules.errors import option, warn
from streamrules.readers.log import reordered
from streamrules.readers.options import ReadOptions
from streamrules.streams.settled import Moment, start_of_last
from streamrules.streams.stream import Held, Stream, blocks_of, inherit
from streamrules.streams.targets import REGRESSION, numbers_of, peek_task

_SORTED = (
    "the rows have no times and are in order of outcome, so random ones are kept back, and the "
    "test is not out of time"
)


def with_holdout(stream: Stream, holdout: object, since: object) -> tuple[Stream, Moment | None]:
    """Return the stream in the order to use, and where its last so many labelled rows begin."""
    if not (share := arguments.number(option("holdout").rstrip("="), holdout, 0, 0.9)):
        return stream, None
    stream = (_mixed_if_sorted(stream) if since is None else None) or stream
    return stream, start_of_last(stream, share, since)


def _mixed_if_sorted(stream: Stream) -> Stream | None:
    """Return the rows in a seeded random order, if they have no times and go by their outcome."""
    if stream.recipe.time is not None or not _is_sorted(stream):
        return None
    mixed = Held(reordered(blocks_of(stream), ReadOptions(shuffle=True)))
    inherit(mixed, stream)
    mixed.warnings += (_SORTED,)
    warn(_SORTED)
    return mixed


def _is_sorted(stream: Stream) -> bool:
    task, blocks = peek_task(stream, blocks_of(stream))
    if task == REGRESSION:
        targets = np.concatenate([numbers_of(block) for block in blocks])
        steps = np.diff(targets[~np.isnan(targets)])
        return bool((steps > 0).any() != (steps < 0).any())
    order, classes = ClassOrder(), Meanings()
    for block in blocks:
        if block.stamps and block.stamps.times is not None:
            return False
        codes = list(map(classes.add, block.labels.values))
        order.observe(block.labels.mapped(codes, -1, np.int64), len(classes), None)
    return order.in_runs
