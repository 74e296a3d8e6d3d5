"""A printed card is easy to read, and is the model."""

import re

import numpy as np
import pandas as pd
import pytest

from streamrules.rules import (
    Condition,
    Operator,
    Points,
    Population,
    Rule,
    RuleSet,
    Spread,
    SumOfPoints,
)


def read_off(text, x, lines_that_apply):
    """Add up a printed card for a row, as a person would."""
    body = text.split("\n\nAdd up")[0].split("\n\n")
    total = float(body[0].splitlines()[1].split()[1])
    for block in body[1:]:
        feature, *lines = block.splitlines()
        cells = [re.split(r"\s{2,}", line.strip())[:2] for line in lines]
        if feature == "in combination":
            total += sum(float(points) for words, points in cells if words in lines_that_apply)
        else:
            total += points_in(cells, x[feature])
    return total


def points_in(cells, value):
    for place, (words, points) in enumerate(cells):
        if not words.startswith("and per") and applies(words, value):
            after, rate = [*cells, ["", 0]][place + 1]
            slope = re.fullmatch(r"and per (\S+) above (\S+)", after)
            return float(points) + (
                float(rate) * (value - float(slope[2])) / float(slope[1]) if slope else 0
            )
    return 0.0


def applies(words, value):
    if words.endswith("anything else"):
        return True
    if pd.isna(value):
        return "missing" in words.split(", ")
    if isinstance(value, str):
        return words.endswith("any other value") or value in words.split(", ")
    if ends := re.fullmatch(r"(?:over (\S+?),? ?)?(?:up to (\S+))?", words):
        return float(ends[1] or "-inf") < value <= float(ends[2] or "inf")
    return words == f"{value:g}"


@pytest.mark.parametrize(("form", "slack"), [("learning", 0.06), ("frozen", 0.04), ("whole", 0)])
def test_the_printed_card_adds_up_to_the_answer(learner, card, applicants, form, slack):
    rules = {"learning": learner.rules(), "frozen": card, "whole": card.scaled()}[form]
    text = str(rules)
    for x, score in zip(applicants.to_dict("records"), rules.score_many(applicants), strict=True):
        applying = [str(rule) for rule in rules if rule.covers(x)]
        assert read_off(text, x, applying) == pytest.approx(score, abs=slack)


def test_ranges_do_not_overlap_and_have_a_neutral_one(card):
    table = card.by_feature()
    assert list(table)[:3] == ["feature", "range", "points"]
    assert table["feature"].iloc[0] == "home"
    assert "noise" not in set(table["feature"])
    for _, ranges in table.groupby("feature"):
        assert ranges["points"].iloc[ranges["share"].argmax()] == 0
        assert ranges["share"].sum() == pytest.approx(1, abs=1e-3)
        numbers = ranges.dropna(subset="low")
        assert numbers["low"].tolist()[1:] == numbers["high"].tolist()[:-1]


def test_a_frozen_card_has_round_cuts_natural_units_and_no_idle_line(card):
    assert sum(rule.features == ("home",) for rule in card) == 1
    for rule in card:
        ends = [test.value for test in rule.conditions if isinstance(test.value, float)]
        if slope := rule.slope:
            ends += [slope.low, slope.high]
            assert slope.unit == 1 or slope.feature != "age"
        else:
            assert abs(rule.outcome.points[0]) > 0.05
        assert all(end == float(f"{end:.3g}") for end in ends)
        assert rule.features != ("age",) or all(end.is_integer() for end in ends)


def test_a_plot_has_a_panel_for_each_feature(card):
    panels = {ax.get_title(loc="left"): ax for ax in card.plot().axes}
    assert list(panels) == card.by_feature()["feature"].unique().tolist()
    ages, points = panels["age"].lines[-1].get_data()
    scores = card.score_many(
        pd.DataFrame({"age": [30, 50], "job": "cook", "debt": 1, "home": None})
    )
    assert np.diff(np.interp([30, 50], ages, points)) == pytest.approx(np.diff(scores))


def test_a_known_category_with_points_is_named_though_no_rule_tests_it():
    rule = Rule((Condition("vip", Operator.EQUALS, False),), Points((-1.0,)))

    def ranges(shares):
        population = Population(10, (0.5, 0.5), (Spread("vip", (False, True), shares),))
        base = Rule((), Points((0.0,)))
        card = RuleSet((rule,), base, (0, 1), SumOfPoints((1,)), population=population)
        return card.by_feature()[["range", "points"]].to_numpy().tolist()

    assert ranges((0.3, 0.7)) == [["False", -1], ["anything else", 0]]
    assert ranges((0.7, 0.3)) == [["False", 0], ["True or anything else", 1]]
