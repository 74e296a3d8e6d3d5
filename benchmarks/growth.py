"""How does the time grow with the rows, the columns, new keys and new classes?"""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_seconds

import streamrules
from evaluators import prequential
from streamrules import IDRA, VFDR, Scorecard


def reading(folder: str, rows: int, columns: int) -> float:
    path = Path(folder, "table.csv")
    cells = np.random.default_rng(0).integers(1000, size=(rows, columns))
    pd.DataFrame(cells).add_prefix("x").assign(y=cells[:, 0] % 2).to_csv(path, index=False)
    return best_seconds(lambda: sum(map(len, streamrules.read(path).blocks())), repeats=2)[0]


def by_rows(learner: type, rows: list[tuple[dict[str, float], object]]) -> float:
    def teach() -> None:
        model = learner()
        with contextlib.suppress(streamrules.InputError):
            for x, y in rows:
                model.learn_one(x, y)

    return best_seconds(teach, repeats=1)[0]


def refusal(learner: type, path: Path) -> float:
    def run() -> None:
        with contextlib.suppress(streamrules.InputError):
            prequential(learner(), streamrules.read(path))

    return best_seconds(run, repeats=1)[0]


if __name__ == "__main__":
    keys = [({"a": i % 7, f"key{i}": 1.0}, i % 2) for i in range(2000)]
    classes = [({"a": float(i % 7)}, f"class{i}") for i in range(1100)]
    with tempfile.TemporaryDirectory() as folder:
        base = reading(folder, 30_000, 20)
        print(f"ten times the rows: {reading(folder, 300_000, 20) / base:.1f}x the time")
        print(f"ten times the columns: {reading(folder, 30_000, 200) / base:.1f}x the time")
        pd.DataFrame({**x, "y": y} for x, y in classes).to_csv(
            path := Path(folder, "classes.csv"), index=False
        )
        for learner in (Scorecard, IDRA, VFDR):
            by_rows(learner, keys[:700])  # To compile.
            growth = by_rows(learner, keys) / by_rows(learner, keys[:250])
            print(
                f"{learner.__name__}: eight times the new keys, {growth:.1f}x the time; too many "
                f"classes refused after {refusal(learner, path):.2f} s from a file, and "
                f"{by_rows(learner, classes):.1f} s by learn_one"
            )
