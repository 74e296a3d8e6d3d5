"""What a learner's kernels must offer, and the loop that runs them over a block."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from streamrules.core.arrays import Doubles, Floats, Ints, Packed
from streamrules.core.bundle import Bundle
from streamrules.core.compiled import template
from streamrules.core.instructions import as_array
from streamrules.core.numeric import has_infinity

REFUSED = -2
"""What a kernel returns for a row with an infinity, having changed nothing."""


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

    They are the learner's own `locate`, `answer` and `update`, put into this module's templates.
    `locate` notes in the state's scratch space which rules cover a row. `answer` writes
    probabilities and returns the class. `update` returns whether the learner's `_upkeep` is due.
    """

    predict: Callable[[Any, Packed, Doubles], int]
    learn: Callable[[Any, Packed, int, float], int]
    run: Callable[[Any, Lessons, int, int], tuple[int, bool]]


Locate: TypeAlias = Callable[[Any, Floats], None]
Answer: TypeAlias = Callable[[Any, Floats, Floats], int]
Update: TypeAlias = Callable[[Any, Floats, int, float], bool]


@template
def ask(locate: Locate, answer: Answer, state: Any, row: Packed, out: Doubles) -> int:
    if has_infinity(as_array(row)):
        return REFUSED
    locate(state, as_array(row))
    return answer(state, as_array(row), as_array(out))


@template
def teach(
    locate: Locate, update: Update, state: Any, row: Packed, label: int, weight: float
) -> int:
    if has_infinity(as_array(row)):
        return REFUSED
    locate(state, as_array(row))
    return int(update(state, as_array(row), label, weight))


@template
def interleave(
    locate: Locate,
    answer: Answer,
    update: Update,
    state: Any,
    lessons: Lessons,
    start: int,
    stop: int,
) -> tuple[int, bool]:
    """Take steps up to `stop` or until upkeep is due. Return the next, and whether it is."""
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
