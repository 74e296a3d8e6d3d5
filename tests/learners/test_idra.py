import pickle
import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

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
        assert model.n_rules == len(reference.deciding)


@given(st.integers(0, 9999), st.integers(10, 40), st.integers(1, 30), st.sampled_from([1, 0.5]))
@pytest.mark.reference
def test_idra_agrees_with_the_reference(seed, warmup, check_every, fading):
    settings = {"features": list("abck"), "warmup": warmup, "check_every": check_every}
    model, reference = IDRA(**settings, fading=fading), Reference(**settings, fading=fading)
    assert_agrees(model, reference, categorical_rows(seed))


@given(st.integers(0, 9999), st.integers(10, 120), st.sampled_from(["support", "regions", "none"]))
@pytest.mark.reference
def test_crea_agrees_with_the_reference(seed, warmup, significance):
    settings = {"features": list("abck"), "warmup": warmup, "significance": significance}
    assert_agrees(CREA(**settings), Reference(**settings), categorical_rows(seed))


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
            "fading": IDRA(binning="uniform", fading=0.7),
            "crea": CREA(binning="uniform"),
        }
        return compare(learners, SEA(seed=seed, **scenario), warmup=600)

    runs = [run(seed) for seed in range(1, 6)]
    mean = {
        name: fmean(r[name].windows["cumulative_accuracy"].mean() for r in runs) for name in runs[0]
    }
    assert mean["idra"] >= idra - slack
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
    assert_agrees(IDRA(**settings), Reference(**settings, fading=1), rows)


@pytest.mark.parametrize("restart_after", [None, 1])
def test_blocks_that_skip_unused_columns_equal_rows(restart_after):
    rows = messy_rows(900)[::-1]  # So that the columns are not met in order of name.
    options = {"warmup": 50, "check_every": 30, "max_features": 3, "bins": 40}
    by_block, by_row = (IDRA(**options, restart_after=restart_after) for _ in range(2))
    for start in range(0, len(rows), 100):
        by_block.learn_many(*as_frame(rows[start : start + 100]))
    assert by_block.rules() == trained(by_row, rows).rules()
