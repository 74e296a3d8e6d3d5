"""Whatever a person is shown of a card can be ticked off against the printed one."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from streamrules import Recipe, Scorecard
from streamrules.rules import (
    Condition,
    Costs,
    Operator,
    Points,
    Population,
    Rule,
    RuleSet,
    Slope,
    Spread,
    SumOfPoints,
    Total,
)
from streamrules.rules.card.lines import CardScorer
from streamrules.rules.scoring import Columns


def card_of(*rules, spreads=()):
    population = Population(100, (), tuple(spreads))
    return RuleSet(rules, Rule((), Points((0.0,))), (), Total(10.0), population=population)


def printed_lines(card):
    body = str(card).partition("\n\nAdd up")[0].splitlines()[2:]
    return [" ".join(line.split()) for line in body if line.startswith("  ")]


@pytest.mark.parametrize("form", ["learning", "frozen", "whole"])
def test_the_lines_of_a_row_are_printed_and_add_up(learner, card, applicants, form):
    rules = {"learning": learner.rules(), "frozen": card, "whole": card.scaled()}[form]
    printed, shown_base = printed_lines(rules), float(str(rules).splitlines()[1].split()[1])
    assert len(printed) == rules.n_lines
    for x, score in zip(applicants.to_dict("records"), rules.score_many(applicants), strict=True):
        base, *lines = rules.lines_for(x)
        assert base.points + sum(line.points for line in lines) == pytest.approx(score)
        assert base.points == pytest.approx(shown_base, abs=0.06 * (form != "whole"))
        for line in (line for line in lines if not line.text.startswith("and per")):
            matching = [text for text in printed if text.startswith(line.text + " ")]
            shown = [float(text.removeprefix(line.text).split()[0]) for text in matching]
            assert min(abs(points - line.points) for points in shown) <= 0.005


@pytest.mark.parametrize("printed", [True, False])
@pytest.mark.parametrize("form", ["learning", "frozen", "whole"])
def test_a_row_and_a_block_agree_to_the_last_bit(learner, card, applicants, form, printed):
    rules = {"learning": learner.rules(), "frozen": card, "whole": card.scaled()}[form]
    scorer = CardScorer(rules, printed)
    block = scorer.score_block(Columns.from_table(applicants, rules))
    rows = [scorer.score_row(x) for x in applicants.to_dict("records")]
    assert [row[:3] for row in rows] == list(zip(*block, strict=True))
    assert block.scores == rules.score_many(applicants).tolist()


def test_a_block_rounds_half_a_hundredth_as_a_row_does():
    rule = Rule((), Points((0.005,), Slope("v", -9, 9, 0, 1)))
    card = RuleSet((rule,), Rule((), Points((0.0,))), ("{no}", "{yes}"), SumOfPoints((1,)))
    table = pd.DataFrame({"v": np.arange(-9, 9, 0.5)})
    block = CardScorer(card, printed=False).score_block(Columns.from_table(table, card))
    explained = [list(map(str, card.explain_one(x))) for x in table.to_dict("records")]
    assert block.sentences == explained


def test_explain_and_the_service_show_those_lines(card, applicants, cli, start):
    (whole := card.scaled()).save("card.json")
    applicants.to_csv("new.csv", index=False)
    reasons = pd.read_csv(io.StringIO(cli("predict", "card.json", "new.csv", "--explain")))[
        "reasons"
    ]
    rows = json.loads(applicants.to_json(orient="records"))
    client = start(whole)
    replies = client.post("/predict", json=[{"x": x} for x in rows]).json()
    assert client.post("/predict", json={"x": rows[0]}).json()["rules"] == replies[0]["rules"]
    for x, text, reply in zip(rows, reasons, replies, strict=True):
        assert text == "; ".join(reply["rules"])
        for sentence, line in zip(reply["rules"], whole.lines_for(x), strict=True):
            assert sentence.endswith(f"{line.text}: good {line.points:+}")


def test_each_class_has_its_points():
    X = pd.DataFrame({"job": ["cook", "nurse", "pilot"] * 200})
    (model := Scorecard()).learn_many(X, X.job.str.upper())
    lines = model.freeze().lines_for({"job": "cook"})
    totals = model.freeze().score_many(X).iloc[0]
    assert {y: sum(line.points[y] for line in lines) for y in totals.index} == pytest.approx(
        dict(totals)
    )


def test_the_shares_are_those_of_all_the_rows_it_was_learned_from():
    day, random = np.arange(14_000) // 2000, np.random.default_rng(0)
    X = pd.DataFrame({"day": [f"d{number}" for number in day], "a": random.normal(size=14_000)})
    (model := Scorecard()).learn_many(X, random.logistic(size=14_000) < X.a + 0.3 * (day % 2))
    rules = model.rules()
    assert rules.population.rows == 14_000
    assert rules.population.spread("day").shares == pytest.approx([1 / 7] * 7, abs=0.01)


def test_a_slope_in_a_combination_can_be_scored_by_hand():
    card = card_of(
        Rule((Condition("k", Operator.EQUALS, "a"),), Points((2.0,), Slope("v", 10, 50, 30, 10)))
    )
    assert printed_lines(card) == [
        "IF k = a AND v is not missing -4.0",
        "and per 10 of v above 10, counting it as 50 at most +2.000",
    ]
    for v, expected in ((0, [-4, 0]), (25, [-4, 3]), (99, [-4, 8]), (None, [])):
        assert [line.points for line in card.lines_for({"k": "a", "v": v})] == [0, *expected]


def test_categories_can_be_told_apart():
    names = ["missing", "a, b", "x\N{NO-BREAK SPACE}y", "anything else"]
    tests = [*(Condition("k", Operator.EQUALS, n) for n in names), Condition("k", Operator.MISSING)]
    card = card_of(*(Rule((test,), Points((9.0 - n,))) for n, test in enumerate(tests)))
    assert card.by_feature()["range"].tolist() == [
        *('"missing"', '"a, b"', "x<no-break space>y", '"anything else"'),
        *("missing", "any other value"),
    ]


def test_counts_and_thirds_are_written_as_a_person_would():
    card = card_of(
        Rule((), Points((-3.6,), Slope("n", 0.0, 1.0, 0.0, 1.0))),
        Rule((Condition("rate", Operator.ABOVE, 0.3333333333),), Points((0.5,))),
        spreads=[Spread("n", (0, 1, 2), (0.7, 0.2, 0.1), whole=True)],
    )
    assert printed_lines(card) == [  # The shares of a feature that was never seen are blank.
        *("0 0 70%", "over 0 -3.6 30%", "up to 1/3 0", "over 1/3 +0.5")
    ]


def test_costs_are_shown_with_the_cut_offs_that_are_used(card):
    table = {
        "bad": {"accept": 8, "review": 2, "refuse": 0},
        "good": {"accept": 0, "review": 0.3, "refuse": 1},
    }
    priced = replace(card.scaled(), costs=Costs.of(table))
    for text in (str(priced), priced.to_html()):
        assert "decision is refuse up to 517.4, review up to 573.5, and above that accept." in text
        assert "8 for accept when it is bad;" in text and "487" not in text
    for total, decision in ((517, "refuse"), (518, "review"), (573, "review"), (574, "accept")):
        assert (
            replace(priced, rules=(), fallback=Rule((), Points((total,)))).predict_one({})
            == decision
        )


def test_the_target_is_named(card):
    named = replace(card.scaled(), recipe=Recipe(target="loan"))
    assert "<title>Card for loan</title>" in named.to_html()
    assert "against loan = bad" in str(named)
