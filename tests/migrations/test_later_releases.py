"""Whatever release 2 or a later one saved still opens, and does what it did."""

import gzip
import json
import pickle
import shutil
from pathlib import Path

import pytest

import streamrules
from evaluators import load_study, prequential
from streamrules.streams.stream import Held
from tests.formats import record, record_service
from tests.migrations.test_release_1 import assert_includes, mend_recoveries
from tests.samples import trained

FOLDERS = sorted((Path(__file__).parents[1] / "formats").glob("[2-9]"))
KEPT = record.kept()


def files(pattern):
    paths = [(folder, path) for folder in FOLDERS for path in sorted(folder.glob(pattern))]
    assert paths
    names = [f"{folder.name}/{path.name}" for folder, path in paths]
    return pytest.mark.parametrize(("folder", "path"), paths, ids=names)


def behaviour(folder):
    answers = json.loads(gzip.decompress((folder / "pickles/behaviour.json.gz").read_bytes()))
    if folder.name == "2":
        mend_recoveries(answers["comparison"])
    return answers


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
    rows_by_model = {"regr": record.HOURS, "page": record.LOANS, "hist": record.GUESTS}
    before, rows = use(model), rows_by_model.get(path.stem[:4], record.ROWS)
    # CREA learns only once.
    assert (use(trained(model, rows)) == before) == path.stem.startswith("crea")


@pytest.mark.parametrize("folder", FOLDERS[:2], ids=["2", "3"])
def test_a_saved_idra_keeps_the_majority_as_its_fallback(folder, tmp_path):
    path = folder / "idra-trained.model"
    streamrules.load(path).save(tmp_path / "m.model")
    model = trained(streamrules.load(tmp_path / "m.model"), record.ROWS)
    assert (model.fallback, model.select, model.window) == ("majority", "support", None)
    assert model.rules() == trained(streamrules.load(path), record.ROWS).rules()


@files("rules/*.json.gz")
def test_a_card_answers_as_it_did(folder, path, tmp_path):
    (tmp_path / "card.json").write_bytes(gzip.decompress(path.read_bytes()))
    assert_behaves(streamrules.load_rules(tmp_path / "card.json"), folder, path)


@files("study.json")
def test_a_study_has_its_figures(folder, path):
    assert_includes(record.study_figures(load_study(path.parent)), behaviour(folder)["study"])


@files("service/*.model")
def test_a_journal_that_a_crash_left_loses_nothing(folder, path, start, tmp_path):
    for part in path.parent.glob(f"{path.name}*"):
        shutil.copy(part, tmp_path / part.name.replace(path.stem, "m"))
    expected = json.loads(path.with_suffix(".json").read_text())
    saved = streamrules.load(path).rules()
    if folder.name == "2":  # Release 3 changed the method, and this is what it made of the journal.
        expected |= json.loads((folder.parent / f"3/journals-of-2/{path.stem}.json").read_text())
    (tmp_path / "then.json").write_text(json.dumps(expected["rules"]))
    then = streamrules.load_rules(tmp_path / "then.json")
    seen = []
    for client in (start(), start()):
        seen.append(client.get("/rules").json())
        names = ("learned", "waiting", "timed_out", "baselines")
        assert_includes(client.get("/status").json(), {n: expected["status"][n] for n in names})
    (tmp_path / "now.json").write_text(json.dumps(seen[0]))
    now = streamrules.load_rules(tmp_path / "now.json")
    assert seen[0] == seen[1]
    assert now.fallback != saved.fallback
    rows = [x for x, _ in record_service.ROWS]
    assert_includes(*([card.predict_proba_one(x) for x in rows] for card in (now, then)))
    reply = client.post("/learn", json={"id": 499, "y": True})
    assert reply.status_code == (409 if path.stem == "delay" else 200)


@files("logs/*.pickle.gz")
def test_a_pickle_whose_classes_have_moved_opens(folder, path):
    block, boosting, explanation, expected = pickle.loads(gzip.decompress(path.read_bytes()))
    assert_includes([[x, y] for x, y in block], expected["rows"])
    assert prequential(streamrules.IDRA(), Held([block]), delay="1d").rows == len(block)
    assert_includes(boosting.predict_proba_one(expected["rows"][0][0]), expected["probabilities"])
    assert str(explanation) == expected["explanation"]


@files("store/store.db")
def test_a_store_explains_its_decisions_and_goes_on_counting(folder, path, server, cli, tmp_path):
    for stored_file in path.parent.iterdir():
        shutil.copy(stored_file, tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    assert f"with a score of {expected['decided']['score']}" in cli("why", "store.db", "d1")
    _, client = server("card.json", "--store", "store.db")
    assert_includes(client.get("/audit").json()[: len(expected["audit"])], expected["audit"])
    assert_includes(client.post("/predict", json=expected["next"]).json(), expected["reply"])
