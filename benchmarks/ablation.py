"""What each stage of the Scorecard is worth: the change in each mean when it is taken out.

It takes a few minutes. Without `--data` the six logs are left out.
"""

import contextlib
import itertools
import tomllib
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import hard_cases
import lasting
import logs
import pandas as pd
from common import parser

from evaluators import prequential
from evaluators.experiments.plan import read_plan
from generators import SEA
from streamrules import Scorecard
from streamrules.learners.scorecard import constants, maintenance, sample
from streamrules.learners.scorecard import lasting as member
from streamrules.streams.stream import Held, Stream, blocks_of


def nothing(*_: object) -> list:
    return []


# Only what Python reads can be changed here: a kernel holds the constants it was compiled with.
WITHOUT = {
    "the faster filters": patch.object(constants, "SPEEDS", constants.SPEEDS[:1]),
    "current terms": patch.object(maintenance, "search", nothing),
    "the lasting member": patch.object(member, "refit", nothing),
    "forgetting the past": patch.object(sample, "restarted", lambda state: state),
    "groups of categories": patch.object(member, "propose_groups", nothing),
    "allowing for shared luck": patch.object(constants, "SPREAD_WEIGHT", 0.0),
    "dropping idle terms": patch.object(constants, "IDLE_IMPORTANCE", 0.0),
    "confirming a proposal": patch.object(constants, "CONFIRMATION", 0.01),
    "frequent refits when late": patch.object(constants, "LATE_REFIT_GROWTH", 2.0),
}


def short_streams() -> list[Stream]:
    """Return the streams of studies/forests.toml, with each of its seeds."""
    study = tomllib.loads((Path(__file__).parents[1] / "studies/forests.toml").read_text())
    plan = read_plan(study | {"learners": {"card": "scorecard"}, "evaluator": {"limit": 1}}, {})
    return [Held(blocks_of(itertools.islice(cell.build_stream(), 10_000))) for cell in plan.cells]


def means(streams: list[Stream], real: list[Stream]) -> Iterator[tuple[str, float]]:
    for timing, delay in (("instant", 0), ("late", 500)):
        runs = [prequential(Scorecard(), stream, delay=delay, warmup=600) for stream in streams]
        table = pd.concat(run.table() for run in runs).mean()
        yield f"accuracy, {timing}", 100 * table.accuracy
        yield f"terms, {timing}", table.rules
    sharp = SEA(thresholds=(9, 15, 8, 14), concept_length=20_000, noise=0.1, seed=1)
    yield "accuracy, long drifts", 100 * prequential(Scorecard(), sharp, delay=2000).accuracy
    if real:
        runs = [prequential(Scorecard(), stream, warmup=stream.n_samples // 5) for stream in real]
        yield "AUC, logs", 100 * sum(run.auc for run in runs) / len(runs)
        yield "new terms, flights", lasting.watched({"card": Scorecard()}, real[-1])[1].new_lines
    skewed = pd.DataFrame(dict(hard_cases.skewed_category(seed, False)) for seed in range(3))
    yield "AUC, skewed category", skewed.to_numpy().mean()


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    cases = short_streams(), [logs.held(logs.opened(data, name)) for name in logs.NAMES if data]
    by_stage = {}
    for stage, change in {"nothing": contextlib.nullcontext(), **WITHOUT}.items():
        with change:
            by_stage[stage] = dict(means(*cases))
    table = pd.DataFrame(by_stage).T
    table.iloc[1:] -= table.iloc[0]
    print(table.round(1).rename_axis("Without").to_string())
