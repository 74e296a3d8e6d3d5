"""What do rule events cost, with and without a listener, and a function as IDRA's `select`?"""

import time
from collections.abc import Callable
from unittest import mock

import numpy as np
from common import parser, table

from evaluators import prequential
from streamrules import IDRA, VFDR, RuleTable, Scorecard, read
from streamrules.base import alarms


def slowdown(job: Callable[[], object], usual: Callable[[], object], rounds: int = 21) -> float:
    """Return the median ratio of two jobs' processor time, when they are run by turns."""
    clock = [time.process_time()]
    for each in [job, usual] * rounds:
        each()
        clock.append(time.process_time())
    seconds = np.diff(clock)
    return float(np.median(seconds[::2] / seconds[1::2]))


def confident(rules: RuleTable) -> np.ndarray:
    weights = rules.counts.sum(axis=1)
    purity = rules.counts.max(axis=1) / weights.clip(min=1)
    return (weights >= 5) & (purity >= purity[weights >= 5].mean())


def frequent(rules: RuleTable) -> np.ndarray:
    return rules.covered >= 1


def report(name: str, X: object, y: object, stream: object) -> None:
    def learning(kind: type, **settings: object) -> Callable[[], object]:
        return lambda: kind(**settings).predict_then_learn(X, y)

    for kind in (IDRA, VFDR, Scorecard):
        silenced = mock.patch.object(alarms, "note_rules", lambda *_, **__: None)(learning(kind))
        print(
            f"{name}, {kind.__name__}, nobody listening: {slowdown(learning(kind), silenced):.3f}"
        )
        with_history = slowdown(
            lambda kind=kind: prequential(kind(), stream, history=True),
            lambda kind=kind: prequential(kind(), stream),
            rounds=1,
        )
        print(f"{name}, {kind.__name__}, history=True: {with_history:.1f}")
    for select in (frequent, confident):
        ratio = slowdown(learning(IDRA, select=select), learning(IDRA))
        print(f"{name}, IDRA, select={select.__name__}: {ratio:.2f}")


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    print("The time, as a multiple of that without:")
    for name in ("SEA high impact", "electricity") if data else ("SEA high impact",):
        frame = table(name, data)
        report(name, frame.iloc[:, :-1], frame.iloc[:, -1], read(frame))
