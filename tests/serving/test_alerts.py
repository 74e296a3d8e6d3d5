"""An alert comes with its cause, and stands until that goes."""

import re

import numpy as np
import pytest

from evaluators import prequential
from streamrules import Scorecard, fit_card, read
from tests.serving.shop import (
    LATER,
    LOG,
    OPTIONS,
    PAST,
    approve,
    asks,
    card,
    kinds,
    orders,
    replay,
    upload,
)

PLAIN = {"history": None, "drop": ("customer",)}


def source(kind):
    if kind == "card":
        return card(**PLAIN), {"store": {}}
    prequential(model := Scorecard(), read(PAST, **OPTIONS | PLAIN))
    return model, {}


def shuffled(log):
    return log.assign(back=np.random.default_rng(0).permutation(log.back))


@pytest.mark.parametrize("kind", ["card", "model"])
def test_cycles_raise_no_alert(start, kind):
    served, options = source(kind)
    client = start(served, **options)
    assert "Not checked yet" in client.get("/").text
    log = orders(days=12, per_day=2000, seed=1, start="2025-02-04")
    for first in range(0, len(log), 800):
        replay(client, log[first : first + 800], size=400)
        assert kinds(client) == set()
    assert client.get("/status").json()["state"] == "healthy"


FAULTS = {
    "missing": lambda log: log.assign(amount=None),
    "outside": lambda log: log.assign(amount=log.amount * 100),
    "stale": shuffled,
    "silent": lambda log: log.assign(back=None),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kind", ["card", "model"])
def test_an_alert_stands_across_restarts_until_its_cause_goes(start, kind, fault):
    served, options = source(kind)
    log, options = orders(days=50, seed=1, start="2025-02-04"), options | {"max_waiting": 9000}
    replay(client := start(served, **options), log[:3000])
    assert kinds(client) == set()
    broken = FAULTS[fault](log[3000:11_400])
    for part in np.split(np.arange(len(broken)), 2):
        replay(client, broken.iloc[part])
        assert fault in kinds(client)
        client = start(served, **options)
        assert fault in kinds(client)
    replay(client, log[11_400:])
    assert fault not in kinds(client)


def test_assumed_outcomes_are_called_so(start):
    replay(
        client := start(card(delay="2d", otherwise="no"), store={}), LATER[:1800], labelled=False
    )
    assert "silent" in kinds(client)
    assert not {"calibration", "stale"} & kinds(client)
    assert "the outcome is assumed to be “no”" in client.get("/").text


def test_a_card_that_starts_during_a_shift_is_judged_by_its_own_rows(start):
    client, rows = (
        start(
            card(
                time=None,
                label_time=None,
                calendar=None,
                history=None,
                drop=("customer", "at", "known"),
            )
        ),
        LATER.sample(2000, random_state=0),
    )
    replay(client, FAULTS["outside"](rows[:1000]), labelled=False)
    assert kinds(client) == {"outside"}
    replay(client, rows[1000:], size=250, labelled=False)
    assert kinds(client) == set()


def test_only_the_model_s_own_features_are_watched(start):
    served, _ = source("model")
    client, rows = start(served), LATER[:2500]
    replay(client, rows[:250].rename(columns={"amount": "Amount"}), labelled=False)
    replay(client, rows[250:].assign(number=range(2250)), labelled=False)
    assert kinds(client) == set()


def test_rows_without_an_id_are_still_counted_after_a_crash(start):
    client = start(source("model")[0])
    client.post("/predict", json=[{"x": ask["x"]} for ask in asks(FAULTS["missing"](LATER[:1200]))])
    client.service._save_watch()
    client = start()
    assert (kinds(client), client.get("/status").json()["asked"]) == ({"missing"}, 1200)


def test_a_key_that_breaks_is_told_in_the_words_of_the_card(start):
    client = start(card(), store={})
    replay(client, PAST)
    replay(client, LATER[:3000].assign(customer="unknown", back="yes"))
    texts = client.get("/status").json()["alerts"]
    assert any("'back = yes, of this customer's last 30" in text for text in texts), texts
    assert any("has shifted: in the last week or more it is over" in text for text in texts)


def findings(client):
    listed = client.get("/status").json()["findings"]
    return {(each["kind"], each["feature"]): each for each in listed}


@pytest.mark.parametrize("name", ["amount", "price_per_day"])
def test_a_wrong_unit_is_named_at_once_and_outlives_approvals(start, name):
    log = LOG.rename(columns={"amount": name})
    first, second = (fit_card(read(log[:8400], **OPTIONS | PLAIN), lines=n) for n in (20, 4))
    client, rows = start(first, store={}), log[8400:8700]
    replay(client, rows.assign(**{name: rows[name] / 100}), size=100)
    for version in (first, second, first):
        upload(client, version)
        approve(client, version)
        assert client.get("/status").json()["state"] == "needs attention"
        assert findings(client)["outside", name]["level"] == "alert"


@pytest.mark.parametrize(("factor", "level"), [(1.35, "note"), (2.5, "alert")])
def test_a_shift_is_a_note_in_points_until_it_is_large(start, factor, level):
    served, log = card(**PLAIN), LATER[:2400]
    replay(
        client := start(served, store={}),
        rows := log.assign(amount=log.amount * factor),
        labelled=False,
    )
    finding = findings(client)["shifted", "amount"]
    moved = served.score_many(rows).mean() - served.score_many(log).mean()
    said = float(re.search(r"mean score by (\S+) points", finding["text"])[1])
    assert (finding["level"], said) == (level, pytest.approx(moved, abs=1.5))


def test_an_acknowledged_alert_is_a_note_until_it_gets_worse(start):
    def acknowledge(**fields):
        body = {"kind": "shifted", "feature": "amount", "note": "prices rose"} | fields
        return client.post("/alerts/acknowledge", json=body).status_code

    client, log = start(served := card(**PLAIN), store={}), LATER[:5100]
    replay(client, log[:2400].assign(amount=log.amount * 2.1))
    assert [acknowledge(note=" "), acknowledge(feature="channel"), acknowledge()] == [422, 404, 200]
    assert client.get("/audit").json()[-1]["note"].startswith("prices rose")
    client = start(served, store={})
    assert findings(client)["shifted", "amount"]["level"] == "note"
    assert "prices rose" in client.get("/").text
    replay(client, log[2400:].assign(amount=log.amount * 4))
    assert findings(client)["shifted", "amount"]["level"] == "alert"


def test_it_says_since_when_and_where_a_card_is_wrong(start):
    client, log = start(card(**PLAIN), store={}), LATER[:6000]
    is_hit = (log["at"] >= "2025-02-14") & (log.channel == "web") & (log.amount <= 30)
    log = log.assign(back=log.back.mask(is_hit & (np.arange(6000) % 3 == 0), "yes"))
    replay(client, log)
    (group,) = (each for (kind, _), each in findings(client).items() if kind == "group")
    assert "2025-02-13" <= group["since"] < "2025-02-16"
    assert "channel is web" in group["text"] and "amount is up to" in group["text"]


def test_a_card_that_never_had_any_skill_is_not_healthy(start):
    useless = card(**PLAIN).with_record(validation={"auc": 0.51})
    replay(client := start(useless, store={}), shuffled(LATER[:3000]))
    assert "hardly better than chance" in findings(client)["stale", None]["text"]


def test_an_acknowledged_break_does_not_hide_another(start):
    client = start(card(**PLAIN), store={})
    replay(client, LATER[:300].assign(amount=LATER.amount / 100), labelled=False)
    client.post("/alerts/acknowledge", json={"kind": "outside", "feature": "amount", "note": "ok"})
    assert client.get("/status").json()["state"] == "known problems"
    replay(client, LATER[300:600].assign(amount=LATER.amount * 100), labelled=False)
    assert kinds(client) == {"outside"}


def test_a_group_is_found_by_a_cell_that_the_card_does_not_use(start):
    log = LATER[:4000].assign(region=np.resize(["north", "south", "west"], 4000))
    log = log.assign(back=log.back.mask(log.region == "south", "no"))
    replay(client := start(card(**PLAIN), store={}), log)
    assert "where region is south" in findings(client)["group", "region"]["text"]
