"""This checkout beside an earlier one: are the answers the same, and how fast is each route?

    git worktree add ../release COMMIT
    python benchmarks/against_release.py ../release --data FOLDER

Each side is a process of its own. They take turns, so both meet the machine in the same state.
"""

import hashlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from common import REAL, SYNTHETIC, parser, table

import streamrules
from evaluators import prequential
from streamrules.streams.stream import Held

LEARNERS = ("IDRA", "CREA", "VFDR", "Scorecard")
ROWS_ONE_BY_ONE = 15_000


def work(data: Path | None) -> None:
    """Answer each request on standard input with a digest of the answers, or a time."""
    loaded = None
    for line in sys.stdin:
        name, learner, route = json.loads(line)
        if name != loaded:
            frame, loaded = table(name, data), name
            stream = Held(streamrules.read(frame).blocks())
            rows = list(stream.take(ROWS_ONE_BY_ONE))
        model, start = getattr(streamrules, learner)(), time.process_time()
        if route == "answers":
            answers = model.predict_then_learn(frame.iloc[:, :-1], frame.iloc[:, -1])
            print(
                json.dumps(hashlib.sha256(answers.probabilities.tobytes()).hexdigest()), flush=True
            )
            continue
        if route == "blocks":
            prequential(model, stream)
        for x, y in rows if route == "rows" else ():
            model.predict_one(x)
            model.learn_one(x, y)
        print(time.process_time() - start, flush=True)


def ask(side: subprocess.Popen, *request: str) -> float | str:
    print(json.dumps(request), file=side.stdin, flush=True)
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
    for name in (*SYNTHETIC, *(REAL if arguments.data else ())):
        for learner in LEARNERS:
            same = ask(old, name, learner, "answers") == ask(new, name, learner, "answers")
            lines.append({"stream": name, "learner": learner, "same answers": same})
            for route in ("blocks", "rows"):
                request = name, learner, route
                ratios = [ask(old, *request) / ask(new, *request) for _ in range(arguments.rounds)]
                lines[-1][route] = statistics.median(ratios)
    figures = pd.DataFrame(lines)
    print("Rows a second, over those of the release\n", figures.round(2).to_string(index=False))
    means = dict.fromkeys(["blocks", "rows"], statistics.geometric_mean) | {"same answers": "all"}
    return print(figures.groupby("learner").agg(means).round(2))


if __name__ == "__main__":
    main()
