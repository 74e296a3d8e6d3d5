"""Does reading a CSV file take ten times as long for ten times the rows, or the columns?"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_seconds

import streamrules


def seconds(folder: str, rows: int, columns: int) -> float:
    path = Path(folder, "table.csv")
    cells = np.random.default_rng(0).integers(1000, size=(rows, columns))
    pd.DataFrame(cells).add_prefix("x").assign(y=cells[:, 0] % 2).to_csv(path, index=False)
    return best_seconds(lambda: sum(map(len, streamrules.read(path).blocks())), repeats=2)[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        base = seconds(folder, 30_000, 20)
        print(f"ten times the rows: {seconds(folder, 300_000, 20) / base:.1f}x the time")
        print(f"ten times the columns: {seconds(folder, 30_000, 200) / base:.1f}x the time")
