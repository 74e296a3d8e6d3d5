import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from river import base, datasets, metrics, tree, utils

from evaluators import compare, prequential
from generators import SEA
from streamrules import CREA, IDRA, InputError
from streamrules.data.block import Block
from streamrules.streams.stream import Stream
from tests.references import scoring


class Parrot(base.Classifier):
    """Answers what the row tells it to, and notes the order of events."""

    def __init__(self):
        self.stamps = []

    def learn_one(self, x, y):
        self.stamps.append(f"learn {x['t']}")

    def predict_proba_one(self, x):
        self.stamps.append(f"ask {x['t']}")
        if "p" in x:
            return {0: 1 - x["p"], 1: x["p"]}
        return {x["say"]: 1.0} if "say" in x else {}


def script(truths, guesses):
    pairs = enumerate(zip(truths, guesses, strict=True))
    return [({"t": t} | ({} if say is None else {"say": say}), y) for t, (y, say) in pairs]


class InBlocks(Stream):
    def __init__(self, rows, size):
        super().__init__()
        self.rows, self.size = rows, size

    def blocks(self):
        return (Block.of(self.rows[i : i + self.size]) for i in range(0, len(self.rows), self.size))


EXAMPLE = script([0, 0, 1, 1, 1, 0, 1, 1], [0, 1, 1, 1, 0, 0, 1, 1])


@pytest.mark.reference
def test_worked_example():
    result = prequential(Parrot(), EXAMPLE, window=4, fading=0.5)
    assert [result.accuracy, result.kappa, result.kappa_t, result.kappa_m] == pytest.approx(
        [0.75, 0.4667, 0.3333, 0], abs=1e-4
    )
    last = result.windows.iloc[-1]
    assert last[["accuracy", "kappa", "kappa_t", "kappa_m"]].tolist() == [0.75, 0.5, 0.5, 0]
    assert result.fading_accuracy == pytest.approx(0.9294, abs=1e-4)


@given(
    pairs=st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from(["a", "b", "z", None])), min_size=6
    ),
    window=st.integers(1, 9),
    warmup=st.integers(0, 5),
    delay=st.integers(0, 4),
    size=st.integers(1, 12),
)
@pytest.mark.reference
def test_measures_agree_with_the_reference(pairs, window, warmup, delay, size):
    truths, guesses = map(list, zip(*pairs, strict=True))
    stream = InBlocks(script(truths, guesses), size)
    result = prequential(Parrot(), stream, window=window, warmup=warmup, delay=delay)
    expected = scoring.measures(truths, guesses, range(warmup, len(pairs)), delay)
    got = {name: result.baselines.get(name, getattr(result, name, None)) for name in expected}
    assert got == pytest.approx(expected, nan_ok=True)
    ends = [*range(warmup + window, len(pairs), window), len(pairs)]
    assert result.windows["row"].tolist() == ends
    for end, line in zip(ends, result.windows.to_dict("records"), strict=True):
        rows = range(max(end - window, warmup), end)
        expected = scoring.measures(truths, guesses, rows, delay, window)
        assert {name: line[name] for name in expected} == pytest.approx(expected, nan_ok=True)


def test_weighted_measures_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    p, weights = random.random(3000), random.random(3000)
    truths = (random.random(3000) < p**2).astype(int)
    rows = [
        ({"t": 0, "p": a}, int(y), {"w": w}) for a, y, w in zip(p, truths, weights, strict=True)
    ]
    result = prequential(Parrot(), rows)

    def by_sklearn(name, answers, **options):
        value = getattr(sklearn.metrics, name)(truths, answers, sample_weight=weights, **options)
        return pytest.approx(value, abs=1e-4)

    assert result.log_loss == by_sklearn("log_loss", p)
    assert result.auc == by_sklearn("roc_auc_score", p)
    assert result.kappa == by_sklearn("cohen_kappa_score", p > 0.5)
    assert result.balanced_accuracy == by_sklearn("balanced_accuracy_score", p > 0.5)
    assert result.confusion.to_numpy() == by_sklearn("confusion_matrix", p > 0.5)
    assert result.per_class["precision"].to_numpy() == by_sklearn(
        "precision_score", p > 0.5, average=None
    )
    assert result.per_class["recall"].to_numpy() == by_sklearn(
        "recall_score", p > 0.5, average=None
    )


def test_without_fading_the_fading_accuracy_is_the_accuracy():
    assert prequential(Parrot(), EXAMPLE, fading=1).fading_accuracy == 0.75


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    rows = [({"t": 0, "p": 0.95}, int(t % 4 > 0)) for t in range(100)]
    assert prequential(Parrot(), rows).calibration_error == pytest.approx(0.2)


def test_no_answer_is_wrong_and_is_not_a_class():
    result = prequential(Parrot(), script("abab", [None, "b", "a", "b"]))
    assert (result.accuracy, result.unanswered) == (0.75, 1)
    assert result.confusion.to_dict() == {"a": {"a": 1, "b": 0}, "b": {"a": 0, "b": 2}}
    assert result.per_class["recall"].tolist() == [0.5, 1]


