"""What a learner's kernels must offer, and the loop that runs them over a block."""

from collections.abc import Callable
from typing import Any, NamedTuple

from streamrules.core.arrays import Doubles, Floats, Ints
from streamrules.core.bundle import Bundle
from streamrules.core.compiled import template


class Lessons(Bundle):
    """Encoded rows to predict and to learn.

    Step 2i predicts `asked[i]`, and step 2i + 1 learns `taught[i - lead]`. Rows may have more
    columns, and `probabilities` more classes, than the learner has met so far.
    """

    asked: Floats
    choices: Ints
    probabilities: Floats
    taught: Floats
    labels: Ints
    weights: Floats
    lead: int
    same: bool  # `taught` is `asked`, so a row need be located only once


class Kernels(NamedTuple):
    """A learner's compiled half. Each kernel takes the learner's state first.

    `predict(state, row, out)` writes probabilities, returns the class, and changes nothing else.
    `learn(state, row, label, weight)` returns whether the learner's `_upkeep` is due.
    `run(state, lessons, start, stop)` does both for a block, through `interleave`.
    """

    predict: Callable[[Any, Doubles, Doubles], int]
    learn: Callable[[Any, Doubles, int, float], bool]
    run: Callable[[Any, Lessons, int, int], tuple[int, bool]]


@template
def interleave(
    locate: Callable[[Any, Floats], None],
    answer: Callable[[Any, Floats, Floats], int],
    update: Callable[[Any, Floats, int, float], bool],
    state: Any,
    lessons: Lessons,
    start: int,
    stop: int,
) -> tuple[int, bool]:
    """Take steps up to `stop` or until upkeep is due. Return the next step, and whether it is.

    `locate` notes in the state's scratch space which rules cover a row, for `answer` and `update`.
    """
    step = start
    due = False
    while step < stop and not due:
        asking = step & 1 == 0
        i = step >> 1 if asking else (step >> 1) - lessons.lead
        if i < len(lessons.asked) if asking else i >= 0 and lessons.labels[i] >= 0:
            row = lessons.asked[i] if asking else lessons.taught[i]
            if asking or step == start or not lessons.same:
                locate(state, row)
            if asking:
                lessons.choices[i] = answer(state, row, lessons.probabilities[i])
            else:
                due = update(state, row, lessons.labels[i], lessons.weights[i])
        step += 1
    return step, due
