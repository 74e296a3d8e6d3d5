"""Running a study, and running again only what has changed."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evaluators import experiment, load_study, prequential
from evaluators.experiments.cell import Cell
from evaluators.experiments.provenance import digest_of_code
from evaluators.scoring.drifts import recovery_frame, spans_of
from generators import SEA
from streamrules import IDRA, DataWarning, InputError

ROOT = Path(__file__).parents[3]
STUDY = """
seeds = [1, 2]
evaluator = { window = 500 }
[learners]
a = "idra:warmup=100"
"=b" = { name = "crea", warmup = 100 }
[streams]
sea = "sea:concept_length=500"
rows = { file = "rows.csv", shuffle = true }
"""
CSV = "a,y\n" + "1,p\n2,q\n" * 200


@pytest.fixture
def run(file, tmp_path, monkeypatch):
    """Run a study, and note in `run.cells` which cells were worked out."""
    file(CSV, "rows.csv")
    original = Cell.run
    monkeypatch.setattr(
        Cell, "run", lambda cell, key: go.cells.append(cell.names) or original(cell, key)
    )

    def go(text=STUDY, **options):
        go.cells = []
        return experiment(file(text, "study.toml"), output=tmp_path / "out", **options)

    return go


def test_results_are_those_of_direct_runs(run, tmp_path):
    study = run()
    direct = [
        prequential(IDRA(warmup=100), SEA(concept_length=500, seed=s)).accuracy for s in (1, 2)
    ]
    assert study.table().loc["sea", "a"] == pytest.approx(np.mean(direct))
    assert study.table(statistic="std").loc["sea", "a"] == pytest.approx(np.std(direct, ddof=1))
    assert str(load_study(tmp_path / "out")) == str(study)
    assert set(pd.read_csv(tmp_path / "out/results.csv")["learner"]) == {"a", "'=b"}
    assert len(list(tmp_path.glob("out/figures/*.png"))) == 2


def test_only_changed_cells_are_run_again(run, file):
    run()
    run()
    assert run.cells == []
    run(STUDY.replace("warmup = 100", "warmup = 101"))
    assert [cell["learner"] for cell in run.cells] == ["=b"] * 4
    file(CSV + "1,q\n", "rows.csv")
    run()
    assert [cell["stream"] for cell in run.cells] == ["rows"] * 4
    run(STUDY.replace("500 }", "400 }"))
    assert len(run.cells) == 8


def test_a_failed_cell_is_reported_and_the_rest_go_on(cli, file):
    file(CSV + "1,p\n" * 2000 + "oops\n", "rows.csv")
    file(STUDY.replace(", shuffle = true", ""), "study.toml")
    with pytest.raises(AssertionError, match=r"failed: a on rows, seed 1.*line 2402"):
        cli("experiment", "study.toml")
    study = load_study("results/study")
    assert (len(study.failures), set(study.results["stream"])) == (4, {"sea"})


def test_a_learner_that_failed_with_one_seed_has_no_mean(run, monkeypatch):
    original = Cell.run

    def flaky(cell, fingerprint):
        if (cell.learner.name, cell.stream.name, cell.seed) == ("a", "rows", 2):
            return {"error": "it broke"}
        return original(cell, fingerprint)

    monkeypatch.setattr(Cell, "run", flaky)
    study = run(STUDY)
    assert study.table().isna().to_numpy().tolist() == [[False, False], [True, False]]
    assert study.ranks().data_sets == 1
    assert "nan" not in str(study) + study.to_latex()


def test_parallel_equals_serial(file, tmp_path):
    file(CSV, "rows.csv")
    one, two = (experiment(file(STUDY, "s.toml"), output=tmp_path / str(n), jobs=n) for n in (1, 2))
    pd.testing.assert_frame_equal(one.curves, two.curves)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "sedes", "unknown key 'sedes'"),
        ("[1, 2]", "[1, -2]", "seeds must be"),
        ("window = 500", "window = 0", "evaluator: window must be"),
        ("window = 500", "widow = 5", "evaluator: unknown key 'widow'"),
        ("window = 500", "costs = 3", "evaluator: costs must be"),
        ("warmup = 100", "warmup = 0", "learners.=b: crea: warmup must be"),
        ("concept_length=500", "noise=10", "streams.sea: sea: noise"),
        ("sea:concept_length=500", "river:Agrawal", "streams.sea: this stream never ends"),
        ("rows.csv", "gone.csv", "streams.rows: .*gone.csv"),
        ("shuffle = true", 'target = "z"', "streams.rows: .*unknown target column"),
        ("[learners]", '[report]\ntables = ["acuracy"]\n[learners]', "report: .*'accuracy'"),
        ("[learners]", "[learners", "line 4"),
    ],
)
def test_a_mistake_is_reported_with_its_key_before_anything_runs(run, old, new, message):
    with pytest.raises(InputError, match=message):
        run(STUDY.replace(old, new))
    assert run.cells == []


def test_the_papers_study_runs(file, tmp_path):
    text = (ROOT / "studies/idra.toml").read_text().replace("window = 1000", "limit = 1600")
    study = experiment(file(text.replace("[1, 2, 3, 4, 5]", "[1]"), "s.toml"), output=tmp_path)
    assert study.table().notna().to_numpy().sum() == 36


def test_drop_and_recovery():
    accuracy = [0.9, 0.9, 0.5, 0.7, 0.895, 0.9, 0.9, 0.6, 0.7]
    windows = pd.DataFrame({"row": range(100, 1000, 100), "accuracy": accuracy})
    first, second = recovery_frame(windows, spans_of([200, 700], [0, 0])).to_dict("records")
    assert list(first.values()) == pytest.approx([200, 0.9, 0.5, 0.4, 300])
    assert second["lowest"] == 0.6
    assert math.isnan(second["rows_to_recover"])


def test_an_undefined_figure_is_null_in_the_file_and_nan_again(run, tmp_path):
    with pytest.warns(DataWarning, match="no cell has a value for 'mae'"):
        study = run(STUDY + '[report]\ntables = ["mae"]')
    study.save(str(tmp_path / "copy"))
    json.loads((tmp_path / "copy/study.json").read_text(), parse_constant=pytest.fail)
    assert study.recovery["rows_to_recover"].isna().any()
    pd.testing.assert_frame_equal(load_study(tmp_path / "copy").recovery, study.recovery)
    assert study.table().equals(study.table("accuracy"))


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        ('"mid:bins=2"', "do not apply"),
        ('{name = "vfdr", discretize = {}}', "cannot cross-validate"),
    ],
)
def test_cross_validation_refuses_what_it_would_ignore(run, learner, message):
    text = f'evaluator = "cross_validation"\nlearners.a = {learner}\nstreams.b.file = "rows.csv"'
    assert message in run(text).failures["error"][0]


def test_an_edit_to_a_plugins_helper_changes_its_digest(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "cut_plugin.py").write_text("from cut_helper import CUT\nclass Plugin: ...\n")
    (tmp_path / "cut_helper.py").write_text("CUT = 1\n")
    plugin = __import__("cut_plugin").Plugin
    before = digest_of_code(plugin)
    assert digest_of_code(plugin) == before
    (tmp_path / "cut_helper.py").write_text("CUT = 2\n")
    assert digest_of_code(plugin) != before


def test_the_first_seeds_rules_are_written_even_from_finished_cells(run, tmp_path):
    run()
    study = run(STUDY.replace("[1, 2]", "[2, 1]"))
    prequential(model := IDRA(warmup=100), SEA(concept_length=500, seed=2))
    text = (tmp_path / "out/rules.txt").read_text()
    assert text.startswith(f"a on sea, seed 2\n{'=' * 16}\n{model.rules().to_text(200)}\n")
    assert (run.cells, study.rules["seed"].tolist()) == ([], [2] * 4)
    assert load_study(tmp_path / "out").rules.equals(study.rules)
