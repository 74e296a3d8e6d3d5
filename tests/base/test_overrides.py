"""A method that a user replaces is called, on every route that could have taken blocks."""

import pandas as pd
import pytest
from river import compose, tree

from evaluators import experiment, prequential
from generators import SEA, Drift, Imbalance, Mislabel
from streamrules import (
    IDRA,
    VFDR,
    Boosting,
    CostSensitive,
    Discretizer,
    ScorecardRegressor,
)

STREAM = SEA(thresholds=[9], concept_length=300, seed=1)
TABLE = pd.DataFrame([x for x, _ in STREAM])
LABELS = pd.Series([y for _, y in STREAM])


def counting(kind, method):
    """Return a subclass whose `method` notes its calls, and those notes."""
    calls = []

    def noted(self, *arguments, **named):
        calls.append(arguments)
        return getattr(kind, method)(self, *arguments, **named)

    return type("Counting", (kind,), {method: noted}), calls


class Contrary(IDRA):
    def learn_one(self, x, y, w=1.0):
        super().learn_one(x, not y, w)


class Flipped(SEA):
    def __iter__(self):
        return ((x, not y) for x, y in super().__iter__())


@pytest.mark.parametrize("method", ["learn_one", "predict_one", "predict_proba_one"])
@pytest.mark.parametrize("kind", [IDRA, VFDR, Boosting, compose.Pipeline])
def test_a_learners_override_is_called_for_every_row(kind, method):
    subclass, calls = counting(kind, method)
    result = prequential(subclass(VFDR()) if kind is compose.Pipeline else subclass(), STREAM)
    assert (len(calls), result.route) == (300, "rows")


def test_so_are_those_of_intervals_transformers_and_single_objects():
    regressor, intervals = counting(ScorecardRegressor, "predict_interval_one")
    regressor().predict_then_learn(TABLE, TABLE.x1)
    transformer, transformed = counting(Discretizer, "transform_one")
    prequential(transformer(warmup=9) | VFDR(), STREAM)
    model, learned = IDRA(), []
    model.learn_one = lambda x, y: learned.append(y)
    prequential(model, STREAM)
    assert len(intervals) == 300 <= len(transformed)
    assert learned == LABELS.tolist()


def test_an_override_of_something_else_keeps_the_blocks():
    for learner in (
        counting(IDRA, "rules")[0](),
        type("Mine", (Discretizer,), {})() | VFDR(),
    ):
        assert prequential(learner, type("Mine", (SEA,), {})(), limit=50).route == "blocks"


def test_tables_and_wrappers_go_through_the_override():
    expected = IDRA(warmup=50)
    answers = expected.predict_then_learn(TABLE, ~LABELS, delay=5).predictions
    by_table, in_turn, priced = (Contrary(warmup=50) for _ in range(3))
    by_table.learn_many(TABLE, LABELS)
    assert in_turn.predict_then_learn(TABLE, LABELS, delay=5).predictions == answers
    prequential(CostSensitive(priced, {True: {False: 1}, False: {True: 1}}), STREAM)
    assert {str(model.rules()) for model in (by_table, in_turn, priced)} == {str(expected.rules())}
    stubborn = type("Stubborn", (IDRA,), {"predict_one": lambda self, x: "no"})
    assert set(stubborn().predict_many(TABLE)) == {"no"}


def test_an_override_may_itself_use_blocks():
    class ByTable(VFDR):
        def learn_one(self, x, y):
            self.learn_many(pd.DataFrame([x]), [y])

    class Short(SEA):
        def __iter__(self):
            yield from self.take(40)

    result = prequential(ByTable(), Short(seed=1))
    assert result.rows == 40
    assert result.accuracy == prequential(VFDR(), SEA(seed=1), limit=40).accuracy


@pytest.mark.parametrize(
    "around",
    [
        lambda stream: stream.take(100),
        lambda stream: Drift([stream, stream], [100]),
        lambda stream: Mislabel(stream, 0),
        lambda stream: Imbalance(stream, {True: 0.5}),
    ],
)
def test_a_generators_own_iteration_is_read(around):
    stream, seen = around(Flipped(thresholds=[9], concept_length=300, seed=1)), []
    prequential(VFDR(), stream, on_answers=lambda rows, _: seen.extend(rows))
    assert seen and all(y == (x["x1"] + x["x2"] <= 9) for x, y in seen)
    assert stream.to_frame().iloc[:, -1].tolist() == [y for _, y in seen]


def test_a_study_reads_it_too():
    class Unanimous(SEA):
        def __iter__(self):
            return ((x, True) for x, _ in super().__iter__())

    learners = {"tree": tree.HoeffdingTreeClassifier()}
    study = experiment({"learners": learners, "streams": {"s": {"name": Unanimous, "limit": 100}}})
    assert study.table("accuracy").iloc[0, 0] == 0.99
