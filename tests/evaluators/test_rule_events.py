"""Rule events, `history=N`, and the measures of rules."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from river import base, drift, ensemble, naive_bayes

from evaluators import experiment, prequential
from evaluators.scoring import events
from generators import SEA
from streamrules import (
    CREA,
    IDRA,
    VFDR,
    BatchLearner,
    Discretizer,
    Scorecard,
    ScorecardRegressor,
    Watched,
)
from streamrules.base.inspection import explain, rules_of
from streamrules.errors import InputError
from streamrules.monotone import OLM
from streamrules.rules import Condition, Distribution, Operator, Rule, RuleSet

HIGH_IMPACT = {"thresholds": (9, 15, 8, 14), "noise": 0.1, "seed": 1}
STREAM = SEA(concept_length=600, **HIGH_IMPACT)


class Scripted(base.Classifier):
    """A plugin that offers only `rules()`. Its rule comes, grows, flips and goes."""

    rows = 0

    def rules(self):
        tests = (Condition("x1", Operator.ABOVE, 5.0), Condition("x2", Operator.ABOVE, 5.0))
        shares = Distribution((0.25, 0.75) if self.rows >= 30 else (0.75, 0.25))
        rule = Rule(tests[: 1 + (self.rows >= 20)], shares, 0.5)
        rules = (rule,) if 10 <= self.rows < 40 or self.rows > 100 else ()
        return RuleSet(rules, Rule((), Distribution((0.5, 0.5))), (False, True))

    def predict_proba_one(self, x):
        return self.rules().predict_proba_one(x)

    def learn_one(self, x, y):
        self.rows += 1


def idra(**settings):
    return IDRA(warmup=100, check_every=100, bins=4, **settings)


def vfdr():
    return VFDR(adaptive=True, grace_period=50, tie_threshold=0.5)


LEARNERS = {
    "IDRA": lambda: idra(fading=0.7),
    "full IDRA": lambda: idra(max_rules=40),
    "restarting IDRA": lambda: idra(restart_after=1),
    "CREA": lambda: CREA(warmup=100),
    "VFDR": vfdr,
    "Scorecard": lambda: Scorecard(max_rules=4),
    "discretised": lambda: Discretizer(bins=4, warmup=150) | idra(),
    "watched": lambda: Watched(idra(), drift.ADWIN(), restart=True),
    "batch": lambda: BatchLearner(OLM(), warmup=100, refit_every=700, bins=4),
    "plugin": Scripted,
    "bagging": lambda: ensemble.ADWINBaggingClassifier(idra(), n_models=2, seed=1),
}


def replayed(result):
    texts, born = {}, set()
    for event in result.rule_events.itertuples():
        assert (event.event == "born") == (event.rule not in born)
        born.add(event.rule)
        if event.event in ("born", "changed", "promoted"):
            texts[event.rule] = event.text
        else:
            texts.pop(event.rule, None)
    return sorted(texts.values())


@pytest.mark.parametrize("name", LEARNERS)
def test_replaying_events_gives_the_final_rules_by_either_route(name):
    model, options = LEARNERS[name](), {"history": 800, "delay": 120, "window": 500}
    result = prequential(model, STREAM, **options)
    rules = list(rules_of(model))
    assert rules and replayed(result) == sorted(map(str, rules))
    assert result.rule_events["row"].is_monotonic_increasing
    assert result.rule_length == pytest.approx(np.mean([len(rule.conditions) for rule in rules]))
    if result.route == "blocks":
        by_rows = prequential(LEARNERS[name](), iter(STREAM), **options)
        pd.testing.assert_frame_equal(by_rows.rule_events, result.rule_events)
        assert by_rows.rule_curves["rule_coverage"] == result.rule_curves["rule_coverage"]


def test_a_regressor_has_events_and_both_measures():
    model, rows = ScorecardRegressor(), [(x, x["x1"] + 5.0 * y) for x, y in STREAM]
    result = prequential(model, rows, history=True)
    assert replayed(result) == sorted(map(str, model.rules()))
    assert 0.9 < result.rule_coverage < 1 and result.windows["rule_length"].notna().all()


def test_vfdr_removes_rules_after_each_drift():
    stream = SEA(**HIGH_IMPACT)
    result = prequential(VFDR(adaptive=True), stream, history=True)
    removed = result.rule_events.query("event == 'removed'")
    assert set(removed["reason"]) == {"its error rate rose"}
    assert sorted(set(removed["row"])) == result.alarms
    assert all(removed["row"].between(row, row + 2000).any() for row in stream.drifts)
    assert "its conditions changed" in set(result.rule_events["reason"])


@pytest.mark.parametrize(
    ("name", "event", "reason"),
    [
        ("IDRA", "demoted", "below the support axis"),
        ("IDRA", "removed", "it became impure, and longer rules replaced it"),
        ("full IDRA", "removed", "no room"),
        ("restarting IDRA", "removed", "its learner was restarted"),
    ],
)
def test_reasons(name, event, reason):
    table = prequential(LEARNERS[name](), STREAM, history=True).rule_events
    assert reason in set(table["reason"][table["event"] == event])


def test_a_card_says_why_it_drops_a_line():
    stream = SEA(concept_length=4000, **HIGH_IMPACT)
    full, steady = (
        prequential(model, stream, history=True).rule_events.query("event == 'removed'")
        for model in (Scorecard(max_rules=4), Scorecard(steady=True))
    )
    assert "a better rule took its place" in set(full["reason"])
    assert "its points no longer mattered" in set(steady["reason"])


def test_a_restart_removes_every_rule_at_its_alarm():
    result = prequential(LEARNERS["watched"](), STREAM, history=True)
    table = result.rule_events
    rows = table["row"][table["reason"] == "its learner was restarted"]
    assert len(rows) and set(rows) <= set(result.alarms)
    until = table[table["row"] <= rows.min()]
    assert set(until.groupby("rule")["event"].last()) == {"removed"}


def test_events_are_inferred_from_snapshots_every_so_many_rows():
    result = prequential(Scripted(), STREAM, history=5, limit=150)
    assert list(result.history) == list(range(5, 151, 5))
    assert result.rule_events[["row", "rule", "event", "reason"]].to_numpy().tolist() == [
        [10, 0, "born", ""],
        [20, 0, "changed", "its conditions changed"],
        [30, 0, "changed", "it now favours True"],
        [40, 0, "removed", ""],
        [105, 1, "born", ""],
    ]


@pytest.mark.parametrize("history", [0, -1, 2.5, "yes"])
def test_a_wrong_history_is_refused(history):
    with pytest.raises(InputError, match="history must be a whole number"):
        prequential(IDRA(), STREAM, history=history)


def test_a_trained_model_starts_with_its_rules():
    model = idra()
    prequential(model, STREAM, limit=500)
    before = len(model.rules())
    result = prequential(model, STREAM, history=True)
    assert (result.rule_events["row"] == 0).sum() == before
    assert replayed(result) == sorted(map(str, model.rules()))


def test_too_many_events_leave_out_the_rules_that_cover_least(monkeypatch):
    whole = prequential(idra(fading=0.7), STREAM, history=True).rule_events
    monkeypatch.setattr(events, "MOST_EVENTS", 60)
    result = prequential(idra(fading=0.7), STREAM, history=True)
    kept = result.rule_events
    assert 40 < len(kept) <= 60 and len(kept) + result.events_left_out == len(whole)
    is_kept = whole["rule"].isin(kept["rule"])
    pd.testing.assert_frame_equal(kept, whole[is_kept].reset_index(drop=True))
    assert is_kept[whole["support"].idxmax()]


@pytest.mark.parametrize("name", ["IDRA", "CREA", "VFDR", "Scorecard", "batch", "plugin"])
def test_coverage_is_of_the_rows_as_they_were_answered(name):
    model, by_rule = LEARNERS[name](), []
    for x, y in itertools.islice(STREAM, 400):
        by_rule.append(
            any(str(reason.rule) not in ("OTHERWISE", "base") for reason in explain(model, x))
        )
        model.learn_one(x, y)
    history = name in ("batch", "plugin")
    result = prequential(
        LEARNERS[name](), STREAM, limit=400, warmup=50, window=100, history=history
    )
    assert result.rule_coverage == pytest.approx(np.mean(by_rule[50:]))
    by_window = [np.mean(by_rule[start : start + 100]) for start in range(50, 400, 100)]
    assert result.windows["rule_coverage"].tolist() == pytest.approx(by_window)
    assert result.to_dict()["rule_coverage"] == result.rule_coverage


def test_a_learner_without_rules_has_neither_measure():
    result = prequential(naive_bayes.GaussianNB(), STREAM, limit=50, history=True)
    assert math.isnan(result.rule_coverage) and math.isnan(result.rule_length)
    assert result.rule_events.empty


def test_a_study_that_asks_for_coverage_gets_a_plugins_too():
    report = {"tables": ["rule_coverage", "rule_length"], "curve": "rule_coverage"}
    plan = {"learners": {"plugin": Scripted(), "IDRA": idra()}, "streams": {"SEA": STREAM}}
    study = experiment(plan | {"evaluator": {"limit": 300}, "report": report})
    alone = prequential(Scripted(), STREAM, limit=300, history=True)
    assert study.table("rule_coverage").loc["SEA", "plugin"] == alone.rule_coverage
    assert study.curves[["rule_coverage", "rule_length"]].notna().all(axis=None)
