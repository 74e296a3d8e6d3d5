"""A page on four real tasks whose features come from events, beside LightGBM on the same features.

It needs `pip install lightgbm`, unless it is run with --alone. With --shuffled N it counts instead
in how many of N seeds a page takes a line from events that are given to the wrong keys.
"""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import parser
from page import lightgbm
from sklearn.metrics import roc_auc_score

import streamrules
from streamrules.streams.stream import Stream, kept_if_small

CUTS = (0.4, 0.6, 0.8)
LEAST_OF_A_CLASS = 20


def stream_of(folder: Path, task: dict[str, Any], events: Any) -> Stream:
    """Read a task's rows. Nothing is said of the events but where they are."""
    roles = {"id": "id", "time": "time", "label_time": "label_time", "positive": 1}
    options = {"events": events, "key": task["keys"]} if events else {"drop": task["keys"]}
    return streamrules.read(
        folder / "decisions.csv.gz", **roles, **options, nominal=task["nominal"]
    )


def splits(table: pd.DataFrame) -> Iterator[tuple[Any, pd.DataFrame, pd.DataFrame]]:
    """Yield each cut, with the rows that are due by then and those up to the next cut."""
    cuts = [table.time.iloc[int(share * len(table))] for share in CUTS]
    for cut, end in zip(cuts, [*cuts[1:], pd.Timestamp.max], strict=True):
        earlier = table[(table.time < cut) & (table.due <= cut)]
        later = table[(table.time >= cut) & (table.time < end)]
        counts = [(part.y == y).sum() for part in (earlier, later) for y in (0, 1)]
        if min(counts) >= LEAST_OF_A_CLASS:
            yield cut, earlier, later


def accuracy(folder: Path, task: dict[str, Any], alone: bool, shows: bool) -> dict[str, float]:
    stream = stream_of(folder, task, [folder / f"{name}.csv.gz" for name in task["events"]])
    table, plain = stream.to_frame(), kept_if_small(stream_of(folder, task, None))
    table = table.astype(dict.fromkeys(task["nominal"], "category"))
    features, figures = table.columns[3:-1], []
    for cut, earlier, later in splits(table):
        start = time.perf_counter()
        card = streamrules.fit_card(stream, until=cut)
        seconds = time.perf_counter() - start
        chances = {
            "without events": streamrules.fit_card(plain, until=cut).predict_proba_many(later)[1],
            "page": card.predict_proba_many(later)[1],
        }
        if not alone:
            X, later_X = (
                part[features].set_axis(range(len(features)), axis=1) for part in (earlier, later)
            )
            chances["LightGBM"] = lightgbm(X, earlier.y).predict_proba(later_X)[:, 1]
        aucs = {name: 100 * roc_auc_score(later.y, each) for name, each in chances.items()}
        figures.append(aucs | {"lines": card.n_lines, "features": len(features), "fit, s": seconds})
    if shows:
        print(card, end="\n\n")
    return pd.DataFrame(figures).mean().to_dict()


def false_lines(folder: Path, task: dict[str, Any], n_seeds: int) -> dict[str, float]:
    """Give each key the events of another, and count the seeds in which the page uses them."""
    (key,) = task["keys"]
    tables = {
        name: pd.read_csv(folder / f"{name}.csv.gz", low_memory=False, parse_dates=["time"])
        for name in task["events"]
    }
    keys, n_fooled = np.unique(np.concatenate([table[key] for table in tables.values()])), 0
    for seed in range(n_seeds):
        others = pd.Series(np.random.default_rng(seed).permutation(keys), keys)
        events = {name: t.assign(**{key: t[key].map(others)}) for name, t in tables.items()}
        card = streamrules.fit_card(stream_of(folder, task, events))
        n_fooled += any(name in card.recipe.event_features for name in card.features())
    return {"seeds": n_seeds, "with a line from the events": n_fooled}


def main() -> None:
    command = parser(__doc__)
    command.add_argument("folder", type=Path, help="the folder that holds tasks.json")
    command.add_argument("--alone", action="store_true")
    command.add_argument("--cards", action="store_true", help="print each task's last card")
    command.add_argument("--shuffled", type=int, metavar="N")
    options = command.parse_args()
    figures = {}
    for name, task in json.loads((options.folder / "tasks.json").read_text()).items():
        if options.shuffled:
            figures[name] = false_lines(options.folder / name, task, options.shuffled)
        else:
            figures[name] = accuracy(options.folder / name, task, options.alone, options.cards)
    table = pd.DataFrame(figures, dtype=float).T
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
