"""What the benchmarks share: the streams, and timing."""

import argparse
import itertools
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from river.datasets import synth

import streamrules
from generators import SEA

SYNTHETIC = ("SEA noise 10", "Agrawal")
REAL = ("electricity", "weather", "bank", "adult", "insects", "covertype")
SEA_SCENARIOS = {
    "SEA clean": {},
    "SEA noise 10": {"noise": 0.1},
    "SEA noise 20": {"noise": 0.2},
    "SEA mislabel 5": {"mislabel": 0.05},
    "SEA mislabel 10": {"mislabel": 0.1},
    "SEA high impact": {"noise": 0.1, "thresholds": (9, 15, 8, 14)},
}
MOST_ROWS = 100_000

warnings.simplefilter("ignore", streamrules.DataWarning)


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--data", type=Path, help="the folder that holds streams/ and ordinal/")
    return result


def table(name: str, data: Path | None = None, seed: int = 1) -> pd.DataFrame:
    """Return a stream as a DataFrame with the target last."""
    if name in REAL:
        return pd.read_csv(data / "streams" / f"{name}.csv.gz", nrows=MOST_ROWS)
    if name in SEA_SCENARIOS:
        return pd.DataFrame({**x, "y": y} for x, y in SEA(seed=seed, **SEA_SCENARIOS[name]))
    concepts = [synth.Agrawal(2 * i, seed=i, perturbation=0.05).take(25_000) for i in range(4)]
    frame = pd.DataFrame({**x, "y": y} for x, y in itertools.chain(*concepts))
    return frame if name == "Agrawal" else frame.astype({"car": "category", "zipcode": "category"})


def timed_rounds(*jobs: Callable[[], object], repeats: int) -> np.ndarray:
    """Time the jobs in turn, several times over. Return seconds by round and job."""

    def seconds(job: Callable[[], object]) -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return np.array([[seconds(job) for job in jobs] for _ in range(repeats)])


def best_seconds(*jobs: Callable[[], object], repeats: int = 3) -> list[float]:
    return timed_rounds(*jobs, repeats=repeats).min(axis=0).tolist()
