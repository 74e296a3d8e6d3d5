"""Runs the examples in the README and docs/, and checks what they print.

Each page runs from top to bottom in a folder of its own: `python` blocks as Python, and `console`
blocks as shell commands that follow `$ `. A block with a `title` is a file, and is written. `sh`
blocks install things or take minutes, and are not run.

The lines under a command, or a `text` block right after a `python` one, are what it must print.
In them `...` stands for any text, and runs of spaces are alike.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(
    r'^```(python|console|\w+(?= title))(?: title="(.+)")?\n((?:.*\n)*?)```\n'
    r"(?:\n```text\n((?:.*\n)*?)```)?",
    re.MULTILINE,
)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def examples_in(page):
    return "".join(code for _, _, code, _ in EXAMPLE.findall(page.read_text()))


def as_case(page):
    marks = [pytest.mark.xdist_group("spark")] if "pyspark" in examples_in(page) else []
    marks += [pytest.mark.moa] if "moa:" in examples_in(page) else []
    return pytest.param(page, id=page.name, marks=marks)


def assert_prints(expected, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    same = doctest.OutputChecker().check_output(expected, printed, flags)
    assert same or not expected, f"expected\n{expected}\nbut it printed\n{printed}"


@pytest.mark.parametrize("page", [as_case(page) for page in PAGES if examples_in(page)])
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch, request, capsys):
    if "pyspark" in examples_in(page):
        request.getfixturevalue("spark")
    if "$DATA" in examples_in(page):
        monkeypatch.setenv("DATA", str(request.getfixturevalue("data")))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {"__name__": "example"}
    for language, title, code, output in EXAMPLE.findall(page.read_text()):
        if title:
            Path(title).write_text(code)
        elif language == "python":
            capsys.readouterr()
            exec(compile(code, page.name, "exec"), names)
            assert_prints(output, capsys.readouterr().out)
        for command, output in COMMAND.findall(code) if language == "console" else ():
            done = subprocess.run(command, shell=True, capture_output=True, text=True)
            assert done.returncode == 0, f"{command}\n{done.stderr}"
            assert_prints(output, done.stdout)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", ["researcher", "analyst"])
def test_a_notebook_runs_and_the_site_shows_what_it_prints(name):
    pytest.importorskip("nbclient")
    from tests.notebooks import shown

    page, pictures = shown(path := ROOT / "docs" / "notebooks" / f"{name}.ipynb")
    assert pictures
    assert page == path.with_suffix(".md").read_text(), "run: python -m tests.notebooks"
