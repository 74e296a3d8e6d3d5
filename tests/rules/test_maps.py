"""The map of a rule set's answers, and what a notebook shows of rules."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.collections import LineCollection, QuadMesh

from evaluators.reporting.plots import blank_axes
from streamrules import drawing
from streamrules.errors import InputError
from streamrules.rules import (
    Condition,
    Distribution,
    EnsembleRules,
    Operator,
    Points,
    Rule,
    RuleSet,
)
from streamrules.rules.combinations import Total, Vote

YES, NO = Distribution((0.1, 0.9)), Distribution((0.8, 0.2))
OLD, RICH = Condition("age", Operator.ABOVE, 60.0), Condition("pay", Operator.ABOVE, 3.0)
JOB = "<i>$job_$"
COOK = Condition(JOB, Operator.EQUALS, "$cook^$")
RULES = RuleSet(
    (Rule((OLD, RICH, COOK), YES, 0.1), Rule((OLD, RICH), NO, 0.2)), Rule((), NO), ("no", "yes")
)
LIMITS = {"age": (0, 100), "pay": (0, 10)}


def painted(ax, x, y):
    (mesh,) = [each for each in ax.collections if isinstance(each, QuadMesh)]
    corners = mesh.get_coordinates()
    return mesh.get_array()[(corners[:, 0, 1] < y).sum() - 1, (corners[0, :, 0] < x).sum() - 1]


def says_yes(ax, x, y):
    red, _, blue = painted(ax, x, y)
    return red > blue


def test_a_map_changes_exactly_at_the_thresholds_and_says_where_the_rest_is_held():
    ax = RULES.plot(limits=LIMITS, ax=blank_axes())
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xlim()) == ("age", "pay", (0, 100))
    assert says_yes(ax, 60.01, 3.01)
    assert not says_yes(ax, 59.99, 3.01)
    assert not says_yes(ax, 60.01, 2.99)
    for lines in (each for each in ax.collections if isinstance(each, LineCollection)):
        points = np.concatenate(lines.get_segments())
        assert ((points[:, 0] == 60) | (points[:, 1] == 3)).all()
    picture = drawing.svg(ax.figure)
    assert "&lt;i&gt;$job_$\xa0=\xa0$cook^$" in picture
    assert "no rule" in picture
    assert "Axis limits" not in picture
    assert not says_yes(RULES.plot(at={JOB: "clerk"}, limits=LIMITS, ax=blank_axes()), 70, 5)


def test_a_map_follows_the_way_of_combining():
    doubt = Rule((OLD,), Distribution((1.0, 0.0)))
    voting = replace(RULES, rules=(*RULES, doubt), combination=Vote())
    assert not says_yes(voting.plot(limits=LIMITS, ax=blank_axes()), 70, 5)


def test_a_map_of_categories_and_ranges():
    middle = Condition("size", Operator.EQUALS, "(2, 10]")
    rules = replace(RULES, rules=(Rule((middle, COOK), YES),))
    ax = rules.plot("size", JOB, limits={JOB: ["clerk", "$cook^$"]}, ax=blank_axes())
    assert [says_yes(ax, size, 1.5) for size in (1.9, 2.1, 9.9, 10.1)] == [False, True, True, False]
    assert not says_yes(ax, 5, 0.5)
    assert "Axis limits are from the rules" in drawing.svg(ax.figure)


def test_a_map_of_a_number_that_has_one_feature():
    card = RuleSet((Rule((OLD,), Points((5.0,))),), Rule((), Points((2.0,))), (), Total())
    ax = card.plot("age", ax=blank_axes())
    assert [painted(ax, age, 0.5) for age in (59, 61)] == [2, 7]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "agee"}, "did you mean 'age'"),
        ({"at": {"pai": 1}}, "did you mean 'pay'"),
        ({"x": "age", "y": "age"}, "two different features"),
        ({"limits": {"age": (9, 1)}}, "two rising numbers"),
        ({"limits": (0, 9)}, "dicts by feature"),
        ({"x": JOB, "limits": {JOB: "cook"}}, "list of categories"),
    ],
)
def test_a_map_refuses(options, message):
    with pytest.raises(InputError, match=message):
        RULES.plot(**options)


def test_a_notebook_shows_the_widest_rules_as_text():
    narrow = [Rule((Condition("age", Operator.ABOVE, float(n)),), NO, 0.001) for n in range(2000)]
    rules = replace(RULES, rules=(*narrow, *RULES))
    for shown in (rules, EnsembleRules((None, rules))):
        page = shown._repr_html_()
        assert "&lt;i&gt;$job_$" in page
        assert "widest of 2,002 rules" in page
        assert page.count("<tr") < 40
    assert "nothing has been learned" in RuleSet()._repr_html_()
