"""The SQL gives the model's own prediction for each ordinary type of column, in each engine."""

import pandas as pd
import pytest

from evaluators import prequential
from generators import SEA
from streamrules import VFDR, Recipe
from streamrules.rules import Condition, Distribution, Operator, Rule, RuleSet
from tests.databases import DIALECTS, select, typed

CODES = ["20", "100", "1000000", "0", "NULL"]
FRACTIONS = ["20", "1.5", "0.25", "100", "NULL"]
FLOATS = [*FRACTIONS, "1e15", "1000000000000002", "1e16", "0.00001"]
WORDS = ["'ab'", "'AB'", "'ab '", "'abcd'", "''", "NULL"]
SPELLED = ["'20'", "' 1.5'", "'1e3'", "''", "'NA'", "'TRUE'", "NULL"]
FLAGS = ["TRUE", "FALSE", "NULL"]
SHARED = {"INTEGER": CODES, "BIGINT": CODES, "DECIMAL(6,2)": FRACTIONS, "BOOLEAN": FLAGS}
SHARED |= {"REAL": FRACTIONS, "SMALLINT": CODES[:2]}
NUMBERS = {
    "sqlite": {"DOUBLE": FLOATS},
    "duckdb": {"DOUBLE": FLOATS, "HUGEINT": CODES, "DECIMAL(2,2)": ["0.5", "0.25"]},
    "postgresql": {"float8": FLOATS, "numeric": ["20.0", "1.50", "100"]},
    "spark": {"DOUBLE": FLOATS},
}
TEXTS = {
    "sqlite": ["TEXT", "TEXT COLLATE NOCASE", "TEXT COLLATE RTRIM"],
    "duckdb": ["VARCHAR", "VARCHAR COLLATE NOCASE", "ENUM('ab', 'AB', 'ab ', 'abcd', '')"],
    "postgresql": ["text", "varchar(4)", "char(4)"],
    "spark": ["STRING", "STRING COLLATE UTF8_LCASE"],
}


def first_hit(tests, **recipe):
    def rule(conditions, n):
        return Rule(conditions, Distribution.of([i == n for i in range(len(tests) + 1)]))

    rules = tuple(rule((Condition("c", *test),), n) for n, test in enumerate(tests))
    classes = tuple(range(len(tests) + 1))
    return RuleSet(rules, rule((), len(tests)), classes=classes, recipe=Recipe(**recipe))


def assert_alike(run, rules, dialect):
    selected = run(rules.to_sql("log", dialect))
    expected = [rules.predict_one({"c": cell}) for cell, _ in selected]
    assert [answer for _, answer in selected] == expected, selected
    return set(expected)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_numbers_as_quantities_and_as_codes(request, dialect):
    cuts = first_hit([(Operator.AT_MOST, cut) for cut in (0.25, 0.5, 1.5, 20, 1e15)])
    for kind, cells in (SHARED | NUMBERS[dialect]).items():
        with typed(request, dialect, kind, cells) as run:
            values = [cell for (cell,) in run("SELECT c FROM log") if cell is not None]
            codes = [str(float(value)).removesuffix(".0") for value in values]
            assert len(assert_alike(run, cuts, dialect)) > 1, kind
            by_code = first_hit([(Operator.EQUALS, code) for code in codes])
            assert len(assert_alike(run, by_code, dialect)) == len(cells), kind
            tests = [(Operator.MISSING, None), (Operator.EQUALS, "a")]
            assert_alike(run, first_hit(tests, missing=("20",)), dialect)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_text_of_any_collation_or_padding(request, dialect):
    for kind in TEXTS[dialect]:
        with typed(request, dialect, kind, WORDS) as run:
            values = [cell for (cell,) in run("SELECT c FROM log") if cell and cell.strip()]
            tests = [(Operator.EQUALS, value) for value in values]
            assert len(assert_alike(run, first_hit(tests), dialect)) > 3, kind


@pytest.mark.parametrize("dialect", DIALECTS)
def test_numbers_that_are_stored_as_text(request, dialect):
    tests, kind = [(Operator.AT_MOST, cut) for cut in (0, 1, 8.09, 20)], TEXTS[dialect][0]
    with typed(request, dialect, kind, SPELLED) as run:
        assert assert_alike(run, first_hit(tests), dialect) == {1, 2, 3, 4}
    with typed(request, dialect, kind, ["'8.09%'", "'-$3'", "'12 kr'", "'170 kr'"]) as run:
        assert assert_alike(run, first_hit(tests, marks=("%", "$", "kr")), dialect) == {0, 2, 3, 4}
    with typed(request, dialect, kind, ["'ten'"]) as run, pytest.raises(Exception, match="ten"):
        run(first_hit(tests).to_sql("log", dialect))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_excels_days_and_the_names_of_outputs(request, dialect):
    rule = Rule((Condition("prediction_hour", Operator.AT_MOST, 8.5),), Distribution.of([1, 0]))
    recipe = Recipe(calendar=("prediction",), time_format="excel")
    rules = RuleSet((rule,), Rule((), Distribution.of([0, 1])), classes=("a", "b"), recipe=recipe)
    frame = pd.DataFrame({"prediction": [45660.374, 45660.375], "probability_a": 1})
    selected = select(request, dialect, frame, rules.to_sql("log", dialect, True, columns=frame))
    assert list(selected)[2:] == ["prediction_", "probability_a_", "probability_b"]
    assert selected["prediction_"].tolist() == rules.predict_many(frame).tolist() == ["a", "b"]


def test_postgresql_does_not_cache_the_steps(request):
    prequential(model := VFDR(), rows := SEA(seed=1).take(4000))
    query = model.rules().to_sql("log", "postgresql", scores=True)
    plan = select(request, "postgresql", rows.to_frame()[["x1", "x2", "x3"]], f"EXPLAIN {query}")
    assert "Nested Loop" in "".join(plan.iloc[:, 0])
    assert "Memoize" not in "".join(plan.iloc[:, 0])
