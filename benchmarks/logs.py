"""The six real logs, and the way in which a fixed model is judged on them."""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import streamrules
from streamrules.streams.stream import Held

NAMES = ("returns", "incidents", "inspections", "loans", "noshow", "flights")
CUTS = (0.4, 0.6, 0.8)
LEAST_POSITIVES = 20

warnings.simplefilter("ignore", streamrules.DataWarning)


def opened(data: Path, name: str, history: bool = False) -> streamrules.Stream:
    options = json.loads((data / "logs/logs.json").read_text())[name]
    if not history:
        del options["history"]
    return streamrules.read(data / f"logs/{name}.csv.gz", **options, positive=1)


def held(source: streamrules.Stream) -> streamrules.Stream:
    (log := Held(source.blocks())).recipe = source.recipe
    return log


class Split(NamedTuple):
    """The labels that are due at a cut, and the fifth of the log that follows it."""

    log: streamrules.Stream
    until: pd.Timestamp
    X: pd.DataFrame
    y: pd.Series
    later_X: pd.DataFrame
    later_y: pd.Series


def splits(data: Path, name: str, history: bool = False) -> Iterator[Split]:
    log = held(opened(data, name, history))
    recipe, table = log.recipe, log.to_frame()
    times, y = table[recipe.time], table[recipe.target]
    X = table.drop(columns=[recipe.id, recipe.time, "due", recipe.target])
    X = X.astype({n: "category" for n in X if not pd.api.types.is_numeric_dtype(X[n])})
    for share in CUTS:
        first, stop = (round(part * len(table)) for part in (share, share + 0.2))
        until = times[first]
        past = (times < until) & (table["due"] <= until)
        later = np.isin(np.arange(len(table)), np.arange(first, stop)) & y.notna()
        if min(y[past].sum(), y[later].sum()) >= LEAST_POSITIVES:
            yield Split(log, until, X[past], y[past].astype(int), X[later], y[later].astype(int))
