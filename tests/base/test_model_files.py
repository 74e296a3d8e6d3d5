import errno
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from river import tree

import streamrules
from streamrules import IDRA, VFDR, CostSensitive, Discretizer, InputError, Scorecard
from tests.samples import EAGER_LEARNERS, answers_by_row, messy_rows, trained

KEPT = Path(__file__).parents[1] / "formats" / "1"
COSTS = {"big": {"small": 5, "big": 0}, "small": {"big": 1}, "blue": {"small": 1, "big": 2}}
MODELS = {
    **EAGER_LEARNERS,
    "ordered": lambda: Scorecard(class_order=["small", "blue", "big"], monotonic_cst={"size": 1}),
    "costs": lambda: CostSensitive(IDRA(warmup=20), COSTS),
    "pipeline": lambda: Discretizer(warmup=20, bins=3) | VFDR(grace_period=30, tie_threshold=1),
}
ROWS = messy_rows(600)


@pytest.mark.parametrize("row", [0, 10, 450])
@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_continues_exactly(name, row, tmp_path):
    model = trained(MODELS[name](), ROWS[:row])
    streamrules.save(model, tmp_path / "m")
    loaded = streamrules.load(tmp_path / "m")
    assert answers_by_row(loaded, ROWS[row:]) == answers_by_row(model, ROWS[row:])


def test_it_continues_in_another_process(tmp_path):
    model = trained(Scorecard(), ROWS[:250])
    model.save(tmp_path / "m")
    code = (
        "import sys, streamrules; from tests.samples import *; "
        "print(answers_by_row(streamrules.load(sys.argv[1]), messy_rows(600)[250:]))"
    )
    command = [sys.executable, "-c", code, tmp_path / "m"]
    printed = subprocess.check_output(command, text=True, cwd=KEPT.parents[2])
    assert printed.strip() == str(answers_by_row(model, ROWS[250:]))


@pytest.mark.parametrize("name", MODELS)
def test_files_of_format_1_still_open(name):
    """These files must never be regenerated: they stand for those that users have saved."""
    model, kept = (
        streamrules.load(KEPT / f"{name}.model"),
        json.loads((KEPT / "answers.json").read_text()),
    )
    for x, expected in zip(kept["rows"], kept["answers"][name], strict=True):
        assert model.predict_proba_one(x) == pytest.approx(expected)
    assert sum(trained(model, ROWS).predict_proba_one({}).values()) == pytest.approx(1)


def test_a_study_of_format_1_still_opens():
    from evaluators import load_study

    study = load_study(KEPT)
    assert f"{study}\n" == (KEPT / "tables.txt").read_text(encoding="utf-8")
    assert len(study.curves) == 8


def test_truncated_and_foreign_files_are_refused(file):
    whole = (KEPT / "idra.model").read_bytes()
    flipped = whole[:60] + bytes([whole[60] ^ 1]) + whole[61:]
    for content in (b"", b"a,b\n1,2\n", whole[:-9], whole[: len(whole) // 2], flipped):
        with pytest.raises(InputError, match="not a streamrules model file, or is damaged"):
            streamrules.load(file(content))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"version": 99}, "newer streamrules"),
        ({"version": 1, "model": {"type": "read", "content": "x"}}, "not a streamrules model"),
    ],
)
def test_newer_files_and_unknown_types_are_refused(tmp_path, document, message):
    with zipfile.ZipFile(tmp_path / "m", "w") as archive:
        archive.writestr("model.json", json.dumps({"format": "streamrules model", **document}))
    with pytest.raises(InputError, match=message):
        streamrules.load(tmp_path / "m")


def test_a_failed_save_leaves_the_previous_file(file, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = file("previous", "m")
    with pytest.raises(InputError, match="HoeffdingTreeClassifier cannot be saved"):
        CostSensitive(tree.HoeffdingTreeClassifier(), COSTS).save(path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        IDRA().save(path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("previous", [path])