def test_a_row_without_a_label_is_only_predicted():
    model = Parrot()
    result = prequential(model, script(["a", None], "aa"))
    assert (result.rows, result.unlabelled, result.accuracy) == (1, 1, 1)
    assert model.stamps == ["ask 0", "learn 0", "ask 1"]


def test_a_delay_that_outlasts_the_stream_is_a_finding():
    with pytest.warns(UserWarning, match="longer than the whole source"):
        assert prequential(IDRA(), SEA(seed=1), limit=500, delay=500).findings
    assert not prequential(IDRA(), SEA(seed=1), limit=500, delay=400).findings


def test_delayed_labels_arrive_late_and_all_arrive():
    model = Parrot()
    prequential(model, script("aaa", "aaa"), delay=1)
    assert model.stamps == ["ask 0", "ask 1", "learn 0", "ask 2", "learn 1", "learn 2"]


def test_river_metrics_roll_keep_weights_and_count_once():
    rows = [(x, y, {"w": t + 1.0}) for t, (x, y) in enumerate(EXAMPLE)]
    shared = metrics.ConfusionMatrix()
    extras = [
        utils.Rolling(metrics.Accuracy, window_size=4),
        metrics.Precision(cm=shared) + metrics.Recall(cm=shared),
    ]
    result = prequential(Parrot(), rows, window=4, metrics=extras)
    assert result.metrics == pytest.approx(
        {"RollingAccuracy": 21 / 26, "Precision": 22 / 24, "Recall": 22 / 27}
    )
    assert shared.total_weight == 36
    assert result.windows["accuracy"].iloc[-1] == 21 / 26


def test_compare_reads_once_and_takes_any_river_classifier():
    learners = {"idra": IDRA(warmup=50), "tree": tree.HoeffdingTreeClassifier()}
    results = compare(learners, iter(datasets.Phishing()), metrics=metrics.F1(), limit=1050)
    alone = prequential(tree.HoeffdingTreeClassifier(), datasets.Phishing(), limit=1050)
    assert results.table().loc["tree", "accuracy"] == alone.accuracy > 0.8
    assert results["idra"].metrics["F1"] != results["tree"].metrics["F1"]
    windows = results["idra"].windows
    assert windows["row"].tolist() == [1000, 1050]
    assert windows["rules"].iloc[-1] == learners["idra"].n_rules
    assert 0 < windows["seconds"].sum() <= results["idra"].seconds
    assert math.isnan(results.table().loc["tree", "rules"])


def test_memory_does_not_grow_with_the_rows():
    def peak(rows):
        tracemalloc.start()
        prequential(IDRA(), SEA(concept_length=rows // 4, seed=0), window=10_000, delay=10)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(4000)
    assert peak(1_000_000) - peak(100_000) < 500_000


def test_plot_draws_each_learner_and_drift_on_the_given_axes():
    results = compare({"IDRA": IDRA(), "_$a": CREA()}, SEA(concept_length=2000, seed=0))
    ax = Figure().subplots()
    assert results.plot(ax=ax, cumulative=True) is ax
    assert list(ax.lines[0].get_ydata()) == results["IDRA"].windows["cumulative_accuracy"].tolist()
    assert [line.get_xdata()[0] for line in ax.lines[2:]] == [2000, 4000, 6000]
    assert len(ax.get_legend().get_texts()) == 3


@pytest.mark.parametrize(
    ("learner", "stream", "options", "message"),
    [
        (IDRA(), SEA(), {"window": 0}, "window"),
        (IDRA(), SEA(), {"delay": -1}, "delay"),
        (IDRA(), SEA(), {"metrics": "f1"}, "River metrics"),
        (IDRA, SEA(), {}, "not its class"),
        (IDRA(), "bank.csv", {}, "streamrules.read"),
        (IDRA(), [], {}, "nothing to score"),
        (IDRA(), datasets.synth.Agrawal(), {}, "never ends"),
    ],
)
def test_mistakes(learner, stream, options, message):
    with pytest.raises(InputError, match=message):
        prequential(learner, stream, **options)


@pytest.mark.parametrize("name", ["accuracy", "row", "cost"])
def test_an_extra_metric_cannot_take_the_name_of_a_measure(name):
    with pytest.raises(InputError, match=f"'{name}' names a built-in measure"):
        prequential(IDRA(), SEA(seed=1), metrics={name: metrics.Recall()})


def test_a_plain_run_loads_no_report_study_or_validation():
    program = (
        "import sys, streamrules; from evaluators import prequential;"
        "print(prequential(streamrules.IDRA(), [({'a': 1}, 'yes')] * 9), *sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    unwanted = {f"evaluators.{name}" for name in ("reporting", "experiments", "validation")}
    assert not {*unwanted, "jinja2", "matplotlib", "scipy.special"} & set(loaded)
