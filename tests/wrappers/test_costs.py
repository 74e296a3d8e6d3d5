import pytest
from river import naive_bayes

from evaluators import prequential
from generators import SEA
from streamrules import IDRA, CostSensitive, InputError

COSTS = {True: {False: 10}, False: {True: 1}}


@pytest.mark.parametrize("learner", [IDRA(), naive_bayes.GaussianNB()], ids=str)
def test_it_lowers_the_cost_by_either_route(learner):
    stream = SEA(concept_length=1500, noise=0.2, seed=1)
    plain = prequential(learner.clone(), stream, costs=COSTS)
    blocks, rows = (
        prequential(CostSensitive(learner.clone(), COSTS), s) for s in (stream, list(stream))
    )
    assert blocks.cost == rows.cost < 0.8 * plain.cost
    first_cost = 10 if next(iter(stream))[1] else 1  # The first row has no answer.
    (_, false_alarms), (misses, _) = plain.confusion.to_numpy()
    assert plain.cost == 10 * misses + false_alarms + first_cost


def test_incomplete_costs_are_refused():
    with pytest.raises(InputError, match="deciding 'b' when it is 'c'"):
        CostSensitive(IDRA(), {"a": {"b": 1}, "b": {"a": 1}, "c": {"a": 1}})
    model = CostSensitive(IDRA(), COSTS)
    with pytest.raises(InputError, match="no line for the class 'yes'"):
        model.learn_one({"a": 1}, "yes")
    assert model.predict_one({"a": 1}) is None


def test_a_decision_that_is_no_class_leaves_the_auc_alone():
    costs = {True: {False: 9, True: 0, "review": 1}, False: {True: 9, "review": 1}}
    stream = SEA(concept_length=500, noise=0.2, seed=1)
    plain, priced = (prequential(m, stream) for m in (IDRA(), CostSensitive(IDRA(), costs)))
    assert "review" in priced.confusion
    assert priced.auc == plain.auc


def test_a_learner_without_rules_has_none_to_show():
    model = CostSensitive(naive_bayes.GaussianNB(), COSTS)
    assert prequential(model, SEA(concept_length=9, seed=1), history=True).history == {}
    with pytest.raises(InputError, match="has no rules"):
        model.rules()
