"""A study's seed decides all that is random."""

import random

import numpy as np
import pandas as pd
import pytest
from river import base, forest, naive_bayes, neighbors
from river.datasets import synth

from generators import SEA, Drift, Mislabel
from streamrules import DataWarning, InputError, read
from streamrules.seeds import reseeded

FIXED = {"rows": list(SEA(concept_length=100, seed=1))}
BAYES = {"bayes": naive_bayes.GaussianNB()}


class Guesser(base.Classifier):
    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        return {True: (share := self.draw()), False: 1 - share}

    def draw(self):
        return self.source.random()


class Shared(Guesser):
    def draw(self):
        return (random.random() + np.random.random()) / 2  # noqa: NPY002


class Annotated(Guesser):
    def __init__(self, rng: np.random.Generator | None = None):
        self.rng = rng
        self.source = rng or np.random.default_rng()


class OddlyNamed(Guesser):
    def __init__(self, entropy=None):
        self.entropy, self.source = entropy, random.Random(entropy)


def rows(randomSeed=None):
    draw = random.Random(randomSeed).random
    return [({"a": draw()}, draw() < 0.5) for _ in range(200)]


def assert_decided(study_of, learners, streams):
    first, again = (
        study_of(learners, streams, seeds=[1, 2], evaluator={"limit": 200}, output=output)
        .results.query("measure == 'log_loss'")["value"]
        .tolist()
        for output in "ab"
    )
    assert first == again
    assert first[0] != first[1]


@pytest.mark.parametrize(
    "learner",
    [
        Shared(),
        Annotated,
        {"name": f"{__name__}:OddlyNamed", "entropy": "$seed"},
        {"name": OddlyNamed, "entropy": "$seed"},
        forest.ARFClassifier(2),
    ],
)
def test_learners(study_of, learner):
    assert_decided(study_of, {"a": learner}, FIXED)


@pytest.mark.parametrize(
    "stream",
    [
        "river:RandomRBF",
        rows,
        synth.RandomTree(n_cat_features=0),
        SEA().take(500),
        Mislabel("sea", 0.1),
        Drift([synth.Sine(), synth.Sine(1)], [100]),
        {"name": "river:ConceptDriftStream", "stream": {"name": "river:Agrawal"}},
        read(pd.DataFrame({**x, "y": y} for x, y in FIXED["rows"]), shuffle=True),
    ],
    ids=range(8),
)
def test_streams(study_of, stream):
    assert_decided(study_of, BAYES, {"a": stream})


def test_a_part_that_a_learner_makes_for_itself_is_seeded():
    assert reseeded(neighbors.KNNClassifier(), 7).engine.seed == 7


def test_a_concept_that_recurs_stays_one_stream():
    concept = synth.Sine()
    first, _, last = reseeded(Drift([concept, synth.Sine(1), concept], [5, 9]), 1).streams
    assert first is last is not concept


@pytest.mark.parametrize(
    ("learners", "streams", "message"),
    [
        ({"a": OddlyNamed}, FIXED, r"learners.a: its answers differ from run to run.*\$seed"),
        (BAYES, {"a": lambda: rows()}, "streams.a: its rows differ from run to run"),
        (BAYES, {"a": lambda seed: rows(5)}, "same rows for the seeds 1, 2"),
    ],
)
def test_what_the_seed_cannot_decide_is_an_error(study_of, learners, streams, message):
    with pytest.raises(InputError, match=message):
        study_of(learners, streams, seeds=[1, 2])


@pytest.mark.parametrize("stream", ["sea:seed=5,concept_length=50", SEA(seed=5, concept_length=50)])
def test_a_seed_of_its_own_is_kept_with_a_warning(study_of, stream):
    with pytest.warns(DataWarning, match="streams.a has its own seed"):
        study = study_of(BAYES, {"a": stream}, seeds=[1, 2])
    assert study.table("log_loss", "std").iloc[0, 0] == 0
