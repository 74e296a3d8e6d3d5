"""The SQL predicts as the model does, and no export lets text become code."""

import contextlib
import csv
import io
import json
import sqlite3

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluators import compare
from streamrules import CREA, IDRA, VFDR, CostSensitive, Scorecard
from streamrules.rules.export.sql.dialects import SQLite
from tests.samples import EAGER_LEARNERS, as_frame, messy_rows, trained

MODELS = {
    **EAGER_LEARNERS,
    "ordered": lambda: Scorecard(class_order=["small", "blue", "big"]),
    "max": lambda: VFDR(grace_period=30, tie_threshold=1, combination="weighted_max", max_rules=9),
    "vote": lambda: VFDR(grace_period=30, combination="weighted_sum", rule_prediction="majority"),
}


COSTS = {
    "big": {"big": 0, "small": 5.1, "review": 0.7},
    "small": {"big": 1.3, "small": 0, "review": 0.7},
    "blue": {"big": 2.2, "small": 1.7, "review": 0.7},
}


NASTY = """=cmd|' <b>"x"; DROP TABLE t"""


def run_sql(rules, X):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        X.to_sql('my "table"', database, index=False)
        result = pd.read_sql(rules.to_sql('my "table"'), database)
    assert list(result) == [*X, "prediction"]
    return result["prediction"]


def assert_sql_agrees(model, X):
    differing = X[run_sql(model.rules(), X).to_numpy() != model.predict_many(X).to_numpy()]
    for shares in model.predict_proba_many(differing).to_numpy():
        assert sorted(shares)[-1] - sorted(shares)[-2] < 1e-9


@pytest.mark.parametrize("costly", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_sql_predicts_as_the_model_does(name, costly):
    model = trained(MODELS[name](), messy_rows(700))
    X, _ = as_frame(messy_rows(500, seed=1))
    X.loc[::9, "colour"] = "never seen"
    assert_sql_agrees(CostSensitive(model, COSTS) if costly else model, X)


@pytest.mark.parametrize("learner", [CREA, IDRA, VFDR, Scorecard])
@pytest.mark.parametrize("name", ["bank", "adult", "electricity"])
def test_sql_on_real_data(data, name, learner):
    X = pd.read_csv(data / f"streams/{name}.csv.gz")
    y, model = X.pop(X.columns[-1]), learner()
    model.learn_many(X[:15_000], y[:15_000])
    assert_sql_agrees(model, X[::5] if learner is IDRA else X)  # IDRA has thousands of branches.


@settings(max_examples=500)
@given(st.floats(allow_nan=False, allow_infinity=False) | st.decimals(0, 9, places=6).map(float))
def test_sqlite_reads_every_threshold_exactly(value):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        assert database.execute(f"SELECT {SQLite().cut(value)}").fetchone() == (value,)


def test_text_stays_text(tmp_path):
    rows = [({NASTY: [NASTY, "-1"][t % 2]}, [NASTY, "b"][t % 2]) for t in range(60)]
    results = compare({NASTY: (model := CREA(warmup=20))}, rows, history=True)
    rules = model.rules()
    assert run_sql(rules, as_frame(rows)[0]).tolist() == [y for _, y in rows]
    cells = [cell for line in csv.reader(io.StringIO(rules.to_csv())) for cell in line]
    assert f"'{NASTY}" in cells
    assert not any(cell.startswith("=") for cell in cells)
    assert json.loads(rules.to_json())["classes"] == [NASTY, "b"]
    results.report(tmp_path / "r.html", title=NASTY)
    for page in ((tmp_path / "r.html").read_text(), rules._repr_html_(), results._repr_html_()):
        assert "<b>" not in page
        assert "&lt;b&gt;" in page
