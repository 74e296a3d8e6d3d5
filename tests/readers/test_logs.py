"""Ids, times and calendars, from every format."""

import datetime

import numpy as np
import pandas as pd
import pytest

from generators import Bookings
from streamrules import InputError, read
from streamrules.data.block import Block
from streamrules.readers import log as log_reading
from streamrules.readers.writing import write

LOG = {"id": "id", "time": "time", "label_time": "label_time"}


def whole(stream):
    return Block.join(list(stream.blocks()))


def log_of(file, *times, **options):
    lines = "".join(f"{time},{row},no\n" for row, time in enumerate(times))
    return read(file(f"t,a,y\n{lines}"), time="t", **options)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.arff", "a.parquet", "a.jsonl", "frame"])
def test_every_format_gives_the_same_log(name, tmp_path):
    bookings, source = Bookings(length=1200, seed=1), tmp_path / name
    write(bookings, source if name[-5:] not in ("jsonl", "frame") else tmp_path / "a.csv")
    if name == "a.jsonl":
        pd.read_csv(tmp_path / "a.csv").to_json(source, orient="records", lines=True)
    elif name == "frame":
        source = pd.read_csv(tmp_path / "a.csv", parse_dates=["time", "label_time"])
    block, expected = whole(read(source, **LOG)), whole(bookings)
    assert list(block) == list(expected)
    assert list(map(str, block.stamps.ids)) == list(map(str, expected.stamps.ids))
    assert np.array_equal(block.stamps.times, expected.stamps.times)
    assert np.array_equal(block.stamps.label_times, expected.stamps.label_times)


@pytest.mark.parametrize(
    ("times", "time_format", "hours_apart"),
    [
        (["2024-01-31", "2024-02-01"], None, 24),
        (["2024-01-31", "2024-01-31T06:00:00.000"], None, 6),
        (["2024-10-27 02:30+02:00", "2024-10-27 02:30+01:00"], None, 1),
        (["2024-01-01T00:00:00Z", "2023-12-31 21:00:00-0500"], None, 2),
        (["2024-01-01 00:00:00 UTC", "2024-01-01 03:00:00 UTC"], None, 3),
        (["01/02/2024", "02/02/2024"], "%d/%m/%Y", 24),
        (["20250101T100000+0200", "2025-01-01T10+01"], None, 1),
        (["20240131", "20240201"], "%Y%m%d", 24),
        (["1 Jan 24 +0100", "1 Jan 24 -0100"], "%d %b %y %z", 2),
        (["1700000000", "1700003600"], None, 1),
        (["0.5", "1.0"], "d", 12),
    ],
)
def test_times(file, times, time_format, hours_apart):
    stamps = whole(log_of(file, *times, time_format=time_format)).stamps
    assert stamps.scale.seconds(np.diff(stamps.times)[0]) == 3600 * hours_apart


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2024-01-02", "2024-01-01"], "line 3, column 't': 2024-01-01 is out of order.*sort=True"),
        ([*range(1000), 5], "line 1002.*out of order"),
        (["01/02/2024"], "line 2.*ambiguous.*'%d/%m/%Y'.*'%m/%d/%Y'"),
        (["1/2/24 9:05 PM"], "ambiguous.*'%d/%m/%y %I:%M %p'"),
        (["2024-01-01", ""], "line 3.*the time is missing"),
        (["2024-01-01", "2024-02-30"], "line 3.*not an ISO 8601 time"),
        (["2024-01-01", "now"], "line 3.*not an ISO 8601 time"),
        (["2024-01-01 10:00", "2024-01-01 11:00Z"], "line 3.*has a time zone, unlike"),
        (["2024-01-01 10:00+01:00", "2024-01-01 11:00"], "line 3.*has no time zone, unlike"),
        (["2024-01-01", "9999-12-31"], "line 3.*outside the years.*missing="),
        (["1", "2024-01-01"], "line 3.*not a number"),
    ],
)
def test_faulty_times_are_named_with_their_line(file, times, message):
    with pytest.raises(InputError, match=message):
        whole(log_of(file, *times))


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ("2023-12-31", "line 2, column 'u': the outcome at 2023-12-31 is before its row"),
        ("2024-01-02T00:00Z", "line 2: only one of 't' and 'u' has a time zone"),
        ("17", "line 2: only one of 't' and 'u' has dates"),
    ],
)
def test_faulty_label_times(file, known, message):
    with pytest.raises(InputError, match=message):
        read(file(f"t,u,a,y\n2024-01-01,{known},1,no\n"), time="t", label_time="u")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_time": "t"}, "label_time= needs time="),
        ({"sort": True}, "sort= needs time="),
        ({"time": "t", "shuffle": True}, "would undo the order"),
        ({"time": "tt"}, "unknown time column 'tt'"),
        ({"id": "y", "target": "y"}, "is the target"),
        ({"time": "t", "label_time": "a", "calendar": "a"}, "would give its label away"),
        ({"calendar": "t", "time_format": "%Q %z"}, "cannot be used"),
        ({"calendar": "t"}, "plain numbers, which have no calendar"),
        ({"time": "t", "time_format": "%Q"}, "time_format='%Q'"),
    ],
)
def test_faulty_options(file, options, message):
    with pytest.raises(InputError, match=message):
        read(file("t,a,y\n1,1,no\n"), **options)


