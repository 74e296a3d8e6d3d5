"""Challengers, approvals, and who may do what."""

import json
import re
from dataclasses import replace
from datetime import timedelta

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from streamrules import InputError, Scorecard, fit_card, read
from streamrules.rules.rule import Points
from streamrules.serving import tokens
from streamrules.serving.database import Database
from streamrules.serving.store import jobs
from tests.serving.shop import (
    JSON,
    LATER,
    LOG,
    OPTIONS,
    PAST,
    approve,
    asks,
    card,
    kinds,
    outcomes,
    replay,
    upload,
)

BROWSER = {"accept": "text/html"}


def states(client):
    return [version["state"] for version in client.get("/versions").json()]


def test_a_challenger_is_scored_but_answers_only_once_approved(start):
    weak, strong = card(2, delay="2d"), card(delay="2d")
    client, log = start(weak, store={}), LATER[:2400]
    assert upload(client, strong).json()["state"] == "challenger"
    assert {reply["version"] for reply in replay(client, log[:2100])} == {weak.fingerprint}
    comparison = client.get("/versions").json()[1]["comparison"]
    settled = log[: comparison["rows"]]
    assert comparison["own"] == pytest.approx(
        roc_auc_score(settled.back == "yes", -strong.score_many(settled, short_history=True))
    )
    assert comparison["verdict"] == "better"
    assert comparison["interval"][0] < comparison["difference"] < comparison["interval"][1]
    assert (
        client.post(f"/versions/{strong.fingerprint}/approve", json={"note": " "}).status_code
        == 422
    )
    approve(client, strong)
    client = start(weak, store={})
    assert [reply["score"] for reply in replay(client, log[2100:])] == strong.score_many(
        log, short_history=True
    )[2100:].tolist()
    assert states(client) == ["retired", "serving"]
    approve(client, weak)
    assert states(start(card(5, delay="2d"), store={})) == ["serving", "retired", "challenger"]
    actions = [entry["action"] for entry in client.get("/audit").json()]
    assert actions == ["start", "upload", "approval", "approval", "upload"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda: read(PAST.rename(columns={"amount": "price"}), **OPTIONS), "needs 'price'"),
        (
            lambda: read(
                PAST.assign(who=PAST.customer),
                **OPTIONS | {"history": ["who"], "drop": ["who", "customer"]},
            ),
            "history of 'who'",
        ),
        (lambda: read(PAST, **OPTIONS, delay="2d"), "delay is '2d'"),
        (lambda: read(PAST.replace({"back": {"no": "kept"}}), **OPTIONS), "predicts"),
    ],
)
def test_a_card_that_the_store_cannot_score_is_refused(start, change, words):
    replay(client := start(card(), store={}), LATER[:10])
    reply = upload(client, fit_card(change()))
    assert (reply.status_code, states(client)) == (422, ["serving"])
    assert words in reply.json()["error"]


@pytest.mark.slow
def test_the_service_fits_a_challenger_and_reports_on_it(start):
    client = start(card(2), store={"refit": timedelta(days=10)})
    replay(client, LATER[:2700])
    assert not client.service._is_time_to_refit()
    replay(client, LATER[2700:4500])
    assert client.service._is_time_to_refit()
    client.portal.call(client.service.refit)
    assert not start(card(2), store={"refit": timedelta(days=10)}).service._is_time_to_refit()
    replay(client, LATER[4500:])
    _, fitted = client.get("/versions").json()
    assert (fitted["who"], fitted["comparison"]["verdict"]) == ("the service", "better")
    assert fitted["comparison"]["rows"] < len(LATER) - 4500 + 600
    report = client.get(f"/versions/{fitted['version']}/report").text
    assert fitted["version"] in report
    assert card(2).fingerprint in report


def test_a_model_learns_on_while_a_card_serves(start):
    (model := Scorecard()).recipe = card().recipe
    client = start(model, store={})
    (name,) = {reply["version"].partition("+")[0] for reply in replay(client, LATER[:900])}
    upload(client, card())
    approve(client, card())
    replies = client.post("/predict", json=asks(LATER[900:901])).json()
    assert replies[0]["score"] == card().score_many(LATER[:901], short_history=True).iloc[-1]
    client.post(f"/versions/{name}/approve", json={"note": "back"})
    assert (
        client.post("/outcomes", json=outcomes(LATER[900:901])).json()["results"][0]["result"]
        == "recorded"
    )
    assert client.get("/status").json()["received"] == 901
    with pytest.raises(InputError, match="serves a model that learns"):
        start(card(), store={})


