"""Decisions and outcomes on record, and the history that follows from them."""

import asyncio
import functools
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from evaluators import prequential
from streamrules import IDRA, InputError, Scorecard, read
from streamrules.readers.options import ReadOptions
from tests.samples import loans
from tests.serving.shop import LATER, LOG, OPTIONS, PAST, asks, card, outcomes, replay

TIMINGS = [{}, {"delay": "1d"}, {"delay": "1d", "otherwise": "no"}]


def features_of(log, **timing):
    return read(log, **OPTIONS | timing).to_frame().filter(regex="customer_|channel_")


def exported(cli):
    cli("features", "s.db", "--output", "all.csv")
    return pd.read_csv("all.csv")


def assert_history(cli, log, first=0, **timing):
    expected = features_of(log, **timing)[first:]
    np.testing.assert_allclose(exported(cli)[expected.columns][-len(expected) :], expected)


@pytest.fixture
def with_past(start, tmp_path):
    def started(served, log):
        log.to_csv(path := tmp_path / f"past{len(log)}.csv", index=False)
        return start(served, store={}, past=ReadOptions.from_keywords(past=path))

    return started


@pytest.mark.parametrize("timing", TIMINGS, ids=str)
def test_a_replay_with_crashes_and_retries_has_the_history_of_the_backtest(start, cli, timing):
    log, replies = LOG[:1200].assign(customer=LOG.customer[:1200] % 20), []
    timing = timing | {"history": ("customer", "channel")}
    client = start(served := card(**timing), store={})
    for first in range(0, len(log), 3):  # No outcome falls due within so few rows.
        part = log[first : first + 3]
        for _ in range(1 + (first % 30 == 0)):
            answers = client.post("/predict", json=asks(part)).json() if "delay" in timing else []
        answers = answers or [replay(client, part[i : i + 1])[0] for i in range(3)]
        replies += answers
        client.post("/outcomes", json=outcomes(part))
        client = start(served, store={}) if first % 600 == 300 else client
    assert_history(cli, log, **timing)
    assert [reply["score"] for reply in replies] == served.score_many(log).tolist()
    assert all(sum(line["points"] for line in r["lines"]) == r["score"] for r in replies)


def test_the_past_counts_once_however_sources_overlap(with_past, cli):
    for past in (LOG[:500].assign(back=None), LOG[:900], LOG[400:1000]):
        client = with_past(card(delay="1d"), past)
    replay(client, LOG[980:1200], size=7)
    replay(with_past(card(delay="1d"), LOG[:1100]), LOG[1200:1300], size=50)
    assert_history(cli, LOG[:1300], 980, delay="1d")


def test_the_past_gives_the_measures_of_the_card_s_validation(with_past):
    client = with_past(card(), LOG)
    expected = roc_auc_score(LATER.back == "yes", -card().score_many(LOG)[len(PAST) :])
    assert client.get("/versions").json()[0]["validation"]["auc"] == pytest.approx(
        expected, abs=2e-3
    )


def test_a_correction_mends_the_measures_and_the_later_history(start, cli):
    client, wrong = start(card(delay="1d"), store={}), LOG[:900].assign(back="no")
    replies = replay(client, wrong, size=100)
    results = client.post("/outcomes", json=outcomes(LOG[:900])).json()["results"]
    assert [outcome["result"] for outcome in results] == [
        "corrected" if y == "yes" else "repeated" for y in LOG.back[:900]
    ]
    due = pd.concat(
        [pd.to_datetime(wrong["at"]) + timedelta(1), pd.to_datetime(wrong.known)], axis=1
    )
    settled = due.max(axis=1) <= wrong["at"].max()
    chances = np.array([reply["probabilities"]["yes"] for reply in replies])
    status = client.get("/status").json()
    assert status["measures"]["auc"] == pytest.approx(
        roc_auc_score(LOG.back[:900][settled] == "yes", chances[settled])
    )
    assert (status["held"], status["received"]) == ((~settled).sum(), 900)
    assert f"holds {status['held']} of them until" in client.get("/").text
    replay(client, LOG[900:1000], size=100)
    assert_history(cli, LOG[:1000], 900, delay="1d")
    assert len(client.get("/audit").json()) == 1 + (LOG.back[:900] == "yes").sum()


