"""A service refuses a misdated row and a mistyped label, and stays as it was."""

import io
import json
from datetime import timedelta

import pandas as pd
import pytest

from evaluators import prequential
from streamrules import IDRA, read
from streamrules.readers.options import ReadOptions
from tests.serving.shop import LOG, OPTIONS, PAST, asks, card

TIMING = {"delay": "1d", "otherwise": "no"}
ROWS = LOG[:1500]


def trained():
    prequential(model := IDRA(), read(ROWS, **OPTIONS, **TIMING))
    return model


def ahead(log, days):
    time = pd.Timestamp(log["at"].max()) + pd.Timedelta(days=days)
    return asks(log[-1:].assign(at=str(time), id="ahead"))[0]


def test_the_first_row_after_a_start_may_not_leap(start):
    client, row = start(trained()), ahead(ROWS, 30)
    for path, sent in (("/predict", row), ("/learn", row | {"y": "no"})):
        refusal = client.post(path, json=[{**sent, **ahead(ROWS, 0), "id": "fine"}, sent])
        assert (refusal.status_code, refusal.json()["field"]) == (422, "[1].x")
    assert client.get("/status").json()["waiting"] == 0
    assert start().post("/predict", json=row).status_code == 422
    answer = start(max_step=timedelta(days=400)).post("/predict", json=ahead(ROWS, 300)).json()
    assert not answer.get("warnings")


@pytest.mark.parametrize(("idle_days", "status"), [(10, 422), (20, 200)])
def test_the_real_time_since_the_latest_row_is_no_leap(start, clock, idle_days, status):
    client = start(trained())
    client.post("/predict", json=ahead(ROWS, 1) | {"id": "first"}).raise_for_status()
    clock.now += idle_days * 86_400
    assert client.post("/predict", json=ahead(ROWS, 30)).status_code == status


def test_a_card_goes_by_its_past(start, tmp_path):
    PAST[-600:].to_csv(tmp_path / "past.csv", index=False)
    past = ReadOptions.from_keywords(past=tmp_path / "past.csv")
    for _ in range(2):
        client = start(card(), store={}, past=past)
        assert client.post("/predict", json=ahead(PAST, 30)).status_code == 422
    assert client.post("/predict", json=ahead(PAST, 10)).status_code == 200


def test_live_has_the_same_options(cli, monkeypatch):
    trained().save("m")
    lines = json.dumps(ahead(ROWS, 30)) + "\n" + json.dumps({"id": "ahead", "y": "yse"})

    def replies(*options):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
        return cli("live", "m", *options)

    assert "--max-step 30d" in replies()
    assert "--new-classes" in replies("--max-step=30d")
    lines = lines.splitlines()[1]
    assert replies("--new-classes") == ""
