"""Runs the examples in the README and docs/.

Each page runs from top to bottom in a folder of its own: `python` blocks as Python, and `console`
blocks as shell commands that follow `$ `. `sh` blocks install things or take minutes, and are not
run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples_in(page):
    return "".join(code for _, code in EXAMPLE.findall(page.read_text()))


def as_case(page):
    marks = [pytest.mark.xdist_group("spark")] if "pyspark" in examples_in(page) else []
    return pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", [as_case(page) for page in PAGES if examples_in(page)])
def test_examples_run(page, tmp_path, monkeypatch, request):
    if "pyspark" in examples_in(page):
        request.getfixturevalue("spark")
    if "$DATA" in examples_in(page):
        monkeypatch.setenv("DATA", str(request.getfixturevalue("data")))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {"__name__": "example"}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for command in re.findall(r"^\$ ((?:.*\\\n)*.*)", code, re.MULTILINE):
            done = subprocess.run(command, shell=True, capture_output=True, text=True)
            assert done.returncode == 0, f"{command}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
