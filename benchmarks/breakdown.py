"""Where the time of a `prequential` call goes, as mean shares over the streams."""

import collections
import contextlib
import functools
import time
from collections.abc import Callable
from unittest import mock

import pandas as pd
from common import REAL, SYNTHETIC, parser, table

import streamrules
from evaluators import prequential
from evaluators.scoring.classification import Baselines, Tally
from streamrules.base import encoding
from streamrules.streams.stream import Held

LEARNERS = {
    "IDRA": streamrules.IDRA(),
    "VFDR as MOA": streamrules.VFDR(rule_prediction="majority"),
}


def seconds_by_stage(learner: streamrules.RuleLearner, stream: Held) -> pd.Series:
    seconds = collections.Counter()

    def timed(stage: str, function: Callable) -> Callable:
        @functools.wraps(function)
        def call(*arguments: object, **options: object) -> object:
            start = time.perf_counter()
            result = function(*arguments, **options)
            seconds[stage] += time.perf_counter() - start
            return result

        return call

    stages = {
        "kernel": [(type(learner), "_run")],
        "maintenance": [(type(learner), "_maintain")],
        "encoding": [(encoding, "find_novelty"), (encoding, "encode_batch")],
        "scoring": [(Baselines, "mark"), *((Tally, n) for n in ("begin", "score", "close_window"))],
    }
    with contextlib.ExitStack() as stack:
        for stage, places in stages.items():
            for owner, name in places:
                stack.enter_context(
                    mock.patch.object(owner, name, timed(stage, getattr(owner, name)))
                )
        timed("other", prequential)(learner, stream)
    seconds["kernel"] -= seconds["maintenance"]  # Which it includes, as "other" includes them all.
    seconds["other"] -= sum(seconds[stage] for stage in stages)
    return pd.Series(seconds)


def shares(learner: streamrules.RuleLearner, stream: Held) -> pd.Series:
    runs = [seconds_by_stage(learner.clone(), stream) for _ in range(4)]
    seconds = pd.DataFrame(runs[1:]).median()  # The first compiles.
    return 100 * seconds / seconds.sum()


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    names = (*SYNTHETIC, *(REAL if data else ()))
    streams = [Held(streamrules.read(table(name, data)).blocks()) for name in names]
    for name, learner in LEARNERS.items():
        mean = pd.DataFrame(shares(learner, stream) for stream in streams).mean()
        print(f"{name}: " + ", ".join(f"{stage} {share:.0f}%" for stage, share in mean.items()))
