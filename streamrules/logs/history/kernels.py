"""Counting each key's earlier rows, and averaging its latest outcomes.

Each key has a queue of times and a queue of outcomes. The queues of one kind share a `pool`, in
which a line of `spans` says where each lies. A queue that is full moves to the free end of the
pool, which starts at `top[0]`. Ten million rows with a million keys need about 300 MB.
"""

import math
from typing import Any, TypeAlias

from numpy.typing import NDArray

from streamrules.jit.arrays import Floats, Ints
from streamrules.jit.compiling import inlined, kernel
from streamrules.logs.history import DAY, RATE_WINDOWS

START, STOP, END, FORGOTTEN = range(4)
MONTH = 30 * DAY
SHORT, MIDDLE, LONG = RATE_WINDOWS
_Queues: TypeAlias = tuple[Ints, NDArray[Any], Ints]


@kernel
def advance(
    times: _Queues,
    outcomes: _Queues,
    keys: Ints,
    asked: Ints,
    due_keys: Ints,
    due_values: Floats,
    due_before: Ints,
    features: Floats,
    row: int,
    due: int,
) -> tuple[int, int]:
    """Fill in each row's features and count it. An outcome counts before its row in `due_before`.

    Start at `row` and `due`, and return where that ended, which is early if a pool is full.
    """
    while row < len(keys) or due < len(due_keys):
        if due < len(due_keys) and due_before[due] <= row:
            if due_keys[due] >= 0 and not _add_outcome(outcomes, due_keys[due], due_values[due]):
                break
            due += 1
            continue
        key = keys[row]
        if key >= 0:
            _count_rows(times, key, asked[row], features, row)
            _average_outcomes(outcomes, key, features, row)
            if not _add_time(times, key, asked[row]):
                break
        row += 1
    return row, due


@inlined
def _count_rows(times: _Queues, key: int, now: int, features: Floats, row: int) -> None:
    spans, pool, _ = times
    start = spans[key, START]
    stop = _first_from(pool, start, spans[key, STOP], now)
    features[0, row] = spans[key, FORGOTTEN] + stop - start
    features[1, row] = stop - _first_from(pool, start, stop, now - DAY)
    features[2, row] = stop - _first_from(pool, start, stop, now - MONTH)
    features[3, row] = (now - pool[stop - 1]) / DAY if stop > start else math.nan


@inlined
def _first_from(pool: Ints, low: int, high: int, time: int) -> int:
    """Return the first place from `low` to `high` whose time is not before this one."""
    while low < high:
        middle = (low + high) // 2
        if pool[middle] < time:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _average_outcomes(outcomes: _Queues, key: int, features: Floats, row: int) -> None:
    """Add up anew each time. A running sum would keep the rounding error of one absurd amount."""
    spans, pool, _ = outcomes
    start, stop = spans[key, START], spans[key, STOP]
    if stop > start:
        short, middle = max(stop - SHORT, start), max(stop - MIDDLE, start)
        total = _sum(pool, short, stop)
        features[4, row] = total / (stop - short)
        total += _sum(pool, middle, short)
        features[5, row] = total / (stop - middle)
        features[6, row] = (total + _sum(pool, start, middle)) / (stop - start)


@inlined
def _sum(pool: Floats, start: int, stop: int) -> float:
    first = second = third = 0.0  # Three sums at once take a third of the time.
    while start + 3 <= stop:
        first += pool[start]
        second += pool[start + 1]
        third += pool[start + 2]
        start += 3
    for place in range(start, stop):
        first += pool[place]
    return first + second + third


@inlined
def _add_outcome(outcomes: _Queues, key: int, value: float) -> bool:
    if not _make_room(outcomes, key):
        return False
    spans, pool, _ = outcomes
    pool[spans[key, STOP]] = value
    spans[key, STOP] += 1
    spans[key, START] = max(spans[key, START], spans[key, STOP] - LONG)
    return True


@inlined
def _add_time(times: _Queues, key: int, time: int) -> bool:
    """Keep the times in order. Of those over a month old, only the latest is still needed."""
    if not _make_room(times, key):
        return False
    spans, pool, _ = times
    place = spans[key, STOP]
    while place > spans[key, START] and pool[place - 1] > time:
        pool[place] = pool[place - 1]
        place -= 1
    pool[place] = time
    spans[key, STOP] += 1
    while spans[key, START] < place and pool[spans[key, START] + 1] < time - MONTH:
        spans[key, START] += 1
        spans[key, FORGOTTEN] += 1
    return True


@inlined
def _make_room(queues: _Queues, key: int) -> bool:
    """Let a key's queue take one more value. Return False if the pool is full."""
    spans, pool, top = queues
    if spans[key, STOP] < spans[key, END]:
        return True
    length = spans[key, STOP] - spans[key, START]
    end = top[0] + length + length // 4 + 2
    if end > len(pool):
        return False
    for place in range(length):
        pool[top[0] + place] = pool[spans[key, START] + place]
    spans[key, START], spans[key, STOP], spans[key, END] = top[0], top[0] + length, end
    top[0] = end
    return True
