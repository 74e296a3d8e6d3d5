"""Rules are found in one way, whatever holds them."""

import pytest
from river import base, drift, ensemble, imblearn, multiclass, naive_bayes, preprocessing

from evaluators import prequential
from generators import SEA
from streamrules import IDRA, VFDR, CostSensitive, Discretizer, RuleSet, rules_of
from streamrules.cli.streams import print_results
from streamrules.rules import Condition, Distribution, Operator, Rule

STREAM = SEA(concept_length=150, seed=1)
COSTS = {True: {False: 9}, False: {True: 1}}


class Plugin(base.Classifier):
    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        return self.rules().predict_proba_one(x)

    def rules(self):
        rule = Rule((Condition("x1", Operator.ABOVE, 4.0),), Distribution((0.1, 0.9)), 0.6)
        return RuleSet((rule,), Rule((), Distribution((0.6, 0.4))), (False, True))


def learner():
    return IDRA(warmup=50, bins=2)


def priced():
    return CostSensitive(learner(), COSTS)


MODELS = {
    "plugin": Plugin,
    "priced plugin": lambda: CostSensitive(Plugin(), COSTS),
    "pipeline": lambda: Discretizer(warmup=9) | learner(),
    "priced last step": lambda: Discretizer(warmup=9) | priced(),
    "priced pipeline": lambda: CostSensitive(preprocessing.StandardScaler() | learner(), COSTS),
    "priced, nested": lambda: imblearn.RandomUnderSampler(
        drift.DriftRetrainingClassifier(priced()), {True: 0.5, False: 0.5}, seed=1
    ),
    "bagging": lambda: ensemble.BaggingClassifier(learner(), 2, seed=1),
    "priced bagging": lambda: CostSensitive(
        ensemble.BaggingClassifier(learner(), 2, seed=1), COSTS
    ),
    "priced members": lambda: ensemble.BaggingClassifier(priced(), 2, seed=1),
    "patches": lambda: ensemble.SRPClassifier(VFDR(tie_threshold=1), 2, seed=1),
    "mixed vote": lambda: ensemble.VotingClassifier([naive_bayes.GaussianNB(), learner()]),
    "one against the rest": lambda: multiclass.OneVsRestClassifier(learner()),
}


@pytest.mark.parametrize("name", MODELS)
def test_printing_counts_history_reports_and_costs(name, tmp_path, capsys):
    model = MODELS[name]()
    result = prequential(model, STREAM, window=200, history=True)
    rules = rules_of(model)
    assert result.rules == result.windows["rules"].iloc[-1] == len(rules) > 0
    assert (list(result.history), result.history[600]) == ([200, 400, 600], rules)
    assert "came" in set(result.changes["change"])
    assert (result.cost > 0) == ("priced" in name)
    result.report(tmp_path / "report.html")
    assert ">IF " in (tmp_path / "report.html").read_text()
    print_results({name: result}, {name: model}, None)
    printed = [line for line in str(rules).splitlines() if "IF " in line]
    assert printed[0].strip() in capsys.readouterr().out


def test_models_without_rules_have_none():
    class Listing(Plugin):
        def predict_proba_one(self, x):
            return {True: 1.0}

        def rules(self):
            return ["not a RuleSet"]

    bayes = naive_bayes.GaussianNB()
    for model in (Listing(), ensemble.BaggingClassifier(bayes, 2), CostSensitive(bayes, COSTS)):
        result = prequential(model, STREAM.take(9), history=True)
        assert (rules_of(model), result.rules, result.history) == (None, None, {})


def test_a_priced_pipeline_explains_the_transformed_row(cli):
    model = CostSensitive(Discretizer(warmup=9, bins=2) | learner(), COSTS)
    prequential(model, STREAM)
    x = {"x1": 1.0, "x2": 1.0, "x3": 1.0}
    assert model.explain_one(x).probabilities == model.predict_proba_one(x)
    model.save("m")
    assert cli("rules", "m") == f"{model.rules()}\n"


def test_members_for_classes_are_named_by_them():
    rows = [({"a": name}, name) for name in "cab"] * 20
    rest, pairs = (
        multiclass.OneVsRestClassifier(learner()),
        multiclass.OneVsOneClassifier(learner()),
    )
    for x, y in rows * 10:
        rest.learn_one(x, y)
        pairs.learn_one(x, y)
    assert str(rules_of(rest)).startswith("Member for class c\n")
    assert len(rules_of(pairs).by_member()) == len(rules_of(rest).by_member()) == 3
    for name, rules in [*rules_of(rest).by_member().items(), *rules_of(pairs).by_member().items()]:
        assert rules.predict_one({"a": name[0]}) is True
