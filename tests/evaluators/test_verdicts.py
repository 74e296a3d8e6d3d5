"""The evidence speaks against each card that nobody should sign, and says when and where."""

import re

import numpy as np
import pandas as pd
import pytest

from evaluators import validate
from streamrules import fit_card, read
from tests.evaluators.test_validation import COSTS, LOG, kinds, later, loans


@pytest.fixture(scope="module")
def card():
    return fit_card(read(loans(), **LOG))


def text_of(result, kind):
    return next(finding.text for finding in result.findings if finding.kind == kind)


def test_a_card_that_has_stopped_working_is_dated(card):
    log = later()
    log.loc[6500:, "y"] = np.random.default_rng(0).permutation(log.y[6500:])
    result = validate(card, log)
    since = pd.Timestamp(re.match(r"since (\S+),", text_of(result, "stale"))[1])
    assert abs(since - log["at"][6500]) < pd.Timedelta("3D")
    assert "Do not sign" in str(result)


def test_decisions_that_lose_money_are_told(card):
    result = validate(card, later(debt=-1.0), costs=COSTS)
    lost = float(re.search(r"lose ([\d,]+)", text_of(result, "loss"))[1].replace(",", ""))
    assert lost == pytest.approx(result.cost - result.fixed_cost, rel=0.01)


def test_money_has_an_interval_or_is_said_not_to_be_assessed(card):
    def summary(**options):
        return " ".join(str(validate(card, later(), **options)).split())

    assert re.search(r"saves [\d,]+, likely between a saving of", summary(costs=COSTS))
    assert "not assessed" in summary()


def test_a_shift_among_many_categories_is_stated_in_points():
    random, log = np.random.default_rng(7), loans(20_000)

    def with_branches(log, numbers):
        y = random.random(len(log)) < np.where(numbers < 25, 0.05, 0.4)
        return log.assign(branch=[f"b{n}" for n in numbers], y=y.astype(int))

    card = fit_card(read(log := with_branches(log, random.integers(0, 50, len(log))), **LOG))
    numbers = random.integers(0, 50, 8000)
    numbers = np.where(random.random(8000) < 2 / 3, numbers % 25 + 25, numbers)
    rows = with_branches(loans(seed=3, start="2026-01-01"), numbers)
    said = re.search(
        r"'branch' has shifted.* by (\S+) points", text_of(validate(card, rows), "shift")
    )
    moved = card.score_many(rows).mean() - card.score_many(log).mean()
    assert float(said[1]) == pytest.approx(moved, abs=0.5)


def test_a_wrong_unit_speaks_against_signing(card):
    result = validate(card, later().assign(age=lambda log: log.age / 100))
    assert "'age' is far below" in text_of(result, "shift") and "Do not sign" in str(result)


def test_a_group_is_named_if_it_has_moved_and_not_by_luck(card):
    log = later()
    chances = card.predict_proba_many(log)[1]
    is_hit = (log.index >= 4000) & (log.shop == "west") & (log.age > 48)
    for seed in range(5):
        draws = np.random.default_rng(seed).random(len(log))
        assert kinds(validate(card, log.assign(y=1 * (draws < chances)))) == set()
    text = text_of(validate(card, log.assign(y=1 * (draws < chances + 0.2 * is_hit))), "group")
    assert "shop is west" in text and "age is over" in text and text.startswith("since 2025-0")


def test_a_harsh_policy_rule_is_named_as_the_cause():
    design = {"rules": [{"when": [["age", ">", 70]], "points": -200}]}
    result = validate(fit_card(read(loans(), **LOG), design=design), later())
    assert re.search("under the policy rule .*age", text_of(result, "calibration"))
    assert "group" not in dict(kinds(result))


def test_a_column_that_no_positive_row_has_is_a_leak(card):
    log = later()
    refunds = np.where((log.y == 0) & (log.index % 3 == 0), log.index % 97 + 1.5, 0)
    assert ("leak", "refunds") in kinds(validate(card, log.assign(refunds=refunds)))


def test_a_lapse_that_has_ended_is_told(card):
    log = later()
    log.loc[3000:4999, "y"] = np.random.default_rng(0).permutation(log.y[3000:5000])
    assert re.match(r"from 2025-06-\d\d to 2025-07-0", text_of(validate(card, log), "stale"))


def test_odds_that_are_far_off_speak_against_signing(card):
    assert "Do not sign" in str(validate(card, later(base=-0.5)))


def test_a_rule_that_flags_the_safest_rows_is_named():
    rules = [{"when": [["debt", "<=", -0.3]], "decision": "call"}]
    bands = [{"name": "call", "up_to": 480}, {"name": "leave"}]
    card = fit_card(read(loans(), **LOG), design={"rules": rules, "decisions": bands})
    assert re.search("random rows would do better.*debt", text_of(validate(card, later()), "loss"))


def test_a_regressor_s_late_bias_is_dated():
    def spending(log):
        return log.assign(y=10 * log.debt + np.random.default_rng(5).normal(40, 5, len(log)))

    log = spending(later())
    log.loc[7000:, "y"] += 6
    text = text_of(validate(fit_card(read(spending(loans()), **LOG)), log), "calibration")
    assert text.startswith("since 2025-07-19")


@pytest.mark.parametrize("n_rows", [5, 2000])
def test_a_report_is_written_when_no_period_has_an_auc(n_rows):
    flat = fit_card(read(loans(debt=0).drop(columns=["age", "shop"]), **LOG))
    assert "Do not sign" in validate(flat, later()[:n_rows]).to_html()
