"""Records the files in which rows wait for labels, and what a copy of each answers next.

Run it once per release, with that release importable:
`python -m tests.formats.record_waiting tests/formats/N`. It uses only documented commands.
"""

import contextlib
import gzip
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pandas as pd

from tests.formats.record_objects import bookings, designed_card, plain, shop

PROGRAM = [sys.executable, "-m", "streamrules"]
RECIPE = ["--id", "id", "--time", "time", "--label-time", "known", "--delay", "2d"]
RECIPE += ["--history", "guest", "--drop", "guest", "--calendar", "time"]
VFDR = ["--learner", "vfdr:grace_period=100,tie_threshold=1"]
COUNTS = ("learned", "waiting", "timed_out", "expired")
SHELVED = 1300
"""More rows than a service keeps in memory."""


def command(*arguments):
    return subprocess.run([*PROGRAM, *arguments], check=True, stdout=subprocess.PIPE, text=True)


@contextlib.contextmanager
def serving(*arguments, stop=subprocess.Popen.kill):
    line = [*PROGRAM, "serve", "m.model", "--port", "0", *arguments]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            matches = (re.search(r"serving at (\S+)", line) for line in process.stderr)
            url = next(filter(None, matches))[1]
            with httpx.Client(base_url=url, timeout=200, trust_env=False) as client:
                yield client
        finally:
            stop(process)
            process.communicate()


def post(client, path, body):
    return client.post(path, json=body).raise_for_status().json()


def counts(client):
    status = client.get("/status").json()
    return {name: status[name] for name in COUNTS}


def asks(log):
    rows = log.drop(columns=["id", "known", "y"]).astype({"time": str}).to_dict("records")
    return [{"id": id, "x": x} for id, x in zip(log["id"].tolist(), rows, strict=True)]


def outcomes(log):
    columns = log[["id", "y", "known"]].astype({"known": str})
    return columns.rename(columns={"known": "time"}).to_dict("records")


def quick_log():
    """Return a log whose outcomes come within days, so that a short one has some that are due."""
    log = bookings(1300)
    return log.assign(known=log["time"] + (log["known"] - log["time"]) / 6)


def make_chain(*options):
    log = quick_log()
    log[:800].to_csv("first.csv", index=False)
    log[800:].to_csv("next.csv", index=False)
    command("run", "first.csv", *RECIPE, *options, "--continues", "--save", "m.model")
    Path("first.csv").unlink()


def continue_chain():
    options = ["--resume", "m.model", "--continues", "--save", "m.model"]
    run = command("run", "next.csv", *options, "--json", "--predictions", "answers.csv")
    counted = json.loads(run.stdout)
    answers = plain(pd.read_csv("answers.csv"))
    return {"answers": answers, **{name: counted[name] for name in ("rows", "pending")}}


def make_store():
    log = quick_log()
    log[:500].to_csv("first.csv", index=False)
    command("run", "first.csv", *RECIPE, *VFDR, "--continues", "--save", "m.model")
    Path("first.csv").unlink()
    with serving("--store", "store.db", stop=subprocess.Popen.terminate) as client:
        post(client, "/predict", asks(log[500:560]))
        post(client, "/outcomes", outcomes(log[500:530]))
    with serving("--store", "store.db") as client:
        post(client, "/predict", asks(log[560:620]))
        post(client, "/outcomes", outcomes(log[530:590]))


def continue_store():
    log = quick_log()
    with serving("--store", "store.db") as client:
        return {
            "counts": counts(client),
            "decisions": [client.get(f"/decisions/{id}").json() for id in (510, 570, 610)],
            "outcomes": post(client, "/outcomes", outcomes(log[580:620])),
            "answers": post(client, "/predict", asks(log[620:1100:20])),
            "counts after": counts(client),
        }


def start_model(log):
    """Save a model that goes by the rows' own times, so that no answer depends on today's date."""
    log.drop(columns="known").to_csv("first.csv", index=False)
    recipe = ["--id", "id", "--time", "time", "--drop", "guest"]
    command("run", "first.csv", *recipe, *VFDR, "--save", "new.model")
    Path("first.csv").unlink()
    Path("new.model").replace("m.model")


