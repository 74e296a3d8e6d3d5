"""Nothing that was acknowledged is lost, and late outcomes go by the clock."""

import asyncio
import functools
import io
import json
import logging
import shutil
import signal
import threading
import time

import httpx
import pytest

import streamrules
from streamrules import IDRA, InputError, Recipe, Scorecard
from streamrules.base import modelfile
from streamrules.serving import engine
from streamrules.serving.http import service
from streamrules.serving.store import waiting
from tests.samples import fingerprint, loans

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


def test_a_checkpoint_forgets_the_features_of_settled_rows_and_then_the_rows(start, monkeypatch):
    def sizes():
        tables = ("lessons", "waiting", "rows")
        return [client.service.store.database.first(f"SELECT count(*) FROM {t}")[0] for t in tables]

    send(client := start(checkpoint_every=10), range(10))
    assert sizes() == [5, 5, 10]
    client.service.tick()
    assert sizes() == [0, 5, 10]
    monkeypatch.setattr(waiting, "REMEMBERED", 3)
    client.post("/learn", json={"id": 9, "y": "bad"})
    client.service.engine.checkpoint()
    assert sizes() == [0, 4, 7]
    replies = [client.post("/learn", json={"id": i, "y": LABELS[i]}) for i in (2, 3)]
    assert [reply.status_code for reply in replies] == [404, 200]


def test_a_full_disk_gives_503_and_harms_nothing(start):
    send(client := start(), range(10))
    database, before = client.service.store.database, client.get("/rules").text
    database.execute("PRAGMA max_page_count = 1")  # SQLite then fails as it does on a full disk.
    lessons = [{"id": f"new {i}", "x": ROWS[i], "y": LABELS[i]} for i in range(300)]
    assert client.post("/learn", json=lessons).status_code == 503
    assert client.post("/predict", json={"x": ROWS[0]}).status_code == 200
    assert client.get("/rules").text == before
    assert "disk is full" in client.get("/status").json()["alerts"][0]
    database.execute("PRAGMA max_page_count = 1000000")
    assert client.post("/learn", json=lessons).json()["accepted"] == 300
    assert start().get("/rules").text == client.get("/rules").text != before


def test_the_lessons_of_a_crash_are_never_given_to_another_model(start, tmp_path):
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
    # What has been learned stays so, whatever the options are now.
    client = start(delay="500s")
    assert counts(client) == [1, 3, 2]
    assert client.service.engine.served.answerer.classes == ("good", "bad")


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
    replies = [client.post("/learn", json={"id": i, "y": LABELS[i]}).json() for i in range(3, 10)]
    assert [reply["accepted"] for reply in replies] == [0] * 2 + [1] * 5
    # An older copy also learns the labels that its own waiting rows have had since.
    assert client.get("/status").json()["learned"] == (10 if how == "an older copy" else 5)


def test_a_model_file_alone_has_its_waiting_rows_and_a_new_one_none(start, tmp_path):
    send(client := start(), range(10))
    client.service.close()
    (tmp_path / "m.model.db").rename(tmp_path / "aside")
    assert start().get("/status").json()["waiting"] == 5
    for path in tmp_path.glob("m.model*"):
        path.unlink()
    (tmp_path / "aside").rename(tmp_path / "m.model.db")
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


@pytest.mark.parametrize("store", [None, {}])
def test_a_backup_is_one_whole_file_and_a_part_is_refused(start, cli, tmp_path, store):
    send(client := start(store=store), range(60))
    cli("backup", "m.model", "--output", "copy.model")
    assert streamrules.load("copy.model").rules() == client.service.engine.served.answerer.rules()
    shutil.copy("m.model", "part.model")
    database = "s.db" if store == {} else "part.model.db"
    assert database in cli.refuses("serve", "part.model", "--port", "0")
    assert database in cli.refuses("run", "sea", "--limit=9", "--resume", "part.model")
    for path in [*tmp_path.glob("m.model.*"), *tmp_path.glob("s.db*")]:
        path.unlink()
    with pytest.raises(InputError, match=r"waiting rows and any history of .* were in"):
        start(store=store)
    shutil.copy("copy.model", "m.model")
    client = start(store=store)
    assert client.get("/status").json()["waiting"] == 5
    assert client.post("/learn", json={"id": 9, "x": ROWS[9], "y": LABELS[9]}).json()["repeated"]


def test_a_model_takes_its_rows_from_one_database_to_another(start, tmp_path):
    send(steady := start(), range(40))
    expected = fingerprint(steady.service.engine.learning.answers.model)
    steady.service.close()
    for path in tmp_path.glob("m.model*"):
        path.unlink()
    send(start(), range(10))
    for first, store in ((10, {}), (20, None), (30, {})):
        send(client := start(store=store), range(first, first + 10))
        assert client.get("/status").json()["waiting"] == 5
        learned = fingerprint(client.service.engine.learning.answers.model)
        client.service.close()
    assert learned == expected


