"""The one-page card on six real logs, beside boosting, EBM and optbinning.

It needs `pip install lightgbm interpret-core optbinning`. With --alone it needs none of them.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import logs
import numpy as np
import pandas as pd
from common import best_seconds, parser
from matplotlib.figure import Figure
from sklearn.metrics import log_loss, roc_auc_score

import streamrules
from evaluators.reporting import plots

BUDGETS = (6, 10, 15, 20, 30, 45, 60)
Answer = tuple[np.ndarray, float]
"""The probabilities for the later rows, and the number of lines."""


def page(split: logs.Split, lines: int = 30) -> Answer:
    card = streamrules.fit_card(split.log, until=split.until, lines=lines)
    return card.predict_proba_many(split.later_X)[1].to_numpy(), card.n_lines


def lightgbm(X: pd.DataFrame, y: pd.Series) -> object:
    from lightgbm import LGBMClassifier

    settings = {"n_estimators": 150, "num_leaves": 16, "learning_rate": 0.05, "reg_lambda": 5}
    settings |= {"min_child_samples": 50, "colsample_bytree": 0.7, "cat_smooth": 30, "max_bin": 63}
    return LGBMClassifier(**settings, n_jobs=1, verbose=-1).fit(X, y)


def boosting(split: logs.Split) -> Answer:
    return lightgbm(split.X, split.y).predict_proba(split.later_X)[:, 1], np.nan


def ebm(split: logs.Split) -> Answer:
    from interpret.glassbox import ExplainableBoostingClassifier

    # With its pairs, or its usual rate, this would take over half an hour.
    model = ExplainableBoostingClassifier(
        outer_bags=1, interactions=0, learning_rate=0.05, n_jobs=1
    )
    return model.fit(split.X, split.y).predict_proba(split.later_X)[:, 1], np.nan


def optbinning(split: logs.Split) -> Answer:
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    class Filled(LogisticRegression):
        def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
            return super().predict_proba(X.fillna(0))  # Some new categories get no weight.

    texts = list(split.X.select_dtypes("category"))
    X, later = (rows.astype(dict.fromkeys(texts, object)) for rows in (split.X, split.later_X))
    binning = BinningProcess(list(X), categorical_variables=texts)
    card = Scorecard(binning, Filled(max_iter=1000)).fit(X, split.y)
    return card.predict_proba(later)[:, 1], (card.table("detailed")["Count"] > 0).sum()


def measured(method: Callable[..., Answer], splits: dict, *more: object) -> pd.DataFrame:
    """Return a row of means for each log, and one for all of them."""
    by_log = {}
    for name, log_splits in splits.items():
        answers = [(split.later_y, *method(split, *more)) for split in log_splits]
        figures = [
            [100 * roc_auc_score(y, p), lines, log_loss(y, p), p.mean(), y.mean()]
            for y, p, lines in answers
        ]
        by_log[name] = np.mean(figures, axis=0)
    table = pd.DataFrame(by_log, ["AUC", "lines", "log loss", "mean probability", "true rate"]).T
    table.loc["mean"] = table.mean()
    return table


def survival(splits: dict) -> float:
    """Return the share of a card's features that the card of the next cut has too."""
    shares = []
    for log_splits in splits.values():
        used = [set(streamrules.fit_card(s.log, until=s.until).features()) for s in log_splits]
        shares += [len(a & b) / len(a) for a, b in itertools.pairwise(used) if a]
    return float(np.mean(shares))


def empty_on_noise(n_seeds: int = 200) -> int:
    def has_lines(random: np.random.Generator, n: int = 5000) -> bool:
        columns = {f"number {i}": random.normal(size=n) for i in range(10)}
        columns |= {f"of {k}": pd.Categorical(random.integers(k, size=n)) for k in (2, 10, 150)}
        return bool(
            len(streamrules.fit_card(pd.DataFrame(columns).assign(y=random.random(n) < 0.2)))
        )

    return sum(not has_lines(np.random.default_rng(seed)) for seed in range(n_seeds))


def speed(split: logs.Split, alone: bool) -> None:
    table = split.log.to_frame().drop(columns="due")
    tenth, whole, tenfold = (
        logs.held(streamrules.read(rows, "late", id="id", time="scheduled"))
        for rows in (table[::10], table, table.loc[table.index.repeat(10)])
    )
    jobs = [lambda log=log: streamrules.fit_card(log) for log in (tenth, whole, tenfold)]
    X = table[list(split.X)].astype(split.X.dtypes.to_dict())
    seconds = best_seconds(*jobs, *[lambda: lightgbm(X, table["late"])] * (not alone), repeats=2)
    print(f"Fitting flights takes {seconds[1]:.2f} s: {seconds[1] / seconds[0]:.1f} times a tenth")
    print(f"Ten times flights takes {seconds[2] / seconds[1]:.1f} times as long")
    if not alone:
        print(f"Flights takes {seconds[1] / seconds[3]:.2f} of LightGBM's time")


def first_use(*command: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start, program = time.perf_counter(), [sys.executable, "-m", "streamrules", *command]
        empty_cache = {"NUMBA_CACHE_DIR": folder}
        subprocess.run(program, cwd=folder, env=empty_cache, check=True, capture_output=True)
        return time.perf_counter() - start


def draw(by_budget: dict[int, pd.DataFrame], peers: dict[str, pd.DataFrame], path: Path) -> None:
    ax = Figure((6.5, 3.4), dpi=130, layout="constrained").subplots()
    aucs = [table["AUC"]["mean"] for table in by_budget.values()]
    for (name, figures), style in zip(
        {"page": aucs, **peers}.items(), plots.styles(), strict=False
    ):
        if name == "page":
            ax.plot(list(by_budget), figures, marker="o", label=name, **style)
        else:
            ax.axhline(figures["AUC"]["mean"], label=name, **style)
    plots.finish(ax, "Most lines allowed", "Mean AUC on six logs, in percent")
    plots.save(ax, path)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--alone", action="store_true", help="leave out the other tools")
    options.add_argument("--history", action="store_true", help="with each log's history keys")
    options.add_argument("--plot", type=Path, help="where to draw AUC against lines")
    given = options.parse_args()
    splits = {name: list(logs.splits(given.data, name, given.history)) for name in logs.NAMES}
    others = [] if given.alone else [boosting] if given.history else [boosting, optbinning, ebm]
    tables = {}
    for method in (page, *others):
        tables[method.__name__] = table = measured(method, splits)
        print(f"{method.__name__}\n{table.round(3).to_string()}\n", flush=True)
    print(f"Features that survive a fifth more data: {survival(splits):.0%}")
    if given.plot:
        by_budget = {lines: measured(page, splits, lines) for lines in BUDGETS}
        print(pd.DataFrame({n: figures.loc["mean"] for n, figures in by_budget.items()}).round(2))
        draw(by_budget, {n: figures for n, figures in tables.items() if n != "page"}, given.plot)
    if not given.history:
        print(f"Cards with no line, of 200 on pure noise: {empty_on_noise()}")
        speed(splits["flights"][0], given.alone)
        source = "bookings:length=5000,seed=1"
        waits = first_use("fit", source, "--output", "card.json"), first_use("run", source)
        print(f"The first fit waits {waits[0] / waits[1]:.2f} of the Scorecard's {waits[1]:.0f} s")


if __name__ == "__main__":
    main()
