"""Which row a label belongs to, when it is learned, and how late it is taken to be."""

import asyncio
import io
import json

import pandas as pd
import pytest

import streamrules
from evaluators import prequential
from generators import SEA
from streamrules import DataWarning, Recipe, Scorecard, read
from tests.payments import OPTIONS, payments, rows_of
from tests.samples import fingerprint, trained

ROWS = list(SEA(seed=1).take(1100))
START = pd.Timestamp("2025-01-01")


def timed(**more):
    (model := Scorecard()).recipe = Recipe(time="at", **more)
    return model


def at(i):
    return {**ROWS[i][0], "at": str(START + pd.Timedelta(minutes=i))}


def horizon_of(client):
    return client.service.engine.learning.answers.model._state.card.counters["horizon"].item()


@pytest.fixture
def live(cli, monkeypatch):
    def send(*lines):
        text = "".join(json.dumps(line) + "\n" for line in lines)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return [json.loads(reply) for reply in cli("live", "m.model").splitlines()]

    return send


def test_live_learns_a_labelled_message_once_but_lets_an_id_be_used_again(live):
    first, other = ({"id": 7, "x": x, "y": y} for x, y in ROWS[:2])
    assert all("error" not in reply for reply in live(first, first) + live(first, other))
    assert streamrules.load("m.model").rules().population.rows == 2


def test_a_number_and_its_text_are_one_id(start):
    client = start()
    client.post("/predict", json=[{"id": 7, "x": {"a": 1}}, {"id": "8", "x": {"a": 2}}])
    replies = [client.post("/learn", json={"id": key, "y": 1}) for key in ("007", "7", 8, 7)]
    assert [reply.json().get("accepted") for reply in replies] == [None, 1, 1, 0]


def test_labels_that_come_together_are_learned_in_the_order_of_their_rows(start):
    client = start()
    client.post("/predict", json=[{"id": i, "x": x} for i, (x, _) in enumerate(ROWS[:200])])
    labels = [{"id": i, "y": y} for i, (_, y) in enumerate(ROWS[:200])]
    client.post("/learn", json=sorted(labels, key=lambda label: label["y"]))
    assert fingerprint(client.service.engine.learning.answers.model) == fingerprint(
        trained(Scorecard(), ROWS[:200])
    )


@pytest.mark.parametrize(
    ("known_by", "lag", "expected"),
    [("id", 100, 100), ("time", 100, 100), ("row", 0, 0), ("nothing", 100, 1000)],
)
def test_a_label_that_brings_its_row_is_as_late_as_can_be_told(start, known_by, lag, expected):
    engine = (client := start(timed() if known_by == "time" else None)).service.engine

    def message(i):
        return {"x": at(i) if known_by == "time" else ROWS[i][0]} | (
            {"id": i} if known_by == "id" else {}
        )

    for i in range(700):
        engine.do("ask", [message(i)])
        engine.do("learn", [{**message(i - lag), "y": ROWS[i - lag][1]}] if i >= lag else [])
    assert horizon_of(client) == horizon_of(start()) == expected


def test_labels_that_never_come_do_not_count_as_waiting(start):
    engine = start().service.engine
    for i, (x, _) in enumerate(ROWS):
        engine.do("ask", [{"id": i, "x": x}])
        engine.do("learn", [{"id": i - 20, "y": ROWS[i - 20][1]}] if i >= 20 and i % 2 == 0 else [])
        engine = start().service.engine if i == 600 else engine
    assert engine.learning.room.meter.horizon == 10


def test_a_row_without_its_time_is_asked_now_and_learned_as_it_was_asked(start, clock):
    client, clock.now = (
        start(timed(calendar=["at"])),
        pd.Timestamp("2025-03-04 05:59:59").timestamp(),
    )
    with pytest.warns(DataWarning, match="asked now, in UTC"):
        client.post("/predict", json={"id": 1, "x": {"a": 1}})
    clock.now += 3600
    assert client.post("/predict", json={"id": 1, "x": {"a": 1}}).status_code == 200
    client.post("/learn", json={"id": 1, "y": "yes"})
    population = client.service.engine.learning.answers.model.population()
    assert population.spread("at_hour").values == (5,)


