"""Nothing that was acknowledged is lost, and late outcomes go by the clock."""

import functools
import io
import json
import signal
import threading
import time

import httpx
import pytest

import streamrules
from streamrules import IDRA, InputError, Recipe, Scorecard
from tests.samples import loans

X, Y = loans(600)
ROWS, LABELS = json.loads(X.to_json(orient="records")), Y.tolist()


@pytest.fixture
def start(start):
    """These tests are not about the card, so a new model is one that is quick to compile."""
    return functools.partial(start, new=lambda: IDRA(warmup=20, check_every=9))


def send(client, numbers):
    for i in numbers:
        assert client.post("/predict", json={"id": i, "x": ROWS[i]}).status_code == 200
        if i >= 5:
            assert client.post("/learn", json={"id": i - 5, "y": LABELS[i - 5]}).status_code == 200


def test_a_crash_at_any_point_gives_the_same_model(start, tmp_path):
    send(steady := start(), range(90))
    expected = steady.get("/rules").text
    steady.service.close()
    (tmp_path / "m.model").unlink()
    for first in range(0, 90, 15):
        send(client := start(checkpoint_every=20), range(first, first + 8))
        client.service.tick()
        send(client, range(first + 8, first + 15))
    assert start().get("/rules").text == expected


def test_a_checkpoint_trims_the_journal(start):
    send(client := start(checkpoint_every=10), range(10))
    journal = client.service.engine.files.journal
    assert journal.sql.execute("SELECT count(*) FROM entries").fetchone() == (15,)
    client.service.tick()
    assert journal.sql.execute("SELECT count(*) FROM entries").fetchone() == (0,)


def test_a_full_disk_gives_503_and_harms_nothing(start):
    send(client := start(), range(10))
    database, before = client.service.engine.files.journal.sql, client.get("/rules").text
    database.execute("PRAGMA max_page_count = 1")  # SQLite then fails as it does on a full disk.
    lessons = [{"id": f"new {i}", "x": ROWS[i], "y": LABELS[i]} for i in range(300)]
    assert client.post("/learn", json=lessons).status_code == 503
    assert client.post("/predict", json={"x": ROWS[0]}).status_code == 200
    assert client.get("/rules").text == before
    assert "disk is full" in client.get("/status").json()["alerts"][0]
    database.execute("PRAGMA max_page_count = 1000000")
    assert client.post("/learn", json=lessons).json()["accepted"] == 300
    assert start().get("/rules").text == client.get("/rules").text != before


def test_a_journal_is_never_replayed_on_another_model(start, tmp_path):
    send(start(), range(10))
    IDRA().save(tmp_path / "m.model")
    with pytest.raises(InputError, match="labels for another model"):
        start()


def test_live_takes_over_what_a_crash_left(start, cli, monkeypatch):
    send(start(Scorecard()), range(10))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'{"id": 9, "y": "bad"}\n')))
    assert cli("live", "m.model") == ""
    assert streamrules.load("m.model").rules().population.rows == 6


def test_labels_wait_for_the_delay_and_silence_becomes_otherwise(start, clock):
    def counts(client):
        client.service.tick()
        status = client.get("/status").json()
        return [status[name] for name in ("waiting", "learned", "timed_out")]

    policy = {"delay": "100s", "otherwise": "good"}
    client = start(**policy)
    client.post("/predict", json=[{"id": i, "x": ROWS[i]} for i in range(3)])
    clock.now += 60
    client.post("/learn", json={"id": 1, "y": "bad"})
    client.post("/predict", json={"id": 3, "x": ROWS[3]})
    client = start(**policy)
    assert counts(client) == [4, 0, 0]
    clock.now += 50
    client = start(**policy)
    assert counts(client) == [1, 3, 2]
    assert client.post("/learn", json={"id": 0, "y": "bad"}).status_code == 409
    # The journal is replayed as it happened, whatever the options are now.
    client = start(delay="500s")
    assert counts(client) == [1, 3, 2]
    assert client.service.engine.answerer.classes == ("good", "bad")


def test_the_oldest_rows_expire(start):
    client = start(max_waiting=2)
    client.post("/predict", json=[{"id": i, "x": ROWS[i]} for i in range(5)])
    replies = [client.post("/learn", json={"id": i, "y": "bad"}).status_code for i in range(5)]
    assert replies == [404, 404, 404, 200, 200]
    assert client.get("/status").json()["expired"] == 3


