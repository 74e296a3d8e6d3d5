"""What users wait for besides learning: reading, starting up and compiling.

git worktree add ../release 8767860
python benchmarks/waiting.py --data FOLDER --release ../release
"""

import gzip
import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, timed_rounds
from process import run

import streamrules
from generators import SEA
from streamrules.readers.writing import write

LEARNERS = ("scorecard", "idra", "vfdr")
DATES = ["scheduled", "landed"]
FILES = {
    "covertype": ("streams/covertype.csv.gz", {}, {}),
    "flights": ("logs/flights.csv.gz", {}, {}),
    "flights without its dates": ("logs/flights.csv.gz", {"drop": DATES}, {}),
    "flights as a log": (
        "logs/flights.csv.gz",
        {"time": "scheduled", "label_time": "landed"},
        {"parse_dates": DATES},
    ),
}
"""Each file, with our options and those of pandas."""


def ratio(ours: object, theirs: object, repeats: int = 7) -> float:
    seconds = timed_rounds(ours, theirs, repeats=repeats)
    return float(np.median(seconds[:, 0] / seconds[:, 1]))


def reading(path: Path, ours: dict, theirs: dict) -> float:
    return ratio(
        lambda: sum(map(len, streamrules.read(path, **ours).blocks())),
        lambda: pd.read_csv(path, **theirs),
    )


def command(file: Path, learner: str) -> list[str]:
    return [sys.executable, "-m", "streamrules", "run", str(file), "--learner", learner]


def start_up(file: Path, learner: str) -> float:
    imports = [sys.executable, "-c", "import numba, pandas, river.base"]
    run(command(file, learner))
    pairs = [(run(command(file, learner)).seconds, run(imports).seconds) for _ in range(9)]
    return statistics.median(ours / theirs for ours, theirs in pairs)


def compiling(file: Path, learner: str, checkout: Path) -> float:
    """Return how much longer the first run takes than the second."""
    with tempfile.TemporaryDirectory() as cache:
        first, second = (
            run(command(file, learner), checkout, NUMBA_CACHE_DIR=cache).seconds for _ in range(2)
        )
    return first - second


def main(data: Path | None, release: Path | None, folder: Path) -> None:
    for name, (file, ours, theirs) in FILES.items() if data else ():
        (plain := folder / "plain.csv").write_bytes(gzip.decompress((data / file).read_bytes()))
        zipped, unzipped = (reading(path, ours, theirs) for path in (data / file, plain))
        print(f"reading {name}, over pandas: {zipped:.2f} gzipped, {unzipped:.2f} plain")
    write(SEA(seed=1).take(2000), small := folder / "small.csv")
    for learner in LEARNERS:
        print(f"a small run of {learner}, over the imports: {start_up(small, learner):.2f}")
    for learner in LEARNERS if release else ():
        here = Path(__file__).parents[1]
        now, then = (compiling(small, learner, checkout) for checkout in (here, release))
        print(f"compiling {learner}: {now:.1f} s, {now / then:.2f} of the release's {then:.1f} s")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--release", type=Path, help="a checkout whose compiling to compare with")
    arguments = options.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.data, arguments.release, Path(scratch))
