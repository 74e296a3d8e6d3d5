"""Lines that are parsed many at once give what they would give one by one."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamrules import InputError, read
from streamrules.readers.formats import delimited, lines

CELLS = [
    "1",
    "-2.5",
    "0.30000000000000004",
    "1e3",
    "",
    " ",
    "?",
    "'?'",
    "NA",
    "p",
    "'p'",
    '"p"',
    " q",
]
CELLS += [
    "q ",
    "'a b'",
    '"a,b"',
    '"a\nb"',
    "'a,b'",
    'a"b',
    '""',
    "True",
    "inf",
    "%c",
    "p%c",
    "{2}",
    "é",
]
HEADERS = {
    "csv": "n,c,y\n",
    "arff": "@attribute n real\n@attribute c {p,q,'a b','?',é}\n@attribute y {p,q}\n@data\n",
}
cell = st.sampled_from(CELLS)
odd_line = st.one_of(
    st.tuples(cell).map("{0[0]},p,q".format),
    st.tuples(cell).map("1,{0[0]},q".format),
    st.tuples(cell).map("1,p,{0[0]}".format),
    st.lists(cell, max_size=4).map(",".join),
)


def outcome(path, **options):
    try:
        return [(x, y, *more, {"w": 1.0})[:3] for x, y, *more in read(path, **options)]
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("kind", HEADERS)
@given(odd=st.lists(odd_line, max_size=2), end=st.sampled_from(["", "\n", "\r\n"]))
@example(odd=["1,p", "1,p,q,q"], end="\n")
@example(odd=[",,", '"", ,'], end="")
@example(odd=["1,'?',q", "?,?,?"], end="")
@example(odd=["1,p\0,q"], end="")
def test_an_odd_line_is_read_alike(tmp_path, kind, odd, end):
    plain = ["1,p,q", "2.5,q,p"]
    path = tmp_path / f"rows.{kind}"
    path.write_bytes((HEADERS[kind] + "\n".join([*plain * 520, *odd, *plain * 20]) + end).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_SLAB_CHARACTERS", 100)
        at_once = outcome(path)
        patch.setattr(lines.NumberedLines, "look_ahead", lambda *_: "")
        assert at_once == outcome(path)


@pytest.mark.parametrize(("kind", "row"), [("csv", '1.5,"p",q'), ("arff", "?,'a b',q")])
def test_plain_lines_are_not_taken_one_by_one(file, monkeypatch, kind, row):
    path, passed = file(HEADERS[kind] + f"1,p,p\n{row}\n" * 1500, f"rows.{kind}"), []
    pass_over = lines.NumberedLines.pass_over
    monkeypatch.setattr(
        lines.NumberedLines,
        "pass_over",
        lambda self, count: passed.append(count) or pass_over(self, count),
    )
    assert len(outcome(path)) == 3000
    assert passed == [2000]
    assert len(outcome(path, skip_lines=[2500])) == 2999
