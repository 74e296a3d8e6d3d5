"""Records the pickles that `record.py` does not, and what each answers.

Run it once per release, with that release importable:
`python -m tests.formats.record_objects tests/formats/N`. It uses only documented names.
"""

import gzip
import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from river import drift, ensemble, metrics

import streamrules
from evaluators import compare, experiment, friedman, prequential, prequential_folds, validate
from generators import SEA, Bookings, Discretized, Mislabel, Monotone, Noisy, Shop
from streamrules import IDRA, VFDR, CostSensitive, Scorecard, ScorecardRegressor, monotone, read
from streamrules.rules import Costs
from streamrules.sklearn import CardClassifier, CardRegressor

COSTS = {"cancelled": {"ring": 1, "wait": 6}, "stayed": {"ring": 1, "wait": 0}}
TIMES = {"id": "id", "time": "time", "label_time": "known"}
HISTORY = {**TIMES, "delay": "2d", "history": ["guest"], "drop": ["guest"], "calendar": ["time"]}
GRADES = {"class_order": [0, 1, 2, 3], "monotonic_cst": {"x1": 1, "x2": 1, "x3": 1, "x4": 1}}
STUDY = {
    "seeds": [1, 2],
    "evaluator": {"limit": 600, "window": 300, "grid": {"delay": [0, 50]}},
    "learners": {"IDRA": "idra:warmup=100", "VFDR": "vfdr", "CREA": "crea:warmup=100"},
    "streams": {"clean": "sea:concept_length=300", "noisy": "sea:noise=0.2"},
}
TIMINGS = ["seconds", "memory"]


def plain(value):
    """Return tables, arrays, tuples and times as JSON would hold them, with None for NaN."""
    if isinstance(value, pd.Series):
        value = value.to_frame()
    if isinstance(value, pd.DataFrame):
        columns = value.drop(columns=TIMINGS, errors="ignore").to_dict("list")
        return plain({"(index)": list(value.index), **columns})
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if pd.isna(value):
        return None
    return value if isinstance(value, str | int | float) else str(value)


def bookings(length=3000, seed=1):
    return Bookings(length=length, guests=60, seed=seed).to_frame().rename(columns={"due": "known"})


def guests(length=12, seed=2):
    return list(Bookings(length=length, seed=seed))


def prices(length=12, seed=2):
    """Return rows whose target is a number."""
    rows = guests(length, seed)
    return [(x, x["price"] / 7 + x["lead_days"] + 9.5 * (y == "stayed")) for x, y in rows]


def grades(length=12, seed=2):
    return list(Monotone(seed=seed).take(length))


def waves(length=12, seed=2):
    return list(SEA(noise=0.1, seed=seed).take(length))


def table_of(rows):
    return pd.DataFrame([x for x, _ in rows]), [y for _, y in rows]


def taught(model, rows):
    for x, y in rows:
        model.learn_one(x, y)
    return model


def use_generator(stream):
    return {"rows": list(stream.take(12)), "drifts": stream.drifts, "order": stream.class_order}


def use_recipe(recipe):
    row = {"id": 1, "time": "2025-03-01 18:30", "price": -999, "channel": "agency"}
    return {"options": recipe.to_dict(), "row": recipe.apply(row)}


def streams():
    """A stream from `read` is not among these, because release 3 cannot pickle one."""
    log, sea = bookings(40), SEA(concept_length=5, seed=1)
    recipe = {"missing": ["-999"], "calendar": ["time"], "delay": "14d", **TIMES}
    return {
        "recipe": (lambda: read(log, **recipe).recipe, use_recipe),
        "recipe-history": (lambda: read(log, **HISTORY).recipe, lambda recipe: recipe.to_dict()),
        "monotone": (lambda: Monotone(concept_length=5, mislabel=0.1, seed=1), use_generator),
        "mislabel": (lambda: Mislabel(sea, 0.3, seed=1), use_generator),
        "log-block": (lambda: next(iter(read(log, **HISTORY).blocks())), use_block),
    }


def use_block(block):
    return {"rows": list(block), "features": list(block.features()), "w": block.row_weights()}


def attributes(*names):
    return lambda item: {name: getattr(item, name) for name in names}


def use_result(result):
    tables = attributes("windows", "stability", "metrics", "warnings")(result)
    return tables | {
        "figures": result.to_dict(),
        "recovery": result.recovery.to_dict("records"),
        "history": len(result.history or ()),
        "changes": len(result.changes),
        "findings": [use_finding(finding) for finding in result.findings],
    }


def use_validation(result):
    tables = attributes("bands", "lines", "periods", "segments", "cutoffs", "comparison")(result)
    return tables | {"figures": result.to_dict(), "page": result.fingerprint in result.to_html()}


def use_ranks(ranks):
    figures = attributes("table", "control", "data_sets", "statistic", "p_value")(ranks)
    return figures | {"difference": ranks.critical_difference(), "groups": ranks.groups()}


