"""What history gives the learning Scorecard on six real logs, and what it costs to count."""

import resource
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import logs
import numpy as np
import pandas as pd
from common import best_seconds, parser

import streamrules
from evaluators import prequential

_ROWS_AT_ONCE = 500_000


def learning(data: Path) -> pd.DataFrame:
    """Test then train, with the first fifth unscored."""
    aucs = {}
    for name in logs.NAMES:
        for history in (False, True):
            log = logs.held(logs.opened(data, name, history))
            result = prequential(streamrules.Scorecard(), log, warmup=log.n_samples // 5)
            aucs["history" if history else "alone", name] = 100 * result.auc
    return pd.Series(aucs).unstack()[list(logs.NAMES)]


def write_log(path: Path, n_rows: int) -> None:
    """Write a year of orders, by a tenth as many customers."""
    random = np.random.default_rng(0)
    for start in range(0, n_rows, _ROWS_AT_ONCE):
        ids = np.arange(start, start + _ROWS_AT_ONCE)
        part = pd.DataFrame({"id": ids, "time": ids * (365 * 86_400) // n_rows})
        part["customer"] = np.char.add(
            "c", random.integers(n_rows // 10, size=len(ids)).astype(str)
        )
        part["y"] = random.integers(2, size=len(ids))
        part.to_csv(path, mode="a", header=not start, index=False)


def count(path: str) -> None:
    options = {"id": "id", "time": "time", "time_format": "s", "delay": "30d"}
    stream = streamrules.read(path, **options, history="customer", drop="customer")
    next(stream.blocks())
    start = time.perf_counter()
    deque(stream.blocks(), maxlen=0)
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def growth() -> None:
    figures = []
    for n_rows in (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as folder:
            write_log(path := Path(folder, "log.csv"), n_rows)
            printed = subprocess.check_output([sys.executable, __file__, "--count", str(path)])
        figures.append(list(map(float, printed.split())))
    (short, _), (long, megabytes) = figures
    print(f"Ten million rows with a million keys take {megabytes:,.0f} MB")
    print(f"They take {long / short:.1f} times as long as a tenth of each ({long:.0f} s)")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--count", help="only read this made-up log")
    options.add_argument("--quick", action="store_true", help="leave out the ten million rows")
    if (given := options.parse_args()).count:
        count(given.count)
        return
    print(learning(given.data).round(1).to_string())
    streams = [logs.opened(given.data, "flights", history) for history in (False, True)]
    alone, counted = best_seconds(*(lambda s=s: deque(s.blocks(), maxlen=0) for s in streams))
    print(
        f"Three keys make flights take {counted / alone:.2f} times as long to read ({alone:.2f} s)"
    )
    if not given.quick:
        growth()


if __name__ == "__main__":
    main()
