"""A study about drift, from its file to tables that LaTeX takes."""

import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from river import metrics, naive_bayes

from evaluators import experiment, load_study
from evaluators.reporting import plots
from generators import SEA
from streamrules import Block, InputError, Stream


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    plan = tomllib.loads((Path(__file__).parents[3] / "studies/detectors.toml").read_text())
    plan["seeds"], plan["evaluator"]["grid"] = [1, 2], {"delay": [0, 100]}
    plan["learners"] = {n: entry for n, entry in plan["learners"].items() if n.startswith("VFDR")}
    plan["learners"]["R&D_card"], plan["report"]["learners"] = (
        "scorecard",
        list(plan["learners"])[:3],
    )
    plan["streams"] = {
        name: f"sea:thresholds=[9,15],concept_length=1500,transition={width}"
        for name, width in (("abrupt", 0), ("gradual", 400))
    }
    experiment(plan, output=(output := tmp_path_factory.mktemp("detectors")))
    return output


def test_detection_and_recovery_are_ranked_with_the_lowest_first(folder):
    study = load_study(folder).settings["delay=0"]
    for measure in ("detection_delay", "false_alarms", "rows_to_recover", "drop"):
        expected = study.table(measure).dropna(axis=1, how="all").dropna().rank(axis=1).mean()
        assert study.ranks(measure).table["mean_rank"].to_dict() == expected.to_dict()
    assert study.table("detection_delay")["VFDR"].isna().all()
    assert set(study.alarms["learner"]) == {"VFDR + ADWIN", "VFDR + DDM", "VFDR + HDDM"}
    assert study.learners.query("told_horizon").index.tolist() == ["R&D_card"]


def test_a_measure_is_drawn_against_the_grid(folder):
    study = load_study(folder)
    ax = study.plot_grid("accuracy", "delay", learners=["VFDR"], stream="abrupt", bands=True)
    means = [part.table().loc["abrupt", "VFDR"] for part in study.settings.values()]
    assert ax.lines[0].get_xydata().tolist() == [[0, means[0]], [100, means[1]]]
    assert (len(ax.lines), len(ax.collections), ax.figure.get_figwidth()) == (1, 1, 3.4)
    assert (folder / "paper/grid-detection_delay-delay.pdf").exists()
    with pytest.raises(InputError, match="unknown key of a grid 'dealy'"):
        study.plot_grid(key="dealy")


def test_the_curves_follow_the_report(folder):
    ax = load_study(folder).settings["delay=0"].plot("gradual", ax=plots.blank_axes())
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == ["VFDR", "VFDR + ADWIN", "VFDR + DDM", "drift"]
    assert (len(ax.collections), ax.patches[0].get_width()) == (0, 400)


def test_every_table_compiles(folder):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    names = [path.name for path in (folder / "paper").glob("*.tex")]
    assert {"learners.tex", "wilcoxon-accuracy-delay-0.tex"} <= set(names)
    body = "\n\n".join(rf"\input{{paper/{name}}}" for name in names)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (folder / "all.tex").write_text(f"{start}\n{body}\n\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "all.tex"]
    assert subprocess.run(command, cwd=folder, check=False).returncode == 0


def test_a_learners_grid_can_be_drawn_too(tmp_path):
    learners = {"IDRA": {"name": "idra", "warmup": 100, "grid": {"bins": [2, 8]}}}
    study = experiment(
        {"learners": learners, "streams": {"s": "sea:concept_length=200"}}, output=tmp_path
    )
    (line,) = study.plot_grid(ax=plots.blank_axes()).lines
    assert (line.get_label(), list(line.get_ydata())) == ("IDRA", study.table().iloc[0].tolist())


@pytest.mark.parametrize("name", ["CrossEntropy", "named"])
def test_a_river_metric_says_which_way_is_better(tmp_path, name):
    given = metrics.CrossEntropy() if name == "CrossEntropy" else {name: metrics.CrossEntropy()}
    plan = {
        "learners": {"card": "scorecard", "bayes": naive_bayes.GaussianNB()},
        "streams": {"s": SEA(thresholds=[9], concept_length=1500)},
        "evaluator": {"metrics": given, "warmup": 500},
        "report": {"tables": [name]},
    }
    experiment(plan, output=tmp_path)
    study = load_study(tmp_path)
    assert study.ranks().table.index[0] == study.table().iloc[0].idxmin() == "card"
    assert study.to_latex().splitlines()[4].startswith(r"s & \textbf")


class Grades(Stream):
    class_order = ("low", "mid", "high")

    def blocks(self):
        yield Block.of([({"x": n % 3}, self.class_order[n % 3]) for n in range(90)])


def test_an_ordinal_learner_takes_the_streams_order(tmp_path):
    plan = {"learners": {"OLM": "olm:warmup=30"}, "streams": {"s": Grades()}}
    study = experiment(plan | {"evaluator": {"warmup": 30}}, output=tmp_path)
    assert study.table("accuracy").iloc[0, 0] == 1
