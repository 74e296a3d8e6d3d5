"""The kernels that every learner needs, as templates: one row, or a whole batch."""

import functools
from array import array
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from streamrules.data.schema import Layout, Schema
from streamrules.data.values import Row
from streamrules.jit import objects
from streamrules.jit.arrays import Doubles, Flags, Floats, Ints
from streamrules.jit.bundle import Bundle, derived
from streamrules.jit.compiling import compiled_for, direct, inlined, kernel, template
from streamrules.jit.objects import Object

DECLINED = -2
"""What a kernel returns, having changed nothing, if its gate is shut or its row is unusual."""
_OPEN, _BUSY = range(2)


class LearnerState(Bundle):
    """The base of a learner's arrays."""

    @derived
    def n_updates(self) -> Ints:
        """How often `learn` has run, which tells an interrupted call whether its row went in."""
        return np.zeros(1, np.int64)

    @derived
    def gate(self) -> Flags:
        """Whether kernels may take a dict without the learner's lock, and whether one is doing so.

        A kernel holds the interpreter's lock, so it needs no other while the model is whole and
        no maintenance is due. Taking the learner's would cost as much as the row.
        """
        return np.zeros(2, np.bool_)

    def set_gate(self, is_open: bool) -> None:
        """Open or shut the `gate`."""
        self.gate[_OPEN] = is_open

    @property
    def is_open(self) -> bool:
        """Whether the `gate` is open."""
        return bool(self.gate[_OPEN])

    @derived
    def by_rule(self) -> Flags:
        """Whether a rule gave the latest answer, and not the fallback. `answer` sets it."""
        return np.zeros(1, np.bool_)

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
    by_rule: Flags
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

    predict: Callable[[Any, Object, Layout, bytearray], int]
    learn: Callable[[Any, Object, Layout, int, float, float], int]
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


@inlined
def _encode(x: Object, layout: Layout, row: Floats) -> bool:
    """Encode a dict, and say if it is usual: known features, finite numbers, known categories."""
    columns, vocabularies = objects.item_of(layout, 1), objects.item_of(layout, 2)
    has_categories, position = objects.size_of(vocabularies) > 0, 0
    for index in range(len(row)):
        row[index] = np.nan
    for _ in range(objects.size_of(x)):
        position, name, cell = objects.next_entry(x, position)
        column = objects.look_up(columns, name)
        if objects.is_none(cell):
            continue
        if objects.is_none(column) or objects.as_index(column) >= len(row):
            return False
        if has_categories:
            vocabulary = objects.look_up(vocabularies, column)
            cell = cell if objects.is_none(vocabulary) else objects.look_up(vocabulary, cell)
        number = objects.as_float(cell)
        if np.isinf(number):
            return False
        row[objects.as_index(column)] = number
    return True


@kernel
def _encode_in_place(x: Object, layout: Layout) -> bool:
    return _encode(x, layout, objects.floats_in(objects.item_of(layout, 0)))


def usual_row(schema: Schema, x: Row) -> Doubles | None:
    """Encode a usual row, sooner than the schema would. Hold the learner's lock."""
    is_usual = type(x) is dict and direct[_encode_in_place](x, schema.layout)
    return array("d", schema.layout[0]) if is_usual else None


@inlined
def _admits(state: LearnerState, x: Object, layout: Layout, row: Floats) -> bool:
    """Encode a dict, and say if it may go on. None stands for a row that is encoded already."""
    if objects.is_none(x):
        return True
    if state.gate[_BUSY] or not state.gate[_OPEN]:
        return False
    state.gate[_BUSY] = True  # A cell's own `__float__` could let another thread run.
    is_usual = _encode(x, layout, row)
    state.gate[_BUSY] = False
    return bool(is_usual and state.gate[_OPEN])


@template
def predict_row(
    locate: Locate, answer: Answer, state: Any, x: Object, layout: Layout, out: bytearray
) -> int:
    """Write one row's probabilities to `out`, and return its class or DECLINED."""
    row = objects.floats_in(objects.item_of(layout, 0))
    if not _admits(state, x, layout, row):
        return DECLINED
    locate(state, row)
    return answer(state, row, objects.floats_in(out))


@template
def learn_row(
    locate: Locate,
    update: Update,
    state: Any,
    x: Object,
    layout: Layout,
    label: int,
    weight: float,
    target: float,
) -> int:
    """Learn one row. Return 1 if maintenance is due, 0 if not, or DECLINED."""
    row = objects.floats_in(objects.item_of(layout, 0))
    if not _admits(state, x, layout, row):
        return DECLINED
    locate(state, row)
    state.n_updates[0] += 1
    state.target[0] = target
    is_due = update(state, row, label, weight)
    state.gate[_OPEN] &= not is_due
    return int(is_due)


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
                batch.by_rule[tested] = state.by_rule[0]
        located = -1 if learning else tested
        tested, trained = tested + int(not learning), trained + int(learning)
    batch.done[0], batch.done[1] = tested, trained
    return maintenance_due
