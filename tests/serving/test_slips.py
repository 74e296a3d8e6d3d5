"""A service refuses a misdated row and a mistyped label, and stays as it was."""

import io
import json
from datetime import timedelta

import pandas as pd
import pytest

from evaluators import prequential
from streamrules import IDRA, Recipe, read
from streamrules.errors import DataWarning, InputError
from streamrules.readers.options import ReadOptions
from tests.serving.shop import LOG, OPTIONS, PAST, asks, card

TIMING = {"delay": "1d", "otherwise": "no"}
ROWS = LOG[:1500]


def trained():
    prequential(model := IDRA(), read(ROWS, **OPTIONS, **TIMING))
    return model


def of_churn():
    model = IDRA()
    for label in ("stayed", "left"):
        model.learn_one({"age": 30}, label)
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


def test_a_misspelt_otherwise_is_refused_as_in_a_run(start):
    with pytest.raises(InputError, match="say otherwise='stayed', or give a new class"):
        start(of_churn(), delay="1d", otherwise="stayd")
    with pytest.warns(DataWarning, match="otherwise='unknown' adds a class"):
        start(of_churn(), delay="1d", otherwise="unknown")


def test_a_misspelt_otherwise_that_a_model_remembers_does_not_stop_its_backup(start, cli, tmp_path):
    model = of_churn()
    model.recipe = Recipe(delay="1d", otherwise="stayd")
    with pytest.warns(DataWarning, match="adds a class"):
        start(model).post("/predict", json={"id": 1, "x": {"age": 40}}).raise_for_status()
    cli("backup", "m.model", "--output", "copy.model")
    assert (tmp_path / "copy.model").exists()


@pytest.mark.parametrize(("max_step", "result"), [(None, "refused"), (timedelta(500), "recorded")])
def test_a_far_label_needs_a_max_step_that_reaches_it(start, clock, max_step, result):
    client = start(card(), store={}, max_step=max_step)
    client.post("/predict", json=asks(LOG[:1])).raise_for_status()
    time = pd.Timestamp(clock.now, unit="s") + pd.Timedelta(days=400)
    reply = client.post("/outcomes", json={"id": LOG.id[0], "y": "yes", "time": str(time)})
    assert reply.json()["results"][0]["result"] == result
    assert ("max_step" in reply.text) == (max_step is None)
