"""Neither a misdated row nor a machine's wrong clock ends a delay early."""

import pandas as pd
import pytest

from streamrules import IDRA, Recipe
from streamrules.serving.clock import DAY
from tests.serving.shop import LATER, asks, card, kinds, replay

TIMING = {"delay": "14d", "otherwise": "no"}


def timed():
    (model := IDRA()).recipe = Recipe(time="at", **TIMING)
    return model


def counts(client):
    client.service.tick()
    return [client.get("/status").json()[name] for name in ("timed_out", "waiting")]


@pytest.mark.parametrize("store", [None, {}])
def test_a_mistyped_year_ends_no_delay(start, store):
    client = start(served := timed() if store is None else card(**TIMING), store=store)
    assert client.post("/predict", json=asks(LATER[:1].assign(at="2035-02-04"))).status_code == 422
    replay(client, LATER[:50], labelled=False)
    (wrong,) = replay(client, LATER[50:51].assign(at="2024-02-04 10:00"), labelled=False)
    assert "goes back" in wrong["warnings"][0]
    replay(client := start(served, store=store), LATER[51:60], labelled=False)
    refusal = client.post("/predict", json=asks(LATER[60:61].assign(at="2026-02-04 10:00")))
    assert refusal.status_code == 422
    assert counts(client) == [1, 59]  # Only the old row's own delay is over.


@pytest.mark.parametrize("days", [-40, 40])
@pytest.mark.parametrize("restarts", ["", "wrong", "right", "wrong right"])
def test_a_clock_that_jumps_and_is_put_right(start, clock, days, restarts):
    def ask(number):
        client.post("/predict", json={"id": number, "x": {"a": 1}}).raise_for_status()
        clock.now += 60

    client = start(IDRA(), **TIMING)
    ask(1)
    clock.off = days * DAY
    ask(2)
    assert kinds(client) == {"clock"}
    client = start() if "wrong" in restarts else client
    ask(3)
    clock.off = 0
    client = start() if "right" in restarts else client
    ask(4)
    clock.now += 13 * DAY
    client = start()
    assert counts(client) == [0, 4]
    clock.now += 60 * DAY
    assert counts(client) == [4, 0]


def test_time_passes_while_a_service_is_down(start, clock):
    start(IDRA(), **TIMING).post("/predict", json={"id": 1, "x": {"a": 1}})
    clock.now += 15 * DAY
    assert counts(start()) == [1, 0]


@pytest.mark.parametrize(("hours", "status"), [(0, 200), (-5, 422)])
def test_among_rows_in_local_time_one_without_its_time_is_refused(start, clock, hours, status):
    client, local = start(timed()), pd.Timestamp(clock.now + 3600 * hours, unit="s")
    client.post("/predict", json={"id": 1, "x": {"a": 1, "at": str(local)}}).raise_for_status()
    assert client.post("/predict", json={"id": 2, "x": {"a": 1}}).status_code == status
