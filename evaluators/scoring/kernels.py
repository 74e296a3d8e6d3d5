"""The kernels that score each row, and add up the sums that `measures.formulas` needs.

Each row becomes one OUTCOME record. `mark_baselines` fills the fields that depend on the stream
alone, and `mark_answers` and `rank_answers` those that depend on a learner. `add_up` and
`add_to_histogram` then sum any run of records.
"""

import math
from typing import NamedTuple

import numpy as np

from streamrules.jit.arrays import Floats, Ints, Records
from streamrules.jit.bundle import Bundle
from streamrules.jit.compiling import inlined, kernel
from streamrules.jit.instructions import lowest_bit
from streamrules.kernels.numeric import first_largest, total
from streamrules.measures import formulas
from streamrules.measures.formulas import CALIBRATION_BINS, CHOSEN, LEAST_PROBABILITY, RIGHT, TRUE

RANK_BINS = 2**14
_BITS = 32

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
HISTOGRAM_SUMS = (
    *("rest", "positives", "probability", "squared", *formulas.RANK_SUMS),
    *("other precision", "other top"),
)
"""What `drain` returns. The class in focus is the positive one, but for the last two."""
_class_terms, _rank_terms = inlined(formulas.class_terms), inlined(formulas.rank_terms)


class CodedLabels(NamedTuple):
    """Class codes, -1 for none, and weights."""

    codes: Ints
    weights: Floats


class CodedAnswers(NamedTuple):
    """A learner's answers, with tables that turn its numbering of classes into the tally's."""

    choices: Ints
    probabilities: Floats
    choice_codes: Ints  # by choice plus one: the first entry is -1, for no answer
    truth_codes: Ints
    columns: Ints  # the column of `probabilities` for each class, or -1


class LearnedLabels(NamedTuple):
    """The class counts and the latest label that the baselines have learned."""

    counts: Floats
    window_counts: Floats
    last: Ints


class AnswerCounts(NamedTuple):
    """The weights of one learner's answers so far."""

    confusion: Floats  # [truth, choice]; the last column is for no answer
    calibration: Floats  # [bin of confidence, (weight, confidence, right)]


