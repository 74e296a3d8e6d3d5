import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import streamrules
from generators import SEA

HISTORY = "agent,pay,y\n" + "007,1.50,yes\n7,2,no\n7,3,no\n" * 100


@pytest.fixture
def model(cli, file):
    file(HISTORY)
    cli(
        "run",
        "data.csv",
        "--nominal=agent",
        "--learner=crea:warmup=30,features=[agent]",
        "--save=m",
    )
    return "m"


def test_predict_keeps_the_columns_and_uses_the_learned_types(cli, file, model):
    file("note,pay,agent,prediction\n=1+1,1.50,007,mine\nNA,-2,7,\n", "new.csv")
    assert cli("predict", model, "new.csv", "--explain").splitlines() == [
        "note,pay,agent,prediction,prediction_,P(no),P(yes),reasons",
        "'=1+1,1.50,007,mine,yes,0.0,1.0,IF agent = 007 THEN yes 100%",
        "NA,-2,7,,no,1.0,0.0,IF agent = 7 THEN no 100%",
    ]
    file("pay,other\n1,2\n", "new.csv")
    assert "missing column 'agent'" in cli.refuses("predict", model, "new.csv")


def test_costs_change_decisions_everywhere(cli, file, model):
    file("truth,decision,cost\nyes,no,10\nno,yes,1\n", "costs.csv")
    file("agent,pay\nnew,1\n", "new.csv")
    assert "new,1,no," in cli("predict", model, "new.csv")
    assert "new,1,yes," in cli("predict", model, "new.csv", "--costs=costs.csv")
    assert "ELSE 'yes'" in cli("rules", model, "--format=sql", "--costs=costs.csv")
    printed = json.loads(cli("run", "data.csv", "--resume=m", "--costs=costs.csv", "--json"))
    assert printed["learners"][0]["cost"] == 0


def test_resuming_equals_not_stopping(cli):
    cli("generate", "sea:concept_length=300,seed=1", "--output=all.csv")
    header, *lines = Path("all.csv").read_text().splitlines(keepends=True)
    Path("rest.csv").write_text("".join([header, *lines[500:]]))
    cli("run", "all.csv", "--save=whole", "--predictions=p.csv", "--report=r.html", "--window=300")
    cli("run", "all.csv", "--limit=500", "--save=part")
    cli("run", "rest.csv", "--resume=part", "--save=part", "--predictions=q.csv")
    assert cli("rules", "part", "--format=json") == cli("rules", "whole", "--format=json")
    assert (
        pd.read_csv("p.csv")["probability"][500:].tolist()
        == pd.read_csv("q.csv")["probability"].tolist()
    )
    assert "What changed in" in Path("r.html").read_text()


@pytest.fixture
def live(cli, monkeypatch):
    def send(lines, *options):
        text = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return [json.loads(reply) for reply in cli("live", *options).splitlines()]

    return send


def test_faulty_lines_get_errors_and_the_run_goes_on(live, cli):
    faults = [
        "{",
        "[" * 99_999,
        "x" * 2_500_000,
        {"id": 9, "y": 1},
        {"id": [], "x": {}},
        {"id": 2, "x": 3},
    ]
    faults += [{"id": 1, "x": {"a": 1}}, {"id": 3, "x": {"a": [1]}}, {"id": 1, "y": {}}]
    faults += [{"id": 5, "x": {"a": 1}, "w": 9}, {"id": 1, "y": "yes", "w": 10**400}]
    lines = [{"id": 1, "x": {"a": 1}}, *faults, {"id": 1, "y": "yes"}, {"id": 4, "x": {}}]
    first, *errors, last = live(lines, "m", "--learner=idra")
    assert first == {"id": 1, "prediction": None, "probabilities": {}, "rules": []}
    assert [error["line"] for error in errors] == list(range(2, 13))
    assert (last["prediction"], last["rules"]) == ("yes", ["OTHERWISE yes 100%"])
    assert "another learner" in cli.refuses("live", "m", "--learner=crea")


def test_waiting_rows_survive_a_restart_and_expire(live, cli):
    live([{"id": i, "x": {"a": i}} for i in range(3)], "m", "--max-waiting=2")
    assert "id 0 expired" in cli.err
    assert [reply["id"] for reply in live([{"id": i, "y": i} for i in range(3)], "m")] == [0]
    assert streamrules.load("m").classes == (1, 2)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("stop", "covered"), [("SIGTERM", 131), ("SIGINT", 131), ("SIGHUP", 131), ("SIGKILL", 100)]
)
def test_after_a_stop_replaying_the_rest_gives_the_same_model(live, cli, stop, covered):
    rows = list(SEA(seed=1).take(100))
    lines = [m for i, (x, y) in enumerate(rows) for m in ({"id": i, "x": x}, {"id": i, "y": y})]
    options = ["--learner=idra:warmup=20,check_every=9", "--checkpoint-every=50"]
    live(lines, "whole", *options)
    command = [sys.executable, "-m", "streamrules", "live", "part", *options]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # Under nohup it is off.
    ) as child:
        for line in lines[:131]:
            print(json.dumps(line), file=child.stdin, flush=True)
            if "x" in line:
                assert json.loads(child.stdout.readline())["id"] == line["id"]
        assert "in use" in cli.refuses("live", "part")
        child.send_signal(getattr(signal, stop))
        child.wait(30)
    live(lines[covered:], "part")
    assert f"covers {covered} input lines" in cli.err.splitlines()[0]
    assert streamrules.load("part").rules() == streamrules.load("whole").rules()


def test_one_feature_with_coded_labels_and_a_european_costs_file(cli, file):
    file("x;y\n" + "1,5;0\n2,5;1\n" * 20)
    file("truth;decision;cost\n0;1;1,5\n1;0;10\n", "costs.csv")
    european = ["--decimal", ",", "--costs", "costs.csv"]
    cli("run", "data.csv", "--nominal", "y", "--learner", "idra:warmup=4", "--save", "m", *european)
    printed = cli("predict", "m", file("x\n1,5\n2,5\n", "new.csv"), *european)
    assert pd.read_csv(io.StringIO(printed))["prediction"].tolist() == [0, 1]


@pytest.mark.parametrize(
    "command",
    [
        "predict m new.csv --output o.csv.gz",
        "run sea --predictions o.parquet",
        "generate sea --output o.xml",
        "generate sea --output o.parquet.gz",
    ],
)
def test_an_output_is_never_given_a_misleading_name(cli, command):
    assert "cannot write o." in cli.refuses(*command.split())
