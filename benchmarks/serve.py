"""`streamrules serve`: its speed beside a route that does nothing, kills and memory.

The clients are plain sockets in this process, and cost both servers the same. Memory needs Linux.
"""

import asyncio
import contextlib
import itertools
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from common import parser, table

from streamrules import Scorecard

CLIENTS = 16
NOTHING = """
from fastapi import FastAPI
from streamrules.serving.http import server
app = FastAPI()
@app.post("/predict")
async def nothing():
    return {}
server.start_logging()
server.run(app, server.listen("127.0.0.1", 0))
"""
SERVE = ("-m", "streamrules", "serve", "--port", "0")


@contextlib.contextmanager
def running(folder: str, *command: str) -> Iterator[tuple[subprocess.Popen, int]]:
    log = Path(folder, "log")
    with (
        log.open("w") as errors,
        subprocess.Popen([sys.executable, *command], cwd=folder, stderr=errors) as process,
    ):
        while not (address := re.search(r"serving at .*:(\d+)", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        try:
            yield process, int(address[1])
        finally:
            process.kill()


class Client:
    def __init__(self, port: int) -> None:
        self.port, self.streams = port, None

    async def send(self, path: str, body: bytes = b"") -> bytes:
        reader, writer = self.streams = self.streams or await asyncio.open_connection(
            "127.0.0.1", self.port
        )
        start = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        writer.write(
            f"{start}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            + body
        )
        head = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        assert head.startswith(b"HTTP/1.1 200"), reply
        return reply

    async def json(self, path: str, body: object = None) -> dict:
        return json.loads(await self.send(path, json.dumps(body).encode() if body else b""))


async def rate(port: int, body: Callable[[], bytes], seconds: float = 1.5) -> float:
    async def work(client: Client) -> int:
        count = 0
        while time.perf_counter() < start + seconds:
            await client.send("/predict", body())
            count += 1
        return count

    start = time.perf_counter()
    counts = await asyncio.gather(*(work(Client(port)) for _ in range(CLIENTS)))
    return sum(counts) / (time.perf_counter() - start)


def examples(name: str, data: Path | None, folder: str) -> tuple[list[dict], list]:
    """Save a model of the stream's first 5,000 rows, and return the others, shuffled."""
    frame = table(name, data).sample(frac=1, random_state=0)
    labels = frame.pop(frame.columns[-1])
    (model := Scorecard()).learn_many(frame[:5000], labels[:5000])
    model.save(Path(folder, "m.model"))
    model.freeze().save(Path(folder, "card.json"))
    return json.loads(frame[5000:].to_json(orient="records")), labels[5000:].tolist()


def speed(folder: str, rows: list[dict], _: list) -> str:
    ids, texts = itertools.count(), [json.dumps(x).encode() for x in rows[:1000]]
    many = b"[%s]" % b",".join(b'{"x":%s}' % text for text in texts)
    bodies = {
        "one row": lambda: b'{"x":%s}' % texts[next(ids) % 1000],
        "one row with an id": lambda: b'{"id":%d,"x":%s}' % (n := next(ids), texts[n % 1000]),
        "1,000 rows": lambda: many,
        "1,000 rows with ids": lambda: (
            b"[%s]" % b",".join(b'{"id":%d,"x":%s}' % (next(ids), t) for t in texts)
        ),
    }
    ratios: dict = {}
    with running(folder, "-c", NOTHING) as (_, idle):
        for served in ("m.model", "card.json"):
            with running(folder, *SERVE, served) as (_, port):
                asyncio.run(rate(port, bodies["1,000 rows"], 0.2))
                for name, body in list(bodies.items()) * 3:
                    requests, other = (
                        asyncio.run(rate(port, body)),
                        asyncio.run(rate(idle, bodies["one row"])),
                    )
                    ratios.setdefault((served, name), []).append(
                        requests * (1000 if "000" in name else 1) / other
                    )
    medians = pd.Series({key: statistics.median(rounds) for key, rounds in ratios.items()})
    return f"rows a second over the idle route's {other:,.0f}\n{medians.round(2).unstack(0)}"


def kills(folder: str, rows: list[dict], labels: list) -> str:
    served = ("alone.model",), ("stored.model", "--store", "s.db")
    return "\n".join(killed(folder, rows, labels, *arguments) for arguments in served)


def killed(folder: str, rows: list[dict], labels: list, *served: str) -> str:
    """Each client repeats whatever was not acknowledged, as a real one would."""
    places, draw = [[n, "/predict"] for n in range(CLIENTS)], random.Random(0)

    async def work(client: Client, place: list) -> None:
        with contextlib.suppress(OSError, asyncio.IncompleteReadError):
            while True:
                n, path = place
                key, value = ("x", rows) if path == "/predict" else ("y", labels)
                await client.json(path, {"id": n, key: value[n % len(rows)]})
                place[:] = (n, "/learn") if path == "/predict" else (n + CLIENTS, "/predict")

    async def until_killed(process: subprocess.Popen, port: int) -> None:
        asyncio.get_running_loop().call_later(draw.uniform(0.2, 1.5), process.kill)
        await asyncio.gather(*(work(Client(port), place) for place in places))

    async def finish(client: Client) -> int:
        for n in (n for n, path in places if path == "/learn"):
            await client.json("/learn", {"id": n, "y": labels[n % len(rows)]})
        return (await client.json("/status"))["learned"]

    for _ in range(20):
        with running(folder, *SERVE, *served, "--checkpoint-every", "500") as started:
            asyncio.run(until_killed(*started))
    with running(folder, *SERVE, *served) as (_, port):
        learned = asyncio.run(finish(Client(port)))
    sent = sum(n // CLIENTS + (path == "/learn") for n, path in places)
    return (
        f"after 20 kills of {served[0]}, {sent:,} labels were acknowledged and {learned:,} learned"
    )


def memory(folder: str, rows: list[dict], labels: list) -> str:
    async def work(client: Client, numbers: range) -> None:
        for n in numbers:
            await client.json("/predict", {"id": n, "x": rows[n % len(rows)]})
            await client.json("/learn", {"id": n, "y": labels[n % len(rows)]})

    async def tenth(port: int, start: int) -> None:
        await asyncio.gather(
            *(work(Client(port), range(start + n, start + 50_000, CLIENTS)) for n in range(CLIENTS))
        )

    sizes = []
    with running(folder, *SERVE, "m.model") as (process, port):
        for start in range(0, 500_000, 50_000):
            asyncio.run(tenth(port, start))
            status = Path(f"/proc/{process.pid}/status").read_text()
            sizes.append(int(re.search(r"VmRSS:\s+(\d+)", status)[1]) // 1024)
    return f"MB after each 100,000 requests: {sizes}"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, kills, memory)}
    options = parser(__doc__)
    options.add_argument("--part", action="append", choices=parts, help="only these")
    arguments = options.parse_args()
    stream = "bank" if arguments.data else "SEA noise 10"
    for part in arguments.part or parts:
        with tempfile.TemporaryDirectory() as folder:
            print(
                f"{stream}: {parts[part](folder, *examples(stream, arguments.data, folder))}",
                flush=True,
            )
