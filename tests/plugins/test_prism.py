"""The manual's PRISM is a sound River classifier, and learns."""

import importlib
import re
from pathlib import Path

import pytest
from river import checks, dummy

import streamrules
from evaluators import prequential
from generators import SEA

PAGE = Path(__file__).parents[2] / "docs/plugins.md"


@pytest.fixture
def prism(tmp_path, monkeypatch):
    (code,) = re.findall(r'"prism.py"\n(.*?)```', PAGE.read_text(), re.DOTALL)
    assert len([line for line in code.splitlines() if line]) < 40
    (tmp_path / "prism.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    return importlib.import_module("prism").Prism()


@pytest.mark.slow
def test_river_checks(prism):
    checks.check_estimator(prism)


@pytest.mark.parametrize("name", ["sea", "electricity"])
def test_it_clearly_beats_the_majority_class(prism, name, request):
    stream = SEA(seed=1)
    if name != "sea":
        stream = streamrules.read(request.getfixturevalue("data") / f"streams/{name}.csv.gz")
    ours, majority = (prequential(m, stream, limit=8000) for m in (prism, dummy.PriorClassifier()))
    assert ours.accuracy > majority.accuracy + 0.1
