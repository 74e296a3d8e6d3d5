"""A rule learner written on `RuleTableLearner` is right, and survives its author's mistakes."""

import copy
import itertools
import pickle
import sqlite3

import numpy as np
import pandas as pd
import pytest
from river import ensemble

from evaluators import prequential
from generators import SEA
from streamrules import Discretizer, InputError, RuleSet, RuleTableLearner, load_rules, rules_of
from streamrules.learners.table import revision
from streamrules.rules import Condition
from streamrules.rules import Operator as Op
from tests.references.table import Table
from tests.samples import answers_by_row, as_frame, messy_rows, trained

CONDITIONS = [
    Condition("size", Op.AT_MOST, 4.9),
    Condition("size", Op.ABOVE, 0.1),
    Condition("size", Op.AT_LEAST, 7.5),
    Condition("size", Op.EQUALS, 0.1),
    Condition("count", Op.ONE_OF, (0, 3)),
    Condition("colour", Op.EQUALS, "teal"),  # It comes late, as "blue" and "added" do.
    Condition("colour", Op.ONE_OF, ("red", "blue", "never")),
    Condition("colour", Op.MISSING),
    Condition("flag", Op.EQUALS, True),
    Condition("added", Op.ABOVE, 0.0),
    Condition("added", Op.MISSING),
    Condition("added", Op.PRESENT),
]
RULES = [*itertools.combinations(CONDITIONS, 2), *itertools.combinations(CONDITIONS, 1)]
BIG = Condition("size", Op.ABOVE, 5)


class Fixed(RuleTableLearner):
    def revise(self, table, X, y):
        for rule in () if len(table) else RULES:
            table.add(rule)


class Restless(RuleTableLearner):
    """Uses all of the table, and has an attribute that its next revision depends on."""

    def __init__(self, combination="first"):
        super().__init__(check_every=25, combination=combination)
        self.calls = 0

    def revise(self, table, X, y):
        self.calls += 1
        table.counts *= 0.7
        table.remove(table.ids[table.right < 0.4 * table.covered], reason="wrong")
        for rule in RULES[self.calls % 5 :: 5]:
            table.add(rule)
        table.decides = (table.ids + self.calls) % 4 > 0


class Scripted(RuleTableLearner):
    def __init__(self, step=None, check_every=10):
        super().__init__(check_every=check_every)
        self.step = step

    def revise(self, table, X, y):
        self.step(self, table, X, y)


def with_one_rule():
    return trained(Scripted(lambda model, table, X, y: table.add(BIG)), messy_rows(19))


@pytest.mark.reference
def test_matching_and_counting_agree_with_the_definition():
    model, reference = Fixed(check_every=40), Table(RULES, 40)
    for t, (x, y) in enumerate(messy_rows(300)):
        if t % 7 == 0:
            x["size"] = float(np.float32(0.1 if t % 2 else 4.9))
        model.learn_one(x, y, w := 0.5 + t % 3)
        reference.learn_one(x, y, w)
        if t >= 39:
            table = model.rule_table()
            assert table.counts.tolist() == reference.table_of_counts()
            assert table.covered.tolist() == reference.covered
            assert table.right.tolist() == reference.right
    assert [table.conditions(rule) for rule in table.ids] == RULES
    assert set(table.born) == {40}


@pytest.mark.parametrize("combination", ["first", "vote", "confident"])
def test_its_rules_answer_exactly_as_it_does(combination, tmp_path):
    model, rows = Restless(combination), messy_rows(330)
    for x, y in rows:
        rules = model.rules()
        assert rules.predict_proba_one(x) == model.predict_proba_one(x)
        assert rules.predict_one(x) == model.predict_one(x)
        assert len(rules) == model.n_rules
        model.learn_one(x, y)
    rules, X = model.rules(), as_frame(rows)[0]
    assert model.predict_one({"colour": "never"}) == rules.predict_one({"colour": "never"})
    rules.save(tmp_path / "rules.json")
    assert load_rules(tmp_path / "rules.json") == rules
    expected = model.predict_many(X).tolist()
    assert rules.merged().predict_many(X).tolist() == expected
    X.to_sql("rows", database := sqlite3.connect(":memory:"), index=False)
    assert pd.read_sql(rules.to_sql("rows"), database)["prediction"].tolist() == expected


