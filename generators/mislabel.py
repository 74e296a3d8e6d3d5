"""Wrong labels for any stream."""

from collections.abc import Iterable, Iterator

import numpy as np

from generators.base import Derived, Source, exact_share, random_for
from streamrules import arguments
from streamrules.data.block import Block, Categorical
from streamrules.data.values import Label
from streamrules.data.vocabulary import Vocabulary
from streamrules.errors import InputError
from streamrules.streams.stream import blocks_of


class Mislabel(Derived):
    """Gives exactly a share of a stream's labelled rows another class, chosen at random.

    Parameters
    ----------
    stream
        Any stream that can be replayed, or a generator spec.
    share
        From 0 to 1.
    classes
        The classes to choose from. By default, those read so far.
    seed
        For the choice of rows and classes.

    References
    ----------
    Frénay and Verleysen, "Classification in the Presence of Label Noise: A Survey", 2014.

    Examples
    --------
    >>> rows = [({"a": 1}, "yes")] * 100
    >>> [y for _, y in Mislabel(rows, 0.05, classes=["yes", "no"], seed=1)].count("no")
    5
    """

    def __init__(
        self,
        stream: Source,
        share: float,
        *,
        classes: Iterable[Label] | None = None,
        seed: int | None = None,
    ) -> None:
        self.share = arguments.number("share", share, 0, 1)
        self.classes = arguments.names("classes", classes)
        super().__init__(stream, seed)

    def blocks(self) -> Iterator[Block]:
        random = random_for(self._seed, "mislabel")
        classes = Vocabulary(self.classes or ())
        n_labelled = 0
        for block in blocks_of(self.stream):
            positions = [classes.add(label) for label in block.labels.values]
            codes = block.labels.mapped(positions, -1, np.int64)
            labelled = np.flatnonzero(codes >= 0)
            wrong = labelled[exact_share(random, self.share, n_labelled, len(labelled))]
            if len(wrong):
                if len(classes) < 2:
                    raise InputError("the stream starts with one class only; list all in classes=")
                codes[wrong] += random.integers(1, len(classes), len(wrong))
                codes[wrong] %= len(classes)
            n_labelled += len(labelled)
            yield block.relabelled(Categorical(codes, tuple(classes)))
