"""Records a release's public interface and pickles, for tests/test_releases.py.

Run it once per release, with that release importable: `python -m tests.formats.record FOLDER`.
It refuses to overwrite a file, since the recorded ones stand for what users already hold.
"""

import dataclasses
import gzip
import importlib
import inspect
import json
import pickle
import sys
import warnings
from pathlib import Path

import typer
from river import naive_bayes
from sklearn.naive_bayes import GaussianNB

import streamrules
from evaluators import compare
from generators import SEA, Drift, Mislabel
from streamrules import IDRA, VFDR, BatchLearner, CostSensitive, Discretizer, Scorecard, monotone
from streamrules.cli.app import app
from tests.samples import EAGER_LEARNERS, answers_by_row, as_frame, messy_rows, trained

PACKAGES = ["streamrules", "streamrules.rules", "streamrules.monotone", "generators", "evaluators"]
OPTIONAL_PACKAGES = ["streamrules.spark"]
INTERNAL = {"run_block"}
INTERNAL_OF_BLOCK = {"columns", "labels", "weights", "__init__"}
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
STOPS = {"new": 0, "young": 10, "trained": 450}
ROWS_AFTER = 60


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, "" if p.default is p.empty else repr(p.default)] for p in found]


def members(kind):
    """Map each public member that the project defines to its parameters, or to None."""
    ours = [base for base in kind.__mro__ if base.__module__.split(".")[0] in PACKAGES]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    names |= {f.name for f in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    names |= {"__init__"} if any("__init__" in vars(base) for base in ours) else set()
    names -= INTERNAL | (INTERNAL_OF_BLOCK if kind is streamrules.Block else set())
    found = {name: getattr(kind, name, None) for name in sorted(names)}
    return {name: parameters(m) if callable(m) else None for name, m in found.items()}


def signatures(package):
    module, found = importlib.import_module(package), {}
    for name in module.__all__:
        item = getattr(module, name)
        if inspect.isclass(item):
            found[name] = None
            found |= {f"{name}.{member}": value for member, value in members(item).items()}
        else:
            found[name] = parameters(item)
    return found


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


def ordinal_table():
    X, y = as_frame([({"a": t % 7, "b": "xy"[t % 2]}, min(t % 7 // 2, 2)) for t in range(42)])
    return X, y


def pickles():
    """Yield each file's name, the object to keep in it, and a function of what it then does."""
    for name, make in LEARNERS.items():
        for age, stop in STOPS.items():
            rest = ROWS[stop : stop + ROWS_AFTER]
            model = trained(make(), ROWS[:stop])
            yield f"{name}-{age}", model, lambda model, rest=rest: answers_by_row(model, rest)
    X, y = ordinal_table()
    for name in monotone.__all__:
        yield name.lower(), getattr(monotone, name)().fit(X, y), lambda m: m.predict(X).tolist()
    for name, stream in streams().items():
        yield name, stream, lambda stream: [repr(row) for row in stream]
    yield "comparison", comparison(), lambda results: results.to_dict()
    yield "rules", trained(Scorecard(), ROWS).rules(), str


def record(folder):
    def write(name, content):
        with (folder / name).open("xb") as file:
            file.write(content)

    (folder / "pickles").mkdir()
    (folder / "rules").mkdir()
    behaviour = {}
    for name, item, use in pickles():
        write(f"pickles/{name}.pickle.gz", gzip.compress(pickle.dumps(item), mtime=0))
        behaviour[name] = use(item)
    write("pickles/behaviour.json.gz", gzip.compress(json.dumps(behaviour).encode(), mtime=0))
    for path in folder.glob("*.model"):
        if hasattr(model := streamrules.load(path), "rules"):
            content = model.rules().to_json().encode()
            write(f"rules/{path.stem}.json.gz", gzip.compress(content, mtime=0))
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