@pytest.mark.parametrize(("size", "delay"), [(7, 0), (400, 0), (400, 30)])
def test_blocks_equal_rows(size, delay):
    rows, by_row, by_block = messy_rows(400), Restless("vote"), Restless("vote")
    expected = []
    for t in range(len(rows) + delay):
        expected += [by_row.predict_proba_one(x) for x, _ in rows[t : t + 1]]
        if t >= delay:
            by_row.learn_one(*rows[t - delay])
    X, y = as_frame(rows)
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        answers = by_block.predict_then_learn(X[part], y[part], delay=delay)
        for got, wanted in zip(answers.probabilities, expected[part], strict=True):
            assert got.tolist() == [wanted.get(label, 0.0) for label in answers.classes]
    assert by_block.rules() == by_row.rules()
    assert by_block.rule_table().to_frame().equals(by_row.rule_table().to_frame())


@pytest.mark.parametrize("check_every", [60, 1500])
def test_revise_gets_the_rows_as_they_came(check_every):
    rows, by_row, by_block = messy_rows(2 * check_every), [], []
    trained(Scripted(lambda _, table, X, y: by_row.append(X.assign(y=y)), check_every), rows)
    model = Scripted(lambda _, table, X, y: by_block.append(X.assign(y=y)), check_every)
    model.learn_many(*as_frame(rows))
    for first, second in zip(by_row, by_block, strict=True):
        pd.testing.assert_frame_equal(first, second)
    seen = [row.dropna().to_dict() for _, row in pd.concat(by_row).iterrows()]
    assert seen == [{k: v for k, v in x.items() if pd.notna(v)} | {"y": y} for x, y in rows]
    assert by_row[0]["count"].dtype == float


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_goes_on_as_the_original_does(duplicate):
    rows = messy_rows(300)
    model = trained(Restless("confident"), rows[:62])
    twin = duplicate(model)
    assert answers_by_row(twin, rows[62:]) == answers_by_row(model, rows[62:])
    assert (type(twin), twin.calls) == (Restless, 12)
    assert (twin.clone().calls, twin._get_params()) == (0, {"combination": "confident"})


def test_saving_says_the_way_out(tmp_path):
    with pytest.raises(InputError, match=r"Restless cannot be saved.*Pickle"):
        Restless().save(tmp_path / "restless.model")


def test_it_learns_a_discretisers_warm_up_again_with_its_own_attributes():
    class Ranges(RuleTableLearner):
        values = ()

        def revise(self, table, X, y):
            self.values += tuple(X["x1"])
            for value in X["x1"].unique():
                table.add([Condition("x1", Op.EQUALS, value)])

    model = Ranges(check_every=20)
    prequential(Discretizer(bins=3, warmup=50) | model, SEA(seed=1), limit=200)
    assert (len(model.values), len(set(model.values)), model.n_rules) == (200, 3, 3)
    assert model.rule_table().counts.sum() == 200


def test_it_works_in_an_ensemble():
    bag = trained(ensemble.BaggingClassifier(Restless(), n_models=2, seed=1), messy_rows(90))
    assert all(isinstance(rules, RuleSet) and len(rules) for rules in rules_of(bag).members)


@pytest.mark.parametrize("n_rows", [200, 310])
def test_replaying_its_events_gives_its_rules(n_rows):
    model = Restless()
    events = prequential(model, messy_rows(n_rows), history=True).rule_events
    assert set(events["reason"][events["event"] == "removed"]) == {"wrong"}
    deciding = {}
    for event in events.itertuples():
        deciding[event.rule] = event.text
        if event.event in ("removed", "demoted"):
            del deciding[event.rule]
    assert sorted(deciding.values()) == sorted(map(str, model.rules()))


