"""Waiting rows that are kept on the disk behave as those in memory do."""

import asyncio
import logging
import shutil

import numpy as np
import pytest

import streamrules
from generators import SEA
from streamrules import InputError, Scorecard, ScorecardRegressor
from streamrules.serving import engine
from streamrules.serving.http import service
from streamrules.serving.learning import session, waiting
from tests.samples import fingerprint

ROWS = list(SEA(seed=1).take(1500))


def served(start, clock, crashes, **options):
    """Labels come at random, for any of the last 600 rows, and some of them twice."""
    random, client, clock.now, replies = np.random.default_rng(0), start(**options), 1000.0, []
    for first in range(0, len(ROWS), 50):
        clock.now += 1
        client.post("/predict", json=[{"id": i, "x": ROWS[i][0]} for i in range(first, first + 50)])
        ids = random.integers(max(first - 600, 0), first + 50, 40).tolist()
        replies += client.post("/outcomes", json=[{"id": i, "y": ROWS[i][1]} for i in ids]).json()[
            "results"
        ]
        if crashes and first % 350 == 0:
            client.service.engine.checkpoint()
        client = start(**options) if crashes and first % 250 == 0 else client
    status = client.get("/status").json()
    counts = [status[name] for name in ("waiting", "learned", "expired", "timed_out", "held")]
    return client, (replies, counts, fingerprint(client.service.engine.session.model))


@pytest.fixture
def small(monkeypatch):
    return lambda: [monkeypatch.setattr(waiting, name, 20) for name in ("IN_MEMORY", "BATCH")]


@pytest.mark.parametrize(
    "options", [{"max_waiting": 300}, {"delay": "8s"}, {"delay": "8s", "otherwise": False}], ids=str
)
def test_shelves_and_crashes_change_nothing(start, clock, tmp_path, small, options):
    client, expected = served(start, clock, False, **options)
    client.service.close()
    for path in tmp_path.glob("m.model*"):
        path.unlink()
    small()
    client, shelved = served(start, clock, True, **options)
    assert shelved == expected
    assert len(client.service.engine.session.room.rows) <= 40 < shelved[1][0]


def test_a_backup_is_one_whole_file_and_a_part_is_refused(start, clock, cli, small, tmp_path):
    small()
    _, (_, counts, model) = served(start, clock, True)
    cli("backup", "m.model", "--output", "copy.model")
    assert fingerprint(streamrules.load("copy.model")) == model
    for ending in ("", ".journal"):
        shutil.copy(f"m.model{ending}", f"part.model{ending}")
    assert "lacks its latest changes" in cli.refuses("serve", "part.model", "--port", "0")
    for path in tmp_path.glob("m.model.*"):
        path.unlink()
    with pytest.raises(InputError, match="are in its journal"):
        start()
    shutil.copy("copy.model", "m.model")
    assert start().get("/status").json()["waiting"] == counts[0]


@pytest.mark.parametrize("replaced", [False, True])
def test_very_many_rows_stay_in_the_journal_after_a_stop(
    start, clock, small, monkeypatch, tmp_path, replaced
):
    small()
    monkeypatch.setattr(engine, "_MOST_IN_THE_FILE", 100)
    client, (_, counts, _) = served(start, clock, False)
    client.service.close()
    assert (tmp_path / "m.model.journal").exists()
    if replaced:
        Scorecard().save(tmp_path / "m.model")
    assert start().get("/status").json()["waiting"] == counts[0]


@pytest.fixture
def behind(start, clock):
    """A service all of whose rows have just fallen due."""
    client = start(max_waiting=2000, delay="1h", otherwise=False)
    client.post("/predict", json=[{"id": i, "x": x} for i, (x, _) in enumerate(ROWS)])
    clock.now += 4000
    return client.service


def test_labels_that_fall_due_together_are_learned_in_slices(start, behind):
    behind.tick()
    assert start(max_waiting=2000).get("/status").json()["learned"] == session.SLICE


def test_requests_that_come_together_share_their_slices(start, behind):
    async def ask():
        await asyncio.gather(*(behind.predict({"id": f"n{i}", "x": ROWS[i][0]}) for i in range(8)))

    asyncio.run(ask())
    assert 0 < (learned := behind.engine.n_learned) < 3 * session.SLICE
    assert start(max_waiting=2000).get("/status").json()["learned"] == learned


def test_many_labels_that_fall_due_bring_a_checkpoint(behind, monkeypatch):
    monkeypatch.setattr(service, "_MOST_UNSAVED_LABELS", 3 * session.SLICE)
    saved = []
    for _ in range(6):
        behind.tick()
        saved.append(behind.engine.files.saved["learned"] // session.SLICE)
    assert saved == [0, 0, 3, 3, 3, 6]


def test_a_replay_of_the_journal_does_not_end_an_alert(start, behind, caplog):
    asyncio.run(behind.assessment())
    behind.engine.save_watch()
    for _ in range(3):
        behind.tick()
    caplog.clear()
    with caplog.at_level(logging.INFO, "streamrules"):
        assert "silent" in start(max_waiting=2000).get("/status").json()["alerts"][0]
    assert "alert" not in caplog.text


def test_a_new_model_that_is_sent_amounts_predicts_a_number(start):
    client = start(regressor=ScorecardRegressor)
    client.post("/predict", json={"id": 1, "x": {"a": 1}})
    client.post("/learn", json=[{"id": 1, "y": 12.5}, {"x": {"a": 2}, "y": 14}])
    assert 12 < start().post("/predict", json={"x": {"a": 1}}).json()["prediction"] < 14
