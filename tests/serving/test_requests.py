"""Answers, labels and refusals."""

import functools
import json

import pytest

from streamrules import IDRA, CostSensitive, Recipe, Scorecard, ScorecardRegressor
from streamrules.data.meaning import MissingCodes
from streamrules.serving import messages
from streamrules.serving.http.bodies import LARGEST_BODY
from tests.samples import demand, loans

X, Y = loans(1500)
ROWS = json.loads(X.to_json(orient="records"))
HOURS = json.loads(demand(60)[0].to_json(orient="records"))


def fitted(model, X=X, y=Y):
    model.learn_many(X, y)
    return model


COSTS = {"bad": {"good": 5, "ask": 1}, "good": {"bad": 1, "ask": 0.3, "good": 0}}
MODELS = {
    "card": lambda: (fitted(Scorecard()), ROWS),
    "priced": lambda: (fitted(CostSensitive(Scorecard(), COSTS)), ROWS),
    "idra": lambda: (fitted(IDRA()), ROWS),
    "regressor": lambda: (fitted(ScorecardRegressor(), *demand(1500)), HOURS),
    "frozen": lambda: (fitted(CostSensitive(Scorecard(), COSTS)).freeze(), ROWS),
    "frozen regressor": lambda: (fitted(ScorecardRegressor(), *demand(1500)).freeze(), HOURS),
    "frozen cells": lambda: (fitted(IDRA(bins=3)).rules(), ROWS),
}


@pytest.fixture
def start(start):
    """These tests are not about the card, so a new model is one that is quick to compile."""
    return functools.partial(start, new=lambda: IDRA(warmup=20, check_every=9))


@pytest.mark.parametrize("name", MODELS)
def test_a_list_gets_the_answers_of_its_rows_and_of_the_model(start, name):
    model, rows = MODELS[name]()
    client, items = start(model), [{"id": i, "x": x} for i, x in enumerate(rows[:60])]
    answers = client.post("/predict", json=items).json()
    assert [a["prediction"] for a in answers] == pytest.approx(
        [model.predict_one(x) for x in rows[:60]]
    )
    for item, answer in zip(items[:12], answers, strict=False):
        alone = client.post("/predict", json=item).json()
        assert list(alone) == list(answer)
        lines, others = alone.pop("lines"), answer.pop("lines")
        assert all(alone[key] == pytest.approx(answer[key]) for key in alone)
        assert [line["text"] for line in lines] == [line["text"] for line in others]
        for points in ([line["points"] for line in card] for card in (lines, others) if card):
            assert sum(points) == pytest.approx(answer["score"], abs=1e-6)
    frozen = name.startswith("frozen")
    assert client.get("/status").json()["waiting"] == (0 if frozen else 60)
    assert client.post(
        "/learn", json={"id": 0, "y": answers[1]["prediction"] if "regr" in name else "bad"}
    ).status_code == (409 if frozen else 200)
    assert all(
        client.get(path).status_code == 200 for path in ("/", "/metrics", "/rules?format=sql")
    )


def test_a_label_that_is_sent_twice_is_learned_once(start):
    client = start()
    client.post("/predict", json={"id": 7, "x": {"a": 1}})
    for item in ({"id": 7, "y": "yes"}, {"id": "8", "x": {"a": 2}, "y": "no"}):
        assert client.post("/learn", json=[item, item]).json() == {"accepted": 1, "repeated": 1}
        assert client.post("/learn", json=item).json() == {"accepted": 0, "repeated": 1}
    assert client.post("/learn", json={"id": 7, "y": "no"}).status_code == 409
    assert start().post("/learn", json={"id": 7, "y": "yes"}).json()["repeated"] == 1
    assert start().get("/status").json()["learned"] == 2


GOOD = {"id": "new", "x": {"age": 30, "fresh": 1}}


