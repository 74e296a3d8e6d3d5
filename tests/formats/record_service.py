"""Records what a killed service leaves, and a store.

python tests/formats/record_service.py tests/formats/N
"""

import json
import re
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import httpx

import streamrules
from generators import SEA, Bookings

ROWS = list(SEA(noise=0.1, seed=1).take(500))
CASES = {"lag": [], "delay": ["--delay", "2s", "--otherwise", "false"]}


def serve(model, options):
    command = [sys.executable, "-m", "streamrules", "serve", model, "--port", "0", *options]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    url = next(
        match[1] for line in process.stderr if (match := re.search(r"serving at (\S+)", line))
    )
    return process, httpx.Client(base_url=url, timeout=200, trust_env=False)


def send(client, numbers):
    for i in numbers:
        client.post("/predict", json={"id": i, "x": ROWS[i][0]})
        if i >= 40 and i % 7:
            client.post("/learn", json={"id": i - 40, "y": ROWS[i - 40][1]})
        if i % 50 == 0:
            client.post("/learn", json={"x": ROWS[i][0], "y": ROWS[i][1], "w": 2})


def record(folder):
    folder.mkdir(exist_ok=False)
    for name, options in CASES.items():
        process, client = serve(model := str(folder / f"{name}.model"), options)
        send(client, range(350))
        process.terminate()
        process.wait()
        process, client = serve(model, options)
        send(client, range(350, 500))
        time.sleep(3)
        expected = {path: client.get(f"/{path}").json() for path in ("rules", "status")}
        process.kill()
        process.wait()
        (folder / f"{name}.json").write_text(json.dumps(expected))
        database = sqlite3.connect(f"{model}.db")
        database.execute("VACUUM")
        database.close()  # This folds the log that SQLite keeps beside it into the one file.
        Path(f"{model}.lock").unlink(missing_ok=True)


def record_store(folder):
    """Keep a store, and what a copy of it answers next."""
    folder.mkdir(exist_ok=False)
    table = Bookings(length=2000, guests=40, seed=1).to_frame()
    log = streamrules.read(table, id="id", time="time", label_time="due", history=["guest"])
    (card := streamrules.fit_card(log)).save(path := str(folder / "card.json"))
    rows = table[:200].drop(columns=["id", "due", "y"]).astype({"time": str}).to_dict("records")
    asks = [{"id": f"d{i}", "x": x} for i, x in enumerate(rows)]
    process, client = serve(path, ["--store", str(store := folder / "store.db")])
    expected = {"decided": client.post("/predict", json=asks[:-1]).json()[1], "next": asks[-1]}
    outcomes = [{"id": f"d{i}", "y": table.y[i], "time": str(table.due[i])} for i in range(150)]
    client.post("/outcomes", json=outcomes).raise_for_status()
    rival = json.loads(streamrules.fit_card(log, lines=card.n_lines - 1).to_json())
    client.post("/versions", json=rival).raise_for_status()
    expected["audit"] = client.get("/audit").json()
    backup = [sys.executable, "-m", "streamrules", "backup", store, "--output", folder / "copy"]
    subprocess.run(backup, check=True)
    expected["reply"] = client.post("/predict", json=asks[-1]).json()
    process.terminate()
    process.wait()
    for store_file in folder.glob("store.db*"):
        store_file.unlink()
    (folder / "copy").rename(store)
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    record(Path(sys.argv[1]) / "service")
    record_store(Path(sys.argv[1]) / "store")
