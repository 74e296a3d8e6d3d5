"""Each release's interface still holds, and the files and pickles of release 1 go on working."""

import copy
import functools
import gzip
import json
import math
import pickle
from importlib import metadata
from pathlib import Path

import pytest

import streamrules
from tests.formats import record
from tests.samples import answers_by_row

KEPT = Path(__file__).parents[1] / "formats" / "1"
INTERFACES = {
    path.parent.name: json.loads(path.read_text())
    for path in sorted(KEPT.parent.glob("*/interface.json"))
}


def unzipped(name):
    return gzip.decompress((KEPT / name).read_bytes())


def mend_recoveries(comparison):
    """Correct a fault of releases 1 and 2: a drift that cost nothing had rows to recover."""
    for learner in comparison["learners"]:
        for drift in learner["recovery"]:
            if drift["rows_to_recover"] and drift["drop"] <= 0.01:
                drift.update(drop=max(drift["drop"], 0), rows_to_recover=0)


BEHAVIOUR = json.loads(unzipped("pickles/behaviour.json.gz"))
mend_recoveries(BEHAVIOUR["comparison"])


def without_shares(rules):
    """Leave out a learning card's shares of rows, which were wrongly those of its latest rows."""
    if "Points" not in str(rules["fallback"]):
        return rules
    lines = [
        {key: value for key, value in rule.items() if key != "support"} for rule in rules["rules"]
    ]
    return {key: value for key, value in rules.items() if key != "population"} | {"rules": lines}


def per_one_unit(document):
    """Restate each slope per 1 of its feature, since a learning card chooses its own units."""
    for rule in document["rules"]:
        if slope := rule["outcome"].get("slope"):
            unit = slope.pop("unit")
            rule["outcome"]["points"] = [points / unit for points in rule["outcome"]["points"]]
            del rule["text"]
    return document


def assert_includes(now, before, where=""):
    """Later releases may add keys, but must keep the old ones with their values."""
    if isinstance(before, dict):
        for key in before.keys() - {"seconds"}:
            assert key in now, f"{where}/{key}"
            assert_includes(now[key], before[key], f"{where}/{key}")
    elif isinstance(before, list):
        for i, pair in enumerate(zip(now, before, strict=True)):
            assert_includes(*pair, f"{where}/{i}")
    else:
        assert now == pytest.approx(before), where


@pytest.mark.parametrize(
    ("release", "package"), [(r, p) for r, names in INTERFACES.items() for p in names["signatures"]]
)
def test_every_name_still_takes_its_arguments(release, package):
    if package in record.OPTIONAL_PACKAGES:
        pytest.importorskip("pyspark")
    now = record.signatures(package)
    for name, before in INTERFACES[release]["signatures"][package].items():
        assert name in now
        if before is None:
            continue
        positional = [p for p in before if p[1] == "POSITIONAL_OR_KEYWORD"]
        assert now[name][: len(positional)] == positional, name
        assert [p for p in before if p not in now[name]] == [], name
        added = [p for p in now[name] if p not in before]
        assert all(default or kind.startswith("VAR") for _, kind, default in added), name


@pytest.mark.parametrize("release", INTERFACES)
def test_every_command_keeps_its_flags_and_their_defaults(release):
    flags = record.flags()
    if int(release) < 4:  # The changelog has these two breaks.
        for flag in ("--new-classes", "--no-new-classes"):
            assert flags["serve"][flag] == "None"
            flags["serve"][flag] = "True"
        for command in ("live", "serve"):
            assert flags[command]["--max-waiting"] == "None"
            flags[command]["--max-waiting"] = "100000"
    assert_includes(flags, INTERFACES[release]["flags"])


@pytest.mark.parametrize(
    ("group", "names"),
    [
        ("learners", "crea ehsmc idra knn mid olm osdl scorecard vfdr"),
        ("learners", "boosting boosting_regressor scorecard_regressor"),
        ("generators", "bookings drift imbalance mislabel monotone sea"),
        ("evaluators", "cross_validation prequential"),
    ],
)
def test_every_plugin_keeps_its_name(group, names):
    points = metadata.entry_points(group=f"streamrules.{group}")
    assert all(callable(points[name].load()) for name in names.split())