def test_each_role_s_limits(start, cli, tmp_path):
    secrets = {
        role: cli("token", "who.csv", f"a {role}", "--role", role).strip() for role in tokens.ROLES
    }
    assert not any(token in (tmp_path / "who.csv").read_text() for token in secrets.values())
    client = start(card(), store={}, callers=tokens.read(tmp_path / "who.csv"))
    reading = [
        "/",
        "/status",
        "/metrics",
        "/rules",
        "/versions",
        "/audit",
        f"/decisions/{LOG.id[0]}",
    ]
    for role, secret in secrets.items():
        client.headers["authorization"] = f"Bearer {secret}"
        sent = client.post("/predict", json=asks(LOG[:1])), client.post("/outcomes", json=[])
        groups = sent, map(client.get, reading), (upload(client, card(2)), approve(client, card(2)))
        allowed = role == "client", role != "client", role == "approver"
        assert [{reply.status_code for reply in group} for group in groups] == [
            {200 if may else 403} for may in allowed
        ]
    assert client.get("/audit").json()[-1]["who"] == "a approver"


def test_a_token_in_the_place_of_its_hash_is_refused(cli, tmp_path):
    (tmp_path / "who.csv").write_text("name,role,sha256\nshop,client,its-very-token\n")
    assert "line 2" in cli.refuses("serve", "m.model", "--tokens", "who.csv")


def test_another_site_cannot_approve_but_the_page_can(start):
    upload(client := start(card(), store={}), card(2))
    path = f"/versions/{card(2).fingerprint}/approve"
    for origin in ("http://other.example", "http://127.0.0.1:9", "null"):
        assert approve(client, card(2), origin=origin).status_code == 403
    assert client.post(path, data={"note": "n", "key": "guess"}).status_code == 403
    assert (
        client.post(
            path, content='{"note": "n"}', headers={"content-type": "text/plain"}
        ).status_code
        == 415
    )
    assert states(client) == ["serving", "challenger"]
    key = re.search(r'name="key" value="(\w+)"', client.get("/").text)[1]
    proxied = {"host": "localhost", "origin": "https://localhost:8443"}
    client.post(path, data={"note": "n", "key": key}, headers=proxied)
    assert states(client) == ["retired", "serving"]


def test_these_routes_need_a_store(start):
    client = start(card())
    assert {client.get(path).status_code for path in ("/versions", "/audit", "/decisions/1")} == {
        409
    }
    assert "--store" in client.post("/outcomes", json=[]).json()["error"]
    assert client.head("/healthz").status_code == 200


def test_a_refit_and_a_report_leave_out_outcomes_that_are_not_due(start):
    client = start(version := card(delay="7d"), store={})
    replay(client, rows := LATER[:4500], labelled=False)
    due = pd.to_datetime(rows["at"]) <= pd.Timestamp(rows["at"].iloc[-1]) - pd.Timedelta("7D")
    client.post("/outcomes", json=outcomes(rows[due | (rows.back == "yes")]))
    store = client.service.store
    with Database.snapshot(store.path) as database:
        assert json.loads(jobs.refit(database))["population"]["rows"] == due.sum()
        assert f"tested on {due.sum():,} rows" in jobs.report(database, version.fingerprint)


def test_a_challenger_with_a_wrong_base_is_worse_and_says_whom_it_would_flag(start):
    client, rows = start(served := card(), store={}), LATER[:1500]
    base = Points((served.fallback.points[0] - 100,))
    lower = replace(served, fallback=replace(served.fallback, outcome=base))
    client.post("/versions?name=Spring&note=a+trial", content=lower.to_json(), headers=JSON)
    path = f"/versions/{lower.fingerprint}"
    assert "The base has moved by -100" in client.get(f"{path}/report").text
    scores = [reply["score"] for reply in replay(client, rows)]
    listed = client.get("/versions").json()[1]
    assert (listed["name"], listed["comparison"]["verdict"]) == ("Spring", "worse")
    n_changed = sum(487.1 < score < 587.1 for score in scores)
    assert client.get(f"{path}/diff").json()["changed"] == n_changed > 1000
    assert re.search(
        f"chances average.*{n_changed:,} would get.*Approve", client.get("/").text, re.S
    )
    assert client.post(f"{path}/reject", json={"note": "no"}).json()["state"] == "rejected"
    assert client.post(
        f"/versions/{served.fingerprint}/reject", json={"note": "no"}
    ).is_client_error
    assert [entry["note"] for entry in client.get("/audit").json()][1:] == ["a trial", "no"]


def test_costs_carry_over_to_a_card_that_has_none(start):
    costs = {"no": {"call": 12, "ignore": 0}, "yes": {"call": 12, "ignore": 40}}
    client = start(card().with_costs(costs), store={})
    assert upload(client, card()).json()["state"] == "serving"
    upload(client, card(2))
    approve(client, card(2).with_costs(costs)).raise_for_status()
    assert {reply["prediction"] for reply in replay(client, LATER[:300])} == {"call", "ignore"}