def test_a_retry_is_one_decision_until_its_outcome_comes(start, cli):
    client, (item,) = start(card(), store={}), asks(LOG[:1])
    first, again = client.post("/predict", json=[item, item]).json()
    assert first == again == start(card(), store={}).post("/predict", json=item).json()
    other = {**item, "x": {**item["x"], "amount": 900}}
    assert client.post("/predict", json=other).status_code == 409
    client.post("/outcomes", json={"id": item["id"], "y": "yes"})
    assert client.post("/predict", json=other).json()["score"] < first["score"]
    decision = client.get(f"/decisions/{item['id']}").json()
    assert (decision["outcome"], decision["earlier"][0]["outcome"]) == (None, "yes")
    assert decision["x"]["customer_rows"] == 0
    printed = cli("why", "s.db", item["id"])
    assert printed.count(f"by version {card().fingerprint}") == 2
    assert f"with a score of {first['score']}" in printed
    assert "The outcome was back = yes" in printed
    assert "no decision has the id 'x'" in cli.refuses("why", "s.db", "x")
    given = client.post("/predict", json={"x": item["x"]}).json()["id"]
    assert client.get(f"/decisions/{given}").json()["score"] == first["score"]


def test_a_faulty_request_neither_counts_nor_harms_those_of_its_turn(start, cli):
    client, items = start(card(), store={}), asks(LOG[:3].assign(customer=1))
    bad = [items[1], {"id": "bad", "x": {**items[1]["x"], "amount": "much"}}]

    async def send():
        calls = map(client.service.predict, (items[0], bad, items[2]))
        return await asyncio.gather(*calls, return_exceptions=True)

    assert asyncio.run(send())[1].place == 1
    assert exported(cli).customer_rows.tolist() == [0, 1]


@pytest.mark.parametrize("kind", ["card", "model", "model with a store"])
def test_one_bad_outcome_does_not_refuse_the_rest(start, kind):
    X, y = loans(300)
    (model := IDRA()).learn_many(X, y)
    source, store = model.rules() if kind == "card" else model, None if kind == "model" else {}
    client = start(source, store=store, new_classes=False)
    client.post("/predict", json=[{"id": i, "x": {"age": 30}} for i in range(4)])
    sent = [(0, "bad"), (9, "bad"), (1, "bda"), (0, "bad"), (2, None), (0, "good"), (3, "good")]
    items = [*({"id": key, "y": label} for key, label in sent), 7]
    expected = ["recorded", "unknown", "refused", "repeated", "refused", "corrected", "recorded"]
    results = client.post("/outcomes", json=items).json()["results"]
    assert [outcome["result"] for outcome in results] == [*expected, "refused"]
    text = '\ufeffnote;id;y\r\n"a;b";1;bad\r\nshort;2\r\n;3;bad\r\n'
    results = client.post("/outcomes", content=text, headers={"content-type": "text/csv"}).json()[
        "results"
    ]
    assert [outcome["result"] for outcome in results] == ["recorded", "refused", "corrected"]
    assert ("cannot unlearn" in results[2].get("note", "")) == (kind != "card")
    assert client.get("/status").json()["learned"] == (0 if kind == "card" else 3)


def test_an_absent_feature_is_named_or_refused(start):
    (item,) = asks(LOG[:1])
    item["x"]["Amount"] = item["x"].pop("amount")
    client = start(card(), store={})
    assert not client.post("/predict", json=item).json()["warnings"]
    del item["x"]["Amount"]
    (warning,) = client.post("/predict", json={"x": item["x"]}).json()["warnings"]
    assert "no 'amount'" in warning
    reply = start(card(), store={}, strict=True).post("/predict", json={"x": item["x"]})
    assert (reply.status_code, reply.json()["field"]) == (422, "x")


