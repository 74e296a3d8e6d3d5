"""Periodic holdout: training and testing by turns."""

from collections.abc import Iterable
from typing import Any

from evaluators import run
from evaluators.designs import PeriodicHoldout
from streamrules import arguments, plugins
from streamrules.errors import InputError


def _check_settings(every: int = 1000, size: int = 1000, **options: Any) -> None:
    arguments.whole("every", every, 1)
    arguments.whole("size", size, 1)
    if "window" in options:
        raise InputError("each test of a periodic holdout is one window; set every and size")
    run.check_settings(**options)


@plugins.evaluator(_check_settings, run.MEASURES)
def periodic_holdout(
    learner: Any,
    stream: Iterable[Any],
    every: int = 1000,
    size: int = 1000,
    *,
    warmup: int = 0,
    seed: int = 0,
    **options: Any,
) -> Any:
    """Train on `every` rows, test on the next `size` without learning them, and so on.

    The result is as that of `prequential`, over the rows that were tested, with a window for each
    test. The turns start after `warmup` rows. The other options are those of `compare`.

    References
    ----------
    Bifet, Holmes, Kirkby and Pfahringer, "MOA: Massive Online Analysis", 2010.

    Examples
    --------
    >>> from generators import SEA
    >>> from streamrules import VFDR
    >>> result = periodic_holdout(VFDR(), SEA(seed=1), every=4000, size=1000, limit=15_000)
    >>> result.rows, result.windows["row"].tolist()
    (3000, [5000, 10000, 15000])
    """
    _check_settings(every, size, **options)
    options |= {"window": every + size, "_design": PeriodicHoldout(size, warmup, every)}
    return run.prequential(learner, stream, warmup=warmup, seed=seed, **options)