def test_rows_with_their_own_time_do_not_go_by_the_clock(start, clock):
    client, clock.now = start(timed(delay="1h", otherwise="no")), 2e9
    client.post("/predict", json={"id": 0, "x": at(0)})
    client.service.tick()
    for minute, learned in ((59, 0), (60, 1)):
        client.post("/predict", json={"x": at(minute)})
        assert start().get("/status").json()["learned"] == learned
        client = start()


@pytest.mark.parametrize(
    ("path", "item", "field", "words"),
    [
        ("/predict", {"x": {"at": "01/02/2025"}}, "x", "ambiguous"),
        ("/predict", {"x": {"at": 5}}, "x", "must be a date"),
        ("/predict", {"x": {"at": ["2025-01-01"]}}, "x", "must be a time"),
        ("/learn", {"id": 0, "y": 1, "time": "2024-01-01"}, "time", "before that of its row"),
    ],
)
def test_a_bad_time_is_named(start, path, item, field, words):
    (client := start(timed())).post("/predict", json={"id": 0, "x": at(0)})
    reply = client.post(path, json=item)
    assert (reply.status_code, reply.json()["field"]) == (422, field)
    assert words in reply.json()["error"]


def test_a_label_that_misses_its_deadline_is_held_only_until_then(start):
    (client := start(timed(delay="1h", otherwise="no"))).post(
        "/predict", json={"id": 0, "x": at(0)}
    )
    client.post("/learn", json={"id": 0, "y": "yes", "time": at(500)["at"]})
    assert client.get("/status").json()["held_until"] == at(60)["at"]


def test_a_delay_in_rows_is_warned_of(start):
    prequential(model := Scorecard(), ROWS[:50], delay=10)
    with pytest.warns(DataWarning, match="trained with delay=10, but a service waits by the clock"):
        start(model)


def test_the_service_measures_as_the_evaluators_do(start):
    log, (model := Scorecard()).recipe = payments(1000, gaps=0), Recipe(**OPTIONS)
    engine = (client := start(model)).service.engine
    for x, y in zip(rows_of(log), log.outcome, strict=True):
        engine.do("ask", [{"id": x["id"], "x": x}])
        engine.do("learn", [{"id": x["id"], "y": y}])
    result = prequential(Scorecard(), read(log.assign(known=log.paid), **OPTIONS), warmup=1)
    measures = client.get("/status").json()["measures"]
    for name in ("accuracy", "auc", "log_loss", "mean_probability", "positive_rate"):
        assert measures[name] == pytest.approx(getattr(result, name), abs=1e-3), name


def together(client, *requests):
    """Queue requests in one turn of the event loop, so that they could share a commit."""

    async def send():
        calls = [
            (client.service.learn if "y" in request else client.service.predict)(request)
            for request in requests
        ]
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(send())


def test_a_label_in_the_turn_of_its_row_finds_it(start):
    _, first, again = together(start(), {"id": 1, "x": {"a": 1}}, *[{"id": "1", "y": "p"}] * 2)
    assert (first["accepted"], again["repeated"]) == (1, 1)


def test_a_feature_s_kind_holds_for_the_next_request_of_the_turn(start):
    _, second = together(start(), {"x": {"a": 1}, "y": "p"}, {"x": {"a": "text"}, "y": "p"})
    assert (second.status, second.field) == (422, "x")


def test_a_new_row_does_not_push_out_one_whose_label_is_in_the_turn(start):
    (client := start(max_waiting=1)).post("/predict", json={"id": 1, "x": {"a": 1}})
    together(client, {"id": 2, "x": {"a": 2}}, {"id": 1, "y": "p"})
    status = client.get("/status").json()
    assert (status["learned"], status["expired"]) == (1, 0)
