"""Whatever release 2 or a later one saved still opens, and does what it did."""

import gzip
import json
import pickle
from pathlib import Path

import pytest

import streamrules
from evaluators import load_study
from tests.formats import record
from tests.samples import trained
from tests.test_releases import assert_includes

FOLDERS = sorted((Path(__file__).parent / "formats").glob("[2-9]"))
KEPT = record.kept()


def files(pattern):
    paths = [(folder, path) for folder in FOLDERS for path in sorted(folder.glob(pattern))]
    assert paths
    names = [f"{folder.name}/{path.name}" for folder, path in paths]
    return pytest.mark.parametrize(("folder", "path"), paths, ids=names)


def behaviour(folder):
    return json.loads(gzip.decompress((folder / "pickles/behaviour.json.gz").read_bytes()))


def assert_behaves(item, folder, path):
    _, use = KEPT[name := path.name.split(".")[0]]
    assert_includes(json.loads(json.dumps(use(item))), behaviour(folder)[name])


@files("pickles/*.pickle.gz")
def test_a_pickle_does_what_it_did(folder, path):
    assert_behaves(pickle.loads(gzip.decompress(path.read_bytes())), folder, path)


@files("*.model")
def test_a_model_file_answers_as_it_did_and_learns_on(folder, path):
    assert_behaves(model := streamrules.load(path), folder, path)
    _, use = KEPT[path.stem]
    before, rows = use(model), record.HOURS if path.stem.startswith("regr") else record.ROWS
    # CREA learns only once.
    assert (use(trained(model, rows)) == before) == path.stem.startswith("crea")


@files("rules/*.json.gz")
def test_a_card_answers_as_it_did(folder, path, tmp_path):
    (tmp_path / "card.json").write_bytes(gzip.decompress(path.read_bytes()))
    assert_behaves(streamrules.load_rules(tmp_path / "card.json"), folder, path)


@files("study.json")
def test_a_study_has_its_figures(folder, path):
    assert_includes(record.study_figures(load_study(path.parent)), behaviour(folder)["study"])