def labels(log):
    return log[["id", "y"]].to_dict("records")


def shelf_logs():
    """Return rows to start from, rows that get labels, rows that wait, and rows to ask later."""
    log = bookings(2 * SHELVED + 110)
    return log[:100], log[100:][:SHELVED], log[100:][SHELVED:-10], log[-10:]


def make_shelf():
    first, labelled, waiting, _ = shelf_logs()
    start_model(first)
    with serving("--checkpoint-every", "3") as client:
        post(client, "/predict", asks(labelled))
        post(client, "/learn", labels(labelled))
        post(client, "/predict", asks(waiting))
        post(client, "/learn", labels(waiting[:20]))


def continue_shelf():
    _, labelled, waiting, later = shelf_logs()
    with serving() as client:
        before = counts(client)
        post(client, "/learn", labels(labelled[:10]))
        repeated = counts(client)
        post(client, "/learn", labels(waiting[20::2]))
        answers = post(client, "/predict", asks(later))
        return {"counts": [before, repeated, counts(client)], "answers": answers}


def make_replaced():
    log = quick_log()
    start_model(log[:100])
    with serving(stop=subprocess.Popen.terminate) as client:
        post(client, "/predict", asks(log[300:360]))
        post(client, "/learn", labels(log[300:320]))
    start_model(log[:300])


def continue_replaced():
    log = quick_log()
    with serving() as client:
        before = counts(client)
        post(client, "/learn", labels(log[320:350]))
        answers = post(client, "/predict", asks(log[360:370]))
        return {"counts": [before, counts(client)], "answers": answers}


def make_events():
    lines, rows = shop()
    designed_card().save("m.model")
    lines[:-100].to_csv("events.csv", index=False)
    with serving("--store", "store.db", "--events", "events.csv") as client:
        post(client, "/predict", {"id": 1, "x": customers(rows)[0]})
        deliver(client, lines[-100:])
    Path("events.csv").unlink()


def customers(rows):
    return [{"customer": key, "time": "2024-10-27"} for key in rows.customer[-9:].tolist()]


def deliver(client, lines):
    headers = {"Content-Type": "text/csv", "Idempotency-Key": "last"}
    return client.post("/events/events", content=lines.to_csv(index=False), headers=headers).json()


def continue_events():
    lines, rows = shop()
    with serving("--store", "store.db") as client:
        answers = post(client, "/predict", [{"x": x} for x in customers(rows)])
        return {
            "repeat": deliver(client, lines[-100:]),
            "scores": [answer["score"] for answer in answers],
            "decision": client.get("/decisions/1").json(),
        }


CASES = {
    "chain": (lambda: make_chain("--learner", "scorecard:max_rules=5"), continue_chain),
    "chain-otherwise": (lambda: make_chain(*VFDR, "--otherwise", "stayed"), continue_chain),
    "store": (make_store, continue_store),
    "shelf": (make_shelf, continue_shelf),
    "replaced": (make_replaced, continue_replaced),
    "events": (make_events, continue_events),
}
"""For each case, a function that leaves files in the current folder, and one that goes on."""


def unpack(case, folder):
    for path in (case / "files").iterdir():
        (folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))


def record(folder):
    folder.mkdir(exist_ok=False)
    for name, (make, go_on) in CASES.items():
        (files := folder / name / "files").mkdir(parents=True)
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            make()
            for path in Path().iterdir():  # SQLite's own log is kept, as a kill leaves it.
                if not path.name.endswith((".lock", "-shm")):
                    content = gzip.compress(path.read_bytes(), mtime=0)
                    (files / f"{path.name}.gz").write_bytes(content)
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            unpack(folder / name, Path())
            answers = json.dumps(go_on()).encode()
        (folder / name / "answers.json.gz").write_bytes(gzip.compress(answers, mtime=0))


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve() / "waiting")
