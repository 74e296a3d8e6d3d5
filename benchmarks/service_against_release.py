"""The service's rates over those of an earlier checkout, which serves the same files in turn.

    git worktree add ../release COMMIT
    pip install --no-deps --target ../release ../release
    python benchmarks/service_against_release.py ../release

The second command gives that checkout its own entry points.
"""

import asyncio
import contextlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from common import parser
from serve import CLIENTS, SERVE, Client, running

SETUPS = {
    "model": ("m.model",),
    "model with a store": ("m.model", "--store", "s.db"),
    "card": ("card.json",),
    "card with a store": ("card.json", "--store", "s.db"),
    "card with history": ("history.json", "--store", "s.db"),
}
PREPARE = "import json, store; json.dump(store.prepared('.'), open('rows.json', 'w'))"
HERE = Path(__file__).resolve().parent
Exchange = list[tuple[str, bytes]]


def exchanges(
    rows: list[dict], ids: Iterator[int], size: int, has_ids: bool, outcome_route: str | None
) -> Iterator[Exchange]:
    """Yield what one client sends at a time: some rows, and perhaps then their outcomes."""
    texts = [json.dumps(x).encode() for x in rows]
    while True:
        numbers = list(itertools.islice(ids, size))
        asks = [b'{%s"x":%s}' % (b'"id":%d,' % n * has_ids, texts[n % len(rows)]) for n in numbers]
        labels = [
            b'{"id":%d,"y":"%s"}' % (n, b"stayed" if n % 9 else b"cancelled") for n in numbers
        ]
        sent = [("/predict", asks), *[(outcome_route, labels)] * bool(outcome_route)]
        yield [(path, b"[%s]" % b",".join(items) if size > 1 else items[0]) for path, items in sent]


async def rate(port: int, traffic: Iterator[Exchange], seconds: float) -> float:
    async def work(client: Client) -> int:
        count = 0
        while time.perf_counter() < start + seconds:
            for path, body in next(traffic):
                await client.send(path, body)
            count += 1
        return count

    start = time.perf_counter()
    counts = await asyncio.gather(*(work(Client(port)) for _ in range(CLIENTS)))
    return sum(counts) / (time.perf_counter() - start)


@contextlib.contextmanager
def copy_of(files: str, checkout: Path) -> Iterator[str]:
    """Yield a fresh copy of some files, in which Python finds a checkout's code."""
    os.environ["PYTHONPATH"] = str(checkout)
    with tempfile.TemporaryDirectory() as folder:
        yield shutil.copytree(files, folder, dirs_exist_ok=True)


def served(files: str, release: Path, setup: str, rounds: int) -> dict[str, float]:
    rows, ids = json.loads(Path(files, "rows.json").read_text()), itertools.count()
    route = None if setup == "card" else "/learn" if setup == "model" else "/outcomes"
    kinds = {"rows": (False, None), "with ids": (True, None)}
    kinds |= {"and outcomes": (True, route)} if route else {}
    speeds = {}
    for size in (1, 1000):
        with contextlib.ExitStack() as stack:
            ports = []
            for checkout, more in ((release, ()), (HERE.parent, ("--short-history",))):
                folder = stack.enter_context(copy_of(files, checkout))
                ports += stack.enter_context(running(folder, *SERVE, *SETUPS[setup], *more))[1:]
            for kind, arguments in reversed(kinds.items()):
                traffic = exchanges(rows, ids, size, *arguments)
                rates = [
                    [asyncio.run(rate(port, traffic, seconds)) for port in ports]
                    for seconds in (0.1, *[0.6] * rounds)
                ]
                speeds[f"{size} {kind}"] = statistics.median(new / old for old, new in rates[1:])
    return speeds


def live(files: str, release: Path, rounds: int) -> float:
    rows = json.loads(Path(files, "rows.json").read_text())
    pairs = itertools.islice(exchanges(rows, itertools.count(), 1, True, "/learn"), 20_000)
    lines = [body + b"\n" for pair in pairs for _, body in pair]

    def seconds(checkout: Path, n_lines: int) -> float:
        with copy_of(files, checkout) as folder:
            command, sent = [sys.executable, *SERVE[:2], "live", "m.model"], lines[:n_lines]
            start = time.perf_counter()
            subprocess.run(
                command, input=b"".join(sent), cwd=folder, capture_output=True, check=True
            )
            return time.perf_counter() - start

    old, new = (
        min(seconds(checkout, len(lines)) for _ in range(rounds))
        - min(seconds(checkout, 200) for _ in range(2))
        for checkout in (release, HERE.parent)
    )
    return old / new


def main() -> None:
    options = parser(__doc__)
    options.add_argument("release", type=Path, help="a checkout of the earlier release")
    options.add_argument("--rounds", type=int, default=3)
    options.add_argument("--setup", action="append", choices=[*SETUPS, "live"], help="only these")
    arguments = options.parse_args()
    release, speeds = arguments.release.resolve(), {}
    with tempfile.TemporaryDirectory() as files:
        old_code = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, (release, release / "benchmarks")))
        }
        subprocess.run([sys.executable, "-c", PREPARE], cwd=files, env=old_code, check=True)
        for setup in arguments.setup or [*SETUPS, "live"]:
            if setup == "live":
                speeds[setup] = {"1 and outcomes": live(files, release, arguments.rounds)}
            else:
                speeds[setup] = served(files, release, setup, arguments.rounds)
    print("Rows a second, over the release's, by the rows in a request")
    print(pd.DataFrame(speeds).T.round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
