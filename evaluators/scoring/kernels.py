"""The kernels that score each row.

Each row becomes one OUTCOME record. `mark_baselines` fills the fields that depend on the stream
alone, `mark_answers` those that depend on a learner, and `add_up` sums any run of records.
"""

import math
from typing import NamedTuple

import numpy as np

from streamrules.jit.arrays import Floats, Ints, Records
from streamrules.jit.compiling import inlined, kernel
from streamrules.kernels.numeric import first_largest, total
from streamrules.measures.classes import LEAST_PROBABILITY

RANK_BINS = 2**14
CALIBRATION_BINS = 10

OUTCOME = np.dtype(
    [
        ("weight", "f8"),  # 0 for a row that is not scored
        ("likelihood", "f8"),  # of the true class; the tally turns it into its logarithm
        ("probability", "f8"),  # of the class in focus, which the two-class measures are about
        ("truth", "i4"),
        ("choice", "i4"),  # -1 for no answer
        ("rank", "i2"),  # the bin of that probability
        ("majority", "?"),  # each of these says whether that guess was right
        ("no_change", "?"),
        ("repeat", "?"),  # the references of the kappas, which differ slightly from the baselines
        ("leader", "?"),
        ("window_leader", "?"),
    ],
    align=True,
)
_GUESSES = ("majority", "no_change", "repeat", "leader", "window_leader")
SUMS = ("weight", "right", "loss", *_GUESSES, "answered")
TRUE, CHOSEN, RIGHT = range(3)
"""The lines of `margins`, which has the weight of each class in those three roles."""


class Labels(NamedTuple):
    """Class codes, -1 for none, and weights."""

    codes: Ints
    weights: Floats


class Replies(NamedTuple):
    """A learner's answers, with tables that turn its numbering of classes into the tally's."""

    choices: Ints
    probabilities: Floats
    of_choice: Ints  # by choice plus one: the first entry is -1, for no answer
    of_truth: Ints
    column_of: Ints  # the column of `probabilities` for each class, or -1


class Known(NamedTuple):
    """The class counts and the latest label that the baselines have learned."""

    counts: Floats
    window_counts: Floats
    last: Ints


class Totals(NamedTuple):
    """One learner's running totals."""

    confusion: Floats  # [truth, choice]; the last column is for no answer
    calibration: Floats  # [bin of confidence, (weight, confidence, right)]


@inlined
def _would_lead(counts: Floats, leader: int, label: int, weight: float) -> bool:
    """Tell whether a class is the majority once the current row is counted."""
    count = counts[label] + weight
    return bool((count > counts[leader]) | ((count == counts[leader]) & (label <= leader)))


@inlined
def _learn_label(known: Known, train: Labels, expired: Labels, j: int) -> None:
    if train.codes[j] >= 0:
        known.counts[train.codes[j]] += train.weights[j]
        known.window_counts[train.codes[j]] += train.weights[j]
        known.last[0] = train.codes[j]
    gone = j - (len(train.codes) - len(expired.codes))
    if gone >= 0 and expired.codes[gone] >= 0:
        known.window_counts[expired.codes[gone]] -= expired.weights[gone]


@kernel
def mark_baselines(
    known: Known, rows: Labels, train: Labels, due: Ints, expired: Labels, out: Records
) -> None:
    """Guess each row's label. One of `expired` leaves the window with each of the last `train`."""
    j = 0
    for i in range(len(out) + 1):
        while j < len(due) and due[j] <= i:
            _learn_label(known, train, expired, j)
            j += 1
        if i == len(out):
            return
        label, weight, outcome = rows.codes[i], rows.weights[i], out[i]
        outcome["truth"] = label
        if label >= 0:
            leader, recent = first_largest(known.counts), first_largest(known.window_counts)
            outcome["weight"] = weight
            outcome["majority"] = known.last[0] >= 0 and label == leader
            outcome["no_change"] = label == known.last[0]
            outcome["repeat"] = label == max(known.last[0], 0)
            outcome["leader"] = _would_lead(known.counts, leader, label, weight)
            outcome["window_leader"] = _would_lead(known.window_counts, recent, label, weight)


@inlined
def _clipped(probability: float) -> float:
    floored = probability if probability > LEAST_PROBABILITY else LEAST_PROBABILITY  # NaN too.
    return floored if floored < 1.0 else 1.0