def test_old_decisions_go_and_the_history_stays(start, cli, clock):
    clock.now = pd.Timestamp(LOG["at"][1199]).timestamp()
    client = start(card(delay="1d"), store={"keep": timedelta(days=2)})
    replay(client, LOG[:1200], size=100)
    replay(client, LOG[5000:5001], labelled=False)  # It is dated in the future.
    while asyncio.run(client.service.upkeep()):
        pass
    assert client.get(f"/decisions/{LOG.id[0]}").status_code == 404
    replay(start(card(delay="1d"), store={}), LOG[1200:1300], size=100)
    assert 650 < len(exported(cli)) < 750
    assert_history(cli, LOG[:1300], 1200, delay="1d")


def test_a_copy_is_whole_or_is_refused(start, cli, tmp_path):
    (tmp_path / "m.model").touch(0o640)
    replay(start(card(), store={}), LOG[:50])
    assert os.name != "posix" or (tmp_path / "s.db").stat().st_mode & 0o777 == 0o640
    shutil.copy("s.db", "part.db")
    assert "part.db-wal" in cli.refuses("why", "part.db", LOG.id[49])
    cli("backup", "s.db", "--output", "whole.db")
    assert cli("why", "whole.db", LOG.id[49]) == cli("why", "s.db", LOG.id[49])
    assert [path.name for path in tmp_path.glob("whole*")] == ["whole.db"]
    with pytest.raises(sqlite3.IntegrityError, match="only ever added to"):
        sqlite3.connect("whole.db").execute("DELETE FROM audit")


def test_a_full_disk_records_nothing_and_counts_nothing(start, cli):
    replay(client := start(card(delay="1d"), store={}), LOG[:100], size=100)
    client.service.store.database._connection.execute("PRAGMA max_page_count = 1")
    assert client.post("/predict", json=asks(LOG[100:200])).status_code == 503
    client.service.store.database._connection.execute("PRAGMA max_page_count = 1000000")
    replay(client, LOG[100:200], size=100)
    assert client.get("/status").json()["asked"] == 200
    assert_history(cli, LOG[:200], delay="1d")


def test_another_database_is_left_alone(start, tmp_path):
    sqlite3.connect(tmp_path / "s.db").executescript("CREATE TABLE other (a)")
    with pytest.raises(InputError, match="is not a store"):
        start(card(), store={})


def nightly(client, log, size):
    """Send rows in lists. Each list's outcomes come after it, when some are overdue."""
    for first in range(0, len(log), size):
        replay(client, log[first : first + size], labelled=False)
        client.post("/outcomes", json=outcomes(log[first : first + size])).raise_for_status()


@pytest.mark.parametrize("timing", [*TIMINGS, {"delay": "1h", "otherwise": "no"}], ids=str)
def test_outcomes_that_are_sent_late_give_a_busy_key_the_history_of_the_backtest(
    with_past, cli, timing
):
    timing = timing | {"history": ("customer", "channel")}
    client = with_past(card(**timing), LOG[:1500])
    for first in range(1500, 3000, 500):
        nightly(client, LOG[first : first + 499], 499)
        nightly(client, LOG[first + 499 : first + 500], 1)
        assert_history(cli, LOG[: first + 500], first + 499, **timing)


def test_a_late_outcome_does_not_load_all_the_rows_of_a_busy_key_again(with_past):
    client = with_past(card(history=("customer", "channel")), PAST)
    nightly(client, LATER[:300], 300)
    sql, loaded = client.service.store.database._connection, []
    sql.row_factory = lambda _, row: loaded.append(row) or row
    replay(client, LATER[300:301], labelled=False)
    assert 300 <= len(loaded) < 1000 < PAST.channel.value_counts().min()


@pytest.mark.parametrize("size", [1, 30])
def test_a_mistyped_month_does_a_card_no_lasting_harm(start, cli, size):
    timing = {"delay": "2d", "otherwise": "no", "history": ("customer", "channel")}
    client = start(served := card(**timing), store={}, max_step=pd.Timedelta(days=90))
    wrong = LOG[905:906].assign(at="2025-03-09 10:00:00", id="wrong", back=None)
    replay(client, LOG[:900])
    replies = replay(client, pd.concat([LOG[900:905], wrong, LOG[905:930]]), size=size)
    assert "goes back" in replies[6]["warnings"][0]
    replay(client := start(served, store={}), LOG[930:1200], size=90)
    assert_history(cli, LOG[:1200], 905, **timing)
    assert client.get("/status").json()["timed_out"] == 0


