"""`streamrules serve --store`: kills, a million rows, and speed.

`serve.py` has the clients. Memory needs Linux.
"""

import asyncio
import contextlib
import itertools
import json
import random
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser
from serve import CLIENTS, NOTHING, SERVE, Client, rate, running

import streamrules
from generators import Bookings

STORED = (*SERVE, "card.json", "--store", "s.db")
TWO_HOURS_LATER = """
import runpy, time
now = time.time
time.time = lambda: now() + 7200
runpy.run_module("streamrules", run_name="__main__")
"""


def prepared(folder: str) -> list[dict]:
    """Write two cards, a third with history, and a model. Return rows that bring no time."""
    table = Bookings(length=30_000, guests=5000, seed=1).to_frame().drop(columns="due")
    plain = streamrules.read(table, drop=["id", "time", "guest"])
    streamrules.fit_card(plain).save(Path(folder, "card.json"))
    streamrules.fit_card(plain, lines=8).save(Path(folder, "other.json"))
    options = {"id": "id", "time": "time", "delay": "21d", "history": ["guest"], "drop": ["guest"]}
    streamrules.fit_card(streamrules.read(table, **options)).save(Path(folder, "history.json"))
    rows = table.drop(columns=["id", "time", "y"])
    (model := streamrules.Scorecard()).learn_many(rows.drop(columns="guest"), table.y)
    model.save(Path(folder, "m.model"))
    return json.loads(rows[:5000].to_json(orient="records"))


def bodies(rows: list[dict], size: int, ids: Iterator[int]) -> Iterator[bytes]:
    texts = itertools.cycle([json.dumps(x).encode() for x in rows])
    while True:
        items = b",".join(b'{"id":%d,"x":%s}' % (next(ids), next(texts)) for _ in range(size))
        yield b"[%s]" % items if size > 1 else items


def speed(folder: str, rows: list[dict]) -> str:
    ratios, ids = {}, itertools.count()
    with running(folder, "-c", NOTHING) as (_, idle):
        for card in ("card.json", "history.json"):
            with running(folder, *SERVE, card, "--store", f"{card}.db", "--short-history") as (
                _,
                port,
            ):
                asyncio.run(rate(port, bodies(rows, 1000, ids).__next__, 0.2))
                for size in (1, 1000) * 3:
                    served = asyncio.run(rate(port, bodies(rows, size, ids).__next__))
                    other = asyncio.run(rate(idle, bodies(rows, 1, ids).__next__))
                    ratios.setdefault((card, size), []).append(size * served / other)
    medians = pd.Series({key: statistics.median(rounds) for key, rounds in ratios.items()})
    return f"rows a second over the idle route's {other:,.0f}\n{medians.round(2).unstack()}"


