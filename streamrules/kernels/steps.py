"""The kernels that every learner needs, as templates: one row, or a whole batch."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from streamrules.jit.arrays import Doubles, Floats, Ints, Packed
from streamrules.jit.bundle import Bundle, derived
from streamrules.jit.compiling import compiled_for, template
from streamrules.jit.instructions import as_array
from streamrules.kernels.numeric import has_infinity

REFUSED = -2
"""What a kernel returns for a row with an infinity, having changed nothing."""


class LearnerState(Bundle):
    """The base of a learner's arrays."""

    @derived
    def n_updates(self) -> Ints:
        """How often `learn` has run, which tells an interrupted call whether its row went in."""
        return np.zeros(1, np.int64)

    @derived
    def target(self) -> Floats:
        """For a regressor, the number that goes with the row that is being learned."""
        return np.zeros(1)


class EncodedBatch(Bundle):
    """A `Batch` as arrays, with room for the answers.

    Rows may have more columns, and `probabilities` more classes, than the learner has met so far.
    """

    test: Floats
    choices: Ints
    probabilities: Floats
    train: Floats
    labels: Ints  # -1 for a row that is not to be learned
    targets: Floats  # read only by a regressor
    weights: Floats
    due: Ints
    done: Ints  # how many rows have been predicted, and how many learned
    same: bool  # `train` is `test`, so a row need be located only once


class Kernels:
    """A learner's compiled entry points. Each kernel takes the learner's state first.

    They are the learner's own `locate`, `answer` and `update`, put into this module's templates.
    `locate` notes in the state's scratch space which rules cover a row. `answer` writes
    probabilities and returns the class. `update` returns whether maintenance is due.
    """

    predict: Callable[[Any, Packed, Doubles], int]
    learn: Callable[[Any, Packed, int, float], int]
    run: Callable[[Any, EncodedBatch, int, int], bool]

    def __init__(self, **kernels: Callable[..., Any]) -> None:
        for name, function in kernels.items():
            setattr(self, name, functools.partial(self._first_call, name, function))

    def _first_call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Put the compiled code in this attribute, which spares each row a look-up."""
        setattr(self, name, compiled := compiled_for(function, arguments))
        return compiled(*arguments)


Locate: TypeAlias = Callable[[Any, Floats], None]
Answer: TypeAlias = Callable[[Any, Floats, Floats], int]
Update: TypeAlias = Callable[[Any, Floats, int, float], bool]


@template
def predict_row(locate: Locate, answer: Answer, state: Any, row: Packed, out: Doubles) -> int:
    """Write one row's probabilities to `out`, and return its class or REFUSED."""
    if has_infinity(as_array(row)):
        return REFUSED
    locate(state, as_array(row))
    return answer(state, as_array(row), as_array(out))


@template
def learn_row(
    locate: Locate, update: Update, state: Any, row: Packed, label: int, weight: float
) -> int:
    """Learn one row. Return 1 if maintenance is due, 0 if not, or REFUSED."""
    if has_infinity(as_array(row)):
        return REFUSED
    locate(state, as_array(row))
    state.n_updates[0] += 1
    return int(update(state, as_array(row), label, weight))


@template
def run_rows(
    locate: Locate,
    answer: Answer,
    update: Update,
    state: Any,
    batch: EncodedBatch,
    n_predicted: int,
    n_learned: int,
) -> bool:
    """Predict and learn a batch's rows, up to these counts. Stop and say if maintenance is due."""
    tested, trained = batch.done[0], batch.done[1]
    located, maintenance_due = -1, False
    while (tested < n_predicted or trained < n_learned) and not maintenance_due:
        learning = trained < n_learned and batch.due[trained] <= tested
        if not learning or batch.labels[trained] >= 0:
            row = batch.train[trained] if learning else batch.test[tested]
            if not (learning and batch.same and located == trained):
                locate(state, row)
            if learning:
                state.target[0] = batch.targets[trained]
                maintenance_due = update(state, row, batch.labels[trained], batch.weights[trained])
            else:
                batch.choices[tested] = answer(state, row, batch.probabilities[tested])
        located = -1 if learning else tested
        tested, trained = tested + int(not learning), trained + int(learning)
    batch.done[0], batch.done[1] = tested, trained
    return maintenance_due
