"""What reading times and scheduling labels by them costs, on the flights log.

Both runs read the file. The untimed one drops the log's columns, and learns each label at once.
"""

import functools
import statistics

from common import parser, timed_rounds

import streamrules
from evaluators import prequential

OUTCOMES = ["minutes_late", "very_late"]
LOG = {"id": "id", "time": "scheduled", "label_time": "landed"}


def untimed(learner: type, source: object) -> None:
    prequential(learner(), streamrules.read(source, "late", drop=[*OUTCOMES, *LOG.values()]))


def timed(learner: type, source: object) -> None:
    log = streamrules.read(source, "late", drop=OUTCOMES, **LOG)
    prequential(learner(), log, delay="12h", window="7d")


if __name__ == "__main__":
    path = parser(__doc__).parse_args().data / "logs" / "flights.csv.gz"
    for learner in (streamrules.Scorecard, streamrules.IDRA):
        jobs = (functools.partial(run, learner, path) for run in (timed, untimed))
        seconds = timed_rounds(*jobs, repeats=6)[1:]  # The first round may compile.
        ratio = statistics.median(seconds[:, 0] / seconds[:, 1])
        print(f"{learner.__name__}: timed over untimed {ratio:.2f} (target 1.5)")
