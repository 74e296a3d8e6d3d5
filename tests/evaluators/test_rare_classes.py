"""The measures for a rare class, the two warnings, and what is shown."""

import functools
import json
import math
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from river import base, checks, metrics
from scipy import stats
from sklearn import metrics as sk

from evaluators import experiment, load_study, prequential
from generators import SEA, Bookings
from streamrules import IDRA, Boosting, DataWarning, InputError, read
from streamrules.wrappers import boosting


class Parrot(base.Classifier):
    """Gives the class "yes" the probability that the row states, and the rest to "no"."""

    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        return {"no": 1 - x["p"], "yes": x["p"]} if "p" in x else {}


def scored_rows(n, seed, offset, digits=None):
    draw = np.random.default_rng(seed)
    p = 1 / (1 + np.exp(-draw.normal(offset, 1.5, n)))
    frame = pd.DataFrame({"p": p if digits is None else p.round(digits).clip(0.01, 0.99)})
    return frame.assign(w=draw.random(n), y=np.where(draw.random(n) < p, "yes", "no"))


def by_scikit_learn(frame, positive):
    truth, w = frame["y"] == positive, frame["w"]
    p = frame["p"] if positive == "yes" else 1 - frame["p"]
    chosen = (frame["p"] > 0.5) == (positive == "yes")
    false, true, _ = sk.roc_curve(truth, p, sample_weight=w)
    return {
        "auc": sk.roc_auc_score(truth, p, sample_weight=w),
        "average_precision": sk.average_precision_score(truth, p, sample_weight=w),
        "ks": abs(true - false).max(),
        "brier": sk.brier_score_loss(truth, p, sample_weight=w),
        "log_loss": sk.log_loss(truth, p, sample_weight=w),
        "f1": sk.f1_score(truth, chosen, sample_weight=w),
        "g_mean": stats.gmean(sk.recall_score(truth, chosen, average=None, sample_weight=w)),
        "mean_probability": np.average(p, weights=w),
        "positive_rate": np.average(truth, weights=w),
    }


@pytest.mark.reference
@pytest.mark.parametrize(
    ("offset", "stated", "positive", "digits"),
    [(-4, None, "yes", None), (3, None, "no", None), (-2, "no", "no", None), (-2, None, "yes", 1)],
)
def test_measures_agree_with_scikit_learn_overall_and_by_window(offset, stated, positive, digits):
    frame = scored_rows(5000, 1, offset, digits)
    result = prequential(Parrot(), read(frame, weight="w"), window=2000, positive=stated)
    expected = by_scikit_learn(frame, positive)
    assert result.positive == positive
    assert {name: getattr(result, name) for name in expected} == pytest.approx(expected, abs=1e-3)
    for line in result.windows.to_dict("records"):
        expected = by_scikit_learn(frame[line["row"] - 2000 : line["row"]], positive)
        assert {name: line[name] for name in expected} == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("offset", [-2, 2])
def test_lift_and_precision_follow_the_sorted_rows(offset):
    frame = scored_rows(5000, 2, offset).drop(columns="w")
    result = prequential(Parrot(), read(frame), window=5000)
    hits = (frame.sort_values("p", ascending=offset > 0)["y"] == result.positive).to_numpy()
    tenths = hits.reshape(10, -1).mean(axis=1)
    assert result.lift["lift"].to_numpy() == pytest.approx(tenths / hits.mean(), abs=0.02)
    assert result.precision_at(0.05) == pytest.approx(hits[:250].mean(), abs=0.005)
    assert result.top_precision == pytest.approx(result.precision_at(0.1))
    assert result.windows["top_lift"][0] == pytest.approx(result.lift["lift"][1])


def test_with_many_classes_they_need_a_positive_one():
    frame = scored_rows(900, 3, 0).assign(w=1.0)
    frame.loc[frame.index % 5 == 4, "y"] = "maybe"
    assert math.isnan(prequential(Parrot(), read(frame)).average_precision)
    result = prequential(Parrot(), read(frame), positive="yes")
    assert result.auc == pytest.approx(by_scikit_learn(frame, "yes")["auc"], abs=1e-3)


