"""Monitoring, the page, and the description of the routes."""

import json
import logging
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sklearn.metrics import log_loss, roc_auc_score

from evaluators import prequential
from generators import SEA
from streamrules import IDRA, CostSensitive, Scorecard, read
from streamrules.data.block import Categorical
from streamrules.measures.stability import Reference, Stability
from tests.samples import as_frame, loans


def items(X, first=0):
    return [
        {"id": first + i, "x": x} for i, x in enumerate(json.loads(X.to_json(orient="records")))
    ]


def feed(client, X, y=None, first=0, size=500):
    for start in range(0, len(X), size):
        part = items(X[start : start + size], first + start)
        answers = client.post("/predict", json=part).json()
        if y is not None:
            labels = zip(part, y[start : start + size], strict=True)
            client.post("/learn", json=[{"id": item["id"], "y": label} for item, label in labels])
    return answers


def trained(learner):
    (model := learner()).learn_many(*loans(3000, seed=5))
    return model


def test_the_index_is_that_of_its_definition():
    before, now = np.random.default_rng(0).normal([[0], [0.5]], size=(2, 1000))
    reference = Reference.of_column(before, numeric=True)
    edges = [-np.inf, *np.quantile(before, np.arange(1, 10) / 10, method="inverted_cdf"), np.inf]
    shares = np.histogram(now, edges)[0] / 1000
    expected = ((shares - 0.1) * np.log(shares / 0.1)).sum()
    assert reference.figures(reference.count(now, None)).psi == pytest.approx(expected)


