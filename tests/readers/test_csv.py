"""CSV files: their rows, their options and their faults."""

import gzip

import pandas as pd
import pytest

from streamrules import InputError, read

CLEAN = "age,job,y\n31,cook,no\n,nurse,yes\n45.5,,no\n"
ROWS = [({"age": 31, "job": "cook"}, "no"), ({"job": "nurse"}, "yes"), ({"age": 45.5}, "no")]


def test_empty_cells_are_missing_and_the_stream_replays(file):
    stream = read(file(CLEAN))
    assert list(stream) == list(stream) == ROWS
    assert list(stream.take(2)) == ROWS[:2]
    assert list(read(file(gzip.compress(CLEAN.encode()), "data.csv.gz"))) == ROWS
    assert list(read(pd.read_csv(file(CLEAN)))) == ROWS


def test_target_drop_and_weight(file):
    path = file("outcome,id,w,a\n1,7,0.5,2\n0,8,2,3\n")
    assert list(read(path, "outcome", drop=["id"], weight="w")) == [
        ({"a": 2}, 1, {"w": 0.5}),
        ({"a": 3}, 0, {"w": 2}),
    ]


def test_codes_stay_text(file):
    path = file("country,agent,y\nNA,007,01\nFR,12,1\n")
    assert list(read(path, nominal=["agent"])) == [
        ({"country": "NA", "agent": "007"}, "01"),
        ({"country": "FR", "agent": "12"}, "1"),
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "the file is empty"),
        ("a,y\n", {}, "a header, but no rows"),
        ("a,a,y\n1,2,3\n", {}, "duplicate column names: 'a'"),
        ("a,b,y\n1,2,3\n\n4,5\n", {}, "line 4 has 2 cells where 3"),
        ("a,b,y\n1,2,3\n4,5,6,7\n", {}, "line 3 has 4 cells where 3"),
        ('a,y\n"x\ny",1\nz\n', {}, "line 4 has 1 cells"),
        ('a,y\n1,p\n2,"q\n3,r\n', {}, "line 3 opens a quotation"),
        (CLEAN, {"target": "jobs"}, "unknown target column 'jobs'; did you mean 'job'"),
        (CLEAN, {"drop": ["size"]}, "unknown column to drop 'size'"),
        (CLEAN, {"drop": ["y"]}, "'y' is the target"),
        (CLEAN, {"weight": "age"}, "line 3, column 'age': a weight cannot be missing"),
    ],
)
def test_faults_are_named(file, text, options, message):
    with pytest.raises(InputError, match=message):
        list(read(file(text), **options))


def test_a_tsv_file_is_cut_at_tabs_whatever_else_it_holds(file):
    assert list(read(file("pay, net, eur\ty\n5\ta\n", "d.tsv"))) == [({"pay, net, eur": 5}, "a")]


def test_options_for_files_are_refused_for_a_frame():
    with pytest.raises(InputError, match="skip applies only to files"):
        read(pd.DataFrame({"a": [1], "y": [2]}), skip=1)


def test_numbers_declared_as_categories_reach_a_learner_as_text():
    frame = pd.DataFrame({"zone": pd.Categorical([1, 2]), "code": [7.0, 8.5], "y": [0, 1]})
    assert list(read(frame, nominal=["code"])) == [
        ({"zone": "1", "code": "7"}, 0),
        ({"zone": "2", "code": "8.5"}, 1),
    ]
