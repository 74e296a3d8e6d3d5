"""This checkout beside an earlier one: are the answers the same, and how fast is each job?

    git worktree add ../release COMMIT
    python benchmarks/against_release.py ../release --data FOLDER

Each side is a process of its own. They take turns, so both meet the machine in the same state.
The earlier checkout runs this file too, so its jobs use only the documented interface.
"""

import functools
import hashlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from common import REAL, SYNTHETIC, parser, table
from river import dummy

import streamrules
from evaluators import prequential, validate

LEARNERS = ("IDRA", "CREA", "VFDR", "Scorecard")
LOGS = ("flights", "noshow", "returns")
ROWS_ONE_BY_ONE, LOG_ROWS = 15_000, 60_000
Job = Callable[[], object]


class Held(streamrules.Stream):
    """Blocks in memory, so that reading them is not timed."""

    def __init__(self, stream: streamrules.Stream) -> None:
        super().__init__()
        self.held = list(stream.blocks())

    def blocks(self) -> Iterator[streamrules.Block]:
        return iter(self.held)


def by_rows(learner: type, rows: list) -> list:
    model, answers = learner(), []
    for x, y in rows:
        answers.append(model.predict_one(x))
        model.learn_one(x, y)
    return answers


def stream_jobs(name: str, data: Path | None) -> dict[str, Job]:
    """Return the researcher's jobs on one stream. Each returns its answers."""
    stream = Held(streamrules.read(table(name, data)))
    rows = list(stream.take(ROWS_ONE_BY_ONE))
    jobs = {"a River learner": lambda: prequential(dummy.PriorClassifier(), rows).kappa}
    for label in LEARNERS:
        learner = getattr(streamrules, label)
        jobs[f"{label} by blocks"] = lambda learner=learner: prequential(learner(), stream).kappa
        jobs[f"{label} by rows"] = functools.partial(by_rows, learner, rows)
    return jobs


def log_jobs(name: str, data: Path) -> dict[str, Job]:
    """Return the analyst's jobs on one log, with the history of its keys."""
    path = data / "logs" / f"{name}.csv.gz"
    options = json.loads((data / "logs" / "logs.json").read_text())[name]
    frame = pd.read_csv(path, nrows=LOG_ROWS)
    log = functools.partial(streamrules.read, frame, **options)
    card = streamrules.fit_card(log())
    rows = [x for x, *_ in log().take(2000)]
    return {
        "reading a log": lambda: sum(map(len, streamrules.read(path, **options).blocks())),
        "late labels": lambda: prequential(streamrules.VFDR(), log()).kappa,
        "fit_card": lambda: streamrules.fit_card(log()).fingerprint,
        "validate": lambda: validate(card, log()).bands.round(9).to_json(),
        "a card on a table": lambda: card.score_many(frame).to_numpy().tolist(),
        "a card by rows": lambda: [card.predict_proba_one(x) for x in rows],
    }


@functools.lru_cache(maxsize=1)
def jobs_on(name: str, data: Path | None) -> dict[str, Job]:
    return log_jobs(name, data) if name in LOGS else stream_jobs(name, data)


def work(data: Path | None) -> None:
    """Answer each request on standard input: a source's jobs, or a job's seconds and digest."""
    for line in sys.stdin:
        name, job = json.loads(line)
        jobs = jobs_on(name, data)
        if job is None:
            print(json.dumps(list(jobs)), flush=True)
            continue
        start = time.process_time()
        answers = jobs[job]()
        seconds = time.process_time() - start
        print(json.dumps([seconds, hashlib.sha256(repr(answers).encode()).hexdigest()]), flush=True)


def ask(side: subprocess.Popen, name: str, job: str | None = None) -> list:
    print(json.dumps([name, job]), file=side.stdin, flush=True)
    return json.loads(side.stdout.readline())


def main() -> None:
    options = parser(__doc__)
    options.add_argument("release", type=Path, help="a checkout of the earlier release")
    options.add_argument("--rounds", type=int, default=7)
    options.add_argument("--worker", action="store_true", help="run as one of the two sides")
    arguments = options.parse_args()
    if arguments.worker:
        return work(arguments.data)
    old, new = (
        subprocess.Popen(
            [sys.executable, *sys.argv, "--worker"],
            env=os.environ | {"PYTHONPATH": str(checkout)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for checkout in (arguments.release, Path(__file__).parents[1])
    )
    lines = []
    for name in (*SYNTHETIC, *((*REAL, *LOGS) if arguments.data else ())):
        for job in ask(new, name):
            same = ask(old, name, job)[1] == ask(new, name, job)[1]  # This compiles them too.
            rounds = range(arguments.rounds)
            ratios = [ask(old, name, job)[0] / ask(new, name, job)[0] for _ in rounds]
            lines.append((name, job, statistics.median(ratios), same))
    figures = pd.DataFrame(lines, columns=["source", "job", "speed", "same answers"])
    print("Speed, over that of the release\n", figures.round(2).to_string(index=False))
    means = {"speed": statistics.geometric_mean, "same answers": "all"}
    return print(figures.groupby("job", sort=False).agg(means).round(2))


if __name__ == "__main__":
    main()
