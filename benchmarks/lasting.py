"""The Scorecard beside boosting with late labels, rare classes, and no further learning.

With --without-boosting it takes about three minutes, and otherwise about fifteen.
"""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import REAL, SEA_SCENARIOS, parser, table
from sklearn.metrics import roc_auc_score

import streamrules
from evaluators import compare, prequential
from streamrules.streams.stream import Held

Learners = Callable[[], dict]
LEAST_PROBABILITY = 0.001
ROWS_BETWEEN_LOOKS = 2000


class Watcher:
    """Counts the lines that come onto a card, and keeps each learner's clipped log losses."""

    def __init__(self, card: streamrules.Scorecard) -> None:
        self.card, self.lines, self.new_lines, self.losses = card, set(), 0, {}

    def __call__(self, rows: streamrules.Block, answers: dict) -> None:
        lines = {rule.slope or frozenset(rule.conditions) for rule in self.card.rules()}
        self.new_lines, self.lines = self.new_lines + len(lines - self.lines), lines
        for name, answered in answers.items():
            truth = rows.labels.tolist()
            given = sum(
                answered.probabilities[:, i] * np.equal(np.array(truth, object), c)
                for i, c in enumerate(answered.classes)
            )
            given = np.broadcast_to(given, len(rows)).clip(LEAST_PROBABILITY)
            self.losses.setdefault(name, []).append(-np.log(given))


def watched(learners: dict, stream: streamrules.Stream, **options: object) -> tuple:
    size, watcher = ROWS_BETWEEN_LOOKS, Watcher(learners["card"])
    parts = Held(b[i : i + size] for b in stream.blocks() for i in range(0, len(b), size))
    return compare(learners, parts, on_answers=watcher, **options), watcher


def flights(data: Path, learners: Learners) -> Iterator[tuple[str, dict]]:
    for target, delay in itertools.product(("late", "very_late"), (0, "12h")):
        others = {"minutes_late", "very_late", "late"} - {target}
        columns = {"id": "id", "time": "scheduled", "label_time": "landed", "drop": others}
        log = streamrules.read(data / "logs/flights.csv.gz", target, **columns)
        results, watcher = watched(learners(), log, delay=delay, warmup=327_346 // 5)
        figures = {f"{n} AUC": 100 * r.auc for n, r in results.items()}
        figures |= {f"{n} log loss": r.log_loss for n, r in results.items()}
        yield f"{target}, {delay or 'at landing'}", {**figures, "new lines": watcher.new_lines}


def late(data: Path, learners: Learners) -> Iterator[tuple[str, dict]]:
    for name in (*REAL, "SEA high impact"):
        n = len(frame := table(name, data)[:50_000])
        results, watcher = watched(
            learners(), streamrules.read(frame), delay=n // 50, warmup=n // 10
        )
        figures = {
            f"{k} log loss": np.concatenate(v)[n // 10 :].mean() for k, v in watcher.losses.items()
        }
        figures |= {f"{k} accuracy": 100 * r.accuracy for k, r in results.items()}
        yield name, {**figures, "new lines": watcher.new_lines}


def instant(data: Path, _: Learners) -> Iterator[tuple[str, dict]]:
    for name in (*REAL, *SEA_SCENARIOS, "Agrawal"):
        result = prequential(streamrules.Scorecard(), streamrules.read(table(name, data)))
        yield name, {"accuracy": 100 * result.accuracy, "log loss": result.log_loss}


def frozen(data: Path, learners: Learners) -> Iterator[tuple[str, dict]]:
    for name, share in (("adult", None), ("bank", None), ("adult", 0.01)):
        whole = table(name, data).drop(columns="duration", errors="ignore")
        splits = pd.DataFrame(frozen_split(whole, share, seed, learners) for seed in range(5))
        figures = {**splits.mean().add_suffix(" AUC"), "card's lowest": splits["card"].min()}
        yield f"{name}{f' at {share:.0%}' if share else ''}", figures


def frozen_split(frame: pd.DataFrame, share: float | None, seed: int, learners: Learners) -> dict:
    frame = frame.sample(frac=1, random_state=seed)
    rare = frame.iloc[:, -1] == frame.iloc[:, -1].value_counts().index[-1]
    if share:
        frame = frame[~rare | (rare.cumsum() <= share / (1 - share) * (~rare).sum())]
        frame = frame.sample(frac=1, random_state=seed)
    X, y, n = frame.iloc[:, :-1], rare[frame.index], 2 * len(frame) // 3
    (card := streamrules.Scorecard()).learn_many(X[:n], y[:n])
    rules = card.freeze()
    scores = {"card": [rules.predict_proba_one(x)[True] for x in X[n:].to_dict("records")]}
    if "boosting" in learners():
        (trees := streamrules.Boosting(warmup=n)).learn_many(X[:n], y[:n])
        scores["boosting"] = trees.predict_proba_many(X[n:])[True]
    return {name: 100 * roc_auc_score(y[n:], chances) for name, chances in scores.items()}


def rare(*_: object) -> Iterator[tuple[str, dict]]:
    for rate, strength, delay in itertools.product((0.001, 0.01, 0.05), (0, 1), (0, 600)):
        n, ratios = max(round(100 / rate), 30_000), []
        for seed in range(10):
            X = (draw := np.random.default_rng(seed)).normal(size=(n, 5))
            risk = np.exp(strength * (X[:, 0] + X[:, 1]))
            frame = (
                pd.DataFrame(X).add_prefix("x").assign(y=draw.random(n) < rate * risk / risk.mean())
            )
            card, stream = streamrules.Scorecard(), streamrules.read(frame)
            result = prequential(card, stream, delay=delay, warmup=n // 10)
            ratios.append(result.mean_probability / result.positive_rate)
        name = f"{rate:.1%}, {'predictable' if strength else 'random'}, delay {delay}"
        yield name, {"lowest mean probability over true rate": min(ratios), "highest": max(ratios)}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (flights, late, instant, frozen, rare)}
    options = parser(__doc__)
    options.add_argument("--part", action="append", choices=parts, help="only these")
    options.add_argument("--without-boosting", action="store_true")
    arguments = options.parse_args()

    def learners() -> dict:
        rivals = {} if arguments.without_boosting else {"boosting": streamrules.Boosting()}
        return {"card": streamrules.Scorecard(), **rivals}

    for name in arguments.part or parts:
        figures = pd.DataFrame(dict(parts[name](arguments.data, learners))).T
        print(f"\n{name}\n{figures.round(4).to_string()}", flush=True)
