"""Every kind of service gives the backtest's answers, whatever goes wrong on the way."""

import contextlib
import functools
import io
import itertools
import json
import sqlite3
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import streamrules
from evaluators import prequential
from streamrules import Scorecard, fit_card, read
from streamrules.base import modelfile
from streamrules.cli.app import main
from streamrules.serving.database import Database
from tests.payments import OPTIONS, payments, rows_of
from tests.samples import fingerprint

HISTORY = {"history": ["shop", "card"], "drop": ["note", "card"], "positive": "fraud"}
TIMINGS = {"delay": {"delay": "1d"}, "otherwise": {"delay": "3d", "otherwise": "fine"}}
SETUPS = ["card", "card with a store", "model", "model with a store"]
LOG = payments(360, seed=3)
LOG.loc[LOG.known > LOG.paid.max(), ["known", "outcome"]] = None
OTHER = {"fraud": "fine", "fine": "fraud"}


@functools.cache
def backtest(setup, timing):
    """Return what makes the model or the card, and the chances that it gives the log's rows."""
    options = OPTIONS | TIMINGS[timing] | ({} if setup == "card" else HISTORY)
    if setup.startswith("card"):
        card = fit_card(read(payments(4000), **options))
        return lambda: card, card.predict_proba_many(LOG, short_history=True)["fraud"].tolist()
    parts, model = [], Scorecard()
    prequential(model, read(LOG, **options), on_answers=lambda _, by: parts.extend(by.values()))
    chances = [
        row[part.classes.index("fraud")] if "fraud" in part.classes[: len(row)] else 0
        for part in parts
        for row in np.nan_to_num(part.probabilities).tolist()
    ]

    def new():
        (untrained := Scorecard()).recipe = model.recipe
        return untrained

    return new, chances


def traffic(seed):
    """Yield lists of rows, each followed by outcomes in any order, none after it is needed.

    Some outcomes are wrong at first, and are corrected while there is still time.
    """
    random, rows, start = np.random.default_rng(seed), rows_of(LOG), 0
    unsent, wrong = [], []
    while start < len(rows):
        stop = start + 1
        while stop < len(rows) and hours(start, stop) < 20 and random.random() < 0.9:
            stop += 1
        yield "/predict", [{"id": x["id"], "x": x} for x in rows[start:stop]]
        labelled = LOG[start:stop].dropna(subset="outcome").itertuples()
        unsent += [{"id": r.id, "y": r.outcome, "time": r.known} for r in labelled]
        soon = str(pd.Timestamp(LOG.paid.iloc[min(stop, len(rows) - 1)]) + pd.Timedelta("21h"))
        urgent = [o for o in unsent if o["time"] <= soon or random.random() < 0.3]
        mistaken = [
            o for o in unsent if o not in urgent and o not in wrong and random.random() < 0.2
        ]
        wrong += mistaken
        sent = urgent + [o | {"y": OTHER[o["y"]]} for o in mistaken]
        yield "/outcomes", [sent[place] for place in random.permutation(len(sent))]
        unsent, start = [o for o in unsent if o not in urgent], stop


def hours(first, last):
    return (
        pd.Timestamp(LOG.paid.iloc[last]) - pd.Timestamp(LOG.paid.iloc[first])
    ).total_seconds() / 3600


def chances_in(answers):
    return [answer["probabilities"].get("fraud", 0) for answer in answers]


@pytest.fixture
def failing(monkeypatch):
    """`failing(n)` is a context in which the n-th write fails. It yields whether that came."""
    left, failed = [None], []

    def guarded(method):
        def write(self, *arguments):
            is_read = arguments and arguments[0].lstrip().startswith(("SELECT", "PRAGMA", "BEGIN"))
            if left[0] is not None and not is_read:
                left[0] -= 1
                if left[0] < 0:
                    failed.append(True)
                    raise sqlite3.OperationalError("database or disk is full")
            return method(self, *arguments)

        return write

    for name in ("execute", "execute_many", "commit"):
        monkeypatch.setattr(Database, name, guarded(getattr(Database, name)))

    @contextlib.contextmanager
    def context(n_writes):
        left[0] = n_writes
        failed.clear()
        yield failed
        left[0] = None

    return context