RISING = np.arange(1000.0)
SHIFTS = {
    "over 499 in 100% of the rows, against 50%": (RISING, RISING / 2 + 500),
    "at most 199 in 100% of the rows, against 20%": (RISING, RISING // 5),
    "under 0 in 100% of the rows, against 0%": (RISING % 2, RISING % 2 - 9),
    "'c' in 0% of the rows, against 25%": ([*"abbc"] * 250, [*"aaaaaaaaab"] * 100),
    "one of its rarer categories in 100% of the rows, against 0%": ([*"ab"] * 500, ["z"] * 1000),
}


@pytest.mark.parametrize("words", SHIFTS)
def test_a_shift_is_told_by_its_largest_change(words):
    numeric = isinstance(SHIFTS[words][0], np.ndarray)
    before, now = (cells if numeric else Categorical.of(cells) for cells in SHIFTS[words])
    reference = Reference.of_column(before, numeric)
    assert reference.figures(reference.count(now, None)).change == f"it is {words}"


CHANGES = {
    "'debt' is missing in 100% of the last 200 rows, against 5%": lambda X: X.assign(debt=None),
    "'debt' has shifted": lambda X: X.assign(debt=X.debt * 2 + 1.5),
    "'job' has a category that is new to the rules in 100%": lambda X: X.assign(job="monk"),
}


@pytest.mark.parametrize("words", CHANGES)
@pytest.mark.parametrize("kind", ["learning", "frozen", "idra"])
def test_a_steady_stream_raises_no_alert_and_a_change_does(start, caplog, kind, words):
    model = trained(IDRA if kind == "idra" else Scorecard)
    client, (X, _) = start(model.freeze() if kind == "frozen" else model), loans(3000, seed=1)
    feed(client, X[:2000])
    assert client.get("/status").json()["alerts"] == []
    with caplog.at_level(logging.WARNING, "streamrules"):
        feed(client, CHANGES[words](X[2000:]), first=2000)
    assert words in client.get("/status").json()["alerts"][0]
    assert words.split()[0] in caplog.text
    scraped = {
        m.name: m.samples for m in text_string_to_metric_families(client.get("/metrics").text)
    }
    assert scraped["streamrules_alert"][0].labels["feature"] == words.split("'")[1]
    assert scraped["streamrules_asked"][0].value == 3000


def test_measures_are_those_of_the_answers_and_a_stale_model_is_told(start):
    client, (X, y) = start(trained(Scorecard)), loans(5000, seed=1)
    answers = feed(client, X[:4000], y[:4000], size=1000)
    status, said = client.get("/status").json(), [a["probabilities"]["bad"] for a in answers]
    truth = y[3000:4000] == "bad"
    assert (status["alerts"], status["positive"]) == ([], "bad")
    assert status["measures"]["auc"] == pytest.approx(roc_auc_score(truth, said))
    assert status["measures"]["log_loss"] == pytest.approx(log_loss(truth, said))
    assert status["baselines"]["majority"] == pytest.approx(1 - truth.mean())
    feed(client, X[4000:], y[:1000].mask(np.arange(1000) % 5 == 0, "bad"), first=4000, size=1000)
    alerts = " ".join(start().get("/status").json()["alerts"])
    assert "it gives bad a mean chance of 26" in alerts
    assert re.search(r"its AUC is 0\.[45]\d, and should be about 0\.8", alerts)


def test_rows_that_were_asked_before_any_label_are_scored(start):
    client, (X, y) = start(trained(Scorecard)), loans(1500, seed=1)
    answers = feed(client, X, y, size=1500)
    status, said = client.get("/status").json(), [a["prediction"] for a in answers]
    assert status["measures"]["accuracy"] == pytest.approx((y == said)[500:].mean())
    assert status["baselines"]["majority"] == pytest.approx((y == "good")[500:].mean())


def test_a_decision_that_is_no_class_is_scored_as_the_likeliest_class(start):
    costs = {"good": {"lend": 0, "refuse": 1}, "bad": {"lend": 5, "refuse": 0}}
    client = start(CostSensitive(trained(Scorecard), costs))
    X, y = loans(1500, seed=1)
    shares = [answer["probabilities"] for answer in feed(client, X, y, size=1500)]
    right = y == [max(chances, key=chances.get) for chances in shares]
    assert client.get("/status").json()["measures"]["accuracy"] == pytest.approx(right[500:].mean())


def test_a_mistyped_label_is_refused_or_else_told(start):
    client, (X, y) = start(trained(Scorecard), new_classes=False), loans(1500, seed=1)
    slip = {"x": items(X[:1])[0]["x"], "y": "bda"}
    refusal = client.post("/learn", json=[{**slip, "y": "bad"}, slip])
    assert (refusal.status_code, refusal.json()["field"]) == (422, "[1].y")
    assert start().post("/learn", json=slip).status_code == 422
    assert start(new_classes=True).post("/learn", json=slip).status_code == 200
    client = start()
    assert "a new class: 'bda'" in client.get("/status").json()["alerts"][0]
    feed(client, X, y)
    status = client.get("/status").json()
    assert (status["alerts"], status["positive"]) == ([], "bad")
    assert status["measures"]["auc"] > 0.7


def test_a_wrong_parameter_is_named_like_a_wrong_field(start):
    reply = start().get("/rules?format=pdf")
    assert (reply.status_code, reply.json()["field"]) == (422, "format")


def test_the_report_has_the_same_figures(tmp_path):
    X, y = loans(3000)
    X.loc[2000:, "age"] += 20
    result = prequential(Scorecard(), read(X.assign(y=y)), history=True)
    psi = result.stability["psi"]
    assert psi["age"] > 0.25 > psi[["debt", "home", "job", "noise"]].max()
    result.report(tmp_path / "r.html")
    assert f"{psi['age']:.3f}" in (tmp_path / "r.html").read_text()


@pytest.mark.slow
def test_the_page_in_a_browser_and_any_request_at_all(server, page, tmp_path):
    trained(Scorecard).save(tmp_path / "m.model")
    process, client = server("m.model", STREAMRULES_TOKEN="s3cret")
    client.headers["authorization"] = "Bearer s3cret"
    X, y = loans(3000, seed=1)
    worse = y.mask(X["age"] > 60, "bad")
    feed(client, X[:1500], y[:1500])
    feed(client, X[1500:].assign(debt=None), worse[1500:], first=1500)
    page.goto(str(client.base_url).replace("//", "//owner:s3cret@"))
    assert re.search("answered 3,000 rows.*learned 3,000", page.inner_text("#counts"))
    assert "'debt' is missing in 100%" in page.locator(".warning").first.inner_text()
    assert page.locator("svg").count() == 3
    assert "home" in page.locator(".feature h4").all_inner_texts()
    assert re.search(r"came\tIF .*age", page.inner_text("h2:last-of-type + div"))
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    checks = "not_a_server_error,response_schema_conformance,status_code_conformance"
    fuzzer = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{client.base_url}/openapi.json",
    ]
    settings = ["-H", "Authorization: Bearer s3cret", "-c", checks, "-n", "25", "--seed", "1"]
    settings += ["--include-method", "POST", "--exclude-path-regex", "versions"]
    done = subprocess.run([*fuzzer, *settings], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    process.terminate()
    log = process.stderr.read()
    assert "alert: 'debt'" in log
    assert "s3cret" not in log
    assert "Traceback" not in log


def test_a_value_that_many_rows_share_is_no_shift():
    X, y = loans(9000)
    X["debt"] = (X["debt"] - X["debt"].median()).mask(X["noise"] > X["noise"].quantile(0.7), 0.0)
    (model := Scorecard()).learn_many(X[:5000], y[:5000])
    spread = model.population().spread("debt")
    assert dict(zip(spread.values, spread.shares, strict=True))[0] == pytest.approx(0.3, abs=0.04)
    stability = Stability({"debt": Reference.of_spread(spread, numeric=True)})
    stability.observe({"debt": X["debt"][5000:].to_numpy()}, 4000, {"debt": None})
    assert stability.figures()["debt"].psi < 0.04


def test_the_commands_of_the_manual(server, tmp_path):
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    (model := Scorecard()).learn_many(*as_frame(list(SEA(seed=1).take(500))))
    model.save(tmp_path / "sea.model")
    _, client = server("sea.model")
    manual = (Path(__file__).parents[2] / "docs" / "serve.md").read_text()
    manual = manual.replace("localhost:8000", f"127.0.0.1:{client.base_url.port}")
    manual = manual.replace(" --json '", " -H 'Content-Type: application/json' -d '")
    commands = [line for line in manual.splitlines() if line.startswith("curl ")]
    answer, taken, status, metrics = (subprocess.check_output(c, shell=True) for c in commands)
    assert list(json.loads(answer))[:4] == ["id", "prediction", "probabilities", "rules"]
    assert json.loads(taken)["accepted"] == json.loads(status)["learned"] == 1
    assert b"streamrules_learned_total 1.0" in metrics
