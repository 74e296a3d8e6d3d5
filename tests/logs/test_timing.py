"""One rule says when a label is due, for single times, for arrays and in SQL."""

import sqlite3
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from streamrules import Recipe, read
from streamrules.data.block import Stamps
from streamrules.data.times import TimeScale
from streamrules.logs.timing import Timing
from streamrules.serving.store.schema import StoreTerms
from tests.databases import DIALECTS, select
from tests.logs.test_history import adder
from tests.references import timing as reference

DATES, SECONDS, MINUTES = TimeScale(True), TimeScale(False), TimeScale(False, unit=60)
PER_MINUTE = {DATES: 60 * 10**9, SECONDS: 60.0, MINUTES: 1.0}
CAME, ASSUMED = 1, 0


@pytest.fixture(params=range(12))
def case(request):
    """A timing, rows as (asked, known) in minutes, and the (due, label) of each.

    Times tie often. Some are before 1970, and some labels are dated before their rows.
    """
    random = np.random.default_rng(request.param)
    delay, otherwise = [0, 1, 3][request.param % 3], [None, ASSUMED][request.param % 2]
    asked = random.integers(-5, 6, 200).tolist()
    known = [None if random.random() < 0.2 else t + int(random.integers(-2, 6)) for t in asked]
    rows = list(zip(asked, known, strict=True))
    expected = [reference.outcome(*row, CAME, delay, otherwise) for row in rows]
    return Timing(timedelta(minutes=delay), otherwise), rows, expected


@pytest.mark.reference
@pytest.mark.parametrize("scale", PER_MINUTE, ids=["dates", "seconds", "minutes"])
def test_numbers_and_arrays_agree_with_the_definition(case, scale):
    timing, rows, expected = case
    timing = timing.on(scale)

    def on_scale(minutes):
        return scale.never if minutes is None else minutes * PER_MINUTE[scale]

    asked, known = ([on_scale(row[side]) for row in rows] for side in (0, 1))
    due = [on_scale(minutes) for minutes, _ in expected]
    late = [label == ASSUMED for _, label in expected]
    assert list(map(timing.due, asked, known)) == due
    assert list(map(timing.is_late, asked, known)) == late
    assert timing.due(np.array(asked), np.array(known)).tolist() == due
    assert timing.is_late(np.array(asked), np.array(known)).tolist() == late
    assert list(map(timing.due, asked)) == timing.due(np.array(asked), np.array(asked)).tolist()


@pytest.mark.reference
@pytest.mark.parametrize("has_label_times", [True, False])
def test_sql_agrees_with_the_definition(case, has_label_times):
    timing, rows, expected = case
    if not has_label_times:
        delay = timing.duration / timedelta(minutes=1)
        expected = [reference.outcome(t, t, CAME, delay, timing.otherwise) for t, _ in rows]
    asked, known = "asked * 60000000", "known * 60000000" if has_label_times else None
    label = (
        timing.label_sql(asked, known, str(CAME), str(ASSUMED)) if timing.assumes_label else CAME
    )
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE log (asked, known)")
    database.executemany("INSERT INTO log VALUES (?, ?)", rows)
    query = f"SELECT ({timing.due_sql(asked, known)}) / 60000000, {label} FROM log ORDER BY rowid"
    answers = database.execute(query).fetchall()
    database.close()
    assert [(None, None) if due is None else (due, y) for due, y in answers] == expected


@pytest.mark.parametrize("dialect", DIALECTS[:3])
@pytest.mark.parametrize(
    ("times", "options"),
    [
        ([0.7, 0.8, 0.80001, 5.0], {"time_format": "d", "delay": "0.1d"}),
        ([0.0, 1.0000004, 1.000001, 5.0], {"time_format": "s", "delay": "1s"}),
        ([f"2025-03-01 09:00:0{s}" for s in ("0", "1.0000009", "1.000001", "5")], {"delay": "1s"}),
    ],
    ids=["float tie", "seconds", "dates"],
)
def test_a_label_is_late_only_by_a_whole_microsecond(times, options, dialect, request):
    asked, timely, late, afterwards = times
    rows = [(1, "a", asked, timely, 1), (2, "b", asked, late, 1)]
    rows += [(3, "a", afterwards, afterwards, 0), (4, "b", afterwards, afterwards, 0)]
    log = pd.DataFrame(rows, columns=["id", "shop", "at", "known", "y"])
    stream = read(
        log, id="id", time="at", label_time="known", history="shop", otherwise=0, **options
    )
    learned = stream.to_frame()
    assert learned.y[:2].tolist() == learned.shop_rate_3[2:].tolist() == [1, 0]
    query = adder("shop_rate_3", stream.recipe).to_sql("log", dialect)
    assert select(request, dialect, log, query).sort_values("id").prediction.tolist()[2:] == [1, 0]


def test_times_too_large_for_microseconds_can_still_be_late():
    timing, asked = Timing(timedelta(seconds=30), "no", SECONDS), 1.7e13 + np.arange(100)
    assert not timing.is_late(asked, asked + 30).any()
    assert timing.is_late(asked, asked + 31).all()


def test_a_deadline_too_late_to_be_held_is_never_reached():
    recipe, asked = Recipe(delay="36500d", otherwise="no"), DATES.at(9e9)
    assert recipe.timing.due(asked) == recipe.timing.due(np.array([asked]))[0] == DATES.never
    assert StoreTerms(recipe, False, ("no", "yes"), "yes").due(asked, None) == DATES.never


def test_a_delay_in_rows_moves_no_time_and_no_service_waits_for_it():
    timing, times = Timing(5, "no"), np.array([1.0, 2.0])
    assert (timing.delay_rows, timing.without_row_delay()) == (5, Timing())
    assert timing.due_times(Stamps(times, "row", times=times, scale=SECONDS)) is None
    stamps = Stamps(times, "row", times=times, label_times=np.array([0.0, 9.0]), scale=SECONDS)
    assert Timing(5).due_times(stamps).tolist() == [1, 9]