class RankHistogram(Bundle):
    """The rows by their probability of the class in focus. Those in one bin count as tied."""

    weights: Floats  # [bin, (rest, focus)]
    used: Ints  # a bit for each bin that has rows, so that a short window is quick to go through
    sums: Floats  # the first four of the HISTOGRAM_SUMS

    @classmethod
    def empty(cls) -> "RankHistogram":
        """Return one that has no rows."""
        return cls(np.zeros((RANK_BINS, 2)), np.zeros(RANK_BINS // _BITS, np.int64), np.zeros(4))


@inlined
def _would_lead(counts: Floats, leader: int, label: int, weight: float) -> bool:
    """Tell whether a class is the majority once the current row is counted."""
    count = counts[label] + weight
    return bool((count > counts[leader]) | ((count == counts[leader]) & (label <= leader)))


@inlined
def _learn_label(known: LearnedLabels, train: CodedLabels, expired: CodedLabels, j: int) -> None:
    if train.codes[j] >= 0:
        known.counts[train.codes[j]] += train.weights[j]
        known.window_counts[train.codes[j]] += train.weights[j]
        known.last[0] = train.codes[j]
    gone = j - (len(train.codes) - len(expired.codes))
    if gone >= 0 and expired.codes[gone] >= 0:
        known.window_counts[expired.codes[gone]] -= expired.weights[gone]


@kernel
def mark_baselines(
    known: LearnedLabels,
    rows: CodedLabels,
    train: CodedLabels,
    due: Ints,
    expired: CodedLabels,
    out: Records,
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
def _probability(answers: CodedAnswers, row: int, label: int) -> float:
    column = answers.columns[label]
    return answers.probabilities[row, column] if column >= 0 else 0.0


@kernel
def rank_answers(answers: CodedAnswers, outcomes: Records, column: int) -> None:
    """Note each row's probability in this column, if there is one, and its bin."""
    for i in range(len(outcomes)):
        probability = _clipped(answers.probabilities[i, column] if column >= 0 else 0.0)
        # Fourth roots give narrow bins near 0 and 1, as log odds would, at a fraction of the cost.
        depth = math.sqrt(math.sqrt(2 * _clipped(min(probability, 1 - probability))))
        rank = (1 + math.copysign(1 - depth, probability - 0.5)) * (RANK_BINS / 2)
        outcomes[i]["probability"], outcomes[i]["rank"] = probability, int(rank)


@inlined
def _calibrate(calibration: Floats, answers: CodedAnswers, outcomes: Records) -> None:
    for i in range(len(outcomes)):
        outcome = outcomes[i]
        if outcome["choice"] >= 0:
            confidence = _clipped(_probability(answers, i, outcome["choice"]))
            sums = calibration[min(int(confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1)]
            weight, right = outcome["weight"], outcome["choice"] == outcome["truth"]
            sums[0] += weight
            sums[1] += weight * confidence
            sums[2] += weight * right


@kernel
def mark_answers(counts: AnswerCounts, answers: CodedAnswers, outcomes: Records) -> tuple[int, int]:
    """Note each row's answer. Return how many rows are scored, and how many of those had none."""
    scored = unanswered = 0
    for i in range(len(outcomes)):
        outcome = outcomes[i]
        outcome["choice"], outcome["likelihood"] = -1, 1.0
        if outcome["weight"] > 0:
            truth = answers.truth_codes[outcome["truth"]]
            choice = answers.choice_codes[answers.choices[i] + 1]
            outcome["truth"], outcome["choice"] = truth, choice
            if choice >= 0:
                outcome["likelihood"] = _clipped(_probability(answers, i, truth))
            column = choice if choice >= 0 else len(counts.confusion)
            counts.confusion[truth, column] += outcome["weight"]
            scored += 1
            unanswered += int(choice < 0)
    _calibrate(counts.calibration, answers, outcomes)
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
        whole += weight
        correct += right
        loss -= weight * outcome["likelihood"]
        majority += weight * outcome["majority"]
        no_change += weight * outcome["no_change"]
        repeat += weight * outcome["repeat"]
        leader += weight * outcome["leader"]
        recent += weight * outcome["window_leader"]
        faded_right = fading * faded_right + right
        faded_whole = fading * faded_whole + weight
    faded[0], faded[1] = faded_right, faded_whole
    added = (whole, correct, loss, majority, no_change, repeat, leader, recent, answered)
    for i in range(len(added)):
        sums[i] += added[i]


@kernel
def add_to_histogram(histogram: RankHistogram, outcomes: Records, focus: int) -> None:
    """Count the rows that are scored and have an answer."""
    rest = positives = probability = squared_error = 0.0
    for i in range(len(outcomes)):
        outcome = outcomes[i]
        if outcome["choice"] >= 0:
            weight, rank = outcome["weight"], np.int64(outcome["rank"])
            hit = int(outcome["truth"] == focus)
            histogram.weights[rank, hit] += weight
            histogram.used[rank // _BITS] |= 1 << rank % _BITS
            rest += weight * (1 - hit)
            positives += weight * hit
            probability += weight * outcome["probability"]
            squared_error += weight * (outcome["probability"] - hit) ** 2
    for i, added in enumerate((rest, positives, probability, squared_error)):
        histogram.sums[i] += added


@kernel
def drain(source: RankHistogram, target: RankHistogram, share: float) -> tuple[float, ...]:
    """Return a histogram's HISTOGRAM_SUMS, and empty it, adding this share of it to another."""
    sums = source.sums[0], source.sums[1], source.sums[2], source.sums[3]
    n_rest, n_focus = sums[:2]
    rest_below = focus_below = wins = gap = precision = top = other_precision = other_top = 0.0
    for word in range(len(source.used)):
        bits = source.used[word]
        target.used[word] |= bits if share else 0
        source.used[word] = 0
        while bits:
            rank = word * _BITS + lowest_bit(bits)
            bits &= bits - 1
            rest, focus = source.weights[rank, 0], source.weights[rank, 1]
            for side in range(2):
                target.weights[rank, side] += share * source.weights[rank, side]
                source.weights[rank, side] = 0.0
            rest_above = max(n_rest - rest_below - rest, 0.0)
            focus_above = max(n_focus - focus_below - focus, 0.0)
            terms = _rank_terms(rest, focus, rest_above, focus_above, n_rest, n_focus)
            wins += terms[0]
            gap = max(gap, terms[1])
            precision += terms[2]
            top += terms[3]
            terms = _rank_terms(focus, rest, focus_below, rest_below, n_focus, n_rest)
            other_precision += terms[2]
            other_top += terms[3]
            rest_below += rest
            focus_below += focus
    for i in range(len(sums)):
        target.sums[i] += share * sums[i]
        source.sums[i] = 0.0
    return (*sums, wins, gap, precision, top, other_precision, other_top)


@kernel
def agreement(margins: Floats) -> tuple[float, float]:
    """Return the weight that chance would get right, and the geometric mean of the recalls."""
    true, chosen, right = margins[TRUE], margins[CHOSEN], margins[RIGHT]
    weight, n_classes, chance, g_mean = total(true), 0, 0.0, 1.0
    for label in range(len(true)):
        n_classes += true[label] > 0
    for label in range(len(true)):
        if true[label] > 0:
            terms = _class_terms(true[label], chosen[label], right[label], weight, n_classes)
            chance += terms[0]
            g_mean *= terms[1]
    return chance, g_mean if n_classes > 1 else math.nan