def test_results_keep_their_attributes_columns_and_json(monkeypatch):
    monkeypatch.setattr(record, "IDRA", functools.partial(record.IDRA, fallback="majority"))
    results = record.comparison()
    for interface in INTERFACES.values():
        assert [a for a in interface["result_attributes"] if not hasattr(results["idra"], a)] == []
        assert set(interface["window_columns"]) <= set(results["idra"].windows)
        assert set(interface["table_columns"]) <= set(results.table())
    now, before = json.loads(json.dumps(results.to_dict())), copy.deepcopy(BEHAVIOUR["comparison"])
    for old, new in zip(before["learners"], now["learners"], strict=True):
        # Release 1 charged these two for rows without an answer, which was a fault.
        charge = -math.log(1e-15) * old["unanswered"]
        old["log_loss"] = (old["log_loss"] * old["rows"] - charge) / (
            old["rows"] - old["unanswered"]
        )
        assert old.pop("auc") == pytest.approx(new["auc"], abs=old["unanswered"] / old["rows"])
    assert_includes(now, before)


@pytest.mark.parametrize("age", record.STOPS)
@pytest.mark.parametrize("name", record.LEARNERS)
def test_a_pickled_learner_answers_and_learns_as_it_did(name, age):
    model = pickle.loads(unzipped(f"pickles/{name}-{age}.pickle.gz"))
    rows = record.ROWS[record.STOPS[age] :][: record.ROWS_AFTER]
    twin = pickle.loads(pickle.dumps(model))
    answers = answers_by_row(model, rows)
    # A card of release 1 answers as it did, and then learns by today's method.
    alike = 1 if isinstance(model, streamrules.Scorecard) else len(rows)
    if name == "pipeline" and age != "trained":  # It no longer loses the rest of its warm-up.
        alike = 1
    assert_includes(answers[:alike], BEHAVIOUR[f"{name}-{age}"][:alike])
    assert alike > 1 or model.predict_proba_one(rows[0][0]) != answers[0]
    assert answers_by_row(twin, rows) == answers


@pytest.mark.parametrize("name", ["ehsmc", "mid", "olm", "osdl", "monotoneknn"])
def test_a_pickled_batch_classifier_answers_as_it_did(name):
    model = pickle.loads(unzipped(f"pickles/{name}.pickle.gz"))
    assert model.predict(record.ordinal_table()[0]).tolist() == BEHAVIOUR[name]


@pytest.mark.parametrize("name", ["head", "drift", "block"])
def test_a_pickled_stream_yields_the_same_rows(name):
    stream = pickle.loads(unzipped(f"pickles/{name}.pickle.gz"))
    assert [repr(row) for row in stream] == BEHAVIOUR[name]


def test_a_pickled_stream_of_a_file_yields_the_same_rows(monkeypatch):
    monkeypatch.chdir(KEPT / "streams")
    stream, rows = pickle.loads(unzipped("streams/read.pickle.gz"))
    assert list(stream) == list(pickle.loads(pickle.dumps(stream))) == rows


def test_pickled_results_and_rules_open_whole(tmp_path):
    results = pickle.loads(unzipped("pickles/comparison.pickle.gz"))
    assert_includes(json.loads(json.dumps(results.to_dict())), BEHAVIOUR["comparison"])
    results.report(tmp_path / "report.html")
    assert "What changed" in (tmp_path / "report.html").read_text()
    # A card is now printed by ranges, but it has the lines and the points that were printed then.
    rules = pickle.loads(unzipped("pickles/rules.pickle.gz"))
    lines = [line.rsplit(maxsplit=3) for line in BEHAVIOUR["rules"].splitlines()[2:-2]]
    for rule, (text, *points) in zip(rules, lines, strict=True):
        assert all(str(condition) in text for condition in rule.conditions)
        printed = dict(zip(("big", "blue", "small"), map(float, points), strict=True))
        points_now = dict(zip(rules.classes, rule.outcome.points, strict=True))
        assert points_now == pytest.approx(printed, abs=0.005)
    assert "over 4.3, up to 5.2" in str(rules)


@pytest.mark.parametrize("name", sorted(p.name.split(".")[0] for p in KEPT.glob("rules/*")))
def test_a_model_file_exports_the_same_json(name):
    now = json.loads(streamrules.load(KEPT / f"{name}.model").rules().to_json())
    before = without_shares(json.loads(unzipped(f"rules/{name}.json.gz")))
    assert_includes(per_one_unit(now), per_one_unit(before))
