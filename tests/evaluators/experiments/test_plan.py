"""Whatever can be built in Python can be named in a study."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from river import drift, ensemble, linear_model, metrics, naive_bayes, preprocessing, tree

from evaluators import load_study, prequential
from generators import SEA, Imbalance
from streamrules import IDRA, VFDR, Discretizer, InputError, read

STREAM = SEA(concept_length=200, noise=0.1, seed=1)
CONSTANT = """
from river import base

class Constant(base.Classifier):
    def learn_one(self, x, y): pass
    def predict_proba_one(self, x): return {ANSWER: 1.0}
"""


@pytest.mark.parametrize(
    ("entry", "learner"),
    [
        (
            {
                "name": "river:ensemble.ADWINBaggingClassifier",
                "model": {"name": "vfdr"},
                "n_models": 2,
            },
            ensemble.ADWINBaggingClassifier(VFDR(), n_models=2, seed=1),
        ),
        (
            {"name": "river:ensemble.BaggingClassifier:n_models=2", "model": VFDR()},
            ensemble.BaggingClassifier(VFDR(), n_models=2, seed=1),
        ),
        (["discretizer:bins=4,warmup=50", "vfdr"], Discretizer(bins=4, warmup=50) | VFDR()),
        (
            [
                "river:preprocessing.StandardScaler",
                {"name": "river:linear_model.LogisticRegression"},
            ],
            preprocessing.StandardScaler() | linear_model.LogisticRegression(),
        ),
        (
            {
                "name": "river:tree.HoeffdingAdaptiveTreeClassifier",
                "drift_detector": {"name": "river:drift.ADWIN", "delta": 0.1},
            },
            tree.HoeffdingAdaptiveTreeClassifier(drift_detector=drift.ADWIN(0.1), seed=1),
        ),
        (naive_bayes.GaussianNB, naive_bayes.GaussianNB()),
        (lambda: IDRA(warmup=50), IDRA(warmup=50)),
        (
            Discretizer(warmup=50) | ensemble.BaggingClassifier(VFDR(), 2),
            Discretizer(warmup=50) | ensemble.BaggingClassifier(VFDR(), 2, seed=1 + 2 * 1_000_003),
        ),
    ],
)
def test_a_named_learner_does_as_the_one_built_by_hand(study_of, entry, learner):
    log_loss = study_of({"a": entry}).table("log_loss").iloc[0, 0]
    assert log_loss == prequential(learner, STREAM).log_loss


def test_streams_may_be_objects_and_the_learner_given_stays_untrained(study_of):
    frame, learner = pd.DataFrame({**x, "y": y} for x, y in STREAM), IDRA(warmup=50)
    frame.to_csv("rows.csv", index=False)
    streams = {"generator": STREAM, "list": list(STREAM), "frame": frame, "path": Path("rows.csv")}
    streams |= {"read": read("rows.csv"), "maker": lambda: iter(STREAM)}
    study = study_of({"a": learner}, streams, evaluator={"metrics": metrics.MCC()}, jobs=2)
    expected = prequential(IDRA(warmup=50), STREAM, metrics=metrics.MCC()).metrics["MCC"]
    assert study.table("MCC")["a"].tolist() == [expected] * 6
    assert learner.predict_one({"x1": 1.0}) is None


def test_processes_find_relative_paths_after_a_change_of_folder(study_of, tmp_path, monkeypatch):
    for rows in (30, 50):
        (tmp_path / str(rows)).mkdir()
        monkeypatch.chdir(tmp_path / str(rows))
        Path("rows.csv").write_text("a,y\n" + "1,p\n2,q\n" * (rows // 2))
        streams = {"path": Path("rows.csv"), "read": read("rows.csv")}
        streams["maker"] = lambda: read("rows.csv")
        study = study_of({"a": naive_bayes.GaussianNB()}, streams, jobs=2)
        expected = prequential(naive_bayes.GaussianNB(), read("rows.csv")).accuracy
        assert study.table("accuracy")["a"].tolist() == [expected] * 3


def test_cells_of_objects_are_reused_until_the_object_changes(study_of):
    def seconds(warmup, rows):
        return study_of({"a": IDRA(warmup=warmup)}, {"b": list(STREAM)[:rows]}).table("seconds")

    first = seconds(50, 300)
    assert [first.equals(seconds(*case)) for case in [(50, 300), (51, 300), (50, 301)]] == [1, 0, 0]


@pytest.mark.parametrize("module", ["constant", "package.constant"])
def test_an_edit_to_a_plugin_takes_effect_in_the_same_process(study_of, file, cli, module):
    Path("package").mkdir()
    file("", "package/__init__.py")
    file(f"from package.helper import ANSWER{CONSTANT}", "package/constant.py")
    accuracies = []
    for answer in ("1 < 2", "1 > 2"):
        file(f"ANSWER = {answer}", "package/helper.py")
        file(f"ANSWER = {answer}{CONSTANT}", "constant.py")
        accuracies.append(study_of({"a": f"{module}:Constant"}).table().iloc[0, 0])
    assert sum(accuracies) == pytest.approx(1)
    assert accuracies[0] > 0.6
    file("def rows(n): return [({'a': 1}, False)] * n", "source.py")
    assert "7 rows scored" in cli("run", "source:rows:n=7", f"--learner={module}:Constant")


def test_grids_and_the_options_of_one_stream(study_of):
    learners = {"IDRA": {"name": "idra:warmup=50", "grid": {"fading": [0.5, 1.0], "bins": [3]}}}
    streams = {
        "short": {"name": "sea", "limit": 300, "delay": 20, "label_share": 0.5},
        "more": {"name": "river:Agrawal", "limit": 200, "grid": {"perturbation": [0.1]}},
    }
    table = study_of(learners, streams, evaluator={"limit": 100}).table()
    assert list(table) == ["IDRA (fading=0.5, bins=3)", "IDRA (fading=1.0, bins=3)"]
    assert list(table.index) == ["short", "more (perturbation=0.1)"]
    learner, options = IDRA(warmup=50, fading=0.5, bins=3), {"delay": 20, "label_share": 0.5}
    assert (
        table.iloc[0, 0] == prequential(learner, SEA(seed=1), limit=300, seed=1, **options).accuracy
    )


def test_a_grid_reaches_into_nested_learners(study_of):
    entry = {"name": "river:ensemble.BaggingClassifier", "model": "idra", "n_models": 2}
    table = study_of({"a": entry | {"grid": {"model.warmup": [50, 5000]}}}).table("rules")
    assert table["a (model.warmup=50)"].item() > table["a (model.warmup=5000)"].item() == 0


def test_a_stream_may_not_set_what_the_evaluators_grid_sets(study_of):
    streams = {"b": {"name": "sea", "delay": 5}}
    with pytest.raises(InputError, match="delay is already set by the evaluator's grid"):
        study_of({"a": "idra"}, streams, evaluator={"grid": {"delay": [0, 9]}})


def test_checking_a_plan_does_not_load_matplotlib():
    plan = {"learners": {"a": "idra"}, "streams": {"b": "sea"}, "report": {"width": 3.4}}
    code = f"from evaluators.experiments.plan import read_plan; read_plan({plan}, {{}})"
    code += "; import sys; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_harder_streams(study_of):
    pd.DataFrame({**x, "y": y} for x, y in STREAM).to_csv("rows.csv", index=False)
    entry = {"file": "rows.csv", "drifts": [400]}
    streams = {
        "file": entry,
        "rare": {"name": "imbalance", "stream": entry, "shares": {"false": 0.05}},
        "river": {"name": "river:Friedman", "limit": 300, "drifts": [200]},
    }
    study = study_of({"a": "scorecard"}, streams, evaluator={"window": 100})
    moved = Imbalance(read("rows.csv", drifts=[400]), {False: 0.05}, seed=1).drifts[0]
    assert study.recovery["drift"].tolist() == [400, moved, 200]
    assert study.recovery["before"].notna().all()
    assert study.table("positive_rate").loc["rare", "a"] == pytest.approx(0.05, abs=0.005)
    assert study.table("rmse")["a"].notna().tolist() == [False, False, True]
    assert "\nrmse\n" in str(study)


def test_a_limit_holds_for_an_evaluator_that_has_none(study_of):
    streams = {"a": {"name": "monotone", "limit": 40}}
    study = study_of({"a": "olm"}, streams, evaluator="cross_validation:folds=2")
    assert study.table("rules").iloc[0, 0] <= 20


@pytest.mark.parametrize(
    ("learner", "stream", "message"),
    [
        ({"name": "idra", "grid": {"bins": 5}}, "sea", "learners.a: grid.bins must be a list"),
        ({"name": "idra", "grid": {"bins": [5, 5]}}, "sea", "two entries would be called"),
        ({"name": "idra", "grid": {"bin": [5]}}, "sea", "did you mean 'bins'"),
        ({"name": "idra", "grid": dict.fromkeys("abcde", range(99))}, "sea", "at most 10,000"),
        (3, "sea", "write a spec"),
        ("idra", {"name": "sea", "limit": 0}, "streams.b: limit must be"),
        ("idra", {"file": "a.csv", "limt": 5}, "did you mean 'limit'"),
        ("idra", {"file": "a.csv", "shuffle": True, "drifts": [5]}, "would move the rows"),
        ("idra", iter([]), "can be read only once"),
    ],
)
def test_mistakes(study_of, learner, stream, message):
    with pytest.raises(InputError, match=message):
        study_of({"a": learner}, {"b": stream})


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_killed_study_resumes_to_the_same_tables(file, cli, tmp_path):
    file(
        "import os, time\nfrom river import naive_bayes\n"
        "def learner():\n"
        "    while os.path.exists('stall') and len(os.listdir('killed/cells')) > 1: time.sleep(1)\n"
        "    return naive_bayes.GaussianNB()\n",
        "stalling.py",
    )
    file(
        'seeds = [1, 2, 3]\nlearners.a = "stalling:learner"\nstreams.b = "sea:concept_length=99"',
        "s",
    )
    cells = tmp_path / "killed/cells"
    cells.mkdir(parents=True)
    file("", "stall")
    command = [sys.executable, "-m", "streamrules", "experiment", "s", "--output=killed"]
    with subprocess.Popen(command) as child:
        while len(list(cells.glob("[!.]*"))) < 2 and child.poll() is None:
            time.sleep(0.05)
        os.kill(child.pid, signal.SIGKILL)
    (tmp_path / "stall").unlink()
    written = {path: path.stat().st_mtime_ns for path in cells.glob("[!.]*")}
    assert cli("experiment", "s", "--output=killed") == cli("experiment", "s", "--output=whole")
    assert [path.stat().st_mtime_ns for path in written] == list(written.values())
    assert load_study("killed").to_latex() == load_study("whole").to_latex()
