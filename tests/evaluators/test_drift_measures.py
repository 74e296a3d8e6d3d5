"""Alarms, their scores, recovery, and how drifts are drawn."""

import math
import pickle
import time

import numpy as np
import pandas as pd
import pytest
from river import base, drift, ensemble, forest, imblearn, multiclass, naive_bayes, tree

from evaluators import compare, prequential
from evaluators.reporting import plots
from evaluators.scoring.drifts import detect, mean_recovery, recovery_frame, spans_of
from generators import SEA, Drift, Mislabel
from streamrules import (
    IDRA,
    VFDR,
    Block,
    DataWarning,
    Discretizer,
    InputError,
    Scorecard,
    Stream,
    Watched,
)
from streamrules.rules import RuleSet

SHARP = SEA(thresholds=[9, 15], concept_length=1500, seed=1)
STEADY = SEA(thresholds=[9], concept_length=5000, seed=1)


class Scripted(base.DriftDetector):
    def __init__(self, at=()):
        super().__init__()
        self.at, self.n = at, 0

    def update(self, x):
        self.n += 1
        self._drift_detected = self.n in self.at


class Holder(naive_bayes.GaussianNB):
    def __init__(self, at, warned=()):
        super().__init__()
        self.parts = {"deep": [Scripted(at)]}
        self.warning_detector = Scripted(warned)

    def learn_one(self, x, y):
        self.parts["deep"][0].update(0)
        self.warning_detector.update(0)
        super().learn_one(x, y)


def test_the_measures_agree_with_a_hand_count():
    stream = SEA(thresholds=[9, 8, 7, 9], concept_length=200, seed=1)
    result = prequential(Holder([50, 200, 230, 260, 690], warned=[410]), stream)
    assert result.alarms == [50, 200, 230, 260, 690]
    assert (result.detection_delay, result.missed_drifts, result.false_alarms) == (60, 1, 3)
    assert result.recovery["detection_delay"].fillna(-1).tolist() == [30, -1, 90]
    assert result.table().iloc[0][["n_alarms", "false_alarms"]].tolist() == [5, 3]
    limited = prequential(Holder([50, 200, 230, 260, 690]), stream, max_delay=80)
    assert (limited.detection_delay, limited.missed_drifts, limited.false_alarms) == (30, 2, 3)


def test_a_gradual_drift_counts_from_its_beginning():
    assert detect([940, 1150], spans_of([1000], [200]), 40) == ([40], 1)


def test_an_alarm_is_at_the_row_that_the_stream_has_reached():
    assert prequential(Holder([10, 1100, 2990]), SHARP, delay=25).alarms == [35, 1125]


def test_alarms_are_scored_only_where_the_drifts_are_known():
    assert prequential(Holder([10]), STEADY, limit=50).false_alarms == 1
    unknown = prequential(Holder([10]), list(STEADY.take(50)))
    assert unknown.alarms == [10]
    assert math.isnan(unknown.false_alarms)
    silent, plain = (prequential(learner, SHARP) for learner in (Holder([]), IDRA()))
    assert (silent.alarms, silent.missed_drifts, plain.alarms) == ([], 1, [])
    assert "missed_drifts" not in plain.table()


@pytest.mark.parametrize(
    "learner",
    [
        drift.DriftRetrainingClassifier(naive_bayes.GaussianNB(), drift.binary.DDM()),
        ensemble.ADWINBaggingClassifier(naive_bayes.GaussianNB(), 2, seed=1),
        forest.ARFClassifier(2, seed=1),
        tree.HoeffdingAdaptiveTreeClassifier(seed=1),
    ],
    ids=type,
)
def test_rivers_learners_are_heard_and_left_as_they_were(learner):
    update = drift.ADWIN.update
    result = prequential(learner, SHARP, limit=2000)
    assert result.missed_drifts == 0
    assert drift.ADWIN.update is update
    assert pickle.loads(pickle.dumps(learner)).predict_one({"x1": 9, "x2": 9, "x3": 1})


def test_a_forests_alarms_are_those_that_it_counts():
    result = prequential(learner := forest.ARFClassifier(1, seed=1), SHARP)
    assert len(result.alarms) == learner.n_drifts_detected() > 0


def test_rivers_wrapper_is_warned_of_and_ours_is_not_trapped():
    with pytest.warns(DataWarning, match="one restart can set off the next"):
        trapped = prequential(drift.DriftRetrainingClassifier(IDRA(), drift.ADWIN(), False), STEADY)
    watched, alone = (
        prequential(learner, STEADY) for learner in (Watched(IDRA(), drift.ADWIN(), True), IDRA())
    )
    assert len(trapped.alarms) > 3
    assert trapped.accuracy < 0.7 < alone.accuracy == watched.accuracy