@pytest.mark.parametrize("replaced", [False, True])
def test_very_many_rows_stay_in_the_database_after_a_stop(start, tmp_path, replaced):
    send(client := start(), range(10))
    client.service.engine.close(most_waiting=4)
    assert modelfile.read(tmp_path / "m.model")[1]["waiting"]["rows"]["id"] == []
    if replaced:
        IDRA().save(tmp_path / "m.model")
    assert start().post("/learn", json={"id": 9, "y": "bad"}).json()["accepted"] == 1


def test_a_run_between_two_services_learns_no_row_twice(start, cli, tmp_path):
    (model := IDRA()).recipe = Recipe(id="id", time="at", target="y", delay="1h")
    log = X[:30].assign(id=range(30), at=[f"2025-01-01 {i // 3:02}:{i % 3}0" for i in range(30)])
    rows = json.loads(log.to_json(orient="records"))
    client = start(model)
    client.post("/predict", json=[{"id": x["id"], "x": x} for x in rows[:10]])
    client.post("/learn", json=[{"id": i, "y": LABELS[i]} for i in range(1, 10)])
    client.service.close()
    log.assign(y=Y)[10:].to_csv("more.csv", index=False)
    cli("run", "more.csv", "--resume=m.model", "--continues", "--save=m.model")
    client = start()
    client.post("/predict", json={"x": rows[0] | {"at": "2025-01-01 23:00"}})
    assert client.get("/status").json()["waiting"] == 1
    client.post("/learn", json={"id": 0, "y": "bad"}).raise_for_status()
    assert client.service.engine.served.answerer.learner._count_labels() == 30


def test_a_model_that_cannot_learn_the_waiting_rows_leaves_them(start, tmp_path):
    send(client := start(), range(10))
    client.service.close()
    first = (tmp_path / "m.model").read_bytes()
    (other := IDRA()).learn_one({"job": 1.5}, "bad")
    other.save(tmp_path / "m.model")
    with pytest.raises(InputError, match=r"cannot go on with the rows in .*'job'"):
        start()
    (tmp_path / "m.model").write_bytes(first)
    assert start().get("/status").json()["waiting"] == 5


def test_no_row_expires_unless_asked_and_then_its_outcome_is_told(start):
    for options, expected in (({"max_waiting": 2}, "expired"), ({}, "recorded")):
        client = start(store={}, **options)
        client.post("/predict", json=[{"id": f"{expected} {i}", "x": ROWS[i]} for i in range(5)])
        sent = {"id": f"{expected} 0", "y": "bad"}
        assert client.post("/outcomes", json=sent).json()["results"][0]["result"] == expected
    assert client.get("/status").json()["learned"] == 1


def test_a_row_whose_new_feature_has_since_become_a_number_is_still_learned(start, clock):
    client = start(delay="1h", otherwise="good")
    client.post("/predict", json={"id": 1, "x": {"age": 30, "size": "large"}})
    client.post("/learn", json={"x": {"age": 40, "size": 2}, "y": "bad"})
    clock.now += 4000
    client.service.tick()
    assert start().get("/status").json()["learned"] == 2


def test_a_new_delay_keeps_otherwise(start):
    start(delay="1h", otherwise="good")
    assert start(delay="2h").service.engine.recipe == Recipe(delay="2h", otherwise="good")


@pytest.fixture
def behind(start, clock):
    """A service all of whose rows have just fallen due."""
    client = start(delay="1h", otherwise="good")
    client.post("/predict", json=[{"id": i, "x": x} for i, x in enumerate(ROWS * 2)])
    clock.now += 4000
    return client.service


def test_labels_that_fall_due_together_are_learned_in_slices(start, behind):
    behind.tick()
    assert start().get("/status").json()["learned"] == engine.SLICE


def test_requests_that_come_together_share_their_slices(start, behind):
    async def ask():
        await asyncio.gather(*(behind.predict({"id": f"n{i}", "x": ROWS[i]}) for i in range(8)))

    asyncio.run(ask())
    assert start().get("/status").json()["learned"] == engine.SLICE


def test_many_labels_that_fall_due_bring_a_checkpoint(behind, monkeypatch):
    monkeypatch.setattr(service, "_MOST_UNSAVED_LESSONS", 3 * engine.SLICE)
    saved = []
    for _ in range(6):
        behind.tick()
        saved.append(behind.engine.learning.saved["learned"] // engine.SLICE)
    assert saved == [0, 0, 3, 3, 3, 6]


def test_a_restart_does_not_end_an_alert(start, behind, caplog):
    asyncio.run(behind.assessment())
    for _ in range(3):
        behind.tick()
    caplog.clear()
    with caplog.at_level(logging.INFO, "streamrules"):
        assert "silent" in start().get("/status").json()["alerts"][0]
    assert "alert" not in caplog.text


def test_a_new_model_that_is_sent_amounts_predicts_a_number(start):
    client = start(may_be_regressor=True)
    client.post("/predict", json={"id": 1, "x": {"a": 1}})
    client.post("/learn", json=[{"id": 1, "y": 12.5}, {"x": {"a": 2}, "y": 14}])
    assert 12 < start().post("/predict", json={"x": {"a": 1}}).json()["prediction"] < 14
