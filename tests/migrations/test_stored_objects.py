"""The objects and the waiting rows that release 3 or a later one stored still answer alike."""

import contextlib
import gzip
import itertools
import json
import pickle
from pathlib import Path

import pytest

from streamrules.base import modelfile
from streamrules.migrations import service
from streamrules.serving.database import Database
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
    found, expected = go_on(), answers_in(path)
    if path == FORMATS / "3/waiting/store":  # It gave all the rows of a list its last version.
        assert {answer["version"] for answer in expected["answers"]} == {
            found["answers"][-1]["version"]
        }
        for answer in expected["answers"]:
            del answer["version"]
    assert_includes(found, expected)


@pytest.mark.parametrize("case", ["store", "shelf", "replaced"])
@pytest.mark.parametrize("step", ["write", "remove", "upgrade_store", "open"])
def test_a_migration_that_is_killed_loses_nothing(start, tmp_path, monkeypatch, case, step):
    record_waiting.unpack(FORMATS / "3/waiting" / case, tmp_path)
    expected = answers_in(FORMATS / "3/waiting" / case)["counts"]
    options = {"store": {"store": tmp_path / "store.db"} if case == "store" else None}
    owner = {"write": modelfile, "open": Database}.get(step, service)
    original = getattr(owner, step)
    for n_calls in range(3):
        calls = itertools.count()

        def dying(*arguments, n_calls=n_calls, calls=calls, **more):
            result = original(*arguments, **more)
            if next(calls) == n_calls:
                raise KeyboardInterrupt
            return result

        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(owner, step, dying)
            start(**options)
    counts = record_waiting.counts(start(**options))
    assert counts == (expected if case == "store" else expected[0])
    assert not [*tmp_path.glob("*.journal*"), *tmp_path.glob("*.waiting")]
