"""IDRA's rule table, and a function as its `select`."""

import pickle

import numpy as np
import pandas as pd
import pytest

import streamrules
from evaluators import prequential
from generators import SEA
from streamrules import IDRA
from streamrules.errors import InputError

STREAM = SEA(concept_length=500, noise=0.1, seed=1)
ROWS = list(STREAM)


def idra(**settings):
    return IDRA(warmup=100, check_every=200, bins=4, **settings)


def confident(table):
    weights = table.counts.sum(axis=1)
    purity = table.counts.max(axis=1) / weights.clip(min=1)
    enough = weights >= 5
    return enough & (purity >= purity[enough].mean() - 1e-9)


def scribbling(table):
    mask = confident(table)
    for array in (table.ids, table.born, table.counts, table.decides, table.covered):
        array[:] = 7
    return mask


@pytest.mark.parametrize("select", [confident, scribbling, f"{__name__}:confident"])
def test_a_function_that_restates_confidence_gives_its_answers(select):
    by_word, by_function = idra(select="confidence"), idra(select=select)
    assert prequential(by_function, STREAM).log_loss == prequential(by_word, STREAM).log_loss
    pd.testing.assert_frame_equal(
        by_function.rule_table().to_frame(), by_word.rule_table().to_frame()
    )


def test_the_table_counts_what_each_rule_covered_and_had_right():
    model, tallies = idra(), {}
    for number, (x, y) in enumerate(ROWS[:380]):
        before = model.rule_table()
        model.learn_one(x, y)
        table = model.rule_table()
        verdicts = dict(
            zip(before.ids, before.counts.argmax(axis=1) if len(before) else (), strict=True)
        )
        for position, rule in enumerate(table.ids if number >= 300 else ()):
            assert rule in verdicts or table.born[position] == number + 1
            if all(test.holds(x) for test in table.conditions_at(position)):
                is_right = rule in verdicts and table.classes[verdicts[rule]] == y
                tallies[rule] = np.add(tallies.get(rule, 0), [1, is_right])
    expected = [tallies.get(rule, np.zeros(2)) for rule in table.ids]
    np.testing.assert_array_equal(np.column_stack([table.covered, table.right]), expected)
    assert len(model.rules()) == table.decides.sum() < len(table)


def test_ids_last_through_evictions_and_files(tmp_path):
    model, known = idra(max_rules=40), {}
    for start in range(0, len(ROWS), 100):
        prequential(model, ROWS[start : start + 100])
        model.save(tmp_path / "model")
        model = streamrules.load(tmp_path / "model")
        table = pickle.loads(pickle.dumps(model.rule_table())).to_frame()
        assert table.index.is_unique
        for line in table.itertuples():
            assert known.setdefault(line.Index, (line.text, line.born)) == (line.text, line.born)
    assert len(known) > 80


@pytest.mark.parametrize(
    ("select", "error"),
    [
        (lambda table: None, InputError),
        (lambda table: True, InputError),
        (lambda table: table.ids, InputError),
        (lambda table: table.decides[1:], InputError),
        (lambda table: table.remove(table.ids), InputError),
        (lambda table: 1 / 0, ZeroDivisionError),
    ],
)
def test_a_faulty_function_leaves_the_model_whole(select, error):
    model, sound = idra(select=select), idra()
    for n_rows in (100, 300):  # The end of the warm-up, and the first check.
        with pytest.raises(error):
            prequential(model, ROWS[n_rows - 200 if n_rows > 100 else 0 :])
        assert model.predict_one(ROWS[0][0]) is not None
    model.select = "support"
    prequential(model, ROWS[300:])
    prequential(sound, ROWS)
    assert model.rules() == sound.rules()


def test_a_function_is_pickled_but_never_in_a_model_file(tmp_path):
    model = idra(select=confident)
    prequential(model, STREAM)
    assert pickle.loads(pickle.dumps(model)).rules() == model.rules()
    assert model.clone().select is confident
    with pytest.raises(InputError, match="Pickle the model"):
        model.save(tmp_path / "model")
    saved = model._to_saved()
    saved["arguments"]["select"] = f"{__name__}:confident"
    with pytest.raises(InputError, match="select must be one of"):
        IDRA._from_saved(saved)
