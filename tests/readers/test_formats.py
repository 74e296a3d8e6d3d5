import bz2
import contextlib
import io
import json
import lzma
import sys
import zipfile

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import arff

from generators import SEA
from streamrules import InputError, read
from streamrules.readers.writing import write
from tests.readers.test_csv import CLEAN, ROWS

HEADER = "@relation r\n@attribute a numeric\n"
HEADER += "@attribute 'b c' {u,'v w'}\n@attribute y {no,'oh yes'}\n@data\n"


def test_moa_style_and_sparse_arff(file):
    rows = "\n1,u,no,\n% note\n?, 'v w', \"oh yes\", {2}\n{0 3, 2 'oh yes'}\n{}, {0.5} % none\n"
    assert list(read(file(HEADER + rows, "a.arff"))) == [
        ({"a": 1, "b c": "u"}, "no", {"w": 1}),
        ({"b c": "v w"}, "oh yes", {"w": 2}),
        ({"a": 3, "b c": "u"}, "oh yes", {"w": 1}),
        ({"a": 0, "b c": "u"}, "no", {"w": 0.5}),
    ]


def test_keel_names_its_target_and_inputs(file):
    text = "@attribute y{0,1}\n@attribute a real[0,9]\n"
    text += "@attribute b integer\n@inputs a\n@outputs y\n@data\n"
    assert list(read(file(text + "1, 2.5, 3\n0, <null>, 4\n", "a.dat"))) == [
        ({"a": 2.5}, 1),
        ({}, 0),
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.arff", HEADER + "1,u\n", "line 6: there are 2 cells where 3"),
        ("a.arff", HEADER + "1,x,no\n", "line 6, column 'b c': 'x' is not among"),
        ("a.arff", HEADER + "1,u,no\none,u,no\n", "line 7, column 'a': 'one' is not a number"),
        ("a.arff", HEADER + "{3 1}\n", "line 6: index 3"),
        ("a.arff", HEADER + "1,'u,no\n", "line 6: a quotation"),
        ("a.arff", HEADER, "a header, but no rows"),
        ("a.dat", CLEAN, "format='csv'"),
        ("a.jsonl", '{"a": 1, "y": 0}\n{"a": \n', "line 2 is not one JSON object"),
        ("a.jsonl", '{"a": [1], "y": 0}\n', "line 1, column 'a'"),
        ("a.jsonl", '{"a": 1, "y": 0}\n' * 30 + '{"a": "n.a.", "y": 0}\n', "line 31, column 'a'"),
        ("a.parquet", CLEAN, "not a whole Parquet file"),
        ("a.csv.gz", CLEAN, "compressed file is damaged"),
        ("a.xlsx", CLEAN, "not a whole Excel file"),
    ],
)
def test_faults_are_named(file, name, text, message):
    with pytest.raises(InputError, match=message):
        list(read(file(text, name)))


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1).filter(
    lambda text: text == text.strip()
)
NUMBER = st.none() | st.floats(allow_nan=False, allow_infinity=False)


@given(name=TEXT, rows=st.lists(st.tuples(NUMBER, TEXT, TEXT), min_size=1, max_size=6))
def test_arff_round_trip(tmp_path, name, rows):
    rows = [({"n": 1.0, f"_{name}": "a"}, "y")] + [
        ({f"_{name}": text} | ({} if number is None else {"n": number}), f"y{label}")
        for number, text, label in rows
    ]
    write(rows, tmp_path / "a.arff")
    assert list(read(tmp_path / "a.arff")) == rows


@given(
    rows=st.lists(st.tuples(NUMBER, TEXT), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
)
def test_csv_round_trip(file, rows, separator):
    frame = pd.DataFrame(
        [(n, f"t{text}".replace("\r", ""), "y") for n, text in rows], columns=list("aby")
    )
    path = file(frame.astype({"a": float}).to_csv(sep=separator, index=False))
    assert list(read(path)) == list(read(frame.astype({"a": float})))


@settings(max_examples=300)
@given(
    sample=st.sampled_from(
        [
            ("a.arff", HEADER + "1,u,no\n{0 3, 2 'oh yes'}, {2}\n"),
            ("a.csv", CLEAN + '1,"a,b",no\n'),
            ("a.jsonl", '{"a": 1, "y": "no"}\n{"a": 2.5, "y": "yes"}\n'),
        ]
    ),
    start=st.integers(0, 130),
    length=st.integers(0, 5),
    noise=st.text("{}[],;'\"\\%@? \t\n\r\0e-9", max_size=3),
)
def test_damage_raises_only_our_error(file, sample, start, length, noise):
    name, text = sample
    start %= len(text)
    with contextlib.suppress(InputError):
        assert len(list(read(file(text[:start] + noise + text[start + length :], name)))) > 0


def test_json_lines_parquet_compression_and_standard_input(file, tmp_path, monkeypatch):
    lines = "".join(json.dumps({**x, "y": y}) + "\n" for x, y in ROWS)
    pd.read_csv(file(CLEAN)).set_axis([7, 3, 5]).to_parquet(tmp_path / "a.parquet")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    paths = [
        file(lzma.compress(lines.encode()), "a.jsonl.xz"),
        file(bz2.compress(CLEAN.encode()), "a.bz2"),
    ]
    for path in [*paths, tmp_path / "a.parquet", tmp_path / "a.zip"]:
        assert list(read(path)) == ROWS
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
    stream = read("-", format="jsonl")
    assert list(stream) == ROWS
    with pytest.raises(InputError, match="only once"):
        list(stream)


@pytest.mark.parametrize("name", ["a.arff", "a.arff.gz", "a.parquet"])
def test_generated_files_read_back_exactly(cli, name):
    cli("generate", "sea:concept_length=400,seed=1", "--output", name)
    assert list(read(name)) == list(SEA(concept_length=400, seed=1))


@pytest.mark.parametrize(
    ("name", "rows", "columns"),
    [
        *[("weather.numeric.arff", 14, 5), ("iris.arff", 150, 5), ("labor.arff", 57, 17)],
        *[("credit-g.arff", 200, 21), ("contact-lenses.arff", 24, 5), ("airline.arff", 144, 2)],
        *[("InstancesTest.arff", 21, 6), ("enron-sparse.arff", 30, 1054), ("moa-sea.arff", 200, 4)],
        *[("simple_weight.arff", 4, 19), ("autos.arff", 205, 26), ("haberman.arff", 306, 4)],
        *[("keel-cleveland.dat", 303, 14), ("keel-machineCPU.dat", 209, 7), ("bank.csv", 500, 17)],
        *[("keel-weather.dat", 14, 5), ("keel-haberman.dat", 306, 4)],
        ("electricity_tiny.csv", 300, 7),
    ],
)
def test_published_files(data, name, rows, columns):
    stream = read(data / "formats" / name)
    assert (len(list(stream)), stream.n_features + 1) == (rows, columns)


@pytest.mark.parametrize(
    ("name", "csv_name"),
    [
        ("keel-cleveland.dat", "cleveland"),
        ("keel-machineCPU.dat", "machineCPU"),
        ("credit-g.arff", "german"),
    ],
)
def test_published_files_equal_their_csv_copies(data, name, csv_name):
    rows = list(read(data / "formats" / name))
    assert rows == list(read(data / f"ordinal/{csv_name}.csv").take(len(rows)))


def test_arff_agrees_with_scipy(data):
    records, _ = arff.loadarff(data / "formats/iris.arff")
    expected = [(list(row[:4]), row[4].decode()) for row in records.tolist()]
    assert [(list(x.values()), y) for x, y in read(data / "formats/iris.arff")] == expected
