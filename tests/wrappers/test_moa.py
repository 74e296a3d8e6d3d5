"""MOA's learners, in a real Java. CI runs these where the extra `moa` is installed."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from river import evaluate, metrics

import streamrules
from evaluators import experiment, prequential
from evaluators.scoring.drifts import detect, spans_of
from generators import SEA
from streamrules import InputError, MOAClassifier, MOARegressor, plugins

pytestmark = pytest.mark.moa
ROOT = Path(__file__).parents[2]


def arff(path, numeric=False):
    """Write categories and classes that are declared in no natural order, and gaps.

    FIMTDD cannot take gaps.
    """
    random = np.random.default_rng(0)
    lines = ["@relation r", "@attribute a numeric", "@attribute b {z,x,unused,y}"]
    lines += [
        "@attribute c numeric",
        f"@attribute t {'numeric' if numeric else '{2,0,1}'}",
        "@data",
    ]
    for n in range(3000):
        a, b, c = random.normal(), random.integers(3), random.normal()
        value = a * (1 if n < 1500 else -1) + b + random.normal(0, 0.3)
        target = f"{value:.3f}" if numeric else int(value > 0) + int(value > 1.5)
        lines.append(
            f"{a:.4f},{'xyz'[b]},{'?' if n % 9 == 4 and not numeric else f'{c:.4f}'},{target}"
        )
    path.write_text("\n".join(lines) + "\n")
    return path


def by_moa(task, command, path, evaluator):
    """Return the last figures of one of MOA's own tasks, which runs in a Java of its own."""
    from capymoa.env import capymoa_moa_jar

    task += f" -l ({command}) -s (ArffFileStream -f {path.name}) -e {evaluator}"
    java = ["java", "-cp", capymoa_moa_jar(), "moa.DoTask", task]
    printed = subprocess.run(java, cwd=path.parent, capture_output=True, text=True).stdout
    return pd.read_csv(io.StringIO(printed[printed.index("learning evaluation") :])).iloc[-1]


def built(command):
    return plugins.build("learner", plugins.Spec.parse(f"moa:{command}"))


@pytest.mark.parametrize(
    "command",
    [
        "trees.HoeffdingTree -g 50",
        "bayes.NaiveBayes",
        "meta.AdaptiveRandomForest -s 5",
        "meta.OzaBag -s 3 -l (trees.HoeffdingAdaptiveTree -g 50)",
        "lazy.kNN -w 100",
    ],
)
def test_accuracy_is_that_of_moas_own_evaluator(command, tmp_path):
    path = arff(tmp_path / "rows.arff")
    figures = by_moa(
        "EvaluatePrequential", command, path, "BasicClassificationPerformanceEvaluator"
    )
    result = prequential(built(command), streamrules.read(path))
    assert 100 * result.accuracy == pytest.approx(figures["classifications correct (percent)"])
    if command.startswith("trees"):
        assert result.windows["size"].iloc[-1] == figures["tree size (nodes)"] > 1


@pytest.mark.parametrize("command", ["trees.FIMTDD", "rules.AMRulesRegressor"])
def test_errors_are_those_of_moas_own_evaluator(command, tmp_path):
    path = arff(tmp_path / "rows.arff", numeric=True)
    evaluator = "BasicRegressionPerformanceEvaluator"
    figures = by_moa("EvaluatePrequentialRegression", command, path, evaluator)
    result = prequential(built(command), stream := streamrules.read(path))
    errors, count = result.mae * (result.rows - result.unanswered), figures["classified instances"]
    if count == result.rows:  # MOA scores FIMTDD's 0 for the first row, which we leave out.
        errors += abs(next(iter(stream))[1])
    assert errors / count == pytest.approx(figures["mean absolute error"])


def test_it_learns_a_stream_that_cannot_be_read_ahead():
    rows = [({"a": "p"}, "no")] * 50 + [({"a": "pq"[n % 2], "b": 1.5}, n % 2) for n in range(950)]
    assert prequential(MOAClassifier("bayes.NaiveBayes"), iter(rows)).accuracy > 0.9
    model = streamrules.Discretizer() | MOAClassifier("trees.HoeffdingTree")
    assert (
        evaluate.progressive_val_score(SEA(seed=1).take(3000), model, metrics.Accuracy()).get()
        > 0.8
    )


