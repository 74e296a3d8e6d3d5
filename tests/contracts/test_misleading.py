"""Results that would mislead, and ordinary uses that must work."""

import gzip
import io
import sqlite3
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from river import active, naive_bayes

import streamrules
from evaluators import experiment, prequential
from generators import SEA
from streamrules import (
    CREA,
    IDRA,
    VFDR,
    CostSensitive,
    DataWarning,
    Discretizer,
    InputError,
    OnePage,
    Scorecard,
)
from streamrules.rules import Condition, Gaussian, MostConfident, NaiveBayes, Operator, Rule, Vote

ROWS = list(SEA(seed=1).take(3000))
X, Y = pd.DataFrame([x for x, _ in ROWS]), pd.Series([y for _, y in ROWS])


def study(path, learner='"idra"', stream='"sea"', seeds=(1,)):
    sections = f"[learners]\nL = {learner}\n[streams]\nS = {stream}\n"
    path.write_text(f"seeds = {list(seeds)}\nevaluator = {{limit = 700}}\n{sections}")
    return (
        experiment(path, output=path.with_suffix(""))
        .results.query("measure == 'accuracy'")["value"]
        .tolist()
    )


def test_counts_as_weights_are_warned_of():
    counts = np.arange(len(X)) % 9 + 1
    with pytest.warns(DataWarning, match="counts of grouped rows"):
        IDRA().learn_many(X, Y, counts)
    assert (
        "grouped rows"
        in prequential(IDRA(), streamrules.read(X.assign(n=counts, y=Y), weight="n")).warnings[0]
    )
    assert not prequential(
        IDRA(), streamrules.read(X.assign(n=Y * 9 + 1, y=Y), weight="n")
    ).warnings


@pytest.mark.parametrize("weight", [1e-6, 1e-200])
def test_vfdr_learns_from_light_rows_as_from_ordinary_ones(weight):
    light, ordinary = VFDR(), VFDR()
    light.learn_many(X, Y, weight)
    ordinary.learn_many(X, Y)
    assert (
        [rule.conditions for rule in light.rules()]
        == [r.conditions for r in ordinary.rules()]
        != []
    )
    assert light.predict_proba_many(X).to_numpy() == pytest.approx(
        ordinary.predict_proba_many(X).to_numpy()
    )


@pytest.mark.parametrize("learner", [IDRA, VFDR, Scorecard, OnePage])
def test_a_table_must_have_the_columns_in_use(learner):
    (model := learner()).learn_many(X, Y)
    with pytest.raises(InputError, match=r"no column 'x1'.*empty column"):
        model.predict_many(X.drop(columns="x1"))
    assert model.predict_many(X[:1].assign(x1=None))[0] == model.predict_one(dict(X.iloc[0, 1:]))


def test_a_table_may_lack_a_column_that_is_not_used():
    (model := IDRA(features=["x1", "x2"])).learn_many(X, Y)
    assert model.predict_many(X.drop(columns="x3")).equals(model.predict_many(X))


@pytest.mark.parametrize("learner", [Scorecard, OnePage])
def test_a_misspelt_direction_is_refused_by_rows_too(learner):
    model = learner(monotonic_cst={"incme": 1})
    with pytest.raises(InputError, match="did you mean 'income'"):
        model.learn_one({"income": 1.0, "age": 30}, True)
    assert not model.rules().has_learned


@pytest.mark.parametrize("weight", [0.1, 500.0])
def test_vfdr_settles_its_classes_by_rows_and_not_by_weight(weight):
    (model := VFDR()).learn_many(X[:999], Y[:999], weight)
    model.check_classes(["maybe"])
    model.learn_one(*ROWS[999], weight)
    with pytest.raises(InputError, match="new_classes"):
        model.check_classes(["maybe"])


@pytest.mark.filterwarnings("ignore:.*more than 1,000 categories")
def test_case_is_ignored_beyond_a_full_vocabulary(tmp_path):
    shops = [f"Shop{n}" for n in range(1000)] + ["Late", "Shop1", "Shop2", "Shop3"] * 500
    table = pd.DataFrame({"shop": shops})
    (model := Scorecard()).learn_many(table, table.shop == "Late")
    model.save(tmp_path / "m")
    asked = pd.DataFrame({"shop": ["Late", "LATE", "late ", "Other"]})
    for scorer in (model, model.freeze(), streamrules.load(tmp_path / "m")):
        assert scorer.predict_many(asked).tolist() == [True, True, True, False]


def test_a_weight_that_would_overflow_is_refused():
    for learn in (
        lambda: IDRA().learn_one({"a": 1}, 1, 1e306),
        lambda: IDRA().learn_many(X, Y, 1e306),
    ):
        with pytest.raises(InputError, match="would overflow"):
            learn()


def test_vfdr_finds_a_word_whose_absence_is_stated():
    """An absent key is a missing value, which no rule of VFDR tests. The manual says so."""
    words = pd.DataFrame({"free": [True, False] * 300})
    (model := VFDR()).learn_many(words, words.free)
    assert model.predict_many(words).tolist() == words.free.tolist()