def seen_from_outside(client):
    status = client.get("/status").json()
    del status["state"], status["alerts"], status["findings"]
    return status, client.get("/rules").text, client.get("/audit").text


def post_despite_failures(client, failing, path, **body):
    """Let each write of a request fail in turn. Each time it must have changed nothing."""
    before = seen_from_outside(client)
    for n_writes in itertools.count():
        with failing(n_writes) as failed:
            reply = client.post(path, **body)
        if not failed:
            break
        assert reply.status_code == 503
        assert seen_from_outside(client) == before
    return reply


def check_retry(client, path, body, reply, has_store):
    again = client.post(path, json=body).json()
    if path == "/outcomes":
        assert {result["result"] for result in again["results"]} <= {"repeated"}
    elif has_store:
        assert again == reply.json()


def approve_and_go_back(client, rival, failing, started):
    first = client.get("/versions").json()[0]["version"]
    client.post("/versions", json=json.loads(rival.to_json())).raise_for_status()
    for version in (rival.fingerprint, first):
        path = f"/versions/{version}/approve"
        post_despite_failures(client, failing, path, json={"note": "why"}).raise_for_status()
        client = started()
        assert client.get("/status").json()["version"].startswith(version)
    return client


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("setup", SETUPS)
def test_over_http(start, failing, setup, timing):
    new, expected = backtest(setup, timing)
    has_store, answers, asked = setup.endswith("store"), [], []

    def started():
        return start(new(), store={} if has_store else None)

    client, rival = started(), replace(backtest("card with a store", timing)[0](), page=False)
    for step, (path, body) in enumerate(traffic(seed=1)):
        if setup == "card" and path == "/outcomes":
            continue
        if step in (40, 41):
            reply = post_despite_failures(client, failing, path, json=body)
        else:
            reply = client.post(path, json=body)
        assert reply.status_code == 200
        if path == "/predict":
            answers += reply.json()
            asked.append(body)
        else:
            assert {result["result"] for result in reply.json()["results"]} <= {
                "recorded",
                "corrected",
            }
        if step % 7 == 3:  # The reply was lost in a kill.
            check_retry((client := started()), path, body, reply, has_store)
        if step == 50:  # A queue sends old rows again, most of which have had their outcomes.
            client.post("/predict", json=asked[-3]).raise_for_status()
        if step % 11 == 5:
            client.service.engine.checkpoint()
        if step % 23 == 20:
            client.service.close()
            client = started()
        if step == 30 and has_store:
            client = approve_and_go_back(client, rival, failing, started)
    assert chances_in(answers) == pytest.approx(expected, abs=1e-12)
    assert np.std(expected) > 0.05
    assert len({answer["version"].partition("+")[0] for answer in answers}) == 1