def use_study(study):
    return {
        "table": study.table("accuracy"),
        "latex": study.to_latex("accuracy"),
        "ranks": use_ranks(study.ranks("accuracy")),
        "settings": {name: part.table("kappa") for name, part in study.settings.items()},
        "curves": study.curves,
    }


use_finding = attributes("kind", "feature", "text")


def leaky_result():
    log = bookings(2500)
    log.insert(3, "refund", (log["y"] == "cancelled") * 10.0)
    return prequential(VFDR(), read(log, drop=["guest"], **TIMES), window="5d")


def late_result():
    log = read(bookings(2500), **HISTORY | {"delay": "8d", "otherwise": "stayed"})
    return prequential(CostSensitive(Scorecard(max_rules=5), COSTS), log, history=True)


def costly_validation():
    options = {"segment": ["channel", "price"], "capacity": "20/1d", "costs": COSTS}
    rival = streamrules.fit_card(Bookings(length=3000, seed=1), lines=3)
    return validate(page(), Bookings(length=1200, seed=2), against=rival, **options)


def regression_validation():
    card = streamrules.fit_card(read(numbers(800, 1)), lines=8)
    return validate(card, read(numbers(400, 2)), segment=["channel"])


def numbers(length, seed):
    X, y = table_of(prices(length, seed))
    return X.assign(worth=y)


def results():
    sea = SEA(concept_length=600, seed=1)
    scores = pd.DataFrame({"a": [1, 2, 3, 4], "b": [2, 3, 1, 5], "c": [0, 1, 2, 3]})
    river_metrics = [metrics.F1(), metrics.ROCAUC()]
    makers = {
        "result-history": lambda: prequential(IDRA(), sea, window=600, history=True),
        "result-ordered": lambda: prequential(Scorecard(**GRADES), Monotone(seed=1), limit=800),
        "result-metrics": lambda: compare({"v": VFDR()}, sea, metrics=river_metrics, delay=9)["v"],
        "result-findings": leaky_result,
        "result-late": late_result,
        "result-regression": lambda: prequential(
            ScorecardRegressor(max_rules=5), prices(2200), metrics=metrics.MAE(), history=True
        ),
    }
    return {name: (make, use_result) for name, make in makers.items()} | {
        "finding": (lambda: leaky_result().findings[0], use_finding),
        "validation-costs": (costly_validation, use_validation),
        "validation-regression": (regression_validation, use_validation),
        "study": (lambda: experiment(STUDY), use_study),
        "ranks": (lambda: friedman(scores), use_ranks),
        "answers": (
            lambda: VFDR().predict_then_learn(*table_of(guests(30)), delay=2),
            attributes("classes", "choices", "predictions", "probabilities"),
        ),
        "estimates": (
            lambda: ScorecardRegressor().predict_then_learn(*table_of(prices(80))),
            attributes("values", "predictions", "intervals"),
        ),
    }


def page():
    return streamrules.fit_card(Bookings(length=3000, seed=1))


def bagging():
    return taught(ensemble.BaggingClassifier(eager_vfdr(), n_models=2, seed=1), waves(600, 1))


def eager_vfdr(**options):
    return VFDR(grace_period=100, tie_threshold=1, **options)


def use_explanation(explanation):
    reasons = [
        [[str(condition) for condition in reason.rule.conditions], reason.points]
        for reason in explanation.reasons
    ]
    answer = attributes("prediction", "probabilities")(explanation)
    return answer | {"reasons": reasons, "text": str(explanation)}


def use_lines(lines):
    return list(map(attributes("feature", "text", "points"), lines))


def use_costs(costs):
    decisions = [costs.decide({"cancelled": p, "stayed": 1 - p}) for p in (0.05, 0.5)]
    return attributes("truths", "decisions", "table")(costs) | {"decided": decisions}


def use_ensemble(rules):
    return {"text": rules.to_text(), "members": len(rules.by_member())}


def asking(rows):
    """Return a use of a model that leaves it as it is, since later releases may learn otherwise."""
    return lambda model: [[model.predict_one(x), model.predict_proba_one(x)] for x, _ in rows()]


def reading(rows):
    return lambda rules: {"answers": asking(rows)(rules), "json": json.loads(rules.to_json())}


