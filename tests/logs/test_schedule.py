"""Labels are learned when they are due, and never sooner."""

import tracemalloc
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import base, evaluate, metrics, naive_bayes

from evaluators import compare, prequential
from generators import SEA, Bookings
from streamrules import VFDR, Boosting, DataWarning, InputError, read
from streamrules.streams.stream import Held
from tests.references import schedule
from tests.samples import EAGER_LEARNERS

START = pd.Timestamp("2024-01-01")


class Spy(base.Classifier):
    """Notes the order of events, and answers with a row's label if it has ever been told it."""

    def __init__(self):
        self.stamps, self.told, self.features = [], {}, set()

    def learn_one(self, x, y):
        self.stamps.append(("learn", int(x["row"])))
        self.told[x["row"]] = y
        self.features.update(x)

    def predict_proba_one(self, x):
        self.stamps.append(("ask", int(x["row"])))
        self.features.update(x)
        return {self.told.get(x.get("copy_of", x["row"]), 0): 1.0}


def random_log(n, seed, longest_wait=9):
    """Whole hours, so that many times tie."""
    draw = np.random.default_rng(seed)
    asked = draw.integers(0, 2, n).cumsum()
    a, known = draw.random(n), asked + draw.integers(0, longest_wait, n)
    frame = pd.DataFrame({"row": range(n), "a": a, "y": (a + draw.random(n) > 1).astype(int)})
    times = {"t": START + pd.to_timedelta(asked, "h"), "u": START + pd.to_timedelta(known, "h")}
    return frame.assign(**times), asked.tolist(), known.tolist()


def in_chunks(frame, size, **options):
    (block,) = read(frame, "y", time="t", **options).blocks()
    return Held(block[start : start + size] for start in range(0, len(block), size))


@pytest.mark.reference
@given(st.integers(0, 999), st.integers(1, 30), st.integers(0, 5), st.booleans(), st.booleans())
def test_the_order_agrees_with_the_reference(seed, size, delay, in_rows, timed_labels):
    frame, asked, known = random_log(50, seed)
    known = [None if row % 7 == 3 else t for row, t in enumerate(known if timed_labels else asked)]
    frame["y"] = frame["y"].where([t is not None for t in known])
    stream = in_chunks(frame, size, **{"label_time" if timed_labels else "drop": "u"})
    prequential(spy := Spy(), stream, delay=delay if in_rows else timedelta(hours=delay))
    assert spy.stamps == schedule.stamps(asked, known, *((delay, 0) if in_rows else (0, delay)))


@pytest.mark.parametrize("hours", [0, 3])
@pytest.mark.parametrize("make", [naive_bayes.GaussianNB, *EAGER_LEARNERS.values()])
def test_predictions_equal_rivers(make, hours):
    class Collected(metrics.Accuracy):
        def update(self, y_true, y_pred, w=1.0):
            river_pairs.append((y_true, y_pred))

    frame, asked, known = random_log(700, seed=1)
    predictions, river_pairs, model = [], [], make()
    if hasattr(model, "horizon"):  # River's evaluator does not tell a card how late labels are.
        model.horizon = 5 * hours
    clone = model.clone()
    prequential(
        model,
        in_chunks(frame, 300, label_time="u"),
        delay=f"{hours}h",
        on_answers=lambda _, answers: predictions.extend(next(iter(answers.values())).predictions),
    )
    due = [max(u, t + hours) for t, u in zip(asked, known, strict=True)]
    rows = [
        ({"row": float(i), "a": a}, y) for i, a, y in frame[["row", "a", "y"]].itertuples(False)
    ]
    evaluate.progressive_val_score(
        rows,
        clone,
        Collected(),
        moment=lambda x: asked[int(x["row"])],
        delay=lambda x, _: due[int(x["row"])] - asked[int(x["row"])],
    )
    as_revealed = sorted(range(len(rows)), key=due.__getitem__)
    assert river_pairs == [
        (rows[i][1], predictions[i]) for i in as_revealed if predictions[i] is not None
    ]
    assert model.predict_proba_one(rows[0][0]) == clone.predict_proba_one(rows[0][0])


@pytest.mark.parametrize(("hours", "cheats"), [(1, True), (1.001, False)])
def test_a_learner_that_could_copy_a_label_cannot_before_it_is_known(hours, cheats):
    """Each label is that of the row an hour before, so an early one gives a perfect score."""
    labels, rows = np.random.default_rng(0).integers(2, size=200).repeat(2), np.arange(400)
    times = START + pd.to_timedelta(rows, "h")
    frame = pd.DataFrame({"row": rows, "copy_of": rows - 1, "key": labels, "t": times, "y": labels})
    frame["u"] = times + pd.Timedelta(hours=hours)
    guesses, spy = [], Spy()
    stream = in_chunks(frame, 33, label_time="u", id="key")
    compare(
        {"": spy}, stream, on_answers=lambda _, answers: guesses.extend(answers[""].predictions)
    )
    assert guesses[1::2] == (labels[1::2] * cheats).tolist()
    assert spy.features == {"row", "copy_of"}