@pytest.mark.parametrize("setup", ["model", "model with a store"])
def test_a_checkpoint_that_fails_at_any_point_loses_nothing(start, failing, monkeypatch, setup):
    new, expected = backtest(setup, "otherwise")
    options, answers = {"store": {} if setup.endswith("store") else None}, []
    client, write = start(new(), **options), modelfile.write

    def write_or_fail(*arguments):
        Database.execute(client.service.store.database, "DELETE FROM facts WHERE 0")
        client.service.store.database._connection.rollback()
        write(*arguments)

    for step, (path, body) in enumerate(traffic(seed=2)):
        reply = client.post(path, json=body).json()
        answers += reply if path == "/predict" else []
        if 30 <= step < 54:
            save = client.service.engine.close if step % 2 else client.service.engine.checkpoint
            with monkeypatch.context() as patch, failing((step - 30) // 2):
                patch.setattr(modelfile, "write", write_or_fail)
                with contextlib.suppress(OSError, sqlite3.OperationalError):
                    save()
            client = start(new(), **options)
    assert chances_in(answers) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("timing", TIMINGS)
def test_live(cli, capsys, failing, monkeypatch, timing):
    """It takes no corrections. After a failure, the lines since the checkpoint are sent again."""
    new, expected = backtest("model", timing)
    new().save("m.model")
    truth, answers = dict(zip(LOG.id, LOG.outcome, strict=True)), {}
    messages = [message for _, body in traffic(seed=1) for message in body]
    lines = [json.dumps(m) + "\n" for m in messages if m.get("y", "") in ("", truth[m["id"]])]
    lines = [line for line in lines for _ in range(1 + line.endswith('30:00"}\n'))]

    def send(part):
        """Return the exit status, the replies, and how many lines the model first covered."""
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("".join(part).encode())))
        status, (out, err) = (
            main(["live", "m.model", "--checkpoint-every=100"]),
            capsys.readouterr(),
        )
        return status, map(json.loads, out.splitlines()), int(err.split("covers ")[1].split()[0])

    for n_writes in (700, 40, 500, None):
        *_, covered = send([])
        with failing(n_writes):
            status, replies, _ = send(lines[covered:])
        assert bool(status) == bool(n_writes)
        answers |= {reply["id"]: reply for reply in replies if "error" not in reply}
    assert chances_in(answers.values()) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("setup", ["model", "model with a store"])
def test_a_model_s_history_is_right_after_late_outcomes_and_corrections(start, cli, setup, timing):
    """The model comes from a file of the log, whose counts are its balance."""
    LOG.to_csv("log.csv", index=False)
    backtest(setup, timing)[0]().save("m.model")
    first = LOG[:120].copy()
    first.loc[first.known > first.paid.max(), ["known", "outcome"]] = None
    first.to_csv("first.csv", index=False)
    cli("run", "log.csv", "--resume=m.model", "--continues", "--save=whole.model")
    cli("run", "first.csv", "--resume=m.model", "--continues", "--save=m.model")
    options, rows = {"store": {} if setup.endswith("store") else None}, rows_of(LOG)
    late = LOG.dropna(subset="outcome").query("known > @first.paid.max() or index >= 120")
    if timing == "otherwise":  # Those that the file has timed out are in the balance.
        late = late[pd.to_datetime(late.paid) + pd.Timedelta("3D") > first.paid.max()]
    outcomes = [{"id": row.id, "y": row.outcome, "time": row.known} for row in late.itertuples()]
    client = start(**options)
    client.post("/predict", json=[{"id": x["id"], "x": x} for x in rows[120:300]])
    wrong = [outcome | {"y": OTHER[outcome["y"]]} for outcome in outcomes[::3]]
    client.post("/outcomes", json=wrong)
    client.service.close()
    client = start(**options)
    client.post("/predict", json=[{"id": x["id"], "x": x} for x in rows[300:-1]])
    client.post("/outcomes", json=outcomes)
    client.post("/predict", json={"id": rows[-1]["id"], "x": rows[-1]})
    (waiting,) = (
        row for row in client.service.engine.waiting.rows() if row.id == str(rows[-1]["id"])
    )
    *_, (x, _) = read(LOG, **OPTIONS | HISTORY | TIMINGS[timing])
    names = streamrules.load("whole.model").recipe.history_features
    assert {n: waiting.x.get(n) for n in names} == pytest.approx({n: x.get(n) for n in names})
    client.service.close()
    later = pd.DataFrame(rows[-20:]).assign(paid="2025-03-01 00:00:00")
    served, whole = (streamrules.load(name) for name in ("m.model", "whole.model"))
    assert fingerprint(served) != fingerprint(whole)  # It cannot unlearn.
    features = (model.recipe.apply(later, history=model.key_history) for model in (served, whole))
    pd.testing.assert_frame_equal(*features, check_like=True)