def test_a_rare_class_leads_with_its_measures_and_rows_without_an_answer_are_counted():
    frame = scored_rows(2000, 4, -4).assign(w=1.0)
    result = prequential(Parrot(), read(frame.assign(p=frame["p"].mask(frame.index < 70))))
    assert result.log_loss == pytest.approx(by_scikit_learn(frame[70:], "yes")["log_loss"])
    header, line, _ = (text.split() for text in str(result).splitlines())
    assert (header[:3], header[-1], line[-1]) == (
        ["auc", "average_precision", "log_loss"],
        "unanswered",
        "70",
    )
    assert str(prequential(Parrot(), read(scored_rows(99, 4, 0)))).split()[0] == "accuracy"


def test_a_users_metric_may_still_be_called_f1():
    result = prequential(IDRA(), SEA(concept_length=500, seed=1), metrics={"f1": metrics.Recall()})
    assert result.table()["f1"].item() == result.windows["f1"].iloc[-1] == result.metrics["f1"]


def test_windows_of_time_skip_empty_spans_and_are_plotted_by_time():
    days = [0, 1, 1.5, 2, 3.9, 9, 9.5]
    times = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(days, "D")
    frame = pd.DataFrame(
        {"t": times, "p": 0.9, "y": ["no", "yes", "no", "no", "yes", "yes", "yes"]}
    )
    result = prequential(Parrot(), read(frame, time="t", drifts=[4]), window="2d", warmup=1)
    assert result.windows["row"].tolist() == [4, 5, 7]
    assert result.windows["accuracy"].tolist() == [1 / 3, 1, 1]
    assert [t.strftime("%d %H") for t in result.windows["time"]] == ["04 00", "06 00", "10 12"]
    assert result.plot("auc", ax=Figure().subplots()).get_xlabel() == "Time"


@pytest.mark.parametrize(("delay", "is_noted"), [(0, True), ("7d", True), ("21d", False)])
def test_labels_in_order_of_outcome_are_a_finding_and_no_warning(delay, is_noted):
    with warnings.catch_warnings(action="error"):
        result = prequential(Parrot(), Bookings(length=9000, seed=1), delay=delay)
    texts = [each.text for each in result.findings if "order of outcome: 'cancelled'" in each.text]
    assert ["say delay='21d'" in text for text in texts] == [True] * is_noted
    assert not result.warnings


@pytest.mark.parametrize(("n_rows", "is_warned"), [(500, False), (8000, True)])
def test_a_leak_is_warned_of_once_it_cannot_be_luck(n_rows, is_warned):
    rare = np.arange(n_rows) % 20 == 0
    frame = pd.DataFrame({"desk": rare | (np.arange(n_rows) % 20 == 1), "y": rare})
    with warnings.catch_warnings(action="ignore"):
        result = prequential(Parrot(), read(frame.assign(p=0.5), "y"))
    assert [each.feature for each in result.findings if each.kind == "leak"] == ["desk"]
    assert any("outcome away" in text for text in result.warnings) == is_warned


def test_waits_that_say_nothing_of_the_class_bring_no_finding():
    frame = scored_rows(9000, 5, -2).assign(t=range(9000))
    frame["u"] = frame["t"] + 500 * frame.pop("w")
    result = prequential(Parrot(), read(frame, "y", time="t", label_time="u"))
    assert "label_order" not in [finding.kind for finding in result.findings]


@pytest.mark.filterwarnings("always::streamrules.DataWarning")
def test_a_file_sorted_by_class_is_warned_of_and_can_be_shuffled(cli, file):
    frame = scored_rows(400, 6, 0).sort_values("y")
    with pytest.warns(DataWarning, match="sorted by class.*shuffle=True"):
        prequential(Parrot(), read(frame))
    file(frame.to_csv(index=False))
    cli("run", "data.csv", "--learner=vfdr")
    assert "--shuffle" in cli.err
    cli("run", "data.csv", "--learner=vfdr", "--shuffle", "--seed=3")
    assert "sorted" not in cli.err