@inlined
def _probability(replies: Replies, row: int, label: int) -> float:
    column = replies.column_of[label]
    return replies.probabilities[row, column] if column >= 0 else 0.0


@kernel
def rank_answers(replies: Replies, outcomes: Records, column: int) -> None:
    """Note each row's probability in this column, if there is one, and its bin."""
    for i in range(len(outcomes)):
        probability = _clipped(replies.probabilities[i, column] if column >= 0 else 0.0)
        # Fourth roots give narrow bins near 0 and 1, as log odds would, at a fraction of the cost.
        depth = math.sqrt(math.sqrt(2 * _clipped(min(probability, 1 - probability))))
        rank = (1 + math.copysign(1 - depth, probability - 0.5)) * (RANK_BINS / 2)
        outcomes[i]["probability"], outcomes[i]["rank"] = probability, int(rank)


@inlined
def _calibrate(calibration: Floats, replies: Replies, outcomes: Records) -> None:
    for i in range(len(outcomes)):
        outcome = outcomes[i]
        if outcome["choice"] >= 0:
            confidence = _clipped(_probability(replies, i, outcome["choice"]))
            sums = calibration[min(int(confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1)]
            weight, right = outcome["weight"], outcome["choice"] == outcome["truth"]
            sums[0] += weight
            sums[1] += weight * confidence
            sums[2] += weight * right


@kernel
def mark_answers(totals: Totals, replies: Replies, outcomes: Records) -> tuple[int, int]:
    """Return how many of the rows are scored, and how many of those had no answer."""
    scored = unanswered = 0
    for i in range(len(outcomes)):
        outcome = outcomes[i]
        outcome["choice"], outcome["likelihood"] = -1, 1.0
        if outcome["weight"] > 0:
            truth = replies.of_truth[outcome["truth"]]
            choice = replies.of_choice[replies.choices[i] + 1]
            outcome["truth"], outcome["choice"] = truth, choice
            if choice >= 0:
                outcome["likelihood"] = _clipped(_probability(replies, i, truth))
            column = choice if choice >= 0 else len(totals.confusion)
            totals.confusion[truth, column] += outcome["weight"]
            scored += 1
            unanswered += int(choice < 0)
    _calibrate(totals.calibration, replies, outcomes)
    return scored, unanswered


@kernel
def add_up(outcomes: Records, margins: Floats, sums: Floats, fading: float, faded: Floats) -> None:
    """Add to the SUMS and the margins, and carry on the fading sums of right and of all weight."""
    whole = correct = loss = majority = no_change = repeat = leader = recent = answered = 0.0
    faded_right, faded_whole = faded[0], faded[1]
    for i in range(len(outcomes)):
        outcome = outcomes[i]
        weight, truth, choice = outcome["weight"], outcome["truth"], outcome["choice"]
        if weight == 0:
            continue
        right = weight * (choice == truth)
        margins[TRUE, truth] += weight
        margins[RIGHT, truth] += right
        if choice >= 0:
            margins[CHOSEN, choice] += weight
            answered += weight
        whole, correct, loss = (
            whole + weight,
            correct + right,
            loss - weight * outcome["likelihood"],
        )
        majority += weight * outcome["majority"]
        no_change += weight * outcome["no_change"]
        repeat += weight * outcome["repeat"]
        leader += weight * outcome["leader"]
        recent += weight * outcome["window_leader"]
        faded_right, faded_whole = fading * faded_right + right, fading * faded_whole + weight
    faded[0], faded[1] = faded_right, faded_whole
    added = (whole, correct, loss, majority, no_change, repeat, leader, recent, answered)
    for i in range(len(added)):
        sums[i] += added[i]


@kernel
def agreement(margins: Floats) -> tuple[float, float]:
    """Return the weight that chance would get right, and the geometric mean of the recalls."""
    whole, chance, log_recalls, n_classes = total(margins[TRUE]), 0.0, 0.0, 0
    for label in range(margins.shape[1]):
        if margins[TRUE, label] > 0:
            chance += margins[TRUE, label] / whole * margins[CHOSEN, label]
            recall = margins[RIGHT, label] / margins[TRUE, label]
            log_recalls += math.log(recall) if recall > 0 else -math.inf
            n_classes += 1
    return chance, math.exp(log_recalls / n_classes) if n_classes > 1 else math.nan
