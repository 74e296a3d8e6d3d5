"""Dates as people write them, and outcomes that have no time of day."""

import numpy as np
import pandas as pd
import pytest

from streamrules import InputError, read
from streamrules.data.block import Block
from streamrules.logs.recipe import Recipe
from streamrules.readers import table
from streamrules.readers.options import ReadOptions
from streamrules.readers.read import TableStream
from streamrules.readers.settling import Expected

TIMES = pd.Series(pd.date_range("2010-12-01", periods=1500, freq="16min"))
"""The thirteenth of the month comes after the leading rows."""


def stamps(stream):
    return Block.join(list(stream.blocks())).stamps


def log(file, times, **columns):
    return file(pd.DataFrame({"t": times, **columns, "a": 1, "y": "no"}).to_csv(index=False))


@pytest.mark.parametrize(
    ("pattern", "order"),
    [
        ("%d/%m/%Y %H:%M", "dmy"),
        ("%d.%m.%y %H:%M:%S", "dmy"),
        ("%m-%d-%Y %I:%M %p", "mdy"),
        ("%m/%d/%y %I:%M:%S%p", "mdy"),
    ],
)
def test_a_later_date_shows_whether_the_day_comes_first(file, pattern, order):
    written = TIMES.dt.strftime(pattern).str.removeprefix("0")
    clean = list(read(log(file, TIMES), time="t", calendar="t"))
    stream = read(log(file, written), time="t", calendar="t")
    assert list(stream) == clean
    assert (stream.recipe.scale.shown(stamps(stream).times) == TIMES).all()
    assert stream.recipe.date_order == order
    assert stream.recipe.apply({"t": written[70], "a": 1}) == clean[70][0]


def test_a_column_that_could_still_be_either_is_refused(file, monkeypatch):
    with pytest.raises(InputError, match="ambiguous"):
        read(log(file, TIMES[:900].dt.strftime("%d/%m/%Y")), time="t")
    with pytest.raises(InputError, match="needs its pattern"):
        read(log(file, ["25/01/02", "25/01/03", "25/01/04"]), time="t")
    with pytest.raises(InputError, match=r"line 4.*no date if the day comes first"):
        read(log(file, ["13/01/2025", "14/01/2025", "01/15/2025"]), time="t")
    monkeypatch.setattr(table, "ROWS_AHEAD", 1000)
    with pytest.raises(InputError, match="ambiguous"):
        read(log(file, TIMES.dt.strftime("%d/%m/%Y")), time="t")


def test_another_column_settles_an_ambiguous_one(file):
    stream = read(log(file, ["01/02/2025"], u=["02/20/2025"]), time="t", label_time="u")
    assert stamps(stream).times.item() == pd.Timestamp("2025-01-02").value


@pytest.mark.parametrize(
    "later", [["02/03/2011"], ["2011-03-02"], ["03/02/2011", "03/13/2011"]], ids=str
)
def test_the_recipe_settles_a_later_file_that_does_not_show_its_order(file, later):
    expected = Expected(recipe=Recipe(time="t", date_order="dmy"))
    stream = TableStream(log(file, later), ReadOptions.from_keywords(), expected)
    assert stamps(stream).times[0] == pd.Timestamp("2011-03-02").value
    assert stream.recipe.date_order == "dmy"


def test_one_row_cannot_overrule_the_recipe():
    with pytest.raises(InputError, match="no date if the day comes first"):
        Recipe(calendar=["t"], date_order="dmy").apply({"t": "12/25/2010"})


@pytest.mark.parametrize("guess", ["mixed", "infer", "DD/MM/YYYY"])
def test_pandas_may_not_guess_row_by_row(file, guess):
    with pytest.raises(InputError, match="does not say how the times are written"):
        read(log(file, ["01/02/2025"]), time="t", time_format=guess)


def test_a_code_for_no_time_also_fits_typed_dates():
    frame = pd.DataFrame({"t": np.array(["2025-01-01T09", "9999-12-31"], "M8[us]"), "y": 1})
    for code in ("9999-12-31", "9999-12-31 00:00:00"):
        assert [x.get("t_hour") for x, _ in read(frame, calendar="t", missing=[code])] == [9, None]


