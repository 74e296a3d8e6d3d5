"""The service reads dates as a file's are read."""

import pandas as pd
import pytest

from streamrules import Recipe, Scorecard


def timed(**options):
    (model := Scorecard()).recipe = Recipe(time="at", **options)
    return model


@pytest.mark.parametrize("store", [None, {}])
def test_an_outcome_with_only_a_date_waits_for_the_end_of_its_day(start, store):
    client = start(timed(date_order="dmy"), store=store)

    def learned_at(time, **more):
        assert client.post("/predict", json={"x": {"at": time, "a": 1}, **more}).status_code == 200
        return client.get("/status").json()["learned"]

    learned_at("05/03/2025 00:30", id=1)
    reply = client.post("/outcomes", json={"id": 1, "y": "yes", "time": "2025-03-05"})
    assert reply.json()["results"][0]["result"] == "recorded"
    assert [learned_at("05/03/2025 11:59 PM"), learned_at("2025-03-06 00:00")] == [0, 1]


@pytest.mark.parametrize(
    ("options", "time", "status"),
    [
        ({}, "2025-03-05 10:00+01:00", 422),
        ({"zoned_times": True, "zone": "+01:00"}, "2025-03-05 10:00", 422),
        ({"zoned_times": True, "zone": "UTC"}, "2025-03-05 10:00", 200),
    ],
)
def test_a_zone_is_never_guessed(start, options, time, status):
    reply = start(timed(**options)).post("/predict", json={"x": {"at": time, "a": 1}})
    assert reply.status_code == status


def test_a_row_without_its_time_is_asked_now_in_the_logs_zone(start, clock):
    client = start(timed(calendar=["at"], zoned_times=True, zone="-05:00"))
    clock.now = pd.Timestamp("2025-03-04 15:30").timestamp()
    assert "asked now" not in client.post("/predict", json={"id": 1, "x": {"a": 1}}).text
    client.post("/learn", json={"id": 1, "y": "yes"})
    assert client.service.engine.learning.answers.model.population().spread("at_hour").values == (
        10,
    )
