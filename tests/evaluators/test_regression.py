"""Regressors in the evaluators, in studies and on the command line."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from river import datasets, linear_model, metrics, preprocessing
from sklearn.metrics import mean_absolute_error, r2_score

import streamrules
from evaluators import compare, experiment, prequential
from generators import SEA
from streamrules import IDRA, BoostingRegressor, DataWarning, InputError, ScorecardRegressor, read
from tests.references import regression as reference
from tests.samples import demand, rows_of

X, y = demand(2500)
TABLE = X.assign(y=y)


def linear():
    return preprocessing.StandardScaler() | linear_model.LinearRegression()


@pytest.mark.parametrize("delay", [0, 70])
@pytest.mark.parametrize("new", [ScorecardRegressor, linear, lambda: BoostingRegressor(warmup=600)])
def test_the_errors_are_those_of_a_plain_loop(new, delay):
    table = TABLE[:700].drop(columns="day").fillna(0)
    rows, by_rows = rows_of(table.drop(columns="y"), table.y), new()
    if isinstance(by_rows, ScorecardRegressor):
        by_rows.horizon = delay
    expected = reference.errors(by_rows, rows, delay, warmup=50)
    for stream in (read(table), rows):
        result = prequential(new(), stream, delay=delay, warmup=50, window=300)
        assert [result.rmse, *result.baselines.values()] == pytest.approx(expected)
        assert (result.rows, result.unanswered) == (650, max(delay + 1 - 50, 0))
        assert result.windows["row"].tolist() == [350, 650, 700]


def test_the_measures_agree_with_scikit_learn_and_river(cli):
    TABLE.assign(y=y + 1e9).to_csv("rows.csv", index=False)
    output = cli("run", "rows.csv", "--json", "--predictions", "out.csv")
    (printed,) = json.loads(output)["learners"]
    assert "regression on 'y'" in cli.err
    out = pd.read_csv("out.csv")[1:]
    assert printed["mae"] == pytest.approx(mean_absolute_error(out.truth, out.prediction))
    assert printed["r2"] == pytest.approx(r2_score(out.truth, out.prediction))
    assert printed["coverage"] == pytest.approx(out.dropna().eval("low <= truth <= high").mean())
    result = prequential(ScorecardRegressor(), read(TABLE), metrics=metrics.RMSE())
    assert result.metrics["RMSE"] == pytest.approx(result.rmse)


def test_a_comparison_has_tables_plots_and_a_report(tmp_path):
    results = compare(
        {"card": ScorecardRegressor(), "trees": BoostingRegressor()}, read(TABLE), history=True
    )
    assert results.table(baselines=True).index.tolist() == [
        "card",
        "trees",
        "(mean)",
        "(no change)",
    ]
    assert results.plot().get_ylabel() == results["card"].plot().get_ylabel() == "RMSE"
    results.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert all(
        words in page for words in ("The card of card", "Root mean squared error", "Coverage")
    )


@pytest.mark.parametrize(
    ("learner", "stream", "words"),
    [
        (IDRA, lambda: read(TABLE), "is a classifier, but the target is a number"),
        (IDRA, lambda: rows_of(X, y), "is a classifier, but the target is a number"),
        (IDRA, datasets.TrumpApproval, "is a classifier, but the target is a number"),
        (
            ScorecardRegressor,
            datasets.Phishing,
            "is a regressor, but the stream's labels are classes",
        ),
        (ScorecardRegressor, SEA, "row 1: a regressor's target must be a number, not"),
    ],
)
def test_the_wrong_kind_of_learner_is_refused(learner, stream, words):
    with pytest.raises(InputError, match=words):
        prequential(learner(), stream())


def test_whole_numbers_are_classes_with_a_hint_but_suit_a_regressor(cli):
    counts = TABLE.assign(y=(10 * y).round().astype(int))
    assert counts.y.nunique() > 1000
    with pytest.warns(DataWarning, match="task='regression'"):
        stream = read(counts)
    assert prequential(ScorecardRegressor(), stream).r2 > 0.7
    counts.to_csv("counts.csv", index=False)
    assert "--task regression" in cli.refuses("run", "counts.csv")
    assert "rmse" in cli("run", "counts.csv", "--task", "regression", "--learner", "scorecard")
    assert (
        prequential(IDRA(), read(TABLE.assign(y=y.round(-1) / 100), task="classification")).accuracy
        > 0
    )


@pytest.mark.parametrize("line", [5, 2000])
def test_a_target_that_is_no_number_is_named_with_its_line(cli, line):
    TABLE.assign(y=y.astype(object).mask(y.index == line - 2, "many")).to_csv(
        "rows.csv", index=False
    )
    assert f"line {line}, column 'y': 'many' is not a number" in cli.refuses("run", "rows.csv")


def test_save_resume_freeze_predict_and_live(cli, monkeypatch):
    TABLE[:1200].to_csv("first.csv", index=False)
    TABLE[1200:].round().to_csv("second.csv", index=False)
    cli("run", "first.csv", "--save", "m.model", "--plot", "errors.png")
    cli("run", "second.csv", "--resume", "m.model", "--save", "m.model")
    cli("freeze", "m.model", "--output", "card.json")
    for source in ("m.model", "card.json"):
        out = pd.read_csv(
            io.StringIO(cli("predict", source, "first.csv", "--reasons", 1, "--explain"))
        )
        assert r2_score(out.y, out.prediction) > 0.9
        assert ("low" in out) == (source == "m.model")
        assert "hour" in set(out["reason_1"])
    messages = [{"x": {"hour": 8, "day": "working"}}, {"y": "many"}, {"y": 500}]
    lines = "".join(json.dumps({"id": 1, **message}) + "\n" for message in messages)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
    answer, refusal = map(json.loads, cli("live", "m.model").splitlines())
    assert answer["interval"][0] < answer["prediction"] < answer["interval"][1]
    assert "must be a number" in refusal["error"]
    assert streamrules.load("m.model").rules().population.rows == len(TABLE) + 1


def test_a_study_of_regressors(tmp_path):
    (tmp_path / "s.toml").write_text(
        'evaluator = {limit = 1500}\n[learners]\ncard = "scorecard"\n'
        'tree = "river:tree.HoeffdingTreeRegressor"\n[streams]\nF = "river:Friedman"\n'
    )
    study = experiment(tmp_path / "s.toml", output=tmp_path / "out")
    assert study.ranks().table.index.tolist() == ["card", "tree"]
    assert np.less(*study.table().iloc[0])
    assert str(study).startswith("rmse")
    assert len(list(Path(tmp_path / "out" / "figures").glob("curve-*.png"))) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("otherwise", [0, "0"])
def test_otherwise_is_a_number_and_no_new_class(otherwise):
    gaps = np.arange(len(y)) % 2 == 0
    given, filled = (read(X.assign(y=np.where(gaps, filler, y))) for filler in (np.nan, 0.0))
    result = prequential(ScorecardRegressor(), given, otherwise=otherwise)
    assert result.rmse == prequential(ScorecardRegressor(), filled).rmse


@pytest.mark.parametrize(
    ("form", "advice"), [("${},500", "is the decimal mark"), ("(${}.50)", "a plain minus")]
)
def test_amounts_are_not_taken_for_classes_unless_that_is_said(file, form, advice):
    path = file("a;y\n" + "".join(f"{n % 3};{form.format(n)}\n" for n in range(100)), "own.csv")
    with pytest.raises(InputError, match=f"task='classification'.*{advice}"):
        read(path)
    assert len(list(read(path, task="classification"))) == 100
