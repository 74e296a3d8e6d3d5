import os
import subprocess
import sys

import pytest

from streamrules import InputError, plugins
from streamrules.plugins import Spec


@pytest.mark.parametrize(
    ("text", "name", "arguments"),
    [
        ("idra", "idra", {}),
        ("sea:noise=0.1,thresholds=[9,15.5]", "sea", {"noise": 0.1, "thresholds": [9, 15.5]}),
        ('x:a=true, b="1,=2", c=two words', "x", {"a": True, "b": "1,=2", "c": "two words"}),
        ("x:m={net pay=1,debt=-1}", "x", {"m": {"net pay": 1, "debt": -1}}),
        ("my.module:Learner:a=1", "my.module:Learner", {"a": 1}),
        ("moa:meta.OzaBag -l (a -b 1,2)", "moa:meta.OzaBag -l (a -b 1,2)", {}),
        ("pipeline:steps=[discretizer]", "pipeline", {"steps": [("discretizer", {})]}),
        ("river:Agrawal:seed=1_000", "river:Agrawal", {"seed": 1000}),
    ],
)
def test_specs(text, name, arguments):
    assert Spec.parse(text) == (name, arguments)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("idra:bins", "name:key=value"),
        ("idra:bins=[1", "name:key=value"),
        ("irda", "did you mean 'idra'"),
        ("idra:bin=3", "did you mean 'bins'"),
        ("idra:bins=many", "bins must be a whole number"),
        ("river:tree.Nothing", "unknown River learner"),
        ("HoeffdingTreeClassifier", "River has river:tree.HoeffdingTreeClassifier.*list river"),
        ("river:trees.HoeffdingTreeClassifier", "did you mean 'tree.HoeffdingTreeClassifier'"),
        ("river:preprocessing.StandardScaler", "is not a classifier"),
        ("nowhere:Learner", "no module 'nowhere' is installed"),
        ("streamrules:Idra", "unknown name in streamrules"),
        ("river:nowhere.Nothing", "unknown River learner"),
    ],
)
def test_mistakes_in_specs(text, message):
    with pytest.raises(InputError, match=message):
        plugins.build("learner", Spec.parse(text))


def test_rivers_names_are_pointed_to(cli):
    assert "streamrules list river" in cli("list")
    assert {"river:Phishing", "river:forest.ARFRegressor"} <= set(cli("list", "river").split())
    assert "River has river:Agrawal" in cli.refuses("run", "agrawal")
    assert "River has river:Agrawal" in cli.refuses("generate", "agrawal", "--output=a.csv")


def test_without_capymoa_the_error_says_what_to_install():
    code = "import sys; sys.modules['capymoa'] = None; from streamrules.cli.app import main; main()"
    command = [sys.executable, "-c", code, "run", "sea", "--learner=moa:bayes.NaiveBayes"]
    assert 'pip install ".[moa]"' in subprocess.run(command, capture_output=True, text=True).stderr


def test_another_package_can_add_a_learner(tmp_path):
    (tmp_path / "prior-1.dist-info").mkdir()
    (tmp_path / "prior-1.dist-info/METADATA").write_text("Name: prior\nVersion: 1\n")
    (tmp_path / "prior-1.dist-info/entry_points.txt").write_text(
        "[streamrules.learners]\nprior = river.dummy:PriorClassifier\n"
    )
    command = [sys.executable, "-m", "streamrules", "run", "sea", "--limit=99", "--learner=prior"]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    assert "\nprior " in subprocess.check_output(command, env=environment, text=True)
