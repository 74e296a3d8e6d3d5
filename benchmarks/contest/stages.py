"""Times one Python learner's reading and learning apart, and prints the figures as JSON.

Arguments: an ARFF file, a learner, its route, warm-up rows, and seconds to keep repeating. Each
side imports only what it needs, since the process's time and memory are measured too.
"""

import importlib
import json
import pickle
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from river import evaluate, metrics


class Entry(NamedTuple):
    rows: Any
    build: Callable[[], Any]
    accuracy: Callable[[Any, Any], float]
    head: Callable[[int], Any]


def by_rows(learner: Any, rows: list[Any]) -> float:
    """River leaves out the rows that get no answer; here, as elsewhere, they count as wrong."""
    metric = evaluate.progressive_val_score(rows, learner, metrics.Accuracy())
    return metric.cm.total_true_positives / len(rows)


def river_entry(file: str, name: str) -> Entry:
    from river import stream

    rows = []
    for cells, _ in stream.iter_arff(file):
        _, label = cells.popitem()
        rows.append(({key: value for key, value in cells.items() if value is not None}, label))
    package, _, kind = name.rpartition(".")
    options: dict[str, Any] = {
        "nominal_attributes": [key for key, value in rows[0][0].items() if isinstance(value, str)]
    }
    if kind != "HoeffdingTreeClassifier":
        options["seed"] = 1
    factory = getattr(importlib.import_module(f"river.{package}"), kind)
    return Entry(rows, lambda: factory(**options), by_rows, lambda n: rows[:n])


def own_entry(file: str, spec: str, route: str) -> Entry:
    import streamrules
    from evaluators import prequential
    from streamrules.core import plugins

    def build() -> Any:
        return plugins.build("learner", plugins.Spec.parse(spec))

    if route == "rows":
        rows = list(streamrules.read(file))
        return Entry(rows, build, by_rows, lambda n: rows[:n])
    blocks = list(streamrules.read(file).blocks())

    class Held(streamrules.Stream):
        def blocks(self) -> Iterator[Any]:
            return iter(blocks)

    return Entry(Held(), build, lambda *pair: prequential(*pair).accuracy, Held().take)


def rules_or_nodes(learner: Any) -> int:
    if hasattr(learner, "n_rules"):
        return learner.n_rules
    return sum(tree.n_nodes for tree in getattr(learner, "models", [learner]))


def main(file: str, name: str, route: str, warm_up: str, repeat_for: str) -> dict[str, float]:
    clock = time.process_time
    if route != "river":
        for module in ("evaluators.run", "streamrules.readers.read"):
            importlib.import_module(module)
    start = clock()
    entry = river_entry(file, name) if route == "river" else own_entry(file, name, route)
    reading = clock() - start
    if int(warm_up):
        entry.accuracy(entry.build(), entry.head(int(warm_up)))
    seconds, until = [], clock() + float(repeat_for)
    while not seconds or clock() < until:
        learner, start = entry.build(), clock()
        accuracy = entry.accuracy(learner, entry.rows)
        seconds.append(clock() - start)
    return {
        "accuracy": accuracy,
        "parts": rules_or_nodes(learner),
        "bytes": len(pickle.dumps(learner)),
        "reading": reading,
        "learning": statistics.median(seconds),
    }


if __name__ == "__main__":
    sys.setrecursionlimit(100_000)  # For pickling deep trees.
    print(json.dumps(main(*sys.argv[1:])))