def test_an_outcome_s_time_that_is_odd_or_set_aside_is_noted(start):
    replay(client := start(card(), store={}), LOG[:1], labelled=False)
    first = {"id": LOG.id[0], "y": "yes", "time": "2026-01-07"}
    assert "half a year" in client.post("/outcomes", json=first | {"time": "2052-01-07"}).text
    sent = [first, first | {"y": "no", "time": "2025-01-07"}]
    notes = [outcome["note"] for outcome in client.post("/outcomes", json=sent).json()["results"]]
    assert "does not count until then" in notes[0]
    assert "keeps the time" in notes[1]


def test_an_approved_card_has_a_feature_that_the_first_one_dropped(start):
    first, second = card(drop=("customer", "customer_rate_30", "customer_rate_300")), card()
    assert set(second.features()) & {"customer_rate_30", "customer_rate_300"}
    replay(client := start(first, store={}), LOG[:600], size=1)
    client.post("/versions", json=json.loads(second.to_json())).raise_for_status()
    client.post(f"/versions/{second.fingerprint}/approve", json={"note": "why"})
    scores = [reply["score"] for reply in replay(client, LOG[600:700], size=1)]
    assert scores == second.score_many(LOG[:700])[600:].tolist()


def test_the_past_corrects_its_outcomes_but_not_a_caller_s(start, cli, tmp_path):
    def started(log):
        log.to_csv(tmp_path / "past.csv", index=False)
        return start(card(), store={}, past=ReadOptions.from_keywords(past=tmp_path / "past.csv"))

    client, wrong = started(LOG[:900].assign(back="no")), LOG[:900].copy()
    client.post("/outcomes", json=outcomes(LOG[:450]))
    wrong.loc[:449, "back"] = "no"
    replay(client := started(wrong), LOG[900:1000], size=1)
    assert_history(cli, LOG[:1000], 900)
    by_past = [entry for entry in client.get("/audit").json() if entry["who"] == "--past"]
    assert len(by_past) == (LOG.back[450:900] == "yes").sum()


def test_past_rows_without_ids_count_once_or_are_refused(start, cli, tmp_path):
    def started(log):
        log.drop(columns="id").to_csv(path := tmp_path / f"past{len(log)}.csv", index=False)
        return start(
            card(id=None, drop=("customer", "id")),
            store={},
            past=ReadOptions.from_keywords(past=path),
        )

    started(LOG[:600:2])
    replay(started(LOG[:600]), LOG[600:700].drop(index=650), size=1)
    assert (
        exported(cli).customer_rows[:50].tolist()
        == features_of(LOG).customer_rows[600:650].tolist()
    )
    with pytest.raises(InputError, match="cannot tell if it was asked"):
        started(LOG[:700])


@pytest.mark.parametrize("has_log", [False, True])
def test_reading_a_copy_leaves_no_file_and_refuses_a_part_each_time(start, cli, tmp_path, has_log):
    replay(start(card(), store={}), LOG[:50])
    (tmp_path / "copy").mkdir()
    names = ["s.db", "s.db-wal"][: 1 + has_log]
    for name in names:
        shutil.copyfile(name, tmp_path / "copy" / name)
        (tmp_path / "copy" / name).chmod(0o444)
    for _ in range(2):
        if has_log:
            cli("backup", "copy/s.db", "--output", "whole.db")
            assert cli("why", "copy/s.db", LOG.id[49]) == cli("why", "whole.db", LOG.id[49])
        else:
            assert "s.db-wal" in cli.refuses("backup", "copy/s.db", "--output", "whole.db")
        assert sorted(path.name for path in (tmp_path / "copy").iterdir()) == names


