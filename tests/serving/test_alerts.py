"""An alert comes with its cause, and stands until that goes."""

import numpy as np
import pytest

from evaluators import prequential
from streamrules import Scorecard, read
from tests.serving.shop import LATER, OPTIONS, PAST, asks, card, kinds, orders, replay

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
    "shifted": lambda log: log.assign(amount=log.amount * 100),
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
    replay(client, FAULTS["shifted"](rows[:1000]), labelled=False)
    assert kinds(client) == {"shifted"}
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
    assert any("(back = yes, of this customer's last 30" in text for text in texts), texts
    assert any("has shifted: over the last week or more it is over" in text for text in texts)