def test_a_study_seeds_sizes_and_resumes_it(tmp_path):
    plan = {
        "seeds": [1, 2],
        "learners": {
            "forest": {"name": "moa:meta.AdaptiveRandomForest", "grid": {"s": [2, 4]}},
            "patches": MOAClassifier("meta.StreamingRandomPatches -s 2"),
        },
        "streams": {"rows": arff(tmp_path / "rows.arff")},
    }
    study, again = (experiment(plan, output=tmp_path / str(n), jobs=n) for n in (1, 2))
    assert study.failures.empty
    assert study.table().equals(again.table())
    assert (study.table(statistic="std") > 0).all(axis=None)
    for measure in ("size", "memory"):
        small, large, patches = study.table(measure).iloc[0]
        assert 0 < small < large
        assert patches > 0
    assert experiment(plan, output=tmp_path / "1").table("seconds").equals(study.table("seconds"))


def test_the_task_decides_for_a_learner_that_can_do_both(cli, tmp_path):
    printed = cli("run", arff(tmp_path / "n.arff", True), "--learner", "moa:lazy.kNN -w 50")
    assert "rmse" in printed
    assert "accuracy" in cli("run", "sea", "--limit=500", "--learner", "moa:lazy.kNN -w 50")
    assert os.listdir() == ["n.arff"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: built("HoeffdingTre"), "did you mean 'trees.HoeffdingTree'"),
        (lambda: built(""), "unknown MOA learner"),
        (lambda: built("java.lang.String"), "unknown MOA learner"),
        (lambda: built("trees.HoeffdingTree -g x"), "MOA's trees.HoeffdingTree -g x failed"),
        (lambda: MOARegressor("trees.HoeffdingTree"), "is not a regressor"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_without_java_the_error_says_so():
    command = [sys.executable, "-m", "streamrules", "run", "sea", "--learner=moa:bayes.NaiveBayes"]
    environment = {k: v for k, v in os.environ.items() if k != "JAVA_HOME"} | {"PATH": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 2
    assert "MOA needs Java" in done.stderr


def test_the_study_of_forests_writes_its_tables_and_diagrams(file, tmp_path):
    text = (ROOT / "studies/forests.toml").read_text().replace("[1, 2, 3]", "[1]")
    text = text.replace("10_000", "150").replace("[0, 500]", "[0, 50]").replace("600", "60")
    study = experiment(file(text, "forests.toml"), output=tmp_path)
    assert study.failures.empty
    assert [part.ranks().data_sets for part in study.settings.values()] == [10, 10]
    assert len(list(tmp_path.glob("paper/table-*.tex"))) == 8
    assert (tmp_path / "paper/ranks-accuracy-delay-50.pdf").exists()


SHARP = SEA(thresholds=[9, 15], concept_length=4000, seed=1)


def test_moas_detectors_are_heard_alone_and_within_its_learner():
    from capymoa.drift.detectors import DDM

    watched = plugins.build(
        "learner",
        plugins.Spec(
            "watched",
            {"model": plugins.Spec.parse("vfdr"), "detector": plugins.Spec.parse("moa:DDM")},
        ),
    )
    result, detector, model = prequential(watched, SHARP), DDM(), streamrules.VFDR()
    for x, y in SHARP:
        if (answer := model.predict_one(x)) is not None:
            detector.add_element(int(answer != y))
        model.learn_one(x, y)
    assert result.alarms == [row + 1 for row in detector.detection_index] != []
    inside = prequential(MOAClassifier("drift.DriftDetectionMethodClassifier"), SHARP)
    assert inside.missed_drifts == 0


@pytest.mark.parametrize("seed", range(20))
def test_detection_is_scored_as_capymoa_scores_it(seed):
    from capymoa.drift.eval_detector import EvaluateDriftDetector

    draw = np.random.default_rng(seed)
    alarms = sorted((2 * draw.choice(2500, 8, replace=False) + 1).tolist())
    spans = spans_of([1000, 2500, 4000], [0, 400, 0])
    detection, edges = detect(alarms, spans, 500), [(span.begin, span.end) for span in spans]
    expected = EvaluateDriftDetector(max_delay=500).calc_performance(edges, alarms, 5000)
    assert (detection.false_alarms, np.isnan(detection.delays).sum()) == (expected.fp, expected.fn)
    assert pd.Series(detection.delays).mean() == pytest.approx(expected.mdt, nan_ok=True)


def test_the_sizes_of_an_adaptive_tree_and_of_rules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # RuleClassifier writes a log to the working folder.
    stream = SEA(thresholds=[9, 15, 5], concept_length=8000, seed=1)
    result = prequential(model := MOAClassifier("trees.HoeffdingAdaptiveTree"), stream)
    description = str(model._model)
    assert result.windows["size"].min() >= 1
    assert model.n_nodes == 2 * description.count("Leaf [") - 1
    prequential(rules := MOAClassifier("rules.RuleClassifier"), SHARP.take(3000))
    assert rules.n_nodes >= 1