def test_the_baselines_wait_too():
    frame, *_ = random_log(300, seed=2)
    frame["y"] = (frame["row"] // 10 % 2).astype(int)
    instant, late = (prequential(Spy(), in_chunks(frame, 50, drop="u"), delay=d) for d in (0, "5h"))
    assert instant.baselines["no_change"] > 0.85 > 0.4 > late.baselines["no_change"]


@pytest.mark.parametrize("size", [1, 2, 9])
def test_otherwise_labels_what_did_not_come_in_time_and_the_rest_is_pending(size):
    days = pd.to_timedelta([0, 0, 0, 0, 30, 31, 60], "D")
    waits = pd.to_timedelta([3, 30, 31, None, None, 1, None], "D")
    labels = ["fraud", "fraud", "fraud", None, "fine", "fraud", None]
    frame = pd.DataFrame(
        {"row": range(7), "t": START + days, "u": START + days + waits, "y": labels}
    )
    result = prequential(
        spy := Spy(), in_chunks(frame, size, label_time="u"), delay="30d", otherwise="fine"
    )
    assert spy.told == {0: "fraud", 1: "fraud", 2: "fine", 3: "fine", 4: "fine"}
    assert (result.rows, result.pending, result.unlabelled) == (5, 2, 0)
    assert spy.stamps[:6] == [*(("ask", row) for row in range(4)), ("learn", 0), ("learn", 1)]


def test_otherwise_works_by_rows_and_matches_a_label_that_is_given_as_text():
    rows = [({"row": row}, 1 if row == 2 else None) for row in range(6)]
    result = prequential(spy := Spy(), rows, delay=2, otherwise="0")
    assert (spy.told, result.pending) == ({0: 0, 1: 0, 2: 1, 3: 0}, 2)


def test_a_share_of_the_labels_is_learned_and_all_are_scored():
    def told(seed, size):
        result = prequential(
            spy := Spy(), in_chunks(frame, size, label_time="u"), label_share=0.2, seed=seed
        )
        assert result.rows == 1000
        return spy.told

    frame, *_ = random_log(1000, seed=3)
    assert told(1, 70) == told(1, 400) != told(2, 70)
    assert 160 < len(told(1, 70)) < 240


@pytest.mark.parametrize(
    "make", [lambda: Boosting(warmup=150, refit_every=400), EAGER_LEARNERS["vfdr"]]
)
def test_blocks_and_rows_agree(make):
    class ByRow(base.Classifier):
        def __init__(self):
            self.inner = make()
            self.learn_one, self.predict_proba_one = (
                self.inner.learn_one,
                self.inner.predict_proba_one,
            )

        learn_one = None

    stream = in_chunks(random_log(400, seed=4)[0], 90, label_time="u")
    results = compare({"blocks": make(), "rows": ByRow()}, stream, window="1d", label_share=0.8)
    assert [result.route for result in results.values()] == ["blocks", "rows"]
    of_rules = ["rules", "size", "rule_coverage", "rule_length"]  # `ByRow` hides them.
    pd.testing.assert_frame_equal(
        *(r.windows.drop(columns=["seconds", *of_rules]) for r in results.values())
    )


@pytest.mark.slow
def test_memory_is_bounded_by_the_rows_that_wait():
    def peak(rows):
        tracemalloc.start()
        prequential(VFDR(max_rules=1), Bookings(length=rows, seed=1), delay="9d", window="9000d")
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1000)
    assert peak(800_000) - peak(200_000) < 1_000_000


@pytest.mark.parametrize(
    ("stream", "options", "message"),
    [
        (SEA(), {"delay": "1h"}, "needs the time of each row.*time="),
        ([({"row": 1}, 1)], {"window": "1h"}, "needs the time of each row"),
        (Bookings(), {"delay": "3m"}, "such as 30d, 12h or 15min"),
        (Bookings(), {"delay": timedelta(hours=-1)}, "at least 0"),
        (Bookings(), {"window": "0d"}, "more than 0"),
        (Bookings(), {"otherwise": "stayed"}, "how long to wait"),
        (Bookings(), {"label_share": 2}, "label_share must be from 0 to 1"),
        (Bookings(length=99, seed=1), {"positive": "canceled"}, "did you mean 'cancelled'"),
    ],
)
def test_mistakes(stream, options, message):
    with pytest.raises(InputError, match=message):
        prequential(VFDR(), stream, **options)


def test_a_label_without_its_time_is_refused_with_its_line(file):
    log = read(file("t,u,row,y\n1,2,0,no\n2,,1,yes\n"), time="t", label_time="u")
    with pytest.raises(InputError, match="line 3 has the label 'yes' but no label time"):
        prequential(Spy(), log)


def test_plain_numbers_have_the_unit_that_is_stated():
    frame = pd.DataFrame({"t": [0, 1, 2], "row": range(3), "y": 1})
    prequential(spy := Spy(), read(frame, time="t", time_format="d"), delay="36h")
    assert spy.stamps[:4] == [("ask", 0), ("ask", 1), ("learn", 0), ("ask", 2)]
    with pytest.raises(InputError, match="state their unit"):
        prequential(Spy(), read(frame, time="t"), delay="36h")
    with pytest.warns(DataWarning, match="takes for seconds"):
        prequential(Spy(), read(frame.assign(t=frame["t"] + 1.7e9), time="t"), delay="1s")
