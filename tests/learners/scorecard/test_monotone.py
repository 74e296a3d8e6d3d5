import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generators import Monotone
from streamrules import DataWarning, InputError, Scorecard
from streamrules.learners.scorecard.constants import RULE
from tests.learners.scorecard.test_stages import assert_same, plain_filters, plain_values
from tests.references import scorecard as reference
from tests.samples import answers_by_row, as_frame, trained

DIRECTIONS = {"up": 1, "down": -1}


def contrary_rows(seed, n_classes, n):
    """The labels agree with the directions at first, then defy them."""
    random, rows = np.random.default_rng(seed), []
    for t in range(n):
        up, down, free = random.integers(8, size=3) * [1 + t / 100, 1, 1]
        score = (up - down) * (1 if t < n // 2 else -1) + free + random.normal(0, seed % 4)
        x = {"up": up, "down": down, "free": free, "kind": str(t % 3)}
        x = {name: value for name, value in x.items() if t == 0 or random.random() > 0.05}
        rows.append((x, 10 * int(np.clip(score / 10 * n_classes, 0, n_classes - 1))))
    return rows


@settings(max_examples=12)
@given(st.integers(0, 999), st.integers(2, 6), st.booleans())
def test_it_is_monotone_after_every_row(seed, n_classes, declared):
    order = list(range(0, 10 * n_classes, 10)) if declared else None
    model, by_block = (
        Scorecard(monotonic_cst=DIRECTIONS, class_order=order, max_rules=6) for _ in "ab"
    )
    rows, most_rules = contrary_rows(seed, n_classes, 400), 0
    for t, (x, y) in enumerate(rows):
        model.learn_one(x, y)
        rules, worse = model.rules(), rows[7 * t % 400][0]
        better = {
            name: v + DIRECTIONS[name] * (t % 5) if name in DIRECTIONS else v
            for name, v in worse.items()
        }
        assert reference.is_monotone(rules, DIRECTIONS)
        assert model.predict_one(better) >= model.predict_one(worse) == rules.predict_one(worse)
        assert rules.predict_proba_one(worse) == pytest.approx(
            model.predict_proba_one(worse), abs=1e-12
        )
        most_rules = max(most_rules, len(rules))
    by_block.learn_many(*as_frame(rows))
    assert by_block.rules() == model.rules()
    assert 0 < most_rules <= 6


@settings(max_examples=5)
@given(st.integers(0, 999))
@pytest.mark.reference
def test_the_ordered_filter_agrees_with_the_reference(seed):
    rows = contrary_rows(seed, 3, 240)
    model = trained(Scorecard(monotonic_cst=DIRECTIONS, class_order=[0, 10, 20]), rows[:110])
    card = model._state.card
    card.counters["next_search"] = 10**6
    filters, info = plain_filters(card), card.terms.info[: card.counters["used"][0]]
    for x, y in rows[110:]:
        phi = plain_values(model, x)
        model.learn_one(x, y)
        for each in filters:
            each.drift(info["kind"] == RULE)
            each.learn_grade(phi, y // 10, 1.0, 2)
            each.restore_order(info["sign"], 2)
        reference.follow_leader(filters)
        assert_same(card, filters)


def test_directions_by_name_by_position_and_for_all():
    rows = [(dict(reversed(x.items())), y) for x, y in Monotone(n_features=2, seed=1).take(300)]
    named, listed, partly, overall = (
        answers_by_row(Scorecard(monotonic_cst=cst), rows)
        for cst in ({"x2": -1, "x1": 1}, [-1, 1], {"x1": 1, "x2": 1}, 1)
    )
    assert named == listed != partly == overall


def test_from_the_command_line(cli, file):
    file("pay,grade\n" + "1,low\n5,mid\n9,high\n" * 100)
    out = cli(
        "run", "data.csv", "--learner", "scorecard:class_order=[low,mid,high],monotonic_cst={pay=1}"
    )
    assert "The class is low, mid above" in out
    assert " mae " in out


@pytest.mark.parametrize(
    ("options", "x", "y", "message"),
    [
        ({"monotonic_cst": {"a": 1}}, {"a": 1}, "good", "give class_order"),
        ({"monotonic_cst": {"a": 1}}, {"a": "text"}, 1, "no order"),
        ({"monotonic_cst": [1, 1]}, {"a": 1}, 1, "2 entries for 1 features"),
        ({"class_order": ["bad", "good"]}, {"a": 1}, "fine", "not in class_order"),
    ],
)
def test_refusals(options, x, y, message):
    model = Scorecard(**options)
    with pytest.raises(InputError, match=message):
        model.learn_one(x, y)
    with pytest.raises(InputError, match=message):
        model.learn_many(pd.DataFrame([x]), pd.Series([y]))
    assert model.predict_one(x) is None


def test_a_misspelt_feature_is_warned_of():
    with pytest.warns(DataWarning, match="'pya'"):
        trained(Scorecard(monotonic_cst={"pya": 1}), [({"pay": t}, t % 2) for t in range(40)])