def kills(folder: str, rows: list[dict]) -> str:
    """Each client repeats what was not acknowledged. One more approves two versions in turn."""
    places, draw, replies, notes = [[n] for n in range(CLIENTS)], random.Random(0), {}, []
    names = [
        streamrules.load_rules(Path(folder, f"{n}.json")).fingerprint for n in ("other", "card")
    ]

    async def ask(client: Client, place: list) -> None:
        while True:
            if (n := place[0]) not in replies:
                replies[n] = await client.json("/predict", {"id": n, "x": rows[n % len(rows)]})
            await client.json("/outcomes", {"id": n, "y": "stayed"})
            place[0] += CLIENTS

    async def approve(client: Client) -> None:
        await client.send("/versions", Path(folder, "other.json").read_bytes())
        while True:
            await client.json(
                f"/versions/{names[len(notes) % 2]}/approve", {"note": str(len(notes))}
            )
            notes.append(str(len(notes)))

    async def until_killed(process: subprocess.Popen, port: int, copies: bool) -> None:
        jobs = [*(ask(Client(port), place) for place in places), approve(Client(port))]
        work = asyncio.gather(*jobs, return_exceptions=True)
        await asyncio.sleep(draw.uniform(0.2, 1.2))
        if copies:
            before.update(replies)
            command = "-m", "streamrules", "backup", "s.db", "--output", "copy.db"
            await (
                await asyncio.create_subprocess_exec(sys.executable, *command, cwd=folder)
            ).wait()
        process.kill()
        assert all(isinstance(ending, OSError | EOFError) for ending in await work)

    before: dict = {}
    for number in range(20):
        with running(folder, *STORED) as started:
            asyncio.run(until_killed(*started, number == 10))
    store, copy = (sqlite3.connect(Path(folder, name)) for name in ("s.db", "copy.db"))
    query = "SELECT id, reply, label FROM rows JOIN decisions USING (number)"
    stored = [(int(key), json.loads(reply), y) for key, reply, y in store.execute(query)]
    by_id, trail = (
        {key: cells for key, *cells in stored},
        store.execute("SELECT note FROM audit WHERE action = 'approval'"),
    )
    lost = sum(by_id.get(n, [None])[0] != reply for n, reply in replies.items())
    lost += sum(
        not by_id[n][1] for first, (end,) in enumerate(places) for n in range(first, end, CLIENTS)
    )
    copied = {int(key) for key, *_ in copy.execute(query)}
    return (
        f"after 20 kills and {len(replies):,} decisions, {lost} decisions or outcomes were lost "
        f"and {len(stored) - len(by_id)} doubled; the trail has the {len(notes):,} approvals "
        f"in order: {[note for (note,) in trail] in (notes, [*notes, str(len(notes))])}; "
        f"a backup under load is {copy.execute('PRAGMA integrity_check').fetchone()[0]}, and lacks "
        f"{len(before.keys() - copied)} earlier decisions"
    )


def million(folder: str, rows: list[dict]) -> str:
    """The delay of all the rows ends while the service is down, so its upkeep has most to do."""
    ids, lines = itertools.count(), list[str]()
    late = "--delay", "1h", "--otherwise", "stayed"

    async def fill(client: Client) -> None:
        for body in itertools.islice(bodies(rows, 1000, ids), 1000):
            await client.send("/predict", body)

    async def waits(port: int, seconds: float) -> list[float]:
        durations, end = [], time.perf_counter() + seconds

        async def work(client: Client) -> None:
            for body in bodies(rows, 1, ids):
                if (start := time.perf_counter()) > end:
                    return
                await client.send("/predict", body)
                durations.append(time.perf_counter() - start)

        await asyncio.gather(*(work(Client(port)) for _ in range(CLIENTS)))
        return durations

    @contextlib.contextmanager
    def measured(seconds: float, *command: str) -> Iterator[tuple[int, list[float]]]:
        start = time.perf_counter()
        with running(folder, *command) as (process, port):
            asyncio.run(waits(port, 0.01))
            figures = [time.perf_counter() - start]
            figures += [asyncio.run(waits(port, seconds))]
            status = Path(f"/proc/{process.pid}/status").read_text()
            yield port, [*figures, int(re.search(r"VmHWM:\s+(\d+)", status)[1])]

    served = {
        "card": (*STORED, *late, "--keep", "70min"),
        "model": (*SERVE, "m.model", *late),
    }
    for name, command in served.items():
        with measured(0.1, *command):
            pass  # Kernels compile here.
        with measured(3, *command) as (port, empty):
            asyncio.run(fill(Client(port)))
        with measured(40, "-c", TWO_HOURS_LATER, *command[2:]) as (_, full):
            lines.append(
                f"{name}: a restart takes {full[0] / empty[0]:.2f} times an empty one's "
                f"{empty[0]:.1f} s, with {full[2] / empty[2]:.2f} times its "
                f"{empty[2] // 1024} MB; the longest request "
                f"took {max(full[1]) / np.median(empty[1]):.0f} times the usual "
                f"{1000 * np.median(empty[1]):.1f} ms"
            )
    return "\n".join(lines)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, kills, million)}
    options = parser(__doc__)
    options.add_argument("--part", action="append", choices=parts, help="only these")
    arguments = options.parse_args()
    warnings.simplefilter("ignore", streamrules.DataWarning)
    for part in arguments.part or parts:
        with tempfile.TemporaryDirectory() as folder:
            print(parts[part](folder, prepared(folder)), flush=True)