def test_the_command_writes_predictions_that_join_back_and_a_report(cli, file):
    lines = [
        f"00{i},2024-01-{1 + i // 50:02}T10:00+01:00,{i % 9},{int(i % 9 > 7) if i else ''}\n"
        for i in range(1200)
    ]
    file(
        "key,t,a,y\n" + "".join(lines) + "007x,2024-02-01T00:00Z,1,2\n" + "z,2024-03-01T00:00Z,1,\n"
    )
    options = "--id=key --time=t --delay=2d --window=7d --otherwise=0 --positive=1 --learner=vfdr"
    printed = json.loads(
        cli(
            "run",
            "data.csv",
            *options.split(),
            "--json",
            "--predictions=p.csv",
            "--report=r.html",
            "--plot=p.png",
        )
    )
    assert (printed["pending"], printed["learners"][0]["unanswered"]) == (1, 100)
    written, given = (pd.read_csv(name, dtype=str) for name in ("p.csv", "data.csv"))
    assert written[["id", "time"]].to_numpy().tolist() == given[["key", "t"]].to_numpy().tolist()
    shares = written[["probability_0", "probability_1", "probability_2"]].astype(float)
    assert shares[100:].sum(axis=1).to_numpy() == pytest.approx(1)
    page = Path("r.html").read_text()
    assert page.index(">AUC<") < page.index(">Accuracy<") < page.index("Lift by tenth")


def test_a_study_takes_logs_and_their_measures(cli, file):
    cli("generate", "bookings:length=3000,seed=1", "--output=log.csv")
    study = """
        evaluator = {name = "prequential", delay = "2d", window = "7d", label_share = 0.5}
        seeds = [1, 2]
        report = {tables = ["brier", "average_precision"], curve = "auc"}
        learners = {vfdr = "vfdr", idra = "idra"}
        streams.log = {file = "log.csv", id = "id", time = "time", label_time = "label_time"}
    """
    experiment(file(study, "s.toml"), output="out")
    study = load_study("out")
    assert study.failures.empty
    assert (study.table("ks", "std") > 0).all(axis=None)
    assert study.ranks().control == study.table("brier").iloc[0].idxmin()
    assert study.plot("log", ax=Figure().subplots()).get_xlabel() == "Time"


def test_boosting_takes_gaps_weights_and_many_categories():
    draw = np.random.default_rng(0)
    X = pd.DataFrame({"shop": draw.integers(400, size=3000).astype(str), "a": draw.random(3000)})
    y = pd.Series(X["a"] > 0.5)
    X["a"] = X["a"].mask(X.index % 9 == 0)
    model = Boosting(warmup=3000)
    model.learn_many(X.astype({"shop": "category"}), y, w=np.where(y, 9.0, 1.0))
    rows = pd.DataFrame({"shop": "new", "a": [0.1, 0.9, np.nan]})
    assert model.predict_many(rows).tolist() == [False, True, True]


@pytest.mark.slow
def test_boosting_passes_rivers_checks(monkeypatch):
    few_trees = functools.partial(boosting.HistGradientBoostingClassifier, max_iter=3)
    monkeypatch.setattr(boosting, "HistGradientBoostingClassifier", few_trees)
    checks.check_estimator(Boosting(**next(Boosting._unit_test_params())))


def test_a_forgotten_or_mistyped_otherwise_is_warned_of():
    frauds_only = [({"p": 0.5}, "yes" if row % 9 == 0 else None) for row in range(99)]
    with pytest.warns(DataWarning, match="every label is of one class.*otherwise="):
        prequential(Parrot(), frauds_only)
    both = [*frauds_only, ({"p": 0.5}, "no")]
    with pytest.warns(DataWarning, match="otherwise='non' adds a class"):
        prequential(Parrot(), both, otherwise="non")
    assert list(prequential(Parrot(), both, otherwise="NO", positive="Yes").confusion) == [
        "no",
        "yes",
    ]


def test_an_otherwise_that_is_nearly_a_class_is_refused():
    rows = [({"p": 0.5}, ("left", "stayed", None)[row % 3]) for row in range(99)]
    for slip in ("stayd", "Stayde", "stayedd"):
        with pytest.raises(InputError, match="say otherwise='stayed'"):
            prequential(Parrot(), rows, otherwise=slip)


def test_a_study_passes_on_warnings_and_leads_with_auc_for_a_rare_class(file, tmp_path):
    file(scored_rows(400, 6, -3).sort_values("y").to_csv(index=False))
    plan = file('learners = {idra = "idra"}\nstreams.mine = {file = "data.csv"}', "s.toml")
    with pytest.warns(DataWarning, match="mine: the rows are sorted by class"):
        assert str(experiment(plan, output=tmp_path / "out")).startswith("auc")