ASKED = ["2025-03-04 00:00", "2025-03-05 00:30", "2025-03-05 23:59", "2025-03-06 00:00"]
HISTORY = {"id": "id", "time": "t", "label_time": "u", "history": ["k"], "positive": "yes"}


def rates(frame, **options):
    """Return each row's mean of its key's outcomes, which must be the same on both routes."""
    stream = read(frame, "y", **HISTORY, **options)
    streamed = [x.get("k_rate_3", -1) for x, _ in stream]
    if "outcomes" not in options:
        assert stream.recipe.apply(frame)["k_rate_3"].fillna(-1).tolist() == streamed
    return streamed


@pytest.mark.parametrize(
    ("asked", "known", "time_format", "expected"),
    [
        (ASKED, "2025-03-05", None, [-1, -1, -1, 0.5]),
        (ASKED, "5 Mar 2025", None, [-1, -1, -1, 0.5]),
        (ASKED, "05/03/2025", "%d/%m/%Y %H:%M", [-1, -1, -1, 0.5]),
        (ASKED, pd.Timestamp("2025-03-05").date(), None, [-1, -1, -1, 0.5]),
        ([f"{time}Z" for time in ASKED], "2025-03-05", None, [-1, -1, -1, 0.5]),
        ([f"{time}+05:30" for time in ASKED], "2025-03-05", None, [-1, -1, -1, 0.5]),
        (pd.to_datetime(ASKED).tz_localize("US/Eastern"), "2025-03-05", None, [-1, -1, -1, 0.5]),
        ([time[:10] for time in ASKED], "2025-03-05", None, [-1, 1, 1, 0.5]),
    ],
)
def test_an_outcome_with_only_a_date_counts_from_the_end_of_its_day(
    asked, known, time_format, expected
):
    labels = {"u": [known, known, None, None], "y": ["yes", "no", None, None]}
    frame = pd.DataFrame({"id": range(4), "t": asked, "k": "a", **labels})
    assert rates(frame, time_format=time_format) == expected
    apart = {"outcomes": frame[["id", "u", "y"]], "time_format": time_format}
    assert rates(frame[["id", "t", "k"]], **apart) == expected


@pytest.mark.parametrize(
    ("last", "known", "cause"),
    [("+01:00", "2025-03-05", "several time zones"), ("+02:00", "2025-03-05 12:00", "same way")],
)
def test_an_outcome_whose_zone_is_not_known_is_refused(last, known, cause):
    asked = [time + zone for time, zone in zip(ASKED, ["+02:00"] * 3 + [last], strict=True)]
    frame = pd.DataFrame({"id": range(4), "t": asked, "k": "a", "u": [known, None] * 2, "y": "yes"})
    frame = frame.drop(index=2)
    with pytest.raises(InputError, match=cause):
        read(frame, "y", **HISTORY)
    with pytest.raises(InputError, match=cause):
        Recipe(target="y", zoned_times=True, **HISTORY).apply(frame)


@pytest.mark.parametrize("midnight", ["2025-03-05 00:00", pd.Timestamp("2025-03-05")])
def test_a_written_midnight_is_midnight(midnight):
    labels = {"u": [midnight, None, None, None], "y": ["yes", None, None, None]}
    assert rates(pd.DataFrame({"id": range(4), "t": ASKED, "k": "a", **labels})) == [-1, 1, 1, 1]


@pytest.mark.parametrize(
    ("written", "zone"),
    [
        (TIMES.dt.strftime("%FT%TZ"), "UTC"),
        (TIMES.dt.tz_localize("UTC").astype(str), "UTC"),
        (TIMES.dt.strftime("%FT%T-0530"), "-05:30"),
        (TIMES.dt.tz_localize("Europe/Paris"), "Europe/Paris"),
        (TIMES.astype(str) + np.where(TIMES.index < 1400, "+02:00", "+01:00"), "several"),
        (TIMES, None),
    ],
)
def test_the_recipe_keeps_the_zone_if_there_is_only_one(file, written, zone):
    source = pd.DataFrame({"t": written, "y": 1}) if zone == "Europe/Paris" else log(file, written)
    assert read(source, time="t", calendar="t").recipe.zone == zone
