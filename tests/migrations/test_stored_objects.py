"""The objects and the waiting rows that release 3 or a later one stored still answer alike."""

import gzip
import json
import pickle
from pathlib import Path

import pytest

from tests.formats import record_objects, record_waiting
from tests.migrations.test_release_1 import assert_includes

FORMATS = Path(__file__).parents[1] / "formats"
KEPT = record_objects.kept()


def each(pattern):
    paths = sorted(FORMATS.glob(pattern))
    assert paths
    names = [f"{path.parents[1].name}/{path.name.split('.')[0]}" for path in paths]
    return pytest.mark.parametrize("path", paths, ids=names)


def answers_in(folder):
    return json.loads(gzip.decompress((folder / "answers.json.gz").read_bytes()))


@each("*/objects/*.pickle.gz")
def test_a_pickle_answers_as_it_did_and_can_be_pickled_again(path):
    _, use = KEPT[name := path.name.split(".")[0]]
    item = pickle.loads(gzip.decompress(path.read_bytes()))
    for copy in (item, pickle.loads(pickle.dumps(item))):
        assert_includes(record_objects.plain(use(copy)), answers_in(path.parent)[name])


@each("*/waiting/*")
def test_waiting_rows_are_learned_as_they_would_have_been(path, tmp_path, monkeypatch):
    record_waiting.unpack(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    _, go_on = record_waiting.CASES[path.name]
    assert_includes(go_on(), answers_in(path))
