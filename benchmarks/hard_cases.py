"""The Scorecard on made-up logs that are hard in one way each. It takes about three minutes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from common import parser
from scipy.signal import lfilter

import streamrules
from evaluators import prequential

Figures = Iterator[tuple[str, float]]


def numbers(draw: np.random.Generator, n_rows: int) -> pd.DataFrame:
    return pd.DataFrame(draw.normal(size=(n_rows, 4))).add_prefix("x")


def auc(learner: object, table: pd.DataFrame, delay: int) -> float:
    stream = streamrules.read(table)
    return 100 * prequential(learner, stream, delay=delay, warmup=len(table) // 5).auc


def skewed_category(seed: int, with_boosting: bool) -> Figures:
    """0.2% of 100,000 rows are positive, by the risk of one of 150 shops of very unequal size."""
    draw, sizes = np.random.default_rng(seed), 1 / np.arange(1, 151)
    table, shop = numbers(draw, 100_000), draw.choice(150, 100_000, p=sizes / sizes.sum())
    risk = np.exp(draw.normal(0, 2.2, 150)[shop] + 0.3 * table.x0)
    table = table.assign(shop=np.char.add("s", shop.astype(str)))
    table["y"] = draw.random(len(table)) < 0.002 * risk / risk.mean()
    for delay in (0, 2000):
        yield f"AUC, delay {delay}", auc(streamrules.Scorecard(), table, delay)
        if with_boosting:
            yield f"boosting's, delay {delay}", auc(streamrules.Boosting(), table, delay)


def late_merchant(seed: int, _: bool) -> Figures:
    """Among 50,000 others, one opens at row 20,000, with a tenth of the rows and 64% fraud."""
    table = numbers(draw := np.random.default_rng(seed), 60_000)
    is_new = (draw.random(len(table)) < 0.1) & (table.index >= 20_000)
    others = np.char.add("m", draw.integers(50_000, size=len(table)).astype(str))
    table["merchant"] = np.where(is_new, "new", others)
    (model := streamrules.Scorecard()).learn_many(
        table, draw.random(len(table)) < np.where(is_new, 0.64, 0.05)
    )
    yield "its chance", model.predict_proba_many(table[is_new])[True].mean()
    yield "on the frozen card", model.freeze().predict_proba_many(table[is_new])[True].mean()


def very_rare(seed: int, _: bool) -> Figures:
    table = numbers(draw := np.random.default_rng(seed), 200_000)
    risk = np.exp(0.7 * (table.x0 + table.x1))
    table["y"] = draw.random(len(table)) < 0.0005 * risk / risk.mean()
    for delay in (0, 2000):
        yield f"AUC at 0.05%, delay {delay}", auc(streamrules.Scorecard(), table, delay)


def claims(seed: int, _: bool) -> Figures:
    """6,000 policies, of which 93% have no loss, and the rest a lognormal one."""
    table = numbers(draw := np.random.default_rng(seed), 6000)
    risk = np.exp(0.5 * table.x0)
    has_loss = draw.random(len(table)) < 0.07 * risk / risk.mean()
    losses = has_loss * draw.lognormal(7 + 0.3 * table.x1, 1.5)
    (model := streamrules.ScorecardRegressor()).learn_many(table, losses)
    for name, card in (("frozen", model.freeze()), ("learning", model)):
        yield f"{name}, share of the total", card.predict_many(table).sum() / losses.sum()
        yield f"{name}, lowest", card.predict_many(table).min()


def slow_series(seed: int, _: bool) -> Figures:
    """Readings that wander for hundreds of rows, with labels 2% late."""
    table = numbers(draw := np.random.default_rng(seed), 20_000)
    for memory in (0.99, 0.999):
        level = lfilter([1], [1, -memory], draw.normal(size=len(table))) * np.sqrt(1 - memory**2)
        readings = table.x0 + 2 * level + draw.normal(0, 0.3, len(table))
        stream = streamrules.read(table.assign(y=readings))
        result = prequential(streamrules.ScorecardRegressor(), stream, delay=400, warmup=2000)
        yield f"coverage, memory {memory}", result.coverage


if __name__ == "__main__":
    parts = [skewed_category, late_merchant, very_rare, claims, slow_series]
    options = parser(__doc__)
    options.add_argument("--part", action="append", choices=[part.__name__ for part in parts])
    options.add_argument("--seeds", type=int, default=10)
    options.add_argument("--without-boosting", action="store_true")
    given = options.parse_args()
    for part in (case for case in parts if case.__name__ in (given.part or [case.__name__])):
        figures = pd.DataFrame(
            dict(part(s, not given.without_boosting)) for s in range(given.seeds)
        )
        figures.loc["mean"] = figures.mean()
        print(f"\n{part.__name__}\n{figures.T.round(2).to_string()}", flush=True)