def test_watching_changes_no_answer_unless_it_restarts():
    learners = {
        name: Watched(IDRA(), drift.ADWIN(), name == "restart") for name in ("watch", "restart")
    }
    results = compare(
        {**learners, "alone": IDRA()}, SEA(thresholds=[9, 15], concept_length=3000, seed=1)
    )
    assert results["watch"].alarms[0] == results["restart"].alarms[0] > 3000
    assert results["watch"].accuracy == results["alone"].accuracy < results["restart"].accuracy
    with pytest.raises(InputError, match="share one model or detector"):
        compare({name: Watched(IDRA(), learners["watch"].detector) for name in "ab"}, SHARP)
    with pytest.raises(InputError, match="detector must be like"):
        Watched(IDRA(), drift.ADWIN)


def test_an_alarm_while_the_errors_fall_restarts_nothing():
    model = Watched(first := VFDR(), Scripted([200, 400]), restart=True)
    for n in range(300):
        model.learn_one({"x": 1.0}, n < 50 and n % 2 == 1)
    assert model.model is first
    for n in range(110):
        model.learn_one({"x": 1.0}, n % 2 == 1)
    assert model.model is not first


def test_results_say_who_was_told_the_horizon():
    class Plugin(naive_bayes.GaussianNB):
        def expect_delay(self, rows):
            self.horizon = rows

    learners = {"plugin": Plugin(), "card": Watched(Scorecard(), drift.NoDrift())}
    learners |= {"idra": IDRA(), "watched": Watched(IDRA(), drift.NoDrift())}
    results = compare(learners, SHARP, delay=40, limit=1200)
    assert [name for name, result in results.items() if result.told_horizon] == ["plugin", "card"]
    assert learners["plugin"].horizon == 40


def test_recovery_from_a_free_drift_and_from_a_lasting_one():
    accuracy = [0.8, 0.8, 0.83, 0.83, 0.5, 0.83, 0.6, 0.6, 0.6]
    windows = pd.DataFrame({"row": range(100, 1000, 100), "accuracy": accuracy})
    frame = recovery_frame(windows, spans := spans_of([200, 400, 600], [0, 0, 0]))
    assert frame["drop"].tolist() == pytest.approx([0, 0.33, 0.065])
    assert frame["rows_to_recover"].fillna(-1).tolist() == [0, 200, -1]
    assert mean_recovery(frame, spans, 900) == pytest.approx(
        {"drop": 0.395 / 3, "rows_to_recover": (0 + 200 + 300) / 3, "unrecovered": 1}
    )


class Counted(Stream):
    """Rows that tell their own number."""

    def __init__(self, name, drifts=()):
        super().__init__()
        self.name, self.drifts, self.drift_widths = name, drifts, (0,) * len(drifts)

    def blocks(self):
        yield Block.of([({"n": n}, self.name) for n in range(900)])


@pytest.mark.parametrize("width", [0, 100])
def test_inner_drifts_fall_where_their_rows_do(width):
    a, b = Counted("a", (100, 190, 350, 890)), Counted("b", (20,))
    stream = Drift([a, b, a], [200, 400], width=width, length=700, seed=1)
    rows = [(y, x["n"]) for x, y in stream]
    inner = [rows.index(row) for row in [("a", 100), ("a", 190), ("a", 350), ("b", 20)]]
    assert stream.drifts == tuple(sorted([200, 400, *inner]))


def test_drifts_are_kept_through_any_nest():
    inner = Drift([SEA(thresholds=[9, 14], concept_length=1000), SEA(thresholds=[8])], [2000])
    assert inner.drifts == (1000, 2000)
    gradual = SEA(thresholds=[9, 14], concept_length=1000, transition=400)
    outer = Drift([Mislabel(inner, 0.1), gradual, inner], [2500, 3400])
    assert outer.drifts == (1000, 2000, 2500, 3350, 3400, 4400, 5400)
    assert outer.drift_widths == (0, 0, 0, 100, 0, 0, 0)


def test_a_gradual_drift_is_a_span_and_alarms_are_marked():
    stream = SEA(thresholds=[9, 14], concept_length=600, transition=400, seed=1)
    ax = prequential(Holder([300, 700]), stream, window=100).plot(ax=plots.blank_axes())
    (span,) = ax.patches
    assert (span.get_x(), span.get_width()) == (400, 400)
    (marks,) = [line for line in ax.lines if line.get_label().startswith("_alarms")]
    assert list(marks.get_xdata()) == [300, 700]