def test_a_backup_that_finds_no_room_says_so_and_leaves_nothing(start, cli, tmp_path):
    resource = pytest.importorskip("resource")
    replay(start(card(), store={}), LOG[:300])
    before, limits = set(tmp_path.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    command = [sys.executable, "-m", "streamrules", "backup", "s.db", "--output", "whole.db"]
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100_000, limits[1]))
    done = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
    assert "cannot write whole.db" in done.stderr
    assert set(tmp_path.iterdir()) == before


def test_any_id_can_be_looked_up_and_no_time_is_too_late(start):
    slow = replace(card(), recipe=replace(card().recipe, delay="36500d", otherwise="no"))
    client, (item,) = start(slow, store={}), asks(LOG[:1])
    client.post("/predict", json=item | {"id": "a\nb/c\n"}).raise_for_status()
    for time, result in (("2263-01-01", "refused"), ("2125-01-01", "recorded")):
        sent = {"id": "a\nb/c\n", "y": "yes", "time": time}
        assert client.post("/outcomes", json=sent).json()["results"][0]["result"] == result
    assert client.get("/decisions/a%0Ab%2Fc%0A").json()["outcome"] == "yes"
    assert client.get("/").status_code == 200


@pytest.mark.parametrize("store", [None, {}])
def test_a_model_and_its_store_give_an_outcome_one_meaning(start, store):
    X, y = loans(1200)
    (model := IDRA()).learn_many(X, y)
    client = start(model, store=store)
    client.post("/predict", json=[{"id": i, "x": {"age": 30}} for i in range(2)])
    sent = [{"id": 0, "y": "Bad"}, {"id": 1, "y": "bda"}, {"id": 0, "y": "bad"}]
    results = client.post("/outcomes", json=sent).json()["results"]
    assert [outcome["result"] for outcome in results] == ["recorded", "refused", "repeated"]
    assert len(client.service.engine.served.answerer.classes) == 2


@pytest.mark.parametrize("learns", [False, True])
def test_an_outcome_s_mistyped_year_is_refused_or_can_be_mended(start, learns):
    prequential(model := Scorecard(), read(PAST, **OPTIONS))
    client, (item,) = start(model if learns else card(), store={}), asks(LOG[:1])
    client.post("/predict", json=item).raise_for_status()
    sent = {"2205-06-01": "refused", "2026-03-01": "recorded", "2025-03-01": "recorded"}
    for time, result in (*sent.items(), ("2026-03-01", "repeated")):
        outcome = {"id": item["id"], "y": "yes", "time": time}
        assert client.post("/outcomes", json=outcome).json()["results"][0]["result"] == result
    assert client.get(f"/decisions/{item['id']}").json()["outcome_time"].startswith("2025-03-01")
    assert client.get("/audit").json()[1:] == []


def test_a_retrained_model_does_not_learn_the_waiting_rows_again(start, tmp_path):
    options = OPTIONS | {"delay": "30d"}
    prequential(model := Scorecard(), read(PAST, **options))
    client = start(model)
    client.post("/predict", json=asks(LATER[:60])).raise_for_status()
    client.post("/outcomes", json=outcomes(LATER[:50])).raise_for_status()
    client.service.close()
    prequential(retrained := Scorecard(), read(LOG[: len(PAST) + 40], **options))
    retrained.save(tmp_path / "m.model")
    assert start().get("/status").json()["waiting"] == 20


def test_a_checkpoint_says_where_its_history_is_and_outlives_its_database(start, cli, tmp_path):
    prequential(model := Scorecard(), read(PAST, **OPTIONS))
    start(model).service.store.database.close()
    LOG[:20].to_csv("new.csv", index=False)
    assert "streamrules backup" in cli.refuses("predict", "m.model", "new.csv")
    assert "base" in cli("rules", "m.model")
    (tmp_path / "m.model.db").unlink()
    assert "which is gone" in cli.refuses("backup", "m.model", "--output=copy.model")
    cli("backup", "m.model", "--output=copy.model", "--checkpoint-only")
    assert cli("rules", "copy.model") == cli("rules", "m.model")
