"""Cross-validation for ordered classes."""

import warnings
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from river import base

from streamrules import arguments, plugins
from streamrules.base.inspection import count_rules
from streamrules.data import tables
from streamrules.data.block import Block, Example
from streamrules.data.values import Label
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints
from streamrules.ordinal import dominance, scales
from streamrules.ordinal.ordering import DirectionsSetting, OrderSetting
from streamrules.streams.stream import blocks_of

MEASURES = ("acc", "mae", "macc", "mmae", "nmi", "rules")


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any,
    folds: int = 10,
    seed: int = 0,
    *,
    class_order: OrderSetting = None,
    monotonic_cst: DirectionsSetting = None,
) -> pd.DataFrame:
    """Return `acc`, `mae`, `macc`, `mmae`, `nmi` and `rules` for each stratified fold.

    `estimator` is a scikit-learn classifier, or one of our stream learners, which makes one pass
    over each shuffled training fold. `class_order` and `monotonic_cst` are by default the
    estimator's own; it is given them if it takes them.

    Examples
    --------
    >>> from streamrules.monotone import OSDL
    >>> X, y = [[1], [2], [3], [4]] * 5, [0, 0, 1, 1] * 5
    >>> cross_validate(OSDL(), X, y, folds=2)[["acc", "nmi"]].mean().tolist()
    [1.0, 0.0]
    """
    from sklearn.model_selection import StratifiedKFold

    _check_settings(folds=folds, seed=seed)
    if not (hasattr(estimator, "fit") or issubclass(type(estimator), base.MiniBatchClassifier)):
        raise InputError(
            f"cannot cross-validate a {type(estimator).__name__}: it learns only row by row"
        )
    X = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    features = scales.scales_of(X)
    values = scales.as_numbers(X, features).to_numpy(np.float64)
    labels = pd.Series(y).to_numpy()
    if len(values) != len(labels) or np.isnan(values).any() or pd.isna(labels).any():
        raise InputError("cross-validation needs complete rows, each with a label")
    if class_order is None:
        class_order = scales.declared_order(y, getattr(estimator, "class_order", None))
    if monotonic_cst is None:
        monotonic_cst = getattr(estimator, "monotonic_cst", None)
    classes, _ = scales.find_order(values, labels, features, monotonic_cst, class_order)
    grades = scales.grades_of(labels, classes)
    if np.bincount(grades).max() < folds:
        raise InputError(f"no class has rows enough for {folds} folds")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of small classes.
        splits = list(StratifiedKFold(folds, shuffle=True, random_state=seed).split(values, grades))
    # Ordered categories become their ranks, which any estimator can take.
    table = scales.as_numbers(X, [scales.Scale(s.name) if s.nominal else s for s in features])
    random = np.random.default_rng(seed)
    lines = []
    for train, test in splits:
        train = random.permutation(train)
        _, directions = scales.find_order(
            values[train], labels[train], features, monotonic_cst, classes
        )
        model = _trained(estimator, table.iloc[train], labels[train], classes, directions)
        answers = (getattr(model, "predict_many", None) or model.predict)(table.iloc[test])
        predicted = scales.grades_of(np.asarray(answers), classes)
        points = dominance.oriented(values[test], directions)
        rules = model.n_rules_ if hasattr(model, "n_rules_") else count_rules(model)
        measures = _measure(points, grades[test], predicted)
        lines.append([*measures, np.nan if rules is None else rules])
    return pd.DataFrame(lines, pd.RangeIndex(folds, name="fold"), list(MEASURES))


def _trained(
    estimator: Any, X: pd.DataFrame, y: Any, classes: list[Label], directions: Ints
) -> Any:
    """Train a copy of the estimator, which is told the order if it takes one."""
    from sklearn.base import clone

    order: dict[str, Any] = {}
    if hasattr(estimator, "class_order"):
        by_feature = dict(zip(X, directions.tolist(), strict=True))
        order = {"class_order": classes, "monotonic_cst": by_feature}
    if not hasattr(estimator, "learn_many"):
        return clone(estimator).set_params(**order).fit(X, y)
    model = estimator.clone(order)
    model.learn_many(X, pd.Series(y))
    return model


def _measure(points: Floats, truth: Ints, predicted: Ints) -> list[float]:
    """Return accuracy and mean error, then both on the rows that do not clash, and the NMI."""
    errors = np.abs(truth - predicted)
    monotone = errors[dominance.greedy_remove(points, truth)]
    nmi = dominance.non_monotonicity(points, predicted)
    return [(errors == 0).mean(), errors.mean(), (monotone == 0).mean(), monotone.mean(), nmi]


def _check_settings(folds: int = 10, seed: int = 0) -> None:
    arguments.whole("folds", folds, 2)
    arguments.whole("seed", seed, 0, 2**32 - 1)


@plugins.evaluator(_check_settings, MEASURES)
def cross_validation(
    learner: Any, stream: Iterable[Example], *, folds: int = 10, seed: int = 0
) -> SimpleNamespace:
    """Cross-validate on all the rows of a stream, with the measures for ordered classes."""
    # scikit-learn's own ensembles have an `estimator` too.
    estimator = getattr(learner, "estimator", learner) if hasattr(learner, "learn_one") else learner
    if estimator is not learner and learner._get_params() != type(learner)(estimator)._get_params():  # noqa: SLF001
        raise InputError("warmup, refit_every, history and bins do not apply to cross-validation")
    block = Block.join(list(blocks_of(stream)))
    order = {name: getattr(stream, name, None) for name in ("class_order", "monotonic_cst")}
    X, y = tables.frame_from(block), tables.series_from(block.labels)
    by_fold = cross_validate(estimator, X, y, folds, seed, **order)
    return SimpleNamespace(folds=by_fold, table=lambda: by_fold)