@pytest.mark.parametrize("learner", [CREA, IDRA])
def test_one_class_needs_only_the_default_rule(learner):
    (model := learner()).learn_many(X, ["a"] * len(X))
    assert (str(model.rules()), model.n_rules) == ("OTHERWISE a 100%", 0)


@pytest.mark.parametrize("name", ["RandomRBF", "RandomTree"])
def test_the_seed_decides_the_rows_whatever_its_argument_is_called(tmp_path, name):
    first, again = (
        study(tmp_path / f"{n}.toml", stream=f'"river:{name}"', seeds=(1, 2)) for n in "ab"
    )
    assert first == again
    assert first[0] != first[1]


def test_a_learner_may_hold_another_in_a_study(tmp_path):
    nested = '{name = "river:ensemble.BaggingClassifier", model = {name = "vfdr"}, n_models = 2}'
    assert study(tmp_path / "s.toml", nested)[0] > 0.7


def test_a_pipeline_with_a_discretizer_takes_tables():
    (model := Discretizer() | IDRA()).learn_many(X, Y)
    assert model.predict_many(X[:200]).tolist() == [model.predict_one(x) for x, _ in ROWS[:200]]
    assert (model.predict_many(X) == Y).mean() > 0.8


def test_costs_around_a_learner_without_weights():
    model = CostSensitive(naive_bayes.GaussianNB(), {0: {1: 1}, 1: {0: 2}})
    assert prequential(model, [(x, y, {"w": 2.0}) for x, y in ROWS[:400]]).accuracy > 0.7


def test_an_active_learner_gets_only_the_labels_that_it_asks_for():
    inner = naive_bayes.GaussianNB()
    assert prequential(active.EntropySampler(inner, seed=1), ROWS[:600]).accuracy > 0.7
    assert 10 < sum(inner.class_counts.values()) < 500


def test_auc_can_be_plotted():
    result = prequential(IDRA(), ROWS)
    assert result.plot("auc").lines[0].get_ydata().tolist() == result.windows["auc"].tolist()


def test_output_that_is_not_utf8(cli, file, monkeypatch):
    path = file("größe→,y\n" + "α,a\nβ,b\n" * 20)  # noqa: RUF001
    for command, expected in (
        (["run", path, "--save", "m.model"], b"gr\\xf6"),
        (["rules", "m.model", "--format", "sql"], "größe→".encode()),
    ):
        monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
        cli(*command)
        out.flush()
        assert expected in out.buffer.getvalue()


@pytest.mark.slow
def test_the_package_works_from_a_zip(tmp_path):
    root = Path(streamrules.__file__).parents[1]
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        for package in ("streamrules", "generators", "evaluators"):
            for path in (*(root / package).rglob("*.py"), *(root / package).rglob("*.html")):
                archive.write(path, path.relative_to(root))
    program = (
        "import sys; sys.path.insert(0, 'code.zip'); import streamrules.kernels.numeric as n;"
        "from evaluators.experiments.provenance import digest_of_code; digest_of_code(n.roundest);"
        "assert 'code.zip' in n.__file__ and n.cut_between(0.31, 0.55) == n.cut_between(0.33, 0.54)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_a_compressed_file_holds_its_own_name(cli):
    cli("generate", "sea", "--limit", 5, "--output", "rows.csv.gz")
    content = Path("rows.csv.gz").read_bytes()
    assert content[10:].startswith(b"rows.csv\0")
    assert len(gzip.decompress(content).splitlines()) == 6


@pytest.mark.parametrize(
    ("name", "written"), [("public.bank", '"public"."bank"'), ('"a.b".c', '"a.b"."c"')]
)
def test_a_table_name_may_be_qualified(name, written):
    assert f"FROM {written} AS t" in streamrules.RuleSet().to_sql(name)


@pytest.mark.parametrize("combination", [Vote(), MostConfident()])
def test_a_large_model_keeps_within_the_columns_of_sqlite(combination):
    random, n_classes = np.random.default_rng(0), 20

    def outcome():
        evidence = Gaussian("x", tuple(random.normal(size=n_classes).tolist()), (1.0,) * n_classes)
        return NaiveBayes(tuple(random.dirichlet(np.ones(n_classes)).tolist()), (evidence,))

    cuts = random.normal(size=120).tolist()
    many = tuple(Rule((Condition("x", Operator.ABOVE, cut),), outcome()) for cut in cuts)
    rules = streamrules.RuleSet(many, Rule((), outcome()), tuple(range(n_classes)), combination)
    table = pd.DataFrame({"x": [*random.normal(size=20), -9.0, None]})
    table.to_sql("data", connection := sqlite3.connect(":memory:"), index=False)
    in_sql = pd.read_sql(rules.to_sql("data"), connection)["prediction"]
    assert in_sql.tolist() == [rules.predict_one(x) for x in table.to_dict("records")]