def test_the_way_back_and_all_approvals_stay_within_reach(start):
    client = start(card(), store={})
    for n_lines in range(2, 9):
        upload(client, card(n_lines))
    approve(client, card(2))
    replay(client, LATER[:30])
    client.post(
        "/outcomes", json=outcomes(LATER[:30].replace({"back": {"yes": "no", "no": "yes"}}))
    )
    page = client.get("/").text
    assert "Go back to it" in page and f"approval of {card(2).fingerprint}" in page
    assert all(f'href="versions/{card(n).fingerprint}"' in page for n in range(3, 9))


def test_the_second_of_two_approvers_is_told(start):
    client = start(card(), store={})
    for challenger in (card(2), card(3)):
        upload(client, challenger)
    form = dict(re.findall(r'name="(key|seen)" value="([\w ]+)"', client.get("/").text))
    texts = [
        client.post(
            f"/versions/{card(n).fingerprint}/approve", data=form | {"note": note}, headers=BROWSER
        ).text
        for n, note in ((2, "first"), (2, "second"), (3, "third"))
    ]
    assert "in the audit trail too" in texts[1] and "compare them again" in texts[2]
    assert states(client) == ["retired", "serving", "challenger"]
    assert [entry["note"] for entry in client.get("/audit").json()][-2:] == ["first", "second"]


def test_no_refusal_gives_json_to_a_browser(start):
    roles = {"c": [tokens.CLIENT], "a": [tokens.VIEWER, tokens.APPROVER]}
    callers = {tokens.digest(n.encode()): tokens.Caller(n, frozenset(roles[n])) for n in roles}
    client = start(card(), store={}, callers=callers)
    client.headers.update(BROWSER)
    replies = [client.get("/"), client.get("/", auth=("", "c"))]
    assert "www-authenticate" in replies[0].headers
    client.auth, path = ("", "a"), f"/versions/{card().fingerprint}/approve"
    key = re.search(r'name="key" value="(\w+)"', client.get("/").text)[1]
    replies += [client.post(path, data={"note": " ", "key": each}) for each in (key, "stale")]
    replies += [client.get(path) for path in ("/nowhere", "/versions/none", path)]
    replies.append(client.post("/versions", data={"key": key}, files={"card": ("c.json", b"<p>")}))
    assert [reply.status_code for reply in replies] == [401, 403, 422, 403, 404, 404, 405, 422]
    for reply in replies:
        way_back = re.search(r'<a href="([^"]*)">Back', reply.text)[1]
        assert reply.url.join(way_back).path == "/"


def test_a_rejected_card_is_not_approved_from_an_older_page(start):
    upload(client := start(card(), store={}), card(2))
    form = dict(re.findall(r'name="(key|seen)" value="([\w ]+)"', client.get("/").text))
    path, form = f"/versions/{card(2).fingerprint}", form | {"note": "mine"}
    client.post(f"{path}/reject", data=form)
    assert "has rejected" in client.post(f"{path}/approve", data=form, headers=BROWSER).text
    assert states(client) == ["serving", "rejected"]


def test_decisions_that_lose_money_are_worse_and_an_alert(start):
    costs = {"no": {"call": 20, "ignore": 0}, "yes": {"call": 20, "ignore": 40}}
    design = {
        "rules": [{"when": [["amount", "<=", 60]], "decision": "call"}],
        "decisions": [{"name": "call", "up_to": 480}, {"name": "ignore"}],
    }
    client = start(card().with_costs(costs), store={})
    version = upload(client, fit_card(read(PAST, **OPTIONS), design=design)).json()["version"]
    replay(client, LATER[:1800])
    comparison = client.get("/versions").json()[1]["comparison"]
    assert (comparison["measure"], comparison["verdict"]) == ("saving", "worse")
    assert "loss" not in kinds(client)
    client.post(f"/versions/{version}/approve", json={"note": "why"})
    replay(client, LATER[1800:3900])
    assert "loss" in kinds(client)


def test_an_account_cites_no_approval_from_after_its_decision(start, card, cli):
    client, other = start(card, store={}), replace(card, rules=card.rules[1:])
    client.post("/predict", json={"id": 1, "x": dict.fromkeys(card.features())})
    client.post("/versions", json=json.loads(other.to_json()))
    for version in (other, card):  # All in one second.
        client.post(f"/versions/{version.fingerprint}/approve", json={"note": "later"})
    assert "approved" not in cli("why", "s.db", "1")
