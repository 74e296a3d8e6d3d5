"""Files as people save them: the same rows as the clean file, or a message with the remedy."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluators import prequential
from streamrules import IDRA, DataWarning, InputError, read
from streamrules.readers.formats import arff
from tests.readers.test_csv import CLEAN, ROWS


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n", "\n,,\n", "\n  \n")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        '"age", "job","y"\n"31","cook" ,"no"\n"","nurse","yes"\n" 45.5 ","","no"',
        CLEAN.replace("\n,", "\nN/A,"),
        *(title + CLEAN for title in ("Customers\n", "Customers,,\n\n", "Customers, 2024\n")),
    ],
)
def test_the_same_as_the_clean_file(file, text):
    assert list(read(file(text))) == ROWS


SEMICOLONS = CLEAN.replace(",", ";")


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        ("Customers,of,May\n" + CLEAN, "skip=", {"skip": 1}),
        (CLEAN.replace("y\n", "y\nyears,,\n", 1), r"skip_lines=\[2\]", {"skip_lines": [2]}),
        (SEMICOLONS.replace(".5", ",500"), "line 4, column 'age'.*decimal=','", {"decimal": ","}),
        (SEMICOLONS.replace("31", "0,031"), "decimal=", {"thousands": ","}),
        (CLEAN.encode("utf-16"), "encoding=", {"encoding": "utf-16"}),
        (CLEAN.replace("\n,", "\n-,"), "line 3, column 'age': '-'.*missing=", {"missing": ["-"]}),
    ],
)
def test_the_message_names_the_option(file, content, message, remedy):
    with pytest.raises(InputError, match=message):
        list(read(file(content)))
    assert list(read(file(content), **remedy)) == ROWS


def test_thousands_and_a_missing_header(file):
    path = file('a,y\n"1,234.5",p\n7,q\n')
    assert [x["a"] for x, _ in read(path)] == [1234.5, 7]
    assert [x["a"] for x, _ in read(path, thousands=",")] == [1234.5, 7]
    path = file("p,1.5\nq,2\n")
    with pytest.raises(InputError, match="header=False"):
        read(path, "p")
    assert next(iter(read(path, "column1", header=False))) == ({"column2": 1.5}, "p")


@pytest.mark.parametrize("line", [5, 1001, 1002, 17_386, 19_000])
@pytest.mark.parametrize(("row", "column"), [("1O,1", "a"), ("True,1", "a"), ("1,one", "y")])
def test_a_stray_cell_is_named_wherever_it_is(file, line, row, column):
    lines = ["a,y", *(f"{i % 50},{i % 2}" for i in range(20_000))]
    lines[line - 1] = row
    path = file("\n".join(lines))
    if column == "y" and line <= 1001:  # Within the leading rows, it makes every label text.
        assert {y for _, y in read(path)} == {"0", "1", "one"}
        return
    with pytest.raises(InputError, match=f"line {line}, column '{column}'"):
        list(read(path))


def test_types_hold_across_chunks(file):
    rows = list(read(file("code,late,y\n" + "A1,,p\n" * 1500 + "12,x,3\n" * 20_000)))
    assert rows[-1] == ({"code": "12", "late": "x"}, "3")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (lambda i: f"{i % 3},{['yes', 'Yes'][i % 2]}", "are taken for one"),
        (lambda i: f"{['cook', 'cook.'][i % 2]},p", "differ only by"),
        (lambda i: f"{i % 3},{['UA', chr(0xFF35) + 'A'][i % 2]}", "are taken for one"),
        (lambda i: f"{i % 3},{['é', 'e' + chr(0x301)][i % 2]}", "are taken for one"),
        (lambda i: f"c{i},p", "'a' looks like an identifier"),
        (lambda i: f"{i},p", "'a' looks like an identifier"),
        (lambda i: f"2024-01-{i % 9 + 1:02},p", "'a' looks like a date"),
        (lambda i: f"{i % 3},{i * 7}", "looks continuous"),
        (lambda i: f"{['NA', 'FR'][i % 2]},p", "kept as text"),
    ],
)
def test_warnings(file, row, message):
    with pytest.warns(DataWarning, match=message):
        read(file("a,y\n" + "\n".join(map(row, range(60)))))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",".join(map("c{}".format, range(20_002))) + "\n", "more than 20,000 columns"),
        ("a,y\n" + "".join(f"1,c{i}\n" for i in range(1001)), "more than 1,000 classes"),
        ("a,y\n" + "x" * 5_000_000, "line 2 is longer"),
    ],
    ids=["columns", "classes", "line"],
)
def test_limits(file, text, message):
    with pytest.raises(InputError, match=message):
        list(read(file(text)))


def test_the_account_and_rows_without_a_label(cli, file):
    file(CLEAN + "50,cook,\n")
    assert cli("run", "data.csv", "--learner=idra").startswith("3 rows scored, 1 without a label")
    assert "data.csv: 4 rows, 1 numeric and 1 categorical columns, 2 classes in 'y'" in cli.err


@pytest.mark.slow
def test_endless_categories_do_not_grow_memory(file):
    def peak(rows):
        stream = read(file("a,y\n" + "".join(f"c{i},{i % 2}\n" for i in range(rows))))
        tracemalloc.start()
        prequential(IDRA(), stream)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(2000)
    assert peak(110_000) < 1.2 * peak(55_000)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [
                "1.5",
                "a",
                "",
                "?",
                "<null>",
                "'?'",
                "' b '",
                "''",
                "'c,d'",
                " e",
                "'%{'",
                "'\\''",
                "f'g",
            ]
        ),
        min_size=1,
    )
)
def test_the_quick_ways_through_an_arff_row_agree_with_the_full_parser(cells):
    text = ",".join(cells)
    assert arff._split_dense_row(text) == (arff._scan_cells(text, 0)[0], None)
