import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import get_scorer
from sklearn.utils.estimator_checks import check_estimator

from evaluators import cross_validate, experiment
from streamrules import InputError, Scorecard
from streamrules.monotone import EHSMC, MID, OLM, OSDL, MonotoneKNN
from streamrules.monotone.mid import ambiguity
from streamrules.ordinal import dominance
from tests.references import monotone as reference

D = np.array([[1, 1], [2, 1], [2, 2], [3, 2], [1, 3], [3, 3], [2, 2], [2, 3]], float)
LABELS = np.array([0, 2, 1, 1, 1, 2, 0, 2])
ALL = [OLM(), OSDL(), MonotoneKNN(), MID(), EHSMC(evaluations=500, random_state=0)]
SEEDS = st.integers(0, 9999)


def noisy(seed, n=40):
    random = np.random.default_rng(seed)
    X = random.integers(5, size=(n, 3)) / 4
    X[:2] = [[0, 0, 0], [1, 1, 1]]
    return X, np.digitize(X.sum(axis=1) + random.normal(0, 0.5, n), [1, 1.5, 2])


@pytest.mark.parametrize("model", ALL, ids=lambda model: type(model).__name__)
def test_scikit_learn_checks(model):
    expected = {"check_classifiers_classes": "the order of text labels is never guessed"}
    if isinstance(model, OLM | OSDL | MonotoneKNN):
        expected["check_classifiers_train"] = "its classes are not monotone in its features"
    check_estimator(model, expected_failed_checks=expected, on_skip=None)


@pytest.mark.reference
def test_worked_example_of_olm():
    model = OLM().fit(D, LABELS)
    assert [str(rule) for rule in model.rules()] == [
        f"IF x0 >= {a} AND x1 >= {b}" for a, b in [(2, 3), (1, 3), (1, 1)]
    ]
    assert model.predict([[0, 0], [3, 2], [1, 3], [2, 3]]).tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("variant", "middle", "median", "side"),
    [
        ("plain", [1 / 4, 1 / 2, 1], 2, [3 / 4, 1, 1]),
        ("balanced", [1 / 6, 3 / 4, 1], 1, [3 / 4, 1, 1]),
        ("double_balanced", [1 / 6, 3 / 4, 1], 1, [1, 1, 1]),
    ],
)
@pytest.mark.reference
def test_worked_example_of_osdl(variant, middle, median, side):
    model = OSDL(variant=variant).fit(D, LABELS)
    assert model.predict_proba([[2, 2], [1, 2]]).cumsum(1) == pytest.approx(
        np.array([middle, side])
    )
    assert model.predict([[2, 2]]) == median


@pytest.mark.reference
def test_worked_example_of_knn():
    assert MonotoneKNN().fit(D, LABELS).labels_.tolist() == [0, 0, 0, 1, 1, 2, 0, 2]
    models = [MonotoneKNN(neighbors=kind).fit(D, LABELS) for kind in ("in_range", "out_range")]
    assert [model.predict([[3, 2.4]])[0] for model in models] == [2, 1]


@pytest.mark.reference
def test_worked_example_of_the_measures():
    assert dominance.non_monotonicity(D, LABELS) == pytest.approx(1 / 7)
    assert np.flatnonzero(~dominance.greedy_remove(D, LABELS)).tolist() == [1, 2]
    assert ambiguity(1, 3) == pytest.approx(0.6309, abs=1e-4)


@pytest.mark.reference
def test_worked_example_of_ehsmc():
    X = np.array([[0, 0], [0.1, 0.2], [0.4, 0.4], [0.5, 0.6], [0.7, 0.7], [0.9, 1], [1, 0.9]])
    y = np.array([0, 0, 1, 1, 0, 2, 2])
    model = EHSMC(random_state=0).fit(X, y)
    assert model._prepare(X, y)[1](np.ones((1, 5), bool)) == pytest.approx(50.25)
    assert model.fitness_ == pytest.approx(65.4714, abs=1e-4)
    assert sorted(rule.conditions[0].value for rule in model.rules()) == [0, 0.4, 0.9]


