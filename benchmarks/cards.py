"""CardClassifier beside optbinning's scorecard and InterpretML's EBM, by five-fold AUC.

It needs `pip install optbinning interpret-core`. EBM has one bag, not its default of 14, which
would take about 14 times as long.
"""

import time

import numpy as np
import pandas as pd
from common import best_seconds, parser, table
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from streamrules import Scorecard
from streamrules.sklearn import CardClassifier


def optbinning(X: pd.DataFrame) -> object:
    import optbinning

    text = X.select_dtypes(object).columns.tolist()
    binning = optbinning.BinningProcess(list(X), categorical_variables=text)
    return optbinning.Scorecard(binning, LogisticRegression(max_iter=1000))


def ebm(_: pd.DataFrame) -> object:
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(outer_bags=1, n_jobs=1, random_state=0)


def fold(name: str, X: pd.DataFrame, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> dict:
    model, start = MODELS[name](X), time.perf_counter()
    model.fit(X.iloc[train], y[train])
    figures = {"seconds": time.perf_counter() - start}
    figures["AUC"] = 100 * roc_auc_score(y[test], model.predict_proba(X.iloc[test])[:, 1])
    if name == "card":
        whole = 100 * roc_auc_score(y[test], -model.rules().scaled().score_many(X.iloc[test]))
        figures |= {"terms": len(model.rules()), "cost of whole points": figures["AUC"] - whole}
    return figures


def speed_of_scoring(X: pd.DataFrame, y: np.ndarray) -> float:
    (model := Scorecard()).learn_many(X, y)
    card = model.freeze()
    card_seconds, models = best_seconds(
        lambda: card.predict_proba_many(X), lambda: model.predict_proba_many(X), repeats=9
    )
    return models / card_seconds


MODELS = {"card": lambda _: CardClassifier(), "optbinning": optbinning, "EBM": ebm}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--model", action="append", choices=MODELS, help="only these")
    arguments = options.parse_args()
    for stream in ("adult", "bank"):
        X = table(stream, arguments.data).drop(columns="duration", errors="ignore")
        labels = X.pop(X.columns[-1])
        y = (labels == labels.value_counts().index[-1]).to_numpy(int)
        print(f"\n{stream}: a card scores {speed_of_scoring(X, y):.2f} times as fast as its model")
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), object))
        CardClassifier().fit(X[::20], y[::20])  # To compile.
        folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
        for name in arguments.model or MODELS:
            figures = pd.DataFrame(fold(name, X, y, *rows) for rows in folds).mean()
            print(name, figures.round(3).to_dict(), flush=True)
