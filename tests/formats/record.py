"""Records a release's public interface, files and pickles, for the tests of later releases.

Run it once per release, with that release importable: `python -m tests.formats.record FOLDER`.
It refuses to overwrite a file, since the recorded ones stand for what users already hold.
"""

import dataclasses
import functools
import gzip
import importlib
import inspect
import itertools
import json
import pickle
import re
import sys
import tempfile
import warnings
from pathlib import Path

import typer
from river import base, drift, naive_bayes
from sklearn.naive_bayes import GaussianNB

import streamrules
from evaluators import compare, experiment, prequential, validate
from generators import SEA, Bookings, Drift, Imbalance, Mislabel
from streamrules import (
    IDRA,
    VFDR,
    BatchLearner,
    CostSensitive,
    Discretizer,
    Scorecard,
    ScorecardRegressor,
    monotone,
)
from streamrules.base import modelfile
from streamrules.cli.app import app
from streamrules.sklearn import CardClassifier, CardRegressor
from tests.samples import EAGER_LEARNERS, as_frame, demand, loans, messy_rows, rows_of, trained

PACKAGES = [
    "streamrules",
    "streamrules.rules",
    "streamrules.monotone",
    "streamrules.sklearn",
    "generators",
    "evaluators",
]
OPTIONAL_PACKAGES = ["streamrules.spark"]
MANUAL = (Path(__file__).parents[2] / "mkdocs.yml").read_text()
INTERNAL = set(re.search(r'"!\^\((.*)\)\$"', MANUAL)[1].split("|"))
"""What the API reference hides is not promised."""
INTERNAL_OF_BLOCK = {"columns", "labels", "weights", "events", "stamps", "take", "__init__"}
ORDER = ["small", "blue", "big"]
COSTS = {"big": {"small": 5, "big": 0}, "small": {"big": 1}, "blue": {"small": 1, "big": 2}}
ROWS = messy_rows(600)
LEARNERS = {
    **EAGER_LEARNERS,
    "steady": lambda: Scorecard(steady=True, max_rules=5),
    "ordered": lambda: Scorecard(class_order=ORDER, monotonic_cst={"size": 1}),
    "costs": lambda: CostSensitive(IDRA(warmup=20), COSTS),
    "pipeline-costs": lambda: CostSensitive(Discretizer(warmup=1) | VFDR(), COSTS),
    "pipeline": lambda: Discretizer(warmup=20, bins=3) | VFDR(grace_period=30, tie_threshold=1),
    "batch": lambda: BatchLearner(GaussianNB(), warmup=40, refit_every=70),
    "batch-osdl": lambda: BatchLearner(monotone.OSDL(class_order=ORDER), warmup=40, refit_every=70),
}
NEWER_LEARNERS = {"pinned": lambda: Scorecard(pinned=[[["size", ">", 5]]], horizon=50)}
REGRESSORS = {"regressor": lambda: ScorecardRegressor(max_rules=8)}
REGRESSORS["regression-page"] = streamrules.OnePageRegressor
HOURS, LOANS = rows_of(*demand(600)), rows_of(*loans(600))
GUESTS = [(x, y) for x, y, *_ in Bookings(length=60, seed=2)]
PAGES = {"page": streamrules.OnePage}
STUDY = {
    "seeds": [1, 2],
    "evaluator": {"limit": 1000, "window": 500, "grid": {"delay": [0, 100]}},
    "learners": {"IDRA": {"name": "idra", "grid": {"bins": [3, 5]}}},
    "streams": {"SEA": "sea:concept_length=600"},
}
STOPS = {"new": 0, "young": 10, "trained": 450}
ROWS_AFTER = 60


def parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        [p.name, p.kind.name, "" if p.default is p.empty else repr(p.default)] for p in parameters
    ]


