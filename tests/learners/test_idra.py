import pickle
import random
from statistics import fmean

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river.datasets import synth

from evaluators import compare, prequential
from generators import SEA
from streamrules import CREA, IDRA, DataWarning, InputError
from tests.references.idra import Reference
from tests.samples import as_frame, messy_rows, trained


def categorical_rows(seed):
    draw = random.Random(seed)
    rows = []
    for t in range(150):
        x = {"a": draw.choice("pqr"), "b": draw.choice(["s", "t", "t", None]), "k": "same"}
        x["c"] = draw.choice("uvw" if t > 50 else "uv")
        noisy = draw.random() < 0.1
        rows.append((x, draw.choice("XYZ") if noisy else "XY"[(x["a"] == "p") != (t > 90)]))
    return rows


def assert_agrees(model, reference, rows):
    for x, y in rows:
        assert model.predict_proba_one(x) == pytest.approx(reference.predict(x))
        model.learn_one(x, y)
        reference.learn(x, y)
        assert model.n_rules == reference.n_rules


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fallback": "majority"},
        {"fading": 0.5},
        {"window": 7},
        {"window": 45},
        {"window": 70, "check_every": 4},
        {"select": "confidence"},
        {"select": "entropy", "fading": 0.5},
        {"select": "all", "window": 30},
    ],
    ids=str,
)
@pytest.mark.parametrize(("warmup", "check_every"), [(10, 9), (40, 30)])
@pytest.mark.reference
def test_idra_agrees_with_the_reference(options, warmup, check_every):
    settings = {"features": list("abck"), "warmup": warmup, "check_every": check_every, **options}
    assert_agrees(IDRA(**settings), Reference(**settings), categorical_rows(warmup))


@given(st.integers(0, 9999), st.integers(10, 120), st.sampled_from(["support", "regions", "none"]))
@pytest.mark.reference
def test_crea_agrees_with_the_reference(seed, warmup, significance):
    settings = {"features": list("abck"), "warmup": warmup}
    model = CREA(**settings, significance=significance)
    assert_agrees(model, Reference(**settings, select=significance), categorical_rows(seed))


@pytest.mark.parametrize(
    ("scenario", "idra", "crea", "slack"),
    [
        ({}, 0.930, 0.899, 0.005),
        ({"noise": 0.1}, 0.896, 0.879, 0.005),
        ({"noise": 0.2}, 0.848, 0.840, 0.005),
        ({"mislabel": 0.05}, 0.814, 0.836, 0.005),
        ({"mislabel": 0.1}, 0.744, 0.756, 0.005),
        ({"noise": 0.1, "thresholds": (9, 15, 8, 14)}, 0.841, 0.794, 0.04),
    ],
)
@pytest.mark.slow
def test_the_published_accuracies(scenario, idra, crea, slack):
    def run(seed):
        learners = {
            "idra": IDRA(binning="uniform"),
            "majority": IDRA(binning="uniform", fallback="majority"),
            "fading": IDRA(binning="uniform", fading=0.7),
            "crea": CREA(binning="uniform"),
        }
        return compare(learners, SEA(seed=seed, **scenario), warmup=600)

    runs = [run(seed) for seed in range(1, 6)]
    mean = {
        name: fmean(r[name].windows["cumulative_accuracy"].mean() for r in runs) for name in runs[0]
    }
    assert min(mean["idra"], mean["majority"]) >= idra - slack
    assert mean["fading"] > idra
    assert mean["crea"] == pytest.approx(crea, abs=0.04)


def test_identifiers_and_constants_are_left_out_with_a_warning():
    rows = [({"id": f"c{t}", "row": t, "one": 1, "good": t % 7}, t % 7 > 2) for t in range(100)]
    with pytest.warns(DataWarning) as caught:
        rules = trained(IDRA(warmup=100), rows).rules()
    assert {condition.feature for rule in rules for condition in rule.conditions} == {"good"}
    assert "'one' constant" in str(caught[0].message)
    assert "'id', 'row' as an identifier" in str(caught[1].message)


def test_the_best_features_are_kept_and_names_break_ties():
    rows = [({"z": t % 2, "twin": t % 2, "noise": t % 3}, t % 2) for t in range(60)]
    rules = trained(CREA(warmup=60, max_features=1), rows).rules()
    assert sorted(map(str, rules)) == ["IF twin <= 0", "IF twin > 0"]


@pytest.mark.parametrize(("max_rules", "warmup"), [(1, 1), (1, 30), (2, 30), (25, 100)])
def test_the_bound_on_rules_holds(max_rules, warmup):
    model = IDRA(warmup=warmup, check_every=1, max_rules=max_rules, bins=2)
    for x, y in messy_rows(200):
        model.learn_one(x, y)
        assert model.n_rules <= model._state.size <= max_rules


def test_the_least_supported_rules_go_first():
    rows = [({"a": "common" if t % 2 else f"rare{t}"}, t % 2) for t in range(400)]
    model = trained(IDRA(warmup=4, check_every=10, max_rules=8), rows)
    assert (str(model.rules()[0]), model.rules()[0].support) == ("IF a = common", 0.5)