def rules():
    def fitted(kind, **options):
        X, y = table_of(grades(60, 1))
        return lambda: kind(**GRADES, **options).fit(X, y).rules()

    def learned(make, rows, length):
        return lambda: taught(make(), rows(length, 1)).rules(), reading(rows)

    def sloped():
        card = taught(Scorecard(), waves(3000, 1)).freeze()
        assert any(rule.slope for rule in card.rules)
        return card

    row = guests()[0][0]
    return {
        "rules-idra": learned(lambda: IDRA(warmup=100), guests, 600),
        "rules-vfdr": learned(lambda: eager_vfdr(rule_prediction="nb"), guests, 1500),
        "rules-vfdr-ordered": learned(lambda: eager_vfdr(ordered=True), waves, 600),
        "rules-ordered": learned(lambda: Scorecard(**GRADES), grades, 1000),
        "rules-costs": learned(lambda: CostSensitive(eager_vfdr(), COSTS), guests, 600),
        "rules-slopes": (sloped, reading(waves)),
        "rules-olm": (fitted(monotone.OLM, random_state=1), reading(grades)),
        "rules-mid": (fitted(monotone.MID), reading(grades)),
        "rules-ehsmc": (fitted(monotone.EHSMC, evaluations=200, random_state=1), reading(grades)),
        "rules-ensemble": (lambda: streamrules.rules_of(bagging()), use_ensemble),
        "explanation-card": (lambda: page().explain_one(row), use_explanation),
        "explanation-vfdr": (
            lambda: taught(eager_vfdr(), guests(600)).explain_one(row),
            use_explanation,
        ),
        "printed-lines": (lambda: page().lines_for(row), use_lines),
        "costs": (lambda: Costs.of(COSTS), use_costs),
    }


def waiting_model():
    """Return a model whose history has outcomes that are not yet due."""
    log = read(bookings(900), **HISTORY | {"delay": "3d", "otherwise": "stayed"})
    prequential(model := eager_vfdr(), log)
    return model


def models():
    def watched():
        model = streamrules.Watched(IDRA(warmup=100), drift.ADWIN(), restart=True)
        return taught(model, SEA(thresholds=(9, 15), concept_length=600, seed=1))

    def estimator(kind, rows):
        def use(model):
            return {"answers": model.predict(table_of(rows())[0]), "lines": model.rules().n_lines}

        return lambda: kind(lines=8).fit(*table_of(rows(1500, 1))), use

    return {
        "watched": (watched, asking(waves)),
        "bagging": (bagging, asking(waves)),
        "boosting": (lambda: taught(streamrules.Boosting(), guests(210, 1)), asking(guests)),
        "boosting-regressor": (
            lambda: taught(streamrules.BoostingRegressor(), prices(210, 1)),
            lambda model: [model.predict_one(x) for x, _ in prices()],
        ),
        "waiting": (waiting_model, lambda model: model.predict_proba_many(bookings(930)[900:])),
        "cardclassifier-lines": estimator(CardClassifier, guests),
        "cardregressor-lines": estimator(CardRegressor, prices),
    }


def shop():
    """Return a shop's order lines, and the rows to decide about."""
    lines = Shop(customers=500, days=300, seed=1).to_frame()
    grid = {"every": "month", "active": "90d", "horizon": "45d"}
    return lines, streamrules.snapshots(lines, key="customer", time="time", **grid)


def with_events():
    lines, rows = shop()
    return read(rows, id="id", time="time", label_time="label_time", key="customer", events=lines)


def designed_card():
    decisions = [{"name": "ring", "capacity": "30%"}, {"name": "wait"}]
    return streamrules.fit_card(with_events(), holdout=0.3, design={"decisions": decisions})


def of_release_4():
    def first_rows(stream):
        return [[{str(n): str(cell) for n, cell in x.items()}, y] for x, y in stream.take(3)]

    def decided(card):
        lines, rows = shop()
        return [card.fingerprint, card.predict_many(rows[::9], events=lines)]

    def learned():
        prequential(model := Scorecard(max_rules=6), with_events())
        return model

    def changes():
        return streamrules.diff(streamrules.fit_card(with_events(), lines=3), designed_card())

    sea = SEA(concept_length=400, seed=1)
    return {
        "shop": (lambda: Shop(customers=20, seed=1), first_rows),
        "events-stream": (with_events, first_rows),
        "events-card": (designed_card, decided),
        "events-model": (
            learned,
            lambda m: [m.predict_proba_one(x) for x, _ in with_events().take(5)],
        ),
        "discretized": (lambda: Discretized(sea, bins=3), first_rows),
        "noisy": (lambda: Noisy(sea, 0.2, seed=1), first_rows),
        "diff": (changes, lambda diff: diff.to_dict()),
        "folds": (
            lambda: prequential_folds(IDRA(warmup=100), sea, 3, seed=1),
            lambda folds: folds.accuracy,
        ),
    }


def kept():
    """Map the name of each thing to keep to a function that makes it, and one that uses it."""
    return streams() | results() | rules() | models() | of_release_4()


def record(folder):
    folder.mkdir(exist_ok=False)
    answers = {}
    for name, (make, use) in kept().items():
        content = pickle.dumps(item := make())
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(content, mtime=0))
        answers[name] = plain(use(item))
    (folder / "answers.json.gz").write_bytes(gzip.compress(json.dumps(answers).encode(), mtime=0))


if __name__ == "__main__":
    warnings.simplefilter("ignore", streamrules.DataWarning)
    record(Path(sys.argv[1]) / "objects")
