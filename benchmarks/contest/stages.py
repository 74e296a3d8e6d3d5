"""Times one Python learner's reading and learning apart, and prints the figures as JSON.

Arguments: an ARFF file, a learner, its route, warm-up rows, and seconds to keep repeating. Each
side imports only what it needs, since the process's time and memory are measured too.
"""

import importlib
import itertools
import json
import pickle
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator
from time import process_time as clock
from typing import Any

CHUNK_ROWS = 2000


def river_rows(file: str) -> Iterator[tuple[dict[str, Any], Any]]:
    from river import stream

    for cells, _ in stream.iter_arff(file):
        _, label = cells.popitem()
        yield {key: value for key, value in cells.items() if value is not None}, label


def river_learner(file: str, name: str) -> Any:
    package, _, kind = name.rpartition(".")
    x, _ = next(river_rows(file))
    nominal = [key for key, value in x.items() if isinstance(value, str)]
    seed = {} if kind == "HoeffdingTreeClassifier" else {"seed": 1}
    factory = getattr(importlib.import_module(f"river.{package}"), kind)
    return factory(nominal_attributes=nominal, **seed)


def by_rows(learner: Any, rows: Iterable[Any]) -> dict[str, float]:
    """Read and learn in turns, so that the file is never in memory as a whole."""
    from river import evaluate, metrics

    metric, rows = metrics.Accuracy(), iter(rows)
    start, count, learning = clock(), 0, 0.0
    while chunk := list(itertools.islice(rows, CHUNK_ROWS)):
        before = clock()
        evaluate.progressive_val_score(chunk, learner, metric)
        learning += clock() - before
        count += len(chunk)
    # River leaves out the rows that get no answer; here, as elsewhere, they count as wrong.
    accuracy = metric.cm.total_true_positives / count
    return {"accuracy": accuracy, "reading": clock() - start - learning, "learning": learning}


def by_blocks(build: Callable[[], Any], stream: Any, repeat_for: float) -> tuple[Any, dict]:
    from evaluators import prequential
    from streamrules.streams.stream import Held

    start = clock()
    held = Held(stream.blocks())
    reading = clock() - start
    prequential(build(), held)  # Some kernels are first needed late in a stream.
    seconds, until = [], clock() + repeat_for
    while not seconds or clock() < until:
        start = clock()
        accuracy = prequential(learner := build(), held).accuracy
        seconds.append(clock() - start)
    learning = statistics.median(seconds)
    return learner, {"accuracy": accuracy, "reading": reading, "learning": learning}


def ours(file: str, spec: str, route: str, warm_up: int, repeat_for: float) -> tuple[Any, dict]:
    import streamrules
    from streamrules import plugins

    def build() -> Any:
        return plugins.build("learner", plugins.Spec.parse(spec))

    stream = streamrules.read(file)
    if route == "blocks":
        return by_blocks(build, stream, repeat_for)
    if warm_up:
        by_rows(build(), stream.take(warm_up))
    return (learner := build()), by_rows(learner, stream)


def main(file: str, name: str, route: str, warm_up: str, repeat_for: str) -> dict[str, float]:
    if route == "river":
        figures = by_rows(learner := river_learner(file, name), river_rows(file))
        parts = sum(tree.n_nodes for tree in getattr(learner, "models", [learner]))
    else:
        learner, figures = ours(file, name, route, int(warm_up), float(repeat_for))
        parts = learner.n_rules
    return {**figures, "parts": parts, "bytes": len(pickle.dumps(learner))}


if __name__ == "__main__":
    sys.setrecursionlimit(100_000)  # For pickling deep trees.
    print(json.dumps(main(*sys.argv[1:])))