@pytest.mark.slow
def test_memory_is_bounded():
    sizes = []
    for rows in (20_000, 200_000):
        model = IDRA(bins=100, max_rules=500)
        prequential(model, SEA(concept_length=rows // 4, seed=0))
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] <= sizes[0] * 1.05


def test_a_misleading_warmup_can_be_started_afresh():
    draw = random.Random(0)
    rows = [({"early": draw.random(), "late": draw.random() * (t > 99)}, 0) for t in range(4000)]
    rows = [(x, x["late"] > 0.4) for x, _ in rows]
    stuck, restarted = (
        prequential(IDRA(warmup=100, check_every=200, restart_after=n), rows) for n in (None, 2)
    )
    assert stuck.windows["accuracy"].iloc[-1] < 0.7 < 0.9 < restarted.windows["accuracy"].iloc[-1]


@pytest.mark.parametrize(
    "setting",
    [
        {"warmup": 0},
        {"bins": 1},
        {"fading": 0},
        {"fading": 70},
        {"binning": "x"},
        {"max_rules": 2.5},
        {"select": "regions"},
        {"fallback": None},
        {"window": 0},
        {"window": 500, "fading": 0.7},
    ],
)
def test_bad_arguments_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        IDRA(**setting)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.reference
def test_keys_of_several_words_agree_with_the_reference(seed):
    draw, names = random.Random(seed), list("abcdefgh")
    rows = [{name: "pq"[draw.random() < 0.2] for name in names} for _ in range(200)]
    rows = [(x, "XY"[(x["a"] == x["h"]) != (draw.random() < 0.1)]) for x in rows]
    settings = {"features": names, "warmup": 60, "check_every": 20}
    assert_agrees(IDRA(**settings), Reference(**settings), rows)


@pytest.mark.parametrize(
    "more", [{}, {"restart_after": 1}, {"window": 70, "max_rules": 90, "select": "entropy"}]
)
def test_blocks_that_skip_unused_columns_equal_rows(more):
    rows = messy_rows(900)[::-1]  # So that the columns are not met in order of name.
    options = {"warmup": 50, "check_every": 30, "max_features": 3, "bins": 40}
    by_block, by_row = (IDRA(**options, **more) for _ in range(2))
    for start in range(0, len(rows), 100):
        by_block.learn_many(*as_frame(rows[start : start + 100]))
    assert by_block.rules() == trained(by_row, rows).rules()


def test_general_rules_answer_a_wide_stream():
    rows = list(synth.Hyperplane(seed=2).take(5000))
    learners = {fallback: IDRA(fallback=fallback) for fallback in ("general", "majority")}
    results = compare(learners, rows, warmup=1600)
    assert results["general"].accuracy > results["majority"].accuracy + 0.05


@pytest.mark.parametrize("options", [{}, {"fading": 0.8, "max_rules": 40}, {"window": 60}])
def test_the_list_of_rules_answers_as_the_learner_between_checks(options):
    model = trained(IDRA(warmup=40, check_every=45, bins=3, **options), messy_rows(420))
    rules, (X, _) = model.rules(), as_frame(messy_rows(200, seed=5))
    assert len(rules) == model.n_rules
    pd.testing.assert_frame_equal(rules.predict_proba_many(X), model.predict_proba_many(X))


def test_a_value_that_comes_late_gets_a_general_rule_and_one_that_changes_nothing_does_not():
    def rows(kinds, start):
        return [({"kind": k, "shop": f"s{start + t}"}, k != "a") for t, k in enumerate(kinds)]

    model = IDRA(warmup=20, check_every=10, features=["kind", "shop"], select="confidence")
    trained(
        model, [({"kind": "ab"[t % 4 == 0], "shop": f"s{t % 3}"}, t % 4 == 0) for t in range(20)]
    )
    trained(model, rows("ac" * 5, 100))
    assert model.debug_one({"kind": "c", "shop": "new"}).startswith("IF kind = c THEN True 100%")
    assert [str(rule) for rule in model.rules()].count("IF kind = a") == 1  # The decision rule.


def test_pooled_categories_count_for_the_general_rules_that_can_name_them():
    rows = [({"a": "pq"[t % 3 == 0], "b": f"v{t}"}, t % 3 == 0 and t > 1500) for t in range(4500)]
    rows[:6] = [({"a": "pq"[t % 2], "b": "v"}, t == 1) for t in range(6)]
    with pytest.warns(DataWarning, match="categories"):
        model = trained(IDRA(warmup=6, check_every=100, entropy_tolerance=0), rows)
    assert model.predict_one(rows[-3][0]) == model.rules().predict_one(rows[-3][0]) is True


@pytest.mark.parametrize("window", [50, 2500, 40_000])
def test_a_window_forgets_all_that_is_twice_as_old(window):
    model = IDRA(window=window)
    X = pd.DataFrame({"a": [0, 1] * (window + 300), "b": [0, 0, 1, 1] * (window // 2 + 150)})
    model.learn_many(X, X["a"] == 0, 0.1)
    model.learn_many(X, X["a"] == 1, 0.1)
    assert model.predict_proba_one({"a": 1, "b": 0}) == {True: 1, False: 0}


def test_a_long_window_takes_no_more_memory_than_sixteen_checks():
    models = (IDRA(warmup=50, check_every=10, window=rows) for rows in (160, 10**12))
    short, long = (len(pickle.dumps(trained(model, messy_rows(100)))) for model in models)
    assert long < short * 1.01


def test_a_window_fixes_the_checks_once_it_has_learned():
    model = trained(IDRA(warmup=20, window=100), messy_rows(50))
    for name, value in {"window": 200, "check_every": 10, "fading": 0.5}.items():
        with pytest.raises(InputError, match=name):
            setattr(model, name, value)
