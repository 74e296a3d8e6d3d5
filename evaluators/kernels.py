"""Per-row scoring.

Each row becomes one OUTCOME record. `mark_baselines` fills the fields that depend on the stream
alone, `mark_answers` those that depend on a learner, and `add_up` sums any run of records.
"""

import math
from typing import NamedTuple

import numpy as np

from streamrules.core.arrays import Floats, Ints, Records
from streamrules.core.compiled import inlined, kernel
from streamrules.core.numeric import first_largest

LEAST_PROBABILITY = 1e-15
AUC_BINS = 2**14
CALIBRATION_BINS = 10

OUTCOME = np.dtype(
    [
        ("weight", "f8"),  # 0 for a row that is not scored
        ("loss", "f8"),
        ("truth", "i4"),
        ("choice", "i4"),  # -1 for no answer
        ("majority", "?"),  # each of these says whether that guess was right
        ("no_change", "?"),
        ("repeat", "?"),  # the references of the kappas, which differ slightly from the baselines
        ("leader", "?"),
        ("window_leader", "?"),
    ],
    align=True,
)
SUMS = ("weight", "right", "loss", "majority", "no_change", "repeat", "leader", "window_leader")


class Labels(NamedTuple):
    """Class codes, -1 for none, and weights. They end together with the rows that they go with."""

    codes: Ints
    weights: Floats


class Replies(NamedTuple):
    """A learner's answers, with tables that turn its numbering of classes into the tally's."""

    choices: Ints
    probabilities: Floats
    of_choice: Ints  # the last entry is -1, for no answer
    of_truth: Ints
    column_of: Ints  # the column of `probabilities` for each class, or -1


class Known(NamedTuple):
    """What the baselines have been told."""

    counts: Floats
    window_counts: Floats
    last: Ints


class Totals(NamedTuple):
    """One learner's running totals."""

    confusion: Floats  # [truth, choice]; the last column is for no answer
    ranking: Floats  # [truth is the first class, bin of that class's probability]
    calibration: Floats  # [bin of confidence, (weight, confidence, right)]
    fading: Floats  # (right, weight)


@inlined
def _would_lead(counts: Floats, leader: int, label: int, weight: float) -> bool:
    """Tell whether a class is the majority once the current row is counted."""
    count = counts[label] + weight
    return bool((count > counts[leader]) | ((count == counts[leader]) & (label <= leader)))


@kernel
def mark_baselines(
    known: Known, rows: Labels, taught: Labels, expired: Labels, out: Records
) -> None:
    """`taught` become known after each row, and `expired` leave the window before it."""
    for i in range(len(out)):
        gone = i - (len(out) - len(expired.codes))
        if gone >= 0 and expired.codes[gone] >= 0:
            known.window_counts[expired.codes[gone]] -= expired.weights[gone]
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
        due = i - (len(out) - len(taught.codes))
        if due >= 0 and taught.codes[due] >= 0:
            known.counts[taught.codes[due]] += taught.weights[due]
            known.window_counts[taught.codes[due]] += taught.weights[due]
            known.last[0] = taught.codes[due]


@inlined
def _clipped(probability: float) -> float:
    floored = probability if probability > LEAST_PROBABILITY else LEAST_PROBABILITY  # NaN too.
    return floored if floored < 1.0 else 1.0


@inlined
def _rank(totals: Totals, first_class: float, truth: int, weight: float) -> None:
    # Fourth roots give narrow bins near 0 and 1, as log odds would, at a fraction of the cost.
    depth = math.sqrt(math.sqrt(2 * _clipped(min(first_class, 1 - first_class))))
    position = (1 + math.copysign(1 - depth, first_class - 0.5)) * (AUC_BINS / 2)
    totals.ranking[int(truth == 0), int(position)] += weight


@inlined
def _calibrate(totals: Totals, confidence: float, right: bool, weight: float) -> None:
    sums = totals.calibration[min(int(confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1)]
    sums[0] += weight
    sums[1] += weight * confidence
    sums[2] += weight * right


@inlined
def _probability(probabilities: Floats, column: int) -> float:
    return probabilities[column] if column >= 0 else 0.0


@inlined
def _mark(totals: Totals, replies: Replies, i: int, fading: float, outcomes: Records) -> None:
    outcome, probabilities, columns = outcomes[i], replies.probabilities[i], replies.column_of
    truth, choice = replies.of_truth[outcome["truth"]], replies.of_choice[replies.choices[i]]
    weight = outcome["weight"]
    outcome["truth"], outcome["choice"] = truth, choice
    outcome["loss"] = -math.log(_clipped(_probability(probabilities, columns[truth])))
    totals.confusion[truth, choice if choice >= 0 else len(columns)] += weight
    totals.fading[0] = fading * totals.fading[0] + weight * (choice == truth)
    totals.fading[1] = fading * totals.fading[1] + weight
    if len(columns) <= 2:
        _rank(
            totals, _probability(probabilities, columns[0]) if choice >= 0 else 0.5, truth, weight
        )
    if choice >= 0:
        confidence = _clipped(_probability(probabilities, columns[choice]))
        _calibrate(totals, confidence, choice == truth, weight)


@kernel
def mark_answers(
    totals: Totals, replies: Replies, fading: float, outcomes: Records, start: int, stop: int
) -> tuple[int, int]:
    """Return how many of the rows are scored, and how many of those had no answer."""
    scored = unanswered = 0
    for i in range(start, stop):
        if outcomes[i]["weight"] > 0:
            _mark(totals, replies, i, fading, outcomes)
            scored += 1
            unanswered += int(replies.choices[i] < 0)
    return scored, unanswered


@kernel
def add_up(outcomes: Records, start: int, stop: int, margins: Floats, sums: Floats) -> None:
    """Add to the SUMS, and to the weight of each true and each chosen class."""
    for i in range(start, stop):
        outcome = outcomes[i]
        weight = outcome["weight"]
        if weight == 0:
            continue
        margins[0, outcome["truth"]] += weight
        if outcome["choice"] >= 0:
            margins[1, outcome["choice"]] += weight
        sums[0] += weight
        sums[1] += weight * (outcome["choice"] == outcome["truth"])
        sums[2] += weight * outcome["loss"]
        sums[3] += weight * outcome["majority"]
        sums[4] += weight * outcome["no_change"]
        sums[5] += weight * outcome["repeat"]
        sums[6] += weight * outcome["leader"]
        sums[7] += weight * outcome["window_leader"]