def test_the_command_line_names_flags(cli, file):
    file("t,a,y\n2,1,no\n1,1,no\n")
    assert cli.refuses("run", "data.csv", "--time=t").endswith("say --sort")


def test_sorting_keeps_ties_in_order_and_has_a_limit(file, monkeypatch):
    assert [x["a"] for x, _ in log_of(file, 3, 1, 3, 2, 1, sort=True)] == [1, 4, 3, 0, 2]
    monkeypatch.setattr(log_reading, "MAX_CELLS", 5)
    with pytest.raises(InputError, match="works in memory"):
        log_of(file, 3, 1, 3, sort=True)


def test_a_calendar_has_the_local_hour_and_may_have_gaps(file):
    text = "t,born,y\n2024-03-03T23:30-05:00,1990-12-25,no\n2024-03-04T08:00+01:00,,no\n"
    frame = pd.read_csv(file(text))[:1].assign(t=lambda frame: pd.to_datetime(frame["t"]))
    first, second = read(file(text), time="t", calendar=["t", "born"])
    assert list(read(frame, calendar=["t", "born"])) == [first]
    assert list(first[0].values()) == [23, 6, 3, 0, 1, 12]
    assert second[0] == {"t_hour": 8, "t_weekday": 0, "t_month": 3}


def test_a_model_with_calendar_features_scores_a_file(cli, file):
    first = file(
        "t,y\n"
        + "".join(f"2024-01-{d:02} {h:02}:00,{h > 11}\n" for d in range(1, 29) for h in range(24))
    )
    cli("run", "data.csv", "--time=t", "--calendar=t", "--save=m")
    file(first.read_text().replace("2024-01", "2024-02"))
    cli("run", "data.csv", "--time=t", "--resume=m", "--save=m")
    assert "missing" not in cli("rules", "m", "--format=csv")
    file("t\n1.2.2024 03\n1.2.2024 20\n", "new.csv")
    lines = cli("predict", "m", "new.csv", "--time-format=%d.%m.%Y %H").splitlines()
    assert [line.split(",")[1] for line in lines] == ["prediction", "False", "True"]


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.arff"])
def test_a_long_id_beside_a_gap_keeps_every_digit(name, file):
    ids = [2**60 + 1, None, 2**60 + 3]
    if name == "a.parquet":
        frame = pd.DataFrame({"id": pd.array(ids, "Int64"), "a": 1, "y": "no"})
        frame.to_parquet(path := file("", name))
    elif name == "a.jsonl":
        path = file("".join(f'{{"id": {i or "null"}, "a": 1, "y": "no"}}\n' for i in ids), name)
    else:
        header = "@attribute id numeric\n@attribute a numeric\n@attribute y {no}\n@data\n"
        path = file(header + "".join(f"{i or '?'},1,no\n" for i in ids), name)
    assert list(map(str, whole(read(path, id="id")).stamps.ids)) == list(map(str, ids))


def test_an_arff_file_states_its_own_date_pattern(file):
    header = """@attribute t date "yyyy-dd-MM'T'HH"\n@attribute y {no}\n@data\n"""
    ((x, _),) = read(file(header + "2024-02-03T07,no\n", "a.arff"), calendar="t")
    assert x == {"t_hour": 7, "t_weekday": 5, "t_month": 3}


def test_arrow_dates_and_a_time_in_the_last_column():
    days = pd.array([datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)], "date32[pyarrow]")
    log = read(pd.DataFrame({"a": 1, "y": "no", "t": days}), time="t")
    assert (log.target, np.diff(whole(log).stamps.times).item()) == ("y", 86_400 * 10**9)


def test_the_first_outcome_in_json_lines_may_come_late(file):
    lines = [
        *(f'{{"t": {t}, "a": 1}}' for t in range(1200)),
        '{"t": 1200, "u": 1300, "y": "fraud"}',
    ]
    log = read(file("\n".join(lines), "a.jsonl"), "y", time="t", label_time="u")
    assert list(log)[-1][1] == "fraud"