def test_eight_learners_fit_one_column_and_differ_in_grey():
    learners = {f"IDRA (bins={n})": IDRA(bins=n) for n in range(2, 10)}
    results = compare(learners, SHARP, window=100)
    ax = results.plot(width=3.4)
    ax.figure.draw_without_rendering()
    legend, figure = ax.get_legend().get_window_extent(), ax.figure.bbox
    assert ax.figure.get_figwidth() == 3.4
    assert legend.x1 <= figure.x1
    assert legend.y1 <= figure.y1 + 1
    assert ax.bbox.width > 0.75 * figure.width
    assert ax.bbox.height > 0.45 * figure.height
    curves = ax.lines[:8]
    assert len({line.get_marker() for line in curves}) == len({c.get_color() for c in curves}) == 8
    two = results.plot(ax=plots.blank_axes(), learners=["IDRA (bins=5)", "IDRA (bins=2)"])
    assert np.array_equal(two.lines[0].get_ydata(), results["IDRA (bins=5)"].windows["accuracy"])
    with pytest.raises(InputError, match="unknown learner 'IDRA'"):
        results.plot(learners=["IDRA"])


@pytest.mark.parametrize(
    "detector",
    [
        drift.binary.FHDDM(),
        drift.binary.HDDMA(two_sided_test=True),
        drift.binary.HDDMW(two_sided_test=True),
    ],
    ids=type,
)
def test_endless_restarts_are_found_whatever_the_detector(detector):
    result = prequential(drift.DriftRetrainingClassifier(IDRA(), detector, False), STEADY)
    assert result.accuracy < 0.75
    assert "one restart can set off the next" in result.warnings[0]


def test_a_restart_that_a_drift_caused_is_no_trap():
    learner = drift.DriftRetrainingClassifier(naive_bayes.GaussianNB(), drift.ADWIN(), False)
    result = prequential(learner, SHARP)
    assert result.alarms and not result.warnings


@pytest.mark.parametrize(
    "model",
    [
        ensemble.BaggingClassifier(IDRA(), 3, seed=1),
        multiclass.OneVsRestClassifier(IDRA()),
        imblearn.RandomUnderSampler(IDRA(), {True: 0.5, False: 0.5}, seed=1),
        Discretizer(warmup=1000) | IDRA(),
        Discretizer(warmup=1000) | VFDR(),
    ],
    ids=type,
)
def test_the_end_of_a_parts_warm_up_is_no_alarm(model):
    stream = SEA(thresholds=[9, 15], concept_length=2200, seed=1)
    result = prequential(Watched(model, drift.ADWIN(), restart=True), stream, limit=2500)
    assert (result.false_alarms, result.missed_drifts) == (0, 0)


@pytest.mark.parametrize("delay", [0, 30])
def test_vfdrs_deletions_are_its_alarms(delay):
    stream = SEA(thresholds=[9, 15, 5], concept_length=3000, seed=1)
    model, rows, deletions = VFDR(adaptive=True), list(stream), []
    for n_answered, (x, y) in enumerate(rows[: len(rows) - delay], delay + 1):
        before = model.n_rules
        model.learn_one(x, y)
        deletions += [n_answered] * (model.n_rules < before)
    by_blocks, by_rows = (prequential(VFDR(adaptive=True), s, delay=delay) for s in (stream, rows))
    assert (by_blocks.route, by_rows.route, by_blocks.missed_drifts) == ("blocks", "rows", 0)
    assert by_blocks.alarms == by_rows.alarms == deletions
    assert prequential(VFDR(adaptive=True), stream, limit=50).has_detector
    assert not prequential(VFDR(), stream).has_detector


def test_a_plot_of_rule_counts_shows_the_few_beside_the_many():
    results = compare({"IDRA": IDRA(), "VFDR": VFDR()}, STEADY)
    ax = results.plot("rules", ax=plots.blank_axes())
    to_height = ax.transData + ax.transAxes.inverted()
    few, many = (to_height.transform((0, results[name].rules))[1] for name in ("VFDR", "IDRA"))
    assert 0.1 < few < many < 1
    assert results["VFDR"].plot("rules", ax=plots.blank_axes()).get_yscale() == "linear"


def test_a_printed_table_has_a_streams_usual_measures():
    columns = list(compare({"a": VFDR(), "b": VFDR(adaptive=True)}, STEADY).table())
    assert columns[:3] + columns[-3:] == [
        *("accuracy", "kappa", "kappa_t"),
        *("rules", "seconds", "unanswered"),
    ]


def test_looking_at_the_rules_is_not_timed(monkeypatch):
    clock = [0.0]

    class Slow(naive_bayes.GaussianNB):
        def learn_one(self, x, y):
            clock[0] += 1

        def rules(self):
            clock[0] += 1000
            return RuleSet()

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    result = prequential(Slow(), STEADY, limit=25, window=10, history=True)
    assert (result.seconds, result.windows["seconds"].tolist()) == (25, [10, 10, 5])