@given(SEEDS)
@pytest.mark.reference
def test_fitness_and_clashes_agree_with_the_reference(seed):
    X, y = noisy(seed)
    y = np.unique(y, return_inverse=True)[1]
    boxes, fitness = EHSMC(evaluations=0).fit(X, y)._prepare(X, y)
    plain = boxes.lows, boxes.highs, boxes.grades
    full = reference.nmi(X, reference.predict(X, *plain)[0])
    selections = (
        np.random.default_rng(seed).random((5, len(boxes.grades))) < np.c_[[0, 0.1, 0.5, 0.9, 1]]
    )
    assert fitness(selections) == pytest.approx(
        [reference.fitness(X, y, plain, s, full) for s in selections]
    )
    assert dominance.non_monotonicity(X, y) == pytest.approx(reference.nmi(X, y))


@given(SEEDS)
@pytest.mark.reference
def test_relabelling_is_as_small_as_the_reference_finds(seed):
    X, y = noisy(seed, 8)[0], np.random.default_rng(seed).integers(3, size=8)
    clashes, mended = reference.clash_matrix(X, y), MonotoneKNN().fit(X, y).labels_
    subsets = map(np.array, itertools.product([False, True], repeat=8))
    assert (mended == y).sum() == max(s.sum() for s in subsets if not clashes[s][:, s].any())
    assert reference.nmi(X, mended) == 0


@given(SEEDS)
@pytest.mark.reference
def test_predictions_agree_with_the_reference(seed):
    (X, y), queries = noisy(seed, 25), noisy(seed + 1, 8)[0] * 1.2 - 0.1 * (seed % 2)
    y, queries = np.unique(y, return_inverse=True)[1], np.vstack([queries, X[:4]])
    for variant in ("plain", "balanced", "double_balanced"):
        expected = [reference.osdl_probabilities(X, y, query, variant) for query in queries]
        measured = OSDL(variant=variant).fit(X, y).predict_proba(queries)
        assert measured == pytest.approx(np.clip(expected, 0, 1))
    for voters in ("in_range", "out_range"):
        knn = MonotoneKNN(neighbors=voters).fit(X, y)
        in_range = voters == "in_range"
        expected = [reference.knn_grade(X, knn.labels_, y.max(), q, in_range) for q in queries]
        assert knn.predict(queries).tolist() == expected
    for model in (OLM().fit(X, y), MID().fit(X, y)):  # Their rules are their plain versions.
        rows = [dict(zip(["x0", "x1", "x2"], query, strict=True)) for query in queries.tolist()]
        assert model.predict(queries).tolist() == list(map(model.rules().predict_one, rows))


def test_each_box_of_ehsmc_decides_some_row(data):
    X, y = load(data, "ERA")
    rules = EHSMC(random_state=0).fit(X, y).rules()
    deciding = {rules.explain_one(x).rules[0] for x in X.drop_duplicates().to_dict("records")}
    assert len(deciding) == len(rules) <= 44


@given(SEEDS)
def test_olm_and_osdl_are_monotone(seed):
    grid = np.array(list(itertools.product(np.linspace(-0.2, 1.2, 5), repeat=3)))
    osdl = [OSDL(variant=v) for v in ("plain", "balanced", "double_balanced")]
    for model in [
        OLM(),
        OLM(resolution="random", random_state=seed),
        OSDL(prediction="mean"),
        *osdl,
    ]:
        X, y = noisy(seed)
        model.set_params(monotonic_cst=[1, -1, 1]).fit(X * [1, -1, 1], y)
        assert reference.nmi(grid, model.predict(grid * [1, -1, 1])) == 0


def test_mid_trades_entropy_for_monotone_leaves():
    def clashes(weight):
        fits = ((MID(ambiguity_weight=weight).fit(X, y), X) for X, y in map(noisy, range(15)))
        return sum(reference.nmi(X, model.predict(X)) for model, X in fits)

    assert clashes(10) < 0.7 * clashes(0)