def test_want_of_room_cuts_no_delay_short_and_favours_no_class(start, clock):
    policy = {"max_waiting": 100, "delay": "100s", "otherwise": "good"}
    client = start(**policy)
    for i in range(300):
        assert client.post("/predict", json={"id": i, "x": ROWS[i]}).status_code == 200
        if LABELS[i] == "bad":
            reply = client.post("/learn", json={"id": i, "y": "bad"})
            assert reply.status_code == (200 if i < 100 else 404)
    status = client.get("/status").json()
    assert [status[name] for name in ("waiting", "learned", "expired")] == [100, 0, 200]
    assert "raise --max-waiting" in status["alerts"][0]
    clock.now += 100
    (client := start(**policy)).service.tick()
    status = client.get("/status").json()
    assert (status["learned"], status["timed_out"]) == (100, LABELS[:100].count("good"))
    assert status["alerts"] == []


@pytest.mark.slow
def test_a_delay_holds_until_another_is_given(start, clock, server, cli, monkeypatch):
    clock.now = time.time()
    send(client := start(delay="12d", otherwise="good"), range(10))
    client.service.close()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"")))
    cli("live", "m.model")
    assert streamrules.load("m.model").recipe == Recipe(delay="12d", otherwise="good")
    for options, learned in (((), 0), (("--delay", "0s"), 5)):
        process, client = server("m.model", *options)
        client.post("/learn", json=[])  # Whatever is due is dealt with before any label.
        assert client.get("/status").json()["learned"] == learned
        process.terminate()
        process.wait()


@pytest.mark.parametrize("how", ["copy", "run", "an older copy"])
def test_waiting_rows_outlive_their_model(start, cli, tmp_path, how):
    send(client := start(), range(8))
    client.service.close()
    older = (tmp_path / "m.model").read_bytes()
    send(client := start(), range(8, 10))
    client.service.close()
    X.assign(y=Y).to_csv("loans.csv", index=False)
    cli("run", "loans.csv", "--learner=idra", "--save", "m.model" if how == "run" else "new.model")
    if how != "run":
        new = (tmp_path / "new.model").read_bytes()
        (tmp_path / "m.model").write_bytes(new if how == "copy" else older)
    client = start()
    replies = [client.post("/learn", json={"id": i, "y": "bad"}).status_code for i in range(3, 10)]
    assert replies == [404] * 2 + [200] * 5


def test_a_model_file_alone_has_its_waiting_rows_and_a_new_one_none(start, tmp_path):
    send(client := start(), range(10))
    client.service.close()
    (tmp_path / "m.model.waiting").rename(tmp_path / "aside")
    assert start().get("/status").json()["waiting"] == 5
    for path in tmp_path.glob("m.model*"):
        path.unlink()
    (tmp_path / "aside").rename(tmp_path / "m.model.waiting")
    assert start().get("/status").json()["waiting"] == 0


def test_a_card_that_is_not_there_starts_no_model(cli):
    assert "there is no card crad.json" in cli.refuses("serve", "crad.json", "--port", "0")


@pytest.mark.slow
def test_a_real_server_that_is_killed_among_many_clients(server, tmp_path):
    process, client = server("m.model", "--learner", "idra", "--checkpoint-every", 20)
    acknowledged, enough = set(), threading.Event()

    def teach(client, numbers):
        try:
            for i in numbers:
                client.post("/predict", json={"id": i, "x": ROWS[i]}).raise_for_status()
                client.post("/learn", json={"id": i, "y": LABELS[i]}).raise_for_status()
                acknowledged.add(i)
                if len(acknowledged) > 150:
                    enough.set()
        except httpx.TransportError:
            pass
        finally:
            enough.set()

    threads = [threading.Thread(target=teach, args=(client, range(n, 600, 8))) for n in range(8)]
    for thread in threads:
        thread.start()
    enough.wait()
    process.kill()
    for thread in threads:
        thread.join()
    process, client = server("m.model")
    assert (
        150 < len(acknowledged) <= client.get("/status").json()["learned"] <= len(acknowledged) + 8
    )
    again = [{"id": i, "y": LABELS[i]} for i in acknowledged]
    assert client.post("/learn", json=again).json()["accepted"] == 0
    client.post("/learn", json=[{"id": i, "x": ROWS[i], "y": LABELS[i]} for i in range(600)])
    rules = client.get("/rules").text
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    assert [path.name for path in tmp_path.iterdir()] == ["m.model"]
    model = streamrules.load(tmp_path / "m.model")
    assert model.rules().to_json() + "\n" == rules
    assert model.rules().fallback.outcome.probabilities[
        model.classes.index("bad")
    ] == pytest.approx((Y == "bad").mean())
