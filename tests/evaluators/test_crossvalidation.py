from sklearn.ensemble import BaggingClassifier

from evaluators.crossvalidation import cross_validation
from generators import Monotone


def test_an_ensemble_of_scikit_learn_is_cross_validated_as_a_whole():
    stream = Monotone(n_concepts=1, concept_length=300, seed=1)
    folds = cross_validation(BaggingClassifier(random_state=0), stream, folds=3).table()
    assert len(folds) == 3
    assert folds["acc"].min() > 0.5