def members(kind):
    """Map each public member that the project defines to its parameters, or to None."""
    project_bases = [base for base in kind.__mro__ if base.__module__.split(".")[0] in PACKAGES]
    names = {
        name for base in project_bases for name in (*vars(base), *inspect.get_annotations(base))
    }
    names = {name for name in names if not name.startswith("_")}
    names |= {f.name for f in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    names |= {"__init__"} if any("__init__" in vars(base) for base in project_bases) else set()
    names -= INTERNAL | (INTERNAL_OF_BLOCK if kind is streamrules.Block else set())
    by_name = {name: getattr(kind, name, None) for name in sorted(names)}
    return {name: parameters(m) if callable(m) else None for name, m in by_name.items()}


def signatures(package):
    module, by_name = importlib.import_module(package), {}
    for name in module.__all__:
        item = getattr(module, name)
        if inspect.isclass(item):
            by_name[name] = None
            by_name |= {f"{name}.{member}": value for member, value in members(item).items()}
        else:
            by_name[name] = parameters(item)
    return by_name


def flags():
    program = typer.main.get_command(app)
    return {
        name: {flag: repr(p.default) for p in command.params for flag in p.opts + p.secondary_opts}
        for name, command in {"": program, **program.commands}.items()
    }


def comparison():
    learners = {"idra": CostSensitive(IDRA(), {True: {False: 3}, False: {True: 1}})}
    learners["bayes"] = naive_bayes.GaussianNB()
    return compare(learners, SEA(concept_length=600, seed=1), window=200, delay=3, history=True)


def streams():
    sea = SEA(concept_length=5, seed=1)
    return {
        "head": sea.take(7),
        "drift": Drift([sea, Mislabel(sea, 0.5, seed=1)], [4], length=9, seed=1),
        "block": streamrules.Block.of(ROWS[:1]),
    }


def newer_streams():
    return {
        "bookings": Bookings(length=5, seed=1),
        "imbalance": Imbalance(SEA(concept_length=5, seed=1), {False: 0.2}, seed=1),
    }


def regression():
    return compare({"card": ScorecardRegressor()}, HOURS, window=200, delay=3)


def ordinal_table():
    X, y = as_frame([({"a": t % 7, "b": "xy"[t % 2]}, min(t % 7 // 2, 2)) for t in range(42)])
    return X, y


def log_table():
    table = Bookings(length=3000, guests=200, seed=1).to_frame()
    return table.rename(columns={"due": "known"})


def log():
    times = {"id": "id", "time": "time", "label_time": "known", "delay": "5d"}
    return streamrules.read(log_table(), **times, history=["guest"], calendar=["time"])


def with_history():
    prequential(model := Scorecard(max_rules=8), log().take(1500))
    return model


def scoring_the_log(model):
    return model.predict_proba_many(log_table()[1500:1560]).to_dict("list")


def validation():
    card = streamrules.fit_card(Bookings(length=3000, seed=1))
    return validate(card, Bookings(length=1000, seed=2), segment=["channel"])


def alarms():
    stream = SEA(thresholds=(9, 15), concept_length=600, seed=1)
    return prequential(streamrules.Watched(VFDR(), drift.ADWIN()), stream, window=200)


def trying(rows):
    """Return a use of a model that leaves it as it is, since later releases may learn otherwise."""

    def use(model):
        ask = getattr(model, "predict_proba_one", None)
        numeric = isinstance(model, base.Regressor) or getattr(model, "classes", None) == ()
        return [(model.predict_one if numeric else ask)(x) for x, _ in rows[:ROWS_AFTER]]

    return use


def kept():
    """Map the name of each thing to keep to a function that makes it, and one that uses it."""
    things = {}
    kinds = ({**LEARNERS, **NEWER_LEARNERS}, ROWS), (REGRESSORS, HOURS), (PAGES, LOANS)
    for learners, rows in kinds:
        for (name, make), (age, stop) in itertools.product(learners.items(), STOPS.items()):
            train = functools.partial(lambda make, rows: trained(make(), rows), make, rows[:stop])
            things[f"{name}-{age}"] = train, trying(rows[stop:])
    X, y = ordinal_table()
    for kind in [*(getattr(monotone, n) for n in monotone.__all__), CardClassifier, CardRegressor]:
        fit = functools.partial(lambda kind: kind().fit(X, y), kind)
        things[kind.__name__.lower()] = fit, lambda model: model.predict(X).tolist()
    for name, stream in {**streams(), **newer_streams()}.items():
        things[name] = lambda stream=stream: stream, lambda stream: list(map(repr, stream))
    return things | {
        "comparison": (comparison, lambda results: results.to_dict()),
        "regression": (regression, lambda results: results.to_dict()),
        "page-card": (lambda: streamrules.fit_card(Bookings(length=3000, seed=1)), trying(GUESTS)),
        "history-card": (lambda: streamrules.fit_card(log()), scoring_the_log),
        "history-trained": (with_history, scoring_the_log),
        "validation": (validation, lambda result: result.to_dict()),
        "alarms": (alarms, lambda result: result.to_dict()),
        "card": (lambda: trained(Scorecard(), ROWS).freeze(), trying(ROWS)),
        "whole-points": (lambda: trained(Scorecard(), LOANS).freeze().scaled(), trying(LOANS)),
        "regression-card": (lambda: trained(ScorecardRegressor(), HOURS).freeze(), trying(HOURS)),
    }


def study_figures(study):
    return study.results.astype(object).where(study.results.notna(), None).to_numpy().tolist()


def record(folder):
    def write(name, content):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("xb") as file:
            file.write(gzip.compress(content, mtime=0) if name.endswith(".gz") else content)

    behaviour = {}
    for name, (make, use) in kept().items():
        write(f"pickles/{name}.pickle.gz", pickle.dumps(item := make()))
        behaviour[name] = use(item)
        if isinstance(item, streamrules.RuleSet):
            write(f"rules/{name}.json.gz", item.to_json().encode())
        elif name.endswith("-trained") and not name.startswith("batch"):
            write(f"{name}.model", modelfile.to_bytes(item))
    with tempfile.TemporaryDirectory() as scratch:
        behaviour["study"] = study_figures(experiment(STUDY, output=scratch))
        write("study.json", Path(scratch, "study.json").read_bytes())
    write("pickles/behaviour.json.gz", json.dumps(behaviour).encode())
    results = comparison()
    interface = {
        "signatures": {package: signatures(package) for package in PACKAGES + OPTIONAL_PACKAGES},
        "flags": flags(),
        "result_attributes": [name for name in dir(results["idra"]) if not name.startswith("_")],
        "window_columns": list(results["idra"].windows),
        "table_columns": list(results.table()),
    }
    write("interface.json", json.dumps(interface).encode())


if __name__ == "__main__":
    warnings.simplefilter("ignore", streamrules.DataWarning)
    record(Path(sys.argv[1]))