@pytest.mark.parametrize("model", [OLM(), MID(), EHSMC(evaluations=200, random_state=0)], ids=repr)
def test_rules_predict_as_the_model_does_on_mixed_columns(model):
    def table(seed, colours):
        X, y = noisy(seed, 120)
        size = pd.Categorical.from_codes((X[:, 1] * 2).astype(int), ["S", "M", "L"], ordered=True)
        colour = np.random.default_rng(seed).choice(colours, 120)
        frame = pd.DataFrame(
            {"pay": X[:, 0] * 90, "size": size, "debt": -X[:, 2], "colour": colour}
        )
        return frame, np.array(["poor", "fair", "good", "best"])[y]

    order = {"class_order": ["poor", "fair", "good", "best"], "monotonic_cst": "auto"}
    model.set_params(**order).fit(*table(0, ["red", "blue", "teal"]))
    assert model.monotonic_cst_.tolist() == [1, 1, -1, 0]
    X, _ = table(1, ["red", "blue", "teal", "unseen"])
    assert [model.rules().predict_one(x) for x in X.to_dict("records")] == model.predict(X).tolist()


def test_the_order_of_classes():
    X, words = [[1], [2], [3]], ["low", "mid", "high"]
    assert OSDL().fit(X, [10, 20, 50]).predict(X).tolist() == [10, 20, 50]
    assert OSDL(class_order="auto").fit(X[::-1], words[::-1]).class_order_.tolist() == words
    assert (
        OSDL().fit(X, pd.Series(pd.Categorical(words, words, ordered=True))).class_order_.tolist()
        == words
    )
    with pytest.raises(InputError, match="give class_order"):
        OSDL().fit(X, words)
    with pytest.raises(InputError, match="'high' is not in class_order"):
        OSDL(class_order=words[:2]).fit(X, words)


@pytest.mark.parametrize("model", ALL, ids=lambda model: type(model).__name__)
def test_too_many_distinct_rows_are_refused(model):
    with pytest.raises(InputError, match="20,001 distinct rows"):
        model.fit(np.arange(20_001)[:, None], np.arange(20_001) % 2)


def load(data, name):
    frame = pd.read_csv(data / f"ordinal/{name}.csv")
    return frame.iloc[:, :-1], frame.iloc[:, -1]


@pytest.mark.parametrize(
    ("name", "counts", "errors"),
    [
        ("ERA", (44, 16730, 658, 304, 1161), (1.28, 1.36)),
        ("ESL", (199, 1125, 98, 370, 121), (0.36, 0.30)),
        ("LEV", (92, 6648, 335, 664, 365), (0.41, 0.40)),
        ("SWD", (117, 4741, 357, 639, 376), (0.44, 0.47)),
    ],
)
def test_the_classic_sets(data, name, counts, errors):
    X, y = load(data, name)
    points, gaps = X.to_numpy(float), OSDL().fit(X, y).predict(X) - y
    assert counts == (
        len(dominance.merge_duplicates(points)[0]),
        dominance.clash_counts(points, y.to_numpy()).sum() // 2,
        (MonotoneKNN().fit(X, y).labels_ != y).sum(),
        (gaps == 0).sum(),
        gaps.abs().sum(),
    )
    measured = [cross_validate(model, X, y)["mae"].mean() for model in (OSDL(), MonotoneKNN())]
    assert measured == pytest.approx(errors, abs=0.05)


def test_ehsmc_has_fewer_errors_and_rules_than_olm(data, file, tmp_path):
    """The claim is about the means over the whole study; it does not hold on every set."""
    text = (Path(__file__).parents[2] / "studies/monotone.toml").read_text(encoding="utf-8")
    text = re.sub(r"(?m)^(OSDL|kNN|MID|Scorecard) = .*", "", text).replace(
        "folds = 10", "folds = 2"
    )
    study = experiment(file(text, "s.toml"), output=tmp_path, paths={"data": data / "ordinal"})
    assert study.failures.empty
    for measure in ("mae", "rules"):
        means = study.table(measure).mean()
        assert means["EHSMC"] < means["OLM"]


def test_the_monotone_card_on_the_classic_sets(data):
    sets = [load(data, name) for name in ("ERA", "ESL", "LEV", "SWD")]
    card = pd.concat([cross_validate(Scorecard(), X, y) for X, y in sets]).mean()
    assert card["mae"] <= 0.62
    assert card["nmi"] == 0


def test_scikit_learns_scorers_read_the_probabilities_rightly():
    X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    model = OSDL(class_order=["low", "high"]).fit(X, y)
    assert (model.classes_.tolist(), model.predict(X).tolist()) == (["high", "low"], y)
    assert get_scorer("roc_auc")(model, X, y) == 1