@pytest.mark.parametrize(
    ("path", "item", "status", "field", "words"),
    [
        ("/predict", {"x": {"age": "old"}}, 422, "x", "feature 'age' must be a number"),
        ("/predict", {"x": {"other": [[1]]}}, 422, "x", "feature 'other'"),
        ("/predict", {"x": {"age": 10**400}}, 422, "x", "infinite"),
        ("/predict", {"x": 3}, 422, "x", "must be a dict"),
        ("/predict", {"x": {}, "id": 1.5}, 422, "id", "text or a whole number"),
        ("/predict", {"x": {}, "id": 1.0}, 422, "id", "text or a whole number"),
        ("/predict", {"x": {}, "id": True}, 422, "id", "text or a whole number"),
        ("/predict", {"id": 1}, 422, "x", 'an object with "x", "y" or both'),
        ("/learn", {"id": 1}, 422, "x", 'an object with "x", "y" or both'),
        ("/learn", {"x": {}}, 422, "y", "a label is needed"),
        ("/learn", {"x": {}, "y": "bad", "id": "i" * 300}, 422, "id", "up to 256"),
        ("/learn", {"x": {}, "y": "bad", "w": True}, 422, "w", "must be a number"),
        ("/learn", {"x": {}, "y": "bad", "w": "2"}, 422, "w", "must be a number"),
        ("/learn", {"x": {}, "time": "2025-01-01"}, 422, "time", 'that of a row goes in "x"'),
        ("/predict", {"x": {}, "id": "i" * 300}, 422, "id", "up to 256"),
        ("/predict", {"x": {}, "y": 1}, 422, "y", "unknown key"),
        ("/predict", {"x": {"age": 1}, "id": "new"}, 409, "id", "another row"),
        ("/learn", {"id": "nobody", "y": "bad"}, 404, "id", "no row with this id"),
        (
            "/learn",
            {"x": {"fresh": "text"}, "y": "bad"},
            422,
            "x",
            "feature 'fresh' must be a number",
        ),
        ("/learn", {"x": {}, "y": ""}, 422, "y", "a label is needed"),
        ("/learn", {"x": {}, "y": "worse"}, 422, "y", "no line for the class 'worse'"),
        ("/learn", {"x": {}, "y": "bad", "w": -1}, 422, "w", "at least 0"),
    ],
)
def test_a_bad_item_is_named_and_changes_nothing(start, path, item, status, field, words):
    client = start(fitted(CostSensitive(Scorecard(), COSTS), X[:40], Y[:40]))
    before = client.get("/status").json(), client.get("/rules").text
    good = {**GOOD, "y": "bad"} if path == "/learn" else GOOD
    reply = client.post(path, json=[good] * 50 + [item])
    assert (reply.status_code, reply.json()["field"]) == (status, f"[50].{field}")
    assert words in reply.json()["error"]
    assert (client.get("/status").json(), client.get("/rules").text) == before


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b"{", 400),
        (b"[" * 5000, 400),
        (b'{"x": {"a": NaN}}', 400),
        (b"[" + b"1," * 10_000 + b"1]", 413),
        (None, 413),
    ],
    ids=["cut short", "deep", "NaN", "long list", "large"],
)
def test_limits(start, content, status):
    content = content or iter([b" " * LARGEST_BODY, b"{}"])
    reply = start().post("/predict", content=content, headers={"content-type": "application/json"})
    assert reply.status_code == status


def test_a_token_guards_all_but_the_health_check(start):
    client = start(token="s3cret")
    assert client.get("/healthz").status_code == 200
    for path in ("/", "/status", "/rules", "/metrics", "/openapi.json"):
        assert client.get(path).status_code == 401
        assert client.get(path, headers={"authorization": "Bearer wrong"}).status_code == 401
        assert client.get(path, headers={"authorization": "Bearer s3cret"}).status_code == 200
    assert client.get("/", auth=("anyone", "s3cret")).status_code == 200
    assert client.post("/learn", json={"x": {}, "y": 1}).status_code == 401


def test_a_page_of_another_site_can_neither_teach_nor_read(start):
    client, lesson = start(), {"x": {"a": 1}, "y": 1}
    as_form = client.post(
        "/learn", content=json.dumps(lesson), headers={"content-type": "text/plain"}
    )
    assert as_form.status_code == 415
    assert (
        client.post("/learn", json=lesson, headers={"origin": "http://other.example"}).status_code
        == 403
    )
    assert client.get("/rules", headers={"host": "other.example:8000"}).status_code == 400
    assert client.get("/status", headers={"host": "localhost:8000"}).json()["learned"] == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--host", "192.0.2.1"], "set STREAMRULES_TOKEN"),
        (["--delay", "30"], "give a unit"),
        (["--otherwise", "no"], "give --delay"),
    ],
)
def test_the_command_refuses_before_it_listens(cli, monkeypatch, flags, words):
    monkeypatch.delenv("STREAMRULES_TOKEN", raising=False)
    assert words in cli.refuses("serve", "m.model", *flags)


def test_too_many_features_are_a_fault_of_the_row_and_not_of_its_label(start):
    reply = start().post("/learn", json={"x": dict.fromkeys(map(str, range(20_001)), 1), "y": "a"})
    assert (reply.status_code, reply.json()["field"]) == (422, "x")
    assert "20,000 features" in reply.json()["error"]


def test_checking_neither_converts_nor_copies_a_message():
    sent = [{"id": "7", "x": {"a": "1"}, "y": True, "w": 2}, {"id": 7, "y": "1", "w": 0.5}]
    checked = messages.checked(sent, messages.LearnRequest)
    assert repr(checked) == repr(sent)
    assert checked[0]["x"] is sent[0]["x"]


def test_openapi_describes_the_types_that_check_a_request(start):
    paths = start().get("/openapi.json").json()["paths"]
    for path, keys, required in (
        ("/predict", ["id", "x"], ["x"]),
        ("/learn", ["id", "x", "y", "w", "time"], ["y"]),
        ("/outcomes", ["id", "y", "time"], ["id", "y"]),
    ):
        content = paths[path]["post"]["requestBody"]["content"]
        one, many = content["application/json"]["schema"]["anyOf"]
        assert (list(one["properties"]), one["required"]) == (keys, required)
        assert (many["items"], many["maxItems"]) == (one, 10_000)
        assert ("text/csv" in content) == (path == "/outcomes")


def test_a_row_s_cells_are_cleaned_once(start, monkeypatch):
    (model := Scorecard()).recipe = Recipe(missing=["-999"])
    client, seen, contains = start(fitted(model)), [], MissingCodes.__contains__
    monkeypatch.setattr(
        MissingCodes, "__contains__", lambda codes, cell: seen.append(cell) or contains(codes, cell)
    )
    client.post("/predict", json={"id": 1, "x": {"age": 41}}).raise_for_status()
    assert seen == [41]
