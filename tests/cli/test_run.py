import json
from pathlib import Path

import pytest

from generators import SEA
from streamrules import read

SMALL = "sea:concept_length=500,seed=1"


def test_results_then_rules_and_a_plot(cli):
    out = cli("run", SMALL, "--learner", "idra", "--learner", "crea:bins=4", "--plot", "a.png")
    landmarks = ["accuracy", "(majority)", "(no change)", "Rules of idra", "Rules of crea:bins=4"]
    assert sorted(landmarks, key=out.index) == landmarks
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_json_has_every_measure(cli):
    printed = json.loads(cli("run", SMALL, "--learner=idra", "--json", "--warmup=100"))
    (learner,) = printed["learners"]
    assert (printed["rows"], set(printed["baselines"])) == (1900, {"majority", "no_change"})
    assert {"kappa_t", "auc", "per_class", "confusion", "seconds", "rules"} <= set(learner)
    assert learner["route"] == "blocks"


def test_a_generated_file_reads_back_exactly(cli):
    cli("generate", SMALL, "--output", "sea.csv.gz")
    assert list(read("sea.csv.gz")) == list(SEA(concept_length=500, seed=1))


def test_river_data_sets_and_learners_have_names(cli):
    out = cli("run", "river:Phishing", "--learner", "river:tree.HoeffdingTreeClassifier")
    assert out.startswith("1,250 rows")


def test_list(cli):
    assert {"idra", "crea", "sea", "prequential"} <= set(cli("list").split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.csv"], "no such file: absent.csv"),
        (["run", "data.csv", "--target", "z"], "unknown target column 'z'"),
        (["run", "data.csv", "--plot", "data.csv"], "uses that file"),
        (["run", "sea:noise=10"], "noise must be from 0 to 1"),
        (["run", "sea", "--window", "x"], "--window"),
        (["run", "sea", "--drop", "x1"], "--drop applies to files"),
        (["run", "sea", "--plot", "no/a.png"], "no folder"),
        (["run", "sea", "--plot", "a.doc"], "plot format"),
        (["run", "*.tsv"], "no "),
        (["run"], "Missing argument"),
        (["generate", "river:Agrawal", "--output", "a.csv"], "never ends"),
    ],
)
def test_a_mistake_gets_one_line(cli, file, arguments, message):
    file("a,y\n1,2\n")
    assert message in cli.refuses(*arguments)


def test_the_bank_data(cli, data):
    printed = json.loads(cli("run", data / "streams/bank.csv.gz", "--learner=idra", "--json"))
    assert printed["rows"] == 45_211
    assert printed["baselines"] == pytest.approx({"majority": 0.883, "no_change": 0.843}, abs=1e-3)
