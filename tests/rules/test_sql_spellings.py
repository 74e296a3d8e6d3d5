"""A card reads the text of a number as its recipe spells it, in Python and in each engine."""

import json

import pandas as pd
import pytest

from streamrules import InputError, Recipe
from streamrules.rules import Operator
from tests.databases import DIALECTS, typed
from tests.rules.test_sql_column_types import TEXTS, assert_alike, first_hit

CLEAR = {"139,12": 139.12, "1,440.50": 1440.5, "-1.440,50 kr": -1440.5, "1'440.25": 1440.25}
CLEAR |= {"1\u00a0440,125": 1440.125, "1.440.000": 1440000, "2,440,000": 2440000, "0,125": 0.125}
CLEAR |= {"0.375": 0.375, "2.5": 2.5, "7": 7}
RECIPES = [
    ({"spellings": [("c", "1,234.5")]}, {"1,440": 1440, "-1.125": -1.125, "8,5%": 8.5}),
    ({"spellings": [("c", "1234,5")]}, {"1,440": 1.44, "-1.125": -1.125}),
    ({"spellings": [("c", "1.234,5")]}, {"1,440": 1.44, "-1.125": -1125}),
    ({"fractions": ["c"]}, {"8.09%": 0.0809, "7,5 %": 0.075, "1.125": 1.125}),
]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_spelling_gives_its_numbers(request, dialect):
    for options, doubtful in RECIPES:
        numbers = CLEAR | doubtful
        cuts = sorted(numbers.values())
        rules = first_hit([(Operator.AT_MOST, cut) for cut in cuts], marks=["kr"], **options)
        assert {text: rules.recipe.apply({"c": text})["c"] for text in numbers} == numbers
        places = [cuts.index(number) for number in numbers.values()]
        assert rules.predict_many(pd.DataFrame({"c": list(numbers)})).tolist() == places
        cells = ["'" + text.replace("'", "''") + "'" for text in numbers if "'" not in text]
        with typed(request, dialect, TEXTS[dialect][0], [*cells, "'NA'", "NULL"]) as run:
            assert_alike(run, rules, dialect)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_column_of_numbers_has_no_spelling(request, dialect):
    rules = first_hit([(Operator.AT_MOST, 2)], spellings=[("c", "1.234,5")])
    with typed(request, dialect, "DECIMAL(7,3)", ["1.125", "1125"]) as run:
        assert assert_alike(run, rules, dialect) == {0, 1}


def test_text_that_could_be_two_numbers_is_refused(request):
    rules = first_hit([(Operator.AT_MOST, 2)], spellings=[("c", "1 234")])
    with pytest.raises(InputError, match="1,440"):
        rules.predict_one({"c": "1,440"})
    with (
        typed(request, "sqlite", "TEXT", ["'1,440'"]) as run,
        pytest.raises(Exception, match="1,440"),
    ):
        run(rules.to_sql("log", "sqlite"))


def test_a_spelling_is_saved_with_a_card():
    rules = first_hit([(Operator.AT_MOST, 2)], spellings=[("c", "1.234,5")])
    saved = json.loads(rules.to_json())
    assert (saved["version"], Recipe(**saved["recipe"])) == (3, rules.recipe)


def test_a_missing_code_is_known_in_any_spelling():
    assert Recipe(missing=["-999"]).apply({"c": "-999,00"}) == {"c": None}