def test_adding_and_removing():
    def step(model, table, X, y):
        colours = Condition(np.str_("colour"), "in", np.array(["red", "green"]))
        child = table.add([BIG, colours], parent=table.ids[0])
        assert child == table.add([Condition("colour", Op.ONE_OF, {"green", "red"}), BIG])
        assert model.predict_one({"size": 9}) == model.rules().predict_one({"size": 9})
        table.remove([1, 1])
        table.remove([])
        assert table.add(BIG) == 3  # An id is never used again.

    model = with_one_rule()
    model.step = step
    model.learn_one({"size": 1.0}, "small")
    table = model.rule_table()
    assert (table.ids.tolist(), table.parents.tolist()) == ([2, 3], [1, -1])
    assert table.to_frame()["text"].tolist() == ["size > 5 AND colour in (red, green)", "size > 5"]
    table.counts[:] = 0
    assert model.rule_table().counts.any()


MISTAKES = {
    "division by zero": lambda model, table: 1 / 0,
    "left nan": lambda model, table: table.counts.fill(np.nan),
    "left inf": lambda model, table: table.counts.fill(np.inf),
    "left -1": lambda model, table: table.counts.fill(-1),
    "must have the shape": lambda model, table: setattr(table, "counts", table.counts[:1]),
    "True or False": lambda model, table: setattr(table, "decides", [0.5, 2]),
    "ids cannot be changed": lambda model, table: setattr(table, "ids", table.ids[::-1]),
    "read-only": lambda model, table: table.ids.fill(0),
    "is read-only": lambda model, table: (table.counts, table.remove(1))[0].fill(0),
    "no rule has the id 7": lambda model, table: table.remove([1, 7]),
    r"ids\[mask\]": lambda model, table: table.remove(table.decides),
    "parent": lambda model, table: table.add(BIG, parent=9),
    "at least one Condition": lambda model, table: table.add([]),
    "not 'size > 5'": lambda model, table: table.add("size > 5"),
    "holds categories": lambda model, table: table.add(Condition("colour", Op.ABOVE, 1)),
    "holds numbers": lambda model, table: table.add(Condition("size", Op.EQUALS, "big")),
    "finite number": lambda model, table: table.add(Condition("size", Op.ABOVE, np.nan)),
    "use Operator.MISSING": lambda model, table: table.add(Condition("size", Op.EQUALS, np.nan)),
    "unknown feature 'Size'": lambda model, table: table.add(Condition("Size", Op.ABOVE, 1)),
    "unknown feature 0": lambda model, table: table.add(Condition(0, Op.ABOVE, 1)),
    "did you mean 'decides'": lambda model, table: setattr(table, "decide", False),
    "at most 3 rules": lambda model, table: list(map(table.add, RULES)),
    "middle of an update": lambda model, table: model.learn_one({"size": 1.0}, "small"),
}


@pytest.mark.parametrize("by_block", [False, True])
@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_leaves_the_model_whole(message, by_block, monkeypatch):
    def step(model, table, X, y):
        table.add(CONDITIONS[0])
        table.counts *= 2
        MISTAKES[message](model, table)

    monkeypatch.setattr(revision, "MAX_RULES", 3)
    model, expected, rows = with_one_rule(), with_one_rule(), messy_rows(40, seed=1)
    model.step = step
    with pytest.raises((ValueError, ZeroDivisionError, RuntimeError), match=message):
        model.learn_many(*as_frame(rows)) if by_block else model.learn_one(*rows[0])
    expected.learn_one(*rows[0])
    assert model.rules() == expected.rules()
    model.step = expected.step
    assert answers_by_row(copy.deepcopy(model), rows) == answers_by_row(expected, rows)


def test_a_table_from_an_earlier_call_refuses_changes():
    tables = []
    model = trained(Scripted(lambda model, table, X, y: tables.append(table)), messy_rows(10))
    for table in (*tables, model.rule_table()):
        with pytest.raises(InputError, match="while it runs"):
            table.add(BIG)
        with pytest.raises(InputError, match="while it runs"):
            table.remove([])
    with pytest.raises(ValueError, match="read-only"):
        tables[0].counts *= 2


def test_slips_in_the_class_itself_are_named():
    class Forgetful(RuleTableLearner):
        def __init__(self):
            pass

    assert Forgetful.__doc__
    with pytest.raises(ValueError, match=r"must call super\(\).__init__"):
        Forgetful().predict_one({"size": 1.0})
    with pytest.raises(ValueError, match="cannot yield"):

        class Lazy(RuleTableLearner):
            def revise(self, table, X, y):
                yield BIG
