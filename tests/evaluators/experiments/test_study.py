"""Tables, figures and records for a paper."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
import river
from river import forest

from evaluators import Study, experiment, load_study, prequential
from evaluators.experiments.presentation import Presentation
from evaluators.reporting.plots import blank_axes
from generators import SEA


def study_with(values, measure="accuracy"):
    """Make a study from `values[stream][learner]`, a list with a value for each seed."""
    records = [
        {"learner": learner, "stream": stream, "seed": seed, "measures": {measure: value}}
        for stream, line in values.items()
        for learner, by_seed in line.items()
        for seed, value in enumerate(by_seed)
    ]
    return Study(records, Presentation())


def test_latex():
    values = {
        "[50%] a_b": {"R&D": [0.7, 0.9], r"\x^": [0.5, 0.5]},
        "<c>": {"R&D": [0.6], r"\x^": [0.6001]},
    }
    assert study_with(values).to_latex().splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"Stream & R\&D & \textbackslash{}x\textasciicircum{} \\",
        r"\midrule",
        r"{[}50\%{]} a\_b & \textbf{0.800} $\pm$ 0.141 & 0.500 $\pm$ 0.000 \\",
        r"\textless{}c\textgreater{} & \textbf{0.600} & \textbf{0.600} \\",
        r"\midrule",
        r"Mean rank & \textbf{1.50} & \textbf{1.50} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize(
    ("measure", "line"),
    [
        ("rmse", r"s & \textbf{1.000} & 2.000 \\"),
        ("MSE", r"s & \textbf{1.000} & 2.000 \\"),
        ("memory", r"s & \textbf{1} & 2 \\"),
        ("coverage", r"s & 1.000 & 2.000 \\"),
    ],
)
def test_the_best_depends_on_the_measure(measure, line):
    assert line in study_with({"s": {"a": [1], "b": [2]}}, measure).to_latex(measure)


def test_a_study_with_two_settings_writes_a_paper(file, tmp_path):
    path = file("a,y\n" + "1,p\n2,q\n" * 100, "rows.csv")
    plan = {
        "seeds": [1, 2],
        "evaluator": {"window": 100, "grid": {"delay": [0, 50]}},
        "learners": {"IDRA": "idra:warmup=20", "forest": "river:forest.ARFClassifier:n_models=2"},
        "streams": {"sea": "sea:concept_length=100", "rows": path},
    }
    experiment(plan, output=tmp_path)
    study = load_study(tmp_path)
    instant, late = study.settings["delay=0"], study.settings["delay=50"]
    models = [forest.ARFClassifier(2, seed=seed) for seed in (1, 2)]
    direct = [
        prequential(m, SEA(concept_length=100, seed=m.seed), delay=50, window=100) for m in models
    ]
    assert late.table().loc["sea", "forest"] == np.mean([result.accuracy for result in direct])
    nodes = [sum(tree.n_nodes for tree in model) for model in models]
    assert late.table("size").loc["sea", "forest"] == np.mean(nodes)
    assert (late.table("memory") > 1000).all(axis=None)
    pd.testing.assert_frame_equal(study.table(), (instant.table() + late.table()) / 2)

    windows = np.array([result.windows["accuracy"] for result in direct])
    band = late.plot("sea", ax=blank_axes()).collections[1].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx((windows.mean(0) + windows.std(0, ddof=1)).max())
    assert late.plot("sea", "size", ax=blank_axes()).lines[1].get_ydata()[0] >= 2
    points = late.plot_size(ax=blank_axes()).collections[1].get_offsets()
    assert points[0].tolist() == [late.table("seconds").iloc[0, 1], np.mean(nodes)]

    assert (tmp_path / "paper/table-accuracy-delay-50.tex").read_text() == late.to_latex()
    for name in ("ranks-accuracy", "size-time", "curve-1-sea"):
        content = (tmp_path / f"paper/{name}-delay-0.pdf").read_bytes()
        assert b"/Subtype /Image" not in content
        assert b"/Type3" not in content

    made = late.provenance.set_index(["learner", "stream", "seed"])
    assert made["data_sha256"]["IDRA", "rows", 1] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert made["data_sha256"].nunique() == 3
    assert made["learner_spec"]["forest", "sea", 2].endswith("(seed=2, n_models=2)")
    assert set(made["river"]) == {river.__version__}


@pytest.mark.parametrize("has_points", [True, False], ids=["today", "release 3"])
def test_a_curve_along_one_key_is_named_by_the_others(study_of, tmp_path, has_points):
    grid = {"model": [{"name": "idra", "warmup": 20, "bins": 3}], "n_models": [2, 3]}
    learners = {"bag (small)": {"name": "river:ensemble.BaggingClassifier", "grid": grid}}
    study_of(learners, evaluator={"limit": 50, "grid": {"delay": [0, 5]}})
    if not has_points:
        document = json.loads((path := tmp_path / "out/study.json").read_text())
        for cell in document["cells"]:
            del cell["learner_point"], cell["setting_point"]
        path.write_text(json.dumps(document))
    study = load_study(tmp_path / "out")
    name = "bag (small) (model=idra(warmup=20, bins=3)"
    for part, key, labels in [
        (study, "n_models", [f"{name}), delay=0", f"{name}), delay=5"]),
        (study, "delay", [f"{name}, n_models=2)", f"{name}, n_models=3)"]),
        (study.settings["delay=5"], "n_models", [f"{name})"]),
    ]:
        lines = part.plot_grid(key=key, ax=blank_axes()).lines
        assert [line.get_label() for line in lines] == labels


def test_a_stream_that_is_too_short_is_not_ranked_without_a_word():
    plan = {"learners": {"IDRA": "idra"}, "streams": {"short": {"name": "sea", "limit": 400}}}
    assert experiment(plan).warnings == ["short: it ends within IDRA's warmup of 600 rows"]
    assert "no row was answered" in str(experiment(plan | {"evaluator": {"delay": 500}}).failures)
